"""The duration of a copy, which uses its core's port, and L2 or HBM, which all cores share.

The model of L2 tracks which lines of GM it holds, and which of them are dirty.
"""

from bisect import bisect_left
from collections import Counter, deque
from collections.abc import Hashable, Sequence
from functools import lru_cache
from math import inf

import numpy as np

from npu_lab.machine.device import Device
from npu_lab.machine.memory import GmArray
from npu_lab.machine.spec import ChipSpec
from npu_lab.machine.trace import Trace, Transfer

ABSENT, CLEAN, DIRTY = range(3)
_AFTER_READ = bytes.maketrans(bytes([ABSENT]), bytes([CLEAN]))
_AFTER_WRITE = bytes([DIRTY]) * 256


class Cache:
    """The state of each line of each host array. Eviction is first in, first out."""

    def __init__(self, size_bytes: float, retained_fraction: float, line_bytes: int) -> None:
        self.line_bytes = line_bytes
        self.retained_fraction, self._retained_credit = retained_fraction, 0.0
        self.holds_all = retained_fraction == 1  # no access can miss, so lines are not tracked
        self.free_lines = size_bytes // line_bytes
        self._states: dict[Hashable, bytearray] = {}
        self._locations: dict[GmArray, tuple[bytearray, int]] = {}
        self._eviction_queue: deque[tuple[bytearray, slice]] = deque()

    def access_lines(self, transfer: Transfer) -> tuple[int, int]:
        """Insert the lines of `transfer`. Return the counts of misses and of write-backs."""
        states, offset = self._locations.get(transfer.array) or self._locate_array(transfer.array)
        after = _AFTER_WRITE if transfer.is_write else _AFTER_READ
        miss_count = writeback_count = 0
        for lines in _get_line_slices(transfer, offset, self.line_bytes):
            before = states[lines]
            states[lines] = before.translate(after)
            if new := before.count(ABSENT):
                miss_count += new
                self._eviction_queue.append((states, lines))
        self.free_lines -= miss_count
        while self.free_lines < 0:
            states, lines = self._eviction_queue.popleft()
            before = states[lines]
            states[lines] = bytearray(len(before))
            self.free_lines += len(before) - before.count(ABSENT)
            writeback_count += before.count(DIRTY)
        self._retained_credit += self.retained_fraction if miss_count else 0
        # This copy counts as a hit on data retained from an earlier run.
        if self._retained_credit >= 1:
            self._retained_credit -= 1
            return 0, 0
        return miss_count, writeback_count

    def _locate_array(self, array: GmArray) -> tuple[bytearray, int]:
        owner, offset = find_host_allocation(array, self.line_bytes)
        states = self._states.setdefault(owner, bytearray())
        states += bytes(max(0, (offset + array.size_bytes) // self.line_bytes + 1 - len(states)))
        self._locations[array] = states, offset
        return states, offset


def find_host_allocation(array: GmArray, line_bytes: int) -> tuple[Hashable, int]:
    """Return a key for the host allocation that `array` is a view of, and its offset in it."""
    host = root = array.host
    while isinstance(root.base, np.ndarray):
        root = root.base
    if not (host.flags.c_contiguous and root.flags.c_contiguous):
        return (host.ctypes.data, host.shape, host.strides), 0
    return root.ctypes.data, (host.ctypes.data - root.ctypes.data) // line_bytes * line_bytes


def estimate_footprint_bytes(transferred_bytes: Counter[GmArray], line_bytes: int) -> int:
    """Return an upper bound on L2 use: for each allocation, the smaller of extent and traffic."""
    traffic: Counter[Hashable] = Counter()
    extent: Counter[Hashable] = Counter()
    for array, size_bytes in transferred_bytes.items():
        owner, offset = find_host_allocation(array, line_bytes)
        traffic[owner] += size_bytes
        extent[owner] = max(extent[owner], offset + array.size_bytes)
    return (traffic & extent).total()


def estimate_retained_fraction(device: Device, footprint_bytes: int) -> float:
    """Return the fraction of `footprint_bytes` that L2 retains from an earlier run.

    A sweep larger than L2 evicts its own start. Measured: almost nothing is evicted just above the
    size of L2, and everything at 1.5 times that size. Linear interpolation between is assumed.
    """
    return (
        min(1.0, max(0.0, 3 - 2 * footprint_bytes / device.chip.l2_bytes)) if device.warm else 0.0
    )


def create_initial_cache(traces: Sequence[Trace]) -> Cache:
    """Return the state of L2 before the first of `traces`, which share one device."""
    device = traces[0].device
    line_bytes = device.chip.l2.line_bytes
    footprint_bytes = sum(array.size_bytes for trace in traces for array in trace.arrays)
    if device.warm and footprint_bytes > device.chip.l2_bytes:
        transferred_bytes: Counter[GmArray] = Counter()
        for core in (core for trace in traces for core in trace.cores):
            for transfer in core.transfers:
                transferred_bytes[transfer.array] += (
                    0 if transfer.bypass_l2 else transfer.size_bytes
                )
        footprint_bytes = estimate_footprint_bytes(transferred_bytes, line_bytes)
    return Cache(
        device.chip.l2_bytes, estimate_retained_fraction(device, footprint_bytes), line_bytes
    )


@lru_cache(maxsize=4096)
def count_lines(
    offset: int, burst_bytes: int, bursts: int, pitch_bytes: int, line_bytes: int
) -> tuple[int, int]:
    """Return the number of lines that the bursts access, and how many are due to misalignment."""
    starts = (offset + burst * pitch_bytes for burst in range(bursts))
    lines = sum((start % line_bytes + burst_bytes - 1) // line_bytes + 1 for start in starts)
    return lines, lines - bursts * -(-burst_bytes // line_bytes)


def _get_line_slices(transfer: Transfer, offset: int, line_bytes: int) -> list[slice]:
    _step, _array, start, burst_bytes, bursts, pitch_bytes = transfer[:6]
    start = max(0, start + offset)
    last = start + (bursts - 1) * pitch_bytes
    if bursts == 1 or pitch_bytes - burst_bytes < line_bytes:  # no line is skipped
        return [slice(start // line_bytes, (last + burst_bytes - 1) // line_bytes + 1)]
    first_burst_lines = range(start // line_bytes, (start + burst_bytes - 1) // line_bytes + 1)
    # There are fewer slices by column than by row.
    if pitch_bytes % line_bytes == 0 and len(first_burst_lines) < bursts:
        step = pitch_bytes // line_bytes
        return [slice(line, line + bursts * step, step) for line in first_burst_lines]
    starts = range(start, last + 1, pitch_bytes)
    return [
        slice(first // line_bytes, (first + burst_bytes - 1) // line_bytes + 1) for first in starts
    ]


class Channel:
    """Time-shared bandwidth: each copy reserves the earliest free intervals."""

    def __init__(self, bytes_per_cycle: float, line_bytes: int) -> None:
        self.line_cycles = line_bytes / bytes_per_cycle
        self._edges = [-inf, -inf]  # of the reserved intervals: start, stop, start, stop...

    def reserve_interval(self, start: float, line_count: float) -> float:
        """Reserve free time for `line_count` lines from the cycle `start`. Return the end cycle."""
        edges, duration = self._edges, line_count * self.line_cycles
        if start > edges[-1]:
            edges += (start, start + duration)
            return start + duration
        if start >= edges[-2]:
            edges[-1] += duration
            return edges[-1]
        first = last = bisect_left(edges, start)
        end = start + duration
        if first % 2:  # `start` is inside a reserved interval: continue from its stop
            first, last = first - 1, first + 1
            start, end = edges[first], edges[first + 1] + duration
        stop = len(edges)
        while last < stop and edges[last] < end:
            end += edges[last + 1] - edges[last]
            last += 2
        edges[first:last] = start, end
        return end


class Port:
    """One core's connection to GM."""

    def __init__(self, chip: ChipSpec) -> None:
        self.channel = Channel(chip.port_bytes_per_cycle, chip.l2.line_bytes)
        self.writeback_end_cycle = 0.0  # when the write-back of this core's last eviction ends


class Memory:
    """L2 and HBM during one launch."""

    def __init__(self, chip: ChipSpec, cache: Cache) -> None:
        self.chip, self.cache = chip, cache
        self.l2 = Channel(chip.l2.bytes_per_us / chip.clock_mhz, chip.l2.line_bytes)
        self.hbm = Channel(chip.hbm.bytes_per_us / chip.clock_mhz, chip.l2.line_bytes)
        self.l2_lines = self.hbm_read_lines = self.hbm_write_lines = 0

    def schedule_copy(
        self, transfer: Transfer, port: Port, start: float
    ) -> tuple[float, float, float]:
        """Return the cycles at which the pipe is free and the data arrives, and the memory wait."""
        chip, line_bytes = self.chip, self.chip.l2.line_bytes
        _step, _array, address, burst_bytes, bursts, pitch, is_write, _atomic, bypass = transfer
        lines, split_lines = count_lines(
            address % line_bytes, burst_bytes, bursts, pitch % line_bytes, line_bytes
        )
        minimum = lines * line_bytes / chip.store_bytes_per_cycle if is_write else 0.0
        if minimum < chip.copy_cycles:
            minimum = chip.copy_cycles
        uncontended_end = port.channel.reserve_interval(start, lines)
        if uncontended_end < start + minimum:
            uncontended_end = start + minimum
        if self.cache.holds_all and not bypass:
            self.l2_lines += lines
            memory_end, latency = self.l2.reserve_interval(start, lines), chip.l2.latency_cycles
        else:
            memory_end, latency = self._look_up_lines(transfer, port, start, lines, split_lines)
        if memory_end > uncontended_end:
            return memory_end, memory_end + latency, memory_end - uncontended_end
        return uncontended_end, uncontended_end + latency, 0.0

    def _look_up_lines(
        self, transfer: Transfer, port: Port, start: float, lines: int, split_lines: int
    ) -> tuple[float, float]:
        """Return the cycle at which L2 or HBM has served `transfer`, and the latency after it."""
        chip, memory_end = self.chip, start
        absent_lines, evicted = -(-transfer.size_bytes // chip.l2.line_bytes), 0
        if not transfer.bypass_l2:
            absent_lines, evicted = self.cache.access_lines(transfer)
            if transfer.is_write:
                absent_lines = 0  # L2 accepts a write without fetching the line
            self.l2_lines += lines
            memory_end = self.l2.reserve_interval(start, lines)
        # Measured: a line that two misaligned bursts share is fetched for each of them.
        missed = min(lines, absent_lines + split_lines) if absent_lines else 0
        if missed and transfer.is_write:
            self.hbm_write_lines += missed
            memory_end = self.hbm.reserve_interval(start, missed * chip.hbm.write_back_cost)
        elif missed:
            self.hbm_read_lines += missed
            memory_end = max(memory_end, self.hbm.reserve_interval(start, missed))
        if evicted:  # a write-back is asynchronous, with one in flight per core
            self.hbm_write_lines += evicted
            memory_end = max(memory_end, port.writeback_end_cycle)
            port.writeback_end_cycle = self.hbm.reserve_interval(
                start, evicted * chip.hbm.write_back_cost
            )
        return memory_end, chip.hbm.latency_cycles if missed else chip.l2.latency_cycles
