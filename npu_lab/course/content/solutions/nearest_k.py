"""The k smallest values of each row, as the k largest of its negation."""

import numpy as np

import npu_lab.asc as asc
from npu_lab.helpers import buffer, double_buffered, in_gm, load, store


def count_up(pipe, count):  # count is a power of two
    table = buffer(pipe, count, asc.int32)
    for lanes in range(8, 0, -1):  # 7 7 7 7 7 7 7 7, then 6 6 6 6 6 6 6 7, and so on
        asc.duplicate(table, lanes - 1, lanes)
    done = 8
    while done < count:
        asc.adds(table[done:], table, done, done)
        done *= 2
    return table


class Shortlist:
    def __init__(self, pipe, k, tile):  # a tile is at least 2 * k
        self.k, self.tile = k, tile
        self.lanes, self.ids = count_up(pipe, tile), buffer(pipe, tile, asc.int32)
        self.best, self.fresh, self.spare = (buffer(pipe, 2 * tile) for _ in range(3))
        asc.duplicate(self.best, -np.inf, 2 * k)

    def offer(self, scores, start):  # a whole tile, whose first index is `start`
        asc.adds(self.ids, self.lanes, start, self.tile)
        ids = self.ids.reinterpret_cast(asc.uint32)
        asc.sort(self.fresh, scores, ids, self.spare, self.tile // 32, is_full_sort=True)
        lists = asc.MrgSortSrcList(asc.float32, self.best, self.fresh, self.best, self.best)
        first_two = asc.MrgSort4Info([self.k, self.k, 0, 0], valid_bit=0b11)
        asc.mrg_sort(self.spare, lists, first_two)  # the earlier list wins a tie
        asc.data_copy(self.best, self.spare, (2 * self.k + 7) // 8 * 8)

    def scores_to(self, target):
        asc.gather_mask(target, self.best, 1, True, 2 * self.k, asc.GatherMaskParams())

    def indices_to(self, target):
        words = self.best.reinterpret_cast(asc.int32)
        asc.gather_mask(target, words, 2, True, 2 * self.k, asc.GatherMaskParams())


# The lesson's stub, filled in.


@asc.jit
def nearest_kernel(x, top, ids, cols: int, k: asc.ConstExpr[int], tile: asc.ConstExpr[int]):
    row, pipe = asc.get_block_idx(), asc.TPipe()
    in_queue = double_buffered(pipe, asc.TPosition.VECIN, tile)
    out_queue = double_buffered(pipe, asc.TPosition.VECOUT, k)
    shortlist, scores = Shortlist(pipe, k, tile), buffer(pipe, tile)
    for start in range(0, cols, tile):
        count = tile if cols - start > tile else cols - start
        x_local = load(in_queue, in_gm(x + row * cols + start), count)
        asc.duplicate(scores, -np.inf, tile)
        asc.muls(scores, x_local, -1.0, count)
        in_queue.free_tensor(x_local)
        shortlist.offer(scores, start)
    values, indices = out_queue.alloc_tensor(asc.float32), out_queue.alloc_tensor(asc.float32)
    shortlist.scores_to(values)
    asc.muls(values, values, -1.0, k)
    whole = buffer(pipe, k, asc.int32)
    shortlist.indices_to(whole)
    asc.cast(indices, whole, asc.RoundMode.CAST_NONE, k)
    store(out_queue, in_gm(top + row * k), values, k)
    store(out_queue, in_gm(ids + row * k), indices, k)


def nearest_k(x, k):
    top, ids = np.empty((len(x), k), np.float32), np.empty((len(x), k), np.float32)
    nearest_kernel[len(x)](x, top, ids, x.shape[1], k, 1024)
    return top, ids
