"""Loading an operator project, in pyasc or in C++, from its directory.

Both kinds have a definition and a host function, and share `cases.py` and `reference.py`. An error
in the directory or its Python code is raised as a ProjectError with its location.
"""

from collections.abc import Sequence
from functools import cached_property
from os import PathLike
from pathlib import Path

import ml_dtypes  # noqa: F401  (registers the dtype name "bfloat16" with NumPy)

from npu_lab.ascendc.toolchain.diagnostics import CompileError
from npu_lab.machine.findings import KernelError
from npu_lab.project.backend_protocol import Backend, Host, get_output_dtypes
from npu_lab.project.backends.cpp import CppOperator
from npu_lab.project.backends.python import PythonOperator
from npu_lab.project.definition import ProjectError
from npu_lab.project.modules import import_modules, list_test_modules
from npu_lab.project.suite import Suite

BACKENDS: dict[str, type[Backend]] = {"python": PythonOperator, "cpp": CppOperator}
# The exceptions that loading an invalid project can raise.
LOAD_ERRORS = (ProjectError, CompileError, KernelError)


def load_project(folder: str | PathLike[str]) -> Host:
    """Load the operator project in `folder` from disk, and return its host function.

    It takes the inputs in order and the attributes by keyword, and checks them against the
    definition: `op.json`, or the OpDef in `op_host/`. Load it again after you edit the project.
    """
    return Project(Path(folder)).function


def is_cpp_project(directory: Path) -> bool:
    return (directory / "op_host").is_dir() and (directory / "op_kernel").is_dir()


def is_project(directory: Path) -> bool:
    return is_cpp_project(directory) or (directory / "op.json").is_file()


def detect_backend(directory: Path) -> type[Backend]:
    """Return the backend of the project in `directory`. Raises ProjectError if it holds none."""
    if not is_project(directory):
        nested_projects = [path.parent for path in sorted(directory.glob("*/op_host"))]
        remedy = (
            f"did you mean {nested_projects[0]}?"
            if nested_projects
            else "`npu-lab new` makes a project"
        )
        raise ProjectError(f"{directory} has no op.json, nor op_host/ and op_kernel/; {remedy}")
    is_pyasc = (directory / "op.json").is_file() and (directory / "host.py").is_file()
    return CppOperator if is_cpp_project(directory) and not is_pyasc else PythonOperator


class Project:
    """The project in `folder`. `formula` replaces reference.py; `op` selects an OpDef."""

    def __init__(
        self,
        folder: Path,
        formula: str | None = None,
        op: str | None = None,
        with_tests: bool = True,
    ) -> None:
        self.directory, self._formula = Path(folder).expanduser().resolve(), formula
        self.operator = detect_backend(self.directory).load_project(self.directory, op, with_tests)
        self.name, self.definition = self.operator.name, self.operator.definition
        self.function, self.host_location = self.operator.function, self.operator.host_location

    @cached_property
    def cases(self) -> Suite:
        """The test suite that cases.py and reference.py define."""
        names = list_test_modules(self.directory)
        files = dict(zip(names, map(vars, import_modules(self.directory, *names))))
        return Suite(self.definition, files.get("cases"), files.get("reference"), self._formula)

    def get_output_dtypes(self, input_dtypes: Sequence[str]) -> tuple[str, ...]:
        return get_output_dtypes(self.definition, self.operator.combinations, input_dtypes)
