"""Output that is shown in a live notebook but never saved in it."""

import html
import re
from dataclasses import dataclass


def format_inline_code(text: str) -> str:
    """Return `text` as escaped HTML, with each span in backticks as a <code> element."""
    return re.sub(r"`([^`]+)`", r"<code>\1</code>", html.escape(text, quote=False))


@dataclass(frozen=True, repr=False)
class Panel:
    """HTML in a widget, whose state is not saved: the notebook file holds only `placeholder`."""

    text: str
    html: str
    placeholder: str

    def __repr__(self) -> str:
        return self.text

    def _ipython_display_(self) -> None:
        # Imported late, so that checking an answer from a terminal loads no widgets.
        import ipywidgets

        from npu_lab.viz.static_output import show_widget

        show_widget(ipywidgets.HTML(self.html), self.placeholder)
