"""A diagram of the chip: GM, and one core's memories and pipes."""

from matplotlib.patches import FancyArrow, FancyBboxPatch

from npu_lab.machine.device import current_device
from npu_lab.machine.spec import CoreSpec, PipeRole, PipeSpec
from npu_lab.machine.trace import S
from npu_lab.text.i18n import _
from npu_lab.text.units import format_bytes
from npu_lab.viz.canvas import (
    BACKGROUND_COLOUR,
    BORDER_COLOUR,
    MUTED_COLOUR,
    PIPE_COLOURS,
    TEXT_COLOUR,
    Area,
    Picture,
    create_drawing,
    tint_colour,
)

Point = tuple[float, float]


def machine() -> Picture:
    """Draw the current device's memories, and the pipes that copy and compute on their data."""
    chip = current_device().chip
    core = chip.core_kinds[0]
    size = format_bytes(sum(memory.size_bytes for memory in core.memories))
    with create_drawing("machine", 385) as area:
        title = _("A core computes only on what has been copied into its {size} of {memory}")
        area.draw_heading(title.format(size=size, memory=" + ".join(core.address_ranges)))
        for shift in (16, 8, 0)[-chip.cores :]:
            draw_panel(
                area.create_subarea(212 + shift, 58 - shift, 646, 308),
                "white",
                tint_colour(MUTED_COLOUR),
            )
        label = _("One {core}. This {chip} has {cores}, which run in parallel.")
        area.draw_text(
            228,
            78,
            label.format(core=_(core.name), chip=chip.name, cores=chip.cores),
            color=MUTED_COLOUR,
        )
        gm = [
            _("global memory"),
            "",
            _("holds whole tensors"),
            _("gigabytes, off chip"),
            _("shared by all cores"),
        ]
        _draw_unit(area.create_subarea(1, 58, 150, 308), MUTED_COLOUR, "GM", *gm)
        _draw_core(area, core)
    return area.figure


def _draw_core(area: Area, core: CoreSpec) -> None:
    """Draw three columns, of copy pipes, memories and compute pipes, above the scalar pipe."""
    for memory, (top, height) in zip(core.memories, _stack_boxes(len(core.memories))):
        size = _("{size}, on chip").format(size=format_bytes(memory.size_bytes))
        lines = [_(memory.description), "", _("holds a few tiles"), size]
        lines = lines if len(core.memories) == 1 else [size]
        _draw_unit(area.create_subarea(440, top, 165, height), MUTED_COLOUR, memory.name, *lines)
    compute_pipes = [core.pipes[index] for index in core.find_pipes(PipeRole.COMPUTE)]
    for pipe, (top, height) in zip(compute_pipes, _stack_boxes(len(compute_pipes))):
        _draw_pipe(area.create_subarea(695, top, 147, height), pipe)
        _draw_arrow(area, 609, 691, top + height * 35 / 170, pipe)
        _draw_arrow(area, 691, 609, top + height * 135 / 170, pipe)
    copy_pipes = [core.pipes[index] for index in core.find_pipes(PipeRole.LOAD, PipeRole.STORE)]
    for pipe, (top, height) in zip(copy_pipes, _stack_boxes(len(copy_pipes))):
        _draw_pipe(area.create_subarea(240, top, 140, height), pipe)
        for left, right in (155, 236), (384, 436):
            ends = (left, right) if pipe.role is PipeRole.LOAD else (right, left)
            _draw_arrow(area, *ends, top + height / 2, pipe)
    _draw_pipe(area.create_subarea(240, 296, 602, 56), core.pipes[S])


def _stack_boxes(count: int) -> list[tuple[float, float]]:
    """Return the top and the height of each of `count` boxes that share one column."""
    gap = 30 if count <= 2 else 8
    pitch = (170 + gap) / max(count, 1)
    return [(100 + index * pitch, pitch - gap) for index in range(count)]


def _draw_pipe(area: Area, pipe: PipeSpec) -> None:
    _draw_unit(
        area, PIPE_COLOURS[pipe.role], pipe.name, *(line and _(line) for line in pipe.summary)
    )


def _draw_arrow(area: Area, start: float, stop: float, y: float, pipe: PipeSpec) -> None:
    draw_arrow(area, (start, y), (stop, y), PIPE_COLOURS[pipe.role])


def draw_arrow(area: Area, start: Point, stop: Point, colour: str, width: float = 6) -> None:
    """Draw an arrow whose shaft is `width` pixels wide, and whose tip is at `stop`."""
    arrow = FancyArrow(
        *start,
        stop[0] - start[0],
        stop[1] - start[1],
        width=width,
        head_width=2 * width + 6,
        head_length=width + 7,
        length_includes_head=True,
        color=colour,
        linewidth=0,
    )
    area.add_artist(arrow)


def draw_panel(area: Area, fill: str = BACKGROUND_COLOUR, edge: str = BORDER_COLOUR) -> None:
    shape = "round,pad=0,rounding_size=7"
    area.add_artist(
        FancyBboxPatch((0, 0), area.width, area.height, shape, fc=fill, ec=edge, lw=1.4)
    )


def _draw_unit(area: Area, colour: str, name: str, *lines: str) -> None:
    draw_panel(area, tint_colour(colour, 0.12), colour)
    x, y = area.width / 2, area.height / 2 - 10 * len(lines)
    area.draw_text(x, y, name, 17, ha="center", weight="bold")
    for row, line in enumerate(lines, 1):
        area.draw_text(
            x,
            y + 1 + 20 * row,
            line,
            12,
            area.width - 12,
            ha="center",
            color=MUTED_COLOUR if row > 1 else TEXT_COLOUR,
        )
