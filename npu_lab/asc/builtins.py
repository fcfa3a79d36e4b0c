"""The kernel builtins that are not instructions: block indices, scalars and loop ranges."""

import builtins
from collections.abc import Iterator
from typing import TypeVar, cast

from npu_lab.asc.arguments import (
    Int,
    Number,
    require_element_dtype,
    require_enum,
    require_int,
    to_element,
    to_scalar,
)
from npu_lab.asc.context import MISCOMPILED, count_branch, get_current_core, warn_nonportable
from npu_lab.asc.per_core_scalar import PerCoreScalar, apply_per_core, iterate_per_core
from npu_lab.asc.scalar import Scalar
from npu_lab.asc.source import get_call_site
from npu_lab.isa.core import Core
from npu_lab.isa.enums import RoundMode
from npu_lab.isa.vector.casts import cast_scalar
from npu_lab.machine.constants import BLOCK_BYTES
from npu_lab.machine.dtypes import DataType, convert_scalar, float32, int32
from npu_lab.machine.findings import FindingTemplate
from npu_lab.text.i18n import N_

Integer = TypeVar("Integer", int, Scalar)


def get_block_idx() -> Scalar:
    """Return the zero-based index of this block in the launch. Ascend C: GetBlockIdx."""
    return to_scalar(get_current_core().get_block_index(), int32)


def get_block_num() -> Scalar:
    """Return the `cores` of `kernel[cores](...)`. Ascend C: GetBlockNum."""
    return to_scalar(get_current_core().launch.trace.blocks, int32)


def get_data_block_size_in_bytes() -> Scalar:
    return Scalar(BLOCK_BYTES, int32)


def number(value: Number, dtype: DataType) -> Scalar:
    """Return `value` as a runtime scalar. A variable that a loop updates must start as one."""
    if isinstance(value, PerCoreScalar):
        return apply_per_core(number, value, dtype)
    element = to_element("number", "value", value, require_element_dtype("number", dtype))
    return Scalar(convert_scalar(element.item(), dtype), dtype)


def scalar_cast(value_in: Number, dtype: DataType, round_mode: RoundMode) -> Scalar:
    """Round a float32 scalar to int32 or float16. Ascend C: ScalarCast."""
    value = to_element("scalar_cast", "value_in", value_in, float32)
    mode = require_enum("scalar_cast", "round_mode", round_mode, RoundMode)
    return to_scalar(
        cast_scalar(value, float32, require_element_dtype("scalar_cast", dtype), mode), dtype
    )


def ceildiv(x: Integer, y: Integer) -> Integer:
    """Return `x / y`, rounded up. It works on the host too."""
    return (x + y - 1) // y


INFINITE_LOOP = FindingTemplate(
    "deadlock",
    N_("a loop with step {step} never ends"),
    (),
    N_("pyasc turns range into `for (i = start; i < stop; i += step)`, whatever the step."),
    N_("make the step positive; if it is a tile size, check how the host computes it."),
)


def runtime_range(*args: Int) -> Iterator[Scalar]:
    """`for (i = start; i < stop; i += step)`. Inside a jit function, `range` means this too."""
    return _iterate_indices(get_current_core(), args)


def _iterate_indices(core: Core, args: tuple[Int, ...]) -> Iterator[Scalar]:
    if not any(isinstance(bound, PerCoreScalar) for bound in args):
        for index in _create_range(*args):
            count_branch(core)
            yield Scalar(index, int32)
        return
    for scalar in iterate_per_core(_create_range, args, int32):
        count_branch(core)
        yield cast(Scalar, scalar)


def _create_range(*args: object) -> builtins.range:
    bounds = [require_int("range", "stop", bound) for bound in args]
    if len(bounds) != 3 or bounds[2] > 0:
        return builtins.range(*bounds)
    if bounds[2] < 0:
        warn_nonportable(
            "range", "range(n, 0, -1)", "for i in range(n): j = n - 1 - i", MISCOMPILED
        )
    if bounds[0] < bounds[1]:
        get_current_core().raise_finding(INFINITE_LOOP, get_call_site("range"), step=bounds[2])
    return builtins.range(0)


def static_range(*args: int) -> builtins.range:
    """Return a range that pyasc unrolls: its bounds and its index are compile-time values."""
    return builtins.range(*args)


def static_assert(test: object, message: str | None = None) -> None:
    if not test:
        raise AssertionError(message or "static_assert failed")
