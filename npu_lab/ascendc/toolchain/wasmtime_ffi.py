"""The only module that uses wasmtime's private API, which is why its version is pinned.

A call through the public `wasmtime.Func` costs 50 µs, and the public API has no epoch callback.
"""

import ctypes
from collections.abc import Callable
from typing import Any

import wasmtime
from wasmtime import _ffi as ffi

_NO_FINALIZER = ctypes.cast(0, ctypes.CFUNCTYPE(None, ctypes.c_void_p))
_EpochCallback = ctypes.CFUNCTYPE(
    ctypes.c_size_t,
    ctypes.POINTER(ffi.wasmtime_context_t),
    ctypes.c_void_p,
    ctypes.POINTER(ctypes.c_uint64),
    ctypes.POINTER(ffi.wasmtime_update_deadline_kind_t),
)


class HostCallbacks:
    """Python functions that the WebAssembly code in `store` calls. Keep it until `store` closes.

    An exception cannot unwind WebAssembly frames. It traps the guest, and is saved in `error`.
    """

    def __init__(self, store: wasmtime.Store) -> None:
        self.error: BaseException | None = None
        self._store = store
        self._callbacks: list[object] = []  # ctypes frees a callback that has no reference

    def create_function(
        self,
        function: Callable[..., object],
        function_type: wasmtime.FuncType,
        parameter_types: list[str],
        result_type: str,
    ) -> wasmtime.Func:
        """Wrap `function` as an import. The types are names such as "i64", or "" for no result."""
        parameters = list(enumerate(parameter_types))

        def callback(_data: int, _caller: object, values: Any, _count: int) -> int:
            try:
                result = function(*[getattr(values[index], name) for index, name in parameters])
                if result_type:
                    setattr(values[0], result_type, result)
                return 0
            except BaseException as error:
                self.error = error
                return ctypes.addressof(wasmtime.Trap("stopped by Python")._consume().contents)

        self._callbacks.append(raw_callback := ffi.wasmtime_func_unchecked_callback_t(callback))
        raw_function, context = ffi.wasmtime_func_t(), self._store._context()
        ffi.wasmtime_func_new_unchecked(
            context,
            function_type.ptr(),
            raw_callback,
            None,
            _NO_FINALIZER,
            ctypes.byref(raw_function),
        )
        return wasmtime.Func._from_raw(raw_function)

    def set_epoch_callback(self, function: Callable[[], None]) -> None:
        """Call `function` at each increment of the engine's epoch, while a guest runs."""

        def callback(_context: object, _data: int, next_deadline: Any, _kind: object) -> int:
            next_deadline[0] = 1
            try:
                function()
                return 0
            except BaseException as error:
                self.error = error
                return ctypes.addressof(wasmtime.WasmtimeError("interrupted")._consume().contents)

        self._callbacks.append(raw_callback := _EpochCallback(callback))
        self._store.set_epoch_deadline(1)
        ffi.wasmtime_store_epoch_deadline_callback(
            self._store.ptr(), raw_callback, None, _NO_FINALIZER
        )

    def clear(self) -> None:
        """Release the callbacks, once the store is closed."""
        self._callbacks.clear()
