"""The message for a race between two pipes, with the repair that fits it."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from npu_lab.machine.constants import EVENT_IDS
from npu_lab.machine.dtypes import BY_NUMPY
from npu_lab.machine.findings import Finding, MessageArgument, format_message
from npu_lab.machine.memory import Buffer, GmArray, Span, find_common_span
from npu_lab.machine.spec import CoreSpec, PipeRole
from npu_lab.machine.trace import Access, Action, CoreTrace, Record, encode_flag, split_flag
from npu_lab.text.i18n import N_, _

_TITLES = {  # by whether the earlier and the later instruction write
    (True, False): N_("{call} may read `{name}` before its data has arrived"),
    (False, True): N_("{call} may overwrite `{name}` while {other} is still reading it"),
    (True, True): N_("{call} and {other} may write `{name}` in either order"),
}
_SAME_SITE_WRITES = N_("two executions of {call} may write `{name}` in either order")

_IMPLICIT_ORDER = N_(
    "Only the flags that the compiler puts around a {say.get_value} or {say.set_value} "
    "keep these two apart, and it is free to place those elsewhere."
)
_SAME_PIPE = N_(
    "A pipe starts an instruction before the last one has finished: "
    "line {later} can overtake line {earlier}."
)
_SAME_PIPE_AND_LINE = N_(
    "A pipe starts an instruction before the last one has finished. Both come from line {later}, "
    "and the second can overtake the first."
)
_SAME_LINE = N_(
    "The two units work at the same time. Both instructions come from line {later}, and the "
    "second can start while the first is still running."
)
_THROUGH_GM = N_(
    "Queues guard buffers in {memory}, not GM: "
    "line {later} can start while line {earlier} is still running."
)
_TWO_PIPES = N_(
    "The two units work at the same time: "
    "line {later} can start while line {earlier} is still running."
)

_ADD_BARRIER = N_("between the two, add {say.barrier_on_pipe}.")
_ADD_BARRIER_BEFORE = N_("before line {later}, add {say.barrier_on_pipe}.")
_OVERWRITE_OR_OFFSET = N_(
    "if the second store is meant to overwrite the first, add {say.barrier_on_pipe} before line "
    "{later}. If it is not, correct its offset or its length."
)
_ADVANCE_LOCAL_OFFSET = N_(
    "give each load its own offset in `{name}`: nothing reads the first before the second "
    "overwrites it. If that is intended, add {say.barrier_on_pipe} before line {later}."
)
_ADD_FLAG = N_(
    "before line {later}, add {say.set_event} and then {say.wait_event}. This core uses that id "
    "nowhere else; {say.fetch_event_id} finds a free one at run time."
)
_NO_ENQUE = N_("after line {line}, add {say.hand_over} and {say.take_over}.")
_EARLY_ENQUE = N_(
    "move the {say.enque} on line {enque} below line {line}, and keep its {say.deque} after it. "
    "It vouches only for work that comes before it."
)
_LATE_DEQUE = N_(
    "the {say.enque} on line {enque} makes nothing wait until its {say.deque}. Put it, and then "
    "{say.take_over}, before line {later}."
)
_STORE_FROM_INPUT = N_(
    "store from a tensor of a {output} queue. A {position} queue orders only {producer} and "
    "{consumer}."
)


class _MemoryAccess(NamedTuple):
    """One operand of one executed instruction, in a local memory or in GM."""

    step: int
    record: Record
    target: Access | GmArray
    spans: tuple[Span, ...]
    is_write: bool

    @property
    def address_space(self) -> str | GmArray:
        return self.target.memory if isinstance(self.target, Access) else self.target

    def describe_range(self, span: Span) -> str:
        if isinstance(self.target, Access):
            return self.target.format_range(self.record.site, *span)
        return self.target.format_range(*span)


def explain_race(
    core: CoreTrace, spec: CoreSpec, earlier: int, later: int, is_implicit: bool
) -> Finding:
    """Return the finding for the unordered steps `earlier` and `later` of `core`.

    With `is_implicit`, the compiler's own flags order the two, so the finding is a warning.
    """
    race = next(
        _Race(core, spec, first, second, span)
        for first, second in product(_list_accesses(core, earlier), _list_accesses(core, later))
        if first.address_space == second.address_space
        and (first.is_write or second.is_write)
        and (span := find_common_span(first.spans, second.spans))
    )
    return race.create_finding(is_implicit)


def _list_accesses(core: CoreTrace, step: int) -> Iterator[_MemoryAccess]:
    record = core.records[step]
    for accesses, is_write in ((record.reads, False), (record.writes, True)):
        for access in accesses:
            yield _MemoryAccess(step, record, access, access.spans, is_write)
    if transfer := core.find_transfer(step):
        yield _MemoryAccess(step, record, transfer.array, transfer.spans, transfer.is_write)


class _Race:
    """Two accesses that share the bytes `span`. `first` is the earlier in program order."""

    def __init__(
        self,
        core: CoreTrace,
        spec: CoreSpec,
        first: _MemoryAccess,
        second: _MemoryAccess,
        span: Span,
    ) -> None:
        self.core, self.spec, self.first, self.second, self.span = core, spec, first, second, span
        self.sites = first.record.site, second.record.site
        self.pipes = first.record.pipe, second.record.pipe
        self.is_in_gm = isinstance(second.target, GmArray)
        # If both accesses are on one line of a helper function, report its call sites instead.
        self.callers = []
        if self.sites[0] == self.sites[1]:
            self.callers = core.find_callers(first.step, second.step)
        reported_sites = self.callers if len(self.callers) == 2 else self.sites
        self.earlier_line, self.later_line = reported_sites[0].line, reported_sites[1].line

    def create_finding(self, is_implicit: bool) -> Finding:
        first, second, sites = self.first, self.second, self.sites
        title = _TITLES[first.is_write, second.is_write]
        if first.is_write and second.is_write and sites[0] == sites[1]:
            title = _SAME_SITE_WRITES
        name = self._get_name(second)
        second_note = _("{action}, and nothing makes it wait").format(
            action=self._describe_access(second)
        )
        return Finding(
            "not-portable" if is_implicit else "race",
            _(title).format(call=sites[1].call, other=sites[0].call, name=name),
            [(sites[0], self._describe_access(first)), (sites[1], second_note)],
            self._format_message(_IMPLICIT_ORDER) if is_implicit else self._explain_cause(),
            self._suggest_repair(),
            steps=((self.core.block, first.step), (self.core.block, second.step)),
            lesson="06_softmax_long_rows" if self.is_in_gm else "03_exp_double_buffering",
            callers=self.callers,
        )

    def _get_name(self, access: _MemoryAccess) -> str:
        return access.describe_range(self.span).rpartition("[")[0]

    def _describe_access(self, access: _MemoryAccess) -> str:
        text = _("{unit} writes {range}") if access.is_write else _("{unit} reads {range}")
        unit = _(self.spec.pipes[access.record.pipe].unit)
        return text.format(unit=unit, range=access.describe_range(self.span))

    def _format_message(self, template: str, **arguments: MessageArgument) -> str:
        lines = {"earlier": self.earlier_line, "later": self.later_line}
        return format_message(template, self.sites[1].language, **lines, **arguments)

    def _explain_cause(self) -> str:
        is_one_line = self.earlier_line == self.later_line
        if self.pipes[0] == self.pipes[1]:
            return self._format_message(_SAME_PIPE_AND_LINE if is_one_line else _SAME_PIPE)
        if is_one_line:
            return self._format_message(_SAME_LINE)
        memories = ", ".join(self.spec.address_ranges)
        return self._format_message(_THROUGH_GM if self.is_in_gm else _TWO_PIPES, memory=memories)

    def _suggest_repair(self) -> str:
        if self.pipes[0] == self.pipes[1]:
            return self._suggest_barrier()
        target = self.second.target
        if isinstance(target, Access) and target.buffer.in_queue:
            return self._suggest_queue_repair(target) or self._suggest_flag()
        return self._suggest_flag()

    def _suggest_barrier(self) -> str:
        template = _ADD_BARRIER_BEFORE if self.earlier_line == self.later_line else _ADD_BARRIER
        if self.is_in_gm and self.first.is_write and self.second.is_write:
            template = _OVERWRITE_OR_OFFSET
        elif self.sites[0] == self.sites[1] and self._is_unread_load():
            template = _ADVANCE_LOCAL_OFFSET
        pipe = self.spec.pipe_names[self.pipes[0]]
        return self._format_message(template, pipe=pipe, name=self._get_name(self.second))

    def _is_unread_load(self) -> bool:
        """Return whether `first` is a load, and nothing reads `span` before `second`."""
        between = self.core.records[self.first.step : self.second.step]
        reads = (access.spans for record in between for access in record.reads)
        is_read = any(find_common_span(spans, (self.span,)) for spans in reads)
        return self.first.record.action is Action.LOAD and not is_read

    def _suggest_flag(self) -> str:
        used_flags = {record.flag for record in set(self.core.records)}
        free_ids = [i for i in range(EVENT_IDS) if encode_flag(*self.pipes, i) not in used_flags]
        if not free_ids:
            return self._format_message(_ADD_BARRIER_BEFORE, pipe="ALL")
        event = "_".join(self.spec.pipe_names[pipe] for pipe in self.pipes)
        return self._format_message(_ADD_FLAG, event=event, event_id=free_ids[0])

    def _suggest_queue_repair(self, access: Access) -> str | None:
        """Return a repair that uses the queue of `access`, if that queue can order the two."""
        position = self.spec.positions.get(access.buffer.position)
        if position is None or not position.producer:
            return None
        producer, consumer = map(self.spec.pipe_names.index, (position.producer, position.consumer))
        if self.pipes == (producer, consumer):
            return self._suggest_enque(access)
        outputs = [
            candidate.name
            for candidate in self.spec.get_memory(access.memory).positions
            if candidate.role is PipeRole.STORE
        ]
        is_store = self.second.record.action is Action.STORE and self.pipes[0] in (
            producer,
            consumer,
        )
        if not (outputs and is_store and position.role is PipeRole.LOAD):
            return None
        return self._format_message(
            _STORE_FROM_INPUT,
            output=outputs[0],
            position=position.name,
            producer=_(self.spec.pipes[producer].unit),
            consumer=_(self.spec.pipes[consumer].unit),
        )

    def _suggest_enque(self, access: Access) -> str:
        arguments: dict[str, MessageArgument] = {
            "queue": access.buffer.name,
            "line": self.earlier_line,
        }
        arguments["dtype"] = BY_NUMPY[access.dtype]
        enque = self._find_enque(access.buffer)
        # the advice inserts code after the first line, so it uses that line's name
        if enque is None:
            return self._format_message(_NO_ENQUE, name=self._get_name(self.first), **arguments)
        return self._format_message(
            _EARLY_ENQUE if enque < self.first.step else _LATE_DEQUE,
            enque=self.core.records[enque].site.line,
            name=self._get_name(self.second),
            **arguments,
        )

    def _find_enque(self, buffer: Buffer) -> int | None:
        """Return the step at which the function that filled the tensor enqueues it, if it does."""
        for step in self.core.find_allocation_steps(buffer, self.first.step):
            record = self.core.records[step]
            if record.action is Action.SET and record.cost_class == "queue":
                is_same_tensor = record.site.get_argument_name(0, "tensor") == self._get_name(
                    self.first
                )
                is_same_function = record.site.function == self.sites[0].function
                if (
                    split_flag(record.flag)[:2] == self.pipes
                    and is_same_tensor
                    and is_same_function
                ):
                    return step
        return None
