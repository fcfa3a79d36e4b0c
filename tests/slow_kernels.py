"""Kernels with one option for each inefficiency that the profiler reports."""

import numpy as np

import npu_lab as lab
import npu_lab.asc as asc


@asc.jit
def kernel(x, y, n: int, share: int, tile: int, buffers: int, habit: asc.ConstExpr[str]):
    x_gm, y_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    y_gm.set_global_buffer(y)
    pipe = asc.TPipe()
    in_queue, out_queue = asc.TQue(asc.TPosition.VECIN, 1), asc.TQue(asc.TPosition.VECOUT, 1)
    work_buf = asc.TBuf(asc.TPosition.VECCALC)
    pipe.init_buffer(in_queue, buffers, tile * 4)
    pipe.init_buffer(out_queue, buffers, tile * 4)
    pipe.init_buffer(work_buf, tile * 4 + 256)
    work = work_buf.get(asc.float32)
    asc.duplicate(work, 1.0, tile + 64)
    first = asc.get_block_idx() * share
    stop = first + share
    if asc.get_block_idx() == asc.get_block_num() - 1:
        stop = n
    offset = 0
    if habit == "offset":
        offset = 8
    for start in range(first, stop, tile):
        if habit == "three reads":
            for _ in range(2):
                in_queue.free_tensor(load(in_queue, x_gm[start:], tile))
        x_local = load(in_queue, x_gm[start + offset :], tile)
        y_local = out_queue.alloc_tensor(asc.float32)
        compute(y_local, x_local, work, tile, habit)
        in_queue.free_tensor(x_local)
        out_queue.enque(y_local)
        y_local = out_queue.deque(asc.float32)
        asc.data_copy(y_gm[start + offset :], y_local, tile)
        out_queue.free_tensor(y_local)
        if habit == "barrier":
            asc.pipe_barrier(asc.PipeID.PIPE_ALL)


@asc.jit
def load(in_queue, x_gm, tile):
    x_local = in_queue.alloc_tensor(asc.float32)
    asc.data_copy(x_local, x_gm, tile)
    in_queue.enque(x_local)
    return in_queue.deque(asc.float32)


@asc.jit
def compute(y_local, x_local, work, tile, habit: asc.ConstExpr[str]):
    if habit == "scalar loop":
        for index in range(tile):
            y_local.set_value(index, x_local.get_value(index) * 2.0)
    elif habit == "tiny":
        for index in range(0, tile, 64):
            asc.muls(y_local[index:], x_local[index:], 2.0, 64)
    elif habit == "same banks":
        for _ in range(12):
            asc.add(y_local, x_local, work, tile)
    elif habit == "other banks":
        for _ in range(12):
            asc.add(y_local, x_local, work[64:], tile)
    elif habit == "get_value":  # scales each row of 64 by its sum
        for row in range(0, tile, 64):
            asc.reduce_sum(work, x_local[row:], work[64:], 64)
            asc.muls(y_local[row:], x_local[row:], work.get_value(0), 64)
    elif habit == "brcb":  # the same computation
        rows = tile // 64
        asc.whole_reduce_sum(work, x_local, 64, rows, 1, 1, 8)
        asc.brcb(work[64:], work, rows // 8, asc.BrcbRepeatParams(1, 8))
        asc.mul(y_local, x_local, work[64:], 64, rows, asc.BinaryRepeatParams(1, 1, 0, 8, 8, 1))
    elif habit == "exp":
        asc.exp(y_local, x_local, tile)
        asc.ln(y_local, y_local, tile)
    else:
        asc.muls(y_local, x_local, 2.0, tile)


def run_variant(x, habit="", tile=4096, buffers=2, cores=4, share=None):
    """Run the kernel on all but the last eight elements, which the "offset" variant needs."""
    y, n = np.zeros_like(x), x.size - 8
    kernel[cores](x, y, n, share or n // cores, tile, buffers, habit)
    return y


def run_twice(x, fused=False):
    # The second kernel is a separate function, as in a real unfused pair.
    return run_variant(x) if fused else run_second_kernel(run_variant(x))


@asc.jit
def second_kernel(half_done, y, n: int):
    kernel(half_done, y, n, n // 4, 4096, 2, "")


def run_second_kernel(x):
    y = np.zeros_like(x)
    second_kernel[4](x, y, x.size - 8)
    return y


def run_in_chunks(x, parts):
    size = (x.size - 8) // parts
    return [run_variant(x[start : start + size + 8]) for start in range(0, x.size - 8, size)]


def run_on_slow_memory(x, **settings):
    with lab.device(l2_bytes_per_us=0.3e6):
        return run_variant(x, **settings)
