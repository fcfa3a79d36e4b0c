"""`Exercise`: a task for `lab.check`, from the course or from an instructor.

An exercise of the course has a module of its name in `content.solutions`. `registry` finds the
exercises by name. See `docs/exercises.md`.
"""

import ast
import importlib
import inspect
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType

from npu_lab.budgets import Time
from npu_lab.checking.host_call import Host
from npu_lab.course.exercise_spec import ExerciseSpec
from npu_lab.course.reference_output import validate_reference
from npu_lab.course.schema import check_fields
from npu_lab.text.i18n import _

SOLUTIONS_PACKAGE = "npu_lab.course.content.solutions"
STUB_MARKER = "# The lesson's stub, filled in.\n"  # in a solution, below the lesson's helpers
QUICK_CHECK_SIZE = 1024  # elements: a definition runs the reference on inputs up to this size

defined_exercises: dict[str, "Exercise"] = {}  # the latest of each name: cells are run again
course_exercises: dict[str, "Exercise"] = {}  # filled by `registry.get_course_exercises`


class _SolutionDescriptor:
    """The field `solution`. In the course it is imported only when it is needed."""

    def __get__(self, exercise: "Exercise | None", owner: type) -> Host | None:
        if exercise is None:
            return None  # the field's default
        if exercise.is_in_course:  # The host is the last function in its module.
            return list(filter(inspect.isfunction, vars(exercise.solution_module).values()))[-1]
        return vars(exercise)["solution"]

    def __set__(self, exercise: "Exercise", host: Host | None) -> None:
        vars(exercise)["solution"] = host


@dataclass(frozen=True, eq=False, repr=False)
class Exercise(ExerciseSpec):
    """A task for `lab.check`. An invalid definition raises an ExerciseError that names the field.

    name: shown in verdicts, in the progress file and on the grade sheet.
    specification: what the learner's host function does. Texts may hold `code` in backticks.
    cases: the inputs that an answer is tested on, from `lab.cases`.
    reference: the operator in NumPy. It gets arrays in float64 or int64, and the cases' keywords
        that it names. It returns an array, or a tuple of them.
    tolerance: a `lab.Tolerance`, or a dict of them by input dtype, or a tuple for the outputs.
    hints: in order of increasing detail.
    explanation: of the solution.
    budgets: from `lab.budgets`. They are checked on the cases that are `budgeted`.
    output_dtype: if not that of the first argument. A tuple gives one for each output.
    allowed_apis: the high-level APIs that an answer may call, by their names in Ascend C.
    project: the directory's name, if the answer is an operator project.
    ascend_c: whether every kernel of the answer must be C++.
    solution: a host function that passes. Whoever has the exercise can read it.
    """

    solution: _SolutionDescriptor = _SolutionDescriptor()

    def __post_init__(self) -> None:
        check_fields(self)
        if (
            not self.has_bundled_solution
        ):  # Tests cover those; here they would slow the first check.
            validate_reference(self, maximum_size=QUICK_CHECK_SIZE)
        defined_exercises[self.name] = self

    def __repr__(self) -> str:
        return f"{self.name}: {self.localize_text(self.specification)}"

    @property
    def is_in_course(self) -> bool:
        return course_exercises.get(self.name) is self

    @property
    def has_time_budget(self) -> bool:
        return any(isinstance(budget, Time) for budget in self.budgets)

    def localize_text(self, text: str) -> str:
        """Return `text` translated for a course exercise, and only dedented for an instructor's."""
        return _(text) if self.is_in_course else inspect.cleandoc(text)

    # The properties below apply only to course exercises, whose solution is a completed stub.

    @property
    def has_bundled_solution(self) -> bool:
        """Whether the package has a solution file. Unlike `is_in_course`, valid during import."""
        return "_" not in self.name and self.solution_file in _get_solutions_directory().iterdir()

    @property
    def solution_module(self) -> ModuleType:
        return importlib.import_module(f"{SOLUTIONS_PACKAGE}.{self.solution_file.stem}")

    @property
    def solution_file(self) -> Path:
        return _get_solutions_directory() / f"{self.name.replace('-', '_')}.py"

    @property
    def solution_cpp(self) -> str:
        """The C++ file beside the solution's host, if it has one."""
        path = self.solution_file.with_suffix(".cpp")
        return path.read_text("utf-8") if path.is_file() else ""

    @property
    def solution_project(self) -> dict[str, str]:
        """If the solution is a project in Ascend C, the text of each of its files, by its path."""
        root = self.solution_file.parent
        files = list_project_files(root / self.project) if self.project else []
        return {path.relative_to(root).as_posix(): path.read_text("utf-8") for path in files}

    @property
    def filled_stub(self) -> str:
        """The solution's code, without the helpers that its lesson has already defined."""
        return self.solution_file.read_text("utf-8").split(STUB_MARKER)[-1].lstrip()

    @property
    def answer_cells(self) -> list[str]:
        """What `lab.solution` shows: cells for the lesson, or files for the project."""
        if self.project:
            files = [f"// {path}\n{text}" for path, text in self.solution_project.items()]
            return [self.solution_cpp] if self.solution_cpp else files or [self.filled_stub]
        functions = [n for n in ast.parse(self.filled_stub).body if isinstance(n, ast.FunctionDef)]
        host = f'{self.filled_stub}\n\nlab.check("{self.name}", {functions[-1].name})\n'
        return [f"%%ascendc\n{self.solution_cpp}", host] if self.solution_cpp else [host]


def _get_solutions_directory() -> Path:
    return Path(importlib.import_module(SOLUTIONS_PACKAGE).__path__[0])


def list_project_files(directory: Path) -> list[Path]:
    """Return the C++ sources of the project in `directory`: host, then kernel, headers first."""
    patterns = ("op_host/*.h", "op_host/*.c[cp]*", "op_kernel/*.h", "op_kernel/*.c[cp]*")
    paths = [path for pattern in patterns for path in sorted(directory.glob(pattern))]
    return [path for path in paths if path.is_file()]
