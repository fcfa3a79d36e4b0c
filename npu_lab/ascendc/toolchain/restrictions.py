"""Detects C++ that clang accepts and the vendor's device compiler would reject.

The rules come from the vendor's list of C++ restrictions, and from its compiler's messages as users
quote them. Only code reachable from a kernel is checked, since host code has no such restrictions.
"""

import linecache
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from npu_lab.ascendc.toolchain import ir
from npu_lab.ascendc.toolchain.sources import Source

DEVICE_ANNOTATION = "npu_lab.device"  # the annotation that `__aicore__` expands to
VIOLATION_PREFIX = (
    "npu_lab.refused."  # Our headers annotate a function with this and a rule's name.
)
_ARITHMETIC = r"= (?:fadd|fsub|fmul|fdiv|frem|fcmp \w+)"
_INSTRUCTIONS = {
    "half-arithmetic": re.compile(rf"{_ARITHMETIC} half "),
    "double": re.compile(rf"{_ARITHMETIC} double |= fptosi double |= sitofp .* to double"),
    "unsigned-float": re.compile(r"= (?:uitofp|fptoui) "),
}
_CONSTANT_ARGUMENT = re.compile(r", [\w ]+ [-\d][\w.+-]*\)")
# Every report of this error quotes an explicit cast, and working kernels convert implicitly.
_WRITTEN_CAST = re.compile(
    r"static_cast|\b(?:float|half)\s*\(|\(\s*(?:float|half|unsigned.*?|uint\w+|[A-Z]\w*)\s*\)\s*[\w(]"
)
_HEAP = re.compile(r"malloc$|calloc$|_Zn[wa]m")
_STANDARD = re.compile(r"_ZN?K?St")  # the mangled prefix of namespace std
_CONSTEXPR = re.compile(r"\bconstexpr\b|_LIBCPP_CONSTEXPR(?:_SINCE_CXX1\d)?\b|= *default")
_GM_POINTER = re.compile(r"(?:\bGM_ADDR\s|\b__gm__[\w\s:]*\*)(?:\s|const\b|__restrict\w*)*(\w+)")
# A cast to a pointer, or a pointer's declaration, and the name that follows it.
_NEW_POINTER = re.compile(
    r"(?:\(([\w\s:]+)\*\s*\)|_cast<([\w\s:]+)\*\s*>|(?:^|[;{])([\w\s:]+)\*\s*\w+\s*=)"
    r"[\s(]*(\w+)\b(?!\s*[-.[(])"  # not a member, an element or a distance
)


class Violation(NamedTuple):
    rule: str
    location: ir.DebugLocation
    name: str = ""  # of the function that is called there, or of the pointer


def find_violations(
    module: ir.Module, kernel_symbol: str, sources: Sequence[Source]
) -> list[Violation]:
    violations: list[Violation] = []
    visited = set()

    def visit_function(function: ir.Function, callers: tuple[str, ...]) -> None:
        visited.add(function.symbol)
        violations.extend(_check_instructions(module, function, sources))
        violations.extend(_check_gm_qualifiers(module, function, sources))
        for symbol, line in function.callees:
            location, callee = module.get_location(line), module.functions.get(symbol)
            rule = (
                "recursion" if symbol in callers else _find_violated_rule(module, symbol, sources)
            )
            if rule == "bfloat16-cast" and _CONSTANT_ARGUMENT.search(line):
                rule = ""  # The compiler converts a constant itself.
            if rule and location:
                violations.append(Violation(rule, location, module.get_function_name(symbol)))
            if callee and symbol not in visited and module.get_definition_location(callee):
                visit_function(callee, (*callers, symbol))

    visit_function(module.functions[kernel_symbol], (kernel_symbol,))
    return list(
        {(violation.rule, *violation.location[:2]): violation for violation in violations}.values()
    )


def _check_instructions(
    module: ir.Module, function: ir.Function, sources: Sequence[Source]
) -> Iterator[Violation]:
    for line in function.body:
        for rule, pattern in _INSTRUCTIONS.items():
            if pattern.search(line) and (location := module.get_location(line)):
                text = sources[location.file].get_line(location.line)
                if rule != "unsigned-float" or _is_cast_at(text, location.column):
                    yield Violation(rule, location)


def _check_gm_qualifiers(
    module: ir.Module, function: ir.Function, sources: Sequence[Source]
) -> Iterator[Violation]:
    """Yield the casts and assignments that drop `__gm__`, an empty macro that the IR lacks."""
    definition = module.get_definition_location(function)
    locations = (module.get_location(line) for line in function.body)
    compiled_lines = {
        location.line
        for location in locations
        if location and definition and location.file == definition.file
    }
    if not (definition and compiled_lines):
        return
    lines = sources[definition.file].code.split("\n", max(compiled_lines))[: max(compiled_lines)]
    gm_pointers = set(_GM_POINTER.findall("\n".join(lines[definition.line - 1 :])))
    for number in sorted(compiled_lines):
        for match in _NEW_POINTER.finditer(lines[number - 1]):
            target = match[1] or match[2] or match[3]
            if match[4] in gm_pointers and not re.search(r"\b(?:__gm__|auto)\b", target):
                yield Violation("lost-gm", definition._replace(line=number, column=1), match[4])


def _is_cast_at(text: str, column: int) -> bool:
    """Return whether `column` of `text` points at an explicit cast or at its operand."""
    casts = (cast.start() for cast in _WRITTEN_CAST.finditer(text))
    return any(
        re.fullmatch(r"[\w<>: ]*[(\w)\s]*", text[start : column - 1])
        for start in casts
        if start < column
    )


def _find_violated_rule(module: ir.Module, symbol: str, sources: Sequence[Source]) -> str:
    if not symbol:
        return "virtual" if "\n@_ZTV" in module.global_text else ""  # _ZTV is a vtable's prefix.
    callee = module.functions.get(symbol)
    definition = callee and module.get_definition_location(callee)
    if callee and definition:
        return "host-function" if _is_for_host(module, callee, definition, sources) else ""
    for annotation in callee.annotations if callee else ():
        if annotation.startswith(VIOLATION_PREFIX):
            return annotation.removeprefix(VIOLATION_PREFIX)
    if any(map(_HEAP.match, module.find_reachable(symbol))):
        return "heap"
    if callee and _STANDARD.match(symbol) and not _is_constexpr(module, callee):
        return "standard-library"
    return ""


def _is_constexpr(module: ir.Module, function: ir.Function) -> bool:
    """Return whether the standard library's header declares `function` constexpr in C++17."""
    node = module.get_metadata(function.metadata_id)
    file = module.get_metadata(node.get("file", ""))
    if "line" not in node or "DIFlagArtificial" in node.get("flags", ""):
        return True
    path = Path(file.get("directory", ""), file["filename"])
    line = int(node["line"])
    heading = "".join(linecache.getline(str(path), number) for number in range(line - 2, line + 1))
    return not heading or bool(_CONSTEXPR.search(heading))


def _is_for_host(
    module: ir.Module,
    function: ir.Function,
    definition: ir.DebugLocation,
    sources: Sequence[Source],
) -> bool:
    """Return whether `function` lacks `__aicore__`, and is not constexpr, a lambda or implicit."""
    if DEVICE_ANNOTATION in function.annotations or definition.function == "operator()":
        return False
    if "DIFlagArtificial" in module.get_metadata(function.metadata_id).get("flags", ""):
        return False
    heading = sources[definition.file].code.split("\n")[
        max(definition.line - 2, 0) : definition.line
    ]
    return not re.search(r"\bconstexpr\b[^;]*\(|= *default", "\n".join(heading))
