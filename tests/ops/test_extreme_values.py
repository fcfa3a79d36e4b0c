"""With default options, the operators are accurate over the whole range of each dtype."""

import ml_dtypes
import numpy as np
import pytest

from npu_lab import ops

DTYPES = [np.float16, np.float32, ml_dtypes.bfloat16]
LAYER_NORM_TOLERANCES = {"float32": 1e-4, "float16": 1e-2, "bfloat16": 8e-2}
SOFTMAX_TOLERANCES = {"float32": 2e-5, "float16": 2e-3, "bfloat16": 8e-3}


def create_rows(dtype, length):
    """Return one row for each of eight magnitudes, from the smallest normal to the largest."""
    limits = ml_dtypes.finfo(dtype)
    magnitudes = np.geomspace(float(limits.smallest_normal), float(limits.max), 8)
    return (np.random.default_rng(0).uniform(-1, 1, (8, length)) * magnitudes[:, None]).astype(
        dtype
    )


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("length", [83, 20_000])
@pytest.mark.parametrize("eps", [1e-5, 0.0])
def test_layer_norm_matches_float64_at_every_magnitude(dtype, length, eps):
    arguments = create_rows(dtype, length), np.ones(length, "f4"), np.zeros(length, "f4"), eps
    expected, tolerance = (
        ops.layer_norm.reference(*arguments),
        LAYER_NORM_TOLERANCES[dtype.__name__],
    )
    for operator in (ops.layer_norm, ops.layer_norm_sharded):
        np.testing.assert_allclose(operator(*arguments).astype("f8"), expected, 0, tolerance)
    codes, scales = ops.layer_norm_int8(*arguments)
    np.testing.assert_allclose(codes * scales[:, None], expected, 0, 0.01)


def test_layer_norm_refuses_eps_that_rescaling_would_change():
    ones = np.ones(83, np.float32)
    with pytest.raises(ValueError, match=r"eps must be at most 1e\+09"):
        ops.layer_norm(create_rows(np.float32, 83), ones, ones, eps=1e30)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("length", [83, 30_000])
def test_softmax_matches_float64_at_every_magnitude(dtype, length):
    x, limits = create_rows(dtype, length), ml_dtypes.finfo(dtype)
    expected, tolerance = ops.softmax.reference(x), SOFTMAX_TOLERANCES[dtype.__name__]
    floor = float(limits.smallest_normal) * tolerance
    np.testing.assert_allclose(ops.softmax(x).astype("f8"), expected, tolerance, floor)
    values, indices = ops.softmax_topk(x, 4)
    expected_values, expected_indices = ops.softmax_topk.reference(x, 4)
    np.testing.assert_allclose(values.astype("f8"), expected_values, tolerance, floor)
    np.testing.assert_array_equal(indices, expected_indices)
