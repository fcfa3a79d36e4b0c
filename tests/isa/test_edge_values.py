"""Edge values from the vendor's tables, and the keys of the decode cache."""

import numpy as np
import pytest
from bench import (
    ALL,
    allocate_scratch,
    collect_finding_kinds,
    create_ramp,
    launch_kernel,
    run_in_ub,
)

import npu_lab.asc as asc


def to_bits(values):
    return values.view(f"u{values.itemsize}").tolist()


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize(
    "body, wanted",
    [
        (lambda out, a, b: asc.max(out, a, b, 4), [0.0, 0.0, 0.0, -0.0]),
        (lambda out, a, b: asc.min(out, a, b, 4), [0.0, -0.0, -0.0, -0.0]),
        (lambda out, a, b: asc.maxs(out, b, -0.0, 4), [0.0, -0.0, 0.0, -0.0]),
        (lambda out, a, b: asc.mins(out, b, 0.0, 4), [0.0, -0.0, 0.0, -0.0]),
        (lambda out, a, b: asc.relu(out, a, 4), [0.0] * 4),
        (lambda out, a, b: asc.leaky_relu(out, a, np.inf, 2), [0.0, 0.0, 1.0, 1.0]),
        (lambda out, a, b: asc.block_reduce_max(out, a, 1, 4, 1, 1, 8), [0.0, 1.0, 1.0, 1.0]),
        (lambda out, a, b: asc.block_reduce_min(out, a, 1, 4, 1, 1, 8), [-0.0, 1.0, 1.0, 1.0]),
    ],
)
def test_positive_zero_ranks_above_negative_zero(body, wanted, dtype):
    a, b = np.array([[0.0, 0.0, -0.0, -0.0], [0.0, -0.0, 0.0, -0.0]], dtype)
    assert to_bits(run_in_ub(body, np.ones(4, dtype), a, b)[0]) == to_bits(np.array(wanted, dtype))


def test_rounding_negative_zero_returns_positive_zero():
    out, _ = run_in_ub(
        lambda out, a: asc.cast(out, a, asc.RoundMode.CAST_RINT, 1),
        create_ramp(1),
        np.array([-0.0], np.float32),
    )
    assert to_bits(out) == [0]


@pytest.mark.parametrize("stride, lanes", [(8, 64), (16, 64), (2, 16)])
def test_reduction_index_includes_gaps_between_repeats(stride, lanes):
    x, where = np.zeros(32 * stride + 64, np.float32), 24 * stride + 5
    x[where] = -9
    out, *_ = run_in_ub(
        lambda out, a, work: asc.reduce_min(out, a, work[64:], lanes, 4, stride, True) or
        asc.duplicate(work, 0.0, 128),
        create_ramp(2), x, create_ramp(128),
    )  # fmt: skip
    assert out[0] == -9 and to_bits(out)[1] == where


@pytest.mark.parametrize("count, expected", [(64, ["race"]), (128, [])])
def test_single_repeat_reduction_with_index_sets_no_flag(count, expected):
    def kernel(y):
        a = allocate_scratch(asc.TPipe(), asc.float32, 256)
        asc.duplicate(a, 1.0, 128)
        asc.reduce_max(a[128:], a, a[192:], count, True)
        asc.data_copy_pad(y, a[128:], asc.DataCopyExtParams(1, 8))

    assert collect_finding_kinds(launch_kernel, kernel, create_ramp(2)) == expected


def test_count_form_without_set_mask_runs_one_repeat_with_mask_register():
    def body(a, b):
        asc.set_vector_mask(10, dtype=asc.float32, mode=asc.MaskMode.NORMAL)
        asc.adds(a, a, 1.0, 256, is_set_mask=False)
        asc.add(b, a, a, 256, is_set_mask=False)  # pyasc drops the flag here

    a, b = run_in_ub(body, *np.zeros((2, 256), np.float32))
    assert a.sum() == 10 and b.sum() == 20


def test_compare_accepts_int8_destination():
    x = create_ramp(64)
    out, *_ = run_in_ub(
        lambda out, a, b: asc.compare(out, a, b, asc.CMPMODE.LT, 64),
        np.ones(8, np.int8),
        x,
        x[::-1],
    )
    assert out.tolist() == [-1] * 4 + [0] * 4


def test_trace_distinguishes_buffers_at_same_address():
    def kernel(y):
        pipe = asc.TPipe()
        first = allocate_scratch(pipe, asc.float32, 8)
        fill(first)
        pipe.reset()
        second = allocate_scratch(pipe, asc.float32, 8)
        fill(second)
        asc.pipe_barrier(ALL)
        asc.data_copy(y, second, 8)

    def fill(tensor):
        asc.duplicate(tensor, 1.0, 8)

    records = launch_kernel(kernel, create_ramp(8)).launches[0].cores[0].records
    assert [access.buffer.name for r in records for access in r.writes] == ["first", "second"]


@pytest.mark.parametrize("counts", [(8, 8.0), (8.0, 8)])
def test_float_count_is_rejected_regardless_of_decode_cache(counts):
    def kernel(y):
        a = allocate_scratch(asc.TPipe(), asc.float32, 8)
        for count in counts:
            asc.duplicate(a, 1.0, count)

    assert collect_finding_kinds(launch_kernel, kernel, create_ramp(8)) == ["bad-parameter"]
