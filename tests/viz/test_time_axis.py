"""An explorer's time axis stays still while it can show the run."""

import numpy as np
import pytest

import npu_lab as lab

X = np.zeros(2**16, np.float32)


def get_time_limits(explorer, **values):
    explorer.set(**values)
    axes = [axes for axes in explorer.figure.axes if axes.get_visible()]
    [limits] = {axes.get_xlim() for axes in axes if "µs" in axes.get_xlabel()}
    return limits


@pytest.mark.parametrize("pictures", [["timeline"], ["traffic", "timeline"]])
def test_time_axis_is_equal_at_nearby_positions(pictures):
    explorer = lab.explore(lab.ops.exp, X, tile=[1024, 2048, 4096], cores=1, pictures=pictures)
    assert len({get_time_limits(explorer, tile=tile) for tile in (1024, 2048, 4096)}) == 1


def test_time_axis_refits_a_run_that_it_cannot_show():
    pictures = {"timeline": {"tiles": None}}
    explorer = lab.explore(lab.ops.exp, X, tile=[4096, 128], cores=1, pictures=pictures)
    for tile in (128, 4096):
        assert get_time_limits(explorer, tile=tile) == pytest.approx((0, explorer.run.time_us))
