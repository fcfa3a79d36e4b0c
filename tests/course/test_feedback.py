"""What a learner is shown: the failing input, its picture, hints and solutions."""

import re
from unittest import mock

import numpy as np
import pytest
from answers import launch_rows
from IPython.core.formatters import DisplayFormatter

import npu_lab as lab
from npu_lab.course.exercise import defined_exercises

NAME = "softmax-stable"


def test_a_failure_gives_the_smallest_failing_input_and_a_picture():
    verdict = lab.check(NAME, lambda x: launch_rows("naive", x))
    assert verdict.inputs[0].tolist() == [[100, 200, 300]]
    assert "shape (1, 3), float16" in repr(verdict)
    assert "data:image/png" in verdict._repr_html_()
    assert verdict.plot().titles[0] == "Wrong: 3 of 3"


@pytest.mark.parametrize("tool", ["hint", "solution"])
def test_help_is_collapsed_and_not_saved_in_notebook(tool, capsys):
    panel = getattr(lab, tool)(NAME)
    assert "CAST_RINT" in panel.html and "CAST_RINT" in repr(panel)
    assert "CAST_RINT" not in panel.html.partition("<details>")[0]
    DisplayFormatter().format(panel)  # with no kernel, each output is printed
    saved = capsys.readouterr().out
    assert "widget-view" in saved and "CAST_RINT" not in saved


@mock.patch.dict(defined_exercises)
def test_budget_advice_runs_as_written():
    cases = [lab.cases.Inputs([(2, 64)], dtypes=[np.float32], budgeted=True)]
    budgets = [lambda run, solved: "Too slow."]
    exercise = lab.Exercise(
        "slow", "?", cases, np.exp, lab.Tolerance(relative=1e-3), budgets=budgets
    )
    notebook = {"__name__": "__main__", "lab": lab, "launch": launch_rows}
    exec("def my_exp(x):\n    return launch('exp', x)", notebook)
    advice = lab.check(exercise, notebook["my_exp"]).reasons[-1]
    results = [eval(code, notebook) for code in re.findall("`(.+?)`", advice)]
    assert len(results) == 2 and "my_exp" in str(results[1])
