"""The final task and the mock exam, done as their lessons say: in operator projects."""

import pytest
from click.testing import CliRunner

import npu_lab as lab
from npu_lab.cli import main
from npu_lab.course.registry import get_course_exercises


def test_the_project_passes_the_final_task_only_once_its_formula_is_replaced(tmp_path):
    folder = tmp_path / "rms_norm"
    assert CliRunner().invoke(main, ["new", str(folder), "--template", "rowwise"]).exit_code == 0
    assert lab.check("rmsnorm", lab.load_project(folder)).correct is False
    solution = repr(lab.solution("rmsnorm"))
    (folder / "kernel.py").write_text(solution, encoding="utf-8")
    assert lab.check("rmsnorm", lab.load_project(folder)).passed
    assert lab.check("rmsnorm", folder).passed


def test_mock_exam_passes_only_with_solution_files(tmp_path):
    cells = get_course_exercises()["exam-sinh"].answer_cells
    assert len(cells) == 3 and all(cell in repr(lab.solution("exam-sinh")) for cell in cells)
    paths = [tmp_path / cell.split()[1] for cell in cells]
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("\n", encoding="utf-8")
    assert not lab.check("exam-sinh", tmp_path / "SinhCustom").attempted
    for written, (path, cell) in enumerate(zip(paths, cells), start=1):
        path.write_text(cell.partition("\n")[2], encoding="utf-8")
        verdict = lab.check("exam-sinh", tmp_path / "SinhCustom")
        assert verdict.attempted and verdict.passed == (written == 3), repr(verdict)
        missing = ", ".join(f"{path.parent.name}/{path.name}" for path in paths[written:])
        assert verdict.passed or f"Nothing is written in {missing} yet" in repr(verdict)


def test_missing_project_verdict_names_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    verdict = lab.check("rmsnorm", "rms_norm")
    assert not verdict.attempted
    assert str(tmp_path.resolve() / "rms_norm") in repr(verdict)


@pytest.mark.parametrize("file", ["kernel.py", "host.py", "reference.py"])
def test_a_syntax_error_gives_a_verdict_with_its_file_and_line(file, tmp_path):
    folder = tmp_path / "rms_norm"
    CliRunner().invoke(main, ["new", str(folder), "--template", "rowwise"])
    (folder / file).write_text("import numpy\n\nif x < 1\n    pass\n", encoding="utf-8")
    verdict = lab.check("rmsnorm", folder)
    tested = CliRunner().invoke(main, ["test", str(folder)])
    assert verdict.attempted and verdict.correct is False
    assert tested.exit_code == 1 and "FAILED" in tested.output
    for text in (repr(verdict), tested.output):
        assert f"{file}, line 3: SyntaxError" in text and "if x < 1" in text
