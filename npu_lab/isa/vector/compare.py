"""`compare` packs one bit per element, lowest bit first, and `select` chooses by such bits."""

from collections.abc import Callable
from functools import partial

import numpy as np

from npu_lab.isa.core import FULL_MASK, Core, DecodeContext, DecodedInstruction, Element, Opcode
from npu_lab.isa.enums import CMPMODE, SelMode
from npu_lab.isa.launch import require_dtype
from npu_lab.isa.operands import Operand, Repeats, decode_extent, decode_indexed_operand
from npu_lab.isa.overlap import check_lanewise, require_disjoint
from npu_lab.isa.tensors import UbTensor
from npu_lab.isa.vector.elementwise import (
    BINARY_STRIDE_LIMITS,
    UNARY_STRIDE_LIMITS,
    create_vector_record,
)
from npu_lab.machine.constants import REPEAT_BYTES
from npu_lab.machine.dtypes import FLOATS, int8, int32, uint8
from npu_lab.machine.findings import FindingTemplate
from npu_lab.machine.source_location import SourceLocation
from npu_lab.machine.trace import Flow, LanePermutation
from npu_lab.text.i18n import N_

Predicate = Callable[..., np.ndarray]
_PREDICATES: dict[CMPMODE, Predicate] = {
    CMPMODE.LT: np.less,
    CMPMODE.GT: np.greater,
    CMPMODE.EQ: np.equal,
    CMPMODE.LE: np.less_equal,
    CMPMODE.GE: np.greater_equal,
    CMPMODE.NE: lambda a, b: (a < b) | (a > b),  # unlike IEEE 754, NaN gives 0 here too
}

PARTIAL_COMPARE = FindingTemplate(
    "bad-parameter",
    N_("a comparison of {count:,} elements skips the last {rest}"),
    (),
    N_(
        "{say.compare} works on whole repeats of 256 bytes, and a board ignores the rest with no "
        "error."
    ),
    N_("round the count up to a multiple of {lanes}; garbage in the extra lanes does no harm."),
    lesson="12_profiling",
)


WRONG_SELECT_MODE = FindingTemplate(
    "bad-parameter",
    N_("the mode {mode} of {call} does not match `{name}`"),
    (),
    N_("VSEL_TENSOR_SCALAR_MODE takes a scalar as the second source. The others take a tensor."),
    N_("pass the mode {expected}."),
)


def _decode_bit_operand(
    context: DecodeContext[int | Repeats], position: int, bit_indices: np.ndarray
) -> Operand:
    """Return the bytes of the bit tensor at `position` that contain `bit_indices`."""
    tensor = context.get_local_tensor(position)
    if not (tensor.dtype.is_unsigned() or tensor.dtype is int8):
        require_dtype(context.core, context.site, tensor.dtype, uint8)
    as_bytes = UbTensor.from_range(
        tensor.allocation, uint8, tensor.start, tensor.stop, tensor.origin
    )
    return decode_indexed_operand(context, position, bit_indices // 8, tensor=as_bytes)


def _decode_compare(
    context: DecodeContext[int | Repeats], predicate: Predicate
) -> DecodedInstruction:
    positions = range(1, len(context.tensors))
    context.require_same_dtype(*positions)
    size = context.tensors[1].dtype.size
    lanes = REPEAT_BYTES // size
    extent = decode_extent(
        context, size, BINARY_STRIDE_LIMITS if len(positions) == 2 else UNARY_STRIDE_LIMITS
    )
    if extent.elements is None:
        extent = extent._replace(mask=(1 << lanes) - 1, last=0)  # the 910B ignores the mask
    elif remainder := extent.elements % lanes:
        context.core.report_finding(
            PARTIAL_COMPARE, context.site, count=extent.elements, lanes=lanes, rest=remainder
        )
        extent = extent._replace(elements=extent.elements - remainder, repeats=extent.repeats - 1)
    if extent.is_empty:
        return context.create_no_op()
    sources = [extent.decode_operand(context, position, position) for position in positions]
    dst = _decode_bit_operand(context, 0, np.arange(extent.repeats * lanes).reshape(-1, lanes))
    check_lanewise(context, dst.access, [source.access for source in sources])

    def compare_lanes(*scalar: Element) -> None:
        results = predicate(*[source.read_lanes() for source in sources], *scalar)
        dst.memory[...] = np.packbits(results, bitorder="little").reshape(dst.memory.shape)

    mask = FULL_MASK if extent.total is None else extent.total
    return DecodedInstruction(
        create_vector_record(context, dst, sources, extent.repeats), compare_lanes, mask
    )


def _decode_select(context: DecodeContext[int | Repeats], mode: SelMode) -> DecodedInstruction:
    positions = range(2, len(context.tensors))
    context.require_same_dtype(0, *positions)
    size = context.tensors[0].dtype.size
    lanes, extent = REPEAT_BYTES // size, decode_extent(context, size, BINARY_STRIDE_LIMITS)
    if extent.is_empty:
        return context.create_no_op()
    dst = extent.decode_operand(context, 0, 0)  # first, to reject a huge count before it is used
    lane_indices = extent.get_lane_indices(lanes)
    if mode is SelMode.VSEL_CMPMASK_SPR:
        lane_indices %= lanes
    bits = _decode_bit_operand(context, 1, lane_indices)
    sources = [extent.decode_operand(context, position, position - 1) for position in positions]
    check_lanewise(context, dst.access, [source.access for source in sources])
    require_disjoint(context, dst.access, bits.access)
    bit_in_byte = (1 << lane_indices % 8).astype(np.uint8)

    def read_selection() -> np.ndarray:
        return bits.read_lanes() & bit_in_byte != 0

    def select_lanes(*scalar: Element) -> None:
        dst.write_lanes(
            np.where(read_selection(), *[source.read_lanes() for source in sources], *scalar)
        )

    def read_control_data() -> np.ndarray:
        return np.packbits(read_selection().reshape(-1, lane_indices.size), axis=1)

    record = create_vector_record(context, dst, [bits, *sources], extent.repeats)
    accesses = [source.access for source in sources]

    def get_permutation(control_data: bytes) -> LanePermutation:
        is_first = np.unpackbits(np.frombuffer(control_data, np.uint8), count=lane_indices.size)
        source = np.where(is_first, 1, 2 if len(accesses) == 2 else -1)
        return LanePermutation(
            source,
            np.where(
                is_first, accesses[0].get_element_indices(), accesses[-1].get_element_indices()
            ),
        )

    bits.access.is_control, record.permutation = True, get_permutation
    # The other two modes first store their scalar, or the address of their bits, at the top of UB.
    record.uses_scratch = mode is not SelMode.VSEL_CMPMASK_SPR
    return DecodedInstruction(
        record, select_lanes, extent.mask_register, read_control_data=read_control_data
    )


def _create_compare_opcodes(name: str, *operands: str) -> dict[CMPMODE, Opcode[int | Repeats]]:
    return {
        mode: Opcode(
            name,
            partial(_decode_compare, predicate=predicate),
            operands,
            (*FLOATS, int32) if mode is CMPMODE.EQ else FLOATS,
            "compare",
            Flow.LANEWISE,
        )
        for mode, predicate in _PREDICATES.items()
    }


COMPARE = _create_compare_opcodes("compare", "dst", "src0", "src1")
COMPARE_SCALAR = _create_compare_opcodes("compare_scalar", "dst", "src0")
# In VSEL_TENSOR_SCALAR_MODE the scalar operand replaces `src1`.
SELECT: dict[SelMode, Opcode[int | Repeats]] = {
    mode: Opcode(
        "select",
        partial(_decode_select, mode=mode),
        ("dst", "sel_mask", "src0", "src1"),
        FLOATS,
        "compare",
        Flow.PERMUTATION,
    )
    for mode in SelMode
}


def select(
    core: Core,
    site: SourceLocation,
    dst: UbTensor,
    bits: UbTensor,
    src0: UbTensor,
    src1: UbTensor | float | Element,
    mode: SelMode,
    extent: int | Repeats,
) -> None:
    """Set `dst` to `src0` where the bit is 1, and to the tensor or scalar `src1` elsewhere."""
    is_scalar = not isinstance(src1, UbTensor)
    if is_scalar != (mode is SelMode.VSEL_TENSOR_SCALAR_MODE):
        expected = SelMode.VSEL_TENSOR_SCALAR_MODE if is_scalar else SelMode.VSEL_TENSOR_TENSOR_MODE
        name = site.get_argument_name(3, "src1")
        core.raise_finding(
            WRONG_SELECT_MODE,
            site,
            call=site.call,
            mode=mode.name,
            name=name,
            expected=expected.name,
        )
    if isinstance(src1, UbTensor):
        core.issue_instruction(site, SELECT[mode], (dst, bits, src0, src1), extent)
    else:
        core.issue_instruction(
            site, SELECT[mode], (dst, bits, src0), extent, np.asarray(src1, src0.dtype.numpy)
        )
