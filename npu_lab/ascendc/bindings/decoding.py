"""Handlers that are derived from an opcode, or from the signature of an `isa` function.

A header sends a flat list of tensors and numbers, in the order of the function's parameters.
"""

import inspect
from collections.abc import Callable, Iterator, Mapping
from enum import IntEnum
from typing import Any, cast, get_type_hints

import numpy as np

from npu_lab.ascendc.block import DTYPES, Block, Handler
from npu_lab.isa.composite import OperandSlice
from npu_lab.isa.core import Element, Opcode
from npu_lab.isa.operands import Repeats
from npu_lab.isa.tensors import UbTensor
from npu_lab.machine.dtypes import DataType
from npu_lab.machine.source_location import SourceLocation

WireValue = Any  # a tensor, a number, a string or a pair of mask words, as wire.py read it
Decoder = Callable[[Block, Iterator[WireValue]], object]


def decode_extent(values: tuple[WireValue, ...]) -> int | Repeats:
    """Decode a count, or else the mask, isSetMask, the repeat count and the strides."""
    if len(values) == 1:
        return values[0]
    return Repeats(values[0] if values[1] else None, values[2], values[3:])


def label_operand(tensor: UbTensor | int, position: int, name: str) -> OperandSlice | None:
    """Label a routine's operand for findings. The header sends 0 for one that was omitted."""
    return (
        OperandSlice.from_tensor(tensor, position, name) if isinstance(tensor, UbTensor) else None
    )


def bind_opcode(opcode: Opcode[WireValue], *, has_scalar: bool = False) -> Handler:
    """Return the handler of a regular instruction: its tensors, any scalar, and the extent."""
    operand_count = len(opcode.operands)  # Most calls have the count form, which needs no decoding.

    def handle_tensors(block: Block, site: SourceLocation, *values: WireValue) -> None:
        extent = (
            values[-1]
            if len(values) == operand_count + 1
            else decode_extent(values[operand_count:])
        )
        block.core.issue_instruction(site, opcode, values[:operand_count], extent)

    def handle_scalar(block: Block, site: SourceLocation, *values: WireValue) -> None:
        scalar = values[operand_count - 1].dtype.numpy.type(values[operand_count])
        extent = (
            values[-1]
            if len(values) == operand_count + 2
            else decode_extent(values[operand_count + 1 :])
        )
        block.core.issue_instruction(site, opcode, values[:operand_count], extent, scalar)

    return handle_scalar if has_scalar else handle_tensors


def bind_variants(
    opcodes: Mapping[WireValue, Opcode[WireValue]], *, has_scalar: bool = False
) -> Handler:
    """As `bind_opcode`, where a first value, an enum member or a bool, selects the opcode."""
    handlers = {key: bind_opcode(opcode, has_scalar=has_scalar) for key, opcode in opcodes.items()}
    key_type = type(next(iter(opcodes)))

    def handle_call(block: Block, site: SourceLocation, key: int, *values: WireValue) -> None:
        handler = handlers.get(key) or handlers[block.decode_enum(key_type, key)]
        handler(block, site, *values)

    return handle_call


def bind_function(function: Callable[..., object], **constants: object) -> Handler:
    """Return a handler that calls `function(core, site, ...)`, with `constants` as keywords.

    Each parameter is decoded by its annotation. `site` is passed only if `function` takes it.
    """
    parameters = inspect.signature(function).parameters
    takes_site = "site" in parameters
    names = [name for name in parameters if name not in ("core", "site", *constants)]
    decoders = [
        _create_decoder(parameters[name].annotation, position, name)
        for position, name in enumerate(names)
    ]
    # The leading tensors and numbers need no decoding.
    undecoded_count = next(
        (i for i, decoder in enumerate(decoders) if decoder is not _take_value), len(names)
    )
    decoders = decoders[undecoded_count:]

    def handle_call(block: Block, site: SourceLocation, *values: WireValue) -> int | None:
        remaining = iter(values[undecoded_count:])
        arguments = (*values[:undecoded_count], *[decode(block, remaining) for decode in decoders])
        if takes_site:
            return cast(int | None, function(block.core, site, *arguments, **constants))
        return cast(int | None, function(block.core, *arguments, **constants))

    return handle_call


def _take_value(_block: Block, values: Iterator[WireValue]) -> object:
    return next(values)


def _create_decoder(annotation: object, position: int, name: str) -> Decoder:
    """Return the decoder of the parameter `name`, which is argument `position` of the C++ call."""
    if annotation == int | Repeats:
        return lambda block, values: decode_extent(tuple(values))
    if annotation is bool:
        return lambda block, values: bool(next(values))
    if annotation is DataType:
        return lambda block, values: DTYPES[next(values)]
    if annotation == Element:
        return lambda block, values: np.float32(next(values))
    if annotation in (OperandSlice, OperandSlice | None):
        return lambda block, values: label_operand(next(values), position, name)
    if isinstance(annotation, type) and issubclass(annotation, IntEnum):
        return lambda block, values: block.decode_enum(annotation, next(values))
    if isinstance(annotation, type) and issubclass(annotation, tuple):  # a struct's NamedTuple
        fields = [
            _create_decoder(field_type, position + index, field_name)
            for index, (field_name, field_type) in enumerate(get_type_hints(annotation).items())
        ]
        struct: Callable[..., object] = annotation
        return lambda block, values: struct(*[decode(block, values) for decode in fields])
    return _take_value
