"""Records a launch's effects, and replays them up to a step or in another order.

A replay in the order of the estimated timeline shows the effect of a race. An instruction reads its
operands when it starts, and commits its results when it ends. Each core's scalar cache keeps its
lines until the core cleans them or finishes.
"""

import heapq
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from math import inf

import numpy as np

from npu_lab import timing
from npu_lab.isa.core import Effect, ExecutionHook, Value
from npu_lab.isa.launch import Launch
from npu_lab.machine.constants import CACHE_LINE_BYTES
from npu_lab.machine.findings import KernelError
from npu_lab.machine.memory import UNINITIALIZED_BYTE
from npu_lab.machine.scalar_cache import Line, ScalarCache, get_cache_line
from npu_lab.machine.trace import Action, CacheWriteback, CoreTrace, Record, Trace, Transfer
from npu_lab.runtime.blocks import run_blocks
from npu_lab.runtime.observers import Observer
from npu_lab.runtime.program import Program

ObservedValues = dict[int, dict[int, Value]]  # what get_value returns, by block and step
# A block's local memory, and each array in GM by parameter name.
MemoryContents = tuple[np.ndarray, dict[str, np.ndarray]]

# A stale value from get_value corrupts the instructions that use it, which may corrupt another
# get_value. Each round runs the kernel again with the values of the previous round.
MAX_ROUNDS = 6
_COMMIT, _START = range(2)  # at equal times, commits come first


class Tape:
    local_memory: np.ndarray  # shared by all effects

    def __init__(self, trace: Trace, observed: ObservedValues | None = None) -> None:
        self.trace = trace
        self.initial_data = [array.data.copy() for array in trace.arrays]
        self.effects: dict[int, dict[int, Callable[[], Value]]] = {}  # by block and step
        self.observed = observed or {}  # overrides the values that the kernel reads

    def create_hook(self, launch: Launch, block: int) -> ExecutionHook:
        self.local_memory, self.effects[block] = launch.local_memory[0], {}
        effects, observed = self.effects[block], self.observed.get(block, {})

        def record_effect(
            step: int, _record: Record, effect: Effect, inputs: tuple[object, ...]
        ) -> Value:
            effects[step] = partial(effect, *inputs)
            return observed.get(step, effect(*inputs))

        return record_effect

    def restore_gm(self) -> None:
        """Restore GM to its contents before the launch."""
        for array, data in zip(self.trace.arrays, self.initial_data):
            array.data = data.copy()

    @contextmanager
    def rewind_gm(self) -> Iterator[None]:
        """Restore GM for a playback within the context. The launch's results return after it."""
        final = [array.data for array in self.trace.arrays]
        self.restore_gm()
        try:
            yield
        finally:
            for array, data in zip(self.trace.arrays, final):
                array.data = data

    def get_memory_after(self, block: int, steps: int) -> MemoryContents:
        """Return the memory of `block` after `steps` of its records, in program order."""
        with self.rewind_gm(), np.errstate(all="ignore"):
            local_memory = self._play_to_step(block, steps)
            return local_memory, {array.name: array.get_values() for array in self.trace.arrays}

    def _play_to_step(self, block: int, steps: int) -> np.ndarray:
        waiting: dict[int, np.ndarray] = {}  # the local memory of each block that is at a barrier
        for _number, core, span, _transfers in self.trace.list_phases():
            is_last = core.block == block and min(steps, len(core.records)) <= span.stop
            self.local_memory[:] = waiting.pop(core.block, UNINITIALIZED_BYTE)
            for step in range(span.start, min(steps, span.stop)) if is_last else span:
                if effect := self.effects[core.block].get(step):
                    effect()
            if is_last:
                break
            if span.stop < len(core.records):
                waiting[core.block] = self.local_memory.copy()
        return self.local_memory.copy()


class TapeRecorder(Observer):
    """Records a tape of each launch."""

    hooks_instructions = True

    def __init__(self) -> None:
        self.tapes: list[Tape] = []

    def handle_launch_start(self, program: Program, trace: Trace) -> None:
        self.tapes.append(Tape(trace))

    def create_hook(self, launch: Launch, block: int) -> ExecutionHook:
        return self.tapes[-1].create_hook(launch, block)


class Replayer(TapeRecorder):
    def handle_launch_end(self, program: Program, trace: Trace) -> None:
        if trace.finished:
            _replay_tape(program, self.tapes[-1])


@dataclass
class _CachedLine:
    data: np.ndarray
    is_dirty: bool = False


class _Player:
    """Replays a tape once. Its effects share one local memory, so each core keeps a copy."""

    def __init__(self, tape: Tape) -> None:
        self.tape = tape
        self.local_memories: dict[int, np.ndarray] = {}
        self.caches = {core.block: ScalarCache[_CachedLine]() for core in tape.trace.cores}
        self.observed: ObservedValues = {}
        self.events: list[tuple[float, int, int, Callable[[], object]]] = []
        self.order = count()

    def schedule_event(self, cycle: float, kind: int, event: Callable[[], object]) -> None:
        heapq.heappush(self.events, (cycle, kind, next(self.order), event))

    def play_timeline(self, timeline: timing.Timeline) -> None:
        self.tape.restore_gm()
        delayed_blocks = _find_delayed_blocks(self.tape.trace)
        horizon = max(max(times.end_cycle, default=0) for times in timeline.cores)
        for core, times in zip(self.tape.trace.cores, timeline.cores):
            self.schedule_block(core, *_get_skewed_cycles(core, times, delayed_blocks, horizon))
        self.run_events(until_cycle=inf)

    def schedule_block(
        self, core: CoreTrace, starts: Sequence[float], ends: Sequence[float]
    ) -> None:
        """Schedule the events of `core`, whose records have the cycles `starts` and `ends`."""
        transfers = {transfer.step: transfer for transfer in core.transfers}
        for step, effect in self.tape.effects[core.block].items():
            transfer, end = transfers.get(step), ends[step]
            start = end if transfer and transfer.atomic else starts[step]
            self.schedule_event(
                start, _START, partial(self.start_instruction, core, step, transfer, end, effect)
            )
        for clean in core.writebacks:
            self.schedule_event(
                starts[clean.step], _START, partial(self.write_back_lines, core, clean)
            )
        self.schedule_event(max(ends, default=0), _START, partial(self.finish_block, core))

    def run_events(self, until_cycle: float) -> None:
        with np.errstate(all="ignore"):
            while self.events and self.events[0][0] <= until_cycle:
                heapq.heappop(self.events)[-1]()

    def start_instruction(
        self,
        core: CoreTrace,
        step: int,
        transfer: Transfer | None,
        end: float,
        effect: Callable[[], Value],
    ) -> None:
        record, shared_memory = core.records[step], self.tape.local_memory
        if core.block not in self.local_memories:
            self.local_memories[core.block] = np.full_like(shared_memory, UNINITIALIZED_BYTE)
        core_memory = self.local_memories[core.block]
        for access in record.reads + record.writes:
            extent = slice(access.spans[0][0], access.spans[-1][1])
            shared_memory[extent] = core_memory[extent]
        value = None
        if transfer and record.action is Action.SCALAR_GM:
            value = self.access_scalar_cache(core, transfer, effect)
        elif transfer and transfer.is_write and not transfer.atomic:
            self.defer_store(transfer, end, effect)
        else:
            value = effect()
        if record.action in (Action.SCALAR_LOCAL, Action.SCALAR_GM) and value is not None:
            self.observed.setdefault(core.block, {})[step] = value
        for start, stop in (span for access in record.writes for span in access.spans):
            self.schedule_event(
                end,
                _COMMIT,
                partial(np.copyto, core_memory[start:stop], shared_memory[start:stop].copy()),
            )

    def defer_store(self, transfer: Transfer, end: float, effect: Callable[[], Value]) -> None:
        memory = transfer.array.get_writable_data()
        regions = [memory[slice(*transfer.array.clip_span(*span))] for span in transfer.spans]
        before = [region.copy() for region in regions]
        effect()
        for region, old in zip(regions, before):
            self.schedule_event(end, _COMMIT, partial(np.copyto, region, region.copy()))
            region[:] = old

    def access_scalar_cache(
        self, core: CoreTrace, transfer: Transfer, effect: Callable[[], Value]
    ) -> Value:
        """Apply `effect` to the core's cached copy of the line, and leave GM unchanged."""
        line = get_cache_line(transfer.array, transfer.start)
        gm_bytes = _get_gm_bytes(line)
        before = gm_bytes.copy()
        cached = self.caches[core.block].lines.setdefault(line, _CachedLine(before))
        gm_bytes[:] = cached.data
        value = effect()
        cached.data, cached.is_dirty = gm_bytes.copy(), cached.is_dirty or transfer.is_write
        gm_bytes[:] = before
        return value

    def write_back_lines(self, core: CoreTrace, clean: CacheWriteback) -> None:
        for line, cached in self.caches[core.block].flush_lines(clean).items():
            if cached.is_dirty:
                _get_gm_bytes(line)[:] = cached.data

    def finish_block(self, core: CoreTrace) -> None:
        self.write_back_lines(core, CacheWriteback(0, None, 0))
        self.local_memories.pop(core.block, None)


def get_memory_at(
    tape: Tape, timeline: timing.Timeline, block: int, cycle: float
) -> MemoryContents:
    """Return the memory of `block` at `cycle` of `timeline`, which is the schedule of `tape`."""
    player = _Player(tape)
    local_memory = np.full_like(tape.local_memory, UNINITIALIZED_BYTE)
    player.local_memories[block] = local_memory
    with tape.rewind_gm():
        for times in timeline.cores:
            player.schedule_block(times.trace, times.start_cycle, times.end_cycle)
        player.run_events(until_cycle=cycle)
        return local_memory, {array.name: array.get_values() for array in tape.trace.arrays}


def _find_delayed_blocks(trace: Trace) -> set[int]:
    """Return the blocks to delay: writers in a race with a load, as a board's cores can drift."""
    races = [finding.steps for finding in trace.findings if finding.kind == "core-race"]
    return {
        writer
        for (writer, _step), (other, step) in filter(None, races)
        if trace.cores[other].records[step].action is Action.LOAD
    }


def _get_skewed_cycles(
    core: CoreTrace, times: timing.CoreTimeline, delayed_blocks: set[int], horizon: float
) -> np.ndarray:
    """Return start and end cycles, with slack before each `sync_all` for the delayed blocks."""
    phase = np.cumsum([record.action is Action.SYNC_ALL for record in core.records])
    return np.array([times.start_cycle, times.end_cycle]) + horizon * (
        2 * phase + (core.block in delayed_blocks)
    )


def _get_gm_bytes(line: Line) -> np.ndarray:
    array, start = line
    return array.data[slice(*array.clip_span(start, start + CACHE_LINE_BYTES))]


def _replay_tape(program: Program, tape: Tape) -> None:
    """Write one possible outcome to the arrays of `tape.trace`."""
    trace, timeline = tape.trace, timing.schedule_launch(tape.trace)
    lengths = [len(core.records) for core in trace.cores]
    for _round in range(MAX_ROUNDS):
        player = _Player(tape)
        player.play_timeline(timeline)
        if repr(player.observed) == repr(tape.observed):  # as text, so that NaN equals NaN
            return
        outcome = [array.data for array in trace.arrays]
        tape.restore_gm()
        rerun = Launch(replace(trace, cores=[], findings=[], printed=[]))
        tape = Tape(rerun.trace, player.observed)
        with suppress(KernelError):
            run_blocks(program, rerun, tape.create_hook)
        for array, data in zip(trace.arrays, outcome):
            array.data = data
        if [len(core.records) for core in rerun.trace.cores] != lengths:
            return  # stale values changed the control flow, so the timeline no longer applies
