"""The serial path: runs the blocks of a launch one at a time, so that results are deterministic.

Blocks run in order until one reaches `sync_all`. That block becomes the leader: it runs each other
block up to the barrier, and then continues. Only then are threads needed, to keep the stack of each
waiting block.
"""

import threading
from collections.abc import Callable, Iterator
from contextvars import copy_context

import numpy as np

from npu_lab.isa.core import Core, ExecutionHook
from npu_lab.isa.launch import Launch
from npu_lab.isa.pipe import end_kernel
from npu_lab.machine.findings import FindingTemplate
from npu_lab.machine.memory import UNINITIALIZED_BYTE
from npu_lab.machine.source_location import SourceLocation
from npu_lab.runtime.program import BlockBody, Program
from npu_lab.text.i18n import N_

# Returns the instruction hook of a block.
HookFactory = Callable[[Launch, int], ExecutionHook | None]

MISSING_AT_BARRIER = FindingTemplate(
    "deadlock",
    N_("{say.sync_all} waits for ever for core {missing}"),
    (N_("{arrived} of {expected} cores arrive here"),),
    N_(
        "The barrier opens only when every core has called it. A board hangs until the task times "
        "out."
    ),
    N_(
        "call {say.sync_all} equally often on every core, outside any branch or loop that depends "
        "on the core's share of the work."
    ),
    lesson="07_softmax_many_cores",
)


def run_blocks(program: Program, launch: Launch, create_hook: HookFactory | None = None) -> None:
    """Fill in `launch.trace`. Raise KernelError on a finding that stops the launch."""
    launch.find_caller = program.get_caller_location
    with program.prepare_launch(launch.trace) as body:
        _BlockScheduler(body, launch, create_hook).run_all_blocks()


def run_block_body(body: BlockBody, core: Core) -> None:
    with np.errstate(all="ignore"):  # overflow to infinity is not a kernel error
        body(core)
    end_kernel(core)


class _Cancelled(BaseException):
    """Unwinds a waiting block when the launch has failed or was interrupted."""


class _Follower(threading.Thread):
    """A block that runs only while the leader waits for it."""

    def __init__(self, block: int, body: Callable[[int], None]) -> None:
        super().__init__(name=f"npu-lab core {block}", daemon=True)
        self.block, self.body, self.context = block, body, copy_context()
        self.resumed, self.paused = threading.Semaphore(0), threading.Semaphore(0)
        self.has_ended = self.is_cancelled = False
        self.error: BaseException | None = None

    def run(self) -> None:
        try:
            self.wait_for_resume()
            self.context.run(self.body, self.block)
        except BaseException as error:
            self.error = error
        finally:
            self.has_ended = True
            self.paused.release()

    def wait_for_resume(self) -> None:
        self.resumed.acquire()
        if self.is_cancelled:
            raise _Cancelled

    def run_to_barrier(self) -> None:
        """Run the block to its next barrier or its end."""
        if self.ident is None:
            self.start()
        self.resumed.release()
        while not self.paused.acquire(timeout=0.1):  # Windows cannot interrupt an untimed wait
            pass
        if self.error:
            raise self.error


class _BlockScheduler:
    def __init__(self, body: BlockBody, launch: Launch, create_hook: HookFactory | None) -> None:
        self.body, self.launch, self.create_hook = body, launch, create_hook
        self.unstarted: Iterator[int] = iter(range(launch.trace.blocks))
        self.followers: dict[int, _Follower] = {}
        self.running: dict[int, Core] = {}  # the blocks that have started and not ended
        self.waiting: dict[
            int, tuple[SourceLocation, int]
        ] = {}  # at a barrier: call site and block count
        launch.barrier = self.wait_at_barrier

    def run_all_blocks(self) -> None:
        try:
            for block in self.unstarted:
                self.run_block(block)
            self.advance_followers()
            for follower in self.followers.values():
                if not follower.has_ended:
                    self.report_deadlock(follower.block)
        finally:
            self.cancel_followers()

    def run_block(self, block: int) -> None:
        hook = self.create_hook(self.launch, block) if self.create_hook else None
        core = self.running[block] = Core(self.launch, block, hook)
        self.launch.trace.cores.append(core.trace)
        self.launch.local_memory.fill(UNINITIALIZED_BYTE)
        run_block_body(self.body, core)
        del self.running[block]

    def wait_at_barrier(self, block: int, site: SourceLocation, expected: int) -> None:
        saved_memory = self.launch.local_memory.copy()
        self.waiting[block] = site, expected
        if follower := self.followers.get(block):
            follower.paused.release()
            follower.wait_for_resume()
        else:
            self.followers |= {other: _Follower(other, self.run_block) for other in self.unstarted}
            self.advance_followers()
            if any(other not in self.waiting for other in range(expected)):
                self.report_deadlock(block)
        del self.waiting[block]
        self.launch.local_memory[:] = saved_memory

    def advance_followers(self) -> None:
        for follower in self.followers.values():
            if not follower.has_ended:
                follower.run_to_barrier()

    def report_deadlock(self, block: int) -> None:
        site, expected = self.waiting[block]
        missing = [str(other) for other in range(expected) if other not in self.waiting]
        missing_text = ", ".join(missing[:4] + ["..."] * (len(missing) > 4))
        arrived = expected - len(missing)
        self.running[block].raise_finding(
            MISSING_AT_BARRIER, site, missing=missing_text, arrived=arrived, expected=expected
        )

    def cancel_followers(self) -> None:
        # After an interrupt a follower may still be running. Its next instruction now raises.
        self.launch.remaining_instructions = self.launch.remaining_branches = 0
        for follower in self.followers.values():
            follower.is_cancelled = True
            follower.resumed.release()
        for follower in self.followers.values():
            if follower.ident is not None:
                follower.join(timeout=5)
