"""Conversion of Python values to the bytes of C++ parameters."""

import numbers
import operator
from collections.abc import Mapping, Sequence

import ml_dtypes  # noqa: F401 (registers the dtype name "bfloat16")
import numpy as np

from npu_lab.ascendc.toolchain.signatures import Type
from npu_lab.text.i18n import _


class ArgumentError(TypeError):
    """A value is invalid for its parameter."""


def bind_arguments(
    names: Sequence[str], args: Sequence[object], kwargs: Mapping[str, object]
) -> dict[str, object]:
    """Map `args` and `kwargs` to the parameters `names`, which may be Python keywords.

    Raise ArgumentError for a surplus, unknown or repeated argument. Missing ones are omitted.
    """
    if len(args) > len(names):
        text = _("it takes {count} arguments, and got {given}")
        raise ArgumentError(text.format(count=len(names), given=len(args)))
    positional = dict(zip(names, args))
    if invalid := [name for name in kwargs if name in positional or name not in names]:
        raise ArgumentError(
            _("`{name}` is not a parameter, or is passed twice").format(name=invalid[0])
        )
    return {**positional, **kwargs}


def pack_value(value: object, type_: Type, name: str) -> bytes:
    """Pack `value` in the C++ layout of `type_`. An array takes a list, and a struct a dict."""
    if type_.kind == "struct":
        return _pack_struct(value, type_, name)
    if type_.kind == "array":
        return _pack_array(value, type_, name)
    if type_.dtype.startswith(("float", "bfloat")):
        if not isinstance(value, numbers.Real | np.generic):
            raise _create_type_error(value, type_, name, _("a number"))
        with np.errstate(over="ignore"):
            return np.array(value, type_.dtype).tobytes()
    bits = 1 if type_.dtype == "bool" else 8 * type_.size_bytes
    return _pack_integer(value, type_, name, bits).to_bytes(type_.size_bytes, "little")


def _pack_integer(value: object, type_: Type, name: str, bits: int) -> int:
    """Return `value` in two's complement. Raise ArgumentError if it does not fit in `bits`."""
    if not isinstance(value, numbers.Integral | np.bool_):
        raise _create_type_error(value, type_, name, _("an integer"))
    number = int(value) if isinstance(value, np.bool_) else operator.index(value)
    minimum = -(2 ** (bits - 1)) if type_.dtype.startswith("int") else 0
    if not minimum <= number < minimum + 2**bits:
        text = _(
            "`{name}` has the type {type}, which holds {minimum:,} to {maximum:,}, "
            "and got {value:,}"
        )
        arguments = {"minimum": minimum, "maximum": minimum + 2**bits - 1, "value": number}
        raise ArgumentError(text.format(name=name, type=type_.name, **arguments))
    return number % 2**bits


def _pack_struct(value: object, type_: Type, name: str) -> bytes:
    if isinstance(value, bytes | bytearray | np.ndarray | np.void):
        data = value.tobytes() if isinstance(value, np.ndarray | np.void) else bytes(value)
        if len(data) != type_.size_bytes:
            text = _("`{name}` has the type {type}, of {size} bytes, and got {given}; pass a dict")
            raise ArgumentError(
                text.format(name=name, type=type_.name, size=type_.size_bytes, given=len(data))
            )
        return data
    if not isinstance(value, Mapping):
        raise _create_type_error(value, type_, name, _("a dict of its fields"))
    fields = [field.name for field in type_.fields]
    arguments = {"name": name, "type": type_.name, "fields": ", ".join(fields)}
    if unknown := [key for key in value if key not in fields]:
        text = _(
            "`{name}` has the type {type}, which has no field {field!r}; its fields are {fields}"
        )
        raise ArgumentError(text.format(field=unknown[0], **arguments))
    bits = assigned_bits = 0
    for field in sorted(type_.fields, key=lambda field: field.name not in value):
        width = field.width_bits or 8 * field.type.size_bytes
        span, path = (1 << width) - 1 << field.offset_bits, f"{name}.{field.name}"
        if field.name not in value:
            if span & assigned_bits:  # Another member of this union has been assigned.
                continue
            text = _("`{name}` lacks the field {field!r}; the fields of {type} are {fields}")
            raise ArgumentError(text.format(field=field.name, **arguments))
        if field.width_bits:
            number = _pack_integer(value[field.name], field.type, path, width)
        else:
            number = int.from_bytes(pack_value(value[field.name], field.type, path), "little")
        bits, assigned_bits = bits | number << field.offset_bits, assigned_bits | span
    return bits.to_bytes(type_.size_bytes, "little")


def _pack_array(value: object, type_: Type, name: str) -> bytes:
    """Pack `value` as an array. As in C++, omitted elements are zero."""
    assert type_.element
    capacity = type_.size_bytes // type_.element.size_bytes
    is_list = isinstance(value, Sequence | np.ndarray) and not isinstance(value, str)
    items = np.array(value, object).ravel() if is_list else ()
    if not is_list or len(items) > capacity:
        raise _create_type_error(
            value, type_, name, _("a list of at most {count}").format(count=capacity)
        )
    parts = (pack_value(item, type_.element, f"{name}[{i}]") for i, item in enumerate(items))
    return b"".join(parts).ljust(type_.size_bytes, b"\0")


def _create_type_error(value: object, type_: Type, name: str, expected: str) -> ArgumentError:
    text = _("`{name}` has the type {type}, so pass {expected}, not {actual}")
    actual = repr(value) if isinstance(value, float | int) else type(value).__name__
    return ArgumentError(text.format(name=name, type=type_.name, expected=expected, actual=actual))
