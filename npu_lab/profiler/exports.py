"""Estimated timelines in the file formats of the vendor's profiler, msprof."""

import csv
import io
import json
from collections.abc import Container, Iterator
from pathlib import Path

from npu_lab.machine.spec import PipeRole
from npu_lab.machine.trace import Action, S
from npu_lab.runtime.run import Run
from npu_lab.timing import CoreTimeline

NOTE = "Times are estimates from npu-lab's model; nothing ran on an NPU"
# The order of the pipes' columns in msprof's op_summary.csv.
COLUMN_ROLES = PipeRole.COMPUTE, PipeRole.SCALAR, PipeRole.LOAD, PipeRole.STORE
COLUMNS = [
    *("Task ID", "Op Name", "Task Type", "Task Start Time(us)", "Task Duration(us)", "Block Num"),
    *("Input Shapes", "Output Shapes", "aiv_time(us)", "aiv_total_cycles"),
]


def write_text_file(path: str | Path, text: str) -> Path:
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text, encoding="utf-8", newline="")
    return Path(path)


def format_op_summary(run: Run) -> str:
    """Return the CSV text. As in msprof, ratios are fractions of `aiv_time`, the cores' mean."""
    spec = run.device.chip.core_kinds[0]
    pipes = [spec.pipes[index] for index in spec.find_pipes(*COLUMN_ROLES)]
    counters = [f"{pipe.counter_name}_{unit}" for pipe in pipes for unit in ("time(us)", "ratio")]
    rows: list[list[object]] = []
    for task, (start_us, launch) in enumerate(zip(run.schedule.launch_starts, run.timelines)):
        trace, chip, busy = launch.trace, launch.chip, launch.pipe_busy_us
        cycles = sum(block.finish_cycle - block.begin_cycle for block in launch.cores)
        mean_us = cycles / chip.clock_mhz / max(1, min(len(launch.cores), chip.cores))
        shapes = [
            ";".join(",".join(map(str, a.shape)) for a in trace.arrays if a.written == written)
            for written in (False, True)
        ]
        row: list[object] = [
            task,
            trace.name,
            "AI_VECTOR_CORE",
            start_us,
            launch.time_us,
            trace.blocks,
        ]
        row += [*shapes, mean_us, round(cycles)]
        row += [busy[pipe.name] / divisor for pipe in pipes for divisor in (1, mean_us or 1)]
        rows.append([f"{cell:.3f}" if isinstance(cell, float) else cell for cell in [*row, NOTE]])
    text = io.StringIO()
    csv.writer(text).writerows([[*COLUMNS, *counters, "Note"], *rows])
    return text.getvalue()


def format_chrome_trace(run: Run, cores: Container[int] | None) -> str:
    """Return JSON with a process per core and a thread per pipe. Process 1 has the cards."""
    processes = {1: "launches (estimated)"}
    threads: dict[int, list[str]] = {1: []}  # the names of each process's pipes
    events = [
        _create_slice_event("all_reduce", 1, 1 + card, *interval, {"bytes": collective.size_bytes})
        for interval, collective in zip(run.schedule.collectives, run.collectives)
        for card in collective.cards
    ]
    for start_us, launch in zip(run.schedule.launch_starts, run.timelines):
        card = launch.trace.device.card
        events.append(
            _create_slice_event(
                launch.trace.name, 1, 1 + card, start_us, start_us + launch.time_us, {}
            )
        )
        prefix = f"card{card}." if len(run.cards) > 1 else ""
        zero_us, mhz = start_us + launch.launch_us, launch.chip.clock_mhz
        for block in (block for block in launch.cores if cores is None or block.core in cores):
            pid = card * launch.chip.cores + block.core + 2
            processes[pid] = f"{prefix}core{block.core}.veccore0 (estimated)"
            threads[pid] = [pipe.trace_name or pipe.name for pipe in block.spec.pipes]
            for step, pipe, name, *cycles in _iterate_slices(block):
                site = block.trace.records[step].site
                args: dict[str, object] = {
                    "code": f"{site.heading}:{site.line} | {site.text}",
                    "block": block.trace.block,
                }
                start, end = (zero_us + cycle / mhz for cycle in cycles)
                events.append(_create_slice_event(name, pid, pid * 10 + pipe, start, end, args))
    labels: list[dict[str, object]] = []
    for pid, name in processes.items():
        labels.append({"ph": "M", "name": "process_name", "pid": pid, "args": {"name": name}})
        for pipe, lane in enumerate(threads[pid]):
            thread = {"pid": pid, "tid": pid * 10 + pipe, "args": {"name": lane}}
            labels.append({"ph": "M", "name": "thread_name", **thread})
    events = labels + [event for event in events if event["dur"]]
    return json.dumps({"displayTimeUnit": "ns", "otherData": {"note": NOTE}, "traceEvents": events})


def _create_slice_event(
    name: str, pid: int, tid: int, start: float, end: float, args: dict[str, object]
) -> dict[str, object]:
    # Perfetto uses integer nanoseconds. Rounding both edges keeps adjacent slices disjoint.
    start_ns, end_ns = round(start * 1000), round(end * 1000)
    times = {"ts": start_ns / 1000, "dur": (end_ns - start_ns) / 1000}
    return {"name": name, "ph": "X", "pid": pid, "tid": tid, **times, "args": args}


def _iterate_slices(block: CoreTimeline) -> Iterator[tuple[int, int, str, float, float]]:
    """Yield (step, pipe, name, start, end) for each slice.

    Slices on a lane cannot overlap, so a copy starts when the previous one has completed.
    """
    lane_end_cycles = [block.begin_cycle] * len(block.spec.pipes)
    stalled = {step: start + cycles for step, _cause, start, cycles in block.scalar_stalls}
    for step, record in enumerate(block.trace.records):
        start, end = block.start_cycle[step], block.end_cycle[step]
        issued = lane_end_cycles[S] + block.costs[step].issue_cycles
        spans = [
            (S, record.call, lane_end_cycles[S], issued),
            (S, "stall", issued, stalled.get(step, 0)),
        ]
        if record.action in (Action.SCALAR_LOCAL, Action.SCALAR_GM):  # these stall, then execute
            spans = [(S, "stall", lane_end_cycles[S], start), (S, record.call, start, end)]
        elif record.pipe != S:
            name = "WAIT_FLAG" if record.action == Action.WAIT else record.call
            spans.append((record.pipe, name, start, end))
        for pipe, name, start, end in spans:
            if end > (start := max(start, lane_end_cycles[pipe])):
                lane_end_cycles[pipe] = end
                yield step, pipe, name, start, end
