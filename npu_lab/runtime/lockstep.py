"""The fast path: cores that issue the same instructions run in lockstep.

Forty cores usually have only one or two distinct instruction streams, and differ in their GM
addresses and their data. A group of such cores runs the kernel's code once. Its UB has a row for
each core, so one NumPy call serves them all. Where the cores take different branches, the group
splits. Each subgroup runs the code again from the top, but moves no data until it has caught up.

The serial path (`blocks.py`) is the specification. For each `FallbackReason`, this path restores
the trace and logs the reason, and the caller runs the launch serially.
"""

import logging
import traceback
import warnings
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from enum import Enum
from typing import NamedTuple, NoReturn

import numpy as np

from npu_lab.isa.core import Core, Effect, GmAccess, Value
from npu_lab.isa.launch import Launch
from npu_lab.isa.tensors import GmTensor
from npu_lab.machine.constants import round_up
from npu_lab.machine.findings import FindingTemplate, MessageArgument
from npu_lab.machine.memory import Address
from npu_lab.machine.source_location import SourceLocation
from npu_lab.machine.trace import CoreTrace, Record, S, Trace, Transfer
from npu_lab.runtime.blocks import HookFactory, run_block_body
from npu_lab.runtime.program import BlockBody, Program
from npu_lab.sanitizer import check_trace

MIN_BLOCKS = 3  # with fewer, there is too little to share
MAX_GROUP_SIZE = 64  # so that a group's UB stays within a few megabytes
MAX_SPLITS = 8  # cores that keep diverging, as when they branch on their data, gain nothing here

logger = logging.getLogger(__name__)


class FallbackReason(Enum):
    """Why a launch runs serially."""

    FEW_BLOCKS = "the launch has too few blocks"
    UNSUPPORTED_PROGRAM = "the kernel is C++, or its Python may have side effects"
    FINDING = "the launch has a finding"
    BARRIER = "the kernel calls sync_all"
    ATOMIC_STORE = "an atomic sum of floats depends on the order of the cores"
    PRINT = "the kernel prints"
    PER_CORE_VALUE = "an operation needs one value, and the cores have different ones"
    SPLIT_LIMIT = "the cores diverge too often"
    INSTRUCTION_LIMIT = "the launch exceeds max_instructions"
    EXCEPTION = "a Python exception was raised"


class LockstepDivergence(BaseException):
    """The launch must run serially. It is no Exception, so that a kernel cannot catch it."""

    def __init__(self, reason: FallbackReason) -> None:
        self.reason = reason


class GroupSplit(BaseException):
    """The cores of the running group disagree. Those with equal `keys` stay together."""

    def __init__(self, keys: Sequence[Hashable]) -> None:
        self.keys = keys


class Fallback(NamedTuple):
    """Why the fast path did not finish. `error` is set if the reason is EXCEPTION."""

    reason: FallbackReason
    error: Exception | None = None

    def warn_unexpected_error(self) -> None:
        """Call this if the serial run succeeded: the `error` was then a bug in the fast path."""
        if self.error:
            details = "".join(traceback.format_exception(self.error))
            message = (
                "npu-lab's fast path failed, so the launch ran serially and its results are valid. "
                f"Please report this bug:\n{details}"
            )
            warnings.warn(message, RuntimeWarning, stacklevel=2)


class Checkpoint(NamedTuple):
    """The state of some cores when their group split. GM already holds what they stored."""

    step_count: int
    local_memory: np.ndarray
    values: dict[int, Value]  # that get_value returned, by step
    choices: list[dict[int, bytes]]  # of each core


def _reject_barrier(*_arguments: object) -> NoReturn:
    raise LockstepDivergence(FallbackReason.BARRIER)


class LockstepGroup(Core):
    """Several cores as one. They share their records, and each has its own transfers."""

    def __init__(
        self,
        launch: Launch,
        blocks: list[int],
        create_hook: HookFactory | None,
        checkpoint: Checkpoint | None = None,
    ) -> None:
        """`launch` is this group's own, with a row of UB for each of the `blocks`."""
        # UB is left uninitialized. If that could affect a result, there would be a finding.
        launch.barrier = _reject_barrier
        launch.remaining_instructions //= len(blocks)
        launch.remaining_branches //= launch.trace.blocks
        super().__init__(launch, blocks[0], self._apply_effect)
        self.blocks, self.create_hook = blocks, create_hook
        self.outer_hook = create_hook(launch, blocks[0]) if create_hook else None
        memory = launch.local_memory
        checkpoint = checkpoint or Checkpoint(0, memory[:, :0], {}, [{} for _block in blocks])
        memory[:, : checkpoint.local_memory.shape[1]] = checkpoint.local_memory
        self.resume_step, self.values = checkpoint.step_count, checkpoint.values
        self.traces = [
            replace(self.trace, block=block, transfers=[], control_data=choices)
            for block, choices in zip(blocks, checkpoint.choices)
        ]
        self.trace.transfers = self.traces[0].transfers

    def create_subgroup(self, rows: list[int]) -> "LockstepGroup":
        """Return a group of the cores in `rows`, which resumes at the current step."""
        used_bytes = round_up(self.trace.local_peak_bytes)
        values = {step: _select_rows(value, rows) for step, value in self.values.items()}
        choices = [self.traces[row].control_data for row in rows]
        memory = self.launch.local_memory[rows, :used_bytes]
        checkpoint = Checkpoint(len(self.records), memory, values, choices)
        launch = Launch(self.launch.trace, rows=len(rows))
        return LockstepGroup(
            launch, [self.blocks[row] for row in rows], self.create_hook, checkpoint
        )

    def _apply_effect(
        self, step: int, record: Record, effect: Effect, inputs: tuple[object, ...]
    ) -> Value:
        if step < self.resume_step:
            effect, inputs = self.values.get, (step,)
        value = (
            self.outer_hook(step, record, effect, inputs) if self.outer_hook else effect(*inputs)
        )
        if record.pipe == S:
            self.values[step] = value
        return value

    def get_block_index(self) -> np.ndarray:
        return np.array(self.blocks)

    def get_single_address(self, address: Address) -> int:
        if isinstance(address, np.ndarray):
            raise LockstepDivergence(FallbackReason.PER_CORE_VALUE)
        return address

    def report_finding(
        self,
        template: FindingTemplate,
        *sites: SourceLocation,
        **message_arguments: MessageArgument,
    ) -> NoReturn:
        raise LockstepDivergence(FallbackReason.FINDING)

    raise_finding = report_finding

    def fail_instruction_limit(self, site: SourceLocation) -> NoReturn:
        raise LockstepDivergence(FallbackReason.INSTRUCTION_LIMIT)

    def trace_transfer(
        self,
        site: SourceLocation,
        tensor: GmTensor,
        gm_access: GmAccess,
        is_atomic: bool,
        bypass_l2: bool,
    ) -> None:
        array, start, step = tensor.array, tensor.start, len(self.records)
        starts = start.tolist() if isinstance(start, np.ndarray) else [start] * len(self.blocks)
        _position, size, bursts, pitch, is_write = gm_access
        if min(starts) < 0 or max(starts) + (bursts - 1) * pitch + size > array.size_bytes:
            raise LockstepDivergence(FallbackReason.FINDING)
        if is_atomic:
            raise LockstepDivergence(FallbackReason.ATOMIC_STORE)
        shared_fields = size, bursts, pitch, is_write, False, bypass_l2
        for trace, start in zip(self.traces, starts):
            trace.transfers.append(Transfer(step, array, start, *shared_fields))

    def record_control_data(self, control_data: np.ndarray) -> None:
        for trace, core_choices in zip(self.traces, control_data):
            trace.control_data.setdefault(len(self.records), core_choices.tobytes())


def _select_rows(value: Value, rows: list[int]) -> Value:
    return value[rows] if isinstance(value, np.ndarray) and value.size else value


def run_in_lockstep(
    program: Program, trace: Trace, create_hook: HookFactory | None = None, *, sanitize: bool = True
) -> Fallback | None:
    """Fill in `trace` and return None, or leave it as it was and return the `Fallback`.

    With `sanitize`, the finished trace is checked too, and any finding causes a fallback.
    """
    try:
        _run_groups(program, trace, create_hook)
        trace.finished = True
        if sanitize and any(check_trace(trace)):
            raise LockstepDivergence(FallbackReason.FINDING)
        return None
    except LockstepDivergence as divergence:
        fallback = Fallback(divergence.reason)
    except Exception as error:  # the serial run shows whether it is a user error or a bug here
        fallback = Fallback(FallbackReason.EXCEPTION, error)
    logger.debug("%s runs serially: %s", trace.name, fallback.reason.value)
    trace.cores, trace.printed, trace.finished = [], [], False
    for array in trace.arrays:
        array.restore_contents()
    return fallback


def _run_groups(program: Program, trace: Trace, create_hook: HookFactory | None) -> None:
    if trace.blocks < MIN_BLOCKS:
        raise LockstepDivergence(FallbackReason.FEW_BLOCKS)
    if not program.supports_lockstep(trace):
        raise LockstepDivergence(FallbackReason.UNSUPPORTED_PROGRAM)
    cores: list[CoreTrace] = []
    instruction_count = 0
    with program.prepare_launch(trace) as body:
        for first in range(0, trace.blocks, MAX_GROUP_SIZE):
            blocks = list(range(first, min(first + MAX_GROUP_SIZE, trace.blocks)))
            group = LockstepGroup(Launch(trace, rows=len(blocks)), blocks, create_hook)
            for core in _run_with_splits(body, group):
                cores.append(core)
                instruction_count += len(core.records)
                if instruction_count > trace.device.max_instructions:
                    raise LockstepDivergence(FallbackReason.INSTRUCTION_LIMIT)
    if trace.printed:
        raise LockstepDivergence(FallbackReason.PRINT)
    trace.cores = sorted(cores, key=lambda core: core.block)


def _run_with_splits(body: BlockBody, initial_group: LockstepGroup) -> Iterator[CoreTrace]:
    pending, split_count = [initial_group], 0
    while pending:
        group = pending.pop()
        try:
            run_block_body(body, group)
            yield from group.traces
        except GroupSplit as split:
            rows: dict[Hashable, list[int]] = {}
            for row, key in enumerate(split.keys):
                rows.setdefault(key, []).append(row)
            if (split_count := split_count + len(rows) - 1) > MAX_SPLITS:
                raise LockstepDivergence(FallbackReason.SPLIT_LIMIT) from None
            pending += map(group.create_subgroup, rows.values())
        finally:
            # A group refers to itself, so its UB would stay until the next garbage collection.
            group.launch.decode_cache.clear()
            del group.launch.local_memory
