"""Tensors are views: an address, a length and a dtype.

A board has no bounds checks: UB buffers are unprotected, and in GM a kernel has only an address. A
    front end may subclass these classes to add its language's methods.
"""

from typing import NamedTuple, Self

from npu_lab.isa.launch import FindingReporter
from npu_lab.machine.dtypes import DataType
from npu_lab.machine.findings import FindingTemplate
from npu_lab.machine.memory import Address, Buffer, GmArray
from npu_lab.machine.source_location import Argument, SourceLocation
from npu_lab.text.i18n import N_

USE_AFTER_FREE = FindingTemplate(
    "queue-misuse",
    N_("{call} uses `{name}` after it was freed"),
    (N_("the buffer is given back here"), N_("and used here")),
    N_(
        "Once a buffer is freed, the next tile may fill it at any moment. A second free sets a "
        "flag that nobody waits for."
    ),
    N_("free each tensor once, after the last instruction that uses it."),
)
USE_AFTER_RESET = FindingTemplate(
    "queue-misuse",
    N_("{call} uses `{name}` after the TPipe took its buffer back"),
    (N_("every buffer ends here"), N_("and this one is used here")),
    N_("The TPipe starts again at address 0, so the next buffer lies on top of this one."),
    N_("finish with the tensor first, or take a new one after {say.init_buffer}."),
    lesson="01_exp_tiles",
    is_warning=True,
)
UNBOUND_TENSOR = FindingTemplate(
    "bad-parameter",
    N_("a GlobalTensor is used before it points at anything"),
    (),
    N_("A new GlobalTensor has no address. A board would stop with an address error."),
    N_("call {say.set_global_buffer}(x) on it first, with an array argument of the kernel."),
)
SIZE_NOT_SET = FindingTemplate(
    "bad-parameter",
    N_("`{name}` was never given a size"),
    (N_("asks for the size"),),
    N_(
        "A kernel gets only an address, so a GlobalTensor knows its size only if it is told. The "
        "emulator answers 0, and on a board the answer is undefined."
    ),
    N_("pass the number of elements too: {say.set_global_buffer}(x, count)."),
    is_warning=True,
)


class ReleaseRecord(NamedTuple):
    """Where an allocation was released, and the finding to report if it is used afterwards."""

    site: SourceLocation
    template: FindingTemplate

    def report_use(self, core: FindingReporter, site: SourceLocation, argument: Argument) -> None:
        core.report_finding(
            self.template, self.site, site, call=site.call, name=site.get_argument_name(*argument)
        )


class BufferAllocation:
    """One allocation of a buffer, valid until its queue frees it or the TPipe is reset."""

    __slots__ = ("buffer", "queue", "allocation_site", "queued", "release")

    def __init__(
        self, buffer: Buffer, queue: object = None, allocation_site: SourceLocation | None = None
    ) -> None:
        self.buffer = buffer
        self.queue = queue
        self.allocation_site = allocation_site or buffer.site  # where it was allocated
        self.queued: tuple[SourceLocation, int] | None = (
            None  # while enqueued: the call site and the flag
        )
        self.release: ReleaseRecord | None = None


class UbTensor:
    """A view of the bytes of UB from `start` to `stop`."""

    __slots__ = ("dtype", "start", "stop", "origin", "allocation", "cache_key")
    dtype: DataType
    start: int
    stop: int
    origin: int  # the start of the tensor that this one was sliced from
    allocation: BufferAllocation
    cache_key: tuple[object, ...]  # everything that decoding depends on

    @classmethod
    def from_range(
        cls, allocation: BufferAllocation, dtype: DataType, start: int, stop: int, origin: int
    ) -> Self:
        tensor = object.__new__(cls)
        tensor.allocation, tensor.dtype = allocation, dtype
        tensor.start, tensor.stop, tensor.origin = start, stop, origin
        tensor.cache_key = (start, stop, origin, dtype, id(allocation.buffer))
        return tensor

    @classmethod
    def from_allocation(cls, allocation: BufferAllocation, dtype: DataType) -> Self:
        start = allocation.buffer.start
        return cls.from_range(allocation, dtype, start, start + allocation.buffer.size_bytes, start)


class GmTensor:
    """A view of a GM array from byte `start` on, as `dtype` regardless of the host's dtype."""

    __slots__ = ("dtype", "array", "start", "size", "bypass")
    dtype: DataType
    array: GmArray
    start: Address
    size: Address | None  # in elements, if the kernel has declared it
    bypass: int  # the CacheRwMode bits of the directions that skip L2

    @classmethod
    def from_array(
        cls,
        array: GmArray,
        dtype: DataType,
        start: Address,
        size: Address | None = None,
        bypass: int = 0,
    ) -> Self:
        tensor = object.__new__(cls)
        tensor.array, tensor.dtype, tensor.start = array, dtype, start
        tensor.size, tensor.bypass = size, bypass
        return tensor


Tensor = UbTensor | GmTensor
