"""Which exercises and quiz questions are passed, kept in one small file beside the notebooks.

The file is `ProgressData` as JSON. Version 1 has no quizzes, and is migrated when it is read.
"""

import html
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import TypedDict

from filelock import FileLock

from npu_lab.course.install import rename_damaged_file, write_atomically
from npu_lab.course.panel import Panel
from npu_lab.course.quiz_file import list_course_quizzes
from npu_lab.course.registry import get_course_exercises, get_custom_exercises
from npu_lab.text.i18n import LANGUAGES, _

VERSION = 2
FILE_NAME = ".npu-lab-progress.json"
LOCK_TIMEOUT_SECONDS = 5


class Entry(TypedDict):
    passed: bool


class QuizEntry(TypedDict):
    """Questions are stored as checksums, so that editing a quiz resets only the edited ones."""

    questions: list[str]  # all of them, at the time of the latest answer
    passed: list[str]


class ProgressData(TypedDict):
    """The file's content."""

    version: int
    exercises: dict[str, Entry]
    quizzes: dict[str, QuizEntry]


def get_progress_path() -> Path:
    if configured_path := os.environ.get("NPU_LAB_PROGRESS"):
        return Path(configured_path)
    directory = Path.cwd()
    # A translation is a subdirectory of the course, and shares its file.
    is_translation = directory.name in LANGUAGES[1:] and not (directory / directory.name).is_dir()
    return (directory.parent if is_translation else directory) / FILE_NAME


def record_attempt(name: str, passed: bool) -> list[str]:
    """Record an attempt at `name`, and return any warnings. A pass is never revoked."""

    def update_exercise(stored: ProgressData) -> None:
        stored["exercises"].setdefault(name, {"passed": False})["passed"] |= passed

    return _update_progress(update_exercise)[1]


def record_quiz_answer(name: str, checksums: list[str], index: int, passed: bool) -> list[str]:
    """Record an answer to the question `checksums[index]` of the quiz `name`. Return warnings."""

    def update_quiz(stored: ProgressData) -> None:
        entry = stored["quizzes"].setdefault(name, {"questions": [], "passed": []})
        entry["questions"] = checksums
        if passed and checksums[index] not in entry["passed"]:
            entry["passed"].append(checksums[index])

    return _update_progress(update_quiz)[1]


def _update_progress(
    update: Callable[[ProgressData], None] | None = None,
) -> tuple[ProgressData, list[str]]:
    """Apply `update` to the file under a lock. Return its content and warnings; never raise."""
    stored: ProgressData = {"version": VERSION, "exercises": {}, "quizzes": {}}
    warnings = []
    try:
        path = get_progress_path()
        if not update and (loaded := _read_progress(path, stored)) and loaded["version"] == VERSION:
            return loaded, []  # reading needs no lock, and creates no file
        with FileLock(f"{path}.lock", timeout=LOCK_TIMEOUT_SECONDS):
            if (loaded := _read_progress(path, stored)) is None:
                warnings.append(_back_up_damaged_file(path))
            elif loaded["version"] > VERSION:
                newer = _("{file} is from a newer npu-lab, so it is left alone. Please upgrade.")
                return stored, [newer.format(file=path.name)]
            stored = loaded or stored
            if update:
                update(stored)
            write_atomically(path, json.dumps(stored, indent=1).encode())
    except OSError as error:  # includes the lock's timeout
        warnings.append(_("Progress is not being saved: {reason}").format(reason=error))
    return stored, warnings


def _read_progress(path: Path, default: ProgressData) -> ProgressData | None:
    """Return the content of `path`, `default` if it is missing, or None if it is damaged."""
    try:
        stored = json.loads(path.read_bytes())
        if stored["version"] == 1:
            stored |= {"version": 2, "quizzes": {}}
        return stored if stored["version"] > VERSION or _is_valid_progress(stored) else None
    except FileNotFoundError:
        return default
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None


def _is_valid_progress(stored: ProgressData) -> bool:
    quizzes = stored["quizzes"].values()
    checksum_lists = [field for entry in quizzes for field in (entry["questions"], entry["passed"])]
    return (
        stored["version"] == VERSION
        and all(isinstance(entry["passed"], bool) for entry in stored["exercises"].values())
        and all(isinstance(checksums, list) for checksums in checksum_lists)
    )


def _back_up_damaged_file(path: Path) -> str:
    return _(
        "The progress file was damaged, and is kept as {file}. Run your checks again to refill it."
    ).format(file=rename_damaged_file(path).name)


def progress() -> Panel:
    """Show each lesson's quiz and exercises, and which of them are passed.

    An instructor's get a row below, once they have been imported or attempted.
    """
    stored, warnings = _update_progress()
    exercises, course_quizzes = get_course_exercises(), list_course_quizzes()
    marks = dict.fromkeys([*exercises, *get_custom_exercises()], "○")
    marks |= {name: "✓" if entry["passed"] else "✗" for name, entry in stored["exercises"].items()}
    quiz_cells = {
        name: _format_quiz(_("quiz"), stored["quizzes"].get(name)) for name in course_quizzes
    }
    title = _("Passed: {passed} of {count} exercises, {quizzes} of {quiz_count} quizzes").format(
        passed=[marks[name] for name in exercises].count("✓"),
        count=len(exercises),
        quizzes=sum(cell.startswith("✓") for cell in quiz_cells.values()),
        quiz_count=len(course_quizzes),
    )
    cells_by_lesson = {number: [cell] for number, cell in quiz_cells.items()}
    for name, exercise in exercises.items():
        cells_by_lesson.setdefault(exercise.lesson, []).append(f"{marks[name]} {name}")
    lessons = {_("Lesson {number}").format(number=n): cells for n, cells in cells_by_lesson.items()}
    others = [f"{mark} {name}" for name, mark in marks.items() if name not in exercises]
    for name, entry in stored["quizzes"].items():
        if name not in course_quizzes:
            others.append(_format_quiz(name, entry))
    if others:
        lessons[_("Beyond the course")] = others
    return _create_panel(title, lessons, warnings)


def _create_panel(title: str, lessons: dict[str, list[str]], warnings: list[str]) -> Panel:
    """Return a table with one row of cells for each entry of `lessons`."""
    footer = [_("✓ passed, ✗ tried, ○ not attempted"), *warnings]
    lines = [f"  {lesson}  {'  '.join(cells)}" for lesson, cells in lessons.items()]
    rows = "".join(
        f"<tr>{''.join(map(_format_cell, [lesson, *cells]))}</tr>"
        for lesson, cells in lessons.items()
    )
    return Panel(
        text="\n".join([title, *lines, *footer]),
        html=f"<b>{title}</b><table>{rows}</table>{'<br>'.join(map(html.escape, footer))}",
        placeholder=_("To see your progress, run the cells above, and then this one."),
    )


def _format_quiz(label: str, entry: QuizEntry | None) -> str:
    """Return `label` with its mark and, if it was attempted, its count of passed questions."""
    if entry is None:
        return f"○ {label}"
    results = [checksum in entry["passed"] for checksum in entry["questions"]]
    return f"{'✓' if all(results) else '✗'} {label} {sum(results)}/{len(results)}"


def _format_cell(text: str) -> str:
    background = {"✓": "#009e7340", "✗": "#d55e0040"}.get(text[0], "none")
    return f'<td style="padding:0 0.8em;background:{background}">{html.escape(text)}</td>'
