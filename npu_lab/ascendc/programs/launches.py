"""Kernel launches from a host program, whose pointers may have offsets and may alias."""

import struct
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property

import numpy as np

from npu_lab.ascendc import PROJECT_LESSON
from npu_lab.ascendc.block import UntypedArray, get_array_address
from npu_lab.ascendc.host import formats
from npu_lab.ascendc.kernel import Kernel
from npu_lab.ascendc.marshalling import pack_value
from npu_lab.ascendc.operators.unwritten_output import remove_unwritten_warnings
from npu_lab.ascendc.programs.memory import AclError, Allocation
from npu_lab.ascendc.programs.runtime import Runtime
from npu_lab.ascendc.programs.streams import MemoryAccess
from npu_lab.ascendc.toolchain.clang import MEMORY_BYTES
from npu_lab.ascendc.toolchain.guest import list_imports
from npu_lab.ascendc.toolchain.signatures import Type
from npu_lab.ascendc.wire import MarkTable, Wire
from npu_lab.machine.constants import MAX_BLOCKS
from npu_lab.machine.findings import FindingTemplate
from npu_lab.machine.memory import merge_spans
from npu_lab.machine.trace import Trace
from npu_lab.runtime.program import ValuesByName
from npu_lab.text.i18n import N_

_NOT_LAUNCHED = N_("On a board the launch fails, and the outputs keep what they held.")
BAD_BLOCK_COUNT = FindingTemplate(
    "bad-parameter",
    N_("a kernel is launched on {blocks:,} blocks"),
    (),
    _NOT_LAUNCHED,
    N_("launch between 1 and {limit:,} blocks."),
    lesson=PROJECT_LESSON,
)
HOST_POINTER = FindingTemplate(
    "crash",
    N_("`{name}` is given a pointer to the host's memory"),
    (),
    N_("A core can reach only GM. A board stops it with an error code at the first access."),
    N_("allocate memory with aclrtMalloc, fill it with aclrtMemcpy, and pass that pointer."),
    lesson=PROJECT_LESSON,
)
NO_GRID = FindingTemplate(
    "bad-parameter",
    N_("the kernel `{name}` is called like a function"),
    (),
    N_("The vendor's compiler refuses this. A kernel runs on the cores, and must be launched."),
    N_("write {name}<<<blocks, nullptr, stream>>>(...)."),
    lesson=PROJECT_LESSON,
)
NO_SUCH_KERNEL = FindingTemplate(
    "bad-parameter",
    N_("no kernel `{name}` takes these arguments"),
    (),
    N_("The vendor's build writes a launcher for each kernel, and would refuse this call."),
    N_("pass the blocks, the stream, and then the kernel's arguments. The kernels are: {kernels}."),
    lesson=PROJECT_LESSON,
)
HOST_CALL = FindingTemplate(
    "crash",
    N_("a kernel calls a function that only the host has"),
    (),
    N_("The device compiler refuses this: a core has no C library, no files and no ACL."),
    N_("call it in main(). For exp or log, use Exp or Ln on a tensor."),
    lesson=PROJECT_LESSON,
)


class _Arguments(dict[str, object]):
    """The buffers of a launch, each under the name of the first parameter that points into it."""

    packed: bytes  # all the arguments, as the kernel's entry reads them


class _ProgramKernel(Kernel):
    """A kernel whose arguments come from C++."""

    def bind_arguments(
        self, args: tuple[object, ...], kwargs: ValuesByName
    ) -> tuple[ValuesByName, ValuesByName]:
        return kwargs, {"kernel_type": self._get_kernel_type()}

    def get_arrays(self, arguments: ValuesByName) -> dict[str, np.ndarray]:
        return {name: array for name, array in arguments.items() if isinstance(array, np.ndarray)}

    def _pack_arguments(self, arguments: ValuesByName, addresses: dict[str, int]) -> bytes:
        assert isinstance(arguments, _Arguments)
        return arguments.packed

    def _create_wire(self) -> Wire:
        def report_host_call(*_arguments: object) -> None:
            wire.flush_calls()
            wire.block.core.raise_finding(HOST_CALL, self._sites.get_site(wire.guest.mark_word))

        imports: dict[str, Callable[..., object]] = dict.fromkeys(
            list_imports(self.build), report_host_call
        )
        imports["vsnprintf"] = lambda *arguments: formats.vsnprintf(wire.guest, *arguments)
        wire = Wire(self.build, self._sites, imports)
        return wire


class Launcher:
    """The calls of npu_lab/launch.h. An invalid launch raises AclError."""

    runtime: Runtime

    def __init__(self) -> None:
        self._grids: list[tuple[int, int]] = []  # blocks and stream, until the kernel is called

    @property
    def imports(self) -> dict[str, Callable[..., object]]:
        return {
            "configure": lambda blocks, stream: self._grids.append((blocks % 2**32, stream)),
            "npu_lab_launch": self._launch_by_entry,
            "launch_by_name": self._launch_by_name,
        }

    @cached_property
    def _kernels(self) -> dict[str, _ProgramKernel]:
        program_build = self.runtime.guest.build
        sites = MarkTable(program_build)
        return {
            signature.entry: _ProgramKernel(program_build, signature, sites)
            for signature in program_build.binary.kernels
        }

    def _launch_by_entry(self, entry: int, arguments: int) -> None:
        guest = self.runtime.guest
        kernel = self._kernels[guest.read_text(entry)]
        if kernel.signature.is_type_probe:
            return  # SaveToBuffer only reports its struct type, and launches nothing.
        self._launch_kernel(
            kernel, bytearray(guest.read_bytes(arguments, kernel.signature.arguments_bytes))
        )

    def _launch_by_name(self, name_address: int, values_address: int, count: int) -> None:
        guest = self.runtime.guest
        name, values = (
            guest.read_text(name_address),
            read_values(self.runtime, values_address, count),
        )
        for kernel in self._kernels.values():
            parameters = kernel.signature.parameters
            if kernel.name == name and len(parameters) == count:
                data = bytearray(kernel.signature.arguments_bytes)
                for parameter, value in zip(parameters, values):
                    packed = self._convert_argument(value, parameter.type)
                    data[parameter.offset : parameter.offset + len(packed)] = packed
                return self._launch_kernel(kernel, data)
        launchable = [
            kernel for kernel in self._kernels.values() if not kernel.signature.is_type_probe
        ]
        kernel_names = ", ".join(map(repr, launchable)) or "-"
        raise AclError(NO_SUCH_KERNEL, name=name, kernels=kernel_names)

    def _convert_argument(self, value: float, type_: Type) -> bytes:
        """Convert `value` to `type_` as C++ does. A struct is passed by its host address."""
        if type_.kind == "struct":
            return bytes(self.runtime.access_memory(int(value), type_.size_bytes, is_write=False))
        if "float" in type_.dtype:
            return pack_value(value, type_, "")
        integer = bool(value) if type_.dtype == "bool" else int(value)
        return (integer % 256**type_.size_bytes).to_bytes(type_.size_bytes, "little")

    def _launch_kernel(self, kernel: _ProgramKernel, data: bytearray) -> None:
        if not self._grids:
            raise AclError(NO_GRID, name=kernel.name)
        (blocks, stream), runtime = self._grids.pop(), self.runtime
        if not 1 <= blocks <= MAX_BLOCKS:
            raise AclError(BAD_BLOCK_COUNT, blocks=blocks, limit=MAX_BLOCKS)
        runtime.get_stream_clock(stream)
        buffers = self._relocate_pointers(kernel, data)
        arguments = _Arguments(
            {n: np.asarray(b.data).view(UntypedArray) for b, n in buffers.items()}
        )
        arguments.packed = bytes(data)
        kernel.run_launch(blocks, (), arguments, replace(runtime.site, call=kernel.name))
        runtime.count_launch()
        trace = runtime.run.launches[-1]
        for buffer, name in buffers.items():
            buffer.deferred_warnings += [
                (trace, finding) for finding in remove_unwritten_warnings(trace, name)
            ]
        addresses = {name: buffer.address for buffer, name in buffers.items()}
        runtime.enqueue_task(stream, list(get_accesses(trace, addresses)))

    def _relocate_pointers(self, kernel: _ProgramKernel, data: bytearray) -> dict[Allocation, str]:
        """Relocate the GM pointers in `data`, and return each allocation's parameter name."""
        buffers: dict[Allocation, str] = {}
        for parameter in kernel.signature.parameters:
            for name, pointer_offset in _find_pointers(
                parameter.name, parameter.type, parameter.offset
            ):
                [address] = struct.unpack_from("<q", data, pointer_offset)
                if buffer := self.runtime.memory.find_gm_allocation(address):
                    buffer.check_range(buffer.address, 0)
                    buffers.setdefault(buffer, name)
                    base = get_array_address(list(buffers).index(buffer))
                    struct.pack_into("<q", data, pointer_offset, base + address - buffer.address)
                elif 0 < address < MEMORY_BYTES and name == parameter.name:
                    raise AclError(HOST_POINTER, name=name)
        return buffers


def read_values(runtime: Runtime, address: int, count: int) -> list[float]:
    """Read `count` npu_lab::Value items at `address`. A struct is given by its address."""
    return [
        struct.unpack("<d" if kind == ord("f") else "<q", word)[0]
        for kind, word in struct.iter_unpack("<q8s", runtime.guest.read_bytes(address, 16 * count))
    ]


def get_accesses(trace: Trace, addresses: Mapping[str, int]) -> Iterator[MemoryAccess]:
    """Yield the GM accesses of `trace`. `addresses` maps each array's name to its base address."""
    spans_by_access: dict[tuple[str, bool, bool], list[tuple[int, int]]] = {}
    for transfer in (transfer for core in trace.cores for transfer in core.transfers):
        key = transfer.array.name, transfer.is_write, transfer.atomic
        spans_by_access.setdefault(key, []).extend(transfer.spans)
    for (name, is_write, is_atomic), spans in spans_by_access.items():
        if base := addresses.get(name):
            absolute_spans = tuple(
                (base + start, base + stop) for start, stop in merge_spans(spans)
            )
            if absolute_spans:
                yield MemoryAccess(name, absolute_spans, is_write, trace.site, is_atomic)


def _find_pointers(name: str, type_: Type, offset: int) -> Iterator[tuple[str, int]]:
    """Yield the name and offset of each pointer in `type_`. A uint64_t may hold an address too."""
    if type_.kind == "pointer" or type_.dtype == "uint64":
        yield name if type_.kind == "pointer" else f"*{name}", offset
    elif type_.kind == "array" and type_.element and (size := type_.element.size_bytes):
        for index in range(type_.size_bytes // size):
            yield from _find_pointers(f"{name}[{index}]", type_.element, offset + index * size)
    for field in type_.fields:
        yield from _find_pointers(
            f"{name}.{field.name}", field.type, offset + field.offset_bits // 8
        )
