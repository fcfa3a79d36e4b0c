"""Gather, Gatherb and GatherMask."""

import numpy as np
import pytest
from bench import (
    ALL,
    allocate_scratch,
    collect_finding_kinds,
    create_ramp,
    launch_kernel,
    run_in_ub,
    sample_normal,
)
from isa_bench import collect_body_finding_kinds, collect_body_findings, create_zeros

import npu_lab.asc as asc

F32, U32 = asc.float32, asc.uint32
SINGLE_REPEAT = asc.GatherMaskParams()


def create_offsets(*values, count=8):
    return np.uint32([*values, *[0] * (count - len(values))])


def test_gather_offsets_are_bytes_from_base():
    out, *_ = run_in_ub(
        lambda *all: asc.gather(*all, 4, 3),
        create_zeros(8),
        create_ramp(8) + 9,
        create_offsets(8, 0, 8),
    )
    assert out[:4].tolist() == [13, 11, 13, 0]


def test_gather_reads_offsets_contiguously_for_any_stride():
    x, places = sample_normal(256, np.float16), np.arange(256, dtype=np.uint32)[::-1] * 2
    out, *_ = run_in_ub(
        lambda *all: asc.gather(*all, 0, 16, 2, 1), create_zeros(32, x.dtype), x, places
    )
    assert (out == x[::-1].reshape(2, 128)[:, :16].reshape(-1)).all()


@pytest.mark.parametrize(
    ("offset", "expected"),
    [(28, []), (3, ["misaligned"]), (32, ["out-of-bounds"]), (2**31, ["out-of-bounds"])],
)
def test_gather_validates_each_offset(offset, expected):
    arrays = create_zeros(8), create_ramp(8), create_offsets(0, offset)
    assert collect_body_finding_kinds(lambda _, *all: asc.gather(*all, 0, 8), *arrays) == expected


@pytest.mark.parametrize(("offset", "expected"), [(28, []), (32, ["uninitialized-read"])])
def test_gather_propagates_taint_only_from_fetched_elements(offset, expected):
    def body(fresh, dst, places):
        src = fresh(F32, 64)
        asc.duplicate(src, 1.0, 8)
        asc.duplicate(src[16:], 1.0, 8)
        asc.gather(dst, src, places, 0, 8)

    assert collect_body_finding_kinds(body, create_zeros(8), create_offsets(64, offset)) == expected


@pytest.mark.parametrize(("offset", "expected"), [(28, []), (32, ["race"])])
def test_gather_races_only_with_overlapping_load(offset, expected):
    def kernel(x, given):
        pipe = asc.TPipe()
        src, dst, places = (
            allocate_scratch(pipe, F32, 16),
            allocate_scratch(pipe, F32, 8),
            allocate_scratch(pipe, U32, 8),
        )
        asc.data_copy(places, given, 8)
        asc.data_copy(src, x, 8)
        asc.pipe_barrier(ALL)
        asc.data_copy(src[8:], x, 8)
        asc.gather(dst, src, places, 0, 8)
        asc.pipe_barrier(ALL)
        asc.data_copy(x, dst, 8)

    assert (
        collect_finding_kinds(launch_kernel, kernel, create_ramp(8), create_offsets(offset))
        == expected
    )


def test_gatherb_copies_full_blocks():
    def body(*all):
        asc.gatherb(*all, 1, asc.GatherRepeatParams())

    x, order = create_ramp(128, np.uint16), np.uint32([7, 0, 0, 3, 2, 5, 6, 1])
    out, *_ = run_in_ub(body, create_zeros(128, np.uint16), x, order * 32)
    assert (out.reshape(8, 16) == x.reshape(8, 16)[order]).all()
    assert collect_body_finding_kinds(lambda _, *all: body(*all), out, x, order * 16) == [
        "misaligned"
    ]


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize(
    ("pattern", "first", "step"), [(1, 0, 2), (2, 1, 2), (3, 0, 4), (6, 3, 4), (7, 0, 1)]
)
def test_fixed_patterns_work_in_place(dtype, pattern, first, step):
    x, kept = sample_normal(512 // np.dtype(dtype).itemsize, dtype), []
    twice = asc.GatherMaskParams(1, 2, 8, 0)
    [out] = run_in_ub(
        lambda t: kept.append(asc.gather_mask(t, t, pattern, False, 0, twice).value), x
    )
    assert kept == [len(x) // step] and (out[: kept[0]] == x[first::step]).all()


def test_gather_mask_selects_by_compare_result():
    x, kept = sample_normal(256), []

    def body(dst, src, bits):
        asc.compare_scalar(bits.reinterpret_cast(asc.uint8), src, 1.0, asc.CMPMODE.GT, 256)
        kept.append(asc.gather_mask(dst, src, bits, True, 200, SINGLE_REPEAT).value)
        for place in range(kept[0], 64):
            dst.set_value(place, 0.0)

    out, *_ = run_in_ub(body, create_zeros(64), x, create_offsets())
    assert out[: kept[0]].tolist() == x[:200][x[:200] > 1].tolist()


@pytest.mark.parametrize(
    ("bits", "expected"), [(0xFF, []), (0x7F, ["uninitialized-read"]), (0x1FF, ["out-of-bounds"])]
)
def test_gather_mask_dst_holds_only_selected_elements(bits, expected):
    def body(_fresh, src, pattern, dst):
        asc.gather_mask(dst, src, pattern, False, 0, SINGLE_REPEAT)

    assert (
        collect_body_finding_kinds(body, create_ramp(64), create_offsets(bits), create_zeros(8))
        == expected
    )


def test_uninitialized_bits_taint_gather_mask_count():
    def body(fresh, src):
        asc.gather_mask(fresh(F32, 64), src, fresh(U32, 8), False, 0, SINGLE_REPEAT)

    assert collect_body_finding_kinds(body, create_ramp(64)) == ["uninitialized-read"]


def test_gather_mask_rejects_unknown_pattern():
    [finding] = collect_body_findings(
        lambda _, x: asc.gather_mask(x, x, 8, False, 0, SINGLE_REPEAT), create_ramp(64)
    )
    assert "no pattern 8" in finding.title
