"""Running one notebook in a worker, under limits of time and memory.

A statement that exceeds a limit or crashes is stopped with its worker. A new worker then runs the
notebook again without that statement.
"""

import contextlib
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass
from pathlib import Path
from typing import IO, NamedTuple, cast

import psutil

from npu_lab.course.answer import Answer
from npu_lab.course.verdict import Verdict
from npu_lab.grading import protocol
from npu_lab.grading.notebook import Cell
from npu_lab.text.i18n import _

POLL_INTERVAL_S = 0.2
MIN_BUSY_SHARE = 0.04  # of a processor. Below it, a statement is sleeping.
FULL_TIMEOUT_COUNT, MIN_TIMEOUT_S = 3, 20  # After so many, a statement gets a tenth, or this long.
WALL_TIME_FACTOR, WALL_TIME_EXTRA_S = 5, 300  # These bound a notebook's wall time.
Statement = tuple[Cell, int]  # the cell, and the number of the statement in it; 0 is the parsing


class Limits(NamedTuple):
    timeout_s: float
    memory_mb: int
    cancelled: threading.Event  # set on an interrupt


class Launch(NamedTuple):
    """How to start a worker, and its first request."""

    command: Sequence[str]
    environment: Mapping[str, str]
    directory: Path
    setup: tuple[object, ...]


class WorkerStopped(BaseException):
    """The worker crashed or exceeded a limit. No handler of an instructor's errors may catch it."""


class Worker:
    """A worker process and its descendants. `on_poll` gets their usage while a reply is awaited."""

    def __init__(self, launch: Launch, on_poll: Callable[[float, int], None]) -> None:
        self._process = subprocess.Popen(
            launch.command,
            cwd=launch.directory,
            env=launch.environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        self._on_poll, self._thread = on_poll, ThreadPoolExecutor(1)
        self._waited_s = self._cpu_s = 0.0
        self.send_request = protocol.GraderCodec(self._exchange_messages).send_request

    def _exchange_messages(self, request: bytes) -> bytes:
        def send_and_receive() -> bytes:
            protocol.write_message(cast("IO[bytes]", self._process.stdin), request)
            return protocol.read_message(cast("IO[bytes]", self._process.stdout))

        reply = self._thread.submit(send_and_receive)
        while True:
            started = time.monotonic()
            is_done = wait([reply], POLL_INTERVAL_S).done
            self._waited_s += time.monotonic() - started
            if self._waited_s >= POLL_INTERVAL_S:
                self._poll_usage()
            if is_done and not isinstance(reply.exception(), EOFError | OSError):
                return reply.result()
            if is_done or self._process.poll() is not None:
                raise WorkerStopped(_("crashed"))

    def _poll_usage(self) -> None:
        """Charge a busy worker its CPU time and a sleeping one the wall time."""
        cpu_s, memory_bytes, is_runnable = 0.0, 0, False
        for process in self._list_processes():
            with contextlib.suppress(psutil.Error):
                cpu_s += sum(process.cpu_times()[:4])  # its own, and its finished children's
                memory_bytes += process.memory_info().rss
                # Only Linux tells a process that waits for a processor from one that sleeps.
                is_runnable |= psutil.LINUX and process.status() == psutil.STATUS_RUNNING
        used_s, waited_s = cpu_s - self._cpu_s, self._waited_s
        self._cpu_s, self._waited_s = cpu_s, 0.0
        is_busy = is_runnable or used_s > MIN_BUSY_SHARE * waited_s
        self._on_poll(min(max(used_s, 0), waited_s) if is_busy else waited_s, memory_bytes)

    def _list_processes(self) -> list[psutil.Process]:
        processes = []
        if sys.platform == "win32":
            with contextlib.suppress(psutil.Error):
                processes.append(root := psutil.Process(self._process.pid))
                processes += root.children(recursive=True)
        else:  # The group also holds the orphans.
            for pid in psutil.pids():
                with contextlib.suppress(OSError, psutil.Error):
                    if os.getpgid(pid) == self._process.pid:
                        processes.append(psutil.Process(pid))
        return processes

    def kill_processes(self) -> None:
        if sys.platform == "win32":
            for process in self._list_processes():
                with contextlib.suppress(psutil.Error):
                    process.kill()
        else:
            with contextlib.suppress(OSError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._thread.shutdown(wait=False)


@dataclass
class Usage:
    """What one statement has used in the current worker."""

    time_s: float = 0.0
    memory_bytes: int = 0


class NotebookExecution:
    """One notebook's run, in as many workers as it takes. `on_check` evaluates each answer."""

    def __init__(
        self,
        cells: Sequence[Cell],
        launch: Launch,
        limits: Limits,
        on_check: Callable[[str, Answer], Verdict],
    ) -> None:
        self.cells, self.launch, self.limits, self.on_check = cells, launch, limits, on_check
        self.errors: dict[Cell, str] = {}  # the first error of each cell
        self.stop_reasons: dict[Statement, str] = {}
        self._finished: dict[Statement, float] = {}  # the time that each took at first
        self._usage: dict[Statement, Usage] = {}
        self._current: Statement | None = None
        self._memory_bytes = self._timeout_count = 0
        self._max_wall_s = WALL_TIME_FACTOR * limits.timeout_s + WALL_TIME_EXTRA_S
        self._deadline = time.monotonic() + self._max_wall_s

    def run_cells(self) -> list[str]:
        """Return the notes for the sheet. `errors` and `stop_reasons` keep the details."""
        notes = []
        while (reason := self._run_in_new_worker()) is not None:
            if self._current is None:
                notes.append(_("{reason}, before its first cell").format(reason=reason))
                break
            if self._is_past_deadline():
                text = _("given up after {seconds:g} s of wall time")
                notes.append(text.format(seconds=self._max_wall_s))
                break
            if self._current in self.stop_reasons:  # Skipping it again would change nothing.
                notes.append(reason)
                break
            self.stop_reasons[self._current] = reason
        notes = list(dict.fromkeys([*self.stop_reasons.values(), *notes]))
        if self.errors and not notes:  # Errors often follow from a stop, which then says enough.
            notes.append(_("errors in {count} of its cells").format(count=len(self.errors)))
        return notes

    def _is_past_deadline(self) -> bool:
        return self.limits.cancelled.is_set() or time.monotonic() > self._deadline

    def _run_in_new_worker(self) -> str | None:
        """Return why the worker was stopped, or None if it ran the last cell."""
        self._current, self._usage, self._memory_bytes = None, {}, 0
        worker = Worker(self.launch, self._check_limits)
        try:
            worker.send_request("setup", *self.launch.setup)
            for cell in self.cells:
                if (cell, 0) not in self.stop_reasons:
                    self._run_cell(worker, cell)
        except WorkerStopped as stop:
            return str(stop)
        except protocol.ProtocolError:
            return _("sent the grader an invalid message")
        finally:
            worker.kill_processes()
        return None

    def _run_cell(self, worker: Worker, cell: Cell) -> None:
        is_first_run = (cell, -1) not in self._finished
        self._start_statement(cell, number := 0)
        event = worker.send_request("cell", cell.code)
        while True:
            match event:
                case ("statement",):
                    self._start_statement(cell, number := number + 1)
                    is_skipped = (cell, number) in self.stop_reasons
                    event = worker.send_request("skip" if is_skipped else "run")
                case ("check", str(name), protocol.Proxy() as answer):
                    verdict = self.on_check(name, cast("Answer", answer))
                    # The reasons quote expected values, so the worker gets only the marks.
                    marks = verdict.attempted, verdict.correct, verdict.clean, verdict.lean
                    event = worker.send_request("verdict", *marks)
                case ("done", str(error)):
                    self._finished.setdefault((cell, -1), 0.0)
                    if error and is_first_run and not cell.may_raise:
                        self.errors[cell] = error
                    return
                case _:
                    raise protocol.ProtocolError("an unexpected event")

    def _start_statement(self, cell: Cell, number: int) -> None:
        if self._current is not None:
            self._finished.setdefault(self._current, self._usage[self._current].time_s)
        self._current = cell, number
        self._usage[self._current] = Usage()

    def _check_limits(self, charged_s: float, memory_bytes: int) -> None:
        """Add a poll's usage to the current statement. Raises WorkerStopped past a limit."""
        usage = self._usage[self._current] if self._current else Usage()
        usage.time_s += charged_s
        usage.memory_bytes += memory_bytes - self._memory_bytes
        self._memory_bytes = memory_bytes
        if memory_bytes > self.limits.memory_mb * 2**20:
            # The statement that allocated most is stopped, which may not be the latest.
            candidates = self._usage.keys() - self.stop_reasons.keys()
            self._current = max(candidates, key=lambda s: self._usage[s].memory_bytes, default=None)
            text = _("used more than {size} MB of memory")
            raise WorkerStopped(text.format(size=self.limits.memory_mb))
        if self._is_past_deadline() or (self._current and self._is_timed_out(self._current)):
            self._timeout_count += 1
            text = _("timed out after {seconds:g} s")
            raise WorkerStopped(text.format(seconds=self.limits.timeout_s))

    def _is_timed_out(self, statement: Statement) -> bool:
        """The timeout is the notebook's until a statement exceeds it, and then each statement's."""
        timeout_s, used_s = self.limits.timeout_s, self._usage[statement].time_s
        if used_s <= 2 * self._finished.get(statement, 0):  # It runs again, and ended before.
            return False
        if not self._timeout_count:  # A statement that has hardly begun did not use up the time.
            return used_s > max(timeout_s / 2, timeout_s - sum(self._finished.values()))
        if self._timeout_count < FULL_TIMEOUT_COUNT:
            return used_s > timeout_s
        return used_s > min(timeout_s, max(timeout_s / 10, MIN_TIMEOUT_S))
