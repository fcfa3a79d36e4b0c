"""The timeline of several cards: their launches overlap, and a collective synchronises them."""

from typing import NamedTuple

from matplotlib.axes import Axes

from npu_lab.machine.source_location import SourceLocation
from npu_lab.runtime.run import Run
from npu_lab.text.i18n import _
from npu_lab.text.units import format_bytes, format_time
from npu_lab.viz.axis_ranges import AxisRanges
from npu_lab.viz.canvas import (
    BACKGROUND_COLOUR,
    BORDER_COLOUR,
    SERIES_COLOURS,
    TEXT_COLOUR,
    Area,
    add_tooltips,
    draw_boxes,
    measure_text_width,
    tint_colour,
)
from npu_lab.viz.lane_drawing import LEFT_MARGIN, RIGHT_MARGIN
from npu_lab.viz.lanes import Interval
from npu_lab.viz.run_queries import describe_speedup

KERNEL_COLOUR, COLLECTIVE_COLOUR = SERIES_COLOURS[0], tint_colour(SERIES_COLOURS[2])


class Segment(NamedTuple):
    """A bar in a card's row: a launch cost, a kernel or a collective."""

    interval: Interval
    colour: str
    label: str
    site: SourceLocation  # in the host function


def compute_height(runs: dict[str, Run]) -> int:
    """Return the figure's height in pixels: a row for each card and for each run's label."""
    return 110 + 22 * _count_rows(runs)


def _count_rows(runs: dict[str, Run]) -> int:
    return sum(len(run.cards) + bool(label) for label, run in runs.items())


def draw_cards(area: Area, runs: dict[str, Run], axis_ranges: AxisRanges | None) -> None:
    legend = [
        (_("launch"), BORDER_COLOUR),
        (_("kernel"), KERNEL_COLOUR),
        (_("all-reduce"), COLLECTIVE_COLOUR),
    ]
    note = _("Times are estimates, and the links' latency is assumed")
    body = area.draw_heading(_create_title(runs), note, legend).apply_margins(
        left=LEFT_MARGIN, right=RIGHT_MARGIN, bottom=40
    )
    axes = body.get_axes(_("time since launch (µs, estimate)"))
    stop_us = max(0.01, *(run.time_us for run in runs.values()))
    if axis_ranges:
        stop_us = axis_ranges.fit_time_axis((0, stop_us), (0, stop_us))[1]
    axes.set(xlim=(0, stop_us), ylim=(_count_rows(runs), 0))
    row, pitch = 0, body.height / _count_rows(runs)
    for label, run in runs.items():
        if label:
            text = f"{label}: {format_time(run.time_us)}"
            body.draw_text(-LEFT_MARGIN, (row + 0.5) * pitch, text, 12, body.width, weight="bold")
            row += 1
        for card in run.cards:
            name = _("card {card}").format(card=card)
            body.draw_text(-8, (row + 0.5) * pitch, name, min(11, pitch), 90, ha="right")
            _draw_card(axes, run, card, row, stop_us / body.width if pitch > 14 else None)
            row += 1


def _create_title(runs: dict[str, Run]) -> str:
    if len(runs) > 1:
        return describe_speedup(runs)
    [run] = runs.values()
    if not run.link_us:
        return _("The cards work in parallel, and exchange no data")
    text = _("On {cards} cards, all-reduce of {size} from each card takes {share:.0%} of {time}")
    size = format_bytes(sum(collective.size_bytes for collective in run.collectives))
    share, time = run.link_us / run.time_us, format_time(run.time_us)
    return text.format(cards=len(run.cards), size=size, share=share, time=time)


def _draw_card(axes: Axes, run: Run, card: int, row: int, pixel_us: float | None) -> None:
    """Draw the row of `card`. Labels are omitted if `pixel_us` is None."""
    extent = row + 0.08, row + 0.92
    draw_boxes(axes, [(0, run.time_us, *extent)], BACKGROUND_COLOUR)
    segments = _list_segments(run, card)
    for colour in dict.fromkeys(segment.colour for segment in segments):
        draw_boxes(axes, [(*s.interval, *extent) for s in segments if s.colour == colour], colour)
    edges = [(*segment.interval, *extent) for segment in segments]
    add_tooltips(axes, edges, [_create_tooltip(segment) for segment in segments])
    for (start_us, stop_us), colour, label, _site in segments:
        if pixel_us and stop_us - start_us > (measure_text_width(label, 9) + 6) * pixel_us:
            text_colour = "white" if colour == KERNEL_COLOUR else TEXT_COLOUR
            centre = (start_us + stop_us) / 2, row + 0.5
            axes.text(*centre, label, size=9, color=text_colour, ha="center", va="center")


def _list_segments(run: Run, card: int) -> list[Segment]:
    segments = []
    for start_us, launch in zip(run.schedule.launch_starts, run.timelines):
        if (trace := launch.trace).device.card == card:
            begin_us, end_us = start_us + launch.launch_us, start_us + launch.time_us
            segments += [
                Segment((start_us, begin_us), BORDER_COLOUR, "", trace.site),
                Segment((begin_us, end_us), KERNEL_COLOUR, trace.name, trace.site),
            ]
    for interval, collective in zip(run.schedule.collectives, run.collectives):
        if card in collective.cards and interval[0] < interval[1]:
            size = format_bytes(collective.size_bytes)
            segments.append(Segment(interval, COLLECTIVE_COLOUR, size, collective.site))
    return segments


def _create_tooltip(segment: Segment) -> str:
    (start_us, stop_us), site = segment.interval, segment.site
    line = _("line {line}: {call}").format(line=site.line, call=site.text or site.call)
    text, time = _("{label}, {time} (estimate)"), format_time(stop_us - start_us)
    return line + "\n" + text.format(label=segment.label or _("launch"), time=time)
