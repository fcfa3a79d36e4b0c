"""A lesson's cells, run in this process in any order, as a learner may run them."""

import ast
import contextlib
import hashlib
import io
import itertools
import linecache
import re
import symtable
from pathlib import Path

import nbformat
from matplotlib.figure import Figure

import npu_lab as lab
from npu_lab.ascendc.magic import run_cell
from npu_lab.ascendc.toolchain.sources import Source
from npu_lab.ascendc.translation_unit import TranslationUnit
from npu_lab.course.install import save_file

LESSONS = sorted((Path(__file__).parents[2] / "notebooks").glob("[0-9][0-9]_*.ipynb"))
COMPREHENSIONS = {"listcomp", "setcomp", "dictcomp", "genexpr"}
_numbers = itertools.count()


def read_code_cells(path):
    cells = nbformat.read(path, as_version=4).cells
    return {cell.id: cell for cell in cells if cell.cell_type == "code"}


def find_global_names(source):
    """Return the global names that a cell binds, and those that it may read from another cell."""
    if source.startswith("%%ascendc"):
        macros = dict(re.findall(r"-D (\w+)=(\w+)", source.partition("\n")[0]))
        return {
            macros.get(n, n) for n in TranslationUnit(Source("<cell>", source)).kernel_names
        }, set()
    if source.startswith("%%savefile"):
        return set(), set()
    table = symtable.symtable(source, "cell", "exec")
    bound = {s.get_name() for s in table.get_symbols() if s.is_assigned() or s.is_imported()}

    def find_reads(scope, is_later):
        """A function looks its globals up when it is called, after any other cell may have run."""
        names = {s.get_name() for s in scope.get_symbols() if s.is_referenced() and s.is_global()}
        names -= set() if is_later else bound
        for child in scope.get_children():
            names |= find_reads(child, is_later or child.get_name() not in COMPREHENSIONS)
        return names

    return bound, find_reads(table, is_later=False)


class RunningLesson:
    """`first` has each cell's output from the first run, `values` its last expression."""

    def __init__(self, path, directory):
        self.cells, self.directory = read_code_cells(path), directory
        self.namespace, self.values = {"__name__": "__main__"}, {}
        self.first = {cell_id: self.run_cell(cell_id) for cell_id in self.cells}

    def execute_source(self, source):
        """Run some code as a new cell. Returns what it printed, and its last expression."""
        if source.startswith("%%ascendc"):
            line, _, body = source.removeprefix("%%ascendc").partition("\n")
            with contextlib.chdir(self.directory):
                run_cell(line, body, self.namespace)
            return "", None
        if source.startswith("%%savefile"):
            line, _, body = source.partition("\n")
            with contextlib.chdir(self.directory):
                return save_file(line.split()[1], body), None
        file = f"<ipython-input-{next(_numbers)}-lesson>"
        linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
        tree, value = ast.parse(source), None
        last = tree.body.pop() if isinstance(tree.body[-1], ast.Expr) else None
        with contextlib.chdir(self.directory), contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(compile(tree, file, "exec"), self.namespace)
            if last:
                value = eval(compile(ast.Expression(last.value), file, "eval"), self.namespace)
        return printed.getvalue(), value

    def run_cell(self, cell_id):
        """Run one of the lesson's cells, and return all that the learner would see."""
        cell = self.cells[cell_id]
        try:
            printed, value = self.execute_source(cell.source)
        except (lab.KernelError, lab.CompileError) as error:
            if "raises-exception" not in cell.metadata.get("tags", []):
                raise
            return str(error)
        self.values[cell_id] = value
        png = value.to_png() if isinstance(value, Figure) else getattr(value, "png", b"")
        return f"{printed}{value!r}\npicture {hashlib.sha256(png).hexdigest()}"

    def run_edited_cell(self, cell_id, *changes):
        """Run a cell with some of its text replaced, and return what it printed."""
        source = self.cells[cell_id].source
        for old, new in changes:
            assert source.count(old) == 1, f"{old!r} should be in the cell {cell_id} once"
            source = source.replace(old, new)
        return self.execute_source(source)[0]

    def list_exercises(self):
        sources = "\n".join(cell.source for cell in self.cells.values())
        return re.findall(r'lab\.solution\("(.+)"\)', sources)
