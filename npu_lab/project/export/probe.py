"""`python -m npu_lab.project.export.probe SCRIPT REPORT`: find out which files a script needs.

It runs the pyasc script on the emulator, and writes a JSON object to REPORT. `files` lists what the
script imported or read outside the Python installation, `exception` is its traceback if it raised,
and `failed` says whether it stopped at a kernel error or exited with a failure. This needs a
process of its own, because an audit hook cannot be removed.
"""

import json
import os
import runpy
import site
import sys
from pathlib import Path

import npu_lab
from npu_lab.machine.findings import KernelError
from npu_lab.project.script import emulate_pyasc, format_user_traceback

_SYSTEM_DIRECTORIES = [
    *(sys.prefix, sys.base_prefix, site.getusersitepackages(), *site.getsitepackages()),
    *(*npu_lab.__path__, "/dev", "/etc", "/proc", "/sys", "/usr/share"),
]


def probe_script(script: Path) -> dict[str, object]:
    names: list[str] = []

    def record_open(event: str, arguments: tuple[object, ...]) -> None:
        if event == "open" and isinstance(arguments[0], str | os.PathLike):
            names.append(str(Path(arguments[0]).absolute()))

    sys.addaudithook(record_open)
    exception, has_failed = "", False
    with emulate_pyasc(script, ()):
        try:
            runpy.run_path(str(script), run_name="__main__")
        except KernelError:
            has_failed = True
        except SystemExit as stop:
            has_failed = bool(stop.code)
        except Exception as error:  # The script is the user's code.
            exception = format_user_traceback(error)
        # An import reads no source file if its bytecode is cached.
        names += [vars(module).get("__file__") or "" for module in list(sys.modules.values())]
    system = [Path(directory).resolve() for directory in _SYSTEM_DIRECTORIES]
    paths = {Path(name).resolve() for name in set(names) if not name.endswith(".pyc")}
    files = [path for path in paths if path.is_file() and not any(map(path.is_relative_to, system))]
    return {"files": sorted(map(str, files)), "exception": exception, "failed": has_failed}


if __name__ == "__main__":
    Path(sys.argv[2]).write_text(json.dumps(probe_script(Path(sys.argv[1]))), encoding="utf-8")
