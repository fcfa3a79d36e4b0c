"""LayerNorm on several cards, each of which holds a slice of every row.

Sums from different cards can simply be added, but a sum of squares cancels when the mean is large.
So the cards first agree on a *centre* for each row, and then add up their sums about it:

1. `slice_statistics`: each card finds its slice's mean, and the squares about that mean.
2. An all-reduce takes the largest of those means as the centre. It lies within the data, and for a
   constant row it is exact, which an average might not be.
3. `sums_about_centre`: each card moves its statistics to the centre, without reading x again.
4. A second all-reduce adds them, and `normalise_slice` finishes the job.
"""

import npu_lab.asc as asc
from npu_lab.ops.kernels.buffers import LayerNormBuffers
from npu_lab.ops.kernels.layer_norm import Address, Options, accumulate_statistics, sum_squares
from npu_lab.ops.kernels.layout import Rows, Tensor, to_runtime_scalar
from npu_lab.ops.kernels.stages import (
    copy_in,
    copy_out,
    create_global_tensor,
    pad_tail,
    start_group,
)
from npu_lab.ops.kernels.tiling import Tiling

WELFORD_OPTIONS = Options("welford", gelu=False, about_origin=True)


@asc.jit
def slice_statistics(
    x: Address, own: Address, centre: Address, rows: int, tiling: asc.ConstExpr[Tiling]
) -> None:
    """`own` is [3, rows]: a slice's first value, its mean less that, and its centred squares."""
    x_gm, own_gm, centre_gm = (
        create_global_tensor(x),
        create_global_tensor(own),
        create_global_tensor(centre),
    )
    ub, tile, one_row = LayerNormBuffers(tiling), Rows(tiling), Rows(tiling._replace(lines=1))
    work, length, width = ub.work, tiling.length, to_runtime_scalar(tiling.width)
    mean, moment, origin, spare = ub.stats[0], ub.stats[1], ub.stats[2], ub.stats[4]
    for group in range(asc.get_block_idx(), tiling.count_groups(rows), asc.get_block_num()):
        first, lines = start_group(group, rows, work, tiling)
        if tiling.is_resident:
            copy_in(ub, work, x_gm[first:], tile, lines, length)
            centre_resident_slices(ub, tile)
        else:
            asc.duplicate(mean, 0.0, 1)
            asc.duplicate(moment, 0.0, 1)
            for start in range(0, length, width):
                count = width if length - start > width else length - start
                pad_tail(ub, work, 0.0)
                copy_in(ub, work, x_gm[first + start :], tile, 1, count)
                if start == 0:
                    tile.extract_first_column(origin, work)
                accumulate_statistics(ub, start, count, WELFORD_OPTIONS)
        row = group * tiling.lines
        copy_out(ub, own_gm[row:], origin, one_row, 1, lines)
        copy_out(ub, own_gm[rows + row :], mean, one_row, 1, lines)
        copy_out(ub, own_gm[rows * 2 + row :], moment, one_row, 1, lines)
        asc.add(spare, origin, mean, tiling.lines)
        copy_out(ub, centre_gm[row:], spare, one_row, 1, lines)


def centre_resident_slices(ub: LayerNormBuffers, tile: Rows) -> None:
    (mean, moment, origin, _part, spare), count = ub.stats, ub.tiling.lines
    tile.extract_first_column(origin, ub.work)
    tile.apply_statistic(asc.sub, ub.work, origin, ub.scratch)
    tile.reduce_lines(asc.add, mean, ub.work, ub.scratch)
    asc.duplicate(spare, float(ub.tiling.length), count)
    asc.div(mean, mean, spare, count)
    tile.apply_statistic(asc.sub, ub.work, mean, ub.scratch)
    sum_squares(ub, moment, tile.size)


@asc.jit
def sums_about_centre(
    own: Address,
    centre: Address,
    sums: Address,
    rows: int,
    columns: float,
    tiling: asc.ConstExpr[Tiling],
) -> None:
    """Fill `sums`, [2, rows], with the sums of x - centre and its square over `columns`."""
    own_gm, centre_gm, sums_gm = (
        create_global_tensor(own),
        create_global_tensor(centre),
        create_global_tensor(sums),
    )
    ub, tile, width = LayerNormBuffers(tiling), Rows(tiling), tiling.width
    gap, other, total = ub.work, ub.squares, ub.gamma
    for row in range(asc.get_block_idx() * width, rows, asc.get_block_num() * width):
        count = width if rows - row > width else rows - row
        # The first value and the centre are close, so subtract them first: the result is exact.
        copy_in(ub, gap, own_gm[row:], tile, 1, count)
        copy_in(ub, other, centre_gm[row:], tile, 1, count)
        asc.sub(gap, gap, other, count)
        copy_in(ub, other, own_gm[rows + row :], tile, 1, count)
        asc.add(gap, gap, other, count)
        asc.muls(total, gap, columns, count)
        copy_out(ub, sums_gm[row:], total, tile, 1, count)
        copy_in(ub, other, own_gm[rows * 2 + row :], tile, 1, count)
        asc.mul_add_dst(other, total, gap, count)
        copy_out(ub, sums_gm[rows + row :], other, tile, 1, count)


@asc.jit
def normalise_slice(
    x: Address,
    gamma: Address,
    beta: Address,
    centre: Address,
    sums: Address,
    y: Address,
    rows: int,
    eps: float,
    row_length: float,
    tiling: asc.ConstExpr[Tiling],
) -> None:
    """`sums` now covers the whole row, of which `tiling.length` values are on this card."""
    x_gm, y_gm, ub = create_global_tensor(x), create_global_tensor(y), LayerNormBuffers(tiling)
    gamma_gm, beta_gm = create_global_tensor(gamma), create_global_tensor(beta)
    centre_gm, sums_gm = create_global_tensor(centre), create_global_tensor(sums)
    tile, one_row, work = Rows(tiling), Rows(tiling._replace(lines=1)), ub.work
    mean, scale, origin = ub.stats[0], ub.stats[1], ub.stats[2]
    for start in range(0, tiling.length, tiling.width):
        remaining = tiling.length - start
        count = tiling.width if remaining > tiling.width else remaining
        copy_in(ub, ub.gamma, gamma_gm[start:], one_row, 1, count)
        copy_in(ub, ub.beta, beta_gm[start:], one_row, 1, count)
        for group in range(asc.get_block_idx(), tiling.count_groups(rows), asc.get_block_num()):
            first, lines = start_group(group, rows, work, tiling)
            row = group * tiling.lines
            copy_in(ub, origin, centre_gm[row:], one_row, 1, lines)
            copy_in(ub, mean, sums_gm[row:], one_row, 1, lines)
            copy_in(ub, scale, sums_gm[rows + row :], one_row, 1, lines)
            compute_mean_and_scale(ub, mean, scale, row_length, eps)
            copy_in(ub, work, x_gm[first + start :], tile, lines, count)
            tile.apply_statistic(asc.sub, work, origin, ub.scratch)
            tile.apply_statistic(asc.sub, work, mean, ub.scratch)
            tile.apply_statistic(asc.mul, work, scale, ub.scratch)
            tile.apply_affine(work, ub.gamma, ub.beta)
            copy_out(ub, y_gm[first + start :], work, tile, lines, count)


def compute_mean_and_scale(
    ub: LayerNormBuffers, total: Tensor, squares: Tensor, row_length: float, eps: float
) -> None:
    """Convert the two sums, in place, to mean - centre and 1 / sqrt(variance + eps)."""
    spare, count = ub.stats[4], ub.tiling.lines
    asc.duplicate(spare, row_length, count)
    asc.div(total, total, spare, count)
    asc.div(squares, squares, spare, count)
    asc.mul(spare, total, total, count)
    asc.sub(squares, squares, spare, count)  # centred sums have little cancellation
    asc.maxs(squares, squares, 0.0, count)
    asc.adds(squares, squares, eps, count)
    asc.sqrt(squares, squares, count)
    asc.duplicate(spare, 1.0, count)
    asc.div(squares, spare, squares, count)
