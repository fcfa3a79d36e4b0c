"""Storing a run's results so that no run loses those of another.

A run writes to a directory of its own under `grades-runs`. Only when it is complete does it move
the earlier results to another such directory, and its own to their place. No file is overwritten.
"""

import json
import shutil
import tempfile
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

from filelock import FileLock
from pathvalidate import sanitize_filename

from npu_lab.course.install import write_atomically
from npu_lab.grading import report
from npu_lab.grading.discovery import OUTPUT_MARKER
from npu_lab.grading.report import Exercises, Grade, Rank

FORMAT_VERSION = 1  # of the record of a run


class Destination:
    """The paths of the results, which follow from the `sheet` and the `feedback` directory."""

    def __init__(self, sheet: Path, feedback: Path | None = None) -> None:
        self.sheet = sheet
        self.feedback = feedback or sheet.with_name(f"{sheet.stem}-feedback")
        self.ranking = sheet.with_name(f"{sheet.stem}-ranking.csv")
        self.workbook = sheet.with_name(f"{sheet.stem}-for-excel.xlsx")
        self.record = sheet.with_name(f"{sheet.stem}-run.json")
        self.runs = sheet.with_name(f"{sheet.stem}-runs")
        self.files = [self.sheet, self.ranking, self.workbook, self.record]

    def create_run(self, label: str) -> "Destination":
        """Return the same paths in a new directory under `runs`."""
        _create_marked_directory(self.runs)
        prefix = f"{time.strftime('%Y%m%d-%H%M%S')}-{label}-"
        run = Destination(Path(tempfile.mkdtemp("", prefix, self.runs), self.sheet.name))
        _create_marked_directory(run.feedback)
        return run

    def list_moves(self, target: "Destination") -> list[tuple[Path, Path]]:
        """Return each existing result with its path in `target`, the sheet first."""
        moves = [(old, new) for old, new in zip(self.files, target.files) if old.exists()]
        return moves + [(old, target.feedback / old.name) for old in self.feedback.glob("*.txt")]


class RunWriter:
    """Writes the results of one run for `learners`, as each is graded."""

    def __init__(
        self, destination: Destination, learners: Iterable[str], exercises: Exercises, seed: int
    ) -> None:
        self.destination, self.exercises, self.seed = destination, exercises, seed
        self.grades: list[Grade] = []
        self.run = destination.create_run("new")
        self._feedback_names = _choose_feedback_names(learners)
        record = {"format_version": FORMAT_VERSION, "seed": seed, "exercises": list(exercises)}
        self.run.record.write_text(json.dumps(record, ensure_ascii=False, indent=2), "utf-8")
        self._write_sheet()

    def add_grade(self, grade: Grade) -> None:
        self.grades.append(grade)
        self._write_feedback(grade, [])
        self._write_sheet()

    def write_ranking(self) -> None:
        """Write what depends on the whole class: the ranking, and the ranks in the feedback."""
        tables = {"grades": report.create_grade_table(self.grades, self.exercises)}
        if ranks := report.rank_grades(self.grades, self.exercises):
            tables["ranking"] = report.create_ranking_table(ranks)
            write_atomically(self.run.ranking, report.encode_csv(tables["ranking"]))
        if not self._is_workbook() and any(map(report.is_changed_by_excel, self._feedback_names)):
            write_atomically(self.run.workbook, report.encode_workbook(tables))
        for grade in self.grades:
            self._write_feedback(grade, ranks)

    def publish_results(self) -> Path | None:
        """Move the results to the destination, and return where the earlier ones are now, if any.

        Raises OSError, with every file back where it was, if one cannot be moved.
        """
        destination = self.destination
        _create_marked_directory(destination.feedback)
        # Two runs may share the sheet, the feedback directory, or both.
        locks = [FileLock(d / ".npu-lab-lock") for d in (destination.runs, destination.feedback)]
        with locks[0], locks[1]:
            has_earlier = bool(destination.list_moves(self.run))
            earlier = destination.create_run("replaced") if has_earlier else None
            moves = destination.list_moves(earlier) if earlier else []
            # The sheet leaves first and arrives last, so it is never beside another run's feedback.
            _move_files([*moves, *reversed(self.run.list_moves(destination))])
        shutil.rmtree(self.run.sheet.parent)
        return earlier.sheet.parent if earlier else None

    def _is_workbook(self) -> bool:
        return self.run.sheet.suffix.lower() == ".xlsx"

    def _write_sheet(self) -> None:
        table = report.create_grade_table(self.grades, self.exercises)
        if self._is_workbook():
            write_atomically(self.run.sheet, report.encode_workbook({"grades": table}))
        else:
            write_atomically(self.run.sheet, report.encode_csv(table))

    def _write_feedback(self, grade: Grade, ranks: Sequence[Rank]) -> None:
        text = report.format_feedback(grade, self.exercises, ranks, self.seed)
        path = self.run.feedback / self._feedback_names[grade.learner]
        write_atomically(path, text.encode("utf-8-sig", "backslashreplace"))


def _create_marked_directory(path: Path) -> None:
    path.mkdir(parents=True, exist_ok=True)
    (path / OUTPUT_MARKER).touch()


def _move_files(moves: Sequence[tuple[Path, Path]]) -> None:
    """Make all of `moves`, or none of them."""
    for index, (source, target) in enumerate(moves):
        try:
            shutil.move(source, target)
        except BaseException:
            if source.exists():  # `move` has made a copy of a file that it could not remove.
                target.unlink(missing_ok=True)
            for old, new in reversed(moves[:index]):
                shutil.move(new, old)
            raise


def _choose_feedback_names(learners: Iterable[str]) -> dict[str, str]:
    """Return file names that are legal and distinct on every system, also where case is ignored."""
    names: dict[str, str] = {}
    for learner in sorted(learners):
        stem = sanitize_filename(learner, "_", max_len=150).lstrip(".-") or "_"
        name, number = sanitize_filename(f"{stem}.txt"), 1
        while name.casefold() in map(str.casefold, names.values()):
            name = f"{stem} ({(number := number + 1)}).txt"
        names[learner] = name
    return names
