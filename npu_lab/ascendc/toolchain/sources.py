"""The learner's C++ source files: decoding, include prediction and source offsets."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from npu_lab.ascendc.toolchain.clang import INCLUDE_DIRECTORY
from npu_lab.machine.source_location import shorten_path
from npu_lab.text.encoding import EncodingError, decode_text
from npu_lab.text.i18n import _

MAX_BYTES = 4 * 2**20
_HEADER_REFERENCE = re.compile(
    r"(?:(?:#|%:)[ \t]*(include|import|embed)\w*|__has_(?:include|embed)\w*\s*\()"
    r"""\s*(?:"([^"\n]+)"|<([^>\n]+)>)?"""
)
# Some kernels include the vendor's sub-headers. All of them map to kernel_operator.h.
_VENDOR_KERNEL_HEADERS = re.compile(
    r"(\w+_api/)?kernel_(operator_\w+|struct_\w+|\w+_intf|tiling/\w+|common|utils|log|tensor|tpipe"
    r"|type|event|macros)\.h|(lib|adv_api)/[\w/]+\.h"
)
# Each pattern of the vendor's host headers, and our header that replaces it.
_VENDOR_HOST_HEADERS = {
    r"(exe_graph/runtime|graph|register|platform)/[\w/]+\.h": "register/op_def_registry.h",
    r"(util|op_host|tiling_base)/\w+_(util|base|registry)\.h": "util/math_util.h",
    r"acl/\w+\.h": "acl/acl.h",
    r"aclnn/\w+\.h": "aclnn/acl_meta.h",
}
_BRACKET = re.compile(r"[][(){}]")
_ALIAS = re.compile(r"learner(\d+)/")
_COMMENT_OR_LITERAL = re.compile(
    r"""(?=[/"'uULR])(?:"""  # Testing the first character makes the search several times faster.
    r"//(?:\\\n|[^\n])*+|/\*.*?(?:\*/|\Z)"
    r"""|\b(?:u8|[uUL])?R"([^\s()\\]{0,16})\(.*?(?:\)\1"|\Z)"""
    r"""|"(?:\\.|[^"\\\n])*+"|\b(?:u8|[uUL])'(?:\\.|[^'\\\n])'|(?<!\w)'(?:\\.|[^'\\\n])++')""",
    re.DOTALL,
)


@dataclass(frozen=True)
class Source:
    """One file, or one notebook cell."""

    file: str  # an absolute path, or one that starts with a name in angle brackets
    text: str

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def code(self) -> str:
        """The text with comments and literals replaced by spaces, so that offsets are preserved."""
        return _COMMENT_OR_LITERAL.sub(lambda match: re.sub(r"[^\n]", " ", match[0]), self.text)

    @property
    def is_cell(self) -> bool:
        return self.file.startswith("<")

    @property
    def directory(self) -> Path:
        return Path.cwd() if self.is_cell else Path(self.file).parent

    @property
    def title(self) -> str:
        if self.file.startswith("<ipython"):
            return _("notebook cell")
        return self.file[1:-1] if self.file.endswith(">") else shorten_path(Path(self.file))

    def get_line(self, number: int) -> str:
        return self.lines[number - 1] if 0 < number <= len(self.lines) else ""

    def get_offset(self, line: int, column: int) -> int:
        """Return the offset in `text` of `line` and `column`. Columns count bytes, from 1."""
        before = self.get_line(line).encode()[: max(column - 1, 0)].decode(errors="ignore")
        return sum(len(text) + 1 for text in self.lines[: line - 1]) + len(before)


def split_arguments(code: str, opening: int) -> Iterator[str]:
    """Yield the arguments between the bracket at offset `opening` and its closing bracket."""
    start = offset = opening + 1
    stop = find_bracket_end(code, opening) - 1
    while offset < stop:
        if code[offset] == ",":
            yield code[start:offset].strip()
            start = offset + 1
        offset = find_bracket_end(code, offset) if code[offset] in "([{" else offset + 1
    yield code[start:stop].strip()


def find_bracket_end(code: str, opening: int) -> int:
    """Return the offset after the bracket that closes the one at offset `opening`."""
    depth = 0
    for bracket in _BRACKET.finditer(code, opening):
        depth += 1 if bracket[0] in "([{" else -1
        if depth == 0:
            return bracket.end()
    return len(code)


def read_source(path: str | Path) -> Source:
    """Read `path` as UTF-8, UTF-16 or GBK, removing a BOM and normalizing line endings."""
    path = Path(path).expanduser().resolve()
    if path.stat().st_size > MAX_BYTES:
        limit = MAX_BYTES // 2**20
        text = _("{file} is larger than {limit} MiB, the limit for a C++ file")
        raise ValueError(text.format(file=path, limit=limit))
    try:
        text = decode_text(path.read_bytes())
    except EncodingError as error:
        raise EncodingError(f"{path}: {error}") from None
    return Source(str(path), re.sub(r"\r\n?", "\n", text))


class Sources:
    """Root sources and the user's files that they may include, numbered from 0.

    The constructor predicts the files from the text, ignoring `#if`. The prediction gives the cache
    key without running the compiler. The compiler still resolves each `#include` itself, and
    `add_file` and `add_generated_header` record what the prediction missed.
    """

    def __init__(
        self,
        roots: Iterable[Source],
        include_dirs: Sequence[Path] = (),
        cells: Mapping[str, Source] | None = None,
    ) -> None:
        """`cells` maps a header name to a notebook cell or a generated header."""
        self.files = list(roots)
        self.include_dirs, self.cells = include_dirs, cells or {}
        self.numbers = {self.get_path(number): number for number in range(len(self.files))}
        self.generated_headers: dict[str, int | str] = {}  # a cell's number, or one of our headers
        self.read_errors: dict[int, Exception] = {}  # raised only if the file is really included
        self.resolutions: list[tuple[int, str, int | None]] = []  # includer, header name, file
        self.is_predictable = True  # False if only the compiler can tell which files are read
        for number, _source in enumerate(self.files):  # The list grows as includes are found.
            self._predict_includes(number)

    def get_path(self, number: int) -> Path:
        """Return the path at which the compiler sees file `number`."""
        source = self.files[number]
        return source.directory / f"npu-lab-cell-{number}" if source.is_cell else Path(source.file)

    def add_file(self, path: Path) -> int:
        """Read the file at `path` unless it is known, and return its number."""
        resolved = path.resolve()
        if resolved not in self.numbers:
            self.numbers[resolved] = len(self.files)
            try:
                self.files.append(read_source(resolved))
            except (OSError, ValueError) as error:
                self.read_errors[len(self.files)] = error
                self.files.append(Source(str(resolved), ""))
        return self.numbers.setdefault(Path(os.path.normpath(path)), self.numbers[resolved])

    def add_generated_header(self, name: str) -> bool:
        """Supply the header `name` from a cell or from our headers. Return whether one has it."""
        if cell := self.cells.get(name):
            if cell not in self.files:
                self.files.append(cell)
            number = self.generated_headers[name] = self.files.index(cell)
            self.numbers[self.get_path(number)] = number
        elif replacement := _find_replacement_header(name):
            self.generated_headers[name] = replacement
        return name in self.generated_headers

    def _predict_includes(self, number: int) -> None:
        includer, optional_names = self.files[number], set()
        text = _COMMENT_OR_LITERAL.sub(
            lambda token: " " if token[0].startswith("/") else token[0],
            includer.text.replace("\\\n", ""),
        )
        for reference in _HEADER_REFERENCE.finditer(text):
            directive, quoted, angled = reference.groups()
            name = (quoted or angled or "").replace("\\", "/")
            if not name or re.match(r"[^\"<]*(embed|_next)", reference[0]):
                self.is_predictable = False
                continue
            if not directive:  # A header that __has_include tests for gets no replacement.
                optional_names.add(name)
            directories = [includer.directory] * bool(quoted) + list(self.include_dirs)
            path = next(
                filter(os.path.isfile, (directory / name for directory in directories)), None
            )
            included = self.add_file(path) if path and name not in self.cells else None
            if name in self.cells or not (path or name in optional_names):
                self.add_generated_header(name)
            self.resolutions.append((number, name, included))


def _find_replacement_header(name: str) -> str:
    """Return our header that contains the vendor's header `name`, or "" if none does."""
    if _VENDOR_KERNEL_HEADERS.fullmatch(name):
        return "kernel_operator.h"
    headers = (
        header for pattern, header in _VENDOR_HOST_HEADERS.items() if re.fullmatch(pattern, name)
    )
    header = next(headers, "")
    return header if header and not (INCLUDE_DIRECTORY / name).is_file() else ""


def parse_file_number(alias: str) -> int | None:
    """Return the file index in an `alias` such as `learner0/add.cpp`, or None for other paths."""
    match = _ALIAS.match(alias)
    return int(match[1]) if match else None
