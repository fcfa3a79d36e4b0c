"""Calls a host function and collects its launches.

A host function takes arrays, computes the tiling, launches kernels and returns arrays.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy as np

from npu_lab.machine.device import current_device, device
from npu_lab.machine.findings import KernelError
from npu_lab.machine.trace import AllReduce, Trace
from npu_lab.runtime.observers import Observer, register_observer
from npu_lab.runtime.program import Program
from npu_lab.runtime.replay import Replayer, Tape, TapeRecorder
from npu_lab.runtime.run import Run

Host = Callable[..., object]


class _LaunchCollector(Observer):
    run: Run

    def __init__(self, run: Run) -> None:
        self.run = run

    def handle_launch_start(self, program: Program, trace: Trace) -> None:
        self.run.launches.append(trace)

    def handle_collective(
        self, collective: AllReduce, inputs: list[np.ndarray], result: np.ndarray
    ) -> None:
        self.run.collectives.append(collective._replace(after_launches=len(self.run.launches)))


@contextmanager
def collect_launches(run: Run) -> Iterator[Run]:
    """Append each launch in the context to `run` as it starts, and suppress its warnings."""
    try:
        with register_observer(_LaunchCollector(run)):
            yield run
    except KernelError as error:
        error.run = run
        raise


def profile(host: Host, /, *args: object, **kwargs: object) -> Run:
    """Call `host(*args, **kwargs)`, and return a Run: its output, traffic, time and findings."""
    __tracebackhide__ = True
    require_host(host)
    with collect_launches(Run(host, args, kwargs, current_device())) as run:
        run.output = host(*args, **kwargs)
    return run


def replay(host: Host, /, *args: object, **kwargs: object) -> Run:
    """Like `profile`, but apply each instruction at its time in the estimated timeline.

    The emulator normally uses program order, in which a kernel with a race is still correct. The
    output here is one possible outcome on a board. Errors are recorded, as with strict=False.
    """
    __tracebackhide__ = True
    with device(strict=False), register_observer(Replayer()):
        run = profile(host, *args, **kwargs)
    run.replayed = True
    return run


def record_tapes(host: Host, /, *args: object, **kwargs: object) -> tuple[Run, list[Tape]]:
    """Like `profile`, but also return each launch's tape, which gives memory at any step."""
    __tracebackhide__ = True
    with register_observer(TapeRecorder()) as recorder:
        return profile(host, *args, **kwargs), recorder.tapes


def require_host(host: object) -> None:
    if isinstance(host, Program):
        name = host.function.__name__
        raise TypeError(
            f"{name} is a kernel; pass a host function that launches it as {name}[cores](...)"
        )
    if not callable(host):
        raise TypeError(
            f"pass the host function itself and then its arguments, not a {type(host).__name__}"
        )
