"""An answer to an exercise: all that an evaluation needs from the learner's process.

Nothing here sees a reference value. `lab.check` uses an `Answer` directly, and `npu-lab grade` uses
it from outside the sandbox that it runs in.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path

import numpy as np

from npu_lab.ascendc.toolchain.diagnostics import CompileError
from npu_lab.cases import Case, Inputs
from npu_lab.checking import overflow, provenance
from npu_lab.checking.host_call import Host, HostCall, call_host
from npu_lab.course.exercise import Exercise
from npu_lab.course.stub_detection import (
    Placeholder,
    describe_empty_files,
    describe_unattempted_project,
    find_placeholder,
)
from npu_lab.machine.findings import Finding, merge_findings
from npu_lab.machine.trace import Action
from npu_lab.runtime.recording import require_host
from npu_lab.runtime.run import Run
from npu_lab.text.i18n import _

AnswerSource = Host | str | PathLike[str]  # a host function, or an operator project's directory


@dataclass(eq=False)
class Answer:
    """A `host` function for `exercise`, or the `load_errors` of a project that failed to load."""

    exercise: Exercise
    host: Host | None
    project_path: str = ""  # as the learner wrote it
    load_errors: list[str] = field(default_factory=list)
    is_attempted: bool = True

    def call(
        self,
        args: tuple[object, ...],
        keywords: Mapping[str, object],
        if_required: Mapping[str, object],
        device: Mapping[str, object],
    ) -> HostCall:
        """Call the host on `args`. The other parameters are the fields of `Inputs`."""
        assert self.host is not None
        case = Case(args, Inputs((), keywords=keywords, if_required=if_required))
        return call_host(self.host, args, case.get_keywords(self.host), device)

    def find_placeholder(self, stub_names: Collection[str]) -> Placeholder | None:
        """Return a `...` that is left in the answer. `stub_names` are the stub's functions."""
        assert self.host is not None
        return find_placeholder(self.exercise, self.host, stub_names)

    def format_argument(self) -> str | None:
        """Return the expression that passes this answer to `lab.check`, if there is one."""
        if self.project_path:
            return repr(self.project_path)
        name = getattr(self.host, "__name__", "")
        namespace = getattr(self.host, "__globals__", {})
        is_notebook_global = namespace.get("__name__") == "__main__"
        return name if is_notebook_global and namespace.get(name) is self.host else None

    def find_violation(
        self, call: HostCall, requires_ascend_c: bool, allowed_apis: Sequence[str]
    ) -> str | None:
        """Return why `call` fails whatever its output is, or None."""
        if call.fatal_finding:
            return _("The kernel was stopped by the finding below.")
        if call.error:
            return call.describe_error()
        if not call.launch_inputs:
            return _("No kernel was launched. The answer must come from `kernel[cores](...)`.")
        if violation := provenance.find_bundled_code(call.launch_inputs):
            return violation
        if requires_ascend_c and (violation := provenance.find_python_kernel(call.launch_inputs)):
            return violation
        if violation := provenance.find_high_level_api(call.launch_inputs, allowed_apis):
            return violation
        if call.has_modified_input:
            return _("The input was changed. Write the result to an array of its own.")
        return None

    def find_host_arithmetic(self, call: HostCall, twin: HostCall) -> str | None:
        """Return what the host computed from the data. `twin` had other values than `call`."""
        return provenance.find_host_arithmetic(call, twin)

    def describe_exp_overflow(self, run: Run) -> str | None:
        return overflow.describe_exp_overflow(run)

    def list_findings(self, call: HostCall) -> list[Finding]:
        return merge_findings(call.findings)

    def is_compile_error(self, call: HostCall) -> bool:
        return isinstance(call.error, CompileError)

    def uses_vector_unit(self, call: HostCall) -> bool:
        cores = (core for launch in call.run.launches for core in launch.cores)
        actions = (Action.VECTOR, Action.REDUCE, Action.ROUTINE)
        return any(record.action in actions for core in cores for record in core.records)

    def describe_outputs(self, call: HostCall) -> str:
        return ", ".join(map(_describe_output, call.outputs))


def load_answer(exercise: Exercise, source: AnswerSource, *, with_tests: bool = True) -> Answer:
    """Load `source`. `with_tests` also imports a project's reference.py and cases.py.

    Raises TypeError if `source` is neither a host function nor a directory's path.
    """
    if not isinstance(source, str | PathLike):
        require_host(source)
        return Answer(exercise, source)
    # Imported here, so that the other exercises need not load the project templates.
    from npu_lab.project.folder import LOAD_ERRORS, Project, is_project

    directory = Path(source).expanduser().resolve()
    if directory.is_file() and not exercise.project:
        raise TypeError(
            f"{directory.name} is a file; pass a host function, or a project's directory. A "
            "host function can launch the kernels of a C++ file, through lab.load_ascendc"
        )
    if not is_project(directory):
        errors = [
            _("There is no operator project in {folder}.").format(folder=directory),
            _("Make one there with `npu-lab new`, or give `lab.check` the path of yours."),
            *([] if exercise.project else [_("To check a function, name it without quotes.")]),
        ]
        return Answer(exercise, None, load_errors=errors, is_attempted=False)
    try:
        if errors := describe_unattempted_project(exercise, directory):
            return Answer(exercise, None, load_errors=errors, is_attempted=False)
        return Answer(exercise, Project(directory, with_tests=with_tests).function, str(source))
    except LOAD_ERRORS as error:
        errors = [
            _("The project could not be loaded."),
            *describe_empty_files(directory),
            str(error),
        ]
        return Answer(exercise, None, load_errors=errors)


def _describe_output(output: object) -> str:
    if isinstance(output, np.ndarray):
        return f"{output.dtype.name} {output.shape}"
    return "None" if output is None else type(output).__name__
