"""The breakdown of a run's estimated time, its lower bounds, and the saving from a change."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from math import ceil

from npu_lab.machine.memory import Buffer
from npu_lab.machine.source_location import SourceLocation
from npu_lab.machine.trace import Action, CoreTrace, Record, S, Trace, Transfer
from npu_lab.profiler.traffic import TensorTraffic
from npu_lab.timing.costs import estimate_cost, roofs
from npu_lab.timing.memory import estimate_retained_fraction
from npu_lab.timing.scheduler import schedule_launches
from npu_lab.timing.timeline import Timeline

Step = tuple[Record, Transfer | None]
Edit = Callable[[Record, Transfer | None], Step | None]  # None drops the instruction
RuleResult = tuple[float, Iterable[SourceLocation], str] | None  # saving in µs, call sites, message


def create_drop_edit(predicate: Callable[[Record], bool]) -> Edit:
    return lambda record, copy: None if predicate(record) else (record, copy)


def format_names(identifiers: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in dict.fromkeys(identifiers))


def get_cycle_scale(launch: Timeline) -> float:
    """Return the factor from cycles summed over blocks to mean µs for each core in use."""
    return 1 / (launch.chip.clock_mhz * max(1, min(len(launch.cores), launch.chip.cores)))


def compute_stalls_us(launches: Sequence[Timeline]) -> dict[str, dict[str, float]]:
    """Return the stall time of each pipe by cause, as a mean over the cores."""
    pipes = (pipe for launch in launches for pipe in launch.chip.pipes)
    waits: dict[str, dict[str, float]] = {pipe: defaultdict(float) for pipe in pipes}
    for launch in launches:
        scale = get_cycle_scale(launch)
        for block in launch.cores:
            for stall in block.stalls:
                waits[block.spec.pipe_names[stall.pipe]][stall.cause] += stall.cycles * scale
    return {pipe: dict(causes) for pipe, causes in waits.items()}


def compute_line_times_us(launches: Sequence[Timeline]) -> dict[SourceLocation, dict[str, float]]:
    """Return each source line's instruction count, time by pipe and stall time of S.

    The count is a total over all cores, and each time is a mean per core. Costliest line first.
    """
    records = {
        record
        for timeline in launches
        for block in timeline.cores
        for record in block.trace.records
    }
    line_of = {record: replace(record.site, call="", column=0) for record in records}
    lines: dict[SourceLocation, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for launch in launches:
        scale = get_cycle_scale(launch)
        for block in launch.cores:
            pipe_names = block.spec.pipe_names
            for record, cost, busy in zip(block.trace.records, block.costs, block.busy_cycles):
                line = lines[line_of[record]]
                line["instructions"] += 1
                line[pipe_names[S]] += cost.issue_cycles * scale
                line[pipe_names[record.pipe]] += busy * scale
            for step, _cause, _start, cycles in block.scalar_stalls:
                lines[line_of[block.trace.records[step]]]["stall"] += cycles * scale

    def sum_times_us(line: dict[str, float]) -> float:
        return sum(line.values()) - line["instructions"]

    return dict(sorted(lines.items(), key=lambda item: sum_times_us(item[1]), reverse=True))


def get_core_times_us(launch: Timeline) -> list[float]:
    """Return the finish time of each physical core in use."""
    finish = {block.core: block.finish_cycle for block in launch.cores}
    return [cycle / launch.chip.clock_mhz for cycle in finish.values()]


def compute_buffer_reuse(blocks: Sequence[CoreTrace]) -> list[tuple[str, int, int, float]]:
    """Return (name, count, size, times written) for the buffers of the block with most UB use."""
    block = max(blocks, key=lambda b: (b.ub_peak_bytes, len(b.records)), default=CoreTrace(0))
    written: Counter[Buffer] = Counter()
    for record, count in Counter(block.records).items():
        for operand in record.writes:
            written[operand.buffer] += count * sum(stop - start for start, stop in operand.spans)
    named: dict[tuple[str, int], list[int]] = defaultdict(list)
    for buffer in dict.fromkeys(block.buffers):
        named[buffer.name, buffer.size_bytes].append(written[buffer])
    return [
        (name, len(written_bytes), size, sum(written_bytes) / (len(written_bytes) * size or 1))
        for (name, size), written_bytes in named.items()
    ]


def count_arithmetic_cycles(launches: Sequence[Timeline]) -> float:
    """Return the cycles of arithmetic on V, excluding start-up and bank conflicts."""
    costs = (cost for launch in launches for block in launch.cores for cost in block.costs)
    return sum(cost.vector_cycles - cost.startup_cycles - cost.conflict_cycles for cost in costs)


def compute_bounds_us(
    launches: Sequence[Timeline], tensors: Sequence[TensorTraffic], cards: int = 1
) -> tuple[float, float]:
    """Return the bandwidth bound and the vector bound, for one launch on all cores.

    `launches` are those of one card, and `tensors` are divided evenly among the cards.
    """
    if not launches:
        return 0.0, 0.0
    chip, roofline = launches[0].chip, roofs(launches[0].chip)
    read = sum(tensor.min_read_bytes for tensor in tensors) // cards
    written = sum(tensor.min_write_bytes for tensor in tensors) // cards
    missed = 1 - estimate_retained_fraction(launches[0].trace.device, read + written)
    through_hbm = missed * (read + max(0, written - chip.l2_bytes) * chip.write_back_cost)
    through_l2 = (1 - missed) * read + written
    memory_us = max(through_l2 / roofline.l2_bytes_per_us, through_hbm / roofline.hbm_bytes_per_us)
    vector_us = count_arithmetic_cycles(launches) / (chip.cores * chip.clock_mhz)
    return chip.launch_us + memory_us, chip.launch_us + vector_us


class KernelProfile:
    """The launches of one kernel within a run, which the advice rules query."""

    def __init__(self, run: Sequence[Timeline], kernel: Callable[..., object]) -> None:
        self.run = run
        self.launches = [launch for launch in run if launch.trace.function is kernel]
        self.longest = max(self.launches, key=lambda launch: launch.time_us)
        self.chip = self.longest.chip
        self.blocks = [block.trace for launch in self.launches for block in launch.cores]
        self.records = Counter(record for block in self.blocks for record in block.records)
        self.free_ub_bytes = self.chip.safe_ub_bytes - max(b.ub_peak_bytes for b in self.blocks)
        self.tiles, self.tile_bytes = _measure_tiles(self.blocks)
        self.largest_bytes = max((a.size_bytes for a in self.longest.trace.arrays), default=0)

    @cached_property
    def copies(self) -> list[tuple[Record, Transfer]]:
        pairs = ((b.records[copy.step], copy) for b in self.blocks for copy in b.transfers)
        return [pair for pair in pairs if pair[0].action != Action.SCALAR_GM]

    @cached_property
    def constant_bytes(self) -> int:
        """The UB that is written once, such as gamma. It does not grow with the tile's rows."""
        block, writes = max(self.blocks, key=lambda b: len(b.records)), Counter[Buffer]()
        for record, count in Counter(block.records).items():
            for operand in record.writes:
                writes[operand.buffer] += count
        return sum(b.size_bytes for b, count in writes.items() if count == 1 and not b.in_queue)

    def count_sites(self, predicate: Callable[[Record], object]) -> Counter[SourceLocation]:
        """Count, by call site, the instructions that satisfy `predicate`."""
        sites: Counter[SourceLocation] = Counter()
        for record in filter(predicate, self.records):
            sites[record.site] += self.records[record]
        return sites

    def estimate_saving_us(
        self, edit: Edit, launches: Sequence[Timeline] = (), /, **parameters: float
    ) -> float:
        """Return the time saved by applying `edit` to the kernel and overriding chip `parameters`.

        The run is scheduled again, since work that overlaps a busier pipe costs no time.
        """
        traces = [
            edit_trace(launch.trace, edit, parameters)
            if launch in (launches or self.launches)
            else launch.trace
            for launch in self.run
        ]
        return sum(
            old.time_us - new.time_us for old, new in zip(self.run, schedule_launches(traces))
        )

    def estimate_balancing_us(self, cores: int) -> float:
        """Return the time saved by dividing the work evenly among `cores` cores, in one wave."""
        return sum(max(0.0, _estimate_balancing_us(launch, cores)) for launch in self.launches)

    def estimate_row_split_us(self) -> float:
        """Return the time saved by splitting each row across the idle cores.

        The partial results must then be merged, which is estimated as a second launch as long as
        the first.
        """
        parts = self.chip.cores // self.longest.trace.blocks
        if parts < 4:
            return 0.0
        shorter = {r: replace(r, repeats=ceil(r.repeats / parts)) for r in self.records}

        def shrink_step(record: Record, copy: Transfer | None) -> Step:
            part = copy and copy._replace(burst_bytes=ceil(copy.burst_bytes / parts))
            return shorter[record], part

        before_us = sum(launch.time_us for launch in self.launches)
        return before_us - 2 * (before_us - self.estimate_saving_us(shrink_step))


def _measure_tiles(blocks: Sequence[CoreTrace]) -> tuple[int, int]:
    """Return the tile count and mean tile size of the copy call that moves the most bytes."""
    moved, tiles = Counter[SourceLocation](), Counter[SourceLocation]()
    for block in blocks:
        for copy in block.transfers:
            record = block.records[copy.step]
            moved[record.site] += copy.size_bytes
            # Several copies may fill one tile. Only the first starts at the tensor's origin.
            tiles[record.site] += all(o.start == o.origin for o in record.reads + record.writes)
    for site, size_bytes in moved.most_common(1):
        count = max(tiles[site], 1)
        return count, size_bytes // count
    return 1, 0


def _estimate_balancing_us(launch: Timeline, cores: int) -> float:
    chip, blocks = launch.chip, launch.cores
    work, (tiles, _size) = Counter[int](), _measure_tiles([block.trace for block in blocks])
    for block in blocks:
        work[block.core] += sum(copy.size_bytes for copy in block.trace.transfers)
    if not work.total():
        return 0.0
    records = {record for block in blocks for record in block.trace.records}
    # More cores shorten neither a tile's pipeline latency nor the reduction of a row.
    costs = {record.site: estimate_cost(record, chip) for record in records}.values()
    fixed = 2 * chip.l2_latency_cycles + sum(c.issue_cycles + c.startup_cycles for c in costs)
    bytes_per_core = work.total() / cores
    if any(record.action in (Action.REDUCE, Action.ROUTINE) for record in records):
        bytes_per_core = ceil(tiles / cores) * work.total() / tiles
    waves = ceil(len(blocks) / chip.cores)
    busy = launch.cycles - waves * fixed - (waves - 1) * chip.next_block_cycles
    after_us = (fixed + max(0, busy) * bytes_per_core / max(work.values())) / chip.clock_mhz
    more_cores = 0 if launch.trace.device.warm else max(0, cores - len(blocks))
    after_us = max(after_us, launch.memory_busy_us + fixed / chip.clock_mhz)
    return launch.cycles / chip.clock_mhz - after_us - more_cores * chip.cold_core_us


def edit_trace(trace: Trace, edit: Edit, parameters: dict[str, float]) -> Trace:
    device = replace(trace.device, chip=trace.device.chip.replace_parameters(**parameters))
    cores = [_edit_block(block, edit) for block in trace.cores]
    return replace(trace, device=device, cores=cores)


def _edit_block(block: CoreTrace, edit: Edit) -> CoreTrace:
    transfers = {copy.step: copy for copy in block.transfers}
    result = CoreTrace(block.block, block.kind)
    cleans = {clean.step: clean for clean in block.writebacks}
    for step, record in enumerate(block.records):
        if step in cleans:
            result.writebacks.append(cleans[step]._replace(step=len(result.records)))
        if kept := edit(record, transfers.get(step)):
            if kept[1]:
                result.transfers.append(kept[1]._replace(step=len(result.records)))
            result.records.append(kept[0])
    return result
