"""Softmax: exp(x - peak) / total, where peak is a line's maximum. One kernel for each method.

`softmax_resident` is the whole operator, so read it first. The others take the same steps on lines
that pass through UB in several tiles.
"""

import math

import npu_lab.asc as asc
from npu_lab.asc.runtime.config import KernelType
from npu_lab.ops.kernels.buffers import Buffers
from npu_lab.ops.kernels.layout import Tile, get_tile_layout
from npu_lab.ops.kernels.stages import (
    copy_in,
    copy_out,
    create_global_tensor,
    pad_tail,
    start_group,
)
from npu_lab.ops.kernels.tiling import Tiling, round_up

# A running peak starts here and not at -inf: a tile that is all -inf would give -inf - -inf = NaN.
FLOAT32_LOWEST = -3.4028234663852886e38
MINUS_INFINITY = -math.inf  # padding that affects neither the maximum nor the sum of exponentials
GM_LINE = 128  # float32 elements in 512 bytes. Writes to one line by several cores serialise.

Address = asc.GlobalAddress


@asc.jit
def softmax_resident(x: Address, y: Address, outer: int, tiling: asc.ConstExpr[Tiling]) -> None:
    """Whole lines stay in UB: one read and one write."""
    x_gm, y_gm, ub = create_global_tensor(x), create_global_tensor(y), Buffers(tiling)
    tile, work, scratch = ub.tile, ub.work, ub.scratch
    peak, total, ones = ub.stats[0], ub.stats[1], ub.stats[2]
    for group in range(asc.get_block_idx(), tiling.count_groups(outer), asc.get_block_num()):
        first, lines = start_group(group, outer, work, tiling)
        copy_in(ub, work, x_gm[first:], tile, lines, tiling.length)
        tile.reduce_lines(asc.max, peak, work, scratch)
        tile.apply_statistic(asc.sub, work, peak, scratch)  # now each line's largest value is 0
        asc.exp(work, work, tile.size)
        tile.reduce_lines(asc.add, total, work, scratch)
        asc.div(total, ones, total, tiling.lines)  # one division per line, not per element
        tile.apply_statistic(asc.mul, work, total, scratch)
        copy_out(ub, y_gm[first:], work, tile, lines, tiling.length)


@asc.jit
def softmax_three_pass(x: Address, y: Address, outer: int, tiling: asc.ConstExpr[Tiling]) -> None:
    """Passes for the peak, the exponentials (stored in y) and the scaling: 3 reads, 2 writes."""
    x_gm, y_gm, ub = create_global_tensor(x), create_global_tensor(y), Buffers(tiling)
    tile, work, scratch = ub.tile, ub.work, ub.scratch
    peak, total, ones, part = ub.stats[0], ub.stats[1], ub.stats[2], ub.stats[3]
    length, width, inner = tiling.length, tiling.width, tiling.inner
    for group in range(asc.get_block_idx(), tiling.count_groups(outer), asc.get_block_num()):
        first, lines = start_group(group, outer, work, tiling)
        reset_statistics(ub)
        for start in range(0, length, width):
            count = width if length - start > width else length - start
            pad_tail(ub, work, MINUS_INFINITY)
            copy_in(ub, work, x_gm[first + start * inner :], tile, lines, count)
            tile.reduce_lines(asc.max, part, work, scratch)
            asc.max(peak, peak, part, tiling.lines)
        for start in range(0, length, width):
            count = width if length - start > width else length - start
            pad_tail(ub, work, MINUS_INFINITY)
            copy_in(ub, work, x_gm[first + start * inner :], tile, lines, count)
            tile.apply_statistic(asc.sub, work, peak, scratch)
            asc.exp(work, work, tile.size)
            copy_out(ub, y_gm[first + start * inner :], work, tile, lines, count)
            tile.reduce_lines(asc.add, part, work, scratch)
            asc.add(total, total, part, tiling.lines)
        asc.div(total, ones, total, tiling.lines)
        # Queues do not track GM, so only this flag orders the loads after the stores.
        event = ub.pipe.fetch_event_id(asc.HardEvent.MTE3_MTE2)
        asc.set_flag(asc.HardEvent.MTE3_MTE2, event)
        asc.wait_flag(asc.HardEvent.MTE3_MTE2, event)
        for start in range(0, length, width):
            count = width if length - start > width else length - start
            copy_in(ub, work, y_gm[first + start * inner :], tile, lines, count)
            tile.apply_statistic(asc.mul, work, total, scratch)
            copy_out(ub, y_gm[first + start * inner :], work, tile, lines, count)


@asc.jit
def softmax_online(x: Address, y: Address, outer: int, tiling: asc.ConstExpr[Tiling]) -> None:
    """The peak and the total in one pass, the result in another: two reads and one write."""
    x_gm, y_gm, ub = create_global_tensor(x), create_global_tensor(y), Buffers(tiling)
    total, ones, length, width = ub.stats[1], ub.stats[2], tiling.length, tiling.width
    for group in range(asc.get_block_idx(), tiling.count_groups(outer), asc.get_block_num()):
        first, lines = start_group(group, outer, ub.work, tiling)
        reset_statistics(ub)
        for start in range(0, length, width):
            count = width if length - start > width else length - start
            accumulate_statistics(ub, x_gm[first + start * tiling.inner :], lines, count)
        asc.div(total, ones, total, tiling.lines)
        for start in range(0, length, width):
            count = width if length - start > width else length - start
            offset = first + start * tiling.inner
            store_probabilities(ub, y_gm[offset:], x_gm[offset:], lines, count)


def reset_statistics(ub: Buffers) -> None:
    peak, total, *_ = ub.stats
    asc.duplicate(peak, FLOAT32_LOWEST, ub.tiling.lines)
    asc.duplicate(total, 0.0, ub.tiling.lines)


def accumulate_statistics(ub: Buffers, source: asc.GlobalTensor, lines: int, count: int) -> None:
    """Add one tile to the peak and total. A new peak rescales the total by exp(old - new)."""
    tile, work, scratch, size = ub.tile, ub.work, ub.scratch, ub.tiling.lines
    peak, total, _, part, new_peak = ub.stats
    pad_tail(ub, work, MINUS_INFINITY)
    copy_in(ub, work, source, tile, lines, count)
    tile.reduce_lines(asc.max, new_peak, work, scratch)
    asc.max(new_peak, new_peak, peak, size)
    asc.sub(part, peak, new_peak, size)
    asc.exp(part, part, size)
    asc.mul(total, total, part, size)
    asc.muls(peak, new_peak, 1.0, size)
    tile.apply_statistic(asc.sub, work, peak, scratch)
    asc.exp(work, work, tile.size)
    tile.reduce_lines(asc.add, part, work, scratch)
    asc.add(total, total, part, size)


def store_probabilities(
    ub: Buffers, target: asc.GlobalTensor, source: asc.GlobalTensor, lines: int, count: int
) -> None:
    tile, work, scratch = ub.tile, ub.work, ub.scratch
    peak, inverse_total, *_ = ub.stats
    copy_in(ub, work, source, tile, lines, count)
    tile.apply_statistic(asc.sub, work, peak, scratch)
    asc.exp(work, work, tile.size)
    tile.apply_statistic(asc.mul, work, inverse_total, scratch)
    copy_out(ub, target, work, tile, lines, count)


@asc.jit(kernel_type=KernelType.MIX_AIV_1_0)
def softmax_split(
    x: Address, y: Address, workspace: Address, outer: int, tiling: asc.ConstExpr[Tiling]
) -> None:
    """The online method on parts of each line, whose statistics are merged via `workspace`."""
    x_gm, y_gm, ub = create_global_tensor(x), create_global_tensor(y), Buffers(tiling)
    records, record = create_global_tensor(workspace), compute_record_size(tiling)
    length, width, parts, span = tiling.length, tiling.width, tiling.parts, tiling.span
    for part_index in range(
        asc.get_block_idx(), tiling.count_groups(outer) * parts, asc.get_block_num()
    ):
        first, lines = start_group(part_index // parts, outer, ub.work, tiling)
        begin = part_index % parts * span
        reset_statistics(ub)
        for start in range(begin, begin + span if begin + span < length else length, width):
            count = width if length - start > width else length - start
            accumulate_statistics(ub, x_gm[first + start * tiling.inner :], lines, count)
        store_statistics(ub, records[part_index * record :], lines)
    asc.sync_all()
    for part_index in range(
        asc.get_block_idx(), tiling.count_groups(outer) * parts, asc.get_block_num()
    ):
        first, lines = start_group(part_index // parts, outer, ub.work, tiling)
        begin = part_index % parts * span
        merge_statistics(ub, records[part_index // parts * parts * record :], lines)
        for start in range(begin, begin + span if begin + span < length else length, width):
            count = width if length - start > width else length - start
            offset = first + start * tiling.inner
            store_probabilities(ub, y_gm[offset:], x_gm[offset:], lines, count)


def store_statistics(ub: Buffers, record: asc.GlobalTensor, lines: int) -> None:
    """Store a part's statistics in `record`: its lines' peaks, and then their totals."""
    peak, total, *_ = ub.stats
    copy_out(ub, record, peak, get_statistics_layout(ub.tiling, 1), lines, 1)
    copy_out(ub, record[ub.tiling.lines :], total, get_statistics_layout(ub.tiling, 1), lines, 1)


def merge_statistics(ub: Buffers, records: asc.GlobalTensor, lines: int) -> None:
    """peak = max(peaks), and total = sum(totals * exp(peaks - peak)). `work` holds three tables."""
    peak, total, ones, *_ = ub.stats
    parts = get_statistics_layout(ub.tiling, ub.tiling.parts)
    peaks, totals, scratch = ub.work, ub.work[parts.size :], ub.work[2 * parts.size :]
    copy_in(ub, peaks, records, parts, lines, parts.rows)
    copy_in(ub, totals, records[ub.tiling.lines :], parts, lines, parts.rows)
    parts.reduce_lines(asc.max, peak, peaks, scratch)
    parts.apply_statistic(asc.sub, peaks, peak, scratch)
    asc.exp(peaks, peaks, parts.size)
    asc.mul(totals, totals, peaks, parts.size)
    parts.reduce_lines(asc.add, total, totals, scratch)
    asc.div(total, ones, total, ub.tiling.lines)


def compute_record_size(tiling: Tiling) -> int:
    return round_up(2 * tiling.lines, GM_LINE)


def get_statistics_layout(tiling: Tiling, parts: int) -> Tile:
    """Return the layout of one statistic: a row for each of `parts`, a column for each line."""
    return get_tile_layout(
        Tiling(parts, compute_record_size(tiling), 4, 1, lines=tiling.lines, width=parts)
    )
