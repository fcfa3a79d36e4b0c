"""The export of a pyasc project: its files for real pyasc, a test script, and its Ascend C."""

import ast
import inspect
import json
import re
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from npu_lab.machine import tolerance
from npu_lab.machine.findings import KernelError
from npu_lab.project import pyasc, reference
from npu_lab.project.backend_protocol import Backend, Export, SampleCall
from npu_lab.project.definition import ProjectError
from npu_lab.project.export import probe
from npu_lab.project.export.staging import list_files, stage_files
from npu_lab.project.export.translation import to_ascendc
from npu_lab.project.modules import locate_error
from npu_lab.project.rendering import render_template
from npu_lab.text.i18n import _

SCRIPT = "run_on_board.py"


def export_pyasc_project(
    directory: Path, operator: Backend, calls: list[SampleCall], log: Callable[[str], None]
) -> Export:
    """Export the project in `directory`, with the Ascend C for each of `calls`."""
    if not calls:
        raise ProjectError("pyasc 1.1.1 has no bfloat16; add float16 or float32 to op.json")
    status, files = pyasc.get_status(), {}
    for call in calls if status.ready else []:
        log(f"Translating {call.label} with pyasc {pyasc.VERSION}...")
        name = f"{operator.name}_{call.label.replace('/', '_')}.cpp"
        files[name] = _translate_call(directory, operator, call).encode()
    python_files, has_failed = _collect_files(directory, _generate_test_files(operator, calls))
    notes = []
    if len(calls) < len(operator.combinations):
        notes.append(f"bfloat16 is left out: pyasc {pyasc.VERSION} does not have it.")
    if has_failed:
        notes.append(_("{script} fails on the emulator. Run `npu-lab test`.").format(script=SCRIPT))
    notes.append(f"On a board with CANN and pyasc, copy that directory and run: python {SCRIPT}")
    error = "" if status.ready else f"no Ascend C was written. {status.message}"
    return Export(files | python_files, notes, error)


def _translate_call(directory: Path, operator: Backend, call: SampleCall) -> str:
    try:
        return to_ascendc(operator.function, *call.inputs, **call.attributes)
    except (KernelError, pyasc.PyascError, ProjectError) as error:
        raise ProjectError(str(error)) from error
    except (Exception, SystemExit) as error:  # The host function is the user's code.
        raise locate_error(error, directory) from error


def _generate_test_files(operator: Backend, calls: list[SampleCall]) -> dict[str, bytes]:
    script = render_template(
        SCRIPT,
        function=operator.name,
        dtypes=[tuple(array.dtype.name for array in call.inputs) for call in calls],
        inputs=[tensor.name for tensor in operator.definition.inputs],
        outputs=[tensor.name for tensor in operator.definition.outputs],
    )
    reference_source = inspect.getsource(reference).replace(tolerance.__name__, "board_tolerance")
    return {
        "board_tolerance.py": inspect.getsource(tolerance).encode(),
        "board_reference.py": reference_source.encode(),
        SCRIPT: script.encode(),
    }


def _collect_files(directory: Path, test_files: dict[str, bytes]) -> tuple[dict[str, bytes], bool]:
    """Return the project's modules, the data that they read and `test_files`, and whether the
    script fails on the emulator. Raises ProjectError if a copy of them cannot run on its own."""
    files = {}
    for path in list_files(directory):
        data = _rewrite_imports(path.read_bytes()) if path.suffix == ".py" else path.read_bytes()
        files[path.relative_to(directory).as_posix()] = data
    used_names, has_failed = _run_script(files | test_files)
    exported = {}
    for name, data in files.items():
        is_module = name.endswith(".py") and not Path(name).name.startswith(("test_", "conftest"))
        statement = _find_emulator_import(data) if name.endswith(".py") else ""
        if statement and (name in used_names or (is_module and "/" not in name)):
            message = _("{file} has `{statement}`, but a board has only `asc`")
            raise ProjectError(message.format(file=name, statement=statement))
        if name in used_names or (is_module and not statement):
            exported[name] = data
    return exported | test_files, has_failed


def _run_script(files: dict[str, bytes]) -> tuple[set[str], bool]:
    """Run the script among a copy of `files`. Return the names it used, and whether it failed."""
    with stage_files(files) as directory:
        report_path = directory.with_name("report.json")
        command = [sys.executable, "-P", "-m", probe.__name__, SCRIPT, str(report_path)]
        process = subprocess.run(command, cwd=directory, input=b"", capture_output=True)
        report = json.loads(report_path.read_bytes()) if report_path.exists() else None
    if report is None or report["exception"]:
        details = report["exception"] if report else process.stderr.decode(errors="replace")
        message = _("{script} does not run from a copy of the project's files:\n{details}")
        details = details.replace(str(directory), "build")
        raise ProjectError(message.format(script=SCRIPT, details=details))
    paths = [Path(name) for name in report["files"]]
    if outside := [str(path) for path in paths if not path.is_relative_to(directory)]:
        message = _(
            "the export would depend on {files}. Keep each file in the project, and name it by a "
            "path relative to `__file__`."
        )
        raise ProjectError(message.format(files=", ".join(outside)))
    return {path.relative_to(directory).as_posix() for path in paths}, report["failed"]


def _rewrite_imports(source: bytes) -> bytes:
    """Import pyasc in place of the emulator. Working on bytes keeps the declared encoding valid."""
    source = re.sub(rb"from npu_lab import asc\b(?! *,)", b"import asc", source)
    source = re.sub(rb"import npu_lab\.asc as asc\b", b"import asc", source)
    return re.sub(rb"\bnpu_lab\.asc\b", b"asc", source)


def _find_emulator_import(source: bytes) -> str:
    """Return a statement of `source` that imports npu_lab, or "" if there is none."""
    with suppress(SyntaxError, ValueError):  # If the script imports this file, it fails on that.
        for node in ast.walk(ast.parse(source)):
            modules = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            modules += [node.module or ""] if isinstance(node, ast.ImportFrom) else []
            if any(module.partition(".")[0] == "npu_lab" for module in modules):
                return ast.unparse(node)
    return ""
