"""The estimated schedule of a launch: the time of each instruction, and the cause of each stall."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from npu_lab.machine.spec import ChipSpec, CoreSpec
from npu_lab.machine.trace import (
    COMPUTE_ACTIONS,
    COPY_ACTIONS,
    Action,
    CoreTrace,
    S,
    Trace,
    split_flag,
)
from npu_lab.timing.costs import Cost, estimate_cost


class Stall(NamedTuple):
    """An interval in which `pipe` is idle because of the record at `step`."""

    step: int
    pipe: int
    cause: str  # the pipe that it waited for ("S": the work was not issued yet), or "sync_all"
    start_cycle: float
    cycles: float


@dataclass(eq=False, repr=False)
class CoreTimeline:
    """One block. The lists run parallel to its records; cycle 0 is the end of the launch cost."""

    trace: CoreTrace
    chip: ChipSpec
    core: int  # the physical core that ran it
    begin_cycle: float
    finish_cycle: float = 0.0
    start_cycle: list[float] = field(default_factory=list)
    end_cycle: list[float] = field(default_factory=list)  # of a copy: when its data arrives
    pipe_busy_cycles: list[float] = field(init=False)  # by pipe index
    memory_wait_cycles: dict[int, float] = field(default_factory=dict)  # contention, by step
    scalar_stalls: list[tuple[int, str, float, float]] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.pipe_busy_cycles = [0.0] * len(self.spec.pipes)

    @property
    def spec(self) -> CoreSpec:
        return self.chip.core_kinds[self.trace.kind]

    @cached_property
    def costs(self) -> list[Cost]:
        """Each record's cycles on S and on its pipe, with its start-up and bank conflicts."""
        records, kind = self.trace.records, self.trace.kind
        costs = {record: estimate_cost(record, self.chip, kind) for record in set(records)}
        return [costs[record] for record in records]

    @cached_property
    def busy_cycles(self) -> list[float]:
        """The busy cycles that each record adds to its pipe. For S, see `costs`."""
        busy, until = [], [0.0] * len(self.spec.pipes)
        for record, start, end in zip(self.trace.records, self.start_cycle, self.end_cycle):
            if record.action in COMPUTE_ACTIONS or record.action in COPY_ACTIONS:
                busy.append(max(0.0, end - max(start, until[record.pipe])))
                until[record.pipe] = max(end, until[record.pipe])
            else:
                busy.append(0.0)
        return busy

    @cached_property
    def stalls(self) -> list[Stall]:
        """All the idle time of each pipe, up to the end of its last work, by cause."""
        stalls = [Stall(step, S, *rest) for step, *rest in self.scalar_stalls]  # type: ignore
        names = self.spec.pipe_names
        until = [self.begin_cycle] * len(names)
        for step, record in enumerate(self.trace.records):
            pipe, start, end = record.pipe, self.start_cycle[step], self.end_cycle[step]
            is_wait = record.action == Action.WAIT
            if pipe == S or not (is_wait or self.busy_cycles[step]):
                continue
            if start > until[pipe]:
                stalls.append(Stall(step, pipe, names[S], until[pipe], start - until[pipe]))
            start = max(start, until[pipe])
            if is_wait and end > start:
                cause = names[split_flag(record.flag)[0]]
                stalls.append(Stall(step, pipe, cause, start, end - start))
            until[pipe] = max(start, end)
        return sorted(stalls)


@dataclass(eq=False, repr=False)
class Timeline:
    """The schedule of one launch. Its byte counts are in whole L2 lines."""

    trace: Trace
    launch_us: float
    cores: list[CoreTimeline]  # one for each block in the trace
    l2_bytes: int  # all traffic through L2, including data fetched from HBM
    hbm_read_bytes: int
    hbm_write_bytes: int

    @property
    def chip(self) -> ChipSpec:
        return self.trace.device.chip

    @cached_property
    def cycles(self) -> float:
        """The cycles from the end of the launch cost until the last core finishes."""
        return max((core.finish_cycle for core in self.cores), default=0.0)

    @property
    def time_us(self) -> float:
        return self.launch_us + self.cycles / self.chip.clock_mhz

    @property
    def pipe_busy_us(self) -> dict[str, float]:
        """Each pipe's mean busy time over the cores in use. As in msprof, it includes latency."""
        busy_us = dict.fromkeys(self.chip.pipes, 0.0)
        for kind, spec in enumerate(self.chip.core_kinds):
            blocks = [core for core in self.cores if core.trace.kind == kind]
            scale = self.chip.clock_mhz * max(1, min(len(blocks), spec.count))
            for pipe, name in enumerate(spec.pipe_names):
                mean_us = sum(core.pipe_busy_cycles[pipe] for core in blocks) / scale
                busy_us[name] = max(busy_us[name], mean_us)  # of the busier kind that has the pipe
        return busy_us

    @property
    def hbm_busy_us(self) -> float:
        load = self.hbm_read_bytes + self.hbm_write_bytes * self.chip.write_back_cost
        return load / self.chip.hbm_bytes_per_us

    @property
    def l2_busy_us(self) -> float:
        return self.l2_bytes / self.chip.l2_bytes_per_us

    @property
    def memory_busy_us(self) -> float:
        """The busy time of the busier of L2 and HBM: a lower bound on the launch's time."""
        return max(self.hbm_busy_us, self.l2_busy_us)

    def __repr__(self) -> str:
        return f"<Timeline of {self.trace.name}: an estimated {self.time_us:.2f} µs>"
