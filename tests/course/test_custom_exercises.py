"""An instructor's own exercises, as learners answer them and as they are graded."""

import json
import runpy
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from answer_loading import apply_edits, run_cells
from answers import launch_rows
from click.testing import CliRunner

import npu_lab as lab
from npu_lab import Exercise, Tolerance, cases
from npu_lab.cli import main
from npu_lab.course.definitions import load_exercises
from npu_lab.course.exercise import defined_exercises
from npu_lab.course.registry import get_course_exercises

CAMP = Path(__file__).parents[2] / "examples" / "camp.py"
ANSWERS = Path(__file__).with_name("camp_answers")
SMALL = [cases.Inputs([(1, 8), (4, 16)], dtypes=[np.float16], budgeted=True)]
DIVISION = "asc.div(y_local, x_local, y_local, count)"
ARITHMETIC = ["asc.muls(y_local, x_local, -1.0", "asc.exp(y_", "asc.adds(", "asc.div("]


@pytest.fixture(autouse=True)
def nothing_defined(progress_file):
    with mock.patch.dict(defined_exercises, clear=True):
        yield


@pytest.fixture(scope="module")
def camp():
    return load_exercises(CAMP)


def define_exercise(name="mine", **fields):
    usual = {"specification": "exp", "cases": SMALL, "reference": np.exp}
    return Exercise(name, **{**usual, "tolerance": Tolerance(2e-3), **fields})


def exp(x):
    return launch_rows("exp", x)


def load_answers(folder, *edits):
    return run_cells(apply_edits([(ANSWERS / "in_pyasc.py").read_text("utf-8")], edits), folder)


def shrink_inputs(exercise):
    """The same exercise on little inputs, for a quick check."""
    inputs = replace(exercise.cases[0], shapes=[(5,), (7, 83)], dtypes=[np.float16])
    return replace(exercise, cases=[inputs], budgets=[])


def run_cli(*args):
    return CliRunner().invoke(main, ["check", *map(str, args)])


@pytest.mark.parametrize(
    ("name", "file"),
    [("silu", "in_pyasc.py"), ("silu", "in_cpp.py"), ("add-and-quantise", "in_pyasc.py")],
)
def test_example_answers_pass_in_both_languages(name, file):
    result = run_cli(name, ANSWERS / file, "--exercises", CAMP)
    assert result.exit_code == 0, result.output
    assert f"{name}: passed   ✓ correct   ✓ clean   ✓ lean" in result.output


def test_exercise_returns_tolerance_per_dtype_and_output():
    silu, quantise = load_exercises(CAMP, verify=False).values()
    assert silu.get_tolerance(np.dtype("float32")) == Tolerance(1e-5, 1e-6)
    assert quantise.get_tolerance(np.float16, output=1) == Tolerance(absolute=1)


def test_example_exposes_no_solution(camp):
    assert repr(lab.solution(camp["silu"])) == "silu comes with no solution."
    assert "Hint 2 of 2: Build the denominator" in repr(lab.hint(camp["silu"]))
    assert repr(lab.hint(camp["add-and-quantise"])).endswith("add-and-quantise has no hints.")


def test_command_validates_file_without_answers(tmp_path):
    assert "add-and-quantise: no fault found" in run_cli("--exercises", CAMP).output
    (tmp_path / "camp.py").write_text(CAMP.read_text("utf-8").replace('"silu"', '"sinh"'), "utf-8")
    result = run_cli("--exercises", tmp_path / "camp.py")
    assert result.exit_code == 2 and "camp.py: Exercise 'sinh' has a fault" in result.output


def test_command_reports_missing_input(tmp_path):
    host = ANSWERS / "in_pyasc.py"
    for args, words in [
        (["sinh"], "Give an EXERCISE and a FILE_OR_DIR"),
        (["silu", host], "add --exercises FILE"),
        (["sillu", host, "--exercises", CAMP], "did you mean 'silu'"),
        (["silu", host, "--exercises", tmp_path / "camp.py"], "There is no file"),
        (["silu", ANSWERS / "silu.cpp", "--exercises", CAMP], 'lab.load_ascendc("silu.cpp")'),
    ]:
        result = run_cli(*args)
        assert result.exit_code == 2 and words in result.output


def test_project_is_accepted_as_answer(tmp_path):
    softsign = define_exercise(
        reference=lambda x, gain: gain * x / (1 + abs(x)), cases=create_gain_cases(3.0)
    )
    assert not lab.check(softsign, tmp_path / "op").attempted
    made = CliRunner().invoke(main, ["new", str(tmp_path / "op"), "--template", "elementwise"])
    assert made.exit_code == 0
    formula = runpy.run_path(str(tmp_path / "op" / "reference.py"))["reference"]
    assert lab.check(define_exercise(reference=formula), tmp_path / "op").passed
    assert lab.check(define_exercise(reference=np.cos), tmp_path / "op").correct is False
    with pytest.raises(TypeError, match=r"kernel\.py is a file"):
        lab.check(softsign, tmp_path / "op" / "kernel.py")


def create_gain_cases(gain):
    return [replace(SMALL[0], keywords={"gain": gain, "cores": 2})]


def test_the_reference_gets_the_keywords_that_it_names():
    shifted = define_exercise(
        reference=lambda x, gain=0: np.exp(x) + gain, cases=create_gain_cases(1)
    )
    verdict = lab.check(shifted, lambda x, gain, cores: launch_rows("exp", x, cores=cores))
    assert "shifted by -1" in repr(verdict) and "gain=1, cores=2" in repr(verdict)


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (("1 / scale", "1.05 / scale"), "Output 2. Wrong"),
        (("asc.add(", "asc.sub("), "Output 1. Wrong"),
        (("y, q\n", "y, q.astype(np.int32)\n"), "int32 (5,), not float16 (5,), int8 (5,)"),
        (("y, q\n", "y\n"), "It returned float16 (5,), not"),
        (("y, q\n", "y, np.clip(y / scale, -128, 127).astype(np.int8)\n"), "no kernel"),
    ],
)
def test_outputs_are_compared_in_their_dtypes(edit, words, camp, tmp_path):
    verdict = lab.check(
        shrink_inputs(camp["add-and-quantise"]), load_answers(tmp_path, edit)["add_and_quantise"]
    )
    assert verdict.correct is False and words in repr(verdict)


def test_an_index_must_be_exact_however_large():
    indices = cases.Inputs([(2, 8)], cases.uniform(50_000, 60_000), [np.int32])
    copy = define_exercise(cases=[indices], reference=lambda x: x)
    assert lab.check(copy, lambda x: launch_rows("copy", x)).passed
    verdict = lab.check(replace(copy, reference=lambda x: x + 1), lambda x: launch_rows("copy", x))
    first = verdict.inputs[0][0, 0]
    assert f"is {first}, not {first + 1}." in repr(verdict)


def test_integer_host_arithmetic_is_rejected():
    codes = cases.Inputs([(2, 32)], cases.uniform(-99, 99), [np.int8])
    halve = define_exercise(cases=[codes], reference=lambda q: q // 2)
    assert "the host computed" in repr(lab.check(halve, lambda q: launch_rows("copy", q // 2)))


@pytest.mark.parametrize("limit", ["microseconds", "times_bound", "times_solution"])
def test_time_budget_rejects_only_slow_answer(limit):
    x = np.ones((32, 2048), np.float16)
    quick, slow = (
        (lambda x: launch_rows("exp", x, cores=32)),
        (lambda x: launch_rows("exp", x, cores=1)),
    )
    run = lab.profile(quick, x)
    ratios = {"microseconds": 1, "times_bound": run.report().bandwidth_bound_us}
    amount = run.time_us / ratios.get(limit, run.time_us)
    timed = define_exercise(
        cases=[replace(SMALL[0], shapes=[x.shape])],
        budgets=[lab.budgets.Time(**{limit: 1.01 * amount})],
        solution=quick if limit == "times_solution" else None,
    )
    first, second = lab.check(timed, quick), lab.check(timed, slow)
    assert timed.has_time_budget and not define_exercise().has_time_budget
    assert first.passed and second.correct and second.lean is False
    assert first.time_us == pytest.approx(run.time_us) and second.time_us > first.time_us
    assert second.run.time_us == second.time_us and ".run.advice" in repr(second)
    assert second.inputs[0].shape == x.shape and first.run is None
    assert lab.check(timed, lambda x: launch_rows("copy", x)).time_us is None


def test_small_error_shows_tolerance_and_distinct_inputs():
    values = cases.exactly([30_001, 30_002, 30_003])
    inputs = cases.Inputs([(1, 3)], values, [np.float32], more=lambda rng, x: (1.01,))
    scaled = define_exercise(cases=[inputs], reference=lambda x, gain: gain * x)
    text = repr(lab.check(scaled, lambda x, gain: launch_rows("copy", x)))
    assert "gain=1.01" in text and "It is off by 300, and the tolerance is 60.6." in text
    assert ["input:", "30001", "30002", "30003"] in [line.split() for line in text.splitlines()]


def test_a_solution_is_shown_with_its_kernels_and_numbers(camp, tmp_path):
    solved = replace(
        shrink_inputs(camp["silu"]), solution=load_answers(tmp_path)["silu"], explanation="a < b"
    )
    panel = lab.solution(solved)
    places = [panel.text.index(part) for part in ("TILE = 4096", "@asc.jit", "def silu(x)")]
    assert places == sorted(places) and "quantise" not in panel.text and "a &lt; b" in panel.html
    in_cpp = runpy.run_path(str(ANSWERS / "in_cpp.py"))["silu"]
    assert "Div(yLocal" in lab.solution(replace(solved, solution=in_cpp)).text


def test_stub_is_not_attempted_and_leftover_placeholder_keeps_feedback(camp, tmp_path):
    silu = shrink_inputs(camp["silu"])
    stub = [(DIVISION, f"...\n        {DIVISION}"), *((line, f"# {line}") for line in ARITHMETIC)]
    assert not lab.check(silu, load_answers(tmp_path, *stub)["silu"]).attempted
    begun = lab.check(silu, load_answers(tmp_path, (DIVISION, "..."))["silu"])
    assert "expected:" in repr(begun) and "still has a `...`" in repr(begun)


def test_instructor_text_is_not_translated(progress_file):
    markup = "<img src=x> {name} 第一题"
    known = "not attempted: {0}", "expected:"  # The catalogue has the second.
    inputs = replace(SMALL[0], values=cases.normal(label=known[1]))
    mine = define_exercise(markup, specification=markup, hints=[*known, ""], cases=[inputs])
    lab.set_language("zh")
    try:
        verdict = lab.check(mine, lambda x: launch_rows("copy", x))
        pages = [
            verdict._format_html(),
            lab.hint(mine).html,
            lab.solution(mine).html,
            lab.progress().html,
        ]
        assert f"：{known[1]}\n" in lab.hint(mine).text.replace(": ", "：", 3) + "\n"
        assert known[1] in str(verdict.case) and "Content-Type" not in pages[1]
    finally:
        lab.set_language("en")
    assert all("&lt;img src=x&gt; {name} 第一题" in page and "<img" not in page for page in pages)


def test_progress_lists_custom_exercises_in_same_format(progress_file):
    define_exercise("指数"), define_exercise("later")
    assert lab.check(name="指数", host=exp).passed
    stored = {"version": 2, "exercises": {"指数": {"passed": True}}, "quizzes": {}}
    assert json.loads(progress_file.read_bytes()) == stored
    assert "Beyond the course  ✓ 指数  ○ later" in repr(lab.progress())
    assert f"Passed: 0 of {len(get_course_exercises())} " in repr(lab.progress())


def test_cases_and_budgets_are_importable_modules():
    from npu_lab.budgets import Time
    from npu_lab.cases import Inputs

    assert (Inputs, Time) == (lab.cases.Inputs, lab.budgets.Time)
