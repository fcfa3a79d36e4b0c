"""`%%ascendc`: a notebook's C++ cells, and the Python names that are bound to their kernels.

A name never refers to older code than its cells hold. Otherwise a launch, an explorer or a check
would show the results of a kernel that the learner has already changed.
"""

import argparse
import copy
import hashlib
import shlex
from collections.abc import Mapping, MutableMapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NoReturn

from IPython.core.error import UsageError

from npu_lab.ascendc.loader import Kernels
from npu_lab.ascendc.toolchain import clang
from npu_lab.ascendc.toolchain.build import parse_defines
from npu_lab.ascendc.toolchain.diagnostics import CompileError
from npu_lab.ascendc.toolchain.sources import Source
from npu_lab.ascendc.translation_unit import TranslationUnit
from npu_lab.text.i18n import _

NAMESPACE_KEY = "_ascendc_cells"  # The key of `Cells` in a notebook's namespace.
_BUILD_ERRORS = (CompileError, ValueError, OSError)  # The last two are about an included file.


@dataclass(eq=False, repr=False)
class UnavailableKernel:
    """A kernel that its cell no longer provides. Launching it raises `error`."""

    name: str
    error: Exception

    def __repr__(self) -> str:
        return f"<kernel {self.name}, which is unavailable: {type(self.error).__name__}>"

    def __getitem__(self, _cores: object) -> "UnavailableKernel":
        return self

    def __call__(self, *_args: object, **_kwargs: object) -> NoReturn:
        raise copy.copy(self.error)


@dataclass(eq=False)
class Cell:
    """The latest run of one cell."""

    unit: TranslationUnit
    header_name: str | None
    cell_id: str | None  # as the notebook's front end sent it
    kernels: dict[str, object] = field(default_factory=dict)  # what it put in the namespace


@dataclass(eq=False)
class Cells:
    namespace: MutableMapping[str, object]
    cells: list[Cell] = field(default_factory=list)

    @classmethod
    def get_for_namespace(cls, namespace: MutableMapping[str, object]) -> "Cells":
        cells = namespace.setdefault(NAMESPACE_KEY, cls(namespace))
        assert isinstance(cells, cls)
        return cells

    def run_cell(self, cell: Cell) -> Kernels:
        """Compile `cell`, and recompile the cells that include it. Raises CompileError.

        It replaces any earlier cell with the same `cell_id` or `header_name`.
        """
        for old in list(self.cells):
            is_same_cell = cell.cell_id and old.cell_id == cell.cell_id
            if is_same_cell or (cell.header_name and old.header_name == cell.header_name):
                cell.kernels |= self._get_bound_kernels(old)
                self.cells.remove(old)
        self.cells = [old for old in self.cells if old.header_name or self._get_bound_kernels(old)]
        self.cells.append(cell)
        headers = {
            other.header_name: other.unit.source for other in self.cells if other.header_name
        }
        cell.unit = replace(cell.unit, cells=headers)
        try:
            return self._compile_cell(cell)
        finally:
            for other in self.cells[:-1]:
                self._refresh_cell(other, headers)

    def _refresh_cell(self, cell: Cell, headers: Mapping[str, Source]) -> None:
        """Recompile `cell` if its kernels are in use and a header that it includes has changed."""
        if cell.unit.cells == headers or not self._get_bound_kernels(cell):
            return
        old, cell.unit = cell.unit, replace(cell.unit, cells=headers)
        with suppress(*_BUILD_ERRORS):  # It is raised when one of the kernels is launched.
            if cell.unit.may_differ_from(old):
                self._compile_cell(cell)

    def _compile_cell(self, cell: Cell) -> Kernels:
        old_names = list(self._get_bound_kernels(cell))
        try:
            kernels = Kernels(cell.unit)
        except _BUILD_ERRORS as error:
            names = [*old_names, *cell.unit.kernel_names]
            self._bind_kernels(cell, {name: UnavailableKernel(name, error) for name in names})
            raise
        text = _("`{name}` is no longer defined. Its cell now defines: {names}")
        new_names = ", ".join(kernels) or "-"
        removed = {
            name: UnavailableKernel(name, NameError(text.format(name=name, names=new_names)))
            for name in old_names
        }
        self._bind_kernels(cell, {**removed, **{name: kernels[name] for name in kernels}})
        return kernels

    def _bind_kernels(self, cell: Cell, kernels: Mapping[str, object]) -> None:
        cell.kernels = dict(kernels)
        self.namespace.update(kernels)

    def _get_bound_kernels(self, cell: Cell) -> dict[str, object]:
        """Return the kernels of `cell` whose names have not been rebound since."""
        return {
            name: kernel
            for name, kernel in cell.kernels.items()
            if self.namespace.get(name) is kernel
        }


def create_cell_source(body: str, header_name: str | None, first_line: int) -> Source:
    """Wrap the `body` of a cell, which starts on line `first_line` of the cell."""
    text = "\n" * (first_line - 1) + body
    digest = hashlib.sha256(text.encode()).hexdigest()[:12]
    # Messages show the last component of a path, which for a named cell is its name.
    file = f"<ascendc-{digest}>/{header_name}" if header_name else f"<ipython-ascendc-{digest}>"
    return Source(file, text)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. %%ascendc [NAME.h] [-D MACRO=VALUE]... [-I FOLDER]...")


def run_cell(
    line: str,
    cell: str,
    namespace: MutableMapping[str, object],
    raw_cell: str = "",
    cell_id: str | None = None,
) -> None:
    """Compile the body `cell`, and bind each of its kernels in `namespace`.

    `line` holds the magic's options. `raw_cell` and `cell_id` describe the notebook cell that is
    running: IPython strips its leading blank lines before it calls a magic.
    """
    clang.require_toolchain()
    parser = _Parser(add_help=False)
    parser.add_argument("header", nargs="?")
    parser.add_argument("-D", action="append", default=[])
    parser.add_argument("-I", action="append", default=[])
    options = parser.parse_args(shlex.split(line.replace("\\", "/")))
    leading, magic, _rest = raw_cell.partition("%%ascendc")
    if not magic or leading.strip():  # Python code has called the magic.
        leading, cell_id = "", None
    source = create_cell_source(cell, options.header, first_line=leading.count("\n") + 2)
    include_dirs = [Path(directory).expanduser().resolve() for directory in options.I]
    unit = TranslationUnit(source, parse_defines(options.D), include_dirs)
    kernels = Cells.get_for_namespace(namespace).run_cell(Cell(unit, options.header, cell_id))
    if not (len(kernels) or options.header):
        print(
            _(
                "This cell has no __global__ function, and other cells cannot see it. To share it, "
                'start it with `%%ascendc name.h`, and write #include "name.h" in the others.'
            )
        )
