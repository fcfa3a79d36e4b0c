"""Stores that overwrite each other because an offset is missing or too small.

Such stores usually race too, but a barrier would only hide the race and leave the output wrong. The
offset is reported if part of the array is never written and the stores would fit without overlap.
If the array is fully written, the overlap may be intended, and the race is reported.
"""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from npu_lab.machine.findings import Finding, FindingTemplate, format_message
from npu_lab.machine.memory import GmArray, find_common_span
from npu_lab.machine.source_location import SourceLocation
from npu_lab.machine.trace import CoreTrace, S, Trace, Transfer
from npu_lab.sanitizer.cross_core_races import find_covered_ranges
from npu_lab.sanitizer.races import NEVER, LastAccessMap
from npu_lab.text.i18n import N_, _

CONSTANT_ADDRESS = FindingTemplate(
    "unwritten-output",
    N_("the address that {call} writes in `{name}` never changes"),
    (N_("writes {first_range}"), N_("then writes {second_range}")),
    N_(
        "One store overwrites the other, and {missing:,} of the {elements:,} elements of `{name}` "
        "are never written."
    ),
    N_(
        "advance the offset into `{name}` with each tile, by the elements that a tile has. Check "
        "{lines}."
    ),
    lesson="01_exp_tiles",
)
REPEATED_ADDRESS = replace(
    CONSTANT_ADDRESS,
    title=N_("{call} returns to an address in `{name}` that it has already written"),
    advice=N_(
        "make the offset into `{name}` depend on every loop around the store. Check {lines}."
    ),
)
SHORT_STRIDE = replace(
    CONSTANT_ADDRESS,
    title=N_("the address that {call} writes in `{name}` advances too little: by {stride:,}"),
)
SHARED_ADDRESS = replace(
    CONSTANT_ADDRESS,
    title=N_("two stores write the same address in `{name}`"),
    notes=(N_("core {first} writes {first_range}"), N_("core {second} writes {second_range}")),
    advice=N_("give each store its own offset into `{name}`. Check {lines}."),
)
SAME_ADDRESS_ON_CORES = FindingTemplate(
    "core-race",
    N_("the address that {call} writes in `{name}` is the same on cores {first} and {second}"),
    (N_("core {first} writes {first_range}"), N_("core {second} writes {second_range}")),
    N_(
        "Every core runs the same code. They overwrite each other, and {missing:,} of the "
        "{elements:,} elements of `{name}` are never written."
    ),
    N_(
        "add each core's own offset into `{name}`: {api.get_block_idx}() times the elements of one "
        "core's share. Check {lines}. To add results up instead, use {api.set_atomic_add}."
    ),
)
SHORT_CORE_STRIDE = replace(
    SAME_ADDRESS_ON_CORES,
    title=N_("the offsets of cores {first} and {second} into `{name}` differ by only {stride:,}"),
)
IF_INTENDED = N_("If the overwrite is intended, {say.barrier_on_pipe} before the store orders it.")


class Store(NamedTuple):
    core: CoreTrace
    transfer: Transfer

    @property
    def site(self) -> SourceLocation:
        return self.core.records[self.transfer.step].site

    @property
    def call_path(self) -> tuple[SourceLocation, SourceLocation | None]:
        """The store's location, and the call site of its function if that is a helper."""
        return self.site, self.core.callers.get(self.transfer.step)


def diagnose_racing_stores(
    trace: Trace, findings: list[Finding]
) -> tuple[list[Finding], set[GmArray]]:
    """Replace each race in `findings` that a wrong offset causes. Also return those arrays."""
    cores = {core.block: core for core in trace.cores}
    results, arrays = [], set()
    for finding in findings:
        stores = [
            Store(cores[block], transfer)
            for block, step in finding.steps
            if (transfer := cores[block].find_transfer(step))
            and transfer.is_write
            and cores[block].records[step].pipe != S  # scalar stores conflict by cache line
        ]
        if len(stores) == 2 and (diagnosis := _diagnose_overlap(trace, *stores)):
            arrays.add(stores[0].transfer.array)
            finding = _merge_into_race(trace, finding, diagnosis, stores[0])
        results.append(finding)
    return results, arrays


def _merge_into_race(trace: Trace, race: Finding, diagnosis: Finding, store: Store) -> Finding:
    merged = replace(
        diagnosis, kind=race.kind, count=race.count, cores=race.cores, steps=race.steps
    )
    if race.kind != "core-race":
        pipe = store.core.records[store.transfer.step].pipe
        name = trace.get_core_spec(store.core).pipe_names[pipe]
        merged.advice += " " + format_message(IF_INTENDED, store.site.language, pipe=name)
    return merged


def diagnose_ordered_stores(trace: Trace, array: GmArray) -> Finding | None:
    """Return a finding if a wrong offset makes some core overwrite its own stores to `array`."""
    for core in trace.cores:
        history = LastAccessMap()
        stores = {use.step: use for use in core.transfers if use.array is array and use.is_write}
        for step, transfer in stores.items():
            if (earlier := history.find_last_step(transfer.spans)) != NEVER:
                return _diagnose_overlap(trace, Store(core, stores[earlier]), Store(core, transfer))
            history.record_access(transfer.spans, step)
    return None


def _diagnose_overlap(trace: Trace, first: Store, second: Store) -> Finding | None:
    """Return a finding if a wrong offset explains why `first` and `second` overlap."""
    array = first.transfer.array
    uses = [
        Store(core, use) for core in trace.cores for use in core.transfers if use.array is array
    ]
    stores = [use for use in uses if use.transfer.is_write]
    if second.transfer.array is not array or any(store.transfer.atomic for store in stores):
        return None
    # Of an array that the kernel also reads, such as a workspace, only what is read is expected.
    expected_bytes = array.size_bytes if len(stores) == len(uses) else _count_covered_bytes(uses)
    written_bytes = _count_covered_bytes(stores)
    missing_bytes = expected_bytes - written_bytes
    paths = first.call_path, second.call_path
    suspects = [store for store in stores if store.call_path in paths]
    if missing_bytes <= 0 or _is_read_between(first, second):
        return None
    if not _can_fit_disjointly(suspects, is_one_core=first.core is second.core):
        return None
    overwritten_bytes = sum(store.transfer.size_bytes for store in stores) - written_bytes
    if paths[0] != paths[1] and overwritten_bytes < missing_bytes:
        return None  # disjoint stores would not fill the array, so the cause is not the offset
    return _create_finding(first, second, suspects, missing_bytes)


def _count_covered_bytes(uses: list[Store]) -> int:
    starts, stops = find_covered_ranges([use.transfer for use in uses])
    size_bytes = uses[0].transfer.array.size_bytes
    return int((stops.clip(0, size_bytes) - starts.clip(0, size_bytes)).sum())


def _is_read_between(first: Store, second: Store) -> bool:
    """Return whether one core reads `first` back before it runs `second`."""
    return first.core is second.core and any(
        first.transfer.step < use.step < second.transfer.step
        and use.array is first.transfer.array
        and not use.is_write
        and find_common_span(use.spans, first.transfer.spans)
        for use in first.core.transfers
    )


def _can_fit_disjointly(stores: list[Store], is_one_core: bool) -> bool:
    """Return whether `stores` would fit in their array without overlap, except for a partial tile.

    With `is_one_core`, cores that start at the same address count once: that is a separate error.
    """
    starts: dict[CoreTrace, int] = {}
    totals: Counter[CoreTrace] = Counter()
    for core, transfer in stores:
        starts.setdefault(core, transfer.start)
        totals[core] += transfer.size_bytes
    cores = {start: core for core, start in starts.items()}.values() if is_one_core else starts
    largest_bytes = max(store.transfer.size_bytes for store in stores)
    return sum(totals[core] for core in cores) < stores[0].transfer.array.size_bytes + largest_bytes


def _create_finding(
    first: Store, second: Store, suspects: list[Store], missing_bytes: int
) -> Finding:
    array, size = first.transfer.array, first.transfer.array.dtype.itemsize
    stride_bytes = abs(second.transfer.start - first.transfer.start)
    if first.call_path != second.call_path:
        template = SHARED_ADDRESS
    elif first.core is not second.core:
        bases = [
            next(suspect.transfer.start for suspect in suspects if suspect.core is store.core)
            for store in (first, second)
        ]
        stride_bytes = abs(bases[1] - bases[0])
        template = SHORT_CORE_STRIDE if stride_bytes else SAME_ADDRESS_ON_CORES
    elif len({suspect.transfer.start for suspect in suspects if suspect.core is first.core}) == 1:
        template = CONSTANT_ADDRESS
    else:
        template = SHORT_STRIDE if stride_bytes else REPEATED_ADDRESS
    callers = [caller for _site, caller in (first.call_path, second.call_path) if caller]
    lines = dict.fromkeys(site.line for site in (*callers, first.site, second.site))
    finding = template.create_finding(
        first.site,
        second.site,
        call=second.site.call,
        name=array.name,
        first=first.core.block,
        second=second.core.block,
        first_range=first.transfer.format_range(),
        second_range=second.transfer.format_range(),
        stride=stride_bytes // size,
        missing=missing_bytes // size,
        elements=array.size_bytes // size,
        lines=", ".join(_("line {line}").format(line=line) for line in lines),
    )
    finding.callers = callers
    return finding
