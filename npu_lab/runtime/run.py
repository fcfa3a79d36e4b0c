"""A Run: everything that one call of a host function did on the device."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Protocol

from npu_lab import runtime, timing
from npu_lab.machine.device import Device
from npu_lab.machine.findings import Finding
from npu_lab.machine.trace import AllReduce, Trace
from npu_lab.text.i18n import _
from npu_lab.text.layout import Panel, Rows
from npu_lab.text.units import format_bytes, format_time


@dataclass(eq=False, repr=False)
class Run(Panel):
    """Bytes and values are exact. Times are estimates, computed on first access.

    As `Path()` returns a `PosixPath`, `Run()` returns the subclass that the package configures.
    That is `lab.Run`, which adds advice, reports, exports and plots.
    """

    function: Callable[..., Any]
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    device: Device
    launches: list[Trace] = field(default_factory=list)
    output: Any = None
    replayed: bool = False  # set by `lab.replay`: the output is one possible outcome on a board
    collectives: list[AllReduce] = field(default_factory=list)

    def __new__(cls, *_args: object, **_kwargs: object) -> "Run":
        return super().__new__(runtime.get_run_class() if cls is Run else cls)

    @property
    def name(self) -> str:
        return getattr(self.function, "__name__", type(self.function).__name__)

    @property
    def findings(self) -> list[Finding]:
        return [finding for launch in self.launches for finding in launch.findings]

    @property
    def gm_read_bytes(self) -> int:
        return self._count_gm_bytes(is_write=False)

    @property
    def gm_write_bytes(self) -> int:
        return self._count_gm_bytes(is_write=True)

    @property
    def link_bytes(self) -> int:
        """The total bytes sent between cards."""
        return sum(collective.link_bytes for collective in self.collectives)

    @property
    def cards(self) -> list[int]:
        launched = {launch.device.card for launch in self.launches}
        return sorted(launched.union(*(collective.cards for collective in self.collectives)))

    @property
    def ub_peak_bytes(self) -> int:
        cores = (core for launch in self.launches for core in launch.cores)
        return max((core.ub_peak_bytes for core in cores), default=0)

    @property
    def instructions(self) -> int:
        return sum(len(core.records) for launch in self.launches for core in launch.cores)

    @cached_property
    def timelines(self) -> list[timing.Timeline]:
        """The estimated schedule of each launch."""
        return timing.schedule_launches(self.launches)

    @cached_property
    def schedule(self) -> timing.Schedule:
        """The estimated start time of each launch and collective."""
        return timing.schedule_cards(self.timelines, self.collectives)

    @cached_property
    def busiest_timelines(self) -> list[timing.Timeline]:
        """The timelines of the card with the longest total time."""
        by_card = [[t for t in self.timelines if t.trace.device.card == c] for c in self.cards]
        return max(by_card, key=lambda timelines: sum(t.time_us for t in timelines), default=[])

    @property
    def time_us(self) -> float:
        """The estimated time on the device, launch costs and collectives included."""
        return self.schedule.time_us

    @property
    def link_us(self) -> float:
        """The estimated time in collectives, based on an assumed latency."""
        return sum((stop - start for start, stop in self.schedule.collectives), 0.0)

    @property
    def pipe_busy_us(self) -> dict[str, float]:
        """The estimated busy time of each pipe, as a mean over the busiest card's cores."""
        return {
            pipe: sum((timeline.pipe_busy_us[pipe] for timeline in self.busiest_timelines), 0.0)
            for pipe in self.device.chip.pipes
        }

    def _count_gm_bytes(self, is_write: bool) -> int:
        return sum(
            transfer.size_bytes
            for launch in self.launches
            for core in launch.cores
            for transfer in core.transfers
            if transfer.is_write == is_write
        )

    def _format_device_rows(self) -> Rows:
        if len(self.cards) < 2:
            return []
        text = _("{cards}, which send {size} in {time} (the latency is assumed)")
        arguments = {"size": format_bytes(self.link_bytes), "time": format_time(self.link_us)}
        return [(_("Cards"), text.format(cards=len(self.cards), **arguments))]

    def _get_panel_content(self) -> tuple[str, Rows]:
        chip = self.device.chip
        names = [f"{launch.name}[{launch.blocks}]" for launch in self.launches]
        if len(names) > 6:  # count by name, as a host may launch once for each row
            names = [f"{n} × {name}" for name, n in Counter(t.name for t in self.launches).items()]
        rows = [
            (_("Launches"), ", ".join(names) or _("none")),
            *format_metric_rows(self),
            *self._format_device_rows(),
            *[(finding.kind, finding.title) for finding in self.findings],
        ]
        if not self.findings:
            rows.append((_("Findings"), _("none")))
        if self.replayed:
            rows.append((_("Replay"), _("the output is one possible outcome on a board")))
        return _("{name} on an emulated {chip}").format(name=self.name, chip=chip.name), rows


class Metrics(Protocol):
    """The metrics that Run and Estimate share."""

    @property
    def device(self) -> Device: ...
    @property
    def time_us(self) -> float: ...
    @property
    def pipe_busy_us(self) -> dict[str, float]: ...
    @property
    def gm_read_bytes(self) -> int: ...
    @property
    def gm_write_bytes(self) -> int: ...
    @property
    def ub_peak_bytes(self) -> int: ...


def format_metric_rows(run: Metrics) -> Rows:
    """Return the summary rows that Run and Estimate share."""
    busy = (f"{pipe} {us / (run.time_us or 1):.0%}" for pipe, us in run.pipe_busy_us.items())
    read, written = map(format_bytes, (run.gm_read_bytes, run.gm_write_bytes))
    used, capacity = map(format_bytes, (run.ub_peak_bytes, run.device.chip.ub_bytes))
    return [
        (_("Time (estimate)"), format_time(run.time_us)),
        (_("Pipes busy (estimate)"), ", ".join(busy)),
        (_("GM traffic"), _("{read} read, {written} written").format(read=read, written=written)),
        (_("UB used"), _("{used} of {capacity}").format(used=used, capacity=capacity)),
    ]
