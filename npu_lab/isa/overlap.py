"""Overlap checks between an instruction's destination and its sources.

The vector unit reads and writes 256 bytes at a time, with several repeats in flight. An exact
in-place operation is safe. With any other overlap, some lanes read old values and some new.
"""

import numpy as np

from npu_lab.isa.core import DecodeContext, Form
from npu_lab.machine.constants import BLOCK_BYTES, REPEAT_BYTES
from npu_lab.machine.findings import FindingTemplate
from npu_lab.machine.memory import find_common_span
from npu_lab.machine.trace import Access
from npu_lab.text.i18n import N_

OVERLAP = FindingTemplate(
    "overlap",
    N_("the destination of {call} overlaps a source"),
    (N_("writes {written} while it reads {read}"),),
    N_(
        "The unit reads and writes 256 bytes at a time, with several in flight. On a board some "
        "lanes see old values and some new, with no error."
    ),
    N_("write to another buffer, or work exactly in place: the same start and the same dtype."),
)
ZERO_BLOCK_STRIDE = FindingTemplate(
    "bad-parameter",
    N_("the destination's block stride is 0"),
    (),
    N_("All eight blocks of a repeat would go to one place, and the result is undefined."),
    N_("use a block stride of 1 for the destination. Only a source may broadcast."),
    lesson="12_profiling",
)


def check_lanewise(
    context: DecodeContext[Form], written: Access, reads: list[Access], may_accumulate: bool = False
) -> bool:
    """Report forbidden overlaps. Return whether a repeat reads an earlier repeat's results.

    With `may_accumulate` and a repeat stride of 0, the second source may be the destination.
    """
    if written.block_stride == 0 and written.lanes is not None:
        if written.lanes.shape[1] * written.dtype.itemsize > BLOCK_BYTES:
            context.core.report_finding(ZERO_BLOCK_STRIDE, context.site)
    is_sequential = False
    for position, read in enumerate(reads):
        is_partial, has_dependency = find_hazards(written, read)
        widens = written.dtype.itemsize > read.dtype.itemsize and is_overlapping(written, read)
        has_zero_stride = 0 in (read.repeat_stride, written.repeat_stride)
        accumulates = may_accumulate and position == 1 and has_zero_stride
        if is_partial or widens or (has_dependency and not accumulates):
            report_overlap(context, written, read)
        is_sequential = is_sequential or has_dependency
    return is_sequential


def require_disjoint(context: DecodeContext[Form], written: Access, read: Access) -> None:
    if is_overlapping(written, read):
        report_overlap(context, written, read)


def report_overlap(context: DecodeContext[Form], dst: Access, src: Access) -> None:
    written = dst.format_range(context.site, dst.spans[0][0], dst.spans[-1][1])
    read = src.format_range(context.site, src.spans[0][0], src.spans[-1][1])
    context.core.report_finding(
        OVERLAP, context.site, call=context.site.call, written=written, read=read
    )


def is_overlapping(a: Access, b: Access) -> bool:
    return find_common_span(a.spans, b.spans) is not None


def find_hazards(dst: Access, src: Access) -> tuple[bool, bool]:
    """Return whether `dst` partly overlaps `src` in a repeat, and whether later repeats read it."""
    if not is_overlapping(dst, src) or _is_in_place(dst, src):
        return False, False
    unit = max(dst.dtype.itemsize, src.dtype.itemsize)
    (written, write_repeat) = _get_lane_addresses(dst, unit)
    (read, read_repeat) = _get_lane_addresses(src, unit)
    address_count = max(written.max(), read.max()) + 1
    first_write = np.full(address_count, read_repeat[-1])
    first_write[written[::-1]] = write_repeat[::-1]  # for duplicate indices the last one wins
    has_dependency = bool((first_write[read] < read_repeat).any())
    narrows_in_place = dst.dtype.itemsize != src.dtype.itemsize and dst.start == src.start
    if narrows_in_place or len(written) != len(read):
        return False, has_dependency
    shifted = written != read
    same_repeat = np.isin(
        (read_repeat * address_count + read)[shifted], write_repeat * address_count + written
    )
    return bool(same_repeat.any()), has_dependency


def _is_in_place(dst: Access, src: Access) -> bool:
    """Return whether every lane reads the bytes that it writes, and no other lane accesses them."""
    if dst.spans != src.spans or dst.lanes is not src.lanes:
        return False
    size_bytes = sum(stop - start for start, stop in dst.spans)
    return dst.lanes is None or size_bytes == dst.lanes.size * dst.dtype.itemsize


def _get_lane_addresses(access: Access, unit: int) -> tuple[np.ndarray, np.ndarray]:
    """Return each lane's address in multiples of `unit` bytes, and its repeat index."""
    elements = access.get_element_indices()
    per_repeat = REPEAT_BYTES // unit if access.lanes is None else access.lanes.shape[1]
    addresses = access.start + elements * access.dtype.itemsize
    return addresses // unit, np.arange(len(elements)) // per_repeat
