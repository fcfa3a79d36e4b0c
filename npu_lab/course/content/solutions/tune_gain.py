"""Each row times a vector: the vector is loaded once, and the three pipes overlap."""

import numpy as np

import npu_lab.asc as asc
from npu_lab.helpers import in_gm, load, store

# The lesson's stub, filled in.


@asc.jit
def gain_kernel(x, gain, y, rows: int, cols: int):
    x_gm, y_gm, pipe = in_gm(x), in_gm(y), asc.TPipe()
    in_queue, out_queue = asc.TQue(asc.TPosition.VECIN, 1), asc.TQue(asc.TPosition.VECOUT, 1)
    gain_queue = asc.TQue(asc.TPosition.VECIN, 1)
    pipe.init_buffer(in_queue, 2, cols * 4)
    pipe.init_buffer(out_queue, 2, cols * 4)
    pipe.init_buffer(gain_queue, 1, cols * 4)
    gain_local = load(gain_queue, in_gm(gain), cols)
    for row in range(asc.get_block_idx(), rows, asc.get_block_num()):
        x_local = load(in_queue, x_gm[row * cols :], cols)
        y_local = out_queue.alloc_tensor(asc.float32)
        asc.mul(y_local, x_local, gain_local, cols)
        in_queue.free_tensor(x_local)
        store(out_queue, y_gm[row * cols :], y_local, cols)
    gain_queue.free_tensor(gain_local)


def apply_gain(x, gain):
    y = np.empty_like(x)
    gain_kernel[4](x, gain, y, *x.shape)
    return y
