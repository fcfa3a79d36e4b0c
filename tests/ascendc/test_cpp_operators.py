"""Operator projects: their own host functions plan the launch, from Python or by aclnn."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import npu_lab as lab
from npu_lab.ascendc.operators import Attribute, load_operator
from npu_lab.ascendc.programs import run_program
from npu_lab.cli import main

PROGRAMS = Path(__file__).with_name("programs")
X = np.random.default_rng(0).normal(size=(3, 64)).astype(np.float32)
HOST_FAULTS = {
    "fails": "TilingFunc fails for x: float32[3, 64]",
    "null": "null pointer",
    "divide": "divided by zero",
    "values": "ValueDepend",
    "unsaved": "never stores",
    "unsized": "passes 0 bytes",
    "swapped": "disagree about the tiling struct",
    "blocks": "asks for 0 blocks",
    "key": "SetTilingKey(3)",
}
CALL_FAULTS = {
    "dtype": "not defined for x: float32, y: float16",
    "small": "outside `yMemory`",
    "workspace": "0 bytes of workspace",
    "again": "has been run already",
    "early": "has not waited",
}


@pytest.fixture(scope="module")
def row_scale():
    return load_operator(PROGRAMS / "RowScale")


def assert_fault_location(finding, fault, expected_text):
    assert expected_text in " ".join(finding.message.split())
    assert all(fault in site.text.partition("// blame:")[2].split() for site in finding.sites)


def test_definition_matches_opdef(row_scale):
    definition = row_scale.definition
    assert definition.combinations == [
        dict.fromkeys(("x", "bias", "y"), dtype) for dtype in ("float32", "float16")
    ]
    assert [port.kind for port in definition.ports] == ["required", "optional", "required"]
    assert definition.attributes[:2] == (
        Attribute("scale", "float", False, 0.1),
        Attribute("window", "list_int", True, None),
    )
    assert "ascend310b" in row_scale.notes[0] and "910B's rules" in repr(row_scale)


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_attributes_and_optional_inputs_reach_the_kernel(row_scale, dtype):
    x, bias = X.astype(dtype), np.arange(32, dtype=dtype)
    part = x[:, 16:48].astype(np.float64)
    run = lab.profile(row_scale, x, window=(16, 48))
    assert not run.findings and run.output.dtype == dtype and run.launches[0].blocks == 3
    np.testing.assert_allclose(run.output, 0.1 * part, rtol=2e-3)
    np.testing.assert_allclose(row_scale(x, bias, scale=2, window=[16, 48]), 2 * part + bias, 2e-3)


def test_platform_info_matches_current_device(row_scale):
    assert row_scale.plan_launch(X, window=(0, 32)).workspace_bytes == 2**24 + 3 * 1024
    with lab.device(cores=2), pytest.raises(lab.KernelError, match="TilingFunc fails"):
        row_scale(X, window=(0, 32))


@pytest.mark.parametrize("fault", HOST_FAULTS)
def test_tilingfunc_fault_reports_line(row_scale, fault):
    with pytest.raises(lab.KernelError) as raised:
        row_scale(X, window=(0, 32), fault=fault)
    assert_fault_location(*raised.value.findings, fault, HOST_FAULTS[fault])


def test_invalid_arguments_report_cause(row_scale):
    with pytest.raises(TypeError, match="`window` is missing"):
        row_scale(X)
    with pytest.raises(TypeError, match="not defined for x: float32, bias: float16"):
        row_scale(X, X.astype(np.float16), window=(0, 32))
    with pytest.raises(TypeError, match="`scale` has the type float"):
        row_scale(X, window=(0, 32), scale="2")
    with pytest.raises(lab.KernelError, match=r"the shape \(3, -32\)"):
        row_scale(X, window=(32, 0))


def test_a_tiling_key_chooses_the_instance_of_a_template(capsys):
    fill = load_operator(PROGRAMS / "Fill")
    assert not fill.notes and not fill.check_portability()
    for step, as_float, dtype in (10, False, np.int32), (20, True, np.float32):
        y = fill([4], step=step, as_float=as_float)
        assert y.dtype == dtype and y.tolist() == [0, step, 2 * step, 3 * step]
    assert fill([4], step=10, out=np.empty(2, np.float32)).tolist() == [0, 10]
    with pytest.raises(lab.KernelError, match=r"STEP = \[10, 20\]"):
        fill([4], step=30)
    with pytest.raises(lab.KernelError, match="OP_CHECK_IF"):
        fill([9], step=10)
    assert "9 is too many" in capsys.readouterr().err


def test_lists_of_dtypes_must_be_equally_long(tmp_path):
    path = shutil.copytree(PROGRAMS / "Fill", tmp_path / "Fill") / "op_host" / "fill_def.cpp"
    path.write_text(path.read_text().replace("DataTypeList", "DataType"))
    with pytest.raises(lab.CompileError, match=r"fill_def.cpp:8: `size` lists 1 dtypes"):
        load_operator(tmp_path / "Fill")


def test_a_program_calls_an_operator_by_aclnn():
    words = ["run", str(PROGRAMS / "call_row_scale.cpp")]
    result = CliRunner().invoke(main, [*words, "--project", str(PROGRAMS / "RowScale")])
    # Element [i, j] of the transposed view is i + 2 * j.
    assert result.exit_code == 0 and result.stdout.startswith("8 23.5\n"), result.output
    assert "row_scale[2]" in result.stdout and "ascend310b" in result.stderr
    assert "--project DIR" in CliRunner().invoke(main, words).stderr


@pytest.mark.parametrize("fault", CALL_FAULTS)
def test_aclnn_fault_reports_line(fault):
    outcome = run_program(PROGRAMS / "call_row_scale.cpp", [fault], PROGRAMS / "RowScale")
    assert_fault_location(*outcome.findings, fault, CALL_FAULTS[fault])


def test_operator_without_outputs_updates_input_and_skips_inference(tmp_path):
    for side in ("op_host", "op_kernel"):
        (tmp_path / side).mkdir()
    (tmp_path / "op_host" / "bump.cpp").write_text("""
#include <array>
#include "register/op_def_registry.h"
static uint32_t Tile(gert::TilingContext* context) {
    context->GetTilingData<std::array<int, 2>>();
    return context->SetBlockDim(1);
}
static uint32_t Shape(gert::InferShapeContext* at) { return at->GetOutputShape(0)->GetDim(0); }
struct Bump : ops::OpDef {
    Bump(const char* name) : OpDef(name) {
        Input("x").DataType({ge::DT_INT32, ge::DT_INT64});
        SetInferShape(Shape).AICore().SetTiling(Tile).AddConfig("ascend910b");
    }
};
OP_ADD(Bump);""")
    (tmp_path / "op_kernel" / "bump.cpp").write_text("""
#include "kernel_operator.h"
struct Plan { int numbers[sizeof(DTYPE_X) / 2]; };
__global__ __aicore__ void bump(GM_ADDR x, GM_ADDR workspace, GM_ADDR tiling) {
    GET_TILING_DATA_WITH_STRUCT(Plan, plan, tiling);
    *(__gm__ DTYPE_X*)x = 7;
}""")
    bump, x = load_operator(tmp_path), np.array([6, 1], np.int32)
    run = lab.profile(bump, x)
    assert run.output is None and x.tolist() == [7, 1] and not run.findings
    with pytest.raises(lab.KernelError, match="passes 8 bytes, but the kernel reads 16"):
        bump(x.astype(np.int64))
