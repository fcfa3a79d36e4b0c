import json
import os
import subprocess
import sys

import pytest
from click.testing import CliRunner

from npu_lab.cli import main
from npu_lab.course.install import MANIFEST

FIRST, SECOND = "00_the_machine.ipynb", "01_exp_tiles.ipynb"


@pytest.fixture
def source(tmp_path, monkeypatch):
    """A small installed course, with the clutter that a used checkout has."""
    source = tmp_path / "site" / "notebooks"
    for name in (FIRST, SECOND, f"zh/{FIRST}", "Untitled.ipynb", f".ipynb_checkpoints/{FIRST}"):
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        (source / name).write_bytes(f"version 1 of {name}\n".encode())
    monkeypatch.setattr("npu_lab.cli.start.get_resource_path", lambda folder: source)
    monkeypatch.chdir(tmp_path)
    return source


@pytest.fixture
def launched(monkeypatch):
    calls = []
    monkeypatch.setattr("npu_lab.cli.start._launch_jupyterlab", lambda *call: calls.append(call))
    return calls


def run_start(*arguments):
    result = CliRunner().invoke(main, ["start", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


def read_files(directory):
    return {p.relative_to(directory).as_posix(): p.read_bytes() for p in directory.rglob("*.ipynb")}


def test_each_language_adds_one_copy_of_its_lessons(source, tmp_path):
    run_start("mine", "--no-launch")
    assert set(read_files(tmp_path / "mine")) == {FIRST, SECOND}
    run_start("mine", "--no-launch", "--lang", "zh")
    run_start("mine", "--no-launch")
    assert set(read_files(tmp_path / "mine")) == {FIRST, SECOND, f"zh/{FIRST}"}
    assert json.loads((tmp_path / "mine" / MANIFEST).read_bytes())["version"] == 1


def test_upgrade_replaces_unmodified_lessons_and_lists_modified(source, tmp_path):
    run_start("mine", "--no-launch")
    edited = (source / FIRST).read_bytes().replace(b"\n", b"\r\n")
    (tmp_path / "mine" / FIRST).write_bytes(edited)
    assert FIRST not in run_start("mine", "--no-launch")
    for name in (FIRST, SECOND):
        (source / name).write_bytes(b"version 2")
    for _ in range(2):
        assert f"newer versions, but you changed them, so they are kept:\n  {FIRST}" in run_start(
            "mine", "--no-launch"
        )
        assert read_files(tmp_path / "mine") == {FIRST: edited, SECOND: b"version 2"}
    (tmp_path / "mine" / FIRST).rename(tmp_path / "kept.ipynb")
    run_start("mine", "--no-launch")
    assert (tmp_path / "mine" / FIRST).read_bytes() == b"version 2"


@pytest.mark.parametrize(
    "manifest", [None, b"", b"\xff{", b"[]", b'{"version": 1, "lessons": 3}', b'{"version": "1"}']
)
def test_missing_manifest_is_rebuilt_without_data_loss(source, tmp_path, manifest):
    run_start("mine", "--no-launch")
    (tmp_path / "mine" / FIRST).write_bytes(b"my work")
    (tmp_path / "mine" / MANIFEST).unlink()
    if manifest is not None:
        (tmp_path / "mine" / MANIFEST).write_bytes(manifest)
    assert FIRST in run_start("mine", "--no-launch")
    for name in (FIRST, SECOND):
        (source / name).write_bytes(b"version 2")
    run_start("mine", "--no-launch")
    assert read_files(tmp_path / "mine") == {FIRST: b"my work", SECOND: b"version 2"}


def test_newer_manifest_and_lessons_are_not_modified(source, tmp_path):
    (tmp_path / MANIFEST).write_bytes(b'{"version": 2}')
    (tmp_path / FIRST).write_bytes(b"version 9")
    run_start(tmp_path, "--no-launch")
    assert (tmp_path / MANIFEST).read_bytes() == b'{"version": 2}'
    assert (tmp_path / FIRST).read_bytes() == b"version 9"


def test_a_checkout_opens_its_own_notebooks(source, launched):
    (source.parent / "pyproject.toml").touch()
    run_start()
    assert launched == [(source, FIRST, [], "en")]
    assert not (source / MANIFEST).exists()


def test_installation_reuses_default_directory(source, launched, tmp_path, monkeypatch):
    run_start()
    monkeypatch.chdir("npu-lab-course")
    run_start()
    assert launched == [(tmp_path / "npu-lab-course", FIRST, [], "en")] * 2


def test_other_options_go_to_jupyterlab(source, launched, tmp_path):
    run_start("--port", "8900", "--no-browser", "mine", "--lang", "zh", "--ip=127.0.0.1")
    options = ["--port", "8900", "--no-browser", "--ip=127.0.0.1"]
    assert launched == [(tmp_path / "mine", f"zh/{FIRST}", options, "zh")]


def test_file_as_directory_reports_error_without_traceback(source, tmp_path):
    (tmp_path / "taken").write_bytes(b"mine")
    for folder in ("taken", "taken/below"):
        result = CliRunner().invoke(main, ["start", folder, "--no-launch"], catch_exceptions=False)
        assert result.exit_code != 0
        assert "taken" in result.output


def test_chinese_directory_name_works_in_non_utf8_locale(tmp_path):
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [sys.executable, "-m", "npu_lab", "start", tmp_path / "昇腾 课程", "--no-launch"]
    subprocess.run(command, env=os.environ | ascii_only, check=True, capture_output=True)
    assert (tmp_path / "昇腾 课程" / FIRST).is_file()


def test_help_lists_every_command_without_loading_numpy():
    command = [sys.executable, "-X", "importtime", "-m", "npu_lab", "--help"]
    done = subprocess.run(command, check=True, capture_output=True, text=True)
    listed = [line.split()[0] for line in done.stdout.split("Commands:")[1].strip().splitlines()]
    assert listed == ["start", "doctor", "run", "new", "test", "profile", "build", "check", "grade"]
    assert " numpy" not in done.stderr
