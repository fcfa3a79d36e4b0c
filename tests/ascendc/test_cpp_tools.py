"""Every tool accepts a C++ kernel, and uses C++ names in its output."""

import re
from pathlib import Path

import numpy as np
import pytest
from matplotlib.text import Text

import npu_lab as lab
from npu_lab.ascendc.magic import run_cell
from npu_lab.ascendc.toolchain import clang
from npu_lab.viz.charts import format_value

SOURCE = Path(__file__).with_name("tools_kernel.cpp").read_text("utf-8")
X = np.linspace(-2, 2, 8192, dtype=np.float32)
HOST = """
def host(x, tile=256):
    y = np.empty_like(x)
    exp_tiles[2](x, y, x.size // 2, tile)
    return y
"""
EXP, HAND_OVER = "Exp(yLocal, xLocal, tile);", r"inQueue.EnQue\(xLocal\);\s*xLocal = .*"


class Notebook(dict):
    def __init__(self, source=SOURCE):
        super().__init__(np=np, lab=lab, X=X, __name__="__main__")
        self.cell(source)
        exec(compile(HOST, "<ipython-input-1>", "exec"), self)

    def cell(self, source):
        run_cell("", source, self)


def get_figure_text(dashboard):
    assert dashboard.png
    return "\n".join(text.get_text() for text in dashboard.figure.findobj(Text))


def test_a_profile_of_a_launch_has_the_kernels_name():
    run = lab.profile(Notebook()["exp_tiles"][2], X, y := np.empty_like(X), 4096, 256)
    assert repr(run).startswith("exp_tiles on ")
    np.testing.assert_allclose(y, np.exp(X), rtol=1e-6)


def test_report_uses_cpp_lines_and_names():
    run = lab.profile(Notebook()["host"], np.tile(X, 16), tile=64)
    report = repr(run.report())
    assert EXP in report and "DataCopy(xLocal, xGm[i * tile], tile);" in report
    assert run.advice
    assert not re.search(r"asc\.|init_buffer|data_copy|enque|deque", report)


def test_a_slider_shows_a_kernel_by_its_name():
    assert format_value(Notebook()["exp_tiles"]) == "exp_tiles"


def test_a_slider_does_not_recompile(monkeypatch):
    explorer = lab.explore(Notebook()["host"], X, tile=[256, 1024])
    slow = explorer.run.time_us
    monkeypatch.delattr(clang, "run_tool")
    monkeypatch.delattr("npu_lab.ascendc.translation_unit.build_module")
    explorer.set(tile=1024)
    assert explorer.run.time_us < slow


@pytest.mark.parametrize("what", ["host, X", "exp_tiles[2], X, X.copy(), 4096"])
def test_explorer_recovers_after_cell_errors(what):
    notebook = Notebook()
    explorer = eval(f"lab.explore({what}, tile=[256, 1024], pictures=['timeline'])", notebook)
    first, instructions = explorer.png, explorer.run.instructions
    notebook.cell(SOURCE.replace(EXP, f"{EXP} Abs(yLocal, yLocal, tile);"))
    assert explorer.png != first and explorer.run.instructions == instructions + 32
    with pytest.raises(lab.CompileError):
        notebook.cell(SOURCE.replace("Exp(", "Expo("))
    assert "CompileError: notebook cell:21" in get_figure_text(explorer)
    assert "| Expo(yLocal, xLocal, tile);" in get_figure_text(explorer)
    notebook.cell(SOURCE.replace("share / tile", "share / (tile - 256)"))
    assert "share / (tile - 256)" in get_figure_text(explorer)
    assert explorer.error.findings[0].kind == "crash"
    notebook.cell(SOURCE)
    assert explorer.png == first


def test_the_stepper_shows_cpp_lines_and_names():
    stepper = lab.step(Notebook()["host"], X[:32], tile=8)
    records = stepper.run.launches[0].cores[0].records
    stepper.set(step=[record.call for record in records].index("Exp") + 1)
    assert "V runs Exp and writes yLocal[0:8]" in get_figure_text(stepper)
    assert re.search(rf"21 +{re.escape(EXP)}", get_figure_text(stepper))
    [result] = [shelf for shelf in stepper.shelves() if shelf.name == "outQueue"]
    np.testing.assert_allclose(result.values, np.exp(X[:8]), rtol=1e-6)


def test_replay_shows_race_effect():
    assert np.array_equal(lab.replay(host := Notebook()["host"], X).output, host(X))
    racy = lab.replay(Notebook(re.sub(HAND_OVER, "", SOURCE))["host"], X)
    assert "race" in {finding.kind for finding in racy.findings}
    assert not np.allclose(racy.output, np.exp(X))


def test_an_estimate_agrees_with_a_profile():
    host, x = Notebook()["host"], np.tile(X, 256)
    run = lab.profile(host, x, tile=8192)
    estimate = lab.estimate(host, lab.placeholder(x.shape, x.dtype), tile=8192)
    assert (estimate.gm_read_bytes, estimate.instructions) == (x.nbytes, run.instructions)
    assert estimate.time_us == pytest.approx(run.time_us)


@pytest.mark.torch
def test_pytorch_calls_a_cpp_kernel():
    import torch

    notebook, x = Notebook(), torch.from_numpy(X)
    operator = lab.register_torch(notebook["host"], "cpp_exp")
    torch.testing.assert_close(operator(x, tile=512), x.exp())
    torch.library.opcheck(operator, (x,))
    notebook["exp_tiles"][2](x, y := torch.empty_like(x), 4096, 256)
    torch.testing.assert_close(y, x.exp())
