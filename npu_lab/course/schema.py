"""The types and ranges of the fields of an `Exercise`, checked as it is defined.

One definition grades every submission, so an error in it is reported at once, with the field and
the fix. Errors that only a call of the reference can show are checked in `reference_output`.

Each `_check_*` function yields a message for each error in its argument. Only the first is used.
"""

import inspect
import math
from collections.abc import Iterator, Mapping, Sequence
from numbers import Integral, Real
from typing import TypeGuard

import numpy as np

from npu_lab.ascendc.bindings import library
from npu_lab.budgets import Links, Time, Traffic
from npu_lab.cases import Inputs, Values, like_x
from npu_lab.course.errors import MAXIMUM_NAME_LENGTH, NO_SOLUTION, create_field_error, format_value
from npu_lab.course.exercise_spec import DTYPES, ExerciseSpec, is_list
from npu_lab.machine.chips import CHIPS
from npu_lab.machine.device import device
from npu_lab.machine.tolerance import Tolerance
from npu_lab.runtime.program import Program

SHEET_COLUMNS = ("learner", "passed", "note")  # of the grade sheet, beside one for each exercise
MAXIMUM_ELEMENT_COUNT = 2**24  # in one input: the emulator needs many seconds for as many
Messages = Iterator[str]


def check_fields(exercise: ExerciseSpec) -> None:
    """Raise an ExerciseError for the first invalid field. A check may rely on earlier ones."""
    checks = {
        "name": _check_name(exercise.name),
        "specification": _check_text(exercise.specification),
        "cases": _check_cases(exercise.cases),
        "reference": _check_function(exercise.reference, "a NumPy function, such as np.tanh"),
        "tolerance": _check_tolerances(exercise),
        "output_dtype": _check_output_dtypes(exercise.output_dtype),
        "hints": _check_texts(exercise.hints, '["First hint.", "Second hint."]'),
        "explanation": _check_text(exercise.explanation),
        "solution": _check_solution(exercise),
        "budgets": _check_budgets(exercise),
        "allowed_apis": _check_apis(exercise.allowed_apis),
        "project": _check_text(exercise.project),
        "ascend_c": _check_flag(exercise.ascend_c),
    }
    for field, messages in checks.items():
        for message in messages:
            raise create_field_error(exercise.name, field, message)


def _is_non_negative(value: object) -> TypeGuard[float]:
    return isinstance(value, Real) and not isinstance(value, bool) and 0 <= float(value) < math.inf


def _check_name(name: object) -> Messages:
    if not isinstance(name, str) or not name.strip():
        yield 'give it a short string, such as "silu".'
    elif name != name.strip() or not name.isprintable() or len(name) > MAXIMUM_NAME_LENGTH:
        limit = f"at most {MAXIMUM_NAME_LENGTH} characters"
        yield f"give it one line of {limit}, with no space at either end."
    elif name.casefold() in SHEET_COLUMNS:
        yield "the grade sheet has a column of that name already. Choose another."


def _check_text(text: object) -> Messages:
    if not isinstance(text, str):
        yield f"give a string, not {format_value(text)}."


def _check_texts(texts: object, example: str) -> Messages:
    if not is_list(texts) or not all(isinstance(text, str) for text in texts):
        yield f"give a list of strings, such as {example}, not {format_value(texts)}."


def _check_apis(names: Sequence[str]) -> Messages:
    yield from _check_texts(names, '["Sigmoid"]')
    for name in names:
        if name not in library.HANDLERS:
            known = ", ".join(library.HANDLERS)
            yield f"{name!r} is not a high-level API. Choose from {known}."


def _check_flag(flag: object) -> Messages:
    if not isinstance(flag, bool):
        yield f"give True or False, not {format_value(flag)}."


def _check_function(function: object, expected: str) -> Messages:
    if isinstance(function, Program):
        yield f"{function.function.__name__} is a kernel. Give {expected}."
    elif not callable(function):
        yield f"give {expected}, not {format_value(function)}."


def _check_solution(exercise: ExerciseSpec) -> Messages:
    if exercise.solution is not None:
        expected = "a host function, or lab.load_project(folder) for a project"
        yield from _check_function(exercise.solution, expected)


def _check_dtype(dtype: object) -> Messages:
    try:
        is_known = np.dtype(dtype) in DTYPES  # type: ignore[call-overload]
    except (TypeError, ValueError):
        is_known = False
    if not is_known:
        names = ", ".join(dtype.name for dtype in DTYPES)
        yield f"{format_value(dtype)} is not one of the chip's dtypes. Choose from {names}."


def _check_output_dtypes(dtypes: object) -> Messages:
    for dtype in dtypes if is_list(dtypes) else [dtypes]:
        if dtype is not None:
            yield from _check_dtype(dtype)


def _check_cases(cases: object) -> Messages:
    if isinstance(cases, Values):
        yield "these are only values, with no shapes. Write lab.cases.elementwise(...) around them."
    elif not is_list(cases):
        example = "lab.cases.elementwise() or [Inputs(...)]"
        yield f"give a list, such as {example}, not {format_value(cases)}."
    elif not cases:
        yield "the list is empty, so every answer would pass. Try lab.cases.elementwise()."
    else:
        for inputs in cases:
            if not isinstance(inputs, Inputs):
                yield (
                    "each item must be a lab.cases.Inputs(shapes, values), "
                    f"not {format_value(inputs)}. "
                    "Join lists with +, as in elementwise() + [Inputs([(7, 83)])]."
                )
            else:
                yield from _check_inputs(inputs)


def _check_inputs(inputs: Inputs) -> Messages:
    yield from _check_shapes(inputs.shapes)
    if not isinstance(inputs.values, Values):
        example = "lab.cases.uniform(-4, 4)"
        yield f"`values` must be such as {example}, not {format_value(inputs.values)}."
    elif not isinstance(inputs.values.label, str) or not callable(inputs.values.draw):
        yield 'write Values("a label", lambda rng, shape: ...), with the label first.'
    if not is_list(inputs.dtypes) or not inputs.dtypes:
        yield f"`dtypes` must be a list, such as [np.float16], not {format_value(inputs.dtypes)}."
    for dtype in inputs.dtypes:
        yield from _check_dtype(dtype)
    if inputs.more is like_x or not (inputs.more is None or callable(inputs.more)):
        yield (
            "`more` must be a function that draws the arguments after x, such as "
            f"lab.cases.like_x() or lambda rng, x: (0.5,), not {format_value(inputs.more)}."
        )
    for field in ("keywords", "if_required", "device"):
        value = getattr(inputs, field)
        if not isinstance(value, Mapping) or not all(isinstance(key, str) for key in value):
            yield f"`{field}` must be a dict of names and their values, not {format_value(value)}."
    try:
        with device(**inputs.device, strict=False):  # type: ignore[arg-type]
            pass
    except (TypeError, ValueError) as error:
        yield f"`device` holds the arguments of lab.device: {error}."


def _check_shapes(shapes: object) -> Messages:
    if not is_list(shapes) or not shapes or not all(is_list(shape) and shape for shape in shapes):
        example = "[(64,), (7, 83)]"
        yield f"the shapes must be a list of tuples, such as {example}, not {format_value(shapes)}."
        return
    for shape in shapes:
        assert is_list(shape)
        lengths = [_get_maximum_length(length) for length in shape]
        if 0 in lengths:
            yield f"each length in the shape {shape} must be a positive integer, or a range."
        elif (size := math.prod(lengths)) > MAXIMUM_ELEMENT_COUNT:
            advice = f"Keep it within {MAXIMUM_ELEMENT_COUNT:,}."
            yield f"the shape {shape} has {size:,} elements. {advice}"


def _get_maximum_length(length: object) -> int:
    """Return the maximum of `length`, or 0 if it is not always a positive integer."""
    if isinstance(length, Integral):
        return max(int(length), 0)
    if isinstance(length, range) and length and min(length[0], length[-1]) > 0:
        return max(length[0], length[-1])
    return 0


def _check_tolerances(exercise: ExerciseSpec) -> Messages:
    value = exercise.tolerance
    for entry in value if is_list(value) and value else [value]:
        if not isinstance(entry, Mapping):
            yield from _check_tolerance(entry)
            continue
        for dtype, tolerance in entry.items():
            if dtype in ("relative", "absolute", "rtol", "atol"):  # a Tolerance spelt as a dict
                yield from _check_tolerance(entry)
            yield from _check_dtype(dtype)
            yield from _check_tolerance(tolerance)
        for dtype in (np.dtype(dtype) for inputs in exercise.cases for dtype in inputs.dtypes):
            if dtype not in [np.dtype(key) for key in entry]:
                yield f"the cases have {dtype} inputs, and the dict has no entry for them. Add one."


def _check_tolerance(tolerance: object) -> Messages:
    if not isinstance(tolerance, Tolerance):
        yield f"write lab.Tolerance(relative=2e-3, absolute=1e-6), not {format_value(tolerance)}."
    elif not (_is_non_negative(tolerance.relative) and _is_non_negative(tolerance.absolute)):
        yield f"both numbers in {tolerance} must be finite, and 0 or more."
    elif tolerance.relative >= 1:
        yield f"{tolerance} would pass an output of zeros. `relative` is a fraction: 1% is 0.01."


def _check_budgets(exercise: ExerciseSpec) -> Messages:
    budgets = exercise.budgets
    if not is_list(budgets):
        yield f"give a list, such as [lab.budgets.Traffic(reads=1)], not {format_value(budgets)}."
    for budget in budgets:
        if isinstance(budget, type) or not callable(budget):
            example = "lab.budgets.Traffic(reads=1)"
            yield f"each item must be such as {example}, not {format_value(budget)}."
        elif inspect.isfunction(budget) and len(inspect.signature(budget).parameters) < 2:
            yield f"write {format_value(budget)} as a function of (run, solved)."
        elif isinstance(budget, Time):
            yield from _check_time(budget)
            if budget.times_solution and not (exercise.solution or exercise.has_bundled_solution):
                yield NO_SOLUTION
        elif isinstance(budget, Traffic | Links):
            if not all(map(_is_non_negative, vars(budget).values())):
                yield f"the numbers in {budget} must be finite, and 0 or more."
    budgeted = [inputs for inputs in exercise.cases if inputs.budgeted]
    if budgets and not budgeted:
        yield "none of its inputs is budgeted. Give a large one Inputs(..., budgeted=True)."
    has_links = any(isinstance(budget, Links) for budget in budgets)
    if has_links and not all("cards" in inputs.keywords for inputs in budgeted):
        yield 'Links needs the number of cards. Give the cases keywords={"cards": 4}.'


def _check_time(budget: Time) -> Messages:
    limits = [limit for limit in vars(budget).values() if limit is not None]
    launch_us = min(chip.launch_us for chip in CHIPS.values())
    if len(limits) != 1:
        yield "give Time one of microseconds, times_bound and times_solution."
    elif not _is_non_negative(limits[0]) or not limits[0]:
        yield f"the limit of Time must be a positive number, not {format_value(limits[0])}."
    elif budget.times_bound is not None and budget.times_bound < 1:
        yield "no kernel is faster than the bandwidth bound. Make times_bound more than 1."
    elif budget.microseconds is not None and budget.microseconds <= launch_us:
        yield f"a launch alone is estimated at {launch_us:g} µs. Allow more microseconds."
