"""The report on a project: the results of its cases, and what they leave unchecked."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from npu_lab.project import dtype_coverage
from npu_lab.project.diagnostics import Diagnostic
from npu_lab.project.folder import Project
from npu_lab.project.suite import Case
from npu_lab.project.testing import Result

_EXAMPLE_MARKER = re.compile(rb"(#|//|/\*).*\bEXAMPLE\b")
_SOURCES = ("*.py", "op_host/*.h", "op_host/*.cpp", "op_kernel/*.h", "op_kernel/*.cpp")


@dataclass
class ReportEntry:
    """The first occurrence of a diagnostic, and all the cases that reported it."""

    diagnostic: Diagnostic
    cases: list[Case] = field(default_factory=list)


class ProjectReport:
    """With `strict` a warning fails too. With `rules_only` no value needs to be compared."""

    def __init__(self, project: Project, strict: bool = False, rules_only: bool = False) -> None:
        self.project, self.strict, self.rules_only = project, strict, rules_only
        self.status_counts = Counter[str]()  # of the cases, by `Result.status`
        self._failed_cases: list[Case] = []
        self._entries: dict[object, ReportEntry] = {}
        self._compared_outputs: set[str] = set()
        self._rejects_scaled_output: dict[tuple[str, tuple[str, ...]], bool] = {}

    def add_result(self, case: Case, result: Result) -> None:
        self.status_counts[result.status] += 1
        if result.problem:
            self._failed_cases.append(case)
        for identity, diagnostic in {item.identity: item for item in result.diagnostics}.items():
            # Wrong values on special inputs may have another cause than those on ordinary ones.
            is_separate = diagnostic.kind == "wrong-values" and self._has_only_special_failures()
            key = identity, case.special if is_separate else ""
            self._entries.setdefault(key, ReportEntry(diagnostic)).cases.append(case)
        self._compared_outputs |= result.compared_outputs
        for name, is_rejected in result.rejects_scaled_output.items():
            was_rejected = self._rejects_scaled_output.get((name, case.dtypes), False)
            self._rejects_scaled_output[name, case.dtypes] = was_rejected or is_rejected

    def _has_only_special_failures(self) -> bool:
        return bool(self._failed_cases) and all(case.special for case in self._failed_cases)

    def list_entries(self) -> list[ReportEntry]:
        """Return the errors and then the warnings. A missing reference is the last of its kind."""
        entries = [*self._entries.values(), *map(ReportEntry, self._list_project_diagnostics())]
        return sorted(
            entries, key=lambda e: (e.diagnostic.severity, e.diagnostic.kind == "values-unchecked")
        )

    @property
    def values_checked(self) -> bool:
        """Whether every output was compared with a finite reference value."""
        return {tensor.name for tensor in self.project.definition.outputs} <= self._compared_outputs

    @property
    def passed(self) -> bool:
        entries = self.list_entries()
        return not any(self.strict or entry.diagnostic.severity == "error" for entry in entries)

    def list_notes(self, has_shape_option: bool, attributes: Mapping[str, object]) -> list[str]:
        """Return notes on the assumptions made for the --shape and --attr options."""
        suite, notes = self.project.cases, list(self.project.operator.notes)
        for name, value in suite.assumed_attributes.items():
            if name not in attributes:
                notes.append(f"{name} has no default, so it is {value!r}. Choose with --attr.")
        for dtype, bounds in dtype_coverage.find_narrowed_dtypes(self.project).items():
            if dtype not in suite.required_dtypes:  # Those are in a warning.
                notes.append(f"VALUE_RANGES excludes {dtype_coverage.format_range(dtype, bounds)}.")
        if self.rules_only:
            notes.append("Only the chip's rules were checked, and not the values.")
        if self._has_only_special_failures() and not suite.has_custom_values:
            name = self.project.definition.inputs[0].name
            notes.append(
                "Only edge cases fail. If the operator is specified for a narrower range, state it "
                f'in cases.py, as in VALUE_RANGES = {{"{name}": (-10, 10)}}.'
            )
        elif self._failed_cases and self.status_counts["ok"]:
            if not (has_shape_option or suite.has_custom_shapes):
                notes.append(
                    "No cases.py lists the shapes, so these are our own, and most are ragged. If "
                    "the operator is meant for some shapes only, name them, as in --shape 8,2048."
                )
        return notes

    def _list_project_diagnostics(self) -> Iterator[Diagnostic]:
        directory = self.project.directory
        reference_path = str(directory / "reference.py")
        if not (self.rules_only or self._failed_cases):
            for tensor in self.project.definition.outputs:
                if tensor.name not in self._compared_outputs:
                    message = (
                        f"No value of {tensor.name} was compared: in every case it is empty, or "
                        "the reference is not finite."
                    )
                    yield Diagnostic("values-unchecked", "error", message, reference_path)
        rejections = self._rejects_scaled_output.items()
        for name in dict.fromkeys(name for (name, _), is_rejected in rejections if not is_rejected):
            message = (
                f"The tolerance of {name} is so wide that values 25% too large would pass. Reduce "
                "it in reference.py, or correct the function `errors` if cases.py has one."
            )
            yield Diagnostic("loose-tolerance", "error", message, reference_path)
        yield from dtype_coverage.list_coverage_diagnostics(self.project)
        for path, line in find_example_markers(directory):
            message = (
                f"{path.relative_to(directory).as_posix()}, line {line}: the formula is still "
                "marked EXAMPLE. Put yours in its place, and delete the mark."
            )
            yield Diagnostic("example", "warning", message, str(path), line)


def find_example_markers(directory: Path) -> Iterator[tuple[Path, int]]:
    for path in (path for pattern in _SOURCES for path in sorted(directory.glob(pattern))):
        for line_number, line in enumerate(path.read_bytes().splitlines(), 1):
            if _EXAMPLE_MARKER.search(line):
                yield path, line_number
