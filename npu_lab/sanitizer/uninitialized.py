"""Uninitialized bytes of local memory that reach a result.

Local memory is never cleared. Besides unwritten bytes, this tracks the filler in a load's last
block, and a buffer's contents from before a TPipe reset. Those two hold valid numbers, so a result
may be correct by chance, and they are only warnings.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from npu_lab.machine.findings import Finding, FindingTemplate, Label, format_message
from npu_lab.machine.memory import Buffer, find_common_span
from npu_lab.machine.source_location import SourceLocation
from npu_lab.machine.spec import CoreSpec
from npu_lab.machine.trace import COMPUTE_ACTIONS, Action, CoreTrace, Flow, Record
from npu_lab.sanitizer.taint import Origin, TaintTracker
from npu_lab.text.i18n import N_, _
from npu_lab.text.units import format_bytes

_SINKS = {Action.STORE: N_("GM"), Action.SCALAR_LOCAL: N_("a scalar")}


def find_uninitialized_reads(
    core: CoreTrace, spec: CoreSpec, has_queue_misuse: bool
) -> list[Finding]:
    """Return the findings of the first tracker that has any, so that a cause is reported once."""
    findings, records = _UnwrittenTracker(core, spec).find_tainted_results(), set(core.records)
    if not findings and core.resets and not has_queue_misuse:
        findings = _ResetTracker(core, spec).find_tainted_results()
    may_sum_filler = any(r.filler for r in records) and any(r.flow is Flow.SUM for r in records)
    if not findings and may_sum_filler:
        findings = _FillerTracker(core, spec).find_tainted_results()
    return findings


def _describe_elements(origin: Origin) -> str:
    return origin.access.format_range(origin.site, *origin.span) if origin.access else ""


def _describe_sink(record: Record) -> str:
    return _(_SINKS.get(record.action, N_("a reduction")))


UNINITIALIZED_READ = FindingTemplate(
    "uninitialized-read",
    N_("data that was never written reaches {sink}"),
    (N_("reads {read}, which nothing has written"),),
    N_(
        "{memory} is never cleared, and a newly allocated tensor holds whatever was there before. "
        "Computing on such lanes is harmless, until they reach a result."
    ),
    N_(
        "use the same count in the copy and in every instruction after it, or fill the lanes "
        "first: {api.duplicate}, or {say.data_copy_pad} with {say.is_pad_on}."
    ),
)
PROPAGATED_READ = replace(
    UNINITIALIZED_READ, notes=(*UNINITIALIZED_READ.notes, N_("takes what came of it, in {escaped}"))
)
INITIALIZE_ADVICE = N_(
    "load or compute `{name}` before line {line}, or pass the tensor that has the data: nothing "
    "writes any part of its buffer. An accumulator needs a start value, from {api.duplicate}."
)
STRIDE_ADVICE = N_(
    "check the mask and the strides on line {line}. A mask counts elements, and a stride counts "
    "32-byte blocks from one start to the next. If they are right, first fill the lanes with "
    "{api.duplicate}."
)


class _UnwrittenTracker(TaintTracker):
    def __init__(self, core: CoreTrace, spec: CoreSpec) -> None:
        super().__init__(core, spec)
        self.marks[:] = self.ones

    def update_marks(self, step: int, record: Record) -> None:
        if record.uninitialized:
            self.mark_spans(record.uninitialized)
        if record.get_undefined_span:
            self.mark_spans((record.get_undefined_span(self.core.control_data[step]),))

    def create_finding(self, sink: Origin, origin: Origin | None) -> Finding:
        first_read = origin or sink
        assert first_read.access, "this tracker's marks get their origin from a read"
        message_arguments = {
            "read": _describe_elements(first_read),
            "sink": _describe_sink(self.core.records[sink.step]),
        }
        message_arguments["memory"] = first_read.access.memory
        if origin:
            propagated = _describe_elements(sink)
            finding = PROPAGATED_READ.create_finding(
                origin.site, sink.site, escaped=propagated, **message_arguments
            )
        else:
            finding = UNINITIALIZED_READ.create_finding(sink.site, **message_arguments)
        finding.labels = [*self._label_source(first_read), *finding.labels]
        if self._is_never_written(first_read.access.buffer, first_read.step):
            name, line = first_read.access.get_name(first_read.site), first_read.site.line
            finding.advice = format_message(
                INITIALIZE_ADVICE, first_read.site.language, name=name, line=line
            )
        elif site := self._find_strided_call(first_read):
            finding.advice = format_message(STRIDE_ADVICE, site.language, line=site.line)
            finding.lesson = "12_profiling"
        return finding

    def _is_never_written(self, buffer: Buffer, step: int) -> bool:
        """Return whether nothing writes to `buffer` between its allocation and `step`."""
        records = self.core.records[self.core.find_allocation_steps(buffer, step).start : step]
        writes = (access.spans for record in set(records) for access in record.writes)
        return not any(find_common_span(spans, ((buffer.start, buffer.stop),)) for spans in writes)

    def _find_strided_call(self, origin: Origin) -> SourceLocation | None:
        """Return the strided call that reads `origin` or last wrote to its buffer, or None."""
        if not origin.access:
            return None
        records, buffer = self.core.records, origin.access.buffer
        writes = (
            (record, access)
            for record in reversed(records[: origin.step])
            for access in record.writes
            if access.buffer is buffer
        )
        for record, access in [(records[origin.step], origin.access), *islice(writes, 1)]:
            has_strides = record.flow is not Flow.PERMUTATION and access.lanes is not None
            if record.action in COMPUTE_ACTIONS and has_strides:
                return record.site
        return None

    def _label_source(self, origin: Origin) -> list[Label]:
        """Return a label for the instruction, if any, that left `origin` undefined."""
        for step in reversed(range(origin.step)):
            record = self.core.records[step]
            if record.get_undefined_span:
                if find_common_span(
                    (record.get_undefined_span(self.core.control_data[step]),), (origin.span,)
                ):
                    return [
                        (record.site, _("writes less than that, and leaves the rest undefined"))
                    ]
            if record.uninitialized and find_common_span(
                tuple(sorted(record.uninitialized)), (origin.span,)
            ):
                if record.action == Action.LOAD:
                    text = N_("pads with garbage, because {say.is_pad} is {say.false}")
                    return [(record.site, format_message(text, record.site.language))]
                if record.action in (Action.REDUCE, Action.ROUTINE, Action.SYNC_ALL):
                    return [(record.site, _("leaves garbage in its work tensor"))]
                break
        return []


FILLER_SUMMED = FindingTemplate(
    "uninitialized-read",
    N_("the filler of a copy reaches a sum"),
    (N_("fills its last block up with copies of its first element"), N_("adds up {read}")),
    N_(
        "A load writes whole blocks of 32 bytes. With both paddings 0 the rest of the last block "
        "repeats the first element, whatever {say.is_pad} says. That is harmless in a maximum, "
        "but not in a sum."
    ),
    N_(
        "sum only the real elements, or pad with zeros: {say.is_pad_on}, and a {say.right_padding} "
        "that reaches the end of the block."
    ),
    lesson="02_exp_any_shape",
    is_warning=True,
)


class _FillerTracker(TaintTracker):
    def update_marks(self, step: int, record: Record) -> None:
        if record.filler:
            self.mark_spans(record.filler, Origin(step, record.site))
        if record.uninitialized:
            self.clear_spans(record.uninitialized)

    def create_finding(self, sink: Origin, origin: Origin | None) -> Finding | None:
        if origin and self.core.records[sink.step].flow is Flow.SUM:
            return FILLER_SUMMED.create_finding(
                origin.site, sink.site, read=_describe_elements(sink)
            )
        return None


READ_AFTER_RESET = FindingTemplate(
    "uninitialized-read",
    N_("data from before the TPipe was reset reaches {sink}"),
    (N_("every buffer ends here"), N_("reads {read}, which nothing has written since")),
    N_(
        "A new buffer may lie where an old one did and still hold its bytes, but nothing promises "
        "that."
    ),
    N_("load or compute the data again, or keep it in GM meanwhile."),
    lesson="01_exp_tiles",
    is_warning=True,
)


class _ResetTracker(TaintTracker):
    def __init__(self, core: CoreTrace, spec: CoreSpec) -> None:
        super().__init__(core, spec)
        self.resets = {reset.step - 1: reset for reset in core.resets}  # by the step before each

    def update_marks(self, step: int, record: Record) -> None:
        if reset := self.resets.get(step):
            self.mark_spans(reset.spans, Origin(step, reset.site))

    def create_finding(self, sink: Origin, origin: Origin | None) -> Finding | None:
        if not origin:
            return None
        sink_name = _describe_sink(self.core.records[sink.step])
        return READ_AFTER_RESET.create_finding(
            origin.site, sink.site, read=_describe_elements(sink), sink=sink_name
        )


SCRATCH_OVERLAP = FindingTemplate(
    "overlap",
    N_("`{name}` lies in the scratch space that {call} uses"),
    (
        N_("`{name}` reaches {memory} byte {stop:,}"),
        N_("writes to {memory} from byte {start:,} on"),
    ),
    N_(
        "In this mode the library first parks an operand in the top {scratch} of {memory}. On a "
        "board that overwrites whatever is there. The emulator leaves it alone."
    ),
    N_("keep every buffer within the first {safe:,} bytes of {memory}."),
    lesson="01_exp_tiles",
    is_warning=True,
)


def find_scratch_overlaps(core: CoreTrace, spec: CoreSpec) -> Iterator[Finding]:
    """Yield a finding if a buffer lies in scratch space that an instruction of `core` uses."""
    for memory in (memory for memory in spec.memories if memory.scratch_bytes):
        base = spec.address_ranges[memory.name].start
        start, safe = memory.size_bytes - memory.scratch_bytes, memory.safe_bytes
        buffers = [buffer for buffer in core.buffers if buffer.memory == memory.name]
        buffer = next(
            (candidate for candidate in buffers if candidate.stop - base > max(start, safe)), None
        )
        if buffer is None:
            continue
        for site in dict.fromkeys(record.site for record in core.records if record.uses_scratch):
            yield SCRATCH_OVERLAP.create_finding(
                buffer.site,
                site,
                name=buffer.name,
                call=site.call,
                memory=memory.name,
                scratch=format_bytes(memory.scratch_bytes),
                stop=buffer.stop - base,
                start=start,
                safe=safe,
            )
