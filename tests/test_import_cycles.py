"""No module of the package imports itself through others, at the top or inside a function."""

import ast
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def find_imports(source, modules):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                submodule = f"{node.module}.{alias.name}"
                yield submodule if submodule in modules else node.module


def check_acyclic(sources):
    graph = {name: set(find_imports(source, sources)) for name, source in sources.items()}
    TopologicalSorter(graph).prepare()


def test_package_has_no_import_cycle():
    sources = {}
    for path in ROOT.glob("npu_lab/**/*.py"):
        name = ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
        sources[name] = path.read_text(encoding="utf-8")
    assert "npu_lab.runtime.run" in sources
    check_acyclic(sources)


def test_lazy_import_counts_as_a_cycle():
    with pytest.raises(CycleError):
        check_acyclic({"p.a": "from p import b", "p.b": "def load():\n    from p.a import value"})
