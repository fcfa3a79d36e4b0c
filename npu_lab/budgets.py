"""The budgets that define "lean". Each takes a run, and returns a message if it is exceeded."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from npu_lab.profiler.analysis import compute_bounds_us
from npu_lab.profiler.traffic import TensorTraffic
from npu_lab.runtime.run import Run
from npu_lab.text.i18n import _
from npu_lab.text.units import format_time

SolutionRunner = Callable[[], Run]  # runs the exercise's solution on the same input
Budget = Callable[[Run, SolutionRunner], str | None]
TRAFFIC_MARGIN = (
    0.1  # of the tensor's size: allows for padded rows and partial results in a workspace
)


@dataclass(frozen=True)
class Traffic:
    """GM traffic in multiples of the first argument. Each core may load the smaller ones once."""

    reads: float = 1
    writes: float = 1

    def __call__(self, run: Run, solved: SolutionRunner) -> str | None:
        tensor_bytes, *other_sizes = (arg.nbytes for arg in run.args if isinstance(arg, np.ndarray))
        cores = min(run.device.chip.cores, max(launch.blocks for launch in run.launches))
        parameter_bytes = cores * sum(size for size in other_sizes if size < tensor_bytes)
        reads, writes = run.gm_read_bytes / tensor_bytes, run.gm_write_bytes / tensor_bytes
        if (
            reads - parameter_bytes / tensor_bytes <= self.reads + TRAFFIC_MARGIN
            and writes <= self.writes + TRAFFIC_MARGIN
        ):
            return None
        return _(
            "It reads {reads:.2f} times the tensor and writes {writes:.2f} times. "
            "The budget is {read_budget:g} and {write_budget:g}."
        ).format(reads=reads, writes=writes, read_budget=self.reads, write_budget=self.writes)


@dataclass(frozen=True)
class Time:
    """A limit on the estimated time for each budgeted input. Give one of the three.

    times_solution: a multiple of the solution's time.
    microseconds: a fixed time.
    times_bound: a multiple of the time to launch, read each argument and write each output once.
    """

    times_solution: float | None = None
    microseconds: float | None = None
    times_bound: float | None = None

    def __call__(self, run: Run, solved: SolutionRunner) -> str | None:
        if self.times_solution:
            budget_us = self.times_solution * solved().time_us
        elif self.times_bound:
            budget_us = self.times_bound * _compute_bandwidth_bound_us(run)
        else:
            budget_us = self.microseconds or 0
        if run.time_us <= budget_us:
            return None
        return _("Its estimated time is {time}. The budget is {budget}.").format(
            time=format_time(run.time_us), budget=format_time(budget_us)
        )


def _compute_bandwidth_bound_us(run: Run) -> float:
    """Return the bound for the argument and output sizes, which is the same for all answers."""
    outputs = run.output if isinstance(run.output, tuple) else (run.output,)
    read, written = (
        sum(array.nbytes for array in group if isinstance(array, np.ndarray))
        for group in (run.args, outputs)
    )
    minimum_traffic = TensorTraffic("", min_read_bytes=read, min_write_bytes=written)
    return compute_bounds_us(run.timelines[:1], [minimum_traffic])[0]


@dataclass(frozen=True)
class Links:
    """Each of the `cards=` devices processes a slice, and sends at most `floats_a_row` per row."""

    floats_a_row: int

    def is_unused(self, run: Run) -> bool:
        """Return whether `run` uses several cards, and none sends anything to another."""
        return len(run.cards) > 1 and not run.link_bytes

    def __call__(self, run: Run, solved: SolutionRunner) -> str | None:
        cards, rows = run.kwargs["cards"], len(run.args[0])
        if len(run.cards) != cards:
            text = _("Each of the {cards} cards must take a slice of every row.")
            return text.format(cards=cards)
        if self.is_unused(run):
            return _("The budget requires the cards to exchange their data with `lab.all_reduce`.")
        floats = sum(collective.size_bytes for collective in run.collectives) / 4 / rows
        if floats <= self.floats_a_row:
            return None
        text = _("It all-reduces {floats:g} floats for each row. The budget is {budget}.")
        return text.format(floats=floats, budget=self.floats_a_row)
