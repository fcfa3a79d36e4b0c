"""Right answers get their marks whatever else a submission holds, and a zero has its reason."""

import shutil
import tempfile
from pathlib import Path

import pytest
from class_export import (
    CHECK,
    RIGHT,
    WRONG,
    create_notebook,
    grade_files,
    read_feedback,
    read_rows,
    write_files,
)
from click.testing import CliRunner

import npu_lab as lab
from npu_lab.cli import main
from npu_lab.course.registry import get_exercise
from npu_lab.grading.notebook import find_checks

CAMP = """import numpy as np
import npu_lab as lab

def create_task(name, reference, *budgets):
    cases = [lab.cases.Inputs([(256,)], lab.cases.uniform(-2, 2), [np.float32], budgeted=True)]
    budgets = [lab.budgets.Time(times_bound=1000), lab.budgets.Traffic(), *budgets]
    tolerance = lab.Tolerance(relative=2e-3, absolute=1e-6)
    return lab.Exercise(name, "?", cases, reference, tolerance, budgets=budgets)

def count_launches(run, solved):
    return f"{len(run.launches)} launch on {run.launches[0].blocks} core is too many."

BELL = create_task("bell", lambda x: np.exp(-x * x))
SQUARE = create_task("square", np.square)
CUBE = create_task("cube", lambda x: x**3)
STRICT = create_task("strict", BELL.reference, count_launches)
"""
CELLS = [
    "import json, os\nos.mkdir('made')\nfrom mine.kernels import bell_curve, broken",
    "input()",
    "exit()",
    "import npu_lab as lab\nos._exit(1)\ndef answer(x):\n    return bell_curve(x)",
    "import time\nwhile True: time.sleep(0.1)",
    "broken()",
    "hog = b'x' * 500_000_000; time.sleep(1)",
    "from camp import BELL, SQUARE\nlab.check(BELL, answer)\nlab.check(SQUARE, answer)",
]
WINDOWS_CELL = r"""import os, seaborn_is_not_installed
os.chdir(r"D:\作业")
from camp import create_task, BELL, STRICT
import numpy as np, npu_lab as lab
from kernels import bell_curve
lab.hint(BELL), lab.solution("sinh")
paths = ["notes\\a.txt", r"C:\Users\李\Notes\a.txt", "/home/li/notes/" + "a.txt", "NOTES/A.txt"]
np.save("saved.npy", 7)
checks = [*map(os.path.isfile, paths), open("notes/a" + ".TXT").read(), np.load("Saved.npy") == 7]
all(checks) and lab.check(BELL, bell_curve) and lab.check(STRICT, bell_curve)
"""


@pytest.fixture(scope="module")
def own_class(tmp_path_factory):
    root = tmp_path_factory.mktemp("own")
    write_files(root, {"camp.py": CAMP, "private.py": "from camp import *"})
    for name in ("SquareCustom", "CubeCustom", "Other"):  # Each computes x * x, and tests for it.
        assert CliRunner().invoke(main, ["new", str(root / "made" / name)]).exit_code == 0
    write_files(root, {"made/SquareCustom/reference.py": "import torch_npu"})
    shutil.make_archive(root / "in" / "bo", "zip", root / "made")
    files = {
        "amy/zh/a.ipynb": create_notebook(*CELLS),
        "amy/zh/camp.py": CAMP.replace("np.square", "lambda x: np.exp(-x * x)") + "1 / 0",
        "amy/zh/mine/kernels.py": f"{RIGHT}\ndef broken():\n    open(__file__ + '.no')",
        "amy/zh/json.py": "1 / 0",
        "amy/zh/npu_lab/__init__.py": "1 / 0",
        "li/a.ipynb": create_notebook(WINDOWS_CELL),
        "li/kernels(1).py": RIGHT,
        "li/notes/a.txt": "notes",
    }
    options = ["--exercises", root / "private.py", "--only=own", "--timeout=4", "--memory=400"]
    return grade_files(root, files, *options)


def test_answer_passes_after_cells_that_exit_crash_hang_and_exhaust_memory(own_class):
    assert own_class.rows["amy"]["bell"] == "1"
    for reason in ("crashed", "timed out after 4 s", "used more than 400 MB of memory"):
        assert f"zh/a.ipynb: {reason}" in own_class.notes["amy"]


def test_instructors_exercise_is_used_and_not_the_learners_copy(own_class):
    assert own_class.rows["amy"]["square"] == "0"


def test_project_is_evaluated_by_the_exercise_of_its_name(own_class):
    row = own_class.rows["bo"]
    assert (row["square"], row["cube"], row["bell"]) == ("1", "0", "")
    assert row["note"].startswith("Other: a project whose name matches no exercise; cube: not")


def test_windows_paths_and_letter_case_cost_no_mark(own_class):
    assert own_class.rows["li"]["bell"] == "1"
    assert "seaborn" in read_feedback(own_class.root, "li")


def test_instructors_budget_function_gets_the_run(own_class):
    assert own_class.rows["li"]["strict"] == "0"
    assert "1 launch on 1 core is too many." in own_class.notes["li"]


def test_passing_answers_are_ranked(own_class):
    rows = read_rows(own_class.root / "grades-ranking.csv")
    ranks = [(row["exercise"], row["rank"], row["learner"]) for row in rows]
    assert ranks == [("bell", "1", "amy"), ("bell", "1", "li"), ("square", "1", "bo")]


def test_feedback_has_verdicts_and_errors_but_no_path_of_the_grader(own_class):
    feedback = read_feedback(own_class.root, "amy")
    for text in ("bell: passed", "square: not passed yet", "cube: not attempted", "Estimated time"):
        assert text in feedback
    error = feedback.split("zh/a.ipynb, cell 6, which begins `broken()`:")[1]
    assert "FileNotFoundError" in error and "kernels.py.no" in error
    assert Path(tempfile.gettempdir()).name not in feedback


UNWRITTEN = (
    RIGHT + "\nhost = bell_curve\ndef bell_curve(x):\n    return np.resize(host(x[:32]), x.shape)"
)
FAILING = {
    "scaled": WRONG,
    "race": RIGHT.replace("    asc.exp(", "    asc.exp(x_local[1:], x_local, 8)\n    asc.exp("),
    "repeated": UNWRITTEN,
}


@pytest.fixture(scope="module")
def course_class(tmp_path_factory):
    files = {f"{name}.ipynb": create_notebook(code, CHECK) for name, code in FAILING.items()}
    files["silent.ipynb"] = create_notebook("# !npu-lab check\nx = 1")
    files["other.ipynb"] = create_notebook("import os; os._exit(1)", "lab.check('sinh', f)")
    return grade_files(tmp_path_factory.mktemp("course"), files, "--only=bell-curve", "--seed=7")


@pytest.mark.parametrize("learner", FAILING)
def test_feedback_is_the_verdict_of_lab_check_with_the_same_seed(course_class, learner, tmp_path):
    write_files(tmp_path, {"answer.py": FAILING[learner]})
    namespace = {}
    exec(compile(FAILING[learner], tmp_path / "answer.py", "exec"), namespace)
    verdict = lab.check("bell-curve", namespace["bell_curve"], seed=7)
    feedback = read_feedback(course_class.root, learner)
    assert course_class.rows[learner]["bell-curve"] == "0" and len(verdict.reasons) > 1
    assert all(reason in feedback for reason in verdict.reasons)
    assert all(finding.kind in feedback for finding in verdict.findings)


def test_every_zero_has_its_reason(course_class):
    notes = course_class.notes
    assert all("Smallest failing input" in notes[learner] for learner in FAILING)
    assert "only lab.check counts" in notes["silent"]
    assert notes["other"] == "not run, as it checks only exercises that do not count: other.ipynb"


def test_progress_and_summary_are_printed(course_class):
    assert "\n5/5 " in course_class.output
    assert "bell-curve: passed by 0 of 3 who tried" in course_class.output


@pytest.mark.parametrize(
    ("source", "is_complete"),
    [
        ("lab.check(name='sinh', host=f)  # check it", True),
        ("%%time\nlab.check('sinh', f)", True),
        ("lab.check('sinh', f)\nlab.check(name, f)", False),
        ("lab.check('sinh', f)\ntest = lab.check", False),
        ("lab.check('sinh', f)\nfrom npu_lab import check as test", False),
        ("lab.check('sinh', f)\n%run other.ipynb", False),
        ("lab.check('sinh', f)\nexec(text)", False),
    ],
)
def test_only_literal_checks_prove_what_a_notebook_checks(source, is_complete):
    checks = find_checks([source])
    assert (checks.names, checks.is_complete) == ({"sinh"}, is_complete)


def test_cpp_paths_work_in_any_letter_case(tmp_path):
    pytest.importorskip("ziglang")
    exercise = get_exercise("cpp-glu")
    host = exercise.solution_file.read_text("utf-8")
    host = host.replace('Path(__file__).with_suffix(".cpp")', '"SRC/Glu.cpp"')
    files = {
        "amy/src/glu.cpp": '#include "Inc/Empty.H"\n' + exercise.solution_cpp,
        "amy/src/inc/empty.h": "",
        "amy/a.ipynb": create_notebook(host, "lab.check('cpp-glu', glu)"),
    }
    assert "SRC/Glu.cpp" in host
    rows = grade_files(tmp_path, files, "--depth=1").rows
    assert (rows["amy"]["cpp-glu"], rows["amy"]["note"]) == ("1", "")


def test_diagnosis_that_calls_the_answer_again_reaches_the_feedback(tmp_path):
    kernels = Path(__file__).parents[1].joinpath("course", "answers.py").read_text("utf-8")
    check = "import npu_lab as lab\nlab.check('softmax-stable', lambda x: launch_rows('naive', x))"
    grade_files(tmp_path, {"amy.ipynb": create_notebook(kernels, check)})
    assert "`exp` overflows on 300" in read_feedback(tmp_path, "amy")
