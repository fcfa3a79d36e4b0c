"""The layout of an explorer's plots, so that they and the sliders fit a laptop's window.

A 1366 x 768 window shows about 640 pixels of a notebook.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from npu_lab.viz.canvas import Area

MAX_HEIGHT = 600  # of sliders and pictures together
SLIDERS_PER_ROW, SLIDER_HEIGHT = 3, 34
HEADLINE_HEIGHT, MARGINS, GAP = 58, 12, 24
MIN_HEIGHT = 390  # a finding and the UB map must fit
MIN_ROW_HEIGHT = 190
HEIGHTS = {"timeline": 195, "traffic": 278, "error": 230, "ub": 205, "cores": 250}
HEIGHTS |= {"roofline": 290, "sweep": 225, "traffic_curve": 230, "error_curve": 230}
PAIR_HEIGHT = 295
PAIRS = [("traffic", "error"), ("traffic_curve", "error_curve")]  # cost and accuracy, side by side


@dataclass(frozen=True)
class Layout:
    """Rows of one picture or two, under the headline."""

    rows: list[list[str]]
    height: int  # of the whole figure

    def allocate_areas(self, area: Area) -> dict[str, Area]:
        """Divide `area` among the pictures, and return each picture's area by name."""
        scale = area.height / (_compute_height(self.rows) or 1)
        areas = {}
        for row in self.rows:
            height, width = round(_compute_height([row]) * scale), (area.width + GAP) // len(row)
            for column, name in enumerate(row):
                areas[name] = area.create_subarea(column * width, 0, width - GAP, height - 6)
            area = area.apply_margins(top=height)
        return areas


def arrange_pictures(pictures: Sequence[str], slider_count: int) -> Layout:
    """Stack `pictures`, and pair them side by side until they fit. Five or more never fit."""
    slider_rows = -(-slider_count // SLIDERS_PER_ROW)
    available_height = MAX_HEIGHT - slider_rows * SLIDER_HEIGHT - HEADLINE_HEIGHT - MARGINS
    rows = [[name] for name in pictures]
    for pair in PAIRS:
        if set(pair) <= set(pictures):
            rows = _merge_rows(rows, *pair)
    while _compute_height(rows) > available_height and len(rows) > 2:
        # The timeline needs the most width, so it is paired last.
        unpaired = sorted((row[0] for row in rows if len(row) == 1), key="timeline".__eq__)
        if len(unpaired) < 2:
            break
        rows = _merge_rows(rows, *unpaired[:2])
    height = max(
        min(_compute_height(rows), available_height), MIN_HEIGHT, MIN_ROW_HEIGHT * len(rows)
    )
    return Layout(rows, HEADLINE_HEIGHT + height + MARGINS)


def _merge_rows(rows: list[list[str]], *names: str) -> list[list[str]]:
    first, second = (row for row in rows if row[0] in names)
    return [first + second if row is first else row for row in rows if row is not second]


def _compute_height(rows: list[list[str]]) -> int:
    return sum(HEIGHTS[row[0]] if len(row) == 1 else PAIR_HEIGHT for row in rows)
