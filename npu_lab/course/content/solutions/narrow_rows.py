"""LayerNorm of many narrow rows at once: each row is one masked repeat."""

import numpy as np

import npu_lab.asc as asc
from npu_lab.helpers import in_gm, load, store

EPS = 1e-5


@asc.jit
def resident_kernel(x, gamma, beta, y, rows, cols, height, compute: asc.ConstExpr[object]):
    x_gm, y_gm, pipe = in_gm(x), in_gm(y), asc.TPipe()
    in_queue, out_queue = asc.TQue(asc.TPosition.VECIN, 1), asc.TQue(asc.TPosition.VECOUT, 1)
    weights, stat_buf = asc.TQue(asc.TPosition.VECIN, 1), asc.TBuf(asc.TPosition.VECCALC)
    pipe.init_buffer(in_queue, 2, height * cols * 4)
    pipe.init_buffer(out_queue, 2, height * cols * 4)
    pipe.init_buffer(weights, 2, cols * 4)
    pipe.init_buffer(stat_buf, 9 * 1024)

    gamma_local, beta_local = load(weights, in_gm(gamma), cols), load(weights, in_gm(beta), cols)
    for row in range(asc.get_block_idx() * height, rows, asc.get_block_num() * height):
        lines = height if rows - row > height else rows - row
        x_local = load(in_queue, x_gm[row * cols :], lines * cols)
        y_local = out_queue.alloc_tensor(asc.float32)
        compute(y_local, x_local, gamma_local, beta_local, stat_buf.get(asc.float32), lines, cols)
        in_queue.free_tensor(x_local)
        store(out_queue, y_gm[row * cols :], y_local, lines * cols)
    weights.free_tensor(gamma_local)
    weights.free_tensor(beta_local)


def layer_norm(x, gamma, beta, compute, height=1, cores=1):
    y = np.empty_like(x)
    resident_kernel[cores](x, gamma, beta, y, *x.shape, height, compute)
    return y


# The lesson's stub, filled in.


@asc.jit
def any_width(y_local, x_local, gamma, beta, stat, lines, cols):
    stride, share = cols // 8, 1.0 / cols.cast(asc.float32)
    per_row = asc.BinaryRepeatParams(1, 1, 0, stride, stride, 1)
    per_column = asc.BinaryRepeatParams(1, 1, 1, stride, stride, 0)
    blocks, eights = stat[256:], asc.ceildiv(lines, 8)

    asc.whole_reduce_sum(stat, x_local, cols, lines, 1, 1, stride)
    asc.muls(stat, stat, share, lines)  # every row's mean
    asc.brcb(blocks, stat, eights, asc.BrcbRepeatParams())
    asc.sub(y_local, x_local, blocks, cols, lines, per_row)

    asc.mul(x_local, y_local, y_local, lines * cols)
    asc.whole_reduce_sum(stat, x_local, cols, lines, 1, 1, stride)
    asc.muls(stat, stat, share, lines)
    asc.adds(stat, stat, EPS, lines)
    asc.sqrt(stat, stat, lines)  # every row's deviation
    asc.brcb(blocks, stat, eights, asc.BrcbRepeatParams())
    asc.div(y_local, y_local, blocks, cols, lines, per_row)

    asc.mul(y_local, y_local, gamma, cols, lines, per_column)
    asc.add(y_local, y_local, beta, cols, lines, per_column)


def narrow_rows(x, gamma, beta):
    return layer_norm(x, gamma, beta, any_width, height=64, cores=4)
