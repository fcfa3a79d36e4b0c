"""Runs a WebAssembly module, the guest, which has its own memory and can call only its imports.

A bad pointer or an infinite loop therefore terminates only the guest.
"""

import signal
import threading
import time
from collections.abc import Callable, Mapping
from functools import cache, lru_cache
from types import FrameType
from typing import Any, NoReturn, Self

import wasmtime

from npu_lab.ascendc.toolchain.build import Build
from npu_lab.ascendc.toolchain.clang import MEMORY_BYTES
from npu_lab.ascendc.toolchain.instrument import MARK_MASK, Mark
from npu_lab.ascendc.toolchain.wasmtime_ffi import HostCallbacks

FUEL = 2_000_000_000  # WebAssembly instructions without a call to Python: a second or two
PAGE_BYTES = 2**16
_REASONS = {
    wasmtime.TrapCode.INTEGER_DIVISION_BY_ZERO: "division-by-zero",
    wasmtime.TrapCode.INTEGER_OVERFLOW: "division-overflow",
    wasmtime.TrapCode.STACK_OVERFLOW: "stack-overflow",
    # Pointers are checked before each dereference, so only the stack can be out of bounds.
    wasmtime.TrapCode.MEMORY_OUT_OF_BOUNDS: "stack-overflow",
    wasmtime.TrapCode.OUT_OF_FUEL: "endless-loop",
    wasmtime.TrapCode.TABLE_OUT_OF_BOUNDS: "bad-call",
    wasmtime.TrapCode.INDIRECT_CALL_TO_NULL: "bad-call",
    wasmtime.TrapCode.BAD_SIGNATURE: "bad-call",
}


class Crash(Exception):
    """The guest has trapped.

    `reason` is a value of `_REASONS`, "bad-pointer", "array-bounds", "missing-return" or "trap".
    """

    def __init__(self, reason: str, mark: Mark, address: int = 0) -> None:
        super().__init__(reason, mark, address)
        self.reason, self.mark, self.address = reason, mark, address


class Guest:
    """One instance of a module. Close it after any exception, as a `with` block does.

    `imports` maps function names to callables that take and return numbers. Among them,
    `read(address, size, destination)` and `write(address, size, source)` handle each access outside
    the guest's memory. Without them, such an access is a bad pointer.
    """

    def __init__(
        self, build: Build, imports: Mapping[str, Callable[..., Any]], fuel: int = FUEL
    ) -> None:
        self.build, self.fuel = build, fuel
        self.on_tick: Callable[[], None] = lambda: None  # It stops the guest by raising.
        self._imports = {"read": self.raise_bad_pointer, "write": self.raise_bad_pointer, **imports}
        with _DeferredInterrupt():
            self._instantiate_module()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def close(self) -> None:
        with _DeferredInterrupt():
            self._bytes = memoryview(b"")  # Closing the store frees the viewed memory.
            self._store.close()
            self._callbacks.clear()

    def _instantiate_module(self) -> None:
        module, imports = _compile_module(self.build.binary.wasm)
        self._store = store = wasmtime.Store(_get_engine())
        store.set_fuel(self.fuel)
        self._callbacks = callbacks = HostCallbacks(store)
        callbacks.set_epoch_callback(self._handle_tick)
        functions = [
            callbacks.create_function(self._wrap_import(self._imports[name]), *types)
            for name, *types in imports
        ]
        self._exports: Any = wasmtime.Instance(store, module, functions).exports(store)
        self._memory: Any = self._exports["memory"]
        self._mark_address = self.get_variable_address("npu_lab_mark")
        data = slice(self.build.binary.stack_bytes, self.get_variable_address("__heap_base"))
        self._initial_data = self._refresh_view()[data].tobytes()

    def call_export(self, export: str, *arguments: float) -> Any:
        """Run an exported function. Raises Crash, or whatever an import raised."""
        with _DeferredInterrupt():
            self._store.set_fuel(self.fuel)
            try:
                return self._exports[export](self._store, *arguments)
            except (wasmtime.Trap, wasmtime.WasmtimeError) as trap:
                code = trap.trap_code if isinstance(trap, wasmtime.Trap) else None
                trap.close()
        error, self._callbacks.error = self._callbacks.error, None
        if error:
            raise error
        mark = self.mark
        default_reason = mark.step if mark.step in ("array-bounds", "missing-return") else "trap"
        raise Crash(_REASONS.get(code, default_reason) if code else default_reason, mark)

    def construct_globals(self) -> None:
        if self.build.binary.has_constructors:
            self.call_export("__wasm_call_ctors")

    def reset_globals(self) -> None:
        """Restore the initial global variables, which is far cheaper than a new guest."""
        self.write_bytes(self.build.binary.stack_bytes, self._initial_data)

    def grow_memory(self, size_bytes: int) -> None:
        if (
            size_bytes > len(self._bytes)
            and (missing_bytes := size_bytes - len(self._refresh_view())) > 0
        ):
            self._memory.grow(self._store, -(-missing_bytes // PAGE_BYTES))

    def get_variable_address(self, variable: str) -> int:
        return self._exports[variable].value(self._store)

    @property
    def mark_word(self) -> int:
        return int.from_bytes(self.read_bytes(self._mark_address, 8), "little")

    @property
    def mark(self) -> Mark:
        """The learner's step that is running, or that ran last."""
        marks, index = self.build.binary.marks, self.mark_word & MARK_MASK
        return marks[index if index < len(marks) else 0]

    def view_memory(self, address: int, size_bytes: int) -> memoryview:
        """Return a view of `size_bytes` at `address`. It is invalid once the guest is closed."""
        if address + size_bytes > len(self._bytes):
            self._refresh_view()  # The memory may have grown.
        if address < 0 or size_bytes < 0 or address + size_bytes > len(self._bytes):
            self.raise_bad_pointer(address)
        return self._bytes[address : address + size_bytes]

    def read_bytes(self, address: int, size_bytes: int) -> bytes:
        return self.view_memory(address, size_bytes).tobytes()

    def write_bytes(self, address: int, data: bytes) -> None:
        self.view_memory(address, len(data))[:] = data

    def read_text(self, address: int) -> str:
        """Read the null-terminated UTF-8 string at `address`."""
        self.view_memory(address, 1)
        data = self._refresh_view()[address : address + 2**16].tobytes()
        return data.partition(b"\0")[0].decode(errors="replace")

    def raise_bad_pointer(self, address: int, *_access: int) -> NoReturn:
        # The stack grows down towards address 0, so an overflow gives a large negative address.
        reason = "stack-overflow" if -(2**32) < address < -(2**16) else "bad-pointer"
        raise Crash(reason, self.mark, address)

    def _refresh_view(self) -> memoryview:
        self._bytes = memoryview(self._memory.get_buffer_ptr(self._store)).cast("B")
        return self._bytes

    def _wrap_import(self, function: Callable[..., object]) -> Callable[..., object]:
        """Make each call of `function` check for Ctrl-C, and count as progress."""
        call_count = 0

        def call_import(*arguments: float) -> object:
            nonlocal call_count
            if _DeferredInterrupt.pending:
                raise KeyboardInterrupt
            result = function(*arguments)
            call_count += 1
            if call_count % 64 == 1:
                self._store.set_fuel(self.fuel)
            return result

        return call_import

    def _handle_tick(self) -> None:
        """This runs ten times a second, so Ctrl-C stops even a loop that calls no import."""
        if _DeferredInterrupt.pending:
            raise KeyboardInterrupt
        self.on_tick()


class _DeferredInterrupt:
    """Defers Ctrl-C while a guest runs: the handler sets `pending`, which is polled at safe points.

    A KeyboardInterrupt raised inside a wasmtime callback or finaliser would be lost.
    """

    pending = False

    def __enter__(self) -> None:
        self.is_installed = (
            threading.current_thread() is threading.main_thread()
            and signal.getsignal(signal.SIGINT) is signal.default_int_handler
        )
        if self.is_installed:
            signal.signal(signal.SIGINT, self._handle_signal)

    @staticmethod
    def _handle_signal(_signal: int, _frame: FrameType | None) -> None:
        _DeferredInterrupt.pending = True

    def __exit__(self, *_exception: object) -> None:
        if self.is_installed:
            signal.signal(signal.SIGINT, signal.default_int_handler)
            pending, _DeferredInterrupt.pending = _DeferredInterrupt.pending, False
            if pending:
                raise KeyboardInterrupt from None


def list_imports(build: Build) -> list[str]:
    """Return the names of the functions that `build` imports."""
    return [name for name, *_type in _compile_module(build.binary.wasm)[1]]


@cache
def _get_engine() -> wasmtime.Engine:
    config = wasmtime.Config()
    config.wasm_memory64 = config.consume_fuel = config.epoch_interruption = True
    config.memory_may_move = False  # `Guest` keeps a view of the memory.
    config.memory_reservation = MEMORY_BYTES
    config.parallel_compilation = False
    config.cranelift_opt_level = "none"
    engine = wasmtime.Engine(config)

    def increment_epochs() -> None:
        while True:
            time.sleep(0.1)
            engine.increment_epoch()

    threading.Thread(target=increment_epochs, name="wasmtime clock", daemon=True).start()
    return engine


@lru_cache(maxsize=64)
def _compile_module(wasm: bytes) -> tuple[wasmtime.Module, list[tuple[Any, ...]]]:
    """Compile `wasm`. Return the module, and each import's name, type, parameters and result."""
    module = wasmtime.Module(_get_engine(), wasm)
    imports = []
    for function in module.imports:
        type_ = function.type
        assert isinstance(type_, wasmtime.FuncType)
        parameter_types = [str(kind) for kind in type_.params]
        result_type = "".join(map(str, type_.results))
        imports.append((function.name, type_, parameter_types, result_type))
    return module, imports
