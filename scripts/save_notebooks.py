"""Run notebooks and save their outputs in place, in the form that we commit.

    python scripts/save_notebooks.py notebooks/*.ipynb [--pngs DIR]

An unchanged notebook gives an identical file. A widget is saved as its stand-in alone: the picture
that its cell showed, and words that say to run the cell.
"""

import argparse
import base64
import os
import sys
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError, CellTimeoutError, DeadKernelError

from npu_lab.viz.static_output import WIDGET_VIEW

CELL_TIMEOUT_S = 300
METADATA = {
    "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
    "language_info": {"name": "python", "pygments_lexer": "ipython3"},
}


class Client(NotebookClient):
    def _update_display_id(self, display_id: str, msg: dict[str, object]) -> None:
        """An explorer may redraw after a later cell. The prose is about its first picture."""


def execute_notebook(notebook: nbformat.NotebookNode, directory: Path) -> None:
    """Run every cell as a new learner would: in an empty folder, with no progress so far."""
    client = Client(
        notebook,
        kernel_name="python3",
        timeout=CELL_TIMEOUT_S,
        record_timing=False,
        store_widget_state=False,
        coalesce_streams=True,
        resources={"metadata": {"path": str(directory)}},
    )
    client.execute(env=os.environ | {"NPU_LAB_PROGRESS": str(directory / "progress.json")})


def normalize_notebook(notebook: nbformat.NotebookNode, directory: Path) -> None:
    """Remove whatever differs from one run or one machine to the next."""
    notebook.metadata.pop("widgets", None)
    notebook.metadata.update(nbformat.from_dict(METADATA))
    for cell in notebook.cells:
        cell.metadata.pop("execution", None)
        for output in cell.get("outputs", []):
            output.get("data", {}).pop(WIDGET_VIEW, None)
            for kind, text in output.get("data", {}).items():
                if kind.startswith("text/"):  # a verdict may name the folder that it searched
                    output.data[kind] = text.replace(str(directory), ".")


def dump_pictures(notebook: nbformat.NotebookNode, name: str, directory: Path) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    for number, cell in enumerate(notebook.cells):
        shown = [output.get("data", {}).get("image/png") for output in cell.get("outputs", [])]
        for index, png in enumerate(filter(None, shown)):
            suffix = f"-{index}" if index else ""
            path = directory / f"{name}-{number:02}-{cell.get('id', 'cell')}{suffix}.png"
            path.write_bytes(base64.b64decode(png))


def save_notebook(path: Path, pictures: Path | None) -> None:
    notebook = nbformat.reads(path.read_text(encoding="utf-8"), as_version=4)
    with tempfile.TemporaryDirectory() as scratch:
        directory = Path(scratch).resolve()
        execute_notebook(notebook, directory)
    normalize_notebook(notebook, directory)
    nbformat.validate(notebook)
    path.write_text(nbformat.writes(notebook) + "\n", encoding="utf-8", newline="\n")
    if pictures:
        dump_pictures(notebook, path.stem, pictures)


def main() -> int:
    parser = argparse.ArgumentParser(description="Run notebooks and save their outputs in place.")
    parser.add_argument("notebooks", nargs="+", type=Path, metavar="NOTEBOOK")
    parser.add_argument("--pngs", type=Path, metavar="DIR", help="also write every picture here")
    arguments = parser.parse_args()
    failures = 0
    for path in arguments.notebooks:
        try:
            save_notebook(path, arguments.pngs)
        except (CellExecutionError, CellTimeoutError, DeadKernelError, OSError, ValueError) as why:
            print(f"{path}: not saved\n{why}", file=sys.stderr)
            failures += 1
        else:
            print(f"{path}: saved, {path.stat().st_size // 1024} KiB")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
