"""`npu-lab check`: `lab.check` for an answer that is in a file or a project."""

import inspect
import runpy
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from npu_lab.cli import options
from npu_lab.cli.reporting import Report, ReportingCommand, create_report, json_option

if TYPE_CHECKING:
    from npu_lab.course.exercise import Exercise
    from npu_lab.course.verdict import Verdict
    from npu_lab.project.diagnostics import Diagnostic

Host = Callable[..., object]
HOST_REQUIRED_MESSAGE = """\
{file} does not say how to launch its kernels: on how many cores, and with which arguments.
Pass a project directory, or a Python file with a host function such as this:

    import numpy as np
    import npu_lab as lab

    kernels = lab.load_ascendc("{file}")

    def host(x):
        y = np.empty_like(x)
        kernels.my_kernel[8](x, y, x.size)
        return y"""


@click.command(cls=ReportingCommand)
@click.argument("exercise", required=False)
@click.argument(
    "answer", metavar="[FILE_OR_DIR]", type=click.Path(exists=True, path_type=Path), required=False
)
@click.option("--function", metavar="NAME", help="The host function, if the file has several.")
@click.option("--seed", type=int, default=0, help="A non-zero seed generates other inputs.")
@click.option(
    "--exercises",
    metavar="FILE",
    type=click.Path(path_type=Path),
    help="An instructor's Python file of exercises, such as camp.py.",
)
@json_option
def check(
    exercise: str | None,
    answer: Path | None,
    function: str | None,
    seed: int,
    exercises: Path | None,
    as_json: bool,
) -> Report:
    """Check an answer to an exercise, as lab.check does in a lesson.

    The answer is an operator project, or a Python file. A file's host function is the one that is
    named as in the lesson or as the exercise, or else its last function.

    With --exercises and no answer, it verifies that file's definitions and solutions.
    """
    from npu_lab.course import checker
    from npu_lab.project.diagnostics import list_error_diagnostics
    from npu_lab.project.folder import LOAD_ERRORS

    if exercises and exercise is None:
        return _verify_exercises(exercises)
    if exercise is None or answer is None:
        raise click.UsageError("Give an EXERCISE and a FILE_OR_DIR, as in: check sinh my_sinh.py")
    task = _load_exercise(exercise, exercises)
    answer = answer.resolve()
    try:
        host = (
            _load_project_host(answer)
            if answer.is_dir()
            else _load_file_host(answer, task, function)
        )
    except LOAD_ERRORS as error:
        return options.report_load_failure(list_error_diagnostics(error, answer), as_json)
    with _convert_exercise_errors():
        verdict = checker.check(task, host, seed)
    if not as_json:
        click.echo(repr(verdict))
    fields = ("attempted", "correct", "clean", "lean", "time_us")
    results = {name: getattr(verdict, name) for name in fields}
    findings = map(asdict, _list_diagnostics(verdict, host, answer))
    return create_report(
        verdict.passed, findings, exercise=task.name, **results, reasons=verdict.reasons
    )


class _InvalidExerciseError(click.ClickException):
    exit_code = 2


@contextmanager
def _convert_exercise_errors() -> Iterator[None]:
    """Convert an ExerciseError to exit code 2, which distinguishes it from a failed answer."""
    from npu_lab.course.errors import ExerciseError

    try:
        yield
    except ExerciseError as error:
        raise _InvalidExerciseError(str(error)) from error


def _verify_exercises(file: Path) -> Report:
    from npu_lab.course.definitions import load_exercises

    with _convert_exercise_errors():
        exercises = load_exercises(file)
    for name, exercise in exercises.items():
        proof = "Its solution passes." if exercise.solution else "It has no solution to verify."
        click.echo(f"{name}: no fault found. {proof}")
    return create_report(True, [], exercises=list(exercises))


def _load_exercise(name: str, file: Path | None) -> "Exercise":
    from npu_lab.course.definitions import load_exercises
    from npu_lab.course.registry import get_exercise

    with _convert_exercise_errors():  # The checker verifies the one exercise that it needs.
        custom_exercises = load_exercises(file, verify=False) if file else {}
    try:
        return get_exercise(name, custom_exercises)
    except ValueError as error:
        advice = "" if file else "\nFor an instructor's exercise, add --exercises FILE."
        raise click.BadParameter(f"{error}{advice}", param_hint="EXERCISE") from error


def _load_project_host(directory: Path) -> Host:
    from npu_lab.project.backends.cpp import CppOperator
    from npu_lab.project.folder import load_project

    host = load_project(directory)
    if isinstance(host, CppOperator):
        # Compile now, so that a compile error is reported with its line.
        host.compiled.check_portability()
    return host


def _load_file_host(path: Path, exercise: "Exercise", name: str | None) -> Host:
    from npu_lab.project.modules import isolate_imports

    if path.suffix.lower() in (".cpp", ".asc", ".cc", ".h"):
        raise click.BadParameter(
            HOST_REQUIRED_MESSAGE.format(file=path.name), param_hint="FILE_OR_DIR"
        )
    if path.suffix.lower() != ".py":
        raise click.BadParameter(
            "pass a project directory, or a Python file with the host function. That can load C++ "
            "with lab.load_ascendc. Notebooks are graded by `npu-lab grade`.",
            param_hint="FILE_OR_DIR",
        )
    with isolate_imports(path.parent):
        names = runpy.run_path(str(path), run_name=path.stem)
    public_functions = {
        key: value
        for key, value in names.items()
        if inspect.isfunction(value) and value.__module__ == path.stem and key[0] != "_"
    }
    if exercise.is_in_course:
        default_names = [getattr(exercise.solution, "__name__", "")]
    else:  # Not a function that the file imports: that may be the reference.
        default_names = [key for key in public_functions if key == exercise.name.replace("-", "_")]
    choices = [name] if name else [*default_names, *reversed(public_functions)]
    hosts = (names[key] for key in choices if inspect.isfunction(names.get(key)))
    if (host := next(hosts, None)) is None:
        description = f"function {name}" if name else "host function"
        raise click.BadParameter(f"{path.name} has no {description}", param_hint="FILE_OR_DIR")
    return host


def _list_diagnostics(verdict: "Verdict", host: Host, answer: Path) -> list["Diagnostic"]:
    """Return the findings of `verdict`, and one diagnostic for its first failed criterion."""
    from npu_lab.project.diagnostics import Diagnostic

    diagnostics = [Diagnostic.from_finding(finding) for finding in verdict.findings]
    faults = {
        "not-attempted": not verdict.attempted,
        "wrong-values": verdict.mismatch is not None,
        "incorrect": verdict.correct is False,
        "over-budget": verdict.lean is False,
    }
    if kind := next((kind for kind, is_present in faults.items() if is_present), None):
        code = getattr(inspect.unwrap(host), "__code__", None)
        is_in_answer = code and answer in (Path(code.co_filename), Path(code.co_filename).parent)
        location = (
            (code.co_filename, code.co_firstlineno)
            if code and is_in_answer
            else (str(answer), None)
        )
        diagnostics.append(Diagnostic(kind, "error", "\n".join(verdict.reasons), *location))
    return diagnostics
