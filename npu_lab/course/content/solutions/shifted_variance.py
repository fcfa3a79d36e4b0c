"""A one-pass variance about the row's first value, with the running totals kept on V."""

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
def shifted(x_gm, in_queue, scratch, cols, tile):
    stat = scratch.get(asc.float32)
    sums, squares = stat[512:], stat[512 + tile :]
    asc.duplicate(sums, 0.0, tile)
    asc.duplicate(squares, 0.0, tile)
    origin = x_gm.get_value(0)
    for start in range(0, cols, tile):
        count = tile if cols - start > tile else cols - start
        x_local = load(in_queue, x_gm[start:], count)
        asc.adds(x_local, x_local, origin * -1.0, count)
        asc.add(sums, x_local, sums, count)
        asc.mul_add_dst(squares, x_local, x_local, count)
        in_queue.free_tensor(x_local)
    gap = sum_of(stat, sums, tile) / cols
    variance = sum_of(stat, squares, tile) / cols - gap * gap
    return origin + gap, scale_for(stat, variance)


def shifted_variance(x, tile=1024):
    return streamed(x, shifted, tile)
