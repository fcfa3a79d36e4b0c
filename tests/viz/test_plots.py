"""The plots have accurate titles, omit no data, and leave matplotlib's settings unchanged."""

import io
import re
import tracemalloc

import matplotlib
import ml_dtypes
import numpy as np
import pytest
from matplotlib.figure import Figure
from PIL import Image
from plot_helpers import get_texts, launch_single_tile

import npu_lab as lab
from npu_lab import ops, viz
from npu_lab.machine.tolerance import compute_errors
from npu_lab.profiler.traffic import compute_tensor_traffic
from npu_lab.viz.canvas import ERROR_COLOUR

X = np.random.default_rng(0).normal(size=16384).astype(np.float32)
ROW = X.reshape(1, -1)
PICTURES = [viz.timeline, viz.ub_map, viz.traffic, viz.error, viz.core_map, viz.roofline]


@pytest.fixture(scope="module")
def run():
    return lab.profile(ops.exp, X, tile=1024, cores=1, buffers=1)


@pytest.mark.parametrize("picture", PICTURES)
def test_a_picture_is_a_small_png_with_labelled_axes(picture, run):
    before = matplotlib.rcParams.copy()
    figure = picture(run)
    png, _size = figure._repr_png_()
    assert isinstance(figure, Figure) and figure.titles[0]
    assert all(axes.get_xlabel() for axes in figure.axes)
    assert Image.open(io.BytesIO(png)).width == 1800 and len(png) < 100_000
    assert not any(character.isdigit() for character in repr(figure))
    assert dict.__eq__(matplotlib.rcParams, before)


@pytest.mark.parametrize("picture", PICTURES)
@pytest.mark.parametrize("size", [0, 1])
def test_plots_handle_empty_and_single_element_tensors(picture, size, run):
    tiny = lab.profile(ops.exp, X[:size].astype(ml_dtypes.bfloat16))
    alone, compared = picture(tiny), picture({"tiny": tiny, "usual": run})
    says_nothing_ran = ("Nothing ran", "The output is empty", "A roofline needs", "take 0 B")
    assert any(text in alone.titles[0] for text in says_nothing_ran) == (size == 0)
    assert "usual" in " ".join(get_texts(compared))
    for figure in [alone] * size + [compared]:
        pixels = np.asarray(Image.open(io.BytesIO(figure.to_png())).convert("RGB"), int)
        assert (np.ptp(pixels[120:], axis=2) > 60).any(), "no coloured mark under the heading"
        assert all(np.isfinite(axes.axis()).all() for axes in figure.axes)


@pytest.mark.parametrize("method, passes", [("three_pass", 5), ("online", 3)])
def test_traffic_counts_the_passes_of_softmax(method, passes):
    softmax = lab.profile(ops.softmax, ROW, method=method, tile=2048, cores=1)
    expected = f"Traffic is {passes} times the size of x; the minimum is 2"
    assert softmax.plot_traffic().titles == [expected]


def test_a_tensor_between_two_launches_is_avoidable_traffic():
    twice = lab.profile(lambda x: launch_single_tile(launch_single_tile(x)), X[:256])
    tensors = compute_tensor_traffic(twice.launches, twice.output)
    assert [(t.moved_bytes, t.min_bytes) for t in tensors] == [
        (1024, 1024),
        (2048, 0),
        (1024, 1024),
    ]


def test_a_workspace_is_avoidable_traffic():
    split = lab.profile(ops.softmax, ROW, method="split", cores=4)
    tensors = compute_tensor_traffic(split.launches)
    assert sum(tensor.min_bytes for tensor in tensors) == 2 * ROW.nbytes
    assert sum(t.moved_bytes for t in tensors) == split.gm_read_bytes + split.gm_write_bytes


@pytest.mark.parametrize("dtype", [np.float16, np.float32, ml_dtypes.bfloat16])
def test_neighbouring_numbers_are_one_ulp_apart(dtype):
    values = np.array([0, 1e-7, 0.3, 1, 1000], dtype)
    above = (values.view(f"u{values.itemsize}") + 1).view(dtype)
    assert compute_errors(above, values.astype(np.float64), "ulp").tolist() == [1] * 5


def test_downsampling_keeps_outliers():
    expected = np.linspace(1, 2, 1_000_000)
    output = expected.astype(np.float32)
    output[[1234, 777_777]] = np.nan, 3
    figure = viz.error(output, expected)
    assert figure.titles == ["NaN in 1 of 1,000,000 values"]
    assert {1234, 777_777} <= {x for line in figure.axes[0].lines for x in line.get_xdata()}


def test_overflow_is_an_error_but_an_infinity_shared_with_the_reference_is_not():
    def get_titles(*values):
        return lab.profile(ops.exp, np.array(values, np.float16)).plot_error(against="input").titles

    assert get_titles(0, np.inf, np.nan) == ["Worst relative error 0"]
    assert get_titles(0, 12) == ["Overflow: 1 of 2 values are infinite"]


def test_error_title_counts_values_over_tolerance():
    [title] = viz.error(np.array([1, 2.2, 3]), np.array([1, 2, 3]), tolerance=0.01).titles
    assert title == "Worst relative error 0.1: 1 of 3 values exceed the tolerance"


def test_a_reference_gets_float64_arrays_and_the_settings_that_it_names():
    def host(x, tile, scale=2.0):
        return ops.exp(x * scale, tile=tile)

    seen = []
    run = lab.profile(host, X[:64], 32)
    run.plot_error(lambda x, scale, axis=-1: seen.append((x.dtype, scale, axis)) or np.exp(x))
    assert seen == [(np.float64, 2.0, -1)]


def test_a_sweep_names_the_fastest_setting_and_marks_those_that_fail():
    figure = viz.sweep(ops.exp, X, tile=[0, 64, 2048], cores=1, mark_at=64)
    assert figure.titles[0].startswith("Fastest at tile = 2,048") and "ValueError" in get_texts(
        figure
    )


@pytest.mark.parametrize("warm", [True, False])
def test_roofline_utilisation_is_at_most_100_percent(warm):
    with lab.device(warm=warm):
        [title] = lab.profile(ops.exp, np.zeros(2**21, np.float32)).plot_roofline().titles
    assert ("L2" if warm else "HBM") in title
    assert 10 < int(title.split("%")[0].split()[-1]) <= 100


@pytest.mark.parametrize("kind", ["line", "dots", "bar"])
def test_a_chart_marks_values_that_are_not_finite(kind):
    labels = {"title": "t", "xlabel": "x", "ylabel": "y", "kind": kind, "log": "y"}
    figure = viz.chart(["a", "b", "c"], {"error": [1e-6, 0.1, np.nan]}, **labels)
    assert figure.to_png() and "NaN or inf" in get_texts(figure)


@pytest.mark.parametrize(
    "draw, error, message",
    [
        (lambda run: viz.timeline(X), TypeError, "lab.profile"),
        (lambda run: viz.traffic({}), ValueError, "no run"),
        (lambda run: viz.timeline(run, core=40), ValueError, "0 to 39"),
        (lambda run: viz.timeline(run, tiles=0), ValueError, "tiles .* not 0"),
        (lambda run: viz.timeline(run, window=(2, 1)), ValueError, r"window .* not \(2, 1\)"),
        (lambda run: viz.core_map(run, tensor="z"), ValueError, "'x', 'y'"),
        (lambda run: viz.error(run, unit="percent"), ValueError, "ulp"),
        (lambda run: viz.error(run, X[:5]), ValueError, "shape"),
        (lambda run: viz.error(lab.profile(launch_single_tile, X[:8])), ValueError, "reference="),
        (lambda run: viz.sweep(ops.exp, X, tile=64), ValueError, "list of values"),
    ],
)
def test_invalid_argument_error_names_allowed_values(draw, error, message, run):
    with pytest.raises(error, match=message):
        draw(run)


def test_a_sweep_gives_each_setting_the_same_input():
    seen, x = [], np.ones(64, np.float32)

    def update_in_place(x, tile):
        seen.append(x[0])
        x[:] = ops.exp(x, tile=tile)

    viz.sweep(update_in_place, x, tile=[32, 64])
    assert seen == [1, 1] and (x == 1).all()


@pytest.mark.parametrize("against", ["index", "input"])
def test_error_plot_peak_memory_is_under_five_tensor_sizes(against):
    x = np.linspace(-4, 4, 2**21, dtype=np.float32)
    run = lab.profile(ops.exp, x)
    tracemalloc.start()
    try:
        run.plot_error(np.exp, against=against)
        assert tracemalloc.get_traced_memory()[1] < 5 * x.nbytes
    finally:
        tracemalloc.stop()


def test_traffic_rows_are_multiples_of_the_input():
    x, gamma = X[:2048].reshape(32, 64), np.ones(64, np.float32)
    figure = lab.profile(ops.layer_norm, x, gamma, gamma - 1, cores=1).plot_traffic()
    totals = [text for text in get_texts(figure) if text.endswith("×)")]
    assert sorted(totals) == ["256 B (<0.1×)"] * 2 + ["8 KiB (1×)"] * 2
    assert "← GM address" in get_texts(figure)


def test_each_copy_has_a_tooltip_with_its_line_and_bytes(run):
    figure = run.plot_traffic()
    texts = [text for _axes, _edges, row_texts in figure.tooltips for text in row_texts]
    assert len(texts) == len(run.launches[0].cores[0].transfers)
    assert all(re.search(r"line \d+: .*\n4 KiB, \d+ cycles \(estimate\)$", text) for text in texts)


def test_only_values_over_the_tolerance_are_red():
    [axes] = viz.error(np.float32([1.001, 1.1, 1.002]), np.ones(3), tolerance=0.01).axes
    red_lines = [line for line in axes.lines if line.get_color() == ERROR_COLOUR]
    assert [list(line.get_xdata()) for line in red_lines] == [[1]]


def test_error_plot_marks_the_input_at_which_overflow_starts():
    x = np.arange(10, 12, 2**-7).astype(np.float16)
    figure = lab.profile(ops.exp, x).plot_error(against="input")
    assert figure.titles[0].startswith("Overflow")
    assert "overflow from input 11.09" in get_texts(figure)
