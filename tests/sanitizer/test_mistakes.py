"""Each file in mistakes/ has a faulty kernel and its fixed variant."""

import importlib.util
import linecache
from pathlib import Path

import numpy as np
import pytest

import npu_lab as lab

PATHS = sorted((Path(__file__).parents[1] / "mistakes").glob("*.py"))


@pytest.fixture(params=PATHS, ids=lambda path: path.stem)
def case(request):
    spec = importlib.util.spec_from_file_location(request.param.stem, request.param)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def collect_findings(case):
    try:
        return lab.profile(case.run, True).findings
    except lab.KernelError as error:
        return error.findings


def test_repaired_kernel_is_correct_without_findings(case):
    run = lab.profile(case.run, False)
    np.testing.assert_allclose(*run.output, rtol=2e-3, atol=2e-3)
    assert not run.findings


def test_repaired_kernel_is_correct_in_timeline_order(case):
    np.testing.assert_array_equal(lab.replay(case.run, False).output[0], case.run(False)[0])


def test_broken_kernel_reports_one_finding_with_line(case):
    [finding] = collect_findings(case)
    assert finding.kind in np.atleast_1d(case.KIND)
    if "# blame" in Path(case.__file__).read_text(encoding="utf-8"):
        lines = [linecache.getline(site.file, site.line) for site in finding.sites]
        assert any("# blame" in line for line in lines)


def test_message_is_short_and_quotes_only_learner_code(case):
    [finding] = collect_findings(case)
    lines = finding.message.splitlines()
    assert len(lines) <= 16
    assert all(
        site.file == case.__file__ and site.text in finding.message for site in finding.sites
    )
    assert "Try: " in finding.message and "lesson" in lines[-1]


def test_non_strict_device_records_same_finding(case):
    with lab.device(strict=False):
        assert {finding.kind for finding in collect_findings(case)} & set(np.atleast_1d(case.KIND))
