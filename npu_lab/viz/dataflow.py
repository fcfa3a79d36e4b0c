"""The time stepper's view of memory: data moves from GM on the left, through buffers, to GM."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

from npu_lab.machine.memory import Buffer, GmArray
from npu_lab.machine.spec import GM
from npu_lab.machine.trace import Action
from npu_lab.text.i18n import _
from npu_lab.viz.canvas import (
    BACKGROUND_COLOUR,
    BORDER_COLOUR,
    MUTED_COLOUR,
    PIPE_COLOURS,
    TEXT_COLOUR,
    Area,
    tint_colour,
)
from npu_lab.viz.diagram import draw_arrow, draw_panel
from npu_lab.viz.lanes import Bar
from npu_lab.viz.snapshots import (
    KNOWN_COLOUR,
    BufferSnapshot,
    RecordedBlock,
    draw_mask,
    format_element,
)

BOX_WIDTH, BOX_HEIGHT, BOX_PITCH, HEADER_HEIGHT = 162, 68, 74, 22
MAX_BOXES = 3  # in one column
VALUES_PER_BOX = 3
GM_SOURCES, LOADED_BUFFERS, OTHER_BUFFERS, GM_DESTINATIONS = range(4)  # the columns


class Box(NamedTuple):
    """An array that is both read and written has a box in the first column and in the last."""

    column: int
    storage: GmArray | Buffer


@dataclass
class Usage:
    """What the instructions have done to one box, up to the current time."""

    last_write: Bar | None = None  # that has finished
    writer: Bar | None = None  # that is running
    reader: Bar | None = None
    offset_bytes: int = 0  # of the latest access


class Dataflow:
    """Draws a box for each array and buffer of `block`, and arrows for running instructions."""

    def __init__(self, block: RecordedBlock) -> None:
        self._block = block
        loads = (record for record in set(block.core.records) if record.action is Action.LOAD)
        loaded = {access.buffer for record in loads for access in record.writes}
        self._buffer_boxes = {
            buffer: Box(LOADED_BUFFERS if buffer in loaded else OTHER_BUFFERS, buffer)
            for buffer in block.buffers
        }
        array_boxes = dict.fromkeys(
            Box(GM_DESTINATIONS if transfer.is_write else GM_SOURCES, transfer.array)
            for transfer in block.core.transfers
        )
        boxes = [*array_boxes, *self._buffer_boxes.values()]
        self._columns = [[box for box in boxes if box.column == column] for column in range(4)]
        # Room for at least two rows, so that one buffer and two give the same layout.
        self._row_count = min(MAX_BOXES, max(2, *map(len, self._columns)))
        self.height = HEADER_HEIGHT + self._row_count * BOX_PITCH + 4

    def _get_operands(self, bar: Bar, is_write: bool) -> dict[Box, int]:
        """Return the boxes that `bar` writes or reads, with the offset of each access in bytes."""
        operands = {
            self._buffer_boxes[access.buffer]: access.spans[0][0] - access.buffer.start
            for access in (bar.record.writes if is_write else bar.record.reads)
            if access.spans
        }
        if (transfer := bar.core.find_transfer(bar.step)) and transfer.is_write == is_write:
            column = GM_DESTINATIONS if is_write else GM_SOURCES
            operands[Box(column, transfer.array)] = transfer.start
        return operands

    def _collect_usage(self, finished: list[Bar], running: list[Bar]) -> dict[Box, Usage]:
        usage = {box: Usage() for column in self._columns for box in column}
        for bar in finished:
            for box, offset in self._get_operands(bar, is_write=False).items():
                usage[box].offset_bytes = offset
            for box, offset in self._get_operands(bar, is_write=True).items():
                usage[box].last_write, usage[box].offset_bytes = bar, offset
        for bar in reversed(running):  # so that a box shows the instruction that ends first
            for box, offset in self._get_operands(bar, is_write=False).items():
                usage[box].reader, usage[box].offset_bytes = bar, offset
            for box, offset in self._get_operands(bar, is_write=True).items():
                usage[box].writer, usage[box].offset_bytes = bar, offset
        return usage

    def draw(
        self,
        area: Area,
        snapshots: Mapping[GmArray | Buffer, BufferSnapshot],
        finished: list[Bar],
        running: list[Bar],
    ) -> None:
        """Draw `snapshots`, taken when the bars `finished` have ended and `running` have not."""
        usage, pitch = self._collect_usage(finished, running), (area.width - BOX_WIDTH - 12) / 3
        memories = " + ".join(self._block.spec.address_ranges)
        for name, first, last in (GM, 0, 0), (memories, 1, 2), (GM, 3, 3):
            width = (last - first) * pitch + BOX_WIDTH + 12
            panel = area.create_subarea(first * pitch, 0, width, self.height - 4)
            draw_panel(panel, BACKGROUND_COLOUR, BACKGROUND_COLOUR)
            panel.draw_text(8, 12, name, 13, weight="bold")
        areas = {}
        for column, boxes in enumerate(self._columns):
            active_first = sorted(boxes, key=lambda b: not (usage[b].writer or usage[b].reader))
            shown = [box for box in boxes if box in active_first[:MAX_BOXES]]
            top = HEADER_HEIGHT + (self._row_count - len(shown)) * BOX_PITCH / 2
            left = 6 + column * pitch
            for row, box in enumerate(shown):
                areas[box] = area.create_subarea(left, top + row * BOX_PITCH, BOX_WIDTH, BOX_HEIGHT)
                self._draw_box(areas[box], snapshots[box.storage], usage[box])
            if len(boxes) > len(shown):
                text = _("{count} more not shown").format(count=len(boxes) - len(shown))
                area.draw_text(left + BOX_WIDTH, 12, text, 10, ha="right", color=MUTED_COLOUR)
        for bar in running:
            self._draw_arrows(bar, areas)

    def _get_pipe(self, bar: Bar) -> tuple[str, str]:
        """Return the name and the colour of the pipe that runs `bar`."""
        pipe = self._block.spec.pipes[bar.record.pipe]
        return pipe.name, PIPE_COLOURS[pipe.role]

    def _draw_box(self, area: Area, snapshot: BufferSnapshot, usage: Usage) -> None:
        """Draw a name, a status, and a few values. A running instruction sets the colour."""
        active_bar = usage.writer or usage.reader
        colour = self._get_pipe(active_bar)[1] if active_bar else BORDER_COLOUR
        draw_panel(area, tint_colour(colour, 0.18) if active_bar else "white", colour)
        size = snapshot.values.size
        first = max(0, min(usage.offset_bytes // snapshot.values.itemsize, size - VALUES_PER_BOX))
        inner = area.apply_margins(left=7, right=7)
        name = snapshot.name + f"[{first}:]" * bool(first)
        inner.draw_text(0, 11, name, 12, inner.width, weight="bold")
        status = self._describe_usage(snapshot, usage)
        inner.draw_text(
            0, 26, status, 11, inner.width, color=TEXT_COLOUR if active_bar else MUTED_COLOUR
        )
        width = (inner.width + 2) / VALUES_PER_BOX
        for cell, index in enumerate(range(first, min(size, first + VALUES_PER_BOX))):
            is_known = snapshot.known[index]
            inner.draw_box(cell * width, 35, width - 2, 19, KNOWN_COLOUR if is_known else "empty")
            if is_known:
                text = format_element(snapshot.values[index])
                inner.draw_text((cell + 0.5) * width - 1, 44.5, text, 11, width - 4, ha="center")
        strip = inner.create_subarea(0, 57, inner.width, 6)
        strip.draw_box(0, 0, strip.width, strip.height, "empty")
        draw_mask(strip, snapshot.known, tint_colour(MUTED_COLOUR, 0.45))
        for bar, mask in (usage.reader, snapshot.read), (usage.writer, snapshot.changed):
            if bar:
                draw_mask(strip, mask, self._get_pipe(bar)[1])

    def _describe_usage(self, snapshot: BufferSnapshot, usage: Usage) -> str:
        if bar := usage.writer or usage.reader:
            text = (
                _("{pipe} is writing tile {tile}")
                if usage.writer
                else _("{pipe} is reading tile {tile}")
            )
            return text.format(pipe=self._get_pipe(bar)[0], tile=bar.tile)
        if snapshot.memory == GM:
            return f"{snapshot.values.size:,} × {snapshot.values.dtype}"
        if usage.last_write:
            return _("holds tile {tile}").format(tile=usage.last_write.tile)
        return _("not written yet")

    def _draw_arrows(self, bar: Bar, areas: Mapping[Box, Area]) -> None:
        """Draw an arrow from each source of `bar` to each destination in a later column."""
        colour = self._get_pipe(bar)[1]
        sources, destinations = (
            [areas[box] for box in self._get_operands(bar, is_write) if box in areas]
            for is_write in (False, True)
        )
        for source, destination in product(sources, destinations):
            if source.left < destination.left:
                y = BOX_HEIGHT / 2
                stop = destination.left - source.left - 2, destination.top - source.top + y
                draw_arrow(source, (BOX_WIDTH + 2, y), stop, colour)
