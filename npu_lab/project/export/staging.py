"""Copying a project's files to an empty directory, to check that they work on their own."""

import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path


def list_files(directory: Path) -> list[Path]:
    """List the files below `directory`, but no hidden file, cache, build or Python environment."""
    paths = []
    for parent, subdirectories, names in os.walk(directory):
        subdirectories[:] = [
            name
            for name in subdirectories
            if not name.startswith((".", "__pycache__"))
            and name not in ("build", "build_out")
            and not Path(parent, name, "pyvenv.cfg").exists()
        ]
        paths += [Path(parent, name) for name in names if not name.startswith(".")]
    return sorted(filter(Path.is_file, paths))


@contextmanager
def stage_files(files: Mapping[str, bytes]) -> Iterator[Path]:
    """Yield a temporary directory that holds only `files`, which are keyed by relative path."""
    with tempfile.TemporaryDirectory(prefix="npu-lab-") as parent:
        # One level down, so that `..` does not lead to the files of other programs.
        directory = Path(parent, "export").resolve()
        for name, data in files.items():
            (directory / name).parent.mkdir(parents=True, exist_ok=True)
            (directory / name).write_bytes(data)
        yield directory
