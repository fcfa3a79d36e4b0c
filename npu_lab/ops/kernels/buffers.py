"""UB allocation for Softmax and LayerNorm. The host plans with the same buffer sizes."""

import npu_lab.asc as asc
from npu_lab.ops.kernels.layout import BLOCK, get_tile_layout
from npu_lab.ops.kernels.tiling import Tiling, round_up

STATISTIC_COUNT = 5  # vectors with one value for each line


def compute_buffer_bytes(tiling: Tiling) -> list[int]:
    """Return the sizes of the input tile, output tile, work buffer, scratch and statistics."""
    tile = get_tile_layout(tiling)
    count = max(tile.size, tiling.reserve)
    tile_bytes, stat_bytes = count * tiling.itemsize, round_up(tiling.lines, BLOCK) * 4
    in_bytes = max(tile_bytes, tiling.width * tiling.parameter_size)
    unaligned_sizes = [
        in_bytes,
        tile_bytes,
        count * 4,
        tile.scratch_size * 4,
        STATISTIC_COUNT * stat_bytes,
    ]
    # Large buffers are aligned to a repeat (256 bytes), to avoid bank conflicts.
    return [round_up(size, 256 if count >= 1024 else 32) for size in unaligned_sizes]


def compute_layer_norm_bytes(tiling: Tiling) -> list[int]:
    """Return the sizes of LayerNorm's squares, gamma, beta and saved statistics of a batch."""
    # At an odd number of repeats apart, gamma and beta share no bank.
    row_bytes = tiling.width * 4
    vector_bytes = round_up(row_bytes, 256) | 256 if row_bytes > 128 else round_up(row_bytes, 32)
    saved_bytes = 0 if tiling.is_resident else 2 * tiling.batch * BLOCK * 4
    return [compute_buffer_bytes(tiling)[2], vector_bytes, vector_bytes, saved_bytes]


def compute_ub_bytes(tiling: Tiling) -> int:
    in_bytes, out_bytes, *float32_bytes = compute_buffer_bytes(tiling)
    float32_bytes += compute_layer_norm_bytes(tiling) if tiling.parameter_size else []
    return tiling.buffers * (in_bytes + out_bytes) + sum(float32_bytes)


class Buffers:
    """One core's queues and float32 buffers. Every statistic starts as 1."""

    def __init__(self, tiling: Tiling) -> None:
        self.tiling, self.tile = tiling, get_tile_layout(tiling)
        in_bytes, out_bytes, work_bytes, scratch_bytes, stats_bytes = compute_buffer_bytes(tiling)
        self.pipe = pipe = asc.TPipe()
        self.in_queue = in_queue = asc.TQue(asc.TPosition.VECIN, 1)
        self.out_queue = out_queue = asc.TQue(asc.TPosition.VECOUT, 1)
        work_buf, scratch_buf, stats_buf = (asc.TBuf(asc.TPosition.VECCALC) for _ in range(3))
        pipe.init_buffer(in_queue, tiling.buffers, in_bytes)
        pipe.init_buffer(out_queue, tiling.buffers, out_bytes)
        pipe.init_buffer(work_buf, work_bytes)
        pipe.init_buffer(scratch_buf, scratch_bytes)
        pipe.init_buffer(stats_buf, stats_bytes)
        self.work, self.scratch = work_buf.get(asc.float32), scratch_buf.get(asc.float32)
        stats = stats_buf.get(asc.float32)
        asc.duplicate(stats, 1.0, stats_bytes // 4)
        self.stats = tuple(
            stats[n * round_up(tiling.lines, BLOCK) :] for n in range(STATISTIC_COUNT)
        )


class LayerNormBuffers(Buffers):
    def __init__(self, tiling: Tiling) -> None:
        super().__init__(tiling)
        squares_bytes, gamma_bytes, beta_bytes, saved_bytes = compute_layer_norm_bytes(tiling)
        squares_buf, gamma_buf, beta_buf = (asc.TBuf(asc.TPosition.VECCALC) for _ in range(3))
        self.pipe.init_buffer(squares_buf, squares_bytes)
        self.pipe.init_buffer(gamma_buf, gamma_bytes)
        self.pipe.init_buffer(beta_buf, beta_bytes)
        self.squares = squares_buf.get(asc.float32)
        self.gamma, self.beta = gamma_buf.get(asc.float32), beta_buf.get(asc.float32)
        if saved_bytes:
            saved_buf = asc.TBuf(asc.TPosition.VECCALC)
            self.pipe.init_buffer(saved_buf, saved_bytes)
            self.means = saved_buf.get(asc.float32)
            self.scales = self.means[tiling.batch * BLOCK :]
            asc.duplicate(self.means, 0.0, saved_bytes // 4)
