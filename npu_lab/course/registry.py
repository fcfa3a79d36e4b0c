"""Finding exercises by name.

Every `Exercise` in a module of `content.exercises` is part of the course, so nothing lists them.
Any other is an instructor's own.
"""

import difflib
import importlib
import inspect
import pkgutil
from collections.abc import Mapping
from functools import cache

from npu_lab.course.content import exercises
from npu_lab.course.errors import format_value
from npu_lab.course.exercise import Exercise, course_exercises, defined_exercises


@cache
def get_course_exercises() -> dict[str, Exercise]:
    """Return the course's exercises by name, in lesson order."""
    found: dict[str, Exercise] = {}
    for lesson in sorted(module.name for module in pkgutil.iter_modules(exercises.__path__)):
        for value in vars(importlib.import_module(f"{exercises.__name__}.{lesson}")).values():
            if isinstance(value, Exercise):
                if value.name in found:
                    raise ValueError(f"two exercises are named {value.name!r}")
                vars(value)["lesson"] = lesson.removeprefix("lesson")
                found[value.name] = value
    course_exercises.update(found)
    return course_exercises


def get_custom_exercises() -> dict[str, Exercise]:
    """Return the instructor's exercises that this process has defined or imported."""
    course = get_course_exercises()
    return {name: exercise for name, exercise in defined_exercises.items() if name not in course}


def get_exercise_name(exercise: str | Exercise) -> str:
    if not isinstance(exercise, str | Exercise):
        usage = "give the exercise's name first, such as 'softmax-stable', or a lab.Exercise"
        kind = "the function " if inspect.isfunction(exercise) else ""
        raise TypeError(f"{usage}, not {kind}{format_value(exercise)}")
    return exercise if isinstance(exercise, str) else exercise.name


def get_exercise(
    name: str | Exercise, custom_exercises: Mapping[str, Exercise] | None = None
) -> Exercise:
    """Return the exercise `name` from the course or `custom_exercises` (default: all defined)."""
    known = {
        **(get_custom_exercises() if custom_exercises is None else custom_exercises),
        **get_course_exercises(),
    }
    if isinstance(name, Exercise):
        return name
    if get_exercise_name(name) not in known:
        similar_names = difflib.get_close_matches(name, known, n=1)
        advice = (
            f"did you mean {similar_names[0]!r}?"
            if similar_names
            else f"choose one of {', '.join(known)}"
        )
        raise ValueError(f"no exercise is named {name!r}; {advice}")
    return known[name]
