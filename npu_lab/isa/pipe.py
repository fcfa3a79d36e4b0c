"""The TPipe owns a core's local memories, and allocates them to queues and to plain buffers.

Vector operands are 32-byte aligned, so every buffer occupies whole blocks. Nothing is freed until
the pipe is reset, so one bump pointer per memory is sufficient.

The memory map also holds the tensors at static addresses. A board checks neither the total size nor
overlaps with those. Both are checked here.
"""

from collections import Counter
from typing import TypeVar

from npu_lab.isa.core import Core
from npu_lab.isa.enums import PipeID, TPosition
from npu_lab.isa.launch import check_range
from npu_lab.isa.operands import check_access
from npu_lab.isa.queues import NO_BUFFERS, Queue
from npu_lab.isa.registers import check_registers_at_exit, init_soc_state
from npu_lab.isa.sync import check_flags_at_exit, pipe_barrier
from npu_lab.isa.tensors import USE_AFTER_RESET, BufferAllocation, ReleaseRecord, UbTensor
from npu_lab.machine.constants import BLOCK_BYTES, MAX_BUFFERS, round_up
from npu_lab.machine.dtypes import INT32_MAX, DataType
from npu_lab.machine.findings import FindingTemplate
from npu_lab.machine.memory import Buffer
from npu_lab.machine.source_location import SourceLocation
from npu_lab.machine.trace import FLAG_COUNT, Reset
from npu_lab.text.i18n import N_
from npu_lab.text.units import format_size_pair

UB_OVERFLOW = FindingTemplate(
    "ub-overflow",
    N_("the buffers need at least {needed} of {memory}, and a core has {capacity}"),
    (
        N_(
            "`{name}` asks for {count} x {size:,} bytes with {free:,} left, and ends {excess:,} "
            "bytes too far"
        ),
    ),
    N_(
        "Every buffer of every queue is in {memory} at once. The build does not add them up: a "
        "board stops with an address error when an instruction reaches the end."
    ),
    N_("use a smaller tile or fewer buffers. What must fit is the sum of all the buffers."),
)
STATIC_OVERLAPS_PIPE = FindingTemplate(
    "overlap",
    N_("`{first}` and `{second}` share bytes of {memory}"),
    (N_("`{first}` is placed here"), N_("`{second}` is placed on top of it")),
    N_("A static tensor reserves nothing, so a TPipe hands out the same bytes again."),
    N_("take every buffer from the TPipe, with a TBuf for scratch, or place them all by hand."),
)
SECOND_ALLOCATOR = FindingTemplate(
    "bad-parameter",
    N_("a kernel may have only one {name}"),
    (N_("this is the second"),),
    N_("Each one hands out UB from address 0, so their buffers would lie on top of each other."),
    N_("create it once, at the top of the kernel, and pass it on."),
    lesson="01_exp_tiles",
)

View = TypeVar("View", bound=UbTensor)

TOO_MANY_BUFFERS = FindingTemplate(
    "bad-parameter",
    N_("the kernel asks for {count} buffers, and a TPipe has room for {maximum}"),
    (),
    N_("The TPipe keeps every buffer of every queue and TBuf in a table of fixed size."),
    N_(
        "use two buffers for each queue, and cut one large TBuf into parts with "
        "{say.get_with_offset}."
    ),
    lesson="01_exp_tiles",
)


def map_buffers(core: Core, requested: list[Buffer]) -> list[Buffer]:
    """Add contiguous buffers to the memory map. One that overflows is kept for the plots."""
    buffers = [core.launch.buffers.setdefault(buffer, buffer) for buffer in requested]
    first, last = buffers[0], buffers[-1]
    if last in core.mapped_buffers or not last.size_bytes:  # a loop may add it again
        return buffers
    core.mapped_buffers.update(buffers)
    core.trace.buffers += buffers
    _check_capacity(core, buffers)
    for other in core.trace.buffers if core.pipe else ():
        overlaps = other.start < last.stop and first.start < other.stop
        if overlaps and other.is_static != last.is_static:
            names = {"first": other.name, "second": last.name, "memory": last.memory}
            core.report_finding(STATIC_OVERLAPS_PIPE, other.site, last.site, **names)
    return buffers


def _check_capacity(core: Core, buffers: list[Buffer]) -> None:
    last = buffers[-1]
    addresses = core.spec.address_ranges[last.memory]
    if last.stop > addresses.stop:
        required, capacity = format_size_pair(last.stop - addresses.start, len(addresses))
        core.raise_finding(
            UB_OVERFLOW,
            last.site,
            name=last.name,
            memory=last.memory,
            needed=required,
            capacity=capacity,
            excess=last.stop - addresses.stop,
            count=len(buffers),
            size=last.size_bytes,
            free=max(0, addresses.stop - buffers[0].start),
        )


def allocate_static(
    core: Core, site: SourceLocation, dtype: DataType, position: TPosition, address: int, count: int
) -> BufferAllocation:
    """Allocate a static tensor of `count` elements at the byte offset `address`."""
    memory = core.spec.find_memory(position.name).name
    start = core.spec.address_ranges[memory].start + check_range(
        core, site, "addr", address, INT32_MAX
    )
    size_bytes = check_range(core, site, "tile_size", count, INT32_MAX) * dtype.size
    name = site.get_target_name("tensor")
    buffer = Buffer(site, name, memory, start, size_bytes, position.name, is_static=True)
    return BufferAllocation(map_buffers(core, [buffer])[0])


class Allocator:
    """A bump allocator for static tensors. Unlike a TPipe it does not round up to 32 bytes."""

    def __init__(self, core: Core, site: SourceLocation) -> None:
        if core.has_allocator:
            core.report_finding(SECOND_ALLOCATOR, site, name="LocalMemAllocator")
        core.has_allocator, self.used_bytes = True, 0

    def allocate_tensor(
        self, core: Core, site: SourceLocation, dtype: DataType, position: TPosition, count: int
    ) -> BufferAllocation:
        allocation = allocate_static(core, site, dtype, position, self.used_bytes, count)
        self.used_bytes += allocation.buffer.size_bytes
        return allocation


class ScratchBuffer:
    """A TBuf: a single buffer that has no flags and is never freed."""

    def __init__(self, position: TPosition) -> None:
        self.position = position
        self.allocation: BufferAllocation | None = None

    def get_tensor(
        self,
        core: Core,
        site: SourceLocation,
        tensor_class: type[View],
        dtype: DataType,
        count: int | None = None,
        offset_bytes: int | None = None,
    ) -> View:
        """Return a `tensor_class` view of `count` elements (default: all) from `offset_bytes`."""
        if self.allocation is None:
            core.raise_finding(NO_BUFFERS, site, name=site.get_receiver_name("TBuf"))
        buffer = self.allocation.buffer
        start = buffer.start + check_range(core, site, "buf_offset", offset_bytes or 0, INT32_MAX)
        remainder = tensor_class.from_range(self.allocation, dtype, start, buffer.stop, start)
        if count is None:
            return remainder
        span = range(start, start + check_range(core, site, "size", count, INT32_MAX) * dtype.size)
        if span.stop > buffer.stop or start % BLOCK_BYTES:
            check_access(core, site, (-1, "TBuf"), remainder, span, BLOCK_BYTES)
        stop = min(start + round_up(len(span)), buffer.stop)
        return tensor_class.from_range(self.allocation, dtype, start, stop, start)


class Pipe:
    def __init__(self, core: Core, site: SourceLocation) -> None:
        if isinstance(core.pipe, Pipe) and not core.pipe.is_destroyed:
            core.raise_finding(SECOND_ALLOCATOR, site, name="TPipe")
        core.pipe = self
        self.queues: list[Queue] = []
        self._scratch_allocations: list[BufferAllocation] = []
        self.used_bytes = Counter[str]()  # by memory
        self.init(core, site)

    def init(self, core: Core, site: SourceLocation) -> None:
        init_soc_state(core)
        self.is_destroyed = False
        self._release_buffers(core, site)

    def init_queue(
        self, core: Core, site: SourceLocation, queue: Queue, name: str, count: int, size_bytes: int
    ) -> None:
        """Allocate `count` buffers of `size_bytes` to `queue`, whose variable name is `name`."""
        count = check_range(core, site, "num", count, MAX_BUFFERS, minimum=1)
        size_bytes = check_range(core, site, "len", size_bytes, INT32_MAX, minimum=1)
        buffers = self._allocate_buffers(core, site, queue, name, count, size_bytes)
        queue.release_buffers(core)
        queue.assign_buffers(core, buffers)
        self.queues.append(queue)

    def init_scratch(
        self, core: Core, site: SourceLocation, scratch: ScratchBuffer, name: str, size_bytes: int
    ) -> None:
        size_bytes = check_range(core, site, "num", size_bytes, INT32_MAX, minimum=1)
        scratch.allocation = BufferAllocation(
            self._allocate_buffers(core, site, scratch, name, 1, size_bytes)[0]
        )
        self._scratch_allocations.append(scratch.allocation)

    def reset(self, core: Core, site: SourceLocation) -> None:
        """Release every buffer and restart allocation at address 0. This is not a barrier."""
        for queue in self.queues:
            queue.await_free_flags(core, site)
        self._release_buffers(core, site)

    def destroy(self, core: Core, site: SourceLocation) -> None:
        self.reset(core, site)
        pipe_barrier(core, site, PipeID.PIPE_ALL)
        self.is_destroyed = True

    def _allocate_buffers(
        self,
        core: Core,
        site: SourceLocation,
        owner: Queue | ScratchBuffer,
        name: str,
        count: int,
        size: int,
    ) -> list[Buffer]:
        self._buffer_count += count
        if self._buffer_count > MAX_BUFFERS:
            core.raise_finding(
                TOO_MANY_BUFFERS, site, count=self._buffer_count, maximum=MAX_BUFFERS
            )
        self._name_counts[name] += 1  # a helper or a loop may give several owners one name
        if self._name_counts[name] > 1:
            name = f"{name} ({self._name_counts[name]})"
        position, in_queue = owner.position.name, isinstance(owner, Queue)
        memory = core.spec.find_memory(position)
        size = round_up(size, memory.alignment_bytes)
        first = core.spec.address_ranges[memory.name].start + self.used_bytes[memory.name]
        starts = range(first, first + count * size, size)
        self.used_bytes[memory.name] += count * size
        buffers = [
            Buffer(site, name, memory.name, start, size, position, slot, count, in_queue)
            for slot, start in enumerate(starts)
        ]
        return map_buffers(core, buffers)

    def _release_buffers(self, core: Core, site: SourceLocation) -> None:
        for queue in self.queues:
            queue.release_buffers(core)
        for allocation in self._scratch_allocations:
            allocation.release = ReleaseRecord(site, USE_AFTER_RESET)
        if self.used_bytes:
            starts = {name: span.start for name, span in core.spec.address_ranges.items()}
            spans = ((starts[name], starts[name] + size) for name, size in self.used_bytes.items())
            core.trace.resets.append(Reset(len(core.records), site, tuple(spans)))
        self.queues, self._scratch_allocations, self._name_counts = [], [], Counter[str]()
        self.used_bytes, self._buffer_count = Counter[str](), 0
        core.ids_in_use = [False] * FLAG_COUNT


def end_kernel(core: Core) -> None:
    """Report tensors that were never freed, flags that are still set, and modes still enabled."""
    for queue in core.pipe.queues if isinstance(core.pipe, Pipe) else ():
        queue.release_buffers(core)
    check_flags_at_exit(core)
    check_registers_at_exit(core)
