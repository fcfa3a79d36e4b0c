"""`--json`: one object on standard output, whatever the project prints and however it fails.

A project's code can write to any stream, or end the process. So the command runs again in a child
process, whose output all goes to standard error, and which leaves its report in a file.
"""

import json
import os
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Iterable, Mapping
from pathlib import Path

import click

from npu_lab.project.definition import ProjectError

FORMAT_VERSION = 1
_REPORT_FILE = "NPU_LAB_REPORT_FILE"  # the variable that tells the child where to write
Report = dict[str, object]

json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print one JSON object, and nothing else."
)


def create_report(
    passed: bool, findings: Iterable[Mapping[str, object]], **fields: object
) -> Report:
    return {"format_version": FORMAT_VERSION, "passed": passed, "findings": [*findings], **fields}


def _create_failure_report(
    kind: str, message: str, file: str | None = None, line: int | None = None
) -> Report:
    finding = {"kind": kind, "severity": "error", "message": message, "file": file, "line": line}
    return create_report(False, [finding])


class ReportingCommand(click.Command):
    """A command that returns a `Report`. The exit code is 1 unless its "passed" is true."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if "--json" not in args or {"-h", "--help"} & set(args):
            return super().parse_args(ctx, args)
        if path := os.environ.pop(_REPORT_FILE, None):
            ctx.exit(self._run_in_child(ctx, args, Path(path)))
        ctx.exit(self._spawn_child(args))

    def invoke(self, ctx: click.Context) -> None:
        if not super().invoke(ctx)["passed"]:
            ctx.exit(1)

    def _run_in_child(self, ctx: click.Context, args: list[str], path: Path) -> int:
        try:
            super().parse_args(ctx, args)
            result = super().invoke(ctx)
            status = 0 if result["passed"] else 1
        except click.ClickException as error:
            result = _create_failure_report("usage", error.format_message())
            status = error.exit_code
        except ProjectError as error:
            result = _create_failure_report("project", str(error), error.file, error.line)
            status = 1
        except (Exception, SystemExit) as error:
            traceback.print_exc()
            result = _create_failure_report("exception", f"{type(error).__name__}: {error}")
            status = 1
        path.write_text(json.dumps(result, indent=2, default=str), encoding="ascii")
        return status

    def _spawn_child(self, args: list[str]) -> int:
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, "report.json")
            command = [sys.executable, "-m", "npu_lab", str(self.name), *args]
            try:
                environment = os.environ | {_REPORT_FILE: str(path)}
                status = subprocess.run(command, stdout=2, env=environment, check=False).returncode
                crash_message = (
                    f"The process ended with status {status} before the command had finished."
                )
            except KeyboardInterrupt:
                status, crash_message = 1, "The command was interrupted."
            result = (
                json.loads(path.read_bytes())
                if path.exists()
                else _create_failure_report("crash", crash_message)
            )
        click.echo(json.dumps(result, indent=2))
        return 0 if result["passed"] else 2 if status == 2 else 1
