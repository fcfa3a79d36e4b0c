"""`npu-lab run` runs scripts that were written for the real pyasc."""

import os
import subprocess
import sys

import pytest
from click.testing import CliRunner

import npu_lab as lab
from npu_lab.cli import main

IMPORTS = """import sys
import numpy as np
import asc
import asc.lib.runtime as rt
from asc.runtime import config
"""
WITH_FLAGS = """
@asc.jit
def double(x: asc.GlobalAddress, y: asc.GlobalAddress, share: int):
    x_gm, y_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x + asc.get_block_idx() * share, share)
    y_gm.set_global_buffer(y + asc.get_block_idx() * share, share)
    tile = asc.LocalTensor(x.dtype, asc.TPosition.VECIN, 0, 64)
    for start in range(0, share, 64):
        asc.data_copy(tile, x_gm[start:], 64)
        order(asc.HardEvent.MTE2_V)
        asc.add(tile, tile, tile, 64)
        order(asc.HardEvent.V_MTE3)
        asc.data_copy(y_gm[start:], tile, 64)
        order(asc.HardEvent.MTE3_MTE2)

def order(event):
    asc.set_flag(event, 0)
    asc.wait_flag(event, 0)
"""
WITH_QUEUES = """
@asc.jit
def double(x: asc.GlobalAddress, y: asc.GlobalAddress, share: asc.ConstExpr[int]):
    x_gm, y_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x + asc.get_block_idx() * share)
    y_gm.set_global_buffer(y + asc.get_block_idx() * share)
    pipe = asc.TPipe()
    loads, stores = asc.TQue(asc.TPosition.VECIN, 2), asc.TQue(asc.TPosition.VECOUT, 2)
    pipe.init_buffer(loads, 2, 64 * x.dtype.sizeof())
    pipe.init_buffer(stores, 2, 64 * x.dtype.sizeof())
    for start in range(0, share, 64):
        step(x_gm[start:], y_gm[start:], loads, stores)

@asc.jit
def step(src: asc.GlobalTensor, dst: asc.GlobalTensor, loads: asc.TQue, stores: asc.TQue):
    tile, result = loads.alloc_tensor(src.dtype), stores.alloc_tensor(dst.dtype)
    asc.data_copy(tile, src, 64)
    loads.enque(tile)
    tile = loads.deque(src.dtype)
    asc.add(result, tile, tile, 64)
    loads.free_tensor(tile)
    stores.enque(result)
    result = stores.deque(dst.dtype)
    asc.data_copy(dst, result, 64)
    stores.free_tensor(result)
"""
MAIN = """
if __name__ == "__main__":
    config.set_platform(config.Backend.Model, config.Platform.Ascend910B4)
    x = np.arange(1024, dtype=np.float32)
    y = x * 0
    double[4, rt.current_stream()](x, y, 256)
    assert (y == 2 * x).all()
    print("doubled", sys.argv[1:])
"""
VALID_SCRIPT = IMPORTS + WITH_FLAGS + MAIN


@pytest.fixture
def run(tmp_path):
    def run(text, *args, options=()):
        (tmp_path / "script.py").write_text(text, encoding="utf-8")
        command = ["run", *options, str(tmp_path / "script.py"), *args]
        return CliRunner().invoke(main, command, catch_exceptions=False)

    return run


@pytest.mark.parametrize("kernel", [WITH_FLAGS, WITH_QUEUES], ids=["flags", "queues"])
def test_a_pyasc_script_runs_unchanged_on_the_chip_that_it_chooses(kernel, run):
    result = run(IMPORTS + kernel + MAIN)
    assert result.exit_code == 0
    for text in ("doubled", "emulated 910B4", "double[4]", "4 KiB read", "estimate"):
        assert text in result.output


@pytest.mark.torch
def test_cpu_tensors_are_filled_in_place(run):
    script = VALID_SCRIPT.replace("numpy as np", "torch").replace("np.", "torch.")
    assert "doubled" in run(script).output


def test_trailing_arguments_are_passed_to_script(run):
    assert "doubled ['--report', '-h', 'x']" in run(VALID_SCRIPT, "--report", "-h", "x").output


def test_script_imports_sibling_modules(run, tmp_path):
    (tmp_path / "neighbour.py").write_text(IMPORTS + WITH_FLAGS, encoding="utf-8")
    assert run(IMPORTS + "from neighbour import double" + MAIN).exit_code == 0
    assert "neighbour" not in sys.modules


def test_run_restores_process_state(run):
    before = sys.argv, list(sys.path), lab.current_device()
    run(VALID_SCRIPT)
    assert (sys.argv, sys.path, lab.current_device()) == before
    assert "asc" not in sys.modules


def test_a_kernel_error_is_explained_with_no_traceback(run):
    result = run(VALID_SCRIPT.replace("order(asc.HardEvent.MTE2_V)", "pass"))
    assert result.exit_code == 1
    assert "race:" in result.output
    assert "asc.add(tile, tile, tile, 64)" in result.output
    assert "Traceback" not in result.output


def test_a_warning_is_shown_but_is_no_failure(run):
    result = run(VALID_SCRIPT.replace("range(0, share, 64)", "range(0, abs(share), 64)"))
    assert result.exit_code == 0
    assert result.output.count("not-portable: ") == 1


def test_unsupported_feature_outside_kernel_is_reported(run):
    result = run(IMPORTS + "asc.adv.Matmul")
    assert result.exit_code == 1
    assert "not emulated" in result.output


def test_unsupported_pyasc_import_is_reported(run):
    result = run("from asc.lib.host import MultiCoreMatmulTiling")
    assert result.exit_code == 1
    assert "asc.lib.host.MultiCoreMatmulTiling is not emulated" in result.output
    assert "script.py" in result.output


@pytest.mark.parametrize(
    ("old", "new", "error"),
    [
        ("tile, 64)", "tile, size)", "NameError"),
        ("2 * x", "3 * x", "AssertionError"),
        ("x * 0", "(", "SyntaxError"),
    ],
)
def test_traceback_shows_only_script_frames(old, new, error, run):
    result = run(VALID_SCRIPT.replace(old, new))
    assert result.exit_code == 1
    assert error in result.output
    files = [line for line in result.output.splitlines() if line.startswith("  File ")]
    assert files
    assert all("script.py" in line for line in files)


@pytest.mark.parametrize(("status", "exit_code"), [(0, 0), (3, 1)])
def test_sys_exit_still_gives_a_profile(status, exit_code, run):
    result = run(f"{VALID_SCRIPT}    sys.exit({status})")
    assert result.exit_code == exit_code
    assert "double[4]" in result.output


def test_the_report_is_written(run, tmp_path):
    assert run(VALID_SCRIPT, options=["--report", str(tmp_path / "out.html")]).exit_code == 0
    assert "double" in (tmp_path / "out.html").read_text(encoding="utf-8")


def test_missing_report_directory_is_rejected_before_run(run, tmp_path):
    result = run(VALID_SCRIPT, options=["--report", str(tmp_path / "missing" / "out.html")])
    assert result.exit_code == 2
    assert "doubled" not in result.output


def test_report_option_after_script_prints_warning(tmp_path):
    (tmp_path / "empty.py").touch()
    result = CliRunner().invoke(main, ["run", str(tmp_path / "empty.py"), "--report", "a.html"])
    assert "put it before SCRIPT" in result.output


TESTS = """
import pytest

@pytest.mark.parametrize("count", [1024, 1000], ids=["whole", "ragged"])
def test_double(count):
    x = np.arange(count, dtype=np.float32)
    y = x * 0
    double[4](x, y, 256)
    assert (y == 2 * x).all()
"""


def run_in_subprocess(path, *args):
    """In a process of its own, so that one pytest does not run inside another."""
    command = [sys.executable, "-m", "npu_lab", "run", path, *args]
    env = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = subprocess.run(command, capture_output=True, text=True, env=env)
    return done.returncode, done.stdout + done.stderr


def test_a_file_of_tests_is_run_by_pytest_and_a_failure_shows_its_finding(tmp_path):
    (tmp_path / "test_double.py").write_text(IMPORTS + WITH_QUEUES + TESTS, encoding="utf-8")
    status, output = run_in_subprocess(tmp_path / "test_double.py")
    assert status == 1
    assert "1 of 2 tests failed" in output
    assert "out-of-bounds: data_copy runs outside `x` in GM" in output
    assert "npu_lab" not in output
    assert run_in_subprocess(tmp_path, "-k", "whole")[0] == 0


def test_collection_error_does_not_stop_other_test_files(tmp_path):
    (tmp_path / "test_double.py").write_text(IMPORTS + WITH_QUEUES + TESTS, encoding="utf-8")
    (tmp_path / "test_cube.py").write_text("import asc\nasc.adv.TCubeTiling", encoding="utf-8")
    status, output = run_in_subprocess(tmp_path, "-k", "whole")
    assert status == 1
    assert "1 passed" in output
    assert "asc.adv.TCubeTiling is not emulated" in output
    assert "npu_lab" not in output


def test_pytest_runs_tests_that_script_does_not_call(tmp_path):
    text = IMPORTS + WITH_QUEUES + TESTS + "if __name__ == '__main__':\n    print('hello')"
    (tmp_path / "double.py").write_text(text, encoding="utf-8")
    assert "1 of 2 tests failed" in run_in_subprocess(tmp_path / "double.py")[1]


def test_file_that_calls_its_tests_runs_as_script(run):
    result = run(IMPORTS + WITH_QUEUES + TESTS + "test_double(1024)")
    assert result.exit_code == 0
    assert "double[4]" in result.output


def test_run_fails_if_every_test_is_skipped(tmp_path):
    text = "import pytest\npytest.importorskip('no_such_package')\n" + TESTS
    (tmp_path / "test_skipped.py").write_text(text, encoding="utf-8")
    status, output = run_in_subprocess(tmp_path / "test_skipped.py")
    assert status == 1
    assert "no_such_package" in output
    assert "no test in test_skipped.py ran" in output


@pytest.mark.torch
def test_npu_tensor_is_copy_accessible_to_emulator(tmp_path):
    main = """
import torch, torch_npu
host = torch.arange(1024.0)
x, y = host.npu(), torch.zeros(1024, device="npu:0")
assert x.is_npu and (x + 1).is_npu and x.npu() is x and not host.is_npu
double[4](x, y, 256)
torch.npu.synchronize()
x += 1
assert torch.equal(y.cpu(), 2 * host) and host[0] == 0
for device in (torch.device("npu:0"), torch.device("npu", 0), x.device):
    moved = host.to(device)
    double[4](x, moved, 256)
    assert moved.is_npu and moved[0] == 2 and host[0] == 0
assert not x.to(torch.device("cpu")).is_npu and not host.to(host.device).is_npu
"""
    (tmp_path / "on_npu.py").write_text(IMPORTS + WITH_QUEUES + main, encoding="utf-8")
    status, output = run_in_subprocess(tmp_path / "on_npu.py")
    assert status == 0, output
