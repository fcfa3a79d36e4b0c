"""The real pyasc translates every kernel of the lessons. test_round_trip.py has the others."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

from npu_lab.machine.resources import get_resource_path
from npu_lab.project.export.translation import translate_launches

pytestmark = pytest.mark.pyasc

LESSONS = sorted(get_resource_path("notebooks").glob("*.ipynb"))


def assert_translated(jobs):
    """`jobs` maps each packed launch to its name and its not-portable findings."""
    assert jobs
    outcomes = zip(jobs.values(), translate_launches(list(jobs)))
    faults = [
        f"{name}: {warned or outcome}"
        for (name, warned), outcome in outcomes
        if warned or "__aicore__" not in str(outcome) or not isinstance(outcome, str)
    ]
    assert not faults, "\n\n".join(faults)


@pytest.mark.parametrize("lesson", LESSONS, ids=lambda lesson: lesson.stem)
def test_lesson_kernels_translate(lesson, tmp_path):
    """Tag a cell `not-portable` or `raises-exception` if its kernel is wrong on purpose."""
    settings = {
        "NPU_LAB_PROGRESS": str(tmp_path / "progress.json"),
        "IPYTHONDIR": str(tmp_path),
        "MPLBACKEND": "agg",
    }
    process = subprocess.run(
        [sys.executable, Path(__file__).with_name("lesson_launches.py"), lesson, "jobs"],
        cwd=tmp_path,
        env=os.environ | settings,
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr[-3000:]
    jobs = pickle.loads((tmp_path / "jobs").read_bytes())
    if jobs or "ascendc" not in lesson.read_text("utf-8"):  # A lesson may be all C++.
        assert_translated(jobs)
