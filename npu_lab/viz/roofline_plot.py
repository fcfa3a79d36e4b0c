"""The roofline: memory bandwidth limits a run with little work for each byte, and V any other."""

from itertools import cycle
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes

from npu_lab.machine.spec import PipeRole
from npu_lab.profiler.analysis import count_arithmetic_cycles
from npu_lab.runtime.run import Run
from npu_lab.text.i18n import _
from npu_lab.timing import roofs
from npu_lab.viz.canvas import MUTED_COLOUR, PIPE_COLOURS, SERIES_COLOURS, Area, Picture
from npu_lab.viz.charts import set_y_ticks
from npu_lab.viz.finding_banner import create_run_drawing
from npu_lab.viz.run_queries import Runs, to_labelled_runs


class Point(NamedTuple):
    x: float  # cycles of vector work for each KiB of GM traffic
    y: float  # percent of V's peak
    share: float  # of the roof above it
    roof: str


def roofline(runs: Runs, *, title: str | None = None) -> Picture:
    """Runs under the chip's roofs: memory limits those on the left, and V those on the right."""
    labelled_runs = to_labelled_runs(runs)
    with create_run_drawing("roofline", 350, title, labelled_runs) as area:
        draw_roofline(area, labelled_runs)
    return area.figure


def draw_roofline(area: Area, runs: dict[str, Run]) -> None:
    work = {label: count_arithmetic_cycles(run.timelines) for label, run in runs.items()}
    runs = {k: run for k, run in runs.items() if work[k] and run.gm_read_bytes + run.gm_write_bytes}
    if not runs:
        area.draw_heading(_("A roofline needs both vector work and GM traffic"))
        return
    chip = next(iter(runs.values())).device.chip
    peak, limits = chip.cores * chip.clock_mhz, roofs(chip)
    # A memory roof's height, in % of V's peak, at one cycle of work for each KiB moved.
    rates = {"HBM": limits.hbm_bytes_per_us, "L2": limits.l2_bytes_per_us}
    slopes = {name: 100 * rate / 1024 / peak for name, rate in rates.items()}
    points = {label: _locate_run(run, work[label], peak, slopes) for label, run in runs.items()}
    best = max(points, key=lambda label: points[label].share)
    title = _("{name} reaches an estimated {share:.0%} of the {roof} roof").format(
        name=f"“{best}”" if best else runs[best].name,
        share=points[best].share,
        roof=points[best].roof,
    )
    legend = [(label, colour) for label, colour in zip(points, cycle(SERIES_COLOURS)) if label]
    note = _("The roofs of a {chip} with all {cores} cores")
    body = area.draw_heading(title, note.format(chip=chip.name, cores=chip.cores), legend)
    body = body.apply_margins(left=66, right=10, bottom=40)
    xlabel = _("vector work for each KiB of GM traffic (cycles)")
    axes = body.get_axes(xlabel, _("vector work (% of peak, estimate)"), "xy")
    xs, ys = np.array([(point.x, point.y) for point in points.values()]).T
    left, right = min(*xs, 100 / slopes["L2"]) / 5, max(*xs, 100 / slopes["HBM"]) * 4
    axes.set(xlim=(left, right), ylim=(min(*ys, slopes["HBM"] * left) / 1.6, 190))
    set_y_ticks(axes, body.height)
    _draw_roofs(axes, slopes, chip.hbm_bytes_per_us)
    for point, colour in zip(points.values(), cycle(SERIES_COLOURS)):
        _draw_point(axes, point, colour)


def _locate_run(run: Run, work_cycles: float, peak: float, slopes: dict[str, float]) -> Point:
    """Return the point of `run`. `peak` is the cycles that all cores have in a microsecond."""
    x = 1024 * work_cycles / (run.gm_read_bytes + run.gm_write_bytes)
    y = 100 * work_cycles / run.time_us / peak
    # Traffic that stays in L2 can lift a run above the HBM roof, which is then not its roof.
    is_in_hbm = sum(t.hbm_busy_us - t.l2_busy_us for t in run.timelines) > 0
    memory = "HBM" if is_in_hbm and y <= slopes["HBM"] * x else "L2"
    return Point(x, y, *max((y / (slopes[memory] * x), memory), (y / 100, "V")))


def _draw_point(axes: Axes, point: Point, colour: str) -> None:
    """Draw `point`, a dotted line up to its roof, and its share of that roof."""
    axes.plot([point.x] * 2, [point.y, point.y / point.share], ":", color=colour)
    axes.plot(point.x, point.y, "o", ms=10, color=colour, mec="white", zorder=3)
    text = _("{share:.0%} of the {roof} roof").format(share=point.share, roof=point.roof)
    position = point.x, point.y
    axes.annotate(text, position, (9, -3), textcoords="offset points", size=11, va="center")


def _draw_roofs(axes: Axes, slopes: dict[str, float], hbm_bytes_per_us: float) -> None:
    left, right = axes.get_xlim()
    axes.plot([100 / slopes["L2"], right], [100, 100], color=PIPE_COLOURS[PipeRole.COMPUTE], lw=2.5)
    axes.text(
        right, 108, _("V roof: every core computes all the time"), ha="right", va="bottom", size=11
    )
    for name, slope in slopes.items():
        line = np.array([(left, slope * left), (100 / slope, 100)])
        axes.plot(*line.T, color=PIPE_COLOURS[PipeRole.LOAD], lw=2.5 if name == "HBM" else 1.2)
        rate = hbm_bytes_per_us * slope / slopes["HBM"] / 1e6
        angle = np.degrees(np.arctan2(*np.diff(axes.transData.transform(line), axis=0)[0, ::-1]))
        text = _("{memory} roof: {rate:.2g} TB/s").format(memory=name, rate=rate)
        position = left * 1.1, slope * left * 1.17
        axes.text(
            *position,
            text,
            size=11,
            color=MUTED_COLOUR,
            rotation=angle,
            rotation_mode="anchor",
            va="bottom",
        )
