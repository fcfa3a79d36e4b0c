"""The interface through which tools, such as the profiler and the checker, observe launches.

An observer receives every launch inside `with register_observer(...)`, at any call depth. It
overrides the methods that it needs, so nothing is monkey-patched.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

import numpy as np

from npu_lab.isa.core import ExecutionHook
from npu_lab.isa.launch import Launch
from npu_lab.machine.trace import AllReduce, Trace
from npu_lab.runtime.program import Program
from npu_lab.runtime.run import Run


class Observer:
    run: Run | None = None  # set if it collects launches, which suppresses their warnings
    hooks_instructions = False  # if True, blocks run serially with `create_hook`'s hook

    def handle_launch_start(self, program: Program, trace: Trace) -> None:
        """Called before any block runs, while the arrays hold the host's data."""

    def intercept_launch(self, program: Program, trace: Trace) -> bool:
        """Return True if this observer has handled the launch, so that the emulator skips it."""
        return False

    def create_hook(self, launch: Launch, block: int) -> ExecutionHook | None:
        """Return the hook that executes the instructions of `block`, which is about to start."""
        return None

    def handle_launch_end(self, program: Program, trace: Trace) -> None:
        """Called when the findings are complete, before results are copied to the host."""

    def handle_collective(
        self, collective: AllReduce, inputs: list[np.ndarray], result: np.ndarray
    ) -> None:
        """Called before `collective` overwrites its `inputs` with `result`."""


Chosen = TypeVar("Chosen", bound=Observer)
_active_observers: ContextVar[tuple[Observer, ...]] = ContextVar("observers", default=())


def get_active_observers() -> tuple[Observer, ...]:
    """Return the registered observers, outermost first."""
    return _active_observers.get()


@contextmanager
def register_observer(observer: Chosen) -> Iterator[Chosen]:
    token = _active_observers.set((*_active_observers.get(), observer))
    try:
        yield observer
    finally:
        _active_observers.reset(token)
