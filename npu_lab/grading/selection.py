"""Which exercises there are, which of them count, and which one a project answers."""

import ast
import difflib
import re
import runpy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from npu_lab.course.definitions import load_exercises
from npu_lab.course.exercise import Exercise
from npu_lab.course.registry import get_course_exercises
from npu_lab.project.modules import isolate_imports

OWN = "own"  # selects all of the instructor's exercises
_LESSONS = re.compile(r"(\d\d?)(?:-(\d\d?))?")  # a lesson number, or a range


@dataclass(frozen=True)
class ExerciseSelection:
    known: dict[str, Exercise]  # the course's, and then the instructor's
    counted: dict[str, Exercise]
    file: Path | None = None  # the instructor's

    @classmethod
    def load_file(cls, file: Path | None) -> "ExerciseSelection":
        """Count the course's exercises and those in `file`. Raises ExerciseError."""
        known = get_course_exercises() | (load_exercises(file) if file else {})
        return cls(known, known, file.resolve() if file else None)

    def apply_choices(self, choices: Sequence[str]) -> "ExerciseSelection":
        """Count only `choices`: names, lessons and ranges of lessons, separated by commas."""
        words: list[str] = []
        for choice in choices:
            is_name = choice in self.known  # An instructor's name may hold a comma.
            words += [choice] if is_name else [word.strip() for word in re.split("[,，、]", choice)]
        if not any(words):
            raise ValueError("name at least one exercise or lesson")
        names = {name for word in words if word for name in self._expand_choice(word)}
        return replace(self, counted={k: v for k, v in self.known.items() if k in names})

    def _expand_choice(self, word: str) -> list[str]:
        if word in self.known:
            return [word]
        lessons = {name: exercise.lesson for name, exercise in self.known.items()}
        if word == OWN:
            if not self.file:
                raise ValueError(f"{OWN!r} means the exercises of --exercises, which is not given")
            return [name for name, lesson in lessons.items() if not lesson]
        if match := _LESSONS.fullmatch(word):
            chosen = {f"{n:02}" for n in range(int(match[1]), int(match[2] or match[1]) + 1)}
            if not chosen or not chosen <= {*lessons.values()}:
                valid = sorted(filter(None, lessons.values()))
                raise ValueError(f"{word!r} is not within the lessons, {valid[0]} to {valid[-1]}")
            return [name for name, lesson in lessons.items() if lesson in chosen]
        near = difflib.get_close_matches(word.lower(), self.known, n=1)
        advice = f"did you mean {near[0]!r}?" if near else f"choose among {', '.join(self.known)}"
        raise ValueError(f"no exercise is named {word!r}; {advice}")

    @cached_property
    def source_files(self) -> list[Path]:
        """The instructor's file, and the modules beside it that it imports."""
        files = [self.file] if self.file else []
        for path in files:  # The list grows as it is read.
            imported = (path.parent / f"{name}.py" for name in _list_imports(path))
            files += {file for file in imported if file not in files and file.is_file()}
        return files

    @cached_property
    def handouts(self) -> dict[str, dict[str, object]]:
        """For each source file with exercises, by its stem: their names, by variable."""
        handouts = {}
        for file in self.source_files:
            if file == self.file or b"Exercise" in file.read_bytes():
                with isolate_imports(file.parent):
                    variables = runpy.run_path(str(file), run_name=file.stem)
                names = {key: _get_exercise_names(value) for key, value in variables.items()}
                handouts[file.stem] = {key: value for key, value in names.items() if value}
        return handouts

    def match_project(self, names: Sequence[str]) -> Exercise | None:
        """Return the exercise for a project with these `names`, of which the first says most.

        An exercise that counts is preferred, and among those the instructor's.
        """
        counted = sorted(self.counted.values(), key=lambda exercise: not exercise.project)
        own = [exercise for exercise in counted if not exercise.lesson]
        for exercises in (own, counted, self.known.values()):
            for suffix in ("", "custom"):  # `SinhCustom` is `sinh` only if nothing fits better.
                for name in filter(None, (_normalize_name(name, suffix) for name in names)):
                    for exercise in exercises:
                        spellings = exercise.name, exercise.project
                        if name in (_normalize_name(each, suffix) for each in spellings):
                            return exercise
        return None

    def get_only_task(self) -> Exercise | None:
        """Return the one exercise that a project of any name can be meant for, if there is one."""
        own = [exercise for exercise in self.counted.values() if not exercise.lesson]
        tasks = own or list(self.counted.values())
        return tasks[0] if len(tasks) == 1 else None


def _normalize_name(name: str, suffix: str) -> str:
    return re.sub(r"[\W_]", "", name).casefold().removesuffix(suffix)


def _list_imports(path: Path) -> Iterator[str]:
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield node.module


def _get_exercise_names(value: object) -> object:
    """Return the name of an exercise, or the names in a list or dict of exercises, or None."""
    if isinstance(value, Exercise):
        return value.name
    if isinstance(value, list | tuple):
        return [item.name for item in value if isinstance(item, Exercise)]
    if isinstance(value, dict):
        return {key: item.name for key, item in value.items() if isinstance(item, Exercise)}
    return None
