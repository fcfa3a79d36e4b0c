"""Argument validation, which reports an invalid argument on the learner's line.

The core receives only plain values: runtime scalars are unwrapped and overloads are resolved here.
    In each function, `call` and `name` are the API function and the parameter that a finding names.
"""

import operator
from enum import IntEnum
from typing import SupportsIndex, TypeVar, cast

import numpy as np

from npu_lab.asc.context import reject_argument, reject_overload, warn_nonportable
from npu_lab.asc.per_core_scalar import PerCoreScalar, convert_array
from npu_lab.asc.scalar import NUMBER_TYPES, Scalar, convert_operand
from npu_lab.asc.unsupported import has_keyword, reject_unsupported_form
from npu_lab.isa.core import Element, Value
from npu_lab.isa.registers import Mask
from npu_lab.machine.dtypes import DataType, int1
from npu_lab.machine.findings import FindingTemplate
from npu_lab.machine.memory import Address
from npu_lab.text.i18n import N_

Int = int | Scalar  # a compile-time or a runtime value
Number = float | Scalar
Choice = TypeVar("Choice", bound=IntEnum)
Parameters = dict[str, object]  # the parameters of one overload, with their defaults
REQUIRED = object()  # marks a parameter that has no default


def require_int(call: str, name: str, value: object) -> int:
    number = value.value if type(value) is Scalar else value
    if type(number) is int:
        return number
    try:
        return operator.index(cast(SupportsIndex, number))
    except TypeError:
        reject_argument(call, name, value, "int")


def read_gm_offset(call: str, name: str, value: object) -> Address:
    """Return `value` as an offset in GM, which may differ between the cores of a lockstep group."""
    if type(value) is PerCoreScalar:
        return np.array(
            [require_int(call, name, scalar) for scalar in value.get_known_scalars()], np.int64
        )
    return require_int(call, name, value)


def read_byte_field(call: str, name: str, value: object) -> int:
    """Return `value` for an 8-bit field. pyasc accepts a literal only if it fits a signed byte."""
    if type(value) is int and 127 < value <= 255:
        warn_nonportable(call, f"{name}={value}", f"asc.number({value}, asc.int32)")
    return require_int(call, name, value)


def read_mask(call: str, mask: object, is_set_mask: object = True) -> Mask:
    """Return `mask` as a lane count or (low, high), or None if the mask register applies."""
    if not is_set_mask:
        return None
    if not isinstance(mask, list | tuple):
        return require_int(call, "mask", mask)
    if len(mask) not in (1, 2):
        reject_argument(call, "mask", mask, "int, [low, high]")
    return tuple([require_int(call, "mask", word) for word in mask])


FRACTION_DROPPED = FindingTemplate(
    "not-portable",
    N_("the scalar `{what}` loses its fraction"),
    (N_("the tensor holds integers, so the scalar becomes {instead}"),),
    N_("A scalar operand takes the dtype of its tensor, and the conversion drops the fraction."),
    N_("convert the tensor to float32 with asc.cast first, or pass an integer."),
    lesson="04_exp_precision",
)


def to_element(call: str, name: str, value: object, dtype: DataType) -> Element:
    """Return the scalar operand `value`, converted to its tensor's `dtype`."""
    if type(value) is Scalar and value.dtype is dtype:
        return dtype.numpy.type(value.value)
    if type(value) is PerCoreScalar:
        elements = [to_element(call, name, scalar, dtype) for scalar in value.scalars]
        return np.array(elements, dtype.numpy).reshape(-1, 1, 1)
    if not isinstance(value, NUMBER_TYPES):
        reject_argument(call, name, value, "int, float")
    number, original_value = convert_operand(value, dtype, call), getattr(value, "value", value)
    # A runtime float that is stored as an integer is an ordinary conversion, as in C.
    is_conversion = type(value) is Scalar and name != "scalar"
    if (
        dtype.is_int()
        and isinstance(original_value, float | np.floating)
        and original_value % 1 > 0
    ):
        if not is_conversion:
            warn_nonportable(call, f"{original_value:g}", str(number), FRACTION_DROPPED)
    return dtype.numpy.type(number)


def to_uniform_element(call: str, name: str, value: object, dtype: DataType) -> Element:
    """Convert as `to_element` does. `value` must be known, and equal on all cores of a group."""
    if type(value) is PerCoreScalar:
        value.require_serial_run()
    return to_element(call, name, value, dtype)


def to_scalar(value: Value, dtype: DataType) -> Scalar:
    """Wrap a `value` that the core returned as a runtime scalar of `dtype`."""
    if isinstance(value, np.ndarray):
        return cast(Scalar, convert_array(value, dtype))
    return Scalar(cast(float, value), dtype)


def require_element_dtype(call: str, dtype: object) -> DataType:
    if type(dtype) is not DataType or dtype is int1:
        reject_argument(call, "dtype", dtype, "asc.float16, asc.float32, x.dtype, ...")
    return dtype


def require_enum(call: str, name: str, value: object, enum_type: type[Choice]) -> Choice:
    if type(value) is not enum_type:
        expected = f"asc.{enum_type.__name__}.{'/'.join(member.name for member in enum_type)}"
        reject_argument(call, name, value, expected)
    return value


def bind_overload(
    call: str, args: tuple[object, ...], kwargs: Parameters, *forms: Parameters
) -> Parameters:
    """Return the arguments by name, bound to the first of `forms` that accepts them."""
    for overload in forms:
        positional = dict(zip(overload, args))
        if len(positional) == len(args) and kwargs.keys() <= overload.keys() - positional.keys():
            bound = overload | positional | kwargs
            if not any(value is REQUIRED for value in bound.values()):
                return bound
    for keyword in kwargs:
        if has_keyword(call, keyword) and not any(keyword in overload for overload in forms):
            reject_unsupported_form(call, keyword)
    signatures = [
        ", ".join(name for name in overload if overload[name] is REQUIRED) for overload in forms
    ]
    reject_overload(call, "; ".join(f"{call}(..., {signature})" for signature in signatures))


def define_overload(*names: str, **defaults: object) -> Parameters:
    return dict.fromkeys(names, REQUIRED) | defaults
