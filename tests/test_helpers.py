"""The lessons' shared helpers work, count as the learner's own code, and are real pyasc."""

import numpy as np
import pytest

import npu_lab as lab
import npu_lab.asc as asc
from npu_lab import helpers
from npu_lab.helpers import copy_in, copy_out, double_buffered, in_gm, load, store


@asc.jit
def bell_kernel(x, y, count: int):
    pipe = asc.TPipe()
    in_queue = double_buffered(pipe, asc.TPosition.VECIN, count, x.dtype)
    out_queue = double_buffered(pipe, asc.TPosition.VECOUT, count, x.dtype)
    copy_in(in_queue, in_gm(x), count)
    x_local, y_local = in_queue.deque(x.dtype), out_queue.alloc_tensor(x.dtype)
    asc.mul(y_local, x_local, x_local, count)
    asc.muls(y_local, y_local, -1.0, count)
    asc.exp(y_local, y_local, count)
    in_queue.free_tensor(x_local)
    out_queue.enque(y_local)
    copy_out(out_queue, in_gm(y), count)


def bell_curve(x):
    y = np.empty_like(x)
    bell_kernel[1](x, y, x.size)
    return y


@asc.jit
def unit_kernel(x, y, first, lines: int, cols: int, pitch: int):
    """Divides each row by its root mean square, and copies the first row to `first`."""
    pipe, stat_buf = asc.TPipe(), asc.TBuf(asc.TPosition.VECCALC)
    in_queue = double_buffered(pipe, asc.TPosition.VECIN, lines * pitch)
    out_queue = double_buffered(pipe, asc.TPosition.VECOUT, lines * pitch)
    pipe.init_buffer(stat_buf, 1024)
    stat = stat_buf.get(x.dtype)
    x_local = helpers.load_rows(in_queue, in_gm(x), cols, lines)
    y_local = out_queue.alloc_tensor(x.dtype)
    for start in range(0, lines * pitch, pitch):
        asc.mul(y_local[start:], x_local[start:], x_local[start:], cols)
        scale = helpers.scale_for(stat, helpers.sum_of(stat, y_local[start:], cols) / cols)
        asc.muls(y_local[start:], x_local[start:], scale, cols)
    in_queue.free_tensor(x_local)
    helpers.store_rows(out_queue, in_gm(y), y_local, cols, lines)

    x_local, y_local = load(in_queue, in_gm(x), cols), out_queue.alloc_tensor(x.dtype)
    asc.adds(y_local, x_local, 0.0, cols)
    in_queue.free_tensor(x_local)
    store(out_queue, in_gm(first), y_local, cols)


def unit(x):
    y, first, block = np.empty_like(x), np.empty_like(x[0]), 32 // x.itemsize
    unit_kernel[1](x, y, first, *x.shape, asc.ceildiv(x.shape[1], block) * block)
    return y, first


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_ragged_rows_round_trip(dtype):
    x = np.random.default_rng(0).normal(size=(5, 83)).astype(dtype)
    run = lab.profile(unit, x)
    exact = x / np.sqrt((x.astype(np.float64) ** 2).mean(1, keepdims=True) + 1e-5)
    assert np.allclose(run.output[0], exact, rtol=8 * np.finfo(dtype).eps)
    assert np.array_equal(run.output[1], x[0]) and not run.findings


def test_an_answer_may_use_the_helpers(progress_file):
    verdict = lab.check("bell-curve", bell_curve)
    assert verdict.passed, repr(verdict)


@asc.jit
def read_back_kernel(x, y):
    pipe, y_gm = asc.TPipe(), in_gm(y)
    inbox = double_buffered(pipe, asc.TPosition.VECIN, 64)
    outbox = double_buffered(pipe, asc.TPosition.VECOUT, 64)
    ones = outbox.alloc_tensor(asc.float32)
    asc.duplicate(ones, 1.0, 64)
    store(outbox, y_gm, ones, 64)
    again = load(inbox, count=64, source=y_gm)
    inbox.free_tensor(again)


@asc.jit
def too_long_kernel(x, y):
    inbox = double_buffered(asc.TPipe(), asc.TPosition.VECIN, 8)
    copy_in(inbox, in_gm(x), 64)


@pytest.mark.parametrize(
    ("kernel", "lines", "words"),
    [
        (read_back_kernel, ["store(outbox,", "again = load("], "y[0:64]"),
        (too_long_kernel, ["copy_in(inbox,"], "inbox"),
    ],
)
def test_a_finding_in_a_helper_shows_the_lines_that_called_it(kernel, lines, words):
    with pytest.raises(lab.KernelError) as raised:
        kernel[1](np.ones(64, np.float32), np.ones(64, np.float32))
    finding = raised.value.findings[0]
    assert all(any(site.text.startswith(line) for site in finding.sites) for line in lines)
    assert words in finding.message and "helpers.py" not in finding.message.replace("test_h", "")


@pytest.mark.pyasc
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize("host", [bell_curve, unit])
def test_pyasc_translates_the_helpers(host, dtype):
    assert lab.to_ascendc(host, np.ones((5, 83), dtype)).count("DataCopyPad(") >= 2
