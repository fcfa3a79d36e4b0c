"""A picture of the repeat form: which elements a mask and two strides pick out of UB.

V takes an operand in repeats of eight 32-byte blocks. The block stride steps from block to block
within a repeat, the repeat stride steps from one repeat's start to the next, and the mask says how
many of a repeat's lanes take part. The picture is of one float32 operand.
"""

from dataclasses import dataclass

import numpy as np

from npu_lab.machine.constants import BLOCK_BYTES, REPEAT_BYTES
from npu_lab.machine.spec import PipeRole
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
from npu_lab.viz.change_detection import NotebookBindings
from npu_lab.viz.controls import Position
from npu_lab.viz.dashboard import Dashboard

BLOCK, LANES = BLOCK_BYTES // 4, REPEAT_BYTES // 4  # in float32 elements
CHOICES = {
    "cols": [24, 40, 64, 128],
    "mask": range(1, LANES + 1),
    "repeats": range(1, 5),
    "block_stride": range(3),
    "repeat_stride": range(17),
}
VISIBLE_ELEMENTS = 64 * BLOCK  # elements: the furthest that any slider setting reads
LABEL_WIDTH, LANE_HEIGHT = 76, 27
READ_COLOUR = tint_colour(PIPE_COLOURS[PipeRole.COMPUTE], 0.6)


def repeats(**start_at: int) -> "Strides":
    """Sliders for one operand of a repeat-form instruction, on a tile with rows of `cols`."""
    defaults = {"cols": 64, "mask": 64, "repeats": 3, "block_stride": 1, "repeat_stride": 8}
    return Strides("Repeats", 376, CHOICES, defaults | start_at, NotebookBindings({}, []))


@dataclass(frozen=True)
class Operand:
    cols: int
    mask: int
    repeats: int
    block_stride: int
    repeat_stride: int

    @property
    def elements(self) -> np.ndarray:
        """For each repeat, the element that each of its enabled lanes reads."""
        block, lane_in_block = np.divmod(np.arange(self.mask), BLOCK)
        starts = np.arange(self.repeats)[:, None] * self.repeat_stride
        return (starts + block * self.block_stride) * BLOCK + lane_in_block

    @property
    def finding(self) -> str:
        rows, columns = np.divmod(self.elements, self.cols)
        if self.block_stride == 0 and self.mask > BLOCK:
            return _("Each repeat reads one block over and over")
        if self.repeat_stride == 0 and self.repeats > 1:
            return _("Every repeat reads the same values: a broadcast")
        if (rows != rows[:, :1]).any():
            return _("A repeat runs over the end of its row")
        if (rows[:, 0] != np.arange(self.repeats)).any() or columns[:, 0].any():
            return _("The repeats do not step from one row's start to the next")
        if self.mask == self.cols:
            return _("Each repeat takes exactly one row")
        text = _("Each repeat takes the same {mask} of a row's {cols} columns: a strip")
        return text.format(mask=self.mask, cols=self.cols)


class Strides(Dashboard):
    """`operand.elements` is what the picture shows."""

    @property
    def operand(self) -> Operand:
        return self._get_operand(self.position)

    def _get_operand(self, position: Position) -> Operand:
        return Operand(*(values[at] for values, at in zip(CHOICES.values(), position)))

    def get_dependencies(self) -> list[object]:
        return []

    def draw_frame(self, area: Area, position: Position) -> None:
        operand = self._get_operand(position)
        note = _("One float32 operand. A block is 8 values, and strides count blocks.")
        area = area.draw_heading(
            operand.finding, note, [(_("read"), READ_COLOUR), (_("masked off"), "empty")]
        )
        _draw_ub(area.apply_margins(left=LABEL_WIDTH, right=6), operand)
        _draw_lanes(area.apply_margins(left=LABEL_WIDTH, top=186, right=6), operand)


def _draw_ub(area: Area, operand: Operand) -> None:
    """Draw the tile's rows end to end, and under them the elements that each repeat reads."""
    scale = area.width / VISIBLE_ELEMENTS
    area.draw_text(-LABEL_WIDTH, 15, _("In UB"), 13, weight="bold")
    for row, start in enumerate(range(0, VISIBLE_ELEMENTS, operand.cols)):
        width = min(operand.cols, VISIBLE_ELEMENTS - start) * scale
        area.draw_box(start * scale, 4, width, 22, BORDER_COLOUR if row % 2 else BACKGROUND_COLOUR)
        if width > 30:
            label = _("row {row}").format(row=row)
            area.draw_text(start * scale + width / 2, 15, label, 11, width - 2, ha="center")
    for repeat, elements in enumerate(operand.elements):
        top = _label_repeat(area, repeat, 32)
        area.draw_box(0, top, area.width, LANE_HEIGHT - 5, tint_colour(BACKGROUND_COLOUR))
        for block, count in zip(*np.unique(np.unique(elements) // BLOCK, return_counts=True)):
            area.draw_box(
                block * BLOCK * scale, top, count * scale - 1, LANE_HEIGHT - 5, READ_COLOUR
            )
    bottom = 32 + len(CHOICES["repeats"]) * LANE_HEIGHT
    for start in range(0, VISIBLE_ELEMENTS, operand.cols):
        area.draw_box(start * scale - 1, 4, 1, bottom - 4, tint_colour(MUTED_COLOUR))
    for start in range(0, VISIBLE_ELEMENTS, LANES):
        area.draw_text(
            start * scale, bottom + 10, str(start // BLOCK), 11, ha="center", color=MUTED_COLOUR
        )
    area.draw_text(
        area.width / 2, bottom + 26, _("address (blocks)"), ha="center", color=MUTED_COLOUR
    )


def _draw_lanes(area: Area, operand: Operand) -> None:
    """Draw each repeat's eight blocks as V receives them, labelled with element ranges."""
    width = area.width / (LANES // BLOCK)
    title = _("What V receives: 64 lanes a repeat, and the elements in them")
    area.draw_text(-LABEL_WIDTH, 0, title, 13, weight="bold")
    for repeat, elements in enumerate(operand.elements):
        top = _label_repeat(area, repeat, 16)
        for block, lane in enumerate(range(0, LANES, BLOCK)):
            block_elements = elements[lane : lane + BLOCK]
            area.draw_box(block * width, top, width - 3, LANE_HEIGHT - 5, "empty")
            if len(block_elements):
                filled = (width - 3) * len(block_elements) / BLOCK
                area.draw_box(block * width, top, filled, LANE_HEIGHT - 5, READ_COLOUR)
                label = f"[{block_elements[0]}:{block_elements[-1] + 1}]"
                area.draw_text(
                    (block + 0.5) * width, top + 11, label, 11, ha="center", color=TEXT_COLOUR
                )


def _label_repeat(area: Area, repeat: int, first_top: float) -> float:
    """Draw the label of `repeat`, and return the top of its lane."""
    top = first_top + repeat * LANE_HEIGHT
    area.draw_text(
        -8, top + 11, _("repeat {repeat}").format(repeat=repeat), ha="right", color=MUTED_COLOUR
    )
    return top
