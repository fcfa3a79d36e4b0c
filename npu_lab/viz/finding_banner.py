"""The banner above a plot of runs with findings, so that a faulty kernel never looks correct."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager

from npu_lab.machine.findings import Finding, KernelError
from npu_lab.runtime.run import Run
from npu_lab.text.i18n import _
from npu_lab.viz.canvas import ERROR_COLOUR, Area, Picture, create_drawing, tint_colour

BANNER_HEIGHT = 26


@contextmanager
def create_run_drawing(
    name: str, height: int, title: str | None, runs: Mapping[str, object]
) -> Iterator[Area]:
    """Yield an area as `create_drawing` does, below a banner for each run that has a finding.

    runs: by label. An entry that is neither a Run nor a KernelError, such as an array, is ignored.
    """
    banners = create_banners(runs)
    with create_drawing(name, height + BANNER_HEIGHT * len(banners), title) as area:
        yield draw_banners(area, banners)


def stack_runs(
    name: str,
    runs: dict[str, Run],
    height: int,
    title: str | None,
    draw: Callable[..., None],
    **options: str | int | None,
) -> Picture:
    """Return a picture in which `draw` plots each of `runs`, `height` pixels high, with banners."""
    with create_run_drawing(name, (height + 8) * len(runs), title, runs) as area:
        for (label, run), part in zip(runs.items(), area.split_rows(len(runs))):
            draw(part.apply_margins(bottom=8), {label: run}, **options)
    return area.figure


def create_banners(runs: Mapping[str, object]) -> list[str]:
    """Return the text of a banner for each of `runs` that has a finding."""
    return [
        _describe_findings(label, entry.findings)
        for label, entry in runs.items()
        if isinstance(entry, Run | KernelError) and entry.findings
    ]


def draw_banners(area: Area, banners: Sequence[str]) -> Area:
    """Draw `banners` at the top of `area`, and return the area below them."""
    for text in banners:
        area.draw_box(0, 0, area.width, BANNER_HEIGHT - 4, tint_colour(ERROR_COLOUR, 0.1))
        area.draw_text(8, 11, text, 12, area.width - 16, color=ERROR_COLOUR)
        area = area.apply_margins(top=BANNER_HEIGHT)
    return area


def _describe_findings(label: str, findings: Sequence[Finding]) -> str:
    """Return one line with the most severe of `findings`, and the number of the others."""
    first = min(findings, key=lambda finding: finding.severity != "error")
    text = (
        _("⚠ “{label}” has a finding. {finding}")
        if label
        else _("⚠ This run has a finding. {finding}")
    )
    suffix = f" (+{len(findings) - 1})" * (len(findings) > 1)
    return text.format(label=label, finding=f"{first.kind}{suffix}: {first.title}")
