"""A launch is asynchronous: it is enqueued on a stream, and the host continues.

The emulator executes each task immediately, and keeps its accesses pending until the host waits for
it. A conflicting access by the host or another stream is a race.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

from npu_lab.ascendc import PROJECT_LESSON
from npu_lab.machine.findings import Finding, FindingTemplate
from npu_lab.machine.memory import Span, find_common_span
from npu_lab.machine.source_location import SourceLocation
from npu_lab.text.i18n import N_

Clock = dict[int, int]  # A vector clock: the number of completed tasks of each stream.

_NO_WAIT = N_(
    "A launch or an asynchronous copy is only enqueued on a stream, and the host "
    "continues. Neither aclrtMemcpy nor aclrtFree waits for it."
)
_WAIT = N_("call aclrtSynchronizeStream(stream) between the two lines.")
HOST_READ_RACE = FindingTemplate(
    "race",
    N_("the host may read `{name}` before it has been written"),
    (N_("this writes `{name}`, some time later"), N_("the host reads it, and has not waited")),
    _NO_WAIT,
    _WAIT,
    lesson=PROJECT_LESSON,
)
HOST_WRITE_RACE = FindingTemplate(
    "race",
    N_("the host may overwrite or free `{name}` while it is still in use"),
    (N_("this uses `{name}`, some time later"), N_("the host changes it, and has not waited")),
    _NO_WAIT,
    _WAIT,
    lesson=PROJECT_LESSON,
)
STREAM_RACE = FindingTemplate(
    "race",
    N_("two streams use `{name}` at once, and one of them writes it"),
    (N_("this is on one stream"), N_("this is on another, and nothing makes it wait")),
    N_("Each stream runs its tasks in order, but different streams run concurrently."),
    N_("put both on one stream, or join them with aclrtRecordEvent and aclrtStreamWaitEvent."),
    lesson=PROJECT_LESSON,
)


@dataclass(frozen=True)
class MemoryAccess:
    """The address ranges that one call reads or writes."""

    name: str
    spans: tuple[Span, ...]
    is_write: bool
    site: SourceLocation
    is_atomic: bool = False
    # Some CANN releases complete a copy to pageable memory before the call returns.
    may_be_synchronous: bool = False

    def conflicts_with(self, other: "MemoryAccess") -> bool:
        has_write = (self.is_write or other.is_write) and not (self.is_atomic and other.is_atomic)
        return has_write and find_common_span(self.spans, other.spans) is not None


@dataclass
class Streams:
    clocks: dict[int, Clock] = field(default_factory=lambda: {0: {}})  # 0 is the default stream.
    host_clock: Clock = field(default_factory=dict)
    # the latest task with this access
    pending: dict[tuple[int, MemoryAccess], int] = field(default_factory=dict)

    def enqueue_task(self, stream: int, accesses: list[MemoryAccess]) -> list[Finding]:
        """Add a task with `accesses` to `stream`, and return its races with other streams."""
        clock = self.clocks[stream]
        merge_clock(clock, self.host_clock)
        clock[stream] = clock.get(stream, 0) + 1
        findings = [
            STREAM_RACE.create_finding(earlier.site, access.site, name=earlier.name)
            for access in accesses
            for earlier in self._find_conflicts(access, clock)
        ]
        self.pending |= {(stream, access): clock[stream] for access in accesses}
        return findings

    def check_host_access(self, access: MemoryAccess) -> list[Finding]:
        """Return the races between the host's `access` and the pending tasks."""
        findings = []
        for earlier in self._find_conflicts(access, self.host_clock):
            template = HOST_WRITE_RACE if access.is_write else HOST_READ_RACE
            findings.append(template.create_finding(earlier.site, access.site, name=earlier.name))
            findings[-1].is_warning = earlier.may_be_synchronous
        return findings

    def wait_for_clock(self, clock: Clock) -> None:
        """Synchronize the host with `clock`, and discard the accesses of completed tasks."""
        merge_clock(self.host_clock, clock)
        tasks = self.pending.items()
        self.pending = {key: task for key, task in tasks if task > self.host_clock.get(key[0], 0)}

    def _find_conflicts(self, access: MemoryAccess, clock: Clock) -> Iterator[MemoryAccess]:
        for (stream, earlier), task in self.pending.items():
            if task > clock.get(stream, 0) and earlier.conflicts_with(access):
                yield earlier


def merge_clock(clock: Clock, other: Clock) -> None:
    for stream, tasks in other.items():
        clock[stream] = max(clock.get(stream, 0), tasks)
