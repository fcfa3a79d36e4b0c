"""Draws lanes on a time axis: a bar for each instruction, and each lane's name and utilisation."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes

from npu_lab.machine.spec import PipeRole
from npu_lab.machine.trace import S
from npu_lab.text.i18n import _
from npu_lab.text.units import format_bytes, format_time
from npu_lab.viz import canvas
from npu_lab.viz.canvas import (
    MUTED_COLOUR,
    PIPE_COLOURS,
    TEXT_COLOUR,
    Area,
    add_tooltips,
    draw_boxes,
    measure_text_width,
    tint_colour,
)
from npu_lab.viz.lane_annotations import LaneView, draw_flags, draw_race
from npu_lab.viz.lanes import Bar, Interval, Lanes

LEFT_MARGIN, RIGHT_MARGIN = 98, 72
MAX_LABELLED_BARS = 48  # in one lane


def draw_lanes(area: Area, groups: list[Lanes], window: Interval, flags: bool = False) -> Axes:
    """Draw `groups` one above another over the time `window`, and return their axes."""
    body = area.apply_margins(left=LEFT_MARGIN, right=RIGHT_MARGIN, bottom=40)
    axes = body.get_axes(_("time since launch (µs, estimate)"))
    has_label_row = len(groups) > 1 or bool(groups[0].race_bars)
    row_count = max(len(group.rows) for group in groups) + has_label_row
    axes.set(xlim=window, ylim=(len(groups) * row_count, 0))
    shows_run_times = len({group.run for group in groups}) > 1
    for index, group in enumerate(groups):
        top = (index + 1) * row_count - len(group.rows)
        view = LaneView(body, axes, group, top, padding=0.27 if flags else 0.08)
        if group.label and has_label_row:
            label = group.label + f": {format_time(group.run.time_us)}" * shows_run_times
            body.draw_text(-LEFT_MARGIN, view.to_y(top - 0.4), label, 12, body.width, weight="bold")
        _label_lanes(view)
        _draw_background(view)
        for pipe in group.rows:
            _draw_lane(view, pipe)
        draw_race(view)
        if flags:
            draw_flags(view)
    return axes


def _label_lanes(view: LaneView) -> None:
    area = view.area
    for pipe, share in view.lanes.compute_utilisation(view.window).items():
        y = view.to_y(sum(view.get_extent(pipe)) / 2)
        area.draw_text(-8, y, _(view.lanes.spec.pipes[pipe].label), 11, 90, ha="right")
        text = _("{share:.0%} busy").format(share=share) if not 0 < share < 0.01 else _("<1% busy")
        area.draw_text(area.width + RIGHT_MARGIN, y, text, 11, ha="right", color=MUTED_COLOUR)


def _draw_background(view: LaneView) -> None:
    """Draw the empty lanes, and a box across them for each launch."""
    extents = [view.get_extent(pipe) for pipe in view.lanes.rows]
    span = view.lanes.clip_window(view.window)
    draw_boxes(view.axes, [(*span, *extent) for extent in extents], canvas.BACKGROUND_COLOUR, 0)
    top, bottom = extents[0][0], extents[-1][1]
    launches = np.clip(list(dict.fromkeys(view.lanes.launch_intervals)), *view.window).tolist()
    edges = [(start, stop, top, bottom) for start, stop in launches if start < stop]
    draw_boxes(view.axes, edges, canvas.BORDER_COLOUR)
    for start_us, stop_us, _top, _bottom in edges:
        if (width := (stop_us - start_us) / view.pixel_us) > 16:
            rotation = 0 if width > measure_text_width(_("launch"), 11) + 8 else 90
            centre = ((start_us + stop_us) / 2, (top + bottom) / 2)
            view.axes.text(
                *centre, _("launch"), size=11, rotation=rotation, ha="center", va="center"
            )


def _draw_lane(view: LaneView, pipe: int) -> None:
    bars = view.lanes.find_visible_bars(pipe, view.window)
    if len(bars) > 500 and bars[-1].tile - bars[0].tile > 200:
        _draw_utilisation(view, pipe, bars)
    else:
        _draw_bars(view, pipe, bars)
    if pipe == S:
        extent, stop_us = view.get_extent(S), view.window[1]
        stalls = [(*stall, *extent) for stall in view.lanes.stalls if stall[0] < stop_us]
        draw_boxes(view.axes, stalls, "stall", min_pixels=0)


def _draw_utilisation(view: LaneView, pipe: int, bars: list[Bar]) -> None:
    """Draw utilisation as the fill height, since dense bars would look like a full lane."""
    (top, bottom), column_us = view.get_extent(pipe), 8 * view.pixel_us
    times = np.maximum.accumulate([time for bar in bars for time in (bar.start_us, bar.end_us)])
    cumulative_busy_us = np.cumsum(np.diff(times, prepend=times[0]) * (np.arange(times.size) % 2))
    edges = np.arange(times[0], times[-1] + column_us, column_us)
    shares = np.diff(np.interp(edges, times, cumulative_busy_us)) / column_us
    columns = [
        (*span, bottom - (bottom - top) * share, bottom)
        for *span, share in zip(edges, edges[1:], shares)
    ]
    draw_boxes(view.axes, columns, PIPE_COLOURS[view.lanes.spec.pipes[pipe].role], min_pixels=0)


def _draw_bars(view: LaneView, pipe: int, bars: list[Bar]) -> None:
    """Draw `bars` in the lane of `pipe`, with the odd tiles in a lighter colour."""
    role, edges = view.lanes.spec.pipes[pipe].role, view.compute_edges(pipe, bars)
    is_odd = np.array([bar.tile % 2 for bar in bars], bool)
    draw_boxes(view.axes, edges[~is_odd], PIPE_COLOURS[role], min_pixels=0.6)
    draw_boxes(view.axes, edges[is_odd], tint_colour(PIPE_COLOURS[role]), min_pixels=0.6)
    add_tooltips(view.axes, edges, _BarTooltips(bars, pipe, view.lanes.run.device.chip.clock_mhz))
    if role is PipeRole.SCALAR:
        return
    wide = np.flatnonzero(edges[:, 1] - edges[:, 0] > 5 * view.pixel_us)
    draw_boxes(view.axes, edges[wide][:, [0, 0, 2, 3]], "white")  # separates adjacent bars
    if len(wide) <= MAX_LABELLED_BARS:
        _label_bars(view, role, [bars[index] for index in wide], edges[wide])


def _label_bars(view: LaneView, role: PipeRole, bars: list[Bar], edges: np.ndarray) -> None:
    """Label each bar that has room with its tile, or its call if a compute pipe has several."""
    spans = np.clip(edges[:, :2], *view.window).tolist()
    if role is PipeRole.COMPUTE and len({bar.record.call for bar in bars}) > 1:
        labels = [bar.record.call for bar in bars]
    else:
        labels = [_("tile {tile}").format(tile=bar.tile) for bar in bars]
        widths_us = [(measure_text_width(label, 9) + 6) * view.pixel_us for label in labels]
        if any(bar.end_us - bar.start_us < width for bar, width in zip(bars, widths_us)):
            labels = [str(bar.tile) for bar in bars]
    centres_y = edges[:, 2:].mean(axis=1).tolist()
    next_starts: dict[float, float] = {}  # by row: a later bar may cover the end of this one
    for bar, label, (left, right), y in reversed(list(zip(bars, labels, spans, centres_y))):
        right, next_starts[y] = min(right, next_starts.get(y, right)), left
        if right - left > (measure_text_width(label, 9) + 6) * view.pixel_us:
            colour = TEXT_COLOUR if bar.tile % 2 or role is PipeRole.STORE else "white"
            x = view.to_x((left + right) / 2)
            view.area.draw_text(x, view.to_y(y), label, 9, color=colour, ha="center")


class _BarTooltips(Sequence[str]):
    """The tooltips of the bars in one lane, formatted on demand: most are too small to point at."""

    def __init__(self, bars: list[Bar], pipe: int, clock_mhz: float) -> None:
        self._bars, self._pipe, self._clock_mhz = bars, pipe, clock_mhz

    def __len__(self) -> int:
        return len(self._bars)

    def __getitem__(self, index: int) -> str:  # type: ignore[override]  # never sliced
        bar = self._bars[index]
        cycles = (bar.end_us - bar.start_us) * self._clock_mhz
        if self._pipe == S:
            cost = _("{cycles:,.0f} cycles on S (estimate)").format(cycles=cycles)
        else:
            text = _("tile {tile}, {size}, {cycles:,.0f} cycles (estimate)")
            cost = text.format(tile=bar.tile, size=format_bytes(_count_bytes(bar)), cycles=cycles)
        return f"{bar.describe_line(bar.record.site.text or bar.record.call)}\n{cost}"


def _count_bytes(bar: Bar) -> int:
    """Return the bytes that a copy transfers, or else the size of the largest operand."""
    if transfer := bar.core.find_transfer(bar.step):
        return transfer.size_bytes
    operands = bar.record.reads + bar.record.writes
    return max((sum(stop - start for start, stop in a.spans) for a in operands), default=0)
