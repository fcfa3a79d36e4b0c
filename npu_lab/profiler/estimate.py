"""`lab.estimate`: the time and traffic of a shape that is too large to compute.

The host function computes its tiling for the full shape. Each launch issues all its instructions
but skips their effects (`tracing.py`), so the trace and its schedule are those of `lab.profile`.

Small results are computed too. If a kernel or the host (`host_reads.py`) may read a larger one, the
host is called again with a higher limit, and beyond that the estimate is refused.
"""

import math
import operator
from contextlib import suppress
from dataclasses import dataclass

from npu_lab.isa.launch import DataRequired
from npu_lab.machine.device import Device, current_device
from npu_lab.machine.source_location import SourceLocation
from npu_lab.machine.trace import Trace
from npu_lab.profiler.host_reads import HostReadDetector, use_trace_function
from npu_lab.profiler.placeholders import HostArrays
from npu_lab.profiler.tracing import (
    TOTAL_LIMIT_FACTOR,
    EstimateError,
    LaunchTracer,
    count_weighted_instructions,
    create_limit_error,
)
from npu_lab.runtime.observers import Observer, register_observer
from npu_lab.runtime.program import Program, ValuesByName
from npu_lab.runtime.recording import Host, require_host
from npu_lab.runtime.run import Run, format_metric_rows
from npu_lab.text.i18n import _
from npu_lab.text.layout import Panel, Rows

MIB = 2**20
# The total size of the results that are computed: at first, and if a larger one is then needed.
RESULT_LIMITS = 32 * MIB, 256 * MIB
INPUT_FACTOR = 8  # a result is not worth computing from arrays of over this many times that limit


@dataclass(frozen=True, repr=False)
class Estimate(Panel):
    """Bytes are exact and times are estimates, as in a Run. There is no output and no check."""

    name: str
    device: Device
    time_us: float
    pipe_busy_us: dict[str, float]
    memory_busy_us: float
    gm_read_bytes: int
    gm_write_bytes: int
    ub_peak_bytes: int
    instructions: int

    def _get_panel_content(self) -> tuple[str, Rows]:
        title = _("{name} on a {chip}, estimated without computing its output")
        return title.format(name=self.name, chip=self.device.chip.name), format_metric_rows(self)


def estimate(host: Host, /, *args: object, **kwargs: object) -> Estimate:
    """Return the time and traffic of `host(*args, **kwargs)`, without computing large results.

    Pass `lab.placeholder(shape, dtype)` for an array that you would rather not allocate. `host`
    may be called several times. Raises a ValueError if the launches exceed the instruction limit,
    or depend on a result that is too large to compute.
    """
    __tracebackhide__ = True
    require_host(host)
    run = Run(host, args, kwargs, current_device(), _trace_host(host, args, kwargs))
    return Estimate(
        name=run.name,
        device=run.device,
        time_us=run.time_us,
        pipe_busy_us=run.pipe_busy_us,
        memory_busy_us=sum((timeline.memory_busy_us for timeline in run.timelines), 0.0),
        gm_read_bytes=run.gm_read_bytes,
        gm_write_bytes=run.gm_write_bytes,
        ub_peak_bytes=run.ub_peak_bytes,
        instructions=run.instructions,
    )


def _trace_host(host: Host, args: tuple[object, ...], kwargs: ValuesByName) -> list[Trace]:
    """Return the trace of each launch of `host(*args, **kwargs)`."""
    __tracebackhide__ = True
    for result_limit in RESULT_LIMITS:
        host_call = _HostCall(result_limit)
        with suppress(DataRequired):
            host_call.run_host(host, args, kwargs)
            return host_call.traces
    reason = _(
        "a kernel or the host depends on data that was not computed, since it exceeds the limit of "
        "{limit} MiB. Use a smaller shape, or lab.profile."
    )
    raise EstimateError(host_call.site, reason.format(limit=result_limit // MIB))


class _HostCall(Observer):
    """One call of the host, whose launches it intercepts."""

    def __init__(self, result_limit: int) -> None:
        self.arrays, self.result_limit = HostArrays(result_limit), result_limit
        self.detector = HostReadDetector(self.arrays.is_known)
        self.traces: list[Trace] = []
        self.instruction_count = 0
        self.site: SourceLocation | None = None  # of the latest launch

    def run_host(self, host: Host, args: tuple[object, ...], kwargs: ValuesByName) -> None:
        """Call `host`. Raise DataRequired if it or a kernel may read unknown data."""
        __tracebackhide__ = True
        values = [*args, *kwargs.values()]
        replaced = [self.arrays.replace_broadcast(value) for value in values]
        self.detector.is_active = any(map(operator.is_not, values, replaced))
        try:
            with register_observer(self), use_trace_function(self.detector.trace_frame):
                host(*replaced[: len(args)], **dict(zip(kwargs, replaced[len(args) :])))
        finally:
            self.arrays.restore_originals()
        if self.detector.has_found_read:  # and the host caught the exception
            raise DataRequired

    def intercept_launch(self, program: Program, trace: Trace) -> bool:
        __tracebackhide__ = True
        self.site = trace.site
        if self.traces and trace.device.card != self.traces[0].device.card:
            raise EstimateError(trace.site, _("the host launches on several cards."))
        total_limit = TOTAL_LIMIT_FACTOR * trace.device.max_instructions
        tracer = LaunchTracer(program, trace, self.arrays, total_limit - self.instruction_count)
        with use_trace_function(None):
            self.traces.append(self._trace_launch(tracer))
        self.instruction_count += count_weighted_instructions(self.traces[-1])
        if self.instruction_count > total_limit:
            raise create_limit_error(trace)
        for array, host in zip(tracer.arrays, program.get_arrays(trace.arguments).values()):
            if (array.written or array.has_skipped_store) and not host.flags.writeable:
                raise ValueError(
                    f"{trace.name} writes to `{array.name}`, which is a read-only array"
                )
            if array.has_skipped_store:
                self.arrays.mark_unknown(host)
                self.detector.is_active = True
            elif array.written:
                self.arrays.write_result(host, array.get_values())
        return True

    def _trace_launch(self, tracer: LaunchTracer) -> Trace:
        """Trace without data, and again with data if that is required or the results are small."""
        try:
            trace = tracer.trace_without_data()
        except DataRequired:
            return tracer.trace_with_data()
        arrays = tracer.arrays
        results = [array.size_bytes for array in arrays if array.has_skipped_store]
        fits = min(results, default=math.inf) <= self.arrays.result_bytes_left
        if fits and sum(array.size_bytes for array in arrays) <= INPUT_FACTOR * self.result_limit:
            with suppress(DataRequired):  # an input is unknown, so the results stay unknown too
                return tracer.trace_with_data()
            tracer.arrays = arrays
        return trace
