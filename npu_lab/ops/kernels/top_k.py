"""Softmax that keeps only each row's k largest probabilities, and so never writes the rest.

exp is monotonic, so the top k can be selected from the logits while the online method accumulates
the row's peak and total. They are held as *records*: a float32 score, and then its index. The chip
sorts 32 records at a time, and merges up to four sorted lists. Both operations are stable.
"""

import npu_lab.asc as asc
from npu_lab.asc.runtime.config import KernelType
from npu_lab.ops.kernels.buffers import Buffers
from npu_lab.ops.kernels.layout import BLOCK, Rows, Tensor, to_repeat_count
from npu_lab.ops.kernels.softmax import (
    MINUS_INFINITY,
    compute_record_size,
    merge_statistics,
    reset_statistics,
    store_statistics,
)
from npu_lab.ops.kernels.stages import copy_in, copy_out, create_global_tensor, pad_tail
from npu_lab.ops.kernels.tiling import Tiling, round_up

RUN_LENGTH = 32  # the records that one repeat of sort32 sorts
RECORD_SIZE = 2  # in float32 elements
SCORES, INDICES = 1, 2  # as patterns of gather_mask: the even lanes and the odd ones

Address = asc.GlobalAddress


def compute_top_k_bytes(tiling: Tiling, k: int) -> list[int]:
    """Return the sizes of two index tables, two ping-pong merge lists and the top k records."""
    lists = max(tiling.width, 2 * k, tiling.parts * k)
    return [round_up(size, 32) for size in [4 * tiling.width] * 2 + [8 * lists] * 2 + [8 * k]]


class TopKBuffers(Buffers):
    def __init__(self, tiling: Tiling, k: int) -> None:
        super().__init__(tiling)
        self.k = k
        tensors = []
        for size, dtype in zip(compute_top_k_bytes(tiling, k), [asc.int32] * 2 + [asc.float32] * 3):
            buf = asc.TBuf(asc.TPosition.VECCALC)
            self.pipe.init_buffer(buf, size)
            tensors.append(buf.get(dtype))
        self.lanes, self.index, self.ping, self.pong, self.best = tensors
        fill_indices(self.lanes, tiling.width)


def fill_indices(table: Tensor, count: int) -> None:
    """Fill `table` with 0 to `count` - 1. pyasc has no arange, and a GM table adds traffic."""
    for lanes in range(BLOCK, 0, -1):
        asc.duplicate(table, lanes - 1, lanes)
    filled_count = BLOCK
    while filled_count < count:
        asc.adds(table[filled_count:], table, filled_count, min(filled_count, count - filled_count))
        filled_count *= 2


@asc.jit
def softmax_topk_rows(
    x: Address,
    values: Address,
    indices: Address,
    rows: int,
    k: asc.ConstExpr[int],
    tiling: asc.ConstExpr[Tiling],
) -> None:
    """Each core processes complete rows."""
    x_gm, ub = create_global_tensor(x), TopKBuffers(tiling, k)
    values_gm, indices_gm = create_global_tensor(values), create_global_tensor(indices)
    total, ones, length, width = ub.stats[1], ub.stats[2], tiling.length, tiling.width
    for row in range(asc.get_block_idx(), rows, asc.get_block_num()):
        reset_statistics(ub)
        for start in range(0, length, width):
            count = width if length - start > width else length - start
            top = accumulate_tile(ub, x_gm[row * length + start :], start, count)
            if start == 0:
                set_top_records(ub, top)
            else:
                merge_top_records(ub, top)
        asc.div(total, ones, total, 1)
        store_results(ub, values_gm[row * k :], indices_gm[row * k :])


@asc.jit(kernel_type=KernelType.MIX_AIV_1_0)
def softmax_topk_split(
    x: Address,
    values: Address,
    indices: Address,
    statistics: Address,
    candidates: Address,
    k: asc.ConstExpr[int],
    tiling: asc.ConstExpr[Tiling],
) -> None:
    """Each core processes one part of a row. The row's first core merges the parts' top k."""
    x_gm, ub = create_global_tensor(x), TopKBuffers(tiling, k)
    values_gm, indices_gm = create_global_tensor(values), create_global_tensor(indices)
    statistics_gm, candidates_gm = (
        create_global_tensor(statistics),
        create_global_tensor(candidates),
    )
    length, width, span, core = tiling.length, tiling.width, tiling.span, asc.get_block_idx()
    row, begin = core // tiling.parts, core % tiling.parts * span
    reset_statistics(ub)
    for start in range(begin, begin + span if begin + span < length else length, width):
        count = width if length - start > width else length - start
        top = accumulate_tile(ub, x_gm[row * length + start :], start, count)
        if start == begin:
            set_top_records(ub, top)
        else:
            merge_top_records(ub, top)
    store_statistics(ub, statistics_gm[core * compute_record_size(tiling) :], 1)
    store_candidates(ub, candidates_gm[core * (RECORD_SIZE * k) :])
    asc.sync_all()
    if begin == 0:
        merge_statistics(ub, statistics_gm[core * compute_record_size(tiling) :], 1)
        merge_candidates(ub, candidates_gm[core * (RECORD_SIZE * k) :])
        store_results(ub, values_gm[row * k :], indices_gm[row * k :])


def accumulate_tile(ub: TopKBuffers, source: asc.GlobalTensor, start: int, count: int) -> Tensor:
    """Add a tile to the row's peak and total, and return the tile's top k records."""
    tile, work, scratch, width = ub.tile, ub.work, ub.scratch, ub.tiling.width
    peak, total, _, part, new_peak = ub.stats
    pad_tail(ub, work, MINUS_INFINITY)  # the padding is last, so it loses ties with masked entries
    copy_in(ub, work, source, tile, 1, count)
    asc.adds(ub.index, ub.lanes, start, width)
    asc.sort32(
        ub.ping, work, ub.index.reinterpret_cast(asc.uint32), to_repeat_count(width // RUN_LENGTH)
    )
    top = merge_lists(ub, ub.ping, width // RUN_LENGTH, RUN_LENGTH)
    asc.max(new_peak, top, peak, 1)  # the sort has found the tile's maximum too
    asc.sub(part, peak, new_peak, 1)
    asc.exp(part, part, 1)
    asc.mul(total, total, part, 1)
    asc.muls(peak, new_peak, 1.0, 1)
    tile.apply_statistic(asc.sub, work, peak, scratch)
    asc.exp(work, work, width)
    tile.reduce_lines(asc.add, part, work, scratch)
    asc.add(total, total, part, 1)
    return top


def merge_lists(ub: TopKBuffers, source: Tensor, lists: int, length: int) -> Tensor:
    """Merge `lists` contiguous sorted lists of `length` records, four at a time, into one.

    Only a list's first k records can be in the top k, so each round truncates its lists to k.
    """
    starts = range(0, lists * length, length)
    lengths, is_first_round = [length] * lists, True
    target, spare = ub.pong, ub.ping
    while len(lengths) > 1:
        pitch = 4 * lengths[0]
        # Lists with no gaps between them can be merged by the repeats of one instruction.
        repeats = lists // 4 if is_first_round else 0
        if repeats:
            merge_four_lists(
                target,
                [source[RECORD_SIZE * offset :] for offset in starts[:4]],
                lengths[:4],
                repeats,
            )
        for first in range(4 * repeats, len(lengths), 4):
            group = [source[RECORD_SIZE * offset :] for offset in starts[first : first + 4]]
            merge_four_lists(
                target[RECORD_SIZE * pitch * (first // 4) :], group, lengths[first : first + 4]
            )
        lengths = [min(ub.k, sum(lengths[n : n + 4])) for n in range(0, len(lengths), 4)]
        starts, is_first_round = range(0, len(lengths) * pitch, pitch), False
        source, target, spare = target, spare, target
    return source


def merge_four_lists(
    target: Tensor, lists: list[Tensor], lengths: list[int], repeats: int = 1
) -> None:
    """Merge up to four `lists` with one `mrg_sort`. It needs two, so missing ones are empty."""
    missing, valid_bit = 4 - len(lists), 2 ** max(2, len(lists)) - 1
    sources = asc.MrgSortSrcList(asc.float32, *lists, *[lists[0]] * missing)
    info = asc.MrgSort4Info(lengths + [0] * missing, False, valid_bit, repeats)
    asc.mrg_sort(target, sources, info)


def copy_records(target: Tensor, source: Tensor, records: int) -> None:
    """Copy `records` records as integers: float arithmetic may alter the bits of an index."""
    target, source = target.reinterpret_cast(asc.int32), source.reinterpret_cast(asc.int32)
    asc.adds(target, source, 0, RECORD_SIZE * records)


def set_top_records(ub: TopKBuffers, top: Tensor) -> None:
    copy_records(ub.best, top, ub.k)


def merge_top_records(ub: TopKBuffers, top: Tensor) -> None:
    """Merge `top` into `ub.best`, which goes first because its lower indices must win ties."""
    merged = ub.pong if top is ub.ping else ub.ping
    merge_four_lists(merged, [ub.best, top], [ub.k, ub.k])
    set_top_records(ub, merged)


def store_candidates(ub: TopKBuffers, target: asc.GlobalTensor) -> None:
    out_tile = ub.out_queue.alloc_tensor(asc.float32)
    copy_records(out_tile, ub.best, ub.k)
    store_tile(ub, target, out_tile, RECORD_SIZE * ub.k)


def merge_candidates(ub: TopKBuffers, source: asc.GlobalTensor) -> None:
    parts = ub.tiling.parts
    burst = asc.DataCopyExtParams(1, parts * ub.k * RECORD_SIZE * 4, 0, 0, 0)
    in_tile = ub.in_queue.alloc_tensor(asc.float32)
    asc.data_copy_pad(in_tile, source, burst, asc.DataCopyPadExtParams(asc.float32, False, 0, 0, 0))
    ub.in_queue.enque(in_tile)
    in_tile = ub.in_queue.deque(asc.float32)
    set_top_records(ub, merge_lists(ub, in_tile, parts, ub.k))
    ub.in_queue.free_tensor(in_tile)


def store_results(ub: TopKBuffers, values: asc.GlobalTensor, indices: asc.GlobalTensor) -> None:
    """Store the top k records as probabilities in `values`, and their indices in `indices`."""
    peak, inverse_total, *_ = ub.stats
    k, work, top_layout = ub.k, ub.work, Rows(ub.tiling._replace(width=ub.k))
    gather_params = asc.GatherMaskParams(1, 1, 8, 8)
    asc.gather_mask(work, ub.best, SCORES, True, RECORD_SIZE * k, gather_params)
    top_layout.apply_statistic(asc.sub, work, peak, ub.scratch)
    asc.exp(work, work, k)
    top_layout.apply_statistic(asc.mul, work, inverse_total, ub.scratch)
    copy_out(ub, values, work, top_layout, 1, k)
    out_tile = ub.out_queue.alloc_tensor(asc.int32)
    asc.gather_mask(
        out_tile, ub.best.reinterpret_cast(asc.int32), INDICES, True, RECORD_SIZE * k, gather_params
    )
    store_tile(ub, indices, out_tile, k)


def store_tile(ub: Buffers, target: asc.GlobalTensor, out_tile: Tensor, count: int) -> None:
    """Store `count` elements of `out_tile`, from the output queue, without conversion."""
    ub.out_queue.enque(out_tile)
    out_tile = ub.out_queue.deque(target.dtype)
    burst = asc.DataCopyExtParams(1, count * target.dtype.sizeof(), 0, 0, 0)
    asc.data_copy_pad(target, out_tile, burst)
    ub.out_queue.free_tensor(out_tile)
