"""Vector instructions against float64 NumPy and the documented behaviour of the chip."""

from fractions import Fraction

import numpy as np
import pytest
from bench import collect_finding_kinds, collect_findings, create_ramp, run_in_ub, sample_normal
from ml_dtypes import bfloat16
from numpy.testing import assert_allclose, assert_array_equal

import npu_lab.asc as asc

R = asc.RoundMode
FLOATS = pytest.mark.parametrize("dtype", [np.float16, np.float32])
DENSE, DENSE2 = asc.UnaryRepeatParams(), asc.BinaryRepeatParams()
FORMULAS = {  # of the old dst d, the sources a and b, and the scalar 0.5
    "exp": (1, lambda d, a, b: np.exp(a)),
    "abs": (1, lambda d, a, b: np.abs(a)),
    "relu": (1, lambda d, a, b: np.maximum(a, 0)),
    "ln": (1, lambda d, a, b: np.log(a)),
    "sqrt": (1, lambda d, a, b: np.sqrt(a)),
    "add": (2, lambda d, a, b: a + b),
    "sub": (2, lambda d, a, b: a - b),
    "mul": (2, lambda d, a, b: a * b),
    "div": (2, lambda d, a, b: a / b),
    "max": (2, lambda d, a, b: np.maximum(a, b)),
    "min": (2, lambda d, a, b: np.minimum(a, b)),
    "mul_add_dst": (2, lambda d, a, b: (a * b).astype(d.dtype) + d),
    "fused_mul_add": (2, lambda d, a, b: (a * d).astype(d.dtype) + b),
    "adds": (0, lambda d, a, b: a + 0.5),
    "muls": (0, lambda d, a, b: a * 0.5),
    "maxs": (0, lambda d, a, b: np.maximum(a, 0.5)),
    "mins": (0, lambda d, a, b: np.minimum(a, 0.5)),
    "leaky_relu": (0, lambda d, a, b: np.where(a > 0, a, a * 0.5)),
    "axpy": (0, lambda d, a, b: d + a * 0.5),
}


@FLOATS
@pytest.mark.parametrize("name", FORMULAS)
def test_count_form_rounds_correctly_and_preserves_other_elements(name, dtype):
    sources, formula = FORMULAS[name]
    d, a, b = (sample_normal(300, dtype, seed) for seed in range(3))

    def body(d, a, b):
        getattr(asc, name)(d, *[(a, 0.5), (a,), (a, b)][sources], count=277)

    with np.errstate(invalid="ignore"):
        expected = formula(d, a.astype(np.float64), b.astype(np.float64)).astype(dtype)
    assert_array_equal(run_in_ub(body, d, a, b)[0], np.r_[expected[:277], d[277:]])


@FLOATS
@pytest.mark.parametrize("mask", [5, 64, [0x8000_0000_0000_00F1, 0]])
@pytest.mark.parametrize("strides", [(1, 1, 8, 8), (2, 1, 16, 9), (1, 0, 8, 1), (1, 3, 10, 0)])
def test_repeat_form_addresses_blocks_by_its_strides(dtype, mask, strides):
    d, a = np.zeros(1024, dtype), create_ramp(1024, dtype)
    params = asc.UnaryRepeatParams(*strides)
    result = run_in_ub(lambda d, a: asc.adds(d, a, 1.0, mask, 3, params), d, a)[0]
    block = 32 // d.itemsize
    lanes = range(mask) if isinstance(mask, int) else [i for i in range(64) if mask[0] >> i & 1]
    for r in range(3):
        for lane in lanes:
            b, i = divmod(lane, block)
            to, of = ((r * strides[2 + k] + b * strides[k]) * block + i for k in (0, 1))
            d[to] = a[of] + 1
    assert_array_equal(result, d)


def test_zero_repeat_stride_accumulates_through_src1():
    fold = asc.BinaryRepeatParams(1, 1, 1, 0, 8, 0)
    x = create_ramp(320)
    total = run_in_ub(lambda t, x: asc.add(t, x, t, 64, 5, fold), np.zeros(64, np.float32), x)[0]
    assert_array_equal(total, x.reshape(5, 64).sum(0))


def test_is_set_mask_false_uses_mask_register():
    def body(d):
        asc.set_vector_mask(3, dtype=asc.float32, mode=asc.MaskMode.NORMAL)
        asc.adds(d, d, 1.0, 64, 2, DENSE, is_set_mask=False)

    assert list(np.flatnonzero(run_in_ub(body, np.zeros(128, np.float32))[0])) == [
        0,
        1,
        2,
        64,
        65,
        66,
    ]


def test_integer_arithmetic_wraps_on_overflow():
    x = np.full(16, 32767, np.int16)
    assert_array_equal(run_in_ub(lambda x: asc.adds(x, x, 1, 16), x)[0], -32768)


@FLOATS
def test_brcb_broadcasts_each_element_to_block(dtype):
    block = 32 // np.dtype(dtype).itemsize
    d, x = np.zeros(16 * block, dtype), create_ramp(16, dtype)
    spread = run_in_ub(lambda d, x: asc.brcb(d, x, 2, asc.BrcbRepeatParams()), d, x)[0]
    assert_array_equal(spread, x.repeat(block))


def test_duplicate_and_copy_take_strides():
    def body(d, x):
        asc.duplicate(d, 7.0, 8, 2, 1, 2)
        asc.copy(d[8:], x, 8, 2, asc.CopyRepeatParams(1, 1, 2, 1))

    d = run_in_ub(body, np.zeros(32, np.float32), create_ramp(16))[0]
    assert_array_equal(d.reshape(4, 8), [[7] * 8, create_ramp(8), [7] * 8, create_ramp(8) + 8])


@pytest.mark.parametrize(("name", "exact"), [("reciprocal", -1), ("rsqrt", -0.5)])
def test_reciprocal_and_rsqrt_are_approximate(name, exact):
    x = np.r_[1, 0, np.inf, np.geomspace(1e-6, 1e6, 2045)].astype(np.float32)
    y = run_in_ub(lambda x: getattr(asc, name)(x, x, 2048), x)[0]
    assert list(y[:3]) == [0.998046875, np.inf, 0]
    assert 1e-3 < np.abs(y[3:] / x[3:].astype(np.float64) ** exact - 1).max() < 4e-3


def run_cast(values, source, target, mode):
    x = np.array(values, source)
    return run_in_ub(lambda d, s: asc.cast(d, s, mode, len(x)), np.zeros(len(x), target), x)[0]


@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        (R.CAST_RINT, [0, 2, 2, -2, -1]),
        (R.CAST_ROUND, [1, 2, 3, -3, -1]),
        (R.CAST_FLOOR, [0, 1, 2, -3, -2]),
        (R.CAST_CEIL, [1, 2, 3, -2, -1]),
        (R.CAST_TRUNC, [0, 1, 2, -2, -1]),
    ],
)
def test_cast_applies_each_rounding_mode(mode, expected):
    steps = np.array([0.5, 1.5, 2.5, -2.5, -1.25])
    for target in (np.int16, np.int32, np.int64, np.float32):
        assert list(run_cast(steps, np.float32, target, mode)) == expected
    # Above these sizes the format's step is 1, so the same pattern must appear.
    for target, base in ((np.float16, 1024), (bfloat16, 128)):
        shift = base * np.sign(steps)
        assert list(run_cast(steps + shift, np.float32, target, mode) - shift) == expected
    for source, step in ((np.int32, 4), (np.int64, 2**39)):
        shift = 2**23 * np.sign(steps)
        wide = [int(Fraction(value) * step) for value in steps + shift]
        assert (
            list(run_cast(wide, source, np.float32, mode).astype(float) / step - shift) == expected
        )


def test_round_to_odd_sets_the_last_bit_if_inexact():
    assert list(run_cast([1024, 1024.25, 1025.5, -1026.5], np.float32, np.float16, R.CAST_ODD)) == [
        1024,
        1025,
        1025,
        -1027,
    ]


def test_casts_to_integers_saturate_and_nan_becomes_zero():
    values = [np.inf, -np.inf, np.nan, 1e30]
    for target in (np.int16, np.int32, np.int64):
        limits = np.iinfo(target)
        assert list(run_cast(values, np.float32, target, R.CAST_RINT)) == [
            limits.max,
            limits.min,
            0,
            limits.max,
        ]
    assert list(run_cast([300, -5], np.float16, np.uint8, R.CAST_NONE)) == [255, 0]
    assert list(run_cast([70000, -70000], np.float32, np.float16, R.CAST_TRUNC)) == [65504, -65504]


def test_narrow_operand_is_contiguous_at_stride_four():
    params = asc.UnaryRepeatParams(1, 1, 8, 4)
    x = create_ramp(192, np.float16)
    wide = run_in_ub(
        lambda d, x: asc.cast(d, x, R.CAST_NONE, 64, 3, params), np.zeros(192, np.float32), x
    )[0]
    assert_array_equal(wide, x)


def test_compare_packs_bits_and_select_follows_them():
    a, b = sample_normal(128), sample_normal(128, seed=1)
    a[3] = np.nan

    def body(d, less, differs, a, b):
        asc.compare(less, a, b, asc.CMPMODE.LT, 128)
        asc.compare_scalar(differs, a, 0.0, asc.CMPMODE.NE, 128)
        asc.select(d, less, a, b, asc.SelMode.VSEL_TENSOR_TENSOR_MODE, 128)
        asc.select(a, differs, a, 9.0, asc.SelMode.VSEL_TENSOR_SCALAR_MODE, 128)
        asc.select(b, differs, b, d, asc.SelMode.VSEL_CMPMASK_SPR, 128)

    bits = np.zeros(16, np.uint8)
    d, less, _, a_after, b_after = run_in_ub(body, np.zeros(128, np.float32), bits, bits, a, b)
    assert_array_equal(less, np.packbits(a < b, bitorder="little"))
    assert_array_equal(d, np.where(a < b, a, b))
    assert_array_equal(a_after, np.nan_to_num(a, nan=9))  # NaN != 0 is false on the chip
    assert_array_equal(b_after, np.where(np.arange(128) % 64 == 3, d, b))


def sum_pairwise(values):
    half = len(values) // 2
    return (
        values[0] if len(values) == 1 else sum_pairwise(values[:half]) + sum_pairwise(values[half:])
    )


@FLOATS
def test_reduce_sum_follows_hardware_summation_order(dtype):
    lanes = 256 // np.dtype(dtype).itemsize
    x, out = sample_normal(32 * lanes, dtype) * 100, np.zeros(32, dtype)
    sums = [sum_pairwise(repeat) for repeat in x.reshape(32, lanes)]
    running = dtype(0)
    for part in sums:
        running = running + part
    assert running != sum_pairwise(sums)
    assert run_in_ub(lambda d, x: asc.reduce_sum(d, x, d, x.get_size()), out, x)[0][0] == running

    def masked(d, x):
        work = d[16:]
        asc.reduce_sum(d, x, work, lanes, 32, 8)
        asc.duplicate(work, 0.0, 32)

    assert run_in_ub(masked, np.zeros(48, dtype), x)[0][0] == sum_pairwise(sums)


@FLOATS
@pytest.mark.parametrize(("name", "find"), [("max", np.argmax), ("min", np.argmin)])
def test_reduce_max_and_min_return_index(dtype, name, find):
    lanes, index_type = 256 // np.dtype(dtype).itemsize, f"u{np.dtype(dtype).itemsize}"
    x, out = sample_normal(3 * lanes, dtype), np.zeros(64, dtype)

    def body(whole, each, work, x):
        getattr(asc, f"reduce_{name}")(whole, x, work, 3 * lanes - 1, cal_index=True)
        getattr(asc, f"whole_reduce_{name}")(each, x, 50, 3, 1, 1, 8)
        asc.duplicate(work, 0.0, 64)

    whole, each, *_ = run_in_ub(body, out, out, out, x)
    assert (whole[0], whole.view(index_type)[1]) == (x[find(x[:-1])], find(x[:-1]))
    rows = x.reshape(3, lanes)[:, :50]
    assert_array_equal(each[0:6:2], getattr(rows, name)(1))
    assert_array_equal(each.view(index_type)[1:6:2], find(rows, axis=1))


def test_repeat_block_and_pair_reductions_match_reference():
    x, out = create_ramp(128), np.full(64, -1, np.float32)

    def body(whole, blocks, tops, pairs, x):
        asc.repeat_reduce_sum(whole[1:], x, 2, 10, 0, 1, 3, 8)
        asc.block_reduce_sum(blocks, x, 2, 20, 1, 1, 8)
        asc.block_reduce_max(tops, x, 2, 64, 1, 1, 8)
        asc.pair_reduce_sum(pairs, x, 2, 64, 1, 1, 8)

    whole, blocks, tops, pairs, _ = run_in_ub(body, out, out, out, out, x)
    assert_allclose(whole[:5], [-1, x[:10].sum(), -1, -1, x[64:74].sum()])
    assert_allclose(blocks[:9], [36, 100, 74, -1, -1, -1, -1, -1, x[64:72].sum()])
    assert_array_equal(tops[:16], x[7::8])
    assert_array_equal(pairs, x[::2] + x[1::2])


def test_maximum_propagates_nan():
    x = np.r_[1, np.nan, create_ramp(62)].astype(np.float32)
    body = lambda d, x: asc.whole_reduce_max(d, x, 64, 1, 1, 1, 8, asc.ReduceOrder.ORDER_ONLY_VALUE)  # noqa: E731
    assert np.isnan(run_in_ub(body, np.zeros(8, np.float32), x)[0][0])


ZERO_REPEAT_STRIDES = asc.BinaryRepeatParams(1, 1, 1, 0, 0, 8)
INVALID_OPERANDS = [
    ("misaligned", lambda f, g, h: asc.exp(f[4:], g, 8)),
    ("misaligned", lambda f, g, h: asc.whole_reduce_max(f[1:], g, 64, 1, 1, 1, 8)),
    ("out-of-bounds", lambda f, g, h: asc.exp(f[8:], g, 512)),
    ("out-of-bounds", lambda f, g, h: asc.exp(f, g, 64, 2, asc.UnaryRepeatParams(1, 1, 8, 60))),
    ("out-of-bounds", lambda f, g, h: asc.reduce_max(f, g, f[504:], 512)),
    ("out-of-bounds", lambda f, g, h: g.get_value(-1)),
    ("out-of-bounds", lambda f, g, h: asc.compare(h, f, g, asc.CMPMODE.LT, 2**30)),
    ("out-of-bounds", lambda f, g, h: asc.select(f, h, f, g, asc.SelMode(2), 2**30)),
    ("dtype-mismatch", lambda f, g, h: asc.add(f, g, h, 8)),
    ("dtype-mismatch", lambda f, g, h: asc.exp(*[h.reinterpret_cast(asc.bfloat16)] * 2, 8)),
    ("dtype-mismatch", lambda f, g, h: asc.cast(f.reinterpret_cast(asc.int8), g, R.CAST_RINT, 8)),
    ("bad-parameter", lambda f, g, h: asc.cast(f, h, R.CAST_RINT, 8)),
    ("bad-parameter", lambda f, g, h: asc.exp(f, g, 8, asc.number(256, asc.int32), DENSE)),
    ("bad-parameter", lambda f, g, h: asc.exp(f, g, 8, 1, asc.UnaryRepeatParams(1, 1, 256, 8))),
    ("bad-parameter", lambda f, g, h: asc.exp(f, g, 64, 1, asc.UnaryRepeatParams(0, 1, 8, 8))),
    ("bad-parameter", lambda f, g, h: asc.exp(f, g, [1, 1], 1, DENSE)),
    ("bad-parameter", lambda f, g, h: asc.exp(f, g, 64, 1, DENSE2)),
    ("bad-parameter", lambda f, g, h: asc.exp(f, g, -1)),
    ("bad-parameter", lambda f, g, h: asc.exp(f, g, 8.5)),
    ("bad-parameter", lambda f, g, h: asc.exp(f, g)),
    ("bad-parameter", lambda f, g, h: asc.add(f, g, 1.0, 8)),
    (
        "bad-parameter",
        lambda f, g, h: asc.compare(h.reinterpret_cast(asc.uint8), f, g, asc.CMPMODE.LT, 70),
    ),
    ("overlap", lambda f, g, h: asc.exp(f[8:], f, 64)),
    ("overlap", lambda f, g, h: asc.exp(f[64:], f, 128)),
    ("overlap", lambda f, g, h: asc.cast(f, f.reinterpret_cast(asc.float16), R.CAST_NONE, 64)),
    ("overlap", lambda f, g, h: asc.cast(f[8:].reinterpret_cast(h.dtype), f, R.CAST_RINT, 64)),
    ("bad-parameter", lambda f, g, h: asc.brcb(f, g, 1, asc.BrcbRepeatParams(0, 8))),
    ("bad-parameter", lambda f, g, h: asc.reduce_max(h, h, h, 65537, cal_index=True)),
    ("overlap", lambda f, g, h: asc.reduce_max(g, f, f[128:], 256)),
    (
        "overlap",
        lambda f, g, h: asc.select(
            f, f.reinterpret_cast(asc.uint8), g, g, asc.SelMode.VSEL_TENSOR_TENSOR_MODE, 64
        ),
    ),
    ("overlap", lambda f, g, h: asc.brcb(f, f, 1, asc.BrcbRepeatParams())),
    ("overlap", lambda f, g, h: asc.add(f, f, g, 64, 2, ZERO_REPEAT_STRIDES)),
    ("overlap", lambda f, g, h: asc.data_copy(f[8:], f, 64)),
    ("overlap", lambda f, g, h: asc.reduce_sum(g, f, f, 64, 4, 8)),
    ("uninitialized-read", lambda f, g, h: asc.reduce_max(f, g, g, 512)),
]
LEGAL_OVERLAPS = [
    lambda f, g, h: asc.exp(f, f, 512),
    lambda f, g, h: asc.exp(f, f[64:], 448),
    lambda f, g, h: asc.add(f, f, f[256:], 256),
    lambda f, g, h: asc.add(f, f, f[32:], 32),
    lambda f, g, h: asc.exp(f, f[8:], 64, 2, asc.UnaryRepeatParams(2, 2, 16, 16)),
    lambda f, g, h: asc.cast(f.reinterpret_cast(asc.float16), f, R.CAST_RINT, 512),
    lambda f, g, h: asc.whole_reduce_sum(f, f, 64, 8, 1, 1, 8),
    lambda f, g, h: asc.reduce_sum(f[3:], f, f, 512),
    lambda f, g, h: asc.exp(f, g, 0),
]


@pytest.mark.parametrize(("kind", "body"), INVALID_OPERANDS)
def test_invalid_operand_reports_expected_kind(kind, body):
    assert collect_finding_kinds(
        run_in_ub, body, create_ramp(512), create_ramp(512), create_ramp(512, np.float16)
    ) == [kind]


@pytest.mark.parametrize("dtype", [np.float64, np.uint16, np.uint32, np.uint64])
@pytest.mark.parametrize(
    "body",
    [
        lambda odd, usual: asc.cast(usual, odd, R.CAST_RINT, 8),
        lambda odd, usual: asc.cast(odd, usual, R.CAST_RINT, 8),
        lambda odd, usual: asc.exp(odd, odd, 8),
    ],
)
def test_dtype_without_cast_advises_host_conversion(dtype, body):
    (finding,) = collect_findings(run_in_ub, body, create_ramp(16, dtype), create_ramp(16))
    assert finding.kind == "dtype-mismatch"
    assert f"does not take {np.dtype(dtype)}" in str(finding)
    assert "x.astype(np.float32)" in str(finding)


@pytest.mark.parametrize("body", LEGAL_OVERLAPS)
def test_legal_overlap_reports_no_findings(body):
    assert (
        collect_finding_kinds(
            run_in_ub, body, create_ramp(512), create_ramp(512), create_ramp(512, np.float16)
        )
        == []
    )


def test_widening_cast_may_interleave_with_source():
    def body(f):
        halves, strides = f[16:].reinterpret_cast(asc.float16), asc.UnaryRepeatParams(1, 1, 4, 4)
        asc.cast(f, halves, R.CAST_NONE, 16, 2, strides)

    x = create_ramp(64)
    assert_array_equal(run_in_ub(body, x)[0][32:48], x[48:56].view(np.float16))
