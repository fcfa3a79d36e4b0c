"""`insert_sync`: pyasc deletes a kernel's explicit flags and barriers, and generates others.

It is enabled whenever a kernel has a `LocalTensorAuto`. pyasc enqueues and dequeues a queue's
tensor after each write, and fences each `get_value` and `set_value`. Nothing else is ordered, so
races remain possible, and the race detector finds them. pyasc analyses the entire kernel to
classify tensors as loaded or stored; the emulator classifies each at its first copy.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from npu_lab.isa import sync
from npu_lab.isa.core import Core
from npu_lab.isa.enums import HardEvent, PipeID, TPosition
from npu_lab.isa.queues import Queue
from npu_lab.isa.tensors import BufferAllocation, Tensor, UbTensor
from npu_lab.machine.findings import FindingTemplate
from npu_lab.machine.memory import Buffer
from npu_lab.machine.source_location import SourceLocation
from npu_lab.machine.trace import Action, Record, V
from npu_lab.text.i18n import N_

LOADED_AND_STORED = FindingTemplate(
    "race",
    N_("the LocalTensorAuto `{name}` is both loaded and stored"),
    (N_("loads it"), N_("stores it")),
    N_("pyasc makes such a tensor a VECOUT queue, whose flags make nothing wait for the load."),
    N_("compute into a second LocalTensorAuto, and store that one."),
    is_warning=True,  # another tensor's flags may incidentally order this one too
)


@dataclass
class CopySites:
    """The call sites that last loaded and stored an automatic tensor."""

    load: SourceLocation | None = None
    store: SourceLocation | None = None


class InsertedSync:
    """The inserted synchronization of one core, called before each instruction on tensors."""

    def __init__(self, core: Core, is_enabled: bool) -> None:
        self.core, self.is_enabled = core, is_enabled
        self.copy_sites: dict[Buffer, CopySites] = {}
        self.allocations: dict[object, BufferAllocation] = {}  # by unrolled call site
        self._pending_loads: dict[
            Buffer, tuple[SourceLocation, int]
        ] = {}  # the flag that each load set
        self._deferred_action: Callable[[], None] | None = None  # to run after the last instruction
        # The kernel's wait_flag calls are now deleted, so clear the flags that it set explicitly.
        for flag, is_queue_flag in enumerate(core.ids_in_use):
            if is_enabled and not is_queue_flag:
                core.flags[flag] = None

    def __call__(self, record: Record, tensors: tuple[Tensor, ...]) -> None:
        self._run_deferred_action()
        site = record.site
        allocations = [tensor.allocation for tensor in tensors if isinstance(tensor, UbTensor)]
        for allocation in allocations:
            self._await_load(site, allocation.buffer)
        if record.action in (Action.LOAD, Action.STORE):
            self._sync_copy(site, allocations[0], record.action is Action.LOAD)
        elif self.is_enabled and record.action in (Action.SCALAR_LOCAL, Action.SCALAR_GM):
            self._set_and_wait_flag(site, HardEvent.V_S)
            self._deferred_action = partial(self._set_and_wait_flag, site, HardEvent.S_V)
        elif self.is_enabled and record.pipe == V:
            self._deferred_action = partial(sync.pipe_barrier, self.core, site, PipeID.PIPE_V)

    def reuse_buffer(self, site: SourceLocation, buffer: Buffer) -> None:
        """Free and reallocate `buffer`, as its queue does in each further iteration of a loop."""
        self._run_deferred_action()
        copy_sites = self.copy_sites[buffer]
        if copy_sites.store or copy_sites.load:
            event = HardEvent.MTE3_V if copy_sites.store else HardEvent.V_MTE2
            self._wait_flag(site, self._set_flag(site, event), buffer)

    def finish_block(self, site: SourceLocation) -> None:
        self._run_deferred_action()
        for buffer, (load, _flag) in list(self._pending_loads.items()):
            self._await_load(load, buffer)
        if self.is_enabled:
            sync.pipe_barrier(self.core, site, PipeID.PIPE_ALL)

    def _sync_copy(self, site: SourceLocation, allocation: BufferAllocation, is_load: bool) -> None:
        position = allocation.queue.position if isinstance(allocation.queue, Queue) else None
        if copy_sites := self.copy_sites.get(allocation.buffer):
            copy_sites.load, copy_sites.store = (
                (site, copy_sites.store) if is_load else (copy_sites.load, site)
            )
            position = TPosition.VECOUT if copy_sites.store else TPosition.VECIN
            if copy_sites.load and copy_sites.store:
                name = allocation.buffer.name
                self.core.report_finding(
                    LOADED_AND_STORED, copy_sites.load, copy_sites.store, name=name
                )
        if self.is_enabled and is_load and position is TPosition.VECIN:
            self._deferred_action = partial(self._signal_load, site, allocation.buffer)
        elif self.is_enabled and not is_load and position is TPosition.VECOUT:
            self._set_and_wait_flag(site, HardEvent.V_MTE3)

    def _run_deferred_action(self) -> None:
        action, self._deferred_action = self._deferred_action, None
        if action:
            action()

    def _signal_load(self, site: SourceLocation, buffer: Buffer) -> None:
        self._pending_loads[buffer] = site, self._set_flag(site, HardEvent.MTE2_V)

    def _await_load(self, site: SourceLocation, buffer: Buffer) -> None:
        if buffer in self._pending_loads:
            self._wait_flag(site, self._pending_loads.pop(buffer)[1])

    def _set_and_wait_flag(self, site: SourceLocation, event: HardEvent) -> None:
        self._wait_flag(site, self._set_flag(site, event))

    def _set_flag(self, site: SourceLocation, event: HardEvent) -> int:
        flag = sync.reserve_flag(self.core, site, sync.get_first_flag(self.core, event))
        sync.issue_set(self.core, site, flag, "queue")
        return flag

    def _wait_flag(
        self, site: SourceLocation, flag: int, invalidated_buffer: Buffer | None = None
    ) -> None:
        uninitialized_spans = (
            ((invalidated_buffer.start, invalidated_buffer.stop),) if invalidated_buffer else ()
        )
        self.core.ids_in_use[flag] = False
        sync.issue_wait(self.core, site, flag, "queue", uninitialized_spans)


def install_inserted_sync(core: Core) -> InsertedSync:
    """Return the `InsertedSync` of `core`, installing one on the first call."""
    if not isinstance(core.before_instruction, InsertedSync):
        is_enabled = core.launch.trace.options.get("insert_sync") is not False
        core.before_instruction = InsertedSync(core, is_enabled)
    return core.before_instruction


def keeps_explicit_flags(core: Core) -> bool:
    """Return False if pyasc deletes the kernel's set_flag, wait_flag and pipe_barrier calls."""
    return core.before_instruction is None or not install_inserted_sync(core).is_enabled
