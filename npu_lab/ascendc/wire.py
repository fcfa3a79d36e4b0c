"""Decodes and executes the calls that a running kernel serializes to a buffer (npu_lab/wire.h)."""

import struct
import time
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

from npu_lab.ascendc.bindings import HANDLERS, scalar
from npu_lab.ascendc.block import Block, Handler
from npu_lab.ascendc.language import Cpp
from npu_lab.ascendc.toolchain.build import Build
from npu_lab.ascendc.toolchain.guest import Crash, Guest
from npu_lab.ascendc.toolchain.instrument import MARK_BITS, MARK_MASK
from npu_lab.machine.source_location import SourceLocation
from npu_lab.runtime.progress import NO_PROGRESS, POLL_SECONDS, ProgressBudget

CAPACITY_WORDS = 4096  # words, as in library/wire.cpp
CPP_NO_PROGRESS = replace(NO_PROGRESS, kind="crash", lesson="")
MAX_IDLE_WORDS = 1_000_000
_WORD, _DOUBLE = struct.Struct("<q"), struct.Struct("<d")

Reader = Callable[[Block, list[int]], object]
# A call's location, handler, argument readers and length in words. Each reader has the slice of
# words that it decodes, and they are listed in reverse order.
CallFormat = tuple[SourceLocation, Handler, list[tuple[Reader, slice]], int]

# For each type code, the argument's word count and reader. A signed integer needs no reader.
_READERS: dict[str, tuple[int, Reader | None]] = {
    "i": (1, None),
    "u": (1, lambda block, words: words[0] % 2**64),
    "f": (1, lambda block, words: _DOUBLE.unpack(_WORD.pack(words[0]))[0]),
    "s": (1, lambda block, words: block.read_string(words[0])),
    "B": (2, lambda block, words: tuple(words)),
    "L": (4, Block.decode_local_tensor),
    "G": (3, Block.decode_global_tensor),
}


class MarkTable:
    """Maps the marks of one build to source locations, which all blocks and launches share."""

    def __init__(self, build: Build) -> None:
        self.language = Cpp(build.sources)
        self._sites = [self.language.resolve_mark(mark) for mark in build.binary.marks]
        self.call_formats: dict[tuple[int, ...], CallFormat] = {}  # by a call's first four words

    def get_site(self, mark_word: int) -> SourceLocation:
        index = mark_word & MARK_MASK
        return self._sites[index if index < len(self._sites) else 0]

    def get_caller(self, mark_word: int, skip_only_call: bool) -> SourceLocation | None:
        """Return the caller's location. `skip_only_call` omits a function's only call site."""
        caller = self.get_site(mark_word >> MARK_BITS)
        is_skipped = skip_only_call and self._call_counts[caller.call] <= 1
        return caller if caller.line and not is_skipped else None

    @cached_property
    def _call_counts(self) -> Counter[str]:
        return Counter(site.call for site in self._sites)


class Wire:
    """A guest that runs kernels, one block at a time."""

    block: Block
    guest: Guest

    def __init__(
        self,
        build: Build,
        sites: MarkTable,
        imports: Mapping[str, Callable[..., object]] | None = None,
    ) -> None:
        """Only a host program passes `imports`, and its global constructors are not rerun."""
        self._constructs_globals = imports is None
        self.sites = sites
        self.mark_word = 0  # of the call that is executing
        self.guest = Guest(
            build,
            {
                **(imports or {}),
                "flush": self.flush_calls,
                "read": self._read_memory,
                "write": self._write_memory,
            },
        )
        self._buffer = self.guest.view_memory(
            self.guest.call_export("npu_lab_wire"), 8 + 8 * CAPACITY_WORDS
        ).cast("q")
        self._launch_address: int = self.guest.call_export("npu_lab_block")
        self._free_address = self.guest.get_variable_address("__heap_base")

    def run_block(self, block: Block, entry: str, arguments: bytes, launch_words: bytes) -> None:
        """Run `block` to completion. After an exception, this Wire must not be reused."""
        self.block, self._idle_words, guest = block, 0, self.guest
        # Any C++ loop may be infinite. Thread time does not advance during a wait at SyncAll.
        self._budget, self._next_poll = ProgressBudget(block.core, time.thread_time), 0.0
        block.read_string = guest.read_text
        guest.reset_globals()
        guest.write_bytes(self._launch_address, launch_words)
        guest.grow_memory(self._free_address + len(arguments))
        guest.write_bytes(self._free_address, arguments)
        try:
            if self._constructs_globals:
                guest.construct_globals()
            guest.call_export(entry, self._free_address)
            self.flush_calls()
        except Crash as crash:
            self._sync_with_guest()  # Execute the calls that preceded the crash.
            block.raise_crash(crash.reason, crash.address)
        finally:
            del self.block, self._budget

    def flush_calls(self) -> int:
        """Execute the buffered calls, and return the result of the last."""
        buffer, block, call_formats = self._buffer, self.block, self.sites.call_formats
        words = buffer[1 : 1 + buffer[0]].tolist()
        buffer[0] = offset = 0
        result, issued = None, len(block.core.records)
        end = len(words)
        while offset < end:
            header = tuple(words[offset : offset + 4])
            site, handler, readers, length = call_formats.get(header) or self._decode_format(header)
            block.site, self.mark_word = site, header[0]
            arguments: list[Any] = words[offset + 4 : offset + length]
            try:
                for read, word_range in readers:
                    arguments[word_range] = (read(block, arguments[word_range]),)
            except (IndexError, ValueError):
                block.raise_crash("overwritten")
            result = handler(block, site, *arguments)
            offset += length
        # A loop whose calls issue no instruction, such as GetSize, must end too.
        self._idle_words = self._idle_words + offset if len(block.core.records) == issued else 0
        if self._idle_words > MAX_IDLE_WORDS:
            block.raise_crash("endless-loop")
        if time.monotonic() >= self._next_poll:
            self._next_poll = time.monotonic() + POLL_SECONDS
            if self._budget.is_exhausted():
                self._budget.stop_launch(self.sites.get_site(self.mark_word), CPP_NO_PROGRESS)
        return result or 0

    def _decode_format(self, header: tuple[int, ...]) -> CallFormat:
        """Decode and cache the format of the call whose first four words are `header`."""
        type_codes = b"".join(map(_WORD.pack, header[2:])).rstrip(b"\0").decode("latin-1")
        handler = HANDLERS.get(self.guest.read_text(header[1])) if len(header) == 4 else None
        if handler is None or not _READERS.keys() >= set(type_codes):
            raise Crash("overwritten", self.guest.mark)
        readers: list[tuple[Reader, slice]] = []
        length = 0
        for type_code in type_codes:
            count, read = _READERS[type_code]
            if read:
                readers.insert(0, (read, slice(length, length + count)))
            length += count
        self.sites.call_formats[header] = (
            self.sites.get_site(header[0]),
            handler,
            readers,
            len(header) + length,
        )
        return self.sites.call_formats[header]

    def _sync_with_guest(self) -> None:
        """Execute the buffered calls, and set the block's location to the guest's current mark."""
        self.flush_calls()
        self.mark_word = self.guest.mark_word
        self.block.site = self.sites.get_site(self.mark_word)

    def _read_memory(self, address: int, size_bytes: int, destination: int) -> None:
        self._sync_with_guest()
        self._check_stack_overflow(address)
        self.guest.write_bytes(destination, scalar.read_memory(self.block, address, size_bytes))

    def _write_memory(self, address: int, size_bytes: int, source: int) -> None:
        self._sync_with_guest()
        self._check_stack_overflow(address)
        scalar.write_memory(self.block, address, self.guest.read_bytes(source, size_bytes))

    def _check_stack_overflow(self, address: int) -> None:
        if address < 0:
            self.guest.raise_bad_pointer(address)
