"""Composite calls: routines of the vendor's library that issue several instructions.

Each instruction keeps the caller's source location and operand names, and its trace record names
the routine.
"""

from collections.abc import Hashable
from dataclasses import replace
from functools import lru_cache
from typing import cast

from npu_lab.isa.core import Core, Element, Form, Opcode, Value
from npu_lab.isa.enums import PipeID
from npu_lab.isa.operands import check_access
from npu_lab.isa.overlap import is_overlapping
from npu_lab.isa.sync import pipe_barrier
from npu_lab.isa.tensors import UbTensor
from npu_lab.machine.constants import BLOCK_BYTES
from npu_lab.machine.dtypes import DataType
from npu_lab.machine.findings import FindingTemplate
from npu_lab.machine.source_location import Argument, SourceLocation
from npu_lab.machine.trace import Access
from npu_lab.text.i18n import N_

NO_ARGUMENT = 99  # the argument index of a tensor that the caller does not pass directly

OPERANDS_OVERLAP = FindingTemplate(
    "overlap",
    N_("two operands of {call} overlap"),
    (N_("writes {first} while it needs {second}"),),
    N_(
        "It is a routine of several instructions, and a later one needs what an earlier one has "
        "overwritten by then. A board gives wrong numbers, with no error."
    ),
    N_("give each of the two a buffer of its own."),
)


class OperandSlice(UbTensor):
    """A view of a routine's operand that records which call argument it came from."""

    __slots__ = ("argument",)
    argument: Argument

    @classmethod
    def from_tensor(cls, tensor: UbTensor, position: int, keyword: str) -> "OperandSlice":
        operand = cls.from_range(
            tensor.allocation, tensor.dtype, tensor.start, tensor.stop, tensor.origin
        )
        operand.argument = position, keyword
        return operand

    def __getitem__(self, elements: slice) -> "OperandSlice":
        """Return the view from element `elements.start` on, like `tensor[n:]` in a kernel."""
        return self.view_as(self.dtype, elements.start * self.dtype.size)

    def view_as(self, dtype: DataType, offset_bytes: int = 0) -> "OperandSlice":
        operand = self.from_range(
            self.allocation, dtype, self.start + offset_bytes, self.stop, self.origin
        )
        operand.argument = self.argument
        return operand

    @property
    def size(self) -> int:
        return max(0, self.stop - self.start) // self.dtype.size


class CompositeEmitter:
    """Issues the instructions of one composite call. `api` is the routine's Ascend C name."""

    def __init__(self, core: Core, site: SourceLocation, api: str) -> None:
        self.core, self.site, self.api = core, site, api
        self.has_issued = self.has_overlap = False

    def issue_instruction(
        self,
        op: Opcode[Form],
        operands: tuple[OperandSlice, ...],
        form: Form,
        scalar: Element | None = None,
    ) -> Value:
        self.order_instructions()
        self.has_issued = True
        step = _create_step_opcode(op, self.api, tuple([operand.argument for operand in operands]))
        return self.core.issue_instruction(
            self.site, cast(Opcode[Form], step), operands, form, scalar
        )

    def order_instructions(self) -> None:
        """Order consecutive instructions, as the library does even without `auto_sync`."""
        if self.has_issued and not self.core.launch.trace.auto_sync:
            pipe_barrier(self.core, self.site, PipeID.PIPE_V)

    def check_operand(self, operand: OperandSlice, count: int) -> Access:
        """Check and return the access to the first `count` elements of `operand`."""
        span = range(operand.start, operand.start + count * operand.dtype.size)
        return check_access(self.core, self.site, operand.argument, operand, span, BLOCK_BYTES)

    def require_disjoint(self, written: Access, *others: Access) -> None:
        for other in others:
            if is_overlapping(written, other):
                site, self.has_overlap = self.site, True
                first, second = (
                    access.format_range(site, *access.spans[0]) for access in (written, other)
                )
                self.core.report_finding(
                    OPERANDS_OVERLAP, site, call=site.call, first=first, second=second
                )


@lru_cache(maxsize=4096)
def _create_step_opcode(
    op: Opcode[Hashable], api: str, arguments: tuple[Argument, ...]
) -> Opcode[Hashable]:
    return replace(op, api=api, arguments=arguments)
