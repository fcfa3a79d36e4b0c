"""Advice rules for the scalar unit and the vector unit."""

from collections import Counter
from dataclasses import replace
from itertools import groupby
from math import ceil, sqrt

from npu_lab.isa.vector.reduce_composite import REDUCE_MAX, REDUCE_MIN
from npu_lab.isa.vector.reductions import (
    BLOCK_REDUCE_MAX,
    BLOCK_REDUCE_MIN,
    WHOLE_REDUCE_MAX,
    WHOLE_REDUCE_MIN,
)
from npu_lab.machine.constants import REPEAT_BYTES
from npu_lab.machine.findings import format_message
from npu_lab.machine.source_location import SourceLocation
from npu_lab.machine.trace import Action, Flow, Record, Transfer
from npu_lab.profiler.analysis import (
    KernelProfile,
    RuleResult,
    Step,
    create_drop_edit,
    format_names,
)
from npu_lab.text.i18n import N_, _
from npu_lab.timing.costs import estimate_cost

SCALAR_ACCESSES = (Action.SCALAR_LOCAL, Action.SCALAR_GM)
SEARCH_OPCODES = {
    opcode.name
    for opcode in (
        *(REDUCE_MAX[False], REDUCE_MIN[False], BLOCK_REDUCE_MAX, BLOCK_REDUCE_MIN),
        *(*WHOLE_REDUCE_MAX.values(), *WHOLE_REDUCE_MIN.values()),
    )
}


def _count_scalar_loop_sites(profile: KernelProfile) -> Counter[SourceLocation]:
    """Count, by call site, the scalar accesses in runs of 16 or more consecutive ones."""
    sites: Counter[SourceLocation] = Counter()
    for block in (
        profile.blocks
        if profile.count_sites(lambda record: record.action in SCALAR_ACCESSES)
        else []
    ):
        for is_scalar, run in groupby(
            block.records, lambda record: record.action in SCALAR_ACCESSES
        ):
            if is_scalar and len(records := list(run)) >= 16:
                sites.update(record.site for record in records)
    return sites


def check_scalar_loop(profile: KernelProfile) -> RuleResult:
    """16 or more calls of `get_value` or `set_value` come in a row.

    In the estimate, those calls are dropped.
    """
    if not (sites := _count_scalar_loop_sites(profile)):
        return None
    message = _(
        "The scalar unit reads or writes {count:,} values one at a time, at about {cycles:.0f} "
        "cycles each. Use vector instructions, which take 256 bytes in a cycle or two."
    ).format(count=sites.total(), cycles=profile.chip.scalar_access_cycles)
    return (
        profile.estimate_saving_us(create_drop_edit(lambda record: record.site in sites)),
        sites,
        message,
    )


def check_scalar_stalls(profile: KernelProfile) -> RuleResult:
    """One line makes S wait for V, in `reduce_*` or `get_value`, twice a block or more.

    In the estimate, S never waits for V.
    """
    loops = _count_scalar_loop_sites(profile)

    def is_avoidable(record: Record) -> bool:
        # S also waits for the count of a compaction or a suspended merge, which is unavoidable.
        reduces = record.action == Action.ROUTINE and record.flow in (Flow.SUM, Flow.ALL_TO_ALL)
        return (reduces or record.action in SCALAR_ACCESSES) and record.site not in loops

    sites = profile.count_sites(is_avoidable)
    if max(sites.values(), default=0) < 2 * len(profile.blocks):
        return None

    def move_to_vector(record: Record, copy: Transfer | None) -> Step | None:
        if record.action == Action.ROUTINE and record.site in sites:
            return replace(record, action=Action.REDUCE), copy
        return None if record.site in sites else (record, copy)

    text = N_(
        "S waits for V at {calls}, and meanwhile issues nothing. Keep the statistics in UB: "
        "`{say.whole_reduce_sum}` and its kin reduce many rows without a stall, and `{say.brcb}` "
        "spreads each result for the next instruction."
    )
    message = format_message(
        text, next(iter(sites)).language, calls=format_names(site.call for site in sites)
    )
    return profile.estimate_saving_us(move_to_vector), sites, message


def check_repeated_passes(profile: KernelProfile) -> RuleResult:
    """Maxima or minima search 8 times the bytes that were loaded, as in a naive top-k.

    In the estimate, each search covers only one chunk and a table of the chunks' extremes.
    """
    loaded = sum(copy.size_bytes for _record, copy in profile.copies if not copy.is_write)
    searches = {
        record
        for record in profile.records
        # The user cannot change the steps of a library routine.
        if record.opcode in SEARCH_OPCODES and not record.api and record.repeats >= 16
    }
    searched = sum(profile.records[record] * record.repeats * REPEAT_BYTES for record in searches)
    # Half values are often widened to float before they are searched, which doubles their bytes.
    if not loaded or searched < 8 * loaded:
        return None
    # With each chunk's extreme stored, a search covers one chunk and the table of extremes.
    shortened = {r: replace(r, repeats=ceil(2 * sqrt(r.repeats))) for r in searches}
    sites = profile.count_sites(searches.__contains__)
    text = N_(
        "{calls} searches {times:.0f} times as many bytes as the kernel loads. Keep the extreme of "
        "each chunk, and search again only the chunk that changed. For a top-k, sort once with "
        "`{say.sort32}` and `{say.mrg_sort}`."
    )
    calls, language = format_names(site.call for site in sites), next(iter(sites)).language
    message = format_message(text, language, calls=calls, times=searched / loaded)
    return (
        profile.estimate_saving_us(lambda record, copy: (shortened.get(record, record), copy)),
        sites,
        message,
    )


def check_tiny_instructions(profile: KernelProfile) -> RuleResult:
    """One line runs 16 times a tile or more, on at most 4 repeats.

    In the estimate, one instruction covers the whole tile.
    """
    actions = Action.VECTOR, Action.REDUCE
    tiny = profile.count_sites(lambda record: record.action in actions and record.repeats <= 4)
    sites = {site: count for site, count in tiny.items() if count >= 16 * profile.tiles}
    if not sites:
        return None
    seen: Counter[SourceLocation] = Counter()

    def merge_instructions(record: Record, copy: Transfer | None) -> Step | None:
        if record.site not in sites or record.repeats > 4:
            return record, copy
        seen[record.site] += 1
        group = sites[record.site] // profile.tiles
        is_kept = seen[record.site] % group == 1
        return (replace(record, repeats=record.repeats * group), copy) if is_kept else None

    message = _(
        "{count:,} vector instructions a tile cover at most 1 KiB each, and each costs "
        "{cycles:.0f} cycles to start. Cover the tile with one: a larger count, or the repeat form."
    ).format(count=sum(sites.values()) // profile.tiles, cycles=profile.chip.vector_startup_cycles)
    return profile.estimate_saving_us(merge_instructions), sites, message


def check_bank_conflicts(profile: KernelProfile) -> RuleResult:
    """The operands of an instruction collide in the banks of UB.

    In the estimate, no operands collide.
    """
    # Three sources need more blocks than there are bank groups, at any addresses.
    conflicting = {
        r
        for r in profile.records
        if len(r.reads) < 3 and estimate_cost(r, profile.chip).conflict_cycles
    }
    if not conflicting:
        return None
    # A single operand with a block stride of 1 has no conflicts.
    conflict_free = {
        r: replace(r, reads=(replace((r.reads + r.writes)[0], block_stride=1),), writes=())
        for r in conflicting
    }
    sites = profile.count_sites(conflicting.__contains__)
    message = _(
        "The operands of {calls} queue for the same banks of UB. Place two sources an odd multiple "
        "of 256 bytes apart, with a TBuf of that size between their buffers, and keep block "
        "strides odd."
    ).format(calls=format_names(site.call for site in sites))
    return (
        profile.estimate_saving_us(lambda record, copy: (conflict_free.get(record, record), copy)),
        sites,
        message,
    )
