"""Small arrays on the scalar unit's stack, and the shape metadata of tensors.

No instruction reads a shape. Only a high-level routine, such as a Softmax, may use one.
"""

import math
from collections.abc import Sequence
from enum import IntEnum

from npu_lab.asc.arguments import Int, Number, require_element_dtype, require_int
from npu_lab.asc.builtins import number
from npu_lab.asc.context import get_current_core, reject_argument
from npu_lab.asc.scalar import Scalar
from npu_lab.asc.source import get_call_site
from npu_lab.isa.launch import check_range
from npu_lab.machine.dtypes import DataType, int32
from npu_lab.machine.findings import FindingTemplate
from npu_lab.text.i18n import N_

MAX_DIMENSIONS = 8
MAX_ARRAY_BYTES = 32 * 1024  # assumed: the stack of a kernel is no larger

UNSET_ITEM = FindingTemplate(
    "uninitialized-read",
    N_("item {index} of an asc.array is read before it is set"),
    (),
    N_("The array is on the stack, which holds whatever was there before."),
    N_("give the array a fill_value, or set the item first."),
)


class DataFormat(IntEnum):
    ND = 0
    NZ = 1
    NCHW = 2
    NC1HWC0 = 3
    NHWC = 4


class Array:
    """An array of runtime scalars. Unlike a list, it accepts a runtime index."""

    def __init__(self, dtype: DataType, length: int) -> None:
        self.dtype, self.length = dtype, length
        self._items: list[Scalar | None] = [None] * length

    def __len__(self) -> int:
        return self.length

    def __getitem__(self, index: Int) -> Scalar:
        position = self._check_index(index)
        if (item := self._items[position]) is None:
            get_current_core().raise_finding(UNSET_ITEM, get_call_site("[]"), index=position)
        return item

    def __setitem__(self, index: Int, value: Number) -> None:
        self._items[self._check_index(index)] = number(value, self.dtype)

    def _check_index(self, index: Int) -> int:
        return check_range(
            get_current_core(),
            get_call_site("[]"),
            "index",
            require_int("[]", "index", index),
            self.length - 1,
        )


def array(
    dtype: DataType, length_or_values: int | Sequence[Number], fill_value: Number | None = None
) -> Array:
    """Return a C array from a sequence of values, or from a compile-time length."""
    call, dtype, initializer = "array", require_element_dtype("array", dtype), length_or_values
    if not isinstance(initializer, int | Sequence):
        reject_argument(call, "length_or_values", initializer, "asc.ConstExpr[int], (a, b, ...)")
    if not isinstance(initializer, int) and fill_value is not None:
        reject_argument(call, "fill_value", fill_value, "None")
    length = initializer if isinstance(initializer, int) else len(initializer)
    max_length = MAX_ARRAY_BYTES // dtype.size
    result = Array(
        dtype,
        check_range(
            get_current_core(), get_call_site(call), "length", length, max_length, minimum=1
        ),
    )
    for index, value in enumerate(
        [fill_value] * length if isinstance(initializer, int) else initializer
    ):
        if value is not None:
            result[index] = value
    return result


class ShapeInfo:
    """A tensor's shape in memory, and its shape before any padding."""

    def __init__(
        self,
        shape: Array | None = None,
        original_shape: Array | None = None,
        data_format: DataFormat | None = None,
    ) -> None:
        self.dims = _read_dimensions("shape", shape)
        self.original_dims = _read_dimensions("original_shape", original_shape)

    def shape(self, dim: Int) -> Scalar:
        return _get_dimension("shape", self.dims, dim)

    def original_shape(self, dim: Int) -> Scalar:
        return _get_dimension("original_shape", self.original_dims, dim)


def get_shape_size(shape_info: ShapeInfo) -> Scalar:
    """Return the number of elements. Ascend C: GetShapeSize."""
    if type(shape_info) is not ShapeInfo:
        reject_argument("get_shape_size", "shape_info", shape_info, "asc.ShapeInfo(...)")
    return Scalar(math.prod(shape_info.dims) if shape_info.dims else 0, int32)


def _read_dimensions(name: str, shape: Array | None) -> tuple[int, ...]:
    if shape is None:
        return ()
    if type(shape) is not Array:
        reject_argument("ShapeInfo", name, shape, "asc.array(asc.int32, (rows, width))")
    count = check_range(
        get_current_core(), get_call_site("ShapeInfo"), f"len({name})", len(shape), MAX_DIMENSIONS
    )
    return tuple(require_int("ShapeInfo", name, shape[axis]) for axis in range(count))


def _get_dimension(call: str, dims: tuple[int, ...], dim: Int) -> Scalar:
    axis = check_range(
        get_current_core(),
        get_call_site(call),
        "dim",
        require_int(call, "dim", dim),
        MAX_DIMENSIONS - 1,
    )
    return Scalar(dims[axis] if axis < len(dims) else 0, int32)
