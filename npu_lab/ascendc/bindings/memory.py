"""The TPipe, its queues and buffers, and the tensors over them: ascendc/pipe.h and tensor.h."""

from npu_lab.ascendc.bindings.decoding import bind_function
from npu_lab.ascendc.block import DTYPES, Block, Handler
from npu_lab.isa import scalar_unit, sync
from npu_lab.isa.enums import HardEvent, TPosition
from npu_lab.isa.pipe import Allocator, Pipe, ScratchBuffer, allocate_static
from npu_lab.isa.queues import NO_BUFFERS, Queue, QueueRoute
from npu_lab.isa.tensors import SIZE_NOT_SET, UbTensor
from npu_lab.machine.source_location import SourceLocation


def _create_pipe(block: Block, site: SourceLocation) -> None:
    # The previous pipe's destructor is deferred to here, because it has no effect if the kernel
    # ends without creating another pipe.
    if block.pipe and block.pipe_end_site and not block.pipe.is_destroyed:
        block.pipe.destroy(block.core, block.pipe_end_site)
    block.pipe, block.pipe_end_site = Pipe(block.core, site), None


def _end_pipe(block: Block, site: SourceLocation) -> None:
    block.pipe_end_site = site


def _get_pipe(block: Block) -> Pipe:
    if block.pipe is None:
        block.core.raise_finding(NO_BUFFERS, block.site, name=block.site.get_receiver_name("TPipe"))
    return block.pipe


def _get_queue(block: Block, handle: int) -> Queue:
    if handle not in block.queues:
        block.core.raise_finding(NO_BUFFERS, block.site, name=block.site.get_receiver_name("TQue"))
    return block.queues[handle]


def _decode_route(block: Block, positions: tuple[int, ...]) -> QueueRoute:
    return block.decode_enum(TPosition, positions[0]), block.decode_enum(TPosition, positions[1])


def _init_buffer(
    block: Block, site: SourceLocation, handle: int, size_bytes: int, *fields: int
) -> None:
    """`fields` is a TBuf's position, or a queue's buffer count, two positions and depth."""
    argument = site.get_argument(0, "buffer")
    name = f"{argument.text}[]" if argument.is_sliced else argument.text
    if len(fields) == 1:
        scratch = block.scratches.setdefault(
            handle, ScratchBuffer(block.decode_enum(TPosition, fields[0]))
        )
        _get_pipe(block).init_scratch(block.core, site, scratch, name, size_bytes)
    else:
        queue = block.queues.setdefault(handle, Queue(_decode_route(block, fields[1:]), fields[3]))
        _get_pipe(block).init_queue(block.core, site, queue, name, fields[0], size_bytes)


def _alloc_tensor(block: Block, site: SourceLocation, queue: int, handle: int, dtype: int) -> None:
    allocation = _get_queue(block, queue).allocate_buffer(block.core, site)
    block.tensors[handle] = UbTensor.from_allocation(allocation, DTYPES[dtype])


def _enque_tensor(
    block: Block, site: SourceLocation, queue: int, tensor: UbTensor, *route: int
) -> None:
    _get_queue(block, queue).enque(
        block.core, site, tensor.allocation, _decode_route(block, route) if route else None
    )


def _deque_tensor(
    block: Block, site: SourceLocation, queue: int, handle: int, dtype: int, *route: int
) -> None:
    allocation = _get_queue(block, queue).deque(
        block.core, site, _decode_route(block, route) if route else None
    )
    block.tensors[handle] = UbTensor.from_allocation(allocation, DTYPES[dtype])


def _free_tensor(block: Block, site: SourceLocation, queue: int, tensor: UbTensor) -> None:
    _get_queue(block, queue).free_buffer(block.core, site, tensor.allocation)


def _get_scratch_tensor(
    block: Block, site: SourceLocation, buffer: int, handle: int, dtype: int, *extent: int
) -> None:
    # An uninitialized TBuf fails below.
    scratch = block.scratches.get(buffer) or ScratchBuffer(TPosition.VECCALC)
    block.tensors[handle] = scratch.get_tensor(block.core, site, UbTensor, DTYPES[dtype], *extent)


def _create_static_tensor(
    block: Block,
    site: SourceLocation,
    handle: int,
    dtype: int,
    position: int,
    address: int,
    count: int,
) -> None:
    tensor_position = block.decode_enum(TPosition, position)
    allocation = allocate_static(block.core, site, DTYPES[dtype], tensor_position, address, count)
    block.tensors[handle] = UbTensor.from_allocation(allocation, DTYPES[dtype])


def _create_allocator(block: Block, site: SourceLocation) -> None:
    # Checks that the allocator is unique. The header computes the addresses.
    Allocator(block.core, site)


def _set_size(
    block: Block, _site: SourceLocation, handle: int, tensor: UbTensor, size_bytes: int
) -> None:
    start, allocation = tensor.start, tensor.allocation
    stop = min(start + size_bytes, allocation.buffer.stop)
    block.tensors[handle] = UbTensor.from_range(allocation, tensor.dtype, start, stop, start)


def _report_unknown_size(block: Block, site: SourceLocation) -> None:
    block.core.report_finding(SIZE_NOT_SET, site, name=site.get_receiver_name("GlobalTensor"))


def _fetch_event_id(block: Block, site: SourceLocation, event: int) -> int:
    _get_pipe(block)
    return sync.fetch_event_id(block.core, site, block.decode_enum(HardEvent, event))


def _alloc_event_id(block: Block, site: SourceLocation, event: int) -> int:
    _get_pipe(block)
    return sync.alloc_event_id(block.core, site, block.decode_enum(HardEvent, event))


def _release_event_id(block: Block, site: SourceLocation, event: int, event_id: int) -> None:
    sync.release_event_id(block.core, site, block.decode_enum(HardEvent, event), event_id)


HANDLERS: dict[str, Handler] = {
    "TPipe": _create_pipe,
    "~TPipe": _end_pipe,
    "Init": lambda block, site: _get_pipe(block).init(block.core, site),
    "Reset": lambda block, site: _get_pipe(block).reset(block.core, site),
    "Destroy": lambda block, site: _get_pipe(block).destroy(block.core, site),
    "InitBuffer": _init_buffer,
    "FetchEventID": _fetch_event_id,
    "AllocEventID": _alloc_event_id,
    "ReleaseEventID": _release_event_id,
    "AllocTensor": _alloc_tensor,
    "EnQue": _enque_tensor,
    "DeQue": _deque_tensor,
    "FreeTensor": _free_tensor,
    "FreeAllEvent": lambda block, site, queue: _get_queue(block, queue).await_free_flags(
        block.core, site
    ),
    "GetTensorCountInQue": lambda block, site, queue: len(_get_queue(block, queue).enqueued),
    "HasIdleBuffer": lambda block, site, queue: int(None in _get_queue(block, queue).allocations),
    "Get": _get_scratch_tensor,
    "GetWithOffset": _get_scratch_tensor,
    "LocalTensor": _create_static_tensor,
    "LocalMemAllocator": _create_allocator,
    "SetSize": _set_size,
    "GetLength": lambda block, site, tensor: max(tensor.stop - tensor.start, 0),
    "GetSize.unknown": _report_unknown_size,
    "GetPhyAddr": bind_function(scalar_unit.take_address),
    "GetPosition": lambda block, site, tensor: TPosition[tensor.allocation.buffer.position].value,
    "SetUserTag": bind_function(scalar_unit.set_user_tag),
    "GetUserTag": bind_function(scalar_unit.get_user_tag),
}
