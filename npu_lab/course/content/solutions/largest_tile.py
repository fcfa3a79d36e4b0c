"""Exp with the largest tile that is safe on the current chip."""

import numpy as np

import npu_lab as lab
import npu_lab.asc as asc


@asc.jit
def exp_kernel(x: asc.GlobalAddress, y: asc.GlobalAddress, total: int, tile: int):
    x_gm, y_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    y_gm.set_global_buffer(y)
    pipe = asc.TPipe()
    in_queue, out_queue = asc.TQue(asc.TPosition.VECIN, 1), asc.TQue(asc.TPosition.VECOUT, 1)
    pipe.init_buffer(in_queue, 1, tile * x.dtype.sizeof())
    pipe.init_buffer(out_queue, 1, tile * x.dtype.sizeof())

    for start in range(0, total, tile):
        remaining = total - start
        count = tile if remaining > tile else remaining

        x_local = in_queue.alloc_tensor(x.dtype)
        asc.data_copy(x_local, x_gm[start:], count)
        in_queue.enque(x_local)

        x_local = in_queue.deque(x.dtype)
        y_local = out_queue.alloc_tensor(x.dtype)
        asc.exp(y_local, x_local, count)
        out_queue.enque(y_local)
        in_queue.free_tensor(x_local)

        y_local = out_queue.deque(x.dtype)
        asc.data_copy(y_gm[start:], y_local, count)
        out_queue.free_tensor(y_local)


# The lesson's stub, filled in.


def exp_largest_tile(x):
    buffer_bytes = lab.current_device().chip.safe_ub_bytes // 2  # one input, one output
    tile = buffer_bytes // x.itemsize // 64 * 64
    y = np.empty_like(x)
    exp_kernel[1](x, y, x.size, tile)
    return y
