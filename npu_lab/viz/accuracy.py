"""The error plot. Values with a non-finite error are drawn in separate rows, not dropped."""

from collections.abc import Callable, Mapping, Sequence
from itertools import cycle
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from npu_lab.text.i18n import _
from npu_lab.viz.axis_ranges import AxisRanges
from npu_lab.viz.canvas import (
    ERROR_COLOUR,
    MUTED_COLOUR,
    SERIES_COLOURS,
    TEXT_COLOUR,
    Area,
    Picture,
    format_number,
    tint_colour,
)
from npu_lab.viz.charts import TOLERANCE_MARGIN, draw_tolerance
from npu_lab.viz.error_series import (
    UNITS,
    Comparison,
    Output,
    Series,
    compare_outputs,
    format_error_value,
)
from npu_lab.viz.finding_banner import create_run_drawing
from npu_lab.viz.reference import Reference
from npu_lab.viz.run_queries import Label, translate_labels

# Heights on the plot, whose scale runs from 0 to 1.
EXACT_ROW, INFINITE_ROW, NAN_ROW = -0.1, 1.1, 1.22
MAX_TICKS = 7
MAX_UNSAMPLED_POINTS = 2000


class Scale(NamedTuple):
    to_height: Callable[[np.ndarray | float], np.ndarray]
    ticks: dict[float, str]  # the label of each error that has one
    is_linear: bool = False


class Points(NamedTuple):
    """The (x, height) arrays of one series."""

    within_tolerance: np.ndarray
    over_tolerance: np.ndarray
    matching_non_finite: np.ndarray
    non_finite: np.ndarray


def error(
    runs: Output | Mapping[Label, Output],
    reference: Reference = None,
    *,
    title: str | None = None,
    unit: str | None = None,
    against: str | ArrayLike = "index",
    tolerance: float | None = None,
) -> Picture:
    """Plot the error of every output element of a run. A dict of runs or arrays is overlaid.

    reference: an array, or a function that is given the run's arrays in float64.
    unit: "relative", "absolute" or "ulp". By default absolute if the reference has both signs.
    against: "index", "input" (the first array's values) or an array, for the horizontal axis.
    tolerance: draw this limit, in the same unit.
    """
    labelled_runs = translate_labels(runs) if isinstance(runs, Mapping) else {"": runs}
    comparison = compare_outputs(labelled_runs, reference, unit, against, tolerance)
    with create_run_drawing("error", 310, title, labelled_runs) as area:
        draw_error(area, comparison, _fit_scale(comparison))
    return area.figure


def draw_error(area: Area, comparison: Comparison, scale: Scale) -> None:
    series, unit, tolerance, is_against_index = comparison
    worst = max(series, key=lambda item: (item.non_finite_count, item.max_error))
    legend = [
        (f"{item.label}: {_format_summary(item)}", colour)
        for item, colour in zip(series, cycle(SERIES_COLOURS))
        if item.label
    ]
    if any(item.matching_count for item in series):
        legend.append((_("as in the reference"), tint_colour(MUTED_COLOUR)))
    note = "" if legend else _("Each dot is an element of the output, compared with float64")
    is_error = bool(worst.non_finite_count or worst.over_tolerance_count)
    body = area.draw_heading(_create_title(worst, unit, tolerance), note, legend, is_error)
    body = body.apply_margins(left=66, right=TOLERANCE_MARGIN if tolerance else 10, bottom=40)
    xlabel = _("element of the output") if is_against_index else _("input value")
    axes = body.get_axes(xlabel, _(UNITS[unit][0]))
    axes.locator_params(axis="x", integer=is_against_index)
    _plot_errors(axes, comparison, scale, shows_all_rows=area.figure.has_fixed_scales)
    if tolerance:
        draw_tolerance(axes, tolerance, float(scale.to_height(tolerance)))
    if not is_against_index and worst.max_finite_x < worst.min_overflow_x < np.inf:
        _mark_overflow(axes, worst)


def _format_summary(series: Series) -> str:
    if series.non_finite_count:
        return _("{count:,} NaN or inf").format(count=series.non_finite_count)
    return _("worst {error}").format(error=format_error_value(series.max_error))


def _create_title(series: Series, unit: str, tolerance: float | None) -> str:
    if not series.size:
        text = _("The output is empty")
    elif series.non_finite_count and series.nan_count == series.non_finite_count:
        text = _("NaN in {broken:,} of {count:,} values")
    elif series.nan_count:
        text = _("NaN or an infinite error in {broken:,} of {count:,} values")
    elif series.non_finite_count and series.overflow_count == series.non_finite_count:
        text = _("Overflow: {broken:,} of {count:,} values are infinite")
    elif series.non_finite_count:
        text = _("An infinite error in {broken:,} of {count:,} values")
    elif series.over_tolerance_count:
        text = _("Worst {error}: {over:,} of {count:,} values exceed the tolerance")
    else:
        text = _("Worst {error}: within the tolerance") if tolerance else _("Worst {error}")
    text = text.format(
        broken=series.non_finite_count,
        count=series.size,
        error=_(UNITS[unit][1]).format(error=format_error_value(series.max_error)),
        over=series.over_tolerance_count,
    )
    return f"{series.label}: {text}" if series.label else text


def _fit_scale(comparison: Comparison) -> Scale:
    """Return a scale that fits the errors of `comparison` alone."""
    series, tolerance = comparison.series, comparison.tolerance
    largest = max(tolerance or 0, *(item.max_error for item in series)) or 1.0
    if comparison.unit == "ulp" and comparison.summary.max_error <= 4:
        top = np.ceil(largest * 2 - 0.05) / 2 or 0.5
        ticks = np.arange(0, top + 0.1, 0.25 if top <= 1 else 1).tolist()
        labels = {tick: format_number(tick) for tick in ticks}
        return Scale(lambda error: np.divide(error, top), labels, is_linear=True)
    best = min(filter(None, [tolerance, *(item.max_error for item in series)]), default=largest)
    high = int(np.ceil(np.log10(largest)))
    smallest = min(tolerance or largest, *(item.min_error for item in series))
    low = min(int(np.floor(np.log10(smallest))), high - 2)
    # A few tiny errors would stretch the scale: end three decades below the best run's maximum.
    return _create_log_scale(max(low, int(np.floor(np.log10(best))) - 3), high)


def create_fixed_scale(
    comparison: Comparison, max_errors: Sequence[float], ranges: AxisRanges
) -> Scale:
    """Return an explorer's scale, which covers `max_errors`: the worst error of each position."""
    decades = np.log10([error for error in (*max_errors, comparison.tolerance) if error] or [1.0])
    best, worst = decades.min(), decades.max()
    # The bottom has one significant digit, and leaves space for errors below the worst.
    bottom = float(f"{10 ** min(best - 0.7, worst - 3):.0e}")
    padded = np.log10(bottom), worst + 0.3
    return _create_log_scale(*ranges.cover(f"{comparison.unit} error", (best, worst), padded))


def _create_log_scale(low: float, high: float) -> Scale:
    """Return the scale from 10 ** `low` to 10 ** `high`. Smaller errors are drawn at its bottom."""
    step = (high - low) // MAX_TICKS + 1
    decades = np.arange(np.floor(high), low + step / 2, -step)
    ticks = {float(10**decade): format_number(10**decade) for decade in decades}
    ticks[10.0**low] = "≤ " + format_error_value(10.0**low)
    return Scale(lambda error: (np.log10(np.maximum(error, 10.0**low)) - low) / (high - low), ticks)


def _plot_errors(axes: Axes, comparison: Comparison, scale: Scale, shows_all_rows: bool) -> None:
    series = comparison.series
    rows = {float(scale.to_height(error)): label for error, label in scale.ticks.items()}
    left, right = min(item.min_x for item in series), max(item.max_x for item in series)
    left, right = (left, right) if left <= right else (0, 1)
    names = {EXACT_ROW: _("exact"), INFINITE_ROW: "inf", NAN_ROW: "NaN"}
    drawn = sorted(zip(series, cycle(SERIES_COLOURS)), key=lambda pair: -pair[0].max_error)
    for order, (item, colour) in enumerate(drawn):
        points = _compute_points(item, scale, comparison.tolerance or np.inf, (left, right))
        heights = np.hstack(points)[1]
        rows |= {row: name for row, name in names.items() if shows_all_rows or row in heights}
        # One run's wrong values are red. Several runs keep the colours that tell them apart.
        wrong_colour = colour if item.label else ERROR_COLOUR
        size = 6 if item.size <= 100 else 3.5 if item.size <= 2000 else 3
        alpha = 0.4 if comparison.tolerance else 0.75
        axes.plot(*points.within_tolerance, "o", color=colour, ms=size, mew=0, alpha=alpha)
        if points.over_tolerance.size:
            axes.plot(*points.over_tolerance, "o", color=wrong_colour, ms=size + 0.5, mew=0)
        shift = 0.03 * (order - (len(series) - 1) / 2)  # separates the crosses of different runs
        for (x, y), cross_colour in (
            (points.matching_non_finite, tint_colour(MUTED_COLOUR)),
            (points.non_finite, wrong_colour),
        ):
            if x.size:
                axes.plot(x, y + shift, "x", color=cross_colour)
    axes.set_yticks(list(rows), list(rows.values()))
    margin = (right - left) / 80 or 1
    axes.set_xlim(left - margin, right + margin)
    axes.set_ylim(min(0, *rows) - 0.05, max(1, *rows) + 0.07)


def _mark_overflow(axes: Axes, series: Series) -> None:
    """Draw and label a vertical line at the input from which every output is infinite."""
    x = series.min_overflow_x
    is_on_right = x > (series.min_x + series.max_x) / 2
    axes.axvline(x, color=ERROR_COLOUR, linewidth=1)
    axes.annotate(
        _("overflow from input {value}").format(value=f"{x:.4g}"),
        (x, INFINITE_ROW),
        xytext=(-8, 0) if is_on_right else (8, -16),
        textcoords="offset points",
        ha="right" if is_on_right else "left",
        va="center",
        color=TEXT_COLOUR,
    )


def _compute_points(
    series: Series, scale: Scale, tolerance: float, x_range: tuple[float, float]
) -> Points:
    left, right = x_range
    kinds: list[list[np.ndarray]] = [[np.empty((2, 0))] for _kind in Points._fields]
    for chunk in series.iterate_chunks():
        x = np.nan_to_num(chunk.x, nan=right, posinf=right, neginf=left)
        finite = np.isfinite(chunk.error)
        y = np.where(chunk.is_nan, NAN_ROW, INFINITE_ROW)
        y[finite] = scale.to_height(chunk.error[finite])
        y[(chunk.error == 0) & (not scale.is_linear)] = EXACT_ROW
        masks = (
            finite & (chunk.error <= tolerance),
            finite & (chunk.error > tolerance),
            chunk.is_matching_non_finite,
            chunk.has_non_finite_error,
        )
        for kind, mask in zip(kinds, masks):
            kind.append(_downsample_points(np.array([x[mask], y[mask]]), left, right))
    return Points(*(_downsample_points(np.hstack(kind), left, right) for kind in kinds))


def _downsample_points(points: np.ndarray, left: float, right: float) -> np.ndarray:
    """Keep one of the `points` in each grid cell, and the highest, to bound the drawing time."""
    x, y = points
    if x.size <= MAX_UNSAMPLED_POINTS:
        return points
    column = ((x - left) * (249 / (right - left or 1))).astype(int)
    grid_cells = np.full(250 * 64, -1)
    grid_cells[column * 64 + ((y + 0.2) * 40).astype(int)] = np.arange(x.size)
    return points[:, np.append(grid_cells[grid_cells >= 0], y.argmax())]
