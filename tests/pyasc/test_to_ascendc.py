"""lab.to_ascendc, with the real pyasc."""

import linecache
import sys

import numpy as np
import pytest
from portability_cases import create_module_source, launch_case, load_module

import npu_lab as lab
import npu_lab.asc as asc
from npu_lab import ops
from npu_lab.asc.language.core.struct import Field, Struct, StructField
from npu_lab.asc.runtime.config import KernelType
from npu_lab.project.pyasc import PyascError

pytestmark = pytest.mark.pyasc


class Tile(Struct):
    length = Field(dtype=asc.int32, default=8)


class Tiling(Struct):
    scale = Field(dtype=asc.float32, default=1.0)
    tile = StructField(Tile)


@asc.jit(kernel_type=KernelType.MIX_AIV_1_0)
def fill(y, tiling: Tiling, offset, mode: asc.ConstExpr[asc.RoundMode]):
    y_gm = asc.GlobalTensor()
    y_gm.set_global_buffer(y + offset)
    for i in range(tiling.tile.length):
        y_gm.set_value(i, asc.scalar_cast(tiling.scale, y.dtype, mode))


def launch_fill(*dtypes):
    for extra, dtype in enumerate(dtypes):
        tiling = Tiling(tile=Tile(length=8 + extra))
        fill[1](np.zeros(8 + extra, dtype), tiling, np.int32(0), asc.RoundMode.CAST_ODD)


def translate_case(text, directory):
    return lab.to_ascendc(
        launch_case, load_module(create_module_source(text), directory / "mine.py").kernel
    )


def test_library_operator_translates():
    source = lab.to_ascendc(ops.exp, np.ones(100, np.float16))
    assert source.startswith('#include "kernel_operator.h"')
    assert "AscendC::Exp" in source
    assert "__gm__ half*" in source


def test_structs_enums_and_numpy_scalars_translate():
    source = lab.to_ascendc(launch_fill, "float16")
    assert "struct Tiling" in source
    assert "struct Tile" in source
    assert "CAST_ODD" in source


def test_each_distinct_kernel_is_emitted_once():
    assert lab.to_ascendc(launch_fill, "float16", "int32", "float16").count("void fill(") == 2


def test_launch_options_are_passed_to_pyasc(tmp_path):
    kernel = load_module(create_module_source("pass"), tmp_path / "mine.py").kernel

    def run_host(**options):
        kernel[1](np.zeros(8, np.float32), np.zeros(1, np.float32), 5, 3, 2.5, 4, **options)

    assert "#include" in lab.to_ascendc(run_host)
    assert "#include" not in lab.to_ascendc(run_host, run_passes=False)


def test_bfloat16_reference_is_rejected_with_line(tmp_path):
    with pytest.raises(PyascError, match=r"asc.bfloat16\)\npyasc 1.1.1 has no bfloat16"):
        translate_case("UB\nv = t.reinterpret_cast(asc.bfloat16)", tmp_path)


def test_cell_kernel_resolves_names_from_other_cells():
    namespace = {"asc": asc, "__name__": "__main__"}
    cells = [
        "import pytest\nSCALE = 1234\nbig = pytest",
        "@asc.jit\ndef scaled(a):\n    return a * SCALE\n",
        "@asc.jit\ndef kernel(y, n):\n    y_gm = asc.GlobalTensor()\n"
        "    y_gm.set_global_buffer(y)\n    y_gm.set_value(0, scaled(n))\n",
        "SCALE = 4321",
    ]
    for number, text in enumerate(cells):
        name = f"<ipython-input-{number}>"
        linecache.cache[name] = (len(text), None, text.splitlines(keepends=True), name)
        exec(compile(text, name, "exec"), namespace)
    source = lab.to_ascendc(lambda: namespace["kernel"][1](np.zeros(1, np.int32), 2))
    assert "4321" in source
    assert "1234" not in source


def test_helper_from_unimportable_module_translates(tmp_path, monkeypatch):
    helpers = "import matplotlib\nimport npu_lab.asc as asc\nC = 77\n"
    helpers += "@asc.jit\ndef shifted(a):\n    return a + C\n"
    monkeypatch.setitem(sys.modules, "helpers", load_module(helpers, tmp_path / "helpers.py"))
    assert "c81_i32" in translate_case(
        "import helpers\nkernel:\nr = helpers.shifted(n) + C", tmp_path
    )


def test_translation_is_deterministic(tmp_path):
    text = "a, b, c, d = n + 1, n + 2, n + 3, n + 4\nfor i in range(n):\n"
    text += "    a, b, c, d = a + i, b * i, c - i, d ^ i\nr = a + b + c + d"
    assert len({translate_case(text, tmp_path) for _ in range(3)}) == 1


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("r = n + 1\nr = min(n, m)", "r = min(n, m)"),
        ("r = n + 1\nr **= 2", "r **= 2"),
        ("r = 0\nfor i in range(n):\n    r = r + 1", "for i in range(n):"),
        ("def power(a):\n    return a**2\nkernel:\nr = power(n)", "return a**2"),
        (
            "@asc.jit(\n    debug=False,\n)\ndef power(a):\n    return a**2\nkernel:\nr = power(n)",
            "return a**2",
        ),
    ],
)
def test_translation_error_reports_source_line(text, line, tmp_path):
    number = [each.strip() for each in create_module_source(text).splitlines()].index(line) + 1
    with pytest.raises(PyascError) as raised:
        translate_case(text, tmp_path)
    assert f"mine.py, line {number}\n    {line}\n" in str(raised.value)
    assert "Try:" in str(raised.value)


@pytest.mark.parametrize(
    ("text", "kind"), [("r = 1.0 / n", "not-portable"), ("r = src.get_value(99)", "out-of-bounds")]
)
def test_kernel_with_findings_translates_with_warning(text, kind, tmp_path):
    with pytest.warns(lab.KernelWarning, match=kind):
        assert "SetValue" in translate_case(text, tmp_path)
