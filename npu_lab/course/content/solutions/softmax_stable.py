"""A stable Softmax: one row at a time, in float32, with the rows dealt out over the cores."""

import numpy as np

import npu_lab.asc as asc
from npu_lab.helpers import load, store


@asc.jit
def rows_kernel(x, y, rows: int, cols: int, formula: asc.ConstExpr[object]):
    x_gm, y_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    y_gm.set_global_buffer(y)
    pipe = asc.TPipe()
    in_queue, out_queue = asc.TQue(asc.TPosition.VECIN, 1), asc.TQue(asc.TPosition.VECOUT, 1)
    stat_buf, wide_buf = asc.TBuf(asc.TPosition.VECCALC), asc.TBuf(asc.TPosition.VECCALC)
    pipe.init_buffer(in_queue, 2, cols * x.dtype.sizeof())
    pipe.init_buffer(out_queue, 2, cols * x.dtype.sizeof())
    pipe.init_buffer(stat_buf, 1024)
    pipe.init_buffer(wide_buf, cols * 4)

    for row in range(asc.get_block_idx(), rows, asc.get_block_num()):
        x_local = load(in_queue, x_gm[row * cols :], cols)
        y_local = out_queue.alloc_tensor(x.dtype)
        formula(y_local, x_local, stat_buf, wide_buf, cols)
        in_queue.free_tensor(x_local)
        store(out_queue, y_gm[row * cols :], y_local, cols)


def by_rows(x, formula, cores=40):
    y = np.empty_like(x)
    rows_kernel[min(len(x), cores)](x, y, *x.shape, formula)
    return y


@asc.jit
def naive(y_local, x_local, stat_buf, wide_buf, cols):
    stat = stat_buf.get(x_local.dtype)
    asc.exp(y_local, x_local, cols)
    asc.reduce_sum(stat, y_local, stat, cols)
    asc.muls(y_local, y_local, 1.0 / stat.get_value(0).cast(asc.float32), cols)


@asc.jit
def stable(y_local, x_local, stat_buf, wide_buf, cols):
    stat = stat_buf.get(x_local.dtype)
    asc.reduce_max(stat, x_local, stat, cols)
    asc.adds(y_local, x_local, stat.get_value(0).cast(asc.float32) * -1.0, cols)
    naive(y_local, y_local, stat_buf, wide_buf, cols)


# The lesson's stub, filled in.


@asc.jit
def careful(y_local, x_local, stat_buf, wide_buf, cols):
    if x_local.dtype == asc.float32:
        stable(y_local, x_local, stat_buf, wide_buf, cols)
    else:  # float16 is too coarse for the exponents and for the sum
        wide = wide_buf.get(asc.float32)
        asc.cast(wide, x_local, asc.RoundMode.CAST_NONE, cols)
        stable(wide, wide, stat_buf, wide_buf, cols)
        asc.cast(y_local, wide, asc.RoundMode.CAST_RINT, cols)


def softmax(x):
    return by_rows(x, careful)
