"""Analysis of calls to the kernel language, to jit functions and to plain Python.

A call of `asc` returns an abstract value of the result type. The learner's functions and classes
are analysed, and never executed. Only pure calls on constants, such as `len` or `math.sqrt`, are
executed. Other calls return UNKNOWN.
"""

import ast
import builtins
import inspect
import sys
from abc import ABCMeta
from types import FunctionType

from npu_lab.asc.builtins import ceildiv, runtime_range, static_range
from npu_lab.asc.jit_function import JitFunction
from npu_lab.asc.linter.expressions import ExpressionVisitor
from npu_lab.asc.linter.scope import BUILTINS, FirstCall
from npu_lab.asc.linter.values import (
    UNKNOWN,
    Instance,
    Method,
    Names,
    RuntimeValue,
    SourceNode,
    Value,
    evaluate_or_unknown,
    infer_result,
    is_constant,
    is_scalar,
    to_runtime_or_unknown,
    to_runtime_value,
)
from npu_lab.asc.struct import Struct
from npu_lab.machine.dtypes import DataType
from npu_lab.runtime.introspection import is_pyasc_module

# Builtins that are safe to execute, because they have no side effects.
PURE_BUILTINS = BUILTINS | {"abs", "bool", "divmod", "max", "min", "pow", "round", "sum"}
PURE_BUILTINS |= {"enumerate", "reversed", "zip"}
PURE_OWNERS = (int, float, str, list, tuple, dict, DataType)  # lists and dicts are copies
# The other functions of `math` convert a runtime scalar to a float, and are reported as they run.
INTEGER_MATH = {"comb", "factorial", "gcd", "isqrt", "lcm", "perm"}
# these compare their elements
NUMPY_EXTREMA = {"max", "min", "amax", "amin", "argmax", "argmin", "sort"}
# The arguments that pyasc needs at compile time, by position and by keyword.
COMPILE_TIME: dict[str, tuple[int | str, ...]] = {
    "TQue": (1, "depth"),
    "TQueBind": (2, "depth"),
    "get_with_offset": (1, "buf_offset"),
    "copy": (2, "mask"),
    "static_range": (0, 1, 2),
}
FLAGS = ("is_set_mask", "cal_index")


class CallVisitor(ExpressionVisitor):
    jit_results: Names  # of the jit functions in pyasc's symbol table at this point

    def analyze_function(self, function: FunctionType, names: Names, is_jit: bool) -> Value:
        """Analyse the body of `function`, and return its result. Implemented in `statements.py`."""
        raise NotImplementedError

    def visit_Call(self, node: ast.Call) -> Value:
        function: Value = self.visit(node.func)
        if function is UNKNOWN and ast.unparse(node.func) == "print":
            return UNKNOWN  # the entire call must be removed, so skip its arguments
        args = [self.visit(arg) for arg in node.args]
        kwargs = {str(keyword.arg): self.visit(keyword.value) for keyword in node.keywords}
        if any(keyword.arg is None for keyword in node.keywords):
            return self.report_in_jit("syntax", node)
        if function is UNKNOWN or any(isinstance(arg, ast.Starred) for arg in node.args):
            return UNKNOWN
        if isinstance(method := function, Method):
            if isinstance(method.owner, RuntimeValue):
                return self.analyze_asc_call(str(method.function), method.owner, args, kwargs, node)
            function, args = method.function, [method.owner, *args]
        if isinstance(function, JitFunction):
            if self.is_jit:
                return self.analyze_jit_call(function, args, kwargs, node)
            function = function.fn  # called from plain Python, it is plain Python
        return self.analyze_python_call(function, args, kwargs, node)

    def analyze_python_call(
        self, function: Value, args: list[Value], kwargs: Names, node: ast.Call
    ) -> Value:
        name = getattr(function, "__name__", "")
        module = getattr(function, "__module__", None) or type(function).__module__
        package, are_constants = module.partition(".")[0], is_constant(*args, *kwargs.values())
        if isinstance(getattr(function, "__self__", None), PURE_OWNERS):
            return evaluate_or_unknown(function, *args, **kwargs)
        if function is DataType or (function is ceildiv and are_constants):
            return evaluate_or_unknown(function, *args, **kwargs)
        if is_pyasc_module(module):
            if function in (runtime_range, static_range) and not self.is_jit:
                return self.report_violation("plain-loop", node)
            return self.analyze_asc_call(name, None, args, kwargs, node) if name else UNKNOWN
        if function is getattr(builtins, name, None) and not self.is_jit:
            operands = args[0] if len(args) == 1 and isinstance(args[0], list | tuple) else args
            if name in ("min", "max", "abs", "bool", "range") and any(map(is_scalar, operands)):
                return self.report_violation("plain-loop" if name == "range" else "decision", node)
        if _hides_runtime_scalar(package, name, args):
            return self.report_violation("math", node, name=name)
        if package in ("math", "numpy") or (package == "builtins" and name in PURE_BUILTINS):
            return evaluate_or_unknown(function, *args, **kwargs) if are_constants else UNKNOWN
        if package in sys.stdlib_module_names:
            return UNKNOWN
        if isinstance(function, type):
            return self.analyze_constructor(function, args, kwargs)
        if not isinstance(function, FunctionType):
            return UNKNOWN
        names = _bind_arguments(function, args, kwargs)
        return UNKNOWN if names is None else self.analyze_function(function, names, is_jit=False)

    def analyze_constructor(self, cls: type, args: list[Value], kwargs: Names) -> Value:
        if issubclass(cls, Struct):
            return RuntimeValue("Struct", cls.__name__, cls=cls)
        if type(cls) is not type and not isinstance(cls, ABCMeta):  # an Enum, say
            return UNKNOWN
        instance, initialiser = Instance(cls), inspect.getattr_static(cls, "__init__")
        if hasattr(cls, "__dataclass_fields__"):
            instance.attributes = _bind_arguments(cls, args, kwargs) or {}
        elif issubclass(cls, tuple):
            return evaluate_or_unknown(cls, *args, **kwargs)
        elif isinstance(initialiser, FunctionType):
            if names := _bind_arguments(initialiser, [instance, *args], kwargs):
                self.analyze_function(initialiser, names, is_jit=False)
        return instance

    def analyze_asc_call(
        self,
        name: str,
        owner: RuntimeValue | None,
        args: list[Value],
        kwargs: Names,
        node: ast.Call,
    ) -> Value:
        arguments: dict[int | str, Value] = dict([*enumerate(args), *kwargs.items()])
        argument_nodes = dict(
            [*enumerate(node.args), *((key.arg, key.value) for key in node.keywords)]
        )
        for key in (*COMPILE_TIME.get(name, ()), *FLAGS):
            if is_scalar(arguments.get(key)):
                self.report_violation("runtime", argument_nodes[key])
        self.check_pyasc_limitations(name, owner, arguments, node)
        self.analysis.unsafe_operation_count += name == "get_value"
        return infer_result(name, owner, list(arguments.values()))

    def check_pyasc_limitations(
        self,
        name: str,
        owner: RuntimeValue | None,
        arguments: dict[int | str, Value],
        node: ast.Call,
    ) -> None:
        """Report calls that pyasc 1.1.1 mishandles, or accepts in fewer forms than Ascend C."""
        first = next((arguments[key] for key in (0, "que", "buf", "dst") if key in arguments), None)
        target = first.kind if name == "init_buffer" and isinstance(first, RuntimeValue) else ""
        if target == "TQueBind":
            self.report_violation("bind", node)
        elif target == "TBuf" and "len" in arguments:
            self.report_violation("length", node)
        elif name in ("whole_reduce_max", "whole_reduce_min") and arguments.keys() & {
            8,
            "is_set_mask",
        }:
            self.report_violation("mask", node, name=name)
        elif name == "LocalTensorAuto":
            self.analysis.has_auto_tensor = True
        elif name == "TPipe":
            self.analysis.pipe_owner = self.analysis.current_jit_function
        elif (
            name == "get_tpipe_ptr"
            and self.analysis.pipe_owner is not self.analysis.current_jit_function
        ):
            self.report_violation("pipe", node)
        elif name == "get_size" and owner and owner.kind == "LocalTensor" and owner.is_forwarded:
            self.report_violation("size", node)
        if name == "data_copy" and getattr(first, "kind", "") == "GlobalTensor":
            for value in arguments.values():
                if isinstance(value, RuntimeValue):
                    (value.folds_to or value).uses[-1:] = [self.get_site(node)]

    def analyze_jit_call(
        self, kernel: JitFunction, args: list[Value], kwargs: Names, node: SourceNode
    ) -> Value:
        names, name = _bind_arguments(kernel.fn, args, kwargs), kernel.fn.__name__
        if names is None:
            return UNKNOWN
        caller_values = dict(names)
        for parameter, value in caller_values.items():
            if parameter not in kernel.constexpr:
                names[parameter] = to_runtime_or_unknown(value) or self.report_violation(
                    "passed", node, name=parameter
                )
            elif isinstance(value, RuntimeValue):
                names[parameter] = self.report_violation("runtime", node, name=parameter)
        call = FirstCall(kernel, dict(names), self.get_site(node))
        first = self.analysis.first_calls.setdefault(name, call)
        if first is call:
            caller, self.analysis.current_jit_function = self.analysis.current_jit_function, kernel
            self.jit_results[name] = self.analyze_function(kernel.fn, names, is_jit=True)
            self.analysis.current_jit_function = caller
        elif rule := _find_conflict(first, call) or ("" if name in self.jit_results else "nested"):
            return self.report_violation(rule, node, after=first.site, name=name)
        for parameter, value in caller_values.items():
            if isinstance(value, RuntimeValue):
                value.inlined_uses += getattr(first.arguments[parameter], "uses", [])[-1:]
        self.analysis.unsafe_operation_count += 1
        result = self.jit_results[name]
        if isinstance(result, list | tuple):
            results = [self.convert_return_value(item) for item in result]
            return results if len(results) > 1 else next(iter(results), None)
        return result if result is None else self.convert_return_value(result)

    def convert_return_value(self, value: Value) -> Value:
        if (result := to_runtime_value(value)) is None:
            return UNKNOWN
        if isinstance(value, RuntimeValue) and value in self.analysis.computed_in_blocks:
            # Inlining the call reverses the order of its result's uses.
            self.analysis.computed_in_blocks[result] = self.analysis.computed_in_blocks[value][0], 0
        return result


def _hides_runtime_scalar(package: str, name: str, args: list[Value]) -> bool:
    """Return whether a host function gets a runtime scalar in a way that no run-time check sees."""
    if package == "numpy" and name in NUMPY_EXTREMA and args and isinstance(args[0], list | tuple):
        return any(map(is_scalar, args[0]))
    return package == "math" and name in INTEGER_MATH and any(map(is_scalar, args))


def _bind_arguments(
    function: FunctionType | type, args: list[Value], kwargs: Names
) -> Names | None:
    try:
        bound = inspect.signature(function, follow_wrapped=False).bind(*args, **kwargs)
    except (TypeError, ValueError):  # the launch raises it again, on the learner's line
        return None
    bound.apply_defaults()
    return dict(bound.arguments)


def _find_conflict(first: FirstCall, call: FirstCall) -> str:
    """Return the rule that `call` violates given the `first` call of that name, or "" if none."""
    if first.kernel.fn is not call.kernel.fn:
        return "namesake"
    for old, new in zip(first.arguments.values(), call.arguments.values()):
        if (
            isinstance(old, RuntimeValue)
            and isinstance(new, RuntimeValue)
            and old.has_different_type(new)
        ):
            return "types"
        if is_constant(old, new) and evaluate_or_unknown(lambda: bool(old != new)) is True:
            return "constants"
    return ""
