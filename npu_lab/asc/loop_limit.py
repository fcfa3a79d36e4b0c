"""Enforcement of the `ProgressBudget` on an unbounded Python loop, such as a `while`.

Such a loop may never call the emulator, so a watchdog thread polls it. A `range` loop always
terminates, and only the instruction limit applies to it.
"""

import _thread
import ctypes
import dis
import gc
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from types import CodeType, FrameType

from npu_lab.asc.source import PYASC
from npu_lab.isa.core import Core
from npu_lab.machine.source_location import SourceLocation
from npu_lab.runtime.introspection import is_emulator_frame
from npu_lab.runtime.progress import POLL_SECONDS, ProgressBudget

_INFINITE_ITERATORS = {"count", "cycle", "repeat", "iter"}  # from itertools, and the builtin
RunningLoop = tuple[FrameType, int]  # one call of a function, and the first line of its loop


class _Timeout(BaseException):
    """Raised asynchronously in a block's thread, as Ctrl-C raises KeyboardInterrupt."""


class _Watchdog:
    """A per-process watchdog. Its thread starts with a block, and exits when none is running."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.budgets: dict[int, ProgressBudget] = {}  # of each thread that is running a block
        self.expired_loops: dict[int, SourceLocation] = {}
        self.process_id: int | None = None  # of the thread; a forked child must start a new one

    def run_block(self, core: Core, block: Callable[[], object]) -> None:
        """Call `block` on this thread, and fail on `core` if one of its loops times out."""
        thread, budget = threading.get_ident(), ProgressBudget(core, time.process_time)
        try:
            try:
                with self.lock:
                    self.budgets[thread] = budget
                    if self.process_id != os.getpid():
                        self.process_id = os.getpid()
                        _thread.start_new_thread(self._poll_threads, ())  # Thread.start would wait
                block()
            finally:
                with self.lock:
                    self.budgets.pop(thread, None)
        except _Timeout:
            budget.stop_launch(self.expired_loops.pop(thread))

    def _poll_threads(self) -> None:
        loops: dict[int, RunningLoop | None] = {}
        while True:
            time.sleep(POLL_SECONDS)
            with self.lock:
                if not self.budgets:
                    self.process_id = None
                    return
                previous = loops
                with _suspend_collector():
                    loops = {thread_id: _find_running_loop(thread_id) for thread_id in self.budgets}
                for thread, loop in loops.items():
                    if loop is None or loop != previous.get(thread):
                        self.budgets[thread].reset_deadline()
                    elif self.budgets[thread].is_exhausted():
                        self._interrupt_thread(thread, loop[0].f_code, loop[1])

    def _interrupt_thread(self, thread: int, code: CodeType, line: int) -> None:
        self.expired_loops[thread] = SourceLocation(
            code.co_filename, line, "while", code.co_name, 0, PYASC
        )
        del self.budgets[thread]
        exception = ctypes.py_object(_Timeout)
        ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread), exception)


run_with_watchdog = _Watchdog().run_block


@contextmanager
def _suspend_collector() -> Iterator[None]:
    """Make it safe to read another thread's stack in Python 3.11.

    There, `frame.f_back` may start a garbage collection, whose finalizers let that thread run and
    pop the frame that is being read.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _find_running_loop(thread: int) -> RunningLoop | None:
    """Return the outermost unbounded loop that `thread` is executing in the learner's code."""
    frame, outermost = sys._current_frames().get(thread), None
    while frame and frame.f_code is not _Watchdog.run_block.__code__:
        if not is_emulator_frame(frame) and frame.f_globals.get("__name__") != "threading":
            loops = _find_unbounded_loops(frame.f_code)
            lines = [line for offsets, line in loops if frame.f_lasti in offsets]
            outermost = (frame, min(lines)) if lines else outermost
        frame = frame.f_back
    return outermost


@lru_cache(maxsize=1024)
def _find_unbounded_loops(code: CodeType) -> list[tuple[range, int]]:
    """Return the bytecode offsets and line of each `while`, and each endless `for`, in `code`."""
    instructions = [
        (instruction, instruction.positions and instruction.positions.lineno)
        for instruction in dis.get_instructions(code)
    ]
    loops = []
    for jump in (
        instruction for instruction, _line in instructions if "JUMP_BACKWARD" in instruction.opname
    ):
        offsets = range(jump.argval, jump.offset + 2)
        body = [
            (instruction, line)
            for instruction, line in instructions
            if instruction.offset in offsets
        ]
        head = next(
            instruction for instruction, _line in body if instruction.opname != "EXTENDED_ARG"
        )
        # The backward jump of a `while` may skip its condition, which is then repeated at the end.
        first_line = min((line for _step, line in body if line), default=code.co_firstlineno)
        loads = "LOAD_GLOBAL", "LOAD_ATTR", "LOAD_METHOD"  # a local `count` is only a number
        names = {
            instruction.argval
            for instruction, line in instructions
            if line == first_line and instruction.opname in loads
        }
        if head.opname != "FOR_ITER" or (names & _INFINITE_ITERATORS and "range" not in names):
            loops.append((offsets, first_line))
    return loops
