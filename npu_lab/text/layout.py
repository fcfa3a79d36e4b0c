"""Padding, wrapping and panels in plain text, in which a Chinese character takes two columns.

A panel is a title over labelled values. A terminal shows it as text, a notebook as a table.
"""

import re
import textwrap
from abc import ABC, abstractmethod
from html import escape

_WIDE = "\u2e80-\u9fff\uff01-\uff60"  # Chinese characters and full-width punctuation
_CLOSING = "，。、；：？！）”"
# A line may break around any Chinese character, but not inside `code` or before closing marks.
_TOKEN = re.compile(rf" *[（“]*(?:`[^`]*`|[{_WIDE}]|[^ {_WIDE}]+)[{_CLOSING}]*")

Rows = list[tuple[str, str]]


def count_columns(text: str) -> int:
    """Return the number of terminal columns that `text` occupies."""
    from wcwidth import wcwidth  # a top-level import would add 30 ms to every start

    return sum(max(0, wcwidth(character)) for character in text)


def pad_text(text: str, width: int, alignment: str = "<") -> str:
    return format(text, f"{alignment}{width - count_columns(text) + len(text)}")


def wrap_text(text: str, width: int) -> list[str]:
    if not re.search(f"[{_WIDE}]", text):
        return textwrap.wrap(text, width, break_on_hyphens=False, break_long_words=False)
    # Remove the space around a {field} or a sentence where it separates two Chinese characters.
    text = re.sub(f"(?<=[{_WIDE}]) (?=[{_WIDE}])", "", text)
    lines: list[str] = []
    for token in _TOKEN.findall(text):
        if lines and count_columns(lines[-1] + token) <= width:
            lines[-1] += token
        else:
            lines.append(token.lstrip() if lines else token)
    return lines


class Panel(ABC):
    @abstractmethod
    def _get_panel_content(self) -> tuple[str, Rows]:
        """Return the title, and the rows as (label, value)."""

    def __repr__(self) -> str:
        title, rows = self._get_panel_content()
        width = max(count_columns(label) for label, _value in rows)
        return "\n".join(
            [title, *(f"  {pad_text(label, width)}  {value}" for label, value in rows)]
        )

    def _repr_html_(self) -> str:
        title, rows = self._get_panel_content()
        left = 'style="text-align:left"'
        body = "".join(
            f"<tr><td {left}>{escape(label)}</td><td {left}>{escape(value)}</td></tr>"
            for label, value in rows
        )
        head = f'<tr><th colspan="2" {left}>{escape(title)}</th></tr>'
        return f'<table style="margin-left:0"><thead>{head}</thead><tbody>{body}</tbody></table>'
