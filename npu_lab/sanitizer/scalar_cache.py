"""`get_value` and `set_value` on GM go through the core's private cache, and copies bypass it.

The cache holds whole 64-byte lines, and writes a line back only when it is cleaned or the kernel
ends. So a scalar write covers its line until then, and a scalar read may be as old as its line.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from heapq import merge
from typing import NamedTuple

from npu_lab.machine.constants import CACHE_LINE_BYTES
from npu_lab.machine.findings import Finding, FindingTemplate
from npu_lab.machine.memory import find_common_span
from npu_lab.machine.scalar_cache import ScalarCache, get_cache_line
from npu_lab.machine.source_location import SourceLocation
from npu_lab.machine.trace import CacheWriteback, CoreTrace, Record, S, Transfer
from npu_lab.text.i18n import N_

CACHE_AND_COPY = FindingTemplate(
    "race",
    N_("{where} is in the scalar cache while a copy uses it in GM"),
    (N_("uses {first_range}"), N_("uses {second_range}, with no flush of the cache in between")),
    N_(
        "{say.get_value} and {say.set_value} on GM go through a private cache of 64-byte lines, "
        "and copies bypass it. Each may miss what the other wrote."
    ),
    N_("call {api.data_cache_clean_and_invalid} between the two, or use copies for both."),
    lesson="07_softmax_many_cores",
)


class GmUse(NamedTuple):
    """A transfer as other cores observe it: its byte footprint and its range of steps."""

    core: CoreTrace
    transfer: Transfer
    footprint: Transfer
    first_step: int
    last_step: int

    @property
    def site(self) -> SourceLocation:
        return self.core.records[self.transfer.step].site


@dataclass
class _Line:
    loaded_step: int
    writes: dict[int, Transfer] = field(default_factory=dict)  # by address; not yet in GM
    # the latest, by address and record
    reads: dict[tuple[int, Record], Transfer] = field(default_factory=dict)
    stale_by: Transfer | None = None  # a store that changed GM after the line was loaded


class _CacheChecker:
    def __init__(self, core: CoreTrace) -> None:
        self.core = core
        self.cache = ScalarCache[_Line]()
        self.uses: list[GmUse] = []
        self.findings: dict[tuple[SourceLocation, SourceLocation], Finding] = {}

    def check_scalar_access(self, transfer: Transfer) -> None:
        cache_line = get_cache_line(transfer.array, transfer.start)
        line = self.cache.lines.setdefault(cache_line, _Line(transfer.step))
        if line.stale_by and (
            transfer.is_write or find_common_span(line.stale_by.spans, transfer.spans)
        ):
            self.report_conflict(line.stale_by, transfer)
        if transfer.is_write:
            line.writes[transfer.start] = transfer
        else:
            line.reads[transfer.start, self.core.records[transfer.step]] = transfer

    def check_copy(self, transfer: Transfer) -> None:
        for start, stop in transfer.spans if self.cache.lines else ():
            for line in self.cache.find_overlapping(transfer.array, (start, stop)):
                for address, write in line.writes.items():
                    if transfer.is_write or start <= address < stop:
                        return self.report_conflict(write, transfer)
                if transfer.is_write:
                    line.stale_by = transfer

    def apply_writeback(self, writeback: CacheWriteback) -> None:
        for (_array, start), line in self.cache.flush_lines(writeback).items():
            for read in line.reads.values():
                self.uses.append(GmUse(self.core, read, read, line.loaded_step, read.step))
            if line.writes:
                write = next(iter(line.writes.values()))
                full_line = write._replace(start=start, burst_bytes=CACHE_LINE_BYTES)
                self.uses.append(
                    GmUse(self.core, write, full_line, line.loaded_step, writeback.step)
                )

    def report_conflict(self, first: Transfer, second: Transfer) -> None:
        sites = self.core.records[first.step].site, self.core.records[second.step].site
        if sites in self.findings:
            self.findings[sites].count += 1
            return
        ranges = {"first_range": first.format_range(), "second_range": second.format_range()}
        finding = self.findings[sites] = CACHE_AND_COPY.create_finding(
            *sites, where=f"`{first.array.name}`", **ranges
        )
        finding.cores = [self.core.block]
        finding.steps = (self.core.block, first.step), (self.core.block, second.step)


def check_scalar_cache(
    core: CoreTrace, transfers: list[Transfer]
) -> tuple[list[GmUse], list[Finding]]:
    """Return the scalar accesses of `core` as others see them, and its conflicts with its cache."""
    cache, at_exit = _CacheChecker(core), CacheWriteback(len(core.records), None, 0)
    events: list[Sequence[Transfer | CacheWriteback]] = [transfers, [*core.writebacks, at_exit]]
    for event in merge(*events, key=lambda event: event.step):
        if isinstance(event, CacheWriteback):
            cache.apply_writeback(event)
        elif core.records[event.step].pipe == S:
            cache.check_scalar_access(event)
        else:
            cache.check_copy(event)
    return cache.uses, list(cache.findings.values())
