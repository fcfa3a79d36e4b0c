"""LayerNorm from an empty body: float16 in GM, and a resident row in float32."""

import numpy as np

import npu_lab as lab
import npu_lab.asc as asc
from npu_lab.helpers import double_buffered, in_gm, load, store, sum_of

# The lesson's stub, filled in.


def load_widened(wide, in_queue, source, count):
    narrow = load(in_queue, source, count)
    asc.cast(wide, narrow, asc.RoundMode.CAST_NONE, count)
    in_queue.free_tensor(narrow)


@asc.jit
def layer_norm_kernel(x, gamma, beta, y, eps: float, rows: int, cols: int):
    x_gm, y_gm, pipe = in_gm(x), in_gm(y), asc.TPipe()
    in_queue = double_buffered(pipe, asc.TPosition.VECIN, cols, x.dtype)
    out_queue = double_buffered(pipe, asc.TPosition.VECOUT, cols, x.dtype)
    pitch, scratch = asc.ceildiv(cols, 8) * 8, asc.TBuf(asc.TPosition.VECCALC)
    pipe.init_buffer(scratch, 4 * pitch * 4)  # four float32 rows
    wide = scratch.get(asc.float32)
    work, gamma_local, beta_local = wide[pitch:], wide[2 * pitch :], wide[3 * pitch :]

    load_widened(gamma_local, in_queue, in_gm(gamma), cols)
    load_widened(beta_local, in_queue, in_gm(beta), cols)
    for row in range(asc.get_block_idx(), rows, asc.get_block_num()):
        load_widened(wide, in_queue, x_gm[row * cols :], cols)
        asc.adds(wide, wide, sum_of(work, wide, cols) / cols * -1.0, cols)
        asc.mul(work, wide, wide, cols)
        asc.duplicate(work, sum_of(work, work, cols) / cols + eps, 1)
        asc.sqrt(work, work, 1)
        asc.muls(wide, wide, 1.0 / work.get_value(0), cols)
        asc.mul(wide, wide, gamma_local, cols)
        asc.add(wide, wide, beta_local, cols)
        y_local = out_queue.alloc_tensor(x.dtype)
        asc.cast(y_local, wide, asc.RoundMode.CAST_RINT, cols)
        store(out_queue, y_gm[row * cols :], y_local, cols)


def layer_norm(x, gamma, beta, eps):
    y, cores = np.empty_like(x), min(len(x), lab.current_device().chip.cores)
    layer_norm_kernel[cores](x, gamma, beta, y, eps, *x.shape)
    return y
