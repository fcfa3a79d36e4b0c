"""Serializing a launch for pyasc's interpreter, which cannot import user code or npu_lab.

A kernel may be defined in a notebook cell, and its file may import torch. So the worker imports
neither: each function is serialized as source, with only the globals that it reads.
"""

import collections
import dataclasses
import dis
import enum
import functools
import inspect
import io
import linecache
import pickle
import sys
import typing
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from npu_lab import asc
from npu_lab.asc.kernel import Kernel
from npu_lab.asc.struct import Field, Struct, StructField
from npu_lab.machine.trace import Trace
from npu_lab.project.export import pyasc_worker as worker
from npu_lab.project.pyasc import VERSION, PyascError

EMULATOR_PACKAGE = "npu_lab.asc"
MODULES = ("", ".language.adv", ".runtime.config", ".language.core.struct", ".language.core.dtype")
NO_BFLOAT16 = f"pyasc {VERSION} has no bfloat16, though the chip does. Use float16 or float32."


def serialize_launch(launch: Trace) -> bytes:
    """Pickle all that determines the code of `launch`. Runtime arguments keep only their types."""
    constant = Kernel(launch.function, {}).constexpr
    buffer = io.BytesIO()
    try:
        arguments = {
            name: value if name in constant else _create_placeholder(value)
            for name, value in launch.arguments.items()
        }
        _LaunchPickler(buffer, protocol=4).dump((launch.function, arguments, launch.options))
    except (PyascError, pickle.PicklingError, TypeError) as error:
        raise PyascError(f"cannot translate {launch.name}: {error}") from None
    return buffer.getvalue()


class _DeferredCall:
    """A value that the worker creates by calling `function` when it unpickles the job."""

    def __init__(self, function: Any, *args: Any, **kwargs: Any) -> None:
        self.reduction = worker.call_function, (function, args, kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return self.reduction


class _LaunchPickler(pickle.Pickler):
    def reducer_override(self, obj: Any) -> Any:
        if qualified_name := _index_asc_names().get(id(obj)):
            if obj is asc.bfloat16:
                raise PyascError(NO_BFLOAT16)
            return worker.resolve_name, qualified_name
        if isinstance(obj, Kernel):
            return worker.make_kernel, (obj.fn,)
        if isinstance(obj, ModuleType):
            return worker.resolve_name, (obj.__name__.removeprefix("npu_lab."),)
        if isinstance(obj, FunctionType | type):
            if _is_worker_importable(obj.__module__):
                return NotImplemented
            return _reduce_class(obj) if isinstance(obj, type) else _reduce_function(obj)
        return _reduce_value(obj)


def _reduce_value(obj: Any) -> Any:
    if isinstance(obj, enum.Enum):
        return getattr, (type(obj), obj.name)
    if isinstance(obj, Field):
        return _DeferredCall(Field, obj.dtype, 0).reduction
    if isinstance(obj, StructField):
        return StructField, (obj.struct_cls,)
    if isinstance(obj, np.ndarray):  # NumPy 2's own pickles do not load in every NumPy 1
        return np.array, (obj.tolist(), _get_dtype_name(obj))
    if isinstance(obj, np.generic):
        return getattr(np, _get_dtype_name(obj)), (obj.item(),)
    if isinstance(obj, staticmethod | classmethod):
        return type(obj), (obj.__func__,)
    if isinstance(obj, property | functools.cached_property):
        return property, (obj.fget if isinstance(obj, property) else obj.func,)
    if hasattr(obj, "cache_info"):  # functools.cache
        return _DeferredCall(functools.partial, obj.__wrapped__).reduction
    if dataclasses.is_dataclass(obj):
        values = {field.name: getattr(obj, field.name) for field in dataclasses.fields(obj)}
        return worker.make_instance, (type(obj), values)
    return NotImplemented


def _create_placeholder(value: Any) -> Any:
    if isinstance(value, Struct):
        return _DeferredCall(worker.make_instance, type(value), {})
    if hasattr(value, "__len__"):
        return _DeferredCall(np.empty, 0, _get_dtype_name(value))
    return type(value)() if isinstance(value, np.generic | bool | float) else 0


def _get_dtype_name(value: Any) -> str:
    name = str(value.dtype).removeprefix("torch.")
    if name == "bfloat16":
        raise PyascError(NO_BFLOAT16)
    return name


def _reduce_function(function: FunctionType) -> tuple[Any, ...]:
    code, global_names = function.__code__, function.__globals__
    source = "".join(linecache.getlines(code.co_filename, global_names))
    if not source:
        raise PyascError(f"pyasc reads source, and {code.co_name} is in no file or notebook cell")
    ops = list(_walk_instructions(code))
    used = sorted({op.argval for op in ops if isinstance(op.argval, str)})
    read = [op.argval for op in ops if op.opname == "LOAD_GLOBAL" and op.argval in global_names]
    names = {name: _trim_module(global_names[name], used) for name in read}
    captured = [_trim_module(cell.cell_contents, used) for cell in function.__closure__ or ()]
    # pyasc reads only ConstExpr annotations, and string annotations, which it rejects.
    hints = {
        name: hint if isinstance(hint, str) else asc.ConstExpr
        for name, hint in function.__annotations__.items()
        if isinstance(hint, str) or (typing.get_origin(hint) or hint) is asc.ConstExpr
    }
    attributes = {
        "__annotations__": hints,
        "__defaults__": function.__defaults__,
        "__kwdefaults__": function.__kwdefaults__,
    }
    file = code.co_filename.encode(errors="replace").decode()  # pyasc needs valid Unicode
    location = file, source, code.co_name, code.co_firstlineno
    state = names, captured, attributes
    return worker.make_function, location, state, None, None, worker.restore_function_state


def _reduce_class(cls: Any) -> tuple[Any, ...]:
    name, bases = cls.__name__, tuple(base for base in cls.__bases__ if base is not typing.Generic)
    members = {key: member for key, member in vars(cls).items() if _is_user_defined(key, member)}
    if issubclass(cls, enum.Enum):
        constructor = _DeferredCall(bases[-1], name, {member.name: member.value for member in cls})
        members = {key: member for key, member in members.items() if inspect.isfunction(member)}
    elif tuple in bases and hasattr(cls, "_fields"):
        defaults = tuple(cls._field_defaults.values())
        constructor = _DeferredCall(collections.namedtuple, name, cls._fields, defaults=defaults)
        members = {key: member for key, member in members.items() if key not in cls._fields}
    elif dataclasses.is_dataclass(cls):
        fields = [_reduce_dataclass_field(field) for field in dataclasses.fields(cls)]
        namespace = (
            {"__post_init__": _DeferredCall(worker.resolve_name, "builtins", "id")}
            if "__post_init__" in members
            else {}
        )
        constructor = _DeferredCall(
            dataclasses.make_dataclass, name, fields, bases=bases, namespace=namespace
        )
    else:  # a Struct needs its fields from the start; the rest may refer to the class itself
        declared = {
            key: members.pop(key)
            for key in vars(cls)
            if key in getattr(cls, "_fields", ()) and key in members
        }
        constructor = _DeferredCall(type, name, bases, declared)
    return *constructor.reduction, members, None, None, worker.set_attributes


def _reduce_dataclass_field(field: dataclasses.Field[Any]) -> tuple[str, type, _DeferredCall]:
    options = {
        key: getattr(field, key) for key in ("default", "default_factory", "init", "kw_only")
    }
    specified = {key: value for key, value in options.items() if value is not dataclasses.MISSING}
    return field.name, object, _DeferredCall(dataclasses.field, **specified)


def _is_user_defined(name: str, member: Any) -> bool:
    """Return whether the class member `name` is defined in source, and not generated by Python."""
    function = getattr(member, "__func__", member)
    if isinstance(function, FunctionType):
        is_generated = function.__code__.co_filename == "<string>"
        return not is_generated and not _is_worker_importable(
            function.__globals__.get("__name__", "abc")
        )
    is_slot = inspect.ismemberdescriptor(member)
    return not is_slot and not name.startswith(("__", "_field", "_abc"))


def _trim_module(value: Any, used: list[str], ancestors: tuple[Any, ...] = ()) -> Any:
    """Replace a module that the worker cannot import with a namespace of its `used` members."""
    if not isinstance(value, ModuleType) or _is_worker_importable(value.__name__):
        return value
    if value.__name__.startswith(EMULATOR_PACKAGE):
        return value
    parts = {name: vars(value)[name] for name in used if name in vars(value)}
    inner = (*ancestors, value)
    unvisited = {
        name: part for name, part in parts.items() if not any(part is seen for seen in inner)
    }
    return SimpleNamespace(
        **{name: _trim_module(part, used, inner) for name, part in unvisited.items()}
    )


def _is_worker_importable(module: str) -> bool:
    package = module.partition(".")[0]
    is_standard = package in sys.stdlib_module_names and package != "__main__"
    return is_standard or package == "numpy" or module == worker.__name__


def _walk_instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _walk_instructions(constant)


@functools.cache
def _index_asc_names() -> dict[int, tuple[str, str]]:
    """Map the id of each emulator class, function and dtype to its module and name in pyasc."""
    return {
        id(value): (f"asc{suffix}", name)
        for suffix in reversed(MODULES)
        for name, value in vars(worker.resolve_name(EMULATOR_PACKAGE + suffix)).items()
        if not name.startswith("_") and not isinstance(value, ModuleType | int | str)
    }
