"""The operators against float64 NumPy: values, traffic and findings."""

import inspect
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ml_dtypes import bfloat16, finfo

import npu_lab as lab
from npu_lab import ops

DTYPES = [np.float16, np.float32, bfloat16]
SOFTMAX_METHODS = ["auto", "resident", "three_pass", "online", "split"]
LAYER_NORM_METHODS = ["auto", "two_pass", "single_pass", "welford"]
TOLERANCES = {
    ops.exp: {"float32": 1e-6, "float16": 1e-3, "bfloat16": 8e-3},
    ops.softmax: {"float32": 2e-5, "float16": 2e-3, "bfloat16": 8e-3},
    ops.layer_norm: {"float32": 1e-4, "float16": 1e-2, "bfloat16": 8e-2},
}


def sample_normal(shape, dtype=np.float32, mean=0.0, deviation=1.0, seed=0):
    return np.asarray(np.random.default_rng(seed).normal(mean, deviation, shape)).astype(dtype)


def add_parameters(x):
    length = x.shape[-1] if x.ndim else 1
    return (
        x,
        sample_normal(length, x.dtype, 1, 0.1, seed=1),
        sample_normal(length, x.dtype, 0, 0.5, seed=2),
    )


def create_inputs(op, x):
    return add_parameters(x) if op is ops.layer_norm else (x,)


def check_operator(op, x, *args, **options):
    """Run `op`, and assert that it is within tolerance, has no findings and preserves `x`."""
    before = x.tobytes()
    run = lab.profile(op, x, *args, **options)
    assert not run.findings
    assert (run.output.shape, run.output.dtype, x.tobytes()) == (x.shape, x.dtype, before)
    assert run.ub_peak_bytes <= lab.current_device().chip.safe_ub_bytes
    actual, expected = run.output.astype(np.float64), op.reference(x, *args, **options)
    tolerance = TOLERANCES[op][x.dtype.name]
    if op is ops.layer_norm:
        allowed = tolerance
    else:
        allowed = np.maximum(tolerance * expected, float(finfo(x.dtype).smallest_subnormal))
    assert np.all(np.abs(actual - expected) <= allowed)
    return run


def count_passes(run, x):
    """Return the reads and writes of x and y, in multiples of the size of `x`."""
    moved = [0, 0]
    for core in run.launches[0].cores:
        for transfer in core.transfers:
            if transfer.array.name in ("x", "y"):
                moved[transfer.is_write] += transfer.size_bytes
    return moved[0] / x.nbytes, moved[1] / x.nbytes


@st.composite
def generate_cases(draw, max_cores=50):
    """Draw a tensor and a tiling that together need at most a few hundred tiles."""
    sizes = st.one_of(st.integers(1, 20), st.integers(1, 300), st.integers(250, 2600))
    tile = draw(st.one_of(st.none(), st.integers(1, 70), st.integers(1, 3000)))
    max_elements, shape = 60 * (tile or 1000), []
    for size in draw(st.lists(sizes, min_size=1, max_size=3)):
        shape.insert(0, min(size, max(1, max_elements // math.prod(shape))))
    cores = draw(st.one_of(st.none(), st.integers(1, 3), st.integers(1, max_cores)))
    x = sample_normal(shape, draw(st.sampled_from(DTYPES)))
    return x, {"tile": tile, "cores": cores, "buffers": draw(st.integers(1, 3))}


def create_seeded_settings(example_count):
    return settings(max_examples=example_count, derandomize=True, deadline=None, database=None)


@create_seeded_settings(60)
@given(generate_cases())
def test_exp_matches_reference_for_any_tiling_and_moves_each_byte_once(case):
    x, tiling = case
    run = check_operator(ops.exp, x, **tiling)
    assert run.gm_read_bytes == run.gm_write_bytes == x.nbytes


@create_seeded_settings(90)
@given(generate_cases(max_cores=40), st.sampled_from(SOFTMAX_METHODS), st.integers(0, 3))
def test_softmax_matches_reference_for_any_tiling_and_axis(case, method, back):
    x, tiling = case
    axis = -1 - back % x.ndim
    if method == "resident" and axis != -1 and x.shape[axis] > 400:
        method = "auto"
    check_operator(ops.softmax, x, axis, method, **tiling)


@create_seeded_settings(70)
@given(generate_cases(), st.sampled_from(LAYER_NORM_METHODS), st.booleans())
def test_layer_norm_matches_reference_for_any_tiling(case, method, gelu):
    x, tiling = case
    if method == "single_pass" and x.shape[-1] < 8:  # so few values may lie close, and cancel
        method = "auto"
    check_operator(ops.layer_norm, *add_parameters(x), method=method, gelu=gelu, **tiling)


@pytest.mark.parametrize("op", TOLERANCES)
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    "shape", [(), (1,), (0,), (0, 5), (5, 0), (7, 83), (600, 3), (300, 8), (23, 1000), (11, 2100)]
)
def test_default_tiling_matches_reference_for_any_shape(op, dtype, shape):
    check_operator(op, *create_inputs(op, sample_normal(shape, dtype)), cores=1)


@pytest.mark.parametrize("op", TOLERANCES)
def test_operator_accepts_non_contiguous_view(op):
    check_operator(op, *create_inputs(op, sample_normal((40, 30)).T[::-1, ::3]))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(3, 5), (5, 83)])
def test_operators_fit_768_bytes_of_ub(dtype, shape):
    x = sample_normal(shape, dtype)
    with lab.device(cores=4, ub_bytes=768):
        check_operator(ops.exp, x)
        check_operator(ops.softmax, x, 0)
        for method in ("auto", "three_pass", "online", "split"):
            check_operator(ops.softmax, x, method=method)
        for method in LAYER_NORM_METHODS:
            check_operator(ops.layer_norm, *add_parameters(x), method=method)


@pytest.mark.parametrize("op", TOLERANCES)
def test_insufficient_ub_reports_required_bytes(op):
    with lab.device(ub_bytes=32), pytest.raises(ValueError, match="needs at least .* bytes of UB"):
        op(*create_inputs(op, sample_normal((3, 50))))


@pytest.mark.parametrize("op", TOLERANCES)
def test_oversized_tile_reports_ub_overflow(op):
    with pytest.raises(lab.KernelError) as raised:
        op(*create_inputs(op, sample_normal((3, 50))), tile=65536)
    assert [finding.kind for finding in raised.value.findings] == ["ub-overflow"]


@pytest.mark.parametrize("dtype", DTYPES)
def test_exp_keeps_memory_or_a_pipe_busy_80_percent_of_a_long_launch(dtype):
    [timeline] = lab.profile(ops.exp, np.ones(2**24, dtype)).timelines
    assert max(timeline.memory_busy_us, timeline.pipe_busy_us["V"]) > 0.8 * timeline.time_us


@pytest.mark.parametrize("op", [ops.softmax, ops.layer_norm])
@pytest.mark.parametrize("shape", [(2**17, 8), (2**13, 83), (2**10, 1024), (20, 50_257)])
def test_the_vector_unit_is_busy_80_percent_of_a_long_launch(op, shape):
    with lab.device(cores=2):
        run = lab.profile(op, *create_inputs(op, np.ones(shape, np.float16)))
    assert run.pipe_busy_us["V"] > 0.8 * run.time_us


@pytest.mark.thorough
@pytest.mark.parametrize("op", TOLERANCES)
@pytest.mark.parametrize("shape", [(1, 32_000), (200, 768)])
def test_the_default_tiling_is_within_10_percent_of_the_best(op, shape):
    arrays = create_inputs(op, np.ones(shape, np.float16))
    with lab.device(cores=20):
        others = [{"tile": tile, "buffers": n} for tile in (2048, 4096, 7168) for n in (1, 2)]
        best = min(lab.profile(op, *arrays, **tiling).time_us for tiling in others)
        assert lab.profile(op, *arrays).time_us < 1.1 * best


@pytest.mark.pyasc
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_real_pyasc_compiles_every_kernel_in_every_layout(dtype):
    def launch_all():
        ops.exp(sample_normal(999, dtype))
        for shape in [(200, 5), (9, 1000), (2, 300, 70), (50, 4, 3)]:
            for method in SOFTMAX_METHODS[1:]:
                ops.softmax(sample_normal(shape, dtype), 1, method, cores=2)
        for tile in (None, 256):
            for method in LAYER_NORM_METHODS[1:]:
                arrays = add_parameters(sample_normal((9, 1000), dtype))
                ops.layer_norm(*arrays, method=method, gelu=True, tile=tile, cores=1)

    source = lab.to_ascendc(launch_all)
    assert source.count("__global__") == 23
    assert "GetValue" not in source


@pytest.mark.parametrize("op", TOLERANCES)
def test_reference_has_operator_signature(op):
    assert inspect.signature(op.reference) == inspect.signature(op)


def test_references_match_hand_computed_values():
    x = np.log(np.float32([1, 3]))
    assert ops.exp.reference(x) == pytest.approx([1, 3])
    assert ops.softmax.reference(x) == pytest.approx([0.25, 0.75])
    assert ops.layer_norm.reference(x, [2, 2], [0, 1], eps=0) == pytest.approx([-2, 3])
    with_gelu = ops.layer_norm.reference(x, [1, 1], [0, 0], eps=0, gelu=True)
    assert with_gelu == pytest.approx([-0.158808, 0.841192], abs=1e-6)


@pytest.mark.parametrize("dtype", DTYPES)
def test_exp_keeps_special_values(dtype):
    y = ops.exp(np.array([-np.inf, np.inf, 0, np.nan, 100]).astype(dtype))
    np.testing.assert_array_equal(y.astype(np.float64), [0, np.inf, 1, np.nan, np.inf])


def test_exp_is_accurate_for_subnormal_float16_results():
    check_operator(ops.exp, np.linspace(-18, 11, 5000).astype(np.float16))


@pytest.mark.parametrize("size", [41 * 16, 100_003, 1_000_003])
def test_exp_balances_elements_across_cores(size):
    cores = lab.profile(ops.exp, np.zeros(size, np.float16), cores=40).launches[0].cores
    shares = [sum(t.size_bytes for t in core.transfers if t.is_write) for core in cores]
    assert max(shares) - min(shares) <= max(64, max(shares) / 25)


@pytest.mark.parametrize("method", SOFTMAX_METHODS)
def test_softmax_of_large_float16_does_not_overflow(method):
    assert ops.softmax(np.float16([100, 200, 300]), method=method).tolist() == [0, 0, 1]


@pytest.mark.parametrize("method", SOFTMAX_METHODS)
@pytest.mark.parametrize("axis", [0, 1])
def test_masked_logits_give_zero_even_when_they_fill_whole_tiles(method, axis):
    x = sample_normal((3, 400), mean=-100, deviation=5)
    x[0, :300] = x[1, 64:256] = x[2, 1:] = -np.inf
    x = x if axis else x.T
    assert not check_operator(ops.softmax, x, axis, method, tile=64).output[np.isinf(x)].any()


@pytest.mark.parametrize("method", SOFTMAX_METHODS)
def test_nan_row_does_not_affect_other_rows(method):
    x = sample_normal((5, 40))
    x[1], x[2, 7], x[3, 0] = -np.inf, np.nan, np.inf
    y = ops.softmax(x, method=method, cores=2)
    np.testing.assert_allclose(y, ops.softmax.reference(x), rtol=2e-5, equal_nan=True)


@pytest.mark.parametrize("method", ["auto", "three_pass", "online", "split"])
@pytest.mark.parametrize("length, dtype", list(zip([32_000, 151_936, 50_257], DTYPES)))
def test_softmax_handles_vocabulary_sized_rows(method, length, dtype):
    check_operator(ops.softmax, sample_normal((2, length), dtype, deviation=3), method=method)


@pytest.mark.parametrize("shape", [(5000, 3), (3, 5, 3000), (700, 4, 3)])
def test_softmax_on_inner_axis_launches_once_without_copying(shape):
    x = sample_normal(shape, np.float16)
    [launch] = check_operator(ops.softmax, x, -2, cores=2).launches
    assert np.shares_memory(launch.arguments["x"], x)


@pytest.mark.parametrize("method", SOFTMAX_METHODS)
@pytest.mark.parametrize("shape", [(5001, 3), (5001, 2, 3)])
def test_tiny_rows_and_slabs_share_a_tile(method, shape):
    assert check_operator(ops.softmax, sample_normal(shape), 1, method, cores=2).instructions < 5000


@pytest.mark.parametrize(
    "method, expected", [("resident", (1, 1)), ("three_pass", (3, 2)), ("online", (2, 1))]
)
@pytest.mark.parametrize("tile", [None, 300])
def test_softmax_method_has_expected_traffic(method, expected, tile):
    x = sample_normal((6, 1001), np.float16)
    run = check_operator(ops.softmax, x, method=method, tile=tile)
    assert (run.gm_read_bytes / x.nbytes, run.gm_write_bytes / x.nbytes) == expected


def test_split_puts_one_row_on_every_core():
    run = check_operator(
        ops.softmax, sample_normal((1, 1, 32000), np.float16), method="split", cores=25
    )
    assert all(core.transfers for core in run.launches[0].cores)


@pytest.mark.parametrize(
    "method, reads", [("two_pass", 3), ("single_pass", 2), ("welford", 2), ("auto", 2)]
)
def test_layer_norm_reads_a_row_once_if_it_fits_the_tile(method, reads):
    x, gamma, beta = add_parameters(sample_normal((6, 1001), np.float16))
    assert count_passes(
        check_operator(ops.layer_norm, x, gamma, beta, method=method, tile=1001), x
    ) == (1, 1)
    run = check_operator(ops.layer_norm, x, gamma, beta, method=method, tile=1000, cores=1)
    assert count_passes(run, x) == (reads, 1)
    assert run.gm_read_bytes == reads * x.nbytes + gamma.nbytes + beta.nbytes


@pytest.mark.parametrize("method", LAYER_NORM_METHODS)
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("length", [1, 70, 777, 30_003])
def test_a_constant_row_gives_beta_exactly(method, dtype, length):
    limits = finfo(dtype)  # the sum of the largest overflows, and so do the squares of its root
    extremes = [limits.max, limits.min, 2 * math.sqrt(limits.max), limits.smallest_subnormal]
    constants = np.array([0.1, -1000.7, 2999, *map(float, extremes)]).astype(dtype)[:, None]
    x, gamma, beta = add_parameters(np.repeat(constants, length, axis=1))
    assert (ops.layer_norm(x, gamma, beta, method=method) == beta).all()


@pytest.mark.parametrize("eps", [1e-60, 1e60])
def test_a_constant_row_gives_beta_even_if_float32_cannot_hold_eps(eps):
    x, gamma, beta = add_parameters(np.full((2, 70), 0.1, np.float32))
    assert (ops.layer_norm(x, gamma, beta, eps) == beta).all()


@pytest.mark.parametrize("op", [ops.softmax, ops.layer_norm])
@pytest.mark.parametrize("length", [65, 71, 72, 127])
def test_tail_tile_ignores_stale_data(op, length):
    x = sample_normal((3, length), mean=5)
    for method in SOFTMAX_METHODS if op is ops.softmax else LAYER_NORM_METHODS:
        check_operator(op, *create_inputs(op, x), method=method, tile=64, cores=2)


@pytest.mark.parametrize(
    "op, dtype, length",
    [
        (ops.softmax, np.float16, 21_800),
        (ops.softmax, np.float32, 14_900),
        (ops.layer_norm, np.float16, 9000),
        (ops.layer_norm, np.float32, 7600),
    ],
)
def test_longest_documented_resident_row_is_read_once(op, dtype, length):
    x = sample_normal((2, length), dtype)
    assert count_passes(check_operator(op, *create_inputs(op, x), cores=1), x) == (1, 1)


@pytest.mark.parametrize("tile", [None, 100])
def test_only_single_pass_loses_accuracy_with_large_mean(tile):
    arrays = add_parameters(sample_normal((8, 768), mean=1000))
    expected = ops.layer_norm.reference(*arrays)
    for method in LAYER_NORM_METHODS:
        error = np.abs(ops.layer_norm(*arrays, method=method, tile=tile) - expected).max()
        assert error > 0.05 if method == "single_pass" else error < 1e-3


@pytest.mark.parametrize("method", LAYER_NORM_METHODS)
@pytest.mark.parametrize("tile", [None, 256])
def test_outliers_whose_squares_overflow_half_are_normalised(method, tile):
    x = sample_normal((4, 768), np.float16)
    x[0, 447] = x[1, 0] = 3000
    check_operator(ops.layer_norm, *add_parameters(x), method=method, tile=tile)


@pytest.mark.parametrize("length", [100, 60_000])
def test_gamma_and_beta_may_be_wider_than_x(length):
    x, gamma, beta = add_parameters(sample_normal((3, length)))
    check_operator(ops.layer_norm, x.astype(np.float16), gamma, beta.astype(bfloat16), gelu=True)


X, GAMMA, BETA = add_parameters(sample_normal((2, 8)))
BAD_CALLS = [
    (TypeError, "float16, float32 or bfloat16, not int64", lambda: ops.exp(np.int64([1]))),
    (TypeError, "not float64", lambda: ops.softmax([1.0, 2.0])),
    (TypeError, "beta must be an array of float16", lambda: ops.layer_norm(X, GAMMA, None)),
    (ValueError, r"shape \(8,\), not \(7,\)", lambda: ops.layer_norm(X, GAMMA[1:], BETA)),
    (ValueError, "eps must be finite", lambda: ops.layer_norm(X, GAMMA, BETA, eps=-1)),
    (TypeError, "eps must be a number", lambda: ops.layer_norm(X, GAMMA, BETA, "welford")),
    (TypeError, "True or False", lambda: ops.layer_norm(X, GAMMA, BETA, gelu="tanh")),
    (ValueError, "'two_pass', .* not 'x'", lambda: ops.layer_norm(X, GAMMA, BETA, method="x")),
    (ValueError, "'online', 'split', not 'fast'", lambda: ops.softmax(X, method="fast")),
    (ValueError, "axis must be from -2 to 1, not 2", lambda: ops.softmax(X, 2)),
    (ValueError, "tile must be from 1", lambda: ops.exp(X, tile=0)),
    (TypeError, "tile must be an integer", lambda: ops.exp(X, tile=64.0)),
    (ValueError, "cores must be from 1 to 65,535", lambda: ops.exp(X, cores=-1)),
    (ValueError, "buffers must be from 1 to 8", lambda: ops.exp(X, buffers=9)),
    (ValueError, "cores must be from 1 to 40", lambda: ops.softmax(X, method="split", cores=41)),
    (ValueError, "use 'online'", lambda: ops.softmax(sample_normal(50_000), method="resident")),
]


@pytest.mark.parametrize("error, message, call", BAD_CALLS, ids=[bad[1] for bad in BAD_CALLS])
def test_invalid_argument_error_names_allowed_values(error, message, call):
    with pytest.raises(error, match=message):
        call()
