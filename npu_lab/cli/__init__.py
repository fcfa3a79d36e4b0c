"""The `npu-lab` command.

Each command lives in the module of its name, and imports NumPy and the emulator only once it
runs, so that `--help` is quick.
"""

import importlib
import io
import sys

import click

from npu_lab.project.definition import ProjectError

COMMANDS = ("start", "doctor", "run", "new", "test", "profile", "build", "check", "grade")


class LazyCommandGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        return getattr(importlib.import_module(f"npu_lab.cli.{cmd_name}"), cmd_name)

    def invoke(self, ctx: click.Context) -> object:
        for stream in (sys.stdout, sys.stderr):
            # A Chinese path must not raise UnicodeEncodeError in a terminal of another encoding.
            if isinstance(stream, io.TextIOWrapper) and stream.encoding == "ascii":
                stream.reconfigure(encoding="utf-8", errors="surrogateescape")  # the C locale
            elif isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(errors="backslashreplace")
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click exits quietly
        except (OSError, ProjectError) as error:
            raise click.ClickException(str(error)) from error


@click.group(cls=LazyCommandGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="npu-lab")
def main() -> None:
    """Learn to write Ascend NPU operators, on an emulator. Begin with `npu-lab start`."""
