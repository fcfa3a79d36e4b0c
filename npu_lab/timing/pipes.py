"""One core's pipes. S issues every instruction and runs ahead; only flags order the rest."""

from collections import deque
from collections.abc import Iterator
from math import inf

from npu_lab.machine.memory import GmArray
from npu_lab.machine.scalar_cache import ScalarCache, get_cache_line
from npu_lab.machine.spec import GM, ChipSpec
from npu_lab.machine.trace import FLAG_COUNT, SCALAR_ACTIONS, Action, Record, S, split_flag
from npu_lab.timing.costs import estimate_cost
from npu_lab.timing.memory import Memory, Port
from npu_lab.timing.timeline import CoreTimeline

AT_BARRIER = inf  # yielded at sync_all, so that the core resumes after all others have arrived
WORK, ROUTINE, SET, WAIT, COPY, BOOKKEEPING, OTHER = range(7)
_KINDS = {
    Action.VECTOR: WORK,
    Action.REDUCE: WORK,
    Action.ROUTINE: ROUTINE,
    Action.LOAD: COPY,
    Action.STORE: COPY,
    Action.SET: SET,
    Action.WAIT: WAIT,
    Action.BOOKKEEPING: BOOKKEEPING,
}


class CostTable(dict[Record, tuple[int, int, float, float]]):
    """Each record's kind, pipe, cycles on S and cycles on its pipe. Loops repeat a few records."""

    def __init__(self, chip: ChipSpec, kind: int) -> None:
        self.chip, self.kind = chip, kind

    def __missing__(self, record: Record) -> tuple[int, int, float, float]:
        stalls_scalar = record.action == Action.WAIT and record.pipe == S
        kind = OTHER if stalls_scalar else _KINDS.get(record.action, OTHER)
        cost = estimate_cost(record, self.chip, self.kind)
        # A routine does the rest of its scalar work once its pipe has finished.
        issue = self.chip.issue_cycles if kind == ROUTINE else cost.issue_cycles
        entry = self[record] = kind, record.pipe, issue, cost.vector_cycles
        return entry


class PipeScheduler:
    """Schedules the instructions of one block, and records them in `timeline`."""

    def __init__(
        self, timeline: CoreTimeline, memory: Memory, costs: CostTable, auto_sync: bool
    ) -> None:
        self.timeline, self.memory, self.costs, self.spec = timeline, memory, costs, timeline.spec
        self.names = self.spec.pipe_names
        # The pipes that the compiler makes get_value and set_value wait for.
        self.auto_synced = [
            index for index, pipe in enumerate(self.spec.pipes) if auto_sync and pipe.has_auto_sync
        ]
        self.gm_routes = [
            (self.names.index(route.pipe), route.destination == GM)
            for route in self.spec.routes
            if GM in (route.source, route.destination)
        ]
        self.chip, self.port = timeline.chip, Port(timeline.chip)
        self.transfers = {transfer.step: transfer for transfer in timeline.trace.transfers}
        self.free_cycles = [-inf] * len(self.names)  # when each pipe can start its next instruction
        self.completion_cycles = [-inf] * len(self.names)  # when all its issued copies are complete
        self.flags = [-inf] * FLAG_COUNT  # when each was last set
        self.barrier_release_cycle = 0.0  # the end of the current sync_all; the scheduler sets it
        self.copy_completion_cycles: dict[Record, float] = {}  # when each copy last completed
        self.gm_completion_cycles: dict[
            tuple[GmArray, int], float
        ] = {}  # the same, by array and pipe
        self.scalar_cache = ScalarCache[None]()
        self.writebacks = deque(timeline.trace.writebacks)  # not yet applied to the scalar cache
        self.steps = self._schedule_records()

    def _schedule_records(self) -> Iterator[float]:
        """Yield the start cycle of each copy before scheduling it, so cores run in time order."""
        timeline = self.timeline
        free = self.free_cycles
        completion = self.completion_cycles
        flags = self.flags
        add_start, add_end = timeline.start_cycle.append, timeline.end_cycle.append
        records, get_cost = timeline.trace.records, self.costs.__getitem__
        busy = timeline.pipe_busy_cycles
        now, scalar_busy = timeline.begin_cycle, 0.0  # `now` is the time on S
        for record, (kind, pipe, issue, cycles) in zip(records, map(get_cost, records)):
            now += issue
            scalar_busy += issue
            start = end = free[pipe] if free[pipe] > now else now
            if kind <= ROUTINE:  # or WORK
                end = free[pipe] = start + cycles
                busy[pipe] += cycles
                if kind == ROUTINE:
                    now = self._end_routine(now, end, pipe)
            elif kind == SET:
                start = end = flags[record.flag] = (
                    completion[pipe] if completion[pipe] > start else start
                )
            elif kind == WAIT:
                end = free[pipe] = flags[record.flag] if flags[record.flag] > start else start
            elif kind == COPY:
                yield start
                end = self._schedule_copy(record, start)
            elif kind == OTHER:
                start, end, now = self._schedule_stall(record, now, issue)
                if record.action == Action.SYNC_ALL:
                    timeline.finish_cycle = now
                    yield AT_BARRIER
                    end = now = self._stall_until(now, self.barrier_release_cycle, "sync_all")
            add_start(start)
            add_end(end)
        timeline.finish_cycle = max(now, *free, *completion)
        busy[S] += scalar_busy

    def _end_routine(self, now: float, result_cycle: float, pipe: int) -> float:
        chip = self.chip
        self.timeline.pipe_busy_cycles[S] += chip.routine_cycles
        resumed = self._stall_until(now, result_cycle + chip.resume_cycles, self.names[pipe])
        return resumed + chip.routine_cycles

    def _schedule_copy(self, record: Record, start: float) -> float:
        timeline, pipe = self.timeline, record.pipe
        transfer = self.transfers.get(len(timeline.start_cycle))
        if transfer is None or transfer.burst_bytes <= 0 or transfer.bursts <= 0:
            return start
        self.free_cycles[pipe], end, waited = self.memory.schedule_copy(transfer, self.port, start)
        if waited:
            timeline.memory_wait_cycles[transfer.step] = waited
        before = self.completion_cycles[pipe]
        if end < before:
            end = before  # copies complete in order
        timeline.pipe_busy_cycles[pipe] += end - (start if start > before else before)
        self.completion_cycles[pipe] = self.copy_completion_cycles[
            record
        ] = self.gm_completion_cycles[transfer.array, pipe] = end
        return end

    def _schedule_stall(
        self, record: Record, now: float, issue: float
    ) -> tuple[float, float, float]:
        """Return the start and end cycles of a blocking `record`, and the next cycle on S."""
        action, pipe, resume = record.action, record.pipe, self.chip.resume_cycles
        if action in SCALAR_ACTIONS:
            start = now - issue
            if self.auto_synced:
                start = self._apply_auto_sync(record, start)
            end = start + issue + (self._fetch_scalar_line() if action == Action.SCALAR_GM else 0)
            return start, end, end
        if action == Action.BARRIER:
            start = max(now, self.free_cycles[pipe])
            self.free_cycles[pipe] = max(start, self.completion_cycles[pipe])
            return start, self.free_cycles[pipe], now
        if action == Action.WAIT:
            ready, cause = self.flags[record.flag], split_flag(record.flag)[0]
        else:
            others = (pipe for pipe in range(len(self.names)) if pipe != S)
            ready, cause = max(
                (max(self.free_cycles[pipe], self.completion_cycles[pipe]), pipe) for pipe in others
            )
        end = self._stall_until(now, ready + resume, self.names[cause])
        return now, end, end

    def _apply_auto_sync(self, record: Record, now: float) -> float:
        """Return the cycle after the waits that the compiler inserts before a scalar access."""
        resume = self.chip.resume_cycles
        if record.action == Action.SCALAR_GM:
            if transfer := self.transfers.get(len(self.timeline.start_cycle)):
                for pipe, is_store in self.gm_routes:
                    if is_store or transfer.is_write:
                        completion = self.gm_completion_cycles.get((transfer.array, pipe), -inf)
                        now = self._stall_until(now, completion + resume, self.names[pipe])
            return now
        # Measured: S waits for all vector work, even on other buffers.
        for pipe in self.auto_synced:
            now = self._stall_until(now, self.free_cycles[pipe] + resume, self.names[pipe])
        for copy, completion in list(self.copy_completion_cycles.items()):
            if completion + resume <= now:
                del self.copy_completion_cycles[copy]
            elif _has_conflict(record, copy):
                now = self._stall_until(now, completion + resume, self.names[copy.pipe])
        return now

    def _fetch_scalar_line(self) -> float:
        """Return the cycles that the current GM access of S spends on a scalar cache miss."""
        transfer = self.transfers.get(len(self.timeline.start_cycle))
        if transfer is None:
            return 0.0
        while self.writebacks and self.writebacks[0].step < transfer.step:
            self.scalar_cache.flush_lines(self.writebacks.popleft())
        cache_line = get_cache_line(transfer.array, transfer.start)
        if cache_line in self.scalar_cache.lines:
            return 0.0
        self.scalar_cache.lines[cache_line] = None
        cache, chip = self.memory.cache, self.chip
        is_absent = not cache.holds_all and cache.access_lines(transfer)[0]
        cycles = chip.hbm.latency_cycles if is_absent else chip.l2.latency_cycles
        self.timeline.pipe_busy_cycles[S] += cycles
        return cycles

    def _stall_until(self, now: float, until: float, cause: str) -> float:
        if until <= now:
            return now
        self.timeline.scalar_stalls.append(
            (len(self.timeline.start_cycle), cause, now, until - now)
        )
        return until


def _has_conflict(scalar: Record, copy: Record) -> bool:
    """Return whether `scalar` overlaps the local range of `copy`, and one of them writes."""
    copy_accesses = copy.writes + copy.reads if scalar.writes else copy.writes
    return any(
        access.spans[0][0] < other.spans[-1][1] and other.spans[0][0] < access.spans[-1][1]
        for access in scalar.reads + scalar.writes
        for other in copy_accesses
        if access.spans and other.spans
    )
