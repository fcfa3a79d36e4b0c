"""Running an operator project's cases on the emulator, against its float64 reference.

A case passes if its kernels break none of the chip's rules, the host computes no output, and the
values were compared and are within the tolerance.
"""

import gc
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from npu_lab.checking.host_call import HostCall, call_host, get_device_settings
from npu_lab.machine.device import current_device
from npu_lab.machine.findings import KernelError, merge_findings
from npu_lab.machine.memory import UNINITIALIZED_BYTE
from npu_lab.machine.tolerance import round_to_dtype
from npu_lab.project.backend_protocol import check_shape
from npu_lab.project.comparison import compare_outputs, evaluate_reference, find_output_mismatch
from npu_lab.project.definition import ProjectError, Shape
from npu_lab.project.diagnostics import Diagnostic, list_error_diagnostics
from npu_lab.project.folder import Project
from npu_lab.project.provenance import call_with_perturbed_inputs, find_provenance_error
from npu_lab.project.reference import Reference
from npu_lab.project.suite import MAX_EDGE_ELEMENTS, Case, check_element_count
from npu_lab.run import Run

NO_REFERENCE = (
    "No value was compared, as there is no reference.py. Write one with a function `reference`, "
    "or pass --formula. With --rules-only, only the chip's rules are checked."
)


@dataclass
class Result:
    diagnostics: list[Diagnostic] = field(default_factory=list)
    error: float | None = None  # the largest ratio of an error to its tolerance
    run: Run | None = None
    inputs: list[np.ndarray] = field(default_factory=list)
    expected: list[np.ndarray] = field(default_factory=list)  # as the reference returned them
    is_skipped: bool = False  # The reference rejects the inputs of this edge case.
    compared_outputs: set[str] = field(default_factory=set)  # those with a finite reference value
    rejects_scaled_output: dict[str, bool] = field(default_factory=dict)  # by output

    @property
    def problem(self) -> str:
        """The messages of the first errors. Empty if the case passed."""
        errors = [item.message for item in self.diagnostics if item.severity == "error"]
        return "\n\n".join(errors[: KernelError.MAX_FULL_MESSAGES])

    @property
    def status(self) -> str:
        return "FAILED" if self.problem else "skipped" if self.is_skipped else "ok"


def list_cases(
    project: Project,
    shapes: Sequence[Shape] = (),
    dtypes: Sequence[str] = (),
    attributes: Mapping[str, object] | None = None,
) -> list[Case]:
    """Return every case, or only those on `shapes` and `dtypes` of the first input.

    `attributes` override those in cases.py. Raise ProjectError if there is no case.
    """
    suite, first = project.cases, project.definition.inputs[0]
    declared = dict.fromkeys(combination[0] for combination in project.operator.combinations)
    for dtype in dtypes:
        if dtype not in declared:
            source = f"{project.definition.source} declares {', '.join(declared)}"
            raise ProjectError(f"{source} for {first.name}, not {dtype}")
    for shape in shapes:
        check_shape(first, shape)
        check_element_count(shape)
    if not shapes and not any(map(math.prod, suite.shapes)):
        raise ProjectError("cases.py: SHAPES has no shape with an element in it")
    default, *others = ({**item, **(attributes or {})} for item in suite.attributes)
    special_shape = suite.choose_special_shape(shapes) if shapes else suite.special_shape
    cases = []
    for combination in project.operator.combinations:
        if dtypes and combination[0] not in dtypes:
            continue
        cases += [Case(combination, tuple(shape), default) for shape in shapes or suite.shapes]
        if not shapes:
            cases += [
                Case(combination, suite.special_shape, item) for item in others if item != default
            ]
        cases += suite.list_special_cases(Case(combination, special_shape, default))
    return cases


@np.errstate(all="ignore")
def run_case(project: Project, case: Case, rules_only: bool = False) -> Result:
    """Run `case`. With `rules_only` no value is compared; otherwise a reference is required.

    Never raises: an exception in the project's code becomes a diagnostic of the result.
    """
    result = Result()
    try:
        reference = None if rules_only else project.cases.reference
        check_element_count(case.shape)
        if math.prod(case.shape) >= MAX_EDGE_ELEMENTS:
            gc.collect()  # Earlier runs hold their tensors in reference cycles.
        result.inputs = project.cases.make_inputs(case)
        if reference:
            _evaluate_reference(project, reference, case, result)
        if not result.is_skipped:
            _check_call(project, reference, case, result)
        if not (reference or rules_only or result.problem):
            path = str(project.directory / "reference.py")
            result.diagnostics.append(Diagnostic("values-unchecked", "error", NO_REFERENCE, path))
    except (Exception, SystemExit) as error:
        result.diagnostics += list_error_diagnostics(error, project.directory)
    return result


def _evaluate_reference(project: Project, reference: Reference, case: Case, result: Result) -> None:
    try:
        result.expected = evaluate_reference(project, reference, case, result.inputs)
    except Exception as error:
        if not case.edge_values:
            raise
        # A reference that also fails on ordinary values has a fault of its own, which this raises.
        ordinary = replace(case, special="", edge_values=())
        evaluate_reference(project, reference, ordinary, project.cases.make_inputs(ordinary))
        [cause, *_others] = list_error_diagnostics(error, project.directory)
        message = (
            "This case did not run, as the reference rejects its inputs. State the range of each "
            f"input with VALUE_RANGES in cases.py. {cause.message}"
        )
        # An integer input may hold indices, for which the limits of its dtype are invalid.
        has_float_edges = any(
            values and "float" in dtype for values, dtype in zip(case.edge_values, case.dtypes)
        )
        result.diagnostics.append(
            replace(
                cause,
                kind="case-skipped",
                severity="error" if has_float_edges else "warning",
                message=message,
            )
        )
        result.is_skipped = True


def _check_call(project: Project, reference: Reference | None, case: Case, result: Result) -> None:
    keywords = case.attributes | _create_output_arguments(project, case, result)
    # The probe call is first, so that a host that caches its result caches the wrong one. A C++
    # host has no access to the data, and a large probe call would double the memory.
    is_python = project.operator.language == "python" and result.inputs[0].size
    smaller_shape, probe_call = project.cases.shrink_shape(case.shape), None
    if is_python and smaller_shape == case.shape:
        probe_call = call_with_perturbed_inputs(
            lambda xs: _call_host(project, xs, keywords, True), result.inputs
        )
    elif is_python:
        smaller = run_case(project, replace(case, shape=smaller_shape), rules_only=True).diagnostics
        result.diagnostics += [item for item in smaller if item.kind == "host-computed"]
        gc.collect()
    call = _call_host(project, result.inputs, keywords, has_probe_call=probe_call is not None)
    result.run = call.run
    result.diagnostics += map(Diagnostic.from_finding, merge_findings(call.findings))
    if call.error and not isinstance(call.error, KernelError):
        raise call.error
    if call.error or result.problem:  # After an error the values are undefined.
        return
    if message := find_output_mismatch(project, call, result.expected):
        result.diagnostics.append(
            Diagnostic("wrong-output", "error", message, *project.host_location)
        )
    elif reference:
        _check_values(project, reference, case, call, result)
    if result.problem:
        return
    message = find_provenance_error(call, probe_call)
    if (
        not message
        and reference
        and probe_call
        and _ignores_inputs(project, reference, case, call, probe_call)
    ):
        message = "The outputs stay the same when the inputs change. Compute them in the kernel."
    if message:
        result.diagnostics.append(
            Diagnostic("host-computed", "error", message, *project.host_location)
        )


def _call_host(
    project: Project,
    inputs: Sequence[np.ndarray],
    keywords: Mapping[str, object],
    has_probe_call: bool,
) -> HostCall:
    settings = get_device_settings(current_device())
    call = call_host(project.function, tuple(inputs), keywords, settings, has_probe_call)
    if isinstance(call.run.output, list):  # Several outputs may come as a list too.
        call.outputs = [np.array(output) for output in call.run.output]
    return call


def _check_values(
    project: Project, reference: Reference, case: Case, call: HostCall, result: Result
) -> None:
    for output in compare_outputs(project, reference, case, call, result.expected):
        result.error = max(result.error or 0.0, float(output.ratios.max(initial=0.0)))
        result.diagnostics += output.list_diagnostics(call.run)
        if output.has_compared_values():
            result.compared_outputs.add(output.name)
        if (is_rejected := output.rejects_scaled_output()) is not None:
            result.rejects_scaled_output[output.name] = is_rejected


def _create_output_arguments(project: Project, case: Case, result: Result) -> dict[str, object]:
    """Return `out=` if InferShape disagrees with the reference.

    An aclnn caller allocates the outputs itself, so many C++ projects leave InferShape wrong.
    """
    if project.operator.language != "cpp" or not result.expected:
        return {}
    shapes = [array.shape for array in result.expected]
    inferred = list(project.operator.infer_shapes(*result.inputs, **case.attributes))
    if inferred == shapes:
        return {}
    message = (
        f"InferShape gives {', '.join(map(str, inferred))}, but the reference gives "
        f"{', '.join(map(str, shapes))}. The test took the reference's, as an aclnn caller would."
    )
    result.diagnostics.append(Diagnostic("infer-shape", "warning", message, *project.host_location))
    outputs = tuple(map(np.empty, shapes, project.get_output_dtypes(case.dtypes)))
    for output in outputs:
        output.reshape(-1).view(np.uint8).fill(UNINITIALIZED_BYTE)
    return {"out": outputs}


def _ignores_inputs(
    project: Project, reference: Reference, case: Case, call: HostCall, probe_call: HostCall
) -> bool:
    """Return whether the outputs are hard-coded, which the provenance check cannot detect."""
    if any(a.tobytes() != b.tobytes() for a, b in zip(call.arrays, probe_call.arrays)):
        return False
    results = evaluate_reference(project, reference, case, [*map(np.asarray, probe_call.args)])
    outputs = compare_outputs(project, reference, case, probe_call, results)
    return any((output.ratios > 1).any() for output in outputs)


def save_bins(project: Project, case: Case, result: Result, directory: Path) -> list[Path]:
    """Write the inputs and expected outputs of `case` as raw bytes, as the vendor's samples do."""
    inputs, outputs = project.definition.inputs, project.definition.outputs
    names = [("input", f"input_{tensor.name}.bin") for tensor in inputs]
    names += [("output", f"golden_{t.name}.bin" if outputs[1:] else "golden.bin") for t in outputs]
    if any(Path(name).name != name for _subdirectory, name in names):
        raise ProjectError("a tensor's name in op.json cannot be used as a file name")
    dtypes = map(np.dtype, project.get_output_dtypes(case.dtypes))
    arrays = [*result.inputs, *map(round_to_dtype, result.expected, dtypes)]
    paths = [directory / subdirectory / name for subdirectory, name in names][: len(arrays)]
    for path, array in zip(paths, arrays):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(array.tobytes())
    return paths
