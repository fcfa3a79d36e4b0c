"""Line and bar charts in the shared plot style."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator

from npu_lab.text.i18n import _, translate_plot_label
from npu_lab.text.layout import wrap_text
from npu_lab.viz.canvas import (
    ERROR_COLOUR,
    SERIES_COLOURS,
    TEXT_COLOUR,
    Area,
    Picture,
    create_drawing,
    format_number,
    measure_text_width,
)
from npu_lab.viz.run_queries import Label, require_choice, translate_labels

TOLERANCE_MARGIN = 58  # pixels on the right of the axes, for the label of the tolerance
LEVEL_LABEL_COLUMNS = 18


def chart(
    x: Iterable[object],
    y: Iterable[float] | Mapping[Label, Iterable[float]],
    *,
    title: str,
    xlabel: str,
    ylabel: str,
    kind: str = "line",
    log: str = "",
    levels: Mapping[str, float] | None = None,
) -> Picture:
    """Plot `y`, or each entry of a dict of them, against numbers or names `x`.

    kind: "line", "dots" or "bar".
    log: "x", "y" or "xy" for logarithmic axes.
    levels: labelled horizontal lines, such as {"tolerance": 1e-3}.
    """
    require_choice("kind", kind, ("line", "dots", "bar"))
    require_choice("log", log, ("", "x", "y", "xy"))
    x = [translate_plot_label(name) if isinstance(name, str) else name for name in x]
    labelled_values = translate_labels(y) if isinstance(y, Mapping) else {"": y}
    series = {label: np.array(list(ys)).astype(float) for label, ys in labelled_values.items()}
    if not x or not series or any(values.shape != (len(x),) for values in series.values()):
        shapes = [values.shape for values in series.values()]
        raise ValueError(
            f"x and each series of y must have the same nonzero length, not {len(x)} and {shapes}"
        )
    wrapped_levels = {
        "\n".join(wrap_text(label, LEVEL_LABEL_COLUMNS)): level
        for label, level in translate_labels(levels or {}).items()
    }
    label_lines = [line for label in wrapped_levels for line in label.splitlines()]
    right_margin = 10 + max((measure_text_width(line, 11) for line in label_lines), default=0)
    with create_drawing("chart", 310) as area:
        legend = [(label, colour) for label, colour in zip(series, cycle(SERIES_COLOURS)) if label]
        body = area.draw_heading(translate_plot_label(title), "", legend)
        body = body.apply_margins(left=66, right=right_margin, bottom=40)
        labels = translate_plot_label(xlabel), translate_plot_label(ylabel)
        heights = np.concatenate([*series.values(), list(wrapped_levels.values())])
        axes, positions = _create_axes(body, x, heights, labels, log, kind)
        _plot_series(axes, positions, list(series.values()), kind)
        for label, level in wrapped_levels.items():
            draw_level(axes, level, label)
    return area.figure


def _create_axes(
    area: Area,
    x: Sequence[object],
    heights: np.ndarray,
    labels: tuple[str, str],
    log: str,
    kind: str,
) -> tuple[Axes, np.ndarray]:
    """Return axes that cover `x` and `heights`, and the position of each of `x`."""
    is_categorical = kind == "bar" or to_numeric_array(x) is None
    positions = np.arange(len(x), dtype=float) if is_categorical else np.array(x, float)
    axes = area.get_axes(*labels, log.replace("x", "") if is_categorical else log)
    axes.set_ylim(
        _compute_limits(heights if "y" in log else np.append(heights, 0), "y" in log, 0.16)
    )
    axes.set_xlim(
        (-0.6, len(x) - 0.4) if is_categorical else _compute_limits(positions, "x" in log, 0.03)
    )
    set_y_ticks(axes, area.height)
    if is_categorical or (len(x) <= 12 and axes.get_xscale() == "log"):
        tick_step = -(-len(x) // 16)
        axes.set_xticks(positions[::tick_step], [format_value(value) for value in x[::tick_step]])
    return axes, positions


def _plot_series(axes: Axes, positions: np.ndarray, series: list[np.ndarray], kind: str) -> None:
    """Plot each of `series`. A value that is not finite is a labelled cross at the top."""
    width, top = 0.8 / len(series), axes.get_xaxis_transform()
    cross_positions: list[float] = []
    for index, (values, colour) in enumerate(zip(series, cycle(SERIES_COLOURS))):
        x = positions + (index - (len(series) - 1) / 2) * width * (kind == "bar")
        finite = np.isfinite(values)
        if kind == "bar":
            bars = axes.bar(x[finite], values[finite], 0.92 * width, color=colour)
            if len(series) * len(x) <= 20:
                axes.bar_label(bars, list(map(_format_bar_value, values[finite])), padding=2)
        else:
            marker = "o" if kind == "dots" or len(x) <= 48 else ""
            axes.plot(x, values, marker=marker, ms=4, lw=2 * (kind == "line"), color=colour)
        if not finite.all():
            y = np.full((~finite).sum(), 0.97 - 0.04 * index)
            colour = colour if len(series) > 1 else ERROR_COLOUR
            axes.plot(x[~finite], y, "x", mew=1.5, transform=top, color=colour)
            cross_positions += list(x[~finite])
    if cross_positions:
        label_crosses(axes, cross_positions, 0.97, _("NaN or inf"))


def label_crosses(axes: Axes, x: Sequence[float], height: float, label: str) -> None:
    """Draw `label` beside the crosses at `x`, or below them if neither side has space.

    height: of the crosses, as a fraction of the height of `axes`.
    """
    top = axes.get_xaxis_transform()
    ends = [(min(x), height), (max(x), height)]
    left, right = (top - axes.transAxes).transform(ends)[:, 0]
    if left > 0.3:
        position, offset, alignment = ends[0], (-10, 0), "right"
    elif right < 0.7:
        position, offset, alignment = ends[1], (10, 0), "left"
    else:
        position, offset, alignment = ends[0], (0, -14), "left"
    axes.annotate(
        label,
        position,
        offset,
        xycoords=top,
        textcoords="offset points",
        size=11,
        ha=alignment,
        va="center",
        color=ERROR_COLOUR,
    )


def _format_bar_value(value: float) -> str:
    return format_number(float(f"{value:.3g}") if abs(value) < 1000 else round(value))


def set_y_ticks(axes: Axes, height: float) -> None:
    """Give `axes`, which are `height` pixels high and have their limits, as many ticks as fit."""
    if axes.get_yscale() == "linear":
        axes.yaxis.set_major_locator(MaxNLocator(max(int(height // 24), 4), steps=[1, 2, 5, 10]))
    else:
        decade_height = height / np.ptp(np.log10(axes.get_ylim()))
        multiples = (1, 2, 5) if decade_height > 66 else (1, 3) if decade_height > 44 else (1,)
        axes.yaxis.set_major_locator(LogLocator(subs=multiples, numticks=max(int(height // 20), 4)))


def draw_tolerance(axes: Axes, tolerance: float, height: float) -> None:
    """Draw `tolerance` as a labelled line at `height`, and shade the area above it."""
    axes.axhspan(height, axes.get_ylim()[1], color=ERROR_COLOUR, alpha=0.09, linewidth=0)
    draw_level(axes, height, f"{_('tolerance')}\n{format_number(tolerance)}")


def draw_level(axes: Axes, height: float, label: str) -> None:
    """Draw a dashed line that is visible over dark data, with `label` in the right margin."""
    axes.axhline(height, color=TEXT_COLOUR, gapcolor="white", lw=1.4, dashes=(4, 2), zorder=2.5)
    edge = axes.get_yaxis_transform()
    axes.annotate(label, (1, height), (5, 0), edge, "offset points", size=11, va="center")


def format_value(value: object) -> str:
    """Format `value` for a slider or an axis: 4,096, float16, online."""
    if isinstance(value, int | float | np.number) and not isinstance(value, bool):
        return format_number(float(value)) if np.isfinite(float(value)) else str(value)
    if isinstance(value, np.ndarray):
        return f"{value.dtype}{list(value.shape)}"
    return str(getattr(value, "__name__", value))


def format_setting(setting: Mapping[str, object]) -> str:
    return ",  ".join(f"{name} = {format_value(value)}" for name, value in setting.items())


def to_numeric_array(values: Sequence[object]) -> np.ndarray | None:
    """Return `values` as a float array, or None if any of them is not a number."""
    are_numbers = all(isinstance(value, int | float | np.number) for value in values)
    return np.array(values, float) if are_numbers else None


def _compute_limits(values: np.ndarray, is_log: bool, headroom: float) -> tuple[float, float]:
    values = values[np.isfinite(values) & ((values > 0) | (not is_log))]
    scaled = np.log10(values) if is_log else values
    low, high = (scaled.min(), scaled.max()) if values.size else (0.0, 1.0)
    span = high - low or 1
    low -= 0 if low == 0 and headroom > 0.1 and not is_log else span * min(headroom, 0.06)
    high += span * headroom
    return (10**low, 10**high) if is_log else (low, high)
