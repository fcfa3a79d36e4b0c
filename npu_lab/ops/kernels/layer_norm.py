"""LayerNorm: (x - mean) / sqrt(variance + eps) * gamma + beta along each row.

`layer_norm_resident` is the whole operator, so read it first. `layer_norm_streamed` takes the same
steps on rows that pass through UB in several tiles. In both, `moment` is first a sum of squares,
and then the scale: 1 / sqrt(variance + eps).
"""

import math
from typing import NamedTuple

import npu_lab.asc as asc
from npu_lab.ops.kernels.buffers import LayerNormBuffers
from npu_lab.ops.kernels.exp import get_core_range
from npu_lab.ops.kernels.layout import BLOCK, Rows, Tensor, to_runtime_scalar
from npu_lab.ops.kernels.stages import (
    copy_in,
    copy_out,
    create_global_tensor,
    pad_tail,
    start_group,
)
from npu_lab.ops.kernels.tiling import Tiling

FLOAT32_MAX = 3.4028234663852886e38  # of float32
GELU_LINEAR = -2 * math.sqrt(2 / math.pi)
GELU_CUBIC = GELU_LINEAR * 0.044715

Address = asc.GlobalAddress


class Options(NamedTuple):
    method: str
    gelu: bool
    # A rounding error in the mean turns a constant row into noise, which the tiny deviation
    # amplifies. So a sum that could round or overflow is relative to the row's first value.
    about_origin: bool


@asc.jit
def layer_norm_resident(
    x: Address,
    gamma: Address,
    beta: Address,
    y: Address,
    rows: int,
    eps: float,
    tiling: asc.ConstExpr[Tiling],
    options: asc.ConstExpr[Options],
) -> None:
    """Rows stay in UB, so a second pass costs no traffic: "two_pass" equals "welford"."""
    x_gm, y_gm, ub = create_global_tensor(x), create_global_tensor(y), LayerNormBuffers(tiling)
    tile, one_row = Rows(tiling), Rows(tiling._replace(lines=1))
    work, scratch, length = ub.work, ub.scratch, tiling.length
    mean, moment, origin, lengths = ub.stats[0], ub.stats[1], ub.stats[2], ub.stats[3]
    asc.duplicate(lengths, float(length), tiling.lines)
    if asc.get_block_idx() < tiling.count_groups(rows):
        copy_in(ub, ub.gamma, create_global_tensor(gamma), one_row, 1, length)
        copy_in(ub, ub.beta, create_global_tensor(beta), one_row, 1, length)
    for group in range(asc.get_block_idx(), tiling.count_groups(rows), asc.get_block_num()):
        first, lines = start_group(group, rows, work, tiling)
        copy_in(ub, work, x_gm[first:], tile, lines, length)
        if options.method == "single_pass":
            sum_squares(ub, moment, tile.size)
        if options.about_origin:
            tile.extract_first_column(origin, work)
            tile.apply_statistic(asc.sub, work, origin, scratch)
        tile.reduce_lines(asc.add, mean, work, scratch)
        asc.div(mean, mean, lengths, tiling.lines)  # a rounded 1 / length would spoil an exact mean
        tile.apply_statistic(asc.sub, work, mean, scratch)  # now each row is centred on 0
        if options.method != "single_pass":
            sum_squares(ub, moment, tile.size)
        elif options.about_origin:
            asc.add(mean, mean, origin, tiling.lines)
        invert_deviation(ub, eps, options.method)
        tile.apply_statistic(asc.mul, work, moment, scratch)
        tile.apply_affine(work, ub.gamma, ub.beta)
        if options.gelu:
            apply_gelu(work, ub.squares, tile.size)
        copy_out(ub, y_gm[first:], work, tile, lines, length)


def sum_squares(ub: LayerNormBuffers, stat: Tensor, count: int) -> None:
    pad_tail(ub, ub.squares, 0.0)
    asc.mul(ub.squares, ub.work, ub.work, count)
    ub.tile.reduce_lines(asc.add, stat, ub.squares, ub.scratch)


def invert_deviation(ub: LayerNormBuffers, eps: float, method: str) -> None:
    (mean, moment, *_, spare), count = ub.stats, ub.tiling.lines
    asc.muls(moment, moment, 1 / ub.tiling.length, count)
    if method == "single_pass":
        # E[x^2] - mean^2 cancels when the mean is large, and can even come out negative.
        asc.mul(spare, mean, mean, count)
        asc.mins(spare, spare, FLOAT32_MAX, count)  # or a huge constant row gives inf - inf
        asc.sub(moment, moment, spare, count)
        asc.maxs(moment, moment, 0.0, count)
    asc.adds(moment, moment, eps, count)
    asc.sqrt(moment, moment, count)  # `rsqrt` would save a step, but is good to only three digits
    asc.duplicate(spare, 1.0, count)
    asc.div(moment, spare, moment, count)


def apply_gelu(y: Tensor, gate: Tensor, count: int) -> None:
    """Apply GELU to `y`. The chip has no tanh, but y/2 * (1 + tanh(u)) = y / (1 + exp(-2u))."""
    asc.mul(gate, y, y, count)
    asc.muls(gate, gate, GELU_CUBIC, count)
    asc.adds(gate, gate, GELU_LINEAR, count)
    asc.mul(gate, gate, y, count)
    asc.exp(gate, gate, count)
    asc.adds(gate, gate, 1.0, count)
    asc.div(y, y, gate, count)


@asc.jit
def layer_norm_streamed(
    x: Address,
    gamma: Address,
    beta: Address,
    y: Address,
    rows: int,
    eps: float,
    tiling: asc.ConstExpr[Tiling],
    options: asc.ConstExpr[Options],
) -> None:
    """Rows longer than a tile: first the statistics of a batch of rows, then their results."""
    x_gm, y_gm, ub = create_global_tensor(x), create_global_tensor(y), LayerNormBuffers(tiling)
    gamma_gm, beta_gm = create_global_tensor(gamma), create_global_tensor(beta)
    tile, work, scratch, length = Rows(tiling), ub.work, ub.scratch, tiling.length
    width = to_runtime_scalar(tiling.width)  # so that `count` can be cast, whichever value it takes
    mean, moment, origin, spare = ub.stats[0], ub.stats[1], ub.stats[2], ub.stats[4]
    first_row, stop_row = get_core_range(rows, 1)
    for row in range(first_row, stop_row, tiling.batch):
        slots = stop_row - row if stop_row - row < tiling.batch else tiling.batch
        for slot in range(slots):
            first = (row + slot) * length
            asc.duplicate(mean, 0.0, 1)
            asc.duplicate(moment, 0.0, 1)
            for start in range(0, length, width):
                count = width if length - start > width else length - start
                pad_tail(ub, work, 0.0)
                copy_in(ub, work, x_gm[first + start :], tile, 1, count)
                if options.about_origin:
                    if start == 0:
                        tile.extract_first_column(origin, work)
                accumulate_statistics(ub, start, count, options)
            if options.method != "welford":
                asc.duplicate(spare, float(length), 1)
                asc.div(mean, mean, spare, 1)
            if options.about_origin:
                asc.add(mean, mean, origin, 1)
            if options.method == "two_pass":
                for start in range(0, length, width):
                    count = width if length - start > width else length - start
                    copy_in(ub, work, x_gm[first + start :], tile, 1, count)
                    tile.apply_statistic(asc.sub, work, mean, scratch)
                    sum_squares(ub, spare, count)
                    asc.add(moment, moment, spare, 1)
            invert_deviation(ub, eps, options.method)
            asc.muls(ub.means[slot * BLOCK :], mean, 1.0, 1)
            asc.muls(ub.scales[slot * BLOCK :], moment, 1.0, 1)
        for start in range(0, length, width):
            count = width if length - start > width else length - start
            copy_in(ub, ub.gamma, gamma_gm[start:], tile, 1, count)
            copy_in(ub, ub.beta, beta_gm[start:], tile, 1, count)
            for slot in range(slots):
                offset = (row + slot) * length + start
                copy_in(ub, work, x_gm[offset:], tile, 1, count)
                tile.apply_statistic(asc.sub, work, ub.means[slot * BLOCK :], scratch)
                tile.apply_statistic(asc.mul, work, ub.scales[slot * BLOCK :], scratch)
                tile.apply_affine(work, ub.gamma, ub.beta)
                if options.gelu:
                    apply_gelu(work, ub.squares, count)
                copy_out(ub, y_gm[offset:], work, tile, 1, count)


def accumulate_statistics(
    ub: LayerNormBuffers, previous_count: int, count: int, options: Options
) -> None:
    """Merge the `count` values in `work` into the statistics of `previous_count` values."""
    tile, work, scratch = ub.tile, ub.work, ub.scratch
    mean, moment, origin, part, spare = ub.stats
    if options.method == "single_pass":
        sum_squares(ub, spare, count)
        asc.add(moment, moment, spare, 1)
    if options.about_origin:  # the subtraction also shifts the padding, so sum a padded copy
        tile.apply_statistic(asc.sub, work, origin, scratch)
        pad_tail(ub, ub.squares, 0.0)
        asc.muls(ub.squares, work, 1.0, count)
    tile.reduce_lines(asc.add, part, ub.squares if options.about_origin else work, scratch)
    if options.method != "welford":
        asc.add(mean, mean, part, 1)
        return
    # Chan's update: the tile's centred squares, plus a term for the difference of the means.
    previous_weight, tile_weight = previous_count.cast(asc.float32), count.cast(asc.float32)  # type: ignore[attr-defined]
    asc.duplicate(spare, tile_weight, 1)
    asc.div(part, part, spare, 1)
    tile.apply_statistic(asc.sub, work, part, scratch)
    sum_squares(ub, spare, count)
    asc.add(moment, moment, spare, 1)
    gap, weight = part, tile_weight / (previous_weight + tile_weight)
    asc.sub(gap, part, mean, 1)
    asc.axpy(mean, gap, weight, 1)
    asc.muls(spare, gap, previous_weight * weight, 1)
    asc.mul_add_dst(moment, spare, gap, 1)
