"""Making a submission's paths work as they did on the learner's machine."""

import contextlib
import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path, PureWindowsPath
from typing import Any

# The text between two quotes, unless a backslash escapes the second one.
_QUOTED = re.compile(r"""(?<=["'])[^"'\n{}%*?<>|]{3,260}(?<![^\\]\\)(?=["'])""")
_HOME = re.compile(r"/(home|Users)/")
_INCLUDE = re.compile(r"""#[ \t]*include[ \t]*["<]([^">\n]+)""")
_PATH_EVENTS = {"open", "os.chdir", "os.listdir", "os.scandir"}


def rewrite_paths(code: str, directory: Path) -> str:
    """Replace `src\\k.cpp` and `D:\\work\\src\\k.cpp` by `src/k.cpp`, if `directory` has that."""
    return _QUOTED.sub(lambda text: _find_relative_path(directory, text[0]) or text[0], code)


def _find_relative_path(directory: Path, text: str) -> str | None:
    path = PureWindowsPath(text)
    if path.is_absolute() or _HOME.match(text):
        # The longest suffix comes first, since two directories may hold files of one name.
        suffixes = [path.parts[start:] for start in range(1, len(path.parts))]
    elif "\\" in text and not path.anchor:
        suffixes = [path.parts]
    else:
        return None
    found = next((parts for parts in suffixes if _match_parts(directory, parts)), None)
    return "/".join(found) + "/" * text.endswith(("/", "\\")) if found else None


def _match_parts(directory: Path, parts: Iterable[str]) -> list[Path]:
    """Return the existing path of each of `parts` in turn, in any letter case, or else []."""
    paths = []
    for part in parts:
        if not os.path.lexists(path := directory / part):
            names = os.listdir(directory) if os.path.isdir(directory) else []  # noqa: PTH112, PTH208
            if not (matches := sorted(name for name in names if name.lower() == part.lower())):
                return []
            path = directory / matches[0]
        paths.append(directory := path)
    return paths


def link_case_variant(path: Path, workspace: Path) -> None:
    """If `path` exists in `workspace` only in another letter case, add links that make it exist."""
    if not path.is_relative_to(workspace) or os.path.lexists(path):
        return
    parts = path.relative_to(workspace).parts
    with contextlib.suppress(OSError):  # Then the caller gets the usual error for a missing file.
        # A new file may be created in a directory that is spelled differently.
        matches = _match_parts(workspace, parts) or _match_parts(workspace, parts[:-1])
        for part, match in zip(parts, matches):
            if part != ".." and not os.path.lexists(link := match.with_name(part)):
                link.symlink_to(match.name)


def link_included_files(sources: Iterable[str], workspace: Path) -> None:
    """Link the case variants of each `#include` in `sources`, which the compiler opens itself."""
    paths = list(workspace.rglob("*"))
    file_names = {path.name.lower() for path in paths}
    for name in {name.replace("\\", "/") for text in sources for name in _INCLUDE.findall(text)}:
        if Path(name).name.lower() in file_names:
            for directory in [workspace, *filter(Path.is_dir, paths)]:
                if _match_parts(directory, Path(name).parts):
                    link_case_variant(directory / name, workspace)


def ignore_letter_case(workspace: Path) -> None:
    """Make this process find the files of `workspace` in any letter case.

    Imports stay case-sensitive, as they are on Windows and macOS.
    """
    is_linking = False

    def link_path(path: object) -> None:
        nonlocal is_linking
        if isinstance(path, str | Path) and not is_linking:
            is_linking = True  # The search itself lists directories.
            try:
                link_case_variant(Path(path).absolute(), workspace)
            finally:
                is_linking = False

    def stat_in_any_case(path: Any, **options: Any) -> os.stat_result:
        try:
            return stat(path, **options)
        except FileNotFoundError:
            link_path(path)
            return stat(path, **options)

    stat, os.stat = os.stat, stat_in_any_case  # It is the one lookup with no audit event.
    sys.addaudithook(lambda event, args: link_path(args[0]) if event in _PATH_EVENTS else None)
