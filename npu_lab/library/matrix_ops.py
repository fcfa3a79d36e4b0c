"""Operations on a matrix in UB whose rows are 32-byte aligned.

One instruction covers either a column strip, one repeat wide, over many rows, or a segment of one
row. The direction that takes fewer instructions is used; the results are the same.
"""

from collections.abc import Iterator
from typing import NamedTuple

from npu_lab.isa.composite import OperandSlice
from npu_lab.isa.launch import U8
from npu_lab.isa.operands import Repeats
from npu_lab.isa.vector import elementwise as ops
from npu_lab.library.composite import Op, Routine
from npu_lab.machine.constants import BLOCK_BYTES, REPEAT_BYTES

MAX_ROWS = U8 // 8 * 8  # per pass: the largest repeat count that is a multiple of 8, for brcb


class MatrixView(NamedTuple):
    """A 2-D view of an operand: the address of its element for each row and column."""

    operand: OperandSlice
    pitch: int  # elements from one row to the next; 0 broadcasts a single row
    advances: bool = True  # along a row; if False, every strip uses the same elements
    block_stride: int = 1

    @classmethod
    def from_row_blocks(cls, operand: OperandSlice) -> "MatrixView":
        """Return the view of `operand` in which each row has one value, which fills a block."""
        return cls(operand, BLOCK_BYTES // operand.dtype.size, False, 0)


class Region(NamedTuple):
    """The region of a matrix that one instruction covers."""

    row: int
    column: int
    lanes: int
    repeats: int
    is_column_strip: bool


def apply_elementwise(
    routine: Routine, op: Op, views: tuple[MatrixView, ...], rows: int, columns: range
) -> None:
    """Apply `op` to `columns` of the first `rows` rows of `views`."""
    size = views[0].operand.dtype.size
    pitches = [view.pitch * size // BLOCK_BYTES for view in views]
    for region in _split_regions(rows, columns, REPEAT_BYTES // size, max(pitches) <= U8):
        operands = [
            view.operand[region.row * view.pitch + region.column * view.advances :]
            for view in views
        ]
        repeat_strides = (
            pitches if region.is_column_strip else [8 * view.advances for view in views]
        )
        strides = (*(view.block_stride for view in views), *repeat_strides)
        routine.emit_instruction(
            op, *operands, extent=Repeats(region.lanes, region.repeats, strides)
        )


def _split_regions(
    rows: int, columns: range, lanes: int, allows_column_strips: bool
) -> Iterator[Region]:
    strips = columns[::lanes]
    if allows_column_strips and len(strips) <= rows:
        for column in strips:
            for row in range(0, rows, U8):
                yield Region(
                    row, column, min(lanes, columns.stop - column), min(U8, rows - row), True
                )
        return
    full_repeats, remainder = divmod(len(columns), lanes)
    for row in range(rows):
        for first_repeat in range(0, full_repeats, U8):
            yield Region(
                row,
                columns.start + first_repeat * lanes,
                lanes,
                min(U8, full_repeats - first_repeat),
                False,
            )
        if remainder:
            yield Region(row, columns.stop - remainder, remainder, 1, False)


def reduce_rows(
    routine: Routine,
    opcodes: tuple[Op, Op],
    dst: OperandSlice,
    src: MatrixView,
    work: MatrixView,
    rows: int,
    width: int,
) -> None:
    """Reduce each row of `src` to one element of `dst`. `work` is one strip, and may alias `src`.

    The first of `opcodes` combines the strips in order, and the second reduces the lanes.
    """
    (combine, finish), size = opcodes, src.operand.dtype.size
    lanes = REPEAT_BYTES // size
    if width > lanes:
        work = work._replace(advances=False)
        if work.operand.start != src.operand.start:
            apply_elementwise(routine, ops.COPY, (work, src), rows, range(lanes))
        apply_elementwise(routine, combine, (work, src, work), rows, range(lanes, width))
        src = work
    strides = (1, 1, src.pitch * size // BLOCK_BYTES)
    routine.emit_instruction(
        finish, dst, src.operand, extent=Repeats(min(width, lanes), rows, strides)
    )


def broadcast_to_blocks(
    routine: Routine, dst: OperandSlice, values: OperandSlice, rows: int
) -> MatrixView:
    """Fill one block of `dst` with each of `rows` values. `brcb` reads eight values per repeat."""
    routine.emit_instruction(ops.BRCB, dst, values, extent=Repeats(0, -(-rows // 8), (1, 8)))
    return MatrixView.from_row_blocks(dst)


def split_passes(rows: int, rows_per_pass: int) -> Iterator[tuple[int, int]]:
    """Return the first row and the row count of each pass."""
    rows_per_pass = min(rows_per_pass, MAX_ROWS)
    return ((first, min(rows_per_pass, rows - first)) for first in range(0, rows, rows_per_pass))
