"""Loading an instructor's exercises from a file, and verifying each before it is used."""

import inspect
import re
import runpy
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from weakref import WeakSet

import numpy as np

from npu_lab.ascendc.toolchain.diagnostics import CompileError
from npu_lab.budgets import Links, Time, Traffic
from npu_lab.cases import Inputs
from npu_lab.course.answer import Answer
from npu_lab.course.errors import ExerciseError, create_field_error
from npu_lab.course.evaluation import Evaluation
from npu_lab.course.exercise import Exercise
from npu_lab.course.reference_output import validate_reference
from npu_lab.course.registry import get_course_exercises, get_custom_exercises
from npu_lab.machine.tolerance import Tolerance
from npu_lab.project.modules import ProjectCodeError, isolate_imports

_CONSTRUCTOR_ERROR = re.compile(r"TypeError: (\w+)\.__init__\(\)")
_DEFINITION_CLASSES = {
    cls.__name__: cls for cls in (Exercise, Inputs, Tolerance, Time, Traffic, Links)
}
_verified_exercises: WeakSet[Exercise] = WeakSet()


def load_exercises(path: str | PathLike[str], verify: bool = True) -> dict[str, Exercise]:
    """Run the Python file `path`, and return by name each `Exercise` that it defines or imports.

    Any error is raised as an ExerciseError. `verify=False` skips the slow checks of
    `verify_exercise`, for a file that has passed them before.
    """
    file = Path(path).expanduser()
    found: dict[str, Exercise] = {}
    previously_defined = get_custom_exercises()
    bound = _find_exercises(_run_file(file))
    # Include an exercise that no variable holds, as when two definitions assign to one name.
    newly_defined = [
        exercise
        for name, exercise in get_custom_exercises().items()
        if exercise is not previously_defined.get(name)
    ]
    unbound = [
        exercise
        for exercise in newly_defined
        if all(exercise.name != other.name for other in bound)
    ]
    try:
        for exercise in bound + unbound:
            if found.setdefault(exercise.name, exercise) is not exercise:
                raise create_field_error(
                    exercise.name, "name", "two exercises have this name. Rename one of them."
                )
            _require_unique_name(exercise)
        if verify:
            for exercise in found.values():
                verify_exercise(exercise)
    except ExerciseError as error:
        raise ExerciseError(f"{file.name}: {error}") from error
    if not found:
        advice = "Define each at the top level: SILU = lab.Exercise(...)"
        raise ExerciseError(f"{file.name} defines no exercise. {advice}")
    return found


def _run_file(file: Path) -> dict[str, object]:
    if not file.exists():
        raise ExerciseError(f"There is no file {file.absolute()}.")
    if file.suffix.lower() != ".py" or not file.is_file():
        raise ExerciseError(f"{file} is not a Python file. Define the exercises in one: camp.py.")
    file = file.resolve()
    try:
        with isolate_imports(file.parent):
            return runpy.run_path(str(file), run_name=file.stem)
    except CompileError as error:
        raise ExerciseError(f"{file.name} loads C++ that does not compile.\n\n{error}") from error
    except ProjectCodeError as error:
        message = str(error).replace("ExerciseError: ", "", 1)
        if "codec can't decode" in message or "null bytes" in message:
            message = f"{message}\nSave the file as UTF-8."
        if (call := _CONSTRUCTOR_ERROR.search(message)) and (
            cls := _DEFINITION_CLASSES.get(call[1])
        ):
            names = ", ".join(inspect.signature(cls).parameters)
            message = f"{message}\n{call[1]} takes {names}."
        raise ExerciseError(message if error.file else f"{file.name}: {message}") from error


def _find_exercises(variables: Mapping[str, object]) -> list[Exercise]:
    found: list[object] = []
    for value in variables.values():
        if isinstance(value, dict):
            found += value.values()
        elif isinstance(value, list | tuple):
            found += value
        else:
            found.append(value)
    return [value for value in found if isinstance(value, Exercise)]


def _require_unique_name(exercise: Exercise) -> None:
    if existing := get_course_exercises().get(exercise.name):
        message = f"lesson {existing.lesson} has an exercise of that name. Choose another."
        raise create_field_error(exercise.name, "name", message)


def verify_exercise(exercise: Exercise) -> None:
    """Run the checks that are too slow for each definition: the large cases and the solution."""
    # The test suite verifies the course's exercises.
    if exercise.is_in_course or exercise in _verified_exercises:
        return
    _require_unique_name(exercise)
    validate_reference(exercise)
    if exercise.solution is not None:
        answer = Answer(exercise, exercise.solution)
        verdict = Evaluation(exercise, answer, np.random.default_rng(0)).run_cases(stop_early=False)
        if not verdict.passed:
            message = "it does not pass its own exercise. Repair one or the other."
            raise create_field_error(exercise.name, "solution", f"{message}\n\n{verdict!r}")
    _verified_exercises.add(exercise)
