"""The rows of the traffic plot: their bytes, and the time and addresses of each copy."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from npu_lab.machine.memory import merge_spans
from npu_lab.machine.source_location import SourceLocation
from npu_lab.machine.spec import PipeRole
from npu_lab.profiler.traffic import TensorTraffic
from npu_lab.runtime.run import Run
from npu_lab.text.i18n import _
from npu_lab.text.units import format_bytes
from npu_lab.viz.canvas import PIPE_COLOURS
from npu_lab.viz.run_queries import iterate_timed_blocks, require_choice

READ_COLOUR, WRITE_COLOUR = PIPE_COLOURS[PipeRole.LOAD], PIPE_COLOURS[PipeRole.STORE]
MAX_ROWS = 10


class Stripe(NamedTuple):
    """One copy. `edges` is its start and end in µs, and its first and last address."""

    edges: Sequence[float]
    locations: tuple[SourceLocation, SourceLocation]  # the kernel's line, and its helper's
    size_bytes: int
    cycles: float


class Row(NamedTuple):
    label: str
    read_bytes: int
    write_bytes: int
    minimum_bytes: int
    input_bytes: int  # the size of the run's largest input
    stripes: dict[str, list[Stripe]]  # by colour
    copy_count: int = 0

    @property
    def moved_bytes(self) -> int:
        return self.read_bytes + self.write_bytes

    @property
    def ratio_label(self) -> str:
        """The bytes in multiples of the largest input, so that the rows add up to the total."""
        return format_ratio(self.moved_bytes / (self.input_bytes or np.inf))


class TrafficRatio(NamedTuple):
    """A run's traffic and its minimum, in multiples of the size of its largest input."""

    moved: float = 0.0
    minimum: float = 0.0
    input_name: str = "GM"


class CopyTooltips(Sequence[str]):
    """The tooltip of each stripe, formatted on demand: most are too small to point at."""

    def __init__(self, stripes: list[Stripe]) -> None:
        self._stripes = stripes

    def __len__(self) -> int:
        return len(self._stripes)

    def __getitem__(self, index: int) -> str:  # type: ignore[override]  # never sliced
        _edges, locations, size_bytes, cycles = self._stripes[index]
        lines = [
            _("line {line}: {call}").format(line=site.line, call=site.text or site.call)
            for site in dict.fromkeys(locations)
        ]
        cost = _("{size}, {cycles:,.0f} cycles (estimate)")
        return "\n".join([*lines, cost.format(size=format_bytes(size_bytes), cycles=cycles)])


def format_ratio(ratio: float) -> str:
    return "<0.1×" if 0 < ratio < 0.05 else f"{round(ratio, 1):g}×"


def compute_traffic_ratio(tensors: list[TensorTraffic]) -> TrafficRatio:
    largest = _find_largest_input(tensors)
    if largest is None or not largest.size_bytes:
        return TrafficRatio()
    moved, minimum = sum(t.moved_bytes for t in tensors), sum(t.min_bytes for t in tensors)
    return TrafficRatio(moved / largest.size_bytes, minimum / largest.size_bytes, largest.name)


def _find_largest_input(tensors: list[TensorTraffic]) -> TensorTraffic | None:
    return max(tensors, key=lambda t: (t.min_read_bytes, t.size_bytes), default=None)


def _get_input_bytes(tensors: list[TensorTraffic]) -> int:
    largest = _find_largest_input(tensors)
    return largest.size_bytes if largest else 0


def create_tensor_rows(run: Run, tensors: list[TensorTraffic], core: int | None) -> list[Row]:
    """Return a row for each tensor and direction, with the stripes of `core`, or of all if None."""
    stripes, input_bytes, rows = _collect_stripes(run, tensors, core), _get_input_bytes(tensors), []
    copy_counts = Counter(
        (copy.array, WRITE_COLOUR if copy.is_write else READ_COLOUR)
        for trace in run.launches
        for block in trace.cores
        for copy in block.transfers
    )
    for tensor in sorted(tensors, key=lambda tensor: not tensor.min_read_bytes):
        sides = [
            (_("{name} written"), WRITE_COLOUR, 0, tensor.write_bytes, tensor.min_write_bytes),
            (_("{name} read"), READ_COLOUR, tensor.read_bytes, 0, tensor.min_read_bytes),
        ]
        for label, colour, read, written, minimum in sides[:: -1 if tensor.min_read_bytes else 1]:
            if read + written:
                name, row_stripes = (
                    label.format(name=tensor.name),
                    {colour: stripes[tensor, colour]},
                )
                count = sum(copy_counts[array, colour] for array in tensor.arrays)
                rows.append(Row(name, read, written, minimum, input_bytes, row_stripes, count))
    return rows if len(rows) <= MAX_ROWS else _merge_smallest_rows(rows)


def _merge_smallest_rows(rows: list[Row]) -> list[Row]:
    """Return MAX_ROWS rows: the largest of `rows`, and one with the totals of the others."""
    ranked = sorted(range(len(rows)), key=lambda index: -rows[index].moved_bytes)
    others = [rows[index] for index in ranked[MAX_ROWS - 1 :]]
    merged = Row(
        _("{count} others").format(count=len(others)),
        sum(row.read_bytes for row in others),
        sum(row.write_bytes for row in others),
        sum(row.minimum_bytes for row in others),
        rows[0].input_bytes,
        {},
        sum(row.copy_count for row in others),
    )
    return [*(rows[index] for index in sorted(ranked[: MAX_ROWS - 1])), merged]


def create_run_row(label: str, run: Run, tensors: list[TensorTraffic], core: int | None) -> Row:
    """Return one row for `run`. Small tensors count in its totals, but get no stripes."""
    largest = max((tensor.size_bytes for tensor in tensors), default=0)
    stripes: dict[str, list[Stripe]] = {READ_COLOUR: [], WRITE_COLOUR: []}
    for (tensor, colour), tensor_stripes in _collect_stripes(run, tensors, core).items():
        stripes[colour] += tensor_stripes * (4 * tensor.size_bytes >= largest)
    minimum, input_bytes = sum(tensor.min_bytes for tensor in tensors), _get_input_bytes(tensors)
    return Row(label, run.gm_read_bytes, run.gm_write_bytes, minimum, input_bytes, stripes)


def _collect_stripes(
    run: Run, tensors: list[TensorTraffic], core: int | None
) -> dict[tuple[TensorTraffic, str], list[Stripe]]:
    if core is not None:
        require_choice("core", core, range(run.device.chip.cores))
    owners = {array: tensor for tensor in tensors for array in tensor.arrays}
    stripes: dict[tuple[TensorTraffic, str], list[Stripe]] = defaultdict(list)
    clock_mhz = run.device.chip.clock_mhz
    for begin_us, _launch, block in iterate_timed_blocks(run):
        if core not in (None, block.core):
            continue
        for copy in block.trace.transfers:
            start, end = block.start_cycle[copy.step], block.end_cycle[copy.step]
            stop = copy.start + (copy.bursts - 1) * copy.pitch_bytes + copy.burst_bytes
            edges = (begin_us + start / clock_mhz, begin_us + end / clock_mhz, copy.start, stop)
            site = block.trace.records[copy.step].site
            locations = block.trace.callers.get(copy.step, site), site
            colour = WRITE_COLOUR if copy.is_write else READ_COLOUR
            stripes[owners[copy.array], colour].append(
                Stripe(edges, locations, copy.size_bytes, end - start)
            )
    return defaultdict(list, {key: _normalize_addresses(group) for key, group in stripes.items()})


def _normalize_addresses(stripes: list[Stripe]) -> list[Stripe]:
    """Rescale the addresses of `stripes` to [0, 1], omitting the ranges that none accesses."""
    table = np.array([stripe.edges for stripe in stripes])
    edges = np.ravel(
        merge_spans((int(first), int(last)) for first, last in table[:, 2:].tolist()) or [(0, 1)]
    )
    touched = np.cumsum(np.diff(edges, prepend=edges[0]) * (np.arange(edges.size) % 2))
    table[:, 2:] = np.interp(table[:, 2:], edges, touched / touched[-1])
    return [stripe._replace(edges=row) for stripe, row in zip(stripes, table.tolist())]
