"""The core map: which elements of a tensor each core copies."""

from itertools import chain
from typing import NamedTuple

import numpy as np
from matplotlib.patches import PathPatch
from matplotlib.path import Path

from npu_lab.machine.memory import GmArray, Span, merge_spans
from npu_lab.machine.spec import PipeRole
from npu_lab.machine.trace import Trace
from npu_lab.runtime.run import Run
from npu_lab.text.i18n import _, ngettext
from npu_lab.viz.canvas import (
    BORDER_COLOUR,
    MUTED_COLOUR,
    PIPE_COLOURS,
    SERIES_COLOURS,
    TEXT_COLOUR,
    Area,
    Picture,
    draw_boxes,
    tint_colour,
)
from npu_lab.viz.finding_banner import stack_runs
from npu_lab.viz.run_queries import (
    Runs,
    has_work,
    require_choice,
    select_launches,
    to_labelled_runs,
)

CORE_STRIP_HEIGHT = 28
MAX_LABELLED_ROWS = 12
Edges = tuple[float, float, float, float]  # left, right, top and bottom


class Partition(NamedTuple):
    """How one launch divides `array` among the cores. Spans count elements."""

    array: GmArray
    length: int
    tiles: dict[int, list[list[Span]]]  # the spans of each copy, by core
    element_counts: dict[int, int]  # by core
    unwritten: list[Span]

    @property
    def row_count(self) -> int:
        return max(self.tiles, default=0) + 1


def core_map(
    runs: Runs, *, tensor: str | None = None, launch: int | None = None, title: str | None = None
) -> Picture:
    """Plot the elements of `tensor` that each core copies; by default, the last output's."""
    labelled_runs = to_labelled_runs(runs)
    row_counts = [
        min(trace.blocks, run.device.chip.cores)
        for run in labelled_runs.values()
        for trace in select_launches(run, launch)
    ]
    height = 100 + CORE_STRIP_HEIGHT + min(28 * max([2, *row_counts]), 200)
    return stack_runs(
        "core map", labelled_runs, height, title, draw_cores, tensor=tensor, launch=launch
    )


def draw_cores(
    area: Area, runs: dict[str, Run], tensor: str | None = None, launch: int | None = None
) -> None:
    """Draw the core map of the one run in `runs`: a row for each core up to the last one used."""
    [(label, run)] = runs.items()
    traces = [trace for trace in select_launches(run, launch) if trace.arrays]
    if tensor is not None and run.launches:
        require_choice("tensor", tensor, {a.name: a for trace in traces for a in trace.arrays})
        traces = [trace for trace in traces if _find_arrays(trace, tensor)]
    if not has_work(area, runs if traces else {}):
        return
    partition = _compute_partition(traces[-1], tensor)
    array, core_count = partition.array, run.device.chip.cores
    colour = PIPE_COLOURS[PipeRole.STORE if array.written else PipeRole.LOAD]
    shapes = _create_tile_shapes(partition.tiles, colour)
    shapes["wrong"] = [(*span, -0.5, partition.row_count - 0.5) for span in partition.unwritten]
    names = {colour: _("tile"), TEXT_COLOUR: _("short tile"), "wrong": _("never written")}
    title = _create_cores_title(partition, core_count)
    body = area.draw_heading(
        f"{label}: {title}" if label else title,
        f"{array.name}: {array.dtype} {array.shape}",
        [(name, shade) for shade, name in names.items() if shapes[shade]],
        is_error=bool(partition.unwritten),
    ).apply_margins(left=66, right=100, bottom=40)
    if core_count > 1:
        _draw_core_strip(body, partition, core_count)
        body = body.apply_margins(top=CORE_STRIP_HEIGHT)
    _draw_partition(body, partition, shapes)


def _draw_core_strip(area: Area, partition: Partition, core_count: int) -> None:
    """Draw a square for each core of the chip, which is dark if the core has a tile."""
    pitch = min(13, 0.7 * area.width / core_count)
    square = np.array([(0, 4), (0.8 * pitch, 4), (0.8 * pitch, 15), (0, 15)])
    squares = np.array([square + (core * pitch, 0) for core in range(core_count)])
    is_used = np.isin(range(core_count), list(partition.tiles))
    for mask, colour in (is_used, SERIES_COLOURS[0]), (~is_used, BORDER_COLOUR):
        area.add_artist(
            PathPatch(Path.make_compound_path_from_polys(squares[mask]), fc=colour, lw=0)
        )
    area.draw_text(-8, 10, _("cores"), 11, ha="right", color=MUTED_COLOUR)
    text = _("{used} used, {unused} unused").format(used=is_used.sum(), unused=(~is_used).sum())
    area.draw_text(pitch * core_count + 6, 10, text, 11, color=MUTED_COLOUR)


def _draw_partition(area: Area, partition: Partition, shapes: dict[str, list[Edges]]) -> None:
    row_count = partition.row_count
    axes = area.get_axes(_("element of {name}").format(name=partition.array.name), _("core"))
    axes.set(xlim=(0, max(partition.length, 1) * 1.003), ylim=(row_count - 0.5, -0.5))
    has_row_labels = row_count <= min(MAX_LABELLED_ROWS, area.height // 12)
    axes.set_yticks(range(0, row_count, 1 if has_row_labels else 4 * -(-row_count // 24)))
    axes.locator_params(axis="x", integer=True)
    axes.yaxis.grid(False)
    for shade, edges in shapes.items():
        if shade == "wrong":
            draw_boxes(axes, edges, shade, min_pixels=4, linewidth=1)
        else:
            draw_boxes(axes, edges, shade)
    for core, part in enumerate(area.split_rows(row_count) if has_row_labels else []):
        count = partition.element_counts.get(core, 0)
        text = ngettext("{count:,} element", "{count:,} elements", count).format(count=count)
        part.draw_text(part.width + 8, part.height / 2, text, 11, 92, color=MUTED_COLOUR)


def _compute_partition(trace: Trace, tensor: str | None) -> Partition:
    """Return how `trace` divides `tensor`, or by default its largest array, preferring outputs."""
    arrays = _find_arrays(trace, tensor) or trace.arrays
    array = max(arrays, key=lambda array: array.size_bytes * (1 + array.written))
    tiles, length = _collect_tiles(trace, array), array.size_bytes // array.dtype.itemsize
    spans = {core: merge_spans(chain(*core_tiles)) for core, core_tiles in tiles.items()}
    covered = merge_spans(chain(*spans.values()))
    gaps = zip([0, *(stop for _start, stop in covered)], [*(s for s, _stop in covered), length])
    unwritten = [(start, stop) for start, stop in gaps if start < stop and array.written]
    element_counts = {core: _sum_lengths(core_spans) for core, core_spans in spans.items()}
    return Partition(array, length, tiles, element_counts, unwritten)


def _find_arrays(trace: Trace, tensor: str | None) -> list[GmArray]:
    return [array for array in trace.arrays if array.name == tensor]


def _sum_lengths(spans: list[Span]) -> int:
    return sum(stop - start for start, stop in spans)


def _collect_tiles(trace: Trace, array: GmArray) -> dict[int, list[list[Span]]]:
    """Return each copy's element spans by physical core: writes, or reads for an input."""
    tiles: dict[int, list[list[Span]]] = {}
    size = array.dtype.itemsize
    for core in trace.cores:
        for copy in core.transfers:
            if copy.array is array and copy.is_write == array.written:
                spans = [(start // size, stop // size) for start, stop in copy.spans]
                tiles.setdefault(core.block % trace.device.chip.cores, []).append(spans)
    return tiles


def _create_tile_shapes(tiles: dict[int, list[list[Span]]], colour: str) -> dict[str, list[Edges]]:
    """Return rectangles by colour: even tiles, odd tiles, and tiles below the core's longest."""
    shapes: dict[str, list[Edges]] = {colour: [], tint_colour(colour): [], TEXT_COLOUR: []}
    for core, core_tiles in tiles.items():
        full = max(map(_sum_lengths, core_tiles))
        for index, tile in enumerate(core_tiles):
            shade = (
                TEXT_COLOUR
                if _sum_lengths(tile) < full
                else tint_colour(colour)
                if index % 2
                else colour
            )
            shapes[shade] += [(start, stop, core - 0.42, core + 0.42) for start, stop in tile]
    return shapes


def _create_cores_title(partition: Partition, core_count: int) -> str:
    counts, name = list(partition.element_counts.values()), partition.array.name
    if missing := _sum_lengths(partition.unwritten):
        text = ngettext(
            "{missing:,} element of {name} is never written",
            "{missing:,} elements of {name} are never written",
            missing,
        )
        return text.format(missing=missing, name=name)
    minimum, maximum = min(counts, default=0), max(counts, default=0)
    if len(counts) < core_count:
        text = ngettext(
            "{used} of {cores} cores is used; it processes {maximum:,} elements",
            "{used} of {cores} cores are used; the busiest processes {maximum:,} elements",
            len(counts),
        )
    elif maximum == minimum:
        text = _("Every core processes {maximum:,} elements")
    else:
        text = _("Every core processes between {minimum:,} and {maximum:,} elements")
    return text.format(used=len(counts), cores=core_count, minimum=minimum, maximum=maximum)
