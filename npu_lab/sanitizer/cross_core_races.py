"""Races between cores.

Cores share only GM, and only `sync_all` orders them. It divides a launch into phases, and two cores
race if they access the same byte in one phase and one of them writes it.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from npu_lab.machine.findings import Finding, FindingTemplate
from npu_lab.machine.memory import Address, GmArray
from npu_lab.machine.source_location import SourceLocation
from npu_lab.machine.trace import CoreTrace, S, Trace, Transfer
from npu_lab.sanitizer.scalar_cache import GmUse, check_scalar_cache
from npu_lab.text.i18n import N_

CORES_BOTH_WRITE = FindingTemplate(
    "core-race",
    N_("two cores write {where}"),
    (N_("core {first} writes {first_range}"), N_("core {second} writes {second_range}")),
    N_(
        "Cores run at the same time and in no fixed order, so either value may be the one that "
        "stays."
    ),
    N_(
        "give each core its own range from {api.get_block_idx}(), and store exact lengths with "
        "{say.data_copy_pad}. To add results up, use {api.set_atomic_add}."
    ),
)
CORES_READ_AND_WRITE = FindingTemplate(
    "core-race",
    N_("one core reads {where} while another may be writing it"),
    (N_("core {first} writes {first_range}"), N_("core {second} reads {second_range}")),
    N_(
        "Cores run at the same time. Queues, flags and {say.pipe_barrier} order only the pipes of "
        "one core."
    ),
    N_("call {api.sync_all} on every core between the two, or split the work into two launches."),
)
READ_WITHOUT_HARDWARE_BARRIER = replace(
    CORES_READ_AND_WRITE,
    advice=N_(
        "call {api.sync_all}() on every core between the two, and write {say.mixed_kernel_type}. "
        "Or split the work into two launches."
    ),
)
READ_WITH_TOO_MANY_BLOCKS = replace(
    CORES_READ_AND_WRITE,
    advice=N_(
        "split the work into two launches: {say.sync_all} cannot join more blocks than cores."
    ),
)
CORES_SHARE_CACHE_LINE = FindingTemplate(
    "core-race",
    N_("two cores use the 64-byte cache line of {where}"),
    (N_("core {first} uses {first_range}"), N_("core {second} uses {second_range}")),
    N_(
        "{say.get_value} and {say.set_value} go through each core's private cache, which holds and "
        "writes back whole lines. {say.sync_all} does not flush it, so updates are lost or unseen."
    ),
    N_(
        "move results between cores with {say.data_copy_pad}. Otherwise give each core its own 64 "
        "bytes, and call {api.data_cache_clean_and_invalid} on both sides of {say.sync_all}."
    ),
)


def find_cross_core_races(trace: Trace) -> Iterator[Finding]:
    ends: dict[CoreTrace, list[int]] = defaultdict(list)  # the last step of each of its phases
    for phase in trace.list_phases():
        ends[phase.core].append(phase.steps.stop - 1)
    last_phase = max(map(len, ends.values()), default=1) - 1
    phases: dict[tuple[GmArray, int], list[GmUse]] = defaultdict(list)
    for core, (*barriers, _end) in ends.items():
        copies, cached_uses, cache_findings = _collect_uses(core)
        yield from cache_findings
        if len(ends) == 1:
            return
        for use in [GmUse(core, copy, copy, copy.step, copy.step) for copy in copies] + cached_uses:
            first = bisect_left(barriers, use.first_step)
            last = bisect_left(barriers, use.last_step)
            # A core that has exited is unordered with all later phases of the other cores.
            for phase_index in range(first, (last_phase if last == len(barriers) else last) + 1):
                phases[use.transfer.array, phase_index].append(use)
    findings: dict[frozenset[SourceLocation], Finding] = {}
    for uses in phases.values():
        if _has_shared_bytes(uses):
            for writer, other, address in _find_conflicts(uses):
                key = frozenset((writer.site, other.site))
                if key in findings:
                    findings[key].count += 1
                else:
                    findings[key] = _create_finding(trace, writer, other, address)
                findings[key].cores += [writer.core.block, other.core.block]
    yield from findings.values()


def _collect_uses(core: CoreTrace) -> tuple[list[Transfer], list[GmUse], list[Finding]]:
    """Return the copies and scalar accesses of `core` to written arrays, and its cache findings."""
    transfers = [transfer for transfer in core.transfers if transfer.array.written]
    copies = [transfer for transfer in transfers if core.records[transfer.step].pipe != S]
    if len(copies) == len(transfers):
        return copies, [], []
    return copies, *check_scalar_cache(core, transfers)


def find_covered_ranges(
    transfers: list[Transfer], shifts: Address = 0
) -> tuple[np.ndarray, np.ndarray]:
    """Return the starts and stops of the ranges that `transfers` cover, each moved by its shift."""
    shapes = [
        (transfer.start, transfer.burst_bytes, transfer.bursts, transfer.pitch_bytes)
        for transfer in transfers
    ]
    start, size, burst_counts, pitch = np.array(shapes, np.int64).T
    burst = np.arange(burst_counts.sum()) - np.repeat(
        burst_counts.cumsum() - burst_counts, burst_counts
    )
    starts = np.repeat(start + shifts, burst_counts) + burst * np.repeat(pitch, burst_counts)
    order = np.argsort(starts, kind="stable")
    starts, stops = (
        starts[order],
        np.maximum.accumulate((starts + np.repeat(size, burst_counts))[order]),
    )
    breaks = np.flatnonzero(starts[1:] > stops[:-1])
    return starts[np.r_[0, breaks + 1]], stops[np.r_[breaks, -1]]


def _has_shared_bytes(uses: list[GmUse]) -> bool:
    """Return whether two cores access one byte: disjoint address spaces then cover more bytes."""
    footprints = [use.footprint for use in uses]
    per_core_ranges = find_covered_ranges(
        footprints, np.array([use.core.block for use in uses], np.int64) << 44
    )
    merged_ranges = find_covered_ranges(footprints)
    return bool(
        (per_core_ranges[1] - per_core_ranges[0]).sum()
        > (merged_ranges[1] - merged_ranges[0]).sum()
    )


def _find_conflicts(uses: list[GmUse]) -> Iterator[tuple[GmUse, GmUse, int]]:
    """Yield (writer, other access, address) once for each access that races with another core's."""
    spans = sorted(
        (start, stop, index)
        for index, use in enumerate(uses)
        for start, stop in use.footprint.spans
    )
    # For each access kind, the two accesses by different cores with the highest stop addresses.
    furthest: dict[tuple[bool, bool], list[tuple[int, GmUse]]] = defaultdict(list)
    reported = set()
    for start, stop, index in spans:
        use = uses[index]
        kind = use.transfer.is_write, use.transfer.atomic
        conflicting = [
            other
            for other_kind, entries in furthest.items()
            if other_kind != kind or kind == (True, False)
            for other_stop, other in entries
            if other_stop > start and other.core is not use.core
        ]
        if conflicting and index not in reported:
            reported.add(index)
            yield (
                (conflicting[0], use, start)
                if conflicting[0].transfer.is_write
                else (use, conflicting[0], start)
            )
        ranked = sorted([*furthest[kind], (stop, use)], key=lambda entry: -entry[0])
        furthest[kind] = (
            ranked[:1] + [entry for entry in ranked if entry[1].core is not ranked[0][1].core][:1]
        )


def _create_finding(trace: Trace, writer: GmUse, other: GmUse, address: int) -> Finding:
    if any(use.core.records[use.transfer.step].pipe == S for use in (writer, other)):
        template = CORES_SHARE_CACHE_LINE
    elif other.transfer.is_write:
        template = CORES_BOTH_WRITE
    elif trace.blocks > trace.get_core_spec(writer.core).count:
        template = READ_WITH_TOO_MANY_BLOCKS
    elif trace.kernel_type.startswith("MIX_"):
        template = CORES_READ_AND_WRITE
    else:
        template = READ_WITHOUT_HARDWARE_BARRIER
    stop = min(
        next(stop for _start, stop in use.footprint.spans if stop > address)
        for use in (writer, other)
    )
    finding = template.create_finding(
        writer.site,
        other.site,
        where=writer.transfer.array.format_range(address, stop),
        first=writer.core.block,
        second=other.core.block,
        first_range=writer.transfer.format_range(),
        second_range=other.transfer.format_range(),
    )
    finding.steps = tuple((use.core.block, use.transfer.step) for use in (writer, other))
    if writer.site == other.site:
        callers = (use.core.callers.get(use.transfer.step) for use in (writer, other))
        finding.callers = [caller for caller in callers if caller]
    return finding
