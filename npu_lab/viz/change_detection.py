"""Detects changes to the code and data that an explorer's picture depends on.

A host function reaches its kernels, helpers and constants through global names, and rerunning a
cell rebinds those names. A fingerprint resolves the names as a call would.
"""

import inspect
import zlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from random import Random
from types import CellType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import TypeVar, cast

import numpy as np

from npu_lab.runtime.introspection import get_global_names, is_library_code
from npu_lab.runtime.launch import Launchable, Launcher

Value = TypeVar("Value")
Scope = Mapping[str, object]
PRIMITIVE_TYPES = (str, bytes, int, float, complex, range, np.generic, type(None))


@dataclass(frozen=True)
class Fingerprint:
    tokens: list[object]
    # Some tokens are ids, which are unique only while their objects are alive.
    referenced_objects: dict[int, object] = field(compare=False, repr=False)


def compute_fingerprint(*roots: object) -> Fingerprint:
    """Return a fingerprint that changes whenever an object reachable from `roots` changes."""
    tokens: list[object] = []
    seen: dict[int, object] = {}
    pending = list(roots)
    while pending:
        value = pending.pop()
        if isinstance(value, PRIMITIVE_TYPES):
            tokens.append(repr(value))
        elif id(value) not in seen:
            seen[id(value)] = value
            token, children = _inspect_object(value)
            tokens.append(token)
            pending += children
    return Fingerprint(tokens, seen)


def _inspect_object(value: object) -> tuple[object, Iterable[object]]:
    """Return a token that identifies `value`, and the objects that it references."""
    match value:
        case np.ndarray():
            return (value.dtype, value.shape, zlib.crc32(value.tobytes())), []
        case dict():
            return len(value), [*value.keys(), *value.values()]
        case list() | tuple() | set() | frozenset() | deque():
            return len(value), [*value]
        case FunctionType() if not is_library_code(value.__code__.co_filename):
            used = [value.__globals__.get(name, ...) for name in get_global_names(value.__code__)]
            defaults = [value.__defaults__, value.__kwdefaults__]
            return value.__code__, [*used, *defaults, value.__closure__, vars(value)]
        case CellType():
            return "cell", [] if value == CellType() else [value.cell_contents]
        case MethodType():
            return "method", [value.__func__, value.__self__]
        case partial():
            return "partial", [value.func, value.args, value.keywords]
        case Launcher():
            return value.blocks, [value.kernel]
        case property():
            return "property", [value.fget]
        case np.random.Generator():
            return "random", [value.bit_generator.state]
        case np.random.RandomState():
            return "random", [value.get_state()]
        case Random():
            return hash(value.getstate()), []
        case ModuleType():
            is_user_module = _is_user_module(value)
            return id(value), [
                v for k, v in vars(value).items() if is_user_module and k[:2] != "__"
            ]
        case type():
            members = [v for k, v in vars(value).items() if k[:2] != "__" or callable(v)]
            return id(value), [*members, *value.__bases__] if _is_user_class(value) else []
    if isinstance(value, SimpleNamespace) or _is_user_class(type(value)):
        slots = [getattr(value, name, None) for name in getattr(value, "__slots__", ())]
        return "object", [type(value), getattr(value, "__dict__", None), *slots]
    # A library object. A kernel, like any decorated function, wraps the learner's function.
    return id(value), [getattr(value, "__wrapped__", None)]


def _is_user_class(class_object: type) -> bool:
    return class_object.__module__ == "__main__" or _is_user_module(inspect.getmodule(class_object))


def _is_user_module(module: ModuleType | None) -> bool:
    file = vars(module).get("__file__") if module else None
    return file is not None and not is_library_code(file)


class NotebookBindings:
    """The global names of an explorer's or a stepper's arguments at its creation.

    A function is tracked by name: rerunning its cell replaces it with the new definition. An array
        is not, since a later section of a lesson may reuse its name for other data.
    """

    def __init__(self, scope: Scope, arguments: Iterable[object]) -> None:
        self._scope = scope
        self._functions: dict[int, tuple[object, Scope, str]] = {}
        self._arrays: dict[str, Fingerprint] = {}
        for value in arguments:
            while isinstance(value, partial):
                value = value.func
            if isinstance(value, Launcher):
                value = value.kernel
            if isinstance(value, np.ndarray):
                base_array = value if value.base is None else value.base
                for name in [*_find_names(scope, value), *_find_names(scope, base_array)][:1]:
                    self._arrays[name] = compute_fingerprint(scope[name])
            elif callable(value):
                self._track_function(value)

    def _track_function(self, function: Callable[..., object]) -> None:
        named = function.function if isinstance(function, Launchable) else function
        function_name = getattr(named, "__name__", "")
        for scope in (self._scope, getattr(inspect.unwrap(function), "__globals__", {})):
            for name in _find_names(scope, function):
                if function_name in (name, "<lambda>"):  # excludes aliases such as loop variables
                    self._functions.setdefault(id(function), (function, scope, name))

    def resolve_latest(self, value: Value) -> Value:
        """Return the current definition of a tracked function, or any other `value` unchanged."""
        if (
            isinstance(value, partial)
            and (inner := self.resolve_latest(value.func)) is not value.func
        ):
            return cast(Value, partial(inner, *value.args, **value.keywords))
        if isinstance(value, Launcher) and hasattr(
            kernel := self.resolve_latest(value.kernel), "__getitem__"
        ):
            return cast(Value, kernel[value.blocks])
        if id(value) in self._functions:
            _first, scope, name = self._functions[id(value)]
            if callable(scope.get(name)):
                return cast(Value, scope[name])
        return value

    def get_functions(self) -> list[object]:
        return [self.resolve_latest(first) for first, _scope, _name in self._functions.values()]

    def find_changed_arrays(self) -> list[str]:
        return [
            k for k, old in self._arrays.items() if compute_fingerprint(self._scope.get(k)) != old
        ]


def _find_names(scope: Scope, value: object) -> Iterator[str]:
    return (
        name
        for name, bound_value in list(scope.items())
        if bound_value is value and name[:1] != "_"
    )
