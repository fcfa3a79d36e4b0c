"""Translates kernels with the real pyasc. It runs as a script, in pyasc's own interpreter.

That interpreter has pyasc and NumPy, but not npu_lab. `serialization.py` pickles each launch in
terms of the `make_*` functions below, which rebuild the learner's code on top of the real `asc`.
Only pyasc's front end, passes and emitter run, so neither CANN nor a device is needed.
"""

import ast
import io
import json
import linecache
import os
import pickle
import pkgutil
import sys
import tempfile
import traceback
from collections.abc import Iterator
from pathlib import Path
from types import CellType, CodeType, FunctionType
from typing import Any

SOURCES: dict[str, list[str]] = {}  # the learner's files, by name
# pyasc crashes when the half-built code of a rejected kernel is freed, so it never is.
RETAINED_ERRORS: list[Exception] = []


def make_function(file: str, source: str, name: str, line: int) -> FunctionType:
    """Return the function `name` with empty globals. `source` is compiled but not executed."""
    SOURCES[file] = source.splitlines(keepends=True)
    linecache.cache[file] = (len(source), None, SOURCES[file], file)
    module = compile(source, file, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    for code in _walk_code_objects(module):
        if (code.co_name, code.co_firstlineno) == (name, line):
            cells = tuple(CellType() for _name in code.co_freevars)
            return FunctionType(code, {"__name__": "kernels"}, name, None, cells)
    raise LookupError(f"{name} is no longer at line {line} of {file}; load the file again")


def restore_function_state(function: FunctionType, state: tuple[Any, ...]) -> None:
    names, captured, attributes = state
    function.__globals__.update(names)
    for cell, value in zip(function.__closure__ or (), captured):
        cell.cell_contents = value
    set_attributes(function, attributes)


def set_attributes(target: Any, attributes: dict[str, Any]) -> None:
    for name, value in attributes.items():
        setattr(target, name, value)


def make_kernel(function: FunctionType) -> Any:
    kernel = resolve_name("asc", "jit")(function)
    # pyasc counts lines from the `def`. Make it count from the top of the file.
    lines = SOURCES[function.__code__.co_filename]
    first = function.__code__.co_firstlineno - 1
    line_offset = next(n for n in range(first, len(lines)) if lines[n].split()[:1] == ["def"])
    ast.increment_lineno(kernel.node, line_offset)
    kernel.src, kernel.location.line_offset = [line.rstrip() for line in lines], 0
    return kernel


def make_instance(cls: Any, attributes: dict[str, Any]) -> Any:
    instance = object.__new__(cls)
    for name, value in attributes.items():
        object.__setattr__(instance, name, value)
    return instance


def call_function(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return function(*args, **kwargs)


def resolve_name(module: str, name: str = "") -> Any:
    resolved = pkgutil.resolve_name(module)  # asc.adv is only an attribute, and cannot be imported
    return getattr(resolved, name) if name else resolved


def _walk_code_objects(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _walk_code_objects(constant)


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        is_worker_module = module == "npu_lab.project.export.pyasc_worker"
        return globals()[name] if is_worker_module else super().find_class(module, name)


def _translate_job(job: bytes) -> str:
    function, arguments, options = _Unpickler(io.BytesIO(job)).load()
    kernel = make_kernel(function)
    codegen = kernel.extract_kwargs(resolve_name("asc", "CodegenOptions"), options)
    codegen.capture_exceptions = False
    # The constructor would look for the device compiler, which the first two steps do not need.
    compiler = object.__new__(resolve_name("asc.runtime.compiler", "Compiler"))
    compiler.options = kernel.extract_kwargs(resolve_name("asc", "CompileOptions"), options)
    runtime, constants = kernel.split_args(arguments, function.__annotations__)
    types = {name: kernel.get_arg_type(value) for name, value in runtime.items()}
    specialization = resolve_name("asc.codegen.specialization", "Specialization")(types, constants)
    module = kernel._run_codegen(specialization, codegen)
    if compiler.options.run_passes:
        compiler.run_passes(module)
    return compiler.run_translation(module)


def _serialize_failure(error: Exception, diagnostics: str) -> dict[str, Any]:
    """Return pyasc's error message and the user's source locations, outermost first."""
    locations: dict[int, tuple[str, int]] = {}
    for frame, line in traceback.walk_tb(error.__traceback__):
        visitor, node = (frame.f_locals.get(name, error) for name in ("self", "node"))
        if frame.f_code.co_filename in SOURCES:  # an undecorated helper, which pyasc runs
            locations[id(frame)] = frame.f_code.co_filename, line
        elif frame.f_code.co_name == "visit" and hasattr(node, "lineno"):
            locations[id(visitor)] = visitor.location.filename, node.lineno
    message = getattr(error, "error_message", None) or f"{type(error).__name__}: {error}"
    # The passes print their errors, as `file:line:column: error: text`, and then raise.
    for printed in diagnostics.splitlines():
        location, separator, text = printed.partition(": error: ")
        if separator:
            message = f"{error}: {text}"
        file, *numbers = location.partition(": note: ")[0].rsplit(":", 2)
        if file in SOURCES and len(numbers) == 2 and numbers[0].isdigit():
            locations[0] = file, int(numbers[0])
            break
    quoted = [
        (file, n, "".join(SOURCES[file][n - 1 : n]).strip()) for file, n in locations.values()
    ]
    return {"error": message, "places": quoted}


def main(jobs_file: str, results_file: str) -> None:
    resolve_name("asc.runtime.jit")  # a missing pyasc must not be reported as a kernel error
    with Path(results_file).open("a", encoding="utf-8") as results:
        for job in pickle.loads(Path(jobs_file).read_bytes()):
            with tempfile.TemporaryFile() as diagnostics:
                os.dup2(diagnostics.fileno(), 2)
                try:
                    result = {"source": _translate_job(job)}
                except Exception as error:
                    RETAINED_ERRORS.append(error)
                    diagnostics.seek(0)
                    result = _serialize_failure(error, diagnostics.read().decode(errors="replace"))
            print(json.dumps(result), file=results, flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
    os._exit(0)  # without freeing KEPT
