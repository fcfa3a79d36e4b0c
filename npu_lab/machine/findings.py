"""Findings: errors and warnings in a kernel, their message templates and their formatting.

On a board most of these errors cause a hang, a bare error code or silently wrong results.
"""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from npu_lab.machine.dtypes import DataType
from npu_lab.machine.source_location import Language, SourceLocation
from npu_lab.text.i18n import _, ngettext
from npu_lab.text.layout import wrap_text

# Each kind of finding, and the lesson that covers it, if one does.
KINDS = {
    "ub-overflow": "01_exp_tiles",
    "out-of-bounds": "02_exp_any_shape",
    "misaligned": "02_exp_any_shape",
    "truncated-copy": "02_exp_any_shape",
    "uninitialized-read": "11_bug_clinic",
    "dtype-mismatch": "04_exp_precision",
    "bad-parameter": "00_the_machine",
    "overlap": "11_bug_clinic",
    "queue-misuse": "03_exp_double_buffering",
    "leak": "03_exp_double_buffering",
    "deadlock": "03_exp_double_buffering",
    "race": "03_exp_double_buffering",
    "core-race": "07_softmax_many_cores",
    "unwritten-output": "02_exp_any_shape",
    "crash": "",
    "not-portable": "13_to_ascend_c",
}
WARNINGS = {"leak", "unwritten-output", "not-portable"}
WIDTH = 96

Label = tuple[SourceLocation, str]  # a location in the learner's code, and the note shown below it


class Term(str):
    """A message argument that each kernel language spells differently, such as a parameter name."""


MessageArgument = str | float | DataType | Sequence[DataType | Term]


class Printer(Protocol):
    """The printer that IPython passes to `_repr_pretty_`."""

    def text(self, text: str) -> None: ...


@dataclass(eq=False)
class Finding:
    kind: str
    title: str
    labels: Sequence[Label]
    why: str  # the hardware reason for the rule
    advice: str
    count: int = 1
    cores: list[int] = field(default_factory=list)
    steps: tuple[tuple[int, int], ...] = ()  # of a race: (block, step) of its two instructions
    lesson: str = ""  # overrides the lesson in `KINDS`
    callers: Sequence[
        SourceLocation
    ] = ()  # the call sites of the enclosing helper function, if any
    is_warning: bool = False  # downgrades an error kind, because the results may be correct

    @property
    def severity(self) -> str:
        return "warning" if self.is_warning or self.kind in WARNINGS else "error"

    @property
    def sites(self) -> list[SourceLocation]:
        return [site for site, _note in self.labels]

    @property
    def message(self) -> str:
        return render_finding(self)

    def __str__(self) -> str:
        return self.message

    def __repr__(self) -> str:
        return f"<{self.kind}: {self.title}>"

    def _repr_pretty_(self, printer: Printer, cycle: bool) -> None:
        printer.text(self.message)


@dataclass(frozen=True, eq=False)
class FindingTemplate:
    """The message templates of one finding, defined beside the check that fills in their fields.

    Templates serve every kernel language. `{say.enque}` becomes `enque` or `EnQue`, and
    `{api.cast}` the name with the language's prefix, as in `asc.cast`. A term may also expand to a
    code snippet.
    """

    kind: str
    title: str
    notes: tuple[str, ...]  # one for each location
    why: str
    advice: str
    lesson: str = ""
    is_warning: bool = False

    def create_finding(
        self, *sites: SourceLocation, **message_arguments: MessageArgument
    ) -> Finding:
        def format_text(text: str) -> str:
            return format_message(text, sites[0].language, **message_arguments) if text else ""

        labels = [(site, format_text(note)) for site, note in zip(sites, (*self.notes, "", ""))]
        title = format_text(self.title)
        why = format_text(self.why)
        advice = format_text(self.advice)
        return Finding(
            self.kind, title, labels, why, advice, lesson=self.lesson, is_warning=self.is_warning
        )


TERM = re.compile(r"\{(say|api)\.(\w+)\}")


def format_message(template: str, language: Language, /, **arguments: MessageArgument) -> str:
    """Translate `template`, spell its terms in the kernel's `language` and fill in `arguments`."""

    def spell_argument(argument: MessageArgument) -> str | float:
        if isinstance(argument, Term | DataType):
            return language.spell_term(str(argument))
        if isinstance(argument, str) or not isinstance(argument, Sequence):
            return argument
        return ", ".join(str(spell_argument(item)) for item in argument)

    def substitute_term(match: re.Match[str]) -> str:
        return (language.prefix if match[1] == "api" else "") + language.spell_term(match[2])

    return TERM.sub(substitute_term, _(template)).format(
        **{name: spell_argument(argument) for name, argument in arguments.items()}
    )


def merge_findings(findings: Iterable[Finding]) -> list[Finding]:
    """Merge findings of the same kind, severity and locations, with a count. Errors come first."""
    seen: dict[tuple[str, str, frozenset[SourceLocation]], Finding] = {}
    for finding in findings:
        first = seen.setdefault((finding.kind, finding.severity, frozenset(finding.sites)), finding)
        if first is not finding:
            first.count += finding.count
            first.cores += finding.cores
    for finding in seen.values():
        finding.cores = list(dict.fromkeys(finding.cores))
    return sorted(seen.values(), key=lambda finding: finding.severity)


def render_finding(finding: Finding) -> str:
    """Return the message of `finding`: its title, source lines, reason and advice."""
    labels = list(finding.labels)
    for caller in finding.callers:
        if (caller.file, caller.line) not in [(site.file, site.line) for site, _note in labels]:
            labels.append((caller, _("`{name}` was called from here").format(name=caller.call)))
    lines = [
        *wrap_text(f"{finding.kind}: {finding.title}", WIDTH),
        "",
        *_quote_source_lines(labels),
        "",
    ]
    lines += wrap_text(finding.why, WIDTH)
    lines += wrap_text(_("Try: {advice}").format(advice=finding.advice), WIDTH)
    name = finding.lesson or KINDS[finding.kind]
    lesson = _("See lesson {lesson}.").format(lesson=name) if name else ""
    return "\n".join([*lines, *wrap_text(f"{_format_count(finding)} {lesson}".strip(), WIDTH)])


def _quote_source_lines(labels: Sequence[Label]) -> list[str]:
    width = max((len(str(site.line)) for site, _note in labels), default=0)
    lines, heading = [], ""
    for site, note in labels:
        if site.heading != heading:
            heading = site.heading
            lines.append(f"  {heading}")
        lines.append(f"  {site.line:>{width}} | {site.text or site.call}")
        lines += [f"  {'':>{width}} |   {part}" for part in wrap_text(note, WIDTH - 10)]
    return lines


def _format_count(finding: Finding) -> str:
    count, cores = finding.count, finding.cores
    # the labels of a single cross-core race name both cores
    if not cores or count == 1 < len(cores):
        return ""
    if len(cores) > 1:
        text = _("Seen {count:,} times on {cores} cores, first on core {first}.")
    else:
        text = ngettext("Seen on core {first}.", "Seen {count:,} times on core {first}.", count)
    return text.format(count=count, cores=len(cores), first=cores[0])


class KernelError(Exception):
    """A kernel violated a rule of the chip. It has the `findings` and the partial `run`."""

    MAX_FULL_MESSAGES = 3

    def __init__(self, findings: Sequence[Finding], run: Any = None) -> None:
        super().__init__(findings)
        self.findings = list(findings)
        self.run = run  # a `Run`; this layer cannot import that type

    def __str__(self) -> str:
        parts = [finding.message for finding in self.findings[: self.MAX_FULL_MESSAGES]]
        if remaining := self.findings[self.MAX_FULL_MESSAGES :]:
            titles = [f"  {finding.kind}: {finding.title}" for finding in remaining]
            parts.append("\n".join([_("Also, in this error's .findings:"), *titles]))
        return "\n\n".join(parts)

    def _render_traceback_(self) -> list[str]:
        """IPython shows these lines in place of a traceback through the emulator."""
        return f"KernelError: {self}".splitlines()


class KernelWarning(UserWarning):
    """A finding that does not stop the launch."""
