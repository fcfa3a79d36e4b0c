"""Arrays that take no memory, and the state of the host's arrays during an estimate."""

import mmap
import sys
from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

LINUX_MAP_NORESERVE = 0x4000  # the mmap module names it only from Python 3.13 on


def placeholder(shape: int | Sequence[int], dtype: DTypeLike = np.float32) -> np.ndarray:
    """Return an array for `lab.estimate` that has addresses but no memory, and reads as zeros."""
    template = np.broadcast_to(np.zeros((), dtype), shape)  # NumPy checks the shape and the dtype
    if template.dtype.hasobject:
        raise TypeError(f"a placeholder holds numbers, such as np.float16, not {template.dtype}")
    if sys.platform == "linux":
        pages = mmap.mmap(-1, template.nbytes or 1, flags=mmap.MAP_PRIVATE | LINUX_MAP_NORESERVE)
    else:
        pages = mmap.mmap(-1, template.nbytes or 1)
    return np.ndarray(template.shape, template.dtype, pages)


class HostArrays:
    """Tracks which of the host's arrays hold real data, and undoes every write to them."""

    def __init__(self, result_bytes: int) -> None:
        """`result_bytes` is the total size of the results that may be computed."""
        self.result_bytes_left = result_bytes
        self._unknown: list[np.ndarray] = []
        self._originals: dict[object, tuple[np.ndarray, np.ndarray]] = {}

    def is_known(self, array: np.ndarray) -> bool:
        return not any(np.may_share_memory(array, unknown) for unknown in self._unknown)

    def replace_broadcast(self, value: object) -> object:
        """Return a placeholder if `value` is a large broadcast array, which a host would copy."""
        if not isinstance(value, np.ndarray) or value.nbytes <= self.result_bytes_left:
            return value
        if 0 not in value.strides or value.flags.c_contiguous:
            return value
        replacement = placeholder(value.shape, value.dtype)
        self.mark_unknown(replacement)
        return replacement

    def mark_unknown(self, array: np.ndarray) -> None:
        """Record that `array` lacks its real data."""
        self._unknown.append(array)

    def write_result(self, array: np.ndarray, values: np.ndarray) -> None:
        self.result_bytes_left -= array.nbytes
        key = array.ctypes.data, array.shape, array.strides, array.dtype
        if key not in self._originals:
            self._originals[key] = array, array.copy()
        array[...] = values

    def restore_originals(self) -> None:
        while self._originals:
            _key, (array, values) = self._originals.popitem()  # the latest first
            array[...] = values
