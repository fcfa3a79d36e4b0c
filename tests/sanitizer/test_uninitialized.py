"""Unwritten bytes may travel through elementwise instructions, but must not reach a result."""

import numpy as np
import pytest
from bench import (
    ALL,
    POS,
    allocate_scratch,
    collect_finding_kinds,
    collect_findings,
    create_queue,
    create_ramp,
    launch_kernel,
)

import npu_lab.asc as asc

F32 = asc.float32
SCALAR_MODE = asc.SelMode.VSEL_TENSOR_SCALAR_MODE


def run_with_uninitialized_tail(body, stored):
    """`a` has 41 written elements of 64. Run `body(a, b)` and store the start of `b`."""

    def kernel(y):
        pipe = asc.TPipe()
        a, b = allocate_scratch(pipe, F32, 64), allocate_scratch(pipe, F32, 128)
        asc.duplicate(a, 1.0, 41)
        body(a, b)
        asc.pipe_barrier(ALL)
        asc.data_copy_pad(y, b, asc.DataCopyExtParams(1, 4 * stored))

    return launch_kernel(kernel, np.zeros(stored, np.float32))


def chain_instructions(a, b):
    asc.exp(a, a, 64)
    asc.cast(b[64:].reinterpret_cast(asc.float16), a, asc.RoundMode.CAST_RINT, 64)
    asc.cast(b, b[64:].reinterpret_cast(asc.float16), asc.RoundMode.CAST_NONE, 64)


def compare_and_select(a, b):
    bits = b[64:].reinterpret_cast(asc.uint8)
    asc.compare_scalar(bits, a, 0.0, asc.CMPMODE.GT, 64)
    asc.select(b, bits, a, 0.0, SCALAR_MODE, 64)


@pytest.mark.parametrize(
    "body", [chain_instructions, compare_and_select, lambda a, b: asc.data_copy(b, a, 64)]
)
def test_taint_is_tracked_per_element(body):
    assert collect_finding_kinds(run_with_uninitialized_tail, body, 41) == []
    assert collect_finding_kinds(
        run_with_uninitialized_tail, body, 49 if body is compare_and_select else 42
    ) == ["uninitialized-read"]


def test_finding_names_first_read_and_sink():
    [finding] = collect_findings(run_with_uninitialized_tail, chain_instructions, 64)
    assert [site.call for site in finding.sites] == ["exp", "data_copy_pad"]
    assert "a[41:64]" in finding.message


def test_brcb_propagates_taint_only_from_read_elements():
    def body(a, b):
        asc.brcb(b, a[40:], 1, asc.BrcbRepeatParams())

    assert collect_finding_kinds(run_with_uninitialized_tail, body, 8) == []
    assert collect_finding_kinds(run_with_uninitialized_tail, body, 9) == ["uninitialized-read"]


def test_select_clears_taint_of_replaced_lanes():
    def body(a, b):
        bits = b[64:].reinterpret_cast(asc.uint8)
        for byte in range(8):
            bits.set_value(byte, 255 if byte < 5 else 0)
        asc.select(b, bits, a, 0.0, SCALAR_MODE, 64)

    assert collect_finding_kinds(run_with_uninitialized_tail, body, 64) == []


@pytest.mark.parametrize(
    "body",
    [
        lambda a, b: asc.reduce_sum(b, a, b, 42),
        lambda a, b: asc.whole_reduce_sum(b, a, 42, 1, 1, 1, 8),
        lambda a, b: b.set_value(0, a.get_value(41)),
        lambda a, b: asc.add(b, a, b, 1),
        lambda a, b: asc.axpy(b, a, 2.0, 1),
        lambda a, b: (
            asc.duplicate(b, 0.0, 8),
            asc.add(b, a[32:], b, 8, 2, asc.BinaryRepeatParams(1, 1, 1, 0, 1, 0)),
            asc.whole_reduce_sum(b, b, 8, 1, 1, 1, 8),
        ),
    ],
)
def test_uninitialized_data_in_reduction_scalar_or_accumulator_is_reported(body):
    assert collect_finding_kinds(run_with_uninitialized_tail, body, 1) == ["uninitialized-read"]


def test_previous_tile_is_uninitialized_after_alloc_tensor():
    def kernel(x):
        pipe = asc.TPipe()
        in_queue, total = create_queue(pipe, POS.VECIN), allocate_scratch(pipe, F32, 8)
        for count in (64, 8):
            tile = in_queue.alloc_tensor(F32)
            asc.data_copy(tile, x, count)
            in_queue.enque(tile)
            asc.reduce_sum(total, in_queue.deque(F32), total, 64)
            in_queue.free_tensor(tile)

    assert collect_finding_kinds(launch_kernel, kernel, create_ramp(64)) == ["uninitialized-read"]


def test_uninitialized_data_in_later_store_burst_is_reported():
    def kernel(y):
        local = allocate_scratch(asc.TPipe(), F32, 64)
        asc.duplicate(local, 1.0, 9)
        asc.pipe_barrier(ALL)
        asc.data_copy_pad(y, local, asc.DataCopyExtParams(2, 12))

    [finding] = collect_findings(launch_kernel, kernel, create_ramp(6))
    assert "local[9:11]" in finding.message


@pytest.mark.parametrize(
    ("strides", "mask", "is_right"),
    [((1, 1), 8, True), ((1, 2), 8, False), ((2, 1), 8, False), ((1, 1), 24, False)],
)
def test_wrong_stride_or_mask_gets_stride_advice(strides, mask, is_right):
    def rows_of_eight(a, b):
        asc.abs(b, a, mask, 4, asc.UnaryRepeatParams(1, 1, *strides))

    found = collect_findings(run_with_uninitialized_tail, rows_of_eight, 24 + mask)
    advice = [finding.advice for finding in found if finding.kind == "uninitialized-read"]
    assert len(advice) == (not is_right) and all("mask and the strides" in one for one in advice)


def test_undersized_reduction_scratch_is_reported():
    def kernel(room):
        pipe = asc.TPipe()
        x, work = allocate_scratch(pipe, F32, 4096), allocate_scratch(pipe, F32, room)
        asc.duplicate(x, 1.0, 4096)
        asc.reduce_max(work, x, work, 4096)

    [finding] = collect_findings(launch_kernel, lambda: kernel(64))
    assert finding.advice.startswith("enlarge `work` to hold work[0:128]. It is the scratch")
    assert not collect_findings(launch_kernel, lambda: kernel(128))
