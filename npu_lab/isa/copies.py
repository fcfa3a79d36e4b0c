"""Copy instructions. The core's routes define which memories a copy connects, and on which pipe.

On a vector core GM to UB runs on MTE2, UB to GM on MTE3, and UB to UB on the vector pipe.

A copy consists of bursts of equal length, separated by gaps. In UB each burst starts on a 32-byte
block. `data_copy` moves whole blocks and drops the remainder without an error; `data_copy_pad`
moves exact bytes, and pads the last block of a load.
"""

from enum import Enum
from functools import partial
from typing import NamedTuple

import numpy as np

from npu_lab.isa.core import DecodeContext, DecodedInstruction, Effect, GmAccess, Opcode
from npu_lab.isa.launch import U8, U12, U16, U32, check_range
from npu_lab.isa.operands import check_access, view_local_rows
from npu_lab.isa.overlap import find_hazards, report_overlap
from npu_lab.isa.tensors import GmTensor, UbTensor
from npu_lab.machine.constants import BLOCK_BYTES, REPEAT_BYTES, round_up
from npu_lab.machine.dtypes import INT32_MAX, convert_scalar
from npu_lab.machine.findings import FindingTemplate
from npu_lab.machine.memory import (
    UNINITIALIZED_BYTE,
    Address,
    Combine,
    GmArray,
    Span,
    compute_burst_spans,
)
from npu_lab.machine.spec import GM
from npu_lab.machine.trace import Access, Action, Flow, Record
from npu_lab.text.i18n import N_

DST, SRC = range(2)

NO_ROUTE = FindingTemplate(
    "bad-parameter",
    N_("there is no copy from {source} to {destination}"),
    (),
    N_("No pipe joins those two. The core has these routes: {routes}."),
    N_("copy into a local tensor, then out again."),
)


class Padding(NamedTuple):
    """The padding that a load adds on each side of a burst, in elements."""

    is_pad: bool = False  # if False, the value comes from the pad register
    left: int = 0
    right: int = 0
    bits: int = 0  # the bit pattern of the padding value


class Bursts(NamedTuple):
    """The unvalidated parameters of a copy. The count form of `data_copy` is an int instead."""

    block_count: int
    block_len: int  # blocks for `data_copy`, bytes for `data_copy_pad`
    src_stride: int  # gaps are in blocks, but in bytes on the GM side of `data_copy_pad`
    dst_stride: int
    is_extended: bool = False  # from DataCopyExtParams, whose fields are wider
    padding: Padding = Padding()


class PaddingSource(Enum):
    UNINITIALIZED = "whatever the pad register was left holding"
    FIRST_ELEMENT = "copies of the burst's first element"


class CopyGeometry(NamedTuple):
    """The validated geometry of a copy. Sizes and pitches are in bytes."""

    bursts: int
    burst_bytes: int
    src_pitch: int  # from the start of one burst to the start of the next
    dst_pitch: int
    left_bytes: int = 0  # padding before the data in UB
    right_bytes: int = 0  # padding after the data, up to the end of the block
    padding: np.generic | PaddingSource = PaddingSource.UNINITIALIZED


TRUNCATED_COPY = FindingTemplate(
    "truncated-copy",
    N_("{say.data_copy} moves only {moved:,} of the {count:,} elements"),
    (N_("the last {lost} are left behind: a 32-byte block holds {block} elements of {dtype}"),),
    N_(
        "{say.data_copy} moves whole blocks, and a board drops the rest with no error. Rounding "
        "the count up instead would run over the neighbouring data."
    ),
    N_(
        "use {api.data_copy_pad} with {say.one_exact_burst}, which counts bytes. "
        "A load also takes {say.no_padding}."
    ),
)
PARTIAL_ELEMENT = FindingTemplate(
    "bad-parameter",
    N_("{say.block_len} is {length:,} bytes, which is not a whole number of elements"),
    (N_("an element of {dtype} has {size} bytes"),),
    N_(
        "{say.data_copy_pad} counts bytes, unlike {say.data_copy}. Given a number of elements, a "
        "board moves only a part of them."
    ),
    N_("pass count * {size} as {say.block_len}."),
    lesson="02_exp_any_shape",
)


def decode_block_copy(context: DecodeContext[int | Bursts]) -> CopyGeometry:
    """Validate the parameters of a `data_copy`, and return its geometry."""
    if isinstance(context.form, Bursts):
        bursts, blocks, src_gap, dst_gap = _check_burst_fields(context, context.form)
        size = blocks * BLOCK_BYTES
        return CopyGeometry(
            bursts, size, size + src_gap * BLOCK_BYTES, size + dst_gap * BLOCK_BYTES
        )
    dtype = context.tensors[0].dtype
    count = check_range(context.core, context.site, "count", context.form, INT32_MAX)
    block = BLOCK_BYTES // dtype.size
    if dropped_count := count % block:
        message_arguments = {
            "count": count,
            "moved": count - dropped_count,
            "lost": dropped_count,
            "block": block,
        }
        context.core.report_finding(
            TRUNCATED_COPY, context.site, dtype=dtype, size=dtype.size, **message_arguments
        )
    size_bytes = (count - dropped_count) * dtype.size
    return CopyGeometry(1, size_bytes, size_bytes, size_bytes)


def decode_byte_copy(context: DecodeContext[int | Bursts], is_store: bool) -> CopyGeometry:
    """Validate the parameters of a `data_copy_pad`, and return its geometry."""
    assert isinstance(context.form, Bursts), "this copy has no count form"
    dtype = context.tensors[0].dtype
    bursts, size, src_gap, dst_gap = _check_burst_fields(context, context.form)
    if size % dtype.size:
        context.core.report_finding(
            PARTIAL_ELEMENT, context.site, length=size, dtype=dtype, size=dtype.size
        )
        size -= size % dtype.size
    if is_store:
        return CopyGeometry(bursts, size, round_up(size) + src_gap * BLOCK_BYTES, size + dst_gap)
    left, right, padding = _decode_padding(context, context.form.padding)
    padded_bytes = round_up(left + size + right)
    pitches = size + src_gap, padded_bytes + dst_gap * BLOCK_BYTES
    return CopyGeometry(bursts, size, *pitches, left, padded_bytes - left - size, padding)


def _check_burst_fields(context: DecodeContext[int | Bursts], form: Bursts) -> list[int]:
    limits = (U12, 2**21 - 1, U32, U32) if form.is_extended else (U12, U16, U16, U16)
    return [
        check_range(context.core, context.site, name, getattr(form, name), maximum)
        for name, maximum in zip(Bursts._fields, limits)
    ]


def _decode_padding(
    context: DecodeContext[int | Bursts], padding: Padding
) -> tuple[int, int, np.generic | PaddingSource]:
    core, dtype, sides = context.core, context.tensors[0].dtype, []
    for name, elements in (("left_padding", padding.left), ("right_padding", padding.right)):
        elements = check_range(core, context.site, name, elements, U8)
        check_range(core, context.site, name, elements, BLOCK_BYTES // dtype.size)
        sides.append(elements * dtype.size)
    left, right = sides
    if not left and not right:
        return 0, 0, PaddingSource.FIRST_ELEMENT
    if padding.is_pad:
        return left, right, np.array([padding.bits], np.uint64).view(dtype.numpy)[0]
    core.decoder_read_register = True
    if core.pad_value is None:
        return left, right, PaddingSource.UNINITIALIZED
    return left, right, dtype.numpy.type(convert_scalar(core.pad_value, dtype))


def _decode_copy(context: DecodeContext[int | Bursts], is_exact: bool) -> DecodedInstruction:
    destination, source = (
        GM if isinstance(tensor, GmTensor) else tensor.allocation.buffer.memory
        for tensor in context.tensors
    )
    pipe = context.core.spec.find_route_pipe(source, destination)
    if pipe is None:
        routes = ", ".join("{} → {} ({})".format(*route) for route in context.core.spec.routes)
        context.core.raise_finding(
            NO_ROUTE, context.site, source=source, destination=destination, routes=routes
        )
    is_store, is_load = destination == GM, source == GM
    context.require_same_dtype(DST, SRC)
    geometry = decode_byte_copy(context, is_store) if is_exact else decode_block_copy(context)
    if not (geometry.bursts and geometry.burst_bytes):
        return context.create_no_op()
    decode = _decode_store if is_store else _decode_load if is_load else _decode_local_copy
    return decode(context, geometry, pipe)


def _decode_load(
    context: DecodeContext[int | Bursts], geometry: CopyGeometry, pipe: int
) -> DecodedInstruction:
    dst = context.get_local_tensor(DST)
    padded = geometry.left_bytes + geometry.burst_bytes + geometry.right_bytes
    if geometry.right_bytes and dst.stop % BLOCK_BYTES:
        # Padding may complete a static tensor's last block: no other tensor can start in it.
        stop = min(round_up(dst.stop), dst.stop + geometry.right_bytes)
        dst = UbTensor.from_range(dst.allocation, dst.dtype, dst.start, stop, dst.origin)
    written, target = _access_bursts(context, DST, dst, geometry.bursts, padded, geometry.dst_pitch)
    record = Record(context.site, Action.LOAD, pipe, "copy", writes=(written,))
    pads: tuple[Span, ...] = ()
    for offset, size in (
        (0, geometry.left_bytes),
        (padded - geometry.right_bytes, geometry.right_bytes),
    ):
        if size:
            pads += compute_burst_spans(
                dst.start + offset, size, geometry.bursts, geometry.dst_pitch
            )
    record.uninitialized = pads if geometry.padding is PaddingSource.UNINITIALIZED else ()
    record.filler = pads if geometry.padding is PaddingSource.FIRST_ELEMENT else ()
    gm_access = GmAccess(
        SRC, geometry.burst_bytes, geometry.bursts, geometry.src_pitch, is_write=False
    )
    return DecodedInstruction(
        record, _create_load_effect(target, geometry, written.dtype), gm=gm_access
    )


def _create_load_effect(target: np.ndarray, geometry: CopyGeometry, dtype: np.dtype) -> Effect:
    data = target[..., geometry.left_bytes : geometry.left_bytes + geometry.burst_bytes]
    elements = target.view(np.uint8 if geometry.padding is PaddingSource.UNINITIALIZED else dtype)
    left, right = (
        size // elements.itemsize for size in (geometry.left_bytes, geometry.right_bytes)
    )
    sides = elements[..., :left], elements[..., elements.shape[-1] - right :]
    pads = [side for side in sides if side.size]
    fillers = {
        PaddingSource.UNINITIALIZED: UNINITIALIZED_BYTE,
        PaddingSource.FIRST_ELEMENT: elements[..., :1],
    }
    value = (
        fillers[geometry.padding]
        if isinstance(geometry.padding, PaddingSource)
        else geometry.padding
    )
    gm_geometry = geometry.bursts, geometry.burst_bytes, geometry.src_pitch

    def load_bursts(array: GmArray, start: Address, _scalar: None) -> None:
        data[...] = array.load_bursts(start, *gm_geometry)
        for pad in pads:
            pad[...] = value

    return load_bursts


def _decode_store(
    context: DecodeContext[int | Bursts], geometry: CopyGeometry, pipe: int
) -> DecodedInstruction:
    src = context.get_local_tensor(SRC)
    read, source = _access_bursts(
        context, SRC, src, geometry.bursts, geometry.burst_bytes, geometry.src_pitch
    )

    def store_bursts(array: GmArray, start: Address, combine: Combine | None) -> None:
        array.store_bursts(start, source, geometry.dst_pitch, combine)

    gm_access = GmAccess(
        DST, geometry.burst_bytes, geometry.bursts, geometry.dst_pitch, is_write=True
    )
    return DecodedInstruction(
        Record(context.site, Action.STORE, pipe, "copy", (read,)), store_bursts, gm=gm_access
    )


def _decode_local_copy(
    context: DecodeContext[int | Bursts], geometry: CopyGeometry, pipe: int
) -> DecodedInstruction:
    bursts, size = geometry.bursts, geometry.burst_bytes
    written, target = _access_bursts(
        context, DST, context.get_local_tensor(DST), bursts, size, geometry.dst_pitch
    )
    read, source = _access_bursts(
        context, SRC, context.get_local_tensor(SRC), bursts, size, geometry.src_pitch
    )
    for access, pitch in ((written, geometry.dst_pitch), (read, geometry.src_pitch)):
        if bursts > 1:
            offsets = np.arange(bursts)[:, None] * pitch + np.arange(0, size, access.dtype.itemsize)
            access.lanes = offsets // access.dtype.itemsize
    if any(find_hazards(written, read)):
        report_overlap(context, written, read)
    repeats, accesses = bursts * -(-size // REPEAT_BYTES), ((read,), (written,))
    record = Record(context.site, Action.VECTOR, pipe, "simple", *accesses, repeats, Flow.LANEWISE)
    return DecodedInstruction(record, partial(np.copyto, target, source))


def _access_bursts(
    context: DecodeContext[int | Bursts],
    position: int,
    tensor: UbTensor,
    bursts: int,
    size: int,
    pitch: int,
) -> tuple[Access, np.ndarray]:
    """Return the access to a local side of a copy, and its bytes as [core, burst, byte]."""
    span = range(tensor.start, tensor.start + (bursts - 1) * pitch + size)
    access = check_access(
        context.core, context.site, context.op.get_argument(position), tensor, span, BLOCK_BYTES
    )
    access.spans = compute_burst_spans(tensor.start, size, bursts, pitch)
    return access, view_local_rows(
        context.core, np.dtype(np.uint8), tensor.start, (bursts, size), pitch
    )


Copy = Opcode[int | Bursts]
DATA_COPY: Copy = Opcode("data_copy", partial(_decode_copy, is_exact=False), ("dst", "src"))
# One operand must be in GM.
DATA_COPY_PAD: Copy = Opcode("data_copy_pad", partial(_decode_copy, is_exact=True), ("dst", "src"))
