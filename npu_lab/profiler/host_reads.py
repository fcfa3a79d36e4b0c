"""Detects that a host function may read a result that `lab.estimate` did not compute.

NumPy cannot report a read, so the host's source is checked as it runs, line by line. The host may
assign such an array, return it, reshape or slice it, use its metadata, and pass it to a kernel or
to another host function. Any other use counts as a read, except in its final `return`.
"""

import ast
import gc
import inspect
import linecache
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from types import FrameType, FunctionType, ModuleType

import numpy as np

from npu_lab.isa.launch import DataRequired
from npu_lab.runtime.introspection import get_global_names, is_library_code
from npu_lab.runtime.launch import Launcher
from npu_lab.runtime.program import Program

METADATA_ATTRIBUTES = {"shape", "size", "ndim", "dtype", "itemsize", "nbytes", "strides", "flags"}
METADATA_FUNCTIONS = len, isinstance, np.shape, np.empty_like, np.zeros_like, np.ones_like
VIEW_METHODS = {"reshape", "ravel", "view", "squeeze"}  # which do not copy a contiguous array
VIEW_FUNCTIONS = np.asarray, np.ascontiguousarray
UNCHECKED_PACKAGES = {"npu_lab", "numpy", *sys.stdlib_module_names}

TraceFunction = Callable[[FrameType, str, object], "TraceFunction | None"]


@contextmanager
def use_trace_function(function: TraceFunction | None) -> Iterator[None]:
    previous = sys.gettrace()
    sys.settrace(function)
    try:
        yield
    finally:
        sys.settrace(previous)


class _SourceFile:
    """The syntax tree of a file, indexed by line. It is empty if the source is unavailable."""

    def __init__(self, path: str) -> None:
        self.nodes: dict[int, list[ast.expr]] = defaultdict(list)
        self.parents: dict[ast.AST, ast.AST] = {}
        self.statement_counts = Counter[int | None]()
        with suppress(SyntaxError):
            for node in ast.walk(ast.parse("".join(linecache.getlines(path)))):
                self.parents.update(dict.fromkeys(ast.iter_child_nodes(node), node))
                if isinstance(node, ast.expr):
                    self.nodes[node.lineno].append(node)
                elif isinstance(node, ast.stmt):
                    self.statement_counts[node.lineno] += 1

    def find_current_call(self, frame: FrameType) -> ast.Call | None:
        span = inspect.getframeinfo(frame, context=0).positions
        end = span and (span.end_lineno, span.end_col_offset)
        calls = (node for node in self.parents if isinstance(node, ast.Call))
        return next((call for call in calls if (call.end_lineno, call.end_col_offset) == end), None)

    def is_only_returned(self, node: ast.AST) -> bool:
        """Return whether `node` starts a returned chain, as in `return y[:, :n].astype(dtype)`."""
        match parent := self.parents[node]:
            case ast.Attribute(value=head) | ast.Subscript(value=head) | ast.Call(func=head):
                return head is node and self.is_only_returned(parent)
        return isinstance(parent, ast.Return)

    def may_read(self, node: ast.AST, frame: FrameType, is_array: bool) -> bool:
        """Return whether the code around `node`, an array or a container, may read its data."""
        match parent := self.parents[node]:
            case ast.Return() | ast.Expr() | ast.Lambda():
                return False
            case ast.Assign(targets=[target]):
                iterates = is_array and isinstance(target, ast.Tuple | ast.List)
                is_variable = isinstance(target, ast.Name | ast.Tuple | ast.List)
                return iterates or not is_variable or self.statement_counts[parent.end_lineno] > 1
            case ast.Tuple() | ast.List() | ast.keyword():
                return self.may_read(parent, frame, is_array=False)
            case ast.IfExp(test=test) if test is not node:
                return self.may_read(parent, frame, is_array)
            case ast.Starred() if not is_array:
                return self.may_read(parent, frame, is_array=False)
            case ast.Attribute(attr=name) if is_array and name in METADATA_ATTRIBUTES:
                return False
            case ast.Attribute(attr=name) if is_array and name in VIEW_METHODS:
                call = self.parents[parent]
                is_called = isinstance(call, ast.Call) and call.func is parent
                return not is_called or self.may_read(call, frame, is_array)
            case ast.Subscript(slice=index, ctx=ast.Load()) if _is_contiguous_slice(index):
                return self.may_read(parent, frame, is_array)
            case ast.Call(func=function) if function is not node:
                callee = _resolve_reference(function, frame)
                if any(callee is view for view in VIEW_FUNCTIONS):
                    makes_view = is_array and not parent.keywords and len(parent.args) == 1
                    return not makes_view or self.may_read(parent, frame, is_array)
                return not _is_safe_callee(callee)
        return True


class HostReadDetector:
    def __init__(self, is_known: Callable[[np.ndarray], bool]) -> None:
        """`is_known` returns whether an array holds its real data."""
        self.is_known = is_known
        self.is_active = False  # set once there is an unknown array
        self.has_found_read = False
        self.entry_frame: FrameType | None = None  # the frame that calls the host
        self._load_source = cache(_SourceFile)

    def trace_frame(self, frame: FrameType, event: str, value: object) -> TraceFunction | None:
        """A function for `sys.settrace`. It raises DataRequired before a possible read."""
        caller = frame.f_back
        self.entry_frame = self.entry_frame or caller
        returns_to_host = caller is not None and _is_host_frame(caller)
        if self.is_active and event == "line" and _is_host_frame(frame):
            self._check_line(frame)
        elif self.is_active and event == "return" and caller and returns_to_host:
            self._check_return_value(caller, value)
            self._check_line(caller)  # a launch may have changed an array that the line uses
        return self.trace_frame if returns_to_host or _is_host_frame(frame) else None

    def _report_read(self) -> None:
        self.has_found_read = True
        raise DataRequired

    def _check_line(self, frame: FrameType) -> None:
        source = self._load_source(frame.f_code.co_filename)
        if not source.parents:  # as in a dataclass's generated methods
            global_values = map(frame.f_globals.get, get_global_names(frame.f_code))
            self._check_use(None, [*frame.f_locals.values(), *global_values], frame)
        for node in source.nodes[frame.f_lineno]:
            if isinstance(node, ast.Name | ast.Attribute):
                parent = source.parents[node]
                if isinstance(node.ctx, ast.Load) or isinstance(parent, ast.AugAssign):
                    self._check_use(node, _resolve_reference(node, frame), frame)

    def _check_return_value(self, caller: FrameType, value: object) -> None:
        if list(self._find_unknown_arrays(value)):
            call = self._load_source(caller.f_code.co_filename).find_current_call(caller)
            self._check_use(call, value, caller)

    def _check_use(self, node: ast.AST | None, value: object, frame: FrameType) -> None:
        source = self._load_source(frame.f_code.co_filename)
        if node and frame.f_back is self.entry_frame and source.is_only_returned(node):
            return
        for array in self._find_unknown_arrays(value):
            # An array with gaps is copied, and so read, by `reshape` and by the operators.
            has_gaps = not array.flags.c_contiguous
            if node is None or has_gaps or source.may_read(node, frame, array is value):
                self._report_read()

    def _find_unknown_arrays(self, value: object) -> Iterator[np.ndarray]:
        """Yield the unknown arrays that `value` is or contains."""
        pending, visited = [value], set()
        while pending:
            item = pending.pop()
            if isinstance(item, np.ndarray):
                if not self.is_known(item):
                    yield item
            elif not isinstance(item, ModuleType | FunctionType | type | Program):
                if id(item) not in visited:
                    visited.add(id(item))
                    pending += gc.get_referents(item)


def _is_host_frame(frame: FrameType) -> bool:
    return _is_host_code(frame.f_code.co_filename, frame.f_globals.get("__name__"))


def _is_host_code(path: str, module: str | None) -> bool:
    package = str(module).partition(".")[0]
    if path == "<string>":  # generated code, as of a dataclass or a named tuple
        return package != "npu_lab" and not package.startswith("namedtuple_")
    return not (is_library_code(path) and package in UNCHECKED_PACKAGES)


def _is_safe_callee(callee: object) -> bool:
    """Return whether `callee` reads no argument's data, or is itself checked as it runs."""
    if isinstance(callee, FunctionType):
        is_operator = str(callee.__module__).startswith("npu_lab.ops")
        return is_operator or _is_host_code(callee.__code__.co_filename, callee.__module__)
    is_kernel = isinstance(callee, Program | Launcher)
    return is_kernel or any(callee is function for function in METADATA_FUNCTIONS)


def _is_contiguous_slice(index: ast.expr) -> bool:
    return isinstance(index, ast.Slice) and index.step is None


def _resolve_reference(node: ast.expr, frame: FrameType) -> object:
    """Return the value of `name`, `module.name` or `kernel[cores]`, or else None."""
    match node:
        case ast.Name(id=name):
            scopes = frame.f_locals, frame.f_globals, frame.f_builtins
            return next((scope[name] for scope in scopes if name in scope), None)
        case ast.Attribute(value=owner, attr=name):
            return inspect.getattr_static(_resolve_reference(owner, frame), name, None)
        case ast.Subscript(value=owner):
            kernel = _resolve_reference(owner, frame)
            return kernel if isinstance(kernel, Program) else None
    return None
