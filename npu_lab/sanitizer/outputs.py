"""Output that no core writes. Nothing clears GM, so a board returns whatever was there before."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from npu_lab.machine.findings import Finding, FindingTemplate
from npu_lab.machine.memory import GmArray
from npu_lab.machine.trace import Trace
from npu_lab.sanitizer.cross_core_races import find_covered_ranges
from npu_lab.sanitizer.store_addresses import diagnose_ordered_stores
from npu_lab.text.i18n import N_

UNWRITTEN = FindingTemplate(
    "unwritten-output",
    N_("{missing:,} of the {elements:,} elements of `{name}` are never written"),
    (N_("the stores leave out {gap}"), N_("launched here")),
    N_("Nothing clears an output. On a board those elements keep whatever GM held before."),
    N_(
        "check that the cores' shares and the tiles cover everything. `{say.floor_share}` drops "
        "the remainder; use {api.ceildiv} and shorten the last share."
    ),
)
UNCOVERED = replace(
    UNWRITTEN,
    advice=N_(
        "check each store's offset and length, and the bounds of its loop. A count of tiles must "
        "be rounded up, with {api.ceildiv}, and the last tile shortened."
    ),
)
NOTHING_WRITTEN = FindingTemplate(
    "unwritten-output",
    N_("`{kernel}` writes nothing to GM"),
    (N_("launched here"),),
    N_("UB is lost when a kernel ends. Only what it has copied out to GM reaches the host."),
    N_(
        "copy the result out. If the kernel has such a copy, check that its loop runs at all, and "
        "that its count is not 0."
    ),
)


def find_unwritten_outputs(trace: Trace, diagnosed_arrays: set[GmArray]) -> Iterator[Finding]:
    """Yield a finding for each array that is written only in part, except `diagnosed_arrays`.

    An array that is also read or added to is skipped: it may be a workspace or an atomic sum.
    """
    for array in trace.arrays:
        if array.written and array not in diagnosed_arrays and (gaps := _check_gaps(trace, array)):
            yield diagnose_ordered_stores(trace, array) or gaps


def _check_gaps(trace: Trace, array: GmArray) -> Finding | None:
    transfers = [
        (core, transfer)
        for core in trace.cores
        for transfer in core.transfers
        if transfer.array is array
    ]
    if not transfers or any(
        transfer.atomic or not transfer.is_write for _core, transfer in transfers
    ):
        return None
    ranges = find_covered_ranges([transfer for _core, transfer in transfers])
    starts, stops = np.clip(ranges, 0, array.size_bytes).tolist()
    gaps = [(a, b) for a, b in zip([0, *stops], [*starts, array.size_bytes]) if a < b]
    if not gaps:
        return None
    core, last = transfers[-1]
    gap_labels = [array.format_range(*gap) for gap in gaps[:3]] + ["..."] * (len(gaps) > 3)
    # Floor division among the cores omits less than half of the array.
    missing_bytes = sum(stop - start for start, stop in gaps)
    is_remainder = trace.blocks > 1 and missing_bytes < array.size_bytes / 2
    return (UNWRITTEN if is_remainder else UNCOVERED).create_finding(
        core.records[last.step].site,
        trace.site,
        name=array.name,
        missing=missing_bytes // array.dtype.itemsize,
        elements=array.size_bytes // array.dtype.itemsize,
        gap=", ".join(gap_labels),
    )


def check_launch_has_effect(trace: Trace) -> Iterator[Finding]:
    """Yield a finding if nothing is written, unless the launch prints or has an empty array."""
    has_work = bool(trace.arrays) and all(array.size_bytes for array in trace.arrays)
    has_result = trace.printed or any(array.written for array in trace.arrays)
    if has_work and not has_result:
        yield NOTHING_WRITTEN.create_finding(trace.site, kernel=trace.name)
