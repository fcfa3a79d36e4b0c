import json
import re
import subprocess
import sys

import numpy as np
import pytest

import npu_lab as lab

X = np.random.default_rng(0).standard_normal((5, 100)).astype(np.float32)


def test_generated_project_passes_without_findings(cli, any_project):
    table, *remarks, summary = cli("test", any_project).split("\n\n")
    rows = table.splitlines()[2:]
    assert all(re.search("EXAMPLE|VALUE_RANGES|--strict", remark) for remark in remarks)
    assert all(row.endswith(" ok") for row in rows)
    assert summary.strip().partition("; not tested")[0] == f"{len(rows)} passed, 0 failed"
    declared = json.loads((any_project / "op.json").read_bytes())["inputs"][0]["dtype"]
    assert {row.split()[0].split("/")[0] for row in rows} == set(declared)


def test_generated_tests_pass_under_pytest(new):
    command = [sys.executable, "-m", "pytest", "-q", "-k", "float32 and 163x83"]
    done = subprocess.run(command, cwd=new("rowwise"), capture_output=True, text=True)
    assert "10 passed" in done.stdout, done.stdout


def test_known_operators_get_their_formula_and_others_a_marked_example(new):
    softmax, other = new("softmax_custom.json"), new("quantize.json", folder="other")
    powers = np.exp(X.astype(np.float64))
    np.testing.assert_allclose(lab.load_project(softmax)(X, axis=0), powers / powers.sum(0), 2e-5)
    for name in ("kernel.py", "reference.py"):
        assert "EXAMPLE" in (other / name).read_text(encoding="utf-8")
        assert "EXAMPLE" not in (softmax / name).read_text(encoding="utf-8")


def test_edited_rowwise_template_computes_rmsnorm(cli, new, edit):
    directory, gamma = new("rowwise"), X[0]
    exact = X / np.sqrt((X.astype(np.float64) ** 2).mean(-1, keepdims=True) + 1e-6) * gamma
    assert not np.allclose(lab.load_project(directory)(X, gamma), exact, 1e-2)
    for old, new_text in {
        'float("-inf")': "0.0",
        "asc.reduce_max(result, x_local,": "asc.mul(y_local, x_local, x_local, count)\n"
        "            asc.reduce_sum(result, y_local,",
        "asc.max(": "asc.add(",
        "largest = so_far": "asc.muls(so_far, so_far, 1.0 / cols.cast(asc.float32), 1)\n"
        "        asc.adds(so_far, so_far, eps, 1)\n"
        "        asc.sqrt(so_far, so_far, 1)\n"
        "        root = so_far",
        "adds(y_local, x_local, largest * -1.0,": "muls(y_local, x_local, 1.0 / root,",
        "asc.adds(y_local, y_local, eps, count)": "",
    }.items():
        edit(directory / "kernel.py", old, new_text)
    np.testing.assert_allclose(lab.load_project(directory)(X, gamma), exact, 1e-5)
    assert "values miss the tolerance" in cli("test", directory, "--shape", "7,83", code=1)


def test_two_loaded_projects_keep_their_own_kernels(new):
    square, add = map(lab.load_project, (new("elementwise"), new("add_custom.json", folder="add")))
    assert square(np.float32([3])) == 9
    assert add(np.int32([3]), np.int32([4])) == 7
    assert not {"kernel", "host"} & set(sys.modules)


def test_new_never_overwrites(cli, new):
    directory = new("elementwise")
    (directory / "kernel.py").write_text("# mine")
    assert "not empty" in cli("new", directory, "--template", "rowwise", code=1)
    assert (directory / "kernel.py").read_text() == "# mine"


def test_inputs_that_violate_definition_are_rejected(cli, new):
    directory = new("add_rms.json")
    assert "[7, 83], but op.json declares [-1, -1, -1]" in cli(
        "test", directory, "--shape", "7,83", code=1
    )
    assert "scale has shape [9], but op.json declares [100]" in cli(
        "test", directory, "--shape", "2x3x9", code=1
    )
    assert "declares float16 for x, not float32" in cli(
        "test", directory, "--dtype", "float", code=1
    )
    with pytest.raises(ValueError, match="x is float64, but op.json declares float16 or float32"):
        lab.load_project(new("elementwise", folder="other"))(np.ones(4))


@pytest.mark.parametrize(
    ("name", "old", "changed", "message"),
    [
        ("host.py", "return outputs[0]", "return outputs[0].astype('f8')", "y is float64, but"),
        ("host.py", "return outputs[0]", "return outputs[0].T", "y has shape (83, 7), but"),
        ("host.py", "return outputs[0]", "return outputs * 2", "declares 1 output"),
        ("host.py", "return outputs[0]", "return outputs[0] * np.nan", "581 of 581 values miss"),
        ("host.py", "return outputs[0]", "return outptus", "host.py, line"),
        ("kernel.py", "import npu_lab.asc as asc", "def oops(:", "kernel.py, line 3: SyntaxError"),
        ("kernel.py", "    queue.enque(raw)\n", "", "queue-misuse"),
        ("op.json", '"format_version": 1', '"format_version": 2', "upgrade npu-lab"),
        ("op.json", '"my_op"', '"renamed"', 'function is "renamed"'),
    ],
)
def test_project_error_reports_cause(cli, new, edit, name, old, changed, message):
    directory = new("elementwise")
    edit(directory / name, old, changed)
    assert message in cli("test", directory, "--shape", "7,83", "--dtype", "half", code=1)


def test_the_bin_files_hold_the_raw_input_and_the_rounded_reference(cli, new):
    directory = new("elementwise")
    cli("test", directory, "--shape", "7,83", "--dtype", "float16", "--save-bin")
    x = np.fromfile(directory / "input" / "input_x.bin", np.float16)
    golden = np.fromfile(directory / "output" / "golden.bin", np.float16)
    assert x.size == 7 * 83
    np.testing.assert_array_equal(golden, (x.astype(np.float64) ** 2).astype(np.float16))


@pytest.mark.parametrize(
    "line", ["ATTRIBUTES = [{}]", '    """The shape of each input, given that of x."""']
)
def test_project_that_exits_fails(cli, new, edit, line):
    directory = new("elementwise")
    edit(directory / "cases.py", line, f"{line}; raise SystemExit(0)")
    assert "SystemExit" in cli("test", directory, "--shape", "5", code=1)


def test_build_without_pyasc_writes_script_and_reports_install_command(cli, new, monkeypatch):
    directory = new("rowwise")
    monkeypatch.setenv("NPU_LAB_PYASC", str(directory / "no-python"))
    (directory / "build").mkdir()
    for name in ("my_op_float16.cpp", "my_op_mine.cpp"):
        (directory / "build" / name).touch()
    assert "npu-lab doctor --install-pyasc" in cli("build", directory, code=1)
    assert [path.name for path in directory.glob("build/*.cpp")] == ["my_op_mine.cpp"]
    assert not any("npu_lab" in path.read_text() for path in (directory / "build").iterdir())
    assert "ok   float16/float16 (7, 83)" in cli("run", directory / "build" / "run_on_board.py")


@pytest.mark.pyasc
def test_real_pyasc_translates_every_generated_project(cli, any_project):
    assert "(bisheng) has not been run" in cli("build", any_project)
    declared = json.loads((any_project / "op.json").read_bytes())["inputs"][0]["dtype"]
    sources = [path.read_text() for path in (any_project / "build").glob("*.cpp")]
    assert len(set(sources)) == len(set(declared) - {"bfloat16"})
    assert all("AscendC::DataCopyPad" in source for source in sources)


def test_doctor_passes_without_pyasc_and_fails_without_the_lessons(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("NPU_LAB_PYASC", str(tmp_path / "no-python"))
    assert "optional  pyasc" in cli("doctor")
    monkeypatch.setattr("npu_lab.machine.resources.get_resource_path", lambda directory: tmp_path)
    assert "FAILED    Lessons" in cli("doctor", code=1)
