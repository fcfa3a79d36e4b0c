"""SoftMax along each row: subtract the maximum, exponentiate, and divide by the sum.

float16 is widened first, and narrowed with ties away from zero. The summation order is assumed.
"""

from typing import NamedTuple

from npu_lab.isa.composite import OperandSlice
from npu_lab.isa.core import Core
from npu_lab.isa.enums import ReduceOrder, RoundMode
from npu_lab.isa.operands import Repeats
from npu_lab.isa.vector import elementwise as ops
from npu_lab.isa.vector import reductions
from npu_lab.library import matrix_ops
from npu_lab.library.composite import Routine
from npu_lab.library.matrix_ops import MatrixView
from npu_lab.machine.constants import BLOCK_BYTES
from npu_lab.machine.dtypes import FLOATS, float32
from npu_lab.machine.source_location import SourceLocation

STRIP_WIDTH = 64  # float32 elements per repeat
MAXIMUM = ops.MAX, reductions.WHOLE_REDUCE_MAX[ReduceOrder.ORDER_ONLY_VALUE]
SUM = ops.ADD, reductions.WHOLE_REDUCE_SUM


class MatrixShape(NamedTuple):
    rows: int
    pitch: int  # elements per row, including padding
    width: int  # elements per row, excluding padding
    planned_rows: int = 0  # rows per pass from the host's tiling, or 0


def softmax(
    core: Core,
    site: SourceLocation,
    dst: OperandSlice,
    statistics: tuple[OperandSlice, ...],
    src: OperandSlice,
    tmp: OperandSlice | None,
    shape: MatrixShape,
) -> None:
    """Apply SoftMax. `statistics` is empty or (sum, maximum), which receive one block per row."""
    with Routine(core, site, "SoftMax") as routine:
        routine.require_dtypes((dst, src), *FLOATS)
        elements_per_block = BLOCK_BYTES // src.dtype.size
        count = routine.require_range("src_m", shape.rows)
        count *= routine.require_multiple("src_k", shape.pitch, elements_per_block)
        routine.require_range("ori_src_k", shape.width, shape.pitch)
        result, source = routine.register_operand(dst, count), routine.register_operand(src, count)
        if dst.start != src.start:
            routine.require_disjoint(result, source)
        for operand in statistics:
            routine.require_dtypes(statistics, *dict.fromkeys((src.dtype, float32)))
            written = routine.register_operand(
                operand, shape.rows * BLOCK_BYTES // operand.dtype.size
            )
            routine.require_disjoint(written, *routine.operands[:-1])
        row_bytes = 4 * (shape.pitch + elements_per_block + STRIP_WIDTH)
        minimum_bytes = row_bytes * min(max(1, shape.planned_rows), shape.rows)
        work = routine.allocate_scratch(tmp, minimum_bytes, row_bytes * shape.rows)
        for first, height in matrix_ops.split_passes(shape.rows, work.size // row_bytes):
            pass_statistics = [
                operand.view_as(operand.dtype, first * BLOCK_BYTES) for operand in statistics
            ]
            y, x = (operand[first * shape.pitch :] for operand in (dst, src))
            _emit_pass(
                routine, y, pass_statistics, x, work.view_as(float32), shape._replace(rows=height)
            )


def _emit_pass(
    routine: Routine,
    dst: OperandSlice,
    statistics: list[OperandSlice],
    src: OperandSlice,
    work: OperandSlice,
    shape: MatrixShape,
) -> None:
    height, pitch, width = shape[:3]
    count, columns = height * pitch, range(pitch)
    strips, results = MatrixView(work[count:], STRIP_WIDTH), work[count + height * STRIP_WIDTH :]
    x, y = MatrixView(src, pitch), MatrixView(dst, pitch)
    if src.dtype is not float32:
        x = y = MatrixView(work, pitch)
        routine.emit_cast(work, src, count)

    matrix_ops.reduce_rows(routine, MAXIMUM, results, x, strips, height, width)
    maximum = matrix_ops.broadcast_to_blocks(routine, strips.operand, results, height)
    if statistics:
        _write_statistic(routine, statistics[1], maximum.operand, height)
    matrix_ops.apply_elementwise(routine, ops.SUB, (y, x, maximum), height, columns)
    routine.emit_instruction(ops.EXP, y.operand, y.operand, extent=count)

    matrix_ops.reduce_rows(routine, SUM, results, y, strips, height, width)
    total = matrix_ops.broadcast_to_blocks(routine, strips.operand, results, height)
    if statistics:
        _write_statistic(routine, statistics[0], total.operand, height)
    matrix_ops.apply_elementwise(routine, ops.DIV, (y, y, total), height, columns)
    if src.dtype is not float32:
        routine.emit_cast(dst, work, count, RoundMode.CAST_ROUND)


def _write_statistic(
    routine: Routine, dst: OperandSlice, blocks: OperandSlice, height: int
) -> None:
    """Copy one block per row to `dst`. A float16 block has 16 elements, so each is read twice."""
    form = Repeats(BLOCK_BYTES // dst.dtype.size, height, (1, 0, 1, 1))
    if dst.dtype is float32:
        routine.emit_instruction(ops.COPY, dst, blocks, extent=form)
    else:
        routine.emit_cast(dst, blocks, form, RoundMode.CAST_ROUND)
