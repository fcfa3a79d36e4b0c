"""Side-effect analysis, which decides whether a kernel's cores may run in lockstep.

A real kernel changes only memory. Here it is ordinary Python, which might print, update a global or
append to a list, and so reveal how often it runs. A kernel is pure if it can reach only constants,
`asc`, `math`, and pure functions and classes. The analysis is conservative: a false negative costs
only speed.
"""

import builtins
import dis
from enum import Enum
from functools import lru_cache
from types import BuiltinFunctionType, CodeType, FunctionType, ModuleType

from npu_lab.asc.jit_function import JitFunction
from npu_lab.asc.struct import Field, StructField
from npu_lab.machine.dtypes import DataType
from npu_lab.runtime.introspection import (
    get_global_names,
    get_referenced_values,
    is_pyasc_module,
    walk_code,
)

_CONSTANTS = (int, float, str, bytes, range, type(None), Enum, DataType, Field, StructField)
_PURE_BUILTINS = frozenset(
    """abs all any bool dict divmod enumerate float int len list max min range reversed round sum
    super tuple zip""".split()  # noqa: SIM905
)
_IMPURE_OPCODES = {"STORE_GLOBAL", "DELETE_GLOBAL", "IMPORT_NAME", "PUSH_EXC_INFO"}


def is_side_effect_free(*values: object) -> bool:
    """Return whether all that is reachable from `values` is provably free of side effects."""
    pending, seen = list(values), {}
    while pending:
        value = pending.pop()
        if id(value) not in seen and not isinstance(value, _CONSTANTS):
            seen[id(value)] = value  # keep a reference, so that the id is not reused
            if (reachable := _get_reachable_values(value)) is None:
                return False
            pending += reachable
    return True


def _get_reachable_values(value: object) -> list[object] | None:
    """Return what a kernel can reach through `value`, or None if `value` itself may be impure."""
    if isinstance(value, JitFunction):
        return [value.fn]
    if isinstance(value, tuple | frozenset):
        return [*value, *([] if type(value) in (tuple, frozenset) else [type(value)])]
    if isinstance(value, ModuleType):
        return [] if _is_pure_module(value.__name__) else None
    if isinstance(value, FunctionType | BuiltinFunctionType | type):
        is_pure = value.__name__ in _PURE_BUILTINS and value.__module__ == "builtins"
        if is_pure or value is object or _is_pure_module(value.__module__):
            return []
    if isinstance(value, FunctionType):
        return _get_used_values(value)
    if isinstance(value, type) and value.__module__ != "builtins":
        return [*value.__bases__, *_get_members(value)]
    if isinstance(value, property):
        return [value.fget, value.fset]
    return [value.__wrapped__] if hasattr(value, "__wrapped__") else None


def _is_pure_module(module: str | None) -> bool:
    return module == "math" or is_pyasc_module(module)


def _get_members(cls: type) -> list[object]:
    """Return the members that the learner defined in `cls`, without those that Python adds."""
    generated = {*getattr(cls, "_fields", ()), *getattr(cls, "__slots__", ())}
    generated |= {"_fields", "_field_defaults", "_make", "_replace", "_asdict"}
    return [
        member
        for name, member in vars(cls).items()
        if name not in generated
        and (not name.startswith("__") or getattr(member, "__module__", None) == cls.__module__)
        and name != "__annotations__"
    ]


def _get_used_values(function: FunctionType) -> list[object] | None:
    code = function.__code__
    if _may_write_outer_scope(code):
        return None
    values, undefined = vars(builtins) | get_referenced_values(function), object()
    referenced = [
        values.get(name, undefined) for name in (*get_global_names(code), *code.co_freevars)
    ]
    return [*referenced, *(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]


@lru_cache(maxsize=1024)
def _may_write_outer_scope(function_code: CodeType) -> bool:
    for code in walk_code(function_code):
        instructions = list(dis.get_instructions(code))
        for instruction, next_instruction in zip(instructions, instructions[1:] + instructions[:1]):
            is_outer = instruction.opname == "LOAD_GLOBAL" or instruction.argval in code.co_freevars
            sets_attribute = "LOAD" in instruction.opname and next_instruction.opname in (
                "STORE_ATTR",
                "COPY",
            )
            if instruction.opname in _IMPURE_OPCODES:
                return True
            if is_outer and (sets_attribute or instruction.opname == "STORE_DEREF"):
                return True
    return False
