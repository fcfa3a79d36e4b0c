"""The marks that a timeline draws over its bars: the two sides of a race, and flag arrows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from npu_lab.viz.canvas import (
    BOLD_WIDTH_RATIO,
    ERROR_COLOUR,
    TEXT_COLOUR,
    Area,
    draw_boxes,
    measure_text_width,
)
from npu_lab.viz.diagram import draw_arrow
from npu_lab.viz.lanes import Bar, Interval, Lanes, find_flag_dependencies

MAX_ARROWS = 80


@dataclass(frozen=True)
class LaneView:
    """The position of `lanes` in `axes`, which fill `area` and count µs across and rows down."""

    area: Area
    axes: Axes
    lanes: Lanes
    top: int  # the row of the first lane
    padding: float  # above and below a lane, as a fraction of its row

    @cached_property
    def window(self) -> Interval:
        return self.axes.get_xlim()

    @cached_property
    def pixel_us(self) -> float:
        return (self.window[1] - self.window[0]) / self.area.width

    @cached_property
    def row_height(self) -> float:
        return self.area.height / self.axes.get_ylim()[0]

    def to_x(self, time_us: float) -> float:
        return (time_us - self.window[0]) / self.pixel_us

    def to_y(self, row: float) -> float:
        return row * self.row_height

    def get_extent(self, pipe: int) -> tuple[float, float]:
        """Return the top and the bottom of the lane of `pipe`, in rows."""
        row = self.top + self.lanes.rows[pipe]
        return row + self.padding, row + 1 - self.padding

    def compute_edges(self, pipe: int, bars: list[Bar]) -> np.ndarray:
        """Return the rectangle of each of `bars`. If tiles overlap, even ones go above odd ones."""
        (top, bottom), overlap_us = self.get_extent(pipe), 3 * self.pixel_us
        edges = np.empty((len(bars), 4))
        edges[:, 0], edges[:, 1] = [bar.start_us for bar in bars], [bar.end_us for bar in bars]
        edges[:, 2:] = top, bottom
        tiles = np.array([bar.tile for bar in bars], int)
        if ((tiles[1:] != tiles[:-1]) & (edges[1:, 0] < edges[:-1, 1] - overlap_us)).any():
            edges[tiles % 2 == 0, 3] = edges[tiles % 2 == 1, 2] = (top + bottom) / 2
        return edges


def draw_race(view: LaneView) -> None:
    """Outline the racing instructions, and label them above the lanes, where no bar is covered."""
    edges = {}
    for race_bar in view.lanes.race_bars:
        lane = view.lanes.find_visible_bars(race_bar.record.pipe, view.window)
        for bar, bar_edges in zip(lane, view.compute_edges(race_bar.record.pipe, lane)):
            if bar.core is race_bar.core and bar.step == race_bar.step:
                edges[bar] = bar_edges
    bars = sorted(edges, key=lambda bar: bar.start_us + bar.end_us)
    names, area, lanes_y = view.lanes.spec.pipe_names, view.area, view.to_y(view.top)
    labels = [f"{names[bar.record.pipe]}, {bar.describe_line(bar.record.call)}" for bar in bars]
    widths = [measure_text_width(label, 11) + 12 for label in labels]
    # The row also holds the label of the lanes, which starts in the left margin.
    next_left = max(0, measure_text_width(view.lanes.label) * BOLD_WIDTH_RATIO - 20)
    for index, (bar, label, width) in enumerate(zip(bars, labels, widths)):
        draw_boxes(view.axes, [edges[bar]], "outline", 4, edgecolor=ERROR_COLOUR, linewidth=2.5)
        x = view.to_x(np.clip(edges[bar][:2], *view.window).mean())
        preferred = x - (width - 10 if index + 1 < len(bars) else 10)
        left = max(next_left, min(preferred, area.width + 60 - sum(widths[index:])))
        next_left = left + width
        area.draw_box(left, lanes_y - 19, width - 4, 16, ERROR_COLOUR)
        area.draw_text(left + 4, lanes_y - 11, label, 11, color="white")
        anchor_x = float(np.clip(x, left + 2, next_left - 6))
        heights = [lanes_y - 3, lanes_y, view.to_y(edges[bar][2])]
        area.add_artist(Line2D([anchor_x, x, x], heights, color=ERROR_COLOUR, linewidth=1))


def draw_flags(view: LaneView) -> None:
    """Draw an arrow for each flag, with its event's name wherever that covers no other name."""
    (start_us, stop_us), names = view.window, view.lanes.spec.pipe_names
    pairs = [
        (source, target)
        for source, target in find_flag_dependencies(view.lanes.bars)
        if start_us <= source.end_us and target.start_us <= stop_us
    ]
    labels: list[tuple[float, float, float]] = []  # the left, right and y of those drawn so far
    for source, target in pairs[:MAX_ARROWS]:
        setter, waiter = source.record.pipe, target.record.pipe
        is_down = view.lanes.rows[setter] < view.lanes.rows[waiter]
        x, y = view.to_x(source.end_us), view.to_y(view.get_extent(setter)[is_down])
        dx = view.to_x(target.start_us) - x
        dy = view.to_y(view.get_extent(waiter)[not is_down]) - y
        draw_arrow(view.area, (x, y), (x + dx, y + dy), TEXT_COLOUR, width=1.5)
        # The name goes in the gap next to the setter's lane: left of a down arrow, else right.
        label, gap_height = f"{names[setter]}_{names[waiter]}", view.to_y(2 * view.padding)
        label_y = y + (0.5 if is_down else -0.5) * gap_height
        width = measure_text_width(label, 10)
        left = x - width - 7 if is_down else x + 7 + dx * min(1, 0.9 * gap_height / (abs(dy) or 1))
        if not any(abs(label_y - c) < 10 and left < b and a < left + width for a, b, c in labels):
            labels.append((left - 4, left + width + 4, label_y))
            view.area.draw_text(left, label_y, label, 10)
