"""The `npu-lab` command, for a notebook.

Jupyter's own `!npu-lab` looks on the PATH, where this Python's commands may not be.
"""

import shlex
import subprocess
import sys


def terminal(command: str) -> str:
    """Run `npu-lab ...` in the current directory and return its stdout. Errors go to stderr."""
    arguments = shlex.split(command.replace("\\", "/"))  # A Windows path has no escapes.
    if arguments[:1] != ["npu-lab"]:
        raise ValueError(f"terminal runs only npu-lab, such as 'npu-lab --help', not {command!r}")
    python = [sys.executable, "-X", "utf8", "-m", "npu_lab"]
    process = subprocess.run([*python, *arguments[1:]], capture_output=True, encoding="utf-8")
    sys.stderr.write(process.stderr)
    return process.stdout
