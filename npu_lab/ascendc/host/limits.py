"""The limits that stop host code which would never finish: on its time, output and heap.

No rule can tell every endless loop from a long one. But a loop that works through data keeps
reaching memory that it has seldom accessed, and memory is finite. So the timeout applies only while
the host makes no such progress. A loop that keeps adding elements always reaches new memory, and
would need minutes to exhaust it, so the growth of the heap has limits of its own.
"""

import re
import time
from dataclasses import dataclass, replace

import numpy as np

from npu_lab.ascendc.toolchain.clang import MEMORY_BYTES
from npu_lab.ascendc.toolchain.guest import PAGE_BYTES, Guest
from npu_lab.machine.findings import FindingTemplate, MessageArgument
from npu_lab.text.i18n import N_

PROGRAM_TIMEOUT_SECONDS = 30.0
OPERATOR_TIMEOUT_SECONDS = 2.0  # for InferShape and TilingFunc
MAX_COUNTED_ACCESSES = 16 * PAGE_BYTES  # Further accesses to a page are not progress.
# An endless loop that only touches the edge of a page takes long to use up that page's count.
MIN_ACCESSES_PER_SECOND = 25_000
# A loop may visit each element without accessing it, as a vector's destructor does.
BYTES_PER_EXTRA_SECOND = 16 * 2**20
MAX_PRINTED_BYTES, MAX_PRINTED_LINES = 16 * 2**20, 100_000
MAX_PRINT_CALLS = 300_000  # Each `<<` is one.
MAX_FILE_BYTES, MAX_WRITE_CALLS = 2**31, 1_000_000
MAX_LAUNCHES = 10_000  # The trace of each is kept for the profile.
MAX_GROWN_BYTES, MAX_GROWN_ELEMENTS = 64 * 2**20, 2**24  # of a container that is appended to
MAX_ALLOCATIONS = 2**22  # A list or a map makes one for each element.

_APPENDING_CALL = re.compile(r"push|emplace|append|operator\+=")  # matches mangled names too

_CHECK_LOOP = N_(
    "check that the loop's counter changes, that its type can hold the bound, and that an unsigned "
    "one cannot pass below 0."
)
TIMEOUT = FindingTemplate(
    "crash",
    N_("host code was stopped at the timeout of {seconds:g} s without progress"),
    (N_("this line was running"),),
    N_("For that long it only reused the same memory, as an endless loop does."),
    _CHECK_LOOP,
)
PROGRAM_TIMEOUT = replace(
    TIMEOUT,
    advice=N_(
        "check that the loop's counter changes, and that its type can hold the bound. If the loop "
        "is finite, add `--host-timeout {longer_seconds:g}` to `npu-lab run`."
    ),
)


def _create_limit_template(title: str, advice: str = _CHECK_LOOP) -> FindingTemplate:
    why = N_("The emulator has this limit so that an endless loop cannot fill the memory or disk.")
    return FindingTemplate("crash", title, (N_("this line was running"),), why, advice)


_PRINT_LESS = N_("check that the loop ends. If it does, print a sample of the values.")
TOO_MANY_LINES = _create_limit_template(
    N_("the program was stopped at the limit of {limit:,} printed lines"), _PRINT_LESS
)
TOO_MUCH_TEXT = _create_limit_template(
    N_("the program was stopped at the limit of {limit:,} printed bytes"), _PRINT_LESS
)
TOO_MANY_PRINTS = _create_limit_template(
    N_("the program was stopped at the limit of {limit:,} calls that print"), _PRINT_LESS
)
TOO_MANY_WRITES = _create_limit_template(
    N_("the program was stopped at the limit of {limit:,} calls that write to files"),
    N_("check that the loop ends. If it does, write each array with one call."),
)
TOO_MUCH_DATA = _create_limit_template(
    N_("the program was stopped at the limit of {limit:,} bytes written to files")
)
TOO_MANY_LAUNCHES = _create_limit_template(
    N_("the program was stopped at the limit of {limit:,} launches")
)
TOO_MUCH_GROWTH = _create_limit_template(
    N_("a container keeps growing past the limit of {elements:,} elements or {size_mib} MiB"),
    N_("check that the loop ends. If it does, call `reserve` with the final size before the loop."),
)
TOO_MANY_ALLOCATIONS = _create_limit_template(
    N_("host code was stopped at the limit of {limit:,} allocations in use"),
    N_("check that the loop ends. If it does, keep the elements in one std::vector."),
)


class LimitExceeded(Exception):
    """Host code has passed a limit. `template` and `arguments` make the finding."""

    def __init__(self, template: FindingTemplate, **arguments: MessageArgument) -> None:
        self.template, self.arguments = template, arguments


def check_limit(amount: int, limit: int, template: FindingTemplate) -> None:
    if amount > limit:
        raise LimitExceeded(template, limit=limit)


def check_growth(function_name: str, size_bytes: int, growth_count: int) -> None:
    """Raise LimitExceeded if appending has grown a container past its limit.

    A call of `function_name` has just doubled the container's capacity to `size_bytes`, for the
    `growth_count`-th time. A single append to a container that was created large is allowed.
    """
    is_too_large = size_bytes > MAX_GROWN_BYTES or 2**growth_count > MAX_GROWN_ELEMENTS
    if is_too_large and growth_count > 1 and _APPENDING_CALL.search(function_name):
        size_mib = MAX_GROWN_BYTES // 2**20
        raise LimitExceeded(TOO_MUCH_GROWTH, elements=MAX_GROWN_ELEMENTS, size_mib=size_mib)


def check_allocation_count(count: int) -> None:
    check_limit(count, MAX_ALLOCATIONS, TOO_MANY_ALLOCATIONS)


@dataclass
class OutputQuota:
    """The totals of one run. Each method raises LimitExceeded before the output is written."""

    printed_bytes: int = 0
    printed_lines: int = 0
    print_calls: int = 0
    file_bytes: int = 0
    write_calls: int = 0

    def count_text(self, data: bytes | memoryview) -> None:
        self.printed_bytes += len(data)
        check_limit(self.printed_bytes, MAX_PRINTED_BYTES, TOO_MUCH_TEXT)
        self.printed_lines += bytes(data).count(b"\n")
        check_limit(self.printed_lines, MAX_PRINTED_LINES, TOO_MANY_LINES)

    def count_write(self, data: memoryview, *, is_terminal: bool) -> None:
        if is_terminal:
            self.print_calls += 1
            check_limit(self.print_calls, MAX_PRINT_CALLS, TOO_MANY_PRINTS)
            self.count_text(data)
        else:
            self.write_calls += 1
            check_limit(self.write_calls, MAX_WRITE_CALLS, TOO_MANY_WRITES)
            self.file_bytes += len(data)
            check_limit(self.file_bytes, MAX_FILE_BYTES, TOO_MUCH_DATA)


class Watchdog:
    """Raises LimitExceeded with `template` after `timeout_seconds` of CPU time without progress.

    Create it before `guest` has run: its counters need heap memory that is still zero.
    """

    def __init__(self, guest: Guest, timeout_seconds: float, template: FindingTemplate) -> None:
        self._timeout_seconds, self._template = timeout_seconds, template
        size_bytes = 8 * MEMORY_BYTES // PAGE_BYTES
        address = guest.call_export("npu_lab_allocate", size_bytes)
        guest.call_export("npu_lab_count_accesses", address)  # library/memory.cpp
        self._access_counts = np.frombuffer(guest.view_memory(address, size_bytes), np.uint64)
        self._counted_accesses = 0
        self._last_check_time = self._last_progress_time = time.thread_time()

    def restart_timeout(self) -> None:
        self._last_progress_time = time.thread_time()

    def check_progress(self) -> None:
        now = time.thread_time()
        counted = int(np.minimum(self._access_counts, MAX_COUNTED_ACCESSES).sum())
        required = MIN_ACCESSES_PER_SECOND * (now - self._last_check_time)
        if counted - self._counted_accesses > required:
            self._last_progress_time = now
        self._counted_accesses, self._last_check_time = counted, now
        used_bytes = np.count_nonzero(self._access_counts) * PAGE_BYTES
        seconds = self._timeout_seconds
        if now - self._last_progress_time > seconds + used_bytes / BYTES_PER_EXTRA_SECOND:
            raise LimitExceeded(self._template, seconds=seconds, longer_seconds=10 * seconds)
