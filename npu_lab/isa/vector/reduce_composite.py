"""`reduce_sum`, `reduce_max` and `reduce_min` reduce an entire tensor into `dst[0]`.

They are library routines, not single instructions. In most forms the scalar unit waits for the
result, so it cannot issue the next tile's load meanwhile. The only stride of the repeat form is
`src_rep_stride`.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from npu_lab.isa.core import FULL_MASK, DecodeContext, DecodedInstruction, Effect, Opcode
from npu_lab.isa.launch import U8, check_range
from npu_lab.isa.operands import (
    TENSOR_OUT_OF_BOUNDS,
    Extent,
    Operand,
    Repeats,
    decode_contiguous_operand,
    decode_extent,
)
from npu_lab.isa.overlap import require_disjoint
from npu_lab.isa.vector.reductions import Reduction, reduce_groups
from npu_lab.machine.constants import BLOCK_BYTES, REPEAT_BYTES, round_up
from npu_lab.machine.dtypes import FLOATS
from npu_lab.machine.findings import FindingTemplate
from npu_lab.machine.formats import MAXIMUM, MINIMUM, Extremum, pad_with_zeros, sum_pairwise
from npu_lab.machine.memory import UNINITIALIZED_BYTE
from npu_lab.machine.trace import Action, Flow, Record, V
from npu_lab.text.i18n import N_

NEEDS_PIPE = FindingTemplate(
    "not-portable",
    N_("{call} needs a TPipe"),
    (),
    N_(
        "It is a library routine that takes its event ids from the TPipe, and this kernel has none."
    ),
    N_(
        "take the buffers from {say.new_pipe}, or use {say.whole_reduce_sum}, "
        "{say.whole_reduce_max} or {say.whole_reduce_min}."
    ),
)
WORK_TOO_SMALL = replace(
    TENSOR_OUT_OF_BOUNDS,
    advice=N_(
        "enlarge `{name}` to hold {accessed}. It is the scratch in which {call} keeps its partial "
        "results, so it grows with the count."
    ),
    lesson="05_softmax_stable",
)


def _decode_reduction(
    context: DecodeContext[int | Repeats], extremum: Extremum | None, with_index: bool
) -> DecodedInstruction:
    context.require_same_dtype(0, 1, 2)
    if not context.core.pipe:
        context.core.report_finding(NEEDS_PIPE, context.site, call=context.site.call)
    size = context.tensors[1].dtype.size
    lanes = REPEAT_BYTES // size
    if with_index and size == 2 and isinstance(context.form, int):
        # The index has 16 bits too.
        check_range(context.core, context.site, "count", context.form, 2**16)
    extent = decode_extent(context, size, {"src_rep_stride": U8}, "repeat_time")
    if extent.is_empty:
        return context.create_no_op()
    if extent.elements is None:
        src = extent.decode_strided_operand(context, 1, 1, extent.strides[0])
        full_repeats = extent.repeats
    else:
        src = decode_contiguous_operand(context, 1, extent.elements)
        full_repeats = extent.elements // lanes
    dst = decode_contiguous_operand(context, 0, 1 + with_index, align=(1 + with_index) * size)
    op, accesses = context.op, ((src.access,), (dst.access,))
    record = Record(
        context.site, Action.ROUTINE, V, op.cost_class, *accesses, extent.repeats, op.flow
    )
    if not extremum and extent.elements is not None:
        return DecodedInstruction(record, _create_running_sum_effect(dst, src, lanes), FULL_MASK)

    work_elements = _count_work_elements(max(full_repeats, 1), size, not extremum, with_index)
    work = decode_contiguous_operand(context, 2, work_elements, overrun_template=WORK_TOO_SMALL)
    # For max and min the work tensor may overlap the source, unless it starts after it.
    if not extremum or work.access.start > src.access.start:
        require_disjoint(context, work.access, src.access)
    # Two forms stay on the vector pipe and set no flag: a long sum, and one repeat with its index.
    if (not extremum and extent.repeats > lanes) or (with_index and extent.repeats == 1):
        record.action = Action.REDUCE
    (start, stop), (low, high) = work.access.spans[0], dst.access.spans[0]
    around_dst = (start, min(stop, low)), (max(start, high), stop)
    record.writes += (work.access,)
    record.uninitialized = tuple(span for span in around_dst if span[0] < span[1])
    return DecodedInstruction(
        record, _create_work_tensor_effect(extremum, dst, src, work, extent), FULL_MASK
    )


def _count_work_elements(repeats: int, size: int, is_sum: bool, with_index: bool) -> int:
    """Return the element count of the work tensor, by the vendor's formula."""
    block, lanes = BLOCK_BYTES // size, REPEAT_BYTES // size
    levels = [repeats if is_sum else 2 * repeats]
    if with_index:
        levels.append(2 * -(-levels[0] // lanes))
        if levels[1] > 2:
            levels.append(2 * -(-levels[1] // lanes))
    return sum(round_up(level, block) for level in levels)


def _create_running_sum_effect(dst: Operand, src: Operand, lanes: int) -> Effect:
    result = dst.memory[:, 0]

    def compute_running_sum() -> None:
        # A tree sum within each repeat, then a sequential sum over the repeats.
        sums = sum_pairwise(pad_with_zeros(src.memory, lanes), lanes).reshape(len(result), -1)
        result[...] = np.add.accumulate(sums, axis=1)[:, -1]

    return compute_running_sum


def _create_work_tensor_effect(
    extremum: Extremum | None, dst: Operand, src: Operand, work: Operand, extent: Extent
) -> Effect:
    core_count, size = len(dst.memory), src.memory.itemsize
    clobbered, result = work.memory.view(np.uint8), dst.memory[:, 0]

    def compute_tree_sum() -> None:
        sums = reduce_groups(
            None, extent.zero_tail_lanes(src.read_lanes()), extent.mask, REPEAT_BYTES // size
        )
        sums = sums[..., 0]
        width = 1 << (sums.shape[1] - 1).bit_length()
        total = sum_pairwise(pad_with_zeros(sums, width), width)
        clobbered.fill(UNINITIALIZED_BYTE)
        result[...] = total

    if not extremum:
        return compute_tree_sum
    has_index = dst.memory.shape[1] > 1

    def find_extremum() -> None:
        values = src.read_lanes().reshape(core_count, -1)
        best = extremum.reduce_last_axis(values)
        # The index counts all source elements, including those in the gaps between repeats.
        index = (
            src.access.get_element_indices()[extremum.find_index(values, axis=1)]
            if has_index
            else None
        )
        clobbered.fill(UNINITIALIZED_BYTE)
        result[...] = best
        if has_index:
            dst.memory.view(f"u{size}")[:, 1] = index

    return find_extremum


def _create_reduction_opcode(
    name: str, extremum: Extremum | None, with_index: bool = False
) -> Reduction:
    decode = partial(_decode_reduction, extremum=extremum, with_index=with_index)
    operands, flow = ("dst", "src", "shared_tmp_buffer"), Flow.ALL_TO_ALL if extremum else Flow.SUM
    return Opcode(name, decode, operands, FLOATS, "repeat_reduce", flow)


REDUCE_SUM = _create_reduction_opcode("reduce_sum", None)
# Keyed by whether `dst[1]` receives the index.
REDUCE_MAX = {
    with_index: _create_reduction_opcode("reduce_max", MAXIMUM, with_index)
    for with_index in (False, True)
}
REDUCE_MIN = {
    with_index: _create_reduction_opcode("reduce_min", MINIMUM, with_index)
    for with_index in (False, True)
}
