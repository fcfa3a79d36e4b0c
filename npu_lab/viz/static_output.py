"""Displays a widget with a static fallback, so that a notebook is readable without its kernel.

A widget's state is in the kernel. The file holds only its id, for which JupyterLab prints "Error
displaying widget". So each widget is preceded by ordinary outputs: an optional picture, and a line
of text. A style sheet in that text shows the widget if it works, and otherwise the fallback. An
untrusted notebook, like GitHub, drops the style sheet and the widget, and shows the fallback.
"""

import html

import ipywidgets
from IPython.display import DisplayHandle, display

WIDGET_VIEW = "application/vnd.jupyter.widget-view+json"
# CSS classes: the widget, its sliders, its notice for a disconnected kernel, a stale picture.
LIVE, CONTROLS, DISCONNECTED_NOTICE, FADED = "npu-live", "npu-controls", "npu-if-dead", "npu-faded"
FRAME = "npu-frame"  # a picture under its tooltips
_OUTPUT = ".jp-OutputArea-child"
# A widget without its kernel. ipywidgets marks it after a restart, the toolbar's indicator shows a
# shutdown or a lost server, and the course's extension marks it once another kernel has started.
_DEAD = (
    ":is(.jupyter-widgets-disconnected, .npu-dead, .jp-NotebookPanel:has("
    ".jp-Notebook-ExecutionIndicator:is([data-status=unknown], [data-status*=connect])))"
)
# An invisible handle cannot take the focus, so the arrow keys cannot move it either.
STYLE = f"""<style>
{_OUTPUT}:has(.npu-words):has(+ * .{LIVE}),
{_OUTPUT}:has(+ * .npu-caption):has(+ * + * .{LIVE}),
{_OUTPUT}:has(.npu-words) + {_OUTPUT}:not(:has(.{LIVE})),
.{LIVE}::before, .{LIVE} .jupyter-widgets-disconnected::before {{display: none !important}}
{_DEAD} .{DISCONNECTED_NOTICE} {{display: block !important}}
{_DEAD} .{CONTROLS} {{opacity: 0.3; pointer-events: none}}
{_DEAD} .{CONTROLS} :is(.noUi-handle, .widget-readout, button) {{visibility: hidden}}
.{FADED} {{opacity: 0.3}}
.{CONTROLS} .widget-readout {{min-width: 7em !important}}
.{FRAME} .widget-html-content {{line-height: 0 !important; position: relative}}
.{FRAME} img {{width: 100%}}
.{FRAME} svg {{position: absolute; inset: 0; fill: transparent}}
.{FRAME} rect:hover {{stroke: var(--jp-ui-font-color0)}}
[data-jp-theme-light=false] :is(.{FRAME} img, .jp-RenderedImage img[width="900"])
{{filter: invert(0.93) hue-rotate(180deg)}}
</style>"""


def show_widget(
    widget: ipywidgets.DOMWidget, fallback_text: str, has_picture: bool = False
) -> None:
    """Display `widget` after `fallback_text`. `has_picture`: a picture was just displayed."""
    classes = "npu-words npu-caption" if has_picture else "npu-words"
    markup = f'<p class="{classes}"><em>{html.escape(fallback_text)}</em></p>{STYLE}'
    display({"text/plain": fallback_text, "text/html": markup}, raw=True)
    widget.add_class(LIVE)
    display({**widget._repr_mimebundle_(), "text/plain": ""}, raw=True)


class SavedPicture:
    """The picture that is stored in the notebook file, synchronised with the live one."""

    def __init__(self, name: str, png: bytes, width: int) -> None:
        self._name, self._png, self._width = name, png, width
        self._handle = DisplayHandle()
        self._handle.display(self)

    def update_png(self, png: bytes) -> None:
        if png != self._png:
            self._png = png
            self._handle.update(self)

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        return self._png, {"width": self._width}

    def __repr__(self) -> str:
        return self._name
