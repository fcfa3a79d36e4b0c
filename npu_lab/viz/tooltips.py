"""Tooltips for a PNG: an SVG of invisible rectangles, whose titles the browser shows on hover."""

import html
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.transforms import Transform

MAX_TOOLTIPS = 400  # in one call: more would be too small to point at, and slow a slider
MIN_PIXELS = 4  # the width and height of the smallest rectangle


def format_rectangles(
    axes: Axes, edges: np.ndarray, texts: Sequence[str], pixel_transform: Transform
) -> list[str]:
    """Return a `<rect>` for each visible row (left, right, top, bottom) of `edges`.

    pixel_transform: from the figure's pixels, counted from its top left, to the display.
    """
    to_pixels = pixel_transform.inverted()
    corners = (axes.transData + to_pixels).transform(edges[:, [0, 2, 1, 3]].reshape(-1, 2))
    low, high = np.sort(corners.reshape(-1, 2, 2), axis=1).transpose(1, 0, 2)
    axes_low, axes_high = np.sort(to_pixels.transform(axes.bbox.get_points()), axis=0)
    low, high = np.maximum(low, axes_low), np.minimum(high, axes_high)
    visible = np.flatnonzero((low <= high).all(axis=1))
    sizes = np.maximum(high - low, MIN_PIXELS)
    boxes = np.hstack([(low + high - sizes) / 2, sizes])[visible].round().astype(int)
    # Of the rectangles that start within MIN_PIXELS of each other, only one can be pointed at.
    _cells, kept = np.unique(boxes[:, :2] // MIN_PIXELS, axis=0, return_index=True)
    kept = np.sort(kept)[:MAX_TOOLTIPS]
    return [
        f'<rect x="{x}" y="{y}" width="{width}" height="{height}">'
        f"<title>{html.escape(texts[index])}</title></rect>"
        for index, (x, y, width, height) in zip(visible[kept].tolist(), boxes[kept].tolist())
    ]


def format_overlay(rectangles: Sequence[str], width: int, height: int) -> str:
    """Return the SVG for a figure of `width` by `height` pixels, or "" with no `rectangles`."""
    if not rectangles:
        return ""
    return f'<svg viewBox="0 0 {width} {height}">{"".join(rectangles)}</svg>'
