"""The real pyasc, in a Python environment of its own.

pyasc needs NumPy below 2 and has wheels for few platforms, so it cannot share ours.
"""

import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

VERSION = "1.1.1"
OVERRIDE_VARIABLE = "NPU_LAB_PYASC"  # selects another interpreter that has pyasc
INSTALL_COMMAND = "npu-lab doctor --install-pyasc"
PYTHONS = ((3, 12), (3, 11))  # those that have a wheel and can also run our worker
PROBE = "import importlib.metadata as m, asc.runtime.jit; print(m.version('pyasc'))"


class PyascError(RuntimeError):
    """pyasc is missing, cannot be installed, or did not accept a kernel."""

    def _render_traceback_(self) -> list[str]:
        """Return the lines that IPython shows instead of a traceback through npu_lab."""
        return f"PyascError: {self}".splitlines()


@dataclass(frozen=True)
class Status:
    ready: bool
    message: str  # the state and, if pyasc is not ready, the fix
    python: Path  # the interpreter that has pyasc, or would have it


def get_interpreter_path() -> Path:
    if override := os.environ.get(OVERRIDE_VARIABLE):
        return Path(shutil.which(override) or override).expanduser().absolute()
    return _get_environment_directory() / "bin" / "python"


def get_status() -> Status:
    """Return whether pyasc can translate kernels. Starts its interpreter; downloads nothing."""
    python = get_interpreter_path()
    problem = _find_interpreter_problem(python)
    if not problem:
        return Status(True, f"pyasc {VERSION} is ready in {python}.", python)
    if os.environ.get(OVERRIDE_VARIABLE):
        remedy = (
            f"Point it at a Python with pyasc {VERSION}, or unset it and run `{INSTALL_COMMAND}`."
        )
        return Status(
            False, f"{OVERRIDE_VARIABLE} names {python}, which {problem}. {remedy}", python
        )
    state = f"pyasc's interpreter {problem}" if python.exists() else "pyasc is not installed"
    remedy = _find_platform_problem() or f"Run `{INSTALL_COMMAND}` to download it (about 35 MB)."
    return Status(False, f"{state}. {remedy}", python)


def install_environment(progress: Callable[[str], object] = lambda step: None) -> Status:
    """Install pyasc unless it is ready, passing each step to `progress`. Raises `PyascError`."""
    if (current_status := get_status()).ready:
        return current_status
    if os.environ.get(OVERRIDE_VARIABLE) or _find_platform_problem():
        raise PyascError(current_status.message)
    environment_directory = _get_environment_directory()
    environment_directory.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(environment_directory.parent / f"{environment_directory.name}.lock"):
        if not get_status().ready:  # another process may have finished while we waited
            # Built under another name, so that even a killed install leaves nothing that is used.
            partial = environment_directory.parent / f"{environment_directory.name}.partial"
            try:
                shutil.rmtree(partial, ignore_errors=True)
                _build_environment(partial, progress)
                shutil.rmtree(environment_directory, ignore_errors=True)
                partial.rename(environment_directory)
            finally:
                shutil.rmtree(partial, ignore_errors=True)
    return get_status()


def _get_environment_directory() -> Path:
    return user_cache_path("npu-lab") / f"pyasc-{VERSION}"


def _build_environment(directory: Path, progress: Callable[[str], object]) -> None:
    base, uv, python = _find_base_python(), shutil.which("uv"), str(directory / "bin" / "python")
    install_arguments = ["install", "--only-binary", ":all:", f"pyasc=={VERSION}"]
    if base and _run_command(base, "-c", "import ensurepip").returncode == 0:
        create_command = [base, "-m", "venv", str(directory)]
        install_command = [
            python,
            "-I",
            "-m",
            "pip",
            *install_arguments,
            "--disable-pip-version-check",
            "--no-input",
        ]
    elif uv:  # it needs no pip, and can fetch a Python of the right version
        create_command = [uv, "venv", "--no-project", "--python", base or "3.12", str(directory)]
        install_command = [uv, "pip", *install_arguments, "--python", python]
    elif base:
        raise PyascError(f"{base} cannot install packages. Install python3-venv or uv, and retry.")
    else:
        raise PyascError(
            f"pyasc {VERSION} has no wheel for Python {platform.python_version()}. "
            "Install Python 3.12 or uv beside it, and retry. The lessons work without pyasc."
        )
    steps = {
        "Creating an environment for pyasc": create_command,
        f"Downloading pyasc {VERSION}": install_command,
    }
    for step, command in steps.items():
        progress(step)
        if (process := _run_command(*command)).returncode:
            reason = "\n".join((process.stderr or process.stdout).strip().splitlines()[-6:])
            raise PyascError(f"{step} failed, so nothing was installed:\n{reason}")
    progress("Checking that pyasc starts")
    if problem := _find_interpreter_problem(Path(python)):
        raise PyascError(f"The new environment {problem}, so nothing was installed.")


def _find_base_python() -> str | None:
    if sys.version_info[:2] in PYTHONS:
        return sys.executable
    candidates = filter(None, (shutil.which(f"python{major}.{minor}") for major, minor in PYTHONS))
    return next(
        (python for python in candidates if _run_command(python, "-c", "").returncode == 0), None
    )


def _find_platform_problem() -> str:
    system, machine = platform.system(), platform.machine()
    libc, version = platform.libc_ver()
    if system != "Linux" or machine not in ("x86_64", "aarch64"):
        platform_name = f"{system.replace('Darwin', 'macOS')} on {machine}"
    elif libc != "glibc" or [int(part) for part in version.split(".")[:2]] < [2, 31]:
        platform_name = f"Linux with {libc or 'another C library'} {version}".strip()
    else:
        return ""
    return (
        f"It has wheels only for Linux with glibc 2.31 or later, and this is {platform_name}. "
        "On such a "
        f"Linux (WSL or a container will do), run `{INSTALL_COMMAND}`. The lessons work without it."
    )


def _find_interpreter_problem(python: Path) -> str:
    if not python.is_file():
        return "does not exist"
    try:
        process = _run_command(str(python), "-I", "-c", PROBE)
    except OSError as error:
        return f"cannot be started ({error.strerror})"
    if process.returncode:
        return f"cannot import pyasc ({''.join(process.stderr.strip().splitlines()[-1:])})"
    version = "".join(process.stdout.split()[-1:])
    return "" if version == VERSION else f"has pyasc {version}, not {VERSION}"


def _run_command(*command: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command, stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8", errors="replace"
    )
