"""RMSNorm of many rows at once: each row is one repeat, and no number leaves the vector unit."""

import numpy as np

import npu_lab as lab
import npu_lab.asc as asc
from npu_lab.helpers import double_buffered, in_gm, load, load_rows, store_rows

# The lesson's stub, filled in.


@asc.jit
def rms_rows(y_local, x_local, gamma, stat, eps, lines, cols):
    stride = asc.ceildiv(cols, 8)  # blocks from one row to the next
    alike = asc.BinaryRepeatParams(1, 1, 1, stride, stride, stride)
    for col in range(0, cols, 64):  # fold each row's squares into its first 64 lanes
        mask = 64 if cols - col > 64 else cols - col
        asc.mul(y_local[col:], x_local[col:], x_local[col:], mask, lines, alike)
        if col > 0:
            asc.add(y_local, y_local, y_local[col:], mask, lines, alike)
    asc.whole_reduce_sum(stat, y_local, 64 if cols > 64 else cols, lines, 1, 1, stride)
    asc.muls(stat, stat, 1.0 / cols.cast(asc.float32), lines)
    asc.adds(stat, stat, eps, lines)
    asc.sqrt(stat, stat, lines)
    asc.brcb(stat[256:], stat, asc.ceildiv(lines, 8), asc.BrcbRepeatParams())

    per_row = asc.BinaryRepeatParams(1, 1, 0, stride, stride, 1)
    per_column = asc.BinaryRepeatParams(1, 1, 1, stride, stride, 0)
    for col in range(0, cols, 64):
        mask = 64 if cols - col > 64 else cols - col
        asc.div(y_local[col:], x_local[col:], stat[256:], mask, lines, per_row)
        asc.mul(y_local[col:], y_local[col:], gamma[col:], mask, lines, per_column)


@asc.jit
def fast_rms_kernel(x, gamma, y, eps: float, rows: int, cols: int, height: int):
    pipe, stat_buf = asc.TPipe(), asc.TBuf(asc.TPosition.VECCALC)
    pitch = asc.ceildiv(cols, 8) * 8  # in UB, each row starts on a block
    in_queue = double_buffered(pipe, asc.TPosition.VECIN, height * pitch)
    out_queue = double_buffered(pipe, asc.TPosition.VECOUT, height * pitch)
    weights = double_buffered(pipe, asc.TPosition.VECIN, cols)
    pipe.init_buffer(stat_buf, 9 * 1024)  # a float for each of 256 rows, and then a block for each

    gamma_local = load(weights, in_gm(gamma), cols)
    for row in range(asc.get_block_idx() * height, rows, asc.get_block_num() * height):
        lines = height if rows - row > height else rows - row
        x_local = load_rows(in_queue, in_gm(x + row * cols), cols, lines)
        y_local = out_queue.alloc_tensor(asc.float32)
        rms_rows(y_local, x_local, gamma_local, stat_buf.get(asc.float32), eps, lines, cols)
        in_queue.free_tensor(x_local)
        store_rows(out_queue, in_gm(y + row * cols), y_local, cols, lines)
    weights.free_tensor(gamma_local)


def fast_rms_norm(x, gamma, eps):
    y, (rows, cols) = np.empty_like(x), x.shape
    height = min(255, 8192 // (asc.ceildiv(cols, 8) * 8))  # an instruction has 255 repeats at most
    cores = min(asc.ceildiv(rows, height), lab.current_device().chip.cores)
    fast_rms_kernel[cores](x, gamma, y, eps, rows, cols, height)
    return y
