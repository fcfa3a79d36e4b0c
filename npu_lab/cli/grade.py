"""`npu-lab grade`: run a class's notebooks and projects again, and write grades and feedback."""

import os
import secrets
import signal
import sys
import tempfile
import threading
import time
from pathlib import Path
from typing import TYPE_CHECKING

import click

from npu_lab.text.i18n import LANGUAGES, get_language, set_language

if TYPE_CHECKING:
    from npu_lab.grading.discovery import Discovery, Submission
    from npu_lab.grading.output import Destination, RunWriter
    from npu_lab.grading.report import Grade
    from npu_lab.grading.runner import Settings
    from npu_lab.grading.sandbox import Policy
    from npu_lab.grading.selection import ExerciseSelection

POSITIVE = click.IntRange(min=1)


@click.command(context_settings={"show_default": True})
@click.argument("handins", type=click.Path(exists=True, path_type=Path))
@click.option(
    "--out",
    type=click.Path(dir_okay=False, readable=False, path_type=Path),
    default="grades.csv",
    help="The grade sheet to write: CSV, or a workbook if it ends in .xlsx.",
)
@click.option(
    "--feedback",
    type=click.Path(file_okay=False, path_type=Path),
    help="The folder for each learner's feedback.  [default: grades-feedback, beside the sheet]",
)
@click.option("--lang", type=click.Choice(LANGUAGES), default="en", help="Of feedback and notes.")
@click.option(
    "--exercises",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Your own exercises. Answers are judged by this copy.",
)
@click.option(
    "--only",
    multiple=True,
    metavar="CHOICES",
    help="The exercises that count, by name or lesson: sinh,05,14-16. `own` is all of yours.",
)
@click.option(
    "--depth",
    type=click.IntRange(0, 12),
    metavar="N",
    help="How many folders or archives below HANDINS the learners are.  [default: from the layout]",
)
@click.option(
    "--timeout",
    type=click.FloatRange(min=0, min_open=True),
    default=300,
    metavar="SECONDS",
    help="For each notebook or project. Then the statement is stopped, and the rest goes on.",
)
@click.option(
    "--memory", type=POSITIVE, default=2048, metavar="MB", help="For each notebook or project."
)
@click.option(
    "--seed", type=int, help="Of the inputs. Learners' own checks use 0.  [default: random]"
)
@click.option("--jobs", type=POSITIVE, help="Learners at a time.  [default: one a CPU, up to 8]")
@click.option(
    "--no-sandbox", is_flag=True, help="Run the learners' code with your files and your network."
)
def grade(
    handins: Path,
    out: Path,
    feedback: Path | None,
    lang: str,
    exercises: Path | None,
    only: tuple[str, ...],
    depth: int | None,
    timeout: float,
    memory: int,
    seed: int | None,
    jobs: int | None,
    no_sandbox: bool,
) -> None:
    """Grade a class. HANDINS is a directory or an archive, as a teaching platform exports it.

    It holds a directory, an archive or a notebook for each learner. Each submission runs in a
    sandbox, and the grader compares its outputs with the reference.
    """
    from npu_lab.grading.discovery import Discovery
    from npu_lab.grading.execution import Limits
    from npu_lab.grading.output import Destination, RunWriter
    from npu_lab.grading.runner import Settings

    started, context = time.monotonic(), click.get_current_context()
    selection, destination = _select_exercises(exercises, only), Destination(out, feedback)
    _check_destination(handins, destination)
    policy = None if no_sandbox else _create_policy(handins, destination, selection)
    previous_language = get_language()
    context.call_on_close(lambda: set_language(previous_language))
    set_language(lang)
    scratch = tempfile.TemporaryDirectory(prefix="npu-", ignore_cleanup_errors=True)
    own_files = [*destination.files, *selection.source_files]
    discovery = Discovery(selection, Path(context.with_resource(scratch)), own_files)
    submissions = _find_submissions(discovery, handins, depth)
    seed = 1 + secrets.randbelow(2**31 - 1) if seed is None else seed
    click.echo(f"Seed: {seed}. Add --seed {seed} to grade on the same inputs again.")
    writer = RunWriter(destination, [each.learner for each in submissions], selection.counted, seed)
    settings = Settings(selection, seed, Limits(timeout, memory, threading.Event()), policy)
    _grade_with_progress(submissions, settings, jobs or min(os.cpu_count() or 1, 8), writer)
    _publish_results(writer, len(discovery.unassigned), time.monotonic() - started)


def _select_exercises(file: Path | None, choices: tuple[str, ...]) -> "ExerciseSelection":
    from npu_lab import ExerciseError
    from npu_lab.grading.selection import ExerciseSelection

    try:
        selection = ExerciseSelection.load_file(file)
    except ExerciseError as error:
        raise click.ClickException(f"{error}\nNothing was graded.") from error
    try:
        return selection.apply_choices(choices) if choices else selection
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--only") from error


def _check_destination(export: Path, destination: "Destination") -> None:
    from npu_lab.grading.discovery import OUTPUT_MARKER

    sheet, feedback = destination.sheet, destination.feedback
    if not sheet.parent.is_dir():
        raise click.ClickException(f"cannot write {sheet}: there is no directory {sheet.parent}")
    if sheet.resolve() == export.resolve():
        raise click.BadParameter("it would replace the submissions", param_hint="--out")
    if feedback.exists() and not (feedback / OUTPUT_MARKER).exists():
        if feedback.resolve().is_relative_to(export.resolve()) or any(feedback.glob("*.txt")):
            text = f"{feedback} holds other files; choose a directory of its own"
            raise click.BadParameter(text, param_hint="--feedback")


def _create_policy(
    export: Path, destination: "Destination", selection: "ExerciseSelection"
) -> "Policy":
    from npu_lab.grading import sandbox

    try:
        sandbox.require_sandbox()
    except sandbox.SandboxUnavailable as error:
        raise click.ClickException(
            f"Nothing was graded: there is no sandbox for the learners' code, as {error}.\n"
            "Grade on Linux 6.2 or later, such as in WSL 2 or a virtual machine. Or add "
            "--no-sandbox, which lets that code read and change your files and use your network."
        ) from error
    hidden = [export, *destination.files, destination.feedback, destination.runs]
    hidden += [Path(tempfile.gettempdir()), *selection.source_files]
    if selection.file and not selection.file.with_name("__init__.py").exists():
        hidden.append(selection.file.parent)
    return sandbox.create_policy(hidden)


def _find_submissions(
    discovery: "Discovery", export: Path, depth: int | None
) -> list["Submission"]:
    from npu_lab.grading.discovery import LayoutError

    try:
        return discovery.find_submissions(export, depth)
    except LayoutError as error:
        raise click.ClickException(str(error)) from error
    finally:
        unassigned = [f"Unassigned: {name} ({why})." for name, why in discovery.unassigned.items()]
        for line in discovery.remarks + unassigned:
            click.echo(line, err=True)


def _grade_with_progress(
    submissions: list["Submission"], settings: "Settings", job_count: int, writer: "RunWriter"
) -> None:
    from npu_lab.grading.runner import grade_class

    total = len(submissions)
    bar = click.progressbar(length=total, label="Grading", show_pos=True, file=sys.stderr)

    def record_grade(result: "Grade") -> None:
        writer.add_grade(result)
        bar.update(1)
        if not sys.stderr.isatty():  # The bar is not drawn in a log.
            click.echo(f"{len(writer.grades)}/{total} {result.learner}", err=True)

    previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with bar:
            grade_class(submissions, settings, job_count, record_grade)
    except KeyboardInterrupt:
        rows = f"the {len(writer.grades)} of {total} rows that were finished"
        raise click.ClickException(f"interrupted; {writer.run.sheet} holds {rows}") from None
    finally:
        signal.signal(signal.SIGTERM, previous_handler)


def _publish_results(writer: "RunWriter", unassigned_count: int, elapsed_s: float) -> None:
    from npu_lab.grading.report import format_summary

    grades, destination = writer.grades, writer.destination
    writer.write_ranking()
    try:
        earlier_directory = writer.publish_results()
    except OSError as error:
        raise click.ClickException(
            f"{error.filename} cannot be moved: {error.strerror}. Is it open in Excel?\n"
            f"Nothing is lost: this run's results are in {writer.run.sheet.parent}."
        ) from error
    click.echo(f"Wrote {destination.sheet} in {elapsed_s:.0f} s.")
    click.echo(
        f"Learners: {len(grades)}, "
        f"with a note: {sum(bool(each.format_sheet_note()) for each in grades)}. "
        f"Notebooks: {sum(each.notebook_count for each in grades)}. "
        f"Projects: {sum(each.project_count for each in grades)}."
    )
    if unassigned_count:
        click.echo(f"Unassigned files: {unassigned_count}. They are named at the top.")
    click.echo(f"Feedback for each learner is in {destination.feedback}.")
    if destination.ranking.exists():
        click.echo(f"The ranking by estimated time is in {destination.ranking}.")
    if destination.workbook.exists():
        click.echo(f"Excel would change names that are numbers, so open {destination.workbook}.")
    if earlier_directory:
        click.echo(f"The earlier results are now in {earlier_directory}.")
    click.echo(format_summary(grades))
