"""Detection of an unattempted exercise, from the `...` placeholders in its stub.

Python accepts a bare `...`, and learners often type their answer beneath it. So a placeholder
counts as unfilled only if the stub's code is unmodified, or if it replaces a required value.

In C++ the placeholder is the comment `// ...`, which is unfilled while the code is unmodified. A
project whose files are all empty is also unattempted.

An instructor's stub has no checksum. Its placeholder counts as unfilled if the kernels run and
compute nothing.
"""

import ast
import inspect
import re
import textwrap
import zlib
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from npu_lab.ascendc.toolchain.sources import read_source
from npu_lab.checking.host_call import Host
from npu_lab.checking.learner_code import find_cpp_sources, find_learner_functions
from npu_lab.course.exercise import Exercise, list_project_files
from npu_lab.text.i18n import _

# The comment beside the `...` of a kernel that is to be repaired or tuned, in each edition.
STUB_COMMENTS = ("delete this line", "删掉这一行")
CPP_PLACEHOLDER = re.compile(r"(?://|/\*)\s*\.\.\.")
_DEFINITION = re.compile(r"\b(?:__aicore__|__global__)\b[^;{}()]*?\b(?!__)(\w+)\s*\(")


@dataclass(frozen=True)
class Placeholder:
    function: str
    is_unfilled: bool  # if not, the code was written and the `...` was not deleted
    may_be_unfilled: bool = False  # in an instructor's stub, where only a run can decide


def find_placeholder(
    exercise: Exercise, host: Host, stub_names: Collection[str]
) -> Placeholder | None:
    """Return a `...` in `host` or in a function that it references, preferring an unfilled one.

    `stub_names` come from `get_stub_names`, which reads a file that a graded submission cannot.
    """
    sources = _parse_functions(host)
    is_unknown = not exercise.is_in_course
    checksums = ("", _compute_checksum(host, stub_names))
    is_unmodified = not is_unknown and exercise.stub_checksum in checksums
    placeholders = []
    for source, function in sources.items():
        has_mark = any(f"# {mark}" in source for mark in STUB_COMMENTS)
        is_marked = has_mark and function.name not in stub_names
        if _is_value_missing(function):
            placeholders.append(Placeholder(function.name, is_unfilled=True))
        elif any(_is_ellipsis(node.value) for node in _list_statements(function)):
            placeholders.append(Placeholder(function.name, is_unmodified or is_marked, is_unknown))
    # A leftover C++ comment is harmless, so it gets no reminder.
    if is_unmodified or is_unknown:
        placeholders += [
            Placeholder(function, is_unmodified, is_unknown)
            for function in _find_cpp_placeholders(host)
        ]
    return max(placeholders, key=lambda placeholder: placeholder.is_unfilled, default=None)


def _find_cpp_placeholders(host: Host) -> Iterator[str]:
    """Yield the name of the first function with a placeholder in each C++ source of `host`."""
    for source in find_cpp_sources(host):
        if mark := CPP_PLACEHOLDER.search(source.text):
            functions = _DEFINITION.findall(source.code[: mark.start()])
            yield functions[-1] if functions else source.title


def compute_stub_checksum(exercise: Exercise, host: Host) -> str:
    """Return the checksum of the stub's functions and C++, ignoring comments and layout."""
    return _compute_checksum(host, get_stub_names(exercise))


def _compute_checksum(host: Host, names: Collection[str]) -> str:
    code = sorted(
        ast.unparse(node) for node in _parse_functions(host).values() if node.name in names
    )
    code += sorted("".join(source.code.split()) for source in find_cpp_sources(host))
    return f"{zlib.crc32(''.join(code).encode()):08x}"


def get_stub_names(exercise: Exercise) -> set[str]:
    has_stub = exercise.stub_checksum and exercise.has_bundled_solution
    body = ast.parse(exercise.filled_stub).body if has_stub else []
    return {node.name for node in body if isinstance(node, ast.FunctionDef)}


def _parse_functions(host: Host) -> dict[str, ast.FunctionDef]:
    definitions = {}
    for function in find_learner_functions(host):
        try:
            source = textwrap.dedent(inspect.getsource(function))
            node = ast.parse(source).body[0]
        except (OSError, SyntaxError):  # typed at a prompt, or a lambda in a longer statement
            continue
        if isinstance(node, ast.FunctionDef):
            definitions[source] = node
    return definitions


def _is_ellipsis(node: ast.AST | None) -> bool:
    if isinstance(node, ast.Tuple):
        return any(map(_is_ellipsis, node.elts))
    return isinstance(node, ast.Constant) and node.value is Ellipsis


def _list_statements(function: ast.FunctionDef) -> list[ast.Expr | ast.Assign | ast.Return]:
    return [n for n in ast.walk(function) if isinstance(n, ast.Expr | ast.Assign | ast.Return)]


def _is_value_missing(function: ast.FunctionDef) -> bool:
    """Return whether `...` is the entire body, an argument, or a variable's only value."""
    if all(isinstance(node, ast.Expr) and _is_ellipsis(node.value) for node in function.body):
        return True
    assigned = _list_assigned_names(function)
    for node in ast.walk(function):
        if isinstance(node, ast.Call):
            if any(map(_is_ellipsis, [*node.args, *(keyword.value for keyword in node.keywords)])):
                return True
        elif isinstance(node, ast.Assign) and _is_ellipsis(node.value):
            if all(assigned.count(name) == 1 for name in _list_assigned_names(node)):
                return True
    return False


def _list_assigned_names(tree: ast.AST) -> list[str]:
    names = (node for node in ast.walk(tree) if isinstance(node, ast.Name))
    return [name.id for name in names if isinstance(name.ctx, ast.Store)]


def list_empty_files(directory: Path) -> list[Path]:
    return [path for path in list_project_files(directory) if not path.read_bytes().strip()]


def describe_empty_files(directory: Path) -> list[str]:
    """Return a verdict's message about empty sources, often unsaved in an editor, if any."""
    names = ", ".join(
        path.relative_to(directory).as_posix() for path in list_empty_files(directory)
    )
    text = _("Nothing is written in {files} yet. If your editor shows code there, save it.")
    return [text.format(files=names)] if names else []


def compute_project_checksum(directory: Path) -> str:
    """Return the checksum of the sources that have a `// ...`, ignoring comments and layout."""
    sources = map(read_source, list_project_files(directory))
    code = "".join(source.code for source in sources if CPP_PLACEHOLDER.search(source.text))
    return f"{zlib.crc32(''.join(code.split()).encode()):08x}"


def describe_unattempted_project(exercise: Exercise, directory: Path) -> list[str]:
    """Return why the project in `directory` is "not attempted", or [] if it is attempted."""
    files = list_project_files(directory)
    if files and list_empty_files(directory) == files:
        return describe_empty_files(directory)
    if exercise.stub_checksum and exercise.stub_checksum == compute_project_checksum(directory):
        return [_("Replace the `// ...` with your code, and run its cell.")]
    return []
