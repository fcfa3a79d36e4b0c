"""The UB map: the address range of each buffer, against the capacity of its local memory."""

from typing import NamedTuple

from npu_lab.machine.memory import Buffer
from npu_lab.machine.spec import CoreSpec, MemorySpec, PipeRole
from npu_lab.runtime.run import Run
from npu_lab.text.i18n import N_, _
from npu_lab.text.units import format_bytes
from npu_lab.viz.canvas import (
    BACKGROUND_COLOUR,
    MUTED_COLOUR,
    PIPE_COLOURS,
    TEXT_COLOUR,
    Area,
    Picture,
    draw_boxes,
    tint_colour,
)
from npu_lab.viz.finding_banner import stack_runs
from npu_lab.viz.run_queries import Runs, select_launches, to_labelled_runs

POSITION_LABELS = {
    PipeRole.LOAD: N_("input"),
    PipeRole.COMPUTE: N_("scratch"),
    PipeRole.STORE: N_("output"),
}


class MemoryUse(NamedTuple):
    """The buffers in one memory of one core, with those of one queue together."""

    core: CoreSpec
    memory: MemorySpec
    queues: list[list[Buffer]]

    @property
    def base(self) -> int:
        return self.core.address_ranges[self.memory.name].start

    @property
    def used_bytes(self) -> int:
        return max((queue[-1].stop - self.base for queue in self.queues), default=0)

    def get_role(self, queue: list[Buffer]) -> PipeRole:
        position = self.core.positions.get(queue[0].position)
        return position.role if position else PipeRole.COMPUTE


def ub_map(runs: Runs, *, launch: int | None = None, title: str | None = None) -> Picture:
    """Plot the buffers against each memory's capacity, by default for the largest launch."""
    labelled_runs = to_labelled_runs(runs)
    height = max(compute_ub_height(run, launch) for run in labelled_runs.values())
    return stack_runs("UB map", labelled_runs, height, title, draw_ub, launch=launch)


def _collect_uses(run: Run, launch: int | None) -> list[MemoryUse]:
    """Return each memory that has buffers, on the core that fills it most; at least one."""
    kinds, uses = run.device.chip.core_kinds, []
    cores = [core for trace in select_launches(run, launch) for core in trace.cores]
    for kind, spec in enumerate(kinds):
        for memory in spec.memories:
            candidates = (
                MemoryUse(spec, memory, _group_queues(core.buffers, memory))
                for core in cores
                if core.kind == kind
            )
            fullest = max(candidates, key=lambda use: use.used_bytes, default=None)
            if fullest and fullest.queues:
                uses.append(fullest)
    return uses or [MemoryUse(kinds[0], kinds[0].memories[0], [])]


def _group_queues(buffers: list[Buffer], memory: MemorySpec) -> list[list[Buffer]]:
    queues: list[list[Buffer]] = []
    for buffer in (buffer for buffer in buffers if buffer.memory == memory.name):
        if buffer.slot == 0 or not queues:  # a queue's buffers are consecutive, from slot 0
            queues.append([])
        queues[-1].append(buffer)
    return [list(queue) for queue in dict.fromkeys(map(tuple, queues))]


def _get_height(use: MemoryUse) -> int:
    return 118 + 26 * max(len(use.queues), 2)


def compute_ub_height(run: Run, launch: int | None = None) -> int:
    """Return the height in pixels that `draw_ub` needs for `run`."""
    return sum(map(_get_height, _collect_uses(run, launch)))


def draw_ub(area: Area, runs: dict[str, Run], launch: int | None = None) -> None:
    """Draw a map of each local memory that the one run in `runs` uses."""
    [(label, run)] = runs.items()
    uses, top = _collect_uses(run, launch), 0.0
    for use in uses:
        height = area.height * _get_height(use) / sum(map(_get_height, uses))
        _draw_memory(area.create_subarea(0, top, area.width, height), use, label)
        top += height


def _draw_memory_heading(area: Area, use: MemoryUse, label: str) -> Area:
    memory, used = use.memory, use.used_bytes
    if used > memory.size_bytes:
        title = _("The buffers need at least {used}: {over} more than {memory} holds")
    else:
        title = _("The buffers take {used} of {capacity} ({share:.0%})")
    sizes = {"used": used, "capacity": memory.size_bytes, "over": abs(used - memory.size_bytes)}
    texts = {name: format_bytes(size) for name, size in sizes.items()}
    title = title.format(share=used / memory.size_bytes, memory=memory.name, **texts)
    roles = set(map(use.get_role, use.queues))
    legend = [
        (_(name), PIPE_COLOURS[role]) for role, name in POSITION_LABELS.items() if role in roles
    ]
    if memory.safe_bytes < memory.size_bytes:
        text = _("above the safe limit, {limit}").format(limit=format_bytes(memory.safe_bytes))
        legend.append((text, "empty"))
    return area.draw_heading(
        f"{label}: {title}" if label else title, "", legend, used > memory.size_bytes
    )


def _draw_memory(area: Area, use: MemoryUse, label: str) -> None:
    memory, rows = use.memory, max(len(use.queues), 1)
    body = _draw_memory_heading(area, use, label)
    unused_height = max(0, body.height - 54 - 40 * rows)
    body = body.apply_margins(
        left=90 if area.is_narrow else 120, top=14, right=88, bottom=40 + unused_height
    )
    unit, scale = ("KiB", 1024) if memory.size_bytes >= 8192 else (_("bytes"), 1)
    axes = body.get_axes(_("{memory} address ({unit})").format(memory=memory.name, unit=unit))
    limit, edge = max(use.used_bytes, memory.size_bytes) * 1.005 / scale, memory.size_bytes / scale
    axes.set(xlim=(0, limit), ylim=(rows, 0))
    draw_boxes(axes, [(0, edge, 0, rows)], BACKGROUND_COLOUR)
    draw_boxes(
        axes,
        [(memory.safe_bytes / scale, edge, 0, rows)],
        "empty",
        0,
        edgecolor=tint_colour(MUTED_COLOUR),
    )
    axes.axvline(edge, color=TEXT_COLOUR, linewidth=1.5)
    capacity = format_bytes(memory.size_bytes)
    end = _("{memory} ends at {capacity}").format(memory=memory.name, capacity=capacity)
    body.draw_text(body.width * edge / limit, -9, end, 11, ha="center")
    for row, (queue, part) in enumerate(zip(use.queues, body.split_rows(rows))):
        colour, size = PIPE_COLOURS[use.get_role(queue)], min(11, part.height)
        for slot, buffer in enumerate(queue):
            start, stop = (buffer.start - use.base) / scale, (buffer.stop - use.base) / scale
            y = (row + 0.12, row + 0.88)
            draw_boxes(
                axes,
                [(start, stop, *y)],
                tint_colour(colour) if slot % 2 else colour,
                min_pixels=1.5,
            )
            draw_boxes(
                axes, [(max(start, edge), stop, *y)] * (stop > edge), "wrong", 3, linewidth=1
            )
        count = f"{len(queue)} × " * (len(queue) > 1) + format_bytes(queue[0].size_bytes)
        part.draw_text(
            -8, part.height / 2, queue[0].name, size, body.left - area.left - 8, ha="right"
        )
        part.draw_text(part.width + 8, part.height / 2, count, size, 80, color=MUTED_COLOUR)
