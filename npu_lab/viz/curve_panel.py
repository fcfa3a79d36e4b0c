"""Axes with one quantity against the values of a slider, and a line for each value of another."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes

from npu_lab.text.i18n import _
from npu_lab.viz.axis_ranges import AxisRanges, Range
from npu_lab.viz.canvas import (
    ERROR_COLOUR,
    MUTED_COLOUR,
    SERIES_COLOURS,
    TEXT_COLOUR,
    Area,
    Legend,
    measure_text_width,
)
from npu_lab.viz.charts import format_value, label_crosses, set_y_ticks, to_numeric_array
from npu_lab.viz.measurements import Measurement

LINE_MARKERS = "osD^vP"  # hollow, so that lines with equal values all remain visible
LOG_SCALE_RATIO = 12  # of an axis's largest value to its smallest, above which it is logarithmic
FAILURE_ROW_HEIGHT = 20  # pixels above the data
UB_OVERFLOW = "ub-overflow"  # the kind of finding


@dataclass(frozen=True)
class Curves:
    """A measurement for each of `values` of the parameter `name`, on each line."""

    name: str
    values: Sequence[object]
    lines: list[list[Measurement]]
    line_name: str = ""  # the parameter that differs between the lines
    line_values: Sequence[object] = ()
    current_line: int | None = None  # None: all lines have the same emphasis
    marked_index: int | None = None
    others: Sequence[Measurement] = ()  # of other slider positions, which the axes must also cover

    @property
    def legend(self) -> Legend:
        labels = map(format_value, self.line_values)
        entries = list(zip(labels, cycle(SERIES_COLOURS)))
        return [(f"{self.line_name}:", "none"), *entries] if entries else []

    @property
    def note(self) -> str:
        """The key to the points whose runs have findings, if there are any."""
        kinds = [point.findings[0][0] for line in self.lines for point in line if point.findings]
        return _("△ finding: {kinds}").format(kinds=", ".join(dict.fromkeys(kinds))) * bool(kinds)

    def tabulate(self, quantity: "Quantity") -> np.ndarray:
        """Return `quantity` by line and value. A setting that cannot run is NaN."""
        return np.array([quantity.evaluate(line) for line in self.lines])

    def format_setting(self, index: int) -> str:
        return f"{self.name} = {format_value(self.values[index])}"

    def format_line(self, line: int) -> str:
        if not self.line_values:
            return ""
        return f"{self.line_name} = {format_value(self.line_values[line])}"


@dataclass(frozen=True)
class Quantity:
    label: str  # of the vertical axis
    get_value: Callable[[Measurement], float]
    limit: float | None = None  # the axis covers it, and values above it are red

    def evaluate(self, points: Sequence[Measurement]) -> np.ndarray:
        return np.array([np.nan if point.failure else self.get_value(point) for point in points])


def draw_curves(
    area: Area, curves: Curves, quantity: Quantity, ranges: AxisRanges, has_xlabel: bool = True
) -> Axes:
    """Draw `quantity` for each line of `curves`, on axes that fill `area`."""
    table = curves.tabulate(quantity)
    covered = np.array([*table.ravel(), *quantity.evaluate(curves.others), quantity.limit or 0])
    low, high = _cover_values(covered, quantity.label, ranges)
    is_log = high > LOG_SCALE_RATIO * low
    axes = area.get_axes(curves.name * has_xlabel, quantity.label, "y" * is_log)
    headroom = FAILURE_ROW_HEIGHT / (area.height - FAILURE_ROW_HEIGHT)
    if is_log:
        axes.set_ylim(low, high * (high / low) ** headroom)
        table = np.maximum(table, low)  # an exact zero is drawn on the bottom edge
    else:
        axes.set_ylim(0, high * (1 + headroom))
    set_y_ticks(axes, area.height)
    # A tick in the row of the crosses would read as their value.
    axes.set_yticks([y for y in axes.get_yticks() if axes.get_ylim()[0] <= y <= high])
    x = _compute_x_positions(curves.values)
    _label_x_axis(axes, x, curves.values, area.width)
    _draw_lines(axes, curves, x, table)
    if quantity.limit:
        lines, indices = np.nonzero(table > quantity.limit)
        axes.plot(x[indices], table[lines, indices], "o", ms=5, color=ERROR_COLOUR, zorder=3)
    _draw_failures(axes, curves, x, table, 1 - FAILURE_ROW_HEIGHT / 2 / area.height)
    return axes


def _cover_values(values: np.ndarray, name: str, ranges: AxisRanges) -> Range:
    """Return the range of axis `name`, which covers the positive `values`."""
    positive = values[values > 0]
    if not positive.size:
        return ranges.ranges.get(name, (1, 1))
    low, high = float(positive.min()), float(positive.max())
    return ranges.cover(name, (low, high), (low / 1.5, high * 1.2))


def _compute_x_positions(values: Sequence[object]) -> np.ndarray:
    """Return positions from 0 to 1: logarithmic for numbers that grow by factors, as tiles do."""
    x = to_numeric_array(values)
    if x is None or not np.isfinite(x).all() or not np.ptp(x):
        x = np.arange(len(values), dtype=float)
    elif x.min() > 0 and _compute_unevenness(np.log(x)) < _compute_unevenness(x):
        x = np.log(x)
    if (np.diff(x) < 0).all():  # decreasing values run in the direction of their slider
        x = -x
    return (x - x.min()) / np.ptp(x)


def _compute_unevenness(x: np.ndarray) -> float:
    """Return the standard deviation of the gaps in `x`, relative to its range."""
    return float(np.std(np.diff(np.sort(x))) / np.ptp(x))


def _label_x_axis(axes: Axes, x: np.ndarray, values: Sequence[object], width: float) -> None:
    """Give each value a tick, except where its label would touch the previous one."""
    margin = min(0.5 / len(x), 0.08) + 0.01
    axes.set_xlim(-margin, 1 + margin)
    ticks, previous_right = {}, -np.inf
    for index in np.argsort(x):
        label = format_value(values[index])
        centre, half_width = x[index] * width / (1 + 2 * margin), measure_text_width(label, 11) / 2
        if centre - half_width >= previous_right + 4:
            ticks[x[index]], previous_right = label, centre + half_width
    axes.set_xticks(list(ticks), list(ticks.values()))


def _draw_lines(axes: Axes, curves: Curves, x: np.ndarray, table: np.ndarray) -> None:
    order = np.argsort(x)
    for line, (y, colour, marker) in enumerate(
        zip(table, cycle(SERIES_COLOURS), cycle(LINE_MARKERS))
    ):
        [curve] = axes.plot(x[order], y[order], color=colour, clip_on=False)
        if curves.current_line in (None, line):
            curve.set(marker="o", markersize=5 if len(x) <= 48 else 2, linewidth=2.2, zorder=3)
        else:
            curve.set(marker=marker, markersize=8, markerfacecolor="none", linewidth=1.1)
        has_finding = np.array([bool(point.findings) for point in curves.lines[line]])
        if has_finding.any():
            axes.plot(x[has_finding], y[has_finding], "^", ms=14, mfc="none", mec=ERROR_COLOUR)
    if (index := curves.marked_index) is not None:
        marked = (
            table[:, index] if curves.current_line is None else table[curves.current_line, index]
        )
        axes.axvline(x[index], color=TEXT_COLOUR, lw=0.8, dashes=(2, 3))
        [ring] = axes.plot(np.full(np.size(marked), x[index]), marked, "o", clip_on=False, zorder=4)
        ring.set(markersize=14, fillstyle="none", color=TEXT_COLOUR, markeredgewidth=2)


def _draw_failures(
    axes: Axes, curves: Curves, x: np.ndarray, table: np.ndarray, height: float
) -> None:
    """Draw a cross at `height` for each missing point, and label the crosses with their cause."""
    x_by_cause: dict[str, list[float]] = {}
    for line, (points, colour) in enumerate(zip(curves.lines, cycle(SERIES_COLOURS))):
        missing = np.flatnonzero(np.isnan(table[line]))
        shifted = x + 0.025 * (line - (len(table) - 1) / 2)  # separates the crosses of the lines
        for index in missing:
            x_by_cause.setdefault(_describe_cause(points[index]), []).append(shifted[index])
        if missing.size:
            y, transform = np.full(missing.size, height), axes.get_xaxis_transform()
            colour = colour if len(table) > 1 else ERROR_COLOUR
            axes.plot(shifted[missing], y, "x", mew=1.8, color=colour, transform=transform)
        if curves.current_line in (None, line):
            _shade_ub_overflow(axes, x, [point.failure == UB_OVERFLOW for point in points])
    if x_by_cause:
        positions = [position for group in x_by_cause.values() for position in group]
        causes = sorted(x_by_cause, key=lambda cause: min(x_by_cause[cause]))
        label_crosses(axes, positions, height, ", ".join(causes))


def _describe_cause(point: Measurement) -> str:
    """Return why `point` is missing from its line."""
    if point.failure == UB_OVERFLOW:
        return _("UB overflow")
    return point.failure or _("NaN or inf")


def _shade_ub_overflow(axes: Axes, x: np.ndarray, overflows: list[bool]) -> None:
    """Shade each range of `x` that overflows UB, up to halfway to the nearest value that fits."""
    order = np.argsort(x)
    left, right = axes.get_xlim()
    edges = np.array([left, *(x[order][1:] + x[order][:-1]) / 2, right])
    changes = np.diff(np.array(overflows)[order], prepend=False, append=False)
    for start, stop in edges[changes].reshape(-1, 2):
        axes.axvspan(start, stop, color=MUTED_COLOUR, alpha=0.16, linewidth=0)
