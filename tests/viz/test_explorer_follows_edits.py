"""An explorer runs the current version of the learner's code, on its original data."""

import numpy as np
import pytest
from IPython.core.interactiveshell import InteractiveShell
from matplotlib.text import Text

LESSON = """
import functools, types
import numpy as np
import npu_lab as lab
import npu_lab.asc as asc

SCALE, OPTIONS, extra = 1.0, {"shift": 0.0}, types.SimpleNamespace(gain=1)
bias = np.zeros(128, np.float32)
x = np.ones(128, np.float32)

@asc.jit
def compute(tensor, count):
    asc.muls(tensor, tensor, SCALE, count)

@asc.jit
def kernel(x: asc.GlobalAddress, y: asc.GlobalAddress, tile: int):
    x_gm, y_gm = asc.GlobalTensor(), asc.GlobalTensor()
    x_gm.set_global_buffer(x)
    y_gm.set_global_buffer(y)
    local = asc.LocalTensor(asc.float32, asc.TPosition.VECCALC, 0, 128)
    for start in range(0, 128, tile):
        asc.data_copy(local, x_gm[start:], tile)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        compute(local, tile)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.data_copy(y_gm[start:], local, tile)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)

def host(x, tile):
    y = np.empty_like(x)
    kernel[1](x * extra.gain + bias + OPTIONS["shift"], y, tile)
    return y

def reference(x):
    return x

explorer = lab.explore(host, x, tile=[64, 128], pictures=["error"], reference=reference)
"""
ORIGINAL_TITLE, EDITED_TITLE = "Worst relative error 0", "Worst relative error 1"


@pytest.fixture
def cell():
    shell = InteractiveShell()

    def run_cell(source):
        result = shell.run_cell(source)
        result.raise_error()
        return result.result

    run_cell(LESSON + "explorer.set(tile=128)")
    return run_cell


def get_title_after_move(cell):
    return cell("explorer.sliders['tile'].index = 0\nexplorer.figure.titles[0]")


def get_figure_text(cell):
    return "\n".join(text.get_text() for text in cell("explorer.figure").findobj(Text))


@pytest.mark.parametrize(
    "edit",
    [
        "SCALE = 2.0",
        "OPTIONS['shift'] = 1.0",
        "extra.gain = 2",
        "bias = bias + 1",
        "bias[77] = 1",
        "@asc.jit\ndef compute(tensor, count):\n    asc.adds(tensor, tensor, 1.0, count)",
        "def host(x, tile):\n    return lab.ops.exp(0 * x) * 2",
        "def reference(x):\n    return x / 2",
    ],
)
def test_edit_invalidates_cached_frame(cell, edit):
    assert cell("explorer.figure.titles") == [ORIGINAL_TITLE]
    cell(edit)
    assert get_title_after_move(cell) == EDITED_TITLE


def test_cached_frame_is_reused_without_edit(cell):
    first = cell("explorer").get_frame((0,))
    cell("unrelated = 1")
    assert cell("explorer").get_frame((0,)) is first


def test_explorer_reports_undefined_name_with_line(cell):
    cell("@asc.jit\ndef compute(tensor, count):\n    asc.muls(tensor, tensor, GAIN, count)")
    assert "GAIN" in get_title_after_move(cell)
    assert "3 | asc.muls(tensor, tensor, GAIN, count)" in get_figure_text(cell)
    cell("GAIN = 2.0")
    assert cell("explorer.png and explorer.figure.titles") == [EDITED_TITLE]


def test_explorer_reports_error_in_reference(cell):
    cell("def reference(x):\n    return x.maen()")
    assert get_title_after_move(cell).startswith("AttributeError")
    assert "2 | return x.maen()" in get_figure_text(cell)


def test_redefined_host_that_rejects_the_arguments_is_reported(cell):
    cell("original = host\ndef host(x, tile_length): ...")
    assert get_title_after_move(cell).startswith("TypeError")
    assert "no longer fits this explorer" in " ".join(get_figure_text(cell).split())
    cell("host = original")
    assert cell("explorer.png and explorer.figure.titles") == [ORIGINAL_TITLE]


def test_arguments_are_copied_and_mutation_is_reported(cell):
    cell("stepper = lab.step(host, x, tile=64)\nx[:] = 5")
    assert get_title_after_move(cell) == ORIGINAL_TITLE
    cell("stepper.set(step=1)")
    for name in ("explorer", "stepper"):
        np.testing.assert_array_equal(cell(f"{name}.run.args[0]"), 1)
        assert "This shows x as it was" in cell(f"str({name}.widget)")
    np.testing.assert_array_equal(cell("stepper.shelves()[0].values"), 1)


CURVE_EXPLORER = """
curves = lab.explore(host, x, tile=[32, 64, 128], pictures=["error_curve"], reference=reference)
"""


@pytest.mark.parametrize("edit", ["SCALE = 2.0", "def reference(x):\n    return x / 2"])
def test_edit_recomputes_every_point_of_a_curve(cell, edit):
    assert cell(CURVE_EXPLORER + "curves.figure.titles") == ["The error stays near 0"]
    cell(edit)
    assert cell("curves.set(tile=64)\ncurves.figure.titles") == ["The error stays near 1"]


def test_curve_follows_a_file_that_a_cell_changes(cell, tmp_path):
    path = tmp_path / "gain.txt"
    path.write_text("1")
    cell(f"plain = host\ndef host(x, tile): return plain(x, tile) * np.loadtxt({str(path)!r})")
    cell(CURVE_EXPLORER + "display(curves)")
    path.write_text("2")
    cell("curves.on_cell_end(is_own_cell=False)")
    assert cell("curves.set(tile=64)\ncurves.figure.titles") == ["The error stays near 1"]
