"""Each row over the sum of its magnitudes, with its two faults repaired."""

import numpy as np

import npu_lab.asc as asc
from npu_lab.helpers import load, store, sum_of


@asc.jit
def ward_kernel(x, y, cols: int, tile: int, patient: asc.ConstExpr[object]):
    x_gm, y_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x + asc.get_block_idx() * cols)
    y_gm.set_global_buffer(y + asc.get_block_idx() * cols)
    pipe = asc.TPipe()
    in_queue, out_queue = asc.TQue(asc.TPosition.VECIN, 1), asc.TQue(asc.TPosition.VECOUT, 1)
    wide_buf = asc.TBuf(asc.TPosition.VECCALC)
    pipe.init_buffer(in_queue, 2, tile * x.dtype.sizeof())
    pipe.init_buffer(out_queue, 2, tile * x.dtype.sizeof())
    pipe.init_buffer(wide_buf, tile * 4)
    patient(y_gm, x_gm, in_queue, out_queue, wide_buf.get(asc.float32), cols, tile)


def ward(x, patient, tile=1024):
    y = np.zeros_like(x)
    ward_kernel[len(x)](x, y, x.shape[1], tile, patient)
    return y


# The lesson's stub, filled in.


@asc.jit
def shares_row(y_gm, x_gm, in_queue, out_queue, wide, cols, tile):
    total = asc.number(0.0, asc.float32)
    for start in range(0, cols, tile):
        x_local = load(in_queue, x_gm[start:], tile)
        asc.abs(x_local, x_local, tile)
        total += sum_of(wide, x_local, tile)  # every tile counts, not just the last
        in_queue.free_tensor(x_local)

    for start in range(0, cols, tile):
        x_local = load(in_queue, x_gm[start:], tile)  # this tile, not the first again
        y_local = out_queue.alloc_tensor(x_gm.dtype)
        asc.muls(y_local, x_local, 1.0 / total, tile)
        in_queue.free_tensor(x_local)
        store(out_queue, y_gm[start:], y_local, tile)


def shares(x):
    return ward(x, shares_row)
