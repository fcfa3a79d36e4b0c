"""Checks of the arguments that the operators share."""

from collections.abc import Callable
from numbers import Integral
from typing import Any, Generic, ParamSpec, Protocol, TypeVar, cast

import numpy as np

from npu_lab.machine.constants import EVENT_IDS, MAX_BLOCKS

DTYPES = ("float16", "float32", "bfloat16")
MAX_ELEMENTS = 2**31 - 2**24  # offsets in a kernel are int32, and may run a tile past the end
MAX_TILE = 2**28  # so that its size in bytes is an int32 too

P = ParamSpec("P")
Result = TypeVar("Result", np.ndarray, tuple[np.ndarray, np.ndarray])


class Operator(Protocol, Generic[P, Result]):
    """A host function, with the same function in float64 NumPy as its `reference`."""

    reference: Callable[P, Result]

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Result: ...


def attach_reference(
    reference: Callable[..., Result],
) -> Callable[[Callable[P, Result]], Operator[P, Result]]:
    def decorate_host(host: Callable[P, Result]) -> Operator[P, Result]:
        operator = cast(Operator[P, Result], host)
        operator.reference = reference
        return operator

    return decorate_host


def require_tensor(name: str, value: Any) -> np.ndarray:
    """Return `value` as a contiguous array. Raise TypeError unless its dtype is in DTYPES."""
    array = np.asarray(value)
    if array.dtype.name not in DTYPES:
        raise TypeError(
            f"{name} must be an array of float16, float32 or bfloat16, not {array.dtype};"
            " convert it with .astype(np.float32)"
        )
    if array.size > MAX_ELEMENTS:
        raise ValueError(f"{name} may have up to {MAX_ELEMENTS:,} elements, not {array.size:,}")
    return np.asarray(array, array.dtype.newbyteorder("="), order="C")


def require_integer(name: str, value: Any, minimum: int, maximum: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be an integer from {minimum:,} to {maximum:,}, not {value!r}")
    if not minimum <= int(value) <= maximum:
        raise ValueError(f"{name} must be from {minimum:,} to {maximum:,}, not {value}")
    return int(value)


def require_launch_options(
    tile: Any, cores: Any, buffers: Any
) -> tuple[int | None, int | None, int]:
    return (
        None if tile is None else require_integer("tile", tile, 1, MAX_TILE),
        None if cores is None else require_integer("cores", cores, 1, MAX_BLOCKS),
        require_integer(
            "buffers", buffers, 1, EVENT_IDS
        ),  # each buffer of a queue takes an event id
    )


def require_method(method: Any, methods: tuple[str, ...]) -> None:
    if not isinstance(method, str) or method not in methods:
        raise ValueError(f"method must be one of {', '.join(map(repr, methods))}, not {method!r}")
