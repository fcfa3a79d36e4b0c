"""Abstract values: what is known of a value before the kernel runs.

A compile-time value is the Python object itself. A `RuntimeValue` has only a type. `UNKNOWN` is any
value that could not be analysed, and no rule applies to it.
"""

import ast
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from functools import cache
from types import FunctionType
from typing import TypeGuard

from npu_lab.asc.jit_function import unwrap_constexpr
from npu_lab.asc.struct import Struct
from npu_lab.machine.dtypes import DataType
from npu_lab.machine.source_location import SourceLocation

Value = object  # a constant of any type, a RuntimeValue, an Instance, a Method, or UNKNOWN
Names = dict[str, Value]
SourceNode = ast.expr | ast.stmt  # an AST node that has a line number

UNKNOWN = object()
CONDITION = "int1"
NUMBER_DTYPES = {bool: CONDITION, int: "int32", float: "float32"}
TENSOR_FACTORIES = {"alloc_tensor", "deque", "get", "get_with_offset", "reinterpret_cast", "alloc"}
SCALAR_RESULT_DTYPES = {
    **dict.fromkeys(("get_block_idx", "get_block_num", "get_tensor_count_in_que"), "int32"),
    **dict.fromkeys(("fetch_event_id", "alloc_event_id"), "int32"),
    **dict.fromkeys(("has_idle_buffer", "has_tensor_in_que", "vacant_in_que"), CONDITION),
    **dict.fromkeys(("get_size", "get_length", "number", "scalar_cast", "cast", "ceildiv"), ""),
}


@dataclass(eq=False)
class RuntimeValue:
    """A value that exists only when the kernel runs. Like pyasc, this tracks it by identity."""

    kind: str  # "scalar", or the name of a class such as "LocalTensor"
    dtype: str = ""  # empty if unknown; for a queue, its position and depth
    is_forwarded: bool = False  # it came through a jit function, a loop or an if
    folds_to: "RuntimeValue | None" = None  # `n + 0` is a new value until it is optimised
    cls: type | None = None  # of a Struct
    # The Python ints that it may be in the emulator, which keeps the 8 of `8 if c else n` as one.
    literals: frozenset[int] = frozenset()
    # Each use, in order: the call if it is a data_copy to GM, and None for any other.
    uses: list[SourceLocation | None] = field(default_factory=list)
    # The last use in each jit call.
    inlined_uses: list[SourceLocation | None] = field(default_factory=list)

    def create_forwarded_copy(self) -> "RuntimeValue":
        return replace(
            self, is_forwarded=True, folds_to=None, literals=frozenset(), uses=[], inlined_uses=[]
        )

    def has_different_type(self, other: "RuntimeValue") -> bool:
        both_known = bool(self.dtype and other.dtype)
        return self.kind != other.kind or (both_known and self.dtype != other.dtype)


@dataclass(eq=False)
class Instance:
    """An instance of one of the learner's classes, created inside the kernel."""

    cls: type
    attributes: Names = field(default_factory=dict)


@dataclass
class Method:
    """A method, together with the object that it was looked up on."""

    owner: Value
    function: FunctionType | str  # just the name, for a method of a RuntimeValue


def is_constant(*values: Value) -> bool:
    return not any(
        value is UNKNOWN or isinstance(value, RuntimeValue | Instance) for value in values
    )


def is_scalar(value: Value) -> TypeGuard[RuntimeValue]:
    return isinstance(value, RuntimeValue) and value.kind == "scalar"


def to_runtime_value(value: Value) -> RuntimeValue | None:
    """Return `value` as a `RuntimeValue`, or None if it is UNKNOWN or has no runtime form."""
    if isinstance(value, RuntimeValue):
        return value.create_forwarded_copy()
    if type(value) in NUMBER_DTYPES or isinstance(value, float):
        return RuntimeValue("scalar", NUMBER_DTYPES.get(type(value), "float32"))
    return None


def to_runtime_or_unknown(value: Value) -> Value:
    """Convert as `to_runtime_value` does, but preserve UNKNOWN."""
    return UNKNOWN if value is UNKNOWN else to_runtime_value(value)


def get_argument_type(value: Value) -> tuple[str, str]:
    """Return the kind and dtype that the host's `value` has inside the kernel."""
    if isinstance(value, Struct):
        return "Struct", type(value).__name__
    if type(value) in NUMBER_DTYPES:
        return "scalar", "int8" if isinstance(value, bool) else NUMBER_DTYPES[type(value)]
    kind = "GlobalAddress" if hasattr(value, "__len__") else "scalar"
    return kind, _get_dtype_name(getattr(value, "dtype", ""))


def infer_result(name: str, owner: RuntimeValue | None, arguments: list[Value]) -> Value:
    """Return the abstract result of the `asc` function `name`, or of that method of `owner`."""
    dtype = next((str(value) for value in arguments if isinstance(value, DataType)), "")
    if name == "get_value" and owner:
        return RuntimeValue("scalar", owner.dtype)
    if name in SCALAR_RESULT_DTYPES:
        source = owner or next(filter(is_scalar, arguments), None)
        if name in ("cast", "number") and source and source.dtype == dtype:
            return source
        if name == "ceildiv":
            return RuntimeValue("scalar", source.dtype) if source else UNKNOWN
        return RuntimeValue("scalar", SCALAR_RESULT_DTYPES[name] or dtype)
    if name in TENSOR_FACTORIES or name in ("LocalTensor", "LocalTensorAuto"):
        return RuntimeValue("LocalTensor", dtype)
    if name in ("TQue", "TQueBind", "TBuf"):
        return RuntimeValue(name, repr(arguments) if is_constant(*arguments) else "")
    if (
        name == "set_global_buffer"
        and owner
        and arguments
        and isinstance(arguments[0], RuntimeValue)
    ):
        owner.dtype = arguments[0].dtype
    return RuntimeValue(name) if name[0].isupper() else UNKNOWN


def evaluate_or_unknown(function: Value, *args: Value, **kwargs: Value) -> Value:
    """Return the result of `function`, or UNKNOWN if it raises. The launch reports the error."""
    try:
        return function(*args, **kwargs) if callable(function) else UNKNOWN
    except Exception:
        return UNKNOWN


def copy_containers(value: Value) -> Value:
    """Return a copy of the global `value`, so that analysing `items.append(x)` cannot change it."""
    if type(value) is list or type(value) is tuple:
        return type(value)(map(copy_containers, value))
    if type(value) is dict:
        return {key: copy_containers(item) for key, item in value.items()}
    return unwrap_constexpr(value)


@cache  # str() of a NumPy dtype takes microseconds, and this runs before every launch
def _get_dtype_name(dtype: Hashable) -> str:
    return str(dtype).removeprefix("torch.")
