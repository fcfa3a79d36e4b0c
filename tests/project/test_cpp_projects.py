"""Operator projects in Ascend C: those that we generate, and those that come from elsewhere."""

import json
import re
import zipfile
from pathlib import Path

import numpy as np
import pytest

import npu_lab as lab
from npu_lab.project.definition import parse_definition
from npu_lab.project.folder import Project

CPP = ("--language", "cpp")
SINGLE_CASE = ("--shape", "7,83", "--dtype", "float32")
X = np.random.default_rng(0).standard_normal((3, 5, 100)).astype(np.float32)


def create_definition(op, inputs, outputs="y", attrs=(), types=("float",), shapes={}):  # noqa: B006
    def tensors(names):
        return [{"name": name, "type": list(types), "shape": shapes.get(name)} for name in names]

    return {"op": op, "inputs": tensors(inputs), "outputs": tensors(outputs), "attrs": [*attrs]}


@pytest.fixture
def foreign(new, edit):
    """Nothing but op_host/ and op_kernel/, as an exam hands it out. It computes x * x."""
    directory = new(create_definition("MyOp", "x"), *CPP)
    edit(directory / "op_kernel/my_op.cpp", "EXAMPLE", "My")
    for path in filter(Path.is_file, directory.iterdir()):
        path.unlink()
    return directory


@pytest.mark.parametrize(
    ("source", "dtype"),
    [
        ("add_custom.json", "int32"),
        pytest.param("layer_norm_grad.json", "float", marks=pytest.mark.thorough),
        ("quantize.json", "int8"),
    ],
)
def test_a_generated_project_passes_its_cases(cli, new, source, dtype):
    _table, *remarks, _summary = cli("test", new(source, *CPP), "--dtype", dtype).split("\n\n")
    assert all(re.search("EXAMPLE|VALUE_RANGES|--strict", remark) for remark in remarks)


def test_generated_layer_norm_passes_aclnn_program(cli, new):
    directory = new("layer_norm.json", *CPP)
    cli("test", directory, "--strict")
    assert "test passed" in cli("run", directory / "main.cpp", "--project", directory)


def test_generated_softmax_is_correct_on_every_axis(cli, new):
    axis = {"name": "axis", "type": "int", "default": -1}
    directory = new(create_definition("SoftmaxCustom", "x", attrs=[axis]), *CPP)
    cli("test", directory, "--strict")
    softmax, powers = lab.load_project(directory), np.exp(X.astype(np.float64))
    for axis in (0, 1, -1):
        expected = powers / powers.sum(axis, keepdims=True)
        np.testing.assert_allclose(softmax(X, axis=axis), expected, 2e-5)
    np.testing.assert_array_equal(softmax(X, 1), softmax(X, axis=1))


def test_generated_exp_is_correct_and_uses_every_core(new):
    x = np.linspace(-9, 9, 400_001, dtype=np.float32)
    run = lab.profile(lab.load_project(new(create_definition("Exp", "x"), *CPP)), x)
    np.testing.assert_allclose(run.output, np.exp(x.astype(np.float64)), 1e-6)
    assert run.launches[0].blocks == 40 and not run.findings and not run.advice


def test_unusual_names_shapes_and_defaults_compile(cli, new):
    attrs = [
        {"name": "lambda", "type": "float", "default": "-inf"},
        {"name": "tile", "type": "int"},
        {"name": "note", "type": "string", "default": '"); exit(3); // \\ 就近'},
    ]
    shapes = {"class": [4, 8], "输入": [3], "tiling": [8, 4]}
    document = create_definition(
        "my op", ["class", "输入"], ["Class", "tiling"], attrs, shapes=shapes
    )
    directory = new(document, *CPP)
    cli("test", directory)
    defaults = [attr.default for attr in Project(directory).definition.attrs]
    assert defaults == [-np.inf, None, attrs[2]["default"]]


def test_a_blank_project_compiles_and_fails(cli, new):
    assert "stores nothing" in cli("test", new("elementwise", "--blank"), *SINGLE_CASE, code=1)


def test_project_without_reference_fails_unless_rules_only(cli, foreign, as_json):
    report = as_json("test", foreign, *SINGLE_CASE, code=1)
    assert [finding["kind"] for finding in report["findings"]] == ["values-unchecked"]
    output = cli("test", foreign, *SINGLE_CASE, "--rules-only", "--strict")
    assert "Only the chip's rules were checked" in output
    report = as_json("profile", foreign, *SINGLE_CASE, code=1)
    assert report["findings"][0]["kind"] == "values-unchecked" and report["estimated_us"] > 0
    assert as_json("profile", foreign, *SINGLE_CASE, "--rules-only")["values_checked"] is False


def test_values_are_compared_with_formula_or_reference(cli, foreign):
    cli("test", foreign, "--strict", "--formula", "y = square(x)")
    assert "miss the tolerance" in cli("test", foreign, *SINGLE_CASE, "--formula", "x * 2", code=1)
    assert "name 'z' is not defined" in cli("test", foreign, *SINGLE_CASE, "--formula", "z", code=1)
    (foreign / "reference.py").write_text("def golden(x):\n    return x * x\n")
    cli("test", foreign, *SINGLE_CASE, "--strict")


@pytest.mark.parametrize(
    ("side", "old", "changed", "kind"),
    [
        ("op_kernel", "Mul(yLocal,", "Mull(yLocal,", "compile-error"),
        ("op_host", "tiling.set_tile(tile);", "tiling.set_tyle(tile);", "compile-error"),
        ("op_host", "tiling.set_tile(tile);", "tiling.set_tile(tile / (cores - 40));", "crash"),
        ("op_kernel", "Mul(yLocal, xLocal,", "Mul(yLocal, xLocal[1],", "misaligned"),
    ],
)
def test_json_reports_error_line(foreign, edit, as_json, side, old, changed, kind):
    edit(foreign / side / "my_op.cpp", old, changed)
    finding = as_json("test", foreign, *SINGLE_CASE, code=1)["findings"][0]
    assert finding["kind"] == kind
    assert changed in Path(finding["file"]).read_text().splitlines()[finding["line"] - 1]


def test_check_gives_the_line_of_a_compile_error(foreign, edit, as_json):
    edit(foreign / "op_kernel/my_op.cpp", "Mul(yLocal,", "Mull(yLocal,")
    [finding] = as_json("check", "sinh", foreign, code=1)["findings"]
    assert finding["kind"] == "compile-error" and "Mull" in finding["message"] and finding["line"]


def test_an_infer_shape_that_disagrees_with_the_reference_is_a_warning(cli, foreign, edit):
    edit(
        foreign / "op_host/my_op.cpp",
        "= shape;",
        "= shape; context->GetOutputShape(0)->SetDim(0, 1);",
    )
    assert "InferShape gives (1, 83)" in cli("test", foreign, *SINGLE_CASE, "--formula", "x * x")


def test_edited_rowwise_template_passes_final_exercise(cli, new, edit, tmp_path, monkeypatch):
    monkeypatch.setenv("NPU_LAB_PROGRESS", str(tmp_path / "progress.json"))
    directory = new("rowwise", *CPP)
    for old, new_text in {
        "ReduceMax(result, xLocal,": "Mul(yLocal, xLocal, xLocal, count);ReduceSum(result, yLocal,",
        "= start == 0 ||": "+= found / int32_t(tiling.cols);  //",
        "Adds(yLocal, xLocal, -largest,": "Muls(yLocal, xLocal, 1.0f / sqrt(largest + tiling.eps),",
        "Adds(yLocal, yLocal, tiling.eps, count);": "",
    }.items():
        edit(directory / "op_kernel/my_op.cpp", old, new_text)
    assert lab.check("rmsnorm", directory).passed


def test_advice_names_the_calls_of_ascend_c(cli, new):
    assert "`WholeReduceSum`" in cli("profile", new("rowwise", *CPP), "--shape", "320,1024")


def test_build_archives_sources_unless_device_rule_is_violated(cli, new, edit):
    directory = new("rowwise", *CPP)
    kernel = directory / "op_kernel/my_op.cpp"
    assert "has not been run" in cli("build", directory)
    with zipfile.ZipFile(directory / "build/MyOp.zip") as archive:
        assert archive.read("MyOp/op_kernel/my_op.cpp") == kernel.read_bytes()
        packed = parse_definition(json.loads(archive.read("MyOp/MyOp.json")))
    assert packed.combinations == Project(directory).operator.combinations
    assert packed.attrs[0].default == pytest.approx(1e-6)
    edit(kernel, "-largest,", "float(-0.1 * largest),")
    assert "done in double" in cli("build", directory, code=1)
    assert not (directory / "build/MyOp.zip").exists()
