"""The scalar unit: element access, ScalarCast, and the calls of ascendc/debug.h.

Dereferencing a raw pointer into GM or UB is equivalent to GetValue or SetValue.
"""

from collections.abc import Iterator

import numpy as np

from npu_lab.ascendc.bindings.decoding import bind_function
from npu_lab.ascendc.block import ARRAY_BITS, DTYPES, Block, Handler
from npu_lab.ascendc.crashes import ASSERTION
from npu_lab.isa import scalar_unit
from npu_lab.isa.core import Element, Value
from npu_lab.isa.enums import RoundMode
from npu_lab.isa.scalar_unit import get_value, set_value
from npu_lab.isa.tensors import GmTensor, Tensor, UbTensor
from npu_lab.isa.vector.casts import cast_scalar
from npu_lab.machine.dtypes import BY_NUMPY, DataType
from npu_lab.machine.source_location import SourceLocation

# The encoding of the address of `tensor(i)`, as in ascendc/tensor.h.
ELEMENT_BASE_ADDRESS, HANDLE_SHIFT = 2**62, 36


def encode_element(value: Value, dtype: DataType) -> int:
    """Return the bits of `value` as the signed 64-bit word that the kernel receives."""
    if type(value) is int:
        return value if value < 2**63 else value - 2**64
    return int.from_bytes(np.asarray(value, dtype.numpy).tobytes(), "little", signed=True)


def decode_element(data: bytes, dtype: DataType) -> Element:
    return np.frombuffer(data, dtype.numpy)[0]


def _get_value(block: Block, site: SourceLocation, tensor: Tensor, index: int) -> int:
    return encode_element(get_value(block.core, site, tensor, index), tensor.dtype)


def _set_value(
    block: Block, site: SourceLocation, tensor: Tensor, index: int, value: float
) -> None:
    set_value(block.core, site, tensor, index, tensor.dtype.numpy.type(value))


def _cast_scalar(
    block: Block, _site: SourceLocation, value: float, source: int, target: int, mode: int
) -> int:
    result = cast_scalar(value, DTYPES[source], DTYPES[target], block.decode_enum(RoundMode, mode))
    return encode_element(result, DTYPES[target])


def _run_printf(block: Block, site: SourceLocation, pattern: str) -> int:
    values, block.printf_values = block.printf_values, []
    return scalar_unit.printf(block.core, site, pattern, values)


HANDLERS: dict[str, Handler] = {
    "GetValue": _get_value,
    "SetValue": _set_value,
    "ScalarCast": _cast_scalar,
    "printf.value": lambda block, site, value: block.printf_values.append(value),
    "printf": _run_printf,
    "DumpTensor": bind_function(scalar_unit.dump_tensor),
    "assert": lambda block, site, condition: block.core.raise_finding(
        ASSERTION, site, condition=condition
    ),
}


def read_memory(block: Block, address: int, size_bytes: int) -> bytes:
    data = b""
    for tensor in _split_access(block, address, size_bytes):
        value = get_value(block.core, block.site, tensor, 0)
        data += encode_element(value, tensor.dtype).to_bytes(8, "little", signed=True)[
            : tensor.dtype.size
        ]
    return data


def write_memory(block: Block, address: int, data: bytes) -> None:
    for tensor in _split_access(block, address, len(data)):
        chunk, data = data[: tensor.dtype.size], data[tensor.dtype.size :]
        set_value(block.core, block.site, tensor, 0, decode_element(chunk, tensor.dtype))


def _split_access(block: Block, address: int, size_bytes: int) -> Iterator[Tensor]:
    """Split an access of `size_bytes` into elements of at most 8 bytes, the scalar unit's limit."""
    total_bytes = size_bytes
    while size_bytes:
        size = min(8, 1 << size_bytes.bit_length() - 1)
        yield _resolve_element(block, address, size, is_single_access=size == total_bytes)
        address, size_bytes = address + size, size_bytes - size


def _resolve_element(block: Block, address: int, size: int, is_single_access: bool) -> Tensor:
    def select_dtype(stored_dtype: DataType | None) -> DataType:
        return (
            stored_dtype
            if stored_dtype and stored_dtype.size == size and is_single_access
            else DataType(f"uint{8 * size}")
        )

    handle = address - ELEMENT_BASE_ADDRESS + (1 << HANDLE_SHIFT - 1) >> HANDLE_SHIFT
    if handle == 0 or handle in block.tensors:
        base = block.get_base_tensor(handle)
        start = base.start + address - ELEMENT_BASE_ADDRESS - (handle << HANDLE_SHIFT)
        return UbTensor.from_range(
            base.allocation, select_dtype(base.dtype), start, base.stop, base.start
        )
    if address < 1 << ARRAY_BITS - 1:  # It may be a UB address from GetPhyAddr.
        for base in reversed(block.core.addressed_buffers.values()):
            if base.start <= address < base.stop:
                return UbTensor.from_range(
                    base.allocation, select_dtype(base.dtype), address, base.stop, base.start
                )
    array_index, start = block.resolve_address(address)
    array = block.arrays[array_index]
    return GmTensor.from_array(array, select_dtype(BY_NUMPY.get(array.dtype)), start)
