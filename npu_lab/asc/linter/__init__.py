"""A linter for Python that runs in the emulator, but that pyasc rejects or miscompiles.

The emulator executes a kernel; pyasc compiles its source. So the linter interprets the source as
pyasc does: it folds constants, visits only the selected branch of a compile-time `if`, and enters
every function that is called. Arithmetic on runtime scalars is checked during execution instead, in
`npu_lab.asc`.

`values` defines the abstract values and `scope` resolves names. `expressions`, `calls`, `blocks`
and `statements` each add a layer to one AST walker, and `rules` holds the messages.
"""

from collections.abc import Hashable

from npu_lab.asc.jit_function import JitFunction
from npu_lab.asc.linter.rules import create_rule_finding
from npu_lab.asc.linter.scope import Analysis
from npu_lab.asc.linter.statements import Walker
from npu_lab.asc.linter.values import (
    UNKNOWN,
    Names,
    RuntimeValue,
    copy_containers,
    get_argument_type,
)
from npu_lab.machine.findings import Finding

MAX_CACHED = 512
_analyses: dict[tuple[Hashable, ...], Analysis] = {}


def check_source(kernel: JitFunction, arguments: Names) -> list[Finding]:
    """Return the `not-portable` findings of `kernel` for the host's `arguments`, by name."""
    violations = _get_analysis(kernel, arguments).violations
    return [create_rule_finding(rule, *details) for (rule, _site), details in violations.items()]


def has_auto_tensor(kernel: JitFunction, arguments: Names) -> bool:
    """Return whether the code that pyasc compiles for `arguments` has a LocalTensorAuto."""
    return _get_analysis(kernel, arguments).has_auto_tensor


def _get_analysis(kernel: JitFunction, arguments: Names) -> Analysis:
    key = (
        kernel.fn,
        *[
            repr(value) if name in kernel.constexpr else get_argument_type(value)
            for name, value in arguments.items()
        ],
    )
    analysis = _analyses.get(key)
    if analysis is None or not analysis.is_current():
        if len(_analyses) >= MAX_CACHED:
            _analyses.clear()
        analysis = _analyses[key] = _analyze_kernel(kernel, arguments)
    return analysis


def _analyze_kernel(kernel: JitFunction, arguments: Names) -> Analysis:
    names: Names = dict.fromkeys(
        kernel.fn.__code__.co_varnames[: kernel.fn.__code__.co_argcount], UNKNOWN
    )
    for name, value in arguments.items():
        if name in kernel.constexpr:
            names[name] = copy_containers(value)
        else:
            names[name] = RuntimeValue(*get_argument_type(value), cls=type(value))
    walker = Walker(Analysis(), kernel.fn, names, is_jit=True)
    walker.walk_function()
    walker.analysis.check_stores()
    return walker.analysis
