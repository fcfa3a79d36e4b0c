"""Mapping from Python frames to call sites, and from a site to the learner's variable names.

This is the only part of the front end that inspects where a call was made. Sites are interned, one
for each call in the source, so that the core can compare them by identity.
"""

import ast
import linecache
import math
import sys
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import islice
from types import CodeType, FrameType
from typing import TypeVar

from npu_lab.machine.source_location import ArgumentName, CallNames, Language, SourceLocation
from npu_lab.runtime.introspection import is_emulator_frame
from npu_lab.text.i18n import N_, _

# The snippets that findings refer to. Any other term is already in pyasc's spelling.
SNIPPETS = {
    "language": "pyasc",
    "new_pipe": "pipe = asc.TPipe()",
    "new_queue": "asc.TQue(position, depth)",
    "deque_any_dtype": "deque(dtype)",
    "hand_over": "{queue}.enque({name})",
    "take_over": "{name} = {queue}.deque(asc.{dtype})",
    "set_event": "asc.set_flag(asc.HardEvent.{event}, {event_id})",
    "wait_event": "asc.wait_flag(asc.HardEvent.{event}, {event_id})",
    "barrier_on_pipe": "asc.pipe_barrier(asc.PipeID.PIPE_{pipe})",
    "size_of_dtype": "dtype.sizeof()",
    "tail_count": "count = tile if left > tile else left",
    "one_exact_burst": "asc.DataCopyExtParams(1, count * {size})",
    "no_padding": "asc.DataCopyPadExtParams(asc.{dtype})",
    "is_pad_on": "is_pad=True",
    "false": "False",
    "first_round_mode": "asc.RoundMode.{first}",
    "unit_deq_scale": "asc.set_deq_scale(1.0)",
    "set_atomic": "set_atomic_*",
    "floor_share": "n // cores",
    "mixed_kernel_type": N_(
        "@asc.jit(kernel_type=config.KernelType.MIX_AIV_1_0), with config from npu_lab.asc.runtime"
    ),
}


class PyascLanguage(Language):
    prefix = "asc."

    def spell_term(self, term: str) -> str:
        return _(SNIPPETS[term]) if term in SNIPPETS else term

    def get_call_names(self, site: SourceLocation) -> CallNames:
        return _index_calls(_read_source(site)).get((site.line, site.column), CallNames({}))

    def get_function_lines(self, location: SourceLocation) -> range:
        enclosing = [
            lines
            for lines in _find_function_ranges(_read_source(location))
            if location.line in lines
        ]
        return min(enclosing, key=len, default=range(location.line, location.line + 1))


@dataclass(frozen=True)
class HelperLanguage(PyascLanguage):
    """A call inside one of `npu_lab.helpers`, which is reported on the line that called the helper.

    Its operands take the names that they have on that line.
    """

    inner: SourceLocation
    parameters: tuple[str, ...]

    def get_call_names(self, site: SourceLocation) -> CallNames:
        inner, outer = PYASC.get_call_names(self.inner), PYASC.get_call_names(site)

        def resolve_name(name: ArgumentName) -> ArgumentName:
            if name.text in self.parameters:
                position = self.parameters.index(name.text)
                return outer.arguments.get(position) or outer.arguments.get(name.text, name)
            return (
                ArgumentName(outer.target)
                if outer.target and name.text in _HELPER_RESULT_NAMES
                else name
            )

        arguments = {key: resolve_name(name) for key, name in inner.arguments.items()}
        return CallNames(
            arguments, resolve_name(ArgumentName(inner.receiver)).text, outer.target or inner.target
        )


Expression = TypeVar("Expression", bound=ast.AST)

PYASC = PyascLanguage()
_HELPERS_MODULE = "npu_lab.helpers"
_HELPER_RESULT_NAMES = ("x_local", "queue", "tensor")  # the variables that the helpers return
MAX_SITES = 100_000  # re-running a cell leaves its old sites in the cache
_sites: dict[tuple[int | str, ...], SourceLocation] = {}
_code_objects: list[CodeType] = []  # referenced, so that the ids in the keys above are not reused


def get_frame_site(frame: FrameType, call: str) -> SourceLocation:
    """Return the interned site of the `call` that `frame` is executing."""
    key = id(frame.f_code), frame.f_lasti, call
    if site := _sites.get(key):
        return site
    if len(_sites) >= MAX_SITES:
        _sites.clear()
        _code_objects.clear()
    if _is_helper_frame(frame):
        return _get_helper_site(frame, call)
    _code_objects.append(frame.f_code)
    _sites[key] = site = _create_site(frame, call)
    return site


def _create_site(frame: FrameType, call: str) -> SourceLocation:
    code = frame.f_code
    *_start, end_column = next(islice(code.co_positions(), frame.f_lasti // 2, None))
    return SourceLocation(
        code.co_filename, frame.f_lineno, call, code.co_name, end_column or 0, PYASC
    )


def _is_helper_frame(frame: FrameType) -> bool:
    return frame.f_globals.get("__name__") == _HELPERS_MODULE


def _get_helper_site(helper: FrameType, call: str) -> SourceLocation:
    """Return the site of a `call` inside the frame `helper`, attributed to the helper's caller."""
    caller, code = helper.f_back or helper, helper.f_code
    while caller.f_back and is_emulator_frame(caller):
        caller = caller.f_back
    key = id(code), helper.f_lasti, call, id(caller.f_code), caller.f_lasti
    if key not in _sites:
        language = HelperLanguage(_create_site(helper, call), code.co_varnames[: code.co_argcount])
        _code_objects.extend([code, caller.f_code])
        _sites[key] = replace(_create_site(caller, call), language=language)
    return _sites[key]


def get_call_site(call: str) -> SourceLocation:
    """Return the site of `call` in the innermost frame outside the emulator."""
    frame = sys._getframe(1)
    while frame.f_back and is_emulator_frame(frame):
        frame = frame.f_back
    return get_frame_site(frame, call)


def find_helper_caller(kernel: CodeType) -> SourceLocation | None:
    """Return the site that called the learner's running helper function, or None if none runs."""
    learner_frames: list[FrameType] = []
    frame: FrameType | None = sys._getframe(1)
    while frame:
        if not is_emulator_frame(frame) and not _is_helper_frame(frame):
            learner_frames.append(frame)
        if frame.f_code is kernel:
            return (
                get_frame_site(learner_frames[1], learner_frames[0].f_code.co_name)
                if len(learner_frames) > 1
                else None
            )
        frame = frame.f_back
    return None


def get_unrolled_call_key(start: FrameType) -> tuple[object, ...]:
    """Return a key for the current call, as if helpers were inlined and static loops unrolled."""
    key: list[object] = []
    frame: FrameType | None = start
    while frame and frame.f_globals.get("__name__") != "npu_lab.asc.kernel":
        if not is_emulator_frame(frame):
            site = get_frame_site(frame, "")
            indices = [frame.f_locals.get(name) for name in _get_loop_variables(site)]
            key += [id(site), *(index for index in indices if type(index) is int)]
        frame = frame.f_back
    return tuple(key)


def _get_loop_variables(site: SourceLocation) -> list[str]:
    return [name for lines, name in _find_loops(_read_source(site)) if site.line in lines]


def get_buffer_name(frame: FrameType, site: SourceLocation) -> str:
    """Return the display name of the queue or TBuf in the `init_buffer` call at `site`.

    If a helper creates and returns it, use the caller's variable, which differs between calls.
    """
    name = site.get_argument_name(0, "buf", "que")
    if frame.f_back and (name, site.function) in _find_returned_variables(_read_source(site)):
        caller = frame.f_back
        while caller.f_back and is_emulator_frame(caller):
            caller = caller.f_back
        target = get_frame_site(caller, site.function).get_target_name(name)
        return name if "," in target else target
    return name


def find_expression(site: SourceLocation, node_type: type[Expression]) -> Expression | None:
    """Return the innermost expression of `node_type` that ends at `site`, if there is source."""
    if site.language is not PYASC:  # the expression is in a helper, and not on the site's line
        return None
    candidates = _index_expressions(_read_source(site)).get((site.line, site.column), [])
    return next((node for node in reversed(candidates) if isinstance(node, node_type)), None)


def format_operand(node: ast.expr) -> str:
    """Return the source of `node`, in parentheses if an operator could split it."""
    is_atom = isinstance(node, ast.Name | ast.Constant | ast.Call | ast.Attribute | ast.Subscript)
    return ast.unparse(node) if is_atom else f"({ast.unparse(node)})"


def format_literal(value: float) -> str:
    """Return source code for `value` that needs no import."""
    return str(value) if math.isfinite(value) else f'float("{value}")'


def _read_source(site: SourceLocation) -> str:
    return "".join(linecache.getlines(site.file))


@lru_cache(maxsize=64)
def _parse_nodes(source: str) -> list[ast.AST]:
    try:
        return list(ast.walk(ast.parse(source)))
    except SyntaxError:  # the file was edited after it ran
        return []


@lru_cache(maxsize=64)
def _index_calls(source: str) -> dict[tuple[int | None, int | None], CallNames]:
    """Index the names in every call of `source` by the call's line and its last column."""
    targets: dict[ast.expr, str] = {}
    for node in _parse_nodes(source):
        if isinstance(node, ast.Assign):
            left, right = node.targets[0], node.value
            if isinstance(left, ast.Tuple) and isinstance(right, ast.Tuple):
                targets |= {value: ast.unparse(name) for name, value in zip(left.elts, right.elts)}
            else:
                targets[right] = ast.unparse(left)
    calls = {}
    for node in _parse_nodes(source):
        if isinstance(node, ast.Call):
            names = _extract_call_names(node, targets.get(node, ""))
            for line in (node.lineno, node.func.end_lineno):
                calls[line, node.end_col_offset] = names
    return calls


@lru_cache(maxsize=64)
def _index_expressions(source: str) -> dict[tuple[int, int | None], list[ast.AST]]:
    """Index the expressions by each of their lines and their last column, outermost first."""
    expressions: dict[tuple[int, int | None], list[ast.AST]] = {}
    for node in _parse_nodes(source):
        if isinstance(node, ast.Call | ast.UnaryOp | ast.BinOp | ast.AugAssign):
            for line in range(node.lineno, (node.end_lineno or node.lineno) + 1):
                expressions.setdefault((line, node.end_col_offset), []).append(node)
    return expressions


def _extract_call_names(call: ast.Call, target: str) -> CallNames:
    argument_nodes: dict[int | str, ast.expr] = dict(enumerate(call.args))
    argument_nodes |= {keyword.arg: keyword.value for keyword in call.keywords if keyword.arg}
    arguments = {
        key: ArgumentName(ast.unparse(node.value), True)
        if isinstance(node, ast.Subscript)
        else ArgumentName(ast.unparse(node))
        for key, node in argument_nodes.items()
    }
    receiver = ast.unparse(call.func.value) if isinstance(call.func, ast.Attribute) else ""
    return CallNames(arguments, receiver, target)


@lru_cache(maxsize=64)
def _find_function_ranges(source: str) -> list[range]:
    functions = (node for node in _parse_nodes(source) if isinstance(node, ast.FunctionDef))
    return [
        range(function.lineno - len(function.decorator_list), (function.end_lineno or 0) + 1)
        for function in functions
    ]


@lru_cache(maxsize=64)
def _find_loops(source: str) -> list[tuple[range, str]]:
    """Return the line range and each target variable of every `for` in `source`."""
    return [
        (range(loop.lineno, (loop.end_lineno or 0) + 1), name.id)
        for loop in _parse_nodes(source)
        if isinstance(loop, ast.For)
        for name in ast.walk(loop.target)
        if isinstance(name, ast.Name)
    ]


@lru_cache(maxsize=64)
def _find_returned_variables(source: str) -> set[tuple[str, str]]:
    """Return (variable, function) for each `return variable` or `return variable.get(...)`."""
    returned = set()
    for function in (node for node in _parse_nodes(source) if isinstance(node, ast.FunctionDef)):
        match function.body[-1]:
            case ast.Return(ast.Name(name)) | ast.Return(
                ast.Call(ast.Attribute(ast.Name(name), "get"))
            ):
                returned.add((name, function.name))
    return returned
