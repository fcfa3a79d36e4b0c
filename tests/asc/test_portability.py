"""Python that pyasc rejects or miscompiles reports a warning, and no other code does."""

import linecache
import re
from pathlib import Path

import numpy as np
import pytest
from portability_cases import BAD, CASES, create_module_source, launch_case, load_module

import npu_lab as lab
import npu_lab.asc as asc
from npu_lab.asc.linter import rules


def get_findings(text, tmp_path):
    return lab.profile(launch_case, load_module(text, tmp_path / "kernels.py").kernel).findings


def run_cell(text, namespace, name):
    """Run text as IPython runs a cell: its source is in linecache, and in no file."""
    linecache.cache[name] = (len(text), None, text.splitlines(keepends=True), name)
    exec(compile(text, name, "exec"), namespace)


@pytest.mark.parametrize("case", BAD, ids=lambda case: case.name)
def test_nonportable_line_reports_one_warning(case, tmp_path):
    findings = get_findings(case.bad, tmp_path)
    assert [finding.kind for finding in findings] == ["not-portable"]
    assert findings[0].sites[-1].line == case.error_line
    assert findings[0].sites[-1].text.endswith("# !")


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_portable_case_reports_no_findings(case, tmp_path):
    assert get_findings(case.good, tmp_path) == []


def test_every_source_rule_has_a_case(tmp_path):
    kernels = [load_module(case.bad, tmp_path / f"case{n}.py").kernel for n, case in enumerate(BAD)]
    titles = [lab.profile(launch_case, kernel).findings[0].title for kernel in kernels]
    for rule, (title, _why, _advice) in (rules.MISCOMPILED | rules.REJECTED).items():
        pattern = ".+".join(map(re.escape, re.split(r"\{\w+\}", title)))
        assert any(re.fullmatch(pattern, seen) for seen in titles), rule


@pytest.mark.parametrize(
    ("heading", "table"), [("Miscompiled", rules.MISCOMPILED), ("Rejected", rules.REJECTED)]
)
def test_documented_rules_match_linter_rules(heading, table):
    page = (Path(__file__).parents[2] / "docs" / "language.md").read_text(encoding="utf-8")
    [section] = [part for part in page.split("\n### ") if part.startswith(heading)]
    last_cells = [row.rsplit("|", 2)[1] for row in section.splitlines() if row.startswith("|")]
    assert sorted(re.findall(r"`([\w-]+)`", " ".join(last_cells))) == sorted(table)


def test_advice_quotes_variable_name_and_value(tmp_path):
    text = create_module_source("top = -math.inf\nfor i in range(n):\n    top = src.get_value(i)")
    [finding] = get_findings(text, tmp_path)
    assert 'top = asc.number(float("-inf"), asc.float32)' in finding.message
    assert [site.text for site in finding.sites] == ["top = -math.inf", "top = src.get_value(i)"]


def test_adding_zero_inside_loop_is_still_reported(tmp_path):
    text = "a, b = n + 1, m + 1\nfor i in range(n):\n    a = b + 0\n    b = b + i"
    [finding] = get_findings(create_module_source(text), tmp_path)
    assert finding.sites[-1].text == "a = b + 0"


def test_print_in_kernel_writes_to_stdout(tmp_path, capsys):
    [finding] = get_findings(create_module_source("print(n, min(n, m))"), tmp_path)
    assert capsys.readouterr().out == "5 3\n"
    assert "must go before" in finding.title


def test_findings_depend_on_constants_and_dtypes():
    @asc.jit
    def kernel(x, mode: asc.ConstExpr[int]):
        if mode == 1:
            if x.dtype == asc.float16:
                abs(mode)
        asc.printf("ran")

    def count_findings(dtype, mode):
        return len(lab.profile(lambda: kernel[1](np.zeros(8, dtype), mode)).findings)

    launches = [("float16", 0), ("float16", 1), ("float32", 1), ("float16", 1)]
    assert [count_findings(*each) for each in launches] == [0, 1, 0, 1]


def test_redefined_helper_or_constant_invalidates_cache():
    cells = {"asc": asc, "__name__": "__main__"}
    helper = "@asc.jit\ndef smaller(a, b):\n    return {}\n"
    run_cell("@asc.jit\ndef kernel(n):\n    if USED:\n        smaller(n, 2)\n", cells, "<cell 1>")
    counts = []
    edits = ["USED = True\n" + helper.format("min(a, b)"), "USED = False", "USED = True"]
    for number, text in enumerate([*edits, helper.format("a if a < b else b")], 2):
        run_cell(text, cells, f"<cell {number}>")
        counts.append(len(lab.profile(lambda: cells["kernel"][1](5)).findings))
    assert counts == [1, 0, 1, 0]


def test_launches_do_not_share_findings(tmp_path):
    kernel = load_module(create_module_source("r = abs(n)"), tmp_path / "kernels.py").kernel
    first, second = lab.profile(lambda: (launch_case(kernel), launch_case(kernel))).findings
    assert first is not second
    assert first.count == second.count == 1


def test_linter_does_not_execute_kernel_code(tmp_path):
    text = create_module_source("SEEN = []\ndef note():\n    SEEN.append(1)\nkernel:\nnote()")
    module = load_module(text, tmp_path / "kernels.py")
    launch_case(module.kernel)
    assert module.SEEN == [1]


def test_bfloat16_reports_no_findings(tmp_path):
    assert (
        get_findings(create_module_source("UB\nv = t.reinterpret_cast(asc.bfloat16)"), tmp_path)
        == []
    )


def exec_without_source(text):
    namespace = {"__name__": "piped"}
    exec(compile(text, "<stdin>", "exec"), namespace)
    return lab.profile(launch_case, namespace["kernel"]).findings


@pytest.mark.parametrize(
    "name",
    ["min", "print", "break", "while on a runtime value", "a lambda", "a comprehension", "in"]
    + ["a dict literal", "star arguments", "a captured variable", "postponed annotations"],
)
def test_bytecode_scan_reports_violation_without_source(name):
    [case] = [case for case in BAD if case.name == name]
    findings = exec_without_source(case.bad)
    assert {finding.kind for finding in findings} == {"not-portable"}
    assert any(abs(finding.sites[-1].line - case.error_line) <= 1 for finding in findings)


def test_portable_kernel_without_source_reports_no_findings():
    # Bytecode cannot tell which branches are compiled, or what a `while` tests.
    unfair = ("a branch that", "lines after", "all of Python", "a while loop", "a Struct")
    fair = [case for case in CASES if not case.name.startswith(unfair)]
    assert {case.name: found for case in fair if (found := exec_without_source(case.good))} == {}
