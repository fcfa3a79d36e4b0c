"""`npu-lab doctor`: check the environment, and print a fix for each failure."""

import importlib
import importlib.metadata
import importlib.util
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import click

REINSTALL = "Reinstall npu-lab: in its checkout, delete .venv and run `python start.py`."
LIBRARIES = ("numpy", "ml_dtypes", "matplotlib", "ipywidgets", "ipykernel", "jupyterlab")


@click.command()
@click.option("--install-pyasc", is_flag=True, help="Download pyasc, which writes Ascend C.")
def doctor(install_pyasc: bool) -> None:
    """Check this installation, and print a fix for each failure.

    It fails only if the lessons cannot run, or if pyasc was asked for and cannot be installed.
    """
    from npu_lab.project import pyasc

    _print_row("ok", "Python", f"{sys.version.split()[0]} at {sys.executable}")
    passed = [
        _run_check("Libraries", _check_libraries, REINSTALL),
        _run_check("Lessons", _check_lessons, REINSTALL),
        _run_check("Emulator", _check_emulator, REINSTALL),
        _run_check(
            "Sliders",
            _check_widget_extension,
            "Run `pip install --force-reinstall jupyterlab_widgets`.",
        ),
        _run_check(
            "Notebooks", _check_jupyter_kernel, "Run `python -m ipykernel install --sys-prefix`."
        ),
    ]
    passed.append(_check_cpp())
    try:
        status = (
            pyasc.install_environment(lambda step: click.echo(f"{step}..."))
            if install_pyasc
            else pyasc.get_status()
        )
        _print_row("ok" if status.ready else "optional", "pyasc", status.message)
    except pyasc.PyascError as error:
        _print_row("FAILED", "pyasc", str(error))
        passed.append(False)
    if importlib.util.find_spec("torch"):
        _print_row("ok", "PyTorch", "installed")
    else:
        _print_row("optional", "PyTorch", "Only lab.register_torch needs it: `pip install torch`.")
    compiler = shutil.which("bisheng")
    _print_row(
        "ok" if compiler else "optional", "CANN", compiler or "Not found. Only a board needs it."
    )
    if not all(passed):
        raise click.ClickException("fix the lines marked FAILED, and run this again")
    click.echo("Ready. `npu-lab start` opens the course.")


def _print_row(state: str, subject: str, text: str) -> None:
    colour = {"ok": "green", "FAILED": "red"}.get(state)
    click.echo(f"{click.style(state.ljust(8), fg=colour)}  {subject:<9}  {text}")


def _run_check(subject: str, check: Callable[[], str], remedy: str) -> bool:
    try:
        _print_row("ok", subject, check())
    except Exception as error:  # a broken installation can raise anything
        _print_row("FAILED", subject, f"{str(error).rstrip('.')}. {remedy}")
        return False
    return True


def _check_cpp() -> bool:
    from npu_lab.ascendc.toolchain import clang

    try:
        clang.require_toolchain()
    except clang.ToolchainMissing as missing:
        _print_row("optional", "Ascend C", str(missing))
        return True
    return _run_check(
        "Ascend C", _check_cpp_kernel, 'Reinstall it: `pip install --force-reinstall ".[cpp]"`.'
    )


def _check_cpp_kernel() -> str:
    import numpy as np

    from npu_lab.ascendc.loader import Kernels
    from npu_lab.ascendc.toolchain.sources import Source
    from npu_lab.ascendc.translation_unit import TranslationUnit

    text = "__global__ __aicore__ void square(__gm__ float* x) { x[0] *= x[0]; }"
    x = np.full(1, 3, np.float32)
    Kernels(TranslationUnit(Source("<doctor>", text))).square[1](x)
    if x[0] != 9:
        raise ArithmeticError("a C++ kernel gives a wrong result")
    versions = (f"{name} {importlib.metadata.version(name)}" for name in ("ziglang", "wasmtime"))
    return f"a C++ kernel compiles and runs, with {' and '.join(versions)}"


def _check_libraries() -> str:
    return ", ".join(f"{name} {importlib.import_module(name).__version__}" for name in LIBRARIES)


def _check_lessons() -> str:
    from npu_lab.course.install import list_course_files
    from npu_lab.machine.resources import get_resource_path

    if not any(get_resource_path("data").glob("*.npz")):
        raise FileNotFoundError(f"the lessons' data is missing from {get_resource_path('data')}")
    lessons = [
        name
        for name in list_course_files(get_resource_path("notebooks"), "en")
        if name.endswith(".ipynb")
    ]
    return f"{len(lessons)} in {get_resource_path('notebooks')}"


def _check_emulator() -> str:
    import numpy as np

    from npu_lab import ops

    x = np.linspace(-4, 4, 1001, dtype=np.float32)
    if not np.allclose(ops.exp(x), np.exp(x), rtol=1e-5):
        raise ArithmeticError("an Exp kernel disagrees with NumPy")
    return "an Exp kernel agrees with NumPy"


def _check_widget_extension() -> str:
    from jupyter_core.paths import jupyter_path

    extension = "@jupyter-widgets/jupyterlab-manager"
    if not any(Path(directory, extension).is_dir() for directory in jupyter_path("labextensions")):
        raise FileNotFoundError("JupyterLab's widget extension is missing")
    return "JupyterLab has the widget extension"


def _check_jupyter_kernel() -> str:
    from jupyter_client.kernelspec import KernelSpecManager

    python = KernelSpecManager().get_kernel_spec("python3").argv[0]
    if python in ("python", "python3"):  # Jupyter reads these as "my own interpreter"
        python = sys.executable
    if subprocess.run([python, "-P", "-c", "import npu_lab"], capture_output=True).returncode:
        raise ImportError(f"Jupyter runs notebooks in {python}, which has no npu-lab")
    return f"run in {python}"
