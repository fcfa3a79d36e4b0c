"""An invalid exercise definition raises an error with its field and fix, and gives no verdict."""

import math
from unittest import mock

import numpy as np
import pytest
from answers import launch_rows, row_kernel

import npu_lab as lab
from npu_lab import Exercise, Tolerance, cases
from npu_lab.budgets import Links, Time, Traffic
from npu_lab.course.definitions import load_exercises
from npu_lab.course.exercise import defined_exercises

Inputs, CLOSE = cases.Inputs, Tolerance(2e-3, 1e-6)
SMALL = [Inputs([(1, 8), (4, 16)], budgeted=True)]
PAIRS = [Inputs([(4, 16)], more=cases.like_x(), budgeted=True)]
FILE = """\
import numpy as np
import npu_lab as lab

def task(name):
    cases = [lab.cases.Inputs([(2, 8)])]
    return lab.Exercise(name, "求 exp(x)", cases, np.exp, lab.Tolerance(2e-3))

"""


@pytest.fixture(autouse=True)
def nothing_defined():
    with mock.patch.dict(defined_exercises, clear=True):
        yield


def define_exercise(**fields):
    usual = {"specification": "exp", "cases": SMALL, "reference": np.exp, "tolerance": CLOSE}
    return Exercise(**{"name": "mine", **usual, **fields})


def exp(x):
    return launch_rows("exp", x)


def create_case_fields(*shapes, **fields):
    return {"cases": [Inputs(list(shapes) or [(4, 16)], **fields)]}


AT_DEFINITION = [
    ("name", {"name": ""}, 'such as "silu"'),
    ("name", {"name": 3}, 'such as "silu"'),
    ("name", {"name": "silu "}, "no space at either end"),
    ("name", {"name": "a\nb"}, "one line"),
    ("name", {"name": "Passed"}, "grade sheet has a column"),
    ("specification", {"specification": None}, "give a string"),
    ("cases", {"cases": cases.uniform(-4, 4)}, "elementwise(...) around them"),
    ("cases", {"cases": cases.elementwise}, "elementwise()"),
    ("cases", {"cases": SMALL[0]}, "give a list"),
    (
        "cases",
        create_case_fields(keywords={"alhpa": 2}) | {"reference": lambda x, alpha=1: x},
        "its `alpha`",
    ),
    ("cases", {"cases": []}, "every answer would pass"),
    ("cases", {"cases": [SMALL]}, "Join lists with +"),
    ("cases", {"cases": [np.ones(3)]}, "not an array of float64"),
    ("cases", {"cases": [Inputs((7, 83))]}, "a list of tuples"),
    ("cases", create_case_fields((0, 4)), "positive integer"),
    ("cases", create_case_fields((1e3,)), "positive integer"),
    ("cases", create_case_fields((range(9, 3),)), "positive integer"),
    ("cases", create_case_fields((2**20, 2**20)), "Keep it within"),
    ("cases", create_case_fields(values=cases.uniform), "`values` must be"),
    ("cases", create_case_fields(values=cases.uniform("a", 4)), "as the inputs were drawn"),
    ("cases", create_case_fields(values=cases.Values(np.ones, "ones")), "the label first"),
    (
        "cases",
        create_case_fields(values=cases.Values("three", lambda rng, shape: np.ones(3))),
        "fill the shape",
    ),
    ("cases", create_case_fields(dtypes=np.float16), "`dtypes` must be a list"),
    ("cases", create_case_fields(dtypes=["fp16"]), "Choose from int8"),
    ("cases", create_case_fields(dtypes=[float]), "Choose from int8"),
    ("cases", create_case_fields(more=(0.5,)), "`more` must be a function"),
    ("cases", create_case_fields(more=cases.like_x), "lab.cases.like_x()"),
    ("cases", create_case_fields(more=lambda rng, x: x), "must return a tuple"),
    (
        "cases",
        create_case_fields(more=lambda rng, x: (rng.normal(size=x.shape),)),
        ".astype(x.dtype)",
    ),
    ("cases", create_case_fields(keywords=["eps"]), "`keywords` must be a dict"),
    ("cases", create_case_fields(device={"core": 4}), "unknown chip parameter 'core'"),
    ("reference", {"reference": "x / 2"}, "a NumPy function"),
    ("reference", {"reference": row_kernel}, "is a kernel"),
    ("reference", {"reference": lambda x: x.nonsense}, "raised AttributeError"),
    ("reference", {"reference": math.exp}, "raised TypeError"),
    ("reference", {"reference": lambda x: x.sort()}, "it returned None"),
    ("reference", {"reference": lambda x: [x, x]}, "a tuple of them"),
    ("reference", {"reference": lambda x: x * 1j}, "a real array"),
    ("reference", {"reference": lambda x, y: x + y}, "missing a required argument: 'y'"),
    ("reference", {"reference": np.add}, "add takes 2 argument(s), not 1"),
    ("reference", {"cases": PAIRS}, "exp takes 1 argument(s), not 2"),
    ("reference", {"reference": lambda x: x + np.random.default_rng().random()}, "two results"),
    ("reference", {"reference": lambda x: x * np.nan, "cases": cases.elementwise()}, "but NaN"),
    ("reference", {"reference": lambda x: np.rint(x * 999), "output_dtype": np.int8}, "and clip"),
    ("tolerance", {"tolerance": 1e-3}, "write lab.Tolerance("),
    ("tolerance", {"tolerance": (1e-3, 1e-6)}, "write lab.Tolerance("),
    ("tolerance", {"tolerance": {"rtol": 1e-3}}, "write lab.Tolerance("),
    ("tolerance", {"tolerance": {np.float16: 1e-3}}, "write lab.Tolerance("),
    ("tolerance", {"tolerance": Tolerance(-1e-3)}, "0 or more"),
    ("tolerance", {"tolerance": Tolerance(absolute=math.nan)}, "must be finite"),
    ("tolerance", {"tolerance": Tolerance("1e-3")}, "must be finite"),
    ("tolerance", {"tolerance": Tolerance(2)}, "1% is 0.01"),
    ("tolerance", {"tolerance": {np.float16: CLOSE}}, "float32 inputs"),
    ("tolerance", {"tolerance": Tolerance(1e-6)}, "relative=2e-03 for float16"),
    ("tolerance", {"tolerance": (CLOSE, CLOSE)}, "returns 1 output(s)"),
    ("output_dtype", {"output_dtype": "int4"}, "Choose from"),
    ("output_dtype", {"reference": lambda x: x.argmax(axis=-1)}, "such as np.int32"),
    ("hints", {"hints": "Use exp."}, "a list of strings"),
    ("explanation", {"explanation": ["Because."]}, "give a string"),
    ("solution", {"solution": "solution.py"}, "a host function"),
    ("solution", {"solution": row_kernel}, "is a kernel"),
    ("budgets", {"budgets": Traffic()}, "give a list"),
    ("budgets", {"budgets": [Traffic]}, "Traffic(reads=1)"),
    ("budgets", {"budgets": [Traffic(reads=-1)]}, "0 or more"),
    ("budgets", {"budgets": [Traffic()], **create_case_fields()}, "budgeted=True"),
    ("budgets", {"budgets": [Traffic()], "cases": PAIRS, "reference": np.add}, "needs reads=2"),
    ("budgets", {"budgets": [Traffic()], "output_dtype": np.float32}, "needs writes=2"),
    ("budgets", {"budgets": [Time(20)]}, "Time(microseconds=...)"),
    ("budgets", {"budgets": [Time(1.1)], "name": "cpp_glu"}, "Time(microseconds=...)"),
    ("budgets", {"budgets": [Time(microseconds=2e-5)]}, "a launch alone"),
    ("budgets", {"budgets": [Time(times_bound=0.8)]}, "more than 1"),
    ("budgets", {"budgets": [Time(microseconds=9, times_bound=2)]}, "give Time one of"),
    ("budgets", {"budgets": [Time(1.1, microseconds=9)]}, "give Time one of"),
    ("budgets", {"budgets": [Links(2)]}, '{"cards": 4}'),
    ("budgets", {"budgets": [lambda run: None]}, "(run, solved)"),
    ("allowed_apis", {"allowed_apis": "Sigmoid"}, "a list of strings"),
    ("allowed_apis", {"allowed_apis": ["sigmoid"]}, "Sigmoid"),
    ("ascend_c", {"ascend_c": "no"}, "True or False"),
]
# These need the large cases, a kernel's run, or the course's names.
AT_FIRST_USE = [
    ("name", {"name": "sinh"}, "lesson 02 has an exercise of that name"),
    (
        "reference",
        {**create_case_fields((1, 8), (2, 999)), "reference": lambda x: x.reshape(1, 8)},
        "(2, 999)",
    ),
    (
        "reference",
        {**create_case_fields(values=cases.uniform(-2, -1)), "reference": np.log},
        "nothing but NaN",
    ),
    ("solution", {"solution": lambda x: launch_rows("copy", x)}, "mine: not passed yet"),
    ("budgets", {"budgets": [lambda run, solved: run.time_us < 9]}, "Return a message"),
    ("budgets", {"budgets": [lambda run, solved: solved() and None]}, "Give `solution=`"),
]


@pytest.mark.parametrize(("field", "fields", "repair"), AT_DEFINITION)
def test_invalid_field_raises_at_definition(field, fields, repair):
    with pytest.raises(lab.ExerciseError) as raised:
        define_exercise(**fields)
    start = f"Exercise {fields.get('name', 'mine')!r} has a fault in `{field}`: "
    assert str(raised.value).startswith(start) and repair in str(raised.value)


@pytest.mark.parametrize(("field", "fields", "repair"), AT_FIRST_USE)
def test_late_definition_error_raises_instead_of_verdict(field, fields, repair, progress_file):
    with pytest.raises(lab.ExerciseError, match=f"has a fault in `{field}`") as raised:
        lab.check(define_exercise(**fields), exp)
    assert repair in str(raised.value) and not progress_file.exists()


@pytest.mark.parametrize(
    "build",
    [
        lambda: cases.elementwise(-4, 4),
        lambda: cases.rowwise(cases.normal()),
        lambda: cases.like_x(0.5),
    ],
)
def test_case_builder_reports_expected_arguments(build):
    with pytest.raises(TypeError, match="; write "):
        build()


def test_a_reference_may_change_its_arguments():
    def in_place(x, ones):
        ones -= 1
        return np.exp(x, out=x) + ones

    def host(x, ones):
        assert ones.all()
        return exp(x)

    given = create_case_fields(more=lambda rng, x: (np.ones(1, np.int32),))
    assert lab.check(define_exercise(reference=in_place, **given), host).passed


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "camp.py defines no exercise"),
        ("if __name__ == '__main__': A = task('a')", "Define each at the top level"),
        ("A = task('a'", "camp.py, line 8: SyntaxError"),
        ("import nonsense", "camp.py, line 8: ModuleNotFoundError"),
        ("raise SystemExit", "camp.py, line 8: SystemExit"),
        ("A = task('')", "camp.py, line 6: Exercise '' has a fault in `name`"),
        ("A = lab.Exercise(name='a')", "missing 4 required positional arguments"),
        ("A, B = task('a'), task('a')", "two exercises have this name"),
        ("A = task('rmsnorm')", "lesson 13 has an exercise of that name"),
    ],
)
def test_invalid_file_error_names_file_and_cause(text, words, tmp_path):
    (tmp_path / "camp.py").write_text(FILE + text, encoding="utf-8")
    with pytest.raises(lab.ExerciseError) as raised:
        load_exercises(tmp_path / "camp.py")
    assert words in str(raised.value)


def test_non_python_file_is_rejected(tmp_path):
    (tmp_path / "camp.ipynb").write_text("{}")
    for name, words in [("camp.py", "no file"), ("camp.ipynb", "not a Python"), ("", "not a Py")]:
        with pytest.raises(lab.ExerciseError, match=words):
            load_exercises(tmp_path / name)


@pytest.mark.parametrize("encoding", ["gbk", "utf-16"])
def test_undecodable_file_error_suggests_utf8(encoding, tmp_path):
    (tmp_path / "camp.py").write_text(f"{FILE}A = task('a')", encoding=encoding)
    with pytest.raises(lab.ExerciseError, match="Save the file as UTF-8"):
        load_exercises(tmp_path / "camp.py")


def test_notepad_file_loads_with_lists_and_sibling_imports(tmp_path):
    (tmp_path / "names.py").write_text("LAST = 'c'")
    text = f"{FILE}from names import LAST\nA = task('指数')\nALL = [A, task('b')]\ntask(LAST)"
    (tmp_path / "训练营.py").write_text(text, encoding="utf-8-sig", newline="\r\n")
    found = load_exercises(tmp_path / "训练营.py")
    assert list(found) == ["指数", "b", "c"] and found["b"].specification == "求 exp(x)"


@pytest.mark.parametrize("longest", [0, 2, 1e3, (4, 64)])
def test_rowwise_rejects_invalid_longest(longest):
    with pytest.raises(ValueError, match="3 or more as `longest`"):
        cases.rowwise(longest)
    assert define_exercise(cases=cases.rowwise(3)).cases[-1].shapes[0][-1] == 3


def test_host_only_keyword_is_accepted():
    exercise = define_exercise(
        **create_case_fields(keywords={"cards": 2}), reference=lambda x, cores=1: np.exp(x)
    )
    assert lab.check(exercise, lambda x, cards: exp(x)).passed


def test_numpy_keyword_error_lists_valid_parameters(tmp_path):
    (tmp_path / "camp.py").write_text(FILE + "lab.Tolerance(rtol=1e-3)", "utf-8")
    with pytest.raises(lab.ExerciseError, match="Tolerance takes relative, absolute"):
        load_exercises(tmp_path / "camp.py")
