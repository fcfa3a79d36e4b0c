"""A sum of squares over many cores, which add their totals into one zeroed element."""

import numpy as np

import npu_lab.asc as asc
from npu_lab.helpers import load, store

# The lesson's stub, filled in.


@asc.jit
def squares_kernel(x, y, size: int, share: int):
    first = asc.get_block_idx() * share
    count = share if size - first > share else size - first
    x_gm, y_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x + first)
    y_gm.set_global_buffer(y)
    pipe = asc.TPipe()
    in_queue, out_queue = asc.TQue(asc.TPosition.VECIN, 1), asc.TQue(asc.TPosition.VECOUT, 1)
    pipe.init_buffer(in_queue, 1, share * 4)
    pipe.init_buffer(out_queue, 1, 32)
    part, total = load(in_queue, x_gm, count), out_queue.alloc_tensor(asc.float32)
    asc.mul(part, part, part, count)
    asc.reduce_sum(total, part, total, count)
    in_queue.free_tensor(part)
    asc.set_atomic_add(asc.float32)
    store(out_queue, y_gm, total, 1)
    asc.set_atomic_none()


def sum_of_squares(x):
    y = np.zeros(1, np.float32)  # nothing on the chip clears it
    share = asc.ceildiv(x.size, 40)
    squares_kernel[asc.ceildiv(x.size, share)](x, y, x.size, share)
    return y
