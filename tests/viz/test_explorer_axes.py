"""An explorer's axes fit the data of its positions, and stay fixed while a slider moves."""

from itertools import product

import numpy as np
import pytest

import npu_lab as lab
from npu_lab import ops

X = np.random.default_rng(0).normal(size=(1, 4096))


def scale_exp(error):
    """Return an output whose every element has the relative error `error`."""
    return ops.exp(np.zeros(16, np.float32)).astype(np.float64) * (1 + error)


def get_axes(explorer, label):
    visible = (axes for axes in explorer.figure.axes if axes.get_visible())
    return [axes for axes in visible if label in axes.get_xlabel() + axes.get_ylabel()]


def get_error_ticks(explorer):
    """Return the height of each error that the error axis labels."""
    [axes] = get_axes(explorer, "error")
    labels = {tick.get_text(): tick.get_position()[1] for tick in axes.get_yticklabels()}
    rows = ("exact", "inf", "NaN")
    return {float(text.lstrip("≤")): y for text, y in labels.items() if text not in rows}


def explore_errors(errors):
    return lab.explore(scale_exp, error=errors, reference=np.exp, pictures=["error"])


def test_error_axis_fits_the_slider_ends():
    ticks = get_error_ticks(explore_errors([1e-4, 1e-3, 2e-2]))
    assert 1e-5 <= min(ticks) < 1e-4 and max(ticks) == 1e-2


def test_axes_are_equal_at_every_position():
    def host(tile, method, dtype):
        return ops.softmax(X.astype(dtype), method=method, tile=tile, cores=1)

    sliders = {
        "tile": [256, 4096],
        "method": ["three_pass", "online"],
        "dtype": ["float16", "float32"],
    }
    options = {"pictures": ["traffic", "error"], "reference": ops.softmax.reference}
    explorer, scales = lab.explore(host, **sliders, **options), []
    for values in product(*sliders.values()):
        explorer.set(**dict(zip(sliders, values)))
        limits = [(axes.get_xlim(), axes.get_ylim()) for axes in get_axes(explorer, "size of")]
        [copies] = get_axes(explorer, "time after launch")
        scales.append((limits, copies.get_xlim(), get_error_ticks(explorer)))
        times = np.hstack(
            [edges[:, :2].ravel() for _axes, edges, _text in explorer.figure.tooltips]
        )
        assert np.ptp(times) > 0.8 * np.ptp(copies.get_xlim())
    assert all(scale == scales[0] for scale in scales)


def test_error_axis_grows_for_a_value_beyond_and_then_stays():
    explorer = explore_errors([1e-4, 0.5, 2e-4])
    first = explorer.png
    explorer.set(error=0.5)
    ticks = get_error_ticks(explorer)
    assert max(ticks) >= 0.1
    explorer.set(error=1e-4)
    assert get_error_ticks(explorer) == ticks and explorer.png != first


def test_sweep_axis_is_equal_for_each_value_of_another_slider():
    x = np.ones(16384, np.float32)
    explorer = lab.explore(ops.exp, x, tile=[256, 1024], cores=[8, 4, 1], pictures=["sweep"])
    [axes] = get_axes(explorer, "time")
    limits = axes.get_ylim()
    explorer.set(cores=1)
    assert axes.get_ylim() == limits and len(axes.get_yticks()) >= 4


def test_slider_end_that_fails_or_prints_does_not_affect_the_first_picture(capsys):
    def host(error):
        print(error)
        return scale_exp(error)

    def reference(x, error):
        return np.exp(x) * (1 / (1 - error))

    explorer = lab.explore(host, error=[0, 1], reference=reference, pictures=["error"])
    assert capsys.readouterr().out == "0\n"
    with pytest.raises(ZeroDivisionError):
        explorer.set(error=1)


def test_long_run_at_a_slider_end_is_abandoned_until_it_is_selected():
    completed = []

    def host(size):
        y = ops.exp(np.zeros(size, np.float32), tile=8, cores=1)
        completed.append(size)
        return y

    explorer = lab.explore(host, size=[8, 20_000], reference=np.exp, pictures=["error"])
    assert completed == [8]
    explorer.set(size=20_000)
    assert completed == [8, 20_000] and explorer.error is None


def test_stacked_traffic_and_timeline_share_a_time_axis():
    x = np.ones(4096, np.float32)
    explorer = lab.explore(ops.exp, x, tile=[128, 256], cores=1, pictures=["traffic", "timeline"])
    traffic, timeline = get_axes(explorer, "time since launch")
    assert traffic.get_xlim() == timeline.get_xlim()
    assert traffic.bbox.intervalx == pytest.approx(timeline.bbox.intervalx)
