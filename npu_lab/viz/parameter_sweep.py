"""Runs one host function over many settings, and plots their estimated times."""

from collections.abc import Callable

from npu_lab.viz.axis_ranges import AxisRanges
from npu_lab.viz.canvas import Picture, create_drawing
from npu_lab.viz.curve_panel import Curves
from npu_lab.viz.curves import draw_time_curve
from npu_lab.viz.keywords import Keywords, split_keywords
from npu_lab.viz.measurements import Measurement, measure_outcome, run_setting
from npu_lab.viz.run_queries import require_choice


def sweep(
    host: Callable[..., object],
    /,
    *args: object,
    mark_at: object = None,
    title: str | None = None,
    **kwargs: object,
) -> Picture:
    """Plot estimated time against the first keyword that lists values; a second adds lines.

    mark_at: the value to circle. Settings that cannot run are crosses.
    """
    fixed, varied = split_keywords(host, args, kwargs)
    if len(varied) not in (1, 2):
        raise ValueError(
            "one or two keywords must have a list of values, as in tile=[256, 512, 1024], "
            f"but {len(varied)} do"
        )
    (name, values), *second = varied.items()
    if mark_at is not None:
        require_choice("mark_at", mark_at, list(values))

    def measure_line(line_setting: Keywords) -> list[Measurement]:
        outcomes = (run_setting(host, args, fixed, line_setting | {name: v}) for v in values)
        return [measure_outcome(outcome.raise_if_unexpected()) for outcome in outcomes]

    line_name, line_values = second[0] if second else ("", ())
    lines = [measure_line({line_name: value}) for value in line_values] or [measure_line({})]
    marked_index = None if mark_at is None else values.index(mark_at)
    curves = Curves(name, values, lines, line_name, line_values, marked_index=marked_index)
    with create_drawing("sweep", 310, title) as area:
        draw_time_curve(area, curves, AxisRanges())
    return area.figure
