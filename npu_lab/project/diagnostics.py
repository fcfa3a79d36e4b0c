"""The record for everything that a command reports: findings, wrong values and invalid files."""

from dataclasses import dataclass
from pathlib import Path

from npu_lab.ascendc.toolchain.diagnostics import CompileError
from npu_lab.machine.findings import Finding, KernelError
from npu_lab.machine.source_location import SourceLocation
from npu_lab.project.definition import ProjectError
from npu_lab.project.modules import ProjectCodeError, locate_error


@dataclass(frozen=True)
class Diagnostic:
    kind: str
    severity: str  # "error" or "warning"
    message: str
    file: str | None = None
    line: int | None = None

    @classmethod
    def from_location(
        cls, site: SourceLocation | None, kind: str, message: str, severity: str = "error"
    ) -> "Diagnostic":
        return cls(kind, severity, message, *((site.file, site.line) if site else ()))

    @classmethod
    def from_finding(cls, finding: Finding) -> "Diagnostic":
        site = next(iter(finding.sites), None)
        return cls.from_location(site, finding.kind, finding.message, finding.severity)

    @property
    def identity(self) -> object:
        """A key that is equal for the same error in different cases."""
        return self.kind, self.severity, self.file, self.line or self.message


def list_error_diagnostics(error: BaseException, directory: Path) -> list[Diagnostic]:
    """Convert `error`, which the project in `directory` raised, to diagnostics with locations."""
    if isinstance(error, KernelError):
        return [Diagnostic.from_finding(finding) for finding in error.findings]
    if isinstance(error, CompileError):
        files = [
            compile_error.source.file if compile_error.source else None
            for compile_error in error.errors
        ]
        return [
            Diagnostic(
                "compile-error", "error", str(compile_error), file, compile_error.line or None
            )
            for compile_error, file in zip(error.errors, files)
        ]
    project_error = error if isinstance(error, ProjectError) else locate_error(error, directory)
    kind = "exception" if isinstance(project_error, ProjectCodeError) else "project"
    return [Diagnostic(kind, "error", str(project_error), project_error.file, project_error.line)]
