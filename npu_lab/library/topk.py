"""TopK: the k largest or smallest of each row, in order, with their int32 indices.

Each row is fully sorted. NaN comes first in both directions, and the sort is stable. Assumed:
without input indices, the indices count from 0 in each row.
"""

from typing import NamedTuple

import numpy as np

from npu_lab.isa.composite import OperandSlice
from npu_lab.isa.core import Core
from npu_lab.isa.launch import U8
from npu_lab.isa.operands import Repeats
from npu_lab.isa.vector import elementwise as ops
from npu_lab.isa.vector.elementwise import CREATE_VEC_INDEX
from npu_lab.isa.vector.gather_mask import GATHER_BY_PATTERN, Compaction
from npu_lab.isa.vector.sort_composite import merge_runs
from npu_lab.isa.vector.sorting import RECORD_BYTES, RUN_LENGTH, SORT32
from npu_lab.library import matrix_ops
from npu_lab.library.composite import Routine
from npu_lab.library.matrix_ops import MatrixView
from npu_lab.machine.constants import BLOCK_BYTES, round_up
from npu_lab.machine.dtypes import FLOATS, int32, uint32
from npu_lab.machine.source_location import SourceLocation


class TopKArguments(NamedTuple):
    values: OperandSlice
    indices: OperandSlice
    src: OperandSlice
    src_indices: OperandSlice | None
    finished: OperandSlice | None  # per row: whether all its indices are set to `width`
    tmp: OperandSlice | None
    k: int
    rows: int
    pitch: int  # scores per row, including padding
    width: int  # scores per row, excluding padding
    is_largest: bool
    is_small: bool  # rows of 32 with contiguous results; otherwise each is block-aligned


def top_k(core: Core, site: SourceLocation, arguments: TopKArguments) -> None:
    with Routine(core, site, "TopK") as routine:
        routine.require_dtypes((arguments.values, arguments.src), *FLOATS)
        routine.require_dtypes(
            (arguments.indices, arguments.src_indices or arguments.indices), int32
        )
        routine.require_multiple("inner", arguments.pitch, RUN_LENGTH)
        routine.require_range(
            "inner", arguments.pitch, RUN_LENGTH if arguments.is_small else 4096, RUN_LENGTH
        )
        routine.require_range(
            "n", arguments.width, arguments.pitch, arguments.pitch - RUN_LENGTH + 1
        )
        routine.require_range("k", arguments.k, arguments.width)
        count = routine.require_range("outter", arguments.rows) * arguments.pitch
        routine.register_operand(arguments.src, count)
        if arguments.src_indices:
            routine.register_operand(
                arguments.src_indices, count if arguments.is_small else arguments.pitch
            )
        for result in (arguments.values, arguments.indices):
            written = routine.register_operand(
                result, (arguments.rows - 1) * _get_result_pitch(arguments, result) + arguments.k
            )
            routine.require_disjoint(written, *routine.operands[:-1])
        (_sort_short_rows if arguments.is_small else _sort_long_rows)(routine, arguments)


def _get_result_pitch(arguments: TopKArguments, result: OperandSlice) -> int:
    return (
        arguments.k
        if arguments.is_small
        else round_up(arguments.k, BLOCK_BYTES // result.dtype.size)
    )


def _sort_long_rows(routine: Routine, arguments: TopKArguments) -> None:
    pitch, dtype = arguments.pitch, arguments.src.dtype
    size_bytes = (16 if arguments.src_indices else 20) * pitch
    work = routine.allocate_scratch(arguments.tmp, size_bytes, size_bytes)
    current, alternate = work.view_as(dtype), work.view_as(dtype, RECORD_BYTES * pitch)
    indices = arguments.src_indices or work.view_as(int32, 16 * pitch)
    if not arguments.src_indices:
        routine.emit_instruction(CREATE_VEC_INDEX, indices, extent=pitch, scalar=0)
    flags = (
        routine.read_scalars(arguments.finished, arguments.rows)
        if arguments.finished
        else [np.False_] * arguments.rows
    )
    for row, is_finished in enumerate(flags):
        scores = arguments.src[row * pitch :]
        if arguments.width < pitch or not arguments.is_largest:
            routine.emit_instruction(
                ops.DUPLICATE, alternate[pitch - RUN_LENGTH :], extent=RUN_LENGTH, scalar=-np.inf
            )
            routine.emit_instruction(
                ops.MULS,
                alternate,
                scores,
                extent=arguments.width,
                scalar=1 if arguments.is_largest else -1,
            )
            scores = alternate
        routine.issue_instruction(
            SORT32, (current, scores, indices.view_as(uint32)), pitch // RUN_LENGTH
        )
        records = merge_runs(routine, current, alternate, pitch)
        values, row_indices = (
            result[row * _get_result_pitch(arguments, result) :] for result in arguments[:2]
        )
        _extract_top_k(routine, arguments, values, row_indices, records, 1)
        if is_finished.any():
            routine.emit_instruction(
                ops.DUPLICATE, row_indices, extent=arguments.k, scalar=arguments.width
            )


def _sort_short_rows(routine: Routine, arguments: TopKArguments) -> None:
    count, dtype, scores = arguments.rows * RUN_LENGTH, arguments.src.dtype, arguments.src
    size_bytes = 64 + count * (8 + 4 * (not arguments.src_indices) + 4 * (not arguments.is_largest))
    work = routine.allocate_scratch(arguments.tmp, size_bytes, size_bytes)
    records, remainder = work.view_as(dtype), work[RECORD_BYTES * count :]
    indices = arguments.src_indices or remainder.view_as(int32)
    if not arguments.src_indices:
        routine.emit_instruction(CREATE_VEC_INDEX, indices, extent=RUN_LENGTH, scalar=0)
        views = MatrixView(indices[RUN_LENGTH:], RUN_LENGTH), MatrixView(indices, 0)
        matrix_ops.apply_elementwise(
            routine, ops.COPY, views, arguments.rows - 1, range(RUN_LENGTH)
        )
        remainder = remainder[4 * count :]
    if not arguments.is_largest:
        scores = remainder.view_as(dtype)
        routine.emit_instruction(ops.MULS, scores, arguments.src, extent=count, scalar=-1)
    for first in range(0, arguments.rows, U8):
        offset, repeats = first * RUN_LENGTH, min(U8, arguments.rows - first)
        # For the largest, this pads the source itself: scratch has no copy of it.
        if arguments.width < RUN_LENGTH:
            padding = ((1 << RUN_LENGTH) - (1 << arguments.width), 0)
            form = Repeats(padding, repeats, (1, RUN_LENGTH * dtype.size // BLOCK_BYTES))
            routine.emit_instruction(ops.DUPLICATE, scores[offset:], extent=form, scalar=-np.inf)
        sorted_rows = records.view_as(dtype, RECORD_BYTES * offset)
        routine.issue_instruction(
            SORT32, (sorted_rows, scores[offset:], indices[offset:].view_as(uint32)), repeats
        )
    _extract_top_k(routine, arguments, arguments.values, arguments.indices, records, arguments.rows)


def _extract_top_k(
    routine: Routine,
    arguments: TopKArguments,
    values: OperandSlice,
    indices: OperandSlice,
    records: OperandSlice,
    list_count: int,
) -> None:
    """Extract the first k scores and indices of each of the `list_count` lists in `records`."""
    width = RECORD_BYTES // values.dtype.size
    scores = Compaction(1 if width == 2 else 3, arguments.k * width, list_count)
    routine.issue_instruction(GATHER_BY_PATTERN, (values, records), scores)
    routine.issue_instruction(
        GATHER_BY_PATTERN,
        (indices, records.view_as(int32)),
        Compaction(2, arguments.k * 2, list_count),
    )
    if not arguments.is_largest:
        routine.emit_instruction(
            ops.MULS, values, values, extent=arguments.k * list_count, scalar=-1
        )
