"""Comparing one call's outputs with a project's definition and its reference."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from npu_lab.checking.comparison import ExpectedOutput, Mismatch
from npu_lab.checking.conditioning import add_margins
from npu_lab.checking.diagnosis import diagnose
from npu_lab.checking.host_call import HostCall
from npu_lab.machine.source_location import SourceLocation
from npu_lab.machine.tolerance import is_integer_dtype, round_to_dtype
from npu_lab.project.backend_protocol import check_shape
from npu_lab.project.definition import ProjectError
from npu_lab.project.diagnostics import Diagnostic
from npu_lab.project.folder import Project
from npu_lab.project.reference import Reference, saturate_values
from npu_lab.project.suite import MAX_EDGE_ELEMENTS, Case
from npu_lab.runtime.recording import profile
from npu_lab.runtime.run import Run

MIN_SAMPLE_SIZE = 64  # elements: in a smaller sample, a proportion is not significant
MIN_BIAS = 0.8  # the mean sign of errors that have one direction, apart from a few


def evaluate_reference(
    project: Project, reference: Reference, case: Case, inputs: list[np.ndarray]
) -> list[np.ndarray]:
    """Return the reference's outputs. Raise ProjectError unless they can be compared."""
    run, definition = profile(reference.evaluate, inputs, case.attributes), project.definition
    outputs, path = list(run.output), str(project.directory / "reference.py")
    if run.launches:
        reason = "so the test would compare the kernel with itself. Write it in NumPy."
        raise ProjectError(f"The reference launches a kernel, {reason}", path)
    if len(outputs) != len(definition.outputs):
        declared = f"{definition.source} declares {len(definition.outputs)} output(s)"
        raise ProjectError(f"{declared}; the reference gives {len(outputs)}", path)
    for tensor, values in zip(definition.outputs, outputs):
        if not np.can_cast(values.dtype, np.float64, "same_kind"):
            actual = repr(values.item()) if values.size == 1 else f"an array of {values.dtype}"
            reason = "It must `return` a real array for each output."
            raise ProjectError(f"The reference gives {actual} for {tensor.name}. {reason}", path)
        if not case.special and values.size >= MIN_SAMPLE_SIZE and not np.isfinite(values).any():
            reason = "Check the formula, or limit the inputs with VALUE_RANGES in cases.py."
            raise ProjectError(
                f"The reference has no finite value in {tensor.name}. {reason}", path
            )
    return outputs


def find_output_mismatch(project: Project, call: HostCall, results: list[np.ndarray]) -> str | None:
    """Return what is wrong with the number, types, dtypes or shapes of the outputs."""
    definition = project.definition
    dtypes = project.get_output_dtypes([np.asarray(arg).dtype.name for arg in call.args])
    if len(call.outputs) != len(dtypes):
        declared = f"{definition.source} declares {len(dtypes)} output(s)"
        return f"{declared}; the host function gives {len(call.outputs)}"
    for index, (tensor, actual) in enumerate(zip(definition.outputs, call.outputs)):
        name = tensor.name
        if not isinstance(actual, np.ndarray):
            return f"{name} must be an array, not {type(actual).__name__}"
        check_shape(tensor, actual.shape)
        # In C++ the dtypes come from the OpDef itself, and InferDataType may choose among them.
        if actual.dtype.name != dtypes[index] and project.operator.language == "python":
            return f"{name} is {actual.dtype.name}, but op.json declares {dtypes[index]}"
        if results and actual.shape != (shape := results[index].shape):
            return f"{name} has shape {actual.shape}, but the reference's is {shape}"
    return None


def compare_outputs(
    project: Project, reference: Reference, case: Case, call: HostCall, results: list[np.ndarray]
) -> list["OutputComparison"]:
    """Compare each output of `call` with its entry in `results`, which has the same shape."""
    inputs, outputs = [np.asarray(arg) for arg in call.args], []
    names = [tensor.name for tensor in project.definition.outputs]
    for name, actual, values in zip(names, call.arrays, results):
        tolerance = reference.get_tolerance(name, actual.dtype, values, inputs)
        outputs.append(ExpectedOutput(np.asarray(values, np.float64), actual.dtype, tolerance))

    def evaluate_variant(args: Sequence[object]) -> list[np.ndarray]:
        try:
            return reference.evaluate([*map(np.asarray, args)], case.attributes, widen=False)
        except Exception:  # The user's reference may reject the variant, which then adds no margin.
            return []

    if case.edge_values:
        outputs = add_margins(outputs, inputs, evaluate_variant)
    outputs = [
        replace(output, values=saturate_values(output.values, output.dtype)) for output in outputs
    ]
    return [OutputComparison(reference, *output) for output in zip(names, call.arrays, outputs)]


class OutputComparison:
    """The errors of the output `name`."""

    def __init__(
        self, reference: Reference, name: str, actual: np.ndarray, expected: ExpectedOutput
    ) -> None:
        self.reference, self.name, self.actual, self.expected = reference, name, actual, expected
        self.ratios = self._compute_error_ratios(actual)

    def _compute_error_ratios(self, actual: np.ndarray) -> np.ndarray:
        """Use the function `errors` of cases.py if there is one, unless TOLERANCES overrides it."""
        ratios = self.expected.compute_error_ratios(actual)
        hook = self.reference.hooks.get("errors")
        if not callable(hook) or self.reference.get_override(self.name):
            return ratios
        custom = np.asarray(hook(actual, self.expected.values), np.float64)
        if custom.size != actual.size:
            sizes = f"{custom.size} value(s) for the {actual.size} of {self.name}"
            raise ProjectError(f"cases.py: `errors` returned {sizes}")
        custom = np.where(np.isnan(custom), np.inf, custom).reshape(actual.shape)
        is_relaxed = is_integer_dtype(actual.dtype) or self.expected.margin is not None
        return np.minimum(custom, ratios) if is_relaxed else custom

    def has_compared_values(self) -> bool:
        """Return whether any element was compared with a finite reference value."""
        margin = 0.0 if self.expected.margin is None else self.expected.margin
        return bool((np.isfinite(self.expected.values) & np.isfinite(margin)).any())

    def rejects_scaled_output(self) -> bool | None:
        """Return whether values 25% too large would fail, or None if the output cannot show it."""
        dtype, best = self.actual.dtype, self.expected.round_values()
        if not 4 <= best.size <= MAX_EDGE_ELEMENTS or self.expected.margin is not None:
            return None
        scaled = best.astype(np.float64) * 1.25 + (3 if is_integer_dtype(dtype) else 0)
        wrong = ~best if dtype.kind == "b" else round_to_dtype(scaled, dtype)
        if wrong.tobytes() == best.tobytes():
            return None
        return bool((self._compute_error_ratios(wrong) > 1).any())

    def list_diagnostics(self, run: Run) -> Iterator[Diagnostic]:
        """Yield an error for values that miss the tolerance, or that show a wrong rounding mode."""
        actual, is_wrong = self.actual, self.ratios > 1
        if is_wrong.any():
            mismatch = Mismatch(actual, self.expected.values, is_wrong, run)
            worst = int(self.ratios.argmax())
            message = _describe_mismatch(self.name, mismatch, worst)
            yield Diagnostic.from_location(_find_store(mismatch, worst), "wrong-values", message)
        elif is_integer_dtype(actual.dtype) and actual.size >= MIN_SAMPLE_SIZE:
            is_misrounded = self._find_misrounded()
            if self.expected.margin is None and (proportion := is_misrounded.mean()) > 0.25:
                message = (
                    f"{proportion:.0%} of {self.name} is a step from the reference, all in one "
                    "direction: a cast has the wrong rounding mode. If the operator does not round "
                    "to the nearest integer, round in the reference too."
                )
                mismatch = Mismatch(actual, self.expected.values, is_misrounded, run)
                site = _find_store(mismatch, int(mismatch.indices[0]))
                yield Diagnostic.from_location(site, "rounding", message)

    def _find_misrounded(self) -> np.ndarray:
        """Return the mask of the elements that are one step off, if they all err the same way.

        The ways are up, down, toward zero and away from it. Imprecise arithmetic errs both ways.
        """
        errors = self.actual.astype(np.float64) - self.expected.values
        is_step_off = (np.abs(errors) > 0.5) & (np.abs(errors) < 1.5)
        directions = np.sign([errors, errors * self.expected.values])[:, is_step_off]
        is_biased = np.abs(directions.sum(axis=1)).max() > MIN_BIAS * is_step_off.sum()
        return np.asarray(is_step_off & is_biased)


def _find_store(mismatch: Mismatch, index: int) -> SourceLocation | None:
    """Return the line that stored the element at the flat `index` or, if none did, the launch."""
    offset = index * mismatch.output.itemsize
    for launch in mismatch.run.launches[-1:]:
        for block, transfer in mismatch.stores:
            if any(start <= offset < stop for start, stop in transfer.spans):
                core = next(core for core in launch.cores if core.block == block)
                return core.records[transfer.step].site
        return launch.site
    return None


def _describe_mismatch(name: str, mismatch: Mismatch, worst_index: int) -> str:
    index = [int(i) for i in np.unravel_index(worst_index, mismatch.output.shape)]
    actual, expected = mismatch.actual.flat[worst_index], mismatch.expected.flat[worst_index]
    lines = [
        f"{len(mismatch.indices):,} of {mismatch.actual.size:,} values miss the tolerance. "
        f"{name}{index} is {actual:.8g}, and the reference gives {expected:.8g}.",
        # A diagnosis needs many float64 copies of the output.
        diagnose(mismatch) if mismatch.actual.size <= MAX_EDGE_ELEMENTS else None,
        mismatch.format_table(),
    ]
    return "\n".join(filter(None, lines))
