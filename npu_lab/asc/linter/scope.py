"""Name resolution by pyasc's rules.

pyasc searches only the function, its module and a dozen builtins. A `Scope` holds the variables of
one call. The `Analysis` is shared by every call that one kernel makes, and collects the violations.
Reporting one returns UNKNOWN, so that one error does not cause further findings.
"""

import ast
import builtins
import linecache
from dataclasses import dataclass, field
from functools import lru_cache
from types import FunctionType

from npu_lab.asc.jit_function import JitFunction
from npu_lab.asc.linter.values import (
    UNKNOWN,
    Names,
    RuntimeValue,
    SourceNode,
    Value,
    copy_containers,
    evaluate_or_unknown,
)
from npu_lab.machine.source_location import SourceLocation

BUILTINS = {"dict", "float", "int", "isinstance", "issubclass", "len", "list", "range", "repr"}
BUILTINS |= {"str", "tuple", "type"}
BUILTIN_RULES = {"print": "debugging", "breakpoint": "debugging"}
BUILTIN_RULES |= dict.fromkeys(("min", "max", "abs"), "extremum")


@dataclass
class FirstCall:
    """pyasc compiles a jit function at its first call, and later calls must agree with that."""

    kernel: JitFunction
    arguments: Names
    site: SourceLocation


@dataclass
class Analysis:
    """The state and results of one traversal of a kernel and its helpers."""

    violations: dict[tuple[str, SourceLocation], tuple[list[SourceLocation], dict[str, str]]] = (
        field(default_factory=dict)
    )
    # Each global that was read, for invalidating a cached result.
    globals_read: dict[tuple[int, str], tuple[Names, str, Value]] = field(default_factory=dict)
    first_calls: dict[str, FirstCall] = field(default_factory=dict)  # of each jit function, by name
    # The ids of the lists and objects created outside the current runtime loop or if.
    outer_object_ids: set[int] = field(default_factory=set)
    # Each value computed in a runtime branch or loop: its site, and the index of the use to check.
    computed_in_blocks: dict[RuntimeValue, tuple[SourceLocation, int]] = field(default_factory=dict)
    # A count of memory accesses, divisions and calls: operations that an `and` may be guarding.
    unsafe_operation_count: int = 0
    has_auto_tensor: bool = False  # whether pyasc would compile a LocalTensorAuto
    call_depth: int = 0  # of calls below the kernel
    current_jit_function: JitFunction | None = (
        None  # the jit function being analysed, if not the kernel
    )
    pipe_owner: JitFunction | None = None  # the jit function that created the TPipe

    def read_global(self, namespace: Names, name: str) -> Value:
        value = namespace.get(name, UNKNOWN)
        self.globals_read[id(namespace), name] = namespace, name, value
        return copy_containers(value)

    def check_stores(self) -> None:
        """Report each value from a runtime block whose last use is a copy to GM: pyasc crashes."""
        for value, (origin, use_index) in self.computed_in_blocks.items():
            if store := (value.inlined_uses[-1:] or value.uses or [None])[use_index]:
                self.violations["store", store] = [origin, store], {}

    def is_current(self) -> bool:
        """Return False if a helper or constant that the analysis read has been redefined."""
        reads = self.globals_read.values()
        return all(namespace.get(name, UNKNOWN) is value for namespace, name, value in reads)


class Scope:
    """The variables of one function call, with methods that report violations in it."""

    def __init__(
        self, analysis: Analysis, function: FunctionType, names: Names, is_jit: bool
    ) -> None:
        self.analysis, self.function, self.names, self.is_jit = analysis, function, names, is_jit
        self.assignments: dict[str, SourceNode] = {}  # the last assignment of each variable
        self.reads: list[tuple[ast.Name, RuntimeValue]] = []

    def get_site(self, node: SourceNode) -> SourceLocation:
        code = self.function.__code__
        called = getattr(node, "func", node)
        call = getattr(called, "attr", getattr(called, "id", type(node).__name__.lower()))
        return SourceLocation(code.co_filename, node.lineno, call, code.co_name)

    def report_violation(
        self,
        rule: str,
        node: SourceNode,
        after: SourceNode | SourceLocation | None = None,
        **fields: str,
    ) -> Value:
        """Record a violation of `rule` at `node`. Return UNKNOWN, to prevent further findings."""
        site = self.get_site(node)
        earlier = (
            after if after is None or isinstance(after, SourceLocation) else self.get_site(after)
        )
        sites = [earlier, site] if earlier and earlier.line != site.line else [site]
        fields.setdefault("name", ast.unparse(node).splitlines()[0])
        self.analysis.violations.setdefault((rule, site), (sites, fields))
        return UNKNOWN

    def report_in_jit(self, rule: str, node: SourceNode, **fields: str) -> Value:
        """Report `rule` only in a jit function, since pyasc runs other functions as Python."""
        return self.report_violation(rule, node, None, **fields) if self.is_jit else UNKNOWN

    def resolve_name(self, node: ast.Name) -> Value:
        name, code = node.id, self.function.__code__
        if name in self.names:
            if isinstance(value := self.names[name], RuntimeValue):
                self.reads.append((node, value))
                value.uses.append(None)
            return value
        if name in code.co_varnames or name in code.co_cellvars:
            self.names[name] = UNKNOWN
            return self.report_in_jit("unassigned", node)
        value = self.analysis.read_global(self.function.__globals__, name)
        if name in code.co_freevars and self.function.__closure__:
            cell = self.function.__closure__[code.co_freevars.index(name)]
            captured = evaluate_or_unknown(getattr, cell, "cell_contents")
            if captured is not value:
                self.report_in_jit("captured", node)
            value = self.names[name] = copy_containers(captured)
        elif name not in self.function.__globals__ and hasattr(builtins, name):
            if self.is_jit and name not in BUILTINS:
                return self.report_violation(BUILTIN_RULES.get(name, "builtin"), node)
            return getattr(builtins, name)
        return value

    def is_temporary(self, value: Value) -> bool:
        """Return whether `value` is a newly computed runtime value that no variable holds."""
        is_named = any(value is known for known in self.names.values())
        return isinstance(value, RuntimeValue) and not is_named and not value.folds_to

    def bind_variable(self, name: str, value: Value, node: SourceNode) -> None:
        self.names[name], self.assignments[name] = value, node

    def invalidate_assigned(self, tree: SourceNode) -> None:
        """Set every variable that `tree` assigns to UNKNOWN."""
        for name in find_assigned_names(tree):
            self.bind_variable(name, UNKNOWN, tree)


def find_assigned_names(tree: ast.AST) -> set[str]:
    names = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
        elif isinstance(node, ast.FunctionDef | ast.ClassDef | ast.alias):
            names.add((getattr(node, "asname", None) or node.name).partition(".")[0])
    return names


def find_definition(function: FunctionType) -> ast.FunctionDef | None:
    """Return the `def` node of `function`, or None if its source is unavailable."""
    code = function.__code__
    linecache.checkcache(code.co_filename)
    source = "".join(linecache.getlines(code.co_filename, function.__globals__))
    return _index_definitions(source).get((code.co_name, code.co_firstlineno))


@lru_cache(maxsize=64)
def _index_definitions(source: str) -> dict[tuple[str, int], ast.FunctionDef]:
    try:
        tree = ast.parse(source)
    except SyntaxError:  # the file was edited after it ran
        return {}
    return {
        (node.name, min([node.lineno, *(line.lineno for line in node.decorator_list)])): node
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef)
    }
