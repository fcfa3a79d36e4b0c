"""The scalar unit's instructions: one element of a tensor, its address and tag, and printing.

An access in UB needs no alignment. In GM it goes through the core's scalar cache, which copies
bypass. As on a board, printed text appears after the launch.
"""

import re
from collections.abc import Callable, Iterable
from functools import partial

import numpy as np

from npu_lab.isa.core import (
    Core,
    DecodeContext,
    DecodedInstruction,
    Element,
    GmAccess,
    Opcode,
    Value,
)
from npu_lab.isa.launch import check_range
from npu_lab.isa.operands import check_access, view_local_rows
from npu_lab.isa.sync import issue_bookkeeping
from npu_lab.isa.tensors import GmTensor, Tensor, UbTensor
from npu_lab.machine.dtypes import INT32_MAX, DataType
from npu_lab.machine.findings import FindingTemplate
from npu_lab.machine.memory import Address, GmArray
from npu_lab.machine.source_location import RECEIVER, SourceLocation
from npu_lab.machine.trace import Action, CacheWriteback, Record, S
from npu_lab.text.i18n import N_

UNMAPPED_ADDRESS = FindingTemplate(
    "out-of-bounds",
    N_("{call} is given the address {address:,}, which is in no tensor"),
    (),
    N_(
        "Each address must come from a tensor's {say.get_phy_addr}(). The call overwrites the "
        "first four entries of a tensor of addresses, so such a tensor serves only once."
    ),
    N_("fill in all 16 addresses before each call, or pass two lists of 16 tensors."),
)

_CONVERSION = re.compile(r"%([-+ #0]*\d{0,3}(?:\.\d{0,3})?)(hh?|ll?|z)?([diuxXofFeEgGcsp%])")

FORMAT_MISMATCH = FindingTemplate(
    "bad-parameter",
    N_("the format of printf does not fit its values"),
    (),
    N_("A board prints a meaningless number in that place."),
    N_("give it one value for each conversion: %d for an integer, %f for a float, %s for text."),
    is_warning=True,
)


def get_value(core: Core, site: SourceLocation, tensor: Tensor, index: int) -> Value:
    if isinstance(tensor, GmTensor):
        return core.issue_instruction(site, _GET_FROM_GM, (_slice_from_index(tensor, index),), 0)
    return core.issue_instruction(site, GET_FROM_UB, (tensor,), index)


def set_value(core: Core, site: SourceLocation, tensor: Tensor, index: int, value: Element) -> None:
    if isinstance(tensor, GmTensor):
        core.issue_instruction(site, _SET_IN_GM, (_slice_from_index(tensor, index),), 0, value)
    else:
        core.issue_instruction(site, _SET_IN_UB, (tensor,), index, value)


def clean_cache(core: Core, site: SourceLocation, tensor: Tensor | None = None) -> None:
    """Write back and invalidate the cache line at the start of `tensor`, or all lines if None."""
    step = len(core.records)
    if tensor is None:
        core.trace.writebacks.append(CacheWriteback(step, None, 0))
    elif isinstance(tensor, GmTensor):
        core.trace.writebacks.append(
            CacheWriteback(step, tensor.array, core.get_single_address(tensor.start))
        )
    issue_bookkeeping(core, site, "scalar")


def get_user_tag(core: Core, tensor: UbTensor) -> int:
    return core.user_tags.get(tensor.allocation.buffer, 0)


def set_user_tag(core: Core, tensor: UbTensor, tag: int) -> None:
    """Store `tag` with the buffer, where it remains after a free and the next allocation."""
    core.user_tags[tensor.allocation.buffer] = tag


def take_address(core: Core, tensor: UbTensor) -> int:
    """Return the UB address of `tensor`, and record its buffer for `find_tensor`."""
    core.addressed_buffers.pop(tensor.allocation.buffer, None)
    core.addressed_buffers[tensor.allocation.buffer] = UbTensor.from_allocation(
        tensor.allocation, tensor.dtype
    )
    return tensor.start


def find_tensor(
    core: Core, site: SourceLocation, address: int, dtype: DataType | None = None
) -> UbTensor:
    """Return the view from `address` on, in the last buffer there that `take_address` recorded.

    `dtype` defaults to that of the tensor whose address was taken.
    """
    for buffer in reversed(core.addressed_buffers.values()):
        if buffer.start <= address < buffer.stop:
            return UbTensor.from_range(
                buffer.allocation, dtype or buffer.dtype, address, buffer.stop, buffer.start
            )
    core.raise_finding(UNMAPPED_ADDRESS, site, call=site.call, address=address)


def _slice_from_index(tensor: GmTensor, index: int) -> GmTensor:
    """Return the view from `index` on. GM addresses are not in the decode cache's key."""
    return GmTensor.from_array(tensor.array, tensor.dtype, tensor.start + index * tensor.dtype.size)


def _decode_in_ub(context: DecodeContext[int], is_write: bool) -> DecodedInstruction:
    tensor = context.get_local_tensor(0)
    start = tensor.start + context.form * tensor.dtype.size
    span = range(start, start + tensor.dtype.size)
    access = check_access(context.core, context.site, RECEIVER, tensor, span, align=1)
    element = view_local_rows(context.core, access.dtype, start, (1, 1), 0)
    if is_write:
        record = Record(context.site, Action.SCALAR_LOCAL, S, "scalar", writes=(access,))
        return DecodedInstruction(record, partial(np.copyto, element))
    record = Record(context.site, Action.SCALAR_LOCAL, S, "scalar", reads=(access,))
    return DecodedInstruction(record, element.item if element.size == 1 else element.flatten)


def _decode_in_gm(context: DecodeContext[int], is_write: bool) -> DecodedInstruction:
    dtype = context.tensors[0].dtype

    def read_element(array: GmArray, start: Address, _scalar: None) -> Value:
        element = array.load_bursts(start, 1, dtype.size, dtype.size).view(dtype.numpy)
        return element.item() if element.size == 1 else element.flatten()

    def write_element(array: GmArray, start: Address, value: Element) -> None:
        array.store_bursts(start, np.reshape(value, (-1, 1, 1)).view(np.uint8), dtype.size)

    record = Record(context.site, Action.SCALAR_GM, S, "scalar")
    gm_access = GmAccess(0, dtype.size, 1, dtype.size, is_write)
    return DecodedInstruction(record, write_element if is_write else read_element, gm=gm_access)


GET_FROM_UB: Opcode[int] = Opcode("get_value", partial(_decode_in_ub, is_write=False), ("tensor",))
_SET_IN_UB: Opcode[int] = Opcode("set_value", partial(_decode_in_ub, is_write=True), ("tensor",))
_GET_FROM_GM: Opcode[int] = Opcode("get_value", partial(_decode_in_gm, is_write=False), ("tensor",))
_SET_IN_GM: Opcode[int] = Opcode("set_value", partial(_decode_in_gm, is_write=True), ("tensor",))


def printf(core: Core, site: SourceLocation, pattern: str, values: Iterable[object]) -> int:
    """Print `values` by the C format `pattern`, and return the length of the text.

    Each value keeps its own type, so %d suits any integer and %f any float.
    """
    remaining, has_mismatch = iter(values), False

    def format_conversion(conversion: re.Match[str]) -> str:
        nonlocal has_mismatch
        flags, length, letter = conversion.groups("")
        if letter == "%":
            return "%"
        value = next(remaining, None)
        if not isinstance(value, str if letter == "s" else float if letter in "fFeEgG" else int):
            has_mismatch = True
            return "?" if value is None else str(value)
        if isinstance(value, int) and value < 0 and letter in "uxXo":
            value %= 2**32 if value >= -(2**31) and "l" not in length else 2**64
        if isinstance(value, int) and letter == "c":
            value %= 256
        return ("%#x" if letter == "p" else f"%{flags}{letter}") % value

    text = _CONVERSION.sub(format_conversion, pattern)
    if has_mismatch or next(remaining, None) is not None:
        core.report_finding(FORMAT_MISMATCH, site)
    _append_output(core, site, lambda: text)
    return len(text)


def dump_tensor(core: Core, site: SourceLocation, tensor: Tensor, label: int, count: int) -> None:
    """Print the first `count` elements of `tensor`, or all of them if it is shorter."""
    if isinstance(tensor, UbTensor):
        position, memory, stop = "UB", core.launch.ub[0], tensor.stop
    else:
        position, memory, stop = "GM", tensor.array.data, tensor.array.size_bytes
    start, dtype = core.get_single_address(tensor.start), tensor.dtype
    capacity = max(0, stop - start) // dtype.size if start >= 0 else 0
    count = min(check_range(core, site, "dump_size", count, INT32_MAX), capacity)
    values = memory[start : start + count * dtype.size].view(dtype.numpy)
    heading = f"DumpTensor: desc={label}, block={core.block}, {dtype} in {position}"
    _append_output(core, site, lambda: f"{heading}\n[{', '.join(map(str, values))}]\n")


def _append_output(core: Core, site: SourceLocation, get_text: Callable[[], str]) -> None:
    issue_bookkeeping(core, site, "scalar")
    launch, printed = core.launch, core.launch.trace.printed
    if launch.remaining_characters > 0:
        printed.append(get_text())
        launch.remaining_characters -= len(printed[-1])
        if launch.remaining_characters <= 0:
            printed.append("\n...\n")
