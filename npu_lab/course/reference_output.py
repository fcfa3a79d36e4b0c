"""The expected outputs of an answer: the reference's values, their dtypes and their tolerances.

The reference and the cases are an instructor's code. Their errors are raised as an `ExerciseError`,
so that they are never attributed to the answer.
"""

import copy
import difflib
import inspect
import math
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import cast

import numpy as np
from numpy.typing import DTypeLike

from npu_lab.budgets import TRAFFIC_MARGIN, Traffic
from npu_lab.cases import Case, generate_cases, is_float_array
from npu_lab.checking.comparison import ExpectedOutput
from npu_lab.checking.conditioning import add_margins
from npu_lab.course.errors import ExerciseError, create_field_error, format_value
from npu_lab.course.exercise_spec import DTYPES, ExerciseSpec, is_list
from npu_lab.machine.tolerance import Tolerance
from npu_lab.runtime.introspection import is_library_code


@contextmanager
def attribute_errors(
    exercise: ExerciseSpec, field: str, describe_context: Callable[[], str]
) -> Iterator[None]:
    """Re-raise an exception from the block as an ExerciseError for `field` of `exercise`."""
    try:
        yield
    except ExerciseError:
        raise
    except Exception as error:
        stack = traceback.extract_tb(error.__traceback__)
        frames = [frame for frame in stack if frame.line and not is_library_code(frame.filename)]
        code = f"line {frames[-1].lineno}, `{frames[-1].line}`," if frames else "it"
        message = f"{describe_context()}, {code} raised {type(error).__name__}: {error}"
        raise create_field_error(exercise.name, field, message) from error


def draw_cases(
    exercise: ExerciseSpec, rng: np.random.Generator, maximum_size: float = math.inf
) -> Iterator[Case]:
    """Yield the cases of `exercise` in order of size, up to `maximum_size` elements."""
    signature = _get_signature(exercise.reference)
    names = tuple(signature.parameters) if signature else ()
    with attribute_errors(exercise, "cases", lambda: "as the inputs were drawn"):
        for case in generate_cases(exercise.cases, rng, maximum_size):
            for number, arg in enumerate(case.args, start=1):
                if isinstance(arg, np.ndarray) and arg.dtype not in DTYPES:
                    message = f"argument {number} is {arg.dtype}, which the chip cannot work on."
                    raise create_field_error(
                        exercise.name, "cases", f"{message} Add .astype(x.dtype) in `more`."
                    )
            yield Case(case.args, case.inputs, exercise.is_in_course, names)


def compute_expected_outputs(exercise: ExerciseSpec, case: Case) -> list[ExpectedOutput]:
    args = [_widen_array(arg) for arg in case.args]
    results = _call_reference(exercise, case, args)
    for field in ("output_dtype", "tolerance"):
        _require_entry_per_output(exercise, field, len(results))
    dtypes, expected = exercise.output_dtype, []
    for output, result in enumerate(results):
        tolerance = exercise.get_tolerance(case.x.dtype, output)
        declared_dtype = cast("DTypeLike | None", dtypes[output] if is_list(dtypes) else dtypes)
        dtype = (
            _get_default_dtype(exercise, case, result)
            if declared_dtype is None
            else np.dtype(declared_dtype)
        )
        if dtype.kind in "iu":  # An integer is an index or a code, whose size excuses no error.
            tolerance = Tolerance(absolute=tolerance.absolute)
        expected.append(ExpectedOutput(result.astype(np.float64), dtype, tolerance))
    if case.inputs.values.is_edge:
        return add_margins(expected, args, lambda variant: _call_reference(exercise, case, variant))
    return expected


def _call_reference(exercise: ExerciseSpec, case: Case, args: list[object]) -> list[np.ndarray]:
    """Call the reference on copies of `args`, which it may change."""
    args, keywords = copy.deepcopy(args), _select_keywords(exercise, case)
    with (
        attribute_errors(exercise, "reference", lambda: f"given {case}"),
        np.errstate(all="ignore"),
    ):
        result = exercise.reference(*args, **keywords)
        results = result if isinstance(result, tuple) else (result,)
        arrays = [np.asarray(item) for item in results if not isinstance(item, list)]
    is_numeric = all(item.dtype.kind in "biuf" or item.dtype in DTYPES for item in arrays)
    if not (results and len(arrays) == len(results) and is_numeric):
        description = "a list" if isinstance(result, list) else format_value(result)
        message = f"it returned {description}. It must `return` a real array, or a tuple of them."
        raise create_field_error(exercise.name, "reference", message)
    return arrays


def _widen_array(arg: object) -> object:
    if isinstance(arg, np.ndarray):
        return arg.astype(np.float64 if is_float_array(arg) else np.int64)
    return arg


def _get_signature(function: Callable[..., object]) -> inspect.Signature | None:
    try:
        return inspect.signature(function)
    except ValueError:  # a function written in C
        return None


def _select_keywords(exercise: ExerciseSpec, case: Case) -> dict[str, object]:
    """Return the keywords that the reference accepts. Others, such as `tile`, are for the host."""
    function, count = exercise.reference, len(case.args)
    advice = "Each case passes x, then what `more` draws, and the `keywords` that it names."
    if isinstance(function, np.ufunc):  # It would treat an extra array as its output.
        if function.nin != count:
            message = (
                f"{format_value(function)} takes {function.nin} argument(s), not {count}. {advice}"
            )
            raise create_field_error(exercise.name, "reference", message)
        return {}
    if (signature := _get_signature(function)) is None:
        return {}
    has_var_keyword = any(
        parameter.kind is parameter.VAR_KEYWORD for parameter in signature.parameters.values()
    )
    case_keywords = case.inputs.keywords.items()
    keywords = {
        key: value for key, value in case_keywords if has_var_keyword or key in signature.parameters
    }
    try:
        bound = signature.bind(*case.args, **keywords)
    except TypeError as error:
        name = f"{format_value(function)}({', '.join(signature.parameters)})"
        message = f"{name} cannot take a case's {count} argument(s): {error}. {advice}"
        raise create_field_error(exercise.name, "reference", message) from None
    defaulted_names = [name for name in signature.parameters if name not in bound.arguments]
    for key in case.inputs.keywords.keys() - keywords.keys():
        # The cutoff matches only typos: `cards` and `cores` are different parameters.
        for similar_name in difflib.get_close_matches(key, defaulted_names, n=1, cutoff=0.75):
            message = (
                f"the host gets `{key}`, but the reference keeps the default of its "
                f"`{similar_name}`. "
                "Use one name or, if they are different parameters, give both in `keywords`."
            )
            raise create_field_error(exercise.name, "cases", message)
    return keywords


def _require_entry_per_output(exercise: ExerciseSpec, field: str, output_count: int) -> None:
    entries = getattr(exercise, field)
    if is_list(entries) and len(entries) != output_count:
        message = (
            f"it has {len(entries)} item(s), and the reference returns {output_count} output(s)."
        )
        raise create_field_error(
            exercise.name, field, f"{message} Give one for each output, or one for all."
        )


def _get_default_dtype(exercise: ExerciseSpec, case: Case, result: np.ndarray) -> np.dtype:
    """Return the dtype of `result` if it is an integer other than the default int64, else x's."""
    if result.dtype.kind in "iu" and result.dtype != np.int64:
        return result.dtype
    if result.dtype.kind in "ib" and is_float_array(case.x):
        message = (
            f"the reference returns {result.dtype} for {case.x.dtype} inputs, so say what the "
            "answer returns, such as np.int32, or (None, np.int32) for values and their indices."
        )
        raise create_field_error(exercise.name, "output_dtype", message)
    return case.x.dtype


def validate_reference(exercise: ExerciseSpec, maximum_size: float = math.inf) -> None:
    """Call the reference on the cases, and raise if no answer could pass, or if any NaN would."""
    has_number: dict[int, list[bool]] = {}  # per output and case: is any value not NaN?
    for case in draw_cases(exercise, np.random.default_rng(0), maximum_size):
        outputs, repeated_outputs = (
            compute_expected_outputs(exercise, case),
            compute_expected_outputs(exercise, case),
        )
        for index, (output, repeated) in enumerate(zip(outputs, repeated_outputs)):
            if not np.array_equal(output.values, repeated.values, equal_nan=True):
                message = "it gave two results for one input. Draw random numbers in `cases` alone."
                raise create_field_error(exercise.name, "reference", message)
            _require_reachable(exercise, case, output)
            if np.isfinite(case.x).all():
                has_number.setdefault(index, []).append(not np.isnan(output.values).all())
        if case.inputs.budgeted:
            _require_feasible_traffic(exercise, case, outputs)
    # On one or two tiny inputs, it may be chance that every value lies outside the domain.
    conclusive = [seen for seen in has_number.values() if len(seen) > 4 or maximum_size == math.inf]
    if not all(map(any, conclusive)):
        message = "it gives nothing but NaN. Check its formula, and the range of the cases' values."
        raise create_field_error(exercise.name, "reference", message)


def _require_reachable(exercise: ExerciseSpec, case: Case, output: ExpectedOutput) -> None:
    with np.errstate(all="ignore"):
        nearest = output.round_values()
        wrong = output.find_wrong(nearest)
    if not wrong.any():
        return
    message = (
        f"no answer can pass. Given {case}, the reference gives {output.values[wrong][0]:.9g}, "
        f"and the nearest {output.dtype} is {float(nearest[wrong][0]):.9g}."
    )
    if output.dtype.kind in "iu":
        repair = "Round and clip the result, or choose another `output_dtype`."
        raise create_field_error(exercise.name, "reference", f"{message} {repair}")
    step = 2 * float(np.spacing(output.dtype.type(1)))
    repair = f"Allow at least relative={step:.0e} for {output.dtype}, or leave it out of `dtypes`."
    raise create_field_error(exercise.name, "tolerance", f"{message} {repair}")


def _require_feasible_traffic(
    exercise: ExerciseSpec, case: Case, outputs: list[ExpectedOutput]
) -> None:
    """Raise if a Traffic budget is below one write per output and one read per full-size input."""
    arrays = [arg for arg in case.args if isinstance(arg, np.ndarray)]
    full_size_inputs = [
        item for item in arrays if item.shape == outputs[0].values.shape == case.x.shape
    ]
    reads = (
        sum(item.nbytes for item in full_size_inputs if item.nbytes >= case.x.nbytes)
        / case.x.nbytes
    )
    writes = sum(item.values.size * item.dtype.itemsize for item in outputs) / case.x.nbytes
    for budget in exercise.budgets:
        if isinstance(budget, Traffic):
            for direction, minimum in (("reads", reads), ("writes", writes)):
                if minimum > getattr(budget, direction) + TRAFFIC_MARGIN:
                    message = (
                        f"no answer can meet {budget}, which counts in multiples of the first "
                        f"argument's bytes. Given {case}, it needs {direction}={minimum:.3g}."
                    )
                    raise create_field_error(exercise.name, "budgets", message)
