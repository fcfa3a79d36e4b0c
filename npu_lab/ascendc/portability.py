"""Finding templates for the violations that toolchain/restrictions.py detects.

All are warnings, because the vendor's device compiler is not available to confirm them.
"""

from npu_lab.ascendc.language import Cpp
from npu_lab.ascendc.toolchain.instrument import Mark
from npu_lab.ascendc.toolchain.restrictions import Violation
from npu_lab.machine.findings import Finding, FindingTemplate
from npu_lab.text.i18n import N_

_NO_SUCH_ARITHMETIC = N_(
    "The scalar unit computes only in float and in integers, so the device compiler refuses this."
)
_NOT_IN_KERNELS = N_("The vendor lists this among the parts of C++ that a kernel may not use.")
_MESSAGES = {
    "half-arithmetic": (
        N_("half scalars are used in arithmetic or a comparison"),
        _NO_SUCH_ARITHMETIC,
        N_("convert each with static_cast<float>, and the result with static_cast<half>."),
    ),
    "bfloat16-cast": (
        N_("a bfloat16_t scalar is cast"),
        _NO_SUCH_ARITHMETIC,
        N_("convert it with ToFloat(value) and ToBfloat16(value)."),
    ),
    "double": (
        N_("this arithmetic is done in double"),
        _NO_SUCH_ARITHMETIC,
        N_("use float. A constant such as 0.5 is a double too: write 0.5f."),
    ),
    "unsigned-float": (
        N_("a cast between an unsigned integer and a float"),
        N_("The scalar unit converts only signed integers, so the device compiler refuses this."),
        N_("go through a signed type, as in static_cast<float>(static_cast<int32_t>(n))."),
    ),
    "host-function": (
        N_("a kernel calls `{name}`, which is not marked __aicore__"),
        N_("It is compiled only for the host, so the device compiler refuses the call."),
        N_("write `__aicore__ inline` before its definition."),
    ),
    "recursion": (N_("`{name}` is recursive"), _NOT_IN_KERNELS, N_("write it as a loop.")),
    "virtual": (
        N_("a virtual function is called"),
        _NOT_IN_KERNELS,
        N_("choose between the classes with a template parameter."),
    ),
    "heap": (
        N_("memory is allocated on the heap"),
        _NOT_IN_KERNELS,
        N_("use an array of fixed size, or a TBuf."),
    ),
    "standard-library": (
        N_("a kernel calls `{name}` from the standard library"),
        _NOT_IN_KERNELS,
        N_("use an instruction of Ascend C, or write it out in an `__aicore__` function."),
    ),
    "lost-gm": (
        N_("`{name}` points into GM, and here becomes a pointer without __gm__"),
        N_("On the chip, a pointer's type says which memory it is in. A plain one is not in GM."),
        N_("keep the qualifier, as in (__gm__ half*){name}."),
    ),
    "buffer-count": (
        N_("InitBuffer gives a TBuf a number of buffers"),
        N_("A TBuf is one buffer. The vendor's current header refuses this form."),
        N_("write InitBuffer(buf, bytes)."),
    ),
}
_TEMPLATES = {
    rule: FindingTemplate("not-portable", title, (), why, advice)
    for rule, (title, why, advice) in _MESSAGES.items()
}


def create_warning(violation: Violation, language: Cpp) -> Finding:
    site = language.resolve_mark(Mark(violation.location, violation.name))
    return _TEMPLATES[violation.rule].create_finding(site, name=violation.name)
