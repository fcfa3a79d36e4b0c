"""pyasc's module of dtypes. Those that `asc` itself has can be imported from here too."""

import types

from npu_lab.machine.dtypes import BY_NAME, DataType, float16, float32, float64, int1, int8, int32

__all__ = ["DataType", "KnownTypes", "bit", "bool_", "int1"]

bit, bool_ = int1, int8

KnownTypes = types.SimpleNamespace(
    **BY_NAME, half=float16, float_=float32, double=float64, int_=int32, bit=bit, bool_=bool_
)
