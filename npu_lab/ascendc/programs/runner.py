"""Builds and runs a host program, and collects its exit status and findings."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from npu_lab.ascendc.host.files import FileSystem
from npu_lab.ascendc.host.limits import PROGRAM_TIMEOUT_SECONDS, LimitExceeded
from npu_lab.ascendc.host.process import GuestExit
from npu_lab.ascendc.operators import load_operator
from npu_lab.ascendc.programs.aclnn import Aclnn
from npu_lab.ascendc.programs.launches import Launcher
from npu_lab.ascendc.programs.memory import AclError
from npu_lab.ascendc.programs.runtime import Runtime
from npu_lab.ascendc.programs.sources import build_program, get_root_directory
from npu_lab.ascendc.toolchain.build import Defines
from npu_lab.ascendc.toolchain.guest import Crash
from npu_lab.machine.device import current_device
from npu_lab.machine.findings import Finding, KernelError, merge_findings
from npu_lab.runtime.recording import collect_launches
from npu_lab.runtime.run import Run
from npu_lab.text.i18n import N_, _

_STOPPED_ON_HOST = N_("{file} stopped at an error on the host")
_STOPPED_IN_KERNEL = N_("{file} stopped at a kernel error")


@dataclass
class ProgramResult:
    run: Run
    findings: list[Finding] = field(default_factory=list)  # the host's and the kernels'
    status: int = 0  # what main() returned, or 1 if it never did
    failure: str = ""  # why the run failed, even if the status is 0
    notes: list[str] = field(default_factory=list)


def run_program(
    path: str | Path,
    args: Sequence[str] = (),
    project: str | Path | None = None,
    defines: Defines | None = None,
    include_dirs: Sequence[str | Path] = (),
    timeout_seconds: float = PROGRAM_TIMEOUT_SECONDS,
    op: str | None = None,
) -> ProgramResult:
    """Build a file that has a main(), and run it. `project` is the operator that it calls by aclnn.

    `op` selects one of several operators in `project`.
    The host is stopped after `timeout_seconds` without progress (host/limits.py).
    Raises CompileError, or ValueError for a file that is no program.
    """
    path = Path(path).expanduser().resolve()
    directories = [Path(directory).expanduser().resolve() for directory in include_dirs]
    aclnn = Aclnn(load_operator(project, op)) if project else None
    program_build = build_program(path, defines or {}, directories, aclnn)

    def rerun_program() -> None:
        run_program(path, args, project, defines, include_dirs, timeout_seconds, op)

    rerun_program.__name__ = path.name
    result, launcher = ProgramResult(Run(rerun_program, (), {}, current_device())), Launcher()
    imports = launcher.imports | (aclnn.imports if aclnn else {})
    with Runtime(
        program_build, _create_file_system(path), result.run, imports, timeout_seconds
    ) as runtime:
        launcher.runtime = runtime
        if aclnn:
            aclnn.runtime = runtime
            result.notes += aclnn.operator.notes
        with collect_launches(result.run):
            _run_main(runtime, [path.name, *args], result)
    result.findings = merge_findings([*runtime.findings, *result.run.findings])
    if file_errors := _describe_file_errors(runtime.files):
        result.notes += file_errors
        # Samples seldom check that a file was opened, and continue with uninitialized data.
        if (runtime.files.denied_paths or result.run.launches) and not result.failure:
            result.failure = _("{file} could not open a file").format(file=path.name)
    return result


def _create_file_system(path: Path) -> FileSystem:
    """Return the file system for the program at `path`.

    Relative paths start from the current directory if that is below the program's root, and
    otherwise from the source's directory: a program in src/ expects paths that start with `../`.
    """
    root_directory, current_directory = get_root_directory(path), Path.cwd().resolve()
    return FileSystem(
        root_directory,
        current_directory
        if current_directory.is_relative_to(root_directory) and current_directory != root_directory
        else path.parent,
    )


def _call_main(runtime: Runtime, arguments: list[str]) -> int:
    """Run main() with `arguments`, and then the exit handlers. Return the exit status."""
    try:
        runtime.guest.construct_globals()
        addresses = [
            runtime.copy_to_heap(argument.encode(errors="surrogateescape") + b"\0")
            for argument in arguments
        ]
        argv = runtime.copy_to_heap(struct.pack(f"<{len(arguments) + 1}q", *addresses, 0))
        status: int = runtime.guest.call_export("npu_lab_main", len(arguments), argv)
    except GuestExit as stop:
        status = stop.status
        if not stop.runs_handlers:
            return status
    try:
        runtime.guest.call_export("npu_lab_run_exit_handlers")
    except GuestExit as stop:
        return stop.status
    return status


def _run_main(runtime: Runtime, arguments: list[str], result: ProgramResult) -> None:
    result.status = 1
    try:
        status = _call_main(runtime, arguments)
        # A shell sees the low byte only, so a count of 256 mismatches would pass for success.
        result.status = status % 256 or int(status != 0)
        failure = _("{file} exited with status {status}") if result.status else ""
    except KernelError as error:
        host_findings = [
            finding for finding in error.findings if finding not in result.run.findings
        ]
        runtime.findings += host_findings  # An operator's TilingFunc may fail before any launch.
        failure = _(_STOPPED_ON_HOST if host_findings else _STOPPED_IN_KERNEL)
    except (Crash, LimitExceeded, AclError) as stop:
        host_finding = (
            runtime.create_acl_finding(stop)
            if isinstance(stop, AclError)
            else runtime.create_finding(stop)
        )
        runtime.findings.append(host_finding)
        failure = _(_STOPPED_ON_HOST)
    result.failure = failure.format(file=arguments[0], status=result.status)


def _describe_file_errors(files: FileSystem) -> list[str]:
    outside = _("{file} was not opened: a program may use only the files in {folder}.")
    missing = _(
        "The program tried to open {file}, which does not exist. A sample's run.sh creates "
        "its directories and data first, often with scripts/gen_data.py."
    )
    # The program may have created them since.
    absent = [path for path in files.missing_paths if not path.exists()]
    return [
        *(
            outside.format(file=name, folder=files.root_directory)
            for name in list(files.denied_paths)[:3]
        ),
        *(missing.format(file=name) for name in absent[:1]),
    ]
