"""Instructions that both kernel languages declare, but that the 910B does not support."""

from typing import NoReturn

from npu_lab.isa.core import Core
from npu_lab.machine.findings import FindingTemplate, Term
from npu_lab.machine.source_location import SourceLocation
from npu_lab.text.i18n import N_

# The replacement on the 910B for each unsupported instruction.
REPLACEMENTS = {
    "mrg_sort4": "mrg_sort",
    "rp_sort16": "sort32",
    "proposal_concat": "sort32",
    "proposal_extract": "gather_mask",
    "scatter": "gather",
}

UNSUPPORTED_INSTRUCTION = FindingTemplate(
    "bad-parameter",
    N_("the 910B has no {call}"),
    (),
    N_("The language names it for other Ascend chips. The vendor lists it as unsupported on A2."),
    N_("use {instead}."),
    lesson="13_to_ascend_c",
)


def reject_instruction(core: Core, site: SourceLocation, name: str) -> NoReturn:
    core.raise_finding(
        UNSUPPORTED_INSTRUCTION, site, call=site.call, instead=Term(REPLACEMENTS[name])
    )
