"""Explanations of the exceptions that Python itself raises in a kernel.

If the code is valid pyasc that the emulator does not support, the exception becomes a finding.
Otherwise it propagates, with a note if the code uses a NumPy or C++ idiom.
"""

import difflib
import re
from collections.abc import Iterable
from enum import Enum
from types import FrameType
from typing import cast

from npu_lab.asc.context import get_current_core
from npu_lab.asc.scalar import Scalar
from npu_lab.asc.scalar_functions import report_host_function, report_missing_function
from npu_lab.asc.source import format_literal, get_frame_site
from npu_lab.asc.unsupported import (
    MODULES,
    get_pyasc_members,
    has_keyword,
    has_overload,
    reject_unsupported,
    reject_unsupported_form,
)
from npu_lab.isa.vector.registry import LANEWISE_OPCODES
from npu_lab.machine.findings import FindingTemplate
from npu_lab.runtime.introspection import remove_emulator_frames
from npu_lab.text.i18n import N_, _

# Names from NumPy or the vendor's manual, and their closest equivalents in pyasc.
_EQUIVALENT_NAMES = {
    "subs": "adds",
    "divs": "muls",
    "log": "ln",
    "sum": "reduce_sum",
    "mean": "reduce_sum",
    "maximum": "max",
    "minimum": "min",
    "en_que": "enque",
    "de_que": "deque",
}


def find_closest_name(name: str, known: Iterable[str]) -> str | None:
    """Return the entry of `known` closest to `name`, which may be in CamelCase, or None."""
    snake_case, names = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower(), list(known)
    suggestion = _EQUIVALENT_NAMES.get(snake_case)
    if suggestion in names:
        return suggestion
    return next(iter(difflib.get_close_matches(snake_case, names, 1)), None)


PLAIN_NUMBER = FindingTemplate(
    "bad-parameter",
    N_("the plain number {value} has no `.{name}`"),
    (),
    N_(
        "Only a runtime scalar has that. pyasc makes one of every conditional expression, but the "
        "emulator runs it as Python, where the constant in `8 if c else n` stays a constant."
    ),
    N_("make the constant a runtime scalar: asc.number({value}, asc.{dtype})."),
)


def explain_exception(error: AttributeError | NameError | TypeError) -> None:
    """Raise a finding that replaces `error`, or add a note to `error` if one applies."""
    entry = remove_emulator_frames(error.__traceback__)
    if entry is None:
        return
    while entry.tb_next:
        entry = entry.tb_next
    if isinstance(error, AttributeError):
        _explain_attribute_error(error, entry.tb_frame)
    elif isinstance(error, NameError):
        _explain_name_error(error.name or "", entry.tb_frame)
    else:
        _explain_type_error(error, entry.tb_frame)


def _explain_attribute_error(error: AttributeError, frame: FrameType) -> None:
    owner, name = error.obj, error.name or ""
    cls = owner if isinstance(owner, type) else type(owner)
    if cls in (int, float) and name in get_pyasc_members(Scalar):
        dtype = "int32" if cls is int else "float32"
        value = format_literal(cast(float, owner))
        get_current_core().raise_finding(
            PLAIN_NUMBER, get_frame_site(frame, name), value=value, name=name, dtype=dtype
        )
    members = get_pyasc_members(cls)
    if name in members:
        reject_unsupported(f"{cls.__name__}.{name}", get_frame_site(frame, name))
    elif members and issubclass(cls, Enum):
        error.add_note(f"{cls.__name__} has {', '.join(cls.__members__)}")
    elif suggestion := find_closest_name(
        name, [member for member in members if hasattr(cls, member)]
    ):
        error.add_note(
            f"In pyasc, try .{suggestion}" + "(...)" * callable(getattr(cls, suggestion))
        )


def _explain_name_error(name: str, frame: FrameType) -> None:
    """Report a pyasc `name` that `from asc import *` omitted because it is not emulated."""
    if name in MODULES["asc"] and _is_emulator_object(frame.f_globals.get("get_block_num")):
        reject_unsupported(f"asc.{name}", get_frame_site(frame, name))


def _explain_type_error(error: TypeError, frame: FrameType) -> None:
    if "does not support ufuncs" in str(error) or "__array_ufunc__" in str(error):
        report_host_function(get_frame_site(frame, "NumPy"), is_fatal=True)
    if missing := re.search(r"type Scalar which has no callable (\w+) method", str(error)):
        report_missing_function(
            get_frame_site(frame, "NumPy"), missing[1], missing[1], [], is_fatal=True
        )
    # Python's message names the function and any unexpected keyword.
    if signature_error := re.match(
        r"([\w.]+)\(\) (?:got an unexpected keyword argument '(\w+)')?", str(error)
    ):
        call = signature_error[1].replace(".__new__", ".__init__")
        keyword = signature_error[2] or ""
        global_value = frame.f_globals.get(call.partition(".")[0])
        if callable(global_value) and not _is_emulator_object(global_value):
            return  # the learner's function shadows one of pyasc's
        site = get_frame_site(frame, call)
        arguments = site.language.get_call_names(site).arguments
        keywords = [key for key in arguments if isinstance(key, str)]
        if has_keyword(call, keyword):
            reject_unsupported_form(call, keyword, site)
        if arguments and has_overload(call, len(arguments) - len(keywords), keywords):
            reject_unsupported_form(call, "", site)
        if call in LANEWISE_OPCODES and "missing" in str(error):
            opcode = LANEWISE_OPCODES[call]
            parameters = [*opcode.operands, *["scalar"] * opcode.has_scalar, "count"]
            note = _("An instruction works on tensors in UB, and returns nothing: {usage}")
            error.add_note(note.format(usage=f"asc.{call}({', '.join(parameters)})"))


def _is_emulator_object(value: object) -> bool:
    return str(getattr(value, "__module__", "")).startswith("npu_lab.asc")
