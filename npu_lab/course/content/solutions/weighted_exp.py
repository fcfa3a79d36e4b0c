"""w * exp(x) on one core, with every queue double-buffered."""

import numpy as np

import npu_lab as lab
import npu_lab.asc as asc
from npu_lab.helpers import copy_in, copy_out


@asc.jit
def compute_weighted(x_queue, w_queue, out_queue, count, dtype: asc.ConstExpr[asc.DataType]):
    x_local, w_local = x_queue.deque(dtype), w_queue.deque(dtype)
    y_local = out_queue.alloc_tensor(dtype)
    asc.exp(y_local, x_local, count)
    asc.mul(y_local, y_local, w_local, count)
    out_queue.enque(y_local)
    x_queue.free_tensor(x_local)
    w_queue.free_tensor(w_local)


# The lesson's stub, filled in.


@asc.jit
def weighted_kernel(
    x: asc.GlobalAddress, w: asc.GlobalAddress, y: asc.GlobalAddress, total: int, tile: int
):
    x_gm, w_gm, y_gm = asc.GlobalTensor(), asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    w_gm.set_global_buffer(w)
    y_gm.set_global_buffer(y)
    pipe = asc.TPipe()
    x_queue, w_queue = asc.TQue(asc.TPosition.VECIN, 1), asc.TQue(asc.TPosition.VECIN, 1)
    out_queue = asc.TQue(asc.TPosition.VECOUT, 1)
    pipe.init_buffer(x_queue, 2, tile * x.dtype.sizeof())
    pipe.init_buffer(w_queue, 2, tile * x.dtype.sizeof())
    pipe.init_buffer(out_queue, 2, tile * x.dtype.sizeof())

    for start in range(0, total, tile):
        remaining = total - start
        count = tile if remaining > tile else remaining
        copy_in(x_queue, x_gm[start:], count)
        copy_in(w_queue, w_gm[start:], count)
        compute_weighted(x_queue, w_queue, out_queue, count, x.dtype)
        copy_out(out_queue, y_gm[start:], count)


def weighted_exp(x, w):
    buffer_bytes = lab.current_device().chip.safe_ub_bytes // 6  # three queues of two
    tile = buffer_bytes // x.itemsize // 256 * 256
    y = np.empty_like(x)
    weighted_kernel[1](x, w, y, x.size, tile)
    return y
