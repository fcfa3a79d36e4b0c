"""`npu-lab start`: open the course in JupyterLab."""

import os
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path

import click

from npu_lab.course.install import MANIFEST, Changes, copy_lessons, list_course_files
from npu_lab.machine.resources import get_resource_path
from npu_lab.text.i18n import LANGUAGES

DEFAULT_DIRECTORY = "npu-lab-course"
JUPYTER_DEFAULTS = Path(__file__).with_name("jupyter")
JUPYTER_FLAGS = ("--no-browser", "--allow-root", "--debug", "-y")  # these take no value


@click.command(context_settings={"ignore_unknown_options": True})
@click.argument("words", nargs=-1, type=click.UNPROCESSED, metavar="[DIR] [JUPYTERLAB OPTIONS]")
@click.option("--lang", type=click.Choice(LANGUAGES), default="en", help="Of lessons and menus.")
@click.option("--no-launch", is_flag=True, help="Only copy the lessons.")
def start(words: tuple[str, ...], lang: str, no_launch: bool) -> None:
    """Open the course in JupyterLab.

    The lessons are copied into DIR, and one that you have changed is never overwritten. Without
    DIR, a checkout opens its own notebooks, and an installed npu-lab uses ./npu-lab-course.

    Other options, such as --no-browser or --port=8900, go to JupyterLab.
    """
    source = get_resource_path("notebooks")
    directories, options = _split_arguments(words)
    if len(directories) > 1 or (no_launch and options):
        raise click.UsageError(f"unexpected {' '.join(directories[1:] or options)}")
    directory = (
        Path(directories[0]).expanduser() if directories else _get_default_directory(source)
    ).resolve()
    if directory.is_file():
        raise click.UsageError(f"{directory} is a file; DIR must be a directory")
    first_lesson = list_course_files(source, lang)[0]
    if directory != source.resolve():
        _print_changes(copy_lessons(source, directory, lang))
    click.echo(f"The lessons are in {(directory / first_lesson).parent}")
    if not no_launch:
        _launch_jupyterlab(directory, first_lesson, options, lang)


def _split_arguments(arguments: tuple[str, ...]) -> tuple[list[str], list[str]]:
    directories: list[str] = []
    options: list[str] = []
    for previous, argument in zip(("", *arguments), arguments):
        is_value = (
            previous.startswith("-") and "=" not in previous and previous not in JUPYTER_FLAGS
        )
        (options if is_value or argument.startswith("-") else directories).append(argument)
    return directories, options


def _get_default_directory(source: Path) -> Path:
    if (source.parent / "pyproject.toml").is_file():
        return source
    return Path() if Path(MANIFEST).is_file() else Path(DEFAULT_DIRECTORY)


def _print_changes(changes: Changes) -> None:
    for warning in changes.warnings:
        click.echo(warning)
    if changes.copied:
        click.echo(f"Copied {len(changes.copied)} file{'s' * (len(changes.copied) > 1)}.")
    for heading, names in (
        ("Upgraded, as you had not changed them:", changes.upgraded),
        ("These have newer versions, but you changed them, so they are kept:", changes.outdated),
        ("These differ from the course (edited, or older), so they are kept:", changes.unknown),
    ):
        if names:
            click.echo("\n  ".join([heading, *names]))
    if changes.outdated or changes.unknown:
        click.echo("For the course's version of one, move yours elsewhere and start again.")


def jupyter_config_path(language: str) -> str:
    """Return the JUPYTER_CONFIG_PATH of the defaults for `language`. User settings override it."""
    return os.pathsep.join(map(str, [JUPYTER_DEFAULTS / language, JUPYTER_DEFAULTS]))


def _launch_jupyterlab(
    directory: Path, first_lesson: str, options: list[str], language: str
) -> None:
    command = [sys.executable, "-P", "-m", "jupyterlab", "--ServerApp.root_dir=."]
    command += [f"--LabApp.default_url=/lab/tree/{first_lesson}"]
    # The course needs no network, so JupyterLab should not fetch news or extensions.
    command += ["--LabApp.news_url=None", "--LabApp.extension_manager=readonly"]
    command += ["--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]
    if hasattr(os, "geteuid") and os.geteuid() == 0 and "--allow-root" not in options:
        command.append("--allow-root")
    # Notebooks must get this environment's Python and `npu-lab`, even if it is not activated.
    path = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    environment = {"JUPYTER_PREFER_ENV_PATH": "1", **os.environ, "PATH": path}
    directories = [os.environ.get("JUPYTER_CONFIG_PATH"), jupyter_config_path(language)]
    environment["JUPYTER_CONFIG_PATH"] = os.pathsep.join(filter(None, directories))
    if sys.getfilesystemencoding() == "ascii":
        environment["PYTHONUTF8"] = "1"  # or Jupyter cannot encode a Chinese path
    os.chdir(directory)
    if os.name == "posix":
        os.execve(sys.executable, command + options, environment)
    # JupyterLab also receives SIGINT, and needs time to stop its kernels.
    signal.signal(signal.SIGINT, lambda *_: None)
    sys.exit(subprocess.call(command + options, env=environment))
