"""Extracting zip and tar archives, within limits.

Only directories and regular files are created, one checked name at a time, so no member can lead
outside the target directory. The sizes are added up before anything is written.
"""

import contextlib
import itertools
import lzma
import os
import re
import shutil
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

from pathvalidate import sanitize_filename

from npu_lab.text.encoding import EncodingError, decode_text
from npu_lab.text.i18n import _

MB = 2**20
MAX_PATH_DEPTH = 32
MAX_NESTING = 4  # archives inside one another
ARCHIVE_SUFFIX = re.compile(r"\.(zip|tar|tgz|tbz2?|txz|tar\.(gz|bz2|xz|zst)|rar|7z)$", re.I)
# What systems and tools leave behind, which is never a learner's work.
IGNORED_NAME = re.compile(
    r"__MACOSX|__pycache__|Thumbs\.db|desktop\.ini|\._.*|\.DS_Store|\.npu-lab.*|\.\w+_cache"
    r"|\.(ipynb_checkpoints|virtual_documents|git|idea|vscode|venv|hypothesis|ipython|jupyter)"
    r"|site-packages"
)
_ZIP_ENCRYPTED, _ZIP_UTF8 = 0x1, 0x800  # flags of a member
_CORRUPT = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, ValueError)


class ArchiveError(Exception):
    """Nothing of the archive was extracted. The message says why."""


@dataclass
class ExtractionQuota:
    """How much may be extracted. The archives of one learner share one quota."""

    max_bytes: int = 512 * MB
    max_files: int = 10_000
    used_bytes: int = 0
    used_files: int = 0

    @classmethod
    def create_for_class(cls, archive: Path) -> "ExtractionQuota":
        """Real submissions do not compress to a hundredth, so a small archive gets no more."""
        return cls(min(4096 * MB, max(cls.max_bytes, 100 * archive.stat().st_size)), 50_000)

    def check_room(self, size_bytes: int, file_count: int) -> None:
        if self.used_bytes + size_bytes > self.max_bytes:
            text = _("refused: too large, over {size:,} MB once unpacked")
            raise ArchiveError(text.format(size=self.max_bytes // MB))
        if self.used_files + file_count > self.max_files:
            text = _("refused: too many files, over {count:,}")
            raise ArchiveError(text.format(count=self.max_files))


class _Member(NamedTuple):
    name: str
    size_bytes: int
    open: Callable[[], IO[bytes] | None] | None  # None for a directory
    skip_reason: str

    @property
    def parts(self) -> tuple[str, ...]:
        # Some Windows tools separate directories with a backslash.
        return tuple(part for part in re.split(r"[/\\]", self.name) if part not in ("", "."))


def is_archive(path: Path) -> bool:
    return bool(ARCHIVE_SUFFIX.search(path.name)) and path.is_file()


def decode_name(name: str) -> str:
    """Return a file name as text, even if its bytes are not in the locale's encoding."""
    data = name.encode("utf-8", "surrogateescape")
    try:
        return data.decode() if data == name.encode("utf-8", "replace") else decode_text(data)
    except EncodingError:
        return data.decode("utf-8", "backslashreplace").replace("\\x", "%")


def choose_free_path(directory: Path, name: str) -> Path:
    """Return a legal, unused path in `directory`: `name`, or else `name (2)` and so on."""
    stem, suffix = os.path.splitext(name)  # noqa: PTH122  (the name may not be a legal path yet)
    if len(name.encode()) > 240:  # The suffix says what the file is, so the stem is cut.
        name = stem[:60] + suffix[:10]
    path = directory / (sanitize_filename(name, "_", platform="auto") or "_")
    numbered = (path.with_stem(f"{path.stem} ({number})") for number in itertools.count(2))
    return next(each for each in itertools.chain([path], numbered) if not os.path.lexists(each))


def extract_archive(archive: Path, target: Path, quota: ExtractionQuota) -> dict[str, str]:
    """Extract into `target`, and return why each skipped member was. Raises ArchiveError."""
    with contextlib.ExitStack() as stack:
        try:
            members = _select_members(_list_members(archive, stack), quota)
        except (*_CORRUPT, NotImplementedError, OSError) as error:
            reason = getattr(error, "strerror", None) or _("a corrupt archive, not unpacked")
            raise ArchiveError(reason) from error
        files = [member for member in members if member.open]
        if files and all(member.skip_reason == _("encrypted") for member in files):
            raise ArchiveError(_("an encrypted archive, not unpacked"))
        target.mkdir(exist_ok=True)
        directories: dict[tuple[str, ...], Path] = {(): target}
        return {each.name: why for each in members if (why := _write_member(each, directories))}


def _list_members(archive: Path, stack: contextlib.ExitStack) -> Iterator[_Member]:
    """The content decides the format, as learners rename archives to what a platform accepts."""
    with archive.open("rb") as file:
        signature = file.read(4)
    if kind := {b"Rar!": "rar", b"7z\xbc\xaf": "7z", b"\x28\xb5\x2f\xfd": "zstd"}.get(signature):
        text = _("a {kind} archive, which cannot be read here: unpack it, or ask for a zip")
        raise ArchiveError(text.format(kind=kind))
    # A tar that ends with a zip would pass for that zip, so tar is tested first.
    if tarfile.is_tarfile(archive):
        tar = stack.enter_context(tarfile.open(archive, encoding="utf-8"))  # noqa: SIM115
        for entry in tar:
            opener = None if entry.isdir() else partial(tar.extractfile, entry)
            reason = "" if entry.isfile() or entry.isdir() else _("a link or special file")
            yield _Member(decode_name(entry.name), entry.size, opener, reason)
        return
    zip_file = stack.enter_context(zipfile.ZipFile(archive, metadata_encoding="latin-1"))
    for info in zip_file.infolist():
        name, reason = info.filename, ""
        # macOS writes names in UTF-8 and Chinese Windows in GBK, and neither sets the flag.
        if not info.flag_bits & _ZIP_UTF8 and max(map(ord, name), default=0) < 256:
            raw_name = info.orig_filename.encode("latin-1")
            name = decode_name(raw_name.decode("utf-8", "surrogateescape"))
        if info.flag_bits & _ZIP_ENCRYPTED:
            reason = _("encrypted")
        elif stat.S_ISLNK(info.external_attr >> 16):  # The upper half holds the Unix mode.
            reason = _("a link or special file")
        is_directory = name.endswith(("/", "\\"))
        yield _Member(
            name, info.file_size, None if is_directory else partial(zip_file.open, info), reason
        )


def _select_members(members: Iterator[_Member], quota: ExtractionQuota) -> list[_Member]:
    """Stop at the first member past a limit, as even listing a tar decompresses it."""
    selected, selected_bytes, listed_bytes = [], 0, 0
    listing_quota = ExtractionQuota(4096 * MB, 200_000)
    for count, member in enumerate(members, 1):
        if member.parts and not any(map(IGNORED_NAME.fullmatch, member.parts)):
            selected.append(member)
            quota.check_room(selected_bytes := selected_bytes + member.size_bytes, len(selected))
        listing_quota.check_room(listed_bytes := listed_bytes + member.size_bytes, count)
    quota.used_bytes += selected_bytes
    quota.used_files += len(selected)
    return selected


def _write_member(member: _Member, directories: dict[tuple[str, ...], Path]) -> str:
    """Return why `member` was skipped, or "". `directories` holds those created so far."""
    parts, directory, path = member.parts, directories[()], None
    if ".." in parts or re.match(r"[/\\]|[A-Za-z]:[/\\]", member.name):
        return _("outside the archive's folder")
    if len(parts) > MAX_PATH_DEPTH:
        return _("over {count} folders deep").format(count=MAX_PATH_DEPTH)
    try:
        for end in range(1, len(parts) if member.open else len(parts) + 1):
            if parts[:end] not in directories:
                directories[parts[:end]] = choose_free_path(directory, parts[end - 1])
                directories[parts[:end]].mkdir()
            directory = directories[parts[:end]]
        if not member.skip_reason and member.open and (source := member.open()):
            with source, (path := choose_free_path(directory, parts[-1])).open("xb") as file:
                shutil.copyfileobj(source, file)
    except NotImplementedError:
        return _("packed by a method that cannot be read here")
    except (*_CORRUPT, OSError) as error:
        if path:
            path.unlink(missing_ok=True)
        return getattr(error, "strerror", None) or _("corrupt")
    return member.skip_reason
