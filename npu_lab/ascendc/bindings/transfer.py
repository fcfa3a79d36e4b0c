"""Copies, and the registers that change them: ascendc/copy.h."""

from functools import partial

import numpy as np

from npu_lab.ascendc.bindings.decoding import bind_function
from npu_lab.ascendc.block import Block, Handler
from npu_lab.isa import registers
from npu_lab.isa.copies import DATA_COPY, DATA_COPY_PAD, Bursts, Padding
from npu_lab.isa.tensors import Tensor
from npu_lab.machine.source_location import SourceLocation


def _issue_data_copy(
    block: Block, site: SourceLocation, dst: Tensor, src: Tensor, *fields: int
) -> None:
    form = fields[0] if len(fields) == 1 else Bursts(fields[0], fields[1], fields[2], fields[3])
    block.core.issue_instruction(site, DATA_COPY, (dst, src), form)


def _issue_data_copy_pad(
    block: Block, site: SourceLocation, dst: Tensor, src: Tensor, *fields: int, is_extended: bool
) -> None:
    count, length, src_gap, dst_gap, *pad = fields
    padding = Padding(bool(pad[0]), *pad[1:]) if pad else Padding()
    form = Bursts(count, length, src_gap, dst_gap, is_extended, padding)
    block.core.issue_instruction(site, DATA_COPY_PAD, (dst, src), form)


HANDLERS: dict[str, Handler] = {
    "DataCopy": _issue_data_copy,
    "DataCopyPad": partial(_issue_data_copy_pad, is_extended=False),
    "DataCopyPad.ext": partial(_issue_data_copy_pad, is_extended=True),
    "SetPadValue": bind_function(registers.set_pad_value),
    "SetAtomicAdd": bind_function(registers.set_atomic, operation=np.add),
    "SetAtomicMax": bind_function(registers.set_atomic, operation=np.maximum),
    "SetAtomicMin": bind_function(registers.set_atomic, operation=np.minimum),
    "SetAtomicNone": bind_function(registers.set_atomic_none),
}
