"""Broadcast expands one axis of length 1. The result is dense, even if its rows are unaligned."""

from typing import NamedTuple

from npu_lab.isa.composite import OperandSlice
from npu_lab.isa.core import Core
from npu_lab.isa.enums import RoundMode
from npu_lab.isa.vector import elementwise as ops
from npu_lab.isa.vector.gather_mask import GATHER_BY_PATTERN, Compaction
from npu_lab.library import matrix_ops
from npu_lab.library.composite import Routine
from npu_lab.library.matrix_ops import MatrixView
from npu_lab.machine.constants import BLOCK_BYTES, round_up
from npu_lab.machine.dtypes import FLOATS, float16, int8, uint8
from npu_lab.machine.findings import FindingTemplate
from npu_lab.machine.source_location import SourceLocation
from npu_lab.text.i18n import N_


class Shape(NamedTuple):
    """A 2-D shape. A 1-D shape is a single row."""

    rows: int
    columns: int


CANNOT_BROADCAST = FindingTemplate(
    "bad-parameter",
    N_("{call} cannot stretch {source} to {target} along axis {axis}"),
    (),
    N_("It stretches only the axis that it is told, which must have length 1 in the source."),
    N_("use axis 0 for [1, k] to [m, k], and axis 1 for [m, 1] to [m, k]."),
)


def broadcast(
    core: Core,
    site: SourceLocation,
    dst: OperandSlice,
    src: OperandSlice,
    dst_shape: Shape,
    src_shape: Shape,
    tmp: OperandSlice | None,
    axis: int,
) -> None:
    """Repeat `src` along `axis`, whose length in `src_shape` is 1, to fill `dst_shape`."""
    with Routine(core, site, "Broadcast") as routine:
        routine.require_dtypes((dst, src), *FLOATS, int8, uint8)
        (height, width), source = dst_shape, src_shape
        count = routine.require_range("dst_shape", height * width)
        source_count = source[0] * source[1]
        if source not in (dst_shape, (1, 1), (height, 1) if axis else (1, width)):
            target_text, source_text = (str(list(shape)) for shape in (dst_shape, src_shape))
            core.raise_finding(
                CANNOT_BROADCAST,
                site,
                call=site.call,
                source=source_text,
                target=target_text,
                axis=axis,
            )
        if not axis and 1 < source_count < count:
            routine.require_multiple("src_shape", width, BLOCK_BYTES // src.dtype.size)
        routine.require_disjoint(
            routine.register_operand(dst, count), routine.register_operand(src, source_count)
        )

        # The vector unit moves nothing narrower than 16 bits, so 8-bit data is cast to float16.
        size, is_bytes = max(2, src.dtype.size), src.dtype.size == 1
        cast_bytes = round_up(2 * count) + round_up(2 * source_count) if is_bytes else 0
        elements_per_block = BLOCK_BYTES // size
        row_bytes = BLOCK_BYTES + (round_up(width * size) if width % elements_per_block else 0)
        minimum_bytes = row_bytes * elements_per_block if axis and 1 < source_count < count else 0
        maximum_bytes = row_bytes * round_up(height, elements_per_block) if minimum_bytes else 0
        work = (
            routine.allocate_scratch(tmp, cast_bytes + minimum_bytes, cast_bytes + maximum_bytes)
            if cast_bytes + minimum_bytes
            else dst
        )
        y, x = dst, src
        if is_bytes:
            y, x = work.view_as(float16), work.view_as(float16, round_up(2 * count))
            routine.emit_cast(x, src, source_count)

        if source_count == count:
            matrix_ops.apply_elementwise(
                routine, ops.COPY, (MatrixView(y, 0), MatrixView(x, 0)), 1, range(count)
            )
        elif source_count == 1:
            routine.emit_instruction(
                ops.DUPLICATE, y, extent=count, scalar=routine.read_scalars(x, 1)[0]
            )
        elif not axis:
            matrix_ops.apply_elementwise(
                routine, ops.COPY, (MatrixView(y, width), MatrixView(x, 0)), height, range(width)
            )
        else:
            rows_per_pass = (
                min((work.size - cast_bytes) // row_bytes, 240)
                // elements_per_block
                * elements_per_block
            )
            _broadcast_along_rows(
                routine, y, x, work.view_as(y.dtype, cast_bytes), dst_shape, rows_per_pass
            )
        if is_bytes:
            routine.emit_cast(dst, y, count, RoundMode.CAST_RINT)


def _broadcast_along_rows(
    routine: Routine,
    dst: OperandSlice,
    src: OperandSlice,
    work: OperandSlice,
    shape: Shape,
    rows_per_pass: int,
) -> None:
    """Broadcast along axis 1. `rows_per_pass` fills whole blocks, so each pass starts aligned."""
    elements_per_block, width = BLOCK_BYTES // dst.dtype.size, shape[1]
    pitch = round_up(width, elements_per_block)
    for first, height in matrix_ops.split_passes(shape[0], rows_per_pass):
        values = matrix_ops.broadcast_to_blocks(routine, work, src[first:], height)
        out = dst[first * width :]
        padded = out if pitch == width else work[rows_per_pass * elements_per_block :]
        matrix_ops.apply_elementwise(
            routine, ops.COPY, (MatrixView(padded, pitch), values), height, range(width)
        )
        if padded is not out:
            compaction = Compaction(7, width, height, 1, pitch // elements_per_block)
            routine.issue_instruction(GATHER_BY_PATTERN, (out, padded), compaction)
