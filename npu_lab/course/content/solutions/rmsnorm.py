"""RMSNorm: your project's kernel.py with its formula replaced. Paste it over that file.

The formula for reference.py is x / np.sqrt((x * x).mean(-1, keepdims=True) + eps) * gamma.
The short host at the end stands in for host.py, so that this also runs in a cell.
"""

import numpy as np

import npu_lab.asc as asc


def copy_in(local, queue, gm, count):
    """Bring `count` elements from GM into `local`, as float32."""
    raw = queue.alloc_tensor(gm.dtype)
    size = asc.DataCopyExtParams(1, count * gm.dtype.sizeof(), 0, 0, 0)
    asc.data_copy_pad(raw, gm, size, asc.DataCopyPadExtParams(gm.dtype, False, 0, 0, 0))
    queue.enque(raw)
    raw = queue.deque(gm.dtype)
    if gm.dtype == asc.float32:
        asc.muls(local, raw, 1.0, count)
    else:
        asc.cast(local, raw, asc.RoundMode.CAST_NONE, count)
    queue.free_tensor(raw)


def copy_out(gm, queue, local, count):
    """Send `count` float32 elements from `local` to GM, rounded to the output's dtype."""
    raw = queue.alloc_tensor(gm.dtype)
    if gm.dtype == asc.float32:
        asc.muls(raw, local, 1.0, count)
    else:
        asc.cast(raw, local, asc.RoundMode.CAST_RINT, count)
    queue.enque(raw)
    raw = queue.deque(gm.dtype)
    asc.data_copy_pad(gm, raw, asc.DataCopyExtParams(1, count * gm.dtype.sizeof(), 0, 0, 0))
    queue.free_tensor(raw)


def in_gm(address):
    tensor = asc.GlobalTensor()
    tensor.set_global_buffer(address)
    return tensor


def in_ub(pipe, count):
    """Room for `count` float32 values."""
    buffer = asc.TBuf(asc.TPosition.VECCALC)
    pipe.init_buffer(buffer, count * 4)
    return buffer.get(asc.float32)


@asc.jit
def rms_norm_kernel(
    x: asc.GlobalAddress,
    gamma: asc.GlobalAddress,
    y: asc.GlobalAddress,
    eps: float,
    rows: int,
    cols: int,
    tile: int,
    item_bytes: int,
):
    x_gm = in_gm(x)
    gamma_gm = in_gm(gamma)
    y_gm = in_gm(y)
    pipe = asc.TPipe()
    in_queue = asc.TQue(asc.TPosition.VECIN, 1)
    out_queue = asc.TQue(asc.TPosition.VECOUT, 1)
    pipe.init_buffer(in_queue, 2, tile * item_bytes)
    pipe.init_buffer(out_queue, 2, tile * item_bytes)
    x_local = in_ub(pipe, tile)
    gamma_local = in_ub(pipe, tile)
    y_local = in_ub(pipe, tile)
    result = in_ub(pipe, 8)  # a reduction leaves its answer in element 0
    scratch = in_ub(pipe, 1024)  # and works here

    if cols <= tile:  # a whole row fits, so what all rows share is read only once
        copy_in(gamma_local, in_queue, gamma_gm, cols)

    for row in range(asc.get_block_idx(), rows, asc.get_block_num()):
        # First pass: boil the row down to one number.
        total = asc.number(0.0, asc.float32)
        for start in range(0, cols, tile):
            count = tile if cols - start > tile else cols - start
            copy_in(x_local, in_queue, x_gm[row * cols + start :], count)
            asc.mul(y_local, x_local, x_local, count)
            asc.reduce_sum(result, y_local, scratch, count)
            total = total + result.get_value(0)
        asc.duplicate(result, total / cols.cast(asc.float32) + eps, 1)
        asc.sqrt(result, result, 1)
        factor = 1.0 / result.get_value(0)

        # Last pass: work out each element.
        for start in range(0, cols, tile):
            count = tile if cols - start > tile else cols - start
            if cols > tile:  # the row did not fit, so read it again
                copy_in(x_local, in_queue, x_gm[row * cols + start :], count)
                copy_in(gamma_local, in_queue, gamma_gm[start:], count)
            asc.muls(y_local, x_local, factor, count)
            asc.mul(y_local, y_local, gamma_local, count)
            copy_out(y_gm[row * cols + start :], out_queue, y_local, count)


def rms_norm(x, gamma, eps=1e-6):
    y, cols = np.empty(x.shape, x.dtype), x.shape[-1]
    rows, tile = x.size // cols, min(cols, 6144)
    rms_norm_kernel[min(rows, 40)](x, gamma, y, float(eps), rows, cols, tile, x.itemsize)
    return y
