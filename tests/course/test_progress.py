"""The progress file is small, shared, and never loses what it holds."""

import json
import subprocess
import sys

import pytest
from answers import numpy_softmax, softmax
from IPython.core.formatters import DisplayFormatter

import npu_lab as lab
from npu_lab.course import progress

NAME = "softmax-stable"


def test_reading_progress_creates_no_file(progress_file):
    assert f"○ {NAME}" in repr(lab.progress())
    assert not list(progress_file.parent.iterdir())


def test_pass_persists_after_failed_attempt(progress_file):
    lab.check(NAME, numpy_softmax)
    assert f"✗ {NAME}" in repr(lab.progress())
    lab.check(NAME, softmax)
    lab.check(NAME, numpy_softmax)
    assert f"✓ {NAME}" in repr(lab.progress()) and "Passed: 1 of" in lab.progress().html
    assert json.loads(progress_file.read_bytes()) == {
        "version": 2,
        "exercises": {NAME: {"passed": True}},
        "quizzes": {},
    }


def test_what_nbval_compares_does_not_depend_on_progress(progress_file):
    def get_compared_output():
        bundle = DisplayFormatter().format(lab.progress())[0]
        return {kind: data for kind, data in bundle.items() if "widget-view" not in kind}

    before = get_compared_output()
    progress.record_attempt(NAME, True)
    assert get_compared_output() == before


@pytest.mark.parametrize(
    "content",
    [
        b"",
        b'{"version": 1, "exer',
        b"\xff\xfe\x00",
        b"[]",
        b'{"version": "1"}',
        b'{"version": 1, "exercises": []}',
        b'{"version": 1, "exercises": {"a": {"passed": "yes"}}}',
        b'{"version": 2, "exercises": {}}',
        b'{"version": 2, "exercises": {}, "quizzes": {"05": {"questions": [], "passed": 1}}}',
    ],
)
def test_damaged_file_is_renamed_with_warning(content, progress_file):
    progress_file.write_bytes(content)
    assert "progress.json.damaged-1" in repr(lab.check(NAME, numpy_softmax))
    progress_file.write_bytes(b"again")
    assert "progress.json.damaged-2" in repr(lab.progress())
    kept = sorted(progress_file.parent.glob("*.damaged-*"))
    assert [path.read_bytes() for path in kept] == [content, b"again"]


def test_newer_version_is_not_modified(progress_file):
    progress_file.write_text('{"version": 3}')
    assert "newer npu-lab" in repr(lab.check(NAME, numpy_softmax))
    assert "newer npu-lab" in repr(lab.progress())
    assert progress_file.read_text() == '{"version": 3}'


def test_unwritable_path_still_returns_verdict(tmp_path, monkeypatch):
    (tmp_path / "file").touch()  # a folder's permissions would not stop root
    monkeypatch.setenv("NPU_LAB_PROGRESS", str(tmp_path / "file" / "progress.json"))
    verdict = lab.check(NAME, softmax)
    assert verdict.passed and "Progress is not being saved" in repr(verdict)


def test_both_editions_share_one_file(tmp_path, monkeypatch):
    monkeypatch.delenv("NPU_LAB_PROGRESS")
    (tmp_path / "zh").mkdir()
    monkeypatch.chdir(tmp_path / "zh")
    progress.record_attempt(NAME, True)
    monkeypatch.chdir(tmp_path)
    assert f"✓ {NAME}" in repr(lab.progress())
    assert not list((tmp_path / "zh").iterdir())


def test_concurrent_processes_lose_no_pass(progress_file):
    code = (
        "import sys, npu_lab.course.progress; print(flush=True); input()\n"
        "for n in range(40): "
        "assert not npu_lab.course.progress.record_attempt(f'{sys.argv[1]}{n}', True)"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    writers = [subprocess.Popen([sys.executable, "-c", code, name], **pipes) for name in "ab"]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:  # both are ready, so they write at the same time
        writer.stdin.write(b"\n")
        writer.stdin.flush()
    for writer in writers:
        writer.communicate()
    assert len(json.loads(progress_file.read_bytes())["exercises"]) == 80
