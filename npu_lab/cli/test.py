"""`npu-lab test`: run an operator project's cases on the emulator."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from npu_lab.cli import options
from npu_lab.cli.reporting import Report, ReportingCommand, create_report
from npu_lab.project.definition import Shape
from npu_lab.text.units import format_time

if TYPE_CHECKING:
    from npu_lab.project.report import ProjectReport
    from npu_lab.project.suite import Case
    from npu_lab.project.testing import Result

HEADINGS = ("dtype", "shape", "values", "error/tolerance", "est. time", "est. GB/s", "result")
MAX_ERROR_RATIO = 1e6  # as a multiple of the tolerance; JSON has no infinity


@click.command(cls=ReportingCommand)
@options.add_project_options
@click.option("--strict", is_flag=True, help="Fail on any warning, such as an EXAMPLE formula.")
@click.option("--save-bin", is_flag=True, help="Write the first case's input_x.bin and golden.bin.")
def test(
    folder: Path,
    shape: list[Shape],
    dtype: list[str],
    attr: list[str],
    formula: str | None,
    chip: str,
    op: str | None,
    as_json: bool,
    strict: bool,
    rules_only: bool,
    save_bin: bool,
) -> Report:
    """Test the operator project in DIR, pyasc or C++, on the emulator.

    Each declared dtype runs on ragged shapes and edge cases, against the float64 reference.
    --shape, --dtype and --attr can be repeated. Times are estimates: nothing runs on an NPU.
    """
    from npu_lab.machine.device import device
    from npu_lab.project.diagnostics import list_error_diagnostics
    from npu_lab.project.folder import LOAD_ERRORS, Project
    from npu_lab.project.report import ProjectReport
    from npu_lab.project.testing import list_cases, run_case, save_bins

    options.check_rules_only(rules_only, formula)
    try:
        project = Project(folder, formula, op)
        attributes = options.parse_attributes(attr, project.definition)
        cases = list_cases(project, shape, dtype, attributes)
    except LOAD_ERRORS as error:
        return options.report_load_failure(list_error_diagnostics(error, folder), as_json)
    verdict = ProjectReport(project, strict, rules_only)
    widths = [max(map(len, column)) for column in zip(HEADINGS, *(case.labels for case in cases))]
    if not as_json:
        click.echo(f"{project.name} on an emulated {chip}\n{_format_row(HEADINGS, widths)}")
    summaries, saved = [], []
    for case in cases:
        with device(chip):
            result = run_case(project, case, rules_only)
        verdict.add_result(case, result)
        summaries.append(_summarize_case(case, result))
        if not as_json:
            click.echo(_format_row(case.labels + _format_metrics(result), widths))
        if save_bin and case is cases[0]:
            paths = ", ".join(map(str, save_bins(project, case, result, folder)))
            saved = [f"For {case}, wrote {paths or 'nothing'}."]
        del result  # Its tensors would stay in memory during the next case.
    notes = verdict.list_notes(bool(shape), attributes) + saved
    if not as_json:
        _echo_verdict(verdict, notes)
    findings = options.serialize_entries(verdict.list_entries())
    metadata = {"operator": project.name, "language": project.operator.language, "chip": chip}
    scope = {"strict": strict, "values_checked": verdict.values_checked}
    return create_report(
        verdict.passed, findings, **metadata, **scope, notes=notes, cases=summaries
    )


def _echo_verdict(verdict: "ProjectReport", notes: list[str]) -> None:
    from npu_lab.project.dtype_coverage import list_coverage_gaps

    entries, counts = verdict.list_entries(), verdict.status_counts
    options.echo_entries(entries)
    for note in notes:
        click.echo(f"\n{note}")
    if warnings := sum(entry.diagnostic.severity == "warning" for entry in entries):
        rule = "FAILED: --strict allows no" if verdict.strict else "--strict would fail on any"
        click.echo(f"\n{rule} warning, and there {'are' if warnings > 1 else 'is'} {warnings}.")
    if not (counts["FAILED"] or verdict.values_checked or verdict.rules_only):
        click.echo("\nFAILED: an output was never compared")
    elif not counts["FAILED"] and any(entry.diagnostic.severity == "error" for entry in entries):
        click.echo("\nFAILED: every case is within the tolerance, but the tolerance is too wide")
    else:
        skipped = f", {counts['skipped']} skipped" if counts["skipped"] else ""
        gaps = ", ".join(list_coverage_gaps(verdict.project))
        untested = f"; not tested: {gaps}" if gaps else ""
        click.echo(f"\n{counts['ok']} passed, {counts['FAILED']} failed{skipped}{untested}")


def _summarize_case(case: "Case", result: "Result") -> dict[str, object]:
    has_run = result.run and result.run.launches
    return {
        "name": str(case),
        "passed": result.status == "ok",
        "error_over_tolerance": result.error and round(min(result.error, MAX_ERROR_RATIO), 3),
        "estimated_us": round(result.run.time_us, 2) if result.run and has_run else None,
    }


def _format_metrics(result: "Result") -> tuple[str, ...]:
    run, time, bandwidth = result.run, "-", "-"
    if run and run.launches:
        time = format_time(run.time_us)
        bandwidth = f"{(run.gm_read_bytes + run.gm_write_bytes) / run.time_us / 1000:,.1f}"
    error = "-" if result.error is None else f"{result.error:.2f}"
    error = ">1e6" if (result.error or 0) > MAX_ERROR_RATIO else error
    return error, time, bandwidth, result.status


def _format_row(cells: tuple[str, ...], widths: list[int]) -> str:
    left = [cell.ljust(width) for cell, width in zip(cells, widths)]
    right = [cell.rjust(len(heading)) for cell, heading in list(zip(cells, HEADINGS))[len(left) :]]
    return "  ".join(left + right)
