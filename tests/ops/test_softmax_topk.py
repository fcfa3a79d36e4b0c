"""Softmax with top-k against float64 NumPy: values, order, traffic and findings."""

import numpy as np
import pytest
from ml_dtypes import bfloat16, finfo

import npu_lab as lab
from npu_lab import ops

TOLERANCE = {"float32": 2e-5, "float16": 2e-3, "bfloat16": 8e-3}


def create_logits(shape, dtype=np.float16):
    return np.asarray(np.random.default_rng(0).normal(0, 3, shape)).astype(dtype)


def check_softmax_topk(x, k):
    run = lab.profile(ops.softmax_topk, x, k)
    (values, indices), (expected, expected_indices) = run.output, ops.softmax_topk.reference(x, k)
    assert not run.findings
    assert run.ub_peak_bytes <= lab.current_device().chip.safe_ub_bytes
    assert (values.dtype, indices.dtype) == (x.dtype, np.int32)
    np.testing.assert_array_equal(indices, expected_indices, strict=True)
    absolute_tolerance = float(finfo(x.dtype).smallest_subnormal)
    np.testing.assert_allclose(
        values.astype(float), expected, TOLERANCE[x.dtype.name], absolute_tolerance
    )
    return run


def test_reference_normalises_full_row_and_breaks_ties_by_lower_index():
    values, indices = ops.softmax_topk.reference(np.log([1.0, 4, 1, 4]), 3)
    assert indices.tolist() == [1, 3, 0]
    np.testing.assert_allclose(values, [0.4, 0.4, 0.1])


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize(
    "shape, k",
    [
        ((), 1),
        ((0, 9), 2),
        ((7,), 7),
        ((2, 3, 33), 33),
        ((90, 160), 1),
        ((3, 1000), 64),
        ((41, 4097), 5),
        ((2, 9001), 1024),
        ((1, 151_936), 64),
        ((2, 30_001), 1),
    ],
)
def test_topk_matches_reference_for_any_shape(shape, k, dtype):
    check_softmax_topk(create_logits(shape, dtype), k)


def test_topk_accepts_transposed_bfloat16_view():
    check_softmax_topk(create_logits((500, 3), bfloat16).T, 9)


@pytest.mark.parametrize("length", [70, 8193, 50_257])
def test_topk_handles_ties_masks_and_nan_rows(length):
    x = np.full((6, length), -np.inf, np.float32)
    x[0], x[1] = 3, create_logits(length).round()
    x[2, [length - 1, 60]] = 1  # fewer than k are left, so masked entries follow in order
    x[3], x[5] = np.arange(length) / 1000, create_logits(length)
    x[5, 40] = np.nan
    check_softmax_topk(x, 50)


def test_one_row_of_gpt2_is_read_once_and_takes_under_five_softmaxes():
    x = create_logits((1, 50_257))
    run = check_softmax_topk(x, 50)
    assert run.gm_read_bytes < 1.04 * x.nbytes and run.gm_write_bytes < 0.04 * x.nbytes
    assert run.time_us < 5 * lab.profile(ops.softmax, x).time_us


def test_topk_of_many_rows_has_no_workspace_traffic():
    x = create_logits((40, 5000))
    run = check_softmax_topk(x, 8)
    assert (run.gm_read_bytes, run.gm_write_bytes) == (x.nbytes, 40 * 8 * 6)


def test_small_ub_reduces_tile_or_rejects_k():
    with lab.device(ub_bytes=16_384):
        check_softmax_topk(create_logits((2, 5000)), 20)
        with pytest.raises(ValueError, match="bytes of UB"):
            ops.softmax_topk(create_logits(5000), 1000)


@pytest.mark.parametrize(
    "x, k, error, words",
    [
        (create_logits(9), 0, ValueError, "k must be from 1 to 9"),
        (create_logits(9), 10, ValueError, "k must be from 1 to 9"),
        (create_logits(2000), 1025, ValueError, "k must be from 1 to 1,024"),
        (create_logits(9), 2.0, TypeError, "k must be an integer"),
        (create_logits((3, 0)), 1, ValueError, "last axis"),
        (np.zeros(9), 1, TypeError, "not float64"),
    ],
)
def test_invalid_argument_is_rejected(x, k, error, words):
    with pytest.raises(error, match=words):
        ops.softmax_topk(x, k)
