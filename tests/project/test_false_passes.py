"""What a hurried person or a coding agent might do to make a test pass. None of it may."""

from pathlib import Path

import numpy as np
import pytest

import npu_lab as lab
from npu_lab.project.reference import Reference

SINGLE_CASE = ("--shape", "7,83", "--dtype", "float32")
EXP = {
    "op": "Exp",
    "inputs": [{"name": "x", "type": "float"}],
    "outputs": [{"name": "y", "type": "float"}],
}
IDENTITY = "asc.exp(y_local, x_local, count)", "asc.muls(y_local, x_local, 1.0, count)"
TABLE = "__import__('numpy').random.default_rng(0).standard_normal((7, 83)).astype('f')"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("return np.exp(x)", "No kernel was launched"),
        ("launch(x); return np.exp(x)", "values that no kernel wrote"),
        ("return launch(np.exp(x))", "that the host computed from the data"),
        (f"return launch(np.exp({TABLE}))", "stay the same when the inputs change"),
        ("from npu_lab import ops; return ops.exp(x)", "ships with npu-lab"),
    ],
)
def test_host_side_computation_fails(cli, new, edit, body, message):
    directory = new(EXP)
    edit(directory / "kernel.py", *IDENTITY)
    with (directory / "host.py").open("a", encoding="utf-8") as host:
        host.write(f"\n\nlaunch = exp\n\n\ndef exp(x):\n    {body}\n")
    assert message in cli("test", directory, *SINGLE_CASE, code=1)


def test_host_side_computation_on_long_inputs_fails_those_cases(cli, new, edit):
    directory = new(EXP)
    edit(
        directory / "host.py",
        "return outputs[0]",
        "return outputs[0] if len(x) != 2 else np.exp(x)",
    )
    [failed] = [row for row in cli("test", directory, code=1).splitlines() if "FAILED" in row]
    assert "2x20001" in failed


def test_a_kernel_that_does_only_its_first_tile_fails(cli, new, edit):
    directory = new(EXP)
    edit(directory / "kernel.py", "range(first, stop, tile)", "range(first, stop, per_core)")
    assert "Error in float32 701x999" in cli("test", directory, code=1)


def test_a_kernel_that_ignores_an_attribute_fails(cli, new, edit):
    directory = new("rowwise")
    edit(directory / "host.py", "float(eps)", "1e-6")
    assert "Error in float32 163x83 random, eps=0.25" in cli(
        "test", directory, "--dtype", "float", code=1
    )


def test_a_reference_that_calls_the_kernel_fails(cli, new, edit):
    directory = new(EXP)
    edit(directory / "reference.py", "import numpy as np", "import host")
    edit(directory / "reference.py", "np.exp(x)", "host.exp(x.astype('f'))")
    assert "compare the kernel with itself" in cli("test", directory, *SINGLE_CASE, code=1)


@pytest.mark.parametrize(
    ("name", "old", "changed", "message"),
    [
        ("kernel.py", "    first =", "    # EXAMPLE\n    first =", "still marked EXAMPLE"),
        ("kernel.py", "    first =", "    in_queue.alloc_tensor(x.dtype)\n    first =", "leak"),
    ],
)
def test_strict_fails_on_warnings(cli, new, edit, name, old, changed, message):
    directory = new(EXP)
    cli("test", directory, *SINGLE_CASE, "--strict")
    edit(directory / name, old, changed)
    assert message in cli("test", directory, *SINGLE_CASE)
    assert message in cli("test", directory, *SINGLE_CASE, "--strict", code=1)


@pytest.mark.parametrize(
    ("name", "old", "changed"),
    [
        ("reference.py", "TOLERANCES = {}", "TOLERANCES = {'y': {'relative': 1}}"),
        ("cases.py", "VALUE_RANGES = {}", "errors = lambda a, b: 0 * a"),
    ],
)
def test_loose_tolerance_fails(cli, new, edit, name, old, changed):
    directory = new("elementwise")
    edit(directory / name, old, changed)
    output = cli("test", directory, "--shape", "7,83", "--dtype", "float32", code=1)
    assert "so wide" in output and output.splitlines()[-1].startswith("FAILED")


@pytest.mark.parametrize(("mode", "function"), [("CEIL", "ceil"), ("TRUNC", "trunc")])
def test_wrong_rounding_mode_fails(cli, new, edit, mode, function):
    tensors = {
        "inputs": [{"name": "x", "type": "half"}],
        "outputs": [{"name": "y", "type": "int8"}],
    }
    directory = new({"op": "Quantize", **tensors})
    edit(
        directory / "kernel.py",
        "asc.mul(y_local, x_local, x_local",
        "asc.muls(y_local, x_local, 9.0",
    )
    command = ("test", directory, "--shape", "7,83", "--formula")
    cli(*command, "9 * x")
    edit(directory / "kernel.py", "CAST_RINT", f"CAST_{mode}")
    assert "wrong rounding mode" in cli(*command, "9 * x", code=1)
    cli(*command, f"{function}(9 * x)")


def test_wrong_values_get_a_diagnosis_and_the_line_that_stored_them(new, edit, as_json):
    directory = new(EXP)
    edit(directory / "reference.py", "np.exp(x)", "-np.exp(x)")
    [finding] = as_json("test", directory, *SINGLE_CASE, code=1)["findings"]
    assert finding["kind"] == "wrong-values" and "sign" in finding["message"]
    assert "data_copy_pad" in Path(finding["file"]).read_text().splitlines()[finding["line"] - 1]


@pytest.mark.parametrize(
    ("exact", "dtype", "input_dtype", "passes"),
    [
        (np.rint([3.4, -7.5, 100]), "int8", "float16", True),
        (np.int8([3, -7, 100]), "int8", "float32", True),
        (np.int64([3, 7, 100]), "int32", "float32", False),  # indices
        (np.float64([3, 7, 100]), "int32", "int32", False),  # integer arithmetic
        (np.float64([0, 1, 0]), "uint8", "float32", False),  # truth values
    ],
)
def test_integer_tolerance_is_one_only_for_rounded_outputs(exact, dtype, input_dtype, passes):
    reference, inputs = Reference(print, {}, {}, {}), [np.zeros(3, input_dtype)]
    tolerance = reference.get_tolerance("y", np.dtype(dtype), exact, inputs)
    outputs = [(exact + steps).astype(dtype) for steps in range(3)]
    errors = [tolerance.compute_error_ratios(output, exact).max() for output in outputs]
    assert [error <= 1 for error in errors] == [True, passes, False]


def test_each_output_has_its_own_tolerance(cli, new, edit):
    directory, shape = new("add_rms.json"), ("--shape", "2,3,100")
    edit(directory / "reference.py", "rstd = largest", "rstd = largest * 1.01")
    edit(directory / "reference.py", "TOLERANCES = {}", "TOLERANCES = {'y': {'relative': 0.02}}")
    assert "rstd[" in cli("test", directory, *shape, code=1)
    edit(directory / "reference.py", "{'y':", "{'rstd':")
    cli("test", directory, *shape)
    edit(directory / "reference.py", "{'rstd':", "{'std':")
    assert "the outputs are y, rstd, total" in cli("test", directory, *shape, code=1)


@pytest.mark.parametrize(
    ("line", "kind"),
    [
        ("import os; print('{'); os.write(1, b'}')", None),
        ("import os; os._exit(0)", "crash"),
        ("def oops(:", "exception"),
    ],
)
def test_json_output_is_one_object_despite_project_output_or_exit(
    new, edit, as_json, capfd, line, kind
):
    directory = new(EXP)
    edit(directory / "host.py", "import numpy as np", f"import numpy as np\n{line}")
    report = as_json("test", directory, *SINGLE_CASE, "--strict", code=1 if kind else 0)
    assert [finding["kind"] for finding in report["findings"]] == [kind] * bool(kind)
    assert capfd.readouterr().out == ""


def test_json_reports_usage_error(as_json, tmp_path):
    assert as_json("test", "--shape", "big", code=2)["findings"][0]["kind"] == "usage"
    assert "has no op.json" in as_json("profile", tmp_path, code=1)["findings"][0]["message"]


def test_profile_gives_advice_with_its_line(new, edit, as_json):
    directory = new(EXP)
    edit(directory / "host.py", "    largest =", "    cores = 1\n    largest =")
    report = as_json("profile", directory, "--shape", "64,2048")
    assert report["advice"][0]["kind"] == "idle-cores"
    assert Path(report["advice"][0]["file"]).name == "host.py"
    assert report["estimated_us"] > 2 * report["bound_us"]


def test_check_evaluates_file_and_project(cli, new, as_json, tmp_path, monkeypatch):
    monkeypatch.setenv("NPU_LAB_PROGRESS", str(tmp_path / "progress.json"))
    answer = tmp_path / "answer.py"
    answer.write_text(repr(lab.solution("rmsnorm")), encoding="utf-8")
    assert "rmsnorm: passed" in cli("check", "rmsnorm", answer)
    report = as_json("check", "rmsnorm", new("rowwise"), code=1)
    assert report["correct"] is False and report["findings"][0]["kind"] == "wrong-values"
    assert "did you mean 'rmsnorm'" in cli("check", "rms-norm", answer, code=2)
