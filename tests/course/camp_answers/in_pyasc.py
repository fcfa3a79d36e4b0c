"""A learner's answers to examples/camp.py."""

import numpy as np

import npu_lab.asc as asc
from npu_lab.helpers import double_buffered, in_gm, load, store

TILE = 4096


def cores_for(x):
    return min(40, asc.ceildiv(x.size, TILE))


@asc.jit
def silu_kernel(x, y, total: int):
    pipe = asc.TPipe()
    in_queue = double_buffered(pipe, asc.TPosition.VECIN, TILE, x.dtype)
    out_queue = double_buffered(pipe, asc.TPosition.VECOUT, TILE, x.dtype)
    for start in range(asc.get_block_idx() * TILE, total, asc.get_block_num() * TILE):
        count = TILE if total - start > TILE else total - start
        x_local = load(in_queue, in_gm(x + start), count)
        y_local = out_queue.alloc_tensor(x.dtype)
        asc.muls(y_local, x_local, -1.0, count)
        asc.exp(y_local, y_local, count)
        asc.adds(y_local, y_local, 1.0, count)
        asc.div(y_local, x_local, y_local, count)
        in_queue.free_tensor(x_local)
        store(out_queue, in_gm(y + start), y_local, count)


def silu(x):
    y = np.empty_like(x)
    silu_kernel[cores_for(x)](x, y, x.size)
    return y


@asc.jit
def quantise_kernel(x, residual, y, q, total: int, inverse: float):
    pipe = asc.TPipe()
    x_queue = double_buffered(pipe, asc.TPosition.VECIN, TILE, x.dtype)
    r_queue = double_buffered(pipe, asc.TPosition.VECIN, TILE, x.dtype)
    y_queue = double_buffered(pipe, asc.TPosition.VECOUT, TILE, x.dtype)
    q_queue = double_buffered(pipe, asc.TPosition.VECOUT, TILE, asc.int8)
    for start in range(asc.get_block_idx() * TILE, total, asc.get_block_num() * TILE):
        count = TILE if total - start > TILE else total - start
        x_local = load(x_queue, in_gm(x + start), count)
        r_local = load(r_queue, in_gm(residual + start), count)
        y_local, q_local = y_queue.alloc_tensor(x.dtype), q_queue.alloc_tensor(asc.int8)
        asc.add(y_local, x_local, r_local, count)
        asc.muls(x_local, y_local, inverse, count)
        asc.cast(q_local, x_local, asc.RoundMode.CAST_RINT, count)
        x_queue.free_tensor(x_local)
        r_queue.free_tensor(r_local)
        store(y_queue, in_gm(y + start), y_local, count)
        store(q_queue, in_gm(q + start), q_local, count)


def add_and_quantise(x, residual, scale):
    y, q = np.empty_like(x), np.empty(x.shape, np.int8)
    quantise_kernel[cores_for(x)](x, residual, y, q, x.size, 1 / scale)
    return y, q
