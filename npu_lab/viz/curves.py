"""Time, traffic and error against the values of a slider, with titles that state the trend."""

from functools import partial

import numpy as np

from npu_lab.text.i18n import _
from npu_lab.text.units import format_time
from npu_lab.viz.axis_ranges import AxisRanges
from npu_lab.viz.canvas import Area
from npu_lab.viz.charts import TOLERANCE_MARGIN, draw_level, draw_tolerance, format_value
from npu_lab.viz.curve_panel import Curves, Quantity, draw_curves
from npu_lab.viz.error_series import UNITS, format_error_value
from npu_lab.viz.measurements import Measurement

ERROR_CURVE = "error_curve"
CONSTANT_ERROR_RATIO = 1.1  # errors within this ratio of each other are reported as constant


def draw_time_curve(area: Area, curves: Curves, ranges: AxisRanges) -> None:
    time = Quantity(_("time (µs, estimate)"), lambda point: point.time_us)
    table = curves.tabulate(time)
    title = _("None of these settings can run")
    if np.isfinite(table).any():
        line, best = divmod(int(np.nanargmin(table)), len(curves.values))
        setting = ", ".join(filter(None, [curves.format_setting(best), curves.format_line(line)]))
        title = _("Fastest at {setting}: an estimated {time}").format(
            setting=setting, time=format_time(table[line, best])
        )
    body = area.draw_heading(title, curves.note, curves.legend)
    draw_curves(body.apply_margins(left=66, right=10, bottom=40), curves, time, ranges)


def draw_traffic_curve(area: Area, curves: Curves, ranges: AxisRanges) -> None:
    """Draw the bytes and the number of copies, since a tile often changes only the second."""
    line = curves.current_line or 0
    _moved, minimum, name = curves.lines[line][curves.marked_index or 0].traffic
    label = _("traffic / size of {name}").format(name=name)
    traffic = Quantity(label, lambda point: point.traffic.moved)
    copies = Quantity(_("copies"), lambda point: point.copy_count)
    title = _describe_traffic(curves.tabulate(traffic)[line], curves.tabulate(copies)[line], name)
    body = area.draw_heading(_prefix_line(curves, title), curves.note, curves.legend)
    body = body.apply_margins(left=66, right=TOLERANCE_MARGIN, bottom=40)
    if area.is_narrow:
        offset = body.height / 2 + 12
        first, second = body.apply_margins(bottom=offset), body.apply_margins(top=offset)
    else:
        offset = body.width / 2 + 66
        first, second = body.apply_margins(right=offset), body.apply_margins(left=offset)
    axes = draw_curves(first, curves, traffic, ranges, has_xlabel=not area.is_narrow)
    draw_level(axes, minimum, f"{_('minimum')}\n{round(minimum, 1):g}×")
    draw_curves(second, curves, copies, ranges)


def _describe_traffic(traffic: np.ndarray, copies: np.ndarray, name: str) -> str:
    traffic = traffic.round(1)
    if np.nanmin(traffic) != np.nanmax(traffic):
        text = _("Traffic goes from {first:g} to {last:g} times the size of {name}")
        values = traffic
    elif np.nanmin(copies) != np.nanmax(copies):
        text = _(
            "Traffic stays {traffic:g} times the size of {name}; "
            "copies go from {first:,.0f} to {last:,.0f}"
        )
        values = copies
    else:
        text = _("Traffic stays {traffic:g} times the size of {name}; copies stay at {first:,.0f}")
        values = copies
    first, last = _find_extremes(values)
    return text.format(
        traffic=np.nanmin(traffic),
        name=name,
        first=values[first],
        last=values[last],
    )


def draw_error_curve(
    area: Area, curves: Curves, ranges: AxisRanges, tolerance: float | None
) -> None:
    """Draw the worst error of each setting."""
    units = {p.errors[ERROR_CURVE].unit for line in curves.lines for p in line if not p.failure}
    if len(units) > 1:
        raise ValueError(
            "the reference has both signs for only some settings, so the error curve needs a unit, "
            'as in pictures={"error_curve": {"unit": "absolute"}}'
        )
    [unit] = units
    label = _("worst {quantity}").format(quantity=_(UNITS[unit][0]))
    error = Quantity(label, partial(_get_max_error, unit), tolerance)
    line = curves.current_line or 0
    errors = curves.tabulate(error)[line]
    can_run = np.array([not point.failure for point in curves.lines[line]])
    title = _describe_errors(curves, errors, can_run, tolerance)
    body = area.draw_heading(_prefix_line(curves, title), curves.note, curves.legend)
    body = body.apply_margins(left=66, right=TOLERANCE_MARGIN if tolerance else 10, bottom=40)
    axes = draw_curves(body, curves, error, ranges)
    if tolerance:
        draw_tolerance(axes, tolerance, tolerance)


def _get_max_error(unit: str, point: Measurement) -> float:
    summary = point.errors[ERROR_CURVE]
    return np.nan if summary.has_non_finite_error or summary.unit != unit else summary.max_error


def _describe_errors(
    curves: Curves, errors: np.ndarray, can_run: np.ndarray, tolerance: float | None
) -> str:
    """Return the title for one line, whose `errors` are NaN if not finite or if it cannot run."""
    if non_finite_count := np.count_nonzero(np.isnan(errors) & can_run):
        text = _("NaN or inf for {count} of {total} values of {name}")
        return text.format(count=non_finite_count, total=can_run.sum(), name=curves.name)
    first, last = errors[can_run][[0, -1]]
    low, high = np.nanmin(errors), np.nanmax(errors)
    if high <= CONSTANT_ERROR_RATIO * low:
        title = _("The error stays near {error}").format(error=format_error_value(high))
    elif abs(last - first) * CONSTANT_ERROR_RATIO >= high - low:  # the ends are the extremes
        title = _("The error goes from {first} to {last}").format(
            first=format_error_value(first), last=format_error_value(last)
        )
    else:
        title = _("The error varies between {low} and {high}").format(
            low=format_error_value(low), high=format_error_value(high)
        )
    if not tolerance:
        return title
    if high <= tolerance:
        return _("{trend}, within the tolerance").format(trend=title)
    if low > tolerance:
        return _("{trend}, over the tolerance").format(trend=title)
    return _("{trend}, and crosses the tolerance").format(trend=title)


def _find_extremes(values: np.ndarray) -> list[int]:
    """Return the indices of the smallest and the largest of `values`, in the slider's order."""
    return sorted([int(np.nanargmin(values)), int(np.nanargmax(values))])


def _prefix_line(curves: Curves, title: str) -> str:
    """Return `title` after the value of the line that it describes, if there are several."""
    if not curves.line_values:
        return title
    value = curves.line_values[curves.current_line or 0]
    name = value if isinstance(value, str) else curves.format_line(curves.current_line or 0)
    return f"{format_value(name)}: {title}"
