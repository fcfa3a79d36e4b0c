"""A jit function. pyasc compiles it; the emulator runs it as ordinary Python.

No source is rewritten, so `print`, `breakpoint()` and tracebacks work. The function's code runs in
a copy of its globals, in which `range` yields runtime scalars.
"""

import builtins
import functools
import inspect
import typing
from collections.abc import Callable
from contextvars import ContextVar
from types import FunctionType, MethodType
from typing import Generic, Self, TypeVar

from npu_lab.asc.builtins import runtime_range
from npu_lab.asc.context import current_core
from npu_lab.asc.scalar import to_runtime_scalar

T = TypeVar("T")
_LITERALS = (int, float, bool)


class _ConstExpr(Generic[T]):
    """`tile: asc.ConstExpr[int]` makes an argument a plain Python value, fixed at compile time."""

    def __init__(self, value: T) -> None:
        self.value = self.unwrap(value)

    @staticmethod
    def unwrap(obj: object) -> object:
        return obj.value if isinstance(obj, _ConstExpr) else obj


unwrap_constexpr = _ConstExpr.unwrap
if typing.TYPE_CHECKING:  # inside the kernel, such an argument is simply a T
    ConstExpr = typing.Annotated[T, "compile-time"]
else:
    ConstExpr = _ConstExpr


class JitFunction:
    def __init__(self, fn: Callable[..., object]) -> None:
        if not isinstance(fn, FunctionType):
            raise TypeError(f"asc.jit takes a Python function, not {fn!r}")
        functools.update_wrapper(self, fn)
        self.fn = fn
        self.signature = inspect.signature(fn)
        parameters = self.signature.parameters
        # The type argument of each ConstExpr parameter, or None if it has none.
        self.constexpr: dict[str, object] = {
            name: next(iter(typing.get_args(parameter.annotation)), None)
            for name, parameter in parameters.items()
            if "ConstExpr" in str(parameter.annotation)
        }
        self._constant_positions = [
            i for i, name in enumerate(parameters) if name in self.constexpr
        ]

    def __get__(self, instance: object, owner: type | None = None) -> Self | MethodType:
        return self if instance is None else MethodType(self, instance)

    def __call__(self, *args: object, **kwargs: object) -> typing.Any:
        """Call the function and return its result. A call from the host is plain Python."""
        if current_core.get() is None:
            return self.fn(*args, **kwargs)
        # In pyasc a number passed to a jit function becomes a runtime value there.
        positional = [
            to_runtime_scalar(value) if type(value) in _LITERALS else value for value in args
        ]
        for position in self._constant_positions:
            if position < len(args):
                positional[position] = unwrap_constexpr(args[position])
        for name, value in kwargs.items():
            kwargs[name] = (
                unwrap_constexpr(value) if name in self.constexpr else to_runtime_scalar(value)
            )
        function = rebuilt_functions.get().get(self) or self.rebuild_function()
        result = function(*positional, **kwargs)
        # So does a number that it returns.
        if type(result) is tuple:
            return tuple(map(to_runtime_scalar, result))
        return to_runtime_scalar(result) if type(result) in _LITERALS else result

    def rebuild_function(self) -> Callable[..., object]:
        """Return a copy of the function with the runtime `range`, and cache it for this launch."""
        fn = self.fn
        scope = fn.__globals__ | {"__builtins__": vars(builtins) | {"range": runtime_range}}
        names, defaults = fn.__code__.co_varnames[: fn.__code__.co_argcount], fn.__defaults__ or ()
        defaults = tuple(
            value if name in self.constexpr else to_runtime_scalar(value)
            for name, value in zip(names[len(names) - len(defaults) :], defaults)
        )
        function = FunctionType(fn.__code__, scope, fn.__name__, defaults, fn.__closure__)
        function.__kwdefaults__ = fn.__kwdefaults__
        rebuilt_functions.get()[self] = function
        return function


# Each launch rebuilds its functions, since a notebook may have changed their globals.
rebuilt_functions: ContextVar[dict[JitFunction, Callable[..., object]]] = ContextVar("rebuilt")
