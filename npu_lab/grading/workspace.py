"""The temporary copy of one submission, with its archives extracted. The original is only read."""

import contextlib
import re
import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from npu_lab.grading import archives
from npu_lab.grading.archives import ArchiveError, choose_free_path, decode_name, is_archive
from npu_lab.grading.notebook import is_notebook
from npu_lab.project.definition import ProjectError, read_json
from npu_lab.project.folder import is_cpp_project
from npu_lab.text.i18n import _

EXTRACTED = " (unpacked)"  # ends the name of the directory that an archive is extracted to
CPP_SUFFIXES, HEADER_SUFFIXES = (".cpp", ".cc"), (".h", ".hpp")
MAX_LISTED = 5
_REGISTRATION = re.compile(r"^[ \t]*OP_ADD\s*\(\s*(\w+)", re.MULTILINE)
# Canvas numbers a file that is sent again `k-1.py`, and a browser numbers it `k (1).py`.
_COPY_NUMBER = re.compile(r"( ?\(\d+\)|-\d+)(?=\.(py|cpp|cc|h|hpp)$)")


class Part(NamedTuple):
    """A file, archive or directory of a submission."""

    path: Path
    name: str  # without the prefix that a platform added
    attempt: str = ""  # Blackboard's timestamp


class Workspace:
    """Copies `parts` to the new directory `root`. `notes` name what was left out."""

    def __init__(self, parts: Sequence[Part], root: Path) -> None:
        self.root, self.notes, self._quota = root, list[str](), archives.ExtractionQuota()
        root.mkdir()
        has_attempts = len({part.attempt for part in parts}) > 1
        for index, part in enumerate(sorted(parts, key=lambda part: part.path.is_file())):
            # Attempts are kept apart, so that each notebook finds the files that came with it.
            directory = root / part.attempt if has_attempts else root
            directory.mkdir(exist_ok=True)
            if index == 0 and part.path.is_dir() and not part.path.is_symlink():
                self._copy_children(part.path, directory, part.path)
            elif len(parts) == 1 and is_archive(part.path) and not part.path.is_symlink():
                self._extract_archive(part.path, directory, part.name)
            else:
                self._copy_entry(part.path, choose_free_path(directory, part.name), part.path)
        self._expand_directory(root, nesting=int(len(parts) == 1 and is_archive(parts[0].path)))
        self.files = sorted(filter(Path.is_file, root.rglob("*")))
        self._restore_numbered_names()
        self._assemble_loose_projects()
        self.notebooks = [path for path in self.files if is_notebook(path)]
        self.projects = list(_find_projects(root))

    def format_path(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()

    def _note_skipped(self, name: str, reason: str) -> None:
        self.notes.append(_("{name}: skipped, {reason}").format(name=name, reason=reason))

    def _copy_children(self, source: Path, target: Path, boundary: Path) -> None:
        try:
            children = sorted(source.iterdir())
        except OSError as error:
            self.notes.append(f"{decode_name(source.name)}: {error.strerror}")
            return
        for child in children:
            if not archives.IGNORED_NAME.fullmatch(child.name):
                self._copy_entry(child, choose_free_path(target, decode_name(child.name)), boundary)

    def _copy_entry(self, source: Path, target: Path, boundary: Path) -> None:
        """Copy `source`. A link is followed only to a file inside the directory `boundary`."""
        try:
            if source.is_file() and source.resolve().is_relative_to(boundary):
                shutil.copyfile(source, target)
            elif reason := _get_skip_reason(source):
                self._note_skipped(self.format_path(target), reason)
            else:
                target.mkdir()
                self._copy_children(source, target, boundary)
        except OSError as error:
            self.notes.append(f"{self.format_path(target)}: {error.strerror}")

    def _extract_archive(self, archive: Path, target: Path, name: str) -> bool:
        try:
            skipped = archives.extract_archive(archive, target, self._quota)
        except ArchiveError as error:
            self.notes.append(f"{name}: {error}")
            return False
        for reason in dict.fromkeys(skipped.values()):
            members = format_names([member for member in skipped if skipped[member] == reason])
            text = _("{name}: skipped {members} ({reason})")
            self.notes.append(text.format(name=name, members=members, reason=reason))
        return True

    def _expand_directory(self, directory: Path, nesting: int) -> None:
        """Extract each archive beside itself. `nesting` counts the archives around `directory`."""
        for path in sorted(directory.iterdir()):
            if path.is_dir() and (reason := _get_skip_reason(path)):
                self._note_skipped(self.format_path(path), reason)
                shutil.rmtree(path)
            elif path.is_dir():
                # What `npu-lab build` packed there is the same project again.
                if not (path.name == "build" and is_project(directory)):
                    self._expand_directory(path, nesting)
            elif is_archive(path) and nesting >= archives.MAX_NESTING:
                reason = _("refused: archives nested over {count} deep").format(count=nesting)
                self.notes.append(f"{self.format_path(path)}: {reason}")
            elif is_archive(path):
                stem = archives.ARCHIVE_SUFFIX.sub("", path.name).lstrip(".")
                target = choose_free_path(directory, stem + EXTRACTED)
                if self._extract_archive(path, target, self.format_path(path)):
                    self._expand_directory(target, nesting + 1)

    def _restore_numbered_names(self) -> None:
        """Give the highest-numbered copy of a source file the name that the learner's code uses."""
        for path in sorted(self.files, key=lambda path: (len(path.name), path.name), reverse=True):
            if not (original := path.with_name(_COPY_NUMBER.sub("", path.name))).exists():
                shutil.copyfile(path, original)

    def _assemble_loose_projects(self) -> None:
        """Make a project of msopgen's three files, which Canvas stores without directories."""
        projects = list(_find_projects(self.root))
        sources = {
            path: read_ascii(path)
            for path in sorted(self.root.rglob("*"))
            if path.suffix.lower() in CPP_SUFFIXES + HEADER_SUFFIXES and path.is_file()
            if not any(map(path.is_relative_to, projects))
        }
        for host in {(path.parent, text): path for path, text in sources.items()}.values():
            if host.suffix.lower() in CPP_SUFFIXES and (
                match := _REGISTRATION.search(sources[host])
            ):
                siblings = [path for path in sources if path.parent == host.parent]
                if not any("__global__" in sources[path] for path in siblings):
                    siblings = [p for p in sources if p.is_relative_to(host.parent.parent)]
                self._assemble_project(match[1], host, {path: sources[path] for path in siblings})

    def _assemble_project(self, operator: str, host: Path, sources: dict[Path, str]) -> None:
        kernels = [p for p in sources if p.suffix in CPP_SUFFIXES and "__global__" in sources[p]]
        if not kernels:
            text = _("{name}: its kernel's file is missing")
            self.notes.append(text.format(name=self.format_path(host)))
            return
        kernel = max(kernels, key=lambda p: operator.lower() in sources[p].replace("_", "").lower())
        project = choose_free_path(host.parent, operator)
        for side, source in (("op_host", host), ("op_kernel", kernel)):
            (project / side).mkdir(parents=True)
            shutil.copyfile(source, project / side / f"{source.stem}.cpp")
        for header in (path for path in sources if path.suffix.lower() in HEADER_SUFFIXES):
            side = "op_host" if header.name.lower() in sources[host].lower() else "op_kernel"
            shutil.copyfile(header, project / side / header.name)

    def list_project_names(self, project: Path) -> list[str]:
        """Return the names of `project`: its directory's, its operator's, then its parents'."""
        parts = [part.removesuffix(EXTRACTED) for part in project.relative_to(self.root).parts]
        hosts = sorted(filter(Path.is_file, project.glob("op_host/*.c*")))
        operators = [name for host in hosts for name in _REGISTRATION.findall(read_ascii(host))]
        with contextlib.suppress(ProjectError, OSError):
            if isinstance(document := read_json(project / "op.json"), dict):
                operators += [str(document[key]) for key in ("op", "function") if key in document]
        return [*parts[-1:], *operators, *reversed(parts[:-1])]


def is_project(directory: Path) -> bool:
    """An op.json alone may be only a definition to start from."""
    python_files = (directory / name for name in ("op.json", "host.py"))
    return is_cpp_project(directory) or all(map(Path.is_file, python_files))


def _find_projects(directory: Path) -> Iterator[Path]:
    if is_project(directory):
        yield directory
    for child in sorted(filter(Path.is_dir, directory.iterdir())):
        if not (child.name.startswith("build") and is_project(directory)):
            yield from _find_projects(child)


def _get_skip_reason(directory: Path) -> str:
    if directory.is_symlink() or not directory.is_dir():
        return _("a link or special file")
    if directory.name.startswith("."):
        return _("a hidden folder")
    if (directory / "pyvenv.cfg").exists() or (directory / "conda-meta").exists():
        return _("a virtual environment")
    if directory.name == "npu_lab" and (directory / "__init__.py").exists():
        return _("as the grader's own is used")
    return ""


def read_ascii(path: Path) -> str:
    """Return text in which the ASCII is right, whether the file is in UTF-8, UTF-16 or GBK."""
    return path.read_bytes().replace(b"\0", b"").decode("utf-8", "replace")


def resolve_long_path(path: Path) -> Path:
    """Return an absolute path. Windows takes over 260 characters only with this prefix."""
    text = str(path.resolve())
    if sys.platform == "win32" and not text.startswith("\\\\?\\"):
        text = f"\\\\?\\UNC{text[1:]}" if text.startswith("\\\\") else f"\\\\?\\{text}"
    return Path(text)


def format_names(names: Sequence[str]) -> str:
    """Join `names` for a note, which must stay short however many there are."""
    first, rest_count = ", ".join(names[:MAX_LISTED]), len(names) - MAX_LISTED
    text = _("{names} and {count} more")
    return text.format(names=first, count=rest_count) if rest_count > 0 else first
