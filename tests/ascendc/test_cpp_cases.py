"""Complete, realistic kernels. Each directory of cases/ has C++, and a case.py that runs it."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import npu_lab as lab

CASES = {
    path.parent.name: runpy.run_path(str(path))
    for path in sorted(Path(__file__).with_name("cases").glob("*/case.py"))
}


def get_findings(function, *args):
    try:
        return lab.profile(function, *args).findings
    except lab.KernelError as error:
        return error.findings


@pytest.mark.parametrize("name", CASES)
def test_correct_kernel_matches_numpy_without_findings(name):
    case = CASES[name]
    run = lab.profile(case["run"], *([False] if "KIND" in case else []))
    assert not run.findings
    np.testing.assert_allclose(*run.output, case.get("RTOL", 1e-3), case.get("ATOL", 0))


@pytest.mark.parametrize("name", [name for name in CASES if "KIND" in CASES[name]])
def test_broken_kernel_reports_faulty_line(name):
    finding = get_findings(CASES[name]["run"], True)[0]
    assert finding.kind == CASES[name]["KIND"]
    assert all(site.text.endswith("// blame") for site in finding.sites)
