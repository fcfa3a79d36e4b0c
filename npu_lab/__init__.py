"""npu-lab: write Ascend NPU operators on a laptop, and see what they do.

import npu_lab as lab
import npu_lab.asc as asc
"""

import importlib
import sys
from typing import Any

from npu_lab import runtime

# Each name is imported on first use, so that `import npu_lab` loads no plotting library.
_MODULE_BY_NAME = {
    "device": "machine.device",
    "current_device": "machine.device",
    "set_language": "text.i18n",
    "Finding": "machine.findings",
    "KernelError": "machine.findings",
    "KernelWarning": "machine.findings",
    "load_ascendc": "ascendc.loader",
    "CompileError": "ascendc.toolchain.diagnostics",
    "Run": "run",
    "profile": "runtime.recording",
    "replay": "runtime.recording",
    "to_card": "runtime.multi_device",
    "all_reduce": "runtime.multi_device",
    "estimate": "profiler.estimate",
    "placeholder": "profiler.placeholders",
    "explore": "viz.explorer",
    "step": "viz.stepper",
    "to_ascendc": "project.export.translation",
    "load_project": "project.folder",
    "register_torch": "project.pytorch",
    "Exercise": "course.exercise",
    "ExerciseError": "course.errors",
    "Tolerance": "machine.tolerance",
    "check": "course.checker",
    "hint": "course.help",
    "solution": "course.help",
    "quiz": "course.quiz",
    "progress": "course.progress",
    "load_data": "course.datasets",
}
_SUBPACKAGES = ("asc", "budgets", "cases", "helpers", "ops", "viz")
__all__ = [*_MODULE_BY_NAME, *_SUBPACKAGES]


def __getattr__(name: str) -> Any:
    if name in _SUBPACKAGES:
        return importlib.import_module(f"npu_lab.{name}")
    if name in _MODULE_BY_NAME:
        return getattr(importlib.import_module(f"npu_lab.{_MODULE_BY_NAME[name]}"), name)
    raise AttributeError(f"module 'npu_lab' has no attribute {name!r}")


runtime.get_run_class = lambda: __getattr__("Run")


def __dir__() -> list[str]:
    return __all__


def load_ipython_extension(shell: Any) -> None:
    """Register `%%ascendc` and `%%savefile`. Importing npu_lab in a notebook does it."""
    running_cell: dict[str, str | None] = {}

    def record_cell(info: Any) -> None:
        running_cell.update(raw_cell=info.raw_cell, cell_id=info.cell_id)

    def ascendc(line: str, cell: str) -> None:
        """Compile a cell of Ascend C. Each __global__ function becomes a Python name.

        %%ascendc [NAME.h] [-D MACRO=VALUE]... [-I FOLDER]...

        Other cells can #include a cell that has a name.
        """
        magic = importlib.import_module("npu_lab.ascendc.magic")
        magic.run_cell(line, cell, shell.user_ns, **running_cell)

    def savefile(line: str, cell: str) -> None:
        """Save a cell as a file, like %%writefile, but never over a file that has been edited.

        %%savefile PATH
        """
        print(importlib.import_module("npu_lab.course.install").save_file(line.strip(), cell))

    shell.events.register("pre_run_cell", record_cell)
    shell.register_magic_function(ascendc, "cell")
    shell.register_magic_function(savefile, "cell")


if "IPython" in sys.modules and (_shell := sys.modules["IPython"].get_ipython()):
    load_ipython_extension(_shell)
