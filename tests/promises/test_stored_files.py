"""What release 0.1.0 stored opens whole, and works.

The archive holds files exactly as that release wrote them, and must never be made again:

    course/      `npu-lab start course`, cut down to two lessons. Lesson 00 has one more cell, with
                 an answer. The progress file holds two passes and a failure.
    rms_norm/    `npu-lab new rms_norm --template rowwise`
    add_custom/  `npu-lab new add_custom --from tests/project/definitions/add_custom.json`
"""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import nbformat
import numpy as np
import pytest
from click.testing import CliRunner
from nbclient import NotebookClient

import npu_lab as lab
from npu_lab.cli import main
from npu_lab.machine.resources import get_resource_path

PROGRESS = {"bell-curve": True, "softmax-stable": True, "sinh": False}


@pytest.fixture
def stored(tmp_path, monkeypatch):
    with zipfile.ZipFile(Path(__file__).with_name("stored_by_0.1.0.zip")) as archive:
        archive.extractall(tmp_path)
    monkeypatch.delenv("NPU_LAB_PROGRESS")
    monkeypatch.chdir(tmp_path / "course")
    return tmp_path


def run_command(*words):
    result = CliRunner().invoke(main, list(map(str, words)))
    assert result.exit_code == 0, result.output
    return result.output


def assert_progress_shows(attempts):
    shown = str(lab.progress())
    for name, passed in attempts.items():
        assert f"{'✓' if passed else '✗'} {name}" in shown


def test_the_progress_file_is_read_and_a_new_attempt_loses_nothing(stored):
    assert_progress_shows(PROGRESS)
    for name in ("sigmoid", "softmax-stable"):
        assert not lab.check(name, lambda x: x).passed
    assert_progress_shows(PROGRESS | {"sigmoid": False})
    assert not list(Path().glob("*damaged*"))


def test_starting_again_keeps_the_edited_lesson_and_upgrades_the_other(stored):
    edited = Path("00_the_machine.ipynb").read_bytes()
    run_command("start", stored / "course", "--no-launch")
    assert Path("00_the_machine.ipynb").read_bytes() == edited
    for lesson in sorted(get_resource_path("notebooks").glob("[0-9][0-9]_*.ipynb")):
        if lesson.name != "00_the_machine.ipynb":
            assert Path(lesson.name).read_bytes() == lesson.read_bytes()
    assert "01_exp_tiles.ipynb" in json.loads(Path(".npu-lab-lessons.json").read_bytes())["lessons"]
    assert_progress_shows(PROGRESS)


def test_the_edited_lesson_runs_and_its_answer_passes(stored):
    lesson = nbformat.read("00_the_machine.ipynb", as_version=4)
    lesson.cells.append(nbformat.v4.new_code_cell("print(verdict.passed)"))
    NotebookClient(lesson, timeout=300).execute()
    assert lesson.cells[-1].outputs[0].text == "True\n"


def test_a_stored_project_loads_and_computes(stored):
    x = np.random.default_rng(0).normal(size=(7, 83)).astype(np.float32)
    gamma = x[0] + 2
    run = lab.profile(lab.load_project(stored / "rms_norm"), x, gamma, eps=1e-6)
    expected = x / (np.abs(x, dtype=np.float64).mean(-1, keepdims=True) + 1e-6) * gamma
    np.testing.assert_allclose(run.output, expected, rtol=1e-5)
    assert not run.findings


@pytest.mark.parametrize("name", ["rms_norm", "add_custom"])
def test_stored_project_passes_npu_lab_test_unmodified(stored, name):
    files = {path: path.read_bytes() for path in (stored / name).iterdir()}
    assert "float16" in run_command("test", stored / name, "--dtype", "float16")
    assert files == {path: path.read_bytes() for path in files}


def test_a_stored_project_passes_its_own_pytest_file(stored):
    words = [sys.executable, "-m", "pytest", "-q", "-k", "float32", "test_op.py"]
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    done = subprocess.run(words, cwd=stored / "rms_norm", env=environment, capture_output=True)
    assert done.returncode == 0, done.stdout.decode()
