"""The state of one running block of a C++ kernel: its core, handles and GM addresses."""

from collections.abc import Callable, Sequence
from enum import IntEnum
from functools import cache
from typing import Any, NoReturn, TypeVar

import numpy as np

from npu_lab.ascendc.crashes import get_crash_template
from npu_lab.isa.core import Core
from npu_lab.isa.pipe import Pipe, ScratchBuffer
from npu_lab.isa.queues import Queue
from npu_lab.isa.tensors import UNBOUND_TENSOR, GmTensor, UbTensor
from npu_lab.machine.dtypes import DataType
from npu_lab.machine.findings import FindingTemplate, MessageArgument
from npu_lab.machine.memory import GmArray
from npu_lab.machine.source_location import SourceLocation
from npu_lab.text.i18n import N_

# In the order of DtypeOf, in npu_lab/numbers.h.
DTYPES = [
    *(DataType(f"{u}int{bits}") for u in ("", "u") for bits in (8, 16, 32, 64)),
    *map(DataType, ("float16", "bfloat16", "float32", "float64")),
]
# The arrays of a launch are 2**40 bytes apart, outside the guest's linear memory.
ARRAY_BITS = 40

Choice = TypeVar("Choice", bound=IntEnum)

EMPTY_TENSOR = FindingTemplate(
    "bad-parameter",
    N_("{call} was given a LocalTensor that has no buffer"),
    (),
    N_("A LocalTensor that is only declared has no address. A board would use an undefined one."),
    N_("assign it first, from a queue's AllocTensor or DeQue, or from a TBuf's Get."),
    lesson="01_exp_tiles",
)
INVALID_ENUM_VALUE = FindingTemplate(
    "bad-parameter",
    N_("{call} was given an invalid {kind}"),
    (),
    N_("A board would stop with an illegal instruction, or silently execute another operation."),
    N_("pass one of: {choices}."),
)
DTYPE_MISMATCH = FindingTemplate(
    "dtype-mismatch",
    N_("`{name}` holds {stored}, but the kernel accesses it as {accessed}"),
    (),
    N_("A GM_ADDR is only an address. Casting the pointer does not convert the data."),
    N_("pass `{name}` as np.{numpy_name}, or make this a GlobalTensor<{stored}>."),
    is_warning=True,
)


class UntypedArray(np.ndarray):
    """Memory from aclrtMalloc. Findings use the dtype of the kernel's first access to it."""


def get_array_address(array_index: int) -> int:
    return array_index + 1 << ARRAY_BITS


class Block:
    site: SourceLocation  # the call that is executing
    read_string: Callable[[int], str]  # reads a C string from the guest's memory

    def __init__(self, core: Core, arrays: Sequence[GmArray], workspace_name: str) -> None:
        self.core = core
        self.arrays = arrays
        self._workspace_name = workspace_name
        self.tensors: dict[int, UbTensor] = {}
        self.queues: dict[int, Queue] = {}
        self.scratches: dict[int, ScratchBuffer] = {}
        self.pipe: Pipe | None = None
        self.pipe_end_site: SourceLocation | None = None  # where its variable went out of scope
        self.printf_values: list[float | str] = []  # the arguments of the next printf
        self._staged_rows: list[
            tuple[Any, ...]
        ] = []  # a list argument that is too long for one call
        self._checked_views: set[tuple[int, DataType]] = set()

    def stage_row(self, _site: SourceLocation, *row: object) -> None:
        self._staged_rows.append(row)

    def take_staged_rows(self) -> list[tuple[Any, ...]]:
        rows, self._staged_rows = self._staged_rows, []
        return rows

    def get_base_tensor(self, handle: int) -> UbTensor:
        if handle not in self.tensors:
            self.core.raise_finding(EMPTY_TENSOR, self.site, call=self.site.call)
        return self.tensors[handle]

    def decode_local_tensor(self, words: list[int]) -> UbTensor:
        """Decode the `words` of a `Local` (npu_lab/wire.h)."""
        dtype_number, handle, offset, origin = words
        base, dtype = self.tensors.get(handle) or self.get_base_tensor(handle), DTYPES[dtype_number]
        if not offset and not origin and base.dtype is dtype:
            return base
        start = base.start
        return UbTensor.from_range(
            base.allocation, dtype, start + offset, base.stop, start + origin
        )

    def decode_global_tensor(self, words: list[int]) -> GmTensor:
        """Decode the `words` of a `Global` (npu_lab/wire.h)."""
        dtype_number, address, bypass = words
        dtype = DTYPES[dtype_number]
        if not address:
            self.core.raise_finding(UNBOUND_TENSOR, self.site)
        array_index, start = self.resolve_address(address)
        if (array_index, dtype) not in self._checked_views:
            self._checked_views.add((array_index, dtype))
            self._check_view(self.arrays[array_index], dtype)
        return GmTensor.from_array(self.arrays[array_index], dtype, start, None, bypass)

    def resolve_address(self, address: int) -> tuple[int, int]:
        """Return the index of the array nearest to `address`, and the byte offset into it."""
        array_index = (address + (1 << ARRAY_BITS - 1) >> ARRAY_BITS) - 1
        if not 0 <= array_index < len(self.arrays):
            self.raise_crash("bad-pointer", address)
        return array_index, address - get_array_address(array_index)

    def decode_enum(self, kind: type[Choice], value: int) -> Choice:
        members = _get_members(kind)
        if value not in members:
            self.raise_invalid_enum(kind.__name__, [member.name for member in kind])
        return members[value]  # type: ignore[return-value]

    def raise_invalid_enum(self, kind: str, choices: list[str]) -> NoReturn:
        arguments = {"call": self.site.call, "kind": kind, "choices": ", ".join(choices)}
        self.core.raise_finding(INVALID_ENUM_VALUE, self.site, **arguments)

    def raise_crash(self, reason: str, address: int = 0) -> NoReturn:
        self.core.raise_finding(
            get_crash_template(reason, address), self.site, address=address % 2**64
        )

    def _check_view(self, array: GmArray, dtype: DataType) -> None:
        """Warn if `array` is viewed as an incompatible `dtype`.

        Byte arrays and workspaces may hold any type, and integers may hold a float's bits.
        """
        if isinstance(array.host, UntypedArray):
            if array.dtype.itemsize == 1 and array.size_bytes % dtype.size == 0:
                array.host = array.host.view(dtype.numpy)
                array.dtype, array.shape = array.host.dtype, array.host.shape
            return
        stored_dtype = array.dtype
        is_workspace = array.name == self._workspace_name
        if stored_dtype == dtype.numpy or 1 in (stored_dtype.itemsize, dtype.size) or is_workspace:
            return
        if dtype.is_float() or (stored_dtype.kind in "iu" and stored_dtype.itemsize != dtype.size):
            arguments: dict[str, MessageArgument] = {
                "name": array.name,
                "accessed": dtype,
                "numpy_name": dtype.name,
            }
            self.core.report_finding(
                DTYPE_MISMATCH, self.site, stored=DataType(stored_dtype.name), **arguments
            )


@cache
def _get_members(kind: type[IntEnum]) -> dict[int, IntEnum]:
    return {member.value: member for member in kind}


# Executes a call. It takes the Block, the source location and the decoded arguments, and returns
# the result of an `Ask`.
Handler = Callable[..., int | None]
