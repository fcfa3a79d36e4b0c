"""`lab.Run`: a recorded run, with the methods that need the profiler or the plots."""

from collections.abc import Container
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from npu_lab.profiler import exports
from npu_lab.profiler.advice import generate_advice
from npu_lab.profiler.report import AdviceList, Picture, Report
from npu_lab.runtime import run as recorded

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Run(recorded.Run):
    """Everything that one call of a host function did on the device.

    Bytes and values are exact, and times are estimates. Each plot imports `viz` when it is called,
    so that profiling loads no plotting library.
    """

    @cached_property
    def advice(self) -> AdviceList:
        """What would make it faster, the largest estimated saving first."""
        return AdviceList(generate_advice(self.busiest_timelines, self.link_us))

    def report(self, lines: int | None = 8) -> Report:
        """Where the time goes and what bounds it, with the costliest source `lines` (None: all)."""
        return Report(self, lambda: self.advice, lines)

    def save_html(self, path: str | Path) -> Path:
        """Write the report and its pictures as one page that needs no other file."""
        plots = [self.plot_timeline, self.plot_traffic, self.plot_ub, self.plot_roofline]
        pictures = [plot() for plot in plots if self.instructions]
        return exports.write_text_file(
            path, self.report(None).render_page(cast(list[Picture], pictures))
        )

    def save_trace(self, path: str | Path, cores: Container[int] | None = None) -> Path:
        """Write the estimated timeline, of all cores or of some, as a Chrome trace for Perfetto."""
        return exports.write_text_file(path, exports.format_chrome_trace(self, cores))

    def save_csv(self, path: str | Path) -> Path:
        """Write a row of estimates for each launch, under the column names of msprof."""
        return exports.write_text_file(path, exports.format_op_summary(self))

    def plot_timeline(self, **options: Any) -> "Figure":
        """A lane for each pipe of one core. The options are those of `lab.viz.timeline`."""
        from npu_lab import viz

        return viz.timeline(self, **options)

    def plot_ub(self, **options: Any) -> "Figure":
        """The kernel's buffers against the capacity of UB. See `lab.viz.ub_map`."""
        from npu_lab import viz

        return viz.ub_map(self, **options)

    def plot_traffic(self, **options: Any) -> "Figure":
        """Bytes read and written for each tensor. See `lab.viz.traffic`."""
        from npu_lab import viz

        return viz.traffic(self, **options)

    def plot_error(self, reference: Any = None, **options: Any) -> "Figure":
        """The output's error against a float64 reference. See `lab.viz.error`."""
        from npu_lab import viz

        return viz.error(self, reference=reference, **options)

    def plot_cores(self, **options: Any) -> "Figure":
        """Which core takes which elements. See `lab.viz.core_map`."""
        from npu_lab import viz

        return viz.core_map(self, **options)

    def plot_roofline(self, **options: Any) -> "Figure":
        """The kernel under the chip's two roofs. See `lab.viz.roofline`."""
        from npu_lab import viz

        return viz.roofline(self, **options)
