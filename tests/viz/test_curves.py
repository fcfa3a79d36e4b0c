"""The traffic and error curves agree with `lab.profile`, and run each position once."""

from collections import Counter

import numpy as np
import pytest
from plot_helpers import get_texts, launch_single_tile

import npu_lab as lab
from npu_lab import ops

X = np.random.default_rng(0).normal(size=(1, 4096)).astype(np.float16)
CURVES = ["traffic_curve", "error_curve"]
TILES, METHODS = [512, 1024, 2048], ["three_pass", "online"]


def explore_softmax(host=ops.softmax, **options):
    options = {"tile": TILES, "method": METHODS, "cores": 1, "pictures": CURVES} | options
    return lab.explore(host, X, reference=ops.softmax.reference, **options)


def get_visible_axes(explorer):
    return [axes for axes in explorer.figure.axes if axes.get_visible()]


def get_curve_values(axes):
    return [list(line.get_ydata()) for line in axes.lines if line.get_linestyle() == "-"]


def get_marker(axes):
    [ring] = [line for line in axes.lines if line.get_markeredgewidth() == 2]
    return tuple(ring.get_xydata()[0])


def test_curve_values_equal_profiled_values():
    traffic, copies, errors = map(get_curve_values, get_visible_axes(explore_softmax()))
    expected = ops.softmax.reference(X)
    for line, method in enumerate(METHODS):
        for index, tile in enumerate(TILES):
            run = lab.profile(ops.softmax, X, tile=tile, method=method, cores=1)
            assert traffic[line][index] == (run.gm_read_bytes + run.gm_write_bytes) / X.nbytes
            assert copies[line][index] == len(run.launches[0].cores[0].transfers)
            relative = np.abs(run.output - expected) / np.maximum(expected, 2.0**-14)
            assert errors[line][index] == pytest.approx(relative.max())


def test_titles_describe_the_current_line():
    explorer = explore_softmax(tolerance=1e-2)
    explorer.set(method="online")
    traffic_title, error_title = explorer.figure.titles
    assert traffic_title == "online: Traffic stays 3 times the size of x; copies go from 24 to 6"
    assert error_title.endswith("within the tolerance")


def test_marker_follows_sliders_and_axes_stay_fixed():
    explorer = explore_softmax()
    limits = [(axes.get_xlim(), axes.get_ylim()) for axes in get_visible_axes(explorer)]
    assert get_marker(get_visible_axes(explorer)[0]) == (0, 5)
    explorer.set(tile=2048, method="online")
    assert get_marker(get_visible_axes(explorer)[0]) == (1, 3)
    assert [(axes.get_xlim(), axes.get_ylim()) for axes in get_visible_axes(explorer)] == limits


def test_each_position_runs_once():
    calls = Counter()

    def host(x, tile, method, cores):
        calls[tile, method] += 1
        return ops.softmax(x, tile=tile, method=method, cores=cores)

    explorer = explore_softmax(host)
    for tile in TILES:
        for method in METHODS:
            explorer.set(tile=tile, method=method)
    assert calls == {(tile, method): 1 for tile in TILES for method in METHODS}


def test_ub_overflow_is_shaded_and_labelled():
    sliders = {"tile": [256, 512, 1024], "buffers": [1, 2]}
    with lab.device(ub_bytes=6144):
        explorer = lab.explore(ops.exp, X[0], **sliders, cores=1, pictures=["traffic_curve"])
    assert not get_visible_axes(explorer)[0].patches
    explorer.set(buffers=2)
    axes = get_visible_axes(explorer)[0]
    assert np.isnan(get_curve_values(axes)).tolist() == [[False] * 3, [False, False, True]]
    assert len(axes.patches) == 1 and "UB overflow" in get_texts(explorer.figure)


@pytest.mark.parametrize(
    "scales, title",
    [
        ([1.25, 1.5], "The error goes from 0.25 to 0.5, and crosses the tolerance"),
        ([1.5, 2.0], "The error goes from 0.5 to 1, over the tolerance"),
        ([1.0, 1.25], "The error goes from 0 to 0.25, within the tolerance"),
        ([1.5, 2.0, 1.625], "The error varies between 0.5 and 1, over the tolerance"),
        ([1.0, np.nan], "NaN or inf for 1 of 2 values of scale"),
    ],
)
def test_error_curve_title_states_trend_against_tolerance(scales, title):
    def host(scale):
        return ops.exp(np.zeros(16, np.float32)) * scale

    options = {"reference": np.exp, "tolerance": 0.3, "pictures": ["error_curve"]}
    assert lab.explore(host, scale=scales, **options).figure.titles == [title]


def test_options_select_the_sliders():
    explorer = explore_softmax(pictures={"traffic_curve": {"over": "method", "lines": None}})
    assert get_curve_values(get_visible_axes(explorer)[0]) == [[5, 3]]
    with pytest.raises(ValueError, match="lines must be one of"):
        explore_softmax(pictures={"traffic_curve": {"lines": "tile"}})
    with pytest.raises(TypeError, match="not 'against'"):
        explore_softmax(pictures={"error_curve": {"against": "input"}})


def test_sweep_marks_settings_that_have_a_finding():
    def host(racy):
        with lab.device(strict=False):
            return launch_single_tile(np.ones(256, np.float32), racy=racy)

    assert "△ finding: race" in get_texts(lab.viz.sweep(host, racy=[False, True]))
