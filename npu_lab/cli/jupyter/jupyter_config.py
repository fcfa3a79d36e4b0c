"""Jupyter reads this before the learner's own server settings, so those win."""

import os
from pathlib import Path

c = get_config()  # type: ignore[name-defined]  # noqa: F821

c.LabApp.extra_labextensions_path = [str(Path(__file__).with_name("extensions"))]

# If the server's output is not a terminal, Jupyter opens its own terminals as login shells, and
# /etc/profile then resets PATH, which loses `npu-lab`. Naming the shell keeps it an ordinary one.
if os.name == "posix":
    c.ServerApp.terminado_settings = {"shell_command": [os.environ.get("SHELL") or "/bin/sh"]}
