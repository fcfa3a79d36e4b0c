"""An explorer's failure panel shows the whole message, and the UB map only if there is room."""

import numpy as np
import pytest
from matplotlib.text import Text
from plot_helpers import capture_kernel_error, get_texts

from npu_lab.viz.canvas import create_drawing
from npu_lab.viz.failure import draw_failure


def draw_panel(error):
    with create_drawing("failure", 460) as area:
        draw_failure(area, {"tile": 8}, error)
    return area.figure


@pytest.mark.parametrize("extra_lines, has_map", [(0, True), (8, False), (20, False)])
def test_finding_is_shown_in_full(extra_lines, has_map):
    error = capture_kernel_error(np.zeros(32768, np.float32))
    error.findings[0].advice += " word" * 19 * extra_lines
    figure = draw_panel(error)
    assert set(error.findings[0].message.splitlines()) <= set(get_texts(figure))
    assert all(text.get_window_extent().y0 >= 0 for text in figure.artists if type(text) is Text)
    assert bool(figure.axes) == has_map


def test_message_too_long_for_the_panel_says_how_much_is_omitted():
    texts = get_texts(draw_panel(ValueError("row\n" * 100)))
    assert "more lines" in texts[-1]
