"""`lab.step(step_by="time")` shows the memory of each instant of the estimated schedule."""

import numpy as np
import pytest
from plot_helpers import get_texts, launch_single_tile

import npu_lab as lab
import npu_lab.asc as asc
from npu_lab import ops
from npu_lab.machine.trace import Action
from npu_lab.viz.layout import MAX_HEIGHT, SLIDER_HEIGHT

TILE, TILE_COUNT = 4096, 4
X = np.random.default_rng(0).normal(size=TILE * TILE_COUNT).astype(np.float32)


def step_exp(**options):
    return lab.step(ops.exp, X, tile=TILE, step_by="time", **{"cores": 1} | options)


def get_snapshots(stepper, step):
    return {snapshot.name: snapshot for snapshot in stepper.shelves(step)}


def count_finished(run, block, action, time_us):
    [launch] = run.timelines
    times, cycle = launch.cores[block], (time_us - launch.launch_us) * launch.chip.clock_mhz
    records = zip(times.trace.records, times.end_cycle)
    return sum(record.action is action and end <= cycle + 1e-6 for record, end in records)


@pytest.mark.parametrize("buffers", [1, 2])
def test_buffers_hold_the_last_tile_that_the_schedule_has_written(buffers):
    stepper = step_exp(buffers=buffers)
    inputs, outputs = X.reshape(-1, TILE), stepper.run.output.reshape(-1, TILE)
    np.testing.assert_allclose(outputs, np.exp(inputs.astype(np.float64)), rtol=1e-6)
    queues = [("in_queue", Action.LOAD, inputs), ("out_queue", Action.VECTOR, outputs)]
    for step, time_us in enumerate(stepper.times_us):
        snapshots = get_snapshots(stepper, step)
        for queue, action, tiles in queues:
            finished = tiles[: count_finished(stepper.run, 0, action, time_us)]
            for slot in range(buffers):
                snapshot = snapshots[queue + f" #{slot}" * (buffers > 1)]
                written = finished[slot::buffers]
                assert snapshot.known.all() == snapshot.known.any() == bool(len(written))
                expected = written[-1] if len(written) else np.full(TILE, np.nan)
                np.testing.assert_array_equal(snapshot.values, expected)
    assert len(finished) == TILE_COUNT


def test_gm_has_the_stores_of_every_core_that_have_finished():
    stepper = step_exp(cores=2, on_block=1)
    final = stepper.run.output.copy()
    for step, time_us in enumerate(stepper.times_us):
        counts = [count_finished(stepper.run, block, Action.STORE, time_us) for block in (0, 1)]
        expected = np.repeat([tile < count for count in counts for tile in (0, 1)], TILE)
        y = get_snapshots(stepper, step)["y"]
        np.testing.assert_array_equal(y.known, expected)
        np.testing.assert_array_equal(y.values[expected], final[expected])
    assert counts[1] == 2
    np.testing.assert_array_equal(stepper.run.output, final)


def find_overlap_steps(stepper):
    """Return the steps at which an input buffer is written while one is read."""
    steps = []
    for step in stepper.choices["step"]:
        inputs = [s for s in stepper.shelves(step) if s.name.startswith("in_queue")]
        if any(s.changed.any() for s in inputs) and any(s.read.any() for s in inputs):
            steps.append(step)
    return steps


def test_load_overlaps_computation_only_with_two_buffers():
    assert find_overlap_steps(step_exp(buffers=1)) == []
    stepper = step_exp(buffers=2)
    step = find_overlap_steps(stepper)[0]
    stepper.set(step=step)
    assert stepper.figure.titles == ["MTE2 loads tile 1, V computes tile 0"]
    assert {"MTE2 is writing tile 1", "V is reading tile 0"} <= set(get_texts(stepper.figure))
    [cursor] = stepper.figure.axes[0].lines
    assert cursor.get_xdata()[0] == stepper.times_us[step]


def test_race_gives_the_values_of_replay_and_a_banner():
    with lab.device(strict=False):
        stepper = lab.step(launch_single_tile, X[:256], racy=True, step_by="time")
    y = get_snapshots(stepper, stepper.choices["step"][-1])["y"]
    assert y.known.all() and np.isnan(y.values).all()
    assert any(text.startswith("⚠") for text in get_texts(stepper.figure))


def test_scalar_write_is_shown_once_it_reaches_gm():
    @asc.jit
    def kernel(y: asc.GlobalAddress):
        y_gm = asc.GlobalTensor()
        y_gm.set_global_buffer(y)
        y_gm.set_value(0, 5.0)
        y_gm.set_value(1, 6.0)

    stepper = lab.step(lambda: kernel[1](np.zeros(2, np.float32)), step_by="time")
    shown = [
        y.values[y.known].tolist() for s in stepper.choices["step"] for y in stepper.shelves(s)
    ]
    assert shown == [[]] * (len(shown) - 1) + [[5, 6]]


def test_long_run_with_many_buffers_fits_the_window_and_keeps_the_cursor_in_view():
    rows = X.reshape(32, -1)
    stepper = lab.step(ops.softmax, rows, method="online", tile=256, cores=1, step_by="time")
    assert stepper.figure.height + SLIDER_HEIGHT <= MAX_HEIGHT
    for step in (119, 120, stepper.choices["step"][-1]):
        stepper.set(step=step)
        start_us, stop_us = stepper.figure.axes[0].get_xlim()
        assert start_us <= stepper.times_us[step] <= stop_us < start_us + stepper.run.time_us / 2


def test_unknown_step_by_names_the_choices():
    with pytest.raises(ValueError, match=r"step_by must be one of \['program', 'time'\], not 'us'"):
        lab.step(ops.exp, X, step_by="us")
