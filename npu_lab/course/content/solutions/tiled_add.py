"""a + b, a tile at a time, with a queue for each input."""

import numpy as np

import npu_lab.asc as asc

# The lesson's stub, filled in.


@asc.jit
def add_kernel(
    a: asc.GlobalAddress, b: asc.GlobalAddress, y: asc.GlobalAddress, total: int, tile: int
):
    a_gm, b_gm, y_gm = asc.GlobalTensor(), asc.GlobalTensor(), asc.GlobalTensor()
    a_gm.set_global_buffer(a)
    b_gm.set_global_buffer(b)
    y_gm.set_global_buffer(y)
    pipe = asc.TPipe()
    a_queue, b_queue = asc.TQue(asc.TPosition.VECIN, 1), asc.TQue(asc.TPosition.VECIN, 1)
    out_queue = asc.TQue(asc.TPosition.VECOUT, 1)
    pipe.init_buffer(a_queue, 1, tile * a.dtype.sizeof())
    pipe.init_buffer(b_queue, 1, tile * a.dtype.sizeof())
    pipe.init_buffer(out_queue, 1, tile * a.dtype.sizeof())

    for start in range(0, total, tile):
        remaining = total - start
        count = tile if remaining > tile else remaining

        a_local = a_queue.alloc_tensor(a.dtype)
        asc.data_copy(a_local, a_gm[start:], count)
        a_queue.enque(a_local)
        b_local = b_queue.alloc_tensor(a.dtype)
        asc.data_copy(b_local, b_gm[start:], count)
        b_queue.enque(b_local)

        a_local = a_queue.deque(a.dtype)
        b_local = b_queue.deque(a.dtype)
        y_local = out_queue.alloc_tensor(a.dtype)
        asc.add(y_local, a_local, b_local, count)
        out_queue.enque(y_local)
        a_queue.free_tensor(a_local)
        b_queue.free_tensor(b_local)

        y_local = out_queue.deque(a.dtype)
        asc.data_copy(y_gm[start:], y_local, count)
        out_queue.free_tensor(y_local)


def add(a, b, tile=4096):
    y = np.empty_like(a)
    add_kernel[1](a, b, y, a.size, tile)
    return y
