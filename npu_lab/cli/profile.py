"""`npu-lab profile`: print an operator project's estimated time and optimisation advice."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from npu_lab.cli import options
from npu_lab.cli.reporting import Report, ReportingCommand, create_report
from npu_lab.project.definition import Shape

if TYPE_CHECKING:
    from npu_lab.profiler.advice import Advice
    from npu_lab.run import Run


@click.command(cls=ReportingCommand)
@options.add_project_options
@click.option(
    "--report",
    "page",
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    metavar="OUT.html",
    help="Also write the profile, with its pictures, as one web page.",
)
def profile(
    folder: Path,
    shape: list[Shape],
    dtype: list[str],
    attr: list[str],
    formula: str | None,
    rules_only: bool,
    chip: str,
    op: str | None,
    as_json: bool,
    page: Path | None,
) -> Report:
    """Profile the operator project in DIR on one shape, and give advice.

    By default that is PROFILE_SHAPE of cases.py, with the first dtype. The result is checked as in
    `npu-lab test`, so a wrong or unchecked result fails. Times are estimates.
    """
    from npu_lab.machine.device import device
    from npu_lab.project.diagnostics import list_error_diagnostics
    from npu_lab.project.folder import LOAD_ERRORS, Project
    from npu_lab.project.report import ProjectReport
    from npu_lab.project.testing import list_cases, run_case

    options.check_rules_only(rules_only, formula)
    if shape[1:] or dtype[1:]:
        raise click.UsageError("a profile is of one --shape and one --dtype")
    if page and not page.parent.is_dir():
        raise click.BadParameter(f"no such directory: {page.parent}", param_hint="--report")
    try:
        project = Project(folder, formula, op)
        attributes = options.parse_attributes(attr, project.definition)
        case = list_cases(project, shape or [project.cases.profile_shape], dtype, attributes)[0]
    except LOAD_ERRORS as error:
        return options.report_load_failure(list_error_diagnostics(error, folder), as_json)
    with device(chip):
        result = run_case(project, case, rules_only)
    verdict, run = ProjectReport(project, rules_only=rules_only), result.run
    verdict.add_result(case, result)
    notes = verdict.list_notes(bool(shape), attributes)
    if run and run.launches and page:
        notes.append(f"Wrote {run.save_html(page)}")
    if not as_json:
        click.echo(f"Case: {case}" + (f"\n{run.report()!r}" if run else ""))
        options.echo_entries(verdict.list_entries())
        for note in notes + ["FAILED"] * (not verdict.passed):
            click.echo(f"\n{note}")
    metadata: Report = {"operator": project.name, "chip": chip, "case": str(case), "notes": notes}
    metadata["values_checked"] = verdict.values_checked
    metrics = _summarize_run(run) if run and run.launches else {"advice": []}
    return create_report(
        verdict.passed, options.serialize_entries(verdict.list_entries()), **metadata, **metrics
    )


def _summarize_run(run: "Run") -> dict[str, object]:
    summary = run.report()
    return {
        "estimated_us": round(run.time_us, 3),
        "bound_us": round(summary.bound_us, 3),
        "limit": summary.limit,
        "busy_us": {unit: round(time, 3) for unit, time in summary.busy_us.items()},
        "blocks": [launch.blocks for launch in run.launches],
        "gm_read_bytes": run.gm_read_bytes,
        "gm_write_bytes": run.gm_write_bytes,
        "least_gm_bytes": summary.least_bytes,
        "ub_peak_bytes": run.ub_peak_bytes,
        "advice": [_serialize_advice(advice) for advice in run.advice],
    }


def _serialize_advice(advice: "Advice") -> dict[str, object]:
    site = next(iter(advice.sites), None)
    return {
        "kind": advice.kind,
        "message": advice.message,
        "file": site and site.file,
        "line": site and site.line,
        "saving_us": round(advice.saving_us, 3),
        "share": round(advice.share, 3),
    }
