"""A plot of a run that has a finding says so, and a plot of a clean run does not."""

import numpy as np
import pytest
from plot_helpers import get_texts, launch_single_tile

import npu_lab as lab
from npu_lab import viz

X = np.linspace(-4, 4, 256, dtype=np.float32)


def plot_error(runs):
    return viz.error(runs, np.exp)


def get_banners(figure):
    return [text for text in get_texts(figure) if text.startswith("⚠")]


@pytest.mark.parametrize(
    "plot", [viz.timeline, viz.ub_map, viz.traffic, plot_error, viz.core_map, viz.roofline]
)
def test_plot_names_each_run_with_a_finding(plot):
    with lab.device(strict=False):
        racy, clean = (lab.profile(launch_single_tile, X, racy=r) for r in (True, False))
    finding = f"race: {racy.findings[0].title}"
    assert get_banners(plot(clean)) == []
    assert get_banners(plot(racy)) == [f"⚠ This run has a finding. {finding}"]
    assert get_banners(plot({"a": clean, "b": racy})) == [f"⚠ “b” has a finding. {finding}"]
