"""Running clang on the user's files, and asking it which of them it included.

Clang resolves every `#include` on the real file system, so the search order, macros and `#if` are
those of a real build. A virtual file system overlay replaces the content of each of the user's
files with a copy in UTF-8, which calls itself `learner0/add.cpp` and so on. The output therefore
does not depend on where the files are kept.
"""

import json
import os
import pickle
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from npu_lab.ascendc.toolchain import cache, clang, diagnostics
from npu_lab.ascendc.toolchain.sources import Source, Sources, parse_file_number
from npu_lab.text.i18n import _

Defines = Mapping[str, object]

# The size of the preprocessed text or LLVM IR of one translation unit, which Python has to read.
MAX_KERNEL_OUTPUT_BYTES, MAX_HOST_OUTPUT_BYTES = 16 * 2**20, 32 * 2**20
_MACRO = re.compile(r"[A-Za-z_]\w*(\([\w, .]*\))?")
_INCLUDE_LINE = re.compile(r"""^[ \t]*#[ \t]*include[ \t]*["<][^">\n]*""", re.MULTILINE)
_MISSING_HEADER = re.compile(r"error: '(.*)' file not found")
_UTF16_HEADER = re.compile(r"error: UTF-16 .* byte order mark detected in '(.*)', but")
_LINE_MARKER = re.compile(r'^# \d+ "(.*)".*\n', re.MULTILINE)
_TRACE_FLAGS = [
    *("-Xclang", "-header-include-file", "-Xclang", "headers.txt", "-Xclang", "-sys-header-deps")
]


class CompilerInput:
    """The user's `sources`, and all that decides how they are preprocessed.

    `cells` maps header names to cells or generated text. `before` is C++ that precedes the sources.
    `rewrite` edits each of the user's files, and must keep its line numbers. Code `for_host` has
    the standard library and a translation unit for each source; kernel sources share one unit.
    """

    def __init__(
        self,
        sources: Sequence[Source],
        *,
        defines: Defines | None = None,
        include_dirs: Sequence[str | Path] = (),
        cells: Mapping[str, Source] | None = None,
        before: str = "",
        rewrite: Callable[[str], str] = str,
        for_host: bool = False,
    ) -> None:
        directories = [Path(directory).expanduser().resolve() for directory in include_dirs]
        self.sources = Sources(sources, directories, cells)
        self.for_host = for_host
        self.unit_count = len(sources) if for_host else 1
        self.included = set(range(len(sources)))  # the files that clang has read, by number
        self._root_count, self._rewrite = len(sources), rewrite
        self._prelude = "\n".join([*_format_defines(defines or {}), before])
        self._copies: list[str] = []
        self._overlay_paths: set[Path] = set()

    def get_or_build(self, key: object, suffix: str, build: Callable[[Path], bytes]) -> bytes:
        """Return the cached result of `build` for this input and `key`. Raises CompileError."""
        sources = self.sources
        headers = sources.resolutions, sources.generated_headers, list(sources.read_errors)
        inputs = self._get_copies(), self._root_count, self._prelude, self.for_host, headers
        try:
            return cache.get_or_build(
                (inputs, key), suffix, build, is_cacheable=lambda: sources.is_predictable
            )
        except clang.LimitExceeded as error:
            roots = sources.files[: self._root_count]
            source = next((root for root in reversed(roots) if not root.is_cell), roots[0])
            raise diagnostics.from_limit(error, source) from None

    def run_clang(
        self, unit: int, flags: list[str], directory: Path, allow_missing: bool = False
    ) -> str:
        """Run clang on translation unit `unit`. Return its diagnostics if it fails, or else "".

        With `allow_missing`, a header that is not found counts as empty.
        """
        search_path = [directory / "generated", *self.sources.include_dirs]
        arguments = [
            *(f"-I{path}" for path in search_path),
            *clang.get_language_flags(self.for_host),
        ]
        arguments += [*flags, *_TRACE_FLAGS, "-ivfsoverlay", "overlay.json", "unit.cpp"]
        while True:
            self._write_files(unit, directory)
            output = clang.run_tool("clang", arguments, directory)
            has_new_files = self._read_trace(directory, output)
            if not (has_new_files or self._add_missing_header(output, allow_missing)):
                return output

    def read_output(self, path: Path) -> str:
        """Read the text that clang wrote to `path`. Raises LimitExceeded if it is too large."""
        limit = MAX_HOST_OUTPUT_BYTES if self.for_host else MAX_KERNEL_OUTPUT_BYTES
        if (size_bytes := path.stat().st_size) > limit:
            text = _("this code expands to {size:,} bytes, and the limit is {limit:,}")
            raise clang.LimitExceeded(text.format(size=size_bytes, limit=limit))
        return path.read_text("utf-8", errors="replace")

    def _get_copies(self) -> list[str]:
        """Return the text that clang reads for each file."""
        for number in range(len(self._copies), len(self.sources.files)):
            source = self.sources.files[number]
            name = re.sub(r"[^\w.]", "_", Path(source.file).name, flags=re.ASCII)
            heading = f'#line 1 "learner{number}/{"cell" if source.is_cell else name}"'
            text = _INCLUDE_LINE.sub(lambda line: line[0].replace("\\", "/"), source.text)
            guard = "#pragma once\n" * source.is_cell
            self._copies.append(f"{guard}{heading}\n{self._rewrite(text)}\n")
        return self._copies

    def _write_files(self, unit: int, directory: Path) -> None:
        """Write the translation unit, the copies and the overlay that maps paths to them."""
        sources = self.sources
        roots = [unit] if self.for_host else range(self._root_count)
        includes = [_format_include(sources.get_path(number)) for number in roots]
        files = {"unit.cpp": "\n".join([self._prelude, *includes]), "headers.txt": ""}
        files |= {f"copy{number}": text for number, text in enumerate(self._get_copies())}
        overlay = {path: f"copy{number}" for path, number in sources.numbers.items()}
        for index, (name, target) in enumerate(sources.generated_headers.items()):
            header = sources.get_path(target) if isinstance(target, int) else target
            files[f"header{index}"] = _format_include(header) if header else ""
            # A cell takes precedence over a file of the same name beside the includer.
            includer_directories = {
                source.directory for source in sources.files if name in sources.cells
            }
            for parent in (directory / "generated", *includer_directories):
                overlay.setdefault(Path(os.path.normpath(parent / name)), f"header{index}")
        entries = [
            {"type": "file", "name": str(path), "external-contents": str(directory / name)}
            for path, name in overlay.items()
        ]
        settings = {"version": 0, "use-external-names": False, "roots": entries}
        files["overlay.json"] = json.dumps(settings, ensure_ascii=False)
        for name, text in files.items():
            (directory / name).write_bytes(text.encode(errors="surrogateescape"))
        self._overlay_paths = set(overlay)

    def _read_trace(self, directory: Path, output: str) -> bool:
        """Record the files that clang opened. Return whether one was not in the overlay."""
        sources, has_new_files = self.sources, False
        trace = (directory / "headers.txt").read_text("utf-8", errors="surrogateescape")
        names = re.sub(r"\\(.)", r"\1", trace).splitlines()
        # Clang refuses a file in UTF-16 before it writes the name to the trace.
        names += filter(os.path.isfile, _UTF16_HEADER.findall(output))
        own_prefixes = (
            f"{clang.INCLUDE_DIRECTORY}{os.sep}",
            f"{clang.get_zig_directory()}{os.sep}",
        )
        for name in dict.fromkeys(names):
            if os.path.normpath(name).startswith(own_prefixes):
                continue
            path = Path(os.path.normpath(directory / name))
            if path not in self._overlay_paths:
                has_new_files |= path not in sources.numbers
                sources.add_file(directory / name)
                sources.is_predictable = False
            if (number := sources.numbers.get(path)) is not None:
                self.included.add(number)
                if number in sources.read_errors:
                    raise sources.read_errors[number]
        return has_new_files

    def _add_missing_header(self, output: str, allow_missing: bool) -> bool:
        """Supply the header that `output` says is missing. Return whether that was possible."""
        missing, sources = _MISSING_HEADER.search(output), self.sources
        if missing is None or missing[1] in sources.generated_headers:
            return False
        if sources.add_generated_header(missing[1]):
            sources.is_predictable = False
        elif allow_missing:
            sources.generated_headers[missing[1]] = ""
        return missing[1] in sources.generated_headers


class Preprocessed(NamedTuple):
    code: str  # the user's code without comments, with `#if` resolved and macros expanded
    sources: list[Source]  # the root sources, and the user's files that they really include


def preprocess_input(compiler_input: CompilerInput) -> Preprocessed:
    """Run only the preprocessor, ignoring its errors. Raises CompileError past a limit."""

    def run_preprocessor(directory: Path) -> bytes:
        parts = []
        for unit in range(compiler_input.unit_count):
            compiler_input.run_clang(unit, ["-E", "-w"], directory, allow_missing=True)
            output = compiler_input.read_output(directory / clang.STDOUT)
            _start, *sections = _LINE_MARKER.split(output)
            pairs = zip(sections[::2], sections[1::2])
            parts += [text for file, text in pairs if parse_file_number(file) is not None]
        return pickle.dumps(("".join(parts), sorted(compiler_input.included)))

    code, included = pickle.loads(compiler_input.get_or_build((), ".i", run_preprocessor))
    return Preprocessed(code, [compiler_input.sources.files[number] for number in included])


def _format_defines(defines: Defines) -> list[str]:
    lines = []
    for name, value in defines.items():
        text = "" if value is None else str(int(value) if isinstance(value, bool) else value)
        if not _MACRO.fullmatch(name) or "\n" in text:
            message = _("defines: {name!r} = {value!r} cannot be a macro")
            raise ValueError(message.format(name=name, value=value))
        lines.append(f"#define {name} {text}")
    return lines


def _format_include(path: Path | str) -> str:
    return f"#include <{path}>\n" if '"' in str(path) else f'#include "{path}"\n'
