"""The plot style, and the figure that every plot is drawn on.

Layout is in fixed pixels from the top left, and axes are reused between drawings: automatic layout
and new axes would each cost more than the rest of a slider update.
"""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import Any

import matplotlib
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, fontManager
from matplotlib.patches import PathPatch, Rectangle
from matplotlib.path import Path
from matplotlib.text import Text
from matplotlib.textpath import text_to_path
from matplotlib.ticker import FuncFormatter, MaxNLocator
from matplotlib.transforms import Affine2D
from numpy.typing import ArrayLike

from npu_lab.machine.resources import get_resource_path
from npu_lab.machine.spec import PipeRole
from npu_lab.text.i18n import get_language, translate_plot_label
from npu_lab.text.layout import wrap_text
from npu_lab.viz.raster import CachedAxes, CachedText, to_png
from npu_lab.viz.tooltips import format_overlay, format_rectangles

WIDTH = 900
MAX_CACHED_TEXTS = 500
POINTS_PER_INCH = 72  # so that a font size or a line width is in pixels too
BOLD_WIDTH_RATIO = 1.14  # the width of bold text relative to regular text
TEXT_COLOUR, MUTED_COLOUR, BORDER_COLOUR, BACKGROUND_COLOUR, ERROR_COLOUR = (
    "#1f2933",
    "#616e7c",
    "#d5dae0",
    "#edeff2",
    "#c1121f",
)
# Okabe and Ito's colour-blind-safe palette. Data has its pipe's colour: inputs and reads are blue,
# results and writes orange.
PIPE_COLOURS = {
    PipeRole.SCALAR: "#cc79a7",
    PipeRole.COMPUTE: "#009e73",
    PipeRole.LOAD: "#0072b2",
    PipeRole.STORE: "#e69f00",
}
SERIES_COLOURS = (
    "#332288",
    "#44aa99",
    "#cc6677",
    "#999933",
    "#56b4e9",
    "#882255",
)  # Paul Tol's, for runs
STYLE = {
    "font.size": 12,
    "text.color": TEXT_COLOUR,
    "text.parse_math": False,
    "text.usetex": False,
    "axes.edgecolor": BORDER_COLOUR,
    "axes.facecolor": "none",
    "axes.labelcolor": MUTED_COLOUR,
    "axes.labelsize": 12,
    "axes.titley": 1.0,
    "axes.axisbelow": True,
    "axes.grid": False,
    "grid.color": "#dfe3e7",
    "hatch.linewidth": 0.8,
    **{f"axes.spines.{side}": False for side in ("left", "top", "right")},
    **{f"{axis}tick.color": BORDER_COLOUR for axis in "xy"},
    **{f"{axis}tick.labelcolor": MUTED_COLOUR for axis in "xy"},
    **{f"{axis}tick.labelsize": 11 for axis in "xy"},
}
_RENDER_LOCK = threading.RLock()
Legend = Sequence[tuple[str, str]]  # a label, and its colour or a key of PATCH_STYLES
PATCH_STYLES: dict[str, dict[str, Any]] = {
    "stall": {
        "facecolor": "white",
        "edgecolor": PIPE_COLOURS[PipeRole.SCALAR],
        "hatch": "////",
        "linewidth": 0,
    },
    "wrong": {"facecolor": "#fbe3e4", "edgecolor": ERROR_COLOUR, "hatch": "////", "linewidth": 0},
    "empty": {"facecolor": "white", "edgecolor": "#c3cad2", "hatch": "///", "linewidth": 0},
    "outline": {"facecolor": "none", "edgecolor": TEXT_COLOUR, "linewidth": 1.3},
}


def get_font_families(primary_family: str = "DejaVu Sans") -> list[str]:
    return [primary_family, *(_load_chinese_font() if get_language() == "zh" else [])]


@cache
def _load_chinese_font() -> list[str]:
    for weight in ("", "-bold"):
        fontManager.addfont(get_resource_path("data") / "fonts" / f"NotoSansSC-subset{weight}.otf")
    return ["Noto Sans SC Subset"]


@contextmanager
def use_plot_style() -> Iterator[None]:
    """Apply STYLE under a lock: rcParams are global, and a slider and a cell may both draw."""
    settings: Any = STYLE | {"font.family": get_font_families()}
    with _RENDER_LOCK, matplotlib.rc_context(settings):
        yield


def tint_colour(colour: str, strength: float = 0.5) -> str:
    red, green, blue = (1 - strength * (1 - channel) for channel in to_rgb(colour))
    return to_hex((red, green, blue))


def get_patch_style(colour: str) -> dict[str, Any]:
    return PATCH_STYLES.get(colour, {"facecolor": colour, "linewidth": 0})


def format_number(value: float, _position: int | None = None) -> str:
    """Format `value` as a tick label: 0.25, 32,000, 1e-6."""
    if value == 0 or 1e-3 <= abs(value) < 1e8:
        return f"{value:,.8g}"
    mantissa, exponent = f"{value:.2e}".split("e")
    return f"{float(mantissa):g}e{int(exponent)}"


@cache
def _measure_advance(character: str) -> float:
    if ord(character) >= 0x2E80:  # Chinese characters are square
        return 1.0
    font = FontProperties(family=["DejaVu Sans"], size=100)
    pair, bars = (
        text_to_path.get_text_width_height_descent(text, font, False)[0]
        for text in (f"|{character}|", "||")
    )
    return (pair - bars) / 100


def measure_text_width(text: str, size: float = 12) -> float:
    return size * sum(map(_measure_advance, text))


class Picture(Figure):
    """A matplotlib figure that shows itself in a notebook, with no need for pyplot."""

    def __init__(
        self, name: str, height: int, pixel_ratio: float = 2, has_fixed_scales: bool = False
    ) -> None:
        inches = (WIDTH / POINTS_PER_INCH, height / POINTS_PER_INCH)
        super().__init__(inches, POINTS_PER_INCH * pixel_ratio, facecolor="white")
        self.set_layout_engine("none")
        FigureCanvasAgg(self)
        self.name, self.height = name, height
        # In an explorer, axis limits are fixed so that changes are visible.
        self.has_fixed_scales = has_fixed_scales
        self.titles: list[str] = []  # the computed title of each panel
        self.tooltips: list[tuple[Axes, np.ndarray, Sequence[str]]] = []  # see `add_tooltips`
        self.title_override: str | None = None
        self.pixel_transform = (
            Affine2D().scale(1 / WIDTH, -1 / height).translate(0, 1) + self.transFigure
        )
        self.axes_cache: dict[tuple[float | str, ...], Axes] = {}
        self.text_cache: dict[str, Text] = {}  # most labels are the same in every frame

    def clear_canvas(self) -> "Area":
        """Remove all artists, keep the axes for reuse, and return the drawable area."""
        self.titles, self.tooltips = [], []
        self.artists.clear()
        for axes in self.axes:
            axes.set_visible(False)
            for artist in [*axes.patches, *axes.lines, *axes.texts]:
                artist.remove()
        return Area(self, 12, 8, WIDTH - 24, self.height - 12)

    def draw(self, renderer: RendererBase) -> None:
        with use_plot_style():  # ticks are created at draw time
            super().draw(renderer)

    def to_png(self, compress_level: int = 9) -> bytes:
        with _RENDER_LOCK:
            return to_png(self, compress_level)

    def _repr_png_(self) -> tuple[bytes, dict[str, int | str]]:
        # The course's JupyterLab extension shows the tooltips that it finds in this metadata.
        metadata = {"npu_lab_tooltips": overlay} if (overlay := self.to_overlay()) else {}
        return self.to_png(), {"width": WIDTH, **metadata}

    def to_overlay(self) -> str:
        """Return an invisible SVG that holds the figure's tooltips, or "" if it has none."""
        rectangles = []
        for axes, edges, texts in self.tooltips:
            rectangles += format_rectangles(axes, edges, texts, self.pixel_transform)
        return format_overlay(rectangles, WIDTH, self.height)

    def __repr__(self) -> str:
        return f"<Figure: {self.name}>"  # no numbers, as nbval compares this text


@contextmanager
def create_drawing(name: str, height: int, title: str | None = None) -> Iterator["Area"]:
    """Yield the area of a new picture. `title` overrides the computed title."""
    with use_plot_style():
        area = Picture(name, height).clear_canvas()
        area.figure.title_override = title and translate_plot_label(title)
        yield area


@dataclass(frozen=True)
class Area:
    """A rectangle of a picture. Its methods count pixels from its own top left corner."""

    figure: Picture
    left: float
    top: float
    width: float
    height: float

    def create_subarea(self, x: float, y: float, width: float, height: float) -> "Area":
        return Area(self.figure, self.left + x, self.top + y, width, height)

    def apply_margins(
        self, left: float = 0, top: float = 0, right: float = 0, bottom: float = 0
    ) -> "Area":
        return self.create_subarea(left, top, self.width - left - right, self.height - top - bottom)

    @property
    def is_narrow(self) -> bool:
        """Whether the area is under half the picture's width."""
        return self.width < WIDTH / 2

    def split_rows(self, count: int) -> list["Area"]:
        height = self.height / count
        return [self.create_subarea(0, row * height, self.width, height) for row in range(count)]

    def add_artist(self, artist: Artist) -> None:
        artist.set_transform(
            Affine2D().translate(self.left, self.top) + self.figure.pixel_transform
        )
        self.figure.add_artist(artist)

    def draw_box(self, x: float, y: float, width: float, height: float, colour: str) -> None:
        self.add_artist(Rectangle((x, y), width, height, **get_patch_style(colour)))

    def draw_text(
        self, x: float, y: float, text: str, size: float = 12, max_width: float = 1e9, **style: Any
    ) -> None:
        """Draw one line centred on `y`. To fit `max_width`, shrink it up to 20%, then truncate."""
        max_width /= BOLD_WIDTH_RATIO if style.get("weight") == "bold" else 1
        size = max(0.8 * size, min(size, size * max_width / (measure_text_width(text, size) or 1)))
        while len(text) > 1 and measure_text_width(text, size) > max_width + 1:
            text = text[:-2] + "…"
        y += 0.36 * size
        if not self.figure.has_fixed_scales:
            return self.add_artist(Text(x, y, text, size=size, **style))
        key = repr((self.left, self.top, x, y, text, size, style, get_language()))
        cache = self.figure.text_cache
        if key not in cache:
            if len(cache) >= MAX_CACHED_TEXTS:
                cache.clear()
            cache[key] = CachedText(x, y, text, size=size, **style)
        self.add_artist(cache[key])

    def draw_heading(
        self, title: str, note: str = "", legend: Legend = (), is_error: bool = False
    ) -> "Area":
        """Draw `title`, and under it `note` and `legend`. Return the area below them."""
        title = self.figure.title_override or title
        self.figure.titles.append(title)
        lines, size = [title], 14 if self.is_narrow else 15
        if self.is_narrow and measure_text_width(title, size) * BOLD_WIDTH_RATIO > self.width:
            first, *rest = wrap_text(title, 48)
            lines = [first, title[len(first) :].strip()] if rest else lines
        for row, line in enumerate(lines):
            self.draw_text(
                0,
                11 + 17 * row,
                line,
                size,
                self.width,
                weight="bold",
                color=ERROR_COLOUR if is_error else TEXT_COLOUR,
            )
        # A narrow title may take two lines, and the axes must not move when it does.
        return self.apply_margins(top=15 * self.is_narrow)._draw_legend(note, legend)

    def _draw_legend(self, note: str, legend: Legend) -> "Area":
        label_scale = (self.width - 31 * len(legend)) / (
            sum(measure_text_width(k[0], 11) for k in legend) or 1
        )
        right = self.width + 14
        for label, colour in reversed(legend):
            width = measure_text_width(label, 11) * min(label_scale, 1)
            right -= width + 31
            self.draw_box(right, 27, 12, 11, colour)
            self.draw_text(right + 17, 32.5, label, 11, width, color=MUTED_COLOUR)
        if measure_text_width(note, 9) < right - 14:
            self.draw_text(0, 32.5, note, 11, right - 14, color=MUTED_COLOUR)
        return self.apply_margins(top=48)

    def get_axes(self, xlabel: str, ylabel: str = "", log: str = "") -> Axes:
        """Return axes that fill the area, with labels outside. `log` is "", "x", "y" or "xy"."""
        figure, cache_key = self.figure, (self.left, self.top, self.width, self.height, log)
        if cache_key not in figure.axes_cache:
            bottom = 1 - (self.top + self.height) / figure.height
            box = (self.left / WIDTH, bottom, self.width / WIDTH, self.height / figure.height)
            scales: dict[str, Any] = {f"{axis}scale": "log" for axis in log}
            axes_class = CachedAxes if figure.has_fixed_scales else Axes
            figure.axes_cache[cache_key] = figure.add_axes(
                box, axes_class=axes_class, autoscale_on=False, **scales
            )
        axes = figure.axes_cache[cache_key]
        axes.set(visible=True, xlabel=xlabel, ylabel=ylabel)
        axes.minorticks_off()
        axes.xaxis.set_label_coords(0.5, -22 / self.height)
        axes.yaxis.set_label_coords(-52 / self.width, 0.5)
        axes.yaxis.set_visible(bool(ylabel))
        axes.yaxis.set_tick_params(length=0, gridOn=True)
        for axis, ticks in (
            (axes.xaxis, max(self.width // 100, 4)),
            (axes.yaxis, self.height // 40),
        ):
            axis.set_major_formatter(FuncFormatter(format_number))
            if axis.get_scale() == "linear":
                axis.set_major_locator(MaxNLocator(max(int(ticks), 3), steps=[1, 2, 5, 10]))
        return axes


def add_tooltips(axes: Axes, edges: ArrayLike, texts: Sequence[str]) -> None:
    """Show `texts[i]` while the pointer is over `edges[i]`, which is as in `draw_boxes`.

    Only rectangles within the final axis limits are kept, and at most `tooltips.MAX_TOOLTIPS` of
    those, so `texts` may be a lazy sequence.
    """
    assert isinstance(axes.figure, Picture)
    axes.figure.tooltips.append((axes, np.array(edges, float).reshape(-1, 4), texts))


def draw_boxes(
    axes: Axes, edges: ArrayLike, colour: str, min_pixels: float = 1, **style: Any
) -> None:
    """Draw `edges`, rows of (left, right, top, bottom), at least `min_pixels` in each dimension.

    The rectangles form one path, deduplicated by pixel, so thousands draw quickly.
    """
    edges = np.array(edges, float).reshape(-1, 4)
    size = np.multiply(axes.bbox.size, POINTS_PER_INCH / axes.figure.dpi)
    pixel = np.repeat(np.abs(axes.viewLim.size) / size, 2)
    if len(edges) > 1000:
        edges = np.unique(np.round(edges / pixel), axis=0) * pixel
    padding = np.maximum(min_pixels * pixel[::2] - (edges[:, 1::2] - edges[:, ::2]), 0) / 2
    edges[:, ::2] -= padding
    edges[:, 1::2] += padding
    if len(edges):
        path = Path.make_compound_path_from_polys(edges[:, [[0, 2], [1, 2], [1, 3], [0, 3]]])
        axes.add_artist(PathPatch(path, **get_patch_style(colour) | style))
