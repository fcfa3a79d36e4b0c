"""The small structs that describe a strided copy or a vector instruction's repeats."""

from npu_lab.asc.arguments import Int, Number, require_int
from npu_lab.asc.context import MISCOMPILED, reject_argument, warn_nonportable
from npu_lab.asc.scalar import unwrap_scalar
from npu_lab.machine.dtypes import DataType


class Params:
    """A parameter struct. Its fields are the parameters of its constructor, in order."""

    FIELDS: tuple[str, ...]
    values: tuple[object, ...]

    def __init_subclass__(cls) -> None:
        code = cls.__init__.__code__
        cls.FIELDS = code.co_varnames[1 : code.co_argcount]

    def __getattr__(self, name: str) -> object:
        if name not in self.FIELDS:
            raise AttributeError(f"{type(self).__name__} has the fields {', '.join(self.FIELDS)}")
        return unwrap_scalar(self.values[self.FIELDS.index(name)])

    def __setattr__(self, name: str, value: object) -> None:
        # pyasc silently drops the assignment, so it has no effect here either.
        instead = f"asc.{type(self).__name__}({name}=...)"
        warn_nonportable(name, f"params.{name} = ...", instead, MISCOMPILED)

    def __repr__(self) -> str:
        return type(self).__name__


def read_integer_fields(
    call: str, name: str, params: object, *allowed_types: type[Params]
) -> tuple[int, ...]:
    """Return the fields of `params` as integers. Its type must be one of `allowed_types`."""
    if type(params) not in allowed_types or not isinstance(params, Params):
        reject_argument(call, name, params, f"asc.{allowed_types[0].__name__}(...)")
    fields = zip(params.FIELDS, params.values)
    return tuple(
        [
            value if type(value) is int else require_int(call, field, value)
            for field, value in fields
        ]
    )


class UnaryRepeatParams(Params):
    """Strides in blocks, start to start. The defaults are contiguous."""

    def __init__(
        self,
        dst_blk_stride: Int = 1,
        src_blk_stride: Int = 1,
        dst_rep_stride: Int = 8,
        src_rep_stride: Int = 8,
    ) -> None:
        self.__dict__["values"] = dst_blk_stride, src_blk_stride, dst_rep_stride, src_rep_stride


class BinaryRepeatParams(Params):
    """Strides in blocks, start to start. A source stride of 0 broadcasts."""

    def __init__(
        self,
        dst_blk_stride: Int = 1,
        src0_blk_stride: Int = 1,
        src1_blk_stride: Int = 1,
        dst_rep_stride: Int = 8,
        src0_rep_stride: Int = 8,
        src1_rep_stride: Int = 8,
    ) -> None:
        blocks = dst_blk_stride, src0_blk_stride, src1_blk_stride
        self.__dict__["values"] = *blocks, dst_rep_stride, src0_rep_stride, src1_rep_stride


class BrcbRepeatParams(Params):
    def __init__(self, dst_blk_stride: Int = 1, dst_rep_stride: Int = 8) -> None:
        self.__dict__["values"] = dst_blk_stride, dst_rep_stride


class CopyRepeatParams(Params):
    def __init__(
        self,
        dst_stride: Int = 0,
        src_stride: Int = 0,
        dst_repeat_size: Int = 0,
        src_repeat_size: Int = 0,
    ) -> None:
        self.__dict__["values"] = dst_stride, src_stride, dst_repeat_size, src_repeat_size


class DataCopyParams(Params):
    """`block_count` bursts. For data_copy, lengths and strides are in blocks; strides are gaps."""

    def __init__(
        self, block_count: Int = 1, block_len: Int = 0, src_stride: Int = 0, dst_stride: Int = 0
    ) -> None:
        self.__dict__["values"] = block_count, block_len, src_stride, dst_stride


class DataCopyExtParams(Params):
    """`block_count` bursts of `block_len` bytes. The gaps count bytes in GM and blocks in UB."""

    def __init__(
        self,
        block_count: Int = 1,
        block_len: Int = 0,
        src_stride: Int = 0,
        dst_stride: Int = 0,
        rsv: Int = 0,
    ) -> None:
        self.__dict__["values"] = block_count, block_len, src_stride, dst_stride, 0


class DataCopyPadParams(Params):
    """The older padding struct, whose `padding_value` is a raw bit pattern."""

    def __init__(
        self,
        is_pad: Int = False,
        left_padding: Int = 0,
        right_padding: Int = 0,
        padding_value: Int = 0,
    ) -> None:
        self.__dict__["values"] = is_pad, left_padding, right_padding, padding_value


class DataCopyPadExtParams(Params):
    """Padding on each side of a loaded burst, in elements and at most 32 bytes."""

    def __init__(
        self,
        dtype: DataType,
        is_pad: Int = False,
        left_padding: Int = 0,
        right_padding: Int = 0,
        padding_value: Number = 0,
    ) -> None:
        self.__dict__["values"] = dtype, is_pad, left_padding, right_padding, padding_value
