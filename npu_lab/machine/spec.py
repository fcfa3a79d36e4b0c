"""The description of a chip: its kinds of core, and the memory that they share.

The sanitizer, the timing model and the plots take every pipe, memory and route from here, so
another chip or another kind of core is new data in `machine/chips/`, plus its opcodes in `isa`.

A core's local memories lie end to end in one address range. Accesses to different memories
therefore never share an address, and one byte array holds a core's whole state.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from enum import Enum
from functools import cached_property
from typing import Any, Generic, NamedTuple, TypeVar

from npu_lab.machine.constants import BLOCK_BYTES, MAX_PIPES, round_up
from npu_lab.machine.dtypes import DataType

GM = "GM"  # the name of global memory in a route


class PipeRole(Enum):
    """What a pipe does, in the order in which data passes through a core."""

    LOAD = "copies data towards the compute units"
    COMPUTE = "computes on local memory"
    STORE = "copies results out"
    SCALAR = "runs the kernel's code, and issues every instruction"


@dataclass(frozen=True)
class PipeSpec:
    """One instruction queue of a core. It runs in order, concurrently with the other pipes."""

    name: str  # as in the names of events and barriers: "MTE2"
    role: PipeRole
    label: str  # of its lane in a timeline
    unit: str  # as the subject of a sentence: "the vector unit"
    summary: tuple[str, ...] = ()  # the lines of its box in the diagram of the chip
    trace_name: str = ""  # of its thread in the vendor's trace.json, if not `name`
    counter_name: str = ""  # the prefix of its columns in the vendor's op_summary.csv
    startup_cycles: float = 0  # of every instruction of a compute pipe
    has_auto_sync: bool = False  # the compiler orders it with itself and with scalar accesses


class PositionSpec(NamedTuple):
    """A `TPosition` within a memory. Its queues order the pipe `producer` before `consumer`."""

    name: str
    role: PipeRole  # LOAD for inputs, COMPUTE for scratch and STORE for outputs
    producer: str = ""
    consumer: str = ""


@dataclass(frozen=True)
class MemorySpec:
    """A memory that is private to one core."""

    name: str
    description: str
    size_bytes: int
    positions: tuple[PositionSpec, ...]
    alignment_bytes: int = BLOCK_BYTES  # of a buffer's address and size
    reserved_bytes: int = 0  # at the top, for the vendor's library
    scratch_bytes: int = 0  # the top of the reserved bytes, which some instructions overwrite
    bank_groups: int = 0  # consecutive blocks fall in consecutive groups; 0 if not modelled
    bank_span_bytes: int = 0  # each group has one bank in every range of this size

    @property
    def safe_bytes(self) -> int:
        """The size less the reserved bytes. A very small memory, as in a demo, reserves none."""
        is_small = self.size_bytes < 4 * self.reserved_bytes
        return self.size_bytes if is_small else self.size_bytes - self.reserved_bytes


class RouteSpec(NamedTuple):
    """The pipe that copies from the memory `source` to the memory `destination`."""

    source: str
    destination: str
    pipe: str


@dataclass(frozen=True)
class CoreSpec:
    """One kind of core. A record names its pipe by an index into `pipes`."""

    pipes: tuple[PipeSpec, ...]  # the scalar pipe comes first
    memories: tuple[MemorySpec, ...]
    routes: tuple[RouteSpec, ...]
    dtypes: tuple[DataType, ...]  # an instruction takes those of its dtypes that are listed here
    name: str = "core"
    count: int = 1  # on the chip
    # Cycles for one repeat, on 16-bit and on 32-bit data, by `Record.cost_class`.
    repeat_cycles: Mapping[str, tuple[float, float]] = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        roles = [pipe.role for pipe in self.pipes]
        if roles[:1] != [PipeRole.SCALAR] or roles.count(PipeRole.SCALAR) > 1:
            raise ValueError("pipes must start with the core's only pipe of role SCALAR")
        if len(self.pipes) > MAX_PIPES:
            raise ValueError(f"pipes has {len(self.pipes)} entries; the maximum is {MAX_PIPES}")
        for route in self.routes:
            has_memories = {route.source, route.destination} <= {GM, *self.address_ranges}
            if not has_memories or route.pipe not in self.pipe_names:
                raise ValueError(f"{route} names a memory or a pipe that the core lacks")

    @cached_property
    def pipe_names(self) -> tuple[str, ...]:
        return tuple(pipe.name for pipe in self.pipes)

    @cached_property
    def address_ranges(self) -> dict[str, range]:
        """The local addresses of each memory, by name."""
        ranges, stop = {}, 0
        for memory in self.memories:
            start = round_up(stop, memory.alignment_bytes)
            ranges[memory.name] = range(start, stop := start + memory.size_bytes)
        return ranges

    @property
    def local_bytes(self) -> int:
        """The size of the address range that holds all local memories."""
        return self.address_ranges[self.memories[-1].name].stop

    def get_memory(self, name: str) -> MemorySpec:
        return next(memory for memory in self.memories if memory.name == name)

    def find_memory(self, position: str) -> MemorySpec:
        """Return the memory that holds `position`, or the first memory if none lists it."""
        owners = (m for m in self.memories for spec in m.positions if spec.name == position)
        return next(owners, self.memories[0])

    @cached_property
    def positions(self) -> dict[str, PositionSpec]:
        return {
            position.name: position for memory in self.memories for position in memory.positions
        }

    def find_route_pipe(self, source: str, destination: str) -> int | None:
        """Return the pipe that copies from `source` to `destination`, or None if none does."""
        pipes = (route.pipe for route in self.routes if route[:2] == (source, destination))
        return next(map(self.pipe_names.index, pipes), None)

    def find_pipes(self, *roles: PipeRole) -> list[int]:
        """Return the indices of the pipes that have one of `roles`, in the order of `roles`."""
        return [i for role in roles for i, pipe in enumerate(self.pipes) if pipe.role is role]


@dataclass(frozen=True)
class HbmSpec:
    """The main memory, which holds GM."""

    bytes_per_us: float
    latency_cycles: float
    write_back_cost: float


@dataclass(frozen=True)
class L2Spec:
    """The cache between HBM and all the cores."""

    size_bytes: int
    line_bytes: int
    bytes_per_us: float
    latency_cycles: float


Number = TypeVar("Number", int, float)
FieldPath = tuple[str | int, ...]  # attribute names and tuple indices, from the `ChipSpec` down


class NestedParameter(Generic[Number]):
    """A keyword of `lab.device`, and attribute of `ChipSpec`, that is stored in a nested spec."""

    def __init__(self, number_type: type[Number], *path: str | int) -> None:
        self.number_type: type[Number] = number_type
        self.path = path

    def __get__(self, chip: "ChipSpec", owner: type) -> Number:
        value: Any = chip
        for key in self.path:
            value = value[key] if isinstance(key, int) else getattr(value, key)
        number: Number = value
        return number


@dataclass(frozen=True)
class ChipSpec:
    """One chip. `machine/chips/` gives each parameter's meaning and source beside its value."""

    name: str
    core_kinds: tuple[CoreSpec, ...]  # a launch runs on the first kind
    hbm: HbmSpec
    l2: L2Spec
    clock_mhz: float

    launch_us: float
    cold_core_us: float
    next_block_cycles: float
    sync_all_cycles: float

    issue_cycles: float
    queue_cycles: float
    scalar_access_cycles: float
    resume_cycles: float
    routine_cycles: float
    reduce_startup_cycles: float

    copy_cycles: float
    port_bytes_per_cycle: float
    store_bytes_per_cycle: float

    link_bytes_per_us: float
    link_latency_us: float

    cores = NestedParameter(int, "core_kinds", 0, "count")
    ub_bytes = NestedParameter(int, "core_kinds", 0, "memories", 0, "size_bytes")
    vector_startup_cycles = NestedParameter(float, "core_kinds", 0, "pipes", 1, "startup_cycles")
    hbm_bytes_per_us = NestedParameter(float, "hbm", "bytes_per_us")
    hbm_latency_cycles = NestedParameter(float, "hbm", "latency_cycles")
    write_back_cost = NestedParameter(float, "hbm", "write_back_cost")
    l2_bytes = NestedParameter(int, "l2", "size_bytes")
    l2_bytes_per_us = NestedParameter(float, "l2", "bytes_per_us")
    l2_latency_cycles = NestedParameter(float, "l2", "latency_cycles")

    @property
    def safe_ub_bytes(self) -> int:
        return self.core_kinds[0].memories[0].safe_bytes

    @cached_property
    def pipes(self) -> dict[str, PipeSpec]:
        """The pipes of every kind of core, by name."""
        return {pipe.name: pipe for kind in self.core_kinds for pipe in kind.pipes}

    def replace_parameters(self, **values: float) -> "ChipSpec":
        """Return a copy with new `values` for some of the `PARAMETER_TYPES`."""
        chip = self
        for name, value in values.items():
            chip = _replace_nested(chip, _NESTED[name].path if name in _NESTED else (name,), value)
        return chip

    def __repr__(self) -> str:
        parameters = (f"{name}={getattr(self, name)!r}" for name in PARAMETER_TYPES)
        return f"ChipSpec(name={self.name!r}, {', '.join(parameters)})"


_NESTED = {name: each for name, each in vars(ChipSpec).items() if isinstance(each, NestedParameter)}
# The numbers that `lab.device` can override.
PARAMETER_TYPES: dict[str, type] = {name: each.number_type for name, each in _NESTED.items()} | {
    each.name: float for each in fields(ChipSpec) if each.type is float
}


def _replace_nested(spec: Any, path: FieldPath, value: float) -> Any:
    """Return a copy of the nested dataclasses and tuples `spec`, with `value` at `path`."""
    if not path:
        return value
    key, rest = path[0], path[1:]
    if isinstance(key, int):
        return (*spec[:key], _replace_nested(spec[key], rest, value), *spec[key + 1 :])
    return replace(spec, **{key: _replace_nested(getattr(spec, key), rest, value)})
