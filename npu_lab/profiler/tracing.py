"""The exact trace of one launch of an estimate: data-free if possible, and computed otherwise."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from npu_lab.isa.core import INSTRUCTION_LIMIT_EXCEEDED, Effect, ExecutionHook, Value
from npu_lab.isa.launch import DataRequired, Launch
from npu_lab.machine.findings import KernelError, merge_findings
from npu_lab.machine.memory import GmArray
from npu_lab.machine.source_location import SourceLocation
from npu_lab.machine.trace import Action, Flow, Record, S, Trace
from npu_lab.profiler.placeholders import HostArrays, placeholder
from npu_lab.runtime.blocks import HookFactory, run_blocks
from npu_lab.runtime.lockstep import FallbackReason, run_in_lockstep
from npu_lab.runtime.program import Program
from npu_lab.text.i18n import _

MAX_COMPUTED_BYTES = 4 * 2**30  # of the arrays of a launch that depends on its data
TOTAL_LIMIT_FACTOR = 2  # times `max_instructions`, for all the launches of an estimate
TRANSFER_WEIGHT = 3  # a GM access counts as this many instructions, as it takes more memory
SAMPLE_FRACTION = 0.05  # of the limit, after which a launch's total is projected
MIN_PROJECTED_BYTES = 2**25  # of its largest array
SCALAR_BYTES = 4  # assumed for a scalar GM access in that projection
NO_VALUE = np.empty(0)  # what a skipped instruction returns: a value for none of the cores


class EstimateError(ValueError):
    """`lab.estimate` refuses, because it cannot give the figures that `lab.profile` would."""

    def __init__(self, site: SourceLocation | None, reason: str) -> None:
        heading = _("lab.estimate cannot estimate this: {reason}").format(reason=reason)
        location = f"\n  {site.heading}, line {site.line}: {site.text}" if site else ""
        super().__init__(heading + location)


class EstimatedArray(GmArray):
    """A kernel's array whose data may be unknown."""

    __slots__ = ("is_known", "is_read", "has_skipped_store")

    def __init__(self, name: str, host: np.ndarray, is_known: bool) -> None:
        self.is_known = is_known
        super().__init__(name, host)

    def restore_contents(self) -> None:
        self.is_read = self.has_skipped_store = False
        if self.is_known:
            super().restore_contents()
        else:
            self.data, self.written = placeholder(self.size_bytes, np.uint8), False

    def read_data(self, effect: Effect, inputs: tuple[object, ...]) -> Value:
        """Apply an `effect` that reads this array. Raises DataRequired if its data is unknown."""
        if self.has_skipped_store or not self.is_known:
            raise DataRequired
        self.is_read = True
        return effect(*inputs)


class _InstructionMeter:
    """Charges GM accesses to the instruction limit, and stops early if that will be exceeded."""

    def __init__(self, launch: Launch, hook: ExecutionHook) -> None:
        self.launch, self.hook = launch, hook
        self.limit = launch.remaining_instructions  # of each core, in a lockstep group
        self.copied_bytes, self.is_sampling = 0, True

    def meter_instruction(
        self, step: int, record: Record, effect: Effect, inputs: tuple[object, ...]
    ) -> Value:
        # Not `inputs`: a subgroup that catches up after a split passes no array.
        if record.action in (Action.LOAD, Action.STORE, Action.SCALAR_GM):
            self.launch.remaining_instructions -= TRANSFER_WEIGHT - 1
            if self.is_sampling:
                self._project_total(record)
        return self.hook(step, record, effect, inputs)

    def _project_total(self, record: Record) -> None:
        """Project the instructions that one pass over the largest array takes at this rate."""
        spans = [span for access in record.reads + record.writes for span in access.spans]
        self.copied_bytes += sum(stop - start for start, stop in spans) or SCALAR_BYTES
        issued = self.limit - self.launch.remaining_instructions
        if issued >= SAMPLE_FRACTION * self.limit:
            self.is_sampling = False
            size_bytes = max(candidate.size_bytes for candidate in self.launch.trace.arrays)
            projected = issued * size_bytes / self.copied_bytes / len(self.launch.local_memory)
            if size_bytes >= MIN_PROJECTED_BYTES and projected > self.limit:
                self.launch.remaining_instructions = 0


class LaunchTracer:
    def __init__(
        self, program: Program, template: Trace, host: HostArrays, instruction_limit: int
    ) -> None:
        """`template` is the launch's empty trace, which each attempt copies."""
        self.program, self.template, self.host = program, template, host
        self.instruction_limit = instruction_limit
        self.accepts_unknown_scalars = program.supports_lockstep(template)
        self.arrays: list[EstimatedArray] = []  # of the latest attempt

    def trace_without_data(self) -> Trace:
        """Run the kernel and skip every effect. Raises DataRequired if it depends on its data."""
        return self._trace_with_hook(self._skip_effect, has_data=False)

    def trace_with_data(self) -> Trace:
        """Run the kernel, and skip only stores to arrays beyond the host's `result_bytes_left`.

        Raises DataRequired if it reads unknown data.
        """
        size_bytes = sum(candidate.nbytes for candidate in self._get_host_arrays().values())
        if size_bytes > MAX_COMPUTED_BYTES:
            reason = _(
                "the kernel depends on its data, and its arrays take {size:,} bytes, over the "
                "limit of {limit:,}. Use a smaller shape."
            )
            arguments = {"size": size_bytes, "limit": MAX_COMPUTED_BYTES}
            raise EstimateError(self.template.site, reason.format(**arguments))
        return self._trace_with_hook(self._apply_effect, has_data=True)

    def _skip_effect(
        self, _step: int, record: Record, effect: Effect, inputs: tuple[object, ...]
    ) -> Value:
        """Data can change the trace only through a value that an instruction returns."""
        if inputs and isinstance(array := inputs[0], EstimatedArray):
            if _is_store(record, inputs):
                array.has_skipped_store = True
            elif record.pipe == S:
                is_unknown = array.has_skipped_store or not array.is_known
                if not (is_unknown and self.accepts_unknown_scalars):
                    return array.read_data(effect, inputs)
        elif not self.accepts_unknown_scalars and _may_return_value(record):
            raise DataRequired
        return NO_VALUE

    def _apply_effect(
        self, _step: int, record: Record, effect: Effect, inputs: tuple[object, ...]
    ) -> Value:
        if not (inputs and isinstance(array := inputs[0], EstimatedArray)):
            return effect(*inputs)
        if not _is_store(record, inputs):
            return array.read_data(effect, inputs)
        if not array.written:
            size_bytes = sum(candidate.size_bytes for candidate in self.arrays if candidate.written)
            if not array.is_known or size_bytes + array.size_bytes > self.host.result_bytes_left:
                array.has_skipped_store = True
                return None
        return effect(*inputs)

    def _get_host_arrays(self) -> dict[str, np.ndarray]:
        return self.program.get_arrays(self.template.arguments)

    def _trace_with_hook(self, hook: ExecutionHook, has_data: bool) -> Trace:
        @lru_cache(maxsize=1)  # serial blocks share one launch
        def create_meter(launch: Launch) -> _InstructionMeter:
            launch.has_data = has_data
            return _InstructionMeter(launch, hook)

        def create_block_hook(launch: Launch, _block: int) -> ExecutionHook:
            return create_meter(launch).meter_instruction

        self.arrays = [
            EstimatedArray(name, host, self.host.is_known(host) and self._may_read(host))
            for name, host in self._get_host_arrays().items()
        ]
        device = replace(self.template.device, max_instructions=self.instruction_limit)
        trace = replace(self.template, device=device, arrays=[*self.arrays], cores=[], printed=[])
        fallback = run_in_lockstep(self.program, trace, create_block_hook, sanitize=False)
        trace.device = self.template.device
        if fallback:
            if fallback.reason is FallbackReason.INSTRUCTION_LIMIT:
                raise create_limit_error(trace)
            self._run_serial_blocks(trace, create_block_hook)
            fallback.warn_unexpected_error()
        return trace

    def _may_read(self, host: np.ndarray) -> bool:
        """An array with gaps must be copied to be read."""
        return host.flags.c_contiguous or host.nbytes <= self.host.result_bytes_left

    def _run_serial_blocks(self, trace: Trace, create_hook: HookFactory) -> None:
        launch = Launch(trace)
        launch.remaining_instructions = min(launch.remaining_instructions, self.instruction_limit)
        try:
            run_blocks(self.program, launch, create_hook)
        except KernelError:
            if any(template is INSTRUCTION_LIMIT_EXCEEDED for template, _sites in launch.findings):
                raise create_limit_error(trace) from None
            raise KernelError(merge_findings(launch.findings.values())) from None


def count_weighted_instructions(trace: Trace) -> int:
    """Return what `trace` counts towards the limit."""
    extra = TRANSFER_WEIGHT - 1
    return sum(len(core.records) + extra * len(core.transfers) for core in trace.cores)


def create_limit_error(trace: Trace) -> EstimateError:
    limit = trace.device.max_instructions
    reason = _(
        "it would exceed the limit of {total:,} instructions, or {serial:,} in a launch whose "
        "cores run one by one. Use a smaller shape or larger tiles, or raise the limit with "
        "`with lab.device(max_instructions={more}):`."
    )
    arguments = {"total": TOTAL_LIMIT_FACTOR * limit, "serial": limit, "more": 4 * limit}
    return EstimateError(trace.site, reason.format(**arguments))


def _is_store(record: Record, inputs: tuple[object, ...]) -> bool:
    is_set_value = record.action is Action.SCALAR_GM and inputs[-1] is not None
    return record.action is Action.STORE or is_set_value


def _may_return_value(record: Record) -> bool:
    """get_value returns an element, and gather_mask, a permutation, returns a count."""
    is_get_value = record.action is Action.SCALAR_LOCAL and not record.writes
    return is_get_value or record.flow is Flow.PERMUTATION
