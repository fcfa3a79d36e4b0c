"""Sort32, MrgSort and the routines around them, against NumPy's stable sort."""

import numpy as np
import pytest
from bench import ALL, allocate_scratch, launch_kernel, run_in_ub, sample_normal
from isa_bench import (
    collect_body_finding_kinds,
    collect_body_findings,
    create_zeros,
    pack_records,
    unpack_records,
)

import npu_lab.asc as asc

F32, U32 = asc.float32, asc.uint32


def create_indices(count):
    return np.arange(count, dtype=np.uint32)


def test_sort32_is_stable_and_puts_nan_first():
    scores = np.full(32, -np.inf, np.float32)
    scores[:6] = 3, 7, 7, 1, np.inf, -np.nan
    out, *_ = run_in_ub(
        lambda *all: asc.sort32(*all, 1), create_zeros(64), scores, create_indices(32)[::-1].copy()
    )
    assert (31 - unpack_records(out)[1][:8]).tolist() == [5, 4, 1, 2, 0, 3, 6, 7]


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize("repeats", [1, 2, 4, 5, 17, 65, 200])
def test_full_sort_is_stable(dtype, repeats):
    n = 32 * repeats
    scores, room = sample_normal(n, dtype).round(1) + 0, create_zeros(8 * n, np.uint8).view(dtype)
    out, *_ = run_in_ub(
        lambda *all: asc.sort(*all, repeats, True), room, scores, create_indices(n), room
    )
    order = np.argsort(-scores, kind="stable")
    assert (unpack_records(out)[1] == order).all() and (
        unpack_records(out)[0] == scores[order]
    ).all()


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_concat_aliases_source_and_extract_splits_records(dtype):
    def body(values, indices, scores, index, out, tmp):
        alias = tmp[0:]
        asc.adv.concat(alias, scores, tmp, 4)
        asc.sort(out, alias, index, tmp, 2, is_full_sort=True)
        asc.adv.extract(values, indices, out, 2)
        asc.duplicate(indices[64:], 0, 64)

    scores, room = sample_normal(64, dtype), create_zeros(512, np.uint8).view(dtype)
    arrays = (
        create_zeros(64, dtype),
        create_zeros(128, np.uint32),
        scores,
        create_indices(64),
        room,
        room,
    )
    values, indices, *_ = run_in_ub(body, *arrays)
    assert (indices[:64] == np.argsort(-scores, kind="stable")).all()
    assert (values == scores[indices[:64]]).all()


def test_float16_extract_requires_double_index_capacity():
    def extract(_fresh, values, indices, src):
        asc.adv.extract(values, indices, src, 1)

    arrays = (
        create_zeros(32, np.float16),
        create_zeros(32, np.uint32),
        create_zeros(128, np.float16),
    )
    [finding] = collect_body_findings(extract, *arrays)
    assert "room for 64" in finding.advice and finding.severity == "warning"


LISTS = pack_records(np.float32([9, 4, 8, 4, 2, 0, 0, 0]), create_indices(8))


def merge_lists(dst, src, lengths=(2, 3, 0, 0), suspends=False, valid_bit=3, repeats=1, second=4):
    info = asc.MrgSort4Info(list(lengths), suspends, valid_bit, repeats)
    asc.mrg_sort(dst, asc.MrgSortSrcList(F32, src, src[second:], src, src), info)


def test_merge_tie_prefers_lower_list_index():
    out, _ = run_in_ub(merge_lists, create_zeros(16), LISTS)
    assert unpack_records(out)[1][:5].tolist() == [0, 2, 1, 3, 4]


def test_suspended_merge_stops_at_exhausted_list():
    counts = []

    def body(dst, src):
        merge_lists(dst, src, suspends=True)
        counts.extend(each.value for each in asc.get_mrg_sort_result())
        dst.set_value(15, 0.0)
        for place in range(6, 10):
            dst.set_value(place, 0.0)

    out, _ = run_in_ub(body, create_zeros(16), LISTS)
    assert unpack_records(out)[1][:3].tolist() == [0, 2, 1] and counts == [2, 1, 0, 0]
    [finding] = collect_body_findings(
        lambda _, *all: merge_lists(*all, suspends=True), create_zeros(16), LISTS
    )
    assert finding.kind == "uninitialized-read" and "undefined" in finding.message


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"lengths": (3, 3, 0, 0)}, "record 2 has the score 8, after 4"),
        ({"valid_bit": 5}, "3 for two lists"),
        ({"repeats": 2}, "cannot repeat"),
        ({"second": 3}, "8-byte boundary"),
        ({"lengths": (2, 7, 0, 0)}, "runs outside"),
    ],
)
def test_invalid_merge_reports_cause(change, words):
    assert (
        words
        in collect_body_findings(
            lambda _, *all: merge_lists(*all, **change), create_zeros(16), LISTS
        )[0].message
    )


def test_in_place_sort_reports_overlap():
    assert collect_body_finding_kinds(
        lambda _, x, i: asc.sort32(x, x, i, 1), create_zeros(64), create_indices(32)
    ) == ["overlap"]


@pytest.mark.parametrize(("pads", "expected"), [(False, ["uninitialized-read"]), (True, [])])
def test_sort_requires_padded_scores_but_not_padded_indices(pads, expected):
    def top_eight(fresh, best, x, index):
        scores, indices, out, tmp = fresh(F32, 64), fresh(U32, 64), fresh(F32, 128), fresh(F32, 128)
        if pads:
            asc.duplicate(scores, -np.inf, 64)
        asc.data_copy(scores, x, 40)
        asc.data_copy(indices, index, 40)
        asc.sort(out, scores, indices, tmp, 2, True)
        asc.data_copy(best, out, 16)

    assert (
        collect_body_finding_kinds(
            top_eight, create_zeros(16), sample_normal(40), create_indices(40)
        )
        == expected
    )


def test_uninitialized_index_moves_with_its_score():
    def body(fresh, best, x):
        out = fresh(F32, 128)
        asc.sort(out, x, fresh(U32, 64), fresh(F32, 128), 2, True)
        asc.gather_mask(best, out, pattern, False, 0, asc.GatherMaskParams(1, 2, 8, 0))

    for pattern, expected in ((1, []), (2, ["uninitialized-read"])):  # noqa: B007
        assert collect_body_finding_kinds(body, create_zeros(64), sample_normal(64)) == expected


def test_composite_call_orders_its_instructions():
    arrays = create_zeros(512), sample_normal(256), create_indices(256), create_zeros(512)
    assert not collect_body_findings(
        lambda _, *all: asc.sort(*all, 8, True), *arrays, auto_sync=False
    )


def test_cores_sort_rows_independently():
    def kernel(x, index, y):
        pipe, row = asc.TPipe(), asc.get_block_idx()
        scores, indices = allocate_scratch(pipe, F32, 160), allocate_scratch(pipe, U32, 160)
        out, tmp = allocate_scratch(pipe, F32, 320), allocate_scratch(pipe, F32, 320)
        asc.data_copy(scores, x[row * 160 :], 160)
        asc.data_copy(indices, index, 160)
        asc.pipe_barrier(ALL)
        asc.sort(out, scores, indices, tmp, 5, True)
        asc.pipe_barrier(ALL)
        asc.data_copy(y[row * 320 :], out, 320)

    x, y = sample_normal(960), create_zeros(1920)
    assert not launch_kernel(kernel, x, create_indices(160), y, cores=6).findings
    assert (unpack_records(y)[1].reshape(6, -1) == np.argsort(-x.reshape(6, -1))).all()


def test_unsupported_instruction_is_rejected():
    [finding] = collect_body_findings(lambda _, x: asc.rp_sort16(x, x, 1), create_zeros(64))
    assert "910B has no rp_sort16" in finding.title and "sort32" in finding.advice
