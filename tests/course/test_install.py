"""Copying lessons and saving cells never overwrites an edit or loses a manifest entry."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from IPython.core.interactiveshell import InteractiveShell

import npu_lab as lab
from npu_lab.course.install import MANIFEST, SAVED_FILES_MANIFEST, copy_lessons, save_file

HOST_FILE = Path("op_host/add.cpp")


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_concurrently(code, *arguments):
    """Start one process for each of `arguments`, and run `code` once all have done importing."""
    code = f"from npu_lab.course.install import *\nprint(flush=True)\nname = input()\n{code}"
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    processes = [subprocess.Popen([sys.executable, "-c", code], **options) for _ in arguments]
    for process in processes:
        process.stdout.readline()
    for process, argument in zip(processes, arguments):
        print(argument, file=process.stdin, flush=True)
    for process in processes:
        process.communicate(timeout=60)
        assert process.returncode == 0


def create_lessons(directory, count):
    directory.mkdir(parents=True, exist_ok=True)
    for number in range(count):
        (directory / f"{number:02}_lesson.ipynb").write_text("{}")


def test_save_file_replaces_an_unedited_file():
    save_file(HOST_FILE, "// first\n")
    HOST_FILE.write_bytes(b"// first\r\n")
    assert save_file(HOST_FILE, "// 第二\n") == "Saved op_host/add.cpp"
    assert HOST_FILE.read_text("utf-8") == "// 第二\n"


@pytest.mark.parametrize("is_recorded", [True, False])
def test_save_file_keeps_an_edited_file_until_it_is_deleted(is_recorded):
    save_file(HOST_FILE, "// first\n")
    if not is_recorded:
        Path(SAVED_FILES_MANIFEST).unlink()
    HOST_FILE.write_text("// edited\n")
    for text in ("// first\n", "// second\n"):
        assert save_file(HOST_FILE, text).startswith("Not saved: op_host/add.cpp has been edited")
        assert HOST_FILE.read_text() == "// edited\n"
    HOST_FILE.unlink()
    save_file(HOST_FILE, "// second\n")
    assert HOST_FILE.read_text() == "// second\n"


def test_savefile_magic_saves_the_cell_and_requires_a_path(capsys):
    shell = InteractiveShell()
    lab.load_ipython_extension(shell)
    shell.run_cell_magic("savefile", " op_host/add.cpp ", "int sizes[] = {1};  // $HOME\n")
    assert HOST_FILE.read_text() == "int sizes[] = {1};  // $HOME\n"
    assert capsys.readouterr().out == "Saved op_host/add.cpp\n"
    with pytest.raises(ValueError, match="path must name a file, not ''"):
        shell.run_cell_magic("savefile", "", "int size;\n")


@pytest.mark.parametrize("content", [b"", b'{"version": 1, "less', b"[]", b"[" * 100_000], ids=len)
def test_a_damaged_manifest_is_renamed_and_reported(content):
    create_lessons(Path("source"), 1)
    Path(MANIFEST).write_bytes(content)
    [warning] = copy_lessons(Path("source"), Path(), "en").warnings
    assert f"{MANIFEST}.damaged-1" in warning
    assert Path(f"{MANIFEST}.damaged-1").read_bytes() == content
    assert list(json.loads(Path(MANIFEST).read_bytes())["lessons"]) == ["00_lesson.ipynb"]


def test_concurrent_processes_lose_no_manifest_entry():
    create_lessons(Path("source"), 50)
    create_lessons(Path("source/zh"), 50)
    code = (
        "copy_lessons(Path('source'), Path('course'), name)\n"
        "for number in range(20): save_file(f'{name}{number}.cpp', '')"
    )
    run_concurrently(code, "en", "zh")
    assert len(json.loads(Path("course", MANIFEST).read_bytes())["lessons"]) == 100
    assert len(json.loads(Path(SAVED_FILES_MANIFEST).read_bytes())["files"]) == 40
