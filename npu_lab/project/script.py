"""Running an unchanged pyasc script, with `import asc` giving the emulator."""

import runpy
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from npu_lab.asc.unsupported import MODULES
from npu_lab.machine.device import current_device, device
from npu_lab.machine.findings import KernelError
from npu_lab.project.modules import unload_modules
from npu_lab.project.pytest_runner import run_tests
from npu_lab.project.torch_npu import emulate_npu_device
from npu_lab.runtime.introspection import PACKAGE_DIRECTORY
from npu_lab.runtime.recording import collect_launches
from npu_lab.runtime.run import Run


def run_script(path: Path, args: Sequence[str] = ()) -> tuple[Run, str]:
    """Run a file as `python path args` would. Return its launches, and a failure message or ""."""
    return _run_on_emulator(path, args, _run_as_main)


def run_with_pytest(path: Path, args: Sequence[str] = ()) -> tuple[Run, str]:
    """Run `pytest path args` on the emulator, with the same return value as `run_script`."""
    return _run_on_emulator(path, args, lambda path, run: run_tests(path, args))


def _run_on_emulator(
    path: Path, args: Sequence[str], start: Callable[[Path, Run], str]
) -> tuple[Run, str]:
    def run_entry_point() -> str:
        return start(path, run)

    run_entry_point.__name__ = path.name
    run = Run(run_entry_point, (), {}, current_device())
    with emulate_pyasc(path, args), collect_launches(run):
        failure = run_entry_point()
    if run.launches:
        run.device = run.launches[-1].device
    return run, failure


@contextmanager
def emulate_pyasc(path: Path, args: Sequence[str]) -> Iterator[None]:
    """Provide pyasc's modules, and the `sys.argv` and `sys.path` of `python path args`."""
    # The `with device()` undoes the script's set_platform afterwards.
    with (
        device(),
        _alias_pyasc_modules(),
        emulate_npu_device(),
        _set_script_environment(path, args),
    ):
        yield


def _run_as_main(path: Path, run: Run) -> str:
    try:
        runpy.run_path(str(path), run_name="__main__")
    except KernelError as error:
        is_from_launch = error.findings[0] in run.findings
        return f"{path.name} stopped at a kernel error" if is_from_launch else str(error)
    except SystemExit as stop:
        if stop.code:
            is_number = isinstance(stop.code, int)
            return f"{path.name} exited with status {stop.code}" if is_number else str(stop)
    except Exception as error:
        return f"{path.name} raised an exception.\n{format_user_traceback(error)}"
    return ""


@contextmanager
def _alias_pyasc_modules() -> Iterator[None]:
    """Register the emulator under pyasc's module names, even if the real pyasc is installed."""
    aliases = {path: sys.modules[f"npu_lab.{path}"] for path in MODULES}
    hidden = {name: sys.modules[name] for name in aliases if name in sys.modules}
    sys.modules.update(aliases)
    try:
        yield
    finally:
        for name in aliases:
            sys.modules.pop(name, None)
        sys.modules.update(hidden)


@contextmanager
def _set_script_environment(path: Path, args: Sequence[str]) -> Iterator[None]:
    saved_state, directory = (sys.argv, sys.path), path if path.is_dir() else path.resolve().parent
    sys.argv, sys.path = [str(path), *args], [str(directory.resolve()), *sys.path]
    try:
        with unload_modules(directory.resolve()):
            yield
    finally:
        sys.argv, sys.path = saved_state


def format_user_traceback(error: Exception) -> str:
    """Format the traceback of `error` without the emulator's frames."""
    report = traceback.TracebackException.from_exception(error)
    link: traceback.TracebackException | None = report
    while link:
        link.stack[:] = [frame for frame in link.stack if not _is_runner_code(frame.filename)]
        link = link.__cause__ or link.__context__
    return "".join(report.format()).rstrip()


def _is_runner_code(file: str) -> bool:
    return file in ("<frozen runpy>", runpy.__file__) or Path(file).is_relative_to(
        PACKAGE_DIRECTORY
    )
