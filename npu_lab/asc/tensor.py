"""pyasc's tensors. Each is only a view, and none is a NumPy array.

A kernel receives a raw address in GM, with no shape and no bounds checking on a board.
"""

import sys
from collections.abc import Callable
from typing import NoReturn, cast

import numpy as np

from npu_lab.asc.arguments import (
    Int,
    Number,
    read_gm_offset,
    require_element_dtype,
    require_enum,
    require_int,
    to_element,
    to_scalar,
)
from npu_lab.asc.context import (
    get_current_core,
    raise_not_emulated,
    reject_argument,
    warn_nonportable,
)
from npu_lab.asc.scalar import Scalar
from npu_lab.asc.shapes import ShapeInfo
from npu_lab.asc.source import get_call_site, get_frame_site
from npu_lab.isa import pipe, scalar_unit
from npu_lab.isa.enums import CacheMode, CacheRwMode, TPosition
from npu_lab.isa.launch import check_range
from npu_lab.isa.tensors import SIZE_NOT_SET, UNBOUND_TENSOR, GmTensor, UbTensor
from npu_lab.machine.dtypes import BY_NUMPY, INT32_MAX, DataType, float32, int32, uint32, uint64
from npu_lab.machine.findings import FindingTemplate
from npu_lab.machine.memory import Address, GmArray
from npu_lab.text.i18n import N_

TENSOR_OPERATOR = FindingTemplate(
    "bad-parameter",
    N_("a tensor is used as if it were a NumPy array or a number"),
    (),
    N_(
        "A tensor is only a view of memory, and even t[i] is the view from element i on. pyasc "
        "rejects this."
    ),
    N_("use an instruction, such as asc.add(dst, a, b, count), or t.get_value(i) for one element."),
)


class Tensor:
    """The base class of local and global tensors."""

    __slots__ = ()
    dtype: DataType
    set_value: Callable[..., None]
    _shape_info: ShapeInfo

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.dtype})"

    def __setitem__(self, index: Int, value: Number) -> None:
        warn_nonportable("[]", "t[i] = v", "t.set_value(i, v)")
        self.set_value(index, value)

    def _reject_operator(self, *_other: object, **_options: object) -> NoReturn:
        get_current_core().raise_finding(TENSOR_OPERATOR, get_call_site("+"))

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = _reject_operator
    __truediv__ = __rtruediv__ = __neg__ = __iter__ = __float__ = __lt__ = __gt__ = _reject_operator
    __array__ = __pow__ = __abs__ = _reject_operator

    @property
    def shape_info(self) -> ShapeInfo | None:
        return getattr(self, "_shape_info", None)

    def get_shape_info(self) -> ShapeInfo:
        return self.shape_info or ShapeInfo()

    def set_shape_info(self, shape_info: ShapeInfo) -> None:
        """Attach a shape as metadata. It changes no size, and no instruction reads it."""
        if type(shape_info) is not ShapeInfo:
            reject_argument("set_shape_info", "shape_info", shape_info, "asc.ShapeInfo(...)")
        self._shape_info = shape_info  # type: ignore[misc]  # the slot is in each subclass

    def __call__(self, index: Int) -> NoReturn:
        raise_not_emulated("tensor(i)", "tensor.get_value(i), tensor.set_value(i, v)")


def _get_start_index(index: object) -> object:
    """Return the start of `index`. `t[k:]` and `t[k]` both mean the view from element k on."""
    if type(index) is not slice:
        return index
    if index.stop is not None or index.step is not None:
        warn_nonportable("[]", "t[a:b]", "t[a:]")
    return 0 if index.start is None else index.start


class LocalTensor(Tensor, UbTensor):
    """A view of UB. The constructor creates a static tensor at the byte address `addr`."""

    __slots__ = ("_shape_info",)

    def __init__(
        self,
        dtype: DataType = float32,
        pos: TPosition = TPosition.VECIN,
        addr: Int = 0,
        tile_size: Int = 0,
    ) -> None:
        call = "LocalTensor"
        dtype, pos = require_element_dtype(call, dtype), require_enum(call, "pos", pos, TPosition)
        address_and_size = (
            require_int(call, "addr", addr),
            require_int(call, "tile_size", tile_size),
        )
        allocation = pipe.allocate_static(
            get_current_core(), get_call_site(call), dtype, pos, *address_and_size
        )
        self.rebind_view(self.from_allocation(allocation, dtype))

    def rebind_view(self, other: "LocalTensor") -> None:
        for name in UbTensor.__slots__:
            setattr(self, name, getattr(other, name))

    def __getitem__(self, index: Int | slice) -> "LocalTensor":
        first = _get_start_index(index)
        first = first if type(first) is int else require_int("[]", "index", first)
        start = self.start + first * self.dtype.size
        return self.from_range(self.allocation, self.dtype, start, self.stop, self.start)

    def reinterpret_cast(self, dtype: DataType) -> "LocalTensor":
        """Return a view of the same bytes as `dtype`, with no conversion."""
        dtype = require_element_dtype("reinterpret_cast", dtype)
        return self.from_range(self.allocation, dtype, self.start, self.stop, self.start)

    def get_size(self) -> Scalar:
        return Scalar((self.stop - self.start) // self.dtype.size, int32)

    def get_length(self) -> Scalar:
        return Scalar(self.stop - self.start, uint32)

    def get_phy_addr(self, offset: Int = 0) -> Scalar:
        return Scalar(scalar_unit.take_address(get_current_core(), self[offset]), uint64)

    def set_size(self, size: Int = 0) -> None:
        self._resize_view("set_size", "size", size, self.dtype.size)

    def set_buffer_len(self, data_len: Int) -> None:
        """Set the size of the view to `data_len` bytes."""
        self._resize_view("set_buffer_len", "data_len", data_len, 1)

    def _resize_view(self, call: str, name: str, size: Int, unit_bytes: int) -> None:
        count = check_range(
            get_current_core(), get_call_site(call), name, require_int(call, name, size), INT32_MAX
        )
        stop = min(self.start + count * unit_bytes, self.allocation.buffer.stop)
        self.rebind_view(
            self.from_range(self.allocation, self.dtype, self.start, stop, self.origin)
        )

    def set_addr_with_offset(self, src: "LocalTensor", offset: Int) -> None:
        """Rebind this tensor to `src[offset:]`, keeping its dtype."""
        call = "set_addr_with_offset"
        if type(src) is not LocalTensor:
            reject_argument(call, "src", src, "asc.LocalTensor")
        self.rebind_view(src[require_int(call, "offset", offset)].reinterpret_cast(self.dtype))

    def get_position(self) -> Scalar:
        return Scalar(int(TPosition[self.allocation.buffer.position]), int32)

    def get_user_tag(self) -> Scalar:
        return Scalar(scalar_unit.get_user_tag(get_current_core(), self), int32)

    def set_user_tag(self, tag: Int = 0) -> None:
        """Attach the integer `tag` to the buffer. It is preserved across enque and deque."""
        scalar_unit.set_user_tag(get_current_core(), self, require_int("set_user_tag", "tag", tag))

    def get_value(self, index: Int) -> Scalar:
        """Read one element on the scalar pipe. Ascend C: GetValue."""
        site = get_frame_site(sys._getframe(1), "get_value")
        index = require_int("get_value", "index", index)
        return to_scalar(scalar_unit.get_value(get_current_core(), site, self, index), self.dtype)

    def set_value(self, index: Int, value: Number) -> None:
        """Write one element on the scalar pipe. Ascend C: SetValue."""
        site = get_frame_site(sys._getframe(1), "set_value")
        index = require_int("set_value", "index", index)
        element = to_element("set_value", "value", value, self.dtype)
        scalar_unit.set_value(get_current_core(), site, self, index, element)


NEGATIVE_OFFSET = FindingTemplate(
    "out-of-bounds",
    N_("the offset from `{name}` is negative"),
    (N_("the offset is {offset:,} elements"),),
    N_(
        "pyasc passes an offset through an unsigned integer, so on a board this points about four "
        "billion elements past the array."
    ),
    N_("compute the total offset first, and add it once."),
)


class GlobalAddress:
    """An array argument inside a kernel. `address + n` advances it by n elements."""

    __slots__ = ("array", "start", "dtype")

    def __init__(self, array: GmArray, start: Address = 0) -> None:
        self.array, self.start, self.dtype = array, start, BY_NUMPY[array.dtype]

    def __repr__(self) -> str:
        return f"GlobalAddress({self.array.name})"

    __array__ = Tensor._reject_operator

    def __add__(self, offset: Int) -> "GlobalAddress":
        count = read_gm_offset("+", "offset", offset)
        if (min_offset := int(count.min()) if isinstance(count, np.ndarray) else count) < 0:
            get_current_core().raise_finding(
                NEGATIVE_OFFSET, get_call_site("+"), name=self.array.name, offset=min_offset
            )
        return GlobalAddress(self.array, self.start + count * self.dtype.size)

    def __radd__(self, offset: int) -> "GlobalAddress":
        warn_nonportable("+", "n + address", "address + n")
        return self + offset

    def __sub__(self, offset: Int) -> "GlobalAddress":
        warn_nonportable("-", "address - n", "address + (m - n)")
        count = require_int("-", "offset", offset)
        return GlobalAddress(self.array, self.start - count * self.dtype.size)


class GlobalTensor(Tensor, GmTensor):
    """A view of GM, unbound until `set_global_buffer`."""

    __slots__ = ("_shape_info",)

    def __getattr__(self, name: str) -> NoReturn:
        # Called only for an unset slot or an unknown attribute.
        if name in GmTensor.__slots__:
            get_current_core().raise_finding(UNBOUND_TENSOR, get_call_site("GlobalTensor"))
        raise AttributeError(f"a GlobalTensor has no attribute {name!r}", name=name, obj=self)

    def __repr__(self) -> str:
        return "GlobalTensor"

    def set_global_buffer(self, buffer: GlobalAddress, buffer_size: Int | None = None) -> None:
        """Point the tensor at an argument of the kernel. Ascend C: SetGlobalBuffer."""
        call = "set_global_buffer"
        if type(buffer) is not GlobalAddress:
            reject_argument(call, "buffer", buffer, "asc.GlobalAddress")
        self.array, self.start, self.dtype = buffer.array, buffer.start, buffer.dtype
        self.size = (
            None if buffer_size is None else read_gm_offset(call, "buffer_size", buffer_size)
        )
        self.bypass = 0

    def __getitem__(self, index: Int | slice) -> "GlobalTensor":
        first = read_gm_offset("[]", "index", _get_start_index(index))
        dtype = self.dtype
        size = self.size
        size = None if size is None else size - first
        return self.from_array(
            self.array, dtype, self.start + first * dtype.size, size, self.bypass
        )

    def get_size(self) -> Scalar:
        if self.size is None:
            site = get_call_site("get_size")
            get_current_core().report_finding(
                SIZE_NOT_SET, site, name=site.get_receiver_name(self.array.name)
            )
            return Scalar(0, uint64)
        size = np.maximum(self.size, 0)
        return to_scalar(size if size.ndim else int(size), uint64)

    def get_phy_addr(self, offset: Int = 0) -> GlobalAddress:
        return GlobalAddress(self.array, self[offset].start)

    def set_l2_cache_hint(
        self, mode: CacheMode = CacheMode.CACHE_MODE_NORMAL, rw_mode: CacheRwMode = CacheRwMode.RW
    ) -> None:
        """CACHE_MODE_DISABLE keeps single-use data out of L2. Ascend C: SetL2CacheHint."""
        mode = require_enum("set_l2_cache_hint", "mode", mode, CacheMode)
        directions = require_enum("set_l2_cache_hint", "rw_mode", rw_mode, CacheRwMode)
        self.bypass = int(directions) if mode is CacheMode.CACHE_MODE_DISABLE else 0

    def get_value(self, offset: Int) -> Scalar:
        """Read one element through the scalar unit's cache. Ascend C: GetValue."""
        site = get_frame_site(sys._getframe(1), "get_value")
        index = cast(int, read_gm_offset("get_value", "offset", offset))
        return to_scalar(scalar_unit.get_value(get_current_core(), site, self, index), self.dtype)

    def set_value(self, offset: Int, value: Number) -> None:
        """Write one element, which dirties an entire 64-byte cache line. Ascend C: SetValue."""
        element = to_element("set_value", "value", value, self.dtype)
        site = get_frame_site(sys._getframe(1), "set_value")
        index = cast(int, read_gm_offset("set_value", "offset", offset))
        scalar_unit.set_value(get_current_core(), site, self, index, element)
