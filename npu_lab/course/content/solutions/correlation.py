"""The correlation of two rows, from five sums that share one pass."""

import numpy as np

import npu_lab.asc as asc
from npu_lab.helpers import in_gm, load, scale_for, store, sum_of


@asc.jit
def pair_kernel(a, b, y, cols: int, tile: int):
    row, pipe = asc.get_block_idx(), asc.TPipe()
    a_gm, b_gm = in_gm(a + row * cols), in_gm(b + row * cols)
    in_queue, out_queue = asc.TQue(asc.TPosition.VECIN, 1), asc.TQue(asc.TPosition.VECOUT, 1)
    stat_buf, spare_buf = asc.TBuf(asc.TPosition.VECCALC), asc.TBuf(asc.TPosition.VECCALC)
    pipe.init_buffer(in_queue, 2, tile * 4)  # a tile of each row
    pipe.init_buffer(out_queue, 1, 32)
    pipe.init_buffer(stat_buf, 2048)
    pipe.init_buffer(spare_buf, tile * 4)

    stat, spare = stat_buf.get(asc.float32), spare_buf.get(asc.float32)
    y_local = out_queue.alloc_tensor(asc.float32)
    asc.duplicate(y_local, correlate(a_gm, b_gm, in_queue, stat, spare, cols, tile), 1)
    store(out_queue, in_gm(y + row), y_local, 1)


# The lesson's stub, filled in.


@asc.jit
def correlate(a_gm, b_gm, in_queue, stat, spare, cols, tile):
    sum_a, sum_b = asc.number(0.0, asc.float32), asc.number(0.0, asc.float32)
    sum_aa, sum_bb = asc.number(0.0, asc.float32), asc.number(0.0, asc.float32)
    sum_ab = asc.number(0.0, asc.float32)
    for start in range(0, cols, tile):
        count = tile if cols - start > tile else cols - start
        a, b = load(in_queue, a_gm[start:], count), load(in_queue, b_gm[start:], count)
        sum_a += sum_of(stat, a, count)
        sum_b += sum_of(stat, b, count)
        asc.mul(spare, a, b, count)
        sum_ab += sum_of(stat, spare, count)
        asc.mul(spare, a, a, count)
        sum_aa += sum_of(stat, spare, count)
        asc.mul(spare, b, b, count)
        sum_bb += sum_of(stat, spare, count)
        in_queue.free_tensor(a)
        in_queue.free_tensor(b)
    mean_a, mean_b = sum_a / cols, sum_b / cols
    scale_a = scale_for(stat, sum_aa / cols - mean_a * mean_a)
    scale_b = scale_for(stat, sum_bb / cols - mean_b * mean_b)
    return (sum_ab / cols - mean_a * mean_b) * scale_a * scale_b


def correlation(a, b):
    y = np.empty(len(a), np.float32)
    pair_kernel[len(a)](a, b, y, a.shape[1], 4096)
    return y
