"""The event loop of a launch, and the start time of each launch on a server with several cards.

The loop advances the core with the earliest time, so memory is reserved in order. Each card runs
its launches independently. An all-reduce starts when the last of its cards is ready, and blocks
them all until it ends.
"""

from collections import defaultdict, deque
from collections.abc import Sequence
from heapq import heappop, heappush, heapreplace
from typing import NamedTuple

from npu_lab.machine.trace import AllReduce, CoreTrace, Trace
from npu_lab.timing.memory import Cache, Memory, create_initial_cache
from npu_lab.timing.pipes import AT_BARRIER, CostTable, PipeScheduler
from npu_lab.timing.timeline import CoreTimeline, Timeline


def schedule_launch(trace: Trace) -> Timeline:
    """Return the estimated timeline of `trace`, as the only launch."""
    return schedule_launches([trace])[0]


def schedule_launches(traces: Sequence[Trace]) -> list[Timeline]:
    """Return the timelines of the consecutive launches `traces`. L2 persists between them."""
    timelines = []
    for device in dict.fromkeys(trace.device for trace in traces):
        launches = [trace for trace in traces if trace.device == device]
        cache, launched = create_initial_cache(launches), set()
        for trace in launches:
            is_first = not device.warm and trace.function not in launched
            launched.add(trace.function)
            timelines.append(_schedule_with_cache(trace, cache, is_first))
    by_trace = {timeline.trace: timeline for timeline in timelines}
    return [by_trace[trace] for trace in traces]


def _schedule_with_cache(trace: Trace, cache: Cache, is_first_launch: bool) -> Timeline:
    """Return the timeline of `trace`, with `cache` as the state of L2."""
    chip = trace.device.chip
    memory = Memory(chip, cache)
    cold_cores = min(trace.blocks, chip.cores) if is_first_launch else 0
    return Timeline(
        trace,
        launch_us=chip.launch_us + chip.cold_core_us * cold_cores,
        cores=_run_blocks(trace, memory),
        l2_bytes=memory.l2_lines * chip.l2.line_bytes,
        hbm_read_bytes=memory.hbm_read_lines * chip.l2.line_bytes,
        hbm_write_bytes=memory.hbm_write_lines * chip.l2.line_bytes,
    )


def _run_blocks(trace: Trace, memory: Memory) -> list[CoreTimeline]:
    chip = memory.chip
    costs = [CostTable(chip, kind) for kind in range(len(chip.core_kinds))]
    # Physical cores are numbered in order of kind, and each runs the blocks of its own kind.
    kinds: dict[int, int] = {}  # of each physical core in use
    pending = [deque(block for block in trace.cores if block.kind == table.kind) for table in costs]
    timelines: dict[CoreTrace, CoreTimeline] = {}
    running: list[tuple[float, int, PipeScheduler]] = []  # a heap of (current cycle, core, pipes)

    def start_next_block(core: int, cycle: float) -> None:
        if blocks := pending[kinds[core]]:
            timeline = CoreTimeline(blocks.popleft(), chip, core, cycle)
            timelines[timeline.trace] = timeline
            pipes = PipeScheduler(timeline, memory, costs[kinds[core]], trace.auto_sync)
            heappush(running, (cycle, core, pipes))

    first_core = 0
    for kind, spec in enumerate(chip.core_kinds):
        for core in range(first_core, first_core + min(spec.count, len(pending[kind]))):
            kinds[core] = kind
            start_next_block(core, 0.0)
        first_core += spec.count
    idle: set[int] = set()  # cores whose block has ended; they stay in the heap until that cycle
    while running:
        cycle, core, pipes = running[0]
        if cycle == AT_BARRIER:  # the minimum, so every running core is at the barrier
            release_cycle = (
                max(entry[2].timeline.finish_cycle for entry in running) + chip.sync_all_cycles
            )
            running[:] = sorted((release_cycle, core, pipes) for _, core, pipes in running)
            for _, _, pipes in running:
                pipes.barrier_release_cycle = release_cycle
        elif (next_cycle := next(pipes.steps, None)) is not None:
            heapreplace(running, (next_cycle, core, pipes))
        elif core not in idle:
            idle.add(core)
            heapreplace(running, (pipes.timeline.finish_cycle, core, pipes))
        else:
            idle.remove(core)
            heappop(running)
            start_next_block(core, cycle + chip.next_block_cycles)
    return [timelines[block] for block in trace.cores]


class Schedule(NamedTuple):
    """The times of launches and collectives, in µs since the host's first launch."""

    launch_starts: list[float]
    collectives: list[tuple[float, float]]  # the start and the end of each
    time_us: float


def estimate_all_reduce_us(collective: AllReduce) -> float:
    """Return the time of `collective` by HCCL's cost model for a full mesh.

    It has two steps, a reduce-scatter and an all-gather, and each uses all the links at once. The
    time of the reduction itself is not published, and is assumed to be within the latency.
    """
    card_count, chip = len(collective.cards), collective.device.chip
    step_us = chip.link_latency_us + collective.size_bytes / card_count / chip.link_bytes_per_us
    return 2 * step_us if card_count > 1 else 0.0


def schedule_cards(launches: Sequence[Timeline], collectives: Sequence[AllReduce]) -> Schedule:
    ready: dict[int, float] = defaultdict(float)  # by card: when its queued work finishes
    starts: list[float] = []
    intervals: list[tuple[float, float]] = []

    def run_launches_until(count: int) -> None:
        for launch in launches[len(starts) : count]:
            starts.append(ready[launch.trace.device.card])
            ready[launch.trace.device.card] += launch.time_us

    for collective in collectives:
        run_launches_until(collective.after_launches)
        start = max(ready[card] for card in collective.cards)
        intervals.append((start, start + estimate_all_reduce_us(collective)))
        ready |= dict.fromkeys(collective.cards, intervals[-1][1])
    run_launches_until(len(launches))
    return Schedule(starts, intervals, max(ready.values(), default=0.0))
