"""The lessons as a learner uses them: out of order, edited, and with every slider moved.

Running a lesson is the main cost, so these tests share one run of each.
"""

import functools
import io
import re

import numpy as np
import pytest
from matplotlib.image import imread
from running_lesson import LESSONS, RunningLesson, find_global_names, read_code_cells

import npu_lab as lab
from npu_lab.course.exercise import list_project_files
from npu_lab.course.registry import get_course_exercises
from npu_lab.course.stub_detection import compute_project_checksum

pytestmark = pytest.mark.thorough

NUMBERS = [path.name[:2] for path in LESSONS]
SLIDER_PIXELS = 32  # even if each had a line to itself
# The exercise `missing-flags` is to repair the kernel that this cell shows.
SHOWS_AN_ANSWER = {("03", "race")}


@pytest.fixture(scope="module")
def lesson(tmp_path_factory):
    """`lesson("06")` is that lesson, run from top to bottom in a folder of its own."""

    @functools.cache
    def run_lesson(number):
        return RunningLesson(LESSONS[NUMBERS.index(number)], tmp_path_factory.mktemp(number))

    return run_lesson


@pytest.mark.parametrize("path", LESSONS, ids=NUMBERS)
def test_a_name_that_cells_share_is_bound_by_one_cell(path):
    """Then no order of running cells can give it another meaning."""
    names = {
        cell_id: find_global_names(cell.source) for cell_id, cell in read_code_cells(path).items()
    }
    shared = set().union(*(borrowed for _, borrowed in names.values()))
    binders = {name: [one for one in names if name in names[one][0]] for name in shared}
    assert not {name: cells for name, cells in binders.items() if len(cells) > 1}


@pytest.mark.parametrize("number", NUMBERS)
def test_solutions_can_be_pasted_and_cells_run_again(lesson, number, progress_file):
    running = lesson(number)
    exercises = running.list_exercises()
    assert exercises
    for name in exercises:
        if not (exercise := get_course_exercises()[name]).project:  # That has a file, and no cells.
            *_, (_, verdict) = map(running.execute_source, exercise.answer_cells)
            assert verdict.passed, verdict
    # From the bottom up: each cell runs after all later ones, and no earlier one repairs it.
    for cell_id, cell in reversed(running.cells.items()):
        if (number, cell_id) in SHOWS_AN_ANSWER or "lab.progress" in cell.source:
            running.run_cell(cell_id)
        elif "lab.check" not in cell.source:
            assert running.run_cell(cell_id) == running.first[cell_id], cell_id
    # The stubs are back in place of the solutions, unless they share a cell with their check.
    for cell_id, cell in running.cells.items():
        if "lab.check" in cell.source:
            assert running.run_cell(cell_id) == running.first[cell_id], cell_id


@pytest.mark.parametrize("number", NUMBERS)
def test_every_explorer_fits_a_laptops_window(lesson, number):
    """A 1366x768 window shows about 640 pixels of a notebook, and a picture is 900 wide."""
    explorers = [value for value in lesson(number).values.values() if hasattr(value, "sliders")]
    assert explorers
    for explorer in explorers:
        height, width, _ = imread(io.BytesIO(explorer.png)).shape
        assert height * 900 / width + SLIDER_PIXELS * len(explorer.sliders) <= 640, explorer


def sweep_explorer(running, cell_id, *sliders):
    """The runs of an explorer at every combination of these sliders, by their values."""
    outcomes = running.values[cell_id].sweep(*sliders)
    return {tuple(one.setting[name] for name in sliders): one.run for one in outcomes}


def measure_traffic(run):
    return (run.gm_read_bytes + run.gm_write_bytes) / run.output.nbytes


def get_kernel_input(run):
    return run.launches[0].arrays[0].host.astype(np.float64)


def compute_maximum_relative_error(run, exact):
    floor = np.finfo(np.float32 if run.output.itemsize == 4 else np.float16).smallest_normal
    return (np.abs(run.output.astype(np.float64) - exact) / np.maximum(exact, floor)).max()


def test_exps_tile_changes_the_time_and_its_dtype_the_bytes_and_the_error(lesson):
    runs = sweep_explorer(lesson("04"), "tile-explorer", "tile", "dtype")
    errors = {}
    for (_, dtype), run in runs.items():
        assert run.gm_read_bytes == run.gm_write_bytes == 4096 * (4 if dtype == "float32" else 2)
        assert np.array_equal(run.output, runs[128, dtype].output)
        errors[dtype] = compute_maximum_relative_error(run, np.exp(get_kernel_input(run)))
    assert errors["float32"] * 1e3 < errors["float16"] < 1e-3 < errors["bfloat16"]
    assert runs[128, "float16"].time_us > 1.5 * runs[2048, "float16"].time_us
    tile, dtype = min((at for at in runs if at[1] != "bfloat16"), key=lambda at: runs[at].time_us)
    assert tile >= 1024 and dtype == "float16"


def test_softmax_explorer_traffic_and_error_match_lesson(lesson):
    runs = sweep_explorer(lesson("06"), "tile-explorer", "tile", "method")
    for (tile, method), run in runs.items():
        assert measure_traffic(run) == (
            2 if tile == 4096 else {"three_pass": 5, "online": 3}[method]
        )
        error = compute_maximum_relative_error(
            run, lab.ops.softmax.reference(get_kernel_input(run))
        )
        rounds_twice = measure_traffic(run) == 5
        assert 5e-4 < error < 1e-3 if rounds_twice else error < 5e-4
        assert not run.findings


def test_tile_alone_changes_traffic_and_error_with_float16_running_sum(lesson):
    runs = sweep_explorer(lesson("06"), "sum-explorer", "tile", "sum_dtype")
    errors = {"float16": {}, "float32": {}}
    for (tile, sum_dtype), run in runs.items():
        expected = lab.ops.softmax.reference(get_kernel_input(run))
        errors[sum_dtype][tile] = compute_maximum_relative_error(run, expected)
        assert measure_traffic(run) == (2 if tile == 8192 else 3)
        assert not run.findings
    assert errors["float16"][16] == pytest.approx(3e-2, rel=0.1)
    assert min(errors["float16"], key=errors["float16"].get) == 8192
    assert max(errors["float16"][8192], *errors["float32"].values()) < 5e-4
    assert runs[16, "float16"].output.sum(dtype=float) > 1.02


def test_layer_norm_explorer_traffic_and_error_match_lesson(lesson):
    runs = sweep_explorer(lesson("09"), "tile-explorer", "tile", "method", "mean")
    for (tile, method, mean), run in runs.items():
        x = get_kernel_input(run)
        assert np.allclose(x - mean, lab.load_data("hidden")[: len(x)], atol=1e-3)
        assert measure_traffic(run) == (2 if tile == 768 else 4 if method == "two_pass" else 3)
        exact = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
        is_right = np.abs(run.output - exact).max() < 1e-3
        if method == "single_pass" and mean >= 1000:
            assert not is_right
        elif mean <= 10 or (method != "single_pass" and mean <= 1000):
            assert is_right
        assert not run.findings


def test_the_answers_about_long_rows_stay_within_the_safe_limit(lesson):
    running, safe_bytes = lesson("06"), lab.current_device().chip.safe_ub_bytes
    outcomes = running.values["explorer"].sweep("method", "cols", "tile")
    safe = {
        tuple(one.setting.values()): one.run.time_us
        for one in outcomes
        if not one.error and one.run.ub_peak_bytes <= safe_bytes
    }
    assert max(at for at in safe if at[0] == "resident") == ("resident", 43000, 1024)
    assert min((at for at in safe if at[1] == 50257), key=safe.get) == ("online", 50257, 11264)
    for method in running.namespace["methods"]:
        _, run = running.execute_source(f"lab.profile(softmax, x, {method!r})")
        assert run.ub_peak_bytes <= safe_bytes


LOAD = "load(in_queue, x_gm[start:], tile)"
KEEP_THE_TILE = [(f"        {LOAD}\n", ""), ("in_queue.deque(x_gm.dtype)", LOAD)]
FREE = ("out_queue.free_tensor(x_local)", "in_queue.free_tensor(x_local)")
NO_EXP = ("asc.exp(y_local, x_local, tile)", "asc.abs(y_local, x_local, tile)")
HALF_OF_UB = "chip.ub_bytes // 2 // x.itemsize"
MIXED = "asc.exp(wide, x_local, tile)"
WIDEN = "asc.cast(wide, x_local, asc.RoundMode.CAST_NONE, tile)"
BETWEEN = "tile)\n\n    for start"
FLAG = "tile)\n    asc.set_flag(asc.HardEvent.{0}, 0)\n    asc.wait_flag(asc.HardEvent.{0}, 0)\n"
SQUARE = ("asc.mul(x_local, x_local,", "asc.mul(y_local, x_local,")
SUM_SQUARES = ("variance = sum_of(wide, x_local", "variance = sum_of(wide, y_local")
FIRST_PASS = f"""cols, tile):
    total = asc.number(0.0, asc.float32)
    for start in range(0, cols, tile):
        x_local = {LOAD}
        total += sum_of(wide, x_local, tile)
        in_queue.free_tensor(x_local)
    for"""
TILE_MEAN = "sum_of(wide, x_local, tile) / cols"
# For each faulty kernel's cell: the edits that fix it, and plausible edits that do not.
REPAIRS = {
    "first": (KEEP_THE_TILE, [*KEEP_THE_TILE, NO_EXP]),
    "second": ([FREE], [FREE, NO_EXP]),
    "third": (
        [(HALF_OF_UB, "chip.safe_ub_bytes // 20 // 8 * 8")],
        [(HALF_OF_UB, "chip.ub_bytes // 20 // 8 * 8")],
    ),
    "fourth": ([(MIXED, f"{WIDEN}; asc.exp(wide, wide, tile)")], [(MIXED, WIDEN)]),
    "fifth": ([("tile + 10", "tile")], [("tile + 10", "tile + 4")]),
    "sixth": (
        [(BETWEEN, FLAG.format("MTE3_MTE2") + "    for start")],
        [(BETWEEN, FLAG.format("MTE2_MTE3") + "    for start")],
    ),
    "seventh": ([SQUARE, SUM_SQUARES], [SQUARE]),
    "eighth": (
        [(TILE_MEAN, "total / cols"), ("cols, tile):\n    for", FIRST_PASS)],
        [(TILE_MEAN, "sum_of(wide, x_local, tile) / tile")],
    ),
}


@pytest.mark.parametrize("patient", REPAIRS)
def test_bug_clinic_kernel_passes_only_after_correct_fix(lesson, patient):
    clinic, (right, wrong) = lesson("11"), REPAIRS[patient]
    assert "✓ Passed" not in clinic.first[patient]
    assert "✓ Passed" in clinic.run_edited_cell(patient, *right)
    assert "✗ Failed" in clinic.run_edited_cell(patient, *wrong)
    assert clinic.run_cell(patient) == clinic.first[patient]


def test_a_larger_tile_can_outweigh_the_pass_that_the_identity_saves(lesson):
    runs = sweep_explorer(lesson("08"), "explorer", "statistics", "tile")
    runs = {(statistics.__name__, tile): run for (statistics, tile), run in runs.items()}
    assert {(name, measure_traffic(run)) for (name, _), run in runs.items()} == {
        ("two_pass", 4),
        ("single_pass", 3),
    }
    times = [runs[at].time_us for at in [("two_pass", 128), ("single_pass", 64), ("two_pass", 64)]]
    assert times == sorted(times)


def test_the_bound_needs_both_sliders_and_strips_gain_less_on_wider_rows(lesson):
    running = lesson("12")
    runs = sweep_explorer(running, "explorer", "height", "buffers")
    near = [at for at, run in runs.items() if run.time_us <= 1.35 * running.namespace["bound_us"]]
    assert near and all(height > 32 and buffers == 2 for height, buffers in near)
    gains = running.namespace["gains"]
    assert gains["64"] > gains["256"] > gains["768"] > 2 > gains["1536"]


def test_profiling_lesson_keeps_saved_files(lesson):
    saved = {path.name: path.stat().st_size for path in lesson("12").directory.glob("profile/*")}
    assert saved.keys() == {"report.html", "trace.json", "op_summary.csv"} and all(saved.values())


def test_the_last_lesson_keeps_a_learners_edits_to_both_projects(lesson, progress_file):
    running, begin = lesson("13"), ("BEGIN = False", "BEGIN = True")
    assert str(running.directory.resolve() / "rms_norm") in running.first["rmsnorm-check"]
    quick = ("test rms_norm", "test rms_norm --shape 2,8")
    assert " 0 failed" in running.run_edited_cell("rmsnorm-project", begin, quick)
    running.run_cell("rmsnorm-check")
    assert running.values["rmsnorm-check"].attempted and not running.values["rmsnorm-check"].passed

    kernels = [running.directory / name / "kernel.py" for name in ("demo", "rms_norm")]
    kernels[0].write_text(kernels[0].read_text(encoding="utf-8") + "# Mine.\n", encoding="utf-8")
    kernels[1].write_text(repr(lab.solution("rmsnorm")), encoding="utf-8")
    edited = [path.read_bytes() for path in kernels]
    assert running.run_cell("new-project") == running.first["new-project"]
    running.run_edited_cell("rmsnorm-project", begin, quick)
    assert [path.read_bytes() for path in kernels] == edited
    running.run_cell("rmsnorm-check")
    assert running.values["rmsnorm-check"].passed


@pytest.mark.parametrize("edition", [".", "zh"])
def test_saved_final_task_contains_no_author_path(edition):
    [path] = (LESSONS[0].parent / edition).glob("13_*.ipynb")
    [output] = read_code_cells(path)["rmsnorm-check"].outputs
    assert all(re.search(r"\.[/\\]rms_norm", text) for text in output.data.values())


def test_cpp_explorer_traffic_and_error_match_lesson(lesson):
    running, gamma, beta = lesson("15"), lab.load_data("gamma"), lab.load_data("beta")
    for (tile, dtype), run in sweep_explorer(running, "explorer", "tile", "dtype").items():
        error = compute_maximum_relative_error(
            run, lab.ops.softmax.reference(get_kernel_input(run))
        )
        assert measure_traffic(run) == (2 if tile == 4096 else 3) and not run.findings
        assert 1e-4 < error < 5e-4 if dtype == "half" else error < 1e-6
    for (tile, mean), run in sweep_explorer(running, "layer-norm-explorer", "tile", "mean").items():
        exact = lab.ops.layer_norm.reference(get_kernel_input(run), gamma, beta)
        assert measure_traffic(run) == (2.25 if tile == 768 else 5) and not run.findings
        assert (np.abs(run.output - exact).max() < 1e-3) == (mean < 300)


def test_tiling_solution_passes_and_exam_files_persist(lesson, progress_file):
    running, exercise = lesson("16"), get_course_exercises()["cpp-tiling"]
    assert compute_project_checksum(running.directory / "ExpPlanned") == exercise.stub_checksum
    assert "not attempted" in running.first["cpp-tiling-check"]
    assert "not attempted" in running.first["exam-sinh-check"]
    first_line = running.cells["cpp-tiling-stub"].source.partition("\n")[0]
    running.execute_source(f"{first_line}\n{exercise.solution_cpp}")
    assert "cpp-tiling: passed" in running.run_cell("cpp-tiling-check")

    files = list_project_files(running.directory / "SinhCustom")
    for path in files:
        path.write_text("// Mine.", encoding="utf-8")
    running.run_cell("exam-project")
    assert [path.read_text("utf-8") for path in files] == ["// Mine."] * 3


@pytest.mark.parametrize(
    ("file", "cell_id"), [("op_kernel/exp_custom.cpp", "load"), ("parts/entry.cpp", "entry")]
)
def test_rerunning_a_cell_keeps_an_edit_to_the_file_that_it_saves(lesson, file, cell_id):
    running = lesson("16")
    path = running.directory / "ExpCustom" / file
    edited = path.read_bytes() + b"\n// edited\n"
    path.write_bytes(edited)
    assert f"Not saved: ExpCustom/{file}" in running.run_cell(cell_id)
    assert path.read_bytes() == edited
    path.unlink()
    assert running.run_cell(cell_id) == running.first[cell_id]


@pytest.mark.parametrize("header", ["convert.h", "reducer.h", "row_class.h", "row_tools.h"])
def test_the_solutions_use_the_headers_that_the_lesson_builds(header):
    shipped = (
        get_course_exercises()["cpp-centre"].solution_file.with_name(header).read_text("utf-8")
    )
    cells = [cell.source for cell in read_code_cells(LESSONS[15]).values()]
    assert f"%%ascendc {header}\n{shipped.rstrip()}" in cells
