"""`cast_deq` scales integers as it narrows them: int32 to float16, or int16 to 8 bits.

It reads its parameters from a register. The 8-bit result is `src * scale + offset`, saturated, and
each 16 inputs fill only half a block of `dst`. The scale keeps 10 bits of its mantissa.

Assumed: the rest of the mantissa is truncated, the product is rounded to even, and the other half
of each block is unchanged.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from npu_lab.isa.core import Core, DecodeContext, DecodedInstruction, Element, Opcode
from npu_lab.isa.enums import RoundMode
from npu_lab.isa.launch import require_dtype
from npu_lab.isa.operands import Repeats, check_access, decode_extent, decode_indexed_operand
from npu_lab.isa.overlap import check_lanewise
from npu_lab.isa.tensors import UbTensor
from npu_lab.isa.vector import casts
from npu_lab.isa.vector.elementwise import UNARY_STRIDE_LIMITS, create_vector_record
from npu_lab.machine.constants import BLOCK_BYTES
from npu_lab.machine.dtypes import float16, int8, int16, int32, uint8, uint64
from npu_lab.machine.findings import FindingTemplate
from npu_lab.machine.source_location import SourceLocation
from npu_lab.machine.trace import Flow
from npu_lab.text.i18n import N_

LANES = 16  # int16 elements per block. Each lane may have its own parameters.


def set_half_scale(core: Core, scale: float | Element) -> None:
    """Set the float16 scale. It replaces the 8-bit parameters, which share its register."""
    core.deq_scale, core.deq_table = np.asarray(scale, np.float16), None


def set_byte_scale(
    core: Core, site: SourceLocation, scale: Element, offset: int, is_signed: bool
) -> None:
    _set_table(core, site, np.reshape(scale, (-1, 1)), np.array(offset), np.array(is_signed))


def set_lane_scales(
    core: Core,
    site: SourceLocation,
    tensor: UbTensor,
    scales: Sequence[float],
    offsets: Sequence[int],
    signs: Sequence[bool],
) -> None:
    """Set per-lane parameters. A board stores them in `tensor`, which is only checked here."""
    require_dtype(core, site, tensor.dtype, uint64)
    span = range(tensor.start, tensor.start + LANES * uint64.size)
    check_access(core, site, (0, "vdeq"), tensor, span, BLOCK_BYTES)
    _set_table(core, site, np.array([scales], np.float32), np.array(offsets), np.array(signs))


def _set_table(
    core: Core, site: SourceLocation, scale: np.ndarray, offset: np.ndarray, is_signed: np.ndarray
) -> None:
    """Set the table, as [parameter, core, lane]. Uniform parameters have a single lane."""
    for value in offset.reshape(-1).tolist():
        if not -256 <= value <= 255:
            core.raise_finding(OFFSET_OUT_OF_RANGE, site, offset=value)
    truncated_scale = (scale.astype(np.float32).view(np.uint32) & 0xFFFFE000).view(np.float32)
    core.deq_scale = None
    core.deq_table = np.array(np.broadcast_arrays(truncated_scale, offset, is_signed), np.float64)


OFFSET_OUT_OF_RANGE = FindingTemplate(
    "bad-parameter",
    N_("the offset {offset:,} does not fit in the 9 bits that it has"),
    (),
    N_("The register keeps only those bits, so a board adds another number."),
    N_("keep the offset between -256 and 255."),
)
SCALE_NOT_SET = FindingTemplate(
    "bad-parameter",
    N_("{call} needs parameters that this kernel has not set"),
    (),
    N_("This cast reads the scale register as the parameters of its own form, whatever it holds."),
    N_(
        "call {api.set_deq_scale}(scale, offset, sign) first. Its form with a tensor and a "
        "VdeqInfo goes with isVecDeq, which pyasc cannot switch on."
    ),
    lesson="04_exp_precision",
)


def cast_deq(
    core: Core,
    site: SourceLocation,
    dst: UbTensor,
    src: UbTensor,
    by_lane: bool,
    high_half: bool,
    form: int | Repeats,
) -> None:
    """Dequantize `src`. `by_lane` uses per-lane parameters; `high_half` fills each upper half."""
    require_dtype(core, site, src.dtype, int16, int32)
    require_dtype(core, site, dst.dtype, *((float16,) if src.dtype is int32 else (int8, uint8)))
    if src.dtype is int32:
        casts.cast(core, site, dst, src, RoundMode.CAST_NONE, form)
    elif core.deq_table is None or by_lane != (core.deq_table.shape[-1] == LANES):
        core.raise_finding(SCALE_NOT_SET, site, call=site.call)
    else:
        core.issue_instruction(site, _TO_BYTES[high_half], (dst, src), form, core.deq_table)


def _decode_cast_deq(context: DecodeContext[int | Repeats], high_half: bool) -> DecodedInstruction:
    extent = decode_extent(context, int16.size, UNARY_STRIDE_LIMITS)
    if extent.is_empty:
        return context.create_no_op()
    src = extent.decode_operand(context, 1, 1)
    lane_indices = extent.get_lane_indices(8 * LANES)
    element_indices = (
        lane_indices
        if extent.elements
        else extent.get_access_pattern(2, *extent.strides[::2]).lanes
    )
    dst = decode_indexed_operand(
        context,
        0,
        element_indices // LANES * BLOCK_BYTES + element_indices % LANES + LANES * high_half,
    )
    check_lanewise(context, dst.access, [src.access])

    def dequantize_lanes(table: np.ndarray) -> None:
        scale, offset, is_signed = table[..., lane_indices % table.shape[-1]]
        minimum = -128 * is_signed
        result = np.nan_to_num(np.rint(src.read_lanes() * scale) + offset).clip(
            minimum, minimum + 255
        )
        dst.write_lanes(result.astype(np.int16).astype(dst.memory.dtype))

    return DecodedInstruction(
        create_vector_record(context, dst, [src], extent.repeats),
        dequantize_lanes,
        extent.mask_register,
    )


_TO_BYTES: dict[bool, Opcode[int | Repeats]] = {
    half: Opcode(
        "cast_deq",
        partial(_decode_cast_deq, high_half=half),
        ("dst", "src"),
        (),
        "cast",
        Flow.LANEWISE,
    )
    for half in (False, True)
}
