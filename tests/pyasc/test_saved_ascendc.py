"""Lesson 13 shows saved Ascend C to learners who have no pyasc, so it must match pyasc's output."""

import runpy

import nbformat
import pytest

import npu_lab as lab
from npu_lab.machine.resources import get_resource_path

pytestmark = pytest.mark.pyasc


def test_saved_ascend_c_matches_pyasc_output(tmp_path):
    notebook = nbformat.read(get_resource_path("notebooks") / "13_to_ascend_c.ipynb", as_version=4)
    cells = {cell.id: cell.source for cell in notebook.cells}
    script = tmp_path / "lesson.py"
    script.write_text("\n".join(cells[id] for id in ("imports", "kernel", "host")), "utf-8")
    lesson = runpy.run_path(str(script))
    emitted = lab.to_ascendc(lesson["exp"], lesson["x"]).strip()
    assert cells["ascend-c"].partition("\n")[2] == emitted
