"""The plot in a verdict shows how a wrong output differs from the expected one."""

import numpy as np
import pytest

import npu_lab as lab
from npu_lab.checking.comparison import Mismatch
from npu_lab.course.error_plot import plot_mismatch
from npu_lab.machine.tolerance import Tolerance
from npu_lab.viz.canvas import ERROR_COLOUR

EXPECTED = np.linspace(1, 9, 32)


def plot_output(actual):
    run, tolerance = lab.profile(lab.ops.exp, np.ones(8, np.float32)), Tolerance(1e-5)
    is_wrong = tolerance.compute_error_ratios(actual, EXPECTED) > 1
    return plot_mismatch(Mismatch(actual, EXPECTED, is_wrong, run, tolerance=tolerance)).axes


def get_red_points(axes):
    return np.vstack([line.get_xydata() for line in axes.lines if line.get_color() == ERROR_COLOUR])


def test_near_miss_is_plotted_as_a_difference():
    _overview, detail = plot_output(EXPECTED + 1e-3 * (np.arange(32) == 5))
    assert detail.get_ylabel() == "output − expected"
    assert get_red_points(detail).tolist() == [[5, pytest.approx(1e-3)]]
    assert np.ptp(detail.get_ylim()) < 2e-3


def test_large_error_is_plotted_as_a_value():
    overview, detail = plot_output(EXPECTED * (np.arange(32) != 31))
    assert (overview.get_xlabel(), detail.get_ylabel()) == ("element", "value")
    assert get_red_points(detail).tolist() == [[31, 0]]


def test_output_that_is_wrong_everywhere_is_plotted_against_the_expected_values():
    overview, _detail = plot_output(2 * EXPECTED)
    np.testing.assert_array_equal(get_red_points(overview).T, [EXPECTED, 2 * EXPECTED])
