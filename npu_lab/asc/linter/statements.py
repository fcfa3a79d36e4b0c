"""Analysis of statements. A compile-time `if` keeps one branch; a runtime one is a C++ block.

A variable that is first assigned in a runtime `if` or loop is local to it, and an outer variable
must keep its runtime type. The body is visited once, and its updates to outer variables are then
checked. `Walker.walk_function` analyses one call, records its violations, and returns its result.
"""

import ast
import inspect
from collections.abc import Iterable, Iterator
from itertools import islice
from types import FunctionType
from typing import cast

from npu_lab.asc.builtins import runtime_range, static_range
from npu_lab.asc.linter.bytecode import scan_bytecode
from npu_lab.asc.linter.calls import CallVisitor
from npu_lab.asc.linter.scope import Analysis, find_assigned_names, find_definition
from npu_lab.asc.linter.values import (
    UNKNOWN,
    Instance,
    Names,
    RuntimeValue,
    SourceNode,
    Value,
    evaluate_or_unknown,
    is_constant,
    is_scalar,
    to_runtime_or_unknown,
    to_runtime_value,
)
from npu_lab.asc.source import format_literal

Update = tuple[Value, SourceNode]  # a new value, and where it is assigned
Updates = dict[str, Update]  # by the name of a variable defined outside a runtime block

MAX_UNROLLED = 64  # the iterations of a compile-time loop that are visited individually
MAX_DEPTH = 16  # of calls


class BlockVisitor(CallVisitor):
    block_depth = 0  # the number of runtime loops and ifs around the current line

    def walk_statements(self, body: list[ast.stmt]) -> None:
        """Visit the statements of `body` in order. Implemented in `statements.py`."""
        raise NotImplementedError

    def walk_runtime_block(self, body: list[ast.stmt], index: Updates | None = None) -> Updates:
        """Visit the runtime block `body`, and return its updates to outer variables."""
        names, assigned = self.names, self.assignments
        outer_object_ids = self.analysis.outer_object_ids
        self.names, self.assignments = dict(names), dict(assigned)
        self.analysis.outer_object_ids = {
            id(v) for v in names.values() if isinstance(v, list | Instance)
        }
        for name, (value, node) in (index or {}).items():
            self.bind_variable(name, value, node)
        self.block_depth += 1
        self.walk_statements(body)
        self.block_depth -= 1
        changed = [name for name in names if self.assignments.get(name) is not assigned.get(name)]
        updates = {name: (self.names[name], self.assignments[name]) for name in changed}
        self.names, self.assignments = names, assigned
        self.analysis.outer_object_ids = outer_object_ids
        return updates

    def walk_runtime_loop(self, node: ast.For | ast.While, index: dict[str, RuntimeValue]) -> None:
        first_read = len(self.reads)
        updates = self.walk_runtime_block(
            node.body, {name: (value, node) for name, value in index.items()}
        )
        reads = self.reads[first_read:]
        # pyasc identifies each loop-carried variable by its initial value.
        initial_values = [(self.names[name], name) for name in updates]
        carried_names = {
            value: name for value, name in initial_values if isinstance(value, RuntimeValue)
        }
        for start, name in carried_names.items():
            aliases = [read for read, value in reads if value is start is self.names.get(read.id)]
            if alias := next((read for read in aliases if read.id != name), None):
                assignments = [
                    self.assignments[key] for key in (name, alias.id) if key in self.assignments
                ]
                latest = max(assignments, key=lambda line: self.get_site(line).line, default=None)
                self.report_violation("alias", alias, after=latest, name=name, other=alias.id)
            for other, (value, assignment) in updates.items():
                is_copy = isinstance(value, RuntimeValue) and start in (value, value.folds_to)
                if is_copy and self.names[other] is not start:
                    self.report_violation("stale", assignment, name=other, other=name)
        for name, update in updates.items():
            self.merge_updates(name, [update])

    def merge_updates(self, name: str, updates: list[Update]) -> None:
        """Merge a runtime block's `updates` into `name`, which must keep its runtime type."""
        old, before = self.names[name], self.assignments.get(name)
        result = old.create_forwarded_copy() if isinstance(old, RuntimeValue) else UNKNOWN
        old_at_run_time = to_runtime_value(old)
        for new, node in updates:
            new_at_run_time = to_runtime_value(new)
            if old is UNKNOWN or new is UNKNOWN:
                result = UNKNOWN
            elif is_constant(old) and is_scalar(old_at_run_time) and is_scalar(new_at_run_time):
                dtype = new_at_run_time.dtype or old_at_run_time.dtype
                fields = {
                    "name": name,
                    "value": _format_constant(old),
                    "dtype": _format_dtype(dtype),
                }
                self.report_violation("literal", node, after=before, **fields)
            elif is_scalar(old) and is_constant(new) and is_scalar(new_at_run_time):
                dtype = old.dtype or new_at_run_time.dtype
                self.report_violation(
                    "constant",
                    node,
                    name=name,
                    value=_format_constant(new),
                    dtype=_format_dtype(dtype),
                )
            elif not (
                isinstance(old, RuntimeValue) and isinstance(new, RuntimeValue)
            ) or old.has_different_type(new):
                result = self.report_violation("retyped", node, after=before, name=name)
        if isinstance(result, RuntimeValue) and any(
            self.is_temporary(new) for new, _node in updates
        ):
            self.analysis.computed_in_blocks[result] = self.get_site(updates[0][1]), -1
        self.bind_variable(name, result, updates[0][1])


def _format_constant(number: Value) -> str:
    return format_literal(cast(float, number) + 0)  # adding 0 turns a bool into an int


def _format_dtype(dtype: str) -> str:
    return "int32" if dtype == "int1" else dtype


class Walker(BlockVisitor):
    """Analyses one call of one function."""

    def __init__(
        self, analysis: Analysis, function: FunctionType, names: Names, is_jit: bool
    ) -> None:
        super().__init__(analysis, function, names, is_jit)
        self.jit_results = {}
        self.result: Value = None
        self.pending_jump = ""  # "return", "break" or "continue", once one has been reached

    def walk_function(self) -> Value:
        tree, code = find_definition(self.function), self.function.__code__
        annotations = inspect.get_annotations(self.function) if self.is_jit else {}
        if any(
            isinstance(annotation, str)
            for name, annotation in annotations.items()
            if name != "return"
        ):
            self.report_violation(
                "future", tree or ast.Pass(lineno=code.co_firstlineno), name=code.co_name
            )
        if tree is None:
            return scan_bytecode(self)
        if tree.args.vararg or tree.args.kwarg:
            self.report_in_jit("syntax", tree)
        self.walk_statements(tree.body)
        return self.result

    def analyze_function(self, function: FunctionType, names: Names, is_jit: bool) -> Value:
        if self.analysis.call_depth >= MAX_DEPTH:
            return UNKNOWN
        callee = Walker(self.analysis, function, names, is_jit)
        # As in pyasc, whose symbol table is shared only if it is not empty.
        callee.jit_results = self.jit_results or {}
        self.analysis.call_depth += 1
        result = callee.walk_function()
        self.analysis.call_depth -= 1
        return result

    def walk_statements(self, body: list[ast.stmt]) -> None:
        for statement in body:
            if not self.pending_jump:
                self.visit(statement)

    def visit_Expr(self, node: ast.Expr) -> None:
        self.visit(node.value)

    def visit_Pass(self, node: ast.Pass) -> None:
        pass

    def visit_With(self, node: ast.With) -> None:
        for item in node.items:
            self.visit(item.context_expr)
            if item.optional_vars:
                self.invalidate_assigned(item.optional_vars)
        self.walk_statements(node.body)

    def visit_Assert(self, node: ast.Assert) -> None:
        value = self.visit(node.test)
        if value is not UNKNOWN and not isinstance(value, bool):
            self.report_in_jit(
                "assert" if isinstance(value, RuntimeValue) else "condition", node.test
            )

    def visit_Break(self, node: ast.Break | ast.Continue) -> None:
        self.report_in_jit("jump", node)
        self.pending_jump = "" if self.is_jit else ast.unparse(node)

    visit_Continue = visit_Break

    def visit_Return(self, node: ast.Return) -> None:
        value = node.value and self.visit(node.value)
        if self.block_depth:
            self.result = self.report_violation("jump", node, name="return")
            return
        self.result, self.pending_jump = UNKNOWN if self.result is UNKNOWN else value, "return"
        items = value if isinstance(value, list | tuple) else [value]
        if value is not None and not self.analysis.call_depth:
            self.report_violation("result", node)
        elif node.value and value is not None and not all(map(to_runtime_or_unknown, items)):
            self.report_in_jit("passed", node.value)

    def visit_Assign(self, node: ast.Assign) -> None:
        value = self.visit(node.value)
        parts = [part for target in node.targets for part in getattr(target, "elts", ())]
        is_simple = all(isinstance(part, ast.Name) for part in parts)
        if len(node.targets) > 1 or isinstance(node.targets[0], ast.List) or not is_simple:
            self.report_in_jit("syntax", node)
        for target in node.targets:
            self.assign_target(target, value, node)

    def visit_AnnAssign(self, node: ast.AnnAssign) -> None:
        self.assign_target(node.target, node.value and self.visit(node.value), node)

    def visit_AugAssign(self, node: ast.AugAssign) -> None:
        if isinstance(node.target, ast.Attribute) and self.is_jit:
            self.report_violation("syntax", node)
        else:
            update = ast.copy_location(ast.BinOp(node.target, node.op, node.value), node)
            self.assign_target(node.target, self.visit(update), node)

    def assign_target(self, target: ast.expr, value: Value, node: ast.stmt) -> None:
        if isinstance(target, ast.Name):
            self.bind_variable(target.id, value, node)
        elif isinstance(target, ast.Attribute | ast.Subscript):
            self.assign_member(target, value, node)
        elif isinstance(value, list | tuple) and len(value) == len(getattr(target, "elts", ())):
            for part, item in zip(getattr(target, "elts", ()), value):
                self.assign_target(part, item, node)
        else:
            self.invalidate_assigned(target)

    def assign_member(
        self, target: ast.Attribute | ast.Subscript, value: Value, node: ast.stmt
    ) -> None:
        owner, text = self.visit(target.value), ast.unparse(target)
        reads_itself = text in map(ast.unparse, ast.walk(getattr(node, "value", node)))
        if id(owner) in self.analysis.outer_object_ids and (
            reads_itself or isinstance(node, ast.AugAssign)
        ):
            self.report_violation("item", target)
        if isinstance(target, ast.Attribute):
            if isinstance(owner, Instance):
                owner.attributes[target.attr] = value
        elif isinstance(owner, list | dict):
            if is_scalar(index := self.visit(target.slice)):
                self.report_violation("runtime", target.slice)
            evaluate_or_unknown(owner.__setitem__, index, value)

    def visit_If(self, node: ast.If) -> None:
        truth = self.evaluate_condition(node.test)
        if truth is UNKNOWN:
            self.walk_possible_branches(node, node.body, node.orelse)
        elif not is_scalar(truth):
            self.walk_statements(node.body if truth else node.orelse)
        else:
            branches = [self.walk_runtime_block(node.body), self.walk_runtime_block(node.orelse)]
            for name in branches[0] | branches[1]:
                updates = [branch[name] for branch in branches if name in branch]
                kinds = {type(value) for value, _node in updates} | {type(self.names[name])}
                if len(updates) == 2 and kinds in ({int}, {float}, {bool}):
                    self.bind_variable(name, to_runtime_or_unknown(self.names[name]), updates[0][1])
                else:
                    self.merge_updates(name, updates)

    def visit_For(self, node: ast.For) -> None:
        if not self.is_jit:
            return self.unroll_loop(node, evaluate_or_unknown(iter, self.visit(node.iter)))
        if node.orelse or not isinstance(node.target, ast.Name):
            self.report_violation("syntax", node)
        call = node.iter
        function = self.visit(call.func) if isinstance(call, ast.Call) else None
        is_range = any(function is known for known in (range, runtime_range, static_range))
        if not (isinstance(call, ast.Call) and is_range):
            if function is not UNKNOWN:
                self.report_violation("iterable", call)
            return self.walk_possible_branches(node, node.body)
        bounds = [self.visit(bound) for bound in call.args]
        if function is static_range:
            self.analyze_asc_call("static_range", None, bounds, {}, call)
            return self.unroll_loop(node, evaluate_or_unknown(range, *bounds))
        self.walk_runtime_loop(
            node,
            {name: RuntimeValue("scalar", "int32") for name in find_assigned_names(node.target)},
        )

    def visit_While(self, node: ast.While) -> None:
        if not self.is_jit:
            return self.unroll_loop(node, self.iterate_while_loop(node))
        tested = {name.id for name in ast.walk(node.test) if isinstance(name, ast.Name)}
        if updated_names := sorted(tested & find_assigned_names(node)):
            self.report_violation("while", node, name=updated_names[0])
            for name in updated_names:
                self.bind_variable(name, UNKNOWN, node)
        elif node.orelse:
            self.report_violation("syntax", node)
        self.evaluate_condition(node.test)
        self.walk_runtime_loop(node, {})

    def iterate_while_loop(self, node: ast.While) -> Iterator[None]:
        while (truth := self.evaluate_condition(node.test)) is True:
            yield None
        if truth is UNKNOWN:
            self.walk_possible_branches(node, node.body)

    def unroll_loop(self, node: ast.For | ast.While, items: Value) -> None:
        """Visit the compile-time loop `node` once for each of `items`."""
        if not isinstance(items, Iterable):
            return self.walk_possible_branches(node, node.body)
        for count, item in enumerate(islice(items, MAX_UNROLLED + 1)):
            if count == MAX_UNROLLED:
                return self.walk_possible_branches(node, node.body)
            if isinstance(node, ast.For):
                self.assign_target(node.target, item, node)
            self.walk_statements(node.body)
            jump = self.pending_jump
            self.pending_jump = "return" if self.pending_jump == "return" else ""
            if jump in ("break", "return"):
                return

    def walk_possible_branches(self, node: ast.stmt, *bodies: list[ast.stmt]) -> None:
        """Visit `bodies` that may or may not run, and set what `node` assigns to UNKNOWN."""
        for body in bodies:
            self.invalidate_assigned(node)
            self.walk_statements(body)
            self.result, self.pending_jump = UNKNOWN if self.pending_jump else self.result, ""
        self.invalidate_assigned(node)
