"""`npu-lab run`: a pyasc script or a C++ program on the emulator."""

import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar, cast

import click

if TYPE_CHECKING:
    from npu_lab.machine.findings import Finding
    from npu_lab.run import Run

CPP_SUFFIXES = (".asc", ".cpp", ".cc", ".cxx")
_MAY_NEED_FLAGS = r"'(?!aclnn)[^']*' file not found|undeclared identifier '[A-Z_\d]+'"
Command = TypeVar("Command", bound=Callable[..., object])
_DIRECTORY = click.Path(exists=True, file_okay=False, path_type=Path)
_OPTIONS = [
    click.option(
        "--report",
        type=click.Path(dir_okay=False, writable=True, path_type=Path),
        metavar="OUT.html",
        help="Also write the profile, with its pictures, as one web page.",
    ),
    click.option(
        "--project", type=_DIRECTORY, help="C++: the operator project that it calls by aclnn."
    ),
    click.option("--op", metavar="NAME", help="C++: which operator, if the project has several."),
    click.option("-D", "defines", multiple=True, metavar="NAME=VALUE", help="C++: define a macro."),
    click.option(
        "-I", "folders", multiple=True, type=_DIRECTORY, help="C++: an include directory."
    ),
    click.option(
        "--host-timeout",
        type=click.FloatRange(min=0, min_open=True),
        metavar="SECONDS",
        help="C++: stop host code after this much CPU time without progress. [default: 30]",
    ),
]


def _add_options(command: Command) -> Command:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


@click.command(context_settings={"allow_interspersed_args": False})
@_add_options
@click.argument("script", type=click.Path(exists=True, path_type=Path))
@click.argument("args", nargs=-1, type=click.UNPROCESSED)
def run(
    report: Path | None,
    project: Path | None,
    op: str | None,
    defines: tuple[str, ...],
    folders: tuple[Path, ...],
    host_timeout: float | None,
    script: Path,
    args: tuple[str, ...],
) -> None:
    """Run an unchanged pyasc script, or an Ascend C program, on the emulator.

    `import asc` gives the emulator, and set_platform chooses the chip. Prints what the checks
    found and a profile of the launches. Everything after SCRIPT is passed on to it.
    A file or directory of pytest tests is run by pytest, with the same emulator.

    A program is an .asc or .cpp file with a main(). Options may follow it too, so put `--` before
    any of its own that are spelled like them.
    """
    from npu_lab.machine.findings import merge_findings
    from npu_lab.project.pytest_runner import find_test_names, is_pytest_target
    from npu_lab.project.script import run_script

    if script.suffix.lower() in CPP_SUFFIXES:
        leading_options = click.get_current_context().params
        context = _run_cpp_program.make_context("npu-lab run", [*args])
        for name in context.params.keys() - {"args"}:
            value, trailing_value = leading_options[name], context.params[name]
            context.params[name] = (
                (*value, *trailing_value) if isinstance(value, tuple) else trailing_value or value
            )
        return context.invoke(_run_cpp_program, script=script, **context.params)
    if project or op or defines or folders or host_timeout:
        raise click.UsageError("every option but --report is for an .asc or .cpp file")
    _check_report_path(report)
    if "--report" in args and not report:
        click.echo("--report goes to the script. For a web page, put it before SCRIPT.", err=True)
    report = report and report.absolute()  # the script may change directory
    if is_pytest_target(script):
        return _run_tests(script, args, report)
    tests, absolute_path = find_test_names(script), script.absolute()
    result, failure = run_script(script, args)
    if tests and not (result.launches or failure):  # the script ran none of its tests
        return _run_tests(absolute_path, args, report)
    _print_result(cast("Run", result), merge_findings(result.findings), failure, report)


@click.command(context_settings={"ignore_unknown_options": True}, add_help_option=False)
@_add_options
@click.argument("args", nargs=-1, type=click.UNPROCESSED)
def _run_cpp_program(
    script: Path,
    report: Path | None,
    project: Path | None,
    op: str | None,
    defines: tuple[str, ...],
    folders: tuple[Path, ...],
    host_timeout: float | None,
    args: tuple[str, ...],
) -> None:
    from npu_lab.ascendc.toolchain import clang
    from npu_lab.ascendc.toolchain.diagnostics import CompileError
    from npu_lab.machine.findings import KernelError

    _check_report_path(report)
    parts = (define.partition("=") for define in defines)
    macros = {name: value if equals else "1" for name, equals, value in parts}
    try:
        clang.require_toolchain()
        from npu_lab.ascendc.host.limits import PROGRAM_TIMEOUT_SECONDS
        from npu_lab.ascendc.programs import run_program

        timeout_seconds = host_timeout or PROGRAM_TIMEOUT_SECONDS
        outcome = run_program(script, args, project, macros, folders, timeout_seconds, op)
    except CompileError as error:
        has_cmake = any(
            (directory / "CMakeLists.txt").is_file() for directory in script.resolve().parents[:2]
        )
        if has_cmake and re.search(_MAY_NEED_FLAGS, error.output):
            advice = "CMakeLists.txt is not read. Pass macros with -D, and include paths with -I."
            raise click.ClickException(f"{error}\n\n{advice}") from None
        raise click.ClickException(str(error)) from None
    except (KernelError, clang.ToolchainMissing, ValueError) as error:
        raise click.ClickException(str(error)) from None
    sys.stdout.flush()
    for note in outcome.notes:
        click.echo(f"\n{note}", err=True)
    try:
        _print_result(cast("Run", outcome.run), outcome.findings, outcome.failure, report)
    except click.ClickException as error:
        error.show()
        sys.exit(outcome.status or 1)


def _describe_error_source(result: "Run") -> str:
    in_kernel = any(finding.severity == "error" for finding in result.findings)
    return "a kernel has an error" if in_kernel else "the host has an error"


def _check_report_path(report: Path | None) -> None:
    if report and not report.parent.is_dir():
        raise click.BadParameter(f"no such directory: {report.parent}", param_hint="--report")


def _print_result(
    result: "Run", findings: "list[Finding]", failure: str, report: Path | None
) -> None:
    for finding in findings:
        click.echo(f"\n{finding.message}", err=True)
    if not result.launches:
        click.echo(f"{result.name} launched no kernel, so there is no profile.", err=True)
    else:
        click.echo(f"\n{result!r}")
        if report:
            result.save_html(report)
            click.echo(f"Wrote {report}")
    if failure or any(finding.severity == "error" for finding in findings):
        raise click.ClickException(failure or _describe_error_source(result))


def _run_tests(path: Path, args: tuple[str, ...], report: Path | None) -> None:
    """Run pytest on `path`. Print only warnings: pytest reports errors, and some are expected."""
    from npu_lab.machine.findings import merge_findings
    from npu_lab.project.script import run_with_pytest

    result, failure = run_with_pytest(path, args)
    for finding in merge_findings(result.findings):
        if finding.severity == "warning":
            click.echo(f"\n{finding.message}", err=True)
    click.echo(f"\nKernel launches on the emulator: {len(result.launches):,}")
    if report and result.launches:
        cast("Run", result).save_html(report)
        click.echo(f"Wrote {report}")
    if failure:
        raise click.ClickException(failure)
