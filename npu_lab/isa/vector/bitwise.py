"""Instructions on the bits of integers. They work lane by lane, as in `elementwise.py`.

`and`, `or` and `not` take only 16-bit data, so wider data is reinterpreted and its count doubled.
"""

from functools import partial

import numpy as np

from npu_lab.isa.core import Core
from npu_lab.isa.launch import check_range
from npu_lab.isa.operands import Repeats
from npu_lab.isa.tensors import UbTensor
from npu_lab.isa.vector.elementwise import BINARY_STRIDE_LIMITS, LanewiseOpcode, decode_lanewise
from npu_lab.machine.dtypes import int16, int32, uint16, uint32
from npu_lab.machine.source_location import SourceLocation


def issue_shift(
    core: Core,
    site: SourceLocation,
    dst: UbTensor,
    src: UbTensor,
    bit_count: int,
    extent: int | Repeats,
    *,
    opcode: LanewiseOpcode,
) -> None:
    """Issue the shift `opcode`. `bit_count` ranges from 0 to the width of an element."""
    bit_count = check_range(core, site, "scalar", bit_count, 8 * dst.dtype.size)
    core.issue_instruction(site, opcode, (dst, src), extent, np.int64(bit_count))


def _shift_left(x: np.ndarray, bits: np.int64, out: np.ndarray) -> None:
    """Shift left. Unlike in C, a signed element keeps its sign bit and loses the bits below it."""
    wide, limits = x.astype(np.int64), np.iinfo(x.dtype)
    out[...] = wide << bits & limits.max | wide & limits.min


def _shift_right(x: np.ndarray, bits: np.int64, out: np.ndarray) -> None:
    out[...] = x.astype(np.int64) >> bits


def _shift_right_rounding(x: np.ndarray, bits: np.int64, out: np.ndarray) -> None:
    """Shift right and add the last bit shifted out. Unsigned elements are not rounded."""
    half = np.left_shift(1, bits) // 2 if x.dtype.kind == "i" else 0
    out[...] = x.astype(np.int64) + half >> bits


_unary = partial(
    LanewiseOpcode, decode=decode_lanewise, operands=("dst", "src"), cost_class="simple"
)
_logical = partial(_unary, dtypes=(int16, uint16))
_binary = partial(
    _logical,
    operands=("dst", "src0", "src1"),
    stride_limits=BINARY_STRIDE_LIMITS,
    cost_class="binary",
)
_shift = partial(_unary, dtypes=(int16, uint16, int32, uint32), uses_mask_register=True)

AND = _binary("bitwise_and", formula="src0 & src1", function=np.bitwise_and)
OR = _binary("bitwise_or", formula="src0 | src1", function=np.bitwise_or)
NOT = _logical("bitwise_not", formula="~src", function=np.invert)
SHIFT_LEFT = _shift("shift_left", function=_shift_left)
SHIFT_RIGHT = _shift("shift_right", function=_shift_right)
SHIFT_RIGHT_ROUNDING = _shift("shift_right", function=_shift_right_rounding)
