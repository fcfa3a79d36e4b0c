"""CopyIn and CopyOut for Softmax and LayerNorm.

A tile is widened into the float32 `work` buffer as soon as it arrives, and narrowed into an output
buffer at the very end. Each queue is thus held for one instruction, and both copies overlap the
arithmetic in between.
"""

import npu_lab.asc as asc
from npu_lab.ops.kernels.buffers import Buffers
from npu_lab.ops.kernels.layout import BLOCK, Tensor, Tile, get_tile_layout
from npu_lab.ops.kernels.tiling import Tiling


def create_global_tensor(address: asc.GlobalAddress) -> asc.GlobalTensor:
    tensor = asc.GlobalTensor()
    tensor.set_global_buffer(address)
    return tensor


@asc.jit
def start_group(
    group: int, outer: int, work: Tensor, tiling: asc.ConstExpr[Tiling]
) -> tuple[int, int]:
    """Return the GM offset of `group`, and its actual number of lines (or slabs)."""
    full_count = tiling.lines
    if tiling.inner == 1:
        offset, remaining = group * (full_count * tiling.length), outer - group * full_count
        if full_count > 1:
            if (
                remaining < full_count
            ):  # Compute takes a full tile, so the missing rows become zeros
                asc.duplicate(work, 0.0, get_tile_layout(tiling).size)
    elif tiling.slabs > 1:
        full_count = tiling.slabs
        offset, remaining = (
            group * (full_count * tiling.length * tiling.inner),
            outer - group * full_count,
        )
    else:
        slab, column = group // tiling.count_groups(1), group % tiling.count_groups(1) * full_count
        offset, remaining = slab * (tiling.length * tiling.inner) + column, tiling.inner - column
    return offset, (remaining if remaining < full_count else full_count)


def pad_tail(ub: Buffers, target: Tensor, neutral: float) -> None:
    """Fill the end of `target`, past a line's partial last tile, with the identity `neutral`.

    It is called before every tile, which avoids a branch: a full tile overwrites the padding.
    """
    if tail_length := ub.tiling.length % ub.tiling.width:
        start = ub.tile.count_elements(1, tail_length) // BLOCK * BLOCK
        asc.duplicate(target[start:], neutral, ub.tile.size - start)


def copy_in(
    ub: Buffers, target: Tensor, source: asc.GlobalTensor, tile: Tile, lines: int, count: int
) -> None:
    """Load `count` values of each of `lines` lines, and widen them into `target`."""
    dtype, in_queue = source.dtype, ub.in_queue
    no_padding = asc.DataCopyPadExtParams(dtype, False, 0, 0, 0)
    in_tile = in_queue.alloc_tensor(dtype)
    for bursts, size, gm_gap, ub_gap, gm_offset, ub_offset in tile.plan_copies(
        lines, count, dtype.sizeof()
    ):
        params = asc.DataCopyExtParams(bursts, size, gm_gap, ub_gap, 0)
        asc.data_copy_pad(in_tile[ub_offset:], source[gm_offset:], params, no_padding)
    in_queue.enque(in_tile)
    in_tile = in_queue.deque(dtype)
    convert_dtype(target, in_tile, tile.count_elements(lines, count))
    in_queue.free_tensor(in_tile)


def copy_out(
    ub: Buffers, target: asc.GlobalTensor, source: Tensor, tile: Tile, lines: int, count: int
) -> None:
    dtype, out_queue = target.dtype, ub.out_queue
    out_tile = out_queue.alloc_tensor(dtype)
    convert_dtype(out_tile, source, tile.count_elements(lines, count))
    out_queue.enque(out_tile)
    out_tile = out_queue.deque(dtype)
    for bursts, size, gm_gap, ub_gap, gm_offset, ub_offset in tile.plan_copies(
        lines, count, dtype.sizeof()
    ):
        params = asc.DataCopyExtParams(bursts, size, ub_gap, gm_gap, 0)
        asc.data_copy_pad(target[gm_offset:], out_tile[ub_offset:], params)
    out_queue.free_tensor(out_tile)


def convert_dtype(target: Tensor, source: Tensor, count: int) -> None:
    if target.dtype == source.dtype:
        asc.muls(target, source, 1.0, count)
    elif target.dtype == asc.float32:
        asc.cast(target, source, asc.RoundMode.CAST_NONE, count)
    else:
        asc.cast(target, source, asc.RoundMode.CAST_RINT, count)
