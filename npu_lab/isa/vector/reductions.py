"""Instructions that reduce within each repeat. Sums are pairwise trees in the operand's dtype.

All have only the repeat form, whose strides are `dst_rep_stride`, `src_blk_stride` and
`src_rep_stride`. The unit of the first is the size of one repeat's results.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from npu_lab.isa.core import DecodeContext, DecodedInstruction, Opcode
from npu_lab.isa.enums import ReduceOrder
from npu_lab.isa.launch import U16
from npu_lab.isa.operands import Extent, Operand, Repeats, decode_extent, decode_indexed_operand
from npu_lab.isa.overlap import find_hazards, report_overlap
from npu_lab.isa.registers import get_enabled_lanes
from npu_lab.machine.constants import BLOCK_BYTES, REPEAT_BYTES
from npu_lab.machine.dtypes import FLOATS
from npu_lab.machine.formats import MAXIMUM, MINIMUM, Extremum, sum_pairwise
from npu_lab.machine.trace import Action, Flow, Record, V

_STRIDE_LIMITS = {"dst_rep_stride": U16, "src_blk_stride": U16, "src_rep_stride": U16}
Reduction = Opcode[int | Repeats]


def reduce_groups(
    extremum: Extremum | None, values: np.ndarray, mask: int, width: int
) -> np.ndarray:
    """Reduce each `width` lanes by `extreme`, or sum if None. `values` has the enabled lanes."""
    core_count, repeats, enabled_count = values.shape
    lanes = REPEAT_BYTES // values.itemsize
    if enabled_count < lanes:
        padded = np.full(
            (core_count, repeats, lanes), extremum.identity if extremum else 0, values.dtype
        )
        is_prefix = mask == (1 << enabled_count) - 1
        padded[..., slice(enabled_count) if is_prefix else get_enabled_lanes(mask)] = values
        values = padded
    if extremum:
        return extremum.reduce_last_axis(values.reshape(core_count, repeats, -1, width))
    return sum_pairwise(values, width).reshape(core_count, repeats, -1)


def _decode_reduction_extent(context: DecodeContext[int | Repeats]) -> Extent:
    context.require_same_dtype(0, 1)
    return decode_extent(context, context.tensors[1].dtype.size, _STRIDE_LIMITS, "repeat_time")


def _build_reduction(
    context: DecodeContext[int | Repeats],
    extent: Extent,
    indices: np.ndarray,
    slots: int,
    compute_results: Callable[[np.ndarray], np.ndarray],
    skipped_count: int = 0,
) -> DecodedInstruction:
    """Build a reduction that writes results at `indices` within `slots` elements per repeat.

    In counter mode, the last `skipped_count` results are not written.
    """
    dst_stride, *src_strides = extent.strides
    src: Operand = extent.decode_strided_operand(context, 1, *src_strides)
    lanes = np.arange(extent.repeats)[:, None] * dst_stride * slots + indices
    count = lanes.size - skipped_count
    lanes = lanes.reshape(1, -1)[:, :count] if skipped_count else lanes
    dst = decode_indexed_operand(
        context, 0, lanes, align=min(slots * src.memory.itemsize, BLOCK_BYTES)
    )
    if find_hazards(dst.access, src.access)[1]:
        report_overlap(context, dst.access, src.access)
    op, accesses = context.op, ((src.access,), (dst.access,))
    record = Record(
        context.site, Action.REDUCE, V, op.cost_class, *accesses, extent.repeats, op.flow
    )

    def reduce_lanes() -> None:
        values = compute_results(src.read_lanes())
        dst.write_lanes(
            values.reshape(len(values), 1, -1)[..., :count] if skipped_count else values
        )

    return DecodedInstruction(record, reduce_lanes, extent.mask_register)


def _decode_groups(
    context: DecodeContext[int | Repeats], extremum: Extremum | None, group_bytes: int
) -> DecodedInstruction:
    """Decode a reduction with one result per `group_bytes` bytes, or per pair if that is 0."""
    extent, size = _decode_reduction_extent(context), context.tensors[1].dtype.size
    if extent.is_empty:
        return context.create_no_op()
    width = group_bytes // size or 2
    groups = REPEAT_BYTES // size // width
    # Fully masked groups write nothing.
    active_groups = np.flatnonzero(np.bincount(get_enabled_lanes(extent.mask) // width))

    def compute_results(values: np.ndarray) -> np.ndarray:
        values = values if extremum else extent.zero_tail_lanes(values)
        reduced = reduce_groups(extremum, values, extent.mask, width)
        return reduced if len(active_groups) == groups else reduced[..., active_groups]

    skipped_count = groups - -(-extent.last // width) if extent.last else 0
    return _build_reduction(context, extent, active_groups, groups, compute_results, skipped_count)


def _decode_with_index(
    context: DecodeContext[int | Repeats], extremum: Extremum, order: ReduceOrder
) -> DecodedInstruction:
    extent, dtype = _decode_reduction_extent(context), context.tensors[1].dtype.numpy
    if extent.is_empty:
        return context.create_no_op()
    only_index = order is ReduceOrder.ORDER_ONLY_INDEX
    slots = 4 // dtype.itemsize if only_index else 2

    def compute_results(values: np.ndarray) -> np.ndarray:
        lane = get_enabled_lanes(extent.mask)[extremum.find_index(values, axis=-1)]
        # The index is stored as the bits of an unsigned integer in a float element.
        index = lane.astype("u4" if only_index else f"u{dtype.itemsize}")[..., None].view(dtype)
        best = extremum.reduce_last_axis(values)[..., None]
        pair = [best, index] if order is ReduceOrder.ORDER_VALUE_INDEX else [index, best]
        return index if only_index else np.concatenate(pair, axis=-1)

    return _build_reduction(context, extent, np.arange(slots), slots, compute_results)


def _create_group_opcode(
    name: str, extremum: Extremum | None, group_bytes: int, cost_class: str
) -> Reduction:
    decode = partial(_decode_groups, extremum=extremum, group_bytes=group_bytes)
    flow = Flow.ALL_TO_ALL if extremum else Flow.SUM
    return Opcode(name, decode, ("dst", "src"), FLOATS, cost_class, flow)


def _create_extremum_opcodes(name: str, extremum: Extremum) -> dict[ReduceOrder, Reduction]:
    with_index: dict[ReduceOrder, Reduction] = {
        order: Opcode(
            name,
            partial(_decode_with_index, extremum=extremum, order=order),
            ("dst", "src"),
            FLOATS,
            "repeat_reduce",
        )
        for order in ReduceOrder
    }
    value_only = _create_group_opcode(name, extremum, REPEAT_BYTES, "repeat_reduce")
    return with_index | {ReduceOrder.ORDER_ONLY_VALUE: value_only}


WHOLE_REDUCE_SUM = _create_group_opcode("whole_reduce_sum", None, REPEAT_BYTES, "repeat_reduce")
REPEAT_REDUCE_SUM = _create_group_opcode("repeat_reduce_sum", None, REPEAT_BYTES, "repeat_reduce")
WHOLE_REDUCE_MAX = _create_extremum_opcodes("whole_reduce_max", MAXIMUM)
WHOLE_REDUCE_MIN = _create_extremum_opcodes("whole_reduce_min", MINIMUM)
BLOCK_REDUCE_SUM = _create_group_opcode("block_reduce_sum", None, BLOCK_BYTES, "block_reduce")
BLOCK_REDUCE_MAX = _create_group_opcode("block_reduce_max", MAXIMUM, BLOCK_BYTES, "block_reduce")
BLOCK_REDUCE_MIN = _create_group_opcode("block_reduce_min", MINIMUM, BLOCK_BYTES, "block_reduce")
PAIR_REDUCE_SUM = _create_group_opcode("pair_reduce_sum", None, 0, "pair_reduce")
