"""The profiler's report: one set of tables, shown as plain text or as HTML."""

import base64
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple, Protocol, cast

from npu_lab.machine.findings import Printer
from npu_lab.profiler import analysis
from npu_lab.profiler.advice import Advice
from npu_lab.profiler.traffic import compute_tensor_traffic
from npu_lab.runtime.run import Run
from npu_lab.text.i18n import _, get_language
from npu_lab.text.layout import count_columns, pad_text
from npu_lab.text.units import format_bytes, format_time

MAX_ROWS = 12  # of launches and of tensors, the largest first


class Picture(Protocol):
    """The part of a `lab.viz` figure that an HTML page uses."""

    titles: list[str]

    def to_png(self) -> bytes: ...


class _Macros(Protocol):
    """The macros of report.html."""

    advice: Callable[..., str]
    report: Callable[..., str]
    page: Callable[..., str]


class Table(NamedTuple):
    title: str
    align: str  # "<" or ">" for each column
    head: list[str]
    rows: list[list[str]]

    def __str__(self) -> str:
        rows = [self.head, *self.rows]
        widths = [max(map(count_columns, cells)) for cells in zip(*rows)]
        lines = ["  " + "  ".join(map(pad_text, row, widths, self.align)).rstrip() for row in rows]
        return "\n".join([self.title, *lines])


class AdviceList(list[Advice]):
    @property
    def empty_message(self) -> str:
        return _("No advice: no rule finds a change that is worth making.")

    def __repr__(self) -> str:
        return (
            "\n".join(f"{rank}. {item}" for rank, item in enumerate(self, 1)) or self.empty_message
        )

    def _repr_pretty_(self, printer: Printer, _cycle: bool) -> None:
        printer.text(repr(self))  # IPython would otherwise format it as a plain list

    def _repr_html_(self) -> str:
        return str(_load_macros().advice(self))


class Report:
    """Bytes are exact. Times are estimates, and those of pipes are means over the cores in use."""

    def __init__(self, run: Run, get_advice: Callable[[], AdviceList], lines: int | None) -> None:
        """`lines` is the number of source lines to list. `get_advice` is slow, so it is lazy."""
        if lines is not None and (not isinstance(lines, int) or lines < 0):
            raise ValueError(
                f"lines must be a count of source lines, or None for all, not {lines!r}"
            )
        self._run, self._lines, launches = run, lines, run.busiest_timelines
        self._get_advice = get_advice
        self._tensors = compute_tensor_traffic(run.launches, run.output)
        self.time_us = run.time_us
        self.least_bytes = sum(tensor.min_bytes for tensor in self._tensors)
        bounds = analysis.compute_bounds_us(launches, self._tensors, len(run.cards))
        self.bandwidth_bound_us, self.vector_bound_us = bounds
        self.bound_us = max(bounds)
        self.stalls_us = analysis.compute_stalls_us(launches)
        self.busy_us = run.pipe_busy_us | {
            "memory": sum(launch.memory_busy_us for launch in launches),
            "launch": sum(launch.launch_us for launch in launches),
        }
        if run.link_us:
            self.busy_us["links"] = run.link_us
        self.limit = self._find_bottleneck()

    def _find_bottleneck(self) -> str:
        """Return the bottleneck: a pipe's name, "memory", "launch", "links" or "waiting"."""
        busy = self.busy_us
        if max(busy, key=busy.__getitem__) == "links":
            return "links"
        unit = max((name for name in busy if name not in ("launch", "links")), key=busy.__getitem__)
        # Waiting is the time after the launch in which even the busiest unit is idle.
        waiting_us = self.time_us - self._run.link_us - busy["launch"] - busy[unit]
        if busy["launch"] >= max(busy[unit], waiting_us):
            return "launch"
        if busy["memory"] >= 0.8 * busy[unit]:
            unit = "memory"  # a copy pipe also counts as busy while it queues for memory
        is_clear = busy[unit] >= 0.6 * self.time_us or waiting_us < busy["launch"]
        return unit if is_clear else "waiting"

    @property
    def title(self) -> str:
        chip = self._run.device.chip.name
        return _("Profile of {name} on an emulated {chip}").format(name=self._run.name, chip=chip)

    def _format_summary(self) -> list[str]:
        if not self._run.instructions:
            return [_("Nothing ran on the device"), *map(str, self._run.findings)]
        limit = {
            "memory": _("Memory limits it: L2 or HBM is busy {share:.0%} of the time."),
            "launch": _("Launching limits it: that fixed cost is {share:.0%} of the time."),
            "links": _("All-reduce limits it: {share:.0%} of the time, at an assumed latency."),
            "waiting": _("Waiting limits it: the pipes take turns instead of overlapping."),
        }.get(self.limit, _("{pipe} limits it: that pipe is busy {share:.0%} of the time."))
        bound = _(
            "Estimated time: {time}, {ratio:.1f} times its bound. In one launch on all cores, the "
            "least traffic would take {memory}, and its arithmetic on V would take {vector}."
        ).format(
            time=format_time(self.time_us),
            ratio=self.time_us / (self.bound_us or 1),
            memory=format_time(self.bandwidth_bound_us),
            vector=format_time(self.vector_bound_us),
        )
        lines = [bound, limit.format(pipe=self.limit, share=self._get_busy_fraction(self.limit))]
        if not all(launch.finished for launch in self._run.launches):
            lines = [_("A launch stopped at an error. This is only what ran until then.")]
        return lines + [f"{finding.kind}: {finding.title}" for finding in self._run.findings]

    def _get_busy_fraction(self, name: str) -> float:
        return self.busy_us.get(name, 0) / (self.time_us or 1)

    def _build_tables(self) -> list[Table]:
        tables = [
            self._build_pipe_table(),
            self._build_launch_table(),
            self._build_traffic_table(),
            self._build_buffer_table(),
            self._build_source_table(),
        ]
        return [table for table in tables if table.rows and self._run.instructions]

    def _build_pipe_table(self) -> Table:
        causes, rows = [*self.stalls_us, "sync_all"], []
        for pipe, waits in self.stalls_us.items():
            shares = [
                self._get_busy_fraction(pipe),
                *(waits.get(c, 0) / (self.time_us or 1) for c in causes),
            ]
            rows.append([pipe, *(f"{share:.0%}" if share >= 0.005 else "-" for share in shares)])
        head = [_("Pipe"), _("Busy"), *(_("For {pipe}").format(pipe=cause) for cause in causes)]
        align = "<".ljust(len(head), ">")
        return Table(_("Pipes: busy, or waiting for another (estimates)"), align, head, rows)

    def _build_launch_table(self) -> Table:
        rows = []
        for launch in sorted(self._run.timelines, key=lambda timeline: -timeline.time_us)[
            :MAX_ROWS
        ]:
            times = analysis.get_core_times_us(launch) or [0.0]
            times_us = launch.time_us, min(times), sum(times) / len(times), max(times)
            rows.append(
                [launch.trace.name, f"{launch.trace.blocks:,}", *map(format_time, times_us)]
            )
        head = [
            _("Kernel"),
            _("Blocks"),
            _("Time"),
            _("Fastest core"),
            _("Mean"),
            _("Slowest core"),
        ]
        return Table(_("Longest launches (estimates)"), "<>>>>>", head, rows)

    def _build_traffic_table(self) -> Table:
        rows = [
            [t.name, *map(format_bytes, (t.read_bytes, t.write_bytes, t.min_bytes))]
            for t in sorted(self._tensors, key=lambda tensor: -tensor.moved_bytes)[:MAX_ROWS]
        ]
        title = _("GM traffic: {moved}, against at least {least}").format(
            moved=format_bytes(self._run.gm_read_bytes + self._run.gm_write_bytes),
            least=format_bytes(self.least_bytes),
        )
        return Table(title, "<>>>", [_("Tensor"), _("Read"), _("Written"), _("Least")], rows)

    def _build_buffer_table(self) -> Table:
        blocks = [block for launch in self._run.launches for block in launch.cores]
        rows = [
            [name, str(count), format_bytes(size), f"{refills:,.1f}"]
            for name, count, size, refills in analysis.compute_buffer_reuse(blocks)
        ]
        title = _("UB: {used} of {capacity}").format(
            used=format_bytes(self._run.ub_peak_bytes),
            capacity=format_bytes(self._run.device.chip.ub_bytes),
        )
        return Table(title, "<>>>", [_("Name"), _("Buffers"), _("Each"), _("Times written")], rows)

    def _build_source_table(self) -> Table:
        rows, pipes = [], self._run.device.chip.pipes
        for site, line in list(analysis.compute_line_times_us(self._run.timelines).items())[
            : self._lines
        ]:
            times = (f"{line[key]:,.2f}" if line[key] else "-" for key in (*pipes, "stall"))
            instruction_count = f"{line['instructions']:,.0f}"
            rows.append([f"{site.function}:{site.line}", instruction_count, *times, site.text])
        head = [_("Line"), _("Instructions"), *pipes, _("S stalls"), _("Source")]
        align = "<".ljust(len(head) - 1, ">") + "<"
        title = _("Source lines: instructions on all cores, and time per core (estimates, µs)")
        return Table(title, align, head, rows)

    def __repr__(self) -> str:
        parts = [
            "\n".join([self.title, *self._format_summary()]),
            self._get_advice(),
            *self._build_tables(),
        ]
        return "\n\n".join(map(str, parts))

    def _repr_html_(self) -> str:
        return str(
            _load_macros().report(
                self.title, self._format_summary(), self._get_advice(), self._build_tables()
            )
        )

    def render_page(self, pictures: Sequence[Picture]) -> str:
        """Return a complete HTML document with `pictures` embedded."""
        images = [(" ".join(p.titles), base64.b64encode(p.to_png()).decode()) for p in pictures]
        note = _("Bytes are exact. Times are estimates: nothing ran on an NPU.")
        return str(
            _load_macros().page(self.title, self._repr_html_(), images, note, get_language())
        )


@cache
def _load_macros() -> _Macros:
    import jinja2

    source = Path(__file__).with_name("report.html").read_text(encoding="utf-8")
    template = jinja2.Environment(autoescape=True, trim_blocks=True).from_string(source)
    return cast(_Macros, template.module)
