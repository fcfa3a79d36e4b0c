"""Draws one frame of an explorer: a headline, and the pictures that the learner has listed."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

from npu_lab.profiler.traffic import compute_tensor_traffic
from npu_lab.runtime.run import Run
from npu_lab.text.i18n import _
from npu_lab.text.units import format_bytes, format_time
from npu_lab.viz import (
    accuracy,
    charts,
    curves,
    maps,
    partition_map,
    pipes,
    roofline_plot,
    transfers,
)
from npu_lab.viz.canvas import BACKGROUND_COLOUR, ERROR_COLOUR, MUTED_COLOUR, SERIES_COLOURS, Area
from npu_lab.viz.controls import Position
from npu_lab.viz.curve_panel import Curves
from npu_lab.viz.diagram import draw_panel
from npu_lab.viz.error_series import Comparison, compare_outputs
from npu_lab.viz.keywords import Choices, Keywords
from npu_lab.viz.layout import HEADLINE_HEIGHT, arrange_pictures
from npu_lab.viz.measurements import Measurement, Outcome, measure_outcome
from npu_lab.viz.position_cache import CurveSliders, PositionCache
from npu_lab.viz.run_queries import require_choice
from npu_lab.viz.traffic_rows import compute_traffic_ratio

RUN_PICTURES: dict[str, Callable[..., None]] = {
    "timeline": pipes.draw_timeline,
    "traffic": transfers.draw_explorer_traffic,
    "ub": maps.draw_ub,
    "cores": partition_map.draw_cores,
    "roofline": roofline_plot.draw_roofline,
}
MAX_PRECOMPUTED_POSITIONS = 100
ERROR_PICTURES = {"error", "error_curve"}
CURVE_OPTIONS = {
    "sweep": ["over", "lines"],
    "traffic_curve": ["over", "lines"],
    "error_curve": ["over", "lines", "reference", "tolerance", "unit"],
}


@dataclass(frozen=True)
class Evaluation:
    """What the pictures need of one position. The curves need only `measurement`."""

    measurement: Measurement
    run: Run | None = None
    comparisons: Mapping[str, Comparison] = field(default_factory=dict)  # by the picture's name


class Pictures:
    """options: the options of each picture, by its name.

    resolve: replaces each function among some options by the notebook's latest definition.
    """

    def __init__(
        self,
        options: dict[str, Keywords],
        choices: Choices,
        resolve: Callable[[Keywords], Keywords],
    ) -> None:
        self._options, self._choices, self._resolve = options, choices, resolve
        self._curve_sliders = {
            name: _choose_sliders(name, options[name], choices)
            for name in options
            if name in CURVE_OPTIONS
        }
        self.needs_run = len(self._curve_sliders) < len(options)
        self.layout = arrange_pictures(list(options), len(choices))

    def evaluate(self, outcome: Outcome) -> Evaluation:
        measurement, run = measure_outcome(outcome), outcome.run
        if measurement.failure or run is None:
            return Evaluation(measurement)
        comparisons = {
            name: compare_outputs({"": run}, **self._get_options(name))
            for name in self._options
            if name in ERROR_PICTURES
        }
        errors = {name: comparison.summary for name, comparison in comparisons.items()}
        measurement = replace(measurement, errors=errors)
        if "traffic_curve" in self._options:
            tensors = compute_tensor_traffic(run.launches, run.output)
            measurement = replace(measurement, traffic=compute_traffic_ratio(tensors))
        return Evaluation(measurement, run, comparisons)

    def draw(
        self,
        area: Area,
        setting: Keywords,
        position: Position,
        evaluation: Evaluation,
        cache: PositionCache,
    ) -> None:
        curves_by_name = {
            name: cache.collect_curves(position, sliders)
            for name, sliders in self._curve_sliders.items()
        }
        cache.probe_once(self._list_probes(position, cache))
        measurements = list(cache.measurements.values())
        headline = area.create_subarea(0, 0, area.width, HEADLINE_HEIGHT - 10)
        _draw_headline(headline, setting, evaluation.measurement)
        body = area.apply_margins(top=HEADLINE_HEIGHT)
        for name, part in self.layout.allocate_areas(body).items():
            if name in curves_by_name:
                table = replace(curves_by_name[name], others=measurements)
                self._draw_curves(part, name, table, cache)
            elif name == "error":
                _draw_error(part, evaluation.comparisons[name], cache)
            elif run := evaluation.run:
                options = self._get_time_axis_options(name, cache) | self._get_options(name)
                RUN_PICTURES[name](part, {"": run}, **options)

    def _get_time_axis_options(self, name: str, cache: PositionCache) -> Keywords:
        """Return the options that hold a timeline's axis still, and stacked traffic's too."""
        is_stacked = all([picture] in self.layout.rows for picture in ("timeline", "traffic"))
        options: Keywords = {"axis_ranges": cache.axis_ranges}
        if name == "timeline":
            return options | {"tiles": None} if is_stacked else options
        return options if name == "traffic" and is_stacked else {}

    def _get_options(self, name: str) -> dict[str, Any]:
        """Return the options of picture `name`, except those that select a curve's sliders."""
        excluded = CurveSliders._fields if name in CURVE_OPTIONS else ()
        return self._resolve({k: v for k, v in self._options[name].items() if k not in excluded})

    def _list_probes(self, position: Position, cache: PositionCache) -> list[Position]:
        """Return each slider's ends: from `position`, or for a curve from both of its ends.

        Curves alone get every position, if there are few, so that no move reruns a whole curve.
        """
        index_ranges = [range(len(values)) for values in self._choices.values()]
        if not self.needs_run and math.prod(map(len, index_ranges)) <= MAX_PRECOMPUTED_POSITIONS:
            return list(product(*index_ranges))
        origins = [position] * ("error" in self._options)
        for sliders in self._curve_sliders.values():
            origins += cache.list_ends(position, sliders.over)
        return [
            end
            for origin in origins
            for name in self._choices
            for end in cache.list_ends(origin, name)
        ]

    def _draw_curves(self, area: Area, name: str, table: Curves, cache: PositionCache) -> None:
        if name == "sweep":
            curves.draw_time_curve(area, table, cache.axis_ranges)
        elif name == "traffic_curve":
            curves.draw_traffic_curve(area, table, cache.axis_ranges)
        else:
            tolerance = self._get_options(name)["tolerance"]
            curves.draw_error_curve(area, table, cache.axis_ranges, tolerance)


def _choose_sliders(picture: str, options: Keywords, choices: Choices) -> CurveSliders:
    """Return the sliders of the curve `picture`: by default the first, and the second for lines."""
    if unknown := options.keys() - CURVE_OPTIONS[picture]:
        raise TypeError(
            f"the options of {picture!r} are {CURVE_OPTIONS[picture]}, not {min(unknown)!r}"
        )
    over = str(options.get("over") or next(iter(choices)))
    require_choice("over", over, choices)
    others = [name for name in choices if name != over]
    has_lines = picture != "sweep" and others and len(choices[others[0]]) <= len(SERIES_COLOURS)
    lines = options.get("lines", others[0] if has_lines else None)
    require_choice("lines", lines, [*others, None])
    return CurveSliders(over, None if lines is None else str(lines))


def _draw_error(area: Area, comparison: Comparison, cache: PositionCache) -> None:
    summaries = [point.errors["error"] for point in cache.measurements.values() if point.errors]
    max_errors = [summary.max_error for summary in summaries if summary.unit == comparison.unit]
    scale = accuracy.create_fixed_scale(comparison, max_errors, cache.axis_ranges)
    accuracy.draw_error(area, comparison, scale)


def _draw_headline(area: Area, setting: Keywords, measurement: Measurement) -> None:
    """Draw `setting`, since a saved notebook has no sliders, and the main metrics of its run."""
    draw_panel(area, BACKGROUND_COLOUR, BACKGROUND_COLOUR)
    metrics = {
        _("time (estimate)"): format_time(measurement.time_us),
        _("copies"): f"{measurement.copy_count:,}",
        _("GM traffic"): format_bytes(measurement.gm_bytes),
        _("UB used"): format_bytes(measurement.ub_bytes),
    }
    text_width, findings = area.width - 96 * len(metrics) - 24, measurement.findings
    area.draw_text(
        12, 14 if findings else 24, charts.format_setting(setting), 13, text_width, weight="bold"
    )
    if findings:
        kind, title = findings[0]
        suffix = f" (+{len(findings) - 1})" * (len(findings) > 1)
        area.draw_text(12, 34, f"⚠ {kind}{suffix}: {title}", 12, text_width, color=ERROR_COLOUR)
    for column, (label, value) in enumerate(metrics.items()):
        x = text_width + 24 + 96 * (column + 0.5)
        area.draw_text(x, 16, value, 15, 92, ha="center", weight="bold")
        area.draw_text(x, 35, label, 11, 92, ha="center", color=MUTED_COLOUR)
