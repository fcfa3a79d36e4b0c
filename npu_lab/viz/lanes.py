"""The activity of one core's pipes, in µs since the launch: the data for the timeline."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import count, repeat
from typing import NamedTuple

import numpy as np

from npu_lab.machine.memory import GmArray
from npu_lab.machine.spec import CoreSpec, PipeRole
from npu_lab.machine.trace import (
    COMPUTE_ACTIONS,
    COPY_ACTIONS,
    DATA_ACTIONS,
    Action,
    CoreTrace,
    Record,
    S,
    Trace,
)
from npu_lab.runtime.run import Run
from npu_lab.text.i18n import _
from npu_lab.timing import CoreTimeline
from npu_lab.viz.run_queries import iterate_timed_blocks, require_choice

WORK_ACTIONS = COMPUTE_ACTIONS | COPY_ACTIONS  # drawn as bars on the pipes other than S
Interval = tuple[float, float]  # start and end in µs


class Bar(NamedTuple):
    record: Record
    start_us: float
    end_us: float
    tile: int
    step: int  # the index of `record` in `core.records`
    core: CoreTrace

    def describe_line(self, call: str) -> str:
        """Return `call` after its line number. A copy in a helper also names that function."""
        site = self.record.site
        if self.step in self.core.callers:
            text = _("line {line} in {function}: {call}")
            return text.format(line=site.line, function=site.function, call=call)
        return _("line {line}: {call}").format(line=site.line, call=call)


@dataclass
class Lanes:
    """One physical core in one run, through all its launches and blocks."""

    label: str
    run: Run
    blocks: list[CoreTimeline] = field(default_factory=list)
    bars: list[Bar] = field(default_factory=list)  # every instruction, on its own pipe
    issue_bars: list[Bar] = field(default_factory=list)  # every instruction, on S
    stalls: list[Interval] = field(default_factory=list)  # of S
    block_origins_us: list[float] = field(default_factory=list)  # cycle 0 of each of `blocks`
    launch_intervals: list[Interval] = field(default_factory=list)
    race_bars: list[Bar] = field(default_factory=list)

    @property
    def spec(self) -> CoreSpec:
        return self.blocks[0].spec if self.blocks else self.run.device.chip.core_kinds[0]

    @property
    def rows(self) -> dict[int, int]:
        """The row of each pipe, from the top. Data flows downwards, and S comes last."""
        return {pipe: row for row, pipe in enumerate(self.spec.find_pipes(*PipeRole))}

    @cached_property
    def work_bars(self) -> dict[int, list[Bar]]:
        """The bars of each lane, by pipe. S has one for issuing each instruction."""
        bars: dict[int, list[Bar]] = {pipe: [] for pipe in self.rows}
        for bar in self.bars:
            if bar.record.action in WORK_ACTIONS:
                bars[bar.record.pipe].append(bar)
        return bars | {S: self.issue_bars}

    def add_block(self, block: CoreTimeline, origin_us: float, race_steps: Iterable[int]) -> None:
        """Append the instructions of `block`, whose cycle 0 is at `origin_us`."""
        core, clock = block.trace, block.chip.clock_mhz
        tiles = assign_tile_indices(core)

        def create_bars(start_cycles: Sequence[float], end_cycles: Sequence[float]) -> list[Bar]:
            starts, ends = (
                origin_us + np.array([start_cycles, end_cycles], float) / clock
            ).tolist()
            return list(map(Bar, core.records, starts, ends, tiles, count(), repeat(core)))

        bars, issue_cycles = (
            create_bars(block.start_cycle, block.end_cycle),
            _compute_issue_cycles(block),
        )
        self.issue_bars += create_bars(issue_cycles[:-1], issue_cycles[1:])
        self.stalls += [
            (origin_us + start / clock, origin_us + (start + cycles) / clock)
            for _step, _cause, start, cycles in block.scalar_stalls
        ]
        self.blocks.append(block)
        self.block_origins_us.append(origin_us)
        self.bars += bars
        self.race_bars += [bars[step] for step in race_steps]

    def clip_window(self, window: Interval) -> Interval:
        """Return the part of `window` that the lanes cover: they end when the run does."""
        return window[0], max(window[0], min(window[1], self.run.time_us))

    def find_visible_bars(self, pipe: int, window: Interval) -> list[Bar]:
        start_us, stop_us = window
        return [b for b in self.work_bars[pipe] if b.start_us < stop_us and start_us < b.end_us]

    def compute_share(self, intervals: Sequence[Interval], window: Interval) -> float:
        """Return the fraction of the lanes in `window` that the sorted `intervals` cover."""
        start_us, stop_us = self.clip_window(window)
        times = np.maximum.accumulate(np.clip(np.ravel(intervals), start_us, stop_us))
        return float((times[1::2] - times[::2]).sum()) / (stop_us - start_us or 1)

    def compute_utilisation(self, window: Interval) -> dict[int, float]:
        """Return the fraction of each pipe's lane in `window` that is work, and not a stall."""
        shares = {
            pipe: self.compute_share(
                [(bar.start_us, bar.end_us) for bar in self.find_visible_bars(pipe, window)], window
            )
            for pipe in self.rows
        }
        shares[S] = max(0.0, shares[S] - self.compute_share(self.stalls, window))
        return shares

    def collect_waits(self, pipe: int) -> dict[str, list[Interval]]:
        """Return the intervals in which `pipe` waits, by the pipe or barrier that it waits for."""
        waits = defaultdict(list)
        for block, origin_us in zip(self.blocks, self.block_origins_us):
            clock = block.chip.clock_mhz
            for stall in block.stalls:
                if stall.pipe == pipe:
                    start_us = origin_us + stall.start_cycle / clock
                    waits[stall.cause].append((start_us, start_us + stall.cycles / clock))
        return waits


def _compute_issue_cycles(block: CoreTimeline) -> list[float]:
    """Return the cycle at which S starts to issue each record, and the end of the last one."""
    durations = [cost.issue_cycles for cost in block.costs]
    for step, _cause, _start, cycles in block.scalar_stalls:
        durations[step] += cycles
    issue_cycles = [now := block.begin_cycle]
    for record, duration, end in zip(block.trace.records, durations, block.end_cycle):
        now += duration
        if record.pipe == S and end > now:
            now = end
        issue_cycles.append(now)
    return issue_cycles


def _find_first_race(run: Run) -> tuple[Trace | None, Sequence[tuple[int, int]]]:
    races = [(trace, f.steps) for trace in run.launches for f in trace.findings if f.steps]
    return races[0] if races else (None, ())


def select_cores(run: Run, core: int | Sequence[int] | None) -> list[int]:
    """Return the cores to show: `core`, else those in the run's first race, else core 0."""
    race_cores = [block % run.device.chip.cores for block, _step in _find_first_race(run)[1]]
    return list(dict.fromkeys(race_cores if core is None else np.ravel(core).tolist())) or [0]


def collect_lanes(label: str, run: Run, core: int | Sequence[int] | None, card: int) -> list[Lanes]:
    trace, steps = _find_first_race(run)
    selected_cores, lanes_by_core = select_cores(run, core), {}
    for core_index in selected_cores:
        require_choice(
            "core", core_index, range(sum(kind.count for kind in run.device.chip.core_kinds))
        )
        name = _("core {core}").format(core=core_index) if len(selected_cores) > 1 else ""
        lanes_by_core[core_index] = Lanes(", ".join(filter(None, [label, name])), run)
    for begin_us, launch, block in iterate_timed_blocks(run):
        if launch.trace.device.card == card and (lanes := lanes_by_core.get(block.core)):
            race_steps = [
                step
                for block_index, step in steps
                if block_index == block.trace.block and launch.trace is trace
            ]
            lanes.add_block(block, begin_us, race_steps)
            lanes.launch_intervals.append((begin_us - launch.launch_us, begin_us))
    return list(lanes_by_core.values())


def assign_tile_indices(core: CoreTrace) -> list[int]:
    """Return each instruction's tile index. A load starts a tile, and data flow propagates it."""
    indices, tile = [], -1
    tile_by_address: dict[int, int] = {}  # of each buffer's start
    pending_loads: dict[GmArray | None, int] = {}  # loads of other tensors join the same tile
    sources = {transfer.step: transfer.array for transfer in core.transfers}
    for step, record in enumerate(core.records):
        if record.action is Action.LOAD and record.writes:
            address = record.writes[0].buffer.start
            if not pending_loads or pending_loads.get(sources.get(step), address) != address:
                tile, pending_loads = tile + 1, {}
            pending_loads[sources.get(step)] = address
        elif record.action in DATA_ACTIONS:
            pending_loads = {}
        index = max(tile, 0)
        if record.reads:
            index = max(tile_by_address.get(access.buffer.start, 0) for access in record.reads)
        for access in record.writes:
            tile_by_address[access.buffer.start] = index
        indices.append(index)
    return indices


def choose_window(groups: list[Lanes], tiles: float) -> Interval:
    """Return the time window for the slowest core's first `tiles` tiles, or for a race.

    If that includes all the work and there is no race, return the whole run from time 0.
    """
    start_us = min(
        (lanes.launch_intervals[0][1] for lanes in groups if lanes.launch_intervals), default=0.0
    )
    stop_us = max(start_us + 0.01, *(_find_end_us(lanes, tiles) for lanes in groups))
    width_us = 1.01 * (stop_us - start_us)
    race_bars = [bar for lanes in groups for bar in lanes.race_bars]
    if not race_bars and all(_find_end_us(lanes, np.inf) <= stop_us for lanes in groups):
        return 0.0, max(lanes.run.time_us for lanes in groups)
    if race_bars and (stop_us := max(bar.end_us for bar in race_bars)) > start_us + width_us:
        first_us = min(bar.start_us for bar in race_bars)
        return max(start_us, first_us - width_us / 3), stop_us + width_us / 3
    return start_us, start_us + width_us


def _find_end_us(lanes: Lanes, tiles: float) -> float:
    """Return when the first `tiles` tiles end, or all of them if there are too few to zoom."""
    work = [bar for pipe, bars in lanes.work_bars.items() if pipe != S for bar in bars]
    if max((bar.tile for bar in work), default=0) < 1.5 * tiles:
        return max((bar.end_us for bar in work + lanes.issue_bars[-1:]), default=0.0)
    return max((bar.end_us for bar in work if bar.tile < tiles), default=0.0)


def find_flag_dependencies(bars: list[Bar]) -> list[tuple[Bar, Bar]]:
    """Return a (producer, consumer) pair of bars for each flag that a pipe waits on."""
    latest: dict[int, Bar] = {}
    source_by_flag: dict[int, Bar | None] = {}
    waiting: dict[int, list[Bar]] = {}
    pairs = []
    for bar in bars:
        record = bar.record
        if record.action is Action.SET:
            source_by_flag[record.flag] = latest.get(record.pipe)
        elif record.action is Action.WAIT and (source := source_by_flag.get(record.flag)):
            waiting.setdefault(record.pipe, []).append(source)
        elif record.action in DATA_ACTIONS:
            pairs += [(source, bar) for source in waiting.pop(record.pipe, [])]
            latest[record.pipe] = bar
    return pairs
