"""`gather` fetches single elements from anywhere in a tensor, and `gatherb` 32-byte blocks.

Offsets are in bytes. They are data, so they are validated on every execution. Both instructions
copy bit patterns, NaN included. Inferred: `gather` reads its offsets contiguously, one repeat at a
time, regardless of the stride of `dst`.
"""

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from npu_lab.isa.core import FULL_MASK, Core, DecodeContext, DecodedInstruction, Form, Opcode
from npu_lab.isa.launch import U8, U16, U32, check_range, require_dtype
from npu_lab.isa.operands import (
    Extent,
    Operand,
    Repeats,
    decode_contiguous_operand,
    decode_extent,
    decode_indexed_operand,
)
from npu_lab.isa.overlap import is_overlapping, report_overlap, require_disjoint
from npu_lab.isa.tensors import UbTensor
from npu_lab.isa.vector.elementwise import DTYPES_16_AND_32_BIT
from npu_lab.machine.constants import BLOCK_BYTES, REPEAT_BYTES
from npu_lab.machine.dtypes import uint16, uint32
from npu_lab.machine.findings import FindingTemplate
from npu_lab.machine.source_location import SourceLocation
from npu_lab.machine.trace import Action, Flow, LanePermutation, Record, V
from npu_lab.text.i18n import N_


class GatherForm(NamedTuple):
    base_bytes: int  # added to every offset
    extent: int | Repeats  # its only stride is `dst_rep_stride`


OFFSET_MISALIGNED = FindingTemplate(
    "misaligned",
    N_("{call} is given the offset {offset:,}, which is no multiple of {unit}"),
    (N_("lane {lane:,} of `{name}` leads into the middle of {unit} bytes that belong together"),),
    N_("Offsets count bytes, not elements. A board fetches wrong data, with no error."),
    N_("multiply each index by {unit} first. Any base address must be a multiple of that too."),
)
OFFSET_OUT_OF_BOUNDS = FindingTemplate(
    "out-of-bounds",
    N_("{call} reads outside `{source}`"),
    (N_("lane {lane:,} of `{name}` leads to byte {offset:,}, and `{source}` has {size:,} bytes"),),
    N_(
        "Nothing checks an offset. A board reads whatever lies there, and stops with an address "
        "error beyond the end of UB."
    ),
    N_("give every lane that takes part a valid offset in bytes, or lower the count."),
)


class _GatherDecoder:
    """A decoded gather. Each offset fetches `unit` bytes into the next lanes of `dst`."""

    def __init__(
        self, context: DecodeContext[Form], dst: Operand, offsets: Operand, base: int, unit: int
    ):
        self.context = context
        self.dst = dst
        self.offsets = offsets
        self.base = base
        self.unit = unit
        self.src = context.get_local_tensor(1)
        self.first = decode_contiguous_operand(context, 1, 1).access
        self.capacity_bytes = self.src.stop - self.src.start
        self.elements_per_offset = unit // self.src.dtype.size
        self.memory = context.core.launch.ub[:, self.src.start :].view(self.src.dtype.numpy)
        require_disjoint(context, dst.access, offsets.access)
        offsets.access.is_control = True

    def create_instruction(self, repeats: int, mask: int | None) -> DecodedInstruction:
        context, reads = self.context, (self.first, self.offsets.access)
        self.record = Record(
            context.site, Action.VECTOR, V, context.op.cost_class, reads, api=context.op.api
        )
        self.record.writes, self.record.repeats = (self.dst.access,), repeats
        self.record.flow, self.record.permutation = context.op.flow, self.get_permutation
        self.record.groups = len(self.offsets.access.get_element_indices())
        self.get_record = lru_cache(maxsize=1024)(self._create_record)
        return DecodedInstruction(
            self.record,
            self.gather_elements,
            mask,
            read_control_data=self.read_offsets,
            validate_control_data=self.validate_offsets,
        )

    def read_offsets(self) -> np.ndarray:
        return self.offsets.read_lanes().reshape(len(self.memory), -1)

    def get_source_indices(self, offsets: np.ndarray) -> np.ndarray:
        """Return each lane's index into `src`. Invalid offsets (reported) are clamped to UB."""
        last = self.memory.shape[1] // self.elements_per_offset - 1
        units = np.minimum((offsets.astype(np.int64) + self.base) // self.unit, last)
        indices = units[..., None] * self.elements_per_offset + np.arange(self.elements_per_offset)
        return indices.reshape(*offsets.shape[:-1], -1)

    def gather_elements(self) -> None:
        values = np.take_along_axis(
            self.memory, self.get_source_indices(self.read_offsets()), axis=1
        )
        self.dst.write_lanes(values.reshape(self.dst.read_lanes().shape))

    def get_permutation(self, control_data: bytes) -> LanePermutation:
        elements = self.get_source_indices(np.frombuffer(control_data, np.uint32))
        return LanePermutation(np.zeros(len(elements), np.intp), elements)

    def validate_offsets(self, core: Core) -> Record:
        """Validate the offsets. Return a record that reads from the lowest to the highest."""
        context, unit = self.context, self.unit
        offsets = self.read_offsets().astype(np.int64) + self.base
        stop = int(offsets.max()) + unit
        if stop > self.capacity_bytes:
            is_in_ub = self.src.start + stop <= core.launch.ub.shape[1]
            self._report_offset(
                core, OFFSET_OUT_OF_BOUNDS, offsets, offsets + unit > self.capacity_bytes, is_in_ub
            )
        elif self.base % unit or (offsets % unit).any():
            is_misaligned = (offsets % unit != 0) | (self.base % unit != 0)
            self._report_offset(core, OFFSET_MISALIGNED, offsets, is_misaligned, True)
        record = self.get_record(int(offsets.min()) // unit * unit, stop // unit * unit)
        if is_overlapping(self.dst.access, record.reads[0]):
            report_overlap(replace(context, core=core), self.dst.access, record.reads[0])
        return record

    def _create_record(self, start: int, stop: int) -> Record:
        src = replace(self.first, spans=((self.src.start + start, self.src.start + stop),))
        return replace(self.record, reads=(src, self.offsets.access))

    def _report_offset(
        self,
        core: Core,
        template: FindingTemplate,
        offsets: np.ndarray,
        is_invalid: np.ndarray,
        is_recoverable: bool,
    ) -> None:
        site, (row, lane) = self.context.site, np.argwhere(is_invalid)[0]
        (core.report_finding if is_recoverable else core.raise_finding)(
            template,
            site,
            call=site.call,
            name=self.offsets.access.get_name(site),
            source=self.first.get_name(site),
            lane=int(self.offsets.access.get_element_indices()[lane]),
            offset=int(offsets[row, lane]),
            unit=self.unit,
            size=self.capacity_bytes,
        )


def _decode_gather(context: DecodeContext[GatherForm]) -> DecodedInstruction:
    core, site, size = context.core, context.site, context.tensors[0].dtype.size
    context.require_same_dtype(0, 1)
    require_dtype(core, site, context.tensors[2].dtype, uint32)
    base = check_range(core, site, "src_base", context.form.base_bytes, U32)
    extent = decode_extent(context, size, {"dst_rep_stride": U16}, form=context.form.extent)
    if extent.is_empty:
        return context.create_no_op()
    if extent.elements is None:
        dst = extent.decode_strided_operand(context, 0, 1, extent.strides[0])
        offsets = decode_indexed_operand(context, 2, extent.get_lane_indices(REPEAT_BYTES // size))
    else:
        check_range(core, site, "count", extent.elements, U8 * REPEAT_BYTES // size)
        dst, offsets = (
            decode_contiguous_operand(context, position, extent.elements) for position in (0, 2)
        )
    # The time depends on the number of elements fetched, so repeats are counted in offsets.
    repeats = -(-len(offsets.access.get_element_indices()) * uint32.size // REPEAT_BYTES)
    return _GatherDecoder(context, dst, offsets, base, size).create_instruction(
        repeats, extent.mask_register
    )


def _decode_gatherb(context: DecodeContext[Repeats]) -> DecodedInstruction:
    """Decode `gatherb`: offset 8r + b fills block b of repeat r. There is no mask."""
    core, site, size = context.core, context.site, context.tensors[0].dtype.size
    context.require_same_dtype(0, 1)
    require_dtype(core, site, context.tensors[2].dtype, uint32)
    repeats = check_range(core, site, "repeat_times", context.form.repeats, U8)
    block_stride = check_range(core, site, "dst_blk_stride", context.form.strides[0], U8) or 1
    repeat_stride = check_range(core, site, "dst_rep_stride", context.form.strides[1], U8)
    if not repeats:
        return context.create_no_op()
    extent = Extent(repeats, None, (1 << REPEAT_BYTES // size) - 1)
    dst = extent.decode_strided_operand(context, 0, block_stride, repeat_stride)
    decoder = _GatherDecoder(
        context, dst, decode_contiguous_operand(context, 2, 8 * repeats), 0, BLOCK_BYTES
    )
    return decoder.create_instruction(repeats, None if core.counter_mode_site else FULL_MASK)


GATHER: Opcode[GatherForm] = Opcode(
    "gather",
    _decode_gather,
    ("dst", "src", "src_offset"),
    DTYPES_16_AND_32_BIT,
    "gather",
    Flow.PERMUTATION,
)
GATHERB: Opcode[Repeats] = Opcode(
    "gatherb",
    _decode_gatherb,
    ("dst", "src0", "offset"),
    (uint16, uint32),
    "gatherb",
    Flow.PERMUTATION,
)


def gather(
    core: Core,
    site: SourceLocation,
    dst: UbTensor,
    src: UbTensor,
    offsets: UbTensor,
    base_bytes: int,
    extent: int | Repeats,
) -> None:
    """Set `dst[i]` to the element `base_bytes + offsets[i]` bytes into `src`."""
    core.issue_instruction(site, GATHER, (dst, src, offsets), GatherForm(base_bytes, extent))
