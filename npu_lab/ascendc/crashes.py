"""Finding templates for crashes of a C++ kernel, for which a board gives at most an error code."""

from npu_lab.machine.findings import FindingTemplate
from npu_lab.text.i18n import N_

_FAULT = N_("A board stops the core with an error code, or accesses unrelated memory.")
_UNDEFINED = N_("C++ leaves the result undefined, and a board goes on with a meaningless number.")

ASSERTION = FindingTemplate(
    "crash",
    N_("an assertion failed: {condition}"),
    (),
    N_("A board stops the core here too."),
    N_("print the values in the condition with printf, on the line before it."),
)
_NULL_POINTER = FindingTemplate(
    "crash",
    N_("a null pointer is dereferenced"),
    (),
    _FAULT,
    N_("initialize the pointer first. An argument that was passed as None is a null pointer."),
)
_TEMPLATES = {
    "division-by-zero": FindingTemplate(
        "crash",
        N_("an integer is divided by zero"),
        (),
        _UNDEFINED,
        N_("check the divisor. A share such as rows / cores is 0 when there are too few rows."),
    ),
    "division-overflow": FindingTemplate(
        "crash",
        N_("the minimum integer is divided by -1, and the result overflows"),
        (),
        _UNDEFINED,
        N_("divide in int64_t."),
    ),
    "bad-pointer": FindingTemplate(
        "crash",
        N_("an invalid pointer is dereferenced"),
        (N_("the address is {address:#x}, which is in none of the kernel's arrays"),),
        _FAULT,
        N_("check that the pointer was set, and that it comes from an argument of the kernel."),
    ),
    "overwritten": FindingTemplate(
        "crash",
        N_("a stray write has damaged the arguments of a call"),
        (),
        _FAULT,
        N_("look before this line for a write past the end of an array, or through a bad pointer."),
    ),
    "array-bounds": FindingTemplate(
        "crash",
        N_("an index is outside its array"),
        (),
        N_("The array is on the stack. A board reads or overwrites the variables next to it."),
        N_("check the index against the size that the array was declared with."),
    ),
    "stack-overflow": FindingTemplate(
        "crash",
        N_("the stack overflows"),
        (),
        N_("A core's stack is far smaller than a CPU's. It holds every local variable and call."),
        N_("keep large arrays in a TBuf, and write a recursion as a loop."),
    ),
    "endless-loop": FindingTemplate(
        "crash",
        N_("a loop was stopped, as it seems never to end"),
        (N_("it was running this line, and had long issued no instruction"),),
        N_("A board hangs here until the task times out."),
        N_("check that the loop's counter moves, and that an unsigned one cannot pass below 0."),
    ),
    "missing-return": FindingTemplate(
        "crash",
        N_("a function ends without returning its value"),
        (),
        _UNDEFINED,
        N_("add a return on every path, or declare the function void."),
    ),
    "bad-call": FindingTemplate(
        "crash",
        N_("a function is called through a bad pointer"),
        (),
        _FAULT,
        N_("initialize the pointer first. An argument that was passed as None is a null pointer."),
    ),
    "trap": FindingTemplate(
        "crash",
        N_("the kernel executes a trap"),
        (),
        N_("A board stops the core here too."),
        N_("look at the condition that led to this line."),
    ),
}


def get_crash_template(reason: str, address: int = 0) -> FindingTemplate:
    """Return the template for a `Crash` with this `reason` and faulting `address`."""
    is_null = reason == "bad-pointer" and abs(address) < 2**16
    return _NULL_POINTER if is_null else _TEMPLATES[reason]
