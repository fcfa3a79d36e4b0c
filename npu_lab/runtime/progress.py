"""The budget of a loop that may be endless, in either language.

The instruction limit would stop such a loop only after minutes if its instructions are slow, and
never if it issues none. But a kernel that makes progress keeps accessing new addresses in GM, of
which there are finitely many. So the budget is the CPU time between two such accesses.
"""

from collections.abc import Callable
from typing import NoReturn

from npu_lab.isa.core import Core
from npu_lab.machine.device import MAX_INSTRUCTIONS
from npu_lab.machine.findings import FindingTemplate
from npu_lab.machine.source_location import SourceLocation
from npu_lab.runtime.lockstep import LockstepGroup
from npu_lab.text.i18n import N_

TIMEOUT_SECONDS = 7.0  # at the default `max_instructions`, and in proportion at any other
MIN_TIMEOUT_SECONDS = 1.0
LOCKSTEP_FRACTION = 0.25  # a group gets less time, since a serial run follows
POLL_SECONDS = 0.1

NO_PROGRESS = FindingTemplate(
    "deadlock",
    N_("a loop was stopped after {seconds:.0f} s in which it accessed no new address in GM"),
    (N_("it had not ended"),),
    N_("If the loop is endless, a board hangs here until the task times out."),
    N_(
        "check that the loop changes what its condition tests, and that an unsigned counter cannot "
        "pass below 0. `with lab.device(max_instructions={more}):` allows it longer."
    ),
    lesson="01_exp_tiles",
)


class ProgressBudget:
    def __init__(self, core: Core, clock: Callable[[], float]) -> None:
        """Monitor the block that runs on `core`. `clock` returns CPU time in seconds."""
        self.core, self.clock = core, clock
        self.limit = core.launch.trace.device.max_instructions
        self.seconds = max(MIN_TIMEOUT_SECONDS, TIMEOUT_SECONDS * self.limit / MAX_INSTRUCTIONS)
        self.seconds *= LOCKSTEP_FRACTION if isinstance(core, LockstepGroup) else 1
        self._addresses: set[tuple[object, int, bool]] = set()
        self._transfer_count = 0
        self.reset_deadline()

    def reset_deadline(self) -> None:
        self._deadline = self.clock() + self.seconds

    def is_exhausted(self) -> bool:
        """Return whether the deadline has passed. An access to a new address resets it first."""
        transfers = self.core.trace.transfers[self._transfer_count :]
        self._transfer_count += len(transfers)
        address_count = len(self._addresses)
        self._addresses.update(
            (transfer.array, transfer.start, transfer.is_write)
            for transfer in transfers
            if 0 <= transfer.start < transfer.array.size_bytes
        )
        if len(self._addresses) > address_count:
            self.reset_deadline()
        return self.clock() > self._deadline

    def stop_launch(
        self, site: SourceLocation, template: FindingTemplate = NO_PROGRESS
    ) -> NoReturn:
        self.core.raise_finding(template, site, seconds=self.seconds, more=4 * self.limit)
