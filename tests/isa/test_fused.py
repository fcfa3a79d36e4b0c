"""The instructions that end in a ReLU or a cast, and the scalar unit's bit counts."""

import numpy as np
import pytest
from bench import collect_finding_kinds, create_ramp, launch_kernel, run_in_ub

import npu_lab.asc as asc

EXACT = {
    "add_relu": lambda a, b, d: np.maximum(a + b, 0),
    "sub_relu": lambda a, b, d: np.maximum(a - b, 0),
    "fused_mul_add_relu": lambda a, b, d: np.maximum(a * d + b, 0),
    "add_relu_cast": lambda a, b, d: np.maximum(a + b, 0),
    "sub_relu_cast": lambda a, b, d: np.maximum(a - b, 0),
    "mul_cast": lambda a, b, d: a * b,
    "add_deq_relu": lambda a, b, d: np.maximum((a + b) * -0.25, 0),
}
CASES = [
    *((name, each, each) for name in ("add_relu", "sub_relu") for each in ("f2", "f4", "i2")),
    *(("fused_mul_add_relu", each, each) for each in ("f2", "f4")),
    *(
        (name, *pair)
        for name in ("add_relu_cast", "sub_relu_cast")
        for pair in (("f4", "f2"), ("f2", "i1"), ("i2", "i1"))
    ),
    ("mul_cast", "f2", "i1"),
    ("mul_cast", "f2", "u1"),
    ("add_deq_relu", "i4", "f2"),
]


@pytest.mark.parametrize("in_repeats", [False, True], ids=["count", "repeats"])
@pytest.mark.parametrize(("name", "source", "target"), CASES)
def test_fused_instruction_matches_float64(name, source, target, in_repeats):
    rng = np.random.default_rng(0)
    # Halves meet the ties of rounding, and the large values saturate 8 bits.
    a, b = (rng.integers(-limit, limit, 256) / 2 for limit in (300, 6))
    a, b, before = a.astype(source), b.astype(source), np.full(256, 2, target)
    lanes, narrow_stride = 256 // a.itemsize, 8 * before.itemsize // a.itemsize

    def body(dst, src0, src1):
        asc.set_deq_scale(-0.25)
        strides = asc.BinaryRepeatParams(1, 1, 1, narrow_stride, 8, 8)
        getattr(asc, name)(dst, src0, src1, *((40, 2, strides) if in_repeats else (200,)))

    exact = EXACT[name](*(each.astype(np.float64) for each in (a, b, before)))
    if before.dtype.kind != "f":
        exact = np.rint(exact).clip(np.iinfo(target).min, np.iinfo(target).max)
    index = np.arange(256)
    is_on = (index % lanes < 40) & (index < 2 * lanes) if in_repeats else index < 200
    np.testing.assert_array_equal(run_in_ub(body, before, a, b)[0], np.where(is_on, exact, before))


@pytest.mark.parametrize(
    ("name", "dtypes", "kind"),
    [
        ("add_relu", "i4 i4 i4", "dtype-mismatch"),
        ("add_relu_cast", "i1 f4 f4", "dtype-mismatch"),
        ("add_relu_cast", "i1 f2 i2", "dtype-mismatch"),
        ("mul_cast", "f2 f4 f4", "dtype-mismatch"),
        ("add_deq_relu", "f2 i4 i4", "bad-parameter"),  # no scale was set
    ],
)
def test_fused_instruction_rejects_unsupported_dtypes(name, dtypes, kind):
    arrays = [create_ramp(32, dtype) for dtype in dtypes.split()]
    assert collect_finding_kinds(
        run_in_ub, lambda *tensors: getattr(asc, name)(*tensors, 32), *arrays
    ) == [kind]


@pytest.mark.parametrize("word", [0, 1, 0x1000_0000_0000_0100, 2**64 - 1, 0xF0F])
def test_scalar_unit_counts_and_finds_bits(word):
    def body(words, results):
        value = words.get_value(0)
        for bit in (0, 1):
            results.set_value(bit, asc.scalar_get_count_of_value(value, bit))
            results.set_value(2 + bit, asc.scalar_get_sff_value(value, bit))
        results.set_value(4, asc.scalar_count_leading_zero(value))

    results, digits = np.zeros(5, np.int64), f"{word:064b}"
    launch_kernel(body, np.array([word], np.uint64), results)
    counts, firsts = [digits.count(bit) for bit in "01"], [digits[::-1].find(bit) for bit in "01"]
    assert results.tolist() == [*counts, *firsts, 64 - len(digits.lstrip("0"))]
