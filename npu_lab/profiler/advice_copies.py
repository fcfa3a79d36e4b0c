"""Advice rules for copies: their size, their alignment, and their overlap with computation."""

from collections import Counter

from npu_lab.machine.memory import Buffer
from npu_lab.machine.source_location import SourceLocation
from npu_lab.machine.spec import CoreSpec, PipeRole
from npu_lab.machine.trace import Action, Record, Transfer, split_flag
from npu_lab.profiler.analysis import KernelProfile, RuleResult, create_drop_edit, format_names
from npu_lab.text.i18n import _
from npu_lab.text.units import format_bytes
from npu_lab.timing.memory import count_lines

RECOMMENDED_COPY_BYTES = 16 * 1024  # recommended by the vendor's guide
OVERHEADS = (  # the chip parameters that are fixed costs of an instruction
    *("issue_cycles", "queue_cycles", "vector_startup_cycles", "copy_cycles"),
    *("l2_latency_cycles", "hbm_latency_cycles"),
)


def is_buffer_wait(spec: CoreSpec, record: Record) -> bool:
    """Return whether `record` makes a load wait for a free buffer, or V wait for a store."""
    if record.action is not Action.WAIT:
        return False
    setter, waiter, _id = split_flag(record.flag)
    return spec.pipes[waiter].role is PipeRole.LOAD or spec.pipes[setter].role is PipeRole.STORE


def check_small_copies(profile: KernelProfile) -> RuleResult:
    """Tiles are 8 KiB or less, and UB has room for larger ones.

    In the estimate, a larger tile shares the costs of latency, issue and start-up.
    """
    size = profile.tile_bytes
    used = profile.chip.safe_ub_bytes - profile.free_ub_bytes - profile.constant_bytes
    tiles = profile.tiles // len(profile.blocks)
    # Keep two tiles for each core: the first load and the last store overlap nothing.
    factor = min(
        RECOMMENDED_COPY_BYTES // (size or 1), 1 + profile.free_ub_bytes // (used or 1), tiles // 2
    )
    if factor < 2:
        return None
    factor = 2 ** (factor.bit_length() - 1)  # round down to a power of two
    message = _(
        "Copies average {size}, and every tile pays the same latency and start-up. "
        "Take {factor} times as much at a time ({better}), as a longer tile or as several rows, "
        "and let each instruction cover it all."
    ).format(size=format_bytes(size), factor=factor, better=format_bytes(size * factor))
    shared = {parameter: getattr(profile.chip, parameter) / factor for parameter in OVERHEADS}
    saving = profile.estimate_saving_us(lambda record, copy: (record, copy), **shared)
    return saving, (record.site for record, _copy in profile.copies), message


def check_single_buffering(profile: KernelProfile) -> RuleResult:
    """Three or more tiles pass through one buffer, and UB has room for a second.

    In the estimate, nothing waits for a free buffer.
    """
    buffers: dict[Buffer, None] = {}  # an ordered set of the buffers that tiles reuse
    for block in profile.blocks:
        moved = Counter(block.records[copy.step] for copy in block.transfers)
        for record, count in moved.items():
            buffers |= {o.buffer: None for o in record.reads + record.writes if count > 2}
    # Static tensors do not declare pairs, but a double-buffered kernel has four or more.
    single = [b for b in buffers if b.slots == 1 and (b.in_queue or len(buffers) <= 3)]
    extra = sum(buffer.size_bytes for buffer in single)
    if not single or extra > profile.free_ub_bytes:
        return None
    message = _(
        "With one buffer for {names}, copies and arithmetic take turns. "
        "Use two, so that one tile moves while V works on another. That takes {size} more UB."
    ).format(names=format_names(buffer.name for buffer in single), size=format_bytes(extra))
    spec = profile.chip.core_kinds[0]
    edit = create_drop_edit(lambda record: is_buffer_wait(spec, record))
    return profile.estimate_saving_us(edit), (b.site for b in single), message


def check_barriers(profile: KernelProfile) -> RuleResult:
    """Each block runs a `PIPE_ALL` barrier twice or more.

    In the estimate, the barriers are dropped, and nothing waits for a free buffer.
    """
    sites = profile.count_sites(lambda record: record.action == Action.DRAIN)
    if sites.total() < 2 * len(profile.blocks):
        return None
    message = _(
        "`PIPE_ALL` stops all four pipes, {count:,} times a block. Let queues with two buffers "
        "order the work: a flag holds up only the pipe that has to wait."
    ).format(count=sites.total() // len(profile.blocks))
    spec = profile.chip.core_kinds[0]
    edit = create_drop_edit(
        lambda record: record.action == Action.DRAIN or is_buffer_wait(spec, record)
    )
    return profile.estimate_saving_us(edit), sites, message


def check_unaligned_bursts(profile: KernelProfile) -> RuleResult:
    """Copies touch a tenth more 512-byte lines of GM than they need.

    In the estimate, each such copy becomes one aligned burst.
    """
    line_bytes = profile.chip.l2.line_bytes

    def count_copy_lines(copy: Transfer) -> int:
        shape = copy.burst_bytes, copy.bursts, copy.pitch_bytes
        return count_lines(copy.start % line_bytes, *shape, line_bytes)[0]

    def align_copy(copy: Transfer) -> Transfer:
        start, size = copy.start - copy.start % line_bytes, copy.size_bytes
        return copy._replace(start=start, burst_bytes=size, bursts=1, pitch_bytes=size)

    wasteful = [
        (r, copy)
        for r, copy in profile.copies
        if count_copy_lines(copy) > 1.1 * count_copy_lines(align_copy(copy))
    ]
    if not wasteful:
        return None
    message = _(
        "GM moves in lines of 512 bytes, and the copies of {names} use only {share:.0%} of the "
        "lines that they touch. Start bursts on multiples of 512 bytes, and join short ones."
    ).format(
        names=format_names(copy.array.name for _record, copy in wasteful),
        share=sum(c.size_bytes for _r, c in wasteful)
        / sum(count_copy_lines(c) * line_bytes for _r, c in wasteful),
    )
    saving = profile.estimate_saving_us(lambda record, copy: (record, copy and align_copy(copy)))
    return saving, (record.site for record, _copy in wasteful), message


def check_repeated_reads(profile: KernelProfile) -> RuleResult:
    """A core loads bytes again that would have fitted in UB, or makes a third pass.

    In the estimate, the repeated loads are dropped.
    """
    reloads: dict[
        int, tuple[SourceLocation, Transfer]
    ] = {}  # by id, as other cores have equal transfers
    for block in profile.blocks:
        loaded: Counter[object] = Counter()  # the bytes so far, by array
        load_positions: dict[object, list[int]] = {}
        for copy in (c for c in block.transfers if block.records[c.step].action == Action.LOAD):
            earlier = load_positions.setdefault(copy._replace(step=0), [])
            earlier.append(loaded[copy.array])
            loaded[copy.array] += copy.size_bytes
            # The data could stay in UB if all loads in between fit. Otherwise two passes suffice.
            fits = len(earlier) > 1 and earlier[-1] - earlier[-2] <= profile.free_ub_bytes
            if fits or (len(earlier) > 2 and copy.array.size_bytes >= profile.largest_bytes):
                reloads[id(copy)] = block.records[copy.step].site, copy
    if not reloads:
        return None
    message = _(
        "Each core loads the same parts of {names} again, {size} in all. Load them once and keep "
        "them in UB or, if they are too long for it, gather all the statistics in one pass."
    ).format(
        names=format_names(copy.array.name for _site, copy in reloads.values()),
        size=format_bytes(sum(copy.size_bytes for _site, copy in reloads.values())),
    )
    saving = profile.estimate_saving_us(
        lambda record, copy: None if id(copy) in reloads else (record, copy)
    )
    return saving, (site for site, _copy in reloads.values()), message
