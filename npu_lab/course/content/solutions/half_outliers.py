"""Standardising float16 rows whose squares need the range of float32."""

import numpy as np

import npu_lab.asc as asc
from npu_lab.helpers import in_gm, load, scale_for, store, sum_of


@asc.jit
def streamed_kernel(x, y, cols: int, tile: int, statistics: asc.ConstExpr[object]):
    first = asc.get_block_idx() * cols  # a block for each row
    x_gm, y_gm, pipe = in_gm(x + first), in_gm(y + first), asc.TPipe()
    in_queue, out_queue = asc.TQue(asc.TPosition.VECIN, 1), asc.TQue(asc.TPosition.VECOUT, 1)
    scratch = asc.TBuf(asc.TPosition.VECCALC)
    pipe.init_buffer(in_queue, 2, tile * x.dtype.sizeof())
    pipe.init_buffer(out_queue, 2, tile * x.dtype.sizeof())
    pipe.init_buffer(scratch, (512 + 2 * tile) * 4)

    shift, scale = statistics(x_gm, in_queue, scratch, cols, tile)
    for start in range(0, cols, tile):
        count = tile if cols - start > tile else cols - start
        x_local, y_local = load(in_queue, x_gm[start:], count), out_queue.alloc_tensor(x.dtype)
        asc.adds(y_local, x_local, shift * -1.0, count)
        in_queue.free_tensor(x_local)
        asc.muls(y_local, y_local, scale, count)
        store(out_queue, y_gm[start:], y_local, count)


def streamed(x, statistics, tile=256):
    y = np.empty_like(x)
    streamed_kernel[len(x)](x, y, x.shape[1], tile, statistics)
    return y


# The lesson's stub, filled in.


@asc.jit
def widened(x_gm, in_queue, scratch, cols, tile):
    stat = scratch.get(asc.float32)
    wide = stat[512:]
    total, squares = asc.number(0.0, asc.float32), asc.number(0.0, asc.float32)
    for start in range(0, cols, tile):
        count = tile if cols - start > tile else cols - start
        x_local = load(in_queue, x_gm[start:], count)
        asc.cast(wide, x_local, asc.RoundMode.CAST_NONE, count)
        total += sum_of(stat, wide, count)
        asc.mul(wide, wide, wide, count)
        squares += sum_of(stat, wide, count)
        in_queue.free_tensor(x_local)
    mean = total / cols
    return mean, scale_for(stat, squares / cols - mean * mean)


def half_outliers(x):
    return streamed(x, widened, tile=4096)
