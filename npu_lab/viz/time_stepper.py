"""The stepper in estimated time: the pipes run concurrently, so several instructions are active.

As in `lab.replay`, an instruction reads its operands when it starts and writes when it ends.
"""

from itertools import pairwise

from npu_lab.machine.memory import Buffer, GmArray
from npu_lab.machine.scalar_cache import get_cache_line
from npu_lab.machine.spec import PipeRole
from npu_lab.machine.trace import COPY_ACTIONS, DATA_ACTIONS, Action, S, Transfer
from npu_lab.runtime.replay import get_memory_at
from npu_lab.text.i18n import N_, _
from npu_lab.timing import CoreTimeline
from npu_lab.viz.canvas import (
    BACKGROUND_COLOUR,
    MUTED_COLOUR,
    PIPE_COLOURS,
    TEXT_COLOUR,
    Area,
    tint_colour,
)
from npu_lab.viz.change_detection import NotebookBindings
from npu_lab.viz.controls import Position
from npu_lab.viz.dataflow import Dataflow
from npu_lab.viz.diagram import draw_panel
from npu_lab.viz.finding_banner import create_banners, draw_banners
from npu_lab.viz.lane_drawing import draw_lanes
from npu_lab.viz.lanes import Bar, Interval, Lanes
from npu_lab.viz.snapshots import BufferSnapshot, Progress, RecordedBlock, Stepper

STEPS_PER_PAGE = 120  # the timeline shows this many steps at a time
PLAY_INTERVAL_MS = 600
STATUS_HEIGHT, LANE_HEIGHT = 54, 25
ACTIVITIES = {
    PipeRole.LOAD: N_("{pipe} loads {tiles}"),
    PipeRole.COMPUTE: N_("{pipe} computes {tiles}"),
    PipeRole.STORE: N_("{pipe} stores {tiles}"),
    PipeRole.SCALAR: N_("{pipe} accesses one element"),
}


class TimeStepper(Stepper):
    """Has a step for each interval in which no instruction on data starts or ends.

    `times_us` has the estimated time of each step, which is the middle of its interval. The first
    step is the start of the block, and the last is its end.
    """

    def __init__(self, block: RecordedBlock, start: int, notebook: NotebookBindings) -> None:
        self._timeline = timeline = block.run.timelines[block.launch]
        self._times = times = timeline.cores[block.core.block]
        origin_us = block.run.schedule.launch_starts[block.launch] + timeline.launch_us
        self._lanes = Lanes("", block.run)
        self._lanes.add_block(times, origin_us, race_steps=[])
        self._waits = {pipe: self._lanes.collect_waits(pipe) for pipe in self._lanes.rows}
        self._data_bars = sorted(
            (bar for bar in self._lanes.bars if bar.record.action in DATA_ACTIONS),
            key=lambda bar: bar.end_us,
        )
        self._gm_writes = [write for core in timeline.cores for write in _list_gm_writes(core)]
        self._cycles = _choose_cycles(times)
        self.times_us = [origin_us + cycle / times.chip.clock_mhz for cycle in self._cycles]
        self._dataflow = Dataflow(block)
        height = 106 + self._dataflow.height + STATUS_HEIGHT + LANE_HEIGHT * len(block.spec.pipes)
        super().__init__(block, height + 14, len(self._cycles), start, notebook)
        self._controls.add_play_button("step", PLAY_INTERVAL_MS)

    def _split_bars(self, step: int) -> tuple[list[Bar], list[Bar]]:
        """Return the instructions on data that have finished at `step`, and the running ones."""
        cycle, starts, ends = self._cycles[step], self._times.start_cycle, self._times.end_cycle
        return (
            [bar for bar in self._data_bars if ends[bar.step] <= cycle],
            [bar for bar in self._data_bars if starts[bar.step] < cycle < ends[bar.step]],
        )

    def take_snapshots(self, step: int) -> dict[GmArray | Buffer, BufferSnapshot]:
        block, cycle, (finished, running) = self._block, self._cycles[step], self._split_bars(step)
        progress = Progress(
            [bar.record for bar in finished],
            [bar.record for bar in running],
            [transfer for end_cycle, transfer in self._gm_writes if end_cycle <= cycle],
            [transfer for bar in running if (transfer := block.core.find_transfer(bar.step))],
        )
        contents = get_memory_at(block.tape, self._timeline, block.core.block, cycle)
        return block.take_snapshots(contents, progress)

    def draw_frame(self, area: Area, position: Position) -> None:
        [step] = position
        time_us, (finished, running) = self.times_us[step], self._split_bars(step)
        statuses = {pipe: self._describe_pipe(pipe, time_us, running) for pipe in self._lanes.rows}
        text = _(
            "{time:,.3f} µs since the launch (estimate). Values change when an instruction ends."
        )
        note = text.format(time=time_us)
        legend = [(_("not written yet"), "empty")]
        area = draw_banners(area, create_banners({"": self.run}))
        area = area.draw_heading(self._create_title(step, statuses, running), note, legend)
        self._dataflow.draw(area, self.take_snapshots(step), finished, running)
        area = area.apply_margins(top=self._dataflow.height + 6)
        self._draw_statuses(area, statuses, running)
        window = self._choose_window(step)
        axes = draw_lanes(area.apply_margins(top=STATUS_HEIGHT + 8), [self._lanes], window)
        axes.axvline(
            time_us, color=TEXT_COLOUR, linewidth=2, marker="v", markevery=[1], clip_on=False
        )

    def _choose_window(self, step: int) -> Interval:
        """Return the time window of the page that holds `step`, so the axis rarely moves."""
        first = step - step % STEPS_PER_PAGE
        last = min(first + STEPS_PER_PAGE, len(self.times_us) - 1)
        start_us = self.times_us[max(0, last - STEPS_PER_PAGE)]
        return start_us, max(self.times_us[last], start_us + 0.01)

    def _describe_pipe(self, pipe: int, time_us: float, running: list[Bar]) -> str:
        name = self._block.spec.pipe_names[pipe]
        if bars := [bar for bar in running if bar.record.pipe == pipe]:
            first, last = min(bar.tile for bar in bars), max(bar.tile for bar in bars)
            tiles = _("tile {tile}") if first == last else _("tiles {tile}–{last}")
            role = self._block.spec.pipes[pipe].role
            if bars[0].record.action in COPY_ACTIONS:  # one pipe may copy in both directions
                role = PipeRole.LOAD if bars[0].record.action is Action.LOAD else PipeRole.STORE
            return _(ACTIVITIES[role]).format(pipe=name, tiles=tiles.format(tile=first, last=last))
        for cause, intervals in self._waits[pipe].items():
            if any(start_us < time_us < stop_us for start_us, stop_us in intervals):
                return _("{pipe} waits for {cause}").format(pipe=name, cause=cause)
        if pipe == S and self._lanes.find_visible_bars(S, (time_us, time_us)):
            return _("{pipe} issues instructions").format(pipe=name)
        return _("{pipe} is idle").format(pipe=name)

    def _create_title(self, step: int, statuses: dict[int, str], running: list[Bar]) -> str:
        """Return what the active pipes do, and what the compute pipes do even if they wait."""
        if step == 0:
            return _("The block has not started yet")
        if step == len(self._cycles) - 1:
            return _("The block has finished")
        pipes = {bar.record.pipe for bar in running} or {S}
        pipes.update(self._block.spec.find_pipes(PipeRole.COMPUTE))
        return ", ".join(status for pipe, status in statuses.items() if pipe in pipes)

    def _draw_statuses(self, area: Area, statuses: dict[int, str], running: list[Bar]) -> None:
        """Draw a box for each pipe, with its status and the source line that it runs."""
        pitch = (area.width + 8) / len(statuses)
        for column, (pipe, status) in enumerate(statuses.items()):
            box = area.create_subarea(column * pitch, 0, pitch - 8, STATUS_HEIGHT - 10)
            colour = PIPE_COLOURS[self._block.spec.pipes[pipe].role]
            bar = next((bar for bar in running if bar.record.pipe == pipe), None)
            if bar is None:
                draw_panel(box, BACKGROUND_COLOUR, BACKGROUND_COLOUR)
                box.draw_text(10, box.height / 2, status, 12, box.width - 20, color=MUTED_COLOUR)
                continue
            line = bar.describe_line(bar.record.call)
            draw_panel(box, tint_colour(colour, 0.15), colour)
            box.draw_text(10, 14, status, 12, box.width - 20, weight="bold")
            box.draw_text(10, 31, line, 11, box.width - 20, color=MUTED_COLOUR)


def _choose_cycles(times: CoreTimeline) -> list[float]:
    """Return the block's first and last cycles, and one between each two consecutive events."""
    events = {times.begin_cycle, times.finish_cycle}
    for record, start, end in zip(times.trace.records, times.start_cycle, times.end_cycle):
        if record.action in DATA_ACTIONS:
            events |= {start, end}
    middles = [(start + end) / 2 for start, end in pairwise(sorted(events)) if end - start > 1e-6]
    return [times.begin_cycle, *middles, times.finish_cycle]


def _list_gm_writes(times: CoreTimeline) -> list[tuple[float, Transfer]]:
    """Return each write of a block, with the cycle at which its data reaches GM."""
    core, writes = times.trace, []
    for transfer in (transfer for transfer in core.transfers if transfer.is_write):
        cycle = times.end_cycle[transfer.step]
        if core.records[transfer.step].action is Action.SCALAR_GM:
            # S writes to its cache, which keeps the line until a write-back or the block's end.
            line = get_cache_line(transfer.array, transfer.start)
            writebacks = (
                times.start_cycle[step]
                for step, array, start in core.writebacks
                if step > transfer.step and (array is None or get_cache_line(array, start) == line)
            )
            cycle = next(writebacks, max(times.end_cycle))
        writes.append((cycle, transfer))
    return writes
