"""pyasc's copies and their atomic and padding modes, which are implemented in `isa/copies.py`."""

import sys
from collections.abc import Callable

import numpy as np

from npu_lab.asc.arguments import (
    Number,
    bind_overload,
    define_overload,
    require_element_dtype,
    require_int,
    to_uniform_element,
)
from npu_lab.asc.bindings.dispatch import set_function_name
from npu_lab.asc.bindings.params import (
    DataCopyExtParams,
    DataCopyPadExtParams,
    DataCopyPadParams,
    DataCopyParams,
    Params,
    read_integer_fields,
)
from npu_lab.asc.context import get_current_core, raise_not_emulated, reject_argument
from npu_lab.asc.scalar import unwrap_scalar
from npu_lab.asc.source import get_call_site, get_frame_site
from npu_lab.asc.tensor import GlobalTensor, LocalTensor
from npu_lab.isa import registers
from npu_lab.isa.copies import DATA_COPY, DATA_COPY_PAD, Bursts, Padding
from npu_lab.isa.enums import TPosition
from npu_lab.isa.launch import check_range, fail_mixed_dtypes
from npu_lab.machine.dtypes import DataType, float64
from npu_lab.machine.source_location import SourceLocation

AnyTensor = LocalTensor | GlobalTensor
_TENSORS = (LocalTensor, GlobalTensor)
_NO_PADDING = Padding()


def data_copy(dst: AnyTensor, src: AnyTensor, *args: object, **kwargs: object) -> None:
    """Copy `count` elements, rounded down to 32 bytes, or by DataCopyParams. Ascend C: DataCopy."""
    call = "data_copy"
    site = _check_copy_operands(call, dst, src)
    if len(args) == 1 and not kwargs:
        name, value = "count", args[0]
    else:
        [(name, value)] = bind_overload(
            call, args, kwargs, define_overload("count"), define_overload("repeat_params")
        ).items()
    if name == "count" and not isinstance(value, Params):
        get_current_core().issue_instruction(
            site, DATA_COPY, (dst, src), require_int(call, name, value)
        )
    else:
        count, length, src_gap, dst_gap = read_integer_fields(call, name, value, DataCopyParams)
        get_current_core().issue_instruction(
            site, DATA_COPY, (dst, src), Bursts(count, length, src_gap, dst_gap)
        )


def data_copy_pad(dst: AnyTensor, src: AnyTensor, *args: object, **kwargs: object) -> None:
    """Copy exact bytes by DataCopyExtParams; a load also takes padding. Ascend C: DataCopyPad."""
    call = "data_copy_pad"
    site, is_load = _check_copy_operands(call, dst, src), type(dst) is LocalTensor
    if is_load and type(src) is LocalTensor:
        raise_not_emulated("data_copy_pad(ub, ub, ...)", "asc.data_copy")
    names = ("data_copy_params", "pad_params") if is_load else ("data_copy_params",)
    if kwargs or len(args) != len(names):
        args = tuple(bind_overload(call, args, kwargs, define_overload(*names)).values())
    count, length, src_gap, dst_gap, *reserved = read_integer_fields(
        call, names[0], args[0], DataCopyExtParams, DataCopyParams
    )
    padding = _read_padding(site, dst, src, args[1]) if is_load else _NO_PADDING
    bursts = Bursts(count, length, src_gap, dst_gap, bool(reserved), padding)
    get_current_core().issue_instruction(site, DATA_COPY_PAD, (dst, src), bursts)


def _check_copy_operands(call: str, dst: object, src: object) -> SourceLocation:
    if type(dst) not in _TENSORS or type(src) not in _TENSORS:
        name, invalid = ("src", src) if type(dst) in _TENSORS else ("dst", dst)
        reject_argument(call, name, invalid, "asc.LocalTensor, asc.GlobalTensor")
    return get_frame_site(sys._getframe(2), call)


def _read_padding(site: SourceLocation, dst: AnyTensor, src: AnyTensor, params: object) -> Padding:
    call, dtype = site.call, dst.dtype
    if type(params) is DataCopyPadParams:
        is_pad, left, right, bits = read_integer_fields(
            call, "pad_params", params, DataCopyPadParams
        )
        bits = check_range(get_current_core(), site, "padding_value", bits, 2**64 - 1)
    elif type(params) is not DataCopyPadExtParams:
        reject_argument(call, "pad_params", params, "asc.DataCopyPadExtParams(...)")
    else:
        params_dtype, is_pad_value, before, after, value = params.values
        # If dst and src also differ in dtype, the core reports that error instead.
        if params_dtype is not dtype and src.dtype is dtype:
            pad_dtype = require_element_dtype(call, params_dtype)
            fail_mixed_dtypes(
                get_current_core(),
                site,
                site.get_argument_name(0, "dst"),
                dtype,
                repr(params),
                pad_dtype,
            )
        left = require_int(call, "left_padding", before)
        right = require_int(call, "right_padding", after)
        is_pad, bits = bool(unwrap_scalar(is_pad_value)), 0
        if type(value) is not int or value:
            element = to_uniform_element(call, "padding_value", value, dtype)
            bits = int(element.view(f"u{dtype.size}").item())
    if dtype.size == 8 and bits:
        reject_argument(call, "padding_value", params.padding_value, "0")
    return Padding(bool(is_pad), left, right, bits) if left or right else _NO_PADDING


def _bind_atomic_mode(name: str, operation: np.ufunc) -> Callable[[DataType], None]:
    def set_mode(dtype: DataType) -> None:
        """Until set_atomic_none, make each store combine its data with the value in GM."""
        registers.set_atomic(
            get_current_core(), get_call_site(name), require_element_dtype(name, dtype), operation
        )

    return set_function_name(set_mode, name)


set_atomic_add = _bind_atomic_mode("set_atomic_add", np.add)
set_atomic_max = _bind_atomic_mode("set_atomic_max", np.maximum)
set_atomic_min = _bind_atomic_mode("set_atomic_min", np.minimum)


def set_atomic_none() -> None:
    registers.set_atomic_none(get_current_core())


def set_pad_value(padding_value: Number, pos: TPosition = TPosition.MAX) -> None:
    """Set the padding of data_copy_pad for when `is_pad` is False. Ascend C: SetPadValue."""
    value = to_uniform_element(
        "set_pad_value", "padding_value", unwrap_scalar(padding_value), float64
    )
    registers.set_pad_value(get_current_core(), float(value.item()))
