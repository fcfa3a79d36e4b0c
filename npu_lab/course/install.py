"""Writing files into a learner's directory without overwriting their edits.

A manifest in the directory, `{"version": 1, "lessons": {"zh/01_exp_tiles.ipynb": "<sha256>"}}`,
records what was written. Only a file that still has exactly that hash is ever replaced. There is
one manifest for the lessons that `npu-lab start` copies, and one for files that their cells save.
"""

import hashlib
import itertools
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock

from npu_lab.text.i18n import LANGUAGES, _

MANIFEST = ".npu-lab-lessons.json"
SAVED_FILES_MANIFEST = ".npu-lab-saved-files.json"
VERSION = 1
LOCK_TIMEOUT_SECONDS = 30


@dataclass
class Changes:
    """File names, relative to the learner's directory."""

    copied: list[str] = field(default_factory=list)
    upgraded: list[str] = field(default_factory=list)
    outdated: list[str] = field(default_factory=list)  # edited locally, and changed in the course
    unknown: list[str] = field(default_factory=list)  # differs, and the manifest cannot say why
    warnings: list[str] = field(default_factory=list)  # about the manifest itself


def list_course_files(source: Path, language: str) -> list[str]:
    """Return the relative paths of the lessons in `language`, in order, then of the images."""
    edition = source if language == LANGUAGES[0] else source / language
    lessons = sorted(edition.glob("[0-9][0-9]_*.ipynb"))
    if not lessons:
        raise FileNotFoundError(f"this installation has no lessons in {edition}")
    images = sorted(path for path in source.glob("images/*.*") if path.name[0] != ".")
    return [path.relative_to(source).as_posix() for path in lessons + images]


def copy_lessons(source: Path, directory: Path, language: str) -> Changes:
    """Copy the files of `language` from `source`, except over those edited in `directory`."""
    names, changes = list_course_files(source, language), Changes()
    directory.mkdir(parents=True, exist_ok=True)
    with _open_manifest(directory / MANIFEST, "lessons", changes.warnings) as hashes:
        for name in names:
            target, content = directory / name, (source / name).read_bytes()
            new_hash = _compute_hash(content)
            old_hash = _compute_hash(target.read_bytes()) if target.is_file() else ""
            if old_hash == new_hash:
                hashes[name] = new_hash
            elif _is_replaceable(target, old_hash, hashes.get(name)):
                target.parent.mkdir(parents=True, exist_ok=True)
                write_atomically(target, content)
                hashes[name] = new_hash
                (changes.upgraded if old_hash else changes.copied).append(name)
            elif hashes.get(name) != new_hash:
                (changes.outdated if name in hashes else changes.unknown).append(name)
    return changes


def save_file(path: str | os.PathLike[str], text: str) -> str:
    """Write `text` to `path` in UTF-8, unless the file was edited since this function wrote it.

    Return a message that says which happened. The cell magic `%%savefile PATH` calls this.
    """
    target, content, messages = Path(path), text.encode(), list[str]()
    if not target.name or target.is_dir():
        raise ValueError(f"path must name a file, not {os.fspath(path)!r}")
    name, new_hash = target.as_posix(), _compute_hash(content)
    with _open_manifest(Path(SAVED_FILES_MANIFEST), "files", messages) as hashes:
        # An editor on Windows may change the line endings of a file that is merely saved again.
        old_content = target.read_bytes().replace(b"\r\n", b"\n") if target.is_file() else b""
        old_hash = _compute_hash(old_content)
        if old_hash == new_hash or _is_replaceable(target, old_hash, hashes.get(name)):
            target.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(target, content)
            hashes[name] = new_hash
            message = _("Saved {file}")
        else:
            message = _(
                "Not saved: {file} has been edited, and that version stays in use. To replace it "
                "with the notebook's version, delete the file and run this cell again."
            )
    return "\n".join([*messages, message.format(file=name)])


def _is_replaceable(path: Path, actual_hash: str, recorded_hash: str | None) -> bool:
    """Return whether `path` is missing, or is a regular file that still has `recorded_hash`."""
    return not os.path.lexists(path) or (actual_hash == recorded_hash and not path.is_symlink())


@contextmanager
def _open_manifest(path: Path, key: str, warnings: list[str]) -> Iterator[dict[str, str]]:
    """Lock the manifest `path`, yield the hashes under `key`, and store any change to them.

    A damaged manifest is renamed, which is reported in `warnings`. One that a newer npu-lab wrote
    is treated as empty and is not written.
    """
    with FileLock(f"{path}.lock", timeout=LOCK_TIMEOUT_SECONDS):
        stored: dict[str, str] | None = {}
        try:
            manifest = json.loads(path.read_bytes())
            stored = None if manifest["version"] > VERSION else dict(manifest[key])
        except FileNotFoundError:
            pass
        except (ValueError, TypeError, KeyError, RecursionError):
            warning = _("{file} was damaged, and has been renamed to {backup}.")
            warnings.append(warning.format(file=path.name, backup=rename_damaged_file(path).name))
        hashes = dict(stored or {})
        try:
            yield hashes
        finally:  # After Ctrl-C or a full disk, the files written so far must not look edited.
            if stored is not None and hashes != stored:
                write_atomically(path, json.dumps({"version": VERSION, key: hashes}).encode())


def rename_damaged_file(path: Path) -> Path:
    """Rename `path` to `<name>.damaged-N` with the first unused N, and return the new path."""
    backups = (path.with_name(f"{path.name}.damaged-{number}") for number in itertools.count(1))
    return path.rename(next(backup for backup in backups if not backup.exists()))


def _compute_hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def write_atomically(path: Path, content: bytes) -> None:
    """Replace `path` with `content` in one step: a partial file would look edited or damaged."""
    temporary_path = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        with temporary_path.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)
