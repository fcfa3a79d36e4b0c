"""Write docs/images/tile_slider.gif, the README's animation of lesson 06's tile slider.

python scripts/make_animation.py
"""

import contextlib
import io
import os
import tempfile
from pathlib import Path

import nbformat
from IPython.core.interactiveshell import InteractiveShell
from matplotlib import font_manager
from PIL import Image, ImageDraw, ImageFont

from npu_lab.viz.canvas import BORDER_COLOUR, MUTED_COLOUR
from npu_lab.viz.explorer import Explorer

ROOT = Path(__file__).resolve().parents[1]
LESSON, CELL_ID = ROOT / "notebooks" / "06_softmax_long_rows.ipynb", "sum-explorer"
ANIMATION = ROOT / "docs" / "images" / "tile_slider.gif"
SLIDER_HEIGHT, TRACK_LEFT, TRACK_RIGHT, HANDLE_RADIUS = 56, 90, 620, 12  # in pixels
FRAME_MS, LAST_FRAME_MS = 600, 2000


def create_explorer() -> Explorer:
    """Run the lesson's cells up to CELL_ID, and return that cell's explorer."""
    shell = InteractiveShell.instance()
    for cell in nbformat.read(LESSON, as_version=4).cells:
        if cell.cell_type == "code" and "raises-exception" not in cell.metadata.get("tags", []):
            with contextlib.redirect_stdout(io.StringIO()):
                result = shell.run_cell(cell.source)
            result.raise_error()
            if cell.id == CELL_ID:
                return result.result
    raise LookupError(f"{LESSON.name} has no cell with the id {CELL_ID!r}")


def draw_frame(explorer: Explorer, index: int) -> Image.Image:
    """Return the explorer's plot at tile `index`, under a drawing of its slider."""
    tiles = explorer.choices["tile"]
    explorer.set(tile=tiles[index])
    plot = Image.open(io.BytesIO(explorer.png))
    frame = Image.new("RGB", (plot.width, plot.height + SLIDER_HEIGHT), "white")
    frame.paste(plot, (0, SLIDER_HEIGHT))
    canvas, y = ImageDraw.Draw(frame), SLIDER_HEIGHT // 2
    x = TRACK_LEFT + (TRACK_RIGHT - TRACK_LEFT) * index / (len(tiles) - 1)
    canvas.line([(TRACK_LEFT, y), (TRACK_RIGHT, y)], BORDER_COLOUR, width=6)
    handle = [x - HANDLE_RADIUS, y - HANDLE_RADIUS, x + HANDLE_RADIUS, y + HANDLE_RADIUS]
    canvas.ellipse(handle, "white", MUTED_COLOUR, width=2)
    font = ImageFont.truetype(font_manager.findfont("DejaVu Sans"), 20)
    canvas.text((32, y), "tile", "black", font, anchor="lm")
    canvas.text((TRACK_RIGHT + 30, y), f"{tiles[index]:,}", "black", font, anchor="lm")
    return frame


def main() -> None:
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        os.environ["NPU_LAB_PROGRESS"] = str(Path(directory, "progress.json"))
        explorer = create_explorer()
        first, *rest = (draw_frame(explorer, i) for i in range(len(explorer.choices["tile"])))
    durations = [FRAME_MS] * len(rest) + [LAST_FRAME_MS]
    first.save(ANIMATION, save_all=True, append_images=rest, duration=durations, loop=0)


if __name__ == "__main__":
    main()
