"""Exp with one buffer each way, and the four flags that two queues would set."""

import numpy as np

import npu_lab.asc as asc

# The lesson's stub, filled in.


@asc.jit
def hand_kernel(x: asc.GlobalAddress, y: asc.GlobalAddress, total: int, tile: int):
    x_gm, y_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    y_gm.set_global_buffer(y)
    pipe = asc.TPipe()
    x_buf, y_buf = asc.TBuf(asc.TPosition.VECCALC), asc.TBuf(asc.TPosition.VECCALC)
    pipe.init_buffer(x_buf, tile * x.dtype.sizeof())
    pipe.init_buffer(y_buf, tile * x.dtype.sizeof())
    x_local, y_local = x_buf.get(x.dtype), y_buf.get(x.dtype)

    asc.set_flag(asc.HardEvent.V_MTE2)  # both buffers start out free
    asc.set_flag(asc.HardEvent.MTE3_V)
    for start in range(0, total, tile):
        asc.wait_flag(asc.HardEvent.V_MTE2)  # x_local has been read
        asc.data_copy(x_local, x_gm[start:], tile)
        asc.set_flag(asc.HardEvent.MTE2_V)
        asc.wait_flag(asc.HardEvent.MTE2_V)
        asc.wait_flag(asc.HardEvent.MTE3_V)  # y_local has left
        asc.exp(y_local, x_local, tile)
        asc.set_flag(asc.HardEvent.V_MTE2)
        asc.set_flag(asc.HardEvent.V_MTE3)
        asc.wait_flag(asc.HardEvent.V_MTE3)
        asc.data_copy(y_gm[start:], y_local, tile)
        asc.set_flag(asc.HardEvent.MTE3_V)
    asc.wait_flag(asc.HardEvent.V_MTE2)  # leave no flag set
    asc.wait_flag(asc.HardEvent.MTE3_V)


def exp_by_hand(x, tile=4096):
    y = np.empty_like(x)
    hand_kernel[1](x, y, x.size, tile)
    return y
