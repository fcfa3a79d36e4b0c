"""Replacing the files of the previous build, without losing an edit to one of them.

A manifest records the hash of each file that a build wrote. A file that still has that hash is
deleted. Any other file that is in the way is renamed to a backup.
"""

import hashlib
import itertools
import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from npu_lab.project.definition import ProjectError
from npu_lab.text.i18n import _

MANIFEST = ".npu-lab-build.json"
FORMAT_VERSION = 1


@contextmanager
def lock_build_directory(path: Path, log: Callable[[str], None]) -> Iterator["BuildDirectory"]:
    """Create the directory `path` and lock it against other builds. `log` reports backups."""
    path.mkdir(exist_ok=True)
    with FileLock(path / ".npu-lab-build.lock"):
        yield BuildDirectory(path, log)


class BuildDirectory:
    """Records the outputs of each `--op` value separately. Without the option, `op` is ""."""

    def __init__(self, path: Path, log: Callable[[str], None]) -> None:
        self._path, self._log = path, log
        self._hashes = self._read_manifest()  # by `op`, and then by file name

    def remove_outputs(self, op: str) -> None:
        """Remove the outputs of the last build of `op`, so that no stale file remains."""
        for path in sorted(self._path.rglob("*")):
            name = path.relative_to(self._path).as_posix()
            if name in self._hashes.get(op, {}):
                self.remove_file(name)

    def remove_file(self, name: str) -> None:
        """Delete the file `name` if a build wrote its content, or else rename it to a backup."""
        path = self._path / name
        if not path.is_file():
            return
        if _compute_hash(path.read_bytes()) in (
            hashes_by_name.get(name) for hashes_by_name in self._hashes.values()
        ):
            return path.unlink()
        backups = (path.with_name(f"{path.name}.{number}.bak") for number in itertools.count(1))
        backup = path.rename(next(backup for backup in backups if not backup.exists()))
        message = _("{file} may hold your edits, so it was renamed to {backup}.")
        self._log(message.format(file=path, backup=backup.name))

    def write_outputs(self, op: str, files: Mapping[str, bytes]) -> None:
        """Write each of `files` atomically, in order."""
        for name in files:
            self.remove_file(name)
        self._hashes[op] = {name: _compute_hash(data) for name, data in files.items()}
        manifest = {"format_version": FORMAT_VERSION, "sha256": self._hashes}
        # The manifest comes first, so that the next build recognises an interrupted one's files.
        for name, data in {MANIFEST: json.dumps(manifest, indent=2).encode(), **files}.items():
            (self._path / name).parent.mkdir(parents=True, exist_ok=True)
            temporary_path = self._path / ".npu-lab-build.tmp"
            temporary_path.write_bytes(data)
            temporary_path.replace(self._path / name)

    def _read_manifest(self) -> dict[str, dict[str, str]]:
        """Return the recorded hashes. Without them, every file counts as edited."""
        try:
            manifest = json.loads((self._path / MANIFEST).read_bytes())
            version = manifest["format_version"]
            hashes = {op: dict(files) for op, files in manifest["sha256"].items()}
        except (FileNotFoundError, ValueError, LookupError, TypeError, AttributeError):
            return {}
        if version != FORMAT_VERSION:
            message = _("{file} has format_version {version}; upgrade npu-lab, or delete the file")
            raise ProjectError(message.format(file=self._path / MANIFEST, version=version))
        return hashes


def _compute_hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
