"""Races between the pipes of one core.

Two instructions race if they share a byte, one of them writes it, and no chain of flags or
barriers makes the later one wait for the earlier. Each pipe has a vector clock: the last
instruction of every pipe that is known to have finished before its own next one starts.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict

from npu_lab.machine.findings import Finding
from npu_lab.machine.memory import GmArray, Span
from npu_lab.machine.source_location import SourceLocation
from npu_lab.machine.spec import CoreSpec
from npu_lab.machine.trace import DATA_ACTIONS, Action, CoreTrace, Record, S
from npu_lab.sanitizer.race_messages import explain_race

READ, WRITE, ATOMIC = range(3)
NEVER = -1
Clock = list[int]


class LastAccessMap:
    """The last step that accessed each byte. Adjacent equal bytes share a segment."""

    def __init__(self) -> None:
        self.edges: list[float] = [float("-inf")]
        self.steps = [NEVER]
        self.latest_step, self.latest_byte = NEVER, 0

    def record_access(self, spans: tuple[Span, ...], step: int) -> None:
        edges, steps = self.edges, self.steps
        self.latest_step, self.latest_byte = step, spans[0][0]
        for start, stop in spans:
            low, high = bisect_left(edges, start), bisect_right(edges, stop)
            if high - low == 2 and edges[low] == start and edges[low + 1] == stop:
                steps[low] = step  # a loop accesses the same segment again
            else:
                edges[low:high], steps[low:high] = (start, stop), (step, steps[high - 1])

    def find_last_step(self, spans: tuple[Span, ...]) -> int:
        """Return the last step that accessed any byte of `spans`, or NEVER."""
        edges, steps, last = self.edges, self.steps, NEVER
        for start, stop in spans:
            if start <= self.latest_byte < stop:  # avoids a scan of thousands of set_values
                return self.latest_step
            for step in steps[bisect_right(edges, start) - 1 : bisect_left(edges, stop)]:
                if step > last:
                    last = step
        return last


class VectorClocks:
    """The vector clock of each pipe of one core.

    The compiler inserts implicit flags around get_value and set_value, but it may move them. So a
    clock has two halves, each with an entry for every pipe. The first includes the implicit flags.
    The second, from index `explicit_offset`, includes only the flags that the kernel issues.
    """

    def __init__(self, pipe_count: int) -> None:
        self.explicit_offset = pipe_count
        self.finished = [[NEVER] * 2 * pipe_count for _pipe in range(pipe_count)]
        self.last_issued = [NEVER] * pipe_count

    def create_token(self, pipe: int) -> Clock:
        """Return the clock that a flag carries if `pipe` sets it now."""
        token = self.finished[pipe].copy()
        token[pipe] = token[self.explicit_offset + pipe] = self.last_issued[pipe]
        return token

    def join_token(self, pipe: int, token: Clock) -> None:
        clock = self.finished[pipe]
        for index, step in enumerate(token):
            if step > clock[index]:
                clock[index] = step
        if pipe == S:
            # S issues everything, so what it has waited for precedes all later instructions.
            # Its own memory accesses still need a flag.
            issued = clock.copy()
            issued[S] = issued[self.explicit_offset + S] = NEVER
            for other in range(S + 1, len(self.finished)):
                self.join_token(other, issued)

    def apply_barrier(self, pipe: int) -> None:
        clock = self.finished[pipe]
        clock[pipe] = clock[self.explicit_offset + pipe] = self.last_issued[pipe]

    def drain_pipes(self) -> None:
        self.finished = [self.last_issued * 2 for _clock in self.finished]


# The accesses to one array or range of local memory, by pipe and by READ, WRITE or ATOMIC.
History = dict[tuple[int, int], LastAccessMap]
PendingAccess = tuple[History, int, tuple[Span, ...]]


def _assign_local_histories(records: set[Record]) -> dict[Record, list[PendingAccess]]:
    """Return the local accesses of each record. Only operands that overlap share a history.

    Local memories never share an address, so their accesses never share a history either.
    """
    operands = [
        (record, kind, access.spans)
        for record in records
        for kind, accesses in ((READ, record.reads), (WRITE, record.writes))
        for access in accesses
    ]
    result: dict[Record, list[PendingAccess]] = defaultdict(list)
    stop = -1
    for record, kind, spans in sorted(operands, key=lambda operand: operand[2][0]):
        if spans[0][0] >= stop:
            history: History = defaultdict(LastAccessMap)
        stop = max(stop, spans[-1][1])
        result[record].append((history, kind, spans))
    return result


class _RaceDetector:
    def __init__(self, core: CoreTrace, spec: CoreSpec, auto_sync: bool) -> None:
        self.core, self.spec = core, spec
        self.is_auto_synced = [auto_sync and pipe.has_auto_sync for pipe in spec.pipes]
        self.auto_sync = any(self.is_auto_synced)  # whether get_value and set_value get flags
        self.clocks = VectorClocks(len(spec.pipes))
        self.gm_histories: dict[GmArray, History] = defaultdict(lambda: defaultdict(LastAccessMap))
        self.local_accesses = _assign_local_histories(set(core.records))
        self.transfers = {
            transfer.step: transfer for transfer in core.transfers if transfer.array.written
        }
        self.findings: dict[tuple[frozenset[SourceLocation], bool], Finding] = {}

    def find_races(self) -> list[Finding]:
        clocks = self.clocks
        tokens: dict[int, Clock] = {}
        set_action, wait_action, routine_action = Action.SET, Action.WAIT, Action.ROUTINE
        for step, record in enumerate(self.core.records):
            action, pipe = record.action, record.pipe
            if action is set_action:
                tokens[record.flag] = clocks.create_token(pipe)
            elif action is wait_action:
                clocks.join_token(pipe, tokens[record.flag])
            elif action in DATA_ACTIONS:
                self._check_accesses(step, record)
                if action is routine_action:
                    clocks.join_token(S, clocks.create_token(pipe))
            elif action is Action.BARRIER:
                clocks.apply_barrier(pipe)
            elif action is not Action.BOOKKEEPING:
                clocks.drain_pipes()
        return list(self.findings.values())

    def _check_accesses(self, step: int, record: Record) -> None:
        pipe, clocks, accesses = record.pipe, self.clocks, self.local_accesses[record]
        if pipe == S or self.is_auto_synced[pipe]:
            clocks.apply_barrier(pipe)
        if transfer := self.transfers.get(step):
            kind = ATOMIC if transfer.atomic else WRITE if transfer.is_write else READ
            accesses = [*accesses, (self.gm_histories[transfer.array], kind, transfer.spans)]
        clock, explicit_offset, unordered = clocks.finished[pipe], clocks.explicit_offset, []
        for history, kind, spans in accesses:
            for (other, other_kind), last_accesses in history.items():
                finished = clock[explicit_offset + other]
                if last_accesses.latest_step <= finished or kind == other_kind != WRITE:
                    continue
                if self.auto_sync and S in (pipe, other):
                    finished = clock[other]
                if (
                    last_accesses.latest_step > finished
                    and (last := last_accesses.find_last_step(spans)) > finished
                ):
                    unordered.append(last)
        # Newest first: the flag that orders it often orders the older ones too.
        for earlier in sorted(unordered, reverse=True) if unordered else ():
            self._report_conflict(earlier, step)
        for history, kind, spans in accesses:
            history[pipe, kind].record_access(spans, step)
        clocks.last_issued[pipe] = step

    def _report_conflict(self, earlier: int, later: int) -> None:
        """Report a race, then join the clocks as a flag would, so that it is reported once."""
        first, second, clocks = self.core.records[earlier], self.core.records[later], self.clocks
        clock, token = clocks.finished[second.pipe], clocks.create_token(first.pipe)
        if clock[clocks.explicit_offset + first.pipe] >= earlier:
            return
        is_implicit = clock[first.pipe] >= earlier  # only the compiler's flags order the two
        if self.auto_sync and S in (first.pipe, second.pipe):
            if not is_implicit:
                clocks.join_token(second.pipe, token[: clocks.explicit_offset])
            return
        clocks.join_token(second.pipe, token)
        key = (frozenset((first.site, second.site)), is_implicit)
        if key in self.findings:
            self.findings[key].count += 1
        else:
            self.findings[key] = explain_race(self.core, self.spec, earlier, later, is_implicit)


def find_pipe_races(core: CoreTrace, spec: CoreSpec, auto_sync: bool) -> list[Finding]:
    """Return a finding for each pair of sites that race. `auto_sync` is the kernel's option."""
    return _RaceDetector(core, spec, auto_sync).find_races()
