"""exp(-x²) on one tile."""

import numpy as np

import npu_lab.asc as asc

# The lesson's stub, filled in.


@asc.jit
def bell_kernel(x: asc.GlobalAddress, y: asc.GlobalAddress, count: int):
    x_gm, y_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    y_gm.set_global_buffer(y)
    pipe = asc.TPipe()
    in_queue, out_queue = asc.TQue(asc.TPosition.VECIN, 1), asc.TQue(asc.TPosition.VECOUT, 1)
    pipe.init_buffer(in_queue, 1, count * x.dtype.sizeof())
    pipe.init_buffer(out_queue, 1, count * x.dtype.sizeof())

    x_local = in_queue.alloc_tensor(x.dtype)
    asc.data_copy(x_local, x_gm, count)
    in_queue.enque(x_local)

    x_local = in_queue.deque(x.dtype)
    y_local = out_queue.alloc_tensor(x.dtype)
    asc.mul(y_local, x_local, x_local, count)
    asc.muls(y_local, y_local, -1.0, count)
    asc.exp(y_local, y_local, count)
    out_queue.enque(y_local)
    in_queue.free_tensor(x_local)

    y_local = out_queue.deque(x.dtype)
    asc.data_copy(y_gm, y_local, count)
    out_queue.free_tensor(y_local)


def bell_curve(x):
    y = np.empty_like(x)
    bell_kernel[1](x, y, x.size)
    return y
