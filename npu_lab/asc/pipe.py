"""pyasc's allocators of UB: TPipe with its queues and TBufs, LocalMemAllocator and LocalTensorAuto.

How queues order the pipes is in `isa/queues.py`.
"""

import math
import sys
from collections.abc import Sequence
from typing import Self, cast

from npu_lab.asc.arguments import Int, require_element_dtype, require_enum, require_int
from npu_lab.asc.context import get_current_core, reject_argument, reject_overload, warn_nonportable
from npu_lab.asc.inserted_sync import CopySites, install_inserted_sync
from npu_lab.asc.scalar import Scalar
from npu_lab.asc.source import get_buffer_name, get_call_site, get_frame_site, get_unrolled_call_key
from npu_lab.asc.tensor import LocalTensor
from npu_lab.isa import pipe, sync
from npu_lab.isa.core import Core
from npu_lab.isa.enums import HardEvent, Hardware, TPosition
from npu_lab.isa.launch import check_range
from npu_lab.isa.pipe import Pipe, ScratchBuffer
from npu_lab.isa.queues import NO_BUFFERS, Queue, QueueRoute, get_queue_route
from npu_lab.isa.tensors import BufferAllocation
from npu_lab.machine.constants import MAX_BUFFERS
from npu_lab.machine.dtypes import INT32_MAX, DataType, int1, int8, int32, uint32
from npu_lab.machine.source_location import SourceLocation


class TQueBind:
    """A queue. `depth` limits the tensors between enque and deque; it is not the buffer count."""

    def __init__(
        self,
        src: TPosition = TPosition.VECIN,
        dst: TPosition = TPosition.VECIN,
        depth: Int | None = 0,
        mask: int = 0,
    ) -> None:
        call = type(self).__name__
        route, slot_count = _read_route(call, src, dst), require_int(call, "depth", depth)
        self.queue = Queue(
            route,
            check_range(get_current_core(), get_call_site(call), "depth", slot_count, MAX_BUFFERS),
        )

    def __repr__(self) -> str:
        return type(self).__name__

    def to_ir(self) -> "TQueBind":
        """Return this queue, for `TQue(handle=queue.to_ir())`: pyasc's only use of a TQueBind."""
        return self

    def alloc_tensor(
        self, dtype: DataType | LocalTensor | None = None, tensor: LocalTensor | None = None
    ) -> LocalTensor:
        """Allocate the next free buffer, uninitialized. Ascend C: AllocTensor."""
        allocation = self.queue.allocate_buffer(
            get_current_core(), get_frame_site(sys._getframe(1), "alloc_tensor")
        )
        return _wrap_allocation("alloc_tensor", allocation, tensor or dtype)

    def enque(
        self,
        tensor: LocalTensor,
        src_user_pos: TPosition | None = None,
        dst_user_pos: TPosition | None = None,
    ) -> None:
        """Enqueue `tensor`, which is ready once the producer's work is done. Ascend C: EnQue."""
        if type(tensor) is not LocalTensor:
            reject_argument("enque", "tensor", tensor, "asc.LocalTensor")
        route = None if src_user_pos is None else _read_route("enque", src_user_pos, dst_user_pos)
        self.queue.enque(
            get_current_core(), get_frame_site(sys._getframe(1), "enque"), tensor.allocation, route
        )

    def deque(
        self,
        dtype: DataType | LocalTensor | None = None,
        src_user_pos: TPosition | None = None,
        dst_user_pos: TPosition | None = None,
        tensor: LocalTensor | None = None,
    ) -> LocalTensor:
        """Dequeue the oldest tensor; the consumer waits until it is ready. Ascend C: DeQue."""
        route = None if src_user_pos is None else _read_route("deque", src_user_pos, dst_user_pos)
        allocation = self.queue.deque(
            get_current_core(), get_frame_site(sys._getframe(1), "deque"), route
        )
        return _wrap_allocation("deque", allocation, tensor or dtype)

    def free_tensor(self, tensor: LocalTensor) -> None:
        """Release the buffer once the work issued so far is done. Ascend C: FreeTensor."""
        if type(tensor) is not LocalTensor:
            reject_argument("free_tensor", "tensor", tensor, "asc.LocalTensor")
        self.queue.free_buffer(
            get_current_core(), get_frame_site(sys._getframe(1), "free_tensor"), tensor.allocation
        )

    def free_all_event(self) -> None:
        """Wait for the pending "free" flags, and so release their ids."""
        warn_nonportable("free_all_event", "free_all_event()", "pipe.reset()")
        self.queue.await_free_flags(get_current_core(), get_call_site("free_all_event"))

    def has_idle_buffer(self) -> Scalar:
        return Scalar(None in self.queue.allocations, int1)

    def has_tensor_in_que(self) -> Scalar:
        return Scalar(bool(self.queue.enqueued), int1)

    def vacant_in_que(self) -> Scalar:
        return Scalar(len(self.queue.enqueued) < self.queue.depth, int1)

    def get_tensor_count_in_que(self) -> Scalar:
        return Scalar(len(self.queue.enqueued), int32)


class TQue(TQueBind):
    """A VECIN queue goes from MTE2 to the vector unit, a VECOUT queue from there to MTE3."""

    def __new__(cls, *args: object, handle: TQueBind | None = None, **kwargs: object) -> Self:
        return cast(Self, handle) or super().__new__(cls)  # an alias of `handle`

    def __init__(
        self,
        pos: TPosition = TPosition.VECIN,
        depth: Int | None = None,
        mask: int = 0,
        handle: TQueBind | None = None,
    ) -> None:
        if not handle:
            super().__init__(*get_queue_route(pos), depth)


def _read_route(call: str, src: object, dst: object) -> QueueRoute:
    return require_enum(call, "pos", src, TPosition), require_enum(call, "pos", dst, TPosition)


def _wrap_allocation(
    call: str, allocation: BufferAllocation, target: DataType | LocalTensor | None
) -> LocalTensor:
    """Return a tensor over `allocation`. A tensor as `target` (depth 0) is rebound instead."""
    if type(target) is not LocalTensor:
        return LocalTensor.from_allocation(allocation, require_element_dtype(call, target))
    target.rebind_view(LocalTensor.from_allocation(allocation, target.dtype))
    return cast(LocalTensor, None)


class TBuf:
    """A scratch buffer in UB. It has no flags, and is never freed."""

    def __init__(self, pos: TPosition = TPosition.VECCALC) -> None:
        self.scratch = ScratchBuffer(require_enum("TBuf", "pos", pos, TPosition))

    def __repr__(self) -> str:
        return "TBuf"

    def get(self, dtype: DataType, len: Int | None = None) -> LocalTensor:
        """Return the entire buffer, or its first `len` elements. Ascend C: Get."""
        return self._create_view("get", dtype, len, 0)

    def get_with_offset(self, size: Int, buf_offset: Int, dtype: DataType) -> LocalTensor:
        """Return `size` elements, starting at byte `buf_offset`. Ascend C: GetWithOffset."""
        return self._create_view("get_with_offset", dtype, size, buf_offset)

    def _create_view(
        self, call: str, dtype: DataType, size: Int | None, offset: Int
    ) -> LocalTensor:
        site, dtype = get_frame_site(sys._getframe(2), call), require_element_dtype(call, dtype)
        count = None if size is None else require_int(call, "size", size)
        offset_bytes = require_int(call, "buf_offset", offset)
        return self.scratch.get_tensor(
            get_current_core(), site, LocalTensor, dtype, count, offset_bytes
        )


class _UnclaimedPipe(Pipe):
    """The pipe that pyasc creates for automatic tensors. A later `asc.TPipe()` reuses it."""

    is_claimed = False


def _get_or_create_pipe(core: Core, site: SourceLocation) -> Pipe:
    return core.pipe if isinstance(core.pipe, Pipe) else _UnclaimedPipe(core, site)


class TPipe:
    def __init__(self) -> None:
        core = get_current_core()
        if isinstance(core.pipe, _UnclaimedPipe) and not core.pipe.is_claimed:
            self._pipe: Pipe = core.pipe
            core.pipe.is_claimed = True
        else:
            self._pipe = Pipe(core, get_call_site("TPipe"))

    def init(self) -> None:
        self._pipe.init(get_current_core(), get_call_site("init"))

    def init_buffer(
        self,
        que: TQueBind | TBuf | None = None,
        num: Int = 0,
        len: Int = 0,
        buf: TBuf | None = None,
    ) -> None:
        """A queue gets `num` buffers of `len` bytes, a TBuf `num` bytes. Ascend C: InitBuffer."""
        call, owner, frame = "init_buffer", que or buf, sys._getframe(1)
        if not isinstance(owner, TQueBind | TBuf):
            reject_argument(call, "que", owner, "asc.TQue, asc.TBuf")
        site = get_frame_site(frame, call)
        name = get_buffer_name(frame, site)
        num = require_int(call, "num", num)
        len = require_int(call, "len", len)
        if isinstance(owner, TQueBind):
            self._pipe.init_queue(get_current_core(), site, owner.queue, name, num, len)
        elif num and len:
            reject_overload(call, "init_buffer(buf, size_in_bytes)")
        else:
            self._pipe.init_scratch(get_current_core(), site, owner.scratch, name, num or len)

    def reset(self) -> None:
        """Discard every buffer and allocate from address 0 again. This is not a barrier."""
        self._pipe.reset(get_current_core(), get_call_site("reset"))

    def destroy(self) -> None:
        self._pipe.destroy(get_current_core(), get_call_site("destroy"))

    def fetch_event_id(self, event: HardEvent = HardEvent.V_S) -> Scalar:
        """Return the lowest event id that no queue uses. It is not reserved, so use it at once."""
        call = "fetch_event_id"
        site = get_frame_site(sys._getframe(1), call)
        event = require_enum(call, "event", event, HardEvent)
        return Scalar(sync.fetch_event_id(get_current_core(), site, event), int8)

    def alloc_event_id(self, event: HardEvent = HardEvent.V_S) -> Scalar:
        call = "alloc_event_id"
        event = require_enum(call, "event", event, HardEvent)
        return Scalar(sync.alloc_event_id(get_current_core(), get_call_site(call), event), int8)

    def release_event_id(self, id: Int, event: HardEvent = HardEvent.V_S) -> None:
        call = "release_event_id"
        event = require_enum(call, "event", event, HardEvent)
        sync.release_event_id(
            get_current_core(), get_call_site(call), event, require_int(call, "event_id", id)
        )


def get_tpipe_ptr() -> TPipe:
    core, pointer = get_current_core(), object.__new__(TPipe)
    if not core.pipe:
        core.raise_finding(NO_BUFFERS, get_call_site("get_tpipe_ptr"), name="get_tpipe_ptr()")
    pointer._pipe = cast(Pipe, core.pipe)
    return pointer


class LocalMemAllocator:
    """Allocates static tensors contiguously. Unlike a TPipe, it does not align to 32 bytes."""

    def __init__(self, hard: Hardware = Hardware.UB) -> None:
        self._allocator = pipe.Allocator(get_current_core(), get_call_site("LocalMemAllocator"))

    def alloc(self, pos: TPosition, data_type: DataType, tile_size: Int) -> LocalTensor:
        dtype = require_element_dtype("alloc", data_type)
        pos = require_enum("alloc", "pos", pos, TPosition)
        count = require_int("alloc", "tile_size", tile_size)
        allocation = self._allocator.allocate_tensor(
            get_current_core(), get_call_site("alloc"), dtype, pos, count
        )
        return LocalTensor.from_allocation(allocation, dtype)

    def get_cur_addr(self) -> Scalar:
        return Scalar(self._allocator.used_bytes, uint32)


class LocalTensorAuto(LocalTensor):
    """A LocalTensor whose buffer and flags pyasc manages. `shape` is a count or a tuple.

    pyasc inlines every helper and unrolls every compile-time loop, and then allocates one buffer
    per call site. So a runtime loop reuses one buffer, and there is no double buffering. The flags
    are in `inserted_sync.py`.
    """

    __slots__ = ()

    def __new__(cls, dtype: DataType, shape: Int | Sequence[Int]) -> "LocalTensorAuto":
        call, core = "LocalTensorAuto", get_current_core()
        site = get_call_site(call)
        dtype = require_element_dtype(call, dtype)
        inserter = install_inserted_sync(core)
        dimensions = shape if isinstance(shape, Sequence) else [shape]
        sizes = [
            check_range(core, site, "shape", require_int(call, "shape", n), INT32_MAX, 1)
            for n in dimensions
        ]
        size_bytes = math.prod(sizes) * dtype.size
        call_key = get_unrolled_call_key(sys._getframe(1)), size_bytes
        if (allocation := inserter.allocations.get(call_key)) and not allocation.release:
            inserter.reuse_buffer(site, allocation.buffer)
        else:
            scratch = ScratchBuffer(TPosition.VECCALC)
            _get_or_create_pipe(core, site).init_scratch(
                core, site, scratch, site.get_target_name("tensor"), size_bytes
            )
            allocation = inserter.allocations[call_key] = cast(BufferAllocation, scratch.allocation)
            inserter.copy_sites[allocation.buffer] = CopySites()
        return cast(LocalTensorAuto, LocalTensor.from_allocation(allocation, dtype))
