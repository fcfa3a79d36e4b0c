"""Exp and LayerNorm with int8 results. An int8 code represents the value code * scale.

The vector unit has no int8 arithmetic, and casts int8 only to and from float16. So int8 saves bytes
only in GM: the computation in UB is still in float32.
"""

import math

import npu_lab.asc as asc
from npu_lab.ops.kernels.buffers import LayerNormBuffers
from npu_lab.ops.kernels.exp import copy_in as enqueue_tile
from npu_lab.ops.kernels.exp import copy_out as store_tile
from npu_lab.ops.kernels.exp import get_core_range
from npu_lab.ops.kernels.layer_norm import (
    Options,
    accumulate_statistics,
    invert_deviation,
    sum_squares,
)
from npu_lab.ops.kernels.layout import Rows, Tensor, to_repeat_count, to_runtime_scalar
from npu_lab.ops.kernels.stages import (
    copy_in,
    copy_out,
    create_global_tensor,
    pad_tail,
    start_group,
)
from npu_lab.ops.kernels.tiling import Tiling, round_up

INT8_MAX = 127.0
SATURATED_EXPONENT = math.log(128)
FLOAT32_MIN_NORMAL = 1.1754943508222875e-38  # the smallest normal float32
# Rounding to nearest twice would turn 2.5004 into 2.5 and then 2. Rounding to odd makes no ties.
TO_HALF, TO_INT8 = asc.RoundMode.CAST_ODD, asc.RoundMode.CAST_RINT

Address = asc.GlobalAddress


@asc.jit
def exp_int8_kernel(
    q: Address, y: Address, total: int, unit: int, tile: int, scale: float, shift: float
) -> None:
    """Compute exp(q * scale) / out_scale as exp(q * scale + shift), which avoids overflow."""
    q_gm, y_gm, pipe = create_global_tensor(q), create_global_tensor(y), asc.TPipe()
    in_queue, out_queue = asc.TQue(asc.TPosition.VECIN, 1), asc.TQue(asc.TPosition.VECOUT, 1)
    half_buf, work_buf = asc.TBuf(asc.TPosition.VECCALC), asc.TBuf(asc.TPosition.VECCALC)
    pipe.init_buffer(in_queue, 2, tile)
    pipe.init_buffer(out_queue, 2, tile)
    pipe.init_buffer(half_buf, tile * 2)
    pipe.init_buffer(work_buf, tile * 4)
    halves, work = half_buf.get(asc.float16), work_buf.get(asc.float32)

    first, stop = get_core_range(total, unit)
    for start in range(first, stop, tile):
        count = tile if stop - start > tile else stop - start
        enqueue_tile(in_queue, q_gm[start:], count, asc.int8)
        q_tile = in_queue.deque(asc.int8)
        asc.cast(halves, q_tile, asc.RoundMode.CAST_NONE, count)
        in_queue.free_tensor(q_tile)
        asc.cast(work, halves, asc.RoundMode.CAST_NONE, count)
        asc.muls(work, work, scale, count)
        asc.adds(work, work, shift, count)
        asc.mins(work, work, SATURATED_EXPONENT, count)
        asc.exp(work, work, count)
        asc.cast(halves, work, TO_HALF, count)
        y_tile = out_queue.alloc_tensor(asc.int8)
        asc.cast(y_tile, halves, TO_INT8, count)  # it saturates at 127
        out_queue.enque(y_tile)
        store_tile(out_queue, y_gm[start:], count, asc.int8)


@asc.jit
def layer_norm_int8_resident(
    x: Address,
    gamma: Address,
    beta: Address,
    q: Address,
    scales: Address,
    rows: int,
    eps: float,
    tiling: asc.ConstExpr[Tiling],
    options: asc.ConstExpr[Options],
) -> None:
    """The steps of `layer_norm_resident`, and then each row's scale, all before it leaves UB."""
    x_gm, q_gm, scales_gm = (
        create_global_tensor(x),
        create_global_tensor(q),
        create_global_tensor(scales),
    )
    ub, tile, one_row = LayerNormBuffers(tiling), Rows(tiling), Rows(tiling._replace(lines=1))
    work, scratch, length = ub.work, ub.scratch, tiling.length
    mean, moment, scale, lengths = ub.stats[0], ub.stats[1], ub.stats[2], ub.stats[3]
    asc.duplicate(lengths, float(length), tiling.lines)
    copy_in(ub, ub.gamma, create_global_tensor(gamma), one_row, 1, length)
    copy_in(ub, ub.beta, create_global_tensor(beta), one_row, 1, length)
    for group in range(asc.get_block_idx(), tiling.count_groups(rows), asc.get_block_num()):
        first, lines = start_group(group, rows, work, tiling)
        copy_in(ub, work, x_gm[first:], tile, lines, length)
        if options.about_origin:
            tile.extract_first_column(mean, work)
            tile.apply_statistic(asc.sub, work, mean, scratch)
        tile.reduce_lines(asc.add, mean, work, scratch)
        asc.div(mean, mean, lengths, tiling.lines)
        tile.apply_statistic(asc.sub, work, mean, scratch)
        sum_squares(ub, moment, tile.size)
        invert_deviation(ub, eps, options.method)
        tile.apply_statistic(asc.mul, work, moment, scratch)
        tile.apply_affine(work, ub.gamma, ub.beta)
        compute_max_magnitude(ub, scale, tile.size)
        store_scales(ub, scales_gm[group * tiling.lines :], scale, lines)
        quantise_rows(ub, q_gm[first:], scale, lines, length)


@asc.jit
def layer_norm_int8_streamed(
    x: Address,
    gamma: Address,
    beta: Address,
    q: Address,
    scales: Address,
    rows: int,
    eps: float,
    tiling: asc.ConstExpr[Tiling],
    options: asc.ConstExpr[Options],
) -> None:
    """A row longer than a tile is read three times: for its statistics, its scale and its codes."""
    x_gm, q_gm, scales_gm = (
        create_global_tensor(x),
        create_global_tensor(q),
        create_global_tensor(scales),
    )
    gamma_gm, beta_gm, ub = (
        create_global_tensor(gamma),
        create_global_tensor(beta),
        LayerNormBuffers(tiling),
    )
    mean, moment, origin, scale, part = (
        ub.stats[0],
        ub.stats[1],
        ub.stats[2],
        ub.stats[3],
        ub.stats[4],
    )
    length, width = tiling.length, to_runtime_scalar(tiling.width)
    for row in range(asc.get_block_idx(), rows, asc.get_block_num()):
        first = row * length
        asc.duplicate(mean, 0.0, 1)
        asc.duplicate(moment, 0.0, 1)
        for start in range(0, length, width):
            count = width if length - start > width else length - start
            pad_tail(ub, ub.work, 0.0)
            copy_in(ub, ub.work, x_gm[first + start :], ub.tile, 1, count)
            if start == 0:
                Rows(tiling).extract_first_column(origin, ub.work)
            accumulate_statistics(ub, start, count, options)
        invert_deviation(ub, eps, options.method)
        asc.duplicate(scale, 0.0, 1)
        for start in range(0, length, width):
            count = width if length - start > width else length - start
            normalise_tile(ub, x_gm[first + start :], gamma_gm[start:], beta_gm[start:], count)
            compute_max_magnitude(ub, part, count)
            asc.max(scale, scale, part, 1)
        store_scales(ub, scales_gm[row:], scale, 1)
        for start in range(0, length, width):
            count = width if length - start > width else length - start
            normalise_tile(ub, x_gm[first + start :], gamma_gm[start:], beta_gm[start:], count)
            quantise_rows(ub, q_gm[first + start :], scale, 1, count)


def normalise_tile(
    ub: LayerNormBuffers,
    x: asc.GlobalTensor,
    gamma: asc.GlobalTensor,
    beta: asc.GlobalTensor,
    count: int,
) -> None:
    """Compute one tile of a long row's LayerNorm in `work`. The mean is relative to `origin`."""
    tile, (mean, moment, origin, *_) = Rows(ub.tiling), ub.stats
    for target, source in ((ub.work, x), (ub.gamma, gamma), (ub.beta, beta)):
        copy_in(ub, target, source, tile, 1, count)
    tile.apply_statistic(asc.sub, ub.work, origin, ub.scratch)
    tile.apply_statistic(asc.sub, ub.work, mean, ub.scratch)
    tile.apply_statistic(asc.mul, ub.work, moment, ub.scratch)
    tile.apply_affine(ub.work, ub.gamma, ub.beta)


def compute_max_magnitude(ub: LayerNormBuffers, stat: Tensor, count: int) -> None:
    pad_tail(ub, ub.squares, 0.0)
    asc.abs(ub.squares, ub.work, count)
    ub.tile.reduce_lines(asc.max, stat, ub.squares, ub.scratch)


def store_scales(ub: LayerNormBuffers, target: asc.GlobalTensor, scale: Tensor, lines: int) -> None:
    """Convert each row's largest magnitude to its scale, and store it in `target`."""
    count = ub.tiling.lines
    asc.muls(scale, scale, 1 / INT8_MAX, count)
    copy_out(ub, target, scale, Rows(Tiling(count, 1, 4, 1, width=count)), 1, lines)
    asc.maxs(
        scale, scale, FLOAT32_MIN_NORMAL, count
    )  # a row of zeros has the scale 0, and 0 / 0 is NaN


def quantise_rows(
    ub: LayerNormBuffers, target: asc.GlobalTensor, scale: Tensor, lines: int, count: int
) -> None:
    """Divide the rows in `work` by their scales, round them, and write them as int8."""
    tile, halves = Rows(ub.tiling), ub.squares.reinterpret_cast(asc.float16)
    tile.apply_statistic(asc.div, ub.work, scale, ub.scratch)
    if tile.rows == 1 or tile.pitch == tile.columns:
        size = tile.count_elements(lines, count)
        asc.cast(halves, ub.work, TO_HALF, size)
    else:
        # Each row is a burst, which starts on a block of 32 int8, so the row pitch grows.
        pitch = round_up(tile.columns, 32)
        size = lines * pitch
        for row, column, start, mask, repeats, is_vertical, stride in tile.strips:
            strides = asc.UnaryRepeatParams(1, 1, pitch // 16 if is_vertical else 4, stride)
            narrow = halves[row * pitch + column :]
            asc.cast(narrow, ub.work[start:], TO_HALF, mask, to_repeat_count(repeats), strides)
    q_tile = ub.out_queue.alloc_tensor(asc.int8)
    asc.cast(q_tile, halves, TO_INT8, size)
    ub.out_queue.enque(q_tile)
    q_tile = ub.out_queue.deque(asc.int8)
    [copy] = tile.plan_copies(lines, count, 1)
    asc.data_copy_pad(target, q_tile, asc.DataCopyExtParams(copy.bursts, copy.burst_bytes, 0, 0, 0))
    ub.out_queue.free_tensor(q_tile)
