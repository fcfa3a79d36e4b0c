"""The traffic plot: when each GM address is copied, and the total bytes."""

import numpy as np
from matplotlib.axes import Axes

from npu_lab.profiler.traffic import TensorTraffic, compute_tensor_traffic
from npu_lab.runtime.run import Run
from npu_lab.text.i18n import _, ngettext
from npu_lab.text.units import format_bytes
from npu_lab.viz.axis_ranges import AxisRanges, Range
from npu_lab.viz.canvas import (
    BACKGROUND_COLOUR,
    MUTED_COLOUR,
    Area,
    Picture,
    add_tooltips,
    draw_boxes,
    tint_colour,
)
from npu_lab.viz.finding_banner import create_run_drawing
from npu_lab.viz.lane_drawing import LEFT_MARGIN, RIGHT_MARGIN
from npu_lab.viz.run_queries import Runs, has_work, to_labelled_runs
from npu_lab.viz.traffic_rows import (
    READ_COLOUR,
    WRITE_COLOUR,
    CopyTooltips,
    Row,
    compute_traffic_ratio,
    create_run_row,
    create_tensor_rows,
    format_ratio,
)

TOTAL_BAR_HEIGHT = 22


def traffic(runs: Runs, *, core: int | None = 0, title: str | None = None) -> Picture:
    """Each tensor's addresses against time, and its bytes against the minimum.

    A dict of runs gets a row for each run. The stripes are one core's, or with None all.
    """
    labelled_runs = to_labelled_runs(runs)
    tensors = [
        tensor for run in labelled_runs.values() for tensor in compute_tensor_traffic(run.launches)
    ]
    rows = sum(bool(tensor.read_bytes) + bool(tensor.write_bytes) for tensor in tensors)
    height = 76 * len(labelled_runs) if len(labelled_runs) > 1 else min(54 * max(rows, 2), 300)
    with create_run_drawing("traffic", 100 + height, title, labelled_runs) as area:
        if has_work(area, labelled_runs):
            _draw_runs(area, labelled_runs, core)
    return area.figure


def _draw_runs(area: Area, runs: dict[str, Run], core: int | None) -> None:
    tensors = {
        label: compute_tensor_traffic(run.launches, run.output) for label, run in runs.items()
    }
    if len(runs) > 1:
        title = _compare_runs(runs)
        rows = [create_run_row(label, run, tensors[label], core) for label, run in runs.items()]
    else:
        [(label, run)] = runs.items()
        title = _describe_run(tensors[label])
        rows = create_tensor_rows(run, tensors[label], core)
    note = _("Each box on the left is one copy, and each diagonal is one pass over a tensor")
    if core is not None and any(map(_has_several_blocks, runs.values())):
        note = _("Left: each copy of core {core}. Right: the bytes of all cores").format(core=core)
    body = _draw_heading(area, title, note)
    if rows:
        starts, stops = zip(*(_get_time_window(run) for run in runs.values() if run.launches))
        split = body.width * 0.56
        stripes = body.create_subarea(0, 0, split, body.height)
        _draw_stripes(stripes, rows, (min(starts), max(stops)))
        _draw_totals(body.apply_margins(left=split + 24, right=4), rows)


def draw_explorer_traffic(
    area: Area, runs: dict[str, Run], core: int | None = 0, *, axis_ranges: AxisRanges | None = None
) -> None:
    """Draw one bar for the traffic of the only run in `runs`, and under it each tensor's copies.

    axis_ranges: holds the time axis of a timeline of the whole run, to share. Without it the axis
        is in percent, so that the copies fill the same axis at every slider position.
    """
    if not has_work(area, runs):
        return
    [run] = runs.values()
    tensors = compute_tensor_traffic(run.launches, run.output)
    rows = create_tensor_rows(run, tensors, core)
    note = _("Each box is one copy")
    if core is not None and _has_several_blocks(run):
        note = _("Boxes: core {core} only").format(core=core)
    body = _draw_heading(area, _describe_run(tensors), note).apply_margins(right=RIGHT_MARGIN)
    if not rows:
        return
    _draw_total_bar(body.create_subarea(0, 0, body.width, TOTAL_BAR_HEIGHT), tensors)
    stripes = body.apply_margins(top=TOTAL_BAR_HEIGHT + 44)
    full_run = 0, run.time_us
    window = axis_ranges.fit_time_axis(full_run, full_run) if axis_ranges else _get_time_window(run)
    _draw_stripes(stripes, rows, window, in_percent=not axis_ranges)
    for row, part in zip(rows, stripes.split_rows(len(rows))):
        copies = ngettext("{count:,} copy", "{count:,} copies", row.copy_count)
        lines = [row.ratio_label, copies.format(count=row.copy_count)][: 1 + (part.height >= 26)]
        for index, line in enumerate(lines):
            y = part.height / 2 + 13 * (index - (len(lines) - 1) / 2)
            part.draw_text(part.width + 6, y, line, 11, RIGHT_MARGIN + 4, color=MUTED_COLOUR)


def _get_time_window(run: Run) -> Range:
    """Return the interval in µs from the end of the first launch cost to the end of `run`."""
    start_us = run.timelines[0].launch_us
    return start_us, max(start_us + 0.01, run.time_us)


def _has_several_blocks(run: Run) -> bool:
    return any(trace.blocks > 1 for trace in run.launches)


def _draw_heading(area: Area, title: str, note: str) -> Area:
    legend = [(_("read"), READ_COLOUR), (_("written"), WRITE_COLOUR), (_("minimum"), "outline")]
    return area.draw_heading(title, note, legend).apply_margins(left=LEFT_MARGIN, bottom=40)


def _describe_run(tensors: list[TensorTraffic]) -> str:
    ratio = compute_traffic_ratio(tensors)
    moved, minimum = round(ratio.moved, 1), round(ratio.minimum, 1)
    if moved <= minimum:
        text = _("Traffic is {moved:g} times the size of {name}, which is the minimum")
    else:
        text = _("Traffic is {moved:g} times the size of {name}; the minimum is {minimum:g}")
    return text.format(moved=moved, minimum=minimum, name=ratio.input_name)


def _compare_runs(runs: dict[str, Run]) -> str:
    sizes = {label: run.gm_read_bytes + run.gm_write_bytes for label, run in runs.items()}
    best, *_others, worst = sorted(sizes, key=sizes.__getitem__)
    if sizes[best] >= 0.995 * sizes[worst]:
        return _("These runs have the same traffic: {size}").format(size=format_bytes(sizes[worst]))
    text = _("“{best}” has {share:.0%} of the traffic of “{worst}”")
    return text.format(best=best, worst=worst, share=sizes[best] / sizes[worst])


def _draw_total_bar(area: Area, tensors: list[TensorTraffic]) -> None:
    moved, minimum, name = compute_traffic_ratio(tensors)
    axes = area.get_axes(_("GM traffic (times the size of {name})").format(name=name))
    limit = 6.0  # enough for a Softmax in three passes
    while limit < round(moved, 1):
        limit *= 2
    axes.set(xlim=(-limit / 300, limit), ylim=(1, 0))
    axes.set_xticks(np.linspace(0, limit, 7))
    read = moved * sum(t.read_bytes for t in tensors) / (sum(t.moved_bytes for t in tensors) or 1)
    draw_boxes(axes, [(0, limit, 0.08, 0.92)], BACKGROUND_COLOUR)
    draw_boxes(axes, [(0, read, 0.08, 0.92)], READ_COLOUR, min_pixels=0)
    draw_boxes(axes, [(read, moved, 0.08, 0.92)], WRITE_COLOUR, min_pixels=0)
    draw_boxes(axes, [(0, minimum, 0.08, 0.92)], "outline")
    area.draw_text(-8, area.height / 2, _("total"), 11, ha="right")
    area.draw_text(area.width + 6, area.height / 2, format_ratio(moved), 15, 70, weight="bold")


def _draw_stripes(area: Area, rows: list[Row], window: Range, in_percent: bool = False) -> None:
    """Draw each row's copies, with the times in `window` from left to right."""
    label = _("time since launch (µs, estimate)")
    if in_percent:
        label = _("time after launch (% of the run, estimate)")
    limits = (0, 100) if in_percent else window
    axes = area.get_axes(label)
    axes.set(xlim=limits, ylim=(len(rows), 0))
    draw_boxes(axes, [(*limits, y + 0.06, y + 0.94) for y in range(len(rows))], BACKGROUND_COLOUR)
    # The label is rotated, so its arrow points down, in the direction of increasing addresses.
    text, middle = "← " + _("GM address"), area.height / 2
    area.draw_text(
        -LEFT_MARGIN, middle, text, rotation=90, ha="center", va="center", color=MUTED_COLOUR
    )
    for y, (row, part) in enumerate(zip(rows, area.split_rows(len(rows)))):
        part.draw_text(-6, part.height / 2, row.label, 11, LEFT_MARGIN - 14, ha="right")
        height = 0.88 / max(len(row.stripes), 1)
        for band, (colour, stripes) in enumerate(row.stripes.items()):
            edges = np.reshape([stripe.edges for stripe in stripes], (-1, 4)).astype(float)
            edges[:, :2] = np.interp(edges[:, :2], window, limits)
            edges[:, 2:] = y + 0.06 + (band + edges[:, 2:]) * height
            _join_passes(axes, edges, colour)
            draw_boxes(axes, edges, colour, min_pixels=3)
            add_tooltips(axes, edges, CopyTooltips(stripes))


def _join_passes(axes: Axes, edges: np.ndarray, colour: str) -> None:
    """Join copies of consecutive addresses with a line, since short ones are barely visible."""
    if len(edges) > 1:
        middles = edges.reshape(-1, 2, 2).mean(axis=2)
        breaks = np.flatnonzero(~np.isclose(edges[1:, 2], edges[:-1, 3])) + 1
        line = np.insert(middles, breaks, np.nan, axis=0)
        axes.plot(*line.T, color=tint_colour(colour, 0.6), linewidth=1.5, zorder=1)


def _draw_totals(area: Area, rows: list[Row]) -> None:
    max_bytes = max(row.moved_bytes for row in rows) or 1
    unit, scale = next(u for u in (("MiB", 2**20), ("KiB", 2**10), ("B", 1)) if max_bytes >= u[1])
    axes = area.get_axes(_("GM traffic ({unit})").format(unit=unit))
    limit = max_bytes / scale * area.width / (area.width - 112)  # leaves space for the labels
    axes.set(xlim=(-limit / 300, limit), ylim=(len(rows), 0))
    half = min(0.38, 11 * len(rows) / area.height)
    for y, (row, part) in enumerate(zip(rows, area.split_rows(len(rows)))):
        moved, band = row.moved_bytes, (y + 0.5 - half, y + 0.5 + half)
        draw_boxes(axes, [(0, row.read_bytes / scale, *band)], READ_COLOUR, min_pixels=0)
        draw_boxes(
            axes, [(row.read_bytes / scale, moved / scale, *band)], WRITE_COLOUR, min_pixels=0
        )
        draw_boxes(
            axes, [(0, row.minimum_bytes / scale, *band)] * bool(row.minimum_bytes), "outline"
        )
        x, text = (
            area.width * moved / scale / limit + 8,
            f"{format_bytes(moved)} ({row.ratio_label})",
        )
        part.draw_text(x, part.height / 2, text, 11, area.width - x + 12, color=MUTED_COLOUR)
