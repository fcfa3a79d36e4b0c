"""C++ that does not compile: the learner's line comes first, and then what to write instead."""

import importlib.util
import re

import pytest

import npu_lab as lab
from npu_lab.ascendc.toolchain.declarations import read_declarations
from npu_lab.ascendc.toolchain.hints import ErrorContext, explain_error
from npu_lab.ascendc.toolchain.sources import Source

START = """
__global__ __aicore__ void k(GM_ADDR x)
{
    TPipe pipe; TQue<QuePosition::VECIN, 1> q; GlobalTensor<half> gm; LocalTensor<half> a, b;
"""
# Errors on different lines are found in one compile, which keeps this quick.
GROUPS = [
    {
        "VectorAdd(a, a, b, 8);": "Write Add(dst, src0, src1, count)",
        "dma_copy(a, gm, 8);": "Write DataCopy(dst, src, count)",
        "pipe.AllocTensor<half>();": "AllocTensor belongs to a TQue",
        "gm.set_global_buffer(x);": "Write SetGlobalBuffer(",
        "float e = Exp(1.0f);": "Exp works on tensors in UB",
        "q.Enque(a);": "Write EnQue(tensor)",
    },
    {
        "Mmad(a, a, b, 8);": "`Mmad` is not emulated",
        "AscendC::IBSet(gm, a, 0, 0);": "`IBSet` is not emulated",
        "TBufPool<TPosition::VECCALC> pool;": "`TBufPool` is not emulated",
        "TQue<TPosition::A1, 1> cube;": "the cube unit",
        "Compare(a, b, CMPMODE::LT, 64, {});": "this form of `Compare` is not emulated",
    },
    {
        "Muls(a, a, 2.0f, 8);": "static_cast<half>(value)",
        "Add(a, a, gm, 8);": "can reach only UB",
        "gm.SetGlobalBuffer(x);": "(__gm__ half*)x",
        "q.AllocTensor();": "AllocTensor<half>()",
        "half first = a[0];": "GetValue(i)",
        "Add(a, a, b);": "Add(dst, src0, src1, count)",
        "DataCopy(a, x, 8);": "takes tensors, not pointers",
    },
    {
        "GET_TILING_DATA(plan, x);": "REGISTER_TILING_DEFAULT",
        "LocalTensor<DTYPE_X> c;": 'defines={"DTYPE_X": "half"}',
        "int n = 1；;": "full-width",
        "float l = log(2.0f);": "use Ln on that",
        "float e = expf(2.0f);": "use Exp on that",
        "LocalTensor<TPipe> d;": "elements must be numbers",
    },
    {
        "exp(a, b, 8);": "Write Exp(dst, src, count)",
        "log(a, b, 8);": "Write Ln(dst, src, count)",
        "sqrt(a, b, 8);": "Write Sqrt(dst, src, count)",
        "max(a, a, b, 8);": "Write Max(dst, src0, src1, count)",
        "and(a, a, b, 8);": "Write And(dst, src0, src1, count)",
        "asc.data_copy(a, gm, 8);": "Write DataCopy(dst, src, count)",
        "q.deque<half>();": "Write DeQue<T>()",
        "sin(a, b, 8);": "`Sin`, which is not emulated",
        "Mul(a, a, -1.0f, 8);": "write Muls(dst, src, scalar, count)",
        "Muls(a, a, b, 8);": "For two tensors, write Mul(dst, src0, src1, count)",
        "Sub(a, a, 1.0f, 8);": "write Adds(dst, src, static_cast<T>(-scalar), count)",
        "EnQue(a);": "EnQue is a method",
        "GlobalTensor<float> f; f.SetGlobalBuffer(x);": "(__gm__ float*)x",
    },
]


@pytest.mark.parametrize("group", GROUPS)
def test_compile_error_has_line_and_hint(compiled, group):
    with pytest.raises(lab.CompileError) as raised:
        compiled(START + "\n".join(group) + "\n}")
    message = {error.line: " ".join(str(error).split()) for error in raised.value.errors}
    for line, (code, words) in enumerate(group.items(), 5):
        assert message[line].startswith(f"kernel.cpp:{line}: ")
        assert code in message[line] and words in message[line]
    assert raised.value.file.endswith("kernel.cpp") and raised.value.line == 5
    assert "candidate" not in str(raised.value) and len(str(raised.value).splitlines()) < 30


def test_hint_maps_pyasc_name_to_cpp_call():
    for name, declaration in read_declarations().items():
        spelling = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()
        if declaration.is_instruction:
            context = ErrorContext(Source("<cell>", f"{spelling}(a, b, 8);"), 1, 1)
            hint = explain_error(f"use of undeclared identifier '{spelling}'", [], context)[1]
            assert f"Write {name}(dst" in hint or f"Write {name}<" in hint


def test_error_in_user_name_has_no_api_hint(compiled):
    lines = ["Mean(1);", "op.Sum();", "CopyIn(1);", "op = 3;", "ceil(1.5f);", "std::sort(x, x, x);"]
    with pytest.raises(lab.CompileError) as raised:
        compiled(
            f"{START}struct Op {{}} op;\n"
            + "\n".join(lines)
            + "\n}\nfor (;;) {}\nvoid Mean(int) {}"
        )
    assert [error.hint for error in raised.value.errors] == [""] * (len(lines) + 1)


def test_error_path_distinguishes_op_kernel_from_op_host(tmp_path):
    (tmp_path / "op_kernel").mkdir()
    (tmp_path / "op_kernel" / "add.cpp").write_text("int x = ;")
    with pytest.raises(lab.CompileError, match=r"^op_kernel/add\.cpp:1: "):
        lab.load_ascendc(tmp_path / "op_kernel" / "add.cpp")


def test_hint_reports_missing_class_semicolon(compiled):
    text = '\nclass Op {{\n}}{}  // the end\n\nextern "C" __global__ void k() {{ Op op; }}'
    assert list(compiled(text.format(";"))) == ["k"]
    with pytest.raises(lab.CompileError, match="semicolon"):
        compiled(text.format(""))


def test_math_function_is_rejected_at_call_site(compiled):
    with pytest.raises(lab.CompileError, match="use Exp or Ln") as raised:
        compiled("\n#include <cmath>\n__global__ void k(float* x) { *x = std::exp(*x); }")
    assert raised.value.line == 3


def test_missing_extra_reports_install_command(compiled, monkeypatch):
    find = importlib.util.find_spec
    monkeypatch.setattr(importlib.util, "find_spec", lambda n: None if n == "ziglang" else find(n))
    with pytest.raises(ImportError, match="uv sync --extra cpp"):
        compiled("")
