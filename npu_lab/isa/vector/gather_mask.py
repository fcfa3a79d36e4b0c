"""`gather_mask` keeps the elements whose bit is 1, packs them contiguously, and counts them.

The bits are one of seven fixed patterns, or a tensor such as `compare` writes (inferred: lowest bit
first). The rest of `dst` is undefined. Assumed: a fixed pattern leaves it unchanged, and a bit
tensor invalidates at most the elements that it would fill if every bit were 1.
"""

from typing import NamedTuple

import numpy as np

from npu_lab.isa.core import FULL_MASK, Core, DecodeContext, DecodedInstruction, Opcode, Value
from npu_lab.isa.launch import U8, U16, check_range, require_dtype
from npu_lab.isa.operands import (
    Operand,
    check_access,
    decode_contiguous_operand,
    decode_indexed_operand,
)
from npu_lab.isa.overlap import report_overlap, require_disjoint
from npu_lab.isa.tensors import UbTensor
from npu_lab.isa.vector.elementwise import DTYPES_16_AND_32_BIT
from npu_lab.machine.constants import BLOCK_BYTES, REPEAT_BYTES
from npu_lab.machine.dtypes import uint8, uint16, uint32
from npu_lab.machine.findings import FindingTemplate
from npu_lab.machine.memory import Span, find_common_span
from npu_lab.machine.source_location import SourceLocation
from npu_lab.machine.trace import Access, Action, Flow, LanePermutation, Record, V
from npu_lab.text.i18n import N_

# The lanes that each fixed pattern keeps.
PATTERNS = {1: slice(0, None, 2), 2: slice(1, None, 2), 7: slice(None)}
PATTERNS |= {3 + lane: slice(lane, None, 4) for lane in range(4)}
MAX_LANES = 2**22  # far more than UB holds: reachable only with a stride of 0


class Compaction(NamedTuple):
    pattern: int | None  # None if the third tensor holds the bits
    width: int | None  # elements per repeat in reduce mode; None reads 256 bytes per repeat
    repeats: int = 1
    block_stride: int = 1
    repeat_stride: int = 8
    pattern_stride: int = 0  # in blocks, from one repeat's bits to the next's


class GatherMaskParams(NamedTuple):
    """The vendor's struct. Strides count blocks."""

    src0_block_stride: int
    repeat_times: int
    src0_repeat_stride: int
    src1_repeat_stride: int


UNKNOWN_PATTERN = FindingTemplate(
    "bad-parameter",
    N_("{call} has no pattern {pattern}"),
    (),
    N_(
        "The fixed patterns are 1 for even lanes, 2 for odd lanes, 3 to 6 for one lane of every "
        "four, and 7 for all."
    ),
    N_("pass one of those, or a tensor with a bit for each element."),
)


def _decode_gather_mask(context: DecodeContext[Compaction]) -> DecodedInstruction:
    core, site, form = context.core, context.site, context.form
    context.require_same_dtype(0, 1)
    size = context.tensors[0].dtype.size
    if form.pattern is not None and form.pattern not in PATTERNS:
        core.raise_finding(UNKNOWN_PATTERN, site, call=site.call, pattern=form.pattern)
    width = REPEAT_BYTES // size if form.width is None else form.width
    width = check_range(core, site, "mask", width, core.launch.ub.shape[1] // size)
    max_repeats = min(U16, MAX_LANES // max(width, 1))
    repeats = check_range(core, site, "repeat_times", form.repeats, max_repeats)
    block_stride = check_range(core, site, "src0_block_stride", form.block_stride, U8)
    repeat_stride = check_range(core, site, "src0_repeat_stride", form.repeat_stride, U16)
    block, lane = np.divmod(np.arange(width), BLOCK_BYTES // size)
    blocks = np.arange(repeats)[:, None] * repeat_stride + block * block_stride
    lanes = blocks * (BLOCK_BYTES // size) + lane
    if form.pattern:
        lanes = lanes[:, PATTERNS[form.pattern]]
    if not lanes.size:
        return context.create_no_op()._replace(effect=lambda: 0)
    src = decode_indexed_operand(context, 1, lanes)
    src.access.block_stride, src.access.repeat_stride = block_stride, repeat_stride
    record = Record(
        site, Action.VECTOR, V, context.op.cost_class, (src.access,), flow=context.op.flow
    )
    record.repeats = repeats * -(-width * size // REPEAT_BYTES)
    if form.pattern:
        return _decode_fixed_pattern(context, record, src, lanes.size)
    return _decode_bit_tensor(context, record, src, _decode_bit_indices(context, repeats, width))


def _decode_fixed_pattern(
    context: DecodeContext[Compaction], record: Record, src: Operand, selected_count: int
) -> DecodedInstruction:
    dst = decode_contiguous_operand(context, 0, selected_count)
    if dst.access.start != src.access.start:
        require_disjoint(context, dst.access, src.access)
    record.writes = (dst.access,)

    def compact_elements() -> int:
        dst.memory[...] = src.read_lanes().reshape(dst.memory.shape)
        return selected_count

    return DecodedInstruction(record, compact_elements, FULL_MASK)


def _decode_bit_indices(context: DecodeContext[Compaction], repeats: int, width: int) -> np.ndarray:
    expected_dtype = uint16 if context.tensors[0].dtype.size == 2 else uint32
    require_dtype(context.core, context.site, context.tensors[2].dtype, expected_dtype)
    stride = check_range(
        context.core, context.site, "src1_repeat_stride", context.form.pattern_stride, U8
    )
    return np.arange(repeats)[:, None] * stride * BLOCK_BYTES * 8 + np.arange(width)


def _decode_bit_tensor(
    context: DecodeContext[Compaction], record: Record, src: Operand, bit_indices: np.ndarray
) -> DecodedInstruction:
    pattern, target = context.get_local_tensor(2), context.get_local_tensor(0)
    as_bytes = UbTensor.from_range(
        pattern.allocation, uint8, pattern.start, pattern.stop, pattern.origin
    )
    bits = decode_indexed_operand(context, 2, bit_indices // 8, tensor=as_bytes)
    bit_in_byte, size = (1 << bit_indices % 8).astype(np.uint8), target.dtype.size
    # `dst` must hold only the selected elements, and their count is known only at execution.
    sources = [src.access, bits.access]
    later_starts = [access.start for access in sources if access.start > target.start]
    capacity = max(
        1, min(bit_indices.size, (min([target.stop, *later_starts]) - target.start) // size)
    )
    dst = decode_contiguous_operand(context, 0, capacity)

    def read_selection() -> np.ndarray:
        return (bits.read_lanes() & bit_in_byte != 0).reshape(-1, bit_indices.size)

    def compact_elements() -> np.ndarray | int:
        selection = read_selection()
        for out, values, is_selected in zip(
            dst.memory, src.read_lanes().reshape(selection.shape), selection
        ):
            selected = values[is_selected][:capacity]
            out[: len(selected)] = selected
        return selection.sum(axis=1) if len(selection) > 1 else int(selection.sum())

    def validate_result(core: Core) -> Record:
        if count := int(read_selection().sum(axis=1).max()):
            _check_result(core, context, count, *sources)
        return record

    def get_selected_indices(control_data: bytes) -> np.ndarray:
        selection = np.unpackbits(np.frombuffer(control_data, np.uint8), count=bit_indices.size)
        return src.access.get_element_indices()[selection != 0][:capacity]

    def get_permutation(control_data: bytes) -> LanePermutation:
        selected = get_selected_indices(control_data)
        return LanePermutation(
            np.where(np.arange(capacity) < len(selected), 0, -1),
            np.pad(selected, (0, capacity - len(selected))),
        )

    def get_undefined_span(control_data: bytes) -> Span:
        return target.start + len(
            get_selected_indices(control_data)
        ) * size, target.start + capacity * size

    # The scalar unit is assumed to wait for a count that depends on the data.
    record.action, record.reads, record.writes = Action.ROUTINE, tuple(sources), (dst.access,)
    record.permutation = get_permutation
    record.get_undefined_span = get_undefined_span
    record.groups = 1
    bits.access.is_control = True
    return DecodedInstruction(
        record,
        compact_elements,
        FULL_MASK,
        None,
        lambda: np.packbits(read_selection(), axis=1),
        validate_result,
    )


def _check_result(
    core: Core, context: DecodeContext[Compaction], selected_count: int, src: Access, bits: Access
) -> None:
    dst = context.get_local_tensor(0)
    span = range(dst.start, dst.start + selected_count * dst.dtype.size)
    written = check_access(core, context.site, context.op.get_argument(0), dst, span, BLOCK_BYTES)
    for read in (bits,) if src.start == dst.start else (src, bits):
        if find_common_span(written.spans, read.spans):
            report_overlap(
                DecodeContext(core, context.site, context.op, context.tensors, context.form),
                written,
                read,
            )


_OPERANDS = ("dst", "src0", "src1_pattern")
GATHER_BY_PATTERN: Opcode[Compaction] = Opcode(
    "gather_mask",
    _decode_gather_mask,
    _OPERANDS,
    DTYPES_16_AND_32_BIT,
    "gather_mask",
    Flow.LANEWISE,
)
GATHER_BY_BITS: Opcode[Compaction] = Opcode(
    "gather_mask",
    _decode_gather_mask,
    _OPERANDS,
    DTYPES_16_AND_32_BIT,
    "gather_mask",
    Flow.PERMUTATION,
)


def gather_mask(
    core: Core,
    site: SourceLocation,
    dst: UbTensor,
    src: UbTensor,
    pattern: UbTensor | int,
    reduce_mode: bool,
    mask: int,
    params: GatherMaskParams,
) -> Value:
    """Pack the elements that `pattern` keeps, and return their count.

    With `reduce_mode` each repeat reads `mask` elements, and otherwise 256 bytes.
    """
    block_stride, repeats, *strides = params
    form = Compaction(None, mask if reduce_mode else None, repeats, block_stride, *strides)
    if isinstance(pattern, UbTensor):
        return core.issue_instruction(site, GATHER_BY_BITS, (dst, src, pattern), form)
    return core.issue_instruction(
        site, GATHER_BY_PATTERN, (dst, src), form._replace(pattern=pattern)
    )
