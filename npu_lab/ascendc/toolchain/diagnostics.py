"""Parses compiler and linker output into errors at the learner's lines."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from npu_lab.ascendc.toolchain import ir
from npu_lab.ascendc.toolchain.clang import LimitExceeded
from npu_lab.ascendc.toolchain.hints import ErrorContext, explain_error, is_unsupported
from npu_lab.ascendc.toolchain.sources import Source, parse_file_number
from npu_lab.text.i18n import N_, _
from npu_lab.text.layout import wrap_text

WIDTH = 96
_MESSAGE = re.compile(r"^(.*?):(?:(\d+):(\d+):)? (?:fatal )?(error|note): (.*)$", re.MULTILINE)
_UNDEFINED = re.compile(r"undefined symbol: (\S+)")
_NO_BODY_IN_KERNEL = N_(
    "If it is yours, give it a body in this file or in one that this file includes."
    " A kernel has no standard library: for exp or log, use Exp or Ln on a tensor."
)
_NO_BODY_ON_HOST = N_(
    "If it is yours, define it in this file or in a .cpp file beside it. If it is the system's, it "
    "is not emulated: a host program has no threads, processes, sockets or std::filesystem."
)


@dataclass
class Diagnostic:
    """One error. It has no source if the compiler named no line of the learner's."""

    message: str
    source: Source | None = None
    line: int = 0
    column: int = 0
    notes: list[str] = field(default_factory=list)
    hint: str = ""

    def __str__(self) -> str:
        if self.source is None:
            return "\n".join(
                [*wrap_text(self.message, WIDTH), *wrap_text(self.hint, WIDTH)]
            ).strip()
        text = self.source.get_line(self.line)
        before = text.encode()[: max(self.column - 1, 0)].decode(errors="ignore").lstrip()
        margin = " " * len(str(self.line))
        lines = [
            *wrap_text(f"{self.source.title}:{self.line}: {self.message}", WIDTH),
            "",
            f"  {self.line} | {text.strip()}",
            f"  {margin} | {' ' * len(before)}^",
        ]
        return "\n".join([*lines, "", *wrap_text(self.hint, WIDTH)] if self.hint else lines)


class CompileError(Exception):
    """C++ that does not compile. `file` and `line` are those of the first error in `errors`."""

    MAX_SHOWN_ERRORS = 3

    def __init__(self, errors: Sequence[Diagnostic], output: str = "") -> None:
        super().__init__(errors, output)
        self.errors = list(errors)
        self.output = output  # the compiler's full output
        self.file = errors[0].source.file if errors[0].source else ""
        self.line = errors[0].line

    def __str__(self) -> str:
        parts = [str(error) for error in self.errors[: self.MAX_SHOWN_ERRORS]]
        if len(self.errors) > self.MAX_SHOWN_ERRORS:
            parts.append(_("More errors are in this exception's .errors. Fix the first one first."))
        return "\n\n".join(parts)

    def _render_traceback_(self) -> list[str]:
        """Return the lines that IPython shows in place of the traceback."""
        return f"CompileError: {self}".splitlines()


def from_compiler(output: str, sources: Sequence[Source]) -> CompileError:
    errors: list[Diagnostic] = []
    for file, line, column, level, message in _MESSAGE.findall(output):
        message = _simplify_type_names(message)
        if level == "error":
            errors.append(Diagnostic(message))
        elif errors:
            errors[-1].notes.append(message)
        # An error inside one of our templates is followed by notes that lead back to the caller.
        number = parse_file_number(file)
        if errors and errors[-1].source is None and number is not None:
            error = errors[-1]
            error.source, error.line, error.column = sources[number], int(line), int(column)
    first_by_line: dict[tuple[Source | None, int], Diagnostic] = {}
    for error in errors:
        if not error.message.startswith("too many errors"):
            first_by_line.setdefault((error.source, error.line), error)
    shown, has_unsupported = [], False
    for error in first_by_line.values():
        code = error.source.get_line(error.line) if error.source else ""
        if error.message == "expected namespace name" and (names := re.findall(r"(\w+) *;", code)):
            error.message = f"use of undeclared identifier '{names[0]}'"
        # After an unsupported name, clang substitutes a similar one and reports spurious errors.
        context = ErrorContext(error.source or Source("", ""), error.line, error.column)
        is_missing_api = is_unsupported(error.message, context)
        if is_missing_api or not has_unsupported:
            error.message, error.hint = explain_error(error.message, error.notes, context)
            shown.append(error)
        has_unsupported |= is_missing_api
    return CompileError(shown or [Diagnostic(output.strip())], output)


def from_limit(error: LimitExceeded, source: Source) -> CompileError:
    """Report that the build of `source` exceeds a limit."""
    hint = _(
        "Look for a macro, a template or an #include that expands recursively, and for a very "
        "large array."
    )
    return CompileError([Diagnostic(f"{source.title}: {error}", hint=hint)])


def from_linker(
    output: str, modules: Sequence[ir.Module], sources: Sequence[Source], for_host: bool
) -> CompileError:
    """Report each undefined symbol in the linker's `output` at the call that needs it."""
    missing = set(_UNDEFINED.findall(output))
    # Math functions appear as LLVM intrinsics: llvm.exp.f32 is expf.
    intrinsics = {f"llvm.{name}.f64" for name in missing} | {f"llvm.{n[:-1]}.f32" for n in missing}
    missing |= intrinsics
    errors: dict[frozenset[str], Diagnostic] = {}
    for module, function in (
        (m, definition) for m in modules for definition in m.functions.values()
    ):
        for symbol, line in function.callees:
            callee, location = module.functions.get(symbol), module.get_location(line)
            if location is None or (callee and module.get_definition_location(callee)):
                continue
            if undefined := frozenset(missing.intersection(module.find_reachable(symbol))):
                message = _("the function that is called here is declared, but never defined")
                error = Diagnostic(message, sources[location.file], location.line, location.column)
                error.hint = _(_NO_BODY_ON_HOST if for_host else _NO_BODY_IN_KERNEL)
                errors.setdefault(undefined, error)
    return CompileError(list(errors.values()) or [Diagnostic(output.strip())], output)


def _simplify_type_names(message: str) -> str:
    """Rewrite the type names in `message` as the learner wrote them."""
    message = re.sub(r" \(aka '[^']*'\)", "", message)
    return message.replace("__fp16", "half").replace("AscendC::", "")
