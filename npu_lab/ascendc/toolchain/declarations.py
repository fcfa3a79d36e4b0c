"""The functions and types that our headers declare, for the hints in compile errors."""

import re
from dataclasses import dataclass, field
from functools import cache

from npu_lab.ascendc.toolchain.clang import INCLUDE_DIRECTORY
from npu_lab.ascendc.toolchain.sources import find_bracket_end

_INTERNAL = re.compile(r"namespace npu_lab \{")
_TYPE = re.compile(r"(?:class|struct) ([A-Z]\w\w+)\s*[{:]")
_FUNCTION = re.compile(
    r"(?:template <([^;{}]*?)>\s+)?(?:[\w:]+(?:<[^;{}()]*>)?[*&]? )+([A-Z]\w+)"
    r"\(((?:[^()]|\([^()]*\))*)\)\s*(?:const\s*)?\{"
)


@dataclass
class Declaration:
    forms: list[str] = field(default_factory=list)  # such as `Add(dst, src0, src1, count)`
    is_method: bool = True  # no form is a free function or a type

    @property
    def is_instruction(self) -> bool:
        return "(dst" in self.forms[0]


@cache
def read_declarations() -> dict[str, Declaration]:
    """Return each public function and type of include/ascendc/ by its name."""
    text = _read_headers()
    types = list(_TYPE.finditer(text))
    bodies = [
        range(match.end(), find_bracket_end(text, text.index("{", match.start())))
        for match in types
    ]
    declarations = {match[1]: Declaration([match[1]], is_method=False) for match in types}
    for function in _FUNCTION.finditer(text):
        template, name, parameters = function.groups("")
        declaration = declarations.setdefault(name, Declaration())
        declaration.is_method &= any(function.end() in body for body in bodies)
        if (form := _format_call(template, name, parameters)) not in declaration.forms:
            declaration.forms.append(form)
    return declarations


def _read_headers() -> str:
    text = "\n".join(
        path.read_text("utf-8") for path in sorted(INCLUDE_DIRECTORY.glob("ascendc/*.h"))
    )
    text = re.sub(r"//.*|/\*.*?\*/", "", text).replace("\\\n", " ")
    while internal := _INTERNAL.search(text):
        text = text[: internal.start()] + text[find_bracket_end(text, internal.end() - 1) :]
    # A macro that defines a family of functions is expanded once for each member.
    for macro, body in re.findall(r"#define (NPU_LAB_\w+)\(Name\)(.*)", text):
        for member in re.findall(rf"^{macro}\((\w+)\)", text, re.MULTILINE):
            text += "\n" + body.replace(" Name(", f" {member}(")
    return re.sub(r"#define \w+\(Name\).*", "", text)


def _format_call(template: str, name: str, parameters: str) -> str:
    """Format a call, with the template arguments that the compiler cannot deduce."""
    required = [parameter for parameter in template.split(",") if "=" not in parameter]
    explicit = [
        parameter
        for parameter in _get_names(required)
        if not re.search(rf"\b{parameter}\b", parameters)
    ]
    arguments = _get_names(
        re.sub(r"<[^<>]*>|\([^()]*\)|\{[^{}]*\}|\[\w*\]", "", parameters).split(",")
    )
    brackets = f"<{', '.join(explicit)}>" if explicit else ""
    return f"{name}{brackets}({', '.join(arguments)})"


def _get_names(parameters: list[str]) -> list[str]:
    token_lists = (re.findall(r"\w+", parameter.partition("=")[0]) for parameter in parameters)
    return [tokens[-1] for tokens in token_lists if tokens]
