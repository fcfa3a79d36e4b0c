"""Finding templates for crashes of host code, where they differ from a kernel's."""

from dataclasses import replace

from npu_lab.ascendc.crashes import ASSERTION, get_crash_template
from npu_lab.machine.findings import FindingTemplate
from npu_lab.text.i18n import N_

_KILLED = N_("This is host code. On Linux it would be killed here, or go on with damaged memory.")
_ENDS = N_("This is host code, and the program ends here.")

NULL_POINTER = FindingTemplate(
    "crash",
    N_("a null pointer is dereferenced"),
    (),
    _KILLED,
    N_("check the result of the call that returned the pointer. A null pointer indicates failure."),
)
OUT_OF_MEMORY = FindingTemplate(
    "crash",
    N_("host code needs more than the limit of {limit:,} bytes of memory"),
    (),
    N_("The allocation fails with std::bad_alloc, and the program ends here."),
    N_("check the size that is requested, and that every loop that adds elements ends."),
)
_HOST_TEMPLATES = {
    "assert": replace(ASSERTION, why=_ENDS),
    "abort": replace(get_crash_template("trap"), title=N_("the program aborts"), why=_ENDS),
    "throw": FindingTemplate(
        "crash",
        N_("an exception is thrown: {condition}"),
        (),
        N_("The emulator runs no `catch`, so an exception always ends the host code."),
        N_("look at the condition that led to this line."),
    ),
    "bad-free": FindingTemplate(
        "crash",
        N_("memory is freed twice, or did not come from malloc or new"),
        (),
        _KILLED,
        N_("free each allocation once: malloc with free, and new with delete."),
    ),
    "bad-pointer": FindingTemplate(
        "crash",
        N_("an invalid pointer is dereferenced"),
        (N_("the address is {address:#x}"),),
        _KILLED,
        N_("check that the pointer was set, and that the index is within its array."),
    ),
    "stack-overflow": replace(
        get_crash_template("stack-overflow"),
        # Reads in libc++ are not instrumented, so a bad one traps like a stack overflow.
        title=N_("the stack overflows, or the C++ library was given a bad pointer"),
        why=_KILLED,
        advice=N_(
            "keep large arrays in a std::vector, check that each recursion ends, and give the "
            "library no device pointer."
        ),
    ),
    "device-call": FindingTemplate(
        "crash",
        N_("the host calls a function that runs only on a core"),
        (),
        N_("The vendor's compiler refuses this: the host has no UB and no vector unit."),
        N_("call it from a __global__ function, and launch that."),
    ),
    "bad-call": replace(NULL_POINTER, title=get_crash_template("bad-call").title),
}


def get_host_crash_template(reason: str, address: int = 0) -> FindingTemplate:
    if reason == "bad-pointer" and abs(address) < 2**16:
        return NULL_POINTER
    reason = "abort" if reason == "trap" else reason
    return _HOST_TEMPLATES.get(reason) or replace(get_crash_template(reason), why=_KILLED)
