"""Taint tracking: the propagation of marked bytes through local memory.

Correct kernels often compute on uninitialized lanes past a tail. So a mark propagates by each
opcode's declared `Flow`, and is reported only at a sink: a reduction, a scalar or GM. A subclass
defines which bytes to mark, and what to report.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from npu_lab.machine.findings import Finding
from npu_lab.machine.memory import Span
from npu_lab.machine.source_location import SourceLocation
from npu_lab.machine.spec import CoreSpec
from npu_lab.machine.trace import Access, Action, CoreTrace, Flow, Record

_PER_LANE_FLOWS = (Flow.LANEWISE, Flow.PERMUTATION)


class Origin(NamedTuple):
    """The origin of a mark: the step that created it, or the step that first read it."""

    step: int
    site: SourceLocation
    access: Access | None = None
    span: Span = (0, 0)


class TaintTracker(ABC):
    def __init__(self, core: CoreTrace, spec: CoreSpec) -> None:
        self.core, size_bytes = core, spec.local_bytes
        # A bytearray is searched, and a memoryview filled, far faster than a NumPy array.
        self.marks = bytearray(size_bytes)
        self.marks_view = memoryview(self.marks)
        self.origin_view = memoryview(bytearray(size_bytes))
        self.zeros, self.ones = memoryview(bytes(size_bytes)), memoryview(b"\1" * size_bytes)
        self.is_marked = np.frombuffer(self.marks, bool)
        self.origin = np.frombuffer(self.origin_view, np.uint8)  # per byte: an index into `origins`
        self.origins: list[Origin | None] = [None]
        self.origin_indices: dict[SourceLocation, int] = {}
        self.findings: dict[tuple[int, SourceLocation], Finding] = {}

    @abstractmethod
    def update_marks(self, step: int, record: Record) -> None:
        """Mark the bytes that `record` taints, after its writes."""

    @abstractmethod
    def create_finding(self, sink: Origin, origin: Origin | None) -> Finding | None:
        """Return the finding for marked bytes from `origin` that reach `sink`, or None if valid."""

    def find_tainted_results(self) -> list[Finding]:
        for step, record in enumerate(self.core.records):
            if record.reads or record.writes:
                tainted = self._find_marked_access(record.reads)
                if tainted and record.flow in _PER_LANE_FLOWS:
                    self._propagate_marks(step, record)
                else:
                    if tainted:
                        self._report_sink(step, record, tainted)
                    for access in record.writes:
                        self.clear_spans(access.spans)
            self.update_marks(step, record)
        return list(self.findings.values())

    def mark_spans(self, spans: tuple[Span, ...], origin: Origin | None = None) -> None:
        origin_index = self._register_origin(origin) if origin else 0
        for start, stop in spans:
            self.marks_view[start:stop] = self.ones[start:stop]
            self.origin_view[start:stop] = self.zeros[start:stop]
            if origin_index:
                self.origin[start:stop] = origin_index

    def clear_spans(self, spans: tuple[Span, ...]) -> None:
        for start, stop in spans:
            self.marks_view[start:stop] = self.zeros[start:stop]

    def _find_marked_access(self, reads: tuple[Access, ...]) -> Access | None:
        for access in reads:
            for start, stop in access.spans:
                if self.marks.find(1, start, stop) >= 0:
                    return access
        return None

    def _propagate_marks(self, step: int, record: Record) -> None:
        targets = [target.get_element_indices() for target in record.writes]
        count = sum(map(len, targets))
        permutation = (
            record.permutation(self.core.control_data.get(step, b""))
            if record.permutation
            else None
        )
        is_marked, origins = np.zeros(count, bool), np.zeros(count, np.uint8)
        for position, access in enumerate(record.reads):
            if permutation and not access.is_control:
                is_selected = permutation.source == position
                indices = np.where(is_selected, permutation.element, 0)
                lanes = is_selected & (_view_elements(self.is_marked, access)[indices] != 0)
            else:
                indices = access.get_element_indices()
                lanes = _view_elements(self.is_marked, access)[indices] != 0
            if not lanes.any():
                continue
            if access.is_control and record.action is Action.ROUTINE:  # it also determines a count
                self._report_sink(step, record, access)
                continue
            origin_indices = np.zeros(len(lanes), np.uint8)
            addresses = access.start + indices[lanes] * access.dtype.itemsize
            origin_indices[lanes] = self._find_origins(addresses, step, access)
            if access.is_control and record.groups:
                lanes, origin_indices = (
                    _spread_over_groups(values, record.groups, count)
                    for values in (lanes, origin_indices)
                )
            origins[lanes] = origin_indices[lanes]
            is_marked |= lanes
        first = 0
        for target, elements in zip(record.writes, targets):
            lane_slice = slice(first, first := first + len(elements))
            self._write_marks(target, elements, is_marked[lane_slice], origins[lane_slice])

    def _write_marks(
        self, target: Access, elements: np.ndarray, is_marked: np.ndarray, origins: np.ndarray
    ) -> None:
        marks, origin = _view_elements(self.is_marked, target), _view_elements(self.origin, target)
        marked, every_byte = elements[is_marked], np.ones(8, np.uint8).view(marks.dtype)[:1]
        marks[marked], origin[marked] = every_byte, every_byte * origins[is_marked]
        marks[elements[~is_marked]] = 0
        if target.repeat_stride == 0:  # an accumulator keeps the mark of any repeat
            marks[marked] = every_byte

    def _find_origins(self, addresses: np.ndarray, step: int, access: Access) -> np.ndarray:
        """Return the origin index of each of `addresses`. One with no origin gets `step`."""
        origin_indices = self.origin[addresses]
        if not origin_indices.all():
            site = self.core.records[step].site
            origin_indices[origin_indices == 0] = self._register_origin(
                Origin(step, site, access, _get_extent(addresses))
            )
        return origin_indices

    def _register_origin(self, origin: Origin) -> int:
        if origin.site not in self.origin_indices and len(self.origins) < 256:
            self.origin_indices[origin.site] = len(self.origins)
            self.origins.append(origin)
        return self.origin_indices.get(origin.site, 0)

    def _report_sink(self, step: int, record: Record, access: Access) -> None:
        indices = np.concatenate([a + np.flatnonzero(self.is_marked[a:b]) for a, b in access.spans])
        key = int(self.origin[indices[0]]), record.site
        sink = Origin(step, record.site, access, _get_extent(indices))
        if key in self.findings:
            self.findings[key].count += 1
        elif finding := self.create_finding(sink, self.origins[key[0]]):
            self.findings[key] = finding
        else:
            return
        # The same bytes would otherwise be reported at every later use.
        self.clear_spans(access.spans)


def _view_elements(per_byte: np.ndarray, access: Access) -> np.ndarray:
    return per_byte[access.start : access.spans[-1][1]].view(f"u{access.dtype.itemsize}")


def _spread_over_groups(values: np.ndarray, groups: int, count: int) -> np.ndarray:
    """Extend the maximum of each of `groups` groups, such as a tainted offset, to all its lanes."""
    return values.reshape(groups, -1).max(axis=1).repeat(count // groups)


def _get_extent(addresses: np.ndarray) -> Span:
    return int(addresses.min()), int(addresses.max()) + 1
