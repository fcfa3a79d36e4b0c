"""The timeline: a core's pipes work at the same time, and flags make one wait for another."""

from collections.abc import Sequence

import numpy as np

from npu_lab.machine.spec import PipeRole
from npu_lab.runtime.run import Run
from npu_lab.text.i18n import _
from npu_lab.text.units import format_time
from npu_lab.viz import device_timeline
from npu_lab.viz.axis_ranges import AxisRanges
from npu_lab.viz.canvas import MUTED_COLOUR, Area, Legend, Picture, tint_colour
from npu_lab.viz.finding_banner import create_run_drawing
from npu_lab.viz.lane_drawing import draw_lanes
from npu_lab.viz.lanes import Bar, Interval, Lanes, choose_window, collect_lanes, select_cores
from npu_lab.viz.run_queries import (
    Runs,
    describe_speedup,
    has_work,
    require_choice,
    to_labelled_runs,
)

FLAG_GAP_HEIGHT = 26  # between two lanes, for the arrows and their labels


def timeline(
    runs: Runs,
    *,
    title: str | None = None,
    core: int | Sequence[int] | None = None,
    tiles: int | None = 8,
    window: tuple[float, float] | None = None,
    flags: bool = False,
    card: int | None = None,
) -> Picture:
    """A lane for each pipe of one core. A dict of runs shares one time axis.

    core: the core to show, or a list of them. By default the first, or the one with a race.
    tiles: zoom to this many tiles, or None for the whole run. Several launches are shown whole.
    window: zoom to (start, stop) in µs instead.
    flags: draw each flag as an arrow from the instruction before it to the one that waits for it.
    card: a run on several cards gets a lane for each card. Name one to see its pipes instead.
    """
    labelled_runs = to_labelled_runs(runs)
    groups = sum(len(select_cores(run, core)) for run in labelled_runs.values())
    kinds = [kind for run in labelled_runs.values() for kind in run.device.chip.core_kinds]
    lane_count = max(len(kind.pipes) for kind in kinds)
    height = 111 + 31 * lane_count
    if groups > 1:
        height = 100 + (31 if groups < 4 else 25) * lane_count * groups
    height += FLAG_GAP_HEIGHT * lane_count * groups * flags
    if _shows_cards(labelled_runs, card):
        height = device_timeline.compute_height(labelled_runs)
    with create_run_drawing("timeline", height, title, labelled_runs) as area:
        draw_timeline(area, labelled_runs, core, tiles, window, flags, card)
    return area.figure


def _shows_cards(runs: dict[str, Run], card: int | None) -> bool:
    return card is None and any(len(run.cards) > 1 for run in runs.values())


def draw_timeline(
    area: Area,
    runs: dict[str, Run],
    core: int | Sequence[int] | None = None,
    tiles: int | None = 8,
    window: tuple[float, float] | None = None,
    flags: bool = False,
    card: int | None = None,
    axis_ranges: AxisRanges | None = None,
) -> None:
    """Draw `timeline` in `area`. `axis_ranges` keeps an explorer's time axis still."""
    if tiles is not None and tiles < 1:
        raise ValueError(f"tiles must be None or at least 1, not {tiles!r}")
    if window and not window[0] < window[1]:
        raise ValueError(f"window must be (start, stop) with start < stop, not {window!r}")
    if not has_work(area, runs):
        return
    if _shows_cards(runs, card):
        return device_timeline.draw_cards(area, runs, axis_ranges)
    groups = []
    for label, run in runs.items():
        selected_card = min(run.cards, default=0) if card is None else card
        require_choice("card", selected_card, run.cards or [0])
        groups += collect_lanes(label, run, core, selected_card)
    shows_full_run = len(groups) > len(runs) or any(len(lanes.blocks) > 1 for lanes in groups)
    if not window:
        tile_count = np.inf if shows_full_run or tiles is None else tiles
        window = choose_window(groups, tile_count)
        if axis_ranges:
            # An axis from another position will do if it shows two tiles, or a run shown in full.
            is_zoomed = window[0] > 0
            required = choose_window(groups, min(tile_count, 2)) if is_zoomed else window
            window = axis_ranges.fit_time_axis(required, window)
    body = area.draw_heading(
        _create_title(runs, groups, window),
        _create_note(groups, window, flags),
        _create_legend(groups),
        is_error=any(lanes.race_bars for lanes in groups),
    )
    draw_lanes(body, groups, window, flags)


def _create_legend(groups: list[Lanes]) -> Legend:
    legend = []
    if any(bar.tile for lanes in groups for bar in lanes.bars):
        legend += [(_("even tile"), MUTED_COLOUR), (_("odd tile"), tint_colour(MUTED_COLOUR))]
    return legend + [(_("S stalled"), "stall")] * any(lanes.stalls for lanes in groups)


def _create_title(runs: dict[str, Run], groups: list[Lanes], window: Interval) -> str:
    if racing := next((group.run for group in groups if group.race_bars), None):
        sides = [(group, bar) for group in groups if group.run is racing for bar in group.race_bars]
        return _describe_race(sides[0], sides[-1])
    if len(runs) > 1:
        return describe_speedup(runs)
    return _describe_bottleneck(groups[0], window)


def _describe_race(*sides: tuple[Lanes, Bar]) -> str:
    """Return a title that names the two `sides` of a race by block, else by pipe, else by line."""
    for names in (
        [_("block {block}").format(block=bar.core.block) for _lanes, bar in sides],
        [lanes.spec.pipe_names[bar.record.pipe] for lanes, bar in sides],
        [_("line {line}").format(line=bar.record.site.line) for _lanes, bar in sides],
    ):
        if names[0] != names[1]:
            text = _("Race: nothing makes {second} wait for {first}")
            return text.format(first=names[0], second=names[1])
    return _("Race: the outlined instruction is not synchronized with another one")


def _describe_bottleneck(lanes: Lanes, window: Interval) -> str:
    """Return a title that says what takes most of the time in `window`."""
    names, busy = lanes.spec.pipe_names, lanes.compute_utilisation(window)
    compute = lanes.spec.find_pipes(PipeRole.COMPUTE, PipeRole.SCALAR)[0]
    busiest = max(busy, key=busy.__getitem__)
    if (share := lanes.compute_share(lanes.launch_intervals, window)) > 0.5:
        text = _(
            "The launch takes {share:.0%} of the time shown, and {compute} is busy for {busy:.0%}"
        )
        return text.format(share=share, compute=names[compute], busy=busy[compute])
    if not any(busy.values()):
        return _("All pipes are idle during the time shown")
    waits = [
        (lanes.compute_share(intervals, window), cause)
        for cause, intervals in lanes.collect_waits(compute).items()
    ]
    share, cause = max(waits, default=(0, ""))
    if share > max(busy[compute], 0.25):
        text = _("{compute} waits for {pipe} during {share:.0%} of the time shown")
        return text.format(compute=names[compute], pipe=cause, share=share)
    if busiest == compute:
        text = _("{compute} is the busiest pipe: it is busy for {share:.0%} of the time shown")
    else:
        text = _("{pipe} is the busiest pipe; {compute} is busy for {share:.0%} of the time shown")
    return text.format(compute=names[compute], share=busy[compute], pipe=names[busiest])


def _create_note(groups: list[Lanes], window: Interval, flags: bool) -> str:
    longest_us = max(group.run.time_us for group in groups)
    if flags:
        return _("An arrow A_B is a flag: pipe A sets it, and pipe B waits for it")
    is_zoomed = window[0] > 0 or window[1] < longest_us
    if len({group.run for group in groups}) > 1:
        if is_zoomed:
            return _("Zoomed in on one core of each run; the times are estimates for the whole run")
        return _("One core of each run; the times are estimates for the whole run")
    if is_zoomed:
        text = _("Zoomed in: the whole run takes an estimated {time}")
    else:
        text = _("The whole run takes an estimated {time}, including the launch")
    return text.format(time=format_time(longest_us))
