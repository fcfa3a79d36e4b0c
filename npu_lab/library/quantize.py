"""AscendQuant: int8(src * scale + offset), saturated, with ties to even.

All arithmetic is in float16, so a float32 source is rounded three times before the cast.
"""

import numpy as np

from npu_lab.isa.composite import OperandSlice
from npu_lab.isa.core import Core, Element
from npu_lab.isa.enums import RoundMode
from npu_lab.isa.vector import elementwise as ops
from npu_lab.library.composite import Op, Routine
from npu_lab.machine.constants import BLOCK_BYTES, round_up
from npu_lab.machine.dtypes import FLOATS, float16, int8
from npu_lab.machine.findings import FindingTemplate
from npu_lab.machine.source_location import SourceLocation
from npu_lab.text.i18n import N_

MIN_SCRATCH_BYTES = 512
Factor = OperandSlice | Element  # per channel, or one scalar for all

SCALE_TOO_LARGE = FindingTemplate(
    "bad-parameter",
    N_("the scale of {call} is {scale:g}, which does not fit in {say.float16}"),
    (),
    N_("The routine narrows its scale first, so this one becomes inf and every result saturates."),
    N_("multiply the data by part of the scale beforehand, with {api.muls}."),
    lesson="04_exp_precision",
)


def quantize(
    core: Core,
    site: SourceLocation,
    dst: OperandSlice,
    src: OperandSlice,
    tmp: OperandSlice | None,
    factors: tuple[Factor, Factor],
    count: int | None,
    lengths: tuple[int | None, int | None] = (None, None),
) -> None:
    """Quantize `src` by `factors` (scale, offset). `lengths` default to those tensors' sizes."""
    with Routine(core, site, "AscendQuant") as routine:
        tensors = [factor for factor in factors if isinstance(factor, OperandSlice)]
        routine.require_dtypes((dst,), int8)
        routine.require_dtypes((src, *tensors), *FLOATS)
        count = routine.require_range("count", src.size if count is None else count, minimum=0)
        if not count:
            return
        routine.require_multiple("count", count, BLOCK_BYTES // src.dtype.size)
        result, source = routine.register_operand(dst, count), routine.register_operand(src, count)
        if dst.start != src.start:
            routine.require_disjoint(result, source)
        channels = count
        for tensor, name, length in zip(tensors, ("scale_count", "offset_count"), lengths):
            length = tensor.size if length is None else length
            channels = (
                length
                if tensor is tensors[0]
                else routine.require_range(name, length, channels, channels)
            )
            routine.require_multiple("count", count, routine.require_multiple(name, channels, 32))
            routine.require_disjoint(result, routine.register_operand(tensor, channels))
        _check_scale(core, site, factors[0])

        work = routine.allocate_scratch(tmp, MIN_SCRATCH_BYTES, 2 * round_up(count)).view_as(
            float16
        )
        region_count = 2 if tensors and src.dtype is not float16 else 1
        chunk_size = work.size // region_count // 32 * 32
        for start in range(0, count, channels):
            for column in range(0, channels, chunk_size):
                offset, chunk_count = start + column, min(chunk_size, channels - column)
                chunk_factors = [
                    factor[column:] if isinstance(factor, OperandSlice) else factor
                    for factor in factors
                ]
                _emit_chunk(
                    routine,
                    dst[offset:],
                    src[offset:],
                    chunk_factors,
                    (work, work[chunk_size:]),
                    chunk_count,
                )


def _check_scale(core: Core, site: SourceLocation, scale: Factor) -> None:
    if not isinstance(scale, OperandSlice):
        largest = float(np.abs(np.asarray(scale, np.float64)).max())
        if np.isinf(np.float16(largest)):
            core.report_finding(SCALE_TOO_LARGE, site, call=site.call, scale=largest)


def _emit_chunk(
    routine: Routine,
    dst: OperandSlice,
    src: OperandSlice,
    factors: list[Factor],
    regions: tuple[OperandSlice, OperandSlice],
    count: int,
) -> None:
    def narrow_to_half(tensor: OperandSlice, region: OperandSlice) -> OperandSlice:
        if tensor.dtype is float16:
            return tensor
        routine.emit_cast(region, tensor, count)
        return region

    work, x = regions[0], narrow_to_half(src, regions[0])
    opcodes: tuple[tuple[Op, Op], ...] = (ops.MUL, ops.MULS), (ops.ADD, ops.ADDS)
    for factor, (tensor_opcode, scalar_opcode) in zip(factors, opcodes):
        if isinstance(factor, OperandSlice):
            routine.emit_instruction(
                tensor_opcode, work, x, narrow_to_half(factor, regions[1]), extent=count
            )
        else:
            routine.emit_instruction(scalar_opcode, work, x, extent=count, scalar=factor)
        x = work
    routine.emit_cast(dst, work, count, RoundMode.CAST_RINT)
