"""Reading a notebook's code, and finding the exercises that it checks without running it."""

import ast
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import nbformat
from IPython.core.inputtransformer2 import TransformerManager

from npu_lab.grading.paths import rewrite_paths
from npu_lab.text.encoding import EncodingError, decode_text
from npu_lab.text.i18n import _

# Some browsers add a suffix of their own to a notebook that they download.
NOTEBOOK_SUFFIX = re.compile(r"\.ipynb(\.json|\.txt)?$", re.IGNORECASE)
_DYNAMIC_NAMES = {"exec", "eval", "runpy", "importlib", "import_ipynb", "nbimporter"}
_DYNAMIC_MAGICS = {"run", "load", "rerun"}


class NotebookError(Exception):
    """The file is not a notebook. The message is the note for the sheet."""


@dataclass(frozen=True, eq=False)
class Cell:
    number: int  # from 1, among all the cells; 0 for the check of a project
    code: str
    may_raise: bool = False


@dataclass
class Checks:
    """The first arguments of the `lab.check` calls in some code."""

    names: set[str] = field(default_factory=set)  # string literals
    expressions: set[str] = field(default_factory=set)  # other arguments, as source code
    is_complete: bool = True  # No other check can run, unless it is in an imported module.


def is_notebook(path: Path) -> bool:
    return bool(NOTEBOOK_SUFFIX.search(path.name)) and path.is_file()


def read_cells(path: Path) -> list[Cell]:
    """Return the code cells of the notebook at `path`. Raises NotebookError."""
    try:
        notebook = nbformat.convert(nbformat.reader.reads(decode_text(path.read_bytes())), 4)
        cells = []
        for number, cell in enumerate(notebook.cells, 1):
            tags = cell.get("metadata", {}).get("tags") or []
            if cell.cell_type == "code" and cell.source.strip() and "skip-execution" not in tags:
                code = rewrite_paths(cell.source.replace("\r\n", "\n"), path.parent)
                cells.append(Cell(number, code, may_raise="raises-exception" in tags))
    except EncodingError as error:
        raise NotebookError(f"{_('corrupt, or not a notebook')} ({error})") from error
    except Exception as error:  # nbformat has no one error for a file that is not a notebook.
        raise NotebookError(_("corrupt, or not a notebook")) from error
    return cells


def find_checks(sources: Iterable[str]) -> Checks:
    """Return the checks in `sources`, each of which is a cell or a module."""
    checks = Checks()
    for source in sources:
        try:
            tree = ast.parse(TransformerManager().transform_cell(source))
        except Exception:  # IPython has no one error for a cell that it cannot transform.
            checks.is_complete &= ".check" not in source
            continue
        _add_checks(tree, checks)
    return checks


def _add_checks(tree: ast.AST, checks: Checks) -> None:
    called: set[ast.AST] = set()
    for node in ast.walk(tree):  # A call comes before its function.
        match node:
            case ast.Call(ast.Attribute(attr="check") | ast.Name("check") as function):
                called.add(function)
                named = [keyword.value for keyword in node.keywords if keyword.arg == "name"]
                match [*node.args, *named]:
                    case [ast.Constant(str(name)), *_]:
                        checks.names.add(name)
                    case [argument, *_] if isinstance(function, ast.Attribute):
                        checks.expressions.add(ast.unparse(argument))
                        checks.is_complete = False
                    case _:
                        checks.is_complete = False
            case ast.Call(ast.Attribute(attr="run_cell_magic" | "run_line_magic"), [magic, *rest]):
                texts = [str(each.value) for each in rest if isinstance(each, ast.Constant)]
                inner = find_checks(text for text in texts if "check" in text)
                checks.names |= inner.names
                checks.expressions |= inner.expressions
                is_dynamic = getattr(magic, "value", "") in _DYNAMIC_MAGICS
                checks.is_complete &= inner.is_complete and not is_dynamic
            case ast.Attribute(attr="check") | ast.Name("check") | ast.Constant("check"):
                checks.is_complete &= node in called
            case ast.alias("check", str()):
                checks.is_complete = False
            case ast.Name(name) | ast.alias(name) | ast.ImportFrom(name) if name in _DYNAMIC_NAMES:
                checks.is_complete = False
