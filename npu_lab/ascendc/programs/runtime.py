"""The aclrt* calls of acl/acl_rt.h. A call that would fail on a board produces a finding."""

import itertools
import struct
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from npu_lab.ascendc import PROJECT_LESSON
from npu_lab.ascendc.host import limits
from npu_lab.ascendc.host.files import FileSystem
from npu_lab.ascendc.host.process import Imports, Process
from npu_lab.ascendc.programs.memory import DEVICE_POINTER_ON_HOST, AclError, Memory
from npu_lab.ascendc.programs.streams import Clock, MemoryAccess, Streams, merge_clock
from npu_lab.ascendc.toolchain.build import Build
from npu_lab.ascendc.toolchain.clang import MEMORY_BYTES
from npu_lab.ascendc.toolchain.guest import Crash
from npu_lab.machine.findings import Finding, FindingTemplate, MessageArgument
from npu_lab.runtime.run import Run
from npu_lab.text.i18n import N_

INVALID_PARAM = 100000
_KINDS = ["HOST_TO_HOST", "HOST_TO_DEVICE", "DEVICE_TO_HOST", "DEVICE_TO_DEVICE"]
_FAILS = N_("On a board the call does nothing, and returns an error code.")


def _create_error_template(title: str, advice: str) -> FindingTemplate:
    return FindingTemplate("bad-parameter", title, (), _FAILS, advice, lesson=PROJECT_LESSON)


BAD_SIZE = _create_error_template(
    N_("{call} is asked for {size:,} bytes"),
    N_("ask for at least 1 byte. The emulator has {free:,} left."),
)
DESTINATION_TOO_SMALL = _create_error_template(
    N_("{call} is to write {count:,} bytes, but its destination size is {capacity:,}"),
    N_("pass the size of the destination, in bytes, as the second argument."),
)
INVALID_FREE = _create_error_template(
    N_("{call} is given a pointer that is not from {source}, or has been freed"),
    N_("pair aclrtMalloc with aclrtFree, and aclrtMallocHost with aclrtFreeHost."),
)
NO_SUCH_HANDLE = _create_error_template(
    N_("{call} is given a stream or an event that does not exist"),
    N_("create it first, and destroy it after its last use."),
)
NO_SUCH_DEVICE = _create_error_template(N_("there is no device {number}"), N_("use device 0."))
DEVICE_NOT_SET = replace(
    _create_error_template(
        N_("{call} comes before any device is chosen"), N_("call aclrtSetDevice(0) first.")
    ),
    is_warning=True,
)
WRONG_DIRECTION = FindingTemplate(
    "bad-parameter",
    N_("{call} is given the direction {declared}, but its pointers imply {actual}"),
    (),
    N_("Some releases infer the direction, as the emulator does. Others fail, or copy wrong data."),
    N_("the destination comes first, and then the source. Check both, and the direction."),
    lesson=PROJECT_LESSON,
    is_warning=True,
)


class Runtime(Process):
    """A host process with the ACL runtime's state: memory, streams and events."""

    def __init__(
        self,
        program_build: Build,
        files: FileSystem,
        run: Run,
        imports: Imports,
        timeout_seconds: float,
    ) -> None:
        self.run, self.memory, self.streams = run, Memory(), Streams()
        self.findings: list[Finding] = []  # the host's; those of the kernels are in `run`
        self._events: dict[int, tuple[Clock, int]] = {}  # with the number of launches before each
        self._handles = itertools.count(1)
        self._has_device = False
        imports = {**self._create_acl_imports(), **imports}
        super().__init__(program_build, imports, files, timeout_seconds, limits.PROGRAM_TIMEOUT)

    def wrap_acl_call(
        self, call: Callable[..., object], error_code: int = INVALID_PARAM
    ) -> Callable[..., int]:
        """Wrap `call` to return 0, or to record a finding and return `error_code` on AclError."""

        def run_acl_call(*arguments: int) -> int:
            try:
                call(*arguments)
                return 0
            except AclError as error:
                self.findings.append(self.create_acl_finding(error))
                return error_code

        return run_acl_call

    def create_acl_finding(self, error: AclError) -> Finding:
        site = self.site
        arguments: dict[str, MessageArgument] = {"call": site.call, **error.arguments}
        return error.template.create_finding(site, *error.sites, **arguments)

    def create_finding(self, crash: Crash | limits.LimitExceeded) -> Finding:
        if (
            isinstance(crash, Crash)
            and crash.reason == "bad-pointer"
            and (buffer := self.memory.find_gm_allocation(crash.address))
        ):
            return DEVICE_POINTER_ON_HOST.create_finding(self.site, buffer.site, name=buffer.name)
        return super().create_finding(crash)

    def access_memory(self, address: int, size_bytes: int, is_write: bool) -> memoryview:
        view = super().access_memory(address, size_bytes, is_write)
        if self.streams.pending:
            self._check_host_access(
                MemoryAccess("", ((address, address + size_bytes),), is_write, self.site)
            )
        return view

    def write_result(self, result_address: int, word: int) -> None:
        """Store the 64-bit `word` in the output parameter at `result_address`."""
        self.access_memory(result_address, 8, is_write=True)[:] = struct.pack("<q", word)

    def get_stream_clock(self, handle: int) -> Clock:
        if handle not in self.streams.clocks:
            raise AclError(NO_SUCH_HANDLE)
        return self.streams.clocks[handle]

    def enqueue_task(self, stream: int, accesses: list[MemoryAccess]) -> None:
        self.findings += self.streams.enqueue_task(stream, accesses)
        self._record_accesses(accesses)
        self._update_watched_range()

    def count_launch(self) -> None:
        """Count the latest launch towards the limits, and exclude its time from the timeout."""
        limits.check_limit(len(self.run.launches), limits.MAX_LAUNCHES, limits.TOO_MANY_LAUNCHES)
        self.files.quota.count_text("".join(self.run.launches[-1].printed).encode(errors="replace"))
        self.watchdog.restart_timeout()

    def _create_acl_imports(self) -> Imports:
        calls: dict[str, Callable[..., object]] = {
            "SetDevice": self._set_device,
            "SynchronizeDevice": lambda: self._wait_for_clocks(*self.streams.clocks.values()),
            "Malloc": self._allocate_device,
            "MallocAlign32": self._allocate_device,
            "MallocHost": self._allocate_host,
            "Free": self._free_device,
            "FreeHost": self._free_host,
            "Memset": self._fill_memory,
            "MemsetAsync": self._fill_memory,
            "Memcpy": self._copy_memory,
            "MemcpyAsync": self._copy_memory,
            "CreateStream": self._create_stream,
            "SynchronizeStream": lambda stream: self._wait_for_clocks(
                self.get_stream_clock(stream)
            ),
            "DestroyStream": self._destroy_stream,
            "CreateEvent": self._create_event,
            "RecordEvent": self._record_event,
            "SynchronizeEvent": lambda event: self._wait_for_clocks(self._get_event(event)[0]),
            "StreamWaitEvent": lambda handle, event: merge_clock(
                self.get_stream_clock(handle), self._get_event(event)[0]
            ),
            "EventElapsedTime": self._write_elapsed_time,
        }
        return {
            **{f"aclrt{name}": self.wrap_acl_call(call) for name, call in calls.items()},
            "read": partial(self._dereference_pointer, is_write=False),
            "write": partial(self._dereference_pointer, is_write=True),
        }

    def _dereference_pointer(
        self, address: int, size_bytes: int, staging_address: int, is_write: bool
    ) -> None:
        """Handle a load or store whose `address` is invalid or in the watched range."""
        target = self.access_memory(address, size_bytes, is_write)
        staging = self.guest.view_memory(staging_address, size_bytes)
        (target if is_write else staging)[:] = staging if is_write else target

    def _check_host_access(self, access: MemoryAccess) -> None:
        reported = {(*finding.sites,) for finding in self.findings} if self.streams.pending else ()
        self.findings += [
            finding
            for finding in self.streams.check_host_access(access)
            if (*finding.sites,) not in reported
        ]

    def _record_accesses(self, accesses: list[MemoryAccess]) -> None:
        for access in sorted(accesses, key=lambda access: not access.is_write):
            if buffer := self.memory.find_gm_allocation(access.spans[0][0]):
                buffer.record_access(access.spans, access.is_write)

    def _update_watched_range(self) -> None:
        """Make the guest report accesses to the host memory that pending tasks use."""
        spans = [
            access.spans[0]
            for _, access in self.streams.pending
            if access.spans[0][0] < MEMORY_BYTES
        ]
        starts, stops = zip(*spans or [(0, 0)])
        self.guest.write_bytes(
            self.guest.call_export("npu_lab_watched"), struct.pack("<2q", min(starts), max(stops))
        )

    def _wait_for_clocks(self, *clocks: Clock) -> None:
        for clock in clocks:
            self.streams.wait_for_clock(clock)
        self._update_watched_range()

    def _set_device(self, device_id: int) -> None:
        self._has_device = True
        if device_id != 0:
            raise AclError(NO_SUCH_DEVICE, number=device_id)

    def _require_device(self) -> None:
        if not self._has_device:
            self._has_device = True
            self.findings.append(self.create_acl_finding(AclError(DEVICE_NOT_SET)))

    def _allocate_device(self, result_address: int, size_bytes: int, _policy: int) -> None:
        self._require_device()
        if not 0 < size_bytes <= self.memory.free_bytes:
            raise AclError(BAD_SIZE, size=size_bytes % 2**64, free=self.memory.free_bytes)
        self.write_result(result_address, self.memory.allocate_gm(size_bytes, self.site).address)

    def _allocate_host(self, result_address: int, size_bytes: int) -> None:
        address = self.guest.call_export("npu_lab_allocate", size_bytes) if size_bytes else 0
        if not address:
            raise AclError(BAD_SIZE, size=size_bytes % 2**64, free=self.memory.free_bytes)
        self.memory.add_pinned_allocation(address, size_bytes, self.site)
        self.write_result(result_address, address)

    def _free_device(self, address: int) -> None:
        buffer = self.memory.find_gm_allocation(address)
        if address == 0:
            return
        if buffer is None or buffer.address != address:
            raise AclError(INVALID_FREE, source="aclrtMalloc")
        self._check_host_access(self._create_access(address, buffer.size_bytes, is_write=True))
        buffer.free_site, buffer.data = self.site, None

    def _free_host(self, address: int) -> None:
        if address == 0:
            return
        if address not in self.memory.pinned_allocations:
            raise AclError(INVALID_FREE, source="aclrtMallocHost")
        self._check_host_access(
            self._create_access(
                address, self.memory.pinned_allocations[address].size_bytes, is_write=True
            )
        )
        del self.memory.pinned_allocations[address]
        self.guest.call_export("npu_lab_release", address)

    def _create_access(self, address: int, size_bytes: int, is_write: bool) -> MemoryAccess:
        buffer, site = self.memory.find_allocation(address), self.site
        if buffer:
            buffer.check_range(address, size_bytes)
        name = buffer.name if buffer else site.get_argument_name(0 if is_write else 2, "memory")
        spans = ((address, address + size_bytes),)
        return MemoryAccess(name, spans, is_write, site, may_be_synchronous=buffer is None)

    def _get_view(self, address: int, size_bytes: int) -> memoryview:
        buffer = self.memory.find_gm_allocation(address)
        if buffer is None or buffer.data is None:
            return super().access_memory(address, size_bytes, is_write=False)
        return buffer.data[address - buffer.address :][:size_bytes].data

    def _submit_accesses(self, accesses: list[MemoryAccess], stream: int | None) -> None:
        """Enqueue `accesses` on `stream`, or check them synchronously if it is None."""
        if stream is None:
            for access in accesses:
                self._check_host_access(access)
            self._record_accesses(accesses)
        else:
            self.get_stream_clock(stream)
            # Pageable memory is read before the call returns.
            self.enqueue_task(
                stream,
                [access for access in accesses if access.is_write or not access.may_be_synchronous],
            )

    def _fill_memory(
        self,
        destination: int,
        capacity_bytes: int,
        byte: int,
        size_bytes: int,
        stream: int | None = None,
    ) -> None:
        if not 0 <= size_bytes <= capacity_bytes % 2**64:
            raise AclError(
                DESTINATION_TOO_SMALL, count=size_bytes % 2**64, capacity=capacity_bytes % 2**64
            )
        self._submit_accesses([self._create_access(destination, size_bytes, is_write=True)], stream)
        self._get_view(destination, size_bytes)[:] = bytes([byte % 256]) * size_bytes

    def _copy_memory(
        self,
        destination: int,
        capacity_bytes: int,
        source: int,
        size_bytes: int,
        kind: int,
        stream: int | None = None,
    ) -> None:
        if not 0 <= size_bytes <= capacity_bytes % 2**64:
            raise AclError(
                DESTINATION_TOO_SMALL, count=size_bytes % 2**64, capacity=capacity_bytes % 2**64
            )
        actual_kind = 2 * bool(self.memory.find_gm_allocation(source)) + bool(
            self.memory.find_gm_allocation(destination)
        )
        if size_bytes and kind != actual_kind and kind in range(len(_KINDS)):
            mismatch = AclError(WRONG_DIRECTION, declared=_KINDS[kind], actual=_KINDS[actual_kind])
            self.findings.append(self.create_acl_finding(mismatch))
        self._submit_accesses(
            [
                self._create_access(source, size_bytes, False),
                self._create_access(destination, size_bytes, True),
            ],
            stream,
        )
        self._get_view(destination, size_bytes)[:] = self._get_view(source, size_bytes)

    def _create_stream(self, result_address: int) -> None:
        self._require_device()
        self.streams.clocks[handle := next(self._handles)] = {}
        self.write_result(result_address, handle)

    def _destroy_stream(self, stream: int) -> None:
        self._wait_for_clocks(
            self.get_stream_clock(stream)
        )  # A board finishes the stream's work first.
        if stream:
            del self.streams.clocks[stream]

    def _create_event(self, result_address: int) -> None:
        self._events[handle := next(self._handles)] = {}, 0
        self.write_result(result_address, handle)

    def _get_event(self, handle: int) -> tuple[Clock, int]:
        if handle not in self._events:
            raise AclError(NO_SUCH_HANDLE)
        return self._events[handle]

    def _record_event(self, event: int, stream: int) -> None:
        self._get_event(event)
        self._events[event] = dict(self.get_stream_clock(stream)), len(self.run.launches)

    def _write_elapsed_time(self, result_address: int, start: int, end: int) -> None:
        launches = self.run.launches[self._get_event(start)[1] : self._get_event(end)[1]]
        time_us = replace(self.run, launches=launches).time_us
        self.access_memory(result_address, 4, is_write=True)[:] = struct.pack("<f", time_us / 1000)
