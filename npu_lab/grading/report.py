"""The grades, and the tables and feedback that show them."""

import bisect
import csv
import io
import re
import textwrap
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import xlsxwriter

from npu_lab.course.exercise import Exercise
from npu_lab.text.i18n import _

Table = list[list[str | float]]
Exercises = Mapping[str, Exercise]
TIME_DECIMALS = 3  # of a time in microseconds. Times that agree to as many are a tie.
MAX_NOTE_LENGTH = 30_000  # A cell in Excel holds 32,767 characters.
SUMMARY_LENGTH = 5


class Attempt(NamedTuple):
    """The grader's verdict on one `lab.check`."""

    exercise: str
    source: str  # the notebook or project
    is_attempted: bool
    passed: bool
    reason: str  # one line, for the sheet
    verdict_text: str
    finding_kinds: list[str]
    time_us: float | None  # estimated


class CellError(NamedTuple):
    """A cell that raised an error or was stopped."""

    source: str
    cell_number: int  # 0 for a project
    first_line: str
    text: str


class Rank(NamedTuple):
    exercise: str
    rank: int
    learner: str
    time_us: float
    pass_count: int


@dataclass
class Grade:
    learner: str
    best: dict[str, Attempt] = field(default_factory=dict)  # at each exercise that was attempted
    finding_kinds: set[str] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)
    zero_reasons: list[str] = field(default_factory=list)  # notes that matter if nothing passed
    errors: list[CellError] = field(default_factory=list)
    notebook_count: int = 0
    project_count: int = 0

    @property
    def pass_count(self) -> int:
        return sum(attempt.passed for attempt in self.best.values())

    def add_attempt(self, attempt: Attempt) -> None:
        """Keep the fastest attempt that passed or, if none did, the last."""
        if not attempt.is_attempted:
            title = _("{name}: not attempted").format(name=attempt.exercise)
            self.zero_reasons.append(f"{title} ({attempt.reason})" if attempt.reason else title)
            return
        self.finding_kinds.update(attempt.finding_kinds)
        best = self.best.get(attempt.exercise, attempt)
        is_faster = attempt.passed and (attempt.time_us or 0) < (best.time_us or 0)
        self.best[attempt.exercise] = attempt if is_faster or not best.passed else best

    def list_notes(self) -> list[str]:
        return list(dict.fromkeys(self.notes + ([] if self.pass_count else self.zero_reasons)))

    def format_sheet_note(self) -> str:
        """Return the notes, and the reason for each 0."""
        failures = [
            f"{_('{name}: not passed yet').format(name=name)} ({attempt.reason})"
            for name, attempt in self.best.items()
            if not attempt.passed
        ]
        return "; ".join(self.list_notes() + failures)[:MAX_NOTE_LENGTH]


def create_grade_table(grades: Sequence[Grade], exercises: Exercises) -> Table:
    table: Table = [["learner", "passed", *exercises, "note"]]
    for grade in sorted(grades, key=lambda grade: grade.learner):
        marks: list[str | float] = [
            int(grade.best[name].passed) if name in grade.best else "" for name in exercises
        ]
        table.append([grade.learner, grade.pass_count, *marks, grade.format_sheet_note()])
    return table


def rank_grades(grades: Sequence[Grade], exercises: Exercises) -> list[Rank]:
    """Equal times share a rank, and the next rank is left out: 1, 1, 3."""
    ranks = []
    for name in (name for name, exercise in exercises.items() if exercise.has_time_budget):
        entries = sorted(
            (round(best.time_us, TIME_DECIMALS), grade.learner)
            for grade in grades
            if (best := grade.best.get(name)) and best.passed and best.time_us is not None
        )
        times = [time_us for time_us, _learner in entries]
        ranks += [
            Rank(name, bisect.bisect_left(times, time_us) + 1, learner, time_us, len(times))
            for time_us, learner in entries
        ]
    return ranks


def create_ranking_table(ranks: Sequence[Rank]) -> Table:
    rows: Table = [[each.exercise, each.rank, each.learner, each.time_us] for each in ranks]
    return [["exercise", "rank", "learner", "estimated_us"], *rows]


def encode_csv(table: Table) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(map(_escape_formula, row) for row in table)
    # Excel reads the file as UTF-8 only if it starts with a byte order mark.
    return text.getvalue().encode("utf-8-sig", "backslashreplace")


def _escape_formula(cell: str | float) -> str | float:
    """A spreadsheet would evaluate text that starts like a formula."""
    is_formula = isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{cell}" if is_formula else cell


def is_changed_by_excel(name: str) -> bool:
    """In a CSV file Excel reads 007 as 7, 3-1 as a date, and 15 digits of a longer number."""
    return bool(re.fullmatch(r"\d[\d.,:/ Ee-]*", name)) and not re.fullmatch(r"[1-9]\d{,10}", name)


def encode_workbook(tables: Mapping[str, Table]) -> bytes:
    """In a workbook each cell has a type, so text stays text."""
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"in_memory": True}) as book:
        for title, table in tables.items():
            sheet = book.add_worksheet(title)
            for row, cells in enumerate(table):
                for column, cell in enumerate(cells):
                    if not isinstance(cell, str):
                        sheet.write_number(row, column, cell)
                    elif cell:
                        sheet.write_string(row, column, cell.encode(errors="replace").decode())
            sheet.autofit()
    return content.getvalue()


def format_feedback(grade: Grade, exercises: Exercises, ranks: Sequence[Rank], seed: int) -> str:
    """Return the text that a learner gets back. It names no other learner, and not the seed."""
    headline = _("{learner}: {passed} of {total} exercises passed")
    blocks = [headline.format(learner=grade.learner, passed=grade.pass_count, total=len(exercises))]
    if seed:
        blocks.append(_("Your answers were checked on other inputs than those of your own checks."))
    own_ranks = {each.exercise: each for each in ranks if each.learner == grade.learner}
    for best in (grade.best[name] for name in exercises if name in grade.best):
        lines = [best.verdict_text, _("From {source}.").format(source=best.source)]
        if rank := own_ranks.get(best.exercise):
            text = _("Its estimated time ranks {rank} of the {count} that passed.")
            lines.append(text.format(rank=rank.rank, count=rank.pass_count))
        blocks.append("\n".join(lines))
    if missing := [name for name in exercises if name not in grade.best]:
        blocks.append("\n".join(_("{name}: not attempted").format(name=name) for name in missing))
    if notes := grade.list_notes():
        blocks.append("\n".join([_("Notes on your hand-in:"), *(f"- {note}" for note in notes)]))
    for source, number, first_line, text in grade.errors:
        heading = (
            _("{notebook}, cell {number}, which begins `{line}`:") if number else "{notebook}:"
        )
        heading = heading.format(notebook=source, number=number, line=first_line)
        blocks.append(f"{heading}\n{textwrap.indent(text, '    ')}")
    return "\n\n".join(blocks) + "\n"


def format_summary(grades: Sequence[Grade]) -> str:
    """Return the commonest findings and the hardest exercises of the class."""
    kinds = Counter(kind for grade in grades for kind in sorted(grade.finding_kinds))
    tried = Counter(name for grade in grades for name in grade.best)
    passed = Counter(name for grade in grades for name, best in grade.best.items() if best.passed)
    failed = [name for name in tried if passed[name] < tried[name]]
    failed.sort(key=lambda name: (passed[name] / tried[name], -tried[name], name))
    findings = [f"  {kind}: {n} of {len(grades)} learners" for kind, n in kinds.most_common()]
    hardest = [f"  {name}: passed by {passed[name]} of {tried[name]} who tried" for name in failed]
    lines = ["Commonest findings:", *(findings[:SUMMARY_LENGTH] or ["  none"])]
    lines += ["Hardest exercises:", *(hardest[:SUMMARY_LENGTH] or ["  none was failed"])]
    return "\n".join(lines)
