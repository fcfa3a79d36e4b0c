"""pyasc's reductions, which are implemented in `isa/vector/`.

The names and the order of the parameters differ from call to call, as they do in pyasc.
"""

from npu_lab.asc.arguments import (
    Int,
    Parameters,
    bind_overload,
    define_overload,
    read_mask,
    require_enum,
    require_int,
)
from npu_lab.asc.bindings.dispatch import Args, Instruction, issue_instruction, set_function_name
from npu_lab.asc.tensor import LocalTensor
from npu_lab.isa.enums import ReduceOrder
from npu_lab.isa.operands import Repeats
from npu_lab.isa.vector import reduce_composite
from npu_lab.isa.vector import reductions as ops

Lanes = Int | list[int]  # a mask: a lane count, or lane bits as [low, high]
_STRIDES = ("dst_rep_stride", "src_blk_stride", "src_rep_stride")


def _read_repeats(
    call: str, mask: Lanes, repeats: Int, strides: Args, is_set_mask: bool = True
) -> Repeats:
    stride_values = tuple(
        [require_int(call, name, stride) for name, stride in zip(_STRIDES, strides)]
    )
    return Repeats(
        read_mask(call, mask, is_set_mask), require_int(call, "repeat_time", repeats), stride_values
    )


def whole_reduce_sum(
    dst: LocalTensor,
    src: LocalTensor,
    mask: Lanes,
    repeat_time: Int,
    dst_rep_stride: Int,
    src_blk_stride: Int,
    src_rep_stride: Int,
    is_set_mask: bool = True,
) -> None:
    """One sum per repeat, `dst_rep_stride` elements apart. Ascend C: WholeReduceSum."""
    # pyasc ignores is_set_mask here, so the mask argument always applies.
    op, strides = ops.WHOLE_REDUCE_SUM, (dst_rep_stride, src_blk_stride, src_rep_stride)
    issue_instruction(op, (dst, src), _read_repeats(op.name, mask, repeat_time, strides))


def repeat_reduce_sum(
    dst: LocalTensor,
    src: LocalTensor,
    repeat_time: Int,
    mask: Lanes,
    dst_blk_stride: Int,
    src_blk_stride: Int,
    dst_rep_stride: Int,
    src_rep_stride: Int,
    is_set_mask: bool = True,
) -> None:
    """As whole_reduce_sum; `dst_blk_stride` is ignored. Ascend C: RepeatReduceSum."""
    op, strides = ops.REPEAT_REDUCE_SUM, (dst_rep_stride, src_blk_stride, src_rep_stride)
    issue_instruction(
        op, (dst, src), _read_repeats(op.name, mask, repeat_time, strides, is_set_mask)
    )


def pair_reduce_sum(
    dst: LocalTensor,
    src: LocalTensor,
    repeat_time: Int,
    mask: Lanes,
    dst_rep_stride: Int,
    src_blk_stride: Int,
    src_rep_stride: Int,
    is_set_mask: bool = True,
) -> None:
    """Sums of adjacent pairs; `dst_rep_stride` counts 128 bytes. Ascend C: PairReduceSum."""
    op, strides = ops.PAIR_REDUCE_SUM, (dst_rep_stride, src_blk_stride, src_rep_stride)
    issue_instruction(
        op, (dst, src), _read_repeats(op.name, mask, repeat_time, strides, is_set_mask)
    )


def _bind_whole_reduce(opcodes_by_order: dict[ReduceOrder, ops.Reduction]) -> Instruction:
    name = opcodes_by_order[ReduceOrder.ORDER_ONLY_VALUE].name

    def issue_reduction(
        dst: LocalTensor,
        src: LocalTensor,
        mask: Lanes,
        repeat_time: Int,
        dst_rep_stride: Int,
        src_blk_stride: Int,
        src_rep_stride: Int,
        order: ReduceOrder = ReduceOrder.ORDER_VALUE_INDEX,
        is_set_mask: bool = True,
    ) -> None:
        """Each repeat's extremum and, unless `order` omits it, its lane index."""
        strides = dst_rep_stride, src_blk_stride, src_rep_stride
        op = opcodes_by_order[require_enum(name, "order", order, ReduceOrder)]
        issue_instruction(
            op, (dst, src), _read_repeats(name, mask, repeat_time, strides, is_set_mask)
        )

    return set_function_name(issue_reduction, name)


def _bind_block_reduce(op: ops.Reduction) -> Instruction:
    def issue_reduction(
        dst: LocalTensor,
        src: LocalTensor,
        repeat: Int,
        mask: Lanes,
        dst_rep_stride: Int,
        src_blk_stride: Int,
        src_rep_stride: Int,
    ) -> None:
        """One result per block; `dst_rep_stride` counts eight elements."""
        strides = dst_rep_stride, src_blk_stride, src_rep_stride
        issue_instruction(op, (dst, src), _read_repeats(op.name, mask, repeat, strides))

    return set_function_name(issue_reduction, op.name)


whole_reduce_max = _bind_whole_reduce(ops.WHOLE_REDUCE_MAX)
whole_reduce_min = _bind_whole_reduce(ops.WHOLE_REDUCE_MIN)
block_reduce_sum = _bind_block_reduce(ops.BLOCK_REDUCE_SUM)
block_reduce_max = _bind_block_reduce(ops.BLOCK_REDUCE_MAX)
block_reduce_min = _bind_block_reduce(ops.BLOCK_REDUCE_MIN)

_SUM_FORMS = define_overload("count"), define_overload("mask", "repeat_time", "src_rep_stride")
_EXTREMUM_FORMS = tuple(each | {"cal_index": False} for each in _SUM_FORMS)


def _read_composite_extent(
    call: str, args: Args, kwargs: Parameters, forms: tuple[Parameters, ...]
) -> tuple[int | Repeats, bool]:
    """Return a composite reduction's count or repeats, and its `cal_index` flag."""
    arguments = (
        {"count": args[0]}
        if len(args) == 1 and not kwargs
        else bind_overload(call, args, kwargs, *forms)
    )
    if "count" in arguments:
        return require_int(call, "count", arguments["count"]), bool(arguments.get("cal_index"))
    repeats, stride = (
        require_int(call, name, arguments[name]) for name in ("repeat_time", "src_rep_stride")
    )
    return Repeats(read_mask(call, arguments["mask"]), repeats, (stride,)), bool(
        arguments.get("cal_index")
    )


def reduce_sum(
    dst: LocalTensor,
    src: LocalTensor,
    shared_tmp_buffer: LocalTensor,
    *args: object,
    **kwargs: object,
) -> None:
    """End the call with `count`, or `mask, repeat_time, src_rep_stride`. Ascend C: ReduceSum."""
    extent, _with_index = _read_composite_extent("reduce_sum", args, kwargs, _SUM_FORMS)
    issue_instruction(reduce_composite.REDUCE_SUM, (dst, src, shared_tmp_buffer), extent)


def reduce_max(
    dst: LocalTensor,
    src: LocalTensor,
    shared_tmp_buffer: LocalTensor,
    *args: object,
    **kwargs: object,
) -> None:
    """As reduce_sum. With `cal_index=True`, `dst[1]` gets the index. Ascend C: ReduceMax."""
    extent, with_index = _read_composite_extent("reduce_max", args, kwargs, _EXTREMUM_FORMS)
    issue_instruction(
        reduce_composite.REDUCE_MAX[with_index], (dst, src, shared_tmp_buffer), extent
    )


def reduce_min(
    dst: LocalTensor,
    src: LocalTensor,
    shared_tmp_buffer: LocalTensor,
    *args: object,
    **kwargs: object,
) -> None:
    """As reduce_max. Ascend C: ReduceMin."""
    extent, with_index = _read_composite_extent("reduce_min", args, kwargs, _EXTREMUM_FORMS)
    issue_instruction(
        reduce_composite.REDUCE_MIN[with_index], (dst, src, shared_tmp_buffer), extent
    )
