"""The operators with int8 results against float64 NumPy: values, traffic and findings."""

import numpy as np
import pytest

import npu_lab as lab
from npu_lab import ops

ROUNDING_TOLERANCE = 0.51


def create_codes(shape):
    return np.random.default_rng(0).integers(-128, 128, shape, np.int8)


def create_layer_norm_inputs(shape, dtype=np.float32, mean=0.0):
    rng, length = np.random.default_rng(0), shape[-1] if shape else 1
    arrays = rng.normal(mean, 1, shape), rng.normal(1, 0.3, length), rng.normal(0, 0.5, length)
    return [np.asarray(array).astype(dtype) for array in arrays]


def check_exp(q, scale, out_scale):
    run = lab.profile(ops.exp_int8, q, scale, out_scale)
    assert not run.findings
    assert (run.output.shape, run.output.dtype) == (q.shape, np.int8)
    assert (run.gm_read_bytes, run.gm_write_bytes) == (q.size, q.size)
    assert np.all(
        abs(run.output - ops.exp_int8.reference(q, scale, out_scale)) <= ROUNDING_TOLERANCE
    )


def check_layer_norm(x, gamma, beta):
    run = lab.profile(ops.layer_norm_int8, x, gamma, beta)
    (q, scale), (expected, expected_scale) = (
        run.output,
        ops.layer_norm_int8.reference(x, gamma, beta),
    )
    assert not run.findings
    assert run.ub_peak_bytes <= lab.current_device().chip.safe_ub_bytes
    assert (q.shape, scale.shape) == (x.shape, x.shape[:-1])
    assert (q.dtype, scale.dtype) == (np.int8, np.float32)
    assert np.all(abs(q - expected) <= ROUNDING_TOLERANCE)
    np.testing.assert_allclose(scale, expected_scale, 1e-4)
    assert run.gm_write_bytes == q.nbytes + scale.nbytes


def test_int8_references_match_hand_computed_values():
    expected = ops.exp_int8.reference(np.int8([0, 1, 9]), np.log(2), 0.4)
    np.testing.assert_allclose(expected, [2.5, 5, 127])
    q, scale = ops.layer_norm_int8.reference(np.float32([1, 3]), [1, 1], [0, 3], eps=0)
    np.testing.assert_allclose([*q, scale], [-127 / 4, 127, 4 / 127])


@pytest.mark.parametrize("shape", [(), (0, 3), (1,), (3, 171), (800_001,)])
def test_exp_matches_reference_for_any_shape(shape):
    check_exp(create_codes(shape), 0.03, 0.2)


@pytest.mark.parametrize("scale, out_scale", [(1e-6, 0.01), (0.7, 3e36), (0.8, 1e-40), (1e38, 1)])
def test_exp_saturates_and_never_overflows(scale, out_scale):
    check_exp(np.arange(-128, 128).astype(np.int8)[::-1], scale, out_scale)


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize(
    "shape",
    [
        (),
        (0, 5),
        (1,),
        (999, 5),
        (401, 8),
        (301, 17),
        (3, 67, 83),
        (90, 768),
        (83, 2101),
        (2, 20_001),
    ],
)
def test_layer_norm_matches_reference_for_any_shape(shape, dtype):
    check_layer_norm(*create_layer_norm_inputs(shape, dtype))


@pytest.mark.parametrize("length", [100, 20_001])
def test_layer_norm_handles_large_mean_constant_row_and_zero_result(length):
    x, gamma, beta = create_layer_norm_inputs((3, length), mean=1e5)
    x[1] = 7.3
    check_layer_norm(x, gamma, beta)
    check_layer_norm(x, gamma, 0 * beta)


def test_int8_operators_fit_small_ub():
    with lab.device(ub_bytes=4096):
        check_exp(create_codes(50_000), 0.03, 0.2)
        for shape in [(999, 3), (2, 1000)]:
            check_layer_norm(*create_layer_norm_inputs(shape))


@pytest.mark.parametrize(
    "op, args, error, words",
    [
        (ops.exp_int8, (np.zeros(3, np.uint8), 1, 1), TypeError, "int8, not uint8"),
        (ops.exp_int8, (create_codes(3), "1", 1), TypeError, "scale must be a positive number"),
        (ops.exp_int8, (create_codes(3), np.nan, 1), ValueError, "scale must be positive"),
        (ops.exp_int8, (create_codes(3), 1, 0), ValueError, "out_scale must be positive"),
        (
            ops.layer_norm_int8,
            (create_codes(3), *create_layer_norm_inputs((3,))[1:]),
            TypeError,
            "not int8",
        ),
        (
            ops.layer_norm_int8,
            (create_layer_norm_inputs((4,))[0], *create_layer_norm_inputs((3,))[1:]),
            ValueError,
            "gamma must have",
        ),
        (ops.layer_norm_int8, (*create_layer_norm_inputs((3,)), -1), ValueError, "eps"),
    ],
)
def test_invalid_argument_is_rejected(op, args, error, words):
    with pytest.raises(error, match=words):
        op(*args)
