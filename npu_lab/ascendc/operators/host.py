"""Builds an operator's op_host/, and runs its inference and tiling functions."""

import re
import struct
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, NoReturn

import numpy as np

from npu_lab.ascendc import PROJECT_LESSON
from npu_lab.ascendc.block import get_array_address
from npu_lab.ascendc.host.files import FileSystem
from npu_lab.ascendc.host.limits import OPERATOR_TIMEOUT_SECONDS, TIMEOUT, LimitExceeded
from npu_lab.ascendc.host.process import GuestExit, Imports, Process, build_host
from npu_lab.ascendc.operators import instances
from npu_lab.ascendc.operators.definition import (
    ATTRIBUTE_DTYPES,
    DTYPES,
    FORMATS,
    Declaration,
    Declarations,
)
from npu_lab.ascendc.toolchain.build import Build
from npu_lab.ascendc.toolchain.guest import Crash
from npu_lab.ascendc.toolchain.instrument import MARK_BITS
from npu_lab.ascendc.toolchain.signatures import Type
from npu_lab.ascendc.toolchain.sources import Source, read_source
from npu_lab.machine.findings import FindingTemplate, KernelError, MessageArgument
from npu_lab.machine.source_location import SourceLocation
from npu_lab.text.i18n import N_, _

MAX_RANK, MAX_TILING_BYTES = 25, 2**20  # as in exe_graph/runtime/
_SHAPE = struct.Struct(f"<Q{MAX_RANK}q")
_UNDEFINED, _GM_ADDRESS = 28, get_array_address(0)
_FAILURE = re.compile(r"\breturn[ (]+((?:ge::)?(?:GRAPH_FAILED|GRAPH_PARAM_INVALID|FAILED))[ )]*;")

HOST_FUNCTION_FAILED = FindingTemplate(
    "bad-parameter",
    N_("{function} fails for {inputs}"),
    (N_("it returns the error here"),),
    N_(
        "Nothing is launched. On a board the call returns an error code, and the log has no "
        "details."
    ),
    N_("look at the condition that led to this line."),
    lesson=PROJECT_LESSON,
)
VALUES_IN_GM = FindingTemplate(
    "crash",
    N_("the host reads the values of an input, which are in GM"),
    (),
    N_(
        "Host code receives only a tensor's shape and type. On a board this is a segmentation"
        " fault."
    ),
    N_("declare the input with .ValueDepend(REQUIRED), or pass the number as an attribute."),
    lesson=PROJECT_LESSON,
)


class HostTensor(NamedTuple):
    """A tensor as the host sees it. An output has no dtype yet while that is being inferred."""

    shape: tuple[int, ...]
    dtype: str
    format: str = "ND"
    values: bytes | None = None


class RecordedValue(NamedTuple):
    value: int
    site: SourceLocation


@dataclass(frozen=True)
class HostRequest:
    """The tensors and attributes of one operator call, as passed to the host functions."""

    operator: str
    inputs: Mapping[str, HostTensor | None]
    outputs: Sequence[HostTensor | None]
    attributes: Sequence[tuple[str, object]]  # (type, value) pairs

    def __str__(self) -> str:
        present = ((name, tensor) for name, tensor in self.inputs.items() if tensor)
        return ", ".join(f"{name}: {tensor.dtype}{list(tensor.shape)}" for name, tensor in present)


def build_host_side(directory: Path) -> Build:
    host = directory / "op_host"
    # The vendor's operator libraries keep architecture-specific sources in subdirectories.
    paths = [
        path
        for prefix in ("", "arch22/", "arch32/")
        for path in sorted(host.glob(f"{prefix}*.c[cp]*"))
    ]
    paths = [path for path in paths if path.suffix in (".cpp", ".cc")]
    if not paths:
        raise ValueError(_("{folder} has no .cpp file").format(folder=host))
    return build_host(
        [read_source(path) for path in paths],
        include_dirs=[host, directory / "op_kernel", directory],
        rewrite=_instrument_failures,
        before='#include "npu_lab/operator.h"',
        libraries=["host/operator.cpp"],
    )


def _instrument_failures(text: str) -> str:
    """Make each failing `return` in `text` record its line, before destructors change the mark."""
    for match in reversed(list(_FAILURE.finditer(Source("", text).code))):
        replacement = f'(npu_lab::Note("failure"), {match[1]})'
        text = text[: match.start(1)] + replacement + text[match.end(1) :]
    return text


class OperatorHost(Process):
    """A process for one operator call, so that no state carries over to the next call."""

    request: HostRequest

    def __init__(self, host_build: Build) -> None:
        self.declarations: dict[str, Declarations] = {}  # by operator
        self.recorded: dict[str, RecordedValue] = {}  # the latest value for each key
        self.tiling_struct: tuple[Type, SourceLocation] | None = (
            None  # the struct that TilingFunc saved
        )
        imports: Imports = {
            "declare": self._record_declaration,
            "note": self._record_value,
            "npu_lab_launch": self._record_tiling_struct,
            "template_key": self._compute_template_key,
        }
        super().__init__(host_build, imports, FileSystem(), OPERATOR_TIMEOUT_SECONDS, TIMEOUT)

    @classmethod
    @contextmanager
    def start_process(
        cls, host_build: Build, request: HostRequest | None = None
    ) -> Iterator["OperatorHost"]:
        """Yield a process with `request` loaded. A crash in the block raises KernelError."""
        with cls(host_build) as host:
            try:
                host.guest.construct_globals()
                if request:
                    host._load_request(request)
                yield host
            except LimitExceeded as exceeded:
                raise KernelError([host.create_finding(exceeded)]) from None
            except (Crash, GuestExit) as error:
                crash = error if isinstance(error, Crash) else Crash("abort", host.guest.mark)
                if crash.reason == "bad-pointer" and 0 <= crash.address - _GM_ADDRESS < _GM_ADDRESS:
                    host.raise_finding(VALUES_IN_GM, host.site)
                raise KernelError([host.create_finding(crash)]) from None

    @property
    def site(self) -> SourceLocation:
        """The running line, or its caller inside a macro-generated method of a tiling struct."""
        site, marks = super().site, self.guest.build.binary.marks
        is_generated = site.function == "SaveToBuffer" or site.function.startswith("set_")
        caller = self.guest.mark_word >> MARK_BITS
        return (
            self.language.resolve_mark(marks[caller])
            if is_generated and caller < len(marks)
            else site
        )

    @property
    def operator_declaration(self) -> Declaration:
        return self.declarations[self.request.operator]["own"][""]

    def run_function(self, function: str) -> None:
        """Run the operator's `function`, if it is registered. Raise KernelError if it fails."""
        for address in self.operator_declaration.get_numbers(function, "uint64"):
            self.recorded.pop("failure", None)
            if self.guest.call_export("npu_lab_run", address):
                site = self.recorded["failure"].site if "failure" in self.recorded else self.site
                self.raise_finding(
                    HOST_FUNCTION_FAILED, site, function=function, inputs=str(self.request)
                )

    def raise_finding(
        self, template: FindingTemplate, *sites: SourceLocation, **arguments: MessageArgument
    ) -> NoReturn:
        raise KernelError([template.create_finding(*sites, **arguments)]) from None

    def get_output_shape(self, output: int) -> tuple[int, ...]:
        data = self.guest.read_bytes(self.guest.call_export("npu_lab_shape", output), _SHAPE.size)
        rank, *lengths = _SHAPE.unpack(data)
        return tuple(lengths[:rank])

    def get_output_dtype(self, output: int) -> str:
        return DTYPES.get(self.guest.call_export("npu_lab_dtype", output), "")

    def read_tiling(self) -> bytes:
        size = self.recorded["size"].value if "size" in self.recorded else 0
        return self.guest.read_bytes(
            self.guest.call_export("npu_lab_tiling"), min(size % 2**64, MAX_TILING_BYTES)
        )

    def _load_request(self, request: HostRequest) -> None:
        self.request, call = request, self.guest.call_export
        call("npu_lab_name", self.copy_to_heap(request.operator.encode() + b"\0"))
        for is_output, tensors in enumerate((request.inputs.values(), request.outputs)):
            for tensor in tensors:
                call(
                    "npu_lab_tensor",
                    is_output,
                    *(self._marshal_tensor(tensor) if tensor else [0] * 4),
                )
        for type_, value in request.attributes:
            call("npu_lab_attribute", self.copy_to_heap(_pack_attribute(type_, value) + bytes(8)))

    def _marshal_tensor(self, tensor: HostTensor) -> list[int]:
        lengths = [*tensor.shape, *[0] * (MAX_RANK - len(tensor.shape))]
        return [
            self.copy_to_heap(_SHAPE.pack(len(tensor.shape), *lengths)),
            next((number for number, name in DTYPES.items() if name == tensor.dtype), _UNDEFINED),
            next(number for number, name in FORMATS.items() if name == tensor.format),
            _GM_ADDRESS if tensor.values is None else self.copy_to_heap(tensor.values),
        ]

    def _record_declaration(self, *words: int) -> None:
        operator, part, name, key = map(self.guest.read_text, words[:4])
        declarations = self.declarations.setdefault(operator, {}).setdefault(part, {})
        declaration = declarations.setdefault(name, Declaration(self.site))
        declaration.values[key] = self.guest.read_bytes(*words[4:])
        declaration.sites[key] = self.site

    def _record_value(self, key_address: int, value: int) -> None:
        key = self.guest.read_text(key_address)
        if key != "failure" or key not in self.recorded:  # The first failure caused the others.
            self.recorded[key] = RecordedValue(value, self.site)

    def _record_tiling_struct(self, entry_address: int, _arguments: int) -> None:
        entry = self.guest.read_text(entry_address)
        probe = next(
            signature for signature in self.guest.build.binary.kernels if signature.entry == entry
        )
        if type_ := probe.parameters[0].type.element:
            self.tiling_struct = type_, self.site

    def _compute_template_key(self, address: int, count: int) -> int:
        arguments = struct.unpack(f"<{count}q", self.guest.read_bytes(address, 8 * count))
        declarations = self.declarations[self.request.operator]
        return instances.encode_tiling_key(
            instances.parse_template_parameters(declarations), arguments, self.site
        )


def _pack_attribute(type_: str, value: object) -> bytes:
    """Pack `value` in the layout that exe_graph/runtime/runtime_attrs.h reads."""
    if isinstance(value, str):
        return value.encode()
    if type_ == "list_list_int":
        assert isinstance(value, list)
        lists = [_pack_attribute("list_int", item) for item in value]
        starts = np.cumsum([8 + 8 * len(lists), *map(len, lists)])[:-1]
        return _pack_attribute("list_int", starts) + b"".join(lists)
    with np.errstate(over="ignore"):
        array = np.array(value, ATTRIBUTE_DTYPES[type_.removeprefix("list_")])
    return struct.pack("<Q", array.size) * type_.startswith("list") + array.tobytes()
