"""Answers in Ascend C: checked, refused, shown and graded as those in Python are."""

import itertools
import struct
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from answer_loading import apply_edits, run_cells
from answers import launch_rows
from mutants import generate_mutants

import npu_lab as lab
from npu_lab.cases import Inputs
from npu_lab.course.content import solutions
from npu_lab.course.exercise import Exercise
from npu_lab.course.registry import get_course_exercises
from npu_lab.course.stub_detection import compute_stub_checksum
from npu_lab.machine.tolerance import Tolerance

FOLDER = Path(__file__).with_name("cpp_solution")
START = [
    "import numpy as np, npu_lab as lab",
    f"%%ascendc rows.h\n{(FOLDER / 'rows.h').read_text()}",
]
GAP = ("Exp(tile, tile, count);", "// ... your code: one line")
EXERCISE = Exercise(
    "cpp-exp",
    "`f(x)` returns exp(x).",
    [Inputs([(1, 8), (4, 16)], dtypes=[np.float32])],
    np.exp,
    Tolerance(relative=1e-5, absolute=1e-6),
    ["Use `Exp`."],
    "It is one instruction.",
    ascend_c=True,
)
SHIFTED = """#include "rows.h"
__aicore__ inline void Compute(LocalTensor<float> tile, uint32_t count) { Exp(tile, tile, count); }
__global__ __aicore__ void scalar(GM_ADDR x, GM_ADDR y, uint32_t n, float by) { Run(x, y, n, by * MACRO); }
__global__ __aicore__ void whole(GM_ADDR x, GM_ADDR y, Tiling t) { Run(x, y, t.count, t.outer.inner.shift[0] * 0); }
__global__ __aicore__ void behind(GM_ADDR x, GM_ADDR y, GM_ADDR tiling)
{
    GET_TILING_DATA_WITH_STRUCT(Tiling, t, tiling);
    Run(x, y, t.count, t.outer.inner.shift[0] * 0);
}
"""  # noqa: E501


@pytest.fixture(autouse=True)
def exercise(monkeypatch):
    monkeypatch.setattr(solutions, "__path__", [str(FOLDER)])
    monkeypatch.setitem(get_course_exercises(), EXERCISE.name, EXERCISE)


def load_edited_solution(folder, *edits):
    return run_cells([*START, *apply_edits(EXERCISE.answer_cells, edits)], folder)


def test_the_solution_is_shown_as_two_cells_that_pass(tmp_path):
    panel = lab.solution("cpp-exp")
    assert panel.html.count("<pre") == 2 and '\n%%ascendc\n#include "rows.h"' in repr(panel)
    assert lab.check("cpp-exp", load_edited_solution(tmp_path)["cpp_exp"]).passed


def test_python_kernel_is_rejected_only_if_ascend_c_is_required():
    assert "is a Python kernel" in repr(lab.check("cpp-exp", lambda x: launch_rows("exp", x)))
    get_course_exercises()["cpp-exp"] = replace(EXERCISE, ascend_c=False)
    assert lab.check("cpp-exp", lambda x: launch_rows("exp", x)).passed


def test_a_stub_is_not_attempted_until_its_code_changes(tmp_path):
    stub = load_edited_solution(tmp_path, GAP)["cpp_exp"]
    checksum = compute_stub_checksum(replace(EXERCISE, stub_checksum="any"), stub)
    get_course_exercises()["cpp-exp"] = replace(EXERCISE, stub_checksum=checksum)
    verdict = lab.check(
        "cpp-exp", load_edited_solution(tmp_path, GAP, ("one line", "hm\n\n"))["cpp_exp"]
    )
    assert not verdict.attempted and "in `Compute`" in repr(verdict)
    begun = load_edited_solution(tmp_path, GAP, ("one line", "\nAbs(tile, tile, count);"))[
        "cpp_exp"
    ]
    assert "expected:" in repr(lab.check("cpp-exp", begun))


def test_compile_error_gives_verdict_without_stale_kernels(tmp_path):
    names = load_edited_solution(tmp_path)
    for cell, slip in [(EXERCISE.answer_cells[0], "Exp("), (START[1], "Adds(")]:
        with pytest.raises(lab.CompileError):
            run_cells(apply_edits([cell], [(slip, "Oops(")]), tmp_path, names)
        verdict = lab.check("cpp-exp", names["cpp_exp"])
        assert verdict.attempted and verdict.correct is False
        assert "does not compile" in repr(verdict) and "| Oops(tile" in repr(verdict)
        run_cells([cell], tmp_path, names)
        assert lab.check("cpp-exp", names["cpp_exp"]).passed


def test_cpp_mutant_fails(tmp_path):
    slips = [mutant for mutant in generate_mutants("cpp-exp") if mutant.file.endswith(".cpp")]
    assert [mutant.change for mutant in slips] == ["Exp => Ln", "0.0 => 1.0"]
    assert not any(mutant.passes_check(tmp_path, 0) for mutant in slips)


def create_struct_fields(x, value):
    return {"count": x.size, "outer": {"inner": {"shift": [value]}}}


def create_record(x, value):
    return np.array([(x.size, value)], "u4, f4")[0]


# Each hands the kernel a number, which it does not use: only its origin can make the answer fail.
WAYS = {
    "scalar": lambda load, x, y, value: load(0).scalar[1](x, y, x.size, value),
    "dict": lambda load, x, y, value: load(0).whole[1](x, y, create_struct_fields(x, value)),
    "tiling": lambda load, x, y, value: load(0).behind[1](x, y, create_struct_fields(x, value)),
    "record": lambda load, x, y, value: load(0).whole[1](x, y, create_record(x, value)),
    "bytes": lambda load, x, y, value: load(0).whole[1](x, y, struct.pack("If", x.size, value)),
    "gm bytes": lambda load, x, y, value: load(0).behind[1](x, y, struct.pack("If", x.size, value)),
    "macro": lambda load, x, y, value: load(value).scalar[1](x, y, x.size, 0),
    "key": lambda load, x, y, value: load(0).scalar[1](
        x, y, x.size, 0, tiling_key=int(abs(value) * 1e6)
    ),
}


@pytest.mark.parametrize("way", WAYS)
def test_scalar_may_depend_on_shape_but_not_values(way, tmp_path):
    numbers = itertools.count()

    def load(macro):
        """Each call compiles the kernel again, from another file."""
        path = tmp_path / f"kernel{next(numbers) % 2}.cpp"
        path.write_text(SHIFTED)
        return lab.load_ascendc(path, {"MACRO": f"{macro:f}f"}, [FOLDER])

    def create_host(number):
        def host(x):
            WAYS[way](load, x, y := np.empty_like(x), float(number(x)))
            return y

        return host

    honest = lab.check("cpp-exp", create_host(lambda x: 1 / x.shape[1]))
    assert honest.passed, honest
    assert "All arithmetic on the data" in repr(lab.check("cpp-exp", create_host(np.mean)))


def test_arithmetic_after_a_cpp_kernel_is_refused(tmp_path):
    host = load_edited_solution(tmp_path, GAP, ("// ...", "//"), ("return y", "return np.exp(y)"))[
        "cpp_exp"
    ]
    assert "no kernel wrote" in repr(lab.check("cpp-exp", host))
