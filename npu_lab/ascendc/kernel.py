"""A compiled `__global__` function, as a `Program` that the runtime can launch."""

import copy
import struct
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from npu_lab.ascendc import portability
from npu_lab.ascendc.block import Block, get_array_address
from npu_lab.ascendc.marshalling import ArgumentError, bind_arguments, pack_value
from npu_lab.ascendc.toolchain.build import Build
from npu_lab.ascendc.toolchain.instrument import Mark
from npu_lab.ascendc.toolchain.signatures import Parameter, Signature, Type
from npu_lab.ascendc.wire import MarkTable, Wire
from npu_lab.isa.core import Core
from npu_lab.machine.dtypes import BY_NUMPY
from npu_lab.machine.findings import Finding
from npu_lab.machine.source_location import SourceLocation
from npu_lab.machine.trace import Trace
from npu_lab.runtime.launch import Launchable
from npu_lab.runtime.program import BlockBody, ValuesByName, to_array
from npu_lab.text.i18n import _

OPTIONS = ("tiling_key", "kernel_type", "auto_sync")
_TILING_KEY_TYPE = Type("uint64_t", "number", 8, "uint64")
# `__mix__(cube, vector)` gives the numbers of the two kinds of core in a block.
_MIX_KERNEL_TYPES = {
    "MIX_0_1": "MIX_AIV_1_0",
    "MIX_1_0": "MIX_AIC_1_0",
    "MIX_1_1": "MIX_AIC_1_1",
    "MIX_1_2": "MIX_AIC_1_2",
}
_running_wire: ContextVar[Wire] = ContextVar("wire")


def create_kernels(build: Build) -> list["Kernel"]:
    sites = MarkTable(build)
    return [
        Kernel(build, signature, sites)
        for signature in build.binary.kernels
        if not signature.is_type_probe
    ]


class Kernel(Launchable):
    """Launch it with `kernel[cores](...)`: arrays for GM_ADDR, numbers, and dicts for structs."""

    def __init__(self, build: Build, signature: Signature, sites: MarkTable) -> None:
        self.build, self.signature, self.name = build, signature, signature.name
        self.__name__ = self.name  # Sliders display this, as they do for a Python kernel.
        self.language = self._cpp = sites.language
        self._sites = sites
        self._parameters = {parameter.name: parameter for parameter in signature.parameters}
        self._idle_wires: list[Wire] = []  # Instantiating a guest takes 1 ms, so one is reused.
        self.function = self._create_python_stub()

    def __repr__(self) -> str:
        return f"<kernel {self.name}({', '.join(self._parameters)})>"

    def __call__(self, *_args: object, **_kwargs: object) -> None:
        text = _("{name} is a kernel. Launch it on some cores: {name}[8](...)")
        raise TypeError(text.format(name=self.name))

    @property
    def code(self) -> Hashable:
        """The binary and its entry point. Equal sources and macros give equal values."""
        return self.build.binary.wasm, self.signature.entry

    def bind_arguments(
        self, args: tuple[object, ...], kwargs: ValuesByName
    ) -> tuple[ValuesByName, ValuesByName]:
        options = {
            name: kwargs[name] for name in OPTIONS if name in kwargs.keys() - self._parameters
        }
        named = {name: value for name, value in kwargs.items() if name not in options}
        try:
            arguments = self._name_arguments(args, named)
            for name, value in arguments.items():
                self._check_argument(self._parameters[name], value)
            if "tiling_key" not in options:
                options["tiling_key"] = self._get_default_key()
            pack_value(options["tiling_key"], _TILING_KEY_TYPE, "tiling_key")
        except ArgumentError as error:
            raise TypeError(f"{self.name}({', '.join(self._parameters)}): {error}") from None
        return arguments, {"kernel_type": self._get_kernel_type(), **options}

    def get_arrays(self, arguments: ValuesByName) -> dict[str, np.ndarray]:
        return {
            name: self._convert_to_array(self._parameters[name], value)
            for name, value in arguments.items()
            if self._parameters[name].type.kind == "pointer" and value is not None
        }

    def resolve_mark(self, mark: Mark) -> SourceLocation:
        self._cpp.register_sources()
        return self._cpp.resolve_mark(mark)

    def check_source(self, trace: Trace) -> list[Finding]:
        return self.check_portability()

    def check_portability(self) -> list[Finding]:
        self._cpp.register_sources()
        violations = self.build.binary.violations[self.signature.symbol]
        return [portability.create_warning(violation, self._cpp) for violation in violations]

    def get_caller_location(self, skip_only_call: bool) -> SourceLocation | None:
        wire = _running_wire.get(None)
        return self._sites.get_caller(wire.mark_word, skip_only_call) if wire else None

    @contextmanager
    def prepare_launch(self, trace: Trace) -> Iterator[BlockBody]:
        self._cpp.register_sources()
        addresses = {
            array.name: get_array_address(index) for index, array in enumerate(trace.arrays)
        }
        arguments = self._pack_arguments(trace.arguments, addresses)
        key = pack_value(trace.options.get("tiling_key", 0), _TILING_KEY_TYPE, "tiling_key")
        workspace = struct.pack("<q", addresses.get(self.signature.workspace, 0))

        def run_block(core: Core) -> None:
            launch_words = struct.pack("<2q", core.block, trace.blocks) + key + workspace
            block = Block(core, trace.arrays, self.signature.workspace)
            with self._acquire_wire() as wire:
                wire.run_block(block, self.signature.entry, arguments, launch_words)

        yield run_block

    @contextmanager
    def _acquire_wire(self) -> Iterator[Wire]:
        """Yield an idle or new Wire. A block that waits at SyncAll keeps its own."""
        wire = self._idle_wires.pop() if self._idle_wires else self._create_wire()
        token, is_kept = _running_wire.set(wire), False
        try:
            yield wire
            is_kept = not self._idle_wires
        finally:
            _running_wire.reset(token)
            if is_kept:
                self._idle_wires.append(wire)
            else:
                wire.guest.close()

    def _create_wire(self) -> Wire:
        return Wire(self.build, self._sites)

    def _name_arguments(self, args: tuple[object, ...], kwargs: ValuesByName) -> ValuesByName:
        """Map every parameter's name to its argument. Raise ArgumentError if one is missing."""
        names = list(self._parameters)
        values = bind_arguments(names, args, kwargs)
        if missing := [name for name in names if name not in values]:
            raise ArgumentError(_("`{name}` is missing").format(name=missing[0]))
        # Copy dicts: the host may mutate one after the launch, and the trace refers to it.
        return {
            name: copy.deepcopy(values[name])
            if isinstance(values[name], dict)
            else to_array(values[name])
            for name in names
        }

    def _check_argument(self, parameter: Parameter, value: object) -> None:
        if parameter.type.kind != "pointer":
            pack_value(value, parameter.type, parameter.name)
        elif value is not None:
            self._convert_to_array(parameter, value)

    def _convert_to_array(self, parameter: Parameter, value: object) -> np.ndarray:
        """Convert `value` to the GM array that the pointer `parameter` refers to."""
        name = parameter.name
        if isinstance(value, Mapping):
            value = pack_value(value, self._find_struct_type(parameter, value), name)
        if isinstance(value, bytes | bytearray):
            return np.frombuffer(bytearray(value), np.uint8)
        if not isinstance(value, np.ndarray):
            text = _("`{name}` is an address in GM, so pass a NumPy array, not {given}")
            raise ArgumentError(text.format(name=name, given=type(value).__name__))
        if value.dtype == bool or (value.dtype.names and value.flags.c_contiguous):
            return np.atleast_1d(value).view(np.uint8)
        if value.dtype not in BY_NUMPY:
            text = _("`{name}` has dtype {dtype}, which the chip does not have")
            raise ArgumentError(text.format(name=name, dtype=value.dtype))
        return value

    def _find_struct_type(self, parameter: Parameter, fields: Mapping[str, object]) -> Type:
        """Return the pointee of `parameter`, or the GET_TILING_DATA struct closest to `fields`."""
        target = parameter.type.element
        choices = [target] if target and target.kind == "struct" else self.signature.tilings
        if not choices:
            text = _(
                "`{name}` is a plain address, and the kernel has no GET_TILING_DATA to say which "
                "struct lies there. Pass the struct's bytes."
            )
            raise ArgumentError(text.format(name=parameter.name))
        return min(
            choices, key=lambda type_: len({field.name for field in type_.fields} ^ {*fields})
        )

    def _pack_arguments(self, arguments: ValuesByName, addresses: dict[str, int]) -> bytes:
        data = bytearray(self.signature.arguments_bytes)
        for name, parameter in self._parameters.items():
            is_pointer = parameter.type.kind == "pointer"
            packed = pack_value(
                addresses.get(name, 0) if is_pointer else arguments[name], parameter.type, name
            )
            data[parameter.offset : parameter.offset + len(packed)] = packed
        return bytes(data)

    def _get_default_key(self) -> int:
        """Return the only tiling key, or 0. Raise ArgumentError if there are several and no 0."""
        keys = self.signature.tiling_keys
        if len(keys) > 1 and 0 not in keys:
            text = _("choose a branch with tiling_key=, one of {keys}")
            raise ArgumentError(text.format(keys=", ".join(map(str, keys))))
        return min(keys, default=0)

    def _get_kernel_type(self) -> str:
        """Return the declared kernel type, or a default that enables the hardware barrier."""
        requested = [name.removeprefix("KERNEL_TYPE_") for name in self.signature.kernel_types]
        return max((_MIX_KERNEL_TYPES.get(name, name) for name in requested), default="MIX_AIV_1_0")

    def _create_python_stub(self) -> Callable[..., object]:
        """Return a Python function with the kernel's name, by which a trace identifies it."""

        def call_kernel(*args: object, **kwargs: object) -> None:
            self(*args, **kwargs)

        call_kernel.__name__ = call_kernel.__qualname__ = self.name
        return call_kernel
