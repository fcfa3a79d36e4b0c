"""The timeline's titles and labels describe the bars that it draws."""

import numpy as np
import pytest
from matplotlib.colors import to_rgba
from matplotlib.text import Text
from plot_helpers import capture_kernel_error, get_texts, launch_single_tile

import npu_lab as lab
import npu_lab.asc as asc
from npu_lab import ops, viz
from npu_lab.machine.spec import PipeRole
from npu_lab.viz.canvas import ERROR_COLOUR, PIPE_COLOURS, tint_colour
from npu_lab.viz.lanes import assign_tile_indices

X = np.random.default_rng(0).normal(size=16384).astype(np.float32)


@pytest.fixture(scope="module")
def run():
    return lab.profile(ops.exp, X, tile=1024, cores=1, buffers=1)


def test_dense_lane_height_matches_utilisation():
    run = lab.profile(ops.exp, X, tile=32, cores=1)
    [axes] = viz.timeline(run, tiles=None).axes
    [lane] = [
        p for p in axes.patches if p.get_facecolor() == to_rgba(PIPE_COLOURS[PipeRole.COMPUTE])
    ]
    height = lane.get_path().get_extents().height / 0.84
    assert height == pytest.approx(run.pipe_busy_us["V"] / run.time_us, abs=0.1)


def test_the_timeline_compares_whole_runs_but_zooms_to_the_first_tiles(run):
    double = lab.profile(ops.exp, X, tile=1024, cores=1, buffers=2)
    figure = viz.timeline({"one": run, "two": double}, tiles=4, flags=True)
    ratio = run.time_us / double.time_us
    assert figure.titles == [f"“two” is an estimated {ratio:.2f} times as fast as “one”"]
    assert figure.axes[0].get_xlim()[1] < 0.6 * run.time_us
    assert viz.timeline(run, tiles=None).axes[0].get_xlim()[1] >= run.time_us


def test_tile_index_is_constant_from_load_to_store(run):
    [core] = run.launches[0].cores
    numbers = assign_tile_indices(core)
    assert [numbers[copy.step] for copy in core.transfers] == [
        c.start // 4096 for c in core.transfers
    ]


def test_the_timeline_names_both_sides_of_a_race():
    error = capture_kernel_error(X[:256], racy=True)
    [race] = [finding for finding in error.findings if finding.kind == "race"]
    assert {
        f"{pipe}, line {s.line}: {s.call}" for pipe, s in zip(["MTE2", "V"], race.sites)
    } <= set(get_texts(viz.timeline(error)))
    assert viz.timeline(error).titles == ["Race: nothing makes V wait for MTE2"]


def test_race_labels_overlap_neither_lanes_nor_each_other():
    figure = viz.timeline(capture_kernel_error(X[:256], racy=True))
    [axes] = figure.axes
    top_of_lanes = axes.transData.transform((0, 1))[1]
    first, second = (
        text.get_window_extent() for text in figure.findobj(Text) if ", line " in text.get_text()
    )
    assert min(first.y0, second.y0) > top_of_lanes and not first.overlaps(second)
    assert sum(patch.get_edgecolor() == to_rgba(ERROR_COLOUR) for patch in axes.patches) == 2


def measure_lane(figure, role, start_us, stop_us):
    """Return the fraction of an interval that the drawn bars of the pipe with `role` cover."""
    colours = {to_rgba(c) for c in (PIPE_COLOURS[role], tint_colour(PIPE_COLOURS[role]))}
    times = np.linspace(start_us, stop_us, 4000)
    is_covered = np.zeros(times.size, bool)
    for patch in figure.axes[0].patches:
        if patch.get_facecolor() in colours:
            for left, right in patch.get_path().vertices[:, 0].reshape(-1, 5)[:, :2]:
                is_covered |= (left <= times) & (times < right)
    return is_covered.mean()


def get_busy_shares(figure):
    return [int(text[:-6]) / 100 for text in get_texts(figure) if text.endswith("% busy")]


@pytest.mark.parametrize("options", [{"tiles": 3}, {"tiles": None}, {"window": (3, 3.3)}])
def test_busy_percentages_match_the_drawn_bars(run, options):
    figure = viz.timeline(run, **options)
    drawn = [measure_lane(figure, role, *figure.axes[0].get_xlim()) for role in PipeRole]
    assert get_busy_shares(figure) == pytest.approx(drawn, abs=0.015)


def test_whole_run_percentages_equal_the_profile_for_each_run(run):
    runs = {"exp": run, "softmax": lab.profile(ops.softmax, X.reshape(8, -1), cores=1)}
    figure = viz.timeline(runs, tiles=None)
    pipes = ["MTE2", "V", "MTE3", "S"]
    expected = [r.pipe_busy_us[pipe] / r.time_us for r in runs.values() for pipe in pipes]
    assert get_busy_shares(figure) == pytest.approx(expected, abs=0.006)


def test_launch_is_drawn_when_the_title_names_it():
    figure = lab.profile(launch_single_tile, X[:8]).plot_timeline()
    assert figure.titles[0].startswith("The launch takes")
    assert figure.axes[0].get_xlim()[0] == 0 and "launch" in get_texts(figure)


def test_flag_arrows_are_labelled_with_their_events(run):
    texts = get_texts(viz.timeline(run, tiles=3, flags=True))
    assert {"MTE2_V", "V_MTE2", "V_MTE3", "MTE3_V"} <= set(texts)


def test_tooltip_gives_the_source_line_bytes_and_cycles():
    run = lab.profile(launch_single_tile, X[:256])
    [times] = run.timelines[0].cores
    step = times.trace.transfers[0].step
    line, cycles = (
        times.trace.records[step].site.line,
        times.end_cycle[step] - times.start_cycle[step],
    )
    expected = f"line {line}: asc.data_copy(tile, x_gm, n)\ntile 0, 1 KiB, {cycles:.0f} cycles"
    assert expected in run.plot_timeline().to_overlay()


def test_race_between_scalar_writes_of_two_cores_is_outlined_on_both():
    @asc.jit
    def kernel(y: asc.GlobalAddress):
        y_gm = asc.GlobalTensor()
        y_gm.set_global_buffer(y)
        y_gm.set_value(asc.get_block_idx(), 1.0)

    with lab.device(strict=False):
        figure = lab.profile(lambda: kernel[2](np.zeros(2, np.float32))).plot_timeline()
    assert figure.titles == ["Race: nothing makes block 1 wait for block 0"]
    assert sum(p.get_edgecolor() == to_rgba(ERROR_COLOUR) for p in figure.axes[0].patches) == 2


def test_title_of_an_unused_core_names_no_busiest_pipe(run):
    assert viz.timeline(run, core=5).titles == ["All pipes are idle during the time shown"]
