"""Argument handling that pyasc's vector instructions share.

Their operands are in UB. Their trailing arguments give the extent of the operation: either `count`,
or `mask, repeat_times, repeat_params`.

`mul` takes two tensors and `muls` takes a tensor and a scalar. The finding for an operand of the
wrong kind rewrites the kernel's own call for the instruction that takes its operands.
"""

import ast
import re
import sys
from collections.abc import Callable
from dataclasses import replace
from typing import NoReturn, TypeVar, cast

from npu_lab.asc.arguments import (
    Parameters,
    bind_overload,
    define_overload,
    read_byte_field,
    read_mask,
    require_int,
    to_element,
)
from npu_lab.asc.bindings.params import (
    Params,
    read_integer_fields,
)
from npu_lab.asc.context import get_current_core, reject_argument
from npu_lab.asc.scalar import NUMBER_TYPES, Scalar
from npu_lab.asc.source import find_expression, format_operand, get_frame_site
from npu_lab.asc.tensor import GlobalAddress, GlobalTensor, LocalTensor
from npu_lab.isa.composite import OperandSlice
from npu_lab.isa.core import Form, Opcode
from npu_lab.isa.operands import Repeats
from npu_lab.isa.vector import elementwise as ops
from npu_lab.machine.dtypes import float32
from npu_lab.machine.findings import FindingTemplate
from npu_lab.machine.source_location import SourceLocation
from npu_lab.text.i18n import N_

Instruction = Callable[..., None]
Named = TypeVar("Named", bound=Instruction)
Args = tuple[object, ...]
NO_SCALAR = object()

_COUNT = define_overload("count", is_set_mask=True)
_REPEAT = define_overload("mask", "repeat_times", "repeat_params", is_set_mask=True)
_FILL = define_overload(
    "mask", "repeat_times", "dst_block_stride", "dst_repeat_stride", is_set_mask=True
)

# Each instruction on two tensors, and its variant for a tensor and a scalar.
_SCALAR_VARIANTS = {
    "add": "adds",
    "mul": "muls",
    "max": "maxs",
    "min": "mins",
    "mul_add_dst": "axpy",
    "compare": "compare_scalar",
}
_TENSOR_VARIANTS = {scalar: tensor for tensor, scalar in _SCALAR_VARIANTS.items()}
_ARGUMENTS_BEFORE_COUNT = {"cast": 1, "compare": 1, "select": 2}  # after the checked tensors

OPERAND_IN_GM = FindingTemplate(
    "bad-parameter",
    N_("{call} was given `{name}`, which is in GM"),
    (),
    N_("The vector unit can reach only UB."),
    N_("copy the data into a local tensor with asc.data_copy, compute there, and copy it out."),
)
SCALAR_FOR_TENSOR = FindingTemplate(
    "bad-parameter",
    N_("`{name}` of {call} must be a tensor, and `{value}` is a scalar"),
    (),
    N_("Unlike NumPy, an instruction does not broadcast a scalar. The build rejects this call."),
    N_(
        "allocate a tensor `tmp` of the source's dtype, fill it with "
        "`asc.duplicate(tmp, {value}, {count})`, and pass `tmp` as `{name}`."
    ),
)
_USE_SCALAR_VARIANT = replace(SCALAR_FOR_TENSOR, advice=N_("write `{repair}`."))
TENSOR_FOR_SCALAR = FindingTemplate(
    "bad-parameter",
    N_("{call} takes a scalar, and `{value}` is a tensor"),
    (),
    N_("Even t[i] is a tensor: the view from element i on. The build would reject this call."),
    N_("pass one element, as `{element}`."),
)
_USE_TENSOR_VARIANT = replace(
    TENSOR_FOR_SCALAR,
    advice=N_("write `{repair}` to work element by element, or pass one element, as `{element}`."),
)


def issue_instruction(
    op: Opcode[Form],
    tensors: tuple[LocalTensor, ...],
    extent: Form,
    scalar: object = NO_SCALAR,
) -> None:
    """Issue the vector instruction `op`, attributed to the line that called this one's caller."""
    site = get_frame_site(sys._getframe(2), op.name)
    for tensor in tensors:
        if type(tensor) is not LocalTensor:
            reject_operands(site, op.operands, tensors, scalar)
    if scalar is NO_SCALAR:
        get_current_core().issue_instruction(site, op, tensors, extent)
    elif type(scalar) is LocalTensor:
        reject_tensor_as_scalar(site, op.operands[: len(tensors)])
    else:
        element = to_element(op.name, "scalar", scalar, tensors[-1].dtype)
        get_current_core().issue_instruction(site, op, tensors, extent, element)


def check_ub_operands(call: str, keywords: tuple[str, ...], *tensors: object) -> SourceLocation:
    """Check that all `tensors` are in UB, and return the site that called this one's caller."""
    site = get_frame_site(sys._getframe(2), call)
    for tensor in tensors:
        if type(tensor) is not LocalTensor:
            reject_operands(site, keywords, tensors)
    return site


def label_operands(site: SourceLocation, **tensors: object) -> list[OperandSlice]:
    """Return the leading `tensors` of a library routine, labelled with their keywords."""
    if any(type(tensor) is not LocalTensor for tensor in tensors.values()):
        reject_operands(site, tuple(tensors), tuple(tensors.values()))
    return [
        OperandSlice.from_tensor(cast(LocalTensor, tensor), index, name)
        for index, (name, tensor) in enumerate(tensors.items())
    ]


def require_bool(call: str, name: str, value: object) -> bool:
    """Return `value`, which must be a compile-time bool because it becomes a template argument."""
    if type(value) is not bool:
        reject_argument(call, name, value, "True, False")
    return value


def read_extent(
    call: str,
    args: Args,
    kwargs: Parameters,
    params_type: type[Params] | None,
    uses_mask_register: bool = False,
) -> int | Repeats:
    """Return the count or repeats that the arguments after the operands specify.

    With no `params_type`, the strides are separate arguments. With `uses_mask_register`,
    `is_set_mask=False` makes the count form use the mask register.
    """
    if len(args) == 1 and not kwargs:  # the count form, which most calls use
        return args[0] if type(args[0]) is int else require_int(call, "count", args[0])
    if len(args) == 3 and params_type and not kwargs:
        return read_repeats(call, args[0], args[1], args[2], params_type)
    arguments = bind_overload(call, args, kwargs, _COUNT, _REPEAT if params_type else _FILL)
    is_set_mask = require_bool(call, "is_set_mask", arguments["is_set_mask"])
    if "count" in arguments:
        count = require_int(call, "count", arguments["count"])
        return ops.ONE_REPEAT if uses_mask_register and not is_set_mask else count
    mask, repeats = arguments["mask"], arguments["repeat_times"]
    if params_type:
        return read_repeats(
            call, mask, repeats, arguments["repeat_params"], params_type, is_set_mask
        )
    strides = tuple(
        read_byte_field(call, name, arguments[name]) for name in ops.DUPLICATE.stride_limits
    )
    repeats = read_byte_field(call, "repeat_times", repeats)
    return Repeats(read_mask(call, mask, is_set_mask), repeats, strides)


def read_repeats(
    call: str,
    mask: object,
    repeats: object,
    params: object,
    params_type: type[Params],
    is_set_mask: bool = True,
) -> Repeats:
    count = read_byte_field(call, "repeat_times", repeats)
    return Repeats(
        read_mask(call, mask, is_set_mask),
        count,
        read_integer_fields(call, "repeat_params", params, params_type),
    )


def set_function_name(instruction: Named, name: str) -> Named:
    instruction.__name__ = instruction.__qualname__ = name
    return instruction


def reject_operands(
    site: SourceLocation,
    keywords: tuple[str, ...],
    operands: tuple[object, ...],
    scalar: object = None,
) -> NoReturn:
    """Stop the launch at the first of `operands` that is not a LocalTensor.

    `keywords` names the operands. `scalar` is the call's scalar operand, if it has one.
    """
    position, operand = next(
        entry for entry in enumerate(operands) if type(entry[1]) is not LocalTensor
    )
    name = keywords[position]
    if isinstance(operand, GlobalTensor | GlobalAddress):
        get_current_core().raise_finding(
            OPERAND_IN_GM, site, call=site.call, name=site.get_argument_name(position, name)
        )
    if position == 0 or not isinstance(operand, NUMBER_TYPES):
        reject_argument(site.call, name, operand, "asc.LocalTensor")
    is_swapped = type(scalar) is LocalTensor and len(operands) == 2
    texts, rest = _quote_arguments(site, (*keywords, "scalar") if is_swapped else keywords)
    if is_swapped and site.call != "compare_scalar":
        repair = _format_call(site.call, texts[0], texts[2], texts[1], *rest)
    else:
        repair = _rewrite_for_scalar(site.call, operands, texts, rest)
    is_count_form = len(rest) == 1 + _ARGUMENTS_BEFORE_COUNT.get(site.call, 0)
    count = rest[-1].removeprefix("count=") if is_count_form else "count"
    template = _USE_SCALAR_VARIANT if repair else SCALAR_FOR_TENSOR
    value = texts[position]
    get_current_core().raise_finding(
        template, site, call=site.call, name=name, value=value, count=count, repair=repair
    )


def reject_tensor_as_scalar(site: SourceLocation, keywords: tuple[str, ...]) -> NoReturn:
    """Stop the launch, because the scalar after the tensors named by `keywords` is a tensor."""
    scalar_keyword = "src1_scalar" if site.call == "compare_scalar" else "scalar"
    texts, rest = _quote_arguments(site, (*keywords, scalar_keyword))
    match ast.parse(texts[-1], mode="eval").body:
        case ast.Subscript(tensor, index) if not isinstance(index, ast.Slice):
            element = f"{ast.unparse(tensor)}.get_value({ast.unparse(index)})"
        case _:
            element = f"{texts[-1]}.get_value(0)"
    repair = ""
    if site.call in _TENSOR_VARIANTS:
        repair = _format_call(
            _TENSOR_VARIANTS[site.call],
            *texts,
            *_replace_strides(rest, "Binary", (0, 1, 1, 2, 3, 3)),
        )
    template = _USE_TENSOR_VARIANT if repair else TENSOR_FOR_SCALAR
    get_current_core().raise_finding(
        template, site, call=site.call, value=texts[-1], element=element, repair=repair
    )


def _rewrite_for_scalar(
    call: str, operands: tuple[object, ...], texts: list[str], rest: list[str]
) -> str:
    """Return code for a binary `call` with one scalar source, or "" if it needs a temporary."""
    if len(operands) != 3 or not any(type(source) is LocalTensor for source in operands[1:]):
        return ""
    is_first = type(operands[1]) is not LocalTensor
    dst, (tensor, scalar) = texts[0], texts[:0:-1] if is_first else texts[1:]
    rest = _replace_strides(rest, "Unary", (0, 2, 3, 5) if is_first else (0, 1, 3, 4))
    if call in _SCALAR_VARIANTS and not (call == "compare" and is_first):
        return _format_call(_SCALAR_VARIANTS[call], dst, tensor, scalar, *rest)
    if call == "sub" and is_first:
        negation = _format_call("muls", dst, tensor, "-1", *rest)
        return f"{negation}; {_format_call('adds', dst, dst, scalar, *rest)}"
    if call == "sub":
        return _format_call(
            "adds", dst, tensor, f"{_widen_operand(scalar, operands[2])} * -1", *rest
        )
    if call == "div" and not is_first:
        divisor = _widen_operand(scalar, operands[2], to_float=True)
        return _format_call("muls", dst, tensor, f"1.0 / {divisor}", *rest)
    return ""


def _widen_operand(text: str, value: object, *, to_float: bool = False) -> str:
    """Return `text` as an operand of scalar arithmetic, which pyasc lacks for float16."""
    operand = format_operand(ast.parse(text, mode="eval").body)
    if isinstance(value, Scalar) and value.dtype is not float32:
        return f"{operand}.cast(asc.float32)" if to_float or value.dtype.is_float() else operand
    return operand


def _quote_arguments(
    site: SourceLocation, keywords: tuple[str, ...]
) -> tuple[list[str], list[str]]:
    """Return the source text of the arguments named by `keywords`, and of those after them."""
    call = find_expression(site, ast.Call)
    if call is None or any(isinstance(argument, ast.Starred) for argument in call.args):
        return list(keywords), ["count"]
    positional = [ast.unparse(argument) for argument in call.args]
    by_keyword = {keyword.arg: ast.unparse(keyword.value) for keyword in call.keywords}
    texts = positional[: len(keywords)]
    texts += [by_keyword.pop(keyword, keyword) for keyword in keywords[len(texts) :]]
    return texts, positional[len(keywords) :] + [f"{k}={v}" for k, v in by_keyword.items()]


def _replace_strides(rest: list[str], arity: str, field_indices: tuple[int, ...]) -> list[str]:
    """Replace the stride struct in `rest` by one of `arity`, keeping the `field_indices`."""
    if len(rest) < 3:
        return rest
    index = next((i for i, text in enumerate(rest) if text.startswith("repeat_params=")), None)
    if index is None:
        index = max(i for i, text in enumerate(rest) if not text.startswith("is_set_mask="))
    struct = rest[index].removeprefix("repeat_params=")
    if re.match(r"\w+=", struct):  # another keyword: this call has no stride struct
        return rest
    match ast.parse(struct, mode="eval").body:
        case ast.Call(args=[], keywords=[]):
            fields = ""
        case ast.Call(args=old_fields) if len(old_fields) > max(field_indices):
            fields = ", ".join(
                ast.unparse(old_fields[field_index]) for field_index in field_indices
            )
        case _:
            fields = "..."
    replacement = f"{rest[index].removesuffix(struct)}asc.{arity}RepeatParams({fields})"
    return [*rest[:index], replacement, *rest[index + 1 :]]


def _format_call(name: str, *arguments: str) -> str:
    return f"asc.{name}({', '.join(arguments)})"
