"""Every exercise passes its solution and fails its wrong answers. See CONTRIBUTING.md."""

import ast
import json
import math
import re
import tomllib
from pathlib import Path

import pytest
from answer_loading import apply_edits, load_host, read_solution_files, run_cells
from IPython.core.inputtransformer2 import TransformerManager

import npu_lab as lab
from npu_lab.checking.diagnosis import diagnose
from npu_lab.course.registry import get_course_exercises
from npu_lab.course.stub_detection import compute_stub_checksum
from npu_lab.machine.resources import get_resource_path
from npu_lab.runtime.observers import Observer, register_observer

EXERCISES = get_course_exercises()
WRONG = {
    path.stem: tomllib.loads(path.read_text(encoding="utf-8"))["wrong"]
    for path in sorted(Path(__file__).with_name("wrong_answers").glob("*.toml"))
}
LESSONS = sorted(get_resource_path("notebooks").glob("[0-9][0-9]_*.ipynb"))
# Each exercise's first wrong answer is in the default run, and the others in the thorough one.
EACH_WRONG = [
    pytest.param(
        name, wrong, id=f"{name}: {wrong['mistake']}", marks=[pytest.mark.thorough] if index else []
    )
    for name, answers in WRONG.items()
    for index, wrong in enumerate(answers)
]


def load_edited_solution(name, folder, edits=()):
    files = read_solution_files(EXERCISES[name])
    return load_host(EXERCISES[name], dict(zip(files, apply_edits(files.values(), edits))), folder)


class UbHeadroomObserver(Observer):
    """Records the minimum number of free bytes in the safe part of UB, over all launches."""

    spare_bytes = math.inf

    def handle_launch_end(self, program, trace):
        used_bytes = max(core.ub_peak_bytes for core in trace.cores)
        self.spare_bytes = min(self.spare_bytes, trace.device.chip.safe_ub_bytes - used_bytes)


@pytest.mark.parametrize("name", EXERCISES)
def test_the_pasted_solution_passes_within_the_safe_part_of_ub(name, tmp_path):
    with register_observer(UbHeadroomObserver()) as room:
        verdict = lab.check(name, load_edited_solution(name, tmp_path))
    assert verdict.passed, repr(verdict)
    assert 0 <= room.spare_bytes < math.inf
    assert verdict.lean is (True if EXERCISES[name].budgets else None)


@pytest.mark.parametrize("name", [name for name in EXERCISES if not EXERCISES[name].project])
def test_the_solution_that_is_shown_defines_functions_and_checks_them(name):
    *functions, last = ast.parse(EXERCISES[name].answer_cells[-1]).body
    assert all(cell in repr(lab.solution(name)) for cell in EXERCISES[name].answer_cells)
    assert 1 <= len(functions) <= 3 and all(isinstance(f, ast.FunctionDef) for f in functions)
    assert ast.unparse(last) == f"lab.check({name!r}, {functions[-1].name})"


@pytest.mark.parametrize("name", EXERCISES)
def test_bundled_solution_is_rejected(name):
    assert "ships with npu-lab" in repr(lab.check(name, EXERCISES[name].solution))


@pytest.mark.parametrize("name", EXERCISES)
def test_an_exercise_has_graded_hints_and_two_wrong_answers(name):
    assert len(EXERCISES[name].hints) >= 2
    assert len(WRONG.get(name, [])) >= 2


@pytest.mark.parametrize(("name", "wrong"), EACH_WRONG)
def test_wrong_answer_fails_expected_criterion(name, wrong, tmp_path):
    verdict = lab.check(name, load_edited_solution(name, tmp_path, wrong["edits"]))
    assert getattr(verdict, wrong["fails"]) is False, repr(verdict)
    assert not verdict.passed
    assert wrong["says"] in repr(verdict)
    if verdict.mismatch and (diagnosis := diagnose(verdict.mismatch)) in verdict.reasons:
        assert wrong["says"] in diagnosis, "it gets a diagnosis that the file does not expect"
    if "stopped by the finding" in repr(verdict):
        assert verdict.findings[0].kind == wrong["says"]
    assert " raised " not in repr(verdict), "the edit broke the Python, which proves nothing"
    assert "does not compile" not in repr(verdict), "the edit broke the C++, which proves nothing"


def test_missing_all_reduce_is_reported_as_the_cause_of_wrong_values(tmp_path):
    edits = [("    lab.all_reduce(sums)\n", "")]
    verdict = lab.check("sharded-rms", load_edited_solution("sharded-rms", tmp_path, edits))
    assert verdict.correct is False and verdict.lean is None
    assert "The all-reduce is missing" in repr(verdict) and "budget" not in repr(verdict)


@pytest.mark.parametrize(
    ("name", "edits"),
    [
        ("largest-tile", [("queue, 1, tile", "queue, 2, tile"), ("bytes // 2", "bytes // 4")]),
        ("shifted-variance", [("(x, tile=1024)", "(x, tile)")]),
        ("tiled-add", [("tile=4096", "tile")]),
        ("min-max-rows", [("np.inf", "3.4e38")]),
        ("softmax-columns", [('float("-inf")', "-3.4e38")]),
        ("nearest-k", [("-np.inf", "-3.4e38")]),
        (
            "bell-curve",
            [
                ("asc.muls(y_local, y_local, -1.0,", "asc.duplicate(x_local, 1.0,"),
                (
                    "    out_queue.enque",
                    "    asc.div(y_local, x_local, y_local, count)\n    out_queue.enque",
                ),
            ],
        ),
        (
            "cpp-glu",
            [
                (
                    "Div(yLocal, xLocal, yLocal, count);",
                    "Duplicate(gateLocal, half(1.0), count); Div(yLocal, gateLocal, yLocal, count);"
                    "Mul(yLocal, xLocal, yLocal, count);",
                ),
            ],
        ),
        ("long-log-softmax", [("float(np.finfo(np.float32).min)", "-1e30")]),
    ],
)
def test_alternative_answer_passes(name, edits, tmp_path):
    verdict = lab.check(name, load_edited_solution(name, tmp_path, edits), seed=1)
    assert verdict.passed, repr(verdict)


def load_lesson_host(name, folder, edits=()):
    """The host that the lesson checks, with the lesson's definitions up to that cell."""
    [lesson] = [path for path in LESSONS if path.name.startswith(EXERCISES[name].lesson)]
    cells = [c for c in json.loads(lesson.read_bytes())["cells"] if c["cell_type"] == "code"]
    kept = []
    for cell in cells:
        if (source := "".join(cell["source"])).startswith("%%"):
            is_broken = "raises-exception" in cell["metadata"].get("tags", [])
            kept += [source] if source.startswith("%%ascendc") and not is_broken else []
            continue
        for node in ast.parse(TransformerManager().transform_cell(source)).body:
            code = ast.unparse(node)
            if re.match(r"@asc|def |class |import |from |[A-Z_, ]+ = ", code):
                kept.append(f"{code}\n")
            elif code.startswith(f"lab.check({name!r}"):
                kept.append(f"HOST = {ast.unparse(node.value.args[1])}")
                return run_cells(apply_edits(kept, edits), folder)["HOST"]
    pytest.fail(f"{lesson.name} does not check {name}")


@pytest.mark.parametrize("name", [name for name in EXERCISES if not EXERCISES[name].project])
def test_the_lessons_stub_is_not_attempted(name, tmp_path):
    host = load_lesson_host(name, tmp_path)
    assert EXERCISES[name].stub_checksum == compute_stub_checksum(EXERCISES[name], host)
    assert not lab.check(name, host).attempted


@pytest.mark.parametrize(
    ("name", "edit", "words"),
    [
        (
            "bell-curve",
            ("    ...\n", "    ...\n    asc.exp(y_local, x_local, count)\n"),
            "expected:",
        ),
        ("largest-tile", ("tile = ...", "tile = ...\n    tile = 64"), "A larger tile fits"),
        ("repair-softplus", ("tile // 2", "tile"), "dtype-mismatch"),
        # The `...` is in the host, and the learner has changed only the kernel.
        ("tune-gain", ("(in_queue, 1, cols", "(in_queue, 2, cols"), "estimated time"),
    ],
)
def test_leftover_ellipsis_does_not_hide_feedback(name, edit, words, tmp_path):
    verdict = lab.check(name, load_lesson_host(name, tmp_path, [edit]))
    assert verdict.attempted and not verdict.passed
    assert words in repr(verdict) and "still has a `...`" in repr(verdict)


def test_placeholder_for_value_is_reported_first(tmp_path):
    host = load_lesson_host("weighted-exp", tmp_path, [("queue, ...,", "queue, 2,")])
    assert "Replace the `...` in `weighted_exp`" in repr(lab.check("weighted-exp", host))


def test_fatal_finding_is_listed_first(tmp_path):
    edits = [("load(left, x_gm", "asc.data_copy(left, x_gm"), ("load(right,", "load(right[1:],")]
    verdict = lab.check("differences", load_edited_solution("differences", tmp_path, edits))
    assert [finding.kind for finding in verdict.findings] == ["misaligned", "truncated-copy"]


@pytest.mark.parametrize("lesson", LESSONS, ids=lambda path: path.stem)
def test_a_saved_lesson_shows_each_of_its_exercises_as_not_attempted(lesson):
    cells = json.loads(lesson.read_bytes())["cells"]
    outputs = [output.get("data", {}) for cell in cells for output in cell.get("outputs", [])]
    text = "\n".join("".join(output.get("text/plain", "")) for output in outputs)
    verdicts = re.findall(r"^([\w-]+): (not attempted|not passed|passed)", text, re.MULTILINE)
    own = [name for name, exercise in EXERCISES.items() if exercise.lesson == lesson.name[:2]]
    assert set(verdicts) == {(name, "not attempted") for name in own}
