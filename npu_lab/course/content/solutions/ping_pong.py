"""Double buffering by hand: each half of a buffer has four flags of its own."""

import numpy as np

import npu_lab.asc as asc

# The lesson's stub, filled in.


@asc.jit
def ping_pong_kernel(x: asc.GlobalAddress, y: asc.GlobalAddress, tiles: int, tile: int):
    x_gm, y_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    y_gm.set_global_buffer(y)
    pipe = asc.TPipe()
    x_buf, y_buf = asc.TBuf(asc.TPosition.VECCALC), asc.TBuf(asc.TPosition.VECCALC)
    pipe.init_buffer(x_buf, 2 * tile * x.dtype.sizeof())
    pipe.init_buffer(y_buf, 2 * tile * x.dtype.sizeof())

    for side in range(2):  # prime: both sides start out free
        asc.set_flag(asc.HardEvent.V_MTE2, side)
        asc.set_flag(asc.HardEvent.MTE3_V, side)
    for i in range(tiles):
        side = i % 2
        x_local, y_local = x_buf.get(x.dtype)[side * tile :], y_buf.get(x.dtype)[side * tile :]
        asc.wait_flag(asc.HardEvent.V_MTE2, side)  # tile i - 2 has been read
        asc.data_copy(x_local, x_gm[i * tile :], tile)
        asc.set_flag(asc.HardEvent.MTE2_V, side)
        asc.wait_flag(asc.HardEvent.MTE2_V, side)
        asc.wait_flag(asc.HardEvent.MTE3_V, side)  # tile i - 2 has left
        asc.exp(y_local, x_local, tile)
        asc.set_flag(asc.HardEvent.V_MTE2, side)
        asc.set_flag(asc.HardEvent.V_MTE3, side)
        asc.wait_flag(asc.HardEvent.V_MTE3, side)
        asc.data_copy(y_gm[i * tile :], y_local, tile)
        asc.set_flag(asc.HardEvent.MTE3_V, side)
    for side in range(2):  # drain: leave no flag set
        asc.wait_flag(asc.HardEvent.V_MTE2, side)
        asc.wait_flag(asc.HardEvent.MTE3_V, side)


def ping_pong(x, tile=4096):
    y = np.empty_like(x)
    ping_pong_kernel[1](x, y, x.size // tile, tile)
    return y
