"""The error plot compares every output of a run with its reference."""

import numpy as np
import pytest

import npu_lab as lab

X = np.linspace(-1, 1, 64, dtype=np.float32)


@pytest.fixture(scope="module")
def run():
    return lab.profile(lambda x: (lab.ops.exp(x), lab.ops.exp(-x[:8])), X)


def get_title(run, reference):
    return lab.viz.error(run, reference, unit="absolute", tolerance=1e-3).titles[0]


def test_correct_outputs_are_within_the_tolerance(run):
    assert "within the tolerance" in get_title(run, lambda x: (np.exp(x), np.exp(-x[:8])))


def test_error_in_second_output_is_named(run):
    title = get_title({"mine": run}, lambda x: (np.exp(x), np.exp(-x[:8]) + 100))
    assert title == "mine, output 2: Worst absolute error 100: 8 of 8 values exceed the tolerance"


@pytest.mark.parametrize("reference", [np.exp, lambda x: (np.exp(x), np.exp(-x[:8]), x)])
def test_reference_with_another_output_count_is_refused(run, reference):
    with pytest.raises(ValueError, match=r"2 output\(s\), but the reference gives [13]"):
        get_title(run, reference)
