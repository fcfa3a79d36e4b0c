"""Rows scaled to length 1: one pass for the sum of squares, and one to scale."""

import numpy as np

import npu_lab.asc as asc
from npu_lab.helpers import load, store


@asc.jit
def long_kernel(x, y, cols: int, tile: int, lowest: float, method: asc.ConstExpr[object]):
    x_gm, y_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x + asc.get_block_idx() * cols)  # this core's row
    y_gm.set_global_buffer(y + asc.get_block_idx() * cols)
    pipe = asc.TPipe()
    in_queue, out_queue = asc.TQue(asc.TPosition.VECIN, 1), asc.TQue(asc.TPosition.VECOUT, 1)
    stat_buf = asc.TBuf(asc.TPosition.VECCALC)
    pipe.init_buffer(in_queue, 2, tile * 4)
    pipe.init_buffer(out_queue, 2, tile * 4)
    pipe.init_buffer(stat_buf, 2048)
    method(y_gm, x_gm, in_queue, out_queue, stat_buf.get(asc.float32), cols, tile, lowest)


def streamed(x, method, tile=4096, lowest=-np.inf):
    y = np.empty_like(x)
    long_kernel[len(x)](x, y, x.shape[1], tile, lowest, method)
    return y


# The lesson's stub, filled in.


@asc.jit
def to_unit_length(y_gm, x_gm, in_queue, out_queue, stat, cols, tile, lowest):
    total = asc.number(0.0, asc.float32)
    for start in range(0, cols, tile):
        count = tile if cols - start > tile else cols - start
        x_local = load(in_queue, x_gm[start:], count)
        asc.mul(x_local, x_local, x_local, count)
        asc.reduce_sum(stat, x_local, stat, count)
        in_queue.free_tensor(x_local)
        total += stat.get_value(0)
    asc.duplicate(stat, total, 1)
    asc.sqrt(stat, stat, 1)
    scale = 1.0 / stat.get_value(0)
    for start in range(0, cols, tile):
        count = tile if cols - start > tile else cols - start
        x_local, y_local = load(in_queue, x_gm[start:], count), out_queue.alloc_tensor(asc.float32)
        asc.muls(y_local, x_local, scale, count)
        in_queue.free_tensor(x_local)
        store(out_queue, y_gm[start:], y_local, count)


def unit_rows(x):
    return streamed(x, to_unit_length)
