"""Addressing of vector operands in UB, with alignment and bounds checks.

The unit works in repeats of eight 32-byte blocks. Block b of repeat r of an operand is at `base +
32 * (r * repeat_stride + b * block_stride)`, and a mask enables lanes within each repeat. An
operand's values have the shape [core, repeat, lane]. The count form has them all in one repeat.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple, cast

import numpy as np

from npu_lab.isa.core import FULL_MASK, Core, DecodeContext, Form
from npu_lab.isa.launch import REPEAT_OUT_OF_RANGE, U8, FindingReporter, check_range
from npu_lab.isa.registers import Mask, decode_mask_bits, decode_mask_count, get_enabled_lanes
from npu_lab.isa.tensors import UbTensor
from npu_lab.machine.constants import BLOCK_BYTES, REPEAT_BYTES
from npu_lab.machine.dtypes import INT32_MAX
from npu_lab.machine.findings import FindingTemplate
from npu_lab.machine.source_location import Argument, SourceLocation
from npu_lab.machine.trace import Access
from npu_lab.text.i18n import N_

StrideLimits = dict[str, int]  # the name and maximum value of each stride of an instruction


class Repeats(NamedTuple):
    """The repeat form of an instruction. The count form is an int instead."""

    mask: Mask
    repeats: int
    strides: tuple[int, ...]  # in the order of the opcode's `StrideLimits`


@dataclass(slots=True)
class Operand:
    access: Access
    memory: np.ndarray  # UB from the tensor's start on, as [core, element]
    view: np.ndarray | None  # the enabled lanes, or None if strides cannot express them

    def read_lanes(self) -> np.ndarray:
        if self.view is not None:
            return self.view
        return self.memory.take(cast(np.ndarray, self.access.lanes), axis=1)

    def write_lanes(self, values: np.ndarray) -> None:
        if self.view is None:
            self.memory[:, self.access.lanes] = values
        else:
            self.view[...] = values


MISALIGNED = FindingTemplate(
    "misaligned",
    N_("`{name}` does not start on a {align}-byte boundary"),
    (
        N_("`{name}` starts at {memory} byte {address:,}, which is {skew} past a boundary"),
        N_("the buffer is placed here"),
    ),
    N_(
        "The vector unit and the copy engines address {memory} in 32-byte blocks. A board stops "
        "with an unaligned-address error."
    ),
    N_(
        "keep every offset into {memory} a multiple of {step} elements of {dtype}, and pad each "
        "row to that. Offsets into GM may be anything."
    ),
)
TENSOR_OUT_OF_BOUNDS = FindingTemplate(
    "out-of-bounds",
    N_("{call} runs outside `{name}`"),
    (
        N_("touches {accessed}, but there is room for {capacity:,} elements"),
        N_("the buffer holds {bytes:,} bytes: {elements:,} elements of {dtype}"),
    ),
    N_(
        "{memory} has no bounds checks. A board continues into the next buffer, and the "
        "results are silently wrong."
    ),
    N_(
        "lower the count or enlarge the buffer. {say.init_buffer} counts bytes, so multiply the "
        "elements by {say.size_of_dtype}; instructions count elements."
    ),
)


def check_access(
    core: FindingReporter,
    site: SourceLocation,
    argument: Argument,
    tensor: UbTensor,
    span: range,
    align: int,
    overrun_template: FindingTemplate = TENSOR_OUT_OF_BOUNDS,
) -> Access:
    """Check that `tensor` is aligned to `align` bytes and contains `span`. Return the access."""
    buffer, dtype, spans = tensor.allocation.buffer, tensor.dtype, ((span.start, span.stop),)
    access = Access(spans, dtype.numpy, buffer, tensor.start, tensor.origin, argument)
    addresses = core.spec.address_ranges[buffer.memory]
    if misalignment := tensor.start % align:
        address = tensor.start - addresses.start
        message_arguments = {
            "address": address,
            "skew": misalignment,
            "align": align,
            "step": align // dtype.size,
        }
        sites = (site,) if buffer.start % align == 0 else (site, buffer.site)
        name = access.get_name(site)
        core.raise_finding(
            MISALIGNED, *sites, name=name, memory=buffer.memory, dtype=dtype, **message_arguments
        )
    if span.start < buffer.start or span.stop > tensor.stop:
        is_in_memory = span.start >= addresses.start and span.stop <= addresses.stop
        (core.report_finding if is_in_memory else core.raise_finding)(
            overrun_template,
            *(site, buffer.site),
            call=site.call,
            memory=buffer.memory,
            name=access.get_name(site),
            accessed=access.format_range(site, span.start, span.stop),
            capacity=max(0, tensor.stop - tensor.start) // dtype.size,
            bytes=buffer.size_bytes,
            elements=buffer.size_bytes // dtype.size,
            dtype=dtype,
        )
    return access


def view_local_rows(
    core: Core, dtype: np.dtype, start: int, shape: tuple[int, ...], pitch: int
) -> np.ndarray:
    """Return a view of local memory whose rows are `pitch` bytes apart, as [core, row, element]."""
    memory = core.launch.local_memory
    strides = memory.strides[0], pitch, dtype.itemsize
    return np.ndarray((len(memory), *shape), dtype, memory, start, strides)


def decode_contiguous_operand(
    context: DecodeContext[Form],
    position: int,
    count: int,
    align: int = BLOCK_BYTES,
    tensor: UbTensor | None = None,
    overrun_template: FindingTemplate = TENSOR_OUT_OF_BOUNDS,
) -> Operand:
    """Return the first `count` elements of operand `position`, or of `tensor`, a view of it."""
    tensor = tensor or context.get_local_tensor(position)
    span = range(tensor.start, tensor.start + count * tensor.dtype.size)
    access = check_access(
        context.core,
        context.site,
        context.op.get_argument(position),
        tensor,
        span,
        align,
        overrun_template,
    )
    view = view_local_rows(context.core, access.dtype, span.start, (1, count), len(span))
    return Operand(access, view[:, 0], view)


class AccessPattern(NamedTuple):
    """The elements that an operand's lanes access, from its start. Repeats are evenly spaced."""

    lanes: np.ndarray  # the element index of each lane, as [repeat, lane]
    runs: np.ndarray  # the start and stop of each contiguous range, in ascending order
    is_dense: bool  # whether the lanes of a repeat are contiguous


def _create_pattern(lanes: np.ndarray) -> AccessPattern:
    used = np.zeros(int(lanes.max()) + 3, bool)
    used[1:][lanes] = True
    runs = np.flatnonzero(used[1:] != used[:-1]).reshape(-1, 2)
    return AccessPattern(lanes, runs, bool((np.diff(lanes[[0, -1]]) == 1).all()))


def decode_indexed_operand(
    context: DecodeContext[Form],
    position: int,
    lanes: np.ndarray | AccessPattern,
    align: int = BLOCK_BYTES,
    tensor: UbTensor | None = None,
) -> Operand:
    """Return operand `position`, restricted to the element indices `lanes[repeat, lane]`."""
    pattern = lanes if isinstance(lanes, AccessPattern) else _create_pattern(lanes)
    operand = decode_contiguous_operand(context, position, int(pattern.runs[-1, 1]), align, tensor)
    access, lanes, size = operand.access, pattern.lanes, operand.memory.itemsize
    access.spans = tuple(map(tuple, (pattern.runs * size + access.start).tolist()))
    access.lanes, operand.view = lanes, None
    if pattern.is_dense:
        first = int(lanes[0, 0])
        pitch = (int(lanes[1, 0]) - first) * size if len(lanes) > 1 else 0
        start = access.start + first * size
        operand.view = view_local_rows(context.core, access.dtype, start, lanes.shape, pitch)
    return operand


class Extent(NamedTuple):
    """The validated size of an instruction: a count of `elements`, or `repeats` under a mask."""

    repeats: int
    elements: int | None = None
    mask: int = FULL_MASK  # a bit for each enabled lane
    strides: tuple[int, ...] = ()
    total: int | None = None  # the element count in counter mode
    last: int = 0  # the lane count of a partial last repeat in counter mode, else 0

    @property
    def is_empty(self) -> bool:
        return not (self.repeats and self.mask)

    @property
    def mask_register(self) -> int:
        """The value that the instruction leaves in the mask register."""
        return self.mask if self.total is None else self.total

    def get_lane_indices(self, lanes: int) -> np.ndarray:
        """Return `repeat * lanes + lane` for each enabled lane, as [repeat, lane]."""
        if self.elements is not None:
            return np.arange(self.elements)[None, :]
        return self._truncate_lanes(
            np.arange(self.repeats)[:, None] * lanes + get_enabled_lanes(self.mask)
        )

    def get_access_pattern(self, size: int, block_stride: int, repeat_stride: int) -> AccessPattern:
        full_pattern = _create_strided_pattern(
            size, self.mask, self.repeats, block_stride, repeat_stride
        )
        return (
            _create_pattern(self._truncate_lanes(full_pattern.lanes)) if self.last else full_pattern
        )

    def _truncate_lanes(self, lanes: np.ndarray) -> np.ndarray:
        """Map the lanes past `total` to the last valid lane. Only a sum is affected by that."""
        if self.last:
            lanes = lanes.copy()
            lanes[-1, self.last :] = lanes[-1, self.last - 1]
        return lanes

    def zero_tail_lanes(self, values: np.ndarray) -> np.ndarray:
        """Return `values` with 0 in the lanes past `total`."""
        if self.last:
            values = values.copy()
            values[:, -1, self.last :] = 0
        return values

    def decode_operand(
        self, context: DecodeContext[Form], position: int, stride_index: int
    ) -> Operand:
        """Return operand `position`. `stride_index` counts only the operands that have strides.

        `strides` holds all block strides, and then all repeat strides.
        """
        if self.elements is not None:
            return decode_contiguous_operand(context, position, self.elements)
        block_stride, repeat_stride = self.strides[stride_index :: len(self.strides) // 2]
        return self.decode_strided_operand(context, position, block_stride, repeat_stride)

    def decode_strided_operand(
        self, context: DecodeContext[Form], position: int, block_stride: int, repeat_stride: int
    ) -> Operand:
        size = context.tensors[position].dtype.size
        operand = decode_indexed_operand(
            context, position, self.get_access_pattern(size, block_stride, repeat_stride)
        )
        operand.access.block_stride, operand.access.repeat_stride = block_stride, repeat_stride
        return operand


def decode_extent(
    context: DecodeContext[Form],
    size: int,
    stride_limits: StrideLimits,
    repeats_name: str = "repeat_times",
    form: int | Repeats | None = None,
) -> Extent:
    """Validate an instruction's count or repeat form. `size` is its widest element's, in bytes."""
    core, site = context.core, context.site
    form = cast(int | Repeats, context.form) if form is None else form
    if isinstance(form, int):
        count = check_range(core, site, "count", form, INT32_MAX)
        return Extent(-(-count * size // REPEAT_BYTES), count)
    counter_mode_site = core.counter_mode_site if context.op.has_mask else None
    mask = FULL_MASK if counter_mode_site else decode_mask_bits(core, site, form.mask, size)
    parameters = zip(
        [(repeats_name, U8), *stride_limits.items()], (form.repeats, *form.strides), strict=True
    )
    repeats, *strides = (
        check_range(core, site, name, value, maximum, template=REPEAT_OUT_OF_RANGE)
        for (name, maximum), value in parameters
    )
    if not counter_mode_site:
        return Extent(repeats, None, mask, tuple(strides))
    total, lanes = decode_mask_count(core, site, form.mask, counter_mode_site), REPEAT_BYTES // size
    if context.op.counts_each_repeat:
        return Extent(repeats, None, (1 << total) - 1, tuple(strides), total)
    mask, tail_lanes = (1 << min(total, lanes)) - 1, total % lanes if total > lanes else 0
    return Extent(-(-total // lanes), None, mask, tuple(strides), total, tail_lanes)


@lru_cache(maxsize=256)
def _create_strided_pattern(
    size: int, mask: int, repeats: int, block_stride: int, repeat_stride: int
) -> AccessPattern:
    elements_per_block = BLOCK_BYTES // size
    block, index_in_block = np.divmod(get_enabled_lanes(mask), elements_per_block)
    blocks = np.arange(repeats)[:, None] * repeat_stride + block * block_stride
    return _create_pattern(blocks * elements_per_block + index_in_block)
