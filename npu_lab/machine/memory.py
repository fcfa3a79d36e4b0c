"""Global memory (GM), which all cores share, and buffers in a core's local memories, such as UB.

Both are byte arrays, and all addresses and sizes are in bytes. Data copied between them has a
leading axis with one entry for each core that executes the instruction, usually one.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from npu_lab.machine.source_location import SourceLocation

Span = tuple[int, int]  # start and stop
Address = int | np.ndarray  # in GM: one for all the cores, or one for each
# (old bytes, new bytes) -> result, for an atomic store
Combine = Callable[[np.ndarray, np.ndarray], np.ndarray]
UNINITIALIZED_BYTE = 0xFF  # the fill value of unwritten memory: NaN in every float format


class GmArray:
    """A kernel's array argument in GM. Each is a separate allocation, aligned to 512 bytes."""

    __slots__ = ("name", "host", "dtype", "shape", "size_bytes", "data", "written")

    def __init__(self, name: str, host: np.ndarray) -> None:
        self.name = name  # of the kernel's parameter
        self.host = host
        self.dtype = host.dtype
        self.shape = host.shape
        self.size_bytes = host.nbytes
        self.restore_contents()

    def restore_contents(self) -> None:
        """Restore the host's contents. `data` aliases the host array until the first write."""
        self.data = np.ascontiguousarray(self.host).reshape(-1).view(np.uint8)
        self.written = False

    def get_writable_data(self) -> np.ndarray:
        if not self.written:
            self.data, self.written = self.data.copy(), True
        return self.data

    def load_bursts(
        self, start: Address, bursts: int, burst_bytes: int, pitch_bytes: int
    ) -> np.ndarray:
        """Return `bursts` bursts that start `pitch_bytes` apart, as [burst, byte]."""
        last_start = self.size_bytes - (bursts - 1) * pitch_bytes - burst_bytes
        if isinstance(start, np.ndarray) or 0 <= start <= last_start:
            return _view_bursts(self.data, last_start, bursts, burst_bytes, pitch_bytes)[start]
        return np.array(
            [self.read_bytes(start + i * pitch_bytes, burst_bytes) for i in range(bursts)]
        )

    def store_bursts(
        self, start: Address, source: np.ndarray, pitch_bytes: int, combine: Combine | None = None
    ) -> None:
        """Write `source`, shaped [core, burst, byte]. Out-of-bounds bytes are discarded."""
        memory, (_cores, bursts, burst_bytes) = self.get_writable_data(), source.shape
        last_start = self.size_bytes - (bursts - 1) * pitch_bytes - burst_bytes
        if isinstance(start, np.ndarray) or (0 <= start <= last_start and not combine):
            _view_bursts(memory, last_start, bursts, burst_bytes, pitch_bytes)[start] = source
            return
        for index, burst in enumerate(source[0]):
            first = start + index * pitch_bytes
            low, high = self.clip_span(first, first + burst_bytes)
            new = burst[low - first : high - first]
            memory[low:high] = combine(memory[low:high], new) if combine else new

    def read_bytes(self, start: int, size_bytes: int) -> np.ndarray:
        """Return a copy of `size_bytes` from `start`. Out-of-bounds bytes are uninitialized."""
        result = np.full(size_bytes, UNINITIALIZED_BYTE, np.uint8)
        low, high = self.clip_span(start, start + size_bytes)
        result[low - start : high - start] = self.data[low:high]
        return result

    def clip_span(self, start: int, stop: int) -> Span:
        """Return the part of the span from `start` to `stop` that is in bounds."""
        low, high = max(start, 0), min(stop, self.size_bytes)
        return (low, high) if low < high else (start, start)

    def get_values(self) -> np.ndarray:
        return self.data.view(self.dtype).reshape(self.shape)

    def format_range(self, start: int, stop: int) -> str:
        """Format a byte range as a slice of elements: `x[768:1024]`."""
        size = self.dtype.itemsize
        return f"{self.name}[{start // size}:{-(-stop // size)}]"


def _view_bursts(
    data: np.ndarray, last_start: int, bursts: int, size: int, pitch: int
) -> np.ndarray:
    """Return a view of the bursts at every valid start address, as [start, burst, byte]."""
    return np.ndarray((last_start + 1, bursts, size), np.uint8, data, 0, (1, pitch, 1))


@dataclass(frozen=True, slots=True)
class Buffer:
    """A range of a local memory: one buffer of a queue, a TBuf, or a static tensor."""

    site: SourceLocation  # of the allocation
    name: str  # the learner's variable name; shared only by the buffers of one queue
    memory: str  # the name of its `MemorySpec`
    start: int  # a local address: see `CoreSpec.address_ranges`
    size_bytes: int
    position: str  # the name of its TPosition, such as "VECIN"
    slot: int = 0  # its index in its queue: 0 is ping, 1 is pong
    slots: int = 1
    in_queue: bool = False
    is_static: bool = False  # has an explicit address, and is not allocated by the TPipe

    @property
    def stop(self) -> int:
        return self.start + self.size_bytes


def merge_spans(spans: Iterable[Span]) -> list[Span]:
    """Return the union of `spans` as sorted, disjoint spans."""
    result: list[Span] = []
    for start, stop in sorted(spans):
        if result and start <= result[-1][1]:
            result[-1] = (result[-1][0], max(stop, result[-1][1]))
        elif start < stop:
            result.append((start, stop))
    return result


def compute_burst_spans(
    start: int, burst_bytes: int, bursts: int, pitch_bytes: int
) -> tuple[Span, ...]:
    """Return the spans of `bursts` bursts that start `pitch_bytes` apart."""
    if bursts == 1 or pitch_bytes == burst_bytes:
        return ((start, start + burst_bytes * bursts),)
    starts = range(start, start + bursts * pitch_bytes, pitch_bytes)
    return tuple((first, first + burst_bytes) for first in starts)


def find_common_span(first: tuple[Span, ...], second: tuple[Span, ...]) -> Span | None:
    """Return the first overlap of the sorted spans `first` and `second`, or None."""
    i = j = 0
    while i < len(first) and j < len(second):
        start, stop = max(first[i][0], second[j][0]), min(first[i][1], second[j][1])
        if start < stop:
            return start, stop
        i, j = (i + 1, j) if first[i][1] == stop else (i, j + 1)
    return None
