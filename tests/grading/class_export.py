"""Building a class's submissions, and grading them through the command."""

import csv
import io
import json
import tarfile
import zipfile
from functools import cache
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from npu_lab.cli import main
from npu_lab.course.registry import get_exercise
from npu_lab.grading import sandbox

RIGHT = get_exercise("bell-curve").solution_file.read_text("utf-8")
WRONG = RIGHT.replace("-1.0, count", "1.0, count")
CHECK = "import npu_lab as lab\nlab.check('bell-curve', bell_curve)"
CORRUPT = b"{"  # No worker starts for this notebook, and the row's note names it.


@cache
def has_sandbox():
    try:
        sandbox.require_sandbox()
    except sandbox.SandboxUnavailable:
        return False
    return True


def skip_without_sandbox():
    if not has_sandbox():
        pytest.skip("this system has no sandbox")


def create_notebook(*sources):
    cells = [{"cell_type": "code", "metadata": {}, "source": source} for source in sources]
    kernel = {"kernelspec": {"name": "not-installed", "display_name": "Mine"}}
    return json.dumps({"nbformat": 4, "nbformat_minor": 4, "metadata": kernel, "cells": cells})


def create_zip(files, encoding=None):
    """With an `encoding`, names are stored as old tools store them, with no flag."""

    class UnflaggedInfo(zipfile.ZipInfo):
        def _encodeFilenameFlags(self):
            return self.filename.encode(encoding), self.flag_bits

    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, data in files.items():
            info = (UnflaggedInfo if encoding else zipfile.ZipInfo)()
            info.filename = name
            archive.writestr(info, data)
    return content.getvalue()


def create_tar(files):
    """A string in place of the content makes a link to it."""
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w:gz") as archive:
        for name, data in files.items():
            info = tarfile.TarInfo(name)
            if isinstance(data, str):
                info.type, info.linkname = tarfile.SYMTYPE, data
            else:
                info.size = len(data)
            archive.addfile(info, io.BytesIO(data) if info.size else None)
    return content.getvalue()


def write_files(directory, files):
    for name, data in (dict.fromkeys(files, CORRUPT) if isinstance(files, list) else files).items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_bytes(data.encode() if isinstance(data, str) else data)


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def read_rows(sheet):
    with sheet.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def list_arguments(root, *options, export="in", is_isolated=True):
    isolation = [] if is_isolated and has_sandbox() else ["--no-sandbox"]
    words = ["grade", root / export, "--out", root / "grades.csv", *isolation, *options]
    return list(map(str, words))


def grade_files(root, files, *options, **settings):
    """Write `files` to `root`/in, and grade them. The submissions must not change."""
    write_files(root / "in", files)
    before, sheet = read_files(root / "in"), root / "grades.csv"
    arguments = list_arguments(root, *options, **settings)
    result = CliRunner().invoke(main, arguments, catch_exceptions=False)
    assert read_files(root / "in") == before
    rows = {row["learner"]: row for row in read_rows(sheet)} if sheet.exists() else {}
    notes = {learner: row["note"] for learner, row in rows.items()}
    return SimpleNamespace(
        root=root, output=result.output, exit_code=result.exit_code, rows=rows, notes=notes
    )


def read_feedback(root, learner):
    return (root / "grades-feedback" / f"{learner}.txt").read_text("utf-8-sig")
