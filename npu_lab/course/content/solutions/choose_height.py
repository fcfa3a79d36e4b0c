"""LayerNorm and GELU in one kernel, with the tile's height chosen for the shape and the chip."""

import numpy as np

import npu_lab as lab
import npu_lab.asc as asc
from npu_lab.asc.language.core.struct import Field, Struct
from npu_lab.helpers import double_buffered, in_gm, load, load_rows, store_rows

LINEAR = -2 * (2 / np.pi) ** 0.5
CUBIC = LINEAR * 0.044715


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


def gelu(result, y, gate, count):
    asc.mul(gate, y, y, count)
    asc.muls(gate, gate, CUBIC, count)
    asc.adds(gate, gate, LINEAR, count)
    asc.mul(gate, gate, y, count)  # -2u
    asc.exp(gate, gate, count)
    asc.adds(gate, gate, 1.0, count)
    asc.div(result, y, gate, count)


class Tiling(Struct):
    rows = Field(dtype=asc.int32)
    cols = Field(dtype=asc.int32)
    pitch = Field(dtype=asc.int32)
    height = Field(dtype=asc.int32)


@asc.jit
def tiled_kernel(x, gamma, beta, y, tiling: Tiling):
    rows, cols, pitch, height = tiling.rows, tiling.cols, tiling.pitch, tiling.height
    x_gm, y_gm, pipe = in_gm(x), in_gm(y), asc.TPipe()
    in_queue = double_buffered(pipe, asc.TPosition.VECIN, height * pitch)
    out_queue = double_buffered(pipe, asc.TPosition.VECOUT, height * pitch)
    weights = double_buffered(pipe, asc.TPosition.VECIN, pitch)
    stat_buf = asc.TBuf(asc.TPosition.VECCALC)
    pipe.init_buffer(stat_buf, 1024)
    stat = stat_buf.get(asc.float32)

    gamma_local, beta_local = load(weights, in_gm(gamma), cols), load(weights, in_gm(beta), cols)
    for row in range(asc.get_block_idx() * height, rows, asc.get_block_num() * height):
        lines = height if rows - row > height else rows - row
        x_local = load_rows(in_queue, x_gm[row * cols :], cols, lines)
        y_local = out_queue.alloc_tensor(asc.float32)
        for start in range(0, lines * pitch, pitch):
            normalise(y_local[start:], x_local[start:], gamma_local, beta_local, stat, cols)
        gelu(y_local, y_local, x_local, lines * pitch)
        in_queue.free_tensor(x_local)
        store_rows(out_queue, y_gm[row * cols :], y_local, cols, lines)
    weights.free_tensor(gamma_local)
    weights.free_tensor(beta_local)


def tallest(pitch):
    room = lab.current_device().chip.safe_ub_bytes - 1024 - 2 * pitch * 4  # less stat, gamma, beta
    return room // (4 * pitch * 4)  # four tiles: two in, two out


def launch(x, gamma, beta, height):
    (rows, cols), y = x.shape, np.empty_like(x)
    tiling = Tiling(rows=rows, cols=cols, pitch=asc.ceildiv(cols, 8) * 8, height=height)
    cores = min(asc.ceildiv(rows, height), lab.current_device().chip.cores)
    tiled_kernel[cores](x, gamma, beta, y, tiling)
    return y


# The lesson's stub, filled in.


def layer_norm_gelu(x, gamma, beta):
    rows, cols = x.shape
    pitch = asc.ceildiv(cols, 8) * 8
    share = asc.ceildiv(rows, lab.current_device().chip.cores)
    height = min(share, tallest(pitch))
    return launch(x, gamma, beta, height)
