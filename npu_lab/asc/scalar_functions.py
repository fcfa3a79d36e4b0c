"""Diagnostics for NumPy and `math` functions that a kernel applies to a runtime scalar.

Those libraries run only on the host. The repair is an expression that the scalar unit can
evaluate, a vector instruction on one element, or a value that the host computes.
"""

import ast
from dataclasses import replace

from npu_lab.asc.context import get_current_core
from npu_lab.asc.source import find_expression, format_operand
from npu_lab.machine.findings import FindingTemplate
from npu_lab.machine.source_location import SourceLocation
from npu_lab.text.i18n import N_

# In both tables, {0}, {1} and {2} are the arguments as the kernel wrote them.
_SCALAR_EXPRESSIONS = {
    **dict.fromkeys(("abs", "absolute", "fabs"), "{0} if {0} > 0 else {0} * -1"),
    **dict.fromkeys(("maximum", "fmax"), "{0} if {0} > {1} else {1}"),
    **dict.fromkeys(("minimum", "fmin"), "{0} if {0} < {1} else {1}"),
    **dict.fromkeys(("divide", "true_divide"), "{0} / {1}"),
    **{
        name: f"asc.scalar_cast({{0}}, asc.int32, asc.RoundMode.CAST_{mode})"
        for mode in ("FLOOR", "CEIL", "TRUNC", "RINT")
        for name in (("rint", "round", "around") if mode == "RINT" else (mode.lower(),))
    },
    **{
        name: f"{{0}}.cast(asc.{name})"
        for name in ("float16", "float32", "float64", "int32", "int64")
    },
    "add": "{0} + {1}",
    "subtract": "{0} - {1}",
    "multiply": "{0} * {1}",
    "negative": "{0} * -1",
    "square": "{0} * {0}",
    "reciprocal": "1.0 / {0}.cast(asc.float32)",
    "where": "{1} if {0} else {2}",
}
# Each sequence transforms element 0 of `tmp` in place.
_EXP, _LN = "asc.exp(tmp, tmp, 1)", "asc.ln(tmp, tmp, 1)"
_VECTOR_INSTRUCTIONS = {
    **dict.fromkeys(("pow", "power"), f"{_LN}; asc.muls(tmp, tmp, {{1}}, 1); {_EXP}"),
    "exp": _EXP,
    "exp2": f"asc.muls(tmp, tmp, 0.69314718, 1); {_EXP}",
    "expm1": f"{_EXP}; asc.adds(tmp, tmp, -1.0, 1)",
    "log": _LN,
    "log1p": f"asc.adds(tmp, tmp, 1.0, 1); {_LN}",
    "log2": f"{_LN}; asc.muls(tmp, tmp, 1.44269504, 1)",
    "log10": f"{_LN}; asc.muls(tmp, tmp, 0.43429448, 1)",
    "sqrt": "asc.sqrt(tmp, tmp, 1)",
    "clip": "asc.maxs(tmp, tmp, {1}, 1); asc.mins(tmp, tmp, {2}, 1)",
}

NO_SCALAR_FUNCTION = FindingTemplate(
    "bad-parameter",
    N_("the scalar unit has no {name}"),
    (N_("`{function}` is given a runtime scalar"),),
    N_(
        "NumPy and the math module run only on the host. For a runtime scalar, pyasc has only "
        "arithmetic operators, comparisons and casts."
    ),
    N_(
        "compute it on the host and pass it as an argument. If it depends on the kernel's data, "
        "put the value in a tensor with asc.duplicate, apply vector instructions, and read the "
        "result with get_value(0)."
    ),
    lesson="08_layernorm_single_pass",
)
_USE_VECTOR_UNIT = replace(
    NO_SCALAR_FUNCTION,
    advice=N_(
        "compute it on the vector unit. With `tmp` as a float32 tensor from a TBuf, run `{repair}`."
        " The result is then `tmp.get_value(0)`."
    ),
)
_USE_LOGARITHM = replace(
    NO_SCALAR_FUNCTION,
    advice=N_(
        "for a positive base, compute it on the vector unit. With `tmp` as a float32 tensor from a "
        "TBuf, run `{repair}`. The result is then `tmp.get_value(0)`."
    ),
)
_USE_EXPRESSION = replace(
    NO_SCALAR_FUNCTION,
    title=N_("`{function}` does not run in a kernel"),
    advice=N_("write `{repair}`."),
)
# The emulator can evaluate these, as it can other Python that pyasc rejects.
_AS_WARNING = {
    mistake: replace(mistake, kind="not-portable")
    for mistake in (NO_SCALAR_FUNCTION, _USE_VECTOR_UNIT, _USE_LOGARITHM, _USE_EXPRESSION)
}


def report_host_function(site: SourceLocation, *, is_fatal: bool) -> None:
    """Report that the call at `site` passes a runtime scalar to a host function.

    With `is_fatal` the function has no result, and the launch stops.
    """
    call = find_expression(site, ast.Call)
    function = ast.unparse(call.func) if call else site.call
    arguments = [format_operand(argument) for argument in call.args] if call else ["x"]
    name = function.rpartition(".")[2]
    report_missing_function(site, function, name, arguments, is_fatal=is_fatal)


def report_missing_function(
    site: SourceLocation, function: str, name: str, arguments: list[str], *, is_fatal: bool
) -> None:
    """Report the operation `name`, which the kernel wrote as `function` of `arguments`."""
    template, repair = _choose_repair(name, arguments)
    if is_fatal:
        get_current_core().raise_finding(
            template, site, name=name, function=function, repair=repair
        )
    get_current_core().report_finding(
        _AS_WARNING[template], site, name=name, function=function, repair=repair
    )


def _choose_repair(name: str, arguments: list[str]) -> tuple[FindingTemplate, str]:
    """Return the finding for the function `name`, and code that replaces the call."""
    is_power = name in ("pow", "power")
    if is_power and arguments[1:] in (["2"], ["3"], ["4"]):
        return _USE_EXPRESSION, f"({' * '.join(arguments[:1] * int(arguments[1]))})"
    if name in _VECTOR_INSTRUCTIONS:
        template = _USE_LOGARITHM if is_power else _USE_VECTOR_UNIT
        code = f"asc.duplicate(tmp, {{0}}, 1); {_VECTOR_INSTRUCTIONS[name]}"
    else:
        template, code = _USE_EXPRESSION, _SCALAR_EXPRESSIONS.get(name, "")
    # With another argument count, as in math.log(x, 2), the code would compute something else.
    if code and len(arguments) == sum(f"{{{index}}}" in code for index in range(3)):
        return template, code.format(*arguments)
    return NO_SCALAR_FUNCTION, ""
