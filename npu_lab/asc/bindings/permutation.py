"""pyasc's gathers and transposes."""

from collections.abc import Sequence
from typing import cast

import numpy as np

from npu_lab.asc.arguments import (
    Int,
    bind_overload,
    define_overload,
    read_mask,
    require_enum,
    require_int,
    to_scalar,
)
from npu_lab.asc.bindings.dispatch import check_ub_operands, issue_instruction
from npu_lab.asc.bindings.params import Params, read_integer_fields
from npu_lab.asc.context import get_current_core, reject_argument
from npu_lab.asc.scalar import Scalar
from npu_lab.asc.source import get_call_site
from npu_lab.asc.tensor import LocalTensor
from npu_lab.isa import scalar_unit
from npu_lab.isa.enums import GatherMaskMode, TransposeType
from npu_lab.isa.launch import require_dtype
from npu_lab.isa.operands import Repeats
from npu_lab.isa.tensors import UbTensor
from npu_lab.isa.vector import gather as gather_ops
from npu_lab.isa.vector import gather_mask as gather_mask_ops
from npu_lab.isa.vector import transpose as transpose_ops
from npu_lab.machine.constants import BLOCK_BYTES
from npu_lab.machine.dtypes import uint64
from npu_lab.machine.source_location import SourceLocation


class GatherRepeatParams(Params):
    def __init__(self, dst_blk_stride: Int = 1, dst_rep_stride: Int = 8) -> None:
        self.__dict__["values"] = dst_blk_stride, dst_rep_stride


class GatherMaskParams(Params):
    """Strides in blocks. Both repeat strides default to 0 in pyasc, and to 8 in Ascend C."""

    def __init__(
        self,
        src0_block_stride: Int = 1,
        repeat_times: Int = 1,
        src0_repeat_stride: Int = 0,
        src1_repeat_stride: Int = 0,
    ) -> None:
        strides = src0_repeat_stride, src1_repeat_stride
        self.__dict__["values"] = src0_block_stride, repeat_times, *strides


_COUNT = define_overload("count")
_REPEAT = define_overload("mask", "repeat_times", "dst_rep_stride")
_MASKED = define_overload(
    "src1_pattern", "reduce_mode", "mask", "params", gather_mask_mode=GatherMaskMode.DEFAULT
)


def gather(
    dst: LocalTensor,
    src: LocalTensor,
    src_offset: LocalTensor,
    src_base: Int,
    *args: object,
    **kwargs: object,
) -> None:
    """dst[i] = the element `src_base + src_offset[i]` bytes into `src`. Ascend C: Gather.

    End the call with `count`, or with `mask, repeat_times, dst_rep_stride`.
    """
    site = check_ub_operands("gather", gather_ops.GATHER.operands, dst, src, src_offset)
    arguments = bind_overload("gather", args, kwargs, _COUNT, _REPEAT)
    extent: int | Repeats
    if "count" in arguments:
        extent = require_int("gather", "count", arguments["count"])
    else:
        repeats, stride = (
            require_int("gather", name, arguments[name]) for name in list(_REPEAT)[1:]
        )
        extent = Repeats(read_mask("gather", arguments["mask"]), repeats, (stride,))
    base = require_int("gather", "src_base", src_base)
    gather_ops.gather(get_current_core(), site, dst, src, src_offset, base, extent)


def gatherb(
    dst: LocalTensor,
    src0: LocalTensor,
    offset: LocalTensor,
    repeat_times: Int,
    repeat_params: GatherRepeatParams,
) -> None:
    """Gather eight blocks per repeat, each from its offset in bytes. Ascend C: Gatherb."""
    strides = read_integer_fields("gatherb", "repeat_params", repeat_params, GatherRepeatParams)
    repeats = require_int("gatherb", "repeat_times", repeat_times)
    issue_instruction(gather_ops.GATHERB, (dst, src0, offset), Repeats(0, repeats, strides))


def gather_mask(dst: LocalTensor, src0: LocalTensor, *args: object, **kwargs: object) -> Scalar:
    """Pack the elements that a pattern selects, and return their count. Ascend C: GatherMask.

    End the call with `src1_pattern, reduce_mode, mask, params`. The pattern is a tensor of bits, or
    1 for even lanes, 2 for odd ones, 3 to 6 for one of every four, and 7 for all. In reduce mode
    each repeat reads `mask` elements, and otherwise 256 bytes.
    """
    call, site = "gather_mask", check_ub_operands("gather_mask", ("dst", "src0"), dst, src0)
    arguments = bind_overload(call, args, kwargs, _MASKED)
    require_enum(call, "gather_mask_mode", arguments["gather_mask_mode"], GatherMaskMode)
    params = gather_mask_ops.GatherMaskParams(
        *read_integer_fields(call, "params", arguments["params"], GatherMaskParams)
    )
    bits, reduce_mode = arguments["src1_pattern"], bool(arguments["reduce_mode"])
    pattern = bits if isinstance(bits, LocalTensor) else require_int(call, "src1_pattern", bits)
    mask = require_int(call, "mask", arguments["mask"]) if reduce_mode else 0
    count = gather_mask_ops.gather_mask(
        get_current_core(), site, dst, src0, pattern, reduce_mode, mask, params
    )
    return to_scalar(count, uint64)


class TransposeParamsExt(Params):
    """The batch, channels, height and width of an image, and the layout conversion to apply."""

    def __init__(
        self,
        n_size: Int = 0,
        c_size: Int = 0,
        h_size: Int = 0,
        w_size: Int = 0,
        transpose_type: TransposeType = TransposeType.TRANSPOSE_ND2ND_B16,
    ) -> None:
        kind = require_enum("TransposeParamsExt", "transpose_type", transpose_type, TransposeType)
        self.__dict__["values"] = n_size, c_size, h_size, w_size, kind


class TransDataTo5HDParams(Params):
    """Strides in blocks. With `repeat_times=1` they are still added once, so pass 0."""

    def __init__(
        self,
        dst_high_half: bool = False,
        src_high_half: bool = False,
        repeat_times: Int = 1,
        dst_rep_stride: Int = 0,
        src_rep_stride: Int = 0,
    ) -> None:
        strides = dst_rep_stride, src_rep_stride
        self.__dict__["values"] = dst_high_half, src_high_half, repeat_times, *strides


def transpose(dst: LocalTensor, src: LocalTensor, *args: object, **kwargs: object) -> None:
    """Transpose a 16 x 16 matrix of 16-bit elements. Ascend C: Transpose.

    With `shared_tmp_buffer, params` after the tensors, convert between NCHW and NHWC instead.
    """
    arguments = bind_overload(
        "transpose", args, kwargs, define_overload(), define_overload("shared_tmp_buffer", "params")
    )
    if not arguments:
        site = check_ub_operands("transpose", ("dst", "src"), dst, src)
        return transpose_ops.transpose(get_current_core(), site, dst, src)
    scratch = cast(LocalTensor, arguments["shared_tmp_buffer"])
    site = check_ub_operands(
        "transpose", transpose_ops.TRANSPOSE_LAYOUT.operands, dst, src, scratch
    )
    n, c, h, w, kind = read_integer_fields(
        "transpose", "params", arguments["params"], TransposeParamsExt
    )
    layout = transpose_ops.Layout(n, c, h, w, TransposeType(kind))
    transpose_ops.convert_layout(get_current_core(), site, dst, src, scratch, layout)


Blocks = LocalTensor | Sequence[LocalTensor] | Sequence[Int]


def trans_data_to_5hd(
    dst_or_list: Blocks, src_or_list: Blocks, params: TransDataTo5HDParams
) -> None:
    """Transpose 16 blocks from anywhere in UB into 16 others. Ascend C: TransDataTo5HD.

    Each side is a list of 16 tensors, a list of their addresses, or a uint64 tensor of those.
    """
    op, site = transpose_ops.TRANS_DATA_TO_5HD, get_call_site("trans_data_to_5hd")
    blocks = (
        *_read_blocks(site, "dst_or_list", dst_or_list),
        *_read_blocks(site, "src_or_list", src_or_list),
    )
    fields = read_integer_fields(site.call, "params", params, TransDataTo5HDParams)
    get_current_core().issue_instruction(
        site, op, blocks, transpose_ops.BlockTransposeForm(*fields)
    )


def _read_blocks(site: SourceLocation, name: str, blocks: Blocks) -> list[UbTensor]:
    """Return the 16 tensors that the argument `name` lists, directly or by their addresses."""
    entries = _read_addresses(site, blocks) if isinstance(blocks, LocalTensor) else blocks
    if not isinstance(entries, list | tuple) or len(entries) != transpose_ops.TRANSPOSE_BLOCKS:
        reject_argument(site.call, name, entries, "[asc.LocalTensor] * 16")
    return [
        entry
        if isinstance(entry, LocalTensor)
        else scalar_unit.find_tensor(get_current_core(), site, require_int(site.call, name, entry))
        for entry in entries
    ]


def _read_addresses(site: SourceLocation, table: LocalTensor) -> list[int]:
    """Return the 16 addresses in `table`, and overwrite the first four with their block numbers."""
    core = get_current_core()
    require_dtype(core, site, table.dtype, uint64)
    values = [
        scalar_unit.get_value(core, site, table, index)
        for index in range(transpose_ops.TRANSPOSE_BLOCKS)
    ]
    addresses = [require_int(site.call, "address", to_scalar(value, uint64)) for value in values]
    block_numbers = [address // BLOCK_BYTES % 2**13 for address in addresses]
    for index, word in enumerate(np.array(block_numbers, np.uint16).view(np.uint64)):
        scalar_unit.set_value(core, site, table, index, word)
    return addresses
