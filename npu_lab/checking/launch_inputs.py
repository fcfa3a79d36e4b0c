"""The arrays and scalars that a host passes to a launch or to a collective."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from numbers import Real
from typing import NamedTuple

import numpy as np

from npu_lab.asc.struct import Struct
from npu_lab.ascendc.language import Cpp
from npu_lab.checking.learner_code import find_learner_functions
from npu_lab.machine.dtypes import BY_NUMPY
from npu_lab.machine.trace import Trace
from npu_lab.runtime.introspection import get_referenced_values
from npu_lab.runtime.program import Program

MAX_STRUCT_DEPTH = 64  # nesting depth of structs and arrays; only a cycle is deeper


class LaunchInputs:
    """The inputs of one launch, copied before the kernel can overwrite them."""

    def __init__(self, program: Program, trace: Trace, copies_arrays: bool) -> None:
        self.trace, self.code = trace, program.code
        self.is_ascend_c = isinstance(program.language, Cpp)
        self.initial_values = [
            array.get_values().flatten() for array in trace.arrays if copies_arrays
        ]
        # A kernel is ordinary Python here, so its globals are inputs too.
        named_values = {
            k: v
            for f in find_learner_functions(trace.function)
            for k, v in get_referenced_values(f).items()
        }
        # A tiling struct is stored in GM as bytes, but the host computed its fields.
        self.structs = {k for k, v in trace.arguments.items() if isinstance(v, Struct | Mapping)}
        in_gm = {array.name for array in trace.arrays} - self.structs
        named_values |= {k: v for k, v in trace.arguments.items() if k not in in_gm}
        self.scalars = {
            name: np.hstack(
                [[], *_extract_numbers(value, MAX_STRUCT_DEPTH if name in self.structs else 3)]
            )
            for name, value in named_values.items()
        }

    @property
    def signature(self) -> tuple[object, ...]:
        """The kernel, launch options and array sizes, which must match in both calls."""
        sizes = [values.size for values in self.initial_values]
        return self.code, self.trace.blocks, self.trace.options.get("tiling_key"), sizes

    @cached_property
    def access_masks(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each array: the elements read before the kernel wrote them, and those written."""
        masks = {
            array: (np.zeros(values.size, bool), np.zeros(values.size, bool))
            for array, values in zip(self.trace.arrays, self.initial_values)
        }
        for transfer in (
            transfer for phase in self.trace.list_phases() for transfer in phase.transfers
        ):
            (read, written), size = masks[transfer.array], transfer.array.dtype.itemsize
            for start, stop in transfer.spans:
                elements = slice(max(start, 0) // size, max(stop, 0) // size)
                if transfer.atomic or not transfer.is_write:
                    read[elements] |= ~written[elements]
                if transfer.is_write:
                    written[elements] = True
        return list(masks.values())


def _extract_numbers(value: object, depth: int) -> Iterator[np.ndarray]:
    if isinstance(value, bytes | bytearray):  # A C++ struct may be passed as its bytes.
        yield np.frombuffer(value, np.uint8).astype(np.float64)
    elif isinstance(value, Real | np.generic | np.ndarray):
        array = np.asarray(value)
        if array.dtype.kind in "biuf" or array.dtype in BY_NUMPY:
            yield array.astype(np.float64).ravel()
        elif array.dtype.kind == "V":
            yield from _extract_numbers(array.tobytes(), depth)
    elif depth and isinstance(value, Sequence | Mapping | Struct) and not isinstance(value, str):
        fields = vars(value) if isinstance(value, Struct) else value
        for item in fields.values() if isinstance(fields, Mapping) else fields:
            yield from _extract_numbers(item, depth - 1)


class CollectiveRecord(NamedTuple):
    """An all-reduce. The devices compute its result, so the host may forward it."""

    launch_count: int
    contributions: np.ndarray  # of all devices
    result: np.ndarray
