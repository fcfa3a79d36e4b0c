"""np.diff, with the shift done by the load."""

import numpy as np

import npu_lab.asc as asc


@asc.jit
def load(x_local, source, count):
    params = asc.DataCopyExtParams(block_count=1, block_len=count * x_local.dtype.sizeof())
    asc.data_copy_pad(x_local, source, params, asc.DataCopyPadExtParams(x_local.dtype))


@asc.jit
def store(target, y_local, count):
    params = asc.DataCopyExtParams(block_count=1, block_len=count * y_local.dtype.sizeof())
    asc.data_copy_pad(target, y_local, params)


# The lesson's stub, filled in.


@asc.jit
def differences_kernel(x: asc.GlobalAddress, y: asc.GlobalAddress, total: int, tile: int):
    x_gm, y_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    y_gm.set_global_buffer(y)
    pipe = asc.TPipe()
    left_queue, right_queue = asc.TQue(asc.TPosition.VECIN, 1), asc.TQue(asc.TPosition.VECIN, 1)
    out_queue = asc.TQue(asc.TPosition.VECOUT, 1)
    pipe.init_buffer(left_queue, 1, tile * x.dtype.sizeof())
    pipe.init_buffer(right_queue, 1, tile * x.dtype.sizeof())
    pipe.init_buffer(out_queue, 1, tile * x.dtype.sizeof())

    for start in range(0, total, tile):
        remaining = total - start
        count = tile if remaining > tile else remaining
        left, right = left_queue.alloc_tensor(x.dtype), right_queue.alloc_tensor(x.dtype)
        load(left, x_gm[start:], count)
        load(right, x_gm[start + 1 :], count)
        left_queue.enque(left)
        right_queue.enque(right)
        left, right = left_queue.deque(x.dtype), right_queue.deque(x.dtype)
        y_local = out_queue.alloc_tensor(x.dtype)
        asc.sub(y_local, right, left, count)
        out_queue.enque(y_local)
        left_queue.free_tensor(left)
        right_queue.free_tensor(right)
        y_local = out_queue.deque(x.dtype)
        store(y_gm[start:], y_local, count)
        out_queue.free_tensor(y_local)


def differences(x, tile=4096):
    y = np.empty(x.size - 1, x.dtype)
    differences_kernel[1](x, y, y.size, tile)
    return y
