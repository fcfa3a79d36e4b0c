"""The picture of the repeat form shows what the vector unit really reads."""

import numpy as np
import pytest

import npu_lab as lab
import npu_lab.asc as asc
from npu_lab.helpers import double_buffered, in_gm, load, store


@asc.jit
def gather_kernel(x, y, mask: int, repeats: int, block_stride: int, repeat_stride: int):
    pipe = asc.TPipe()
    in_queue = double_buffered(pipe, asc.TPosition.VECIN, 512)
    out_queue = double_buffered(pipe, asc.TPosition.VECOUT, 256)
    x_local, y_local = load(in_queue, in_gm(x), 512), out_queue.alloc_tensor(asc.float32)
    asc.duplicate(y_local, -1.0, 256)
    strides = asc.UnaryRepeatParams(1, block_stride, 8, repeat_stride)
    asc.adds(y_local, x_local, 0.0, mask, repeats, strides)
    in_queue.free_tensor(x_local)
    store(out_queue, in_gm(y), y_local, 256)


@pytest.mark.parametrize(
    ("cols", "mask", "repeats", "block_stride", "repeat_stride", "title"),
    [
        (64, 64, 3, 1, 8, "exactly one row"),
        (40, 40, 4, 1, 5, "exactly one row"),
        (40, 64, 4, 1, 5, "over the end of its row"),
        (40, 21, 2, 1, 2, "do not step"),
        (64, 64, 3, 1, 0, "broadcast"),
        (64, 64, 3, 0, 1, "one block"),
        (128, 64, 4, 1, 16, "a strip"),
        (128, 64, 4, 2, 16, "a strip"),
    ],
)
def test_repeats_shows_elements_that_instruction_reads(
    cols, mask, repeats, block_stride, repeat_stride, title
):
    strides = {"block_stride": block_stride, "repeat_stride": repeat_stride}
    picture = lab.viz.repeats(cols=cols, mask=mask, repeats=repeats, **strides)
    y = np.empty((4, 64), np.float32)
    gather_kernel[1](np.arange(512, dtype=np.float32), y, mask, repeats, *strides.values())
    assert np.array_equal(picture.operand.elements, y[:repeats, :mask])
    assert title in picture.figure.titles[0]


@pytest.mark.parametrize("setting", [{"mask": 65}, {"stride": 1}])
def test_repeats_rejects_invalid_setting(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        lab.viz.repeats(**setting)
