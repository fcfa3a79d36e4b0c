"""Queries and checks of runs that the plots share."""

import math
from collections.abc import Collection, Hashable, Iterator, Mapping
from typing import TypeVar

from npu_lab.machine.findings import KernelError
from npu_lab.machine.trace import Trace
from npu_lab.runtime.run import Run
from npu_lab.text.i18n import _, translate_plot_label
from npu_lab.timing import CoreTimeline, Timeline
from npu_lab.viz.canvas import Area

Entry = TypeVar("Entry")
Label = TypeVar("Label", bound=Hashable)  # of a run: a name, a number, a dtype
Runs = Run | KernelError | Mapping[Label, Run | KernelError]


def translate_labels(entries: Mapping[Label, Entry]) -> dict[str, Entry]:
    """Return `entries` with translated labels, or untranslated ones if two would collide."""
    translated = {translate_plot_label(str(label)): entry for label, entry in entries.items()}
    return (
        translated if len(translated) == len(entries) else {str(k): v for k, v in entries.items()}
    )


def to_labelled_runs(runs: Runs) -> dict[str, Run]:
    """Return `runs` by label: "" for a single run. A KernelError gives its partial run."""
    labelled_runs = {}
    for label, entry in translate_labels(runs if isinstance(runs, Mapping) else {"": runs}).items():
        run = entry.run if isinstance(entry, KernelError) else entry
        if not isinstance(run, Run):
            kind = type(entry).__name__
            raise TypeError(f"expected a Run from lab.profile, or a dict of them, not {kind}")
        labelled_runs[label] = run
    if not labelled_runs:
        raise ValueError("runs is an empty dict, so there is no run to draw")
    return labelled_runs


def require_choice(name: str, value: object, choices: Collection[object]) -> None:
    if value not in choices:
        allowed = f"0 to {len(choices) - 1}" if isinstance(choices, range) else list(choices)
        raise ValueError(f"{name} must be one of {allowed}, not {value!r}")


def has_work(area: Area, runs: Mapping[str, Run]) -> bool:
    """Return whether any core ran. If none did, draw a heading in `area` that says so."""
    if not any(run.instructions for run in runs.values()):
        area.draw_heading(_("Nothing ran on the device"))
        return False
    return True


def select_launches(run: Run, launch: int | None) -> list[Trace]:
    """Return the launch of `run` at the index `launch`, or all of them if it is None."""
    if launch is not None:
        require_choice("launch", launch, range(len(run.launches)))
    return run.launches if launch is None else [run.launches[launch]]


def iterate_timed_blocks(run: Run) -> Iterator[tuple[float, Timeline, CoreTimeline]]:
    """Yield (start time in µs, launch, block) for every block of every launch."""
    for start_us, launch in zip(run.schedule.launch_starts, run.timelines):
        for block in launch.cores:
            yield start_us + launch.launch_us, launch, block


def describe_speedup(runs: Mapping[str, Run]) -> str:
    """Return a title that compares the fastest of `runs` with the slowest."""
    fast, *_others, slow = sorted(runs, key=lambda label: runs[label].time_us)
    ratio = runs[slow].time_us / (runs[fast].time_us or math.inf)
    if ratio < 1.03:
        return _("The estimated times are within 3% of each other")
    text = _("“{fast}” is an estimated {ratio} times as fast as “{slow}”")
    return text.format(fast=fast, slow=slow, ratio=f"{ratio:.{2 if ratio < 1.2 else 1}f}")
