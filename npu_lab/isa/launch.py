"""The state that the cores of one launch share, and the reporting of findings.

On an error a board either stops or continues with wrong data. `raise_finding` models the first case
and `report_finding` the second.
"""

from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import NoReturn

import numpy as np

from npu_lab.machine.dtypes import NEVER_CAST, DataType, float32
from npu_lab.machine.findings import Finding, FindingTemplate, KernelError, MessageArgument, Term
from npu_lab.machine.memory import Buffer
from npu_lab.machine.source_location import SourceLocation
from npu_lab.machine.trace import Trace
from npu_lab.text.i18n import N_

U8, U12, U16, U32 = 2**8 - 1, 2**12 - 1, 2**16 - 1, 2**32 - 1  # maxima of unsigned bit fields
BRANCHES_PER_INSTRUCTION = 4


class DataRequired(BaseException):
    """A data-free run cannot continue: its next step depends on a value that was not computed."""


class Launch:
    """State shared by all cores. They run one at a time, so they share local memory too."""

    # Set by the scheduler. Takes the block index, the call site and the number of blocks to await.
    barrier: Callable[[int, SourceLocation, int], None]

    def __init__(self, trace: Trace, rows: int = 1) -> None:
        self.trace = trace
        local_bytes = max(kind.local_bytes for kind in trace.device.chip.core_kinds)
        self.local_memory = np.empty((rows, local_bytes), np.uint8)  # [core, local address]
        # The region that vector instructions address.
        self.ub = self.local_memory[:, : trace.device.chip.ub_bytes]
        # The sequential scheduler replaces this with a lookup of the running kernel's caller.
        self.find_caller: Callable[[bool], SourceLocation | None] = lambda _skip_only_call: None
        self.top_level_sites: set[int] = set()  # the ids of sites that have no caller
        self.has_data = True  # False in a data-free run, whose hook skips every effect
        self.decode_cache: dict[Hashable, object] = {}
        self.buffers: dict[Buffer, Buffer] = {}  # interns equal buffers, across cores too
        self.findings: dict[tuple[FindingTemplate, tuple[SourceLocation, ...]], Finding] = {}
        self.remaining_instructions = trace.device.max_instructions
        # Branches have a separate limit, which stops a loop that issues no instruction.
        self.remaining_branches = BRANCHES_PER_INSTRUCTION * trace.device.max_instructions
        self.remaining_characters = 500_000  # printf limit: far more would freeze a notebook


class FindingReporter:
    """Records a core's findings. A recurring finding is counted, not duplicated."""

    def __init__(self, launch: Launch, block: int, kind: int = 0) -> None:
        self.launch = launch
        self.spec = launch.trace.device.chip.core_kinds[kind]
        self.block = block
        self.decode_findings: set[Finding] = set()  # since the last decode began

    def report_finding(
        self,
        template: FindingTemplate,
        *sites: SourceLocation,
        **message_arguments: MessageArgument,
    ) -> None:
        """Record a finding that a board survives. A strict device raises KernelError for errors."""
        finding = self._record_finding(template, sites, message_arguments)
        if self.launch.trace.device.strict and finding.severity == "error":
            raise KernelError([finding])

    def raise_finding(
        self,
        template: FindingTemplate,
        *sites: SourceLocation,
        **message_arguments: MessageArgument,
    ) -> NoReturn:
        """Record a finding that stops a board or fails the build, and raise KernelError."""
        raise KernelError([self._record_finding(template, sites, message_arguments)])

    def _record_finding(
        self,
        template: FindingTemplate,
        sites: tuple[SourceLocation, ...],
        message_arguments: dict[str, MessageArgument],
    ) -> Finding:
        findings = self.launch.findings
        if (template, sites) not in findings:
            finding = template.create_finding(*sites, **message_arguments)
            caller = self.launch.find_caller(True)
            findings[template, sites] = replace(
                finding, count=0, callers=[caller] if caller else []
            )
        self.decode_findings.add(findings[template, sites])
        return self._count_occurrence(findings[template, sites])

    def _count_occurrence(self, finding: Finding) -> Finding:
        finding.count += 1
        if finding.cores[-1:] != [self.block]:
            finding.cores.append(self.block)
        return finding


OUT_OF_RANGE = FindingTemplate(
    "bad-parameter",
    N_("`{name}` of {call} is {value:,}, outside {minimum} to {maximum:,}"),
    (),
    N_(
        "The value goes into a field of fixed width. A board keeps only the bits that fit, with no"
        " error."
    ),
    N_(
        "check the arithmetic behind it and its unit. If the work really is that large, split it "
        "over several calls."
    ),
)
REPEAT_OUT_OF_RANGE = replace(OUT_OF_RANGE, lesson="12_profiling")


def check_range(
    core: FindingReporter,
    site: SourceLocation,
    name: str,
    value: int,
    maximum: int,
    minimum: int = 0,
    template: FindingTemplate = OUT_OF_RANGE,
) -> int:
    """Return `value` if `minimum` <= `value` <= `maximum`, and otherwise report a finding.

    A value that overflows a bit field is truncated, as on a board. Any other violation is fatal.
    """
    if minimum <= value <= maximum:
        return value
    is_bit_field = value > maximum and not maximum & (maximum + 1)
    report = core.report_finding if is_bit_field else core.raise_finding
    report(
        template,
        site,
        call=site.call,
        name=Term(name),
        value=value,
        minimum=minimum,
        maximum=maximum,
    )
    return value & maximum


MIXED_DTYPES = FindingTemplate(
    "dtype-mismatch",
    N_("{call} mixes {first_dtype} and {second_dtype}"),
    (N_("`{first}` is {first_dtype}, and `{second}` is {second_dtype}"),),
    N_(
        "No copy and no arithmetic instruction converts its operands. Ascend C has no such call, "
        "so the build fails."
    ),
    N_(
        "give both one dtype. To change it, use {api.cast}(dst, src, {say.round_mode}, count) "
        "within UB."
    ),
)


def fail_mixed_dtypes(
    core: FindingReporter,
    site: SourceLocation,
    first: str,
    first_dtype: DataType,
    second: str,
    second_dtype: DataType,
) -> NoReturn:
    names = {"call": site.call, "first": first, "second": second}
    core.raise_finding(
        MIXED_DTYPES, site, first_dtype=first_dtype, second_dtype=second_dtype, **names
    )


UNSUPPORTED_DTYPE = FindingTemplate(
    "dtype-mismatch",
    N_("{call} does not take {dtype}"),
    (),
    N_("The chip has this instruction only for {allowed}."),
    N_("allocate the tensor in one of those dtypes, or convert it with {api.cast} first."),
)
HOST_ONLY_DTYPE = FindingTemplate(
    "dtype-mismatch",
    N_("{call} does not take {dtype}"),
    (),
    N_("The chip has this instruction only for {allowed}, and no cast from or to {dtype}."),
    N_("use one of those dtypes. Convert an input on the host: x.astype(np.{example})."),
)


def require_dtype(
    core: FindingReporter, site: SourceLocation, dtype: DataType, *allowed: DataType
) -> None:
    if dtype not in allowed or dtype not in core.spec.dtypes:
        allowed = tuple(candidate for candidate in allowed if candidate in core.spec.dtypes)
        template = HOST_ONLY_DTYPE if dtype in NEVER_CAST else UNSUPPORTED_DTYPE
        example = float32 if float32 in allowed else next(iter(allowed), dtype)
        core.raise_finding(
            template, site, call=site.call, dtype=dtype, allowed=allowed, example=example.name
        )
