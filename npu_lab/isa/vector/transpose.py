"""The hardware transposes 16 blocks at a time, and the library's layout conversions build on that.

None of these instructions has a mask. Assumed: a layout conversion costs two such transposes per 16
blocks, one into its scratch tensor and one out of it.
"""

from typing import NamedTuple

import numpy as np

from npu_lab.isa.core import Core, DecodeContext, DecodedInstruction, Form, Opcode
from npu_lab.isa.enums import TransposeType
from npu_lab.isa.launch import U8, U12, U16, check_range, require_dtype
from npu_lab.isa.operands import Operand, decode_contiguous_operand, decode_indexed_operand
from npu_lab.isa.overlap import is_overlapping, report_overlap, require_disjoint
from npu_lab.isa.tensors import UbTensor
from npu_lab.isa.vector.elementwise import ARITHMETIC_DTYPES
from npu_lab.machine.constants import BLOCK_BYTES
from npu_lab.machine.dtypes import float16, int8, int16, uint8, uint16, uint32
from npu_lab.machine.findings import FindingTemplate
from npu_lab.machine.source_location import SourceLocation
from npu_lab.machine.trace import Action, Flow, LanePermutation, Record, V
from npu_lab.text.i18n import N_

TRANSPOSE_BLOCKS = 16  # the number of blocks that are transposed together
_DTYPES = (*ARITHMETIC_DTYPES, int8, uint8, uint16, uint32)


def _create_record(
    context: DecodeContext[Form],
    writes: list[Operand],
    reads: list[Operand],
    repeats: int,
    permutation: LanePermutation,
) -> Record:
    op = context.op
    (written, read) = (
        tuple(operand.access for operand in operands) for operands in (writes, reads)
    )
    record = Record(context.site, Action.VECTOR, V, op.cost_class, read, written, repeats, op.flow)
    record.permutation = lambda _control_data: permutation
    return record


def _decode_square(context: DecodeContext[None]) -> DecodedInstruction:
    """Decode the transpose of a dense 16 x 16 matrix of 16-bit elements, possibly in place."""
    context.require_same_dtype(0, 1)
    dst, src = (
        decode_contiguous_operand(context, position, TRANSPOSE_BLOCKS * TRANSPOSE_BLOCKS)
        for position in (0, 1)
    )
    if dst.access.start != src.access.start:
        require_disjoint(context, dst.access, src.access)
    order = (
        np.arange(TRANSPOSE_BLOCKS * TRANSPOSE_BLOCKS)
        .reshape(TRANSPOSE_BLOCKS, TRANSPOSE_BLOCKS)
        .T.reshape(-1)
    )
    record = _create_record(context, [dst], [src], 1, LanePermutation(np.zeros_like(order), order))
    return DecodedInstruction(record, lambda: np.copyto(dst.memory, src.memory[:, order]))


class Layout(NamedTuple):
    """The fields of a TransposeParamsExt."""

    batch: int
    channels: int
    height: int
    width: int
    kind: TransposeType


UNALIGNED_PLANE = FindingTemplate(
    "bad-parameter",
    N_("{call} is given planes of {plane:,} elements, which do not fill whole blocks"),
    (),
    N_("The routine moves blocks of 32 bytes, so each channel must start on one."),
    N_("pad the height or the width until their product is a multiple of {step}."),
)
UNSUPPORTED_LAYOUT = FindingTemplate(
    "bad-parameter",
    N_("{call} cannot do {kind} with these parameters"),
    (),
    N_("This form only transposes a 16 x 16 matrix, or converts between NCHW and NHWC."),
    N_("pass one of: {choices}."),
)
_LAYOUTS = [TransposeType[f"TRANSPOSE_{name}"] for name in ("ND2ND_B16", "NCHW2NHWC", "NHWC2NCHW")]


def _decode_layout(context: DecodeContext[Layout]) -> DecodedInstruction:
    core, site, form, size = context.core, context.site, context.form, context.tensors[0].dtype.size
    if form.kind not in _LAYOUTS:
        choices = ", ".join(layout.name for layout in _LAYOUTS)
        core.raise_finding(
            UNSUPPORTED_LAYOUT, site, call=site.call, kind=form.kind.name, choices=choices
        )
    if form.kind is TransposeType.TRANSPOSE_ND2ND_B16:
        require_dtype(core, site, context.tensors[0].dtype, *TRANSPOSE.dtypes)
        return _decode_square(DecodeContext(core, site, TRANSPOSE, context.tensors[:2], None))
    context.require_same_dtype(0, 1)
    require_dtype(core, site, context.tensors[2].dtype, uint8)
    batch = check_range(core, site, "n_size", form.batch, U16)
    channels = check_range(core, site, "c_size", form.channels, U12)
    plane = check_range(core, site, "h_size * w_size", form.height * form.width, U12)
    if plane * size % BLOCK_BYTES:
        core.raise_finding(
            UNALIGNED_PLANE, site, call=site.call, plane=plane, step=BLOCK_BYTES // size
        )
    if not (count := batch * channels * plane):
        return context.create_no_op()
    is_channels_last = form.kind is TransposeType.TRANSPOSE_NCHW2NHWC
    units = channels + 2 if is_channels_last else 2 * channels + 1
    dst, src = (decode_contiguous_operand(context, position, count) for position in (0, 1))
    work = decode_contiguous_operand(context, 2, units * (1024 if size == 1 else 512))
    for written, read in ((dst, src), (work, src), (work, dst)):
        require_disjoint(context, written.access, read.access)
    shape = (batch, channels, plane) if is_channels_last else (batch, plane, channels)
    order = np.arange(count).reshape(shape).swapaxes(1, 2).reshape(-1)
    padding = (0, work.memory.shape[1])
    permutation = LanePermutation(
        np.pad(np.zeros_like(order), padding, constant_values=-1), np.pad(order, padding)
    )
    record = _create_record(
        context,
        [dst, work],
        [src],
        2 * -(-count * size // (TRANSPOSE_BLOCKS * BLOCK_BYTES)),
        permutation,
    )
    record.uninitialized = work.access.spans
    return DecodedInstruction(record, lambda: np.copyto(dst.memory, src.memory[:, order]))


class BlockTransposeForm(NamedTuple):
    """The fields of a TransDataTo5HDParams. The halves matter only for 8-bit data."""

    dst_high_half: int
    src_high_half: int
    repeats: int
    dst_stride: int
    src_stride: int


def _decode_blocks(context: DecodeContext[BlockTransposeForm]) -> DecodedInstruction:
    """Decode `trans_data_to_5hd`, whose tensors are 16 destination and 16 source blocks in UB."""
    core, site, form, size = context.core, context.site, context.form, context.tensors[0].dtype.size
    context.require_same_dtype(*range(2 * TRANSPOSE_BLOCKS))
    repeats = check_range(core, site, "repeat_times", form.repeats, U8)
    if not repeats:
        return context.create_no_op()
    # A quirk of the chip: with exactly one repeat, the strides are added once.
    repeat_indices = np.arange(repeats)[:, None] + (repeats == 1)
    width = min(TRANSPOSE_BLOCKS, BLOCK_BYTES // size)

    def decode_operands(first: int, name: str, stride: int, high_half: int) -> list[Operand]:
        lanes = repeat_indices * check_range(core, site, name, stride, U16) * (BLOCK_BYTES // size)
        lanes = lanes + np.arange(width) + (TRANSPOSE_BLOCKS if size == 1 and high_half else 0)
        return [
            decode_indexed_operand(context, first + item, lanes) for item in range(TRANSPOSE_BLOCKS)
        ]

    dsts = decode_operands(0, "dst_rep_stride", form.dst_stride, form.dst_high_half)
    srcs = decode_operands(TRANSPOSE_BLOCKS, "src_rep_stride", form.src_stride, form.src_high_half)
    _check_in_place(context, dsts, srcs)

    def transpose_matrix(blocks: np.ndarray) -> np.ndarray:
        """Transpose the [block, element] matrix in the last two axes, keeping the array's shape."""
        return blocks.swapaxes(-1, -2).reshape(blocks.shape)

    def transpose_blocks() -> None:
        results = transpose_matrix(np.stack([src.read_lanes() for src in srcs], axis=-2))
        for index, dst in enumerate(dsts):
            dst.write_lanes(results[..., index, :])

    elements = np.stack(
        [src.access.get_element_indices().reshape(repeats, width) for src in srcs], axis=1
    )
    sources = np.broadcast_to(np.arange(TRANSPOSE_BLOCKS)[:, None], elements.shape)
    permutation = LanePermutation(
        *(transpose_matrix(item).swapaxes(0, 1).reshape(-1) for item in (sources, elements))
    )
    return DecodedInstruction(
        _create_record(context, dsts, srcs, repeats, permutation), transpose_blocks
    )


def _check_in_place(
    context: DecodeContext[BlockTransposeForm], dsts: list[Operand], srcs: list[Operand]
) -> None:
    """Report an overlap unless the destination blocks equal the source blocks or are disjoint."""
    written, read = ({operand.access.spans for operand in operands} for operands in (dsts, srcs))
    overlaps = ((a, b) for a in dsts for b in srcs if is_overlapping(a.access, b.access))
    if written != read and (pair := next(overlaps, None)):
        report_overlap(context, pair[0].access, pair[1].access)


TRANSPOSE: Opcode[None] = Opcode(
    "transpose",
    _decode_square,
    ("dst", "src"),
    (float16, int16, uint16),
    "transpose",
    Flow.PERMUTATION,
)
TRANSPOSE_LAYOUT: Opcode[Layout] = Opcode(
    "transpose",
    _decode_layout,
    ("dst", "src", "shared_tmp_buffer"),
    _DTYPES,
    "transpose",
    Flow.PERMUTATION,
)
TRANS_DATA_TO_5HD: Opcode[BlockTransposeForm] = Opcode(
    "trans_data_to_5hd",
    _decode_blocks,
    ("dst_list",) * TRANSPOSE_BLOCKS + ("src_list",) * TRANSPOSE_BLOCKS,
    _DTYPES,
    "transpose",
    Flow.PERMUTATION,
    arguments=((0, "dst_list"),) * TRANSPOSE_BLOCKS + ((1, "src_list"),) * TRANSPOSE_BLOCKS,
)


def transpose(core: Core, site: SourceLocation, dst: UbTensor, src: UbTensor) -> None:
    """Transpose one dense 16 x 16 matrix of 16-bit elements."""
    core.issue_instruction(site, TRANSPOSE, (dst, src), None)


def convert_layout(
    core: Core,
    site: SourceLocation,
    dst: UbTensor,
    src: UbTensor,
    scratch: UbTensor,
    layout: Layout,
) -> None:
    """Convert between NCHW and NHWC, in the direction of `layout.kind`."""
    core.issue_instruction(site, TRANSPOSE_LAYOUT, (dst, src, scratch), layout)
