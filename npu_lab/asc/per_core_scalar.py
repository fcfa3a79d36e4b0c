"""A runtime scalar on the fast path: one `Scalar` for each core of a lockstep group.

Arithmetic applies the scalar's own rules to each core, so it cannot differ from a serial run.
Where the kernel needs a single value, at a branch or as a count, the cores must agree, or their
group splits. See `runtime/lockstep.py`.

In a data-free run, a scalar that was read from memory has a dtype and no values. It may serve as
an instruction's operand. If the kernel needs its value, `DataRequired` is raised.
"""

import operator
from collections.abc import Callable, Hashable, Iterator, Sequence
from itertools import repeat
from typing import NoReturn, TypeVar

import numpy as np

from npu_lab.asc.scalar import Scalar
from npu_lab.isa.launch import DataRequired
from npu_lab.machine.dtypes import DataType, convert_scalar
from npu_lab.runtime.lockstep import FallbackReason, GroupSplit, LockstepDivergence

Key = TypeVar("Key", bound=Hashable)
Method = Callable[..., "Scalar | PerCoreScalar"]


def get_uniform_value(values: list[Key]) -> Key:
    """Return the value that all cores share. Raises GroupSplit if the `values` differ."""
    if not values:
        raise DataRequired
    if values.count(values[0]) < len(values):
        raise GroupSplit(values)
    return values[0]


def combine_scalars(scalars: list[Scalar]) -> "Scalar | PerCoreScalar":
    """Return one `Scalar` if all `scalars` are equal integers. Equal floats may differ in sign."""
    values = [scalar.value for scalar in scalars]
    is_uniform = values.count(values[0]) == len(values) and not isinstance(values[0], float)
    if is_uniform or len(scalars) == 1:
        return scalars[0]
    return PerCoreScalar(scalars, scalars[0].dtype)


def convert_array(values: np.ndarray, dtype: DataType) -> "Scalar | PerCoreScalar":
    """Return the scalar for an array with an element for each core, or none in a data-free run."""
    if not values.size:
        return PerCoreScalar([], dtype)
    return combine_scalars([Scalar(value, dtype) for value in values.tolist()])


def apply_per_core(function: Callable[..., Scalar], *operands: object) -> "Scalar | PerCoreScalar":
    """Call `function` once for each core, with that core's value of each of the `operands`."""
    columns = [
        operand.scalars if type(operand) is PerCoreScalar else repeat(operand)
        for operand in operands
    ]
    if results := list(map(function, *columns)):
        return combine_scalars(results)
    # An operand has no values. Only the result's dtype is needed, and 1 is valid everywhere.
    samples = [
        Scalar(convert_scalar(1, operand.dtype), operand.dtype)
        if type(operand) is PerCoreScalar
        else operand
        for operand in operands
    ]
    return PerCoreScalar([], function(*samples).dtype)


def iterate_per_core(
    create_range: Callable[..., range], bounds: Sequence[object], dtype: DataType
) -> Iterator["Scalar | PerCoreScalar"]:
    """Yield the indices of a loop whose `bounds` differ between cores, but whose length may not."""
    columns = (
        operand.scalars if type(operand) is PerCoreScalar else repeat(operand) for operand in bounds
    )
    ranges = list(map(create_range, *columns))
    get_uniform_value([len(indices) for indices in ranges])
    for indices in zip(*ranges):
        yield combine_scalars([Scalar(index, dtype) for index in indices])


def _create_arithmetic(function: Callable[[Scalar, Scalar], Scalar]) -> tuple[Method, Method]:
    def apply_forward(self: "PerCoreScalar", other: object) -> "Scalar | PerCoreScalar":
        if not isinstance(other, int | float | np.generic | Scalar | PerCoreScalar):
            return NotImplemented
        return apply_per_core(function, self, other)

    return apply_forward, lambda self, other: apply_per_core(function, other, self)


def _create_comparison(function: Callable[[Scalar, Scalar], Scalar]) -> Method:
    def compare_per_core(self: "PerCoreScalar", other: object) -> "Scalar | PerCoreScalar":
        if type(other) is Scalar and other.dtype is not self.dtype:
            # The left operand's dtype decides, and Python may have swapped the operands.
            self.require_serial_run()
        return apply_per_core(function, self, other)

    return compare_per_core


def _create_method(method: Callable[..., Scalar]) -> Method:
    return lambda *operands: apply_per_core(method, *operands)


class PerCoreScalar:
    """`scalars` has an entry for each core of the group. It is empty if the data is unknown."""

    __slots__ = ("scalars", "dtype")
    __array_ufunc__ = None

    def __init__(self, scalars: list[Scalar], dtype: DataType) -> None:
        self.scalars, self.dtype = scalars, dtype

    __add__, __radd__ = _create_arithmetic(operator.add)
    __sub__, __rsub__ = _create_arithmetic(operator.sub)
    __mul__, __rmul__ = _create_arithmetic(operator.mul)
    __truediv__, __rtruediv__ = _create_arithmetic(operator.truediv)
    __floordiv__, __rfloordiv__ = _create_arithmetic(operator.floordiv)
    __mod__, __rmod__ = _create_arithmetic(operator.mod)
    __pow__, __rpow__ = _create_arithmetic(operator.pow)
    __lshift__, __rlshift__ = _create_arithmetic(operator.lshift)
    __rshift__, __rrshift__ = _create_arithmetic(operator.rshift)
    __and__, __rand__ = _create_arithmetic(operator.and_)
    __or__, __ror__ = _create_arithmetic(operator.or_)
    __xor__, __rxor__ = _create_arithmetic(operator.xor)
    __lt__, __le__ = _create_comparison(operator.lt), _create_comparison(operator.le)
    __gt__, __ge__ = _create_comparison(operator.gt), _create_comparison(operator.ge)
    __eq__ = _create_comparison(operator.eq)  # type: ignore[assignment]
    __ne__ = _create_comparison(operator.ne)  # type: ignore[assignment]
    __neg__, __pos__ = _create_method(Scalar.__neg__), _create_method(Scalar.__pos__)
    __abs__, __invert__ = _create_method(Scalar.__abs__), _create_method(Scalar.__invert__)
    cast, ceildiv = _create_method(Scalar.cast), _create_method(Scalar.ceildiv)
    logical_and = _create_method(Scalar.logical_and)
    logical_or = _create_method(Scalar.logical_or)

    def __bool__(self) -> bool:
        get_uniform_value([bool(scalar.value) for scalar in self.scalars])
        return bool(self.scalars[0])

    def __index__(self) -> int:
        return get_uniform_value([operator.index(scalar) for scalar in self.scalars])

    def get_known_scalars(self) -> list[Scalar]:
        """Return each core's scalar, for a use that the trace records, such as an address."""
        if not self.scalars:
            raise DataRequired
        return self.scalars

    def require_serial_run(self, *_arguments: object) -> NoReturn:
        """Leave the fast path, for an operation that is defined on one known value only."""
        self.get_known_scalars()
        raise LockstepDivergence(FallbackReason.PER_CORE_VALUE)

    __repr__ = __format__ = __hash__ = __float__ = __int__ = __round__ = require_serial_run
    value = property(require_serial_run)
