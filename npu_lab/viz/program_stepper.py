"""The stepper in program order: each step runs one instruction, and shows its source line."""

import linecache
import textwrap

from npu_lab.machine.memory import Buffer, GmArray
from npu_lab.machine.source_location import SourceLocation
from npu_lab.machine.spec import GM, PipeRole
from npu_lab.machine.trace import Action, Record, split_flag
from npu_lab.text.i18n import N_, _
from npu_lab.viz.canvas import (
    BACKGROUND_COLOUR,
    BORDER_COLOUR,
    MUTED_COLOUR,
    PIPE_COLOURS,
    TEXT_COLOUR,
    Area,
    get_font_families,
    tint_colour,
)
from npu_lab.viz.change_detection import NotebookBindings
from npu_lab.viz.controls import Position
from npu_lab.viz.diagram import draw_panel
from npu_lab.viz.finding_banner import create_banners, draw_banners
from npu_lab.viz.snapshots import (
    KNOWN_COLOUR,
    BufferSnapshot,
    Progress,
    RecordedBlock,
    Stepper,
    draw_mask,
    find_true_ranges,
    format_element,
)

VALUES_PER_ROW = 16  # values shown in a row
MAX_ROWS = 8
ROW_HEIGHT, LINE_HEIGHT, SOURCE_LINES, LABEL_WIDTH = 46, 19, 7, 190
CAPTIONS = {
    Action.LOAD: N_("{pipe} copies {gm} from GM into {written} in {memory}"),
    Action.STORE: N_("{pipe} copies {read} from {memory} out to {gm} in GM"),
    Action.SCALAR_LOCAL: N_("{pipe} runs {call} on one value in {memory}"),
    Action.SCALAR_GM: N_("{pipe} runs {call} on {gm} in GM"),
    Action.SET: N_("{pipe} sets a flag for {waiter} when its earlier instructions have finished"),
    Action.WAIT: N_("{pipe} waits for the flag from {setter}"),
    Action.BARRIER: N_("{pipe} waits for its earlier instructions to finish"),
    Action.DRAIN: N_("All pipes wait for their earlier instructions to finish"),
    Action.SYNC_ALL: N_("This core waits for all the others"),
    Action.BOOKKEEPING: N_("{pipe} runs {call}, which moves no data"),
}


class ProgramStepper(Stepper):
    """Its slider is the number of instructions that have run."""

    def __init__(self, block: RecordedBlock, start: int, notebook: NotebookBindings) -> None:
        self._core, self._spec, self._phases = block.core, block.spec, block.trace.list_phases()
        row_count = min(MAX_ROWS, len(block.trace.arrays) + len(block.buffers))
        height = 98 + SOURCE_LINES * LINE_HEIGHT + row_count * ROW_HEIGHT
        super().__init__(block, height, len(block.core.records) + 1, start, notebook)
        self.sliders["step"].layout.width = "calc(100% - 14px)"

    def take_snapshots(self, step: int) -> dict[GmArray | Buffer, BufferSnapshot]:
        # Blocks run one after another between sync_all barriers, which separate the phases.
        block, records = self._core.block, self._core.records[:step]
        phase_ends = (phase.steps.stop for phase in self._phases if phase.core.block == block)
        order = sum(end < step for end in phase_ends), block, step - 1
        finished_writes = [
            transfer
            for phase in self._phases
            for transfer in phase.transfers
            if transfer.is_write and (phase.number, phase.core.block, transfer.step) <= order
        ]
        transfer = self._core.find_transfer(step - 1)
        progress = Progress(records, records[-1:], finished_writes, [transfer] if transfer else [])
        return self._block.take_snapshots(self._block.tape.get_memory_after(block, step), progress)

    def draw_frame(self, area: Area, position: Position) -> None:
        [step], records = position, self._core.records
        record = records[step - 1] if step else None
        colour = PIPE_COLOURS[self._spec.pipes[record.pipe].role] if record else MUTED_COLOUR
        legend = [
            (_("just written"), tint_colour(colour, 0.55)),
            (_("just read"), "outline"),
            (_("not written yet"), "empty"),
        ]
        note = _("Step {step:,} of {steps:,}, in program order")
        area = draw_banners(area, create_banners({"": self.run})).draw_heading(
            self._create_caption(record, step), note.format(step=step, steps=len(records)), legend
        )
        height = SOURCE_LINES * LINE_HEIGHT + 10
        if records:
            source_area = area.create_subarea(0, 2, area.width - 100, height)
            _draw_source(source_area, (record or records[0]).site, colour if record else None)
        self._draw_pipes(area.create_subarea(area.width - 88, 2, 88, height + 5), record, colour)
        self._draw_memory(area.apply_margins(top=height + 16), step, colour)

    def _draw_memory(self, area: Area, step: int, colour: str) -> None:
        """Draw a row for each array and buffer. If there are too many, keep those accessed."""
        snapshots, variables = self.take_snapshots(step), self._find_variables(step)
        accessed_first = sorted(
            snapshots, key=lambda key: not (snapshots[key].changed | snapshots[key].read).any()
        )
        memory = ""
        for row, key in enumerate(key for key in snapshots if key in accessed_first[:MAX_ROWS]):
            part, snapshot = area.apply_margins(top=row * ROW_HEIGHT), snapshots[key]
            if snapshot.memory != memory:
                memory = snapshot.memory
                part.draw_box(0, -2, part.width, 1 if row else 0, BORDER_COLOUR)
                part.draw_text(0, 17, memory, 14, weight="bold")
            name = variables.get(key, snapshot.name)
            label = name if name == snapshot.name else f"{name} ({snapshot.name})"
            part.draw_text(LABEL_WIDTH - 8, 11, label, 12, LABEL_WIDTH - 40, ha="right")
            _draw_snapshot(part.apply_margins(left=LABEL_WIDTH), snapshot, colour)

    def _find_variables(self, step: int) -> dict[GmArray | Buffer, str]:
        """Return each buffer's variable names in its latest access at `step`, else in its first."""
        records, variables = self._core.records, dict[GmArray | Buffer, str]()
        for record in dict.fromkeys(records[:step][::-1] + records[step:]):
            accesses = record.writes + record.reads
            for buffer in {access.buffer for access in accesses} - variables.keys():
                names = (a.get_name(record.site) for a in accesses if a.buffer == buffer)
                variables[buffer] = ", ".join(dict.fromkeys(names))
        return variables

    def _draw_pipes(self, area: Area, record: Record | None, colour: str) -> None:
        """Draw a box for each pipe, and fill the one that runs `record`."""
        indices = self._spec.find_pipes(*PipeRole)
        for index, part in zip(indices, area.split_rows(len(indices))):
            pipe, is_active = self._spec.pipes[index], record is not None and record.pipe == index
            draw_panel(
                part.apply_margins(bottom=5),
                *([colour] * 2 if is_active else [BACKGROUND_COLOUR] * 2),
            )
            is_dark = pipe.role in (PipeRole.LOAD, PipeRole.COMPUTE)
            text_colour = MUTED_COLOUR if not is_active else "white" if is_dark else TEXT_COLOUR
            part.draw_text(
                44,
                part.height / 2 - 2.5,
                pipe.name,
                13,
                ha="center",
                weight="bold",
                color=text_colour,
            )

    def _create_caption(self, record: Record | None, step: int) -> str:
        if record is None:
            text = _("Before the kernel starts, {memory} holds no data")
            return text.format(memory=" + ".join(self._spec.address_ranges))
        setter, waiter, _event_id = split_flag(max(record.flag, 0))
        names = self._spec.pipe_names
        fields = {"pipe": names[record.pipe], "setter": names[setter], "waiter": names[waiter]}
        fields["memory"] = next((access.memory for access in record.reads + record.writes), GM)
        for name, accesses in (("read", record.reads), ("written", record.writes)):
            spans = [(a, a.spans[0][0], a.spans[-1][1]) for a in accesses if a.spans]
            fields[name] = ", ".join(
                a.format_range(record.site, start, stop) for a, start, stop in spans
            )
        copies = [copy for copy in self._core.transfers if copy.step == step - 1 and copy.spans]
        fields["gm"] = ", ".join(copy.format_range() for copy in copies)
        caption = CAPTIONS.get(record.action, N_("{pipe} runs {call} and writes {written}"))
        return _(caption).format(call=record.call, **fields)


def _draw_source(area: Area, site: SourceLocation, colour: str | None) -> None:
    """Draw the source lines around `site`, within its function."""
    draw_panel(area, BACKGROUND_COLOUR, BACKGROUND_COLOUR)
    function_lines = site.language.get_function_lines(site)
    first = max(
        min(function_lines),
        min(site.line - SOURCE_LINES // 2, max(function_lines) - SOURCE_LINES + 1),
    )
    numbers = range(first, min(first + SOURCE_LINES, max(function_lines) + 1))
    source = textwrap.dedent("".join(linecache.getline(site.file, n) or "\n" for n in numbers))
    for row, (number, line) in enumerate(zip(numbers, source.splitlines())):
        y, is_current = 5 + row * LINE_HEIGHT, colour and number == site.line
        if colour and is_current:
            area.draw_box(0, y, area.width, LINE_HEIGHT, tint_colour(colour, 0.25))
        text = f"{number:>4}  {line}"
        text = text if len(text) <= 106 else text[:105] + "…"
        style = {
            "family": get_font_families("DejaVu Sans Mono"),
            "color": TEXT_COLOUR if is_current else MUTED_COLOUR,
        }
        area.draw_text(2, y + LINE_HEIGHT / 2, text, 12, 1e9, **style)


def _draw_snapshot(area: Area, snapshot: BufferSnapshot, colour: str) -> None:
    """Draw 16 values from the first accessed one, and an overview strip for a longer tensor."""
    size, width = snapshot.values.size, area.width / VALUES_PER_ROW
    first = max(
        0,
        min(int((snapshot.changed | snapshot.read).argmax()) if size else 0, size - VALUES_PER_ROW),
    )
    subtitle = (
        f"[{first}:{first + VALUES_PER_ROW}]"
        if size > VALUES_PER_ROW
        else str(snapshot.values.dtype)
    )
    area.draw_text(-8, 27, subtitle, 10, 96, ha="right", color=MUTED_COLOUR)
    for cell, index in enumerate(range(first, min(size, first + VALUES_PER_ROW))):
        fill = (
            tint_colour(colour, 0.55)
            if snapshot.changed[index]
            else KNOWN_COLOUR
            if snapshot.known[index]
            else "empty"
        )
        area.draw_box(cell * width + 1, 4, width - 2, 26, fill)
        if snapshot.known[index]:
            text = format_element(snapshot.values[index])
            area.draw_text((cell + 0.5) * width, 17, text, 11, width - 4, ha="center")
    for start, stop in find_true_ranges(snapshot.read[first : first + VALUES_PER_ROW]):
        area.draw_box(start * width, 3, (stop - start) * width, 28, "outline")
    if size > VALUES_PER_ROW:
        strip = area.create_subarea(0, 34, area.width, 5)
        strip.draw_box(0, 0, strip.width, strip.height, BACKGROUND_COLOUR)
        draw_mask(strip, snapshot.known, tint_colour(MUTED_COLOUR, 0.4))
        draw_mask(strip, snapshot.read, TEXT_COLOUR)
        draw_mask(strip, snapshot.changed, colour)
