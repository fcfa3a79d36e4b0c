"""Checks that need a complete trace: races, uninitialized data in a result, and unwritten output.

A board reports none of these. It gives wrong results, possibly only in some runs.
"""

from collections.abc import Hashable, Iterable, Iterator

from npu_lab.machine.findings import Finding
from npu_lab.machine.memory import GmArray
from npu_lab.machine.trace import CoreTrace, Trace
from npu_lab.sanitizer.cross_core_races import find_cross_core_races
from npu_lab.sanitizer.outputs import check_launch_has_effect, find_unwritten_outputs
from npu_lab.sanitizer.races import find_pipe_races
from npu_lab.sanitizer.store_addresses import diagnose_racing_stores
from npu_lab.sanitizer.uninitialized import find_scratch_overlaps, find_uninitialized_reads


def check_trace(trace: Trace) -> list[Finding]:
    """Return the findings of a finished launch, one for each root cause."""
    kinds = {finding.kind for finding in trace.findings}
    findings = [*_check_each_core(trace, kinds), *find_cross_core_races(trace)]
    findings, diagnosed_arrays = diagnose_racing_stores(trace, findings)
    if "truncated-copy" not in kinds:  # a truncated copy already explains gaps in the output
        findings += find_unwritten_outputs(trace, diagnosed_arrays)
    if all(finding.severity != "error" for finding in [*trace.findings, *findings]):
        findings += check_launch_has_effect(trace)
    return findings


def _check_each_core(trace: Trace, reported_kinds: set[str]) -> Iterator[Finding]:
    for cores in _group_equivalent_cores(trace):
        core, spec = cores[0], trace.get_core_spec(cores[0])
        findings = find_pipe_races(core, spec, trace.auto_sync)
        findings += find_scratch_overlaps(core, spec)
        if "truncated-copy" not in reported_kinds:  # a truncated copy leaves uninitialized data
            findings += find_uninitialized_reads(core, spec, "queue-misuse" in reported_kinds)
        for finding in findings:
            finding.count *= len(cores)
            finding.cores = [member.block for member in cores]
            yield finding


def _group_equivalent_cores(trace: Trace) -> list[list[CoreTrace]]:
    """Group the cores that differ only in their base addresses in GM. One check serves a group."""
    groups: dict[Hashable, list[CoreTrace]] = {}
    for core in trace.cores:
        bases: dict[GmArray, int] = {}
        pattern = [
            (
                transfer.array,
                transfer.start - bases.setdefault(transfer.array, transfer.start),
                transfer.atomic,
            )
            for transfer in core.transfers
            if transfer.array.written
        ]
        parts: list[Iterable[Hashable]]
        parts = [core.records, pattern, core.control_data.values(), core.resets, core.buffers]
        groups.setdefault((core.kind, *map(tuple, parts)), []).append(core)
    return list(groups.values())
