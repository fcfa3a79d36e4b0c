"""Operand validation and scratch allocation, shared by all library routines.

Scratch is the caller's uint8 tensor or, by default, the free UB above the last buffer. A routine
splits its work into chunks that fit, so less scratch means more instructions.
"""

from types import TracebackType
from typing import NoReturn, Self

import numpy as np

from npu_lab.isa import scalar_unit, sync
from npu_lab.isa.composite import NO_ARGUMENT, CompositeEmitter, OperandSlice
from npu_lab.isa.core import FULL_MASK, Core, Element, Opcode
from npu_lab.isa.enums import HardEvent, RoundMode
from npu_lab.isa.launch import fail_mixed_dtypes, require_dtype
from npu_lab.isa.operands import Repeats
from npu_lab.isa.pipe import Pipe, map_buffers
from npu_lab.isa.tensors import BufferAllocation, UbTensor
from npu_lab.isa.vector import casts
from npu_lab.machine.constants import BLOCK_BYTES, round_up
from npu_lab.machine.dtypes import INT32_MAX, DataType, uint8
from npu_lab.machine.findings import FindingTemplate, Term
from npu_lab.machine.memory import Buffer, Span
from npu_lab.machine.source_location import SourceLocation
from npu_lab.machine.trace import Access
from npu_lab.text.i18n import N_

Op = Opcode[int | Repeats]
FREE_UB = "free UB"  # the buffer name of automatically allocated scratch

SCRATCH_TOO_SMALL = FindingTemplate(
    "out-of-bounds",
    N_("{call} needs {minimum:,} bytes of scratch, and `{name}` has {available:,}"),
    (),
    N_(
        "The routine keeps its intermediate results there. On a board it overwrites the next "
        "buffer, or never finishes."
    ),
    N_(
        "give it at least {minimum:,} bytes, or plan the tiling for the size that it really gets. "
        "More than {maximum:,} gains nothing."
    ),
)
NO_FREE_UB = FindingTemplate(
    "ub-overflow",
    N_("{call} needs {minimum:,} bytes of scratch, and the buffers leave {available:,} free"),
    (),
    N_("Given no scratch tensor, the routine takes the UB that lies above the last buffer."),
    N_("make the tiles smaller, until at least {minimum:,} bytes stay free."),
)
UNALIGNED_SHAPE = FindingTemplate(
    "bad-parameter",
    N_("`{name}` of {call} is {value:,}, which is no multiple of {step}"),
    (),
    N_("The routine works on whole blocks of 32 bytes, so each row must start on one."),
    N_("pad it to {padded:,}. If the routine takes the real length too, pass that as it is."),
)


class Routine(CompositeEmitter):
    """One call of a high-level API. It starts and ends in normal mode, with a full mask."""

    def __init__(self, core: Core, site: SourceLocation, api: str) -> None:
        super().__init__(core, site, api)
        self.operands: list[Access] = []
        self.clobbered_spans: tuple[Span, ...] = ()

    def __enter__(self) -> Self:
        self.core.set_counter_mode(None)
        return self

    def __exit__(self, error_type: object, error: object, traceback: TracebackType | None) -> None:
        if error_type is None:
            self.order_instructions()  # the next routine may reuse the same free UB
            self.core.mask = FULL_MASK
            if self.clobbered_spans:
                sync.issue_bookkeeping(self.core, self.site, "flag", self.clobbered_spans)

    def emit_instruction(
        self,
        op: Op,
        *operands: OperandSlice,
        extent: int | Repeats,
        scalar: float | Element | None = None,
    ) -> None:
        """Issue `op` on `extent`. `scalar` is converted to the dtype of the last operand."""
        if scalar is not None:
            scalar = np.asarray(scalar).astype(operands[-1].dtype.numpy)
        self.issue_instruction(op, operands, extent, scalar)

    def emit_cast(
        self,
        dst: OperandSlice,
        src: OperandSlice,
        extent: int | Repeats,
        mode: RoundMode = RoundMode.CAST_NONE,
    ) -> None:
        op = casts.get_cast_opcode(src.dtype, dst.dtype, mode)
        assert op, "the library asks only for casts that the chip has"
        self.issue_instruction(op, (dst, src), extent)

    def read_scalars(self, operand: OperandSlice, count: int) -> list[Element]:
        """Read the first `count` elements on the scalar unit, while the vector unit waits."""
        self._synchronize_pipes(HardEvent.V_S)
        values = [
            self.issue_instruction(scalar_unit.GET_FROM_UB, (operand,), index)
            for index in range(count)
        ]
        self._synchronize_pipes(HardEvent.S_V)
        return [np.reshape(np.asarray(value), (-1, 1, 1)) for value in values]

    def _synchronize_pipes(self, event: HardEvent) -> None:
        event_id = sync.fetch_event_id(self.core, self.site, event)
        sync.set_flag(self.core, self.site, event, event_id)
        sync.wait_flag(self.core, self.site, event, event_id)

    def require_dtypes(self, operands: tuple[OperandSlice, ...], *allowed: DataType) -> None:
        """Raise KernelError unless all `operands` have the same dtype, and it is in `allowed`."""
        first = operands[0]
        for other in operands[1:]:
            if other.dtype is not first.dtype:
                a, b = (
                    self.site.get_argument_name(*operand.argument) for operand in (first, other)
                )
                fail_mixed_dtypes(self.core, self.site, a, first.dtype, b, other.dtype)
        require_dtype(self.core, self.site, first.dtype, *allowed)

    def require_range(
        self, name: str, value: int, maximum: int = INT32_MAX, minimum: int = 1
    ) -> int:
        """Return `value`, or raise KernelError unless `minimum` <= `value` <= `maximum`."""
        if not minimum <= value <= maximum:
            self._raise_out_of_range(name, value, minimum, maximum)
        return value

    def _raise_out_of_range(self, name: str, value: int, minimum: int, maximum: int) -> NoReturn:
        message_arguments = {"value": value, "minimum": minimum, "maximum": maximum}
        self.core.raise_finding(
            PARAMETER_OUT_OF_RANGE,
            self.site,
            call=self.site.call,
            name=Term(name),
            **message_arguments,
        )

    def require_multiple(self, name: str, value: int, step: int) -> int:
        if self.require_range(name, value) % step:
            message_arguments = {"value": value, "step": step, "padded": round_up(value, step)}
            self.core.raise_finding(
                UNALIGNED_SHAPE,
                self.site,
                call=self.site.call,
                name=Term(name),
                **message_arguments,
            )
        return value

    def register_operand(self, operand: OperandSlice, count: int) -> Access:
        """Check the first `count` elements of `operand`, which scratch must not overlap."""
        access = self.check_operand(operand, count)
        if access.spans[0][1] > operand.stop:
            # Extend the view, so that each instruction does not report the overrun again.
            operand.stop = access.spans[0][1]
        self.operands.append(access)
        return access

    def allocate_scratch(
        self, provided: OperandSlice | None, minimum: int, maximum: int
    ) -> OperandSlice:
        """Return `minimum` to `maximum` bytes of scratch. Call `register_operand` first."""
        maximum = round_up(max(minimum, maximum))
        tmp = provided or self._allocate_free_ub(minimum, maximum)
        require_dtype(self.core, self.site, tmp.dtype, uint8)
        if tmp.size < minimum:
            message_arguments = {"minimum": minimum, "maximum": maximum, "available": tmp.size}
            name = self.site.get_argument_name(*tmp.argument)
            self.core.raise_finding(
                SCRATCH_TOO_SMALL, self.site, call=self.site.call, name=name, **message_arguments
            )
        tmp = tmp.view_as(uint8)
        tmp.stop = min(tmp.stop, tmp.start + maximum)
        used = self.check_operand(tmp, tmp.size)
        self.require_disjoint(used, *self.operands)
        self.clobbered_spans = () if self.has_overlap else used.spans
        return tmp

    def _allocate_free_ub(self, minimum: int, maximum: int) -> OperandSlice:
        core, site = self.core, self.site
        static_stops = [buffer.stop for buffer in core.trace.buffers if buffer.is_static]
        start = round_up(
            max([core.pipe.used_bytes["UB"] if isinstance(core.pipe, Pipe) else 0, *static_stops])
        )
        # The top of UB is reserved for library routines, so it is used if the rest is too small.
        chip = core.launch.trace.device.chip
        top = chip.safe_ub_bytes if start + minimum <= chip.safe_ub_bytes else chip.ub_bytes
        available_bytes = max(0, top - start)
        if available_bytes < minimum:
            core.raise_finding(
                NO_FREE_UB, site, call=site.call, minimum=minimum, available=available_bytes
            )
        size = min(maximum, available_bytes // BLOCK_BYTES * BLOCK_BYTES)
        [buffer] = map_buffers(core, [Buffer(site, FREE_UB, "UB", start, size, "VECCALC")])
        return OperandSlice.from_tensor(
            UbTensor.from_allocation(BufferAllocation(buffer), uint8), NO_ARGUMENT, FREE_UB
        )


PARAMETER_OUT_OF_RANGE = FindingTemplate(
    "bad-parameter",
    N_("`{name}` of {call} is {value:,}, outside {minimum} to {maximum:,}"),
    (),
    N_("The routine takes its shape on trust. A board computes something else, with no error."),
    N_("check the shape, and that the tiling was filled in for it."),
)
