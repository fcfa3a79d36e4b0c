"""Copies, atomic stores, and the behaviour of invalid copies on a non-strict device."""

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
from numpy.testing import assert_array_equal

import npu_lab as lab
import npu_lab.asc as asc

Ext, Pad = asc.DataCopyExtParams, asc.DataCopyPadExtParams


def copy_through_ub(load, store=lambda y, t: asc.data_copy(y, t, 32), x=None):
    """Fill 32 floats of UB with -1, load into them, and store them."""
    y = np.zeros(32, np.float32)

    def kernel(x_gm, y_gm):
        local = allocate_scratch(asc.TPipe(), asc.float32, 32)
        asc.duplicate(local, -1.0, 32)
        asc.pipe_barrier(ALL)
        load(local, x_gm)
        asc.pipe_barrier(ALL)
        store(y_gm, local)

    run = launch_kernel(kernel, create_ramp(64) if x is None else x, y)
    run.output = y.tolist()
    return run


def test_data_copy_strides_are_gaps_in_blocks():
    run = copy_through_ub(lambda t, x: asc.data_copy(t, x[1:], asc.DataCopyParams(2, 1, 2, 1)))
    assert run.output == [*range(2, 10), *[-1] * 8, *range(26, 34), *[-1] * 8]
    assert (run.gm_read_bytes, run.gm_write_bytes, run.ub_peak_bytes) == (64, 128, 128)


@pytest.mark.parametrize(
    ("padding", "expected"),
    [
        (Pad(asc.float32, True, 0, 0, 9.0), [1, 2, 3, 1, 1, 1, 1, 1, 5, 6, 7, 5, 5, 5, 5, 5]),
        (Pad(asc.float32, True, 2, 1, 9.0), [9, 9, 1, 2, 3, 9, 9, 9, 9, 9, 5, 6, 7, 9, 9, 9]),
        (
            asc.DataCopyPadParams(True, 0, 1, 0x40000000),
            [1, 2, 3, 2, 2, 2, 2, 2, 5, 6, 7, *[2] * 5],
        ),
    ],
)
def test_padded_load_pads_each_burst_to_block(padding, expected):
    run = copy_through_ub(lambda t, x: asc.data_copy_pad(t, x, Ext(2, 12, 4, 0), padding))
    assert run.output == expected + [-1] * 16


def test_padding_without_is_pad_is_uninitialized_unless_pad_value_is_set():
    def load(t, x):
        asc.data_copy_pad(t, x, Ext(1, 24), Pad(asc.float32, False, 0, 2))

    assert collect_finding_kinds(copy_through_ub, load) == ["uninitialized-read"]
    assert copy_through_ub(lambda t, x: (asc.set_pad_value(4.0), load(t, x))).output[5:9] == [
        6,
        4,
        4,
        -1,
    ]


def test_padded_store_writes_exact_bytes():
    run = copy_through_ub(
        lambda t, x: asc.data_copy(t, x, 32),
        lambda y, t: asc.data_copy_pad(y[1:], t, Ext(2, 8, 1, 4)),
    )
    assert run.output[:7] == [0, 1, 2, 0, 17, 18, 0]
    assert run.gm_write_bytes == 16


def test_ub_to_ub_copy_applies_strides():
    d = run_in_ub(
        lambda d, x: asc.data_copy(d, x, asc.DataCopyParams(2, 1, 1, 0)),
        np.zeros(16, np.float32),
        create_ramp(24),
    )[0]
    assert_array_equal(d, np.r_[1:9, 17:25])


@pytest.mark.parametrize(("mode", "expected"), [("add", 6.5), ("max", 3), ("min", 0.5)])
def test_atomic_stores_combine_and_do_not_race(mode, expected):
    def kernel(y):
        local = allocate_scratch(asc.TPipe(), asc.float32, 8)
        asc.duplicate(local, asc.get_block_idx() + 1, 8)
        asc.pipe_barrier(ALL)
        getattr(asc, f"set_atomic_{mode}")(asc.float32)
        asc.data_copy(y, local, 8)
        asc.set_atomic_none()

    y = np.full(8, 0.5, np.float32)
    assert not launch_kernel(kernel, y, cores=3).findings
    assert_array_equal(y, expected)


@pytest.mark.parametrize(
    ("kind", "load"),
    [
        ("truncated-copy", lambda t, x: asc.data_copy(t, x, 7)),
        ("misaligned", lambda t, x: asc.data_copy(t[1:], x, 8)),
        ("out-of-bounds", lambda t, x: asc.data_copy(t, x[-1:], 8)),
        ("out-of-bounds", lambda t, x: asc.data_copy(t, x, asc.DataCopyParams(2, 1, 7, 0))),
        ("out-of-bounds", lambda t, x: asc.data_copy_pad(t, x, Ext(5, 4), Pad(asc.float32))),
        ("out-of-bounds", lambda t, x: x.get_value(64)),
        ("bad-parameter", lambda t, x: asc.data_copy_pad(t, x, Ext(4096, 4), Pad(asc.float32))),
        (
            "bad-parameter",
            lambda t, x: asc.data_copy_pad(t, x, Ext(1, 4), Pad(asc.float32, True, 9)),
        ),
        ("bad-parameter", lambda t, x: asc.data_copy_pad(t, x, Ext(1, 4))),
        ("bad-parameter", lambda t, x: asc.data_copy(x, x, 8)),
        ("bad-parameter", lambda t, x: asc.exp(t, x, 8)),
        ("bad-parameter", lambda t, x: asc.data_copy(t, asc.GlobalTensor(), 8)),
        ("dtype-mismatch", lambda t, x: asc.data_copy_pad(t, x, Ext(1, 4), Pad(asc.float16))),
    ],
)
def test_invalid_copy_reports_expected_kind(kind, load):
    assert collect_finding_kinds(copy_through_ub, load) == [kind]


def test_non_strict_device_truncates_partial_block():
    with lab.device(strict=False):
        run = copy_through_ub(lambda t, x: asc.data_copy(t, x, 15))
    assert run.output[6:10] == [7, 8, -1, -1]
    assert [finding.kind for finding in run.findings] == ["truncated-copy"]


def test_non_strict_overrun_reads_uninitialized_data_and_preserves_other_arrays():
    memory = create_ramp(32)

    def kernel(x):
        local = allocate_scratch(asc.TPipe(), asc.float32, 16)
        asc.data_copy(local, x[4:], 16)
        asc.pipe_barrier(ALL)
        asc.data_copy(x, local, 16)

    with lab.device(strict=False):
        assert set(collect_finding_kinds(launch_kernel, kernel, memory[8:16])) == {"out-of-bounds"}
    assert_array_equal(memory, np.r_[1:9, 13:17, [np.nan] * 4, 17:33])


@pytest.mark.parametrize(("count", "expected"), [(100, []), (101, ["out-of-bounds"])])
def test_padding_may_complete_the_last_block_of_a_static_tensor(count, expected):
    def kernel(x):
        local = asc.LocalTensor(asc.float32, asc.TPosition.VECIN, 0, 100)
        asc.data_copy_pad(local, x, Ext(1, 4 * count), Pad(asc.float32))
        asc.pipe_barrier(ALL)
        asc.data_copy_pad(x, local, Ext(1, 400))

    assert collect_finding_kinds(launch_kernel, kernel, create_ramp(128)) == expected


def test_partial_atomic_add_reports_no_unwritten_output():
    def kernel(y):
        local = allocate_scratch(asc.TPipe(), asc.float32, 8)
        asc.duplicate(local, 1.0, 8)
        asc.pipe_barrier(ALL)
        asc.set_atomic_add(asc.float32)
        asc.data_copy(y[8:], local, 8)
        asc.set_atomic_none()

    assert collect_finding_kinds(launch_kernel, kernel, create_ramp(32)) == []
