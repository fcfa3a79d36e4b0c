"""A verdict: three marks, and the reasons for any that failed.

It has the same text in a terminal and in a notebook, where it adds a plot.
"""

import base64
import html
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from npu_lab.cases import Case
from npu_lab.checking.comparison import Mismatch
from npu_lab.course.panel import format_inline_code
from npu_lab.machine.findings import Finding
from npu_lab.runtime.run import Run
from npu_lab.text.i18n import _
from npu_lab.text.units import format_time

if TYPE_CHECKING:
    from npu_lab.viz.canvas import Picture

FINDINGS_SHOWN = 2
PLOT_WIDTH_PIXELS = 880  # in a notebook


@dataclass(eq=False, repr=False)
class Verdict:
    """The result of `lab.check`. A mark is None if not evaluated, as `lean` is with no budget."""

    name: str
    attempted: bool = True
    correct: bool | None = None  # right on every input, and computed by the learner's kernels
    clean: bool | None = None  # no findings
    lean: bool | None = None  # within the budget
    findings: list[Finding] = field(default_factory=list)
    reasons: list[str] = field(default_factory=list)
    case: Case | None = None  # the smallest failing input
    flagged: Case | None = None  # the smallest input with a finding
    overspent: Case | None = None  # the smallest input on which it is over budget
    run: Run | None = None  # on that input
    mismatch: Mismatch | None = None
    time_us: float | None = None  # estimated, for all the budgeted inputs, if it is correct
    is_timed: bool = False  # The exercise has a time budget, so a pass shows its time.

    @property
    def passed(self) -> bool:
        return bool(self.correct and self.clean and self.lean is not False)

    @property
    def inputs(self) -> tuple[object, ...] | None:
        """The arguments of the smallest failing call, to try by hand: `host(*verdict.inputs)`."""
        case = self.case or self.flagged or self.overspent
        return case.args if case else None

    def __bool__(self) -> bool:
        return self.passed

    def plot(self) -> "Picture | None":
        """Return a plot of the wrong elements, or None if there are none."""
        if self.mismatch is None:
            return None
        from npu_lab.course.error_plot import plot_mismatch

        return plot_mismatch(self.mismatch)

    def _format_headline(self) -> list[str]:
        if not self.attempted:
            return [_("{name}: not attempted").format(name=self.name)]
        title = _("{name}: passed") if self.passed else _("{name}: not passed yet")
        marks = {_("correct"): self.correct, _("clean"): self.clean, _("lean"): self.lean}
        evaluated = [f"{'✓' if ok else '✗'} {mark}" for mark, ok in marks.items() if ok is not None]
        return [title.format(name=self.name), *evaluated]

    def _list_lines(self) -> list[str]:
        if not (self.is_timed and self.passed and self.time_us):
            return self.reasons
        text = _("Estimated time, summed over the budgeted inputs: {time}.")
        return [text.format(time=format_time(self.time_us)), *self.reasons]

    def __repr__(self) -> str:
        findings = [f"\n{finding}" for finding in self.findings[:FINDINGS_SHOWN]]
        return "\n".join(["   ".join(self._format_headline()), *self._list_lines(), *findings])

    def _format_html(self) -> str:
        title, *marks = map(html.escape, self._format_headline())
        colour = "#009e73" if self.passed else "#d55e00" if self.attempted else "#999999"
        parts = [
            "&emsp;".join([f"<b>{title}</b>", *marks]),
            *map(_format_reason, self._list_lines()),
        ]
        parts += [
            f"<pre>{html.escape(str(finding))}</pre>" for finding in self.findings[:FINDINGS_SHOWN]
        ]
        body = "".join(f'<div style="margin:0.3em 0">{part}</div>' for part in parts)
        return f'<div style="border-left:4px solid {colour};padding:0.1em 0.8em">{body}</div>'

    def _encode_plot(self) -> str | None:
        if (figure := self.plot()) is None:
            return None
        return base64.b64encode(figure.to_png()).decode()

    def _repr_html_(self) -> str:
        encoded_png = self._encode_plot()
        image = (
            f'<img width="{PLOT_WIDTH_PIXELS}" src="data:image/png;base64,{encoded_png}">'
            if encoded_png
            else ""
        )
        return self._format_html() + image

    def _ipython_display_(self) -> None:
        """Display the plot as a separate output: nbval compares HTML, and pixels vary."""
        from IPython.display import display

        display({"text/plain": repr(self), "text/html": self._format_html()}, raw=True)
        if encoded_png := self._encode_plot():
            bundle = {"text/plain": "<Figure: wrong output>", "image/png": encoded_png}
            display(bundle, metadata={"image/png": {"width": PLOT_WIDTH_PIXELS}}, raw=True)


def _format_reason(text: str) -> str:
    """Return `text` as HTML. Several lines are a table or code, so they are preformatted."""
    return f"<pre>{html.escape(text)}</pre>" if "\n" in text else format_inline_code(text)
