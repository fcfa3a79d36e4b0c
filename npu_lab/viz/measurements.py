"""The numbers that are kept from the run of each setting. A run itself holds entire tensors."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from npu_lab.machine.findings import KernelError
from npu_lab.runtime.recording import profile
from npu_lab.runtime.run import Run
from npu_lab.viz.error_series import ErrorSummary
from npu_lab.viz.keywords import Keywords, copy_arrays
from npu_lab.viz.traffic_rows import TrafficRatio


@dataclass(frozen=True)
class Measurement:
    failure: str = ""  # the finding's kind or the exception's type, if the setting cannot run
    time_us: float = 0.0
    copy_count: int = 0
    gm_bytes: int = 0
    ub_bytes: int = 0
    findings: tuple[tuple[str, str], ...] = ()  # the kind and title of each
    traffic: TrafficRatio = TrafficRatio()  # noqa: RUF009  # an immutable tuple
    errors: Mapping[str, ErrorSummary] = field(default_factory=dict)  # by the picture's name


@dataclass(frozen=True)
class Outcome:
    """One setting's run, or its error together with the partial run, if any."""

    setting: Keywords
    run: Run | None
    error: Exception | None = None

    def raise_if_unexpected(self) -> "Outcome":
        """Return self, or raise `error` unless it is a KernelError or a ValueError."""
        if self.error and not isinstance(self.error, KernelError | ValueError):
            raise self.error
        return self


def run_setting(
    host: Callable[..., object], args: Sequence[object], fixed: Keywords, setting: Keywords
) -> Outcome:
    """Profile `host` with `setting` on copies of the arrays, and capture any exception."""
    keywords = {name: copy_arrays(value) for name, value in (fixed | setting).items()}
    try:
        return Outcome(setting, profile(host, *map(copy_arrays, args), **keywords))
    except Exception as error:
        return Outcome(setting, error.run if isinstance(error, KernelError) else None, error)


def measure_outcome(outcome: Outcome) -> Measurement:
    """Return the measurement of `outcome`, without `traffic` and `errors`, which cost more."""
    run, error = outcome.run, outcome.error
    if isinstance(error, KernelError):
        return Measurement(failure=error.findings[0].kind)
    if error or run is None:
        return Measurement(failure=type(error).__name__)
    return Measurement(
        time_us=run.time_us,
        copy_count=sum(len(core.transfers) for launch in run.launches for core in launch.cores),
        gm_bytes=run.gm_read_bytes + run.gm_write_bytes,
        ub_bytes=run.ub_peak_bytes,
        findings=tuple((finding.kind, finding.title) for finding in run.findings),
    )
