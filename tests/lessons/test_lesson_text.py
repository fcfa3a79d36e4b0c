"""The lessons' text has one definition of each helper, and collapsed answers."""

import ast
import inspect
import re

import nbformat
import pytest
from running_lesson import LESSONS, read_code_cells

from npu_lab import helpers

BUILT_IN = {
    "03": {"copy_in", "copy_out"},
    "05": {"in_gm", "load", "store"},
    "08": {"sum_of", "scale_for"},
    "10": {"double_buffered", "load_rows", "store_rows"},
    "17": {"buffer"},
}
BEFORE_QUEUES = "02"  # its `load` and `store` are the bare copies, which lesson 05 completes
FOLDED = re.compile(r"<details><summary><b>[^<]+</b></summary>\n\n(.+?)\n\n</details>", re.DOTALL)
EDITIONS = [*LESSONS, *(path.parent / "zh" / path.name for path in LESSONS)]


def strip_annotations(function):
    """Return a function's code without its annotations and docstring."""
    for argument in function.args.args:
        argument.annotation = None
    function.returns, function.body = None, function.body[bool(ast.get_docstring(function)) :]
    return ast.unparse(function)


def find_functions(source):
    return [node for node in ast.parse(source).body if isinstance(node, ast.FunctionDef)]


@pytest.mark.parametrize(
    "path", [path for path in LESSONS if path.name[:2] != BEFORE_QUEUES], ids=lambda p: p.name[:2]
)
def test_helper_is_defined_once_and_matches_module(path):
    shipped = {f.name: strip_annotations(f) for f in find_functions(inspect.getsource(helpers))}
    assert shipped.keys() == set().union(*BUILT_IN.values())
    defines_one = re.compile(rf"^def ({'|'.join(shipped)})\(", re.MULTILINE)
    sources = [
        cell.source for cell in read_code_cells(path).values() if defines_one.search(cell.source)
    ]
    built = {f.name: strip_annotations(f) for source in sources for f in find_functions(source)}
    wanted = {name: shipped[name] for name in BUILT_IN.get(path.name[:2], ())}
    assert {name: code for name, code in built.items() if name in shipped} == wanted


@pytest.mark.parametrize("path", LESSONS, ids=lambda path: path.name[:2])
def test_no_cell_writes_a_source_file_except_through_save_file(path):
    for cell in read_code_cells(path).values():
        assert not re.search(r"%%writefile|\.write_(text|bytes)\(|\bopen\(", cell.source), cell.id


def read_markdown(path):
    cells = nbformat.read(path, as_version=4).cells
    return [cell.source for cell in cells if cell.cell_type == "markdown"]


@pytest.mark.parametrize("path", EDITIONS, ids=lambda path: f"{path.parent.name}/{path.name[:2]}")
def test_details_element_stays_in_one_cell_without_heading(path):
    """GitHub ignores a cell's metadata, and needs the blank lines to render Markdown in a fold."""
    for text in read_markdown(path):
        assert "details>" not in FOLDED.sub("", text), text
        assert not any(re.search(r"^##+ ", answer, re.MULTILINE) for answer in FOLDED.findall(text))


def test_bug_clinic_fixes_are_collapsed():
    text = "\n\n".join(read_markdown(next(path for path in LESSONS if path.name.startswith("11"))))
    assert text.count("**Repair:**") == 8 and "**Repair:**" not in FOLDED.sub("", text)


@pytest.mark.parametrize("edition", [".", "zh"])
def test_bug_clinic_saved_findings_are_collapsed(edition):
    """A finding names the repair, and saved outputs are in view before the learner runs a cell."""
    [path] = (LESSONS[0].parent / edition).glob("11_*.ipynb")
    cells = read_code_cells(path)
    for patient in ("first", "second", "third", "fourth", "fifth", "sixth"):
        [finding] = [one for one in cells[patient].outputs if re.search(r"\d \| ", str(one))]
        assert re.fullmatch("<details>.+</details>", finding.data["text/html"], re.DOTALL)
