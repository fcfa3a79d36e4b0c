"""The timing model against published measurements of real boards."""

import json
import statistics
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.thorough

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def boards():
    sys.path.insert(0, str(ROOT / "benchmarks"))
    try:
        import boards
    finally:
        sys.path.pop(0)
    return boards


@pytest.fixture(scope="module")
def rows(boards):
    cases = boards.PUBLISHED["measurements"]
    return [boards.compare_timings(case) for case in cases if case["scope"] == "core"]


def test_median_error_is_within_5_percent_and_the_worst_within_20(rows):
    errors = [abs(row.error) for row in rows]
    assert len(errors) == 34
    assert statistics.median(errors) <= 0.05
    assert max(errors) <= 0.20


def test_saved_estimates_are_current(boards, rows):
    saved = json.loads(boards.ESTIMATES.read_text(encoding="utf-8"))
    assert saved == boards.serialize_rows(rows), "run: python benchmarks/boards.py --save"


def test_docs_state_current_error(boards, rows):
    assert boards.summarize_errors(rows) in (ROOT / "docs" / "performance.md").read_text(
        encoding="utf-8"
    )
