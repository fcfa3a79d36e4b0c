"""Softplus of float16 rows, with its three faults repaired."""

import numpy as np

import npu_lab.asc as asc
from npu_lab.helpers import load, store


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
def softplus_row(y_gm, x_gm, in_queue, out_queue, wide, cols, tile):
    for start in range(0, cols, tile):
        x_local, y_local = load(in_queue, x_gm[start:], tile), out_queue.alloc_tensor(x_gm.dtype)
        asc.cast(wide, x_local, asc.RoundMode.CAST_NONE, tile)  # a count is in elements
        in_queue.free_tensor(x_local)  # or the third tile finds no buffer
        asc.exp(wide, wide, tile)
        asc.adds(wide, wide, 1.0, tile)
        asc.ln(wide, wide, tile)
        asc.cast(y_local, wide, asc.RoundMode.CAST_RINT, tile)  # only cast converts
        store(out_queue, y_gm[start:], y_local, tile)


def softplus(x):
    return ward(x, softplus_row)
