"""Lanewise instructions: their decoder and their opcode table.

Each has a count form and a repeat form. The chip has no bfloat16 or int8 arithmetic, so such data
is cast first. To add an instruction, add a line to the table near the end.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import cast

import numpy as np

from npu_lab.isa.core import FULL_MASK, DecodeContext, DecodedInstruction, Effect, Element, Opcode
from npu_lab.isa.launch import U8, U12, U16
from npu_lab.isa.operands import (
    Operand,
    Repeats,
    StrideLimits,
    decode_extent,
    decode_indexed_operand,
)
from npu_lab.isa.overlap import ZERO_BLOCK_STRIDE, check_lanewise, find_hazards, require_disjoint
from npu_lab.machine import formats
from npu_lab.machine.constants import REPEAT_BYTES
from npu_lab.machine.dtypes import (
    FLOATS,
    DataType,
    bfloat16,
    float16,
    float32,
    int16,
    int32,
    uint16,
    uint32,
)
from npu_lab.machine.trace import Action, Flow, Record, V

Function = Callable[..., object]  # called like a ufunc: the sources, any scalar, and `out=`
ARITHMETIC_DTYPES = (*FLOATS, int16, int32)
DTYPES_16_AND_32_BIT = (*ARITHMETIC_DTYPES, bfloat16, uint16, uint32)

UNARY_STRIDE_LIMITS = {
    "dst_blk_stride": U16,
    "src_blk_stride": U16,
    "dst_rep_stride": U8,
    "src_rep_stride": U8,
}
BINARY_STRIDE_LIMITS = {
    f"{of}_{per}_stride": U8 for per in ("blk", "rep") for of in ("dst", "src0", "src1")
}
# The meaning of the count form with `is_set_mask=False`, if the opcode `uses_mask_register`.
ONE_REPEAT = Repeats(None, 1, (1, 1, 8, 8))


@dataclass(frozen=True, eq=False, kw_only=True)
class LanewiseOpcode(Opcode[int | Repeats]):
    flow: Flow = Flow.LANEWISE
    function: Function
    formula: str = ""  # the value of dst, for help(). See registry.py.
    has_scalar: bool = False
    stride_limits: StrideLimits = field(default_factory=UNARY_STRIDE_LIMITS.copy)
    repeats_name: str = "repeat_times"
    reads_dst: bool = False  # dst is also its last source
    mixed_dtypes: tuple[DataType, ...] = ()  # the only differing dtypes that it accepts
    accumulates_in: tuple[DataType, ...] = ()  # the dtypes in which src1 may alias dst
    uses_mask_register: bool = False  # see ONE_REPEAT


def decode_lanewise(context: DecodeContext[int | Repeats]) -> DecodedInstruction:
    op, dtypes = cast(LanewiseOpcode, context.op), tuple(tensor.dtype for tensor in context.tensors)
    if dtypes != op.mixed_dtypes:
        context.require_same_dtype(*range(len(dtypes)))
    extent = decode_extent(
        context, max(dtype.size for dtype in dtypes), op.stride_limits, op.repeats_name
    )
    if extent.is_empty:
        return context.create_no_op()
    dst, *sources = (
        extent.decode_operand(context, position, position) for position in range(len(dtypes))
    )
    reads = [source.access for source in sources]
    is_sequential = check_lanewise(context, dst.access, reads, dtypes[0] in op.accumulates_in)
    if op.reads_dst:
        sources.append(dst)
        is_sequential = is_sequential or find_hazards(dst.access, dst.access)[1]
    effect = (_create_sequential_effect if is_sequential else create_vectorized_effect)(
        op.function, dst, sources
    )
    repeats = extent.repeats
    if op.counts_each_repeat and extent.total:
        repeats *= -(-extent.total * dtypes[0].size // REPEAT_BYTES)
    return DecodedInstruction(
        create_vector_record(context, dst, sources, repeats), effect, extent.mask_register
    )


def create_vector_record(
    context: DecodeContext[int | Repeats], dst: Operand, sources: list[Operand], repeats: int
) -> Record:
    reads, op = tuple(source.access for source in sources), context.op
    return Record(
        context.site, Action.VECTOR, V, op.cost_class, reads, (dst.access,), repeats, op.flow
    )


def create_vectorized_effect(function: Function, dst: Operand, sources: list[Operand]) -> Effect:
    """Return an effect that computes all repeats together, usually as one NumPy call on views."""
    out = dst.view if dst.access.repeat_stride else None
    if out is not None and all(source.view is not None for source in sources):
        return cast(Effect, partial(function, *[source.view for source in sources], out=out))
    if out is not None:
        return lambda *scalar: cast(
            None, function(*[s.read_lanes() for s in sources], *scalar, out=out)
        )
    shape = dst.read_lanes().shape

    def gather_and_scatter(*scalar: Element) -> None:
        result = np.empty(shape, dst.memory.dtype)
        function(*[source.read_lanes() for source in sources], *scalar, out=result)
        dst.write_lanes(result)

    return gather_and_scatter


def _create_sequential_effect(function: Function, dst: Operand, sources: list[Operand]) -> Effect:
    """Return an effect that runs repeats in order, because later ones read earlier results."""
    operands, lanes = [dst, *sources], dst.access.lanes
    if lanes is not None and all(operand.view is not None for operand in operands):
        rows = list(
            zip(*(np.split(operand.read_lanes(), len(lanes), axis=1) for operand in operands))
        )

        def run_on_views(*scalar: Element) -> None:
            for out, *inputs in rows:
                function(*inputs, *scalar, out=out)

        return run_on_views
    width = REPEAT_BYTES // max(operand.memory.itemsize for operand in operands)
    width = width if lanes is None else lanes.shape[1]

    def run_on_copies(*scalar: Element) -> None:
        elements = [operand.access.get_element_indices()[None] for operand in operands]
        for first in range(0, elements[0].size, width):
            indices = [array[:, first : first + width] for array in elements]
            result, *inputs = (array.memory[:, index] for array, index in zip(operands, indices))
            function(*inputs, *scalar, out=result)
            dst.memory[:, indices[0]] = result

    return run_on_copies


def _decode_brcb(context: DecodeContext[int | Repeats]) -> DecodedInstruction:
    """Decode `brcb`: source element 8r + b fills block b of repeat r. The mask must be 0."""
    context.require_same_dtype(0, 1)
    size = context.tensors[0].dtype.size
    lanes = REPEAT_BYTES // size
    extent = decode_extent(context, size, {"dst_blk_stride": U16, "dst_rep_stride": U16})
    if not extent.repeats:
        return context.create_no_op()
    if not extent.strides[0]:
        context.core.report_finding(ZERO_BLOCK_STRIDE, context.site)
    dst = extent._replace(mask=(1 << lanes) - 1).decode_operand(context, 0, 0)
    source_indices = np.arange(8 * extent.repeats).repeat(lanes // 8).reshape(-1, lanes)
    src = decode_indexed_operand(context, 1, source_indices)
    require_disjoint(context, dst.access, src.access)
    record = create_vector_record(context, dst, [src], extent.repeats)
    return DecodedInstruction(
        record,
        create_vectorized_effect(_assign_values, dst, [src]),
        None if context.core.counter_mode_site else FULL_MASK,
    )


def _assign_values(source: Element, out: np.ndarray) -> None:
    out[...] = source


def _compute_relu(x: np.ndarray, out: np.ndarray) -> None:
    formats.MAXIMUM(x, np.zeros((), x.dtype), out)


def _compute_leaky_relu(x: np.ndarray, slope: Element, out: np.ndarray) -> None:
    out[...] = np.where(np.signbit(x), x * slope, x)


def _compute_multiply_add(a: np.ndarray, b: Element, c: np.ndarray, out: np.ndarray) -> None:
    # Whether the chip rounds once or twice is not documented. This rounds twice.
    np.add(np.multiply(a, b, dtype=out.dtype), c, out=out)


def _compute_axpy(x: np.ndarray, dst: np.ndarray, scalar: Element, out: np.ndarray) -> None:
    _compute_multiply_add(x, scalar, dst, out)


def _compute_fused_mul_add(a: np.ndarray, b: np.ndarray, dst: np.ndarray, out: np.ndarray) -> None:
    _compute_multiply_add(a, dst, b, out)


_unary = partial(LanewiseOpcode, decode=decode_lanewise, operands=("dst", "src"), dtypes=FLOATS)
_with_scalar = partial(
    _unary, dtypes=ARITHMETIC_DTYPES, cost_class="simple", has_scalar=True, uses_mask_register=True
)
_binary = partial(
    _unary,
    operands=("dst", "src0", "src1"),
    stride_limits=BINARY_STRIDE_LIMITS,
    cost_class="binary",
)
_arithmetic = partial(_binary, dtypes=ARITHMETIC_DTYPES, accumulates_in=(*FLOATS, int32))
_data_movement = partial(
    _unary, function=_assign_values, dtypes=DTYPES_16_AND_32_BIT, cost_class="simple"
)

EXP = _unary(
    "exp", formula="e ** src", function=formats.wrap_with_correct_rounding(np.exp), cost_class="exp"
)
LN = _unary(
    "ln", formula="ln(src)", function=formats.wrap_with_correct_rounding(np.log), cost_class="exp"
)
SQRT = _unary("sqrt", formula="sqrt(src)", function=np.sqrt, cost_class="sqrt")
RSQRT = _unary(
    "rsqrt",
    formula="roughly 1 / sqrt(src)",
    function=formats.approximate_rsqrt,
    cost_class="estimate",
)
RECIPROCAL = _unary(
    "reciprocal",
    formula="roughly 1 / src",
    function=formats.approximate_reciprocal,
    cost_class="estimate",
)
ABS = _unary("abs", formula="|src|", function=np.abs, cost_class="simple")
RELU = _unary(
    "relu",
    formula="max(src, 0)",
    function=_compute_relu,
    dtypes=(*FLOATS, int32),
    cost_class="simple",
)

ADD = _arithmetic("add", formula="src0 + src1", function=np.add)
SUB = _arithmetic("sub", formula="src0 - src1", function=np.subtract)
MUL = _arithmetic("mul", formula="src0 * src1", function=np.multiply)
MAX = _arithmetic("max", formula="max(src0, src1)", function=formats.MAXIMUM)
MIN = _arithmetic("min", formula="min(src0, src1)", function=formats.MINIMUM)
DIV = _binary("div", formula="src0 / src1", function=np.divide, cost_class="div")
MUL_ADD_DST = _binary(
    "mul_add_dst", formula="src0 * src1 + dst", function=_compute_multiply_add, reads_dst=True
)
FUSED_MUL_ADD = _binary(
    "fused_mul_add", formula="src0 * dst + src1", function=_compute_fused_mul_add, reads_dst=True
)

# The scalar operand has the dtype of the instruction's last tensor.
ADDS = _with_scalar("adds", formula="src + scalar", function=np.add)
MULS = _with_scalar("muls", formula="src * scalar", function=np.multiply)
MAXS = _with_scalar("maxs", formula="max(src, scalar)", function=formats.MAXIMUM)
MINS = _with_scalar("mins", formula="min(src, scalar)", function=formats.MINIMUM)
LEAKY_RELU = _with_scalar(
    "leaky_relu",
    formula="src if src > 0 else src * scalar",
    function=_compute_leaky_relu,
    dtypes=FLOATS,
)
AXPY = _unary(
    "axpy",
    formula="dst + src * scalar",
    function=_compute_axpy,
    cost_class="binary",
    has_scalar=True,
    reads_dst=True,
    mixed_dtypes=(float32, float16),
)

DUPLICATE = _data_movement(
    "duplicate", operands=("dst",), stride_limits={"dst_block_stride": U16, "dst_repeat_stride": U8}
)
COPY = _data_movement(
    "copy",
    stride_limits={
        "dst_stride": U16,
        "src_stride": U16,
        "dst_repeat_size": U12,
        "src_repeat_size": U12,
    },
    repeats_name="repeat_time",
    counts_each_repeat=True,
)
BRCB = Opcode(
    "brcb",
    _decode_brcb,
    ("dst", "src0"),
    DTYPES_16_AND_32_BIT,
    "brcb",
    Flow.LANEWISE,
    has_mask=False,
)


def _decode_vec_index(context: DecodeContext[int | Repeats]) -> DecodedInstruction:
    """Decode CreateVecIndex (not in pyasc), which writes consecutive values from its scalar.

    Assumed: it costs as much as `duplicate`, each value is rounded only once, and in the repeat
        form masked-off lanes still advance the value.
    """
    context.require_same_dtype(0)
    size = context.tensors[0].dtype.size
    extent = decode_extent(context, size, {"dst_blk_stride": U16, "dst_rep_stride": U8})
    if extent.is_empty:
        return context.create_no_op()
    dst = extent.decode_operand(context, 0, 0)
    check_lanewise(context, dst.access, [])
    lane_indices = extent.get_lane_indices(REPEAT_BYTES // size)

    def write_indices(first: Element) -> None:
        dst.write_lanes(np.add(lane_indices, first).astype(dst.memory.dtype))

    return DecodedInstruction(
        create_vector_record(context, dst, [], extent.repeats), write_indices, extent.mask_register
    )


CREATE_VEC_INDEX: Opcode[int | Repeats] = Opcode(
    "create_vec_index", _decode_vec_index, ("dst",), ARITHMETIC_DTYPES, "simple", Flow.LANEWISE
)
