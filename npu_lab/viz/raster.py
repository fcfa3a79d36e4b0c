"""Renders a figure to a small PNG, fast enough for interactive sliders."""

import io
from collections.abc import Callable
from functools import lru_cache, partial
from typing import cast

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis, XAxis, YAxis
from matplotlib.backend_bases import GraphicsContextBase, RendererBase
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.colors import to_rgba
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.text import Text
from PIL import Image

MAX_CACHED_AXES = 64  # per renderer


class CachingRenderer(RendererAgg):
    """Caches rendered text: shaping is half of the drawing time, and most labels recur."""

    def __init__(self, width: int, height: int, dpi: float) -> None:
        super().__init__(width, height, dpi)
        self.recorder = _Recorder(self)
        self.axis_cache: dict[object, list[Callable[[], None]]] = {}

    def draw_text(
        self,
        gc: GraphicsContextBase,
        x: float,
        y: float,
        s: str,
        prop: FontProperties,
        angle: float,
        *args: object,
        **kwargs: object,
    ) -> None:
        if angle not in (0, 90):
            return super().draw_text(gc, x, y, s, prop, angle)
        bitmap = _render_text(s, prop.copy(), to_rgba(gc.get_rgb()), self.dpi)
        margin = len(bitmap) // 4
        left = round(x) - margin
        if angle:  # the label of a vertical axis
            left, bitmap = round(x) + margin - len(bitmap), bitmap[::-1].swapaxes(0, 1).copy()
        self.draw_image(gc, left, round(self.height - y) - margin, bitmap)


class _Recorder:
    """A renderer proxy that records drawing calls for replay."""

    def __init__(self, renderer: RendererAgg) -> None:
        self._renderer = renderer
        self.calls: list[Callable[[], None]] = []

    def __getattr__(self, name: str) -> object:
        member = getattr(self._renderer, name)
        if not name.startswith("draw_"):
            return member
        return lambda *args, **kwargs: self.calls.append(partial(member, *args, **kwargs))


class _CachedAxis(Axis):
    """Caches its drawing calls: tick layout is a third of a redraw, and rarely changes."""

    def draw(self, renderer: RendererBase) -> None:
        if not isinstance(renderer, CachingRenderer) or not self.get_visible():
            return super().draw(renderer)
        ticks, cache = list(self.get_majorticklocs()), renderer.axis_cache
        labels = self.get_major_formatter().format_ticks(ticks)
        key = self, self.get_label_text(), *self.get_view_interval(), *ticks, *labels
        if key not in cache:
            if len(cache) >= MAX_CACHED_AXES:
                del cache[next(iter(cache))]
            renderer.recorder.calls = []
            super().draw(cast(RendererBase, renderer.recorder))
            cache[key] = renderer.recorder.calls
        for call in cache[key]:
            call()


class _CachedXAxis(_CachedAxis, XAxis):
    pass


class _CachedYAxis(_CachedAxis, YAxis):
    pass


class CachedAxes(Axes):
    """Axes with cached axis drawing. Valid only if user code never restyles the figure."""

    def _init_axis(self) -> None:  # the hook that matplotlib's custom projections override
        self.xaxis, self.yaxis = _CachedXAxis(self), _CachedYAxis(self)
        for spine in self.spines.values():
            spine.register_axis(self.xaxis if spine.spine_type in ("top", "bottom") else self.yaxis)


class CachedText(Text):
    """Text that is laid out once, and then replays its drawing calls. It must never be changed."""

    _renderer_used: RendererBase | None = None

    def draw(self, renderer: RendererBase) -> None:
        if not isinstance(renderer, CachingRenderer):
            return super().draw(renderer)
        if renderer is not self._renderer_used:
            self._calls = renderer.recorder.calls = []
            super().draw(cast(RendererBase, renderer.recorder))
            self._renderer_used = renderer
        for call in self._calls:
            call()


@lru_cache(512)
def _render_text(
    text: str, font: FontProperties, colour: tuple[float, float, float, float], dpi: float
) -> np.ndarray:
    """Return the pixels of `text`, bottom row first. The baseline is inset by one margin."""
    margin = int(font.get_size_in_points() * dpi / 72 * 0.4) + 1
    width = RendererAgg(1, 1, dpi).get_text_width_height_descent(text, font, False)[0]
    renderer = RendererAgg(int(width) + 3 * margin, 4 * margin, dpi)
    context = renderer.new_gc()
    context.set_foreground(colour)
    renderer.draw_text(context, margin, 3 * margin, text, font, 0)
    return np.asarray(renderer.buffer_rgba())[::-1].copy()


# matplotlib caches text metrics per renderer, so renderers are reused.
_get_renderer = lru_cache(3)(CachingRenderer)


def to_png(figure: Figure, compress_level: int) -> bytes:
    """Return `figure` as a palette PNG, which is much smaller. `compress_level` is zlib's."""
    renderer = _get_renderer(round(figure.bbox.width), round(figure.bbox.height), figure.dpi)
    renderer.clear()
    figure.draw(renderer)
    image = Image.fromarray(np.asarray(renderer.buffer_rgba())).convert("RGB")
    # Choosing the palette is the slow step, and a quarter of the pixels gives the same colours.
    sample = image.resize((image.width // 2, image.height // 2), Image.Resampling.NEAREST)
    sample = sample.quantize(method=Image.Quantize.FASTOCTREE)
    image = image.quantize(palette=sample, dither=Image.Dither.NONE)
    palette = np.reshape(image.getpalette() or [], (-1, 3))
    palette[palette.min(axis=1) >= 240] = 255  # undo the quantiser's averaging of white
    image.putpalette(palette.ravel().tolist())
    file = io.BytesIO()
    image.save(file, "png", compress_level=compress_level)
    return file.getvalue()
