"""ACL's memory allocations. GM is on the device, so the host can access it only by copying."""

from dataclasses import dataclass, field

import numpy as np

from npu_lab.ascendc import PROJECT_LESSON
from npu_lab.ascendc.block import ARRAY_BITS, get_array_address
from npu_lab.machine.constants import round_up
from npu_lab.machine.findings import Finding, FindingTemplate, MessageArgument
from npu_lab.machine.memory import UNINITIALIZED_BYTE, Span, merge_spans
from npu_lab.machine.source_location import SourceLocation
from npu_lab.machine.trace import Trace
from npu_lab.text.i18n import N_

MAX_GM_BYTES = 2**31  # total allocated GM; a device has more, but a laptop may not
# A launch indexes its own arrays from 0. A pointer that reaches a kernel through GM is not
# relocated, so it must not fall within one of those.
_FIRST_INDEX = 2**12

DEVICE_POINTER_ON_HOST = FindingTemplate(
    "crash",
    N_("the host dereferences a device pointer"),
    (N_("this accesses `{name}`"), N_("`{name}` is in GM, on the card")),
    N_(
        "The host and the card have separate memories. On a board this is a segmentation fault, "
        "or it touches whatever the host has at that address."
    ),
    N_("keep the values in a buffer on the host, and move them with aclrtMemcpy."),
    lesson=PROJECT_LESSON,
)
USE_AFTER_FREE = FindingTemplate(
    "bad-parameter",
    N_("{call} is given `{name}`, which has been freed"),
    ("", N_("freed here")),
    N_("On a board the call fails, or uses memory that now belongs to something else."),
    N_("free it once, after its last use."),
    lesson=PROJECT_LESSON,
)
OUT_OF_BOUNDS = FindingTemplate(
    "out-of-bounds",
    N_("{call} reaches outside `{name}`"),
    (N_("bytes {start:,} to {stop:,}"), N_("`{name}` has {size:,} bytes")),
    N_("On a board the call fails, or it reads or overwrites whatever lies next to the buffer."),
    N_("give every size in bytes: the number of elements times sizeof(T)."),
    lesson=PROJECT_LESSON,
)


class AclError(Exception):
    """An ACL call fails, and returns an error code. The calling line comes before `sites`."""

    def __init__(
        self, template: FindingTemplate, *sites: SourceLocation, **arguments: MessageArgument
    ) -> None:
        self.template, self.sites, self.arguments = template, sites, arguments


@dataclass(eq=False)
class Allocation:
    address: int
    size_bytes: int
    site: SourceLocation
    data: np.ndarray | None = None  # None for host memory, which the guest holds
    free_site: SourceLocation | None = None
    written_spans: list[Span] = field(default_factory=list)  # the addresses that have been written
    deferred_warnings: list[tuple[Trace, Finding]] = field(default_factory=list)

    @property
    def name(self) -> str:
        """The variable in `aclrtMalloc((void**)&xDevice, ...)`."""
        expression = self.site.get_argument_name(0, "memory")
        return expression.rpartition("&")[2].strip("() ")

    def record_access(self, spans: tuple[Span, ...], is_write: bool) -> None:
        """Record an access to `spans`.

        Several launches may each write part of a buffer. Their unwritten-output warnings are
        therefore deferred until a read of bytes that were never written.
        """
        union = merge_spans([*self.written_spans, *spans])
        if is_write:
            self.written_spans = union
        elif union != self.written_spans:
            for trace, finding in self.deferred_warnings:
                trace.findings.append(finding)
            self.deferred_warnings.clear()

    def check_range(self, address: int, size_bytes: int) -> int:
        """Return the offset of `address`. Raise AclError if the range is freed or out of bounds."""
        start = address - self.address
        if self.free_site:
            raise AclError(USE_AFTER_FREE, self.free_site, name=self.name)
        if start < 0 or start + size_bytes > self.size_bytes:
            arguments = {"start": start, "stop": start + size_bytes, "size": self.size_bytes}
            raise AclError(OUT_OF_BOUNDS, self.site, name=self.name, **arguments)
        return start


class Memory:
    def __init__(self) -> None:
        self.device_allocations: list[Allocation] = []  # An address is never used twice.
        self.pinned_allocations: dict[int, Allocation] = {}  # from aclrtMallocHost, by address

    @property
    def free_bytes(self) -> int:
        return MAX_GM_BYTES - sum(
            allocation.size_bytes
            for allocation in self.device_allocations
            if not allocation.free_site
        )

    def allocate_gm(self, size_bytes: int, site: SourceLocation) -> Allocation:
        """Allocate uninitialized GM, with `size_bytes` rounded up to 32 as aclrtMalloc does.

        Kernels rely on that padding when they round up their last copy.
        """
        data = np.full(round_up(size_bytes), UNINITIALIZED_BYTE, np.uint8)
        self.device_allocations.append(
            Allocation(
                get_array_address(_FIRST_INDEX + len(self.device_allocations)),
                size_bytes,
                site,
                data,
            )
        )
        return self.device_allocations[-1]

    def find_gm_allocation(self, address: int) -> Allocation | None:
        """Return the GM allocation nearest to `address`, or None if it is not a device pointer."""
        index = (address + (1 << ARRAY_BITS - 1) >> ARRAY_BITS) - 1 - _FIRST_INDEX
        return self.device_allocations[index] if 0 <= index < len(self.device_allocations) else None

    def find_allocation(self, address: int) -> Allocation | None:
        """Return the GM or pinned allocation at `address`, or None for pageable host memory."""
        containing = (
            a for a in self.pinned_allocations.values() if 0 <= address - a.address < a.size_bytes
        )
        return self.find_gm_allocation(address) or next(containing, None)

    def add_pinned_allocation(self, address: int, size_bytes: int, site: SourceLocation) -> None:
        self.pinned_allocations[address] = Allocation(address, size_bytes, site)
