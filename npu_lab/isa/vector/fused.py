"""Fused instructions: arithmetic, ReLU and a cast in one pass over each lane.

If the result is narrower, the mask counts lanes of the sources, as it does for `cast`.

Assumed: each costs as much as one `add`. A narrowing instruction computes the exact result and
    rounds it once, to even. Integers saturate.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from npu_lab.isa.core import Core, DecodeContext, DecodedInstruction, Element
from npu_lab.isa.launch import require_dtype
from npu_lab.isa.operands import Repeats
from npu_lab.isa.tensors import UbTensor
from npu_lab.isa.vector import elementwise
from npu_lab.isa.vector.casts import NO_DEQ_SCALE
from npu_lab.isa.vector.elementwise import BINARY_STRIDE_LIMITS, RELU, LanewiseOpcode
from npu_lab.machine.dtypes import FLOATS, DataType, float16, float32, int8, int16, int32, uint8
from npu_lab.machine.formats import convert_array
from npu_lab.machine.source_location import SourceLocation

Targets = dict[DataType, tuple[DataType, ...]]  # the result dtypes for each source dtype

_binary = partial(
    LanewiseOpcode,
    operands=("dst", "src0", "src1"),
    stride_limits=BINARY_STRIDE_LIMITS,
    cost_class="binary",
)


def _create_relu_opcode(
    name: str, first: LanewiseOpcode, dtypes: tuple[DataType, ...]
) -> LanewiseOpcode:
    def compute_with_relu(*sources: np.ndarray, out: np.ndarray) -> None:
        first.function(*sources, out=out)
        RELU.function(out, out=out)

    return _binary(
        name,
        elementwise.decode_lanewise,
        dtypes=dtypes,
        function=compute_with_relu,
        formula=f"max({first.formula}, 0)",
        reads_dst=first.reads_dst,
    )


def _create_narrowing_opcode(
    name: str, compute_exact: Callable[..., np.ndarray], targets: Targets, formula: str = ""
) -> LanewiseOpcode:
    def compute_and_narrow(*inputs: Element, out: np.ndarray) -> None:
        convert_array(
            compute_exact(*(operand.astype(np.float64) for operand in inputs)), out, "RINT"
        )

    def decode_narrowing(context: DecodeContext[int | Repeats]) -> DecodedInstruction:
        context.require_same_dtype(1, 2)
        dtypes = tuple(tensor.dtype for tensor in context.tensors)
        require_dtype(context.core, context.site, dtypes[0], *targets[dtypes[1]])
        return elementwise.decode_lanewise(replace(context, op=replace(op, mixed_dtypes=dtypes)))

    op = _binary(
        name, decode_narrowing, dtypes=tuple(targets), function=compute_and_narrow, formula=formula
    )
    return op


ADD_RELU = _create_relu_opcode("add_relu", elementwise.ADD, (*FLOATS, int16))
SUB_RELU = _create_relu_opcode("sub_relu", elementwise.SUB, (*FLOATS, int16))
FUSED_MUL_ADD_RELU = _create_relu_opcode("fused_mul_add_relu", elementwise.FUSED_MUL_ADD, FLOATS)

_RELU_CAST_TARGETS: Targets = {float32: (float16,), float16: (int8,), int16: (int8,)}
ADD_RELU_CAST = _create_narrowing_opcode(
    "add_relu_cast",
    lambda a, b: np.maximum(a + b, 0),
    _RELU_CAST_TARGETS,
    "max(src0 + src1, 0) in a narrower dtype",
)
SUB_RELU_CAST = _create_narrowing_opcode(
    "sub_relu_cast",
    lambda a, b: np.maximum(a - b, 0),
    _RELU_CAST_TARGETS,
    "max(src0 - src1, 0) in a narrower dtype",
)
MUL_CAST = _create_narrowing_opcode(
    "mul_cast", np.multiply, {float16: (int8, uint8)}, "src0 * src1 in 8 bits"
)
ADD_DEQ_RELU = _create_narrowing_opcode(
    "add_deq_relu", lambda a, b, scale: np.maximum((a + b) * scale, 0), {int32: (float16,)}
)


def add_deq_relu(
    core: Core,
    site: SourceLocation,
    dst: UbTensor,
    src0: UbTensor,
    src1: UbTensor,
    extent: int | Repeats,
) -> None:
    """Issue AddDeqRelu, which reads the scale register of the int32 to float16 cast."""
    if core.deq_scale is None:
        core.raise_finding(NO_DEQ_SCALE, site)
    core.issue_instruction(site, ADD_DEQ_RELU, (dst, src0, src1), extent, core.deq_scale)
