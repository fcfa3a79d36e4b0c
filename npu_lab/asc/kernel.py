"""`asc.jit`, and the interface through which the runtime launches a pyasc kernel.

The host's values become a kernel's arguments by pyasc's rules. Only a `ConstExpr` annotation
matters. Everything else is typed by its value: an array becomes an address in GM, an int an int32
and a float a float32.
"""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, overload

import numpy as np

from npu_lab.asc.arguments import to_scalar
from npu_lab.asc.context import current_core
from npu_lab.asc.hints import explain_exception
from npu_lab.asc.inserted_sync import install_inserted_sync
from npu_lab.asc.jit_function import JitFunction, rebuilt_functions, unwrap_constexpr
from npu_lab.asc.linter import check_source, has_auto_tensor
from npu_lab.asc.loop_limit import run_with_watchdog
from npu_lab.asc.purity import is_side_effect_free
from npu_lab.asc.scalar import Scalar, to_runtime_scalar
from npu_lab.asc.source import PYASC, find_helper_caller
from npu_lab.asc.struct import Struct
from npu_lab.asc.tensor import GlobalAddress
from npu_lab.isa.core import Core
from npu_lab.machine.dtypes import BY_NUMPY
from npu_lab.machine.findings import Finding, FindingTemplate
from npu_lab.machine.source_location import SourceLocation
from npu_lab.machine.trace import Trace
from npu_lab.runtime.launch import Launchable
from npu_lab.runtime.program import BlockBody, ValuesByName, to_array
from npu_lab.text.i18n import N_

NOT_CONTIGUOUS = FindingTemplate(
    "not-portable",
    N_("`{name}` is not contiguous"),
    (),
    N_("pyasc flattens every array and copies it back afterwards, which reorders this one."),
    N_("pass np.ascontiguousarray(...) of an input, and np.empty(shape, dtype) for an output."),
)
ALIASED_ARGUMENTS = FindingTemplate(
    "not-portable",
    N_("`{name}` and `{other}` are the same memory on the host"),
    (),
    N_("pyasc gives each its own buffer and copies both back, so `{other}` overwrites the result."),
    N_("pass separate arrays."),
)
DEFAULT_USED = FindingTemplate(
    "not-portable",
    N_("the launch omits `{name}`"),
    (),
    N_("pyasc ignores the default values of a kernel's own parameters, so the build fails."),
    N_("pass every argument at the launch."),
)

# Of these only auto_sync, insert_sync and kernel_type change what the emulator does.
OPTIONS = frozenset(
    """auto_sync insert_sync kernel_type debug strip_loc verify_sync print_ir_before_all run_passes
    opt_level auto_sync_log bisheng_options always_compile matmul_cube_only capture_exceptions
    ir_multithreading""".split()  # noqa: SIM905
)


def bind_arguments(
    kernel: JitFunction, args: tuple[object, ...], kwargs: ValuesByName
) -> ValuesByName:
    """Return the host's arguments by parameter name. Raise TypeError if one is invalid."""
    kernel_name = kernel.fn.__name__
    try:
        call = kernel.signature.bind(*args, **kwargs)
    except TypeError as error:
        raise TypeError(
            f"{kernel_name}({', '.join(kernel.signature.parameters)}): {error}"
        ) from None
    values = {name: to_array(unwrap_constexpr(value)) for name, value in call.arguments.items()}
    for name, value in values.items():
        if problem := _describe_invalid_argument(kernel, name, value):
            raise TypeError(f"{kernel_name}: `{name}` {problem}")
    return values


def _describe_invalid_argument(kernel: JitFunction, name: str, value: object) -> str | None:
    if name in kernel.constexpr:
        expected_type = kernel.constexpr[name]
        if (
            isinstance(expected_type, type)
            and expected_type is not Any
            and not isinstance(value, expected_type)
        ):
            actual = f"{type(value).__name__} {value!r}"
            return f"is a ConstExpr[{expected_type.__name__}], and got {actual}"
    elif isinstance(value, np.ndarray | np.generic) and not isinstance(value, np.bool_):
        if value.dtype not in BY_NUMPY:
            return f"has dtype {value.dtype}; a kernel takes {', '.join(map(str, BY_NUMPY))}"
    elif not isinstance(value, int | float | np.bool_ | Struct):
        return (
            f"is a {type(value).__name__}; a kernel takes NumPy arrays, CPU tensors, numbers and "
            "Structs, and anything else only as an asc.ConstExpr"
        )
    return None


def create_core_arguments(kernel: JitFunction, trace: Trace) -> ValuesByName:
    """Return the arguments of `trace` as the current core receives them."""
    arguments: ValuesByName = {array.name: GlobalAddress(array) for array in trace.arrays}
    for name, value in trace.arguments.items():
        if name in kernel.constexpr:
            arguments[name] = value
        elif name not in arguments:
            local = value.create_local() if isinstance(value, Struct) else to_runtime_scalar(value)
            arguments[name] = (
                to_scalar(local.value, local.dtype) if type(local) is Scalar else local
            )
    return arguments


def check_launch(kernel: JitFunction, trace: Trace) -> Iterator[Finding]:
    if omitted := [name for name in kernel.signature.parameters if name not in trace.arguments]:
        yield DEFAULT_USED.create_finding(trace.site, name=", ".join(omitted))
    for position, array in enumerate(trace.arrays):
        if not array.host.flags.c_contiguous:
            yield NOT_CONTIGUOUS.create_finding(trace.site, name=array.name)
        for other in trace.arrays[position + 1 :] if array.written else ():
            if not other.written and np.may_share_memory(array.host, other.host):
                yield ALIASED_ARGUMENTS.create_finding(
                    trace.site, name=array.name, other=other.name
                )


class Kernel(JitFunction, Launchable):
    """Launch it with `kernel[cores](...)`, or call it from another jit function."""

    language = PYASC

    def __init__(self, fn: Callable[..., object], options: ValuesByName) -> None:
        super().__init__(fn)
        if unknown := options.keys() - OPTIONS:
            raise TypeError(
                f"unknown asc.jit option {min(unknown)!r}; choose from {', '.join(sorted(OPTIONS))}"
            )
        if reserved_names := self.signature.parameters.keys() & (OPTIONS | {"core_num", "stream"}):
            raise TypeError(
                f"{fn.__name__}: rename the parameter {min(reserved_names)!r}, a launch option"
            )
        self.function, self.options = fn, options

    def __repr__(self) -> str:
        return f"<kernel {self.fn.__name__}>"

    def bind_arguments(
        self, args: tuple[object, ...], kwargs: ValuesByName
    ) -> tuple[ValuesByName, ValuesByName]:
        if current_core.get():
            raise RuntimeError(f"only the host launches; in a kernel, call {self.fn.__name__}(...)")
        options = self.options | {name: kwargs[name] for name in OPTIONS & kwargs.keys()}
        kernel_kwargs = {name: value for name, value in kwargs.items() if name not in OPTIONS}
        return bind_arguments(self, args, kernel_kwargs), options

    def get_arrays(self, arguments: ValuesByName) -> dict[str, np.ndarray]:
        candidates = super().get_arrays(arguments).items()
        return {name: array for name, array in candidates if name not in self.constexpr}

    @contextmanager
    def prepare_launch(self, trace: Trace) -> Iterator[BlockBody]:
        token = rebuilt_functions.set({})
        function = self.rebuild_function()
        inserts_sync = trace.options.get("insert_sync")
        if inserts_sync is None:
            inserts_sync = has_auto_tensor(self, trace.arguments)

        def run_block(core: Core) -> None:
            token = current_core.set(core)
            try:
                if inserts_sync:
                    install_inserted_sync(core)
                run_with_watchdog(
                    core, functools.partial(function, **create_core_arguments(self, trace))
                )
                if core.before_instruction:
                    install_inserted_sync(core).finish_block(trace.site)
            except (AttributeError, NameError, TypeError) as error:
                explain_exception(error)
                raise
            finally:
                current_core.reset(token)

        try:
            yield run_block
        finally:
            rebuilt_functions.reset(token)

    def check_source(self, trace: Trace) -> list[Finding]:
        return check_source(self, trace.arguments)

    def check_launch(self, trace: Trace) -> Iterator[Finding]:
        return check_launch(self, trace)

    def get_caller_location(self, skip_only_call: bool) -> SourceLocation | None:
        return find_helper_caller(self.fn.__code__)

    def supports_lockstep(self, trace: Trace) -> bool:
        constants = [value for name, value in trace.arguments.items() if name in self.constexpr]
        return is_side_effect_free(self, *constants)


@overload
def jit(fn: Callable[..., object], **options: object) -> Kernel: ...
@overload
def jit(fn: None = None, **options: object) -> Callable[[Callable[..., object]], Kernel]: ...
def jit(
    fn: Callable[..., object] | None = None, **options: object
) -> Kernel | Callable[[Callable[..., object]], Kernel]:
    """Mark a function as device code: `@asc.jit` or `@asc.jit(auto_sync=False)`."""
    return functools.partial(Kernel, options=options) if fn is None else Kernel(fn, options)
