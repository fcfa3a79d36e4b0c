"""The vector unit's instructions, and the registers that they read."""

from npu_lab.ascendc.bindings.decoding import (
    WireValue,
    bind_function,
    bind_opcode,
    bind_variants,
    decode_extent,
)
from npu_lab.ascendc.block import DTYPES, Block, Handler
from npu_lab.isa import registers, scalar_unit, unsupported
from npu_lab.isa.enums import RoundMode
from npu_lab.isa.tensors import UbTensor
from npu_lab.isa.vector import (
    bitwise,
    casts,
    compare,
    dequantize,
    elementwise,
    fused,
    gather,
    gather_mask,
    reduce_composite,
    reductions,
    sort_composite,
    sorting,
    transpose,
)
from npu_lab.isa.vector.registry import LANEWISE_OPCODES, get_cpp_name
from npu_lab.machine.source_location import SourceLocation

# These send what a lanewise instruction does, but each has a signature of its own in pyasc.
_OTHER_REGULAR_OPCODES = (
    elementwise.BRCB,
    elementwise.COPY,
    gather.GATHERB,
    reductions.BLOCK_REDUCE_MAX,
    reductions.BLOCK_REDUCE_MIN,
    reductions.BLOCK_REDUCE_SUM,
    reductions.PAIR_REDUCE_SUM,
    reductions.REPEAT_REDUCE_SUM,
    reductions.WHOLE_REDUCE_SUM,
    reduce_composite.REDUCE_SUM,
    sorting.SORT32,
)


def _cast_tensor(
    block: Block, site: SourceLocation, dst: UbTensor, src: UbTensor, mode: int, *extent: WireValue
) -> None:
    """Cast is in most inner loops, where `bind_function` would cost a microsecond a call."""
    casts.cast(
        block.core, site, dst, src, block.decode_enum(RoundMode, mode), decode_extent(extent)
    )


def _set_lane_scales(block: Block, site: SourceLocation, tensor: UbTensor) -> None:
    dequantize.set_lane_scales(block.core, site, tensor, *zip(*block.take_staged_rows()))


def _run_merge_sort(block: Block, site: SourceLocation, dst: UbTensor, *values: WireValue) -> None:
    lists, (valid_bit, repeats, suspends), lengths = values[:4], values[4:7], values[7:]
    merge = sorting.MergeForm(lengths, repeats, bool(suspends))
    sorting.mrg_sort(block.core, site, dst, lists, valid_bit, merge)


def _pack_merge_counts(block: Block, site: SourceLocation) -> int:
    """Return the four counts in one word, 16 bits each."""
    [counts] = sorting.get_mrg_sort_result(block.core, site).tolist()
    return sum(count << 16 * index for index, count in enumerate(counts))


def _transpose_blocks(block: Block, site: SourceLocation, dtype: int, *fields: int) -> None:
    destinations, sources = zip(*block.take_staged_rows())
    tensors = tuple(
        scalar_unit.find_tensor(block.core, site, operand, DTYPES[dtype])
        if type(operand) is int
        else operand
        for operand in (*destinations, *sources)
    )
    block.core.issue_instruction(
        site, transpose.TRANS_DATA_TO_5HD, tensors, transpose.BlockTransposeForm(*fields)
    )


HANDLERS: dict[str, Handler] = {
    **{
        get_cpp_name(name): bind_opcode(opcode, has_scalar=opcode.has_scalar)
        for name, opcode in LANEWISE_OPCODES.items()
    },
    **{get_cpp_name(opcode.name): bind_opcode(opcode) for opcode in _OTHER_REGULAR_OPCODES},
    **{
        get_cpp_name(name): bind_function(unsupported.reject_instruction, name=name)
        for name in unsupported.REPLACEMENTS
    },
    "MulAddRelu": bind_opcode(fused.FUSED_MUL_ADD_RELU),
    "Duplicate": bind_opcode(elementwise.DUPLICATE, has_scalar=True),
    "CreateVecIndex": bind_opcode(elementwise.CREATE_VEC_INDEX, has_scalar=True),
    "Compare": bind_variants(compare.COMPARE),
    "CompareScalar": bind_variants(compare.COMPARE_SCALAR, has_scalar=True),
    "WholeReduceMax": bind_variants(reductions.WHOLE_REDUCE_MAX),
    "WholeReduceMin": bind_variants(reductions.WHOLE_REDUCE_MIN),
    "ReduceMax": bind_variants(reduce_composite.REDUCE_MAX),
    "ReduceMin": bind_variants(reduce_composite.REDUCE_MIN),
    "Select": bind_function(compare.select),
    "Cast": _cast_tensor,
    "CastDeq": bind_function(dequantize.cast_deq),
    "AddDeqRelu": bind_function(fused.add_deq_relu),
    "ShiftLeft": bind_function(bitwise.issue_shift, opcode=bitwise.SHIFT_LEFT),
    "ShiftRight": bind_function(bitwise.issue_shift, opcode=bitwise.SHIFT_RIGHT),
    "ShiftRight.rounding": bind_function(bitwise.issue_shift, opcode=bitwise.SHIFT_RIGHT_ROUNDING),
    "Gather": bind_function(gather.gather),
    "GatherMask": bind_function(gather_mask.gather_mask),
    "Transpose": bind_function(transpose.transpose),
    "Transpose.layout": bind_function(transpose.convert_layout),
    "TransDataTo5HD": _transpose_blocks,
    "Sort": bind_function(sort_composite.sort),
    "Extract": bind_function(sort_composite.extract),
    "MrgSort": _run_merge_sort,
    "GetMrgSortResult": _pack_merge_counts,
    "SetDeqScale": bind_function(dequantize.set_half_scale),
    "SetDeqScale.bytes": bind_function(dequantize.set_byte_scale),
    "SetDeqScale.lanes": _set_lane_scales,
    "SetVectorMask": bind_function(registers.set_vector_mask),
    "ResetMask": bind_function(registers.reset_mask),
    "SetMaskCount": bind_function(registers.set_mask_count),
    "SetMaskNorm": bind_function(registers.set_mask_norm),
    "Park": Block.stage_row,
}
