"""Calls that between them launch every kernel that we ship. Nothing lists the kernels."""

import inspect
import runpy
from functools import partial
from pathlib import Path

import numpy as np
from round_trip import record_launches

import npu_lab as lab
from npu_lab import ops
from npu_lab.cases import generate_cases
from npu_lab.course.registry import get_course_exercises

# Short rows, several rows a tile, one row a tile, and rows longer than UB take different paths.
SHAPES = [(300, 5), (50, 83), (3, 4096), (2, 70_001)]
# A value for each parameter that an operator requires, given its input.
REQUIRED = {
    "x": lambda x: x,
    "q": lambda x: (x * 30).clip(-127, 127).astype(np.int8),
    "gamma": lambda x: x[0],
    "beta": lambda x: x[1],
    "scale": lambda x: 0.03,
    "out_scale": lambda x: 0.5,
    "k": lambda x: {5: 1, 4096: 200}.get(x.shape[-1], 50),
}
# Values of optional parameters that lead to other code.
OTHER_PATHS = {"axis": 0, "gelu": True, "buffers": 1, "cards": 2}


def record_operator_launches(operator, dtype, options):
    parameters = inspect.signature(operator).parameters
    required = [
        name for name, parameter in parameters.items() if parameter.default is parameter.empty
    ]
    shapes = SHAPES[:-1] if options.get("method") == "resident" else SHAPES
    if "axis" in options:
        shapes = [*SHAPES[:-1], (9000, 20)]
    if "k" in parameters:
        shapes = [*SHAPES, (41, 5000)]
    for shape in shapes:
        x = np.random.default_rng(shape).normal(0, 2, shape).astype(dtype)
        yield from record_launches(operator, *(REQUIRED[name](x) for name in required), **options)


def list_variants(operator):
    parameters = inspect.signature(operator).parameters
    methods = inspect.getmodule(operator).METHODS if "method" in parameters else []
    yield from [{"method": method} for method in methods] or [{}]
    yield from ({name: value} for name, value in OTHER_PATHS.items() if name in parameters)
    if "gelu" in parameters:  # It is compiled into each method.
        yield from ({"method": method, "gelu": True} for method in methods if method != "auto")


def record_solution_launches(exercise):
    for case in generate_cases(exercise.cases, np.random.default_rng(0)):
        if case.x.dtype.name != "bfloat16":
            with lab.device(**case.inputs.device):
                launches = record_launches(exercise.solution, *case.args, **case.inputs.keywords)
            yield from launches


def record_mistake_launches(path, broken):
    return record_launches(runpy.run_path(str(path))["run"], broken)


MISTAKES = sorted((Path(__file__).parents[1] / "mistakes").glob("*.py"))
CORRECT = {
    **{
        "-".join([name, *(f"{k}:{v}" for k, v in options.items()), dtype]): partial(
            record_operator_launches, getattr(ops, name), dtype, options
        )
        for name in ops.__all__
        for options in list_variants(getattr(ops, name))
        for dtype in ("float16", "float32")
    },
    **{
        f"solution-{name}": partial(record_solution_launches, exercise)
        for name, exercise in get_course_exercises().items()
        if not exercise.ascend_c
    },
    **{f"repaired-{path.stem}": partial(record_mistake_launches, path, False) for path in MISTAKES},
}
BROKEN = {f"broken-{path.stem}": partial(record_mistake_launches, path, True) for path in MISTAKES}
