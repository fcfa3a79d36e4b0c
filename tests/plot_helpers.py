"""A one-tile kernel with an optional race, and queries of figures, for the tests of plots."""

import numpy as np
import pytest
from matplotlib.text import Text

import npu_lab as lab
import npu_lab.asc as asc


@asc.jit
def exp_kernel(x: asc.GlobalAddress, y: asc.GlobalAddress, n: int, waits: asc.ConstExpr[bool]):
    x_gm, y_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    y_gm.set_global_buffer(y)
    pipe = asc.TPipe()
    in_queue, out_queue = asc.TQue(asc.TPosition.VECIN, 1), asc.TQue(asc.TPosition.VECOUT, 1)
    pipe.init_buffer(in_queue, 1, n * 4)
    pipe.init_buffer(out_queue, 1, n * 4)
    result, tile = out_queue.alloc_tensor(asc.float32), in_queue.alloc_tensor(asc.float32)
    asc.data_copy(tile, x_gm, n)
    if waits:
        in_queue.enque(tile)
        tile = in_queue.deque(asc.float32)
    asc.exp(result, tile, n)
    in_queue.free_tensor(tile)
    out_queue.enque(result)
    result = out_queue.deque(asc.float32)
    asc.data_copy(y_gm, result, n)
    out_queue.free_tensor(result)


def launch_single_tile(x, n=None, racy=False):
    y = np.zeros_like(x)
    exp_kernel[1](x, y, n or x.size, not racy)
    return y


def capture_kernel_error(*args, **kwargs):
    with pytest.raises(lab.KernelError) as raised:
        lab.profile(launch_single_tile, *args, **kwargs)
    return raised.value


def get_texts(figure):
    return [text.get_text() for text in figure.findobj(Text)]
