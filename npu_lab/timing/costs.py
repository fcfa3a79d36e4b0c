"""The cost of one instruction without stalls, and the peak throughput of a chip.

It includes bank conflicts: a bank group serves one block per cycle, so a repeat may take several.
"""

from collections import Counter
from functools import lru_cache
from typing import NamedTuple

from npu_lab.machine.constants import BLOCK_BYTES, REPEAT_BYTES
from npu_lab.machine.spec import ChipSpec, CoreSpec, MemorySpec
from npu_lab.machine.trace import COMPUTE_ACTIONS, SCALAR_ACTIONS, Access, Action, Record

BLOCKS = REPEAT_BYTES // BLOCK_BYTES
# The first block, the blocks in a repeat, the block stride and the repeat stride.
BlockPattern = tuple[int, int, int, int]


class Cost(NamedTuple):
    """An instruction's cycles. Those of a copy depend on other cores, so are in the timeline."""

    issue_cycles: float  # on S
    vector_cycles: float = 0.0  # on its compute pipe; includes the next two fields
    startup_cycles: float = 0.0
    conflict_cycles: float = 0.0  # lost to bank conflicts


def estimate_cost(record: Record, chip: ChipSpec, kind: int = 0) -> Cost:
    """Return the cycles of `record` on S and on its own pipe, for `chip.core_kinds[kind]`."""
    if record.action in SCALAR_ACTIONS:
        return Cost(chip.scalar_access_cycles)
    issue = chip.queue_cycles if record.cost_class == "queue" else chip.issue_cycles
    if record.action not in COMPUTE_ACTIONS or record.repeats <= 0:
        return Cost(issue)
    if record.action == Action.ROUTINE:
        issue += chip.routine_cycles
    spec = chip.core_kinds[kind]
    startup = spec.pipes[record.pipe].startup_cycles
    if record.cost_class == "repeat_reduce":
        startup += chip.reduce_startup_cycles
    is_wide = any(operand.dtype.itemsize > 2 for operand in record.reads or record.writes)
    arithmetic = spec.repeat_cycles[record.cost_class][is_wide]
    conflict = max(0, estimate_bank_cycles(record, spec) - arithmetic) * record.repeats
    return Cost(issue, startup + arithmetic * record.repeats + conflict, startup, conflict)


class Roofs(NamedTuple):
    """The peak throughput of a set of cores: the roofs of a roofline plot."""

    hbm_bytes_per_us: float  # reading data that is not in L2
    l2_bytes_per_us: float  # moving data that is in L2
    vector_cycles_per_us: float  # of arithmetic on V, as `Cost` counts it


def roofs(chip: ChipSpec, cores: int | None = None) -> Roofs:
    """Return the roofs of `cores` cores, or of the whole chip. Few cores cannot saturate memory."""
    cycles_per_us = min(cores or chip.cores, chip.cores) * chip.clock_mhz
    ports = chip.port_bytes_per_cycle * cycles_per_us
    return Roofs(
        hbm_bytes_per_us=min(ports, chip.hbm_bytes_per_us),
        l2_bytes_per_us=min(ports, chip.l2_bytes_per_us),
        vector_cycles_per_us=cycles_per_us,
    )


def estimate_bank_cycles(record: Record, spec: CoreSpec) -> float:
    """Return the mean cycles that memory needs to serve one repeat: 1 without conflicts."""
    banked = (memory for memory in spec.memories if memory.bank_groups)
    return max((_estimate_memory_cycles(record, memory) for memory in banked), default=1)


def _estimate_memory_cycles(record: Record, memory: MemorySpec) -> float:
    reads = _get_patterns(record.reads, memory)
    writes = _get_patterns(record.writes, memory) if record.action is Action.VECTOR else ()
    # For any strides, the pattern of bank groups has a period of `bank_groups` repeats.
    repeats, groups = min(record.repeats, memory.bank_groups), memory.bank_groups
    is_shifted = any(_is_shifted(read, write, memory) for read in reads for write in writes)
    loads = (_count_group_load(patterns, repeats, groups) for patterns in (reads, writes))
    return max(*loads, 2 if is_shifted else 1)


def _get_patterns(operands: tuple[Access, ...], memory: MemorySpec) -> tuple[BlockPattern, ...]:
    patterns = []
    for operand in operands:
        size = operand.dtype.itemsize
        # A bit mask, with its 1-byte elements, is too small to matter.
        if operand.spans and size > 1 and operand.memory == memory.name:
            first, stop = operand.spans[0]
            width = stop - first if operand.lanes is None else operand.lanes.shape[-1] * size
            blocks = min(BLOCKS, -(-width // BLOCK_BYTES))
            start = operand.start // BLOCK_BYTES
            patterns.append((start, blocks, operand.block_stride, operand.repeat_stride))
    return tuple(patterns)


@lru_cache(maxsize=4096)
def _count_group_load(patterns: tuple[BlockPattern, ...], repeats: int, groups: int) -> float:
    """Return the maximum block count of any bank group, averaged over `repeats`."""
    if all(block_stride % 2 for _, _, block_stride, _ in patterns) and len(patterns) < 2:
        return 1
    if len({repeat_stride for *_, repeat_stride in patterns}) == 1:
        repeats = 1  # the repeat strides are equal, so every repeat has the same conflicts
    total = 0
    for repeat in range(repeats):
        blocks = {
            first + repeat * repeat_stride + block * block_stride
            for first, count, block_stride, repeat_stride in patterns
            for block in range(count)
        }
        total += max(Counter(block % groups for block in blocks).values(), default=1)
    return total / repeats


def _is_shifted(read: BlockPattern, write: BlockPattern, memory: MemorySpec) -> bool:
    """Return whether `read` and `write` share banks, at an offset that is not whole repeats."""
    span = memory.bank_span_bytes // BLOCK_BYTES
    is_dense = read[1:] == write[1:] == (BLOCKS, 1, BLOCKS)
    return is_dense and read[0] // span == write[0] // span and (read[0] - write[0]) % BLOCKS != 0
