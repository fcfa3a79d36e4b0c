"""A finding names the right repair, and a repair that is code runs as written."""

import linecache
import re
from itertools import count

import numpy as np
import pytest

import npu_lab as lab

KERNEL = """import numpy as np
import npu_lab.asc as asc
from npu_lab.helpers import buffer, in_gm
{imports}
@asc.jit
def kernel(data, n, f, k):
    pipe, gm = asc.TPipe(), in_gm(data)
    x, y, tmp = buffer(pipe, 64), buffer(pipe, 64), buffer(pipe, 64)
    asc.data_copy(x, gm, 64)
    asc.data_copy(y, gm, 64)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    {line}
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy(gm, y, 64)
"""
X, F, K = np.linspace(0.5, 4, 64), 2.5, 4
FILE_NUMBERS = count()


def run_line(line, imports="", cores=1):
    """Return the contents of `y` after `line`, and the findings."""
    source, filename = KERNEL.format(line=line, imports=imports), f"<advice {next(FILE_NUMBERS)}>"
    linecache.cache[filename] = len(source), None, source.splitlines(keepends=True), filename
    namespace, data = {"__name__": "learner"}, X.astype(np.float32)
    exec(compile(source, filename, "exec"), namespace)
    try:
        return data, lab.profile(namespace["kernel"][cores], data, 64, F, K).findings
    except lab.KernelError as error:
        return data, error.findings


def get_finding(line, imports=""):
    [finding] = run_line(line, imports)[1]
    assert finding.sites[0].text == line
    return finding


def get_code_spans(finding):
    return re.findall(r"`([^`]+)`", finding.advice)


def assert_clean_result(line, expected):
    result, findings = run_line(line)
    assert findings == []
    np.testing.assert_allclose(result, expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize(
    ("line", "variant", "expected"),
    [
        ("asc.mul(y, y, -1.0, n)", "muls", -X),
        ("asc.mul(y, f, x, n)", "muls", F * X),
        ("asc.mul(dst=y, src1=f, src0=x, count=n)", "muls", F * X),
        ("asc.mul(y, x, f, 64, 1, asc.BinaryRepeatParams())", "muls", F * X),
        ("asc.add(y, x, f + 1.0, n)", "adds", X + F + 1),
        ("asc.mul(y, f, x, 64, 1, asc.BinaryRepeatParams(1, 0, 1, 8, 0, 8))", "muls", F * X),
        ("asc.muls(y, y, x, 64, 1, asc.UnaryRepeatParams(1, 1, 8, 8))", "mul", X * X),
        ("asc.leaky_relu(y, f, x, n)", "leaky_relu", X),
        ("asc.add(y, 1, x, n)", "adds", X + 1),
        ("asc.max(y, x, 2.0, n)", "maxs", np.maximum(X, 2)),
        ("asc.min(y, 2.0, x, n)", "mins", np.minimum(X, 2)),
        ("asc.mul_add_dst(y, x, f, n)", "axpy", X + X * F),
        ("asc.sub(y, x, f + 1.0, n)", "adds", X - F - 1),
        ("asc.sub(y, x, k, n)", "adds", X - K),
        ("asc.sub(y, 1.0, y, n)", "muls", 1 - X),
        ("asc.div(y, x, f * 2.0, n)", "muls", X / F / 2),
        ("asc.div(y, x, k + 1, n)", "muls", X / (K + 1)),
        ("asc.div(y, x, 4, n)", "muls", X / 4),
        ("asc.muls(y, f, x, n)", "muls", F * X),
        ("asc.muls(y, y, x, n)", "mul", X * X),
        ("asc.adds(y, y, scalar=x, count=n)", "add", X + X),
        ("asc.axpy(y, x, x, n)", "mul_add_dst", X + X * X),
    ],
)
def test_operand_of_wrong_kind_gets_working_variant(line, variant, expected):
    repair = get_code_spans(get_finding(line))[0]
    assert repair.startswith(f"asc.{variant}(")
    assert_clean_result(repair, expected)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("asc.div(y, f, y, n)", F / X),
        ("asc.sub_relu(y, x, f, n)", np.maximum(X - F, 0)),
        ("asc.exp(y, f, n)", np.exp(F)),
    ],
)
def test_scalar_without_variant_is_duplicated(line, expected):
    fill = get_code_spans(get_finding(line))[1]
    assert_clean_result(f"{fill}; {line.replace(' f,', ' tmp,')}", expected)


def test_compare_with_scalar_gets_compare_scalar():
    line = "asc.compare(tmp.reinterpret_cast(asc.uint8), x, f, asc.CMPMODE.LT, n)"
    assert get_code_spans(get_finding(line)) == [line.replace("compare", "compare_scalar")]


@pytest.mark.parametrize(
    ("line", "expected"),
    [("asc.muls(y, y, {}, n)", X * X[3]), ("asc.duplicate(y, {}, n)", X[3])],
)
def test_indexed_tensor_as_scalar_gets_get_value(line, expected):
    element = get_code_spans(get_finding(line.format("x[3]")))[-1]
    assert_clean_result(line.format(element), expected)


@pytest.mark.parametrize(
    ("call", "name", "expected"),
    [
        ("np.exp(f - 1.0)", "exp", np.exp(F - 1)),
        ("math.exp(f)", "exp", np.exp(F)),
        ("np.exp2(f)", "exp2", 2**F),
        ("np.expm1(f)", "expm1", np.expm1(F)),
        ("np.log(k)", "log", np.log(K)),
        ("np.log1p(f)", "log1p", np.log1p(F)),
        ("math.log2(f)", "log2", np.log2(F)),
        ("np.log10(f)", "log10", np.log10(F)),
        ("math.sqrt(k)", "sqrt", 2),
        ("f**0.5", "sqrt", F**0.5),
        ("2.0**f", "pow", 2**F),
        ("np.power(f, 1.5)", "power", F**1.5),
        ("np.clip(f, 0.0, 1.0)", "clip", 1),
    ],
)
def test_host_function_of_scalar_gets_working_vector_code(call, name, expected):
    finding = get_finding(f"asc.duplicate(y, {call}, n)", "import math")
    assert finding.title == f"the scalar unit has no {name}"
    _tensor, instructions, result = get_code_spans(finding)
    assert_clean_result(f"{instructions}; asc.duplicate(y, {result}, n)", expected)


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("np.abs(1.0 - f)", F - 1),
        ("math.fabs(f)", F),
        ("np.maximum(f, 3.0)", 3),
        ("np.square(f + 1.0)", (F + 1) ** 2),
        ("np.reciprocal(k)", 1 / K),
        ("math.floor(f)", 2),
        ("np.ceil(f)", 3),
        ("np.round(f)", 2),
        ("math.trunc(f)", 2),
        ("float(k + 1)", K + 1),
        ("int(f)", 2),
        ("-f", -F),
        ("-(f + 1.0)", -F - 1),
        ("~k", ~K),
        ("1.0 / (k + 1)", 1 / (K + 1)),
        ("k * f", K * F),
        ("f.cast(asc.float16) * 2.0", 2 * F),
        ("math.pow(1.0 - f, 3)", (1 - F) ** 3),
        ("(f + 1.0) ** 2", (F + 1) ** 2),
    ],
)
def test_nonportable_expression_gets_working_replacement(call, expected):
    [repair] = get_code_spans(get_finding(f"asc.duplicate(y, {call}, n)", "import math"))
    assert_clean_result(f"asc.duplicate(y, {repair}, n)", expected)


@pytest.mark.parametrize(
    "call", ["np.sin(f)", "math.erfc(f)", "math.log(f, 2)", "math.gcd(k, 6)", "np.max([f, f])"]
)
def test_host_function_without_instruction_gets_no_code(call):
    finding = get_finding(f"asc.duplicate(y, {call}, n)", "import math")
    assert finding.title == f"the scalar unit has no {re.split(r'[.(]', call)[1]}"
    assert "on the host" in finding.advice


def test_host_function_of_per_core_scalar_is_explained():
    [finding] = run_line("np.exp(asc.get_block_idx().cast(asc.float32))", cores=8)[1]
    assert finding.title == "the scalar unit has no exp"


@pytest.mark.parametrize("operand", ["x", "gm", "data"])
def test_numpy_function_of_tensor_is_explained(operand):
    assert "NumPy array" in get_finding(f"np.exp({operand})").title


def test_instruction_called_as_scalar_function_shows_its_parameters():
    with pytest.raises(TypeError, match=r"asc\.exp\(dst, src, count\)"):
        run_line("asc.exp(f)")


@pytest.mark.parametrize("constant", ["-np.inf", "np.inf", "np.nan"])
def test_initial_value_advice_needs_no_import(constant):
    loop = "\n    for i in range(n):\n        top = x.get_value(i)\n    asc.duplicate(y, top, n)"
    [finding] = run_line(f"top = {constant}{loop}")[1]
    assert_clean_result(finding.advice.removeprefix("start with ").rstrip(".") + loop, X[-1])
