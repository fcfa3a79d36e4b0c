"""The error panel that an explorer shows instead of its plots when a setting fails."""

import traceback
from collections.abc import Mapping

from npu_lab.machine.findings import KernelError
from npu_lab.machine.source_location import SourceLocation
from npu_lab.runtime.introspection import is_library_code
from npu_lab.text.i18n import _
from npu_lab.text.layout import count_columns, wrap_text
from npu_lab.viz import canvas, maps
from npu_lab.viz.canvas import BACKGROUND_COLOUR, ERROR_COLOUR, TEXT_COLOUR, Area
from npu_lab.viz.charts import format_setting
from npu_lab.viz.diagram import draw_panel
from npu_lab.viz.layout import HEADLINE_HEIGHT

COLUMNS, LINE_HEIGHT, MIN_LINE_HEIGHT = 120, 17, 11
MIN_MAP_SCALE = 0.8  # of the UB map's usual height
MAX_STACK_FRAMES = 3


def draw_failure(area: Area, setting: Mapping[str, object], error: BaseException) -> None:
    draw_panel(
        area.create_subarea(0, 0, area.width, HEADLINE_HEIGHT - 10),
        BACKGROUND_COLOUR,
        BACKGROUND_COLOUR,
    )
    headline = _("The run failed at {setting}").format(setting=format_setting(setting))
    area.draw_text(12, 24, headline, 13, area.width - 24, weight="bold")
    area = area.apply_margins(top=HEADLINE_HEIGHT)
    lines = [
        part
        for line in format_error(error).splitlines()
        for part in (wrap_text(line, COLUMNS) if count_columns(line) > COLUMNS else [line])
    ]
    area.figure.titles += lines[:1]
    _draw_message(area, lines)
    # The map is drawn only if all of it fits below the whole message.
    area = area.apply_margins(top=LINE_HEIGHT * len(lines) + 12)
    run = error.run if isinstance(error, KernelError) else None
    if run is not None and run.ub_peak_bytes:
        height = maps.compute_ub_height(run)
        if area.height >= MIN_MAP_SCALE * height:
            maps.draw_ub(area.create_subarea(0, 0, area.width, min(area.height, height)), {"": run})


def _draw_message(area: Area, lines: list[str]) -> None:
    """Draw `lines`, in smaller text if they do not fit. If that is not enough, say so."""
    line_height = max(MIN_LINE_HEIGHT, min(LINE_HEIGHT, area.height // len(lines)))
    if len(lines) > (capacity := int(area.height // line_height)):
        text = _("… and {count} more lines. The explorer's `error` attribute has the full text.")
        lines = [*lines[: capacity - 1], text.format(count=len(lines) - capacity + 1)]
    size, family = min(12, 0.82 * line_height), canvas.get_font_families("DejaVu Sans Mono")
    for row, line in enumerate(lines):
        colour, weight = (TEXT_COLOUR, "normal") if row else (ERROR_COLOUR, "bold")
        y = line_height * (row + 0.5)
        area.draw_text(0, y, line, size, family=family, color=colour, weight=weight)


def format_error(error: BaseException) -> str:
    """Return the first finding's message, or the exception with user frames, innermost first."""
    if isinstance(error, KernelError):
        return error.findings[0].message
    lines = [f"{type(error).__name__}: {error}".removesuffix(": "), ""]
    calls = [
        c for c in traceback.extract_tb(error.__traceback__) if not is_library_code(c.filename)
    ]
    for call in calls[::-1][:MAX_STACK_FRAMES]:
        site = SourceLocation(call.filename, call.lineno or 0, "", call.name)
        lines += [f"  {site.heading}", f"  {site.line:>3} | {site.text}"]
    return "\n".join([*lines, *getattr(error, "__notes__", [])]).expandtabs(4)
