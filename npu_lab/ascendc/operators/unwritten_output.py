"""Filters unwritten-output warnings for arrays whose other elements are already initialized."""

from collections.abc import Collection

from npu_lab.machine.findings import Finding
from npu_lab.machine.trace import Trace
from npu_lab.runtime.observers import Observer
from npu_lab.runtime.program import Program


def remove_unwritten_warnings(trace: Trace, array: str) -> list[Finding]:
    """Remove the warnings about unwritten elements of `array` from `trace`, and return them."""
    # The warning about a kernel that writes nothing at all has only the launch's site.
    warnings = (f for f in trace.findings if f.kind == "unwritten-output" and len(f.sites) > 1)
    removed = [finding for finding in warnings if f"`{array}`" in finding.title]
    trace.findings[:] = [finding for finding in trace.findings if finding not in removed]
    return removed


class UnwrittenOutputFilter(Observer):
    def __init__(self, arrays: Collection[str]) -> None:
        self.arrays = arrays

    def handle_launch_end(self, program: Program, trace: Trace) -> None:
        for array in self.arrays:
            remove_unwritten_warnings(trace, array)
