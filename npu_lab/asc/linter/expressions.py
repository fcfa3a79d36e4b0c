"""Analysis of expressions: constants are folded, and a runtime operand gives a runtime result.

Visiting an expression returns its `Value`, and records any violation in it. In a jit function the
rules are pyasc's. In an undecorated one they are Python's, except that nothing may branch on a
runtime value.
"""

import ast
import inspect
import operator
from itertools import islice, product
from types import FunctionType, ModuleType

from npu_lab.asc.jit_function import JitFunction
from npu_lab.asc.linter.scope import Scope
from npu_lab.asc.linter.values import (
    CONDITION,
    UNKNOWN,
    Instance,
    Method,
    RuntimeValue,
    SourceNode,
    Value,
    copy_containers,
    evaluate_or_unknown,
    is_constant,
    is_scalar,
    to_runtime_or_unknown,
)
from npu_lab.asc.source import format_operand
from npu_lab.asc.struct import Field, StructField
from npu_lab.machine.dtypes import DataType
from npu_lab.runtime.introspection import is_pyasc_module

# The name in `operator` of each operator in `ast`.
OPERATORS = {
    **{"Add": "add", "Sub": "sub", "Mult": "mul", "Div": "truediv", "FloorDiv": "floordiv"},
    **{"Mod": "mod", "Pow": "pow", "LShift": "lshift", "RShift": "rshift", "MatMult": "matmul"},
    **{"BitAnd": "and", "BitOr": "or", "BitXor": "xor", "USub": "neg", "UAdd": "pos"},
    **{"Invert": "invert", "Not": "not", "Eq": "eq", "NotEq": "ne", "Lt": "lt", "LtE": "le"},
    **{"Gt": "gt", "GtE": "ge"},
}
IDENTITY_ELEMENTS = {
    "Add": 0,
    "Sub": 0,
    "Mult": 1,
    "Div": 1,
    "FloorDiv": 1,
}  # each operator's identity
MAX_LITERALS = 64  # Each conditional expression in a formula could double their number.


def _fold_constants(op: ast.AST, *operands: Value) -> Value:
    name = OPERATORS[type(op).__name__]
    are_constants = is_constant(*operands)
    return (
        evaluate_or_unknown(getattr(operator, f"__{name}__"), *operands)
        if are_constants
        else UNKNOWN
    )


def _get_int_literals(value: Value) -> frozenset[int]:
    """Return the Python ints that `value` may be in the emulator."""
    if type(value) is int:
        return frozenset([value])
    return value.literals if is_scalar(value) else frozenset()


def _fold_literals(op: ast.AST, *operands: Value) -> frozenset[int]:
    """Return the Python ints that `op` may give in the emulator, at most MAX_LITERALS of them."""
    choices = islice(product(*map(_get_int_literals, operands)), MAX_LITERALS)
    results = (_fold_constants(op, *choice) for choice in choices)
    return frozenset(result for result in results if type(result) is int)


def _rounds_down_in_python(op: ast.operator, left: Value, right: Value) -> bool:
    """Return whether `op` may divide Python ints, with a quotient that C rounds differently."""
    pairs = product(_get_int_literals(left), _get_int_literals(right))
    return isinstance(op, ast.FloorDiv | ast.Mod) and any(a * b < 0 and a % b for a, b in pairs)


def _is_float_in_python(op: ast.operator, other: Value) -> bool:
    """Return whether `op` on a Python int and `other` gives a float in the emulator."""
    if isinstance(other, float) or (is_scalar(other) and other.dtype.startswith("float")):
        return True
    return isinstance(op, ast.Div) and bool(_get_int_literals(other))


class ExpressionVisitor(Scope, ast.NodeVisitor):
    """Each `visit_` method returns the value of one kind of expression."""

    def generic_visit(self, node: ast.AST) -> Value:
        """Report `node` as unsupported: pyasc translates only syntax with a `visit_` method."""
        assert isinstance(node, SourceNode)
        self.invalidate_assigned(node)
        return self.report_in_jit("syntax", node)

    def evaluate_condition(self, node: ast.expr) -> Value:
        """Return a bool for a compile-time condition, and a RuntimeValue for a runtime one."""
        return self.evaluate_truth(self.visit(node), node)

    def evaluate_truth(self, value: Value, node: ast.expr) -> Value:
        if value is UNKNOWN:
            return UNKNOWN
        if is_scalar(value):
            if not self.is_jit:
                return self.report_violation("decision", node)
            if value.dtype not in ("", CONDITION, "int8"):  # a bool from the host is an int8
                self.report_violation("truth", node)
            return value
        if self.is_jit and not isinstance(value, int | float | None):
            return self.report_violation("condition", node)
        return evaluate_or_unknown(bool, value)

    def visit_Constant(self, node: ast.Constant) -> Value:
        return node.value

    def visit_Name(self, node: ast.Name) -> Value:
        return self.resolve_name(node)

    def visit_List(self, node: ast.List | ast.Tuple) -> Value:
        items = [self.visit(item) for item in node.elts]
        if any(isinstance(item, ast.Starred) for item in node.elts):
            return UNKNOWN
        return items if isinstance(node, ast.List) else tuple(items)

    visit_Tuple = visit_List

    def visit_JoinedStr(self, node: ast.JoinedStr) -> Value:
        for part in node.values:
            if isinstance(part, ast.FormattedValue) and is_scalar(self.visit(part.value)):
                self.report_in_jit("format", part.value)
        return UNKNOWN

    def visit_Attribute(self, node: ast.Attribute) -> Value:
        owner, name = self.visit(node.value), node.attr
        if isinstance(owner, RuntimeValue):
            if owner.kind == "Struct":
                return self.get_struct_field(owner, name)
            if name == "dtype":
                return evaluate_or_unknown(DataType, owner.dtype) if owner.dtype else UNKNOWN
            if owner.kind.endswith("Params"):
                return self.report_violation("syntax", node)
            return Method(owner, name)
        if isinstance(owner, ModuleType) and name in vars(owner):
            return self.analysis.read_global(vars(owner), name)
        if isinstance(owner, Instance) and name in owner.attributes:
            return owner.attributes[name]
        cls = owner.cls if isinstance(owner, Instance) else type(owner)
        member = inspect.getattr_static(cls, name, None)
        if isinstance(member, JitFunction):
            return self.report_violation("method", node)
        if isinstance(member, FunctionType) and not isinstance(owner, DataType):
            return Method(owner, member)
        if owner is UNKNOWN or (isinstance(owner, Instance) and isinstance(member, property)):
            return UNKNOWN
        return copy_containers(
            evaluate_or_unknown(getattr, cls if isinstance(owner, Instance) else owner, name)
        )

    def get_struct_field(self, struct: RuntimeValue, name: str) -> Value:
        declared = inspect.getattr_static(struct.cls, name, None)
        if isinstance(declared, StructField):
            return RuntimeValue("Struct", declared.struct_cls.__name__, cls=declared.struct_cls)
        return (
            RuntimeValue("scalar", str(declared.dtype)) if isinstance(declared, Field) else UNKNOWN
        )

    def visit_Slice(self, node: ast.Slice) -> Value:
        parts = [part and self.visit(part) for part in (node.lower, node.upper, node.step)]
        return slice(*parts)

    def visit_Subscript(self, node: ast.Subscript) -> Value:
        owner, index = self.visit(node.value), self.visit(node.slice)
        if isinstance(owner, RuntimeValue):
            return RuntimeValue(owner.kind, owner.dtype, owner.is_forwarded)
        if is_scalar(index) and is_constant(owner):
            return self.report_violation("runtime", node.slice)
        return (
            evaluate_or_unknown(operator.getitem, owner, index)
            if is_constant(owner, index)
            else UNKNOWN
        )

    def visit_BinOp(self, node: ast.BinOp) -> Value:
        left, right = self.visit(node.left), self.visit(node.right)
        if isinstance(node.op, ast.Div | ast.FloorDiv | ast.Mod) and is_scalar(right):
            self.analysis.unsafe_operation_count += 1
        runtime, other = (left, right) if isinstance(left, RuntimeValue) else (right, left)
        if not isinstance(runtime, RuntimeValue):
            return _fold_constants(node.op, left, right)
        if runtime.kind not in ("scalar", "GlobalAddress"):
            return UNKNOWN
        result = RuntimeValue(runtime.kind, "" if left is UNKNOWN else runtime.dtype)
        if runtime.literals:
            if _is_float_in_python(node.op, other):
                operand = format_operand(node.left if runtime is left else node.right)
                return self.report_violation("integer", node, operand=operand)
            if _rounds_down_in_python(node.op, left, right):
                return self.report_violation("floor", node)
            result.literals = _fold_literals(node.op, left, right)
        if type(other) is int and other == IDENTITY_ELEMENTS.get(type(node.op).__name__):
            if runtime is left or isinstance(node.op, ast.Add | ast.Mult):
                result.folds_to = runtime.folds_to or runtime
        return result

    def visit_UnaryOp(self, node: ast.UnaryOp) -> Value:
        value, is_not = self.visit(node.operand), isinstance(node.op, ast.Not)
        if is_scalar(value):
            if is_not and not self.is_jit:
                return self.report_violation("decision", node)
            negated = RuntimeValue("scalar", CONDITION if is_not else value.dtype)
            negated.literals = _fold_literals(node.op, value)
            return value if isinstance(node.op, ast.UAdd) else negated
        if is_not and is_constant(value):
            self.report_in_jit("logic", node)
        return _fold_constants(node.op, value)

    def visit_Compare(self, node: ast.Compare) -> Value:
        operands = [self.visit(operand) for operand in (node.left, *node.comparators)]
        if len(operands) == 2 and not isinstance(node.ops[0], ast.In | ast.NotIn):
            return self.analyze_comparison(node, node.ops[0], *operands)
        if self.is_jit or any(map(is_scalar, operands)):
            return self.report_violation("chain" if self.is_jit else "decision", node)
        truths = [
            self.analyze_comparison(node, *pair) for pair in zip(node.ops, operands, operands[1:])
        ]
        return all(truths) if is_constant(*truths) else UNKNOWN

    def analyze_comparison(
        self, node: ast.Compare, op: ast.cmpop, left: Value, right: Value
    ) -> Value:
        if isinstance(op, ast.In | ast.NotIn):
            found = (
                evaluate_or_unknown(operator.contains, right, left)
                if is_constant(left)
                else UNKNOWN
            )
            return UNKNOWN if found is UNKNOWN else found == isinstance(op, ast.In)
        if isinstance(op, ast.Is | ast.IsNot):
            is_unknown = left is UNKNOWN or right is UNKNOWN
            return UNKNOWN if is_unknown else (left is right) == isinstance(op, ast.Is)
        if is_scalar(left) or is_scalar(right):
            return RuntimeValue("scalar", CONDITION)
        # Python would try the right operand's reflected method next, and pyasc does not.
        if is_constant(left, right) and not is_pyasc_module(type(left).__module__):
            method = getattr(left, f"__{OPERATORS[type(op).__name__]}__")
            if evaluate_or_unknown(method, right) is NotImplemented:
                self.report_in_jit("comparison", node)
        return _fold_constants(op, left, right)

    def visit_BoolOp(self, node: ast.BoolOp) -> Value:
        if not self.is_jit:
            for operand in node.values[:-1]:
                value = self.visit(operand)
                truth = self.evaluate_truth(value, operand)
                if truth is UNKNOWN or truth == isinstance(node.op, ast.Or):
                    return UNKNOWN if truth is UNKNOWN else value
            return self.visit(node.values[-1])
        truths = []
        for operand in node.values:
            risky_before = self.analysis.unsafe_operation_count
            truths.append(self.evaluate_condition(operand))
            if len(truths) > 1 and self.analysis.unsafe_operation_count > risky_before:
                self.report_violation("eager", operand)
        if len(truths) > 2:
            self.report_violation("chain", node)
        elif is_constant(*truths):
            self.report_violation("logic", node)
        if is_constant(*truths):
            return all(truths) if isinstance(node.op, ast.And) else any(truths)
        return RuntimeValue("scalar", CONDITION) if any(map(is_scalar, truths)) else UNKNOWN

    def visit_IfExp(self, node: ast.IfExp) -> Value:
        truth = self.evaluate_condition(node.test)
        if not self.is_jit:
            return UNKNOWN if truth is UNKNOWN else self.visit(node.body if truth else node.orelse)
        values = [self.visit(node.body), self.visit(node.orelse)]
        branches = [to_runtime_or_unknown(value) for value in values]
        scalar_branches = [branch for branch in branches if is_scalar(branch)]
        are_numbers = all(branch is UNKNOWN or is_scalar(branch) for branch in branches)
        if not are_numbers or (
            scalar_branches and scalar_branches[0].has_different_type(scalar_branches[-1])
        ):
            return self.report_violation("arms", node)
        result = scalar_branches[0] if scalar_branches else RuntimeValue("scalar")
        result.literals = _get_int_literals(values[0]) | _get_int_literals(values[1])
        if is_scalar(truth) and any(map(self.is_temporary, values)):
            self.analysis.computed_in_blocks[result] = self.get_site(node), -1
        return result
