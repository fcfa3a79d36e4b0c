"""An operator's aclnn interface, which the vendor's build generates from its OpDef.

A call has two steps. aclnnNameGetWorkspaceSize runs TilingFunc and says how much workspace the
kernel needs. The caller allocates that, and aclnnName launches the kernel.
"""

import itertools
import math
import struct
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from npu_lab.ascendc import PROJECT_LESSON
from npu_lab.ascendc.operators.arguments import Arguments
from npu_lab.ascendc.operators.definition import DTYPES, Port
from npu_lab.ascendc.operators.operator import LaunchPlan, Operator
from npu_lab.ascendc.programs.launches import HOST_POINTER, get_accesses
from npu_lab.ascendc.programs.memory import AclError
from npu_lab.ascendc.programs.runtime import Runtime
from npu_lab.machine.findings import FindingTemplate
from npu_lab.text.i18n import N_, _

PARAM_INVALID = 161002
_C_TYPES = {"int": "int64_t", "float": "double", "bool": "bool", "string": "const char*"}
_ARRAYS = {"int": "aclIntArray", "float": "aclFloatArray", "bool": "aclBoolArray"}
_RUN_PARAMETERS = (
    "void* workspace, uint64_t workspaceSize, aclOpExecutor* executor, aclrtStream stream"
)
_FAILS = N_("On a board the call does nothing, and returns an error code.")

BAD_ARGUMENT = FindingTemplate(
    "bad-parameter",
    N_("{call} refuses its arguments: {reason}"),
    (),
    _FAILS,
    N_("pass the OpDef's inputs, then its attributes, and then its outputs, with its dtypes."),
    lesson=PROJECT_LESSON,
)
NO_EXECUTOR = FindingTemplate(
    "bad-parameter",
    N_("{call} is given an executor that was never made, or has been run already"),
    (),
    _FAILS,
    N_("call {name}GetWorkspaceSize before each {name}, and check what it returns."),
    lesson=PROJECT_LESSON,
)
SMALL_WORKSPACE = FindingTemplate(
    "bad-parameter",
    N_("{call} is given {given:,} bytes of workspace, and needs {needed:,}"),
    (),
    N_("On a board the call fails, or the kernel writes over memory that is not its own."),
    N_("allocate the size that {name}GetWorkspaceSize gave, with aclrtMalloc, and pass both."),
    lesson=PROJECT_LESSON,
)


@dataclass(frozen=True)
class _TensorView:
    """An aclTensor: a strided view of GM."""

    name: str
    address: int
    dtype: np.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]  # in elements; empty if contiguous


_Argument = _TensorView | np.ndarray | None  # Scalars and arrays of values come from the host.


@dataclass
class _Executor:
    plan: LaunchPlan
    tensors: list[_Argument]  # the inputs, and then the outputs
    is_repeatable: bool = False


class Aclnn:
    runtime: Runtime

    def __init__(self, operator: Operator) -> None:
        self.operator, self.definition = operator, operator.definition
        self.name = f"aclnn{self.definition.name}"
        self._header_name = f"aclnn_{self.definition.snake_name}.h"
        # An output with the name of an input is updated in place, and is passed only once.
        inputs = [port.name for port in self.definition.inputs]
        self._outputs = [port for port in self.definition.outputs if port.name not in inputs]
        self._executors: dict[int, _Executor] = {}
        self._handles = itertools.count(1)

    @property
    def headers(self) -> dict[str, str]:
        # The OpDef's names need not be valid in C++, so the declaration has only the types.
        types = ", ".join(type_ for type_, _name in self._list_parameters())
        text = (
            '#include "aclnn/acl_meta.h"\n'
            f'NPU_LAB_IMPORT("aclnn.plan") aclnnStatus {self.name}GetWorkspaceSize({types});\n'
            f'NPU_LAB_IMPORT("aclnn.run") aclnnStatus {self.name}({_RUN_PARAMETERS});'
        )
        name = self._header_name
        return {name: text, f"aclnnop/{name}": f'#include "{name}"'}

    def describe_interface(self) -> str:
        """Return the header and the two signatures that a program must use."""
        parameters = ", ".join(map(" ".join, self._list_parameters()))
        text = _(
            "The project defines {operator}. Include `{header}`, and call `{plan}` "
            "and then `{run}`."
        )
        return text.format(
            operator=self.definition.name,
            header=self._header_name,
            plan=f"{self.name}GetWorkspaceSize({parameters})",
            run=f"{self.name}({_RUN_PARAMETERS})",
        )

    def _list_parameters(self) -> list[tuple[str, str]]:
        """Return the C type and the name of each parameter of GetWorkspaceSize."""
        attributes = [
            (_C_TYPES.get(a.type) or f"const {_ARRAYS[a.type.rpartition('_')[2]]}*", a.name)
            for a in self.definition.attributes
        ]
        return [
            *((_get_c_type(port), port.name) for port in self.definition.inputs),
            *attributes,
            *((_get_c_type(port), port.name) for port in self._outputs),
            ("uint64_t*", "workspaceSize"),
            ("aclOpExecutor**", "executor"),
        ]

    @property
    def imports(self) -> dict[str, Callable[..., object]]:
        def wrap_acl_call(call: Callable[..., object]) -> Callable[..., int]:
            return lambda *values: self.runtime.wrap_acl_call(call, PARAM_INVALID)(*values)

        return {
            "aclnn.plan": wrap_acl_call(self._get_workspace_size),
            "aclnn.run": wrap_acl_call(self._run_executor),
            "aclnn.keep": wrap_acl_call(
                lambda handle: setattr(self._get_executor(handle), "is_repeatable", True)
            ),
            "aclnn.drop": wrap_acl_call(lambda handle: self._executors.pop(handle, None)),
        }

    def _get_workspace_size(self, *values: int) -> None:
        definition, remaining = self.definition, iter(values)
        by_name = {
            port.name: self._read_argument(port, next(remaining)) for port in definition.inputs
        }
        attributes = [
            self._read_attribute(attribute.type, next(remaining))
            for attribute in definition.attributes
        ]
        by_name |= {port.name: self._read_argument(port, next(remaining)) for port in self._outputs}
        tensors = [by_name[port.name] for port in definition.ports]
        inputs, outputs = self._resolve_tensors(tensors)
        try:
            arguments = Arguments.from_call(definition, [*inputs, *attributes], {})
            arguments.check_outputs(outputs)
        except TypeError as error:
            raise AclError(BAD_ARGUMENT, reason=str(error)) from None
        plan = self.operator.run_tiling(arguments, outputs)
        self._executors[handle := next(self._handles)] = _Executor(plan, tensors)
        self.runtime.write_result(next(remaining), plan.workspace_bytes)
        self.runtime.write_result(next(remaining), handle)

    def _run_executor(
        self, workspace_address: int, workspace_bytes: int, handle: int, stream: int
    ) -> None:
        runtime, executor = self.runtime, self._get_executor(handle)
        plan, provided_bytes = executor.plan, workspace_bytes % 2**64 if workspace_address else 0
        if provided_bytes < plan.workspace_bytes:
            raise AclError(
                SMALL_WORKSPACE, given=provided_bytes, needed=plan.workspace_bytes, name=self.name
            )
        runtime.get_stream_clock(stream)
        workspace = _TensorView(
            "workspace", workspace_address, np.dtype("uint8"), (plan.workspace_bytes,), ()
        )
        site = replace(runtime.site, call=plan.kernel.name)
        self.operator.launch_kernel(
            plan, *self._resolve_tensors(executor.tensors), self._resolve_view(workspace), site
        )
        runtime.count_launch()
        views = zip(plan.kernel.signature.parameters, [*executor.tensors, workspace])
        addresses = {
            parameter.name: view.address
            for parameter, view in views
            if isinstance(view, _TensorView)
        }
        runtime.enqueue_task(stream, list(get_accesses(runtime.run.launches[-1], addresses)))
        if not executor.is_repeatable:
            del self._executors[handle]

    def _get_executor(self, handle: int) -> _Executor:
        if handle not in self._executors:
            raise AclError(NO_EXECUTOR, name=self.name)
        return self._executors[handle]

    def _read_argument(self, port: Port, address: int) -> _Argument:
        if not address:
            return None
        if port.passed_as != "tensor":
            values = self._read_numbers(address)
            if values.dtype.name not in port.dtypes:
                values = values.astype(port.dtypes[0])
            return values.reshape(()) if port.passed_as == "scalar" else values
        shape, strides = (
            tuple(self._read_numbers(address + field_offset).tolist()) for field_offset in (0, 24)
        )
        number, offset, data = struct.unpack("<3q", self.runtime.guest.read_bytes(address + 48, 24))
        dtype = _decode_dtype(number)
        return _TensorView(port.name, data + offset * dtype.itemsize, dtype, shape, strides)

    def _read_attribute(self, type_: str, word: int) -> object:
        """Decode an attribute of `type_`. A null pointer gives None, which selects the default."""
        if type_ in _ARRAYS:
            return bool(word) if type_ == "bool" else word
        if not word:
            return None
        return (
            self.runtime.guest.read_text(word)
            if type_ == "string"
            else self._read_numbers(word).tolist()
        )

    def _read_numbers(self, address: int) -> np.ndarray:
        """Read the npu_lab::Numbers (aclnn/acl_meta.h) at `address`."""
        guest = self.runtime.guest
        number, count, data = struct.unpack("<3q", guest.read_bytes(address, 24))
        return np.frombuffer(
            guest.read_bytes(data, count * _decode_dtype(number).itemsize), _decode_dtype(number)
        )

    def _resolve_tensors(
        self, tensors: list[_Argument]
    ) -> tuple[list[np.ndarray | None], list[np.ndarray | None]]:
        arrays = [
            self._resolve_view(tensor) if isinstance(tensor, _TensorView) else tensor
            for tensor in tensors
        ]
        return arrays[: len(self.definition.inputs)], arrays[len(self.definition.inputs) :]

    def _resolve_view(self, view: _TensorView) -> np.ndarray:
        if min((*view.shape, *view.strides), default=0) < 0:
            raise AclError(BAD_ARGUMENT, reason=f"{view.name} {view.shape} {view.strides}")
        if 0 in view.shape:
            return np.empty(view.shape, view.dtype)
        buffer, size = self.runtime.memory.find_gm_allocation(view.address), view.dtype.itemsize
        if buffer is None:
            raise AclError(HOST_POINTER, name=view.name)
        strides = view.strides or [math.prod(view.shape[i + 1 :]) for i in range(len(view.shape))]
        last = sum((length - 1) * stride for length, stride in zip(view.shape, strides))
        start = buffer.check_range(view.address, (last + 1) * size)
        return np.ndarray(view.shape, view.dtype, buffer.data, start, [n * size for n in strides])


def _decode_dtype(number: int) -> np.dtype:
    try:
        return np.dtype(DTYPES[number])
    except (KeyError, TypeError):
        raise AclError(BAD_ARGUMENT, reason=f"aclDataType {number}") from None


def _get_c_type(port: Port) -> str:
    if port.passed_as == "value":
        kind = next((kind for kind in _ARRAYS if kind in port.dtypes[0]), "int")
        return f"const {_ARRAYS[kind]}*"
    return "const aclScalar*" if port.passed_as == "scalar" else "const aclTensor*"
