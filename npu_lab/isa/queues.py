"""Queues pass buffers from one pipe to the next. They consist only of bookkeeping and flags.

`enque` sets a flag that `deque` waits for: the data is ready. `free_tensor` sets a flag that the
buffer's next `alloc_tensor` waits for: the old data is no longer needed. The bookkeeping runs on
the scalar pipe and never waits.
"""

from collections import deque

from npu_lab.isa.core import Core
from npu_lab.isa.enums import TPosition
from npu_lab.isa.sync import issue_bookkeeping, issue_set, issue_wait, reserve_flag
from npu_lab.isa.tensors import USE_AFTER_FREE, BufferAllocation, ReleaseRecord
from npu_lab.machine.constants import EVENT_IDS
from npu_lab.machine.findings import FindingTemplate
from npu_lab.machine.memory import Buffer
from npu_lab.machine.source_location import SourceLocation
from npu_lab.machine.spec import PipeRole
from npu_lab.text.i18n import N_

QueueRoute = tuple[TPosition, TPosition]  # the source and destination of a buffer's data

NO_BUFFERS = FindingTemplate(
    "queue-misuse",
    N_("`{name}` has no memory yet"),
    (),
    N_("A queue or a TBuf is only a name until the TPipe gives it a part of UB."),
    N_(
        "create {say.new_pipe}, then call pipe.{say.init_buffer}(queue, buffers, size_in_bytes) or "
        "pipe.{say.init_buffer}(buf, size_in_bytes)."
    ),
    lesson="01_exp_tiles",
)
NO_FREE_BUFFER = FindingTemplate(
    "deadlock",
    N_("{say.alloc_tensor} waits for ever: every buffer of `{queue}` is taken"),
    (N_("needs a free buffer"), N_("the queue has {count}, and none has been given back")),
    N_(
        "Only this core could free one, and it is stuck here. A board spins until the task times "
        "out."
    ),
    N_(
        "call {queue}.{say.free_tensor}(tensor) after the last use of each tile, or give the queue "
        "more buffers."
    ),
)
QUEUE_FULL = FindingTemplate(
    "queue-misuse",
    N_("{say.enque} on `{queue}`, which is full at depth {depth}"),
    (N_("this tensor is still waiting"), N_("there is no room for this one")),
    N_(
        "The depth is how many tensors may sit between {say.enque} and {say.deque}. On a board the "
        "new entry replaces an old one."
    ),
    N_(
        "{say.deque} before the next {say.enque}, or raise the depth in {say.new_queue}. The "
        "number of buffers is a separate matter."
    ),
)
QUEUE_EMPTY = FindingTemplate(
    "queue-misuse",
    N_("{say.deque} on `{queue}`, which is empty"),
    (N_("nothing has been enqueued for this call"), N_("the last tensor was taken out here")),
    N_(
        "{say.deque} does not wait for an {say.enque}. A board hands back a stale buffer, loses "
        "count, and may hang on a later tile."
    ),
    N_(
        "call {say.deque} once for each {say.enque}. To use a tensor twice, keep the variable and "
        "free it after the last use."
    ),
)
STILL_QUEUED = FindingTemplate(
    "queue-misuse",
    N_("{call} on `{name}`, which is still in `{queue}`"),
    (N_("`{name}` goes into the queue"), N_("and has not been taken out")),
    N_(
        "{say.enque} sets a flag that only {say.deque} clears. On a board the queue and its flags "
        "fall out of step."
    ),
    N_(
        "call {queue}.{say.deque_any_dtype} first. The order is {say.alloc_tensor}, {say.enque}, "
        "{say.deque}, {say.free_tensor}."
    ),
)
WRONG_QUEUE = FindingTemplate(
    "queue-misuse",
    N_("`{name}` does not belong to `{queue}`"),
    (N_("it comes from `{owner}`"), N_("and is given to `{queue}`")),
    N_(
        "A board does not check whose buffer it is. It signals the wrong pipe, and the owner's "
        "next {say.alloc_tensor} waits for ever."
    ),
    N_(
        "{say.enque} and free a tensor only on the queue that it was allocated from. For a result, "
        "allocate a tensor from the output queue."
    ),
)
NEVER_FREED = FindingTemplate(
    "leak",
    N_("`{name}` is never given back to `{queue}`"),
    (N_("allocated here, and still taken at the end"),),
    N_(
        "This launch may be right, but the buffer is lost: one more {say.alloc_tensor} from that "
        "queue could hang a board."
    ),
    N_("call {queue}.{say.free_tensor}(...) after its last use."),
)


def get_queue_route(position: TPosition) -> QueueRoute:
    """Return the route of a queue at `position`: from GM for VECIN, and to GM for VECOUT."""
    if position is TPosition.VECIN:
        return TPosition.GM, position
    return position, TPosition.GM if position is TPosition.VECOUT else position


def _find_first_flags(core: Core, route: QueueRoute) -> tuple[int, int]:
    """Return the first "ready" flag of `route`, and the first "free" flag, which is its reverse."""
    source, destination = route
    position = destination if source is TPosition.GM else source
    positions = {spec.role: spec for spec in core.spec.find_memory(position.name).positions}
    if source is TPosition.GM:
        first = last = positions[PipeRole.LOAD]
    elif destination is TPosition.GM:
        first = last = positions[PipeRole.STORE]
    else:  # directly from the load pipe to the store pipe
        first, last = positions[PipeRole.LOAD], positions[PipeRole.STORE]
    producer, consumer = first.producer, last.consumer
    return core.first_flags[f"{producer}_{consumer}"], core.first_flags[f"{consumer}_{producer}"]


class Queue:
    """A TQue. `depth` limits the tensors between enque and deque, and is not the buffer count."""

    def __init__(self, route: QueueRoute, depth: int) -> None:
        self.position = route[1] if route[0] is TPosition.GM else route[0]
        self.route, self.depth = route, depth
        self._reset_state([])

    def assign_buffers(self, core: Core, buffers: list[Buffer]) -> None:
        """Assign `buffers` to the queue, and look up its flags on `core`."""
        self._first_ready_flag, self._first_free_flag = _find_first_flags(core, self.route)
        self._reset_state(buffers)

    def _reset_state(self, buffers: list[Buffer]) -> None:
        self.buffers = buffers
        # For each buffer, or None while it is free.
        self.allocations: list[BufferAllocation | None] = [None] * len(buffers)
        # Each enqueued allocation, with the site of its enque and its flag.
        self.enqueued: deque[tuple[BufferAllocation, SourceLocation, int]] = deque()
        self._free_flags: list[int | None] = [None] * len(buffers)  # set, and not yet waited for
        self._last_dequeued: tuple[BufferAllocation, SourceLocation] | None = None
        self._cursor = 0

    def allocate_buffer(self, core: Core, site: SourceLocation) -> BufferAllocation:
        """Allocate the next free buffer. Its contents are uninitialized."""
        slot = self._cursor
        if not self.buffers or self.allocations[slot]:
            slot = self._find_free_slot(core, site)
        self._cursor = (slot + 1) % len(self.buffers)
        buffer, flag = self.buffers[slot], self._free_flags[slot]
        allocation = self.allocations[slot] = BufferAllocation(buffer, self, site)
        uninitialized = ((buffer.start, buffer.start + buffer.size_bytes),)
        if flag is None:
            issue_bookkeeping(core, site, "queue", uninitialized)
        else:
            self._free_flags[slot], core.ids_in_use[flag] = None, False
            issue_wait(core, site, flag, "queue", uninitialized)
        return allocation

    def enque(
        self,
        core: Core,
        site: SourceLocation,
        allocation: BufferAllocation,
        route: QueueRoute | None = None,
    ) -> None:
        """Enqueue `allocation`, and set the flag that marks it ready after the producer's work."""
        if not self._check_allocated(core, site, allocation):
            return
        if len(self.enqueued) >= (self.depth or len(self.buffers)):
            earlier = self.enqueued[-1][1]
            core.report_finding(
                QUEUE_FULL, earlier, site, queue=self._get_name(site), depth=self.depth
            )
        flag = reserve_flag(
            core, site, _find_first_flags(core, route)[0] if route else self._first_ready_flag
        )
        issue_set(core, site, flag, "queue")
        allocation.queued = site, flag
        self.enqueued.append((allocation, site, flag))

    def deque(
        self, core: Core, site: SourceLocation, route: QueueRoute | None = None
    ) -> BufferAllocation:
        """Dequeue the oldest buffer, and make the consumer pipe wait until it is ready."""
        if not self.enqueued:
            return self._get_stale_allocation(core, site)
        allocation, _enque, flag = self.enqueued.popleft()
        allocation.queued, core.ids_in_use[flag] = None, False
        first = _find_first_flags(core, route)[0] if route else self._first_ready_flag
        issue_wait(core, site, first + flag % EVENT_IDS, "queue")
        self._last_dequeued = allocation, site
        return allocation

    def free_buffer(self, core: Core, site: SourceLocation, allocation: BufferAllocation) -> None:
        """Free `allocation`. Its buffer is reusable once the consumer's earlier work finishes."""
        if self._check_allocated(core, site, allocation):
            slot, flag = allocation.buffer.slot, reserve_flag(core, site, self._first_free_flag)
            issue_set(core, site, flag, "queue")
            allocation.release = ReleaseRecord(site, USE_AFTER_FREE)
            self.allocations[slot], self._free_flags[slot] = None, flag

    def await_free_flags(self, core: Core, site: SourceLocation) -> None:
        """Wait for the pending "free" flags, which releases their ids."""
        for slot, flag in enumerate(self._free_flags):
            if flag is not None:
                self._free_flags[slot], core.ids_in_use[flag] = None, False
                issue_wait(core, site, flag, "flag")

    def release_buffers(self, core: Core) -> None:
        """Release the queue's buffers and flags, and report each allocated buffer as a leak."""
        for flag in self._free_flags:
            if flag is not None:
                core.flags[flag] = None
        for allocation in filter(None, self.allocations):
            name = allocation.allocation_site.get_target_name("tensor")
            core.report_finding(
                NEVER_FREED, allocation.allocation_site, name=name, queue=allocation.buffer.name
            )
            if allocation.queued:
                core.flags[allocation.queued[1]] = None
        self._reset_state([])

    def _get_name(self, site: SourceLocation) -> str:
        return site.get_receiver_name(self.buffers[0].name if self.buffers else "queue")

    def _find_free_slot(self, core: Core, site: SourceLocation) -> int:
        count = len(self.buffers)
        if not count:
            core.raise_finding(NO_BUFFERS, site, name=self._get_name(site))
        for slot in range(self._cursor, self._cursor + count):
            if not self.allocations[slot % count]:
                return slot % count
        core.raise_finding(
            NO_FREE_BUFFER, site, self.buffers[0].site, queue=self._get_name(site), count=count
        )

    def _get_stale_allocation(self, core: Core, site: SourceLocation) -> BufferAllocation:
        """Report a deque on an empty queue, and return the previous buffer, as a board does."""
        if not self.buffers:
            core.raise_finding(NO_BUFFERS, site, name=self._get_name(site))
        if self._last_dequeued is None:
            core.raise_finding(QUEUE_EMPTY, site, queue=self._get_name(site))
        allocation, last = self._last_dequeued
        core.report_finding(QUEUE_EMPTY, site, last, queue=self._get_name(site))
        return allocation

    def _check_allocated(
        self, core: Core, site: SourceLocation, allocation: BufferAllocation
    ) -> bool:
        """Return whether this queue holds `allocation` and it is not enqueued; report it if not."""
        if allocation in self.allocations and not allocation.queued:
            return True
        message_arguments = {
            "call": site.call,
            "name": site.get_argument_name(0, "tensor"),
            "queue": self._get_name(site),
        }
        if allocation.queue is self and allocation.release:
            allocation.release.report_use(core, site, (0, "tensor"))
        elif allocation.queue is self and allocation.queued:
            core.report_finding(STILL_QUEUED, allocation.queued[0], site, **message_arguments)
        else:
            core.raise_finding(
                WRONG_QUEUE,
                allocation.allocation_site,
                site,
                owner=allocation.buffer.name,
                **message_arguments,
            )
        return False
