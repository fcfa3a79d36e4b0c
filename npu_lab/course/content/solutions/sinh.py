"""float16 Sinh on any shape, with big and small cores."""

import numpy as np

import npu_lab as lab
import npu_lab.asc as asc


@asc.jit
def load(x_local, source, count):
    params = asc.DataCopyExtParams(block_count=1, block_len=count * x_local.dtype.sizeof())
    asc.data_copy_pad(x_local, source, params, asc.DataCopyPadExtParams(x_local.dtype))


@asc.jit
def store(target, y_local, count):
    params = asc.DataCopyExtParams(block_count=1, block_len=count * y_local.dtype.sizeof())
    asc.data_copy_pad(target, y_local, params)


@asc.jit
def my_stretch(total, big, small, big_cores):
    core = asc.get_block_idx()
    big_before = core if core < big_cores else big_cores
    first = big_before * big + (core - big_before) * small
    stop = first + (big if core < big_cores else small)
    return first, (stop if stop < total else total)


def split(x, cores):
    block = 32 // x.itemsize
    each, big_cores = divmod(asc.ceildiv(x.size, block), cores)
    return (each + 1) * block, each * block, big_cores


# The lesson's stub, filled in.


@asc.jit
def sinh_kernel(x: asc.GlobalAddress, y: asc.GlobalAddress, total, big, small, big_cores, tile):
    x_gm, y_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    y_gm.set_global_buffer(y)
    pipe = asc.TPipe()
    in_queue, out_queue = asc.TQue(asc.TPosition.VECIN, 1), asc.TQue(asc.TPosition.VECOUT, 1)
    pipe.init_buffer(in_queue, 1, tile * x.dtype.sizeof())
    pipe.init_buffer(out_queue, 1, tile * x.dtype.sizeof())

    first, stop = my_stretch(total, big, small, big_cores)
    for start in range(first, stop, tile):
        remaining = stop - start
        count = tile if remaining > tile else remaining
        x_local = in_queue.alloc_tensor(x.dtype)
        load(x_local, x_gm[start:], count)
        in_queue.enque(x_local)
        x_local = in_queue.deque(x.dtype)
        y_local = out_queue.alloc_tensor(x.dtype)
        asc.exp(y_local, x_local, count)
        asc.muls(x_local, x_local, -1.0, count)
        asc.exp(x_local, x_local, count)
        asc.sub(y_local, y_local, x_local, count)
        asc.muls(y_local, y_local, 0.5, count)
        out_queue.enque(y_local)
        in_queue.free_tensor(x_local)
        y_local = out_queue.deque(x.dtype)
        store(y_gm[start:], y_local, count)
        out_queue.free_tensor(y_local)


def sinh(x):
    y = np.empty(x.shape, x.dtype)
    chip = lab.current_device().chip
    cores = min(chip.cores, asc.ceildiv(x.nbytes, 32))  # at least a block for each
    tile = chip.safe_ub_bytes // 2 // 32 * 32 // x.itemsize  # two buffers, of whole blocks
    big, small, big_cores = split(x, cores)
    sinh_kernel[cores](np.ascontiguousarray(x), y, x.size, big, small, big_cores, tile)
    return y
