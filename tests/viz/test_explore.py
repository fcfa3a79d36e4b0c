"""Explorers and steppers follow their sliders, survive bad settings, and can be saved."""

import base64
import subprocess
import sys
from itertools import combinations
from pathlib import Path

import nbformat
import numpy as np
import pytest

import npu_lab as lab
from npu_lab import ops

X = np.random.default_rng(0).normal(size=4096).astype(np.float32)
ALL_PICTURES = ["timeline", "traffic", "error", "ub", "cores", "roofline", "sweep"]


def test_slider_reruns_host_and_changes_picture():
    explorer = lab.explore(ops.exp, X, tile=[256, 512], cores=range(2, 9, 2), buffers=1)
    first = explorer.png
    explorer.sliders["tile"].index = 1
    explorer.sliders["cores"].value = 4
    assert explorer.values == {"tile": 512, "cores": 4}
    assert explorer.run.kwargs == {"tile": 512, "cores": 4, "buffers": 1}
    assert explorer.png != first


def test_reused_figure_matches_new_figure():
    def create_explorer(start):
        tiles = [128, 0, 1024]
        return lab.explore(ops.exp, X, tile=tiles, cores=1, pictures=ALL_PICTURES, start_at=start)

    moved = create_explorer({})
    moved.set(tile=0)
    moved.set(tile=1024)
    assert moved.png == create_explorer({"tile": 1024}).png


def test_explorer_recovers_from_failing_setting():
    explorer = lab.explore(ops.exp, np.tile(X, 16), tile=[65536, 0, 4096], cores=1, pictures=["ub"])
    assert explorer.error is not None
    explorer.set(tile=0)
    assert isinstance(explorer.error, ValueError)
    explorer.set(tile=4096)
    assert explorer.error is None and explorer.run.ub_peak_bytes == 4 * 4096 * 4


def test_set_raises_unexpected_host_error():
    explorer = lab.explore(lambda parts: ops.exp(X[: 64 // parts]), parts=[1, 0], pictures=["ub"])
    with pytest.raises(ZeroDivisionError):
        explorer.set(parts=0)


def test_explorer_keeps_its_initial_device():
    with lab.device(cores=4, ub_bytes=768):
        explorer = lab.explore(ops.exp, X[:500], tile=[16, 32], pictures=["cores"])
    explorer.set(tile=32)
    assert explorer.run.device.chip.ub_bytes == 768


def test_sliders_can_drive_the_data_and_the_reference():
    def host(mean, dtype):
        return ops.exp((X[:64] + mean).astype(dtype))

    sliders = {"mean": [0, 20], "dtype": [np.float32, np.float16]}
    explorer = lab.explore(
        host, **sliders, reference=lambda x: np.exp(x), pictures=["error"], tolerance=1e-3
    )
    assert "within the tolerance" in explorer.figure.titles[0]
    explorer.set(mean=20, dtype=np.float16)
    assert "64 of 64" in explorer.figure.titles[0]


def test_a_sweep_tries_every_value_and_moves_no_slider():
    explorer = lab.explore(ops.exp, X, tile=[0, 256, 512], cores=[1, 2], start_at={"tile": 256})
    tried = [(*outcome.setting.values(), outcome.error is None) for outcome in explorer.sweep()]
    assert tried == [(0, 1, False), (256, 1, True), (512, 1, True), (256, 2, True)]
    assert len(list(explorer.sweep("tile", "cores"))) == 6
    assert explorer.values == {"tile": 256, "cores": 1}


@pytest.mark.parametrize(
    "keywords, message",
    [
        ({"tile": 64}, "list of values"),
        ({"tile": []}, "no values"),
        ({"tile": [64, 128], "pictures": ["pie"]}, "timeline"),
        ({"tile": [64, 128], "start_at": {"tile": 96}}, "64, 128"),
        ({"tile": [64, 128], "start_at": {"cores": 1}}, "tile"),
    ],
)
def test_invalid_argument_error_names_allowed_values(keywords, message):
    with pytest.raises(ValueError, match=message):
        lab.explore(ops.exp, X, **keywords)


def test_the_stepper_shows_values_moving_from_gm_through_ub_and_back():
    stepper = lab.step(ops.exp, X[:8], cores=1, buffers=1)
    assert [snapshot.name for snapshot in stepper.shelves() if snapshot.known.any()] == ["x"]
    steps = stepper.choices["step"]
    moves = [
        (n, snapshot) for n in steps for snapshot in stepper.shelves(n) if snapshot.changed.any()
    ]
    assert [snapshot.memory for _n, snapshot in moves] == ["UB", "UB", "GM"]
    for (_n, snapshot), values in zip(moves, [X[:8], np.exp(X[:8]), np.exp(X[:8])]):
        np.testing.assert_allclose(snapshot.values[snapshot.changed], values, rtol=1e-6)
    pictures = set()
    for n in steps:
        stepper.set(step=n)
        pictures.add(stepper.png)
    assert len(pictures) == len(steps)


def test_stepper_shows_writes_of_other_cores_after_sync_all():
    stepper = lab.step(ops.softmax, X[None], method="split", cores=4)
    [trace] = stepper.run.launches
    [workspace] = [array for array in trace.arrays if array.written and array.name != "y"]
    written = [
        c.size_bytes
        for core in trace.cores
        for c in core.transfers
        if c.is_write and c.array is workspace
    ]
    [snapshot] = [
        s for s in stepper.shelves(stepper.choices["step"][-1]) if s.name == workspace.name
    ]
    assert snapshot.values[snapshot.known].nbytes == sum(written)


def test_a_saved_notebook_has_one_picture_for_each_figure_or_widget(tmp_path):
    cells = [
        "import numpy as np\nimport npu_lab as lab\nlab.viz.machine()",
        "lab.explore(lab.ops.exp, np.ones(512, np.float32), tile=[64, 128])",
        "import sys\nassert 'matplotlib.pyplot' not in sys.modules",
    ]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(c) for c in cells])
    nbformat.write(notebook, path := tmp_path / "lesson.ipynb")
    script = Path(__file__).parents[2] / "scripts" / "save_notebooks.py"
    subprocess.run([sys.executable, script, path, "--pngs", tmp_path / "pngs"], check=True)
    saved = nbformat.read(path, as_version=4)
    assert [cell.id for cell in saved.cells] == [cell.id for cell in notebook.cells]
    for cell, png in zip(saved.cells[:2], sorted((tmp_path / "pngs").iterdir()), strict=True):
        output = cell.outputs[0]
        assert set(output.data) == {"image/png", "text/plain"}
        assert base64.b64decode(output.data["image/png"]) == png.read_bytes()
    assert "run the cells above" in saved.cells[1].outputs[1].data["text/html"]
    assert "widgets" not in saved.metadata and "widget-view" not in path.read_text("utf-8")
    nbval = [sys.executable, "-m", "pytest", "-q", "--nbval", "--nbval-current-env", path.name]
    subprocess.run(nbval, cwd=tmp_path, check=True)


@pytest.mark.parametrize(
    "tiles", [2 ** np.arange(8, 11), np.int32([256, 1024, 512]), (256, 512), range(256, 999, 256)]
)
def test_any_sequence_type_creates_slider(tiles):
    explorer = lab.explore(ops.exp, X, tile=tiles, buffers=[1, 2], pictures=["ub"])
    explorer.set(tile=tiles[1])
    assert list(explorer.choices["tile"]) == list(tiles)
    assert explorer.run.kwargs["tile"] == tiles[1]


def test_array_accepted_by_host_creates_no_slider():
    def host(mean, gamma):
        return ops.layer_norm(X[:64].reshape(4, 16) + np.float32(mean), gamma, gamma)

    gamma, means = np.linspace(1, 2, 16, dtype=np.float32), np.logspace(0, 2, 3)
    explorer = lab.explore(host, mean=means, gamma=gamma, pictures=["ub"])
    assert explorer.choices == {"mean": [1, 10, 100]} and explorer.error is None


@pytest.mark.parametrize(
    "pictures",
    [("traffic", "error"), ("traffic", "error", "timeline"), ALL_PICTURES[3:], ("sweep", "cores")],
)
def test_up_to_four_pictures_fit_a_laptop_and_do_not_overlap(pictures):
    sliders = {"tile": [256, 512], "cores": [1, 2], "buffers": [1, 2]}
    figure = lab.explore(ops.exp, X, **sliders, pictures=pictures).figure
    assert figure.height <= 570 and len(figure.titles) == len(pictures)
    assert not any(a.bbox.overlaps(b.bbox) for a, b in combinations(figure.axes, 2))


def test_traffic_and_error_scales_are_fixed_across_settings():
    def host(dtype, method):
        return ops.softmax(X[None].astype(dtype), method=method, tile=1024, cores=1)

    def get_scales():
        bar, _stripes, errors = explorer.figure.axes
        return bar.get_xlim(), errors.get_ylim(), [t.get_text() for t in errors.get_yticklabels()]

    sliders = {"dtype": [np.float32, np.float16], "method": ["three_pass", "online"]}
    explorer = lab.explore(
        host, **sliders, pictures=("traffic", "error"), reference=ops.softmax.reference(X[None])
    )
    before, titles = get_scales(), explorer.figure.titles
    explorer.set(dtype=np.float16, method="online")
    assert get_scales() == before and explorer.figure.titles[1] != titles[1]
    assert "5 times" in titles[0] and "3 times" in explorer.figure.titles[0]
