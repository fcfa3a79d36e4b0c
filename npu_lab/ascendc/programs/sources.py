"""Selects and builds a program's sources. CMakeLists.txt is not read: sibling files are scanned."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from npu_lab.ascendc.host.process import build_host
from npu_lab.ascendc.programs.aclnn import Aclnn
from npu_lab.ascendc.toolchain.build import Build, Defines
from npu_lab.ascendc.toolchain.diagnostics import CompileError, Diagnostic
from npu_lab.ascendc.toolchain.preprocessor import CompilerInput, Preprocessed, preprocess_input
from npu_lab.ascendc.toolchain.sources import Source, Sources, read_source
from npu_lab.ascendc.translation_unit import rewrite_qualifiers
from npu_lab.text.i18n import _

SUFFIXES = (".asc", ".cpp", ".cc", ".cxx")
_HEADER_DIRECTORIES = ("inc", "include")
_LAUNCH = re.compile(r"(?<!operator)<<<(.*?)>>>(?=[\s\\]*\()", re.DOTALL)
_LAUNCH_HEADER = re.compile(r'#\s*include\s*["<]aclrtlaunch_(\w+)\.h')
_MISSING_ACLNN_HEADER = re.compile(r"'((?:aclnnop/)?aclnn_\w+\.h)' file not found")
_ACLNN_CALL = re.compile(r"\baclnn[A-Z]\w*\s*\(")
# The signature of a function definition.
_DEFINITION = re.compile(
    r"(?:(\w+)::)?~?(\w+)\s*\((?:[^(){};]|\([^(){};]*\))*\)[^(){};]*(?::[^{};]*)?\{"
)
_ALSO_DECLARED = re.compile(r"(?:\b(?:class|struct)\s+|aclrtlaunch_|\bextern\b[^;(){}]*\s)(\w+)")
_LAUNCHED_BY_NAME = re.compile(r'npu_lab::Launcher\{"(\w+)"\}')  # ACLRT_LAUNCH_KERNEL, expanded
_NOT_NAMES = {"if", "for", "while", "switch", "catch", "constexpr", "__attribute__", "__mix__"}


def get_root_directory(path: Path) -> Path:
    """Return the program's root: its directory, or the parent of a src/ with inc/ or include/."""
    directory = path.parent
    is_nested = any((directory.parent / name).is_dir() for name in _HEADER_DIRECTORIES)
    return directory.parent if directory.name == "src" and is_nested else directory


def build_program(
    path: Path, defines: Defines, include_dirs: Sequence[Path], aclnn: Aclnn | None
) -> Build:
    """Build the program whose main() is in `path`. `aclnn` is the operator that it may call.

    Raises CompileError, or ValueError for a file without a main().
    """
    main, root_directory = read_source(path), get_root_directory(path)
    directories = [
        *include_dirs,
        path.parent,
        *(root_directory / name for name in _HEADER_DIRECTORIES),
    ]
    prelude = '#include "npu_lab/launch.h"\n'
    prelude += '#include "ascendc/basics.h"' * (path.suffix == ".asc")

    @cache
    def preprocess_file(source: Source) -> Preprocessed:
        headers = _generate_headers([source], directories, aclnn)
        return preprocess_input(
            CompilerInput(
                [source],
                defines=defines,
                include_dirs=directories,
                cells=headers,
                before=prelude,
                for_host=True,
            )
        )

    sources = _select_sources(main, preprocess_file)
    try:
        program_build = build_host(
            sources,
            defines=defines,
            include_dirs=directories,
            generated=_generate_headers(sources, directories, aclnn),
            before=prelude,
            rewrite=_rewrite_launches,
        )
        if any(mark.location.function == "main" for mark in program_build.binary.marks):
            return program_build
    except CompileError as error:
        if re.search(r"\bmain\s*\(", preprocess_file(main).code):
            for diagnostic in error.errors:
                diagnostic.hint = _get_hint(diagnostic, sources, aclnn) or diagnostic.hint
            raise
    text = _("{file} has no main(). To launch its kernels from Python, use lab.load_ascendc.")
    raise ValueError(text.format(file=path.name))


def _generate_headers(
    sources: list[Source], directories: list[Path], aclnn: Aclnn | None
) -> dict[str, Source]:
    """Return the headers that the vendor's build would generate, including unused ones."""
    text = "\n".join(source.text for source in Sources(sources, directories).files)
    headers = {
        f"aclrtlaunch_{name}.h": f'#include "acl/acl.h"\n'
        f"#define aclrtlaunch_{name} ACLRT_LAUNCH_KERNEL({name})"
        for name in _LAUNCH_HEADER.findall(text)
    }
    headers |= aclnn.headers if aclnn else {}
    return {name: Source(f"<{name}>", content) for name, content in headers.items()}


def _get_hint(diagnostic: Diagnostic, sources: list[Source], aclnn: Aclnn | None) -> str:
    """Explain an error about the aclnn interface, or about the choice of `sources`."""
    line = diagnostic.source.get_line(diagnostic.line) if diagnostic.source else ""
    header = _MISSING_ACLNN_HEADER.search(diagnostic.message)
    is_undefined = diagnostic.message == _(
        "the function that is called here is declared, but never defined"
    )
    is_about_call = _ACLNN_CALL.search(line) and (
        is_undefined or re.search(r"'aclnn[A-Z]|to function call", diagnostic.message)
    )
    if aclnn and (header or is_about_call):
        return aclnn.describe_interface()
    if header:
        return _(
            "An aclnn header is generated from an operator project, and CANN's own operators are "
            "not emulated. Name the project that defines this operator with `--project DIR`."
        )
    if "duplicate symbol" in diagnostic.message and sources[1:]:
        text = _("These files were linked: {files}. Keep one definition, and move the other away.")
        return text.format(files=", ".join(source.title for source in sources))
    return ""


def _select_sources(
    main: Source, preprocess_file: Callable[[Source], Preprocessed]
) -> list[Source]:
    """Return `main`, and every file beside it that defines what the others only declare.

    If two files define the same function, both are selected, and the linker reports it.
    """
    candidates = []
    for path in sorted(main.directory.iterdir()):
        with suppress(OSError, ValueError):  # An unreadable file is not a candidate.
            if path.suffix in SUFFIXES and path.resolve() != Path(main.file):
                candidates.append(read_source(path))
    selected = [main]
    while candidates:
        code = "\n".join(preprocess_file(source).code for source in selected)
        undefined = _list_declared_names(code) - _list_defined_names(code)
        included = [
            dependency for source in selected for dependency in preprocess_file(source).sources
        ]
        candidates = [source for source in candidates if source not in included]
        additions = []
        for source in candidates:
            # Preprocessing is slow, so it is only for files that mention one of the names.
            if undefined.intersection(re.findall(r"\w+", source.code)):
                defined = _list_defined_names(preprocess_file(source).code)
                additions += [source] if defined & undefined and "main" not in defined else []
        if not additions:
            break
        nested = [
            dependency for source in additions for dependency in preprocess_file(source).sources[1:]
        ]
        selected += [source for source in additions if source not in nested]
        candidates = [source for source in candidates if source not in additions]
    return selected


def _list_defined_names(code: str) -> set[str]:
    """List the functions with a body, and the classes with a method defined outside the class."""
    return {owner or name for owner, name in _DEFINITION.findall(_strip_bodies(code))} - _NOT_NAMES


def _list_declared_names(code: str) -> set[str]:
    """List the declared functions and classes, and the kernels that are launched by name."""
    names = re.findall(r"(\w+)\s*\(", _strip_bodies(code)) + _LAUNCHED_BY_NAME.findall(code)
    return {*names, *_ALSO_DECLARED.findall(Source("", code).code)} - _NOT_NAMES


def _strip_bodies(code: str) -> str:
    """Remove the literals of preprocessed `code`, and the bodies of its functions and classes."""
    code = re.sub(r"\b(?:namespace|extern)\b[\w\s:]*\{", "", Source("", code).code)
    outer, depth = [], 0
    for token in re.split(r"([{}])", code):
        outer += [token] * (depth == 0)
        depth = max(depth + (token == "{") - (token == "}"), 0)
    return "".join(outer)


def _rewrite_launches(text: str) -> str:
    """Rewrite each `kernel<<<config>>>(...)` as `npu_lab::Configure(config), kernel(...)`."""
    text = rewrite_qualifiers(text)
    code = Source("", text).code
    for launch in reversed(list(_LAUNCH.finditer(code))):
        start = _find_name_start(code, launch.start())
        settings = f"npu_lab::Configure({text[launch.start(1) : launch.end(1)]}), "
        text = text[:start] + settings + text[start : launch.start()] + text[launch.end() :]
    return text


def _find_name_start(code: str, end: int) -> int:
    """Return the start offset of the qualified or templated name that ends at `end`."""
    offset, depth = len(code[:end].rstrip(" \t\n\\")), 0
    while offset and (depth or code[offset - 1] == ">"):
        offset -= 1
        depth += (code[offset] == ">") - (code[offset] == "<")
    offset = len(code[:offset].rstrip())
    while offset and (code[offset - 1].isalnum() or code[offset - 1] in "_:#"):
        offset -= 1
    return offset
