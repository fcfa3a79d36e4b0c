"""Grading each submission in a workspace of its own, several at a time."""

import math
import os
import re
import shutil
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from pathlib import Path

from npu_lab.course.answer import Answer
from npu_lab.course.evaluation import SolutionRuns, evaluate_answer
from npu_lab.course.exercise import Exercise
from npu_lab.course.verdict import Verdict
from npu_lab.grading import sandbox
from npu_lab.grading.archives import is_archive
from npu_lab.grading.discovery import Submission
from npu_lab.grading.environment import (
    WORKER_COMMAND,
    WORKER_MODULE,
    create_environment,
    fill_build_cache,
)
from npu_lab.grading.execution import Launch, Limits, NotebookExecution
from npu_lab.grading.notebook import Cell, NotebookError, find_checks, read_cells
from npu_lab.grading.paths import link_included_files
from npu_lab.grading.protocol import ProtocolError
from npu_lab.grading.report import Attempt, CellError, Grade
from npu_lab.grading.selection import ExerciseSelection
from npu_lab.grading.workspace import (
    CPP_SUFFIXES,
    HEADER_SUFFIXES,
    Workspace,
    format_names,
    read_ascii,
    resolve_long_path,
)
from npu_lab.text.i18n import _, get_language

MAX_TEXT_LENGTH = 20_000  # of a verdict or an error, which may quote anything
_CPP_USE = re.compile(r"%%ascendc|load_ascendc|\.cpp\b")
# For `%run camp.py` in a submission that lacks the file. The worker answers the import.
_HANDOUT_STUB = "from {} import *"


@dataclass(frozen=True)
class Settings:
    selection: ExerciseSelection
    seed: int
    limits: Limits
    policy: sandbox.Policy | None  # None turns isolation off
    solution_runs: dict[str, SolutionRuns] = field(default_factory=lambda: defaultdict(dict))


class SubmissionGrader:
    """Grades `submission` in the empty directory `scratch`."""

    def __init__(self, submission: Submission, scratch: Path, settings: Settings) -> None:
        self.settings, self.selection, self.scratch = settings, settings.selection, scratch
        self.workspace = Workspace(submission.parts, scratch / "work")
        self.grade = Grade(submission.learner, notes=submission.notes + self.workspace.notes)
        self.environment = create_environment(scratch, is_isolated=settings.policy is not None)
        self.command = WORKER_COMMAND
        if settings.policy:
            policy = settings.policy._replace(
                readable=[*settings.policy.readable, str(scratch / "lib")],
                writable=[str(self.workspace.root), str(scratch / "home")],
            )
            self.command = sandbox.create_command(policy, scratch / "policy.json", WORKER_MODULE)

    def run_submission(self) -> Grade:
        # A worker can replace any file by a link, so the grader reads all that it needs first.
        workspace = self.workspace
        notebooks = dict(self._read_notebooks())
        projects = {path: workspace.list_project_names(path) for path in workspace.projects}
        cpp_files = [p for p in workspace.files if p.suffix in CPP_SUFFIXES + HEADER_SUFFIXES]
        all_cells = [cell for cells in notebooks.values() for cell in cells]
        cell_sources = [cell.code for cell in all_cells]
        link_included_files([*map(read_ascii, cpp_files), *cell_sources], workspace.root)
        if self.settings.policy and (cpp_files or any(map(_CPP_USE.search, cell_sources))):
            fill_build_cache(self.environment, all_cells, self.settings.limits)
        for path in notebooks:
            for stem in self.selection.handouts.keys() - {file.stem for file in workspace.files}:
                path.with_name(f"{stem}.py").write_text(_HANDOUT_STUB.format(stem), "utf-8")
        if not workspace.notebooks and not projects:
            self._note_missing_work()
        self.grade.project_count, self.grade.notebook_count = len(projects), len(notebooks)
        for path, names in projects.items():  # They go first: a notebook may overwrite one.
            self._run_project(path, names)
        for path, cells in notebooks.items():
            self._run_notebook(path, cells)
        return self.grade

    def _note_missing_work(self) -> None:
        files = [path for path in self.workspace.files if not is_archive(path)]
        self.grade.notes.append(_("no notebooks"))
        if files:
            names = format_names(list(map(self.workspace.format_path, files)))
            self.grade.notes.append(_("not run: {names}").format(names=names))
        if {"host.py", "kernel.py"} <= {path.name for path in files}:
            self.grade.notes.append(_("a pyasc project also needs its op.json"))

    def _read_notebooks(self) -> Iterator[tuple[Path, list[Cell]]]:
        """Yield each notebook, unless it is unreadable or provably checks nothing that counts."""
        files = self.workspace.files
        modules = {path: read_ascii(path) for path in files if path.suffix.lower() == ".py"}
        stems = {part.lower() for path in modules for part in (path.stem, path.parent.name)}
        skipped = []
        for path in self.workspace.notebooks:
            try:
                cells = read_cells(path)
            except NotebookError as error:
                self.grade.notes.append(f"{self.workspace.format_path(path)}: {error}")
                continue
            sources = [cell.code for cell in cells]
            if stems & set(re.findall(r"\w+", " ".join(sources).lower())):
                sources += modules.values()
            checks = find_checks(sources)
            is_other = checks.names <= self.selection.known.keys() - self.selection.counted.keys()
            if checks.is_complete and checks.names and is_other:
                skipped.append(self.workspace.format_path(path))
            else:
                yield path, cells
        if skipped:
            text = _("not run, as it checks only exercises that do not count: {names}")
            self.grade.zero_reasons.append(text.format(names=format_names(skipped)))

    def _run_notebook(self, path: Path, cells: list[Cell]) -> None:
        source = self.workspace.format_path(path)
        attempts = self._run_cells(source, cells, path.parent)
        self._add_attempts(attempts)
        if not attempts and any("npu-lab check" in cell.code for cell in cells):
            self._add_note(source, _("only lab.check counts, and not the command npu-lab check"))
        elif not any(attempt.exercise in self.selection.counted for attempt in attempts):
            reason = _("no lab.check of an exercise that counts was run")
            self.grade.zero_reasons.append(f"{source}: {reason}")

    def _run_project(self, path: Path, names: list[str]) -> None:
        is_root = path == self.workspace.root
        source = next(iter(names), "project") if is_root else self.workspace.format_path(path)
        matched = self.selection.match_project([*names, self.grade.learner])
        if matched and matched.name in self.selection.counted:
            self._add_attempts(self._check_project(matched, path, source))
        # A project may be meant for the one task that was set. A failure there proves nothing.
        task = self.selection.get_only_task()
        if task and task is not matched and not (matched and task.is_in_course):
            if passes := [each for each in self._check_project(task, path, source) if each.passed]:
                self._add_attempts(passes)
                self._add_note(source, _("not named for {task}, but passes it"), task=task.name)
                return
        if not matched:
            self._add_note(source, _("a project whose name matches no exercise"))
        elif matched.name not in self.selection.counted:
            text = _("a project for {task}, which does not count")
            self._add_note(source, text, task=matched.name)

    def _check_project(self, exercise: Exercise, path: Path, source: str) -> list[Attempt]:
        code = f"import npu_lab as lab\nlab.check({exercise.name!r}, {str(path)!r})"
        return self._run_cells(source, [Cell(0, code)], path)

    def _run_cells(self, source: str, cells: list[Cell], directory: Path) -> list[Attempt]:
        attempts: list[Attempt] = []

        def check_answer(name: str, answer: Answer) -> Verdict:
            if name not in self.selection.known:
                self._add_note(source, _("checks {task}, which is no exercise here"), name[:100])
                return Verdict(name, attempted=False)
            verdict, attempt = self._evaluate_answer(self.selection.known[name], answer, source)
            attempts.append(attempt)
            return verdict

        setup = get_language(), self.selection.handouts, str(self.workspace.root)
        launch = Launch(self.command, self.environment, directory, setup)
        execution = NotebookExecution(cells, launch, self.settings.limits, check_answer)
        try:
            self.grade.notes += [f"{source}: {note}" for note in execution.run_cells()]
        except OSError as error:  # An earlier notebook has removed this one's directory.
            self._add_note(source, _("could not be run: {error}").format(error=error.strerror))
        stops = {cell: reason for (cell, _number), reason in execution.stop_reasons.items()}
        for cell in cells:
            if text := stops.get(cell) or execution.errors.get(cell):
                first_line = cell.code.strip().splitlines()[0][:100] if cell.number else ""
                error_text = self._clean_text(text)
                self.grade.errors.append(CellError(source, cell.number, first_line, error_text))
        return attempts

    def _evaluate_answer(
        self, exercise: Exercise, answer: Answer, source: str
    ) -> tuple[Verdict, Attempt]:
        runs = self.settings.solution_runs[exercise.name]
        try:
            verdict = evaluate_answer(exercise, answer, self.settings.seed, runs)
            return verdict, self._create_attempt(verdict, source)
        except ProtocolError:
            raise
        except Exception as error:  # The worker may answer with values of any type.
            reason = _("could not be graded to its end: {error}").format(error=repr(error))
            verdict = Verdict(exercise.name, correct=False, reasons=[reason])
            return verdict, self._create_attempt(verdict, source)

    def _create_attempt(self, verdict: Verdict, source: str) -> Attempt:
        """Copy `verdict` as plain values, while the worker can still answer for its proxies."""
        kinds = sorted({str(finding.kind)[:100] for finding in verdict.findings})
        time_us = float(verdict.time_us or 0)
        reason = " ".join(" ".join([*verdict.reasons[:2], *kinds]).split())
        return Attempt(
            exercise=verdict.name,
            source=source,
            is_attempted=verdict.attempted,
            passed=verdict.passed,
            reason=self._clean_text(reason)[:200],
            verdict_text=self._clean_text(repr(verdict)),
            finding_kinds=kinds,
            time_us=time_us if 0 < time_us < math.inf else None,
        )

    def _add_attempts(self, attempts: Sequence[Attempt]) -> None:
        for attempt in attempts:
            if attempt.exercise in self.selection.counted:
                self.grade.add_attempt(attempt)

    def _add_note(self, source: str, text: str, task: str = "") -> None:
        if (note := f"{source}: {text.format(task=task)}") not in self.grade.notes:
            self.grade.notes.append(note)

    def _clean_text(self, text: str) -> str:
        """Shorten `text`, make the submission's paths relative, and hide the grader's."""
        text = text[:MAX_TEXT_LENGTH].replace(f"{self.workspace.root}{os.sep}", "")
        text = text.replace(str(self.workspace.root), ".")
        directories = [self.scratch, sandbox.PACKAGE.parent, sys.prefix, sys.base_prefix]
        directories += [Path.home(), *(file.parent for file in self.selection.source_files)]
        for directory in sorted(map(str, directories), key=len, reverse=True):
            if Path(directory).name:  # The root of a disk would match every path.
                text = re.sub(rf"(?<![\w.]){re.escape(directory)}\b", "...", text)
        return text


def grade_submission(submission: Submission, settings: Settings) -> Grade:
    scratch = Path(tempfile.mkdtemp(prefix="npu-")).resolve()
    try:
        return SubmissionGrader(submission, scratch, settings).run_submission()
    except Exception as error:  # The others are still graded, and this row names the error.
        note = _("could not be graded to its end: {error}").format(error=repr(error))
        return Grade(submission.learner, notes=[*submission.notes, note])
    finally:
        shutil.rmtree(resolve_long_path(scratch), ignore_errors=True)


def grade_class(
    submissions: Sequence[Submission],
    settings: Settings,
    job_count: int,
    on_grade: Callable[[Grade], None],
) -> None:
    """Call `on_grade` with each grade as it is ready. An interrupt ends every worker first."""
    pool = ThreadPoolExecutor(job_count)
    try:
        pending = {pool.submit(grade_submission, each, settings) for each in submissions}
        while pending:
            # On Windows, Ctrl+C does not interrupt a wait that has no timeout.
            done, pending = wait(pending, timeout=0.5, return_when=FIRST_COMPLETED)
            for future in done:
                on_grade(future.result())
    finally:
        settings.limits.cancelled.set()
        pool.shutdown(cancel_futures=True)
