"""Rows mapped onto 0 to 1, with both extremes found in one pass."""

import numpy as np

import npu_lab.asc as asc
from npu_lab.helpers import in_gm, load, store

EPS = 1e-5


@asc.jit
def streamed_kernel(x, y, cols: int, tile: int, statistics: asc.ConstExpr[object]):
    first = asc.get_block_idx() * cols  # a block for each row
    x_gm, y_gm, pipe = in_gm(x + first), in_gm(y + first), asc.TPipe()
    in_queue, out_queue = asc.TQue(asc.TPosition.VECIN, 1), asc.TQue(asc.TPosition.VECOUT, 1)
    stat_buf = asc.TBuf(asc.TPosition.VECCALC)
    pipe.init_buffer(in_queue, 2, tile * 4)
    pipe.init_buffer(out_queue, 2, tile * 4)
    pipe.init_buffer(stat_buf, 2048)

    shift, scale = statistics(x_gm, in_queue, stat_buf.get(asc.float32), cols, tile)
    for start in range(0, cols, tile):
        count = tile if cols - start > tile else cols - start
        x_local, y_local = load(in_queue, x_gm[start:], count), out_queue.alloc_tensor(asc.float32)
        asc.adds(y_local, x_local, shift * -1.0, count)
        in_queue.free_tensor(x_local)
        asc.muls(y_local, y_local, scale, count)
        store(out_queue, y_gm[start:], y_local, count)


def streamed(x, statistics, tile=128):
    y = np.empty_like(x)
    streamed_kernel[len(x)](x, y, x.shape[1], tile, statistics)
    return y


# The lesson's stub, filled in.


@asc.jit
def extremes(x_gm, in_queue, stat, cols, tile):
    low, high = asc.number(np.inf, asc.float32), asc.number(-np.inf, asc.float32)
    for start in range(0, cols, tile):
        count = tile if cols - start > tile else cols - start
        x_local = load(in_queue, x_gm[start:], count)
        asc.reduce_min(stat, x_local, stat, count)
        low = stat.get_value(0) if stat.get_value(0) < low else low
        asc.reduce_max(stat, x_local, stat, count)
        high = stat.get_value(0) if stat.get_value(0) > high else high
        in_queue.free_tensor(x_local)
    return low, 1.0 / (high - low + EPS)


def min_max_rows(x):
    return streamed(x, extremes, tile=4096)
