"""Importing a project's Python files without caching, and locating errors in them."""

import linecache
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module, invalidate_caches
from pathlib import Path
from types import ModuleType

from npu_lab.ascendc.toolchain.diagnostics import CompileError
from npu_lab.project.definition import ProjectError


class ProjectCodeError(ProjectError):
    """The project's own code raised an exception, or one of its files cannot be imported."""

    def _render_traceback_(self) -> list[str]:
        """Return the lines that IPython shows instead of a traceback through importlib."""
        return f"ProjectError: {self}".splitlines()


def locate_error(error: BaseException, directory: Path) -> ProjectCodeError:
    """Wrap `error` with the location of its innermost frame in `directory`."""
    lines = [(f.filename, f.lineno) for f in traceback.extract_tb(error.__traceback__)]
    text = f"{type(error).__name__}: {error}"
    if isinstance(error, SyntaxError):
        lines.append((error.filename or "", error.lineno))
        quoted = f"\n    {error.text.strip()}" if error.text else ""
        text = f"{type(error).__name__}: {error.msg}{quoted}"
    for file, line in reversed(lines):
        if directory in Path(file).parents and "site-packages" not in Path(file).parts:
            return ProjectCodeError(f"{Path(file).name}, line {line}: {text}", file, line)
    return ProjectCodeError(text)


def import_modules(directory: Path, *names: str) -> list[ModuleType]:
    with isolate_imports(directory):
        return [import_module(name) for name in names]


@contextmanager
def unload_modules(directory: Path) -> Iterator[None]:
    """On exit, unload the user's modules that the block imported from `directory` or below."""
    known_names = set(sys.modules)
    try:
        yield
    finally:
        new_names = sys.modules.keys() - known_names
        packages = {name for name in new_names if _is_imported_from(name, directory)}
        for name in new_names:
            if name.partition(".")[0] in packages:
                del sys.modules[name]


def _is_imported_from(name: str, directory: Path) -> bool:
    """Return whether the loaded module or package `name` lies directly in `directory`."""
    spec = getattr(sys.modules[name], "__spec__", None) if "." not in name else None
    paths = (spec.submodule_search_locations or [spec.origin or ""]) if spec else []
    return any(Path(path).parent == directory for path in paths)


@contextmanager
def isolate_imports(directory: Path) -> Iterator[None]:
    """Make `directory` importable, and restore `sys.path` and `sys.modules` on exit.

    Every project has a `kernel` and a `host`, so none of them may stay in `sys.modules`.
    """
    module_names = {path.stem for path in directory.glob("*.py")} | {
        "host",
        "kernel",
        "cases",
        "reference",
    }
    hidden = {name: sys.modules.pop(name) for name in module_names if name in sys.modules}
    # Cached bytecode would hide an edit made within the same second.
    wrote_bytecode, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    sys.path.insert(0, str(directory))
    invalidate_caches()
    linecache.checkcache()
    try:
        with unload_modules(directory):
            yield
    except CompileError:  # It already has a location, in the C++ that the file loads.
        raise
    except (Exception, SystemExit) as error:
        raise locate_error(error, directory) from error
    finally:
        sys.path.remove(str(directory))
        sys.dont_write_bytecode = wrote_bytecode
        for name in module_names:
            sys.modules.pop(name, None)
        sys.modules.update(hidden)


def list_test_modules(directory: Path) -> list[str]:
    """Return those of `reference` and `cases` that exist in `directory`. Both are optional."""
    return [name for name in ("reference", "cases") if (directory / f"{name}.py").is_file()]
