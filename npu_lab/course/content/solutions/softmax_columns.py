"""Softmax down the columns: each lane is a column, so every step is elementwise."""

import numpy as np

import npu_lab.asc as asc


@asc.jit
def columns_kernel(x, y, rows: int, cols: int):
    first = asc.get_block_idx() * 64
    count = 64 if cols - first > 64 else cols - first
    x_gm, y_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x + first)
    y_gm.set_global_buffer(y + first)
    pipe = asc.TPipe()
    in_queue, out_queue = asc.TQue(asc.TPosition.VECIN, 1), asc.TQue(asc.TPosition.VECOUT, 1)
    stat_buf = asc.TBuf(asc.TPosition.VECCALC)
    pipe.init_buffer(in_queue, 1, rows * 256)
    pipe.init_buffer(out_queue, 1, rows * 256)
    pipe.init_buffer(stat_buf, 512)
    gm_gap, ub_gap = (cols - count) * 4, (64 - count) // 8  # bytes in GM, blocks in UB
    band, out = in_queue.alloc_tensor(asc.float32), out_queue.alloc_tensor(asc.float32)
    params = asc.DataCopyExtParams(rows, count * 4, gm_gap, ub_gap)
    asc.data_copy_pad(band, x_gm, params, asc.DataCopyPadExtParams(asc.float32))
    in_queue.enque(band)
    band, stat = in_queue.deque(asc.float32), stat_buf.get(asc.float32)
    down_the_columns(out, band, stat, stat[64:], rows, count)
    in_queue.free_tensor(band)
    out_queue.enque(out)
    out = out_queue.deque(asc.float32)
    asc.data_copy_pad(y_gm, out, asc.DataCopyExtParams(rows, count * 4, ub_gap, gm_gap))
    out_queue.free_tensor(out)


# The lesson's stub, filled in.


@asc.jit
def down_the_columns(out, band, top, total, rows, count):
    asc.duplicate(top, float("-inf"), count)
    asc.duplicate(total, 0.0, count)
    for r in range(rows):
        asc.max(top, top, band[r * 64 :], count)
    for r in range(rows):
        asc.sub(out[r * 64 :], band[r * 64 :], top, count)
        asc.exp(out[r * 64 :], out[r * 64 :], count)
        asc.add(total, total, out[r * 64 :], count)
    for r in range(rows):
        asc.div(out[r * 64 :], out[r * 64 :], total, count)


def softmax_columns(x):
    y = np.empty_like(x)
    columns_kernel[asc.ceildiv(x.shape[1], 64)](x, y, *x.shape)
    return y
