"""pyasc's calls on the scalar unit: bit counts in a 64-bit word, and printing."""

import numpy as np

from npu_lab.asc.arguments import Int, require_int
from npu_lab.asc.context import get_current_core, reject_argument
from npu_lab.asc.scalar import Scalar, unwrap_scalar
from npu_lab.asc.source import get_call_site
from npu_lab.asc.tensor import GlobalTensor, LocalTensor
from npu_lab.isa import scalar_unit
from npu_lab.machine.dtypes import int64

_ALL_ONES = 2**64 - 1


def _match_bits(call: str, value_in: Int, count_value: int) -> int:
    """Return a 64-bit mask of the bits of `value_in` that equal `count_value`."""
    if type(count_value) is not int or count_value not in (0, 1):
        reject_argument(call, "count_value", count_value, "0, 1 (asc.ConstExpr[int])")
    word = require_int(call, "value_in", value_in)
    return (word if count_value else ~word) & _ALL_ONES


def scalar_get_count_of_value(value_in: Int, count_value: int) -> Scalar:
    """Count the bits of `value_in` that equal `count_value`. Ascend C: ScalarGetCountOfValue."""
    bits = _match_bits("scalar_get_count_of_value", value_in, count_value)
    return Scalar(bits.bit_count(), int64)


def scalar_get_sff_value(value_in: Int, count_value: int) -> Scalar:
    """Return the index of the lowest `count_value` bit, or -1. Ascend C: ScalarGetSFFValue."""
    bits = _match_bits("scalar_get_sff_value", value_in, count_value)
    return Scalar((bits & -bits).bit_length() - 1, int64)


def scalar_count_leading_zero(value_in: Int) -> Scalar:
    """Count the leading zeros of the 64-bit `value_in`. Ascend C: ScalarCountLeadingZero."""
    return Scalar(64 - _match_bits("scalar_count_leading_zero", value_in, 1).bit_length(), int64)


def printf(desc: str, *params: object) -> None:
    r"""%d %i %u %x %f %s %p. For a line break write "\\n": pyasc makes a real one a space."""
    if not isinstance(desc, str):
        reject_argument("printf", "desc", desc, '"%d %f", n, f')
    values = [
        value.item() if isinstance(value, np.generic) else unwrap_scalar(value) for value in params
    ]
    scalar_unit.printf(
        get_current_core(),
        get_call_site("printf"),
        desc.replace("\n", " ").replace("\\n", "\n"),
        values,
    )


def dump_tensor(
    tensor: LocalTensor | GlobalTensor, desc: Int, dump_size: Int, shape_info: object = None
) -> None:
    """Print the first `dump_size` elements, under the label `desc`. Ascend C: DumpTensor."""
    call = "dump_tensor"
    if type(tensor) not in (LocalTensor, GlobalTensor):
        reject_argument(call, "tensor", tensor, "asc.LocalTensor, asc.GlobalTensor")
    label, count = require_int(call, "desc", desc), require_int(call, "dump_size", dump_size)
    scalar_unit.dump_tensor(get_current_core(), get_call_site(call), tensor, label, count)
