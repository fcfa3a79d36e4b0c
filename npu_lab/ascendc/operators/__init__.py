"""Operator projects in msopgen's layout: op_host/ plans a launch, and op_kernel/ is launched.

definition.py  the OpDef's declarations, as plain data
host.py        runs InferShape, InferDataType and TilingFunc
instances.py   builds the kernel for given dtypes and a tiling key
tiling_abi.py  checks that the host and the kernel use the same struct layout
arguments.py   checks a call's arguments against the definition
unwritten_output.py  filters warnings for arrays that a kernel need not fill
operator.py    the callable `Operator`
"""

from pathlib import Path
from typing import TYPE_CHECKING

from npu_lab.ascendc.operators.definition import Attribute, Definition, Port
from npu_lab.ascendc.toolchain import clang
from npu_lab.text.i18n import _

if TYPE_CHECKING:
    from npu_lab.ascendc.operators.operator import Operator

__all__ = ["Attribute", "Definition", "Operator", "Port", "is_project", "load_operator"]


def is_project(directory: str | Path) -> bool:
    return all(Path(directory, name).expanduser().is_dir() for name in ("op_host", "op_kernel"))


def load_operator(directory: str | Path, name: str | None = None) -> "Operator":
    """Build a project's host side. `name` chooses among several OpDefs. Raises CompileError."""
    if not is_project(directory):
        text = _(
            "{folder} is not an operator project: it needs the directories op_host and op_kernel"
        )
        raise ValueError(text.format(folder=directory))
    clang.require_toolchain()
    return __getattr__("Operator")(Path(directory).expanduser().resolve(), name)


def __getattr__(name: str) -> "type[Operator]":
    """Import `Operator` lazily, because it needs the `cpp` extra."""
    if name != "Operator":
        raise AttributeError(name)
    from npu_lab.ascendc.operators.operator import Operator

    return Operator
