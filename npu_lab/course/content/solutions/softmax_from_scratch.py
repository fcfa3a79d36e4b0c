"""Softmax with a temperature, from an empty body: the online method, with rows dealt to cores."""

import numpy as np

import npu_lab as lab
import npu_lab.asc as asc
from npu_lab.helpers import in_gm, load, store

# The lesson's stub, filled in.


def powers(result, scores, top, temperature, count):
    asc.adds(result, scores, top * -1.0, count)  # subtract first, while that is exact
    asc.muls(result, result, 1.0 / temperature, count)
    asc.exp(result, result, count)


@asc.jit
def softmax_kernel(x, y, temperature: float, rows: int, cols: int, tile: int):
    pipe, stat_buf = asc.TPipe(), asc.TBuf(asc.TPosition.VECCALC)
    in_queue, out_queue = asc.TQue(asc.TPosition.VECIN, 1), asc.TQue(asc.TPosition.VECOUT, 1)
    pipe.init_buffer(in_queue, 2, tile * 4)
    pipe.init_buffer(out_queue, 2, tile * 4)
    pipe.init_buffer(stat_buf, 2048)
    stat = stat_buf.get(asc.float32)

    for row in range(asc.get_block_idx(), rows, asc.get_block_num()):
        x_gm, y_gm = in_gm(x + row * cols), in_gm(y + row * cols)
        top, total = asc.number(-1e30, asc.float32), asc.number(0.0, asc.float32)
        for start in range(0, cols, tile):
            count = tile if cols - start > tile else cols - start
            x_local = load(in_queue, x_gm[start:], count)
            asc.reduce_max(stat, x_local, stat, count)
            new_top = stat.get_value(0) if stat.get_value(0) > top else top
            asc.duplicate(stat, top, 1)
            powers(stat, stat, new_top, temperature, 1)
            total *= stat.get_value(0)  # convert the sum so far
            powers(x_local, x_local, new_top, temperature, count)
            asc.reduce_sum(stat, x_local, stat, count)
            in_queue.free_tensor(x_local)
            total += stat.get_value(0)
            top = new_top
        for start in range(0, cols, tile):
            count = tile if cols - start > tile else cols - start
            x_local, y_local = load(in_queue, x_gm[start:], count), out_queue.alloc_tensor(x.dtype)
            powers(y_local, x_local, top, temperature, count)
            in_queue.free_tensor(x_local)
            asc.muls(y_local, y_local, 1.0 / total, count)
            store(out_queue, y_gm[start:], y_local, count)


def softmax(x, temperature):
    chip, y = lab.current_device().chip, np.empty_like(x)
    tile = (chip.safe_ub_bytes - 2048) // (4 * 4) // 8 * 8  # stat, and four float32 buffers
    softmax_kernel[min(len(x), chip.cores)](x, y, temperature, *x.shape, tile)
    return y
