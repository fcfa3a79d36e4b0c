"""LayerNorm and RmsNorm along each row. Both compute in float32, regardless of the input dtype.

A row is never split, so the scratch must hold at least one row.
"""

from typing import NamedTuple

import numpy as np

from npu_lab.isa.composite import OperandSlice
from npu_lab.isa.core import Core, Element
from npu_lab.isa.vector import elementwise as ops
from npu_lab.library import matrix_ops
from npu_lab.library.composite import Routine
from npu_lab.library.matrix_ops import MatrixView
from npu_lab.library.softmax import STRIP_WIDTH, SUM, MatrixShape
from npu_lab.machine.constants import BLOCK_BYTES, round_up
from npu_lab.machine.dtypes import FLOATS, float32
from npu_lab.machine.source_location import SourceLocation


class NormArguments(NamedTuple):
    """The arguments common to LayerNorm and RmsNorm."""

    dst: OperandSlice
    src: OperandSlice
    gamma: OperandSlice
    tmp: OperandSlice | None
    epsilon: Element
    shape: MatrixShape


class _RowNormalizer:
    """The steps common to both norms. `x` and `y` are float32 regions of the scratch."""

    x: OperandSlice
    y: OperandSlice

    def __init__(self, routine: Routine, norm: NormArguments) -> None:
        self.routine, self.norm = routine, norm
        dst, src, gamma, _tmp, _epsilon, shape = norm
        self.pitch = routine.require_multiple(
            "h_length", shape.pitch, BLOCK_BYTES // src.dtype.size
        )
        self.width = routine.require_range("original_h_length", shape.width, shape.pitch)
        count = routine.require_range("b_length * s_length", shape.rows) * self.pitch
        self.result = routine.register_operand(dst, count)
        self.source = routine.register_operand(src, count)
        routine.require_disjoint(self.result, routine.register_operand(gamma, self.pitch))
        if dst.start != src.start:
            routine.require_disjoint(self.result, self.source)
        self.min_rows = min(max(1, shape.planned_rows), shape.rows)

    def load_rows(self, first: int, height: int) -> OperandSlice:
        src = self.norm.src[first * self.pitch :]
        if src.dtype is float32:
            return src
        self.routine.emit_cast(self.x, src, height * self.pitch)
        return self.x

    def sum_rows(self, dst: OperandSlice, height: int) -> None:
        y = MatrixView(self.y, self.pitch)
        matrix_ops.reduce_rows(self.routine, SUM, dst, y, y, height, self.width)

    def apply_row_values(
        self,
        subtracts: bool,
        dst: OperandSlice,
        src: OperandSlice,
        values: OperandSlice,
        height: int,
        by_scalar: bool,
    ) -> None:
        """Subtract or multiply by each row's element of `values`. Broadcasting overwrites `y`."""
        routine, pitch = self.routine, self.pitch
        misalignment = values.start % BLOCK_BYTES // float32.size
        if by_scalar or -(-(misalignment + height) // 8) * STRIP_WIDTH > height * pitch:
            for row, value in enumerate(routine.read_scalars(values, height)):
                op, scalar = (ops.ADDS, np.negative(value)) if subtracts else (ops.MULS, value)
                routine.emit_instruction(
                    op, dst[row * pitch :], src[row * pitch :], extent=pitch, scalar=scalar
                )
        else:
            matrix_ops.broadcast_to_blocks(
                routine, self.y, values[-misalignment:], misalignment + height
            )
            views = (
                MatrixView(dst, pitch),
                MatrixView(src, pitch),
                MatrixView.from_row_blocks(self.y[8 * misalignment :]),
            )
            matrix_ops.apply_elementwise(
                routine, ops.SUB if subtracts else ops.MUL, views, height, range(pitch)
            )

    def apply_affine(
        self, normalized: OperandSlice, first: int, height: int, beta: OperandSlice | None
    ) -> None:
        """Multiply by gamma, add `beta` if present, and write the rows of dst from `first` on."""
        routine, dst = self.routine, self.norm.dst[first * self.pitch :]
        out = dst if dst.dtype is float32 else normalized
        for op, weights in ((ops.MUL, self.norm.gamma), (ops.ADD, beta)):
            if weights and weights.dtype is not float32:
                routine.emit_cast(self.y, weights, self.pitch)
                weights = self.y
            if weights:
                views = (
                    MatrixView(out, self.pitch),
                    MatrixView(normalized, self.pitch),
                    MatrixView(weights, 0),
                )
                matrix_ops.apply_elementwise(routine, op, views, height, range(self.pitch))
                normalized = out
        if out is not dst:
            routine.emit_cast(dst, out, height * self.pitch)


def rms_norm(
    core: Core, site: SourceLocation, norm: NormArguments, reciprocal: Element, basic_block: bool
) -> None:
    """Apply RmsNorm. `reciprocal` is the tiling's 1 / H.

    Unless `basic_block` is set, the row factors pass through the scalar unit.
    """
    with Routine(core, site, "RmsNorm") as routine:
        routine.require_dtypes((norm.dst, norm.src, norm.gamma), *FLOATS)
        normalizer, row_count = _RowNormalizer(routine, norm), norm.shape.rows
        if basic_block:
            routine.require_range(
                "h_length",
                routine.require_multiple("h_length", normalizer.pitch, STRIP_WIDTH),
                1984,
            )
            routine.require_multiple("b_length * s_length", row_count, 8)
        region_count = 1 if norm.src.dtype is float32 else 2

        def count_scratch_bytes(height: int) -> int:
            return 4 * (region_count * height * normalizer.pitch + round_up(height, 8))

        tmp = routine.allocate_scratch(
            norm.tmp, count_scratch_bytes(normalizer.min_rows), count_scratch_bytes(row_count)
        ).view_as(float32)
        rows_per_pass = max(
            n for n in range(1, min(row_count, 255) + 1) if count_scratch_bytes(n) <= 4 * tmp.size
        )
        region_size = rows_per_pass * normalizer.pitch
        normalizer.y = tmp
        normalizer.x = tmp[region_size:]
        factors = tmp[region_count * region_size :]
        for first, height in matrix_ops.split_passes(row_count, rows_per_pass):
            x = normalizer.load_rows(first, height)
            routine.emit_instruction(ops.MUL, normalizer.y, x, x, extent=height * normalizer.pitch)
            normalizer.sum_rows(factors, height)
            # Compute 1 / sqrt(v) as exp(-0.5 * ln(v)), since the chip's rsqrt has low precision.
            for op, scalar in (
                (ops.MULS, reciprocal),
                (ops.ADDS, norm.epsilon),
                (ops.LN, None),
                (ops.MULS, -0.5),
                (ops.EXP, None),
            ):
                routine.emit_instruction(op, factors, factors, extent=height, scalar=scalar)
            normalized = norm.dst[first * normalizer.pitch :] if region_count == 1 else x
            normalizer.apply_row_values(False, normalized, x, factors, height, not basic_block)
            normalizer.apply_affine(normalized, first, height, None)


def layer_norm(
    core: Core,
    site: SourceLocation,
    norm: NormArguments,
    beta: OperandSlice,
    statistics: tuple[OperandSlice, OperandSlice],
    reuses_source: bool,
    outputs_rstd: bool,
) -> None:
    """Apply LayerNorm. `statistics` receive each row's mean and variance.

    With `outputs_rstd`, the second is 1 / sqrt(variance + epsilon) instead.
    """
    with Routine(core, site, "LayerNorm") as routine:
        same_dtype_operands = () if outputs_rstd else (norm.gamma, *statistics)
        routine.require_dtypes((norm.dst, norm.src, *same_dtype_operands), *FLOATS)
        routine.require_dtypes((norm.gamma, beta), *FLOATS)
        routine.require_dtypes(statistics, *((float32,) if outputs_rstd else FLOATS))
        normalizer, row_count = _RowNormalizer(routine, norm), norm.shape.rows
        routine.require_disjoint(
            normalizer.result, routine.register_operand(beta, normalizer.pitch)
        )
        if outputs_rstd and norm.dst.start == norm.src.start:
            routine.require_disjoint(normalizer.result, normalizer.source)
        for statistic in statistics:
            routine.require_disjoint(
                routine.register_operand(statistic, row_count), *routine.operands[:-1]
            )
        clobbers_source = reuses_source and norm.src.dtype is float32
        row_bytes = (2 if clobbers_source else 3) * 4 * normalizer.pitch
        padded = round_up(row_count, 8)
        minimum_bytes, maximum_bytes = (
            height * row_bytes + 8 * padded for height in (normalizer.min_rows, row_count)
        )
        tmp = routine.allocate_scratch(norm.tmp, minimum_bytes, maximum_bytes).view_as(float32)
        rows_per_pass = min((4 * tmp.size - 8 * padded) // row_bytes, matrix_ops.MAX_ROWS)
        normalizer.x = tmp[2 * padded :]
        normalizer.y = tmp[2 * padded + rows_per_pass * normalizer.pitch :]
        _emit_layer_norm(
            normalizer, beta, statistics, (tmp, tmp[padded:]), rows_per_pass, outputs_rstd
        )
        if clobbers_source and norm.dst.start != norm.src.start:
            routine.clobbered_spans += normalizer.source.spans


def _emit_layer_norm(
    normalizer: _RowNormalizer,
    beta: OperandSlice,
    statistics: tuple[OperandSlice, OperandSlice],
    moments: tuple[OperandSlice, OperandSlice],
    rows_per_pass: int,
    outputs_rstd: bool,
) -> None:
    routine, row_count, (mean, variance) = normalizer.routine, normalizer.norm.shape.rows, moments
    for first, height in matrix_ops.split_passes(row_count, rows_per_pass):
        x, count = normalizer.load_rows(first, height), height * normalizer.pitch
        routine.emit_instruction(
            ops.MULS, normalizer.y, x, extent=count, scalar=1 / normalizer.width
        )
        normalizer.sum_rows(mean[first:], height)
        normalizer.apply_row_values(True, normalizer.x, x, mean[first:], height, False)
        routine.emit_instruction(ops.MUL, normalizer.y, normalizer.x, normalizer.x, extent=count)
        routine.emit_instruction(
            ops.MULS, normalizer.y, normalizer.y, extent=count, scalar=1 / normalizer.width
        )
        normalizer.sum_rows(variance[first:], height)

    _write_statistic(routine, statistics[0], mean, row_count)
    if not outputs_rstd:
        _write_statistic(routine, statistics[1], variance, row_count)
    routine.emit_instruction(
        ops.ADDS, variance, variance, extent=row_count, scalar=normalizer.norm.epsilon
    )
    routine.emit_instruction(ops.SQRT, variance, variance, extent=row_count)
    chunk_size = min(rows_per_pass * normalizer.pitch, round_up(row_count, 8))
    routine.emit_instruction(ops.DUPLICATE, normalizer.y, extent=chunk_size, scalar=1)
    for first in range(0, row_count, chunk_size):
        routine.emit_instruction(
            ops.DIV,
            variance[first:],
            normalizer.y,
            variance[first:],
            extent=min(chunk_size, row_count - first),
        )
    if outputs_rstd:
        _write_statistic(routine, statistics[1], variance, row_count)

    for first, height in matrix_ops.split_passes(row_count, rows_per_pass):
        if row_count > rows_per_pass:  # otherwise `x` still holds the centred rows
            normalizer.apply_row_values(
                True, normalizer.x, normalizer.load_rows(first, height), mean[first:], height, False
            )
        normalizer.apply_row_values(
            False, normalizer.x, normalizer.x, variance[first:], height, False
        )
        normalizer.apply_affine(normalizer.x, first, height, beta)


def _write_statistic(routine: Routine, dst: OperandSlice, values: OperandSlice, count: int) -> None:
    if dst.dtype is float32:
        routine.emit_instruction(ops.MULS, dst, values, extent=count, scalar=1)
    else:
        routine.emit_cast(dst, values, count)
