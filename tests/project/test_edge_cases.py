"""Every route to `npu-lab test` tries the same edge cases, and none passes without a comparison."""

import json

import numpy as np
import pytest

import npu_lab as lab
from npu_lab.project.folder import Project
from npu_lab.project.testing import list_cases, run_case

FLOAT32 = ("--dtype", "float32")
SINGLE_CASE = ("--shape", "7,83", *FLOAT32)
SQUARE = "asc.mul(y_local, x_local, x_local, count)"
LOG_OF_EXP = "asc.exp(y_local, x_local, count); asc.ln(y_local, y_local, count)"
FIRST_RELEASE_CASES = """
import numpy as np

SHAPES = [(8, 2048), (7, 83)]
SPECIAL_SHAPE = (7, 83)
SPECIAL_VALUES = {
    "extremes": [0.0, -0.0, 60000.0, -60000.0, 1e-7],
    "inf, NaN": [np.inf, -np.inf, np.nan],
}


def input_shapes(shape):
    return [shape]


def make_inputs(shape, dtypes, special=()):
    rng = np.random.default_rng(0)
    inputs = []
    for size, dtype in zip(input_shapes(shape), map(np.dtype, dtypes)):
        is_integer = dtype.kind in "iu"
        low = 0 if dtype.kind == "u" else -9
        values = rng.integers(low, 10, size) if is_integer else rng.standard_normal(size)
        inputs.append(np.array(values, dtype))
    for n, value in enumerate(special if inputs[0].size else ()):
        inputs[0].flat[n * inputs[0].size // len(special)] = value
    return inputs
"""


def create_definition(name, inputs, dtype="float"):
    tensors = [{"name": input_name, "type": dtype} for input_name in inputs]
    return {"op": name, "inputs": tensors, "outputs": [{"name": "z", "type": dtype}]}


@pytest.fixture
def overflowing(new, edit):
    """ln(exp(x)) for the reference x: right for standard normal inputs, and infinite above 88.7."""
    directory = new("elementwise")
    edit(directory / "kernel.py", SQUARE, LOG_OF_EXP)
    (directory / "reference.py").write_text("def reference(x):\n    return x\n")
    return directory


@pytest.mark.parametrize("has_cases_file", [True, False])
@pytest.mark.parametrize("options", [(), ("--formula", "x"), ("--shape", "8,64")])
def test_overflow_is_detected_with_any_options(cli, overflowing, options, has_cases_file):
    if not has_cases_file:
        (overflowing / "cases.py").unlink()
    output = cli("test", overflowing, *FLOAT32, *options, code=1)
    assert "Only edge cases fail" in output and "`exp` overflows on" in output


def test_value_ranges_limit_the_edge_cases(cli, edit, overflowing):
    edit(overflowing / "cases.py", "VALUE_RANGES = {}", "VALUE_RANGES = {'x': (-80, 80)}")
    assert "every magnitude" in cli("test", overflowing, *SINGLE_CASE)
    edit(overflowing / "cases.py", "(-80, 80)", "(-80, 100)")
    cli("test", overflowing, *SINGLE_CASE, code=1)
    edit(overflowing / "cases.py", "{'x'", "{'w'")
    assert "'w' is not one of x" in cli("test", overflowing, *SINGLE_CASE, code=1)


def test_custom_values_replace_edge_cases(cli, edit, overflowing):
    edit(overflowing / "cases.py", "VALUE_RANGES = {}", "SPECIAL_VALUES = {'large': [80.0]}")
    assert "2 passed, 0 failed" in cli("test", overflowing, *SINGLE_CASE)


def test_special_values_reach_the_second_input(cli, new):
    directory = new(create_definition("Add", "xy"))
    cli("test", directory, *SINGLE_CASE)
    output = cli("test", directory, *SINGLE_CASE, "--formula", "x + where(isnan(y), 0, y)", code=1)
    [failed] = [row for row in output.splitlines() if row.endswith("FAILED")]
    assert "NaN in y" in failed


def test_stable_softmax_passes_against_a_formula_that_overflows(cli, new):
    naive = "exp(x) / exp(x).sum(-1, keepdims=True)"
    cli(
        "test", new(create_definition("Softmax", "x")), *SINGLE_CASE, "--strict", "--formula", naive
    )


def test_formula_that_drops_nan_is_diagnosed(cli, edit, new):
    directory = new("elementwise")
    edit(directory / "kernel.py", SQUARE, "asc.relu(y_local, x_local, count)")
    output = cli("test", directory, *SINGLE_CASE, "--formula", "where(x > 0, x, 0)", code=1)
    assert "while `maximum(x, 0)` and arithmetic keep it" in output
    cli("test", directory, *SINGLE_CASE, "--formula", "maximum(x, 0)")


def test_wrong_eps_is_detected(cli, new):
    directory = new(create_definition("LayerNorm", ["x", "gamma", "beta"]))
    formula = "(x - x.mean(-1)[:, None]) / sqrt(x.var(-1)[:, None] + {}) * gamma + beta"
    cli("test", directory, *SINGLE_CASE, "--formula", formula.format(1e-5))
    output = cli("test", directory, *SINGLE_CASE, "--formula", formula.format(1e-6), code=1)
    [failed] = [row for row in output.splitlines() if row.endswith("FAILED")]
    assert "tiny values" in failed


def test_each_core_gets_distant_rows(new):
    project = Project(new(create_definition("Softmax", "x")))
    [case] = [case for case in list_cases(project) if "far above" in case.special]
    [x] = project.cases.make_inputs(case)
    means, core_count = x.mean(axis=1), lab.current_device().chip.cores
    by_core = [means[core::core_count] for core in range(core_count)]
    assert min(map(len, by_core)) >= 3
    assert np.mean([np.ptp(rows) > 100 for rows in by_core]) > 0.9


def test_float_edge_case_that_the_reference_rejects_fails(cli, edit, new):
    directory = new(create_definition("Exp", "x"))
    formula = ("--formula", "vectorize(__import__('math').exp)(x)")
    assert "math range error" in cli("test", directory, *SINGLE_CASE, *formula, code=1)
    edit(directory / "cases.py", "VALUE_RANGES = {}", "VALUE_RANGES = {'x': (-80, 80)}")
    cli("test", directory, *SINGLE_CASE, *formula, "--strict")


def test_integer_edge_case_that_the_reference_rejects_is_skipped(cli, new):
    directory = new(create_definition("Add", "xy", "int32"))
    formula = ("--formula", "arange(-99, 99)[x.astype(int) + 99] + y")
    assert "1 skipped" in cli("test", directory, "--shape", "7,83", *formula)


def test_invalid_formula_is_not_blamed_on_the_input_range(cli, new):
    output = cli("test", new("elementwise"), *SINGLE_CASE, "--formula", "x^2", code=1)
    assert "** for a power" in output and "VALUE_RANGES" not in output


def test_edge_cases_use_the_listed_shape_with_most_rows(new):
    directory = new("rowwise")
    (directory / "cases.py").write_text("SHAPES = [(1, 64), (200, 8), (2, 4096)]")
    assert {case.shape for case in list_cases(Project(directory)) if case.special} == {(200, 8)}


@pytest.mark.parametrize("edited", ["rng.standard_normal(size)", "60000.0"])
def test_unedited_values_of_first_release_get_edge_cases(cli, edit, overflowing, edited):
    path = overflowing / "cases.py"
    path.write_text(FIRST_RELEASE_CASES)
    assert "163x83" in cli("test", overflowing, *FLOAT32, code=1)
    edit(path, edited, f"0.5 * {edited}")
    assert not any(case.edge_values for case in list_cases(Project(overflowing)))


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("reference.py", "def reference(x): pass", "gives None for y"),
        ("reference.py", "def reference(x): return ()", "the reference gives 0"),
        ("reference.py", "def reference(x): return x * float('nan')", "no finite value in y"),
        ("reference.py", "RELATIVE = float('nan')\nreference = abs", "RELATIVE is nan"),
        ("reference.py", "ABSOLUTE = {'float32': float('inf')}\nreference = abs", "ABSOLUTE is"),
        ("cases.py", "errors = lambda actual, exact: actual * float('nan')", "miss the tolerance"),
        ("cases.py", "errors = lambda actual, exact: []", "`errors` returned 0 value(s)"),
    ],
)
def test_reference_that_compares_nothing_fails(cli, new, name, text, message):
    directory = new("elementwise")
    (directory / name).write_text(text)
    assert message in cli("test", directory, *SINGLE_CASE, code=1)


def test_run_without_an_element_fails(cli, new):
    directory = new("elementwise")
    assert "No value of y was compared" in cli("test", directory, "--shape", "0,16", code=1)
    (directory / "cases.py").write_text("SHAPES = []")
    with pytest.raises(ValueError, match="SHAPES has no shape"):
        list_cases(Project(directory))


def test_run_case_fails_without_reference(new):
    directory = new("elementwise")
    (directory / "reference.py").unlink()
    project = Project(directory)
    assert "No value was compared" in run_case(project, list_cases(project)[0]).problem


@pytest.mark.parametrize("command", ["test", "profile"])
def test_oversized_shape_is_rejected(cli, new, command):
    report = json.loads(cli(command, new("rowwise"), "--shape", "1024,512,768", "--json", code=1))
    assert "a case may have 16,777,216" in report["findings"][0]["message"]


def test_default_exercise_cases_include_the_edge_cases(overflowing):
    def check(cases):
        exercise = lab.Exercise("identity", "x", cases, lambda x: x, lab.Tolerance(1e-3, 1e-5))
        return lab.check(exercise, overflowing)

    assert check(lab.cases.elementwise(lab.cases.uniform(-4, 4), dtypes=[np.float32])).passed
    assert not check(lab.cases.elementwise(dtypes=[np.float32])).correct
