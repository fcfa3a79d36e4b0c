"""Runs a notebook's cells, and saves each distinct launch, serialized for pyasc.

Usage: python lesson_launches.py NOTEBOOK OUTPUT. It runs as a subprocess because IPython modifies
    global state.
"""

import pickle
import sys
from pathlib import Path

import nbformat
from IPython.core.interactiveshell import InteractiveShell

import npu_lab as lab
from npu_lab.ascendc.language import Cpp
from npu_lab.project.export.serialization import serialize_launch
from npu_lab.runtime.recording import collect_launches

EXEMPT = {"raises-exception", "not-portable"}


def uses_bfloat16(launch):
    return any(array.dtype.name == "bfloat16" for array in launch.arrays)


def launches_in(notebook):
    shell, jobs = InteractiveShell.instance(), {}
    lab.load_ipython_extension(shell)  # npu_lab was imported before there was a shell.
    for number, cell in enumerate(nbformat.read(notebook, as_version=4).cells):
        if cell.cell_type != "code":
            continue
        with collect_launches(lab.Run(print, (), {}, lab.current_device())) as run:
            result = shell.run_cell(cell.source, store_history=True)
        tags = set(cell.metadata.get("tags", ()))
        if "raises-exception" not in tags:
            result.raise_error()
        if not tags & EXEMPT:
            # Serialize now, before a later cell can redefine a helper.
            for launch in run.launches:
                warned = [f.title for f in launch.findings if f.kind == "not-portable"]
                if not (uses_bfloat16(launch) or isinstance(launch.site.language, Cpp)):
                    jobs.setdefault(
                        serialize_launch(launch), (f"cell {number}, {launch.name}", warned)
                    )
    return jobs


if __name__ == "__main__":
    notebook, output = sys.argv[1:]
    Path(output).write_bytes(pickle.dumps(launches_in(notebook)))
