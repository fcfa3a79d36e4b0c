"""One core. Every instruction passes through `Core.issue_instruction`.

Each instruction executes immediately, in program order, and appends a record to the trace. The
first time that a call site runs with a set of operands, its opcode validates and decodes it into a
`DecodedInstruction`: a trace record and a function that moves the bytes. Later iterations and other
cores reuse it from the decode cache, so nothing is validated twice.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from functools import cache
from typing import Generic, NamedTuple, NoReturn, TypeVar, cast

import numpy as np

from npu_lab.isa.enums import CacheRwMode
from npu_lab.isa.launch import (
    MIXED_DTYPES,
    DataRequired,
    FindingReporter,
    Launch,
    fail_mixed_dtypes,
    require_dtype,
)
from npu_lab.isa.tensors import GmTensor, Tensor, UbTensor
from npu_lab.machine.dtypes import DataType
from npu_lab.machine.findings import Finding, FindingTemplate, Term
from npu_lab.machine.memory import Address, Buffer, Combine, GmArray
from npu_lab.machine.source_location import RECEIVER, Argument, SourceLocation
from npu_lab.machine.trace import (
    FLAG_COUNT,
    Action,
    CoreTrace,
    Flow,
    Record,
    S,
    Transfer,
    encode_flag,
)
from npu_lab.text.i18n import N_

FULL_MASK = 2**128 - 1
MAX_DECODE_CACHE_ENTRIES = 200_000  # bounds the memory use of a kernel that never repeats a call

Form = TypeVar("Form", bound=Hashable)  # an instruction's integer parameters, such as its count
Element = np.generic | np.ndarray  # a scalar operand in its tensor's dtype, or one per core
Value = float | np.ndarray | None  # what an instruction returns to the scalar unit
Effect = Callable[..., Value]
# An execution hook. It receives each step with its effect, and decides whether and how to run it.
ExecutionHook = Callable[[int, Record, Effect, tuple[object, ...]], Value]


@dataclass(frozen=True, eq=False)
class Opcode(Generic[Form]):
    """An instruction's declaration: its decoder, operands, dtypes, cost class and data flow."""

    name: str
    decode: "Callable[[DecodeContext[Form]], DecodedInstruction]"
    operands: tuple[str, ...] = ()  # the parameter names of its tensors
    dtypes: tuple[DataType, ...] = ()
    cost_class: str = "flag"
    flow: Flow = Flow.ALL_TO_ALL
    arguments: tuple[Argument, ...] = ()  # the tensors' positions in the call, if not the first
    api: str = ""  # the library routine that issues it, if any
    has_mask: bool = True
    counts_each_repeat: bool = False  # in counter mode, the element count applies to each repeat

    def get_argument(self, position: int) -> Argument:
        if self.arguments:
            return self.arguments[position]
        return RECEIVER if self.operands == RECEIVER[1:] else (position, self.operands[position])


class GmAccess(NamedTuple):
    """The geometry of an instruction's GM access. Only the address changes between tiles."""

    position: int  # the index of the GM operand
    burst_bytes: int
    bursts: int
    pitch_bytes: int
    is_write: bool


class DecodedInstruction(NamedTuple):
    record: Record
    # Takes the scalar operand, if any; with `gm`, takes the array, the address and the scalar.
    effect: Effect | None = None
    mask: int | None = None  # the new value of the mask register, or None if it is unchanged
    gm: GmAccess | None = None
    # Returns the data that selects a permutation (mask bits, offsets or scores), as [core, ...].
    read_control_data: Callable[[], np.ndarray] | None = None
    # Validates that data on each execution, and returns the record for it.
    validate_control_data: "Callable[[Core], Record] | None" = None


@dataclass(frozen=True)
class DecodeContext(Generic[Form]):
    """The inputs of a decoder: one instruction call, and the core that issues it."""

    core: "Core"
    site: SourceLocation
    op: Opcode[Form]
    tensors: tuple[Tensor, ...]
    form: Form

    def get_local_tensor(self, position: int) -> UbTensor:
        tensor = self.tensors[position]
        assert isinstance(tensor, UbTensor), "each language refuses a GM tensor here by itself"
        return tensor

    def require_same_dtype(self, first: int, *others: int) -> None:
        dtype = self.tensors[first].dtype
        for other in others:
            if self.tensors[other].dtype is not dtype:
                a, b = (
                    self.site.get_argument_name(*self.op.get_argument(position))
                    for position in (first, other)
                )
                fail_mixed_dtypes(self.core, self.site, a, dtype, b, self.tensors[other].dtype)
        require_dtype(self.core, self.site, dtype, *(self.op.dtypes or self.core.spec.dtypes))

    def create_no_op(self) -> DecodedInstruction:
        """Return the no-op that a count, mask or repeat count of 0 decodes to."""
        return DecodedInstruction(Record(self.site, Action.BOOKKEEPING, S, "flag"))


class AtomicMode(NamedTuple):
    site: SourceLocation
    dtype: DataType
    combine: Combine


@cache
def _index_events(pipe_names: tuple[str, ...]) -> dict[str, int]:
    """Return the number of the flag with id 0 for each event name, such as "MTE2_V"."""
    return {
        f"{setter_name}_{waiter_name}": encode_flag(setter, waiter, 0)
        for setter, setter_name in enumerate(pipe_names)
        for waiter, waiter_name in enumerate(pipe_names)
    }


class Core(FindingReporter):
    def __init__(
        self, launch: Launch, block: int, execution_hook: ExecutionHook | None = None, kind: int = 0
    ) -> None:
        """`kind` is an index into the chip's `core_kinds`."""
        super().__init__(launch, block, kind)
        self.trace = CoreTrace(block, kind)
        self.first_flags = _index_events(self.spec.pipe_names)
        self.records = self.trace.records
        self.decode_cache = cast(dict[Hashable, DecodedInstruction], launch.decode_cache)
        self.execution_hook = execution_hook
        # Registers. None means not set by this kernel: the chip keeps the previous kernel's value.
        self.mask: int | None = None
        self.counter_mode_site: SourceLocation | None = (
            None  # where counter mode was enabled; None if off
        )
        self.pad_value: float | None = None
        self.deq_scale: Element | None = None
        self.deq_table: np.ndarray | None = None  # the same register, set for an 8-bit cast
        self.atomic: AtomicMode | None = None
        self.merge_counts: np.ndarray | None = None  # records taken per list by the last merge
        self.flags: list[SourceLocation | None] = [None] * FLAG_COUNT  # where each flag was set
        # State that the vendor's library keeps on the scalar unit.
        self.ids_in_use = [False] * FLAG_COUNT
        self.mapped_buffers: set[Buffer] = set()  # `trace.buffers`, for fast lookup
        self.pipe: object = None  # the kernel's TPipe
        self.has_allocator = False
        self.user_tags: dict[Buffer, int] = {}
        # Buffers whose address the kernel has taken, most recent last.
        self.addressed_buffers: dict[Buffer, UbTensor] = {}
        # A hook for a front end whose compiler inserts synchronization flags.
        self.before_instruction: Callable[[Record, tuple[Tensor, ...]], None] | None = None
        self.has_synced = False  # whether the core has passed a sync_all
        self.decoder_read_register = False

    def issue_instruction(
        self,
        site: SourceLocation,
        op: Opcode[Form],
        tensors: tuple[Tensor, ...],
        form: Form,
        scalar: Element | None = None,
    ) -> Value:
        """Execute one instruction. The decode cache is keyed by the identity of `site`."""
        key: tuple[object, ...] = (id(site), op, form)
        for tensor in tensors:
            if isinstance(tensor, UbTensor):
                key += tensor.cache_key
                if release := tensor.allocation.release:
                    release.report_use(self, site, op.get_argument(tensors.index(tensor)))
            else:
                key += (tensor.dtype,)
        decoded = self.decode_cache.get(key) or self._decode_instruction(
            key, DecodeContext(self, site, op, tensors, form)
        )
        record, effect, mask, gm, read_control_data, validate_control_data = decoded
        if self.before_instruction and tensors:
            self.before_instruction(record, tensors)

        inputs: tuple[object, ...] = () if scalar is None else (scalar,)
        if gm:
            inputs = self._access_gm(record, gm, cast(GmTensor, tensors[gm.position]), scalar)
        if read_control_data and self.launch.has_data:
            self.record_control_data(read_control_data())
            record = validate_control_data(self) if validate_control_data else record
        elif validate_control_data:
            raise DataRequired
        if mask is not None:
            self.mask = mask
        self.records.append(record)
        self.launch.remaining_instructions -= 1
        if self.launch.remaining_instructions < 0:
            self.fail_instruction_limit(site)

        if effect is None:
            return None
        if self.execution_hook:
            return self.execution_hook(len(self.records) - 1, record, effect, inputs)
        return effect(*inputs)

    def set_counter_mode(self, site: SourceLocation | None) -> None:
        """Enter counter mode at `site`, or leave it if None. It bypasses the normal-mode cache."""
        self.counter_mode_site = site
        self.decode_cache = (
            {} if site else cast(dict[Hashable, DecodedInstruction], self.launch.decode_cache)
        )

    def _decode_instruction(
        self, key: Hashable, context: DecodeContext[Form]
    ) -> DecodedInstruction:
        decoded = self._get_or_decode(key, context)
        # Every count form leaves counter mode.
        if self.counter_mode_site and decoded.mask == FULL_MASK:
            self.set_counter_mode(None)
        return decoded

    def _get_or_decode(self, key: Hashable, context: DecodeContext[Form]) -> DecodedInstruction:
        """Decode `call`, or return its cached result for the current register values.

        A result that read a register or reported findings is cached under a key that includes the
        registers, so that each reuse counts its findings again.
        """
        decode_cache = self.launch.decode_cache
        exact_key = (key, self.mask, self.pad_value, id(self.counter_mode_site))
        if exact_key in decode_cache:
            decoded, findings = cast(
                tuple[DecodedInstruction, list[Finding]], decode_cache[exact_key]
            )
            for finding in findings:
                self._count_occurrence(finding)
            return decoded
        self.decode_findings.clear()
        self.decoder_read_register = self.counter_mode_site is not None
        decoded = context.op.decode(context)
        decoded.record.opcode, decoded.record.api = context.op.name, context.op.api
        if len(decode_cache) >= MAX_DECODE_CACHE_ENTRIES:
            decode_cache.clear()
        if self.decode_findings or self.decoder_read_register:
            decode_cache[exact_key] = decoded, list(self.decode_findings)
        else:
            decode_cache[key] = decoded
        return decoded

    def _access_gm(
        self, record: Record, gm_access: GmAccess, tensor: GmTensor, scalar: Element | None
    ) -> tuple[object, ...]:
        """Check and trace the GM access of an instruction. Return the arguments of its effect."""
        atomic = self.atomic if record.action is Action.STORE else None
        bypass_mode = CacheRwMode.WRITE if gm_access.is_write else CacheRwMode.READ
        bypass_l2 = bool(tensor.bypass and tensor.bypass & bypass_mode and record.pipe != S)
        self.trace_transfer(record.site, tensor, gm_access, atomic is not None, bypass_l2)
        if record.pipe != S and id(record.site) not in self.launch.top_level_sites:
            self._record_caller(record.site)
        if atomic and atomic.dtype is not tensor.dtype:
            names = {"call": record.call, "first": tensor.array.name, "second": Term("set_atomic")}
            dtypes = {"first_dtype": tensor.dtype, "second_dtype": atomic.dtype}
            self.report_finding(MIXED_DTYPES, record.site, **names, **dtypes)
        return tensor.array, tensor.start, atomic.combine if atomic else scalar

    def _record_caller(self, site: SourceLocation) -> None:
        """Record a helper's caller, which supplies the GM address, so that findings quote it."""
        if caller := self.launch.find_caller(False):
            self.trace.callers[len(self.records)] = caller
        else:
            self.launch.top_level_sites.add(id(site))

    def trace_transfer(
        self,
        site: SourceLocation,
        tensor: GmTensor,
        gm_access: GmAccess,
        is_atomic: bool,
        bypass_l2: bool,
    ) -> None:
        array, start = tensor.array, cast(int, tensor.start)
        _position, size, bursts, pitch, is_write = gm_access
        stop = start + (bursts - 1) * pitch + size
        if start < 0 or stop > array.size_bytes:
            report_gm_out_of_bounds(self, site, array, start, stop)
        step = len(self.records)
        self.trace.transfers.append(
            Transfer(step, array, start, size, bursts, pitch, is_write, is_atomic, bypass_l2)
        )

    def get_block_index(self) -> int | np.ndarray:
        """Return the index of the running block. A lockstep group has one for each core."""
        return self.block

    def get_single_address(self, address: Address) -> int:
        """Return `address` as an int, for an instruction that cannot take one per core."""
        return int(address)

    def record_control_data(self, control_data: np.ndarray) -> None:
        self.trace.control_data[len(self.records)] = control_data.tobytes()

    def fail_instruction_limit(self, site: SourceLocation) -> NoReturn:
        limit = self.launch.trace.device.max_instructions
        self.raise_finding(INSTRUCTION_LIMIT_EXCEEDED, site, limit=limit, more=4 * limit)


INSTRUCTION_LIMIT_EXCEEDED = FindingTemplate(
    "deadlock",
    N_("the launch was stopped at its limit of {limit:,} instructions"),
    (N_("it had got this far"),),
    N_(
        "Either a loop never ends, or the tiles are very small for the tensor. The emulator stops "
        "before its trace fills the memory."
    ),
    N_(
        "check the loop's bounds, or use larger tiles. `with lab.device(max_instructions={more}):`"
        " raises the limit."
    ),
    lesson="01_exp_tiles",
)
GM_OUT_OF_BOUNDS = FindingTemplate(
    "out-of-bounds",
    N_("{call} runs outside `{name}` in GM"),
    (N_("touches {accessed}, but `{name}` has {elements:,} elements ({excess:,} outside)"),),
    N_(
        "A kernel gets only an address. A board reads or overwrites whatever lies next to the "
        "array, and stops only if nothing is mapped there."
    ),
    N_(
        "check this core's offset, and shorten the last tile: left = n - start, then "
        "{say.tail_count}. {say.data_copy_pad} can move any count."
    ),
)


def report_gm_out_of_bounds(
    core: FindingReporter, site: SourceLocation, array: GmArray, start: int, stop: int
) -> None:
    size = array.dtype.itemsize
    core.report_finding(
        GM_OUT_OF_BOUNDS,
        site,
        call=site.call,
        name=array.name,
        accessed=array.format_range(start, stop),
        elements=array.size_bytes // size,
        excess=(max(0, -start) + max(0, stop - max(start, array.size_bytes))) // size,
    )
