"""The trace of a launch: one record for each instruction of each core, in program order.

It is the only input of the sanitizer, the timing model and the plots. A loop repeats a few
instructions, so equal records are interned, across cores too. The GM address, which changes from
tile to tile, is stored in a `Transfer`.
"""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from npu_lab.machine.constants import EVENT_IDS, MAX_PIPES
from npu_lab.machine.device import Device
from npu_lab.machine.findings import Finding
from npu_lab.machine.memory import Buffer, GmArray, Span, compute_burst_spans
from npu_lab.machine.source_location import Argument, SourceLocation
from npu_lab.machine.spec import CoreSpec

S = 0  # the index of the scalar pipe, on every kind of core
V, MTE2, MTE3 = 1, 2, 3  # the other pipes of a vector core, for its opcodes


class Action(Enum):
    VECTOR = auto()  # an elementwise instruction, or a copy between local memories
    REDUCE = auto()  # whole_reduce_*, block_reduce_* and similar
    ROUTINE = auto()  # reduce_sum, reduce_max, reduce_min: work that S then waits for
    LOAD = auto()  # has a Transfer
    STORE = auto()  # has a Transfer
    SCALAR_LOCAL = auto()  # get_value or set_value on a local tensor
    SCALAR_GM = auto()  # the same on a global tensor; has a Transfer
    SET = auto()  # `pipe` sets `flag` once its earlier work has finished
    WAIT = auto()  # `pipe` waits for `flag`, whose set always comes earlier in the trace
    BARRIER = auto()  # `pipe` finishes its earlier work first
    DRAIN = auto()  # every pipe finishes its earlier work: PIPE_ALL
    SYNC_ALL = auto()  # a drain, then a wait for the other cores
    # Bookkeeping on S that orders nothing, such as a buffer's first alloc_tensor.
    BOOKKEEPING = auto()

    __hash__ = object.__hash__  # Enum's is Python code, and each instruction's key is hashed


COMPUTE_ACTIONS = frozenset({Action.VECTOR, Action.REDUCE, Action.ROUTINE})
COPY_ACTIONS = frozenset({Action.LOAD, Action.STORE})
SCALAR_ACTIONS = frozenset({Action.SCALAR_LOCAL, Action.SCALAR_GM})
DATA_ACTIONS = COMPUTE_ACTIONS | COPY_ACTIONS | SCALAR_ACTIONS  # all that read or write memory


class Flow(Enum):
    """The data flow from an instruction's sources to its result, for taint tracking."""

    LANEWISE = "each lane of the result comes from the same lane of each source"
    PERMUTATION = "each lane is one element of a source, as `Record.permutation` gives"
    ALL_TO_ALL = "any lane may decide the result, or the data leaves the vector unit"
    SUM = "all to all, and a duplicated lane counts twice"


def encode_flag(setter: int, waiter: int, event_id: int) -> int:
    """Return the index of a core's flag, below `FLAG_COUNT`."""
    return (setter * MAX_PIPES + waiter) * EVENT_IDS + event_id


def split_flag(flag: int) -> tuple[int, int, int]:
    """Return the setter pipe, the waiter pipe and the event id of `flag`."""
    event, event_id = divmod(flag, EVENT_IDS)
    return event // MAX_PIPES, event % MAX_PIPES, event_id


FLAG_COUNT = MAX_PIPES**2 * EVENT_IDS


@dataclass(slots=True, eq=False)
class Access:
    """The bytes of local memory that one operand of an instruction reads or writes."""

    spans: tuple[Span, ...]  # exact and sorted: enabled lanes only, no stride gaps
    dtype: np.dtype
    buffer: Buffer
    start: int  # of the tensor that was passed
    origin: int  # of the tensor that it was sliced from
    argument: Argument
    lanes: np.ndarray | None = None  # each lane's element, as [repeat, lane]; None if in order
    block_stride: int = 1  # in blocks, start to start
    repeat_stride: int = 8
    is_control: bool = False  # the operand holds the bits or offsets that control a permutation

    @property
    def memory(self) -> str:
        """The name of the memory space that `spans` lie in."""
        return self.buffer.memory

    def get_element_indices(self) -> np.ndarray:
        """Return the index of the element that each lane accesses, relative to `start`."""
        if self.lanes is not None:
            return self.lanes.reshape(-1)
        size = self.dtype.itemsize
        addresses = np.concatenate([np.arange(start, stop, size) for start, stop in self.spans])
        return (addresses - self.start) // size

    def get_name(self, site: SourceLocation) -> str:
        return site.get_argument_name(*self.argument)

    def format_range(self, site: SourceLocation, start: int, stop: int) -> str:
        """Format a byte range as a slice of the learner's tensor: `tile[0:1024]`."""
        name, is_sliced = site.get_argument(*self.argument)
        base, size = self.origin if is_sliced else self.start, self.dtype.itemsize
        return f"{name}[{(start - base) // size}:{-(-(stop - base) // size)}]"


class LanePermutation(NamedTuple):
    """Where each lane of a permutation's results came from, one result after another."""

    source: np.ndarray  # an index into `Record.reads`, or -1 for none of them
    element: np.ndarray  # of that source, counted from its start


@dataclass(slots=True, eq=False)
class Record:
    """One instruction, apart from its GM address and its scalar operand."""

    site: SourceLocation
    action: Action
    pipe: int  # an index into `CoreSpec.pipes`
    # For computation a key of `CoreSpec.repeat_cycles`. Otherwise "copy", "scalar", "flag", or
    # "queue" for the four calls that pass a buffer through a queue.
    cost_class: str
    reads: tuple[Access, ...] = ()
    writes: tuple[Access, ...] = ()
    repeats: int = 0  # of 256 bytes of the widest operand
    flow: Flow = Flow.ALL_TO_ALL
    permutation: Callable[[bytes], LanePermutation] | None = None  # takes `CoreTrace.control_data`
    flag: int = -1
    uninitialized: tuple[Span, ...] = ()  # local memory that is uninitialized afterwards
    filler: tuple[Span, ...] = ()  # what a load fills with copies of its first element
    uses_scratch: bool = False  # the library's scratch space, at the top of UB
    groups: int = 0  # the lane groups that a control operand selects; 0 if it selects single lanes
    # the span left undefined, given the control data
    get_undefined_span: Callable[[bytes], Span] | None = None
    api: str = ""  # the library routine that it is a step of, by its name in Ascend C
    opcode: str = ""  # `Opcode.name`, which is the same in both languages

    @property
    def call(self) -> str:
        return self.site.call


class Transfer(NamedTuple):
    """The GM access of one instruction: `bursts` bursts of `burst_bytes`, `pitch_bytes` apart."""

    step: int  # the instruction's index in `CoreTrace.records`
    array: GmArray
    start: int
    burst_bytes: int
    bursts: int
    pitch_bytes: int
    is_write: bool
    atomic: bool = False
    bypass_l2: bool = False

    @property
    def size_bytes(self) -> int:
        return self.burst_bytes * self.bursts

    @property
    def spans(self) -> tuple[Span, ...]:
        return compute_burst_spans(self.start, self.burst_bytes, self.bursts, self.pitch_bytes)

    def format_range(self) -> str:
        return self.array.format_range(self.start, self.spans[-1][1])


class CacheWriteback(NamedTuple):
    """A write-back of the scalar cache: the line at `start`, or every line if `array` is None."""

    step: int
    array: GmArray | None
    start: int


class Reset(NamedTuple):
    """A reset of the TPipe, which frees `spans` of local memory for reallocation."""

    step: int
    site: SourceLocation
    spans: tuple[Span, ...]


@dataclass(slots=True, eq=False)
class CoreTrace:
    """One block of a launch. Blocks beyond the chip's core count run in later waves."""

    block: int
    kind: int = 0  # an index into `ChipSpec.core_kinds`
    records: list[Record] = field(default_factory=list)
    transfers: list[Transfer] = field(default_factory=list)
    writebacks: list[CacheWriteback] = field(default_factory=list)
    resets: list[Reset] = field(default_factory=list)
    control_data: dict[int, bytes] = field(default_factory=dict)  # of each permutation, by step
    buffers: list[Buffer] = field(default_factory=list)  # including one that overflowed
    # The caller of each copy in a helper, by step.
    callers: dict[int, SourceLocation] = field(default_factory=dict)

    def find_transfer(self, step: int) -> Transfer | None:
        index = bisect_left(self.transfers, step, key=lambda transfer: transfer.step)
        return next(
            (transfer for transfer in self.transfers[index : index + 1] if transfer.step == step),
            None,
        )

    def find_callers(self, *steps: int) -> list[SourceLocation]:
        """Return the distinct lines whose calls of a helper function led to `steps`."""
        return list(dict.fromkeys(self.callers[step] for step in steps if step in self.callers))

    def find_allocation_steps(self, buffer: Buffer, step: int) -> range:
        """Return the steps around `step`, from one allocation of `buffer` to its next."""
        spans = ((buffer.start, buffer.stop),)  # an allocation makes all of it uninitialized
        starts = [
            index for index, record in enumerate(self.records) if record.uninitialized == spans
        ]
        before = max((start for start in starts if start <= step), default=0)
        after = min((start for start in starts if start > step), default=len(self.records))
        return range(before, after)

    @property
    def local_peak_bytes(self) -> int:
        """The end of the highest buffer in any local memory."""
        return max((buffer.stop for buffer in self.buffers), default=0)

    @property
    def ub_peak_bytes(self) -> int:
        return max((buffer.stop for buffer in self.buffers if buffer.memory == "UB"), default=0)


class Phase(NamedTuple):
    """The steps of one core between two `sync_all` calls, including the closing barrier."""

    number: int
    core: CoreTrace
    steps: range
    transfers: list[Transfer]


@dataclass(eq=False)
class Trace:
    """One launch. After an error it has the instructions up to it, and `finished` is False."""

    function: Callable[..., object]  # the kernel as the learner wrote it
    arguments: dict[str, object]  # as the host passed them
    options: dict[str, object]  # of the kernel and the launch: `auto_sync`, `kernel_type`...
    site: SourceLocation  # of the launch, in the host function
    device: Device
    blocks: int
    arrays: list[GmArray] = field(default_factory=list)
    cores: list[CoreTrace] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    printed: list[str] = field(default_factory=list)  # by printf and dump_tensor
    finished: bool = False

    @property
    def name(self) -> str:
        return self.function.__name__

    @property
    def auto_sync(self) -> bool:
        return bool(self.options.get("auto_sync", True))

    @property
    def kernel_type(self) -> str:
        """Which units the launch starts, such as "AIV_ONLY" or "MIX_AIV_1_0"."""
        kernel_type = self.options.get("kernel_type") or "AIV_ONLY"
        return str(getattr(kernel_type, "name", kernel_type))

    def get_core_spec(self, core: CoreTrace) -> CoreSpec:
        return self.device.chip.core_kinds[core.kind]

    def list_phases(self) -> list[Phase]:
        """Return the phases of all cores in execution order: by phase number, then by core."""
        phases = (phase for core in self.cores for phase in _split_phases(core))
        return sorted(phases, key=lambda phase: phase.number)


class AllReduce(NamedTuple):
    """A collective between launches, which reduces one array from each of `cards`."""

    site: SourceLocation
    device: Device
    cards: tuple[int, ...]
    size_bytes: int  # of each card's array
    after_launches: int = 0  # the number of launches before it in its run

    @property
    def link_bytes(self) -> int:
        """The bytes sent over all links, in a reduce-scatter and then an all-gather."""
        return 2 * self.size_bytes * (len(self.cards) - 1)


def _split_phases(core: CoreTrace) -> Iterator[Phase]:
    # Most kernels have no barrier, which the set of distinct records shows without a full scan.
    barriers = {record for record in set(core.records) if record.action is Action.SYNC_ALL}
    stops = [
        step + 1 for step, record in enumerate(barriers and core.records) if record in barriers
    ]
    start = first = 0
    for number, stop in enumerate([*stops, len(core.records)]):
        last = bisect_left(core.transfers, stop, key=lambda transfer: transfer.step)
        yield Phase(number, core, range(start, stop), core.transfers[first:last])
        start, first = stop, last
