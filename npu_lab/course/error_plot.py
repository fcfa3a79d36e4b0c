"""The plot in a verdict: an overview of the wrong elements, and the values around the first one."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from npu_lab.checking.comparison import Mismatch
from npu_lab.machine.tolerance import Tolerance
from npu_lab.text.i18n import _
from npu_lab.viz.canvas import (
    BORDER_COLOUR,
    ERROR_COLOUR,
    TEXT_COLOUR,
    Area,
    Picture,
    create_drawing,
    draw_boxes,
)
from npu_lab.viz.charts import label_crosses, set_y_ticks

DETAIL_ELEMENT_COUNT = 40
MAX_MAPPED_WRONG_SHARE = 0.98  # above this share, a map of the wrong elements has no pattern
MAX_MAPPED_RUNS_PER_ROW = 100  # more runs of wrong elements merge into one red area
CROSS_HEIGHT = 0.95  # of the axes
MAX_SCATTER_POINTS = 2000
NEAR_MISS_SHARE = 0.05  # of the values' range: a smaller difference is too few pixels to see


def plot_mismatch(mismatch: Mismatch) -> Picture:
    with create_drawing("wrong output", 280) as area:
        half = area.width / 2
        draw_overview = _draw_map if _has_legible_map(mismatch.wrong) else _draw_scatter
        draw_overview(area.apply_margins(right=half + 12), mismatch)
        _draw_detail(area.apply_margins(left=half + 12), mismatch)
    return area.figure


def _has_legible_map(wrong: np.ndarray) -> bool:
    run_count = np.count_nonzero(np.diff(wrong, prepend=False, append=False)) // 2
    is_fragmented = run_count > MAX_MAPPED_RUNS_PER_ROW * len(wrong)
    return bool(wrong.mean() <= MAX_MAPPED_WRONG_SHARE and not is_fragmented)


def _format_wrong_count(mismatch: Mismatch) -> str:
    text = _("Wrong: {count:,} of {size:,}")
    return text.format(count=len(mismatch.indices), size=mismatch.wrong.size)


def _draw_map(area: Area, mismatch: Mismatch) -> None:
    rows, columns = mismatch.wrong.shape
    legend = [(_("within tolerance"), BORDER_COLOUR), (_("wrong"), ERROR_COLOUR)]
    plot_area = area.draw_heading(_format_wrong_count(mismatch), legend=legend, is_error=True)
    labels = (_("column"), _("row")) if rows > 1 else (_("element"), "")
    axes = plot_area.apply_margins(left=66 if rows > 1 else 8, bottom=42).get_axes(*labels)
    axes.set(xlim=(-0.5, columns - 0.5), ylim=(rows - 0.5, -0.5), facecolor=BORDER_COLOUR)
    axes.grid(False)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(_create_index_locator())
    row, edge = np.nonzero(np.diff(mismatch.wrong, prepend=False, append=False))
    runs = np.column_stack([edge[::2], edge[1::2], row[::2], row[::2] + 1])
    min_pixels = 4 if len(runs) <= 20 * rows else 1  # a few wrong elements must be easy to find
    draw_boxes(axes, runs - 0.5, ERROR_COLOUR, min_pixels, clip_on=False, zorder=3)


def _draw_scatter(area: Area, mismatch: Mismatch) -> None:
    """Plot the output against the expected value, which shows a wrong factor, sign or offset."""
    sample = np.linspace(0, mismatch.wrong.size - 1, MAX_SCATTER_POINTS).astype(int)
    sample = np.unique(sample[np.isfinite(mismatch.expected.flat[sample])])
    actual, expected, wrong = (
        array.flat[sample] for array in (mismatch.actual, mismatch.expected, mismatch.wrong)
    )
    note = _("A correct output lies on the dashed line")
    plot_area = area.draw_heading(_format_wrong_count(mismatch), note, is_error=True)
    plot_area = plot_area.apply_margins(left=66, bottom=42)
    is_near_miss = _is_near_miss(actual, expected)
    ylabel = _("output − expected") if is_near_miss else _("output")
    axes = plot_area.get_axes(_("expected value"), ylabel)
    limits = _compute_limits(expected)
    axes.set_xlim(limits)
    axes.plot(limits, (0, 0) if is_near_miss else limits, "--", color=TEXT_COLOUR, linewidth=1)
    if is_near_miss:
        _plot_values(axes, expected, actual - expected, wrong, np.zeros(1))
    else:
        _plot_values(axes, expected, actual, wrong, expected)
    set_y_ticks(axes, plot_area.height)


def _draw_detail(area: Area, mismatch: Mismatch) -> None:
    rows, columns = mismatch.wrong.shape
    row, first = divmod(int(mismatch.indices[0]), columns)
    start = max(0, min(first - DETAIL_ELEMENT_COUNT // 2, columns - DETAIL_ELEMENT_COUNT))
    window = np.arange(start, min(start + DETAIL_ELEMENT_COUNT, columns))
    actual, expected, wrong = (
        array[row, window] for array in (mismatch.actual, mismatch.expected, mismatch.wrong)
    )
    title = (
        _("Row {row}, at its first wrong element") if rows > 1 else _("At the first wrong element")
    )
    is_near_miss = _is_near_miss(actual, expected)
    legend = [(_("within tolerance"), TEXT_COLOUR), (_("wrong"), ERROR_COLOUR)]
    if not is_near_miss:
        legend.insert(0, (_("expected"), "outline"))
    elif mismatch.tolerance:
        legend.insert(0, (_("tolerance"), BORDER_COLOUR))
    plot_area = area.draw_heading(title.format(row=row), "", legend)
    plot_area = plot_area.apply_margins(left=66, bottom=42)
    xlabel = _("column") if rows > 1 else _("element")
    axes = plot_area.get_axes(xlabel, _("output − expected") if is_near_miss else _("value"))
    axes.set_xlim(start - 0.7, window[-1] + 0.7)
    axes.xaxis.set_major_locator(_create_index_locator())
    if is_near_miss:
        _plot_differences(axes, window, actual, expected, wrong, mismatch.tolerance)
    else:
        axes.plot(window, expected, "s", color=TEXT_COLOUR, fillstyle="none", ms=8, mew=0.8)
        _plot_values(axes, window, actual, wrong, expected)
    set_y_ticks(axes, plot_area.height)


def _is_near_miss(actual: np.ndarray, expected: np.ndarray) -> bool:
    """Return whether `actual` would be drawn on top of `expected`. Both must be finite for that."""
    if not (expected.size and np.isfinite([actual, expected]).all()):
        return False
    return bool(np.abs(actual - expected).max() < NEAR_MISS_SHARE * np.ptp(expected))


def _plot_differences(
    axes: Axes,
    x: np.ndarray,
    actual: np.ndarray,
    expected: np.ndarray,
    wrong: np.ndarray,
    tolerance: Tolerance | None,
) -> None:
    """Plot `actual - expected`, over a bar for the difference that `tolerance` allows."""
    allowed = np.zeros(len(x))
    if tolerance:
        allowed = tolerance.relative * np.abs(expected) + tolerance.absolute
        axes.bar(x, 2 * allowed, 1, -allowed, color=BORDER_COLOUR)
    axes.axhline(0, color=TEXT_COLOUR, linewidth=1, linestyle="--")
    _plot_values(axes, x, actual - expected, wrong, np.array([-allowed, allowed]).ravel())


def _plot_values(
    axes: Axes, x: np.ndarray, y: np.ndarray, wrong: np.ndarray, other_y: np.ndarray
) -> None:
    """Plot `y` on an axis that also covers `other_y`. A wrong NaN or infinity is a cross on top."""
    bottom, top = _compute_limits(np.concatenate([y, other_y]))
    non_finite_x = x[wrong & ~np.isfinite(y)]
    axes.set_ylim(bottom, top + (top - bottom) * (0.25 if non_finite_x.size else 0))
    for mask, colour in ((~wrong, TEXT_COLOUR), (wrong, ERROR_COLOUR)):
        axes.plot(x[mask], y[mask], "o", color=colour, markersize=4 if len(x) < 200 else 2)
    if non_finite_x.size:
        heights, transform = np.full(non_finite_x.size, CROSS_HEIGHT), axes.get_xaxis_transform()
        axes.plot(non_finite_x, heights, "x", color=ERROR_COLOUR, mew=1.5, transform=transform)
        label_crosses(axes, non_finite_x.tolist(), CROSS_HEIGHT, _("NaN or inf"))


def _compute_limits(values: np.ndarray) -> tuple[float, float]:
    """Return the range of the finite `values`, with a margin."""
    finite = values[np.isfinite(values)] if np.isfinite(values).any() else np.zeros(1)
    margin = 0.12 * (np.ptp(finite) or abs(finite[0]) or 1)
    return finite.min() - margin, finite.max() + margin


def _create_index_locator() -> MaxNLocator:
    return MaxNLocator(5, integer=True, min_n_ticks=1, steps=[1, 2, 5, 10])
