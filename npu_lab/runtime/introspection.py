"""Distinguishes user code from library code, and finds the values that a function refers to.

Nothing here runs the code that it inspects.
"""

import contextlib
import dis
import os
import site
import sysconfig
from collections.abc import Iterator
from functools import cache, lru_cache
from pathlib import Path
from types import CodeType, FrameType, FunctionType, TracebackType

PACKAGE_DIRECTORY = Path(__file__).parents[1]
_LIBRARY_DIRECTORIES = (
    PACKAGE_DIRECTORY,
    sysconfig.get_path("stdlib"),
    sysconfig.get_path("purelib"),
    site.getusersitepackages(),
    # On Windows this list also has the root of the environment, which may hold a learner's files.
    *(directory for directory in site.getsitepackages() if directory.endswith("-packages")),
)
_LIBRARY_PREFIXES = ("<frozen", *(f"{directory}{os.sep}" for directory in _LIBRARY_DIRECTORIES))

_PYASC_PACKAGES = ("npu_lab.asc", "npu_lab.isa", "npu_lab.machine")
_MACHINE_PACKAGES = ("npu_lab.isa", "npu_lab.machine", "npu_lab.sanitizer")
_EMULATOR_PACKAGES = (
    *("npu_lab.asc", "npu_lab.ascendc", "npu_lab.runtime", *_MACHINE_PACKAGES),
    *("contextlib", "importlib", "importlib._bootstrap"),  # between the learner and the emulator
)


def is_library_code(file: str) -> bool:
    """Return whether `file` belongs to npu-lab, to Python or to an installed package."""
    return file.startswith(_LIBRARY_PREFIXES)


@cache  # called for several frames of every instruction
def _get_package(module: str | None) -> str:
    return ".".join(str(module).split(".")[:2])


def is_pyasc_module(module: str | None) -> bool:
    """Return whether `module` defines part of `asc`, whose enums and dtypes are the machine's."""
    return _get_package(module) in _PYASC_PACKAGES


def is_emulator_frame(frame: FrameType) -> bool:
    """Return whether `frame` runs the emulator itself, which excludes the shipped kernels."""
    return _get_package(frame.f_globals.get("__name__")) in _EMULATOR_PACKAGES


def remove_emulator_frames(traceback: TracebackType | None) -> TracebackType | None:
    """Return `traceback` with only the kernel's and the host's frames.

    A front end raises to report a user error. An exception from the machine model is a bug, so it
    keeps all its frames.
    """
    entries = []
    while traceback:
        entries.append(traceback)
        traceback = traceback.tb_next
    last = entries[-1].tb_frame
    is_unknown_dtype = last.f_code.co_qualname == "DataType.__new__"  # which learners call
    if _get_package(last.f_globals.get("__name__")) in _MACHINE_PACKAGES and not is_unknown_dtype:
        return entries[0]
    kept = None
    for entry in reversed(entries):
        if not is_emulator_frame(entry.tb_frame):
            kept = TracebackType(kept, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return kept


def walk_code(code: CodeType) -> Iterator[CodeType]:
    """Yield `code`, and the code of each function, class and comprehension nested in it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from walk_code(constant)


@lru_cache(maxsize=1024)
def get_global_names(code: CodeType) -> tuple[str, ...]:
    """Return the globals and builtins that `code` loads. `co_names` would include attributes."""
    instructions = (
        instruction for nested in walk_code(code) for instruction in dis.get_instructions(nested)
    )
    loads = (
        instruction
        for instruction in instructions
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_NAME")
    )
    return tuple(dict.fromkeys(load.argval for load in loads))


def get_referenced_values(function: FunctionType) -> dict[str, object]:
    """Return the globals and enclosing variables that `function` uses, by name, if they are set."""
    scope = function.__globals__
    values = {name: scope[name] for name in get_global_names(function.__code__) if name in scope}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
        with contextlib.suppress(ValueError):  # not assigned yet
            values[name] = cell.cell_contents
    return values
