"""A top-k and an AddRmsNorm as people first write them."""

import numpy as np

import npu_lab.asc as asc


def in_gm(address):
    tensor = asc.GlobalTensor()
    tensor.set_global_buffer(address)
    return tensor


def floats(pipe, count):
    buffer = asc.TBuf(asc.TPosition.VECCALC)
    pipe.init_buffer(buffer, count * 4)
    return buffer.get(asc.float32)


def load(queue, gm, count):
    tile = queue.alloc_tensor(gm.dtype)
    asc.data_copy(tile, gm, count)
    queue.enque(tile)
    return queue.deque(gm.dtype)


def store(queue, gm, tile, count):
    queue.enque(tile)
    tile = queue.deque(gm.dtype)
    asc.data_copy(gm, tile, count)
    queue.free_tensor(tile)


@asc.jit
def top_kernel(x, y, cols: int, k: int, chunk: asc.ConstExpr[int]):
    pipe = asc.TPipe()
    in_queue, out_queue = asc.TQue(asc.TPosition.VECIN, 1), asc.TQue(asc.TPosition.VECOUT, 1)
    pipe.init_buffer(in_queue, 1, cols * 4)
    pipe.init_buffer(out_queue, 1, k * 4)
    result, work = floats(pipe, 8), floats(pipe, 2048)
    index = result.reinterpret_cast(asc.int32)
    row = load(in_queue, in_gm(x)[asc.get_block_idx() * cols :], cols)
    best = out_queue.alloc_tensor(asc.float32)
    if chunk == 0:
        for place in range(k):
            asc.reduce_max(result, row, work, cols, cal_index=True)
            best.set_value(place, result.get_value(0))
            row.set_value(index.get_value(1), -1e30)
    else:
        table = floats(pipe, 64)
        for part in range(cols // chunk):
            asc.reduce_max(result, row[part * chunk :], work, chunk)
            table.set_value(part, result.get_value(0))
        for place in range(k):
            asc.reduce_max(result, table, work, cols // chunk, cal_index=True)
            best.set_value(place, result.get_value(0))
            at = index.get_value(1)
            asc.reduce_max(result, row[at * chunk :], work, chunk, cal_index=True)
            row.set_value(at * chunk + index.get_value(1), -1e30)
            asc.reduce_max(result, row[at * chunk :], work, chunk)
            table.set_value(at, result.get_value(0))
    in_queue.free_tensor(row)
    store(out_queue, in_gm(y)[asc.get_block_idx() * k :], best, k)


def run_top_k(x, k=48, cores=1, chunk=0):
    """With several cores, each takes a part of the row, and a second launch merges their best."""
    for blocks in dict.fromkeys([cores, 1]):
        y = np.empty(blocks * k, np.float32)
        top_kernel[blocks](x, y, x.size // blocks, k, chunk)
        x = y
    return x


@asc.jit
def add_rms_kernel(x, residual, gamma, y, total, rows: int, cols: int):
    pipe = asc.TPipe()
    in_queue, out_queue = asc.TQue(asc.TPosition.VECIN, 1), asc.TQue(asc.TPosition.VECOUT, 1)
    pipe.init_buffer(in_queue, 2, cols * 2)
    pipe.init_buffer(out_queue, 2, cols * 2)
    sums, squares, scale = floats(pipe, cols + 64), floats(pipe, cols), floats(pipe, cols)
    result, work = floats(pipe, 8), floats(pipe, 256)
    tile = load(in_queue, in_gm(gamma), cols)
    asc.cast(scale, tile, asc.RoundMode.CAST_NONE, cols)
    in_queue.free_tensor(tile)
    for at in range(asc.get_block_idx() * cols, rows * cols, asc.get_block_num() * cols):
        tile = load(in_queue, in_gm(x)[at:], cols)
        asc.cast(sums, tile, asc.RoundMode.CAST_NONE, cols)
        in_queue.free_tensor(tile)
        tile = load(in_queue, in_gm(residual)[at:], cols)
        asc.cast(squares, tile, asc.RoundMode.CAST_NONE, cols)
        in_queue.free_tensor(tile)
        asc.add(sums, sums, squares, cols)
        tile = out_queue.alloc_tensor(asc.float16)
        asc.cast(tile, sums, asc.RoundMode.CAST_RINT, cols)
        store(out_queue, in_gm(total)[at:], tile, cols)
        asc.mul(squares, sums, sums, cols)
        asc.reduce_sum(result, squares, work, cols)
        asc.muls(result, result, 1.0 / cols.cast(asc.float32), 1)
        asc.adds(result, result, 1e-6, 1)
        asc.sqrt(result, result, 1)
        asc.muls(sums, sums, 1.0 / result.get_value(0), cols)
        asc.mul(sums, sums, scale, cols)
        tile = out_queue.alloc_tensor(asc.float16)
        asc.cast(tile, sums, asc.RoundMode.CAST_RINT, cols)
        store(out_queue, in_gm(y)[at:], tile, cols)


def add_rms_norm(x, cores=40):
    y, total = np.empty_like(x), np.empty_like(x)
    add_rms_kernel[cores](x, x.copy(), x[0].copy(), y, total, *x.shape)
    return y, total
