"""Translating a host function's kernels to Ascend C with the vendor's pyasc."""

import json
import os
import pickle
import shutil
import subprocess
import tempfile
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from npu_lab.machine.device import device
from npu_lab.machine.findings import KernelError, KernelWarning, merge_findings
from npu_lab.machine.source_location import SourceLocation
from npu_lab.machine.trace import Trace
from npu_lab.project import pyasc
from npu_lab.project.export import pyasc_worker
from npu_lab.project.export.serialization import NO_BFLOAT16, serialize_launch
from npu_lab.project.pyasc import PyascError
from npu_lab.runtime.recording import profile


def to_ascendc(host: Callable[..., Any], /, *args: Any, **kwargs: Any) -> str:
    """The Ascend C that pyasc emits for each kernel that `host(*args, **kwargs)` launches.

    The call runs on the emulator first, to see the launches. Launches that give the same code
    appear once. Findings do not stop the translation; they are shown as warnings.
    The device compiler is not run. Raises `PyascError` if pyasc is missing or rejects a kernel.
    """
    if not pyasc.get_interpreter_path().is_file():
        raise PyascError(pyasc.get_status().message)
    try:
        with device(strict=False):
            run = profile(host, *args, **kwargs)
    except KernelError as error:  # a fatal error, which would also stop a board
        if error.run is None:
            raise
        run = error.run
    if not run.launches:
        raise ValueError(f"{run.name} launched no kernel; launch one as kernel[cores](...)")
    sources: dict[str, None] = {}
    for launch, outcome in zip(
        run.launches, translate_launches([serialize_launch(trace) for trace in run.launches])
    ):
        if isinstance(outcome, PyascError):
            raise _add_advice(outcome, launch)
        sources[outcome] = None
    for finding in merge_findings(run.findings):
        warnings.warn(f"\n{finding.message}", KernelWarning, stacklevel=2)
    return "\n".join(sources)


def translate_launches(jobs: Sequence[bytes]) -> list[str | PyascError]:
    """Return the Ascend C, or the error, for each serialized launch. `jobs` share one process."""
    distinct = list(dict.fromkeys(jobs))
    results: list[dict[str, Any]] = []
    while len(results) < len(distinct):
        batch, exit_code = _run_worker(distinct[len(results) :])
        results += batch
        if len(results) < len(distinct):  # pyasc's native code can abort; resume after that job
            if not batch and not (status := pyasc.get_status()).ready:
                raise PyascError(status.message)
            results.append({"error": f"pyasc crashed with exit code {exit_code}", "places": []})
    outcomes = {
        job: result.get("source") or _create_error(result) for job, result in zip(distinct, results)
    }
    return [outcomes[job] for job in jobs]


def _run_worker(jobs: list[bytes]) -> tuple[list[dict[str, Any]], int]:
    # pyasc orders a loop's variables by their hashes, so only a fixed seed gives the same text.
    environment = {name: text for name, text in os.environ.items() if not name.startswith("PYTHON")}
    environment["PYTHONHASHSEED"] = "0"
    command = [str(pyasc.get_interpreter_path()), "-s", "worker.py", "jobs", "results"]
    with tempfile.TemporaryDirectory(prefix="npu-lab-") as directory:
        shutil.copy(pyasc_worker.__file__, Path(directory, "worker.py"))
        Path(directory, "jobs").write_bytes(pickle.dumps(jobs, protocol=4))
        Path(directory, "results").touch()
        try:
            process = subprocess.run(
                command, cwd=directory, env=environment, input=b"", capture_output=True
            )
        except OSError:
            raise PyascError(pyasc.get_status().message) from None
        lines = Path(directory, "results").read_text(encoding="utf-8").splitlines()
    return [json.loads(line) for line in lines], process.returncode


def _create_error(result: dict[str, Any]) -> PyascError:
    lines = []
    for file, line, text in result["places"]:
        location = SourceLocation(file, line, "").heading.removesuffix(", ")
        lines += [f"  {location}, line {line}", f"    {text}"]
    message = NO_BFLOAT16 if "'bfloat16'" in result["error"] else result["error"]
    return PyascError("\n".join([*lines, message]))


def _add_advice(error: PyascError, launch: Trace) -> PyascError:
    advice = [finding.message for finding in launch.findings if finding.kind == "not-portable"]
    return PyascError("\n\n".join([f"pyasc rejects {launch.name}:\n{error}", *advice]))
