"""Sigmoid, stored in float16 and computed in float32."""

import numpy as np

import npu_lab as lab
import npu_lab.asc as asc
from npu_lab.helpers import copy_in, copy_out


@asc.jit
def map_kernel(x, y, total, share, tile, formula: asc.ConstExpr[object]):
    x_gm, y_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    y_gm.set_global_buffer(y)
    pipe = asc.TPipe()
    in_queue, out_queue = asc.TQue(asc.TPosition.VECIN, 1), asc.TQue(asc.TPosition.VECOUT, 1)
    a_buf, b_buf = asc.TBuf(asc.TPosition.VECCALC), asc.TBuf(asc.TPosition.VECCALC)
    pipe.init_buffer(in_queue, 2, tile * x.dtype.sizeof())
    pipe.init_buffer(out_queue, 2, tile * x.dtype.sizeof())
    pipe.init_buffer(a_buf, tile * 4)
    pipe.init_buffer(b_buf, tile * 4)

    first = asc.get_block_idx() * share
    stop = first + share if first + share < total else total
    for start in range(first, stop, tile):
        remaining = stop - start
        count = tile if remaining > tile else remaining
        copy_in(in_queue, x_gm[start:], count)
        x_local, y_local = in_queue.deque(x.dtype), out_queue.alloc_tensor(x.dtype)
        formula(y_local, x_local, a_buf.get(asc.float32), b_buf.get(asc.float32), count)
        out_queue.enque(y_local)
        in_queue.free_tensor(x_local)
        copy_out(out_queue, y_gm[start:], count)


def apply(x, formula, tile=4096, cores=1):
    y = np.empty_like(x)
    map_kernel[cores](x, y, x.size, asc.ceildiv(x.size, cores), tile, formula)
    return y


# The lesson's stub, filled in.


@asc.jit
def sigmoid_formula(y_local, x_local, a, b, count):
    asc.cast(a, x_local, asc.RoundMode.CAST_NONE, count)
    asc.muls(a, a, -1.0, count)
    asc.exp(a, a, count)
    asc.adds(a, a, 1.0, count)
    asc.duplicate(b, 1.0, count)
    asc.div(a, b, a, count)
    asc.cast(y_local, a, asc.RoundMode.CAST_RINT, count)


def sigmoid(x):
    chip = lab.current_device().chip
    tile = chip.safe_ub_bytes // (4 * 2 + 2 * 4)  # four float16 buffers and two float32 ones
    tile, cores = tile // 16 * 16, min(chip.cores, asc.ceildiv(x.size, 16))
    return apply(x, sigmoid_formula, tile, cores)
