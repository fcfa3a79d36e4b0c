"""The layout of a float32 tile in UB, with reduction and broadcast over its lines.

`reduce_lines` computes one statistic per line, and `apply_statistic` combines each line with its
statistic. Both run on the vector unit, with no `get_value` or `reduce_sum`, so the scalar unit
never waits and issues the next tile's load early. An instruction costs about 22 cycles before its
first repeat, so both cover the tile with as few instructions as the stride fields allow.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple, cast

import npu_lab.asc as asc
from npu_lab.ops.kernels.tiling import Tiling, ceil_div, round_up

BLOCK, REPEAT = 8, 64  # in float32 elements
MAX_REPEATS = MAX_STRIDE = 255  # both fields have eight bits
FIRST_LANES = 0x0101010101010101  # as a bit mask: the first lane of each block

Tensor = asc.LocalTensor
Instruction = Callable[..., None]


class Strip(NamedTuple):
    """The region of one instruction: `repeats` repeats of `mask` lanes, down or along rows."""

    row: int
    column: int
    start: int  # the offset of (row, column), in elements
    mask: int
    repeats: int
    is_vertical: bool
    stride: int  # from one repeat to the next, in blocks


class Copy(NamedTuple):
    """One `data_copy_pad`. The offsets count elements from the start of the tile."""

    bursts: int
    burst_bytes: int
    gm_gap_bytes: int = 0
    ub_gap_blocks: int = 0
    gm_offset: int = 0
    ub_offset: int = 0


@lru_cache(maxsize=256)
def compute_strips(rows: int, columns: int, pitch: int) -> list[Strip]:
    """Cover a matrix exactly, in whichever direction takes fewer instructions."""
    full, tail = divmod(columns, REPEAT)
    runs = [(n * REPEAT, REPEAT, min(MAX_REPEATS, full - n)) for n in range(0, full, MAX_REPEATS)]
    runs += [(full * REPEAT, tail, 1)] if tail else []
    bands = [(column, min(REPEAT, columns - column)) for column in range(0, columns, REPEAT)]
    stride = pitch // BLOCK
    if rows * len(runs) <= len(bands) or stride > MAX_STRIDE:
        return [
            Strip(row, column, row * pitch + column, mask, repeats, False, REPEAT // BLOCK)
            for row in range(rows)
            for column, mask, repeats in runs
        ]
    return [
        Strip(row, column, row * pitch + column, mask, min(MAX_REPEATS, rows - row), True, stride)
        for row in range(0, rows, MAX_REPEATS)
        for column, mask in bands
    ]


def to_runtime_scalar(value: int) -> int:
    return cast(int, asc.number(value, asc.int32))


def to_repeat_count(value: int) -> int:
    """Return `value` as a repeat count: pyasc accepts over 127 only as a runtime scalar."""
    return value if value < 128 else to_runtime_scalar(value)


class Matrix:
    """A matrix whose rows start `pitch` elements apart, each on a block boundary."""

    def __init__(self, rows: int, columns: int, alignment: int) -> None:
        self.rows, self.columns, self.pitch = rows, columns, round_up(columns, alignment)
        self.size = rows * self.pitch
        self.strips = compute_strips(rows, columns, self.pitch)
        # A block reduction can treat rows that are multiples of a repeat as one long row.
        self.flat = (
            compute_strips(1, self.size, self.size) if columns % REPEAT == 0 else self.strips
        )


class Rows(Matrix):
    """Each line is a row of the tile: the last axis."""

    def __init__(self, tiling: Tiling) -> None:
        rows, width = tiling.lines, tiling.width
        # Rows that are block-aligned as float32 are copied in one burst, without padding.
        super().__init__(rows, width, BLOCK if width % BLOCK == 0 else 32 // tiling.itemsize)
        self.size = self.count_elements(rows, width)
        # Each step of a reduction leaves a matrix an eighth as wide.
        self.levels: list[Matrix] = [self]
        while self.levels[-1].columns > (REPEAT if rows <= BLOCK else BLOCK):
            self.levels.append(Matrix(rows, ceil_div(self.levels[-1].columns, BLOCK), BLOCK))
        reduced_size = sum(rows * level.pitch for level in self.levels[1:])
        self.scratch_size = max(reduced_size, round_up(rows, BLOCK) * BLOCK)  # or a block a row

    def plan_copies(self, lines: int, count: int, itemsize: int) -> list[Copy]:
        """Return the copies of one tile. GM needs no alignment; UB pads each burst to a block."""
        if self.rows == 1 or self.pitch == self.columns:
            return [Copy(1, self.count_elements(lines, count) * itemsize)]
        return [Copy(lines, self.columns * itemsize)]

    def count_elements(self, lines: int, count: int) -> int:
        """Return the size of `lines` rows of `count` values. Only a single row can be partial."""
        return lines * self.pitch if self.rows > 1 else count

    def reduce_lines(self, op: Instruction, stat: Tensor, tile: Tensor, scratch: Tensor) -> None:
        """Reduce each row with `asc.add` or `asc.max`. Tree summation limits rounding error."""
        reduce_blocks = asc.block_reduce_sum if op is asc.add else asc.block_reduce_max
        for wide, narrow in zip(self.levels, self.levels[1:]):
            for row, column, start, mask, repeats, is_vertical, stride in wide.flat:
                target = scratch[row * narrow.pitch + column // BLOCK :]
                step = narrow.pitch // BLOCK if is_vertical else 1
                reduce_blocks(target, tile[start:], to_repeat_count(repeats), mask, step, 1, stride)
            tile, scratch = scratch, scratch[self.rows * narrow.pitch :]
        self._reduce_lanes(op, stat, tile, self.levels[-1].columns, self.levels[-1].pitch // BLOCK)

    def extract_first_column(self, stat: Tensor, tile: Tensor) -> None:
        """Copy the first value of each row to `stat`, as the sum of one lane."""
        self._reduce_lanes(asc.add, stat, tile, 1, self.pitch // BLOCK)

    def _reduce_lanes(
        self, op: Instruction, stat: Tensor, tile: Tensor, lanes: int, stride: int
    ) -> None:
        """Reduce the first `lanes` of each row to one value. Rows are `stride` blocks apart."""
        if self.rows > BLOCK:
            # Reducing a repeat takes 7 cycles and its eight blocks take 1, so use a block per row.
            reduce_blocks = asc.block_reduce_sum if op is asc.add else asc.block_reduce_max
            full, tail = divmod(self.rows, BLOCK)
            for row, repeats, blocks in ((0, full, BLOCK), (full * BLOCK, 1, tail)):
                if blocks:
                    mask = [(2**lanes - 1) * FIRST_LANES % 256**blocks, 0]
                    source = tile[row * stride * BLOCK :]
                    reduce_blocks(stat[row:], source, repeats, mask, 1, stride, BLOCK * stride)
        elif op is asc.add:
            asc.whole_reduce_sum(stat, tile, lanes, self.rows, 1, 1, stride)
        else:
            only_value = asc.ReduceOrder.ORDER_ONLY_VALUE
            asc.whole_reduce_max(stat, tile, lanes, self.rows, 1, 1, stride, only_value)

    def apply_statistic(self, op: Instruction, tile: Tensor, stat: Tensor, scratch: Tensor) -> None:
        """tile = op(tile, stat). A block stride of 0 lets one block serve a whole repeat."""
        asc.brcb(scratch, stat, ceil_div(self.rows, BLOCK), asc.BrcbRepeatParams(1, 8))
        for row, _, start, mask, repeats, is_vertical, stride in self.strips:
            part, strides = (
                tile[start:],
                asc.BinaryRepeatParams(1, 1, 0, stride, stride, int(is_vertical)),
            )
            op(part, part, scratch[row * BLOCK :], mask, to_repeat_count(repeats), strides)

    def apply_affine(self, tile: Tensor, scale: Tensor, shift: Tensor) -> None:
        """Each row becomes row * scale + shift. A repeat stride of 0 reuses the two vectors."""
        for _, column, start, mask, repeats, is_vertical, stride in self.strips:
            strides = asc.BinaryRepeatParams(
                1, 1, 1, stride, 0 if is_vertical else 8, 0 if is_vertical else 8
            )
            vectors = scale[column:], shift[column:]
            asc.fused_mul_add(tile[start:], *vectors, mask, to_repeat_count(repeats), strides)


class Columns(Matrix):
    """Each line is a column of the tile: any other axis. Each lane processes one line."""

    def __init__(self, tiling: Tiling) -> None:
        super().__init__(tiling.width, tiling.lines, 32 // tiling.itemsize)
        self.inner, self.slabs = tiling.inner, tiling.slabs
        self.scratch_size = max(self.rows // 2 * self.pitch, BLOCK)

    def plan_copies(self, lines: int, count: int, itemsize: int) -> list[Copy]:
        if self.inner == self.columns == self.pitch:  # no gap on either side
            return [Copy(1, count * (self.pitch * itemsize))]
        if self.slabs == 1:
            ub_gap = self.pitch * itemsize // 32 - ceil_div(lines * itemsize, 32)
            return [Copy(count, lines * itemsize, (self.inner - lines) * itemsize, ub_gap)]
        # A row of the tile gathers the same row of every slab, and `lines` counts the slabs.
        size = self.inner * itemsize
        return [
            Copy(lines, size, (self.rows - 1) * size, 0, row * self.inner, row * self.pitch)
            for row in range(self.rows)
        ]

    def count_elements(self, lines: int, count: int) -> int:
        return count * self.pitch

    def reduce_lines(self, op: Instruction, stat: Tensor, tile: Tensor, scratch: Tensor) -> None:
        """Fold the lower half of the rows onto the upper half, until one row is left."""
        rows = self.rows
        while rows > 1:
            half = rows // 2
            op(scratch, tile, tile[half * self.pitch :], half * self.pitch)
            if rows % 2:
                op(scratch, scratch, tile[(rows - 1) * self.pitch :], self.columns)
            tile, rows = scratch, half
        asc.muls(stat, tile, 1.0, self.columns)

    def apply_statistic(self, op: Instruction, tile: Tensor, stat: Tensor, scratch: Tensor) -> None:
        for _, column, start, mask, repeats, is_vertical, stride in self.strips:
            strides = asc.BinaryRepeatParams(1, 1, 1, stride, stride, 0 if is_vertical else 8)
            op(tile[start:], tile[start:], stat[column:], mask, to_repeat_count(repeats), strides)


Tile = Rows | Columns


@lru_cache(maxsize=256)
def get_tile_layout(tiling: Tiling) -> Tile:
    return Rows(tiling) if tiling.inner == 1 else Columns(tiling)
