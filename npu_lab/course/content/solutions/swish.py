"""Swish from an empty body: any shape, every core, two buffers, and float32 inside."""

import numpy as np

import npu_lab as lab
import npu_lab.asc as asc
from npu_lab.helpers import copy_in, copy_out

# The lesson's stub, filled in.


@asc.jit
def swish_kernel(x, y, beta: float, total: int, share: int, tile: int):
    x_gm, y_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    y_gm.set_global_buffer(y)
    pipe = asc.TPipe()
    in_queue, out_queue = asc.TQue(asc.TPosition.VECIN, 1), asc.TQue(asc.TPosition.VECOUT, 1)
    wide_buf, gate_buf = asc.TBuf(asc.TPosition.VECCALC), asc.TBuf(asc.TPosition.VECCALC)
    pipe.init_buffer(in_queue, 2, tile * x.dtype.sizeof())
    pipe.init_buffer(out_queue, 2, tile * x.dtype.sizeof())
    pipe.init_buffer(wide_buf, tile * 4)
    pipe.init_buffer(gate_buf, tile * 4)
    wide, gate = wide_buf.get(asc.float32), gate_buf.get(asc.float32)

    first = asc.get_block_idx() * share
    stop = first + share if first + share < total else total
    for start in range(first, stop, tile):
        count = tile if stop - start > tile else stop - start
        copy_in(in_queue, x_gm[start:], count)
        x_local, y_local = in_queue.deque(x.dtype), out_queue.alloc_tensor(x.dtype)
        asc.cast(wide, x_local, asc.RoundMode.CAST_NONE, count)
        in_queue.free_tensor(x_local)
        asc.muls(gate, wide, beta * -1.0, count)
        asc.exp(gate, gate, count)
        asc.adds(gate, gate, 1.0, count)
        asc.div(wide, wide, gate, count)
        asc.cast(y_local, wide, asc.RoundMode.CAST_RINT, count)
        out_queue.enque(y_local)
        copy_out(out_queue, y_gm[start:], count)


def swish(x, beta):
    chip, y = lab.current_device().chip, np.empty(x.shape, x.dtype)
    tile = chip.safe_ub_bytes // (4 * 2 + 2 * 4) // 16 * 16  # four float16 buffers, two float32
    share = asc.ceildiv(x.size, chip.cores)
    cores = asc.ceildiv(x.size, share)  # so that no share is empty
    swish_kernel[cores](np.ascontiguousarray(x), y, beta, x.size, share, tile)
    return y
