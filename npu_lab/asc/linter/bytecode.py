"""A coarser check, for a function that has no source: one from exec() or a piped script.

Bytecode shows names and syntax, in every branch. It does not show which values are runtime, so only
the rules that need no values are applied, and the function's result is unknown.
"""

import ast
import dis
import inspect

from npu_lab.asc.jit_function import JitFunction
from npu_lab.asc.linter.calls import CallVisitor
from npu_lab.asc.linter.values import UNKNOWN, Value

SYNTAX = {
    "MAKE_FUNCTION": "def, lambda",
    "LIST_APPEND": "[... for ...]",
    "BUILD_MAP": "{...}",
    "BUILD_CONST_KEY_MAP": "{...}",
    "CALL_FUNCTION_EX": "*args",
    "IMPORT_NAME": "import",
    "PUSH_EXC_INFO": "try",
}


def scan_bytecode(scope: CallVisitor) -> Value:
    """Lint the bytecode of the jit function of `scope`, and the jit functions that it names."""
    code = scope.function.__code__
    ops = list(dis.get_instructions(code)) if scope.is_jit else []
    for before, op, after in zip(ops, ops[1:], ops[2:]):
        node = ast.Name(str(op.argval), lineno=_get_line(op) or code.co_firstlineno)
        is_captured = op.opname == "LOAD_DEREF" and op.argval in code.co_freevars
        if op.opname == "LOAD_GLOBAL" or is_captured:
            if isinstance(helper := scope.resolve_name(node), JitFunction):
                unknown = dict.fromkeys(inspect.signature(helper.fn).parameters, UNKNOWN)
                scope.analyze_jit_call(helper, [], unknown, node)
        elif op.opname in SYNTAX:
            scope.report_violation("syntax", node, name=SYNTAX[op.opname])
        elif op.opname == "CONTAINS_OP":
            scope.report_violation("chain", node)
        elif _is_loop_exit(before, op, after):
            scope.report_violation("jump", node, name="break, return")
        elif "BACKWARD" in op.opname and "FOR_ITER" not in _get_opnames_at(ops, op.argval):
            scope.report_violation("syntax", node, name="while")
    return UNKNOWN


def _get_line(op: dis.Instruction) -> int | None:
    return op.positions.lineno if op.positions else None


def _is_loop_exit(before: dis.Instruction, op: dis.Instruction, after: dis.Instruction) -> bool:
    """Return whether `op` pops a loop's iterator, as `break` and `return` do first."""
    pops_iterator = op.opname == "POP_TOP" and not before.opname.startswith(("CALL", "END_FOR"))
    jumps = after.opname.startswith(("JUMP", "RETURN")) or after.argrepr == "None"
    return pops_iterator and jumps and _get_line(before) != _get_line(op)


def _get_opnames_at(ops: list[dis.Instruction], offset: int) -> list[str]:
    return [op.opname for op in ops if op.offset >= offset and op.opname != "EXTENDED_ARG"][:1]
