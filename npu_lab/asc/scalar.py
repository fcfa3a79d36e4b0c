"""Runtime scalars: numbers that the scalar unit computes while the kernel runs.

They follow C, not Python. The result has the dtype of the leftmost runtime operand and nothing is
promoted, so `1.0 / n` is an integer division. Scalar does not subclass int or float, because Python
would then evaluate `1.0 / n` itself.
"""

import ast
import operator
import sys
import typing
from collections.abc import Callable
from ctypes import c_float

import numpy as np

from npu_lab.asc.context import (
    count_branch,
    current_core,
    get_current_core,
    reject_argument,
    warn_nonportable,
)
from npu_lab.asc.scalar_functions import report_host_function, report_missing_function
from npu_lab.asc.source import find_expression, format_literal, format_operand, get_call_site
from npu_lab.machine.dtypes import (
    BY_NUMPY,
    INT32_MAX,
    INT32_MIN,
    DataType,
    convert_scalar,
    float16,
    float32,
    int1,
    int8,
    int32,
)
from npu_lab.machine.findings import FindingTemplate
from npu_lab.runtime.introspection import is_emulator_frame
from npu_lab.text.i18n import N_

Method = Callable[["Scalar", object], "Scalar"]
Operator = Callable[..., float]

DIVISION_BY_ZERO = FindingTemplate(
    "bad-parameter",
    N_("an integer is divided by zero"),
    (),
    N_("C leaves the result undefined."),
    N_("check the divisor on the host, before the launch."),
    lesson="02_exp_any_shape",
)
OVERFLOW = FindingTemplate(
    "bad-parameter",
    N_("{value:,} does not fit in {dtype}"),
    (N_("a board gets {wrapped:,}"),),
    N_("Runtime integers have a fixed width, as in C, and nothing checks them."),
    N_(
        "pass large values as np.int64, and put the int64 operand first: the leftmost one decides "
        "the dtype."
    ),
    lesson="02_exp_any_shape",
)
INTEGER_ARITHMETIC = FindingTemplate(
    "not-portable",
    N_("`{what}` is integer arithmetic here"),
    (N_("the leftmost runtime operand is an integer, so every fraction is dropped"),),
    N_(
        "pyasc never promotes an integer to a float: 1.0 / n and n * 0.5 are both 0. The emulator "
        "does the same."
    ),
    N_("write `{instead}`, or compute the float on the host and pass it in."),
)


def _divide_integers(a: int, b: int) -> int:
    """Return `a / b` rounded toward zero, as in C. Python's `//` rounds down."""
    if b == 0:
        get_current_core().raise_finding(DIVISION_BY_ZERO, get_call_site("/"))
    return a // b if (a < 0) == (b < 0) else -(-a // b)


def _divide_floats(a: float, b: float) -> float:
    return a / b if b else float(np.float64(a) / b)


def _to_float32(value: float) -> float:
    return c_float(value).value


# Each operator's integer function, and its float function if pyasc has one.
_OPERATORS: dict[str, tuple[Operator, Operator | None]] = {
    "+": (operator.add, operator.add),
    "-": (operator.sub, operator.sub),
    "*": (operator.mul, operator.mul),
    "/": (_divide_integers, _divide_floats),
    "//": (_divide_integers, _divide_floats),
    "%": (lambda a, b: a - b * _divide_integers(a, b), None),
    "<<": (lambda a, b: a << (b % 64), None),
    ">>": (lambda a, b: a >> (b % 64), None),
    "&": (operator.and_, None),
    "|": (operator.or_, None),
    "^": (operator.xor, None),
}


def _create_arithmetic(symbol: str) -> tuple[Method, Method]:
    int_operator, float_operator = _OPERATORS[symbol]

    def apply_forward(self: "Scalar", other: object) -> "Scalar":
        if self.dtype is int32:  # the fast path, for nearly all index arithmetic
            b = other.value if type(other) is Scalar and other.dtype is int32 else other
            if type(b) is int and INT32_MIN <= (value := int_operator(self.value, b)) <= INT32_MAX:
                return Scalar(value, int32)
        elif self.dtype is float32 and float_operator:
            b = other.value if type(other) is Scalar and other.dtype is float32 else other
            if type(b) is float:
                return Scalar(_to_float32(float_operator(self.value, _to_float32(b))), float32)
        return _apply_operator(symbol, self, other, self.dtype)

    def apply_reflected(self: "Scalar", other: object) -> "Scalar":
        return _apply_operator(symbol, other, self, self.dtype)

    return apply_forward, apply_reflected


def _create_comparison(symbol: str, compare: Callable[..., bool]) -> Method:
    def compare_scalars(self: "Scalar", other: object) -> "Scalar":
        b = other.value if type(other) is Scalar else other
        if self.dtype is not int32 or type(b) is not int:
            if not isinstance(b, NUMBER_TYPES):
                return NotImplemented
            if self.dtype.is_int() and isinstance(b, float) and not b.is_integer():
                warn_nonportable(
                    symbol, symbol, f"n.cast(asc.float32) {symbol} {b}", INTEGER_ARITHMETIC
                )
            b = convert_operand(other if type(other) is Scalar else b, self.dtype, symbol)
        return _TRUE if compare(self.value, b) else _FALSE

    return compare_scalars


class Scalar:
    __slots__ = ("value", "dtype")
    __array_ufunc__ = None  # makes NumPy's scalars defer to the reflected operators

    def __init__(self, value: float, dtype: DataType) -> None:
        self.value = value
        self.dtype = dtype

    __add__, __radd__ = _create_arithmetic("+")
    __sub__, __rsub__ = _create_arithmetic("-")
    __mul__, __rmul__ = _create_arithmetic("*")
    __truediv__, __rtruediv__ = _create_arithmetic("/")
    __floordiv__, __rfloordiv__ = _create_arithmetic("//")
    __mod__, __rmod__ = _create_arithmetic("%")
    __lshift__, __rlshift__ = _create_arithmetic("<<")
    __rshift__, __rrshift__ = _create_arithmetic(">>")
    __and__, __rand__ = _create_arithmetic("&")
    __or__, __ror__ = _create_arithmetic("|")
    __xor__, __rxor__ = _create_arithmetic("^")
    __lt__, __le__ = _create_comparison("<", operator.lt), _create_comparison("<=", operator.le)
    __gt__, __ge__ = _create_comparison(">", operator.gt), _create_comparison(">=", operator.ge)
    __eq__ = _create_comparison("==", operator.eq)  # type: ignore[assignment]
    __ne__ = _create_comparison("!=", lambda a, b: a < b or a > b)  # type: ignore[assignment]

    def __hash__(self) -> int:
        return hash(self.value)

    def __bool__(self) -> bool:
        if core := current_core.get():
            count_branch(core)
        return bool(self.value)

    def __index__(self) -> int:
        return operator.index(typing.cast(int, self.value))

    def __repr__(self) -> str:
        return str(self.dtype.numpy.type(self.value))

    def __format__(self, spec: str) -> str:
        return format(self.value, spec) if spec else repr(self)

    def __pos__(self) -> "Scalar":
        return self

    def __neg__(self) -> "Scalar":
        if self.dtype.is_int():
            return _apply_operator("-", 0, self, self.dtype)
        operand = _quote_unary_operand("-")
        warn_nonportable("-", f"-{operand}", f"{operand} * -1.0")
        return Scalar(-self.value, self.dtype)

    def __invert__(self) -> "Scalar":
        operand = _quote_unary_operand("~")
        warn_nonportable("~", f"~{operand}", f"({operand} ^ -1)")
        return self ^ -1

    def __pow__(self, other: "float | Scalar") -> "Scalar":
        _report_power()
        return Scalar(
            convert_scalar(
                np.float64(self.value) ** typing.cast(float, unwrap_scalar(other)), self.dtype
            ),
            self.dtype,
        )

    def __rpow__(self, other: "float | Scalar") -> "Scalar":
        return Scalar(typing.cast(float, other), self.dtype) ** self

    def __abs__(self) -> "Scalar":  # the linter reports the builtin
        return Scalar(abs(self.value), self.dtype)

    def __round__(self, digits: int | None = None) -> float:
        return round(self.value, digits)

    def __float__(self) -> float:
        _report_conversion("float", self.dtype, float32)
        return float(self.value)

    def __int__(self) -> int:
        _report_conversion("int", self.dtype, int32)
        return int(self.value)

    __trunc__ = __int__

    def __array_function__(self, function: Callable[..., object], *_details: object) -> object:
        if current_core.get():
            report_host_function(get_call_site(function.__name__), is_fatal=True)
        return NotImplemented

    def cast(self, dtype: DataType) -> "Scalar":
        if type(dtype) is not DataType:
            reject_argument("cast", "dtype", dtype, "asc.float32, asc.int32, ...")
        check_conversion("cast", self.dtype, dtype)
        return Scalar(convert_scalar(self.value, dtype), dtype)

    def ceildiv(self, other: "int | Scalar") -> "Scalar":
        return (self + other - 1) // other

    def logical_and(self, other: "float | Scalar") -> "Scalar":
        return _TRUE if self.value and unwrap_scalar(other) else _FALSE

    def logical_or(self, other: "float | Scalar") -> "Scalar":
        return _TRUE if self.value or unwrap_scalar(other) else _FALSE


_TRUE, _FALSE = Scalar(True, int1), Scalar(False, int1)
NUMBER_TYPES = (int, float, Scalar, np.generic)


def unwrap_scalar(value: object) -> object:
    return value.value if isinstance(value, Scalar) else value


def to_runtime_scalar(value: object) -> object:
    """Return the runtime scalar for a number passed to a jit function, or else `value` itself."""
    if isinstance(value, np.generic) and value.dtype in BY_NUMPY:
        return Scalar(value.item(), BY_NUMPY[value.dtype])
    if isinstance(value, bool | np.bool_):
        return Scalar(int(value), int8)
    if isinstance(value, float):
        return Scalar(convert_scalar(value, float32), float32)
    return Scalar(_wrap_overflow(int(value), int32), int32) if isinstance(value, int) else value


def check_conversion(call: str, source: DataType, target: DataType) -> None:
    if source.is_float() != target.is_float() and source.size != target.size:
        casts = _format_casts(source, float32 if source.is_int() else int32)
        warn_nonportable(call, f"{source} -> {target}", f"x{casts}")


def convert_operand(value: "float | Scalar | np.generic", dtype: DataType, call: str) -> float:
    """Return the number `value`, converted to the `dtype` of the other operand of `call`."""
    if isinstance(value, Scalar):
        if value.dtype is dtype:
            return value.value
        check_conversion(call, value.dtype, dtype)
        value = value.value
    elif not isinstance(value, int | float):
        warn_nonportable(call, f"np.{type(value).__name__}({value})", format_literal(value.item()))
        return convert_scalar(typing.cast(float, typing.cast(np.generic, value).item()), dtype)
    return convert_scalar(value, dtype)


def _apply_operator(symbol: str, left: object, right: object, dtype: DataType) -> Scalar:
    if not (isinstance(left, NUMBER_TYPES) and isinstance(right, NUMBER_TYPES)):
        return NotImplemented
    int_operator, float_operator = _OPERATORS[symbol]
    a, b = convert_operand(left, dtype, symbol), convert_operand(right, dtype, symbol)
    is_left = isinstance(left, Scalar)
    if dtype is float16 or dtype.is_unsigned():
        repair = _format_cast_operation(
            symbol, dtype, float32 if dtype is float16 else int32, is_left
        )
        warn_nonportable(symbol, f"{dtype} {symbol} {dtype}", repair)
    if dtype.is_float():
        if float_operator is None:
            repair = _format_cast_operation(symbol, dtype, int32, is_left)
            warn_nonportable(symbol, f"{dtype} {symbol} x", repair)
            value = np.fmod(a, b) if symbol == "%" else int_operator(int(a), int(b))
            return Scalar(convert_scalar(value, dtype), dtype)
        return Scalar(convert_scalar(float_operator(a, b), dtype), dtype)
    has_float = isinstance(unwrap_scalar(left), float) or isinstance(unwrap_scalar(right), float)
    if has_float or (symbol == "/" and type(left) is int and 0 < abs(a) < abs(b)):
        repair = _format_cast_operation(symbol, dtype, float32, is_left)
        warn_nonportable(symbol, symbol, repair, INTEGER_ARITHMETIC)
    elif dtype is int32 and type(right) is int:
        _wrap_overflow(right, dtype)
    return Scalar(_wrap_overflow(int_operator(a, b), dtype), dtype)


def _quote_unary_operand(symbol: str) -> str:
    """Return the source text of the operand of the running unary operator `symbol`."""
    expression = find_expression(get_call_site(symbol), ast.UnaryOp)
    return format_operand(expression.operand) if expression else "x"


def _report_power() -> None:
    if not current_core.get():
        return
    site = get_call_site("**")
    operands = ["x", "y"]
    if power := find_expression(site, ast.BinOp):
        operands = [format_operand(power.left), format_operand(power.right)]
    elif update := find_expression(site, ast.AugAssign):
        operands = [format_operand(update.target), format_operand(update.value)]
    if operands[1] == "0.5":
        report_missing_function(site, "**", "sqrt", operands[:1], is_fatal=False)
    else:
        report_missing_function(site, "**", "pow", operands, is_fatal=False)


def _report_conversion(builtin: str, source: DataType, target: DataType) -> None:
    """Report the call that needs a Python number: `builtin` itself, or a host function."""
    if not current_core.get():
        return
    site = get_call_site(builtin)
    call = find_expression(site, ast.Call)
    if call and ast.unparse(call.func) != builtin and not is_emulator_frame(sys._getframe(2)):
        report_host_function(site, is_fatal=False)
    else:
        operand = format_operand(call.args[0]) if call else "x"
        warn_nonportable(builtin, f"{builtin}({operand})", operand + _format_casts(source, target))


def _format_casts(source: DataType, target: DataType) -> str:
    """Return the casts to the 32-bit `target`. Integers and floats convert only at equal width."""
    if source.is_float() == target.is_float() or source.size == target.size:
        return f".cast(asc.{target})"
    return f".cast(asc.{float32 if source.is_float() else int32}).cast(asc.{target})"


def _format_cast_operation(symbol: str, dtype: DataType, target: DataType, is_left: bool) -> str:
    """Return the running operation `symbol`, with its operand of `dtype` cast to `target`."""
    site = get_call_site(symbol)
    operands = ["x", "y"]
    if operation := find_expression(site, ast.BinOp):
        operands = [format_operand(operation.left), format_operand(operation.right)]
    operands[0 if is_left else 1] += _format_casts(dtype, target)
    return f" {symbol} ".join(operands)


def _wrap_overflow(value: float, dtype: DataType) -> float:
    wrapped = convert_scalar(value, dtype)
    if wrapped != value and dtype.is_signed() and dtype.size >= 4:
        get_current_core().report_finding(
            OVERFLOW, get_call_site("int32"), value=value, dtype=dtype, wrapped=wrapped
        )
    return wrapped
