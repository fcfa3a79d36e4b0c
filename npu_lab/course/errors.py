"""The error for an invalid exercise definition. It is never counted against a learner's answer."""

import reprlib

import numpy as np

from npu_lab.budgets import Links, Time, Traffic
from npu_lab.cases import Inputs, Values
from npu_lab.machine.tolerance import Tolerance

MAXIMUM_NAME_LENGTH = 64
NO_SOLUTION = (
    "a budget is measured against the solution, and there is none. Give `solution=`, or use "
    "lab.budgets.Time(microseconds=...) or Time(times_bound=...), which need none."
)


class ExerciseError(ValueError):
    """An exercise's definition, or the file that should hold it, is invalid."""

    def _render_traceback_(self) -> list[str]:
        """IPython shows these lines in place of a traceback through the checker."""
        return f"ExerciseError: {self}".splitlines()


def create_field_error(exercise_name: object, field: str, message: str) -> ExerciseError:
    """Return the error that reports `message` about `field` of the exercise `exercise_name`."""
    name = format_value(exercise_name)
    return ExerciseError(f"Exercise {name} has a fault in `{field}`: {message}")


def format_value(value: object) -> str:
    """Return a description of `value` that is short enough for a sentence."""
    if isinstance(value, Inputs | Values):
        return f"a single {type(value).__name__}"
    if isinstance(value, np.ndarray):
        return f"an array of {value.dtype}"
    if isinstance(value, Tolerance | Traffic | Time | Links):
        return repr(value)
    formatter = reprlib.Repr()
    formatter.maxstring = MAXIMUM_NAME_LENGTH + 2
    return getattr(value, "__name__", None) or formatter.repr(value)
