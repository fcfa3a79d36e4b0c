"""Tiling selection: the largest tile that fits UB, balanced across the cores.

Every instruction and every copy has a fixed cost, which a larger tile amortises over more elements.
"""

import math
from bisect import bisect_right
from collections.abc import Callable
from dataclasses import dataclass

from npu_lab.machine.device import current_device
from npu_lab.ops.kernels.buffers import compute_ub_bytes
from npu_lab.ops.kernels.layout import MAX_REPEATS
from npu_lab.ops.kernels.tiling import Tiling, ceil_div, round_up

MAX_BURSTS = 4095  # of one copy
SLAB_ROWS, SLAB_SIZE = 64, 2048  # smaller slabs share a tile, at the cost of one copy per row


def choose_core_count(cycles: float) -> int:
    """Return the core count for `cycles` of work. Only a cold launch has a cost per core."""
    device = current_device()
    launch_cycles_per_core = 0 if device.warm else device.chip.cold_core_us * device.chip.clock_mhz
    optimal_count = (
        round(math.sqrt(cycles / launch_cycles_per_core))
        if launch_cycles_per_core
        else device.chip.cores
    )
    return max(1, min(device.chip.cores, optimal_count))


def choose_chunk_size(total: int, maximum: int, alignment: int = 1, core_count: int = 1) -> int:
    """Return the chunk size, at most `maximum`, that divides `total` evenly among the cores."""
    if alignment <= maximum < total:
        maximum -= maximum % alignment
    chunk_count = ceil_div(total, maximum * core_count) * core_count
    return min(round_up(ceil_div(total, chunk_count), alignment), maximum, total)


def create_capacity_error(min_bytes: int) -> ValueError:
    available = current_device().chip.safe_ub_bytes
    return ValueError(
        f"this operator needs at least {min_bytes:,} bytes of UB, and the chip has {available:,}"
    )


def fits_in_ub(tiling: Tiling) -> bool:
    return compute_ub_bytes(tiling) <= current_device().chip.safe_ub_bytes


@dataclass(frozen=True)
class Planner:
    """Chooses the `lines` and `width` of `base`, within the caller's `tile`, if any."""

    base: Tiling
    outer: int
    tile: int | None
    cores: int

    def find_largest_tiling(
        self,
        create_tiling: Callable[[int], Tiling],
        total: int,
        maximum: int,
        alignment: int,
        core_count: int,
    ) -> Tiling | None:
        """Return `create_tiling(size)` for the largest `size` <= `maximum` that fits, or None."""
        sizes = range(1, min(total, max(1, maximum), current_device().chip.ub_bytes) + 1)
        size = bisect_right(sizes, False, key=lambda size: not fits_in_ub(create_tiling(size)))
        if not size:
            return None
        return create_tiling(
            size if self.tile else choose_chunk_size(total, size, alignment, core_count)
        )

    def plan_unsplit(self) -> Tiling:
        """Return a resident tiling if a line fits the tile, else a streamed one."""
        is_allowed = self.tile is None or self.tile >= self.base.length
        if tiling := (is_allowed and self.plan_resident()) or self.plan_streamed(self.base):
            return tiling
        raise create_capacity_error(compute_ub_bytes(self.base._replace(buffers=1)))

    def plan_resident(self) -> Tiling | None:
        """Return a tiling with complete lines in a tile, or None if no line fits."""
        return self._choose_buffering(
            self._fit_full_lines, self.base._replace(width=self.base.length)
        )

    def plan_streamed(self, initial: Tiling) -> Tiling | None:
        """Return a tiling with partial lines, and at least one tile for each of `initial.parts`."""
        lines = self.choose_line_count(is_split=initial.parts > 1)
        return self._choose_buffering(self._fit_partial_lines, initial._replace(lines=lines))

    def choose_line_count(self, is_split: bool) -> int:
        """Return 1 for rows. For columns, balance long bursts against work for every core."""
        inner, itemsize = self.base.inner, self.base.itemsize
        ub_line_limit = max(8, current_device().chip.safe_ub_bytes // 1024)
        line_bytes = current_device().chip.l2.line_bytes
        maximum = min(line_bytes // itemsize, ub_line_limit, self.tile or inner)
        core_count = 1 if is_split else ceil_div(self.cores, self.outer)
        return choose_chunk_size(inner, maximum, 64 // itemsize, core_count)

    def _choose_buffering(
        self, plan: Callable[[Tiling], Tiling | None], initial: Tiling
    ) -> Tiling | None:
        """Prefer more lines to a second buffer, since the work buffer already overlaps copies."""
        multi_buffered = plan(initial._replace(reserve=max(initial.reserve, self.tile or 0)))
        single_buffered = None if self.tile else plan(initial._replace(buffers=1))
        return max(
            filter(None, [multi_buffered, single_buffered]),
            key=lambda tiling: tiling.lines,
            default=None,
        )

    def _fit_full_lines(self, initial: Tiling) -> Tiling | None:
        length, inner, outer, cores = initial.length, initial.inner, self.outer, self.cores
        requested_lines = (self.tile or outer * length * inner) // length  # lines
        if inner == 1:
            maximum = min(requested_lines, MAX_REPEATS)
            tiling = self.find_largest_tiling(
                lambda n: initial._replace(lines=n), outer, maximum, 1, cores
            )
            # An oversized `tile` from the caller is kept, and the launch reports the overflow.
            return tiling or (initial if initial.reserve >= length else None)
        if length <= SLAB_ROWS and length * inner <= SLAB_SIZE:
            padded = round_up(inner, 32 // initial.itemsize)
            maximum = min(requested_lines // inner, MAX_BURSTS)
            tiling = self.find_largest_tiling(
                lambda n: initial._replace(slabs=n, lines=n * padded), outer, maximum, 1, cores
            )
            if tiling and tiling.slabs > 1:
                return tiling
        if length > MAX_BURSTS:
            return None
        alignment, core_count = 64 // initial.itemsize, ceil_div(cores, outer)
        return self.find_largest_tiling(
            lambda n: initial._replace(lines=n), inner, requested_lines, alignment, core_count
        )

    def _fit_partial_lines(self, initial: Tiling) -> Tiling | None:
        length, parts, is_row = initial.length, initial.parts, initial.inner == 1
        line_bytes = current_device().chip.l2.line_bytes
        alignment = line_bytes // initial.itemsize if is_row and not self.tile else 1
        part = choose_chunk_size(
            length, length, alignment if length > parts * alignment else 1, parts
        )
        requested_width = self.tile // initial.lines if self.tile else part
        maximum = min(part, requested_width, part if is_row else MAX_BURSTS)
        tiling = self.find_largest_tiling(
            lambda n: initial._replace(width=n), length, maximum, alignment, parts
        )
        # Keep an oversized `tile`, unless only the padding of columns overflows.
        if self.tile and (is_row or not tiling):
            tiling = initial._replace(width=maximum)
        # A part is a multiple of the tile width, so the last parts may be empty.
        return tiling and tiling._replace(parts=ceil_div(length, tiling.span))
