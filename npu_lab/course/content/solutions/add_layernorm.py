"""A residual Add fused onto the front of LayerNorm."""

import numpy as np

import npu_lab.asc as asc
from npu_lab.helpers import double_buffered, in_gm, load, store


def normalise(y_row, x_row, gamma, beta, stat, cols):
    asc.reduce_sum(stat, x_row, stat, cols)
    asc.adds(y_row, x_row, stat.get_value(0) / cols * -1.0, cols)
    asc.mul(x_row, y_row, y_row, cols)
    asc.reduce_sum(stat, x_row, stat, cols)
    asc.duplicate(stat, stat.get_value(0) / cols + 1e-5, 1)
    asc.sqrt(stat, stat, 1)
    asc.muls(y_row, y_row, 1.0 / stat.get_value(0), cols)
    asc.mul(y_row, y_row, gamma, cols)
    asc.add(y_row, y_row, beta, cols)


# The lesson's stub, filled in.


@asc.jit
def add_norm_kernel(x, residual, gamma, beta, y, rows: int, cols: int):
    x_gm, y_gm, pipe = in_gm(x), in_gm(y), asc.TPipe()
    in_queue = double_buffered(pipe, asc.TPosition.VECIN, cols)
    out_queue = double_buffered(pipe, asc.TPosition.VECOUT, cols)
    weights = double_buffered(pipe, asc.TPosition.VECIN, cols)
    stat_buf = asc.TBuf(asc.TPosition.VECCALC)
    pipe.init_buffer(stat_buf, 1024)
    residual_gm = in_gm(residual)
    residual_queue = double_buffered(pipe, asc.TPosition.VECIN, cols)

    gamma_local, beta_local = load(weights, in_gm(gamma), cols), load(weights, in_gm(beta), cols)
    for row in range(asc.get_block_idx(), rows, asc.get_block_num()):
        x_local = load(in_queue, x_gm[row * cols :], cols)
        y_local = out_queue.alloc_tensor(asc.float32)
        residual_local = load(residual_queue, residual_gm[row * cols :], cols)
        asc.add(x_local, x_local, residual_local, cols)
        residual_queue.free_tensor(residual_local)
        normalise(y_local, x_local, gamma_local, beta_local, stat_buf.get(asc.float32), cols)
        in_queue.free_tensor(x_local)
        store(out_queue, y_gm[row * cols :], y_local, cols)
    weights.free_tensor(gamma_local)
    weights.free_tensor(beta_local)


def add_layernorm(x, residual, gamma, beta):
    y = np.empty_like(x)
    add_norm_kernel[min(len(x), 40)](x, residual, gamma, beta, y, *x.shape)
    return y
