"""Which files of an export belong to which learner."""

import os
import shutil
import sys

import pytest
from class_export import CORRUPT, create_notebook, create_tar, create_zip, write_files

from npu_lab.grading.discovery import Discovery, LayoutError
from npu_lab.grading.selection import ExerciseSelection
from npu_lab.machine.resources import get_resource_path

SINH, BELL = (create_notebook(f"lab.check({name!r}, f)") for name in ("sinh", "bell-curve"))
ZIP = create_zip({"a.ipynb": SINH})
MOODLE = "Li Lei_{}_assignsubmission_file"
BLACKBOARD = "HW_1_{}_attempt_2026-03-0{}-10-00-00"
SIMILAR = ["john", "john_day", "john_lesson2", "li (1)", "li", "wang_01", "07", "2026001-张三-求和"]


@pytest.fixture
def find_learners(tmp_path):
    def find(files, depth=None):
        """Return each learner's number of files, archives and directories."""
        write_files(tmp_path / "in", dict.fromkeys(files, SINH) if type(files) is list else files)
        discovery = Discovery(ExerciseSelection.load_file(None), tmp_path, [])
        submissions = discovery.find_submissions(tmp_path / "in", depth)
        return {each.learner: len(each.parts) for each in submissions}

    return find


EXPORTS = {
    "similar file names": ([f"{name}.ipynb" for name in SIMILAR], dict.fromkeys(SIMILAR, 1)),
    "one learner": ({"amy/a.IPYNB": SINH, "amy/src/kernels.py": ""}, {"amy": 1}),
    "two exercises": (
        {"amy/a.ipynb": SINH, "amy/b.ipynb": BELL, "bo.zip": ZIP},
        {"amy": 1, "bo": 1},
    ),
    "wrappers": (["x/HW 1/y/amy/a.ipynb", "x/HW 1/y/bo/zh/a.ipynb"], {"amy": 1, "bo": 1}),
    "wrapped files": (["作业/张三.ipynb", "作业/李四.ipynb"], {"张三": 1, "李四": 1}),
    "both editions": (["amy/a.ipynb", "amy/zh/a.ipynb", "bo.ipynb"], {"amy": 1, "bo": 1}),
    "a submission beside its archive": (
        {"amy/w/a.ipynb": SINH, "amy/w.zip": ZIP, "bo/a.ipynb": SINH, "bo.zip": ZIP},
        {"amy": 1, "bo": 2},
    ),
    "checkpoints": (
        ["amy/a.ipynb", "amy/.ipynb_checkpoints/a.ipynb", "bo/a.ipynb", "__MACOSX/bo/._a.ipynb"],
        {"amy": 1, "bo": 1},
    ),
    "Moodle": (
        [f"{MOODLE.format(1)}_/{name}.ipynb" for name in "ab"]
        + [f"{MOODLE.format(2)}/a.ipynb", f"{MOODLE.format(3)}_a.ipynb"]
        + ["Li Lei_1_assignsubmission_onlinetext_/t.html"],
        {f"{MOODLE.format(1)}_": 2, MOODLE.format(2): 1, "Li Lei_3": 1},
    ),
    "Canvas": (
        ["liamy_LATE_12_456_a-1.ipynb", "liamy_12_457_b.ipynb", "liamy_124_458_a.ipynb"]
        + ["张三_7_9_2026_1_a.ipynb", "bo_8_text.html", "LATE_anon_aB3x9_460_a.ipynb"],
        {"liamy_12": 2, "liamy_124": 1, "张三_7": 1, "bo_8": 1, "anon_aB3x9": 1},
    ),
    "one ID with two names": (
        ["a_2026_1_x.ipynb", "b_2026_2_y.ipynb"],
        {"a_2026_1_x": 1, "b_2026_2_y": 1},
    ),
    "Blackboard": (
        [BLACKBOARD.format("amy", n) + end for n in (1, 2) for end in (".txt", "_a.ipynb")]
        + [BLACKBOARD.format("abe", 1) + "_a.ipynb"],
        {"amy": 4, "abe": 1},
    ),
    "a directory of a platform's names": (
        ["amy_1_5_a.ipynb", "late/bo_2_6_a.ipynb", "late/cy_3_7_a.ipynb"],
        {"amy_1": 1, "bo_2": 1, "cy_3": 1},
    ),
    "archives": (
        {"amy.tar.gz": create_tar({"./w/x.zip": ZIP}), "bo.ZIP": ZIP, "cy/w.zip": ZIP},
        {"amy": 1, "bo": 1, "cy": 1},
    ),
    "an export beside its archive": (
        {"w.zip": ZIP, "w/amy/a.ipynb": SINH, "w/bo/a.ipynb": SINH},
        {"amy": 1, "bo": 1},
    ),
    "backslashes": (
        {"w.zip": create_zip({"w\\amy\\a.ipynb": SINH, "w\\bo\\": b"", "w\\bo\\a.ipynb": SINH})},
        {"amy": 1, "bo": 1},
    ),
}


@pytest.mark.parametrize(("files", "expected"), EXPORTS.values(), ids=EXPORTS)
def test_unambiguous_export_needs_no_option(find_learners, files, expected):
    assert find_learners(files) == expected


AMBIGUOUS = {
    "notebooks": {"late/cy.ipynb": SINH, "late/di.ipynb": SINH},
    "directories": {"late/cy/a.ipynb": SINH, "late/di/a.ipynb": SINH},
    "archives": {"late/cy.zip": ZIP, "late/di.zip": ZIP},
    "a computed name": {"late/cy.ipynb": SINH, "late/di.ipynb": create_notebook("lab.check(n, f)")},
}


@pytest.mark.parametrize("files", AMBIGUOUS.values(), ids=AMBIGUOUS)
def test_two_answers_to_one_exercise_stop_until_depth_is_given(find_learners, files):
    with pytest.raises(LayoutError, match=r"(?s)late/cy.* and late/di.*--depth 1 .*--depth 2 "):
        find_learners({"amy.ipynb": SINH, **files})
    assert list(find_learners({}, depth=1)) == ["amy", "late"]
    assert list(find_learners({}, depth=2)) == ["amy", "cy", "di"]


@pytest.mark.parametrize(
    "names", [["hw_2026_101_amy", "hw_2026_102_bo"], ["c1_3_1_amy", "c1_3_2_bo", "c2_4_1_cy"]]
)
def test_names_that_only_resemble_canvas_are_not_merged(find_learners, names):
    with pytest.raises(LayoutError, match=f"(?s){names[0]}.ipynb and {names[1]}.*--depth 2"):
        find_learners([f"{name}.ipynb" for name in names])
    assert list(find_learners({}, depth=2)) == names


def test_only_directory_with_different_exercises_needs_depth(find_learners):
    with pytest.raises(LayoutError, match="--depth 1 if it is one learner's"):
        find_learners({"amy/spring/a.ipynb": SINH, "amy/autumn/a.ipynb": BELL})
    assert list(find_learners({}, depth=0)) == ["in"]


@pytest.mark.parametrize(
    "other",
    [{"hw/mary.ipynb": BELL}, {"hw/mary.ipynb": create_notebook()}, {"hw/mary.rar": b"Rar!"}],
)
def test_loose_files_in_the_only_directory_are_not_merged(find_learners, other):
    with pytest.raises(LayoutError, match=r"(?s)john, mary.*--depth 2 if it is a class"):
        find_learners({"hw/john.ipynb": SINH, **other})
    assert list(find_learners({}, depth=2)) == ["john", "mary"]


def test_copy_of_the_course_is_one_learner(find_learners, tmp_path):
    shutil.copytree(get_resource_path("notebooks"), tmp_path / "in" / "amy")
    assert find_learners(["amy/scratch/a.ipynb", "amy/old/b.ipynb"]) == {"amy": 1}
    assert find_learners(["late/cy.ipynb"], depth=2) == {"amy": 1, "cy": 1}
    with pytest.raises(LayoutError, match=r"amy/02_\w+.ipynb and amy/bo.ipynb both check sinh"):
        find_learners(["amy/bo.ipynb"])


def test_copy_of_the_course_is_not_a_class(grade, tmp_path):
    shutil.copytree(get_resource_path("notebooks"), tmp_path / "in")
    result = grade([])
    assert result.exit_code == 1 and "--depth 0" in result.output and not result.rows


def test_equal_names_in_two_classes_get_their_directories(find_learners):
    files = ["red/amy/a.ipynb", "red/bo/a.ipynb", "blue/amy.ipynb"]
    assert list(find_learners(files, depth=2)) == ["blue/amy", "red/amy", "bo"]


def test_ambiguous_export_writes_nothing(grade, tmp_path):
    result = grade({"amy.ipynb": SINH, **AMBIGUOUS["notebooks"]})
    assert result.exit_code == 1 and "late/cy.ipynb and late/di.ipynb" in result.output
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


def test_file_of_nobody_is_reported_as_unassigned(grade):
    result = grade(["amy.ipynb", "amy_kernels.py", "bo/report.pdf", "00_the_machine.ipynb"])
    assert "Unassigned: amy_kernels.py" in result.output
    assert "Unassigned: 00_the_machine.ipynb" in result.output
    assert list(result.notes) == ["amy", "bo"]
    assert result.notes["bo"] == "no notebooks; not run: report.pdf"


def test_export_without_submissions_is_an_error(grade):
    result = grade(["roster.xlsx"])
    assert result.exit_code == 1 and "one for each learner" in result.output and not result.rows


@pytest.mark.parametrize("encoding", [None, "gbk", "utf-8"])
def test_archive_names_are_decoded(grade, encoding):
    inner = create_zip({"作业/第一课.ipynb": CORRUPT}, encoding)
    outer = create_zip({"一班/01-张三.zip": inner, "一班/02-李四.zip": inner}, encoding)
    notes = grade({"一班.zip": outer}, export="in/一班.zip").notes
    assert list(notes) == ["01-张三", "02-李四"]
    assert notes["01-张三"].startswith("作业/第一课.ipynb: corrupt")


@pytest.mark.skipif(sys.platform != "linux", reason="other systems store only Unicode names")
def test_names_on_disk_need_not_be_utf_8(grade):
    names = [os.fsdecode(name) for name in ("张三".encode("gbk"), b"\xff", b"\xfe")]
    assert set(grade([f"{name}/a.ipynb" for name in names]).rows) == {"张三", "%ff", "%fe"}


def test_msopgen_files_make_a_project_without_their_directories(grade):
    host = '#include "sinh_custom_tiling.h"\nOP_ADD(SinhCustom);'
    files = {"amy_123_451_sinh_custom.cpp": "__global__ void sinh_custom();", "bo/h.cpp": host}
    files |= {"amy_123_452_sinh_custom-1.cpp": host, "amy_123_453_sinh_custom_tiling.h": ""}
    notes = grade(files, "--only", "01").notes
    assert notes["amy_123"] == "SinhCustom: a project for exam-sinh, which does not count"
    assert notes["bo"].startswith("h.cpp: its kernel's file is missing")
