"""Pairs a run's outputs with their float64 reference values."""

import inspect
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from npu_lab.runtime.run import Run

Reference = ArrayLike | Callable[..., object] | None


def split_outputs(result: object) -> list[np.ndarray]:
    """Return the arrays in `result`, which is one array or a tuple of them."""
    outputs = result if isinstance(result, tuple) else (result,)
    if not outputs or any(output is None for output in outputs):
        raise ValueError("there is no output to compare: the run failed, or returned nothing")
    return [np.asarray(output) for output in outputs]


def get_inputs(run: Run) -> list[np.ndarray]:
    """Return the host's array arguments or, if it has none, the first kernel's inputs."""
    arrays = [a for a in (*run.args, *run.kwargs.values()) if isinstance(a, np.ndarray)]
    return arrays or [a.host for trace in run.launches[:1] for a in trace.arrays if not a.written]


def pair_outputs(
    run: Run | np.ndarray, reference: Reference
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return each output with its expected values. `run` may be an array if `reference` is one."""
    outputs = split_outputs(run.output if isinstance(run, Run) else run)
    result: object = reference
    with np.errstate(all="ignore"):
        if isinstance(run, Run) and callable(reference):
            result = _call_reference(reference, run)
        elif isinstance(run, Run) and reference is None and hasattr(run.function, "reference"):
            result = run.function.reference(*run.args, **run.kwargs)
    if result is None or callable(result):
        raise ValueError("reference= must be an array or, for a Run, a function such as np.exp")
    expected = split_outputs(result)
    if len(expected) != len(outputs):
        raise ValueError(
            f"the run has {len(outputs)} output(s), but the reference gives {len(expected)}; "
            "return a tuple with one array for each output"
        )
    return list(zip(outputs, expected))


def _call_reference(reference: Callable[..., object], run: Run) -> object:
    """Call `reference` with the run's arrays in order, and the host arguments that it names."""
    arrays = [array.astype(np.float64) for array in get_inputs(run)]
    if isinstance(reference, np.ufunc):
        return reference(*arrays[: reference.nin])
    bound = inspect.signature(run.function).bind_partial(*run.args, **run.kwargs)
    bound.apply_defaults()
    settings = bound.arguments | run.kwargs
    positional, named, has_var_keyword = [], {}, False
    for name, parameter in inspect.signature(reference).parameters.items():
        value = settings.get(name)
        if parameter.kind is parameter.VAR_POSITIONAL:
            positional += arrays
        elif parameter.kind is parameter.VAR_KEYWORD:
            has_var_keyword = True
        elif name in settings and not isinstance(value, np.ndarray):
            named[name] = value
        elif name in run.kwargs or (named and name in settings):
            named[name] = settings[name].astype(np.float64)
        elif arrays and parameter.kind is not parameter.KEYWORD_ONLY and not named:
            if parameter.default is parameter.empty or name in settings:
                positional.append(arrays.pop(0))
    extra_keywords = {
        k: v for k, v in run.kwargs.items() if has_var_keyword and not isinstance(v, np.ndarray)
    }
    return reference(*positional, **extra_keywords | named)
