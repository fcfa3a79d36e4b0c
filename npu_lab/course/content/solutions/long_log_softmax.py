"""LogSoftmax for long rows: online statistics, then two subtractions a tile."""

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


def scalar_exp(stat, value):
    asc.duplicate(stat, value, 1)
    asc.exp(stat, stat, 1)
    return stat.get_value(0)


@asc.jit
def statistics(x_gm, in_queue, stat, cols, tile, lowest):
    top, total = lowest, asc.number(0.0, asc.float32)
    for start in range(0, cols, tile):
        count = tile if cols - start > tile else cols - start
        x_local = load(in_queue, x_gm[start:], count)
        asc.reduce_max(stat, x_local, stat, count)
        new_top = stat.get_value(0) if stat.get_value(0) > top else top
        total *= scalar_exp(stat, top - new_top)  # convert the sum so far
        asc.adds(x_local, x_local, new_top * -1.0, count)
        asc.exp(x_local, x_local, count)
        asc.reduce_sum(stat, x_local, stat, count)
        in_queue.free_tensor(x_local)
        total += stat.get_value(0)
        top = new_top
    return top, total


# The lesson's stub, filled in.


@asc.jit
def online_log(y_gm, x_gm, in_queue, out_queue, stat, cols, tile, lowest):
    top, total = statistics(x_gm, in_queue, stat, cols, tile, lowest)
    asc.duplicate(stat, total, 1)
    asc.ln(stat, stat, 1)
    log_total = stat.get_value(0)
    for start in range(0, cols, tile):
        count = tile if cols - start > tile else cols - start
        x_local, y_local = load(in_queue, x_gm[start:], count), out_queue.alloc_tensor(asc.float32)
        asc.adds(y_local, x_local, top * -1.0, count)
        asc.adds(y_local, y_local, log_total * -1.0, count)
        in_queue.free_tensor(x_local)
        store(out_queue, y_gm[start:], y_local, count)


def long_log_softmax(x):
    return streamed(x, online_log, lowest=float(np.finfo(np.float32).min))
