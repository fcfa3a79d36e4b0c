"""Compilation and execution of host code."""

import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NoReturn, Self

from npu_lab.ascendc.host import cmath, formats
from npu_lab.ascendc.host.crashes import OUT_OF_MEMORY, get_host_crash_template
from npu_lab.ascendc.host.files import FileSystem
from npu_lab.ascendc.host.limits import (
    LimitExceeded,
    Watchdog,
    check_allocation_count,
    check_growth,
)
from npu_lab.ascendc.language import Cpp
from npu_lab.ascendc.toolchain.build import Build, Defines, build_module
from npu_lab.ascendc.toolchain.clang import MEMORY_BYTES
from npu_lab.ascendc.toolchain.guest import Crash, Guest
from npu_lab.ascendc.toolchain.sources import Source
from npu_lab.machine.device import current_device
from npu_lab.machine.findings import Finding, FindingTemplate
from npu_lab.machine.source_location import SourceLocation
from npu_lab.machine.spec import ChipSpec

Imports = Mapping[str, Callable[..., object]]

_UNLIMITED_FUEL = 2**62  # The watchdog stops host code, and fuel does not.
_LIBRARIES = ["host/heap.cpp", "host/strings.cpp", "host/files.cpp", "host/process.cpp"]


def build_host(
    sources: Sequence[Source],
    *,
    defines: Defines | None = None,
    include_dirs: Sequence[Path] = (),
    generated: Mapping[str, Source] | None = None,
    before: str = "",
    rewrite: Callable[[str], str] = str,
    libraries: Sequence[str] = (),
) -> Build:
    """Build `sources` as host code. `generated` maps header names to generated headers."""
    return build_module(
        sources,
        defines=defines,
        include_dirs=include_dirs,
        cells=generated,
        before=before,
        rewrite=rewrite,
        libraries=[*_LIBRARIES, *libraries],
        imports=[*cmath.IMPORTS, *formats.IMPORTS, "exit", "_Exit", "npu_lab_launch"],
        for_host=True,
    )


class GuestExit(Exception):
    """The guest has called exit()."""

    def __init__(self, status: int, *, runs_handlers: bool = True) -> None:
        self.status, self.runs_handlers = status, runs_handlers


class GuestAbort(Crash):
    """The guest has aborted, as on a failed assertion. `detail` holds its message."""

    detail = ""


class Process:
    """A guest with a C library. Close it, as a `with` block does."""

    def __init__(
        self,
        host_build: Build,
        imports: Imports,
        files: FileSystem,
        timeout_seconds: float,
        timeout_template: FindingTemplate,
    ) -> None:
        """`timeout_template` gives the finding after `timeout_seconds` without progress."""
        self.files, self.language = files, Cpp(host_build.sources)
        self.language.register_sources()
        self.guest = Guest(host_build, {**self._create_imports(), **imports}, _UNLIMITED_FUEL)
        self.watchdog = Watchdog(self.guest, timeout_seconds, timeout_template)
        self.guest.on_tick = self.watchdog.check_progress

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.guest.close()
        self.files.close_files()

    @property
    def site(self) -> SourceLocation:
        """The learner's line that is running."""
        return self.language.resolve_mark(self.guest.mark)

    def copy_to_heap(self, data: bytes) -> int:
        """Copy `data` to the guest's heap, and return its address."""
        address = self.guest.call_export("npu_lab_allocate", len(data))
        self.guest.write_bytes(address, data)
        return address

    def create_finding(self, crash: Crash | LimitExceeded) -> Finding:
        if isinstance(crash, LimitExceeded):
            return crash.template.create_finding(self.site, **crash.arguments)
        if isinstance(crash, GuestAbort) and crash.detail == "std::bad_alloc":
            return OUT_OF_MEMORY.create_finding(self.site, limit=MEMORY_BYTES)
        return get_host_crash_template(crash.reason, crash.address).create_finding(
            self.site,
            address=crash.address % 2**64,
            condition=crash.detail if isinstance(crash, GuestAbort) else "",
        )

    def access_memory(self, address: int, size_bytes: int, is_write: bool) -> memoryview:
        """Return a view of `size_bytes` at `address`, for a C library call to read or write."""
        if size_bytes and 0 <= address < 2**16:
            self.guest.raise_bad_pointer(address)
        return (
            self.guest.view_memory(address, size_bytes) if size_bytes else memoryview(bytearray())
        )

    def _create_imports(self) -> Imports:
        files = self.files
        file_calls: dict[str, Callable[..., int]] = {
            "open": lambda name, flags: files.open_file(self._read_path(name), flags),
            "close": files.close_file,
            "read": self._read_file,
            "write": lambda file, address, size: files.write_file(
                file, self.access_memory(address, size, False)
            ),
            "seek": files.seek_file,
            "size": lambda name, file: files.get_size(
                self._read_path(name) if name else None, file
            ),
            "mkdir": lambda name: files.make_directory(self._read_path(name)),
            "remove": lambda name: files.remove_file(self._read_path(name)),
        }
        return {
            **cmath.IMPORTS,
            **{
                name: partial(self._call_with_guest, call) for name, call in formats.IMPORTS.items()
            },
            **{f"file.{name}": files.wrap_system_call(call) for name, call in file_calls.items()},
            "exit": _raise_exit,
            "_Exit": partial(_raise_exit, runs_handlers=False),
            "stop": lambda reason, detail: self._abort_guest(
                self.guest.read_text(reason), self.guest.read_text(detail)
            ),
            "bad_free": lambda address: self._abort_guest("bad-free", "", address),
            "check_growth": lambda size, count: check_growth(self.guest.mark.step, size, count),
            "check_allocation_count": check_allocation_count,
            "flush": lambda: self._abort_guest("device-call"),
            "now": time.time_ns,
            "chip": lambda name: _get_chip_parameter(
                current_device().chip, self.guest.read_text(name)
            ),
        }

    def _call_with_guest(self, call: Callable[..., float], *arguments: int) -> float:
        return call(self.guest, *arguments)

    def _read_path(self, address: int) -> str:
        return self.guest.read_text(address)

    def _read_file(self, file: int, destination: int, size_bytes: int) -> int:
        data = self.files.read_file(file, size_bytes % 2**64)
        self.access_memory(destination, len(data), is_write=True)[:] = data
        return len(data)

    def _abort_guest(self, reason: str, detail: str = "", address: int = 0) -> NoReturn:
        abort = GuestAbort(reason, self.guest.mark, address)
        abort.detail = detail
        raise abort


def _raise_exit(status: int, *, runs_handlers: bool = True) -> NoReturn:
    raise GuestExit(status, runs_handlers=runs_handlers)


def _get_chip_parameter(chip: ChipSpec, name: str) -> int:
    """Return the field `name` of `chip`, for platform_ascendc.h. "model" is the 3 of 910B3."""
    return int(chip.name[-1] if name == "model" else getattr(chip, name))
