"""The core that is executing the kernel, and the findings specific to the Python front end."""

from contextvars import ContextVar
from typing import NoReturn

from npu_lab.asc.source import get_call_site
from npu_lab.isa.core import Core
from npu_lab.machine.findings import FindingTemplate, KernelError
from npu_lab.machine.source_location import SourceLocation
from npu_lab.text.i18n import N_

current_core: ContextVar[Core | None] = ContextVar("core", default=None)


def get_current_core() -> Core:
    core = current_core.get()
    if core is None:
        raise RuntimeError(
            "this call works only inside a running kernel; launch it as kernel[cores](...), "
            "with the number of cores in square brackets"
        )
    return core


def count_branch(core: Core) -> None:
    """Count a branch against the instruction limit, so that a loop with no instructions ends."""
    core.launch.remaining_branches -= 1
    if core.launch.remaining_branches < 0:
        core.fail_instruction_limit(get_call_site("loop"))


REJECTED = FindingTemplate(
    "not-portable",
    N_("pyasc does not compile `{what}` here"),
    (),
    N_("The emulator runs a kernel as Python, but pyasc translates it to C++ and rejects this."),
    N_("write `{instead}`."),
)
MISCOMPILED = FindingTemplate(
    "not-portable",
    N_("`{what}` does not do on a board what it does in Python"),
    (),
    N_(
        "pyasc compiles it with no error, into code that has no effect. The emulator does the same."
    ),
    N_("write `{instead}`."),
)


def warn_nonportable(
    call: str, what: str, instead: str, template: FindingTemplate = REJECTED
) -> None:
    """Warn that pyasc rejects or miscompiles the code `what`, and suggest the code `instead`."""
    if core := current_core.get():
        core.report_finding(template, get_call_site(call), what=what, instead=instead)


INVALID_ARGUMENT = FindingTemplate(
    "bad-parameter",
    N_("`{name}` of {call} cannot be {value}"),
    (),
    N_("The build would reject this call."),
    N_("pass it in this form: {wanted}"),
)


def reject_argument(call: str, name: str, value: object, expected: str) -> NoReturn:
    text = repr(value)
    text = text if len(text) <= 40 and " at 0x" not in text else type(value).__name__
    get_current_core().raise_finding(
        INVALID_ARGUMENT, get_call_site(call), call=call, name=name, value=text, wanted=expected
    )


NO_MATCHING_OVERLOAD = FindingTemplate(
    "bad-parameter",
    N_("these arguments fit no form of {call}"),
    (),
    N_("The build would reject this call."),
    N_("write it as: {usage}"),
)


def reject_overload(call: str, usage: str) -> NoReturn:
    get_current_core().raise_finding(
        NO_MATCHING_OVERLOAD, get_call_site(call), call=call, usage=usage
    )


NOT_EMULATED = FindingTemplate(
    "bad-parameter",
    N_("{what} is not emulated"),
    (),
    N_("pyasc has it, but the emulator covers only the basic instructions of the vector core."),
    N_("use {instead}."),
    lesson="13_to_ascend_c",
)


def raise_not_emulated(what: str, instead: str, site: SourceLocation | None = None) -> NoReturn:
    site = site or get_call_site(what)
    if core := current_core.get():
        core.raise_finding(NOT_EMULATED, site, what=what, instead=instead)
    raise KernelError([NOT_EMULATED.create_finding(site, what=what, instead=instead)])
