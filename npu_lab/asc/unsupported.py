"""The API of the real pyasc 1.1.1, and findings for the parts of it that are not emulated.

With its modules' names, its classes' members and its overloads, the emulator distinguishes an
unsupported feature from a learner's error. The data is in `pyasc_names.json`, which
`tests/pyasc/list_names.py` generates.
"""

import json
from collections.abc import Collection
from importlib.resources import files
from typing import NoReturn

from npu_lab.asc.context import raise_not_emulated
from npu_lab.asc.source import PYASC
from npu_lab.isa.vector.registry import get_cpp_name
from npu_lab.library.unsupported import find_alternative
from npu_lab.machine.source_location import SourceLocation
from npu_lab.text.i18n import _

_API = json.loads(files("npu_lab.asc").joinpath("pyasc_names.json").read_text(encoding="utf-8"))
_CLASS_NAMES = {"Scalar": "PlainValue", "PerCoreScalar": "PlainValue", "Kernel": "JITFunction"}

MODULES: dict[str, list[str]] = {path: names.split() for path, names in _API["modules"].items()}


def get_pyasc_members(cls: type) -> list[str]:
    """Return the members of the pyasc classes that correspond to `cls` and its bases."""
    class_names = [base.__name__ for base in cls.__mro__ if base.__module__.startswith("npu_lab.")]
    member_lists = [_API["classes"].get(_CLASS_NAMES.get(name, name), "") for name in class_names]
    return " ".join(member_lists).split()


def _get_overloads(call: str) -> list[list[str]]:
    """Return the parameters of each overload of `call`, such as `TBuf.get`. `?` marks a default."""
    forms: str | None = _API["calls"].get(call, _API["calls"].get(f"{call}.__init__"))
    return [] if forms is None else [form.split() for form in forms.split("|")]


def has_keyword(call: str, keyword: str) -> bool:
    return any(keyword == name.rstrip("?") for form in _get_overloads(call) for name in form)


def has_overload(call: str, positional_count: int, keywords: Collection[str]) -> bool:
    """Return whether pyasc's `call` accepts `positional_count` arguments and then `keywords`."""
    for form in _get_overloads(call):
        remaining = form[positional_count:]
        required = {name for name in remaining if not name.endswith("?")}
        allowed = {name.rstrip("?") for name in remaining}
        if positional_count <= len(form) and required <= set(keywords) <= allowed:
            return True
    return False


def reject_unsupported(path: str, site: SourceLocation | None = None) -> NoReturn:
    """Raise a finding for `path`, such as `asc.mmad`, `asc.TPosition.A1` or `TPipe.to_ir`."""
    name = path.rpartition(".")[2]
    cpp_name = get_cpp_name(name) if name.islower() else name
    alternative = find_alternative(cpp_name, PYASC, path.removeprefix("asc."))
    fallback = _("the calls that docs/language.md and docs/instructions.md list")
    raise_not_emulated(path, alternative or fallback, site)


def reject_unsupported_form(
    call: str, keyword: str = "", site: SourceLocation | None = None
) -> NoReturn:
    """Raise a finding for an overload or `keyword` of `call` that is not emulated."""
    name = call.removesuffix(".__init__")
    what = f"{name}({keyword}=...)" if keyword else _("this form of {call}").format(call=name)
    raise_not_emulated(what, _("a form in docs/language.md or docs/instructions.md"), site)
