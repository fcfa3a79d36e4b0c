"""The scalar unit accesses GM through a private write-back cache, which copies bypass.

The cache holds 64-byte lines. A line's writes reach GM only when the kernel flushes it or ends. The
sanitizer, the timing model and replay each store their own per-line state in a `ScalarCache`.
"""

from typing import Generic, TypeVar

from npu_lab.machine.constants import CACHE_LINE_BYTES
from npu_lab.machine.memory import GmArray, Span
from npu_lab.machine.trace import CacheWriteback

State = TypeVar("State")
Line = tuple[GmArray, int]  # an array, and the line's start address in it


def get_cache_line(array: GmArray, address: int) -> Line:
    return array, address - address % CACHE_LINE_BYTES


class ScalarCache(Generic[State]):
    def __init__(self) -> None:
        self.lines: dict[Line, State] = {}

    def find_overlapping(self, array: GmArray, span: Span) -> list[State]:
        """Return the states of the cached lines of `array` that overlap `span`."""
        starts = (
            range(get_cache_line(array, span[0])[1], span[1], CACHE_LINE_BYTES)
            if self.lines
            else ()
        )
        return [self.lines[array, start] for start in starts if (array, start) in self.lines]

    def flush_lines(self, writeback: CacheWriteback) -> dict[Line, State]:
        """Remove and return the cached lines that `writeback` covers."""
        covered = (
            list(self.lines)
            if writeback.array is None
            else [get_cache_line(writeback.array, writeback.start)]
        )
        return {line: self.lines.pop(line) for line in covered if line in self.lines}
