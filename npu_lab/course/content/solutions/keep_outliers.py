"""A round trip through int8 that leaves the outliers as they are."""

import numpy as np

import npu_lab.asc as asc
from npu_lab.helpers import buffer, double_buffered, in_gm, load, store

STEP = 1 / 16
LIMIT = 127 * STEP


class Scratch:
    def __init__(self, pipe, cols):
        self.padded = (cols + 63) // 64 * 64
        self.wide = buffer(pipe, self.padded, asc.float32)
        self.halves = buffer(pipe, self.padded, asc.float16)
        self.codes = buffer(pipe, self.padded, asc.int8)
        self.bits = buffer(pipe, self.padded // 8, asc.uint8)


@asc.jit
def rows_kernel(x, y, cols: int, formula: asc.ConstExpr[object]):
    first, pipe = asc.get_block_idx() * cols, asc.TPipe()  # a core for each row
    in_queue = double_buffered(pipe, asc.TPosition.VECIN, cols)
    out_queue = double_buffered(pipe, asc.TPosition.VECOUT, cols, y.dtype)
    ub = Scratch(pipe, cols)
    x_local, y_local = load(in_queue, in_gm(x + first), cols), out_queue.alloc_tensor(y.dtype)
    formula(y_local, x_local, ub, cols)
    in_queue.free_tensor(x_local)
    store(out_queue, in_gm(y + first), y_local, cols)


def by_rows(x, formula, dtype):
    y = np.empty(x.shape, dtype)
    rows_kernel[len(x)](x, y, x.shape[1], formula)
    return y


def to_int8(q_local, x_local, ub, cols):
    asc.cast(ub.halves, x_local, asc.RoundMode.CAST_ODD, cols)
    asc.cast(q_local, ub.halves, asc.RoundMode.CAST_RINT, cols)


# The lesson's stub, filled in.


def round_trip(y_local, x_local, ub, cols):
    asc.muls(y_local, x_local, 1 / STEP, cols)
    to_int8(ub.codes, y_local, ub, cols)
    asc.cast(ub.halves, ub.codes, asc.RoundMode.CAST_NONE, cols)
    asc.cast(y_local, ub.halves, asc.RoundMode.CAST_NONE, cols)
    asc.muls(y_local, y_local, STEP, cols)
    asc.abs(ub.wide, x_local, cols)
    asc.compare_scalar(ub.bits, ub.wide, LIMIT, asc.CMPMODE.LE, ub.padded)
    asc.select(y_local, ub.bits, y_local, x_local, asc.SelMode.VSEL_TENSOR_TENSOR_MODE, cols)


def keep_outliers(x):
    return by_rows(x, round_trip, np.float32)
