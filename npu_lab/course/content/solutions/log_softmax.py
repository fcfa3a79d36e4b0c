"""LogSoftmax, a row at a time: x - max - ln(sum(exp(x - max)))."""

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


# The lesson's stub, filled in.


@asc.jit
def log_row(y_local, x_local, stat_buf, wide_buf, cols):
    stat, wide = stat_buf.get(asc.float32), wide_buf.get(asc.float32)
    asc.reduce_max(stat, x_local, stat, cols)
    asc.adds(y_local, x_local, stat.get_value(0) * -1.0, cols)
    asc.exp(wide, y_local, cols)  # only for the sum
    asc.reduce_sum(stat, wide, stat, cols)
    asc.ln(stat, stat, 1)
    asc.adds(y_local, y_local, stat.get_value(0) * -1.0, cols)


def log_softmax(x):
    return by_rows(x, log_row)
