"""Small kernels that the tests of the checker build answers from, as a learner would."""

import numpy as np

import npu_lab.asc as asc


@asc.jit
def row_kernel(x, y, rows: int, cols: int, shift: float, work: asc.ConstExpr[str]):
    """For each row: "copy", "exp", "softmax", or "naive" Softmax of the row plus `shift`."""
    x_gm, y_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    y_gm.set_global_buffer(y)
    size = asc.ceildiv(cols, 64) * 64
    tile = asc.LocalTensor(x.dtype, asc.TPosition.VECCALC, 0, size)
    row = asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, size * 4, size)
    stat = asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, size * 8, 256)
    pipe = asc.TPipe()
    copy = asc.DataCopyExtParams(1, cols * x.dtype.sizeof(), 0, 0, 0)
    no_padding = asc.DataCopyPadExtParams(x.dtype, False, 0, 0, 0)
    for index in range(asc.get_block_idx(), rows, asc.get_block_num()):
        asc.data_copy_pad(tile, x_gm[index * cols :], copy, no_padding)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        if work == "exp":
            asc.exp(tile, tile, cols)
        elif work != "copy":
            if x.dtype == asc.float32:
                normalise(tile, stat, cols, shift, work == "softmax")
            else:
                asc.cast(row, tile, asc.RoundMode.CAST_NONE, cols)
                normalise(row, stat, cols, shift, work == "softmax")
                asc.cast(tile, row, asc.RoundMode.CAST_RINT, cols)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.data_copy_pad(y_gm[index * cols :], tile, copy)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    pipe.destroy()


@asc.jit
def normalise(row, stat, cols, shift, stable: asc.ConstExpr[bool]):
    if stable:
        asc.reduce_max(stat, row, stat[8:], cols)
        shift = stat.get_value(0) * -1.0
    asc.adds(row, row, shift, cols)
    asc.exp(row, row, cols)
    asc.reduce_sum(stat, row, stat[8:], cols)
    asc.muls(row, row, 1.0 / stat.get_value(0), cols)


def launch_rows(work, x, y=None, shift=0.0, cores=8):
    y = np.empty_like(x) if y is None else y
    row_kernel[cores](x, y, len(x), x.shape[1], shift, work)
    return y


def softmax(x):
    return launch_rows("softmax", x)


def numpy_softmax(x):
    powers = np.exp(x.astype(np.float64) - x.max(axis=1, keepdims=True))
    return (powers / powers.sum(axis=1, keepdims=True)).astype(x.dtype)
