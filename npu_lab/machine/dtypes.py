"""The element types of tensors and scalars. The chip has no implicit conversions."""

import math

import ml_dtypes
import numpy as np


class DataType:
    """An element type. Instances are interned, so `DataType("int32") is asc.int32`."""

    __slots__ = ("name", "numpy", "size")
    name: str
    numpy: np.dtype
    size: int

    def __new__(cls, name: str) -> "DataType":
        if name not in BY_NAME:
            raise ValueError(f"unknown dtype {name!r}; choose one of {', '.join(BY_NAME)}")
        return BY_NAME[name]

    def __reduce__(self) -> tuple[type["DataType"], tuple[str]]:
        return DataType, (self.name,)

    def __repr__(self) -> str:
        return self.name

    def sizeof(self) -> int:
        return self.size

    @property
    def bitwidth(self) -> int:
        return 1 if self is int1 else 8 * self.size

    def is_float(self) -> bool:
        return "float" in self.name

    def is_int(self) -> bool:
        return "int" in self.name

    def is_signed(self) -> bool:
        return self.name.startswith("int")

    def is_unsigned(self) -> bool:
        return self.name.startswith("uint")


BY_NAME: dict[str, DataType] = {}
BY_NUMPY: dict[np.dtype, DataType] = {}


def _define_dtype(name: str, numpy_type: type | None = None) -> DataType:
    dtype = BY_NAME[name] = object.__new__(DataType)
    dtype.name, dtype.numpy = name, np.dtype(numpy_type or name)
    dtype.size = dtype.numpy.itemsize
    BY_NUMPY[dtype.numpy] = dtype
    return dtype


int1 = _define_dtype("int1", bool)  # the result of a scalar comparison; not a tensor dtype
del BY_NUMPY[int1.numpy]
int8, int16, int32, int64 = (_define_dtype(f"int{bits}") for bits in (8, 16, 32, 64))
uint8, uint16, uint32, uint64 = (_define_dtype(f"uint{bits}") for bits in (8, 16, 32, 64))
float16, float32, float64 = (_define_dtype(f"float{bits}") for bits in (16, 32, 64))
bfloat16 = _define_dtype("bfloat16", ml_dtypes.bfloat16)  # the chip has it; pyasc 1.1.1 does not
NEVER_CAST = (float64, uint16, uint32, uint64)  # the chip casts neither from these nor to them
FLOATS = (float16, float32)  # the dtypes of the vector unit's floating-point arithmetic
INT32_MIN, INT32_MAX = -(2**31), 2**31 - 1


def convert_scalar(value: float, dtype: DataType) -> float:
    """Convert `value` to `dtype` as C does: round to a float, or truncate and wrap."""
    if dtype.is_float():
        return float(dtype.numpy.type(value))
    integer = int(value) if math.isfinite(value) else 0
    if dtype is int1:
        return bool(integer & 1)
    modulus = 1 << 8 * dtype.size
    minimum = 0 if dtype.is_unsigned() else -modulus // 2
    return (integer - minimum) % modulus + minimum
