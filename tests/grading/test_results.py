"""The sheet, the ranking and the feedback, and their survival across runs."""

import json
import re
import shutil
import signal
import subprocess
import sys
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from class_export import (
    CORRUPT,
    create_notebook,
    create_zip,
    has_sandbox,
    list_arguments,
    read_feedback,
    read_files,
    read_rows,
    write_files,
)

from npu_lab.course.registry import get_course_exercises
from npu_lab.grading.output import Destination, RunWriter
from npu_lab.grading.report import Attempt, Grade, rank_grades


def list_runs(root):
    """Return the learners of each sheet under `root`, after checking them against its feedback."""
    runs = []
    for sheet in root.rglob("grades.csv"):
        learners = [row["learner"] for row in read_rows(sheet)]
        assert sorted(p.stem for p in sheet.parent.glob("grades-feedback/*.txt")) == learners
        runs.append(learners)
    return sorted(runs)


def test_second_run_keeps_the_first_and_mixes_no_feedback(grade, tmp_path):
    grade(["first/amy.ipynb", "first/bo.ipynb", "second/cy.ipynb"], export="in/first")
    result = grade([], export="in/second")
    assert list(result.rows) == ["cy"] and "The earlier results are now in" in result.output
    assert list_runs(tmp_path) == [["amy", "bo"], ["cy"]]


def test_simultaneous_runs_lose_nothing(tmp_path):
    def write_run(learner):
        writer = RunWriter(Destination(tmp_path / "grades.csv"), [learner], {}, seed=1)
        writer.add_grade(Grade(learner))
        writer.publish_results()

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(write_run, "abcdef"))
    assert list_runs(tmp_path) == [[learner] for learner in "abcdef"]


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such signals")
@pytest.mark.parametrize("signal_name", ["SIGTERM", "SIGKILL"])
def test_ended_run_keeps_its_rows_and_the_earlier_results(grade, tmp_path, signal_name):
    if signal_name == "SIGKILL" and not has_sandbox():
        pytest.skip("only the sandbox ends the workers of a killed grader")
    grade(["amy.ipynb", "bo.ipynb"])
    before = read_files(tmp_path)
    write_files(tmp_path / "next", {"cy.ipynb": CORRUPT, "di.ipynb": create_notebook("!sleep 99")})
    arguments = list_arguments(tmp_path, "--jobs=1", export="next")
    grader = psutil.Popen([sys.executable, "-m", "npu_lab", *arguments], stderr=subprocess.DEVNULL)
    while "sleep" not in map(get_name, grader.children(recursive=True)):
        assert grader.poll() is None
        time.sleep(0.1)
    children = grader.children(recursive=True)
    grader.send_signal(getattr(signal, signal_name))
    grader.wait()
    for _attempt in range(300):
        if not any(map(get_name, children)):
            break
        time.sleep(0.1)
    assert not any(map(get_name, children))
    assert before.items() <= read_files(tmp_path).items()
    assert list_runs(tmp_path) == [["amy", "bo"], ["cy"]]


def get_name(process):
    """Return the name of `process`, or None if it has ended."""
    try:
        return None if process.status() == psutil.STATUS_ZOMBIE else process.name()
    except psutil.NoSuchProcess:
        return None


def test_file_that_excel_holds_loses_neither_run(grade, tmp_path, monkeypatch):
    grade(["first/amy.ipynb", "second/bo.ipynb"], export="in/first")
    move = shutil.move

    def move_unless_held(source, target):
        if source.name == "amy.txt":
            raise PermissionError(13, "Access is denied", str(source))
        move(source, target)

    monkeypatch.setattr(shutil, "move", move_unless_held)
    result = grade([], export="in/second")
    assert result.exit_code == 1 and "grades-runs" in result.output and list(result.rows) == ["amy"]
    assert list_runs(tmp_path) == [["amy"], ["bo"]]


def test_default_seed_is_random_printed_and_recorded(grade, tmp_path):
    seeds = []
    for options in ([], [], ["--seed=0"]):
        output = grade(["amy.ipynb"], *options).output
        seeds.append(json.loads((tmp_path / "grades-run.json").read_bytes())["seed"])
        assert f"Seed: {seeds[-1]}." in output
    assert len(set(seeds)) == 3 and seeds[-1] == 0


def test_sheet_opens_in_excel_with_no_formula(grade, tmp_path):
    rows = grade(["=1+1.ipynb", "amy/@a.ipynb", "张三.ipynb"]).rows
    assert (tmp_path / "grades.csv").read_bytes().startswith(b"\xef\xbb\xbflearner,passed,")
    assert list(rows) == ["'=1+1", "amy", "张三"] and rows["amy"]["note"].startswith("'@a")
    assert list(rows["amy"]) == ["learner", "passed", *get_course_exercises(), "note"]


@pytest.mark.parametrize(("out", "book"), [("g.csv", "g-for-excel.xlsx"), ("成绩.xlsx",) * 2])
def test_student_numbers_stay_text_in_a_workbook(grade, tmp_path, out, book):
    names = ["007", "110105199001011234", "=1+1"]
    assert book in grade([f"{name}.ipynb" for name in names], "--out", tmp_path / out).output
    with zipfile.ZipFile(tmp_path / book) as workbook:
        strings = workbook.read("xl/sharedStrings.xml").decode()
    assert all(f"<t>{name}</t>" in strings for name in names)


def test_each_learner_has_a_feedback_file_with_a_safe_name(grade, tmp_path):
    names = ["CON", "Li", "li", "a:b?", "a_b_", "x" * 200]
    files = {"w.zip": create_zip({f"{name}/a.ipynb": CORRUPT for name in names})}
    assert len(grade(files).rows) == len(names)
    file_names = [path.name.lower() for path in (tmp_path / "grades-feedback").glob("*.txt")]
    assert len(set(file_names)) == len(names) and "con.txt" not in file_names
    assert all(re.fullmatch(r"[\w ()]{1,150}\.txt", name) for name in file_names)


def test_only_chooses_the_columns(grade):
    rows = grade(["amy/a.ipynb"], "--only", "sigmoid,0-1", "--only", "exam-sinh").rows
    columns = ["bell-curve", "tiled-add", "largest-tile", "sigmoid", "exam-sinh"]
    assert list(rows["amy"]) == ["learner", "passed", *columns, "note"]


@pytest.mark.parametrize(
    ("choice", "advice"), [("sigmod", "did you mean 'sigmoid'"), ("77", "00 to "), ("own", "--ex")]
)
def test_mistyped_choice_stops_before_grading(grade, choice, advice):
    result = grade(["amy/a.ipynb"], "--only", choice)
    assert result.exit_code == 2 and advice in result.output and not result.rows


def test_faulty_exercises_stop_before_grading(grade, tmp_path):
    (tmp_path / "camp.py").write_text("import npu_lab\n1 / 0")
    result = grade(["amy/a.ipynb"], "--exercises", tmp_path / "camp.py")
    assert result.exit_code == 1 and "camp.py, line 2" in result.output and not result.rows


def test_ranking_takes_each_learners_best_pass_and_shares_a_tie():
    attempts = {"a": [(True, 9), (True, 5), (False, 1)], "b": [(True, 5)], "c": [(True, 7)]}
    grades = [Grade(learner) for learner in "dcba"]
    for grade in grades:
        for passed, time_us in attempts.get(grade.learner, [(False, 2)]):
            for name in ("sinh", "bell-curve"):  # The second has no time budget.
                grade.add_attempt(Attempt(name, "a.ipynb", True, passed, "", "", [], time_us))
    ranks = [rank[:4] for rank in rank_grades(grades, get_course_exercises())]
    assert ranks == [("sinh", 1, "a", 5), ("sinh", 1, "b", 5), ("sinh", 3, "c", 7)]


def test_chinese_class_gets_chinese_notes(grade, tmp_path):
    files = {"张三/a.ipynb": CORRUPT, "李四.rar": b"Rar!", "王五.zip": create_zip({"../{a}": b""})}
    notes = grade(files, "--lang=zh").notes
    assert notes["张三"] == "a.ipynb: 已损坏，或者不是 notebook"
    assert "无法读取 rar 压缩包" in notes["李四"] and "已跳过 ../{a}" in notes["王五"]
    assert notes["张三"] in read_feedback(tmp_path, "张三")
