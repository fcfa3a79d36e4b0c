"""A polynomial by Horner's rule: whole tiles an instruction, with operands in different banks."""

import numpy as np

import npu_lab.asc as asc
from npu_lab.helpers import in_gm, load, store

# The lesson's stub, filled in.


@asc.jit
def series(y, x, count):
    asc.duplicate(y, 1.0, count)
    for _ in range(12):
        asc.mul(y, y, x, count)
        asc.adds(y, y, 1.0, count)


@asc.jit
def series_kernel(x, y, total: int, tile: int):
    x_gm, y_gm, pipe = in_gm(x), in_gm(y), asc.TPipe()
    in_queue, out_queue = asc.TQue(asc.TPosition.VECIN, 1), asc.TQue(asc.TPosition.VECOUT, 1)
    pipe.init_buffer(in_queue, 1, tile * 4 + 256)
    pipe.init_buffer(out_queue, 1, tile * 4)
    for start in range(asc.get_block_idx() * tile, total, asc.get_block_num() * tile):
        remaining = total - start
        count = tile if remaining > tile else remaining
        x_local = load(in_queue, x_gm[start:], count)
        y_local = out_queue.alloc_tensor(asc.float32)
        series(y_local, x_local, count)
        in_queue.free_tensor(x_local)
        store(out_queue, y_gm[start:], y_local, count)


def geometric_series(x):
    y = np.empty_like(x)
    series_kernel[1](x, y, x.size, 16384)
    return y
