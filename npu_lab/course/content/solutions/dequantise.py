"""From int8 codes and a scale for each row back to float32."""

import numpy as np

import npu_lab.asc as asc
from npu_lab.helpers import buffer, double_buffered, in_gm, load, store

# The lesson's stub, filled in.


@asc.jit
def dequantise_kernel(q, scales, y, cols: int):
    row, pipe = asc.get_block_idx(), asc.TPipe()
    in_queue = double_buffered(pipe, asc.TPosition.VECIN, cols, asc.int8)
    out_queue = double_buffered(pipe, asc.TPosition.VECOUT, cols)
    q_local = load(in_queue, in_gm(q + row * cols), cols)
    y_local = out_queue.alloc_tensor(asc.float32)
    halves = buffer(pipe, cols, asc.float16)
    asc.cast(halves, q_local, asc.RoundMode.CAST_NONE, cols)
    asc.cast(y_local, halves, asc.RoundMode.CAST_NONE, cols)
    asc.muls(y_local, y_local, in_gm(scales).get_value(row), cols)
    in_queue.free_tensor(q_local)
    store(out_queue, in_gm(y + row * cols), y_local, cols)


def dequantise(q, scales):
    y = np.empty(q.shape, np.float32)
    dequantise_kernel[len(q)](q, scales, y, q.shape[1])
    return y
