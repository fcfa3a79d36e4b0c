"""The host side of Softmax with top-k."""

import numpy as np

from npu_lab.machine.device import current_device
from npu_lab.ops.host import arguments, softmax
from npu_lab.ops.host.tiling import choose_chunk_size, choose_core_count, create_capacity_error
from npu_lab.ops.kernels import top_k as kernels
from npu_lab.ops.kernels.buffers import compute_ub_bytes
from npu_lab.ops.kernels.softmax import compute_record_size, get_statistics_layout
from npu_lab.ops.kernels.tiling import Tiling, ceil_div, round_up
from npu_lab.ops.kernels.top_k import RECORD_SIZE, RUN_LENGTH

MAX_K = 1024  # a tile holds at least k scores, and each takes about 44 bytes of UB
MAX_WIDTH = 4096  # a round figure that fits the UB of a 910B
MIN_PART_LENGTH = 2048  # elements: for a shorter part, the barrier costs more than it saves
ROW_TO_WORKSPACE_RATIO = 32  # the minimum ratio of a row's bytes to those of its candidates


def compute_reference(x: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    logits = np.atleast_1d(x).astype(np.float64)
    # The sort is stable, so ties go to the lower index. The chip ranks NaN above everything.
    indices = np.lexsort((-logits, ~np.isnan(logits)))[..., :k]
    return np.take_along_axis(softmax.compute_reference(logits), indices, -1), indices.astype(
        np.int32
    )


@arguments.attach_reference(compute_reference)
def softmax_topk(x: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The `k` largest probabilities of Softmax along the last axis, and their int32 indices.

    The probabilities are over the whole row, largest first, in the dtype of `x`. Of equal logits
    the one with the lower index comes first.
    """
    x = arguments.require_tensor("x", x)
    *outer, length = x.shape or (1,)
    if length == 0:
        raise ValueError(f"x needs at least one element in its last axis, not shape {x.shape}")
    k = arguments.require_integer("k", k, 1, min(length, MAX_K))
    values, indices = np.empty((*outer, k), x.dtype), np.empty((*outer, k), np.int32)
    if rows := x.size // length:
        cores = choose_core_count(x.size * 1.5)
        tiling = plan_tiling(length, k, x.itemsize, cores // rows)
        if tiling.parts == 1:
            kernels.softmax_topk_rows[min(cores, rows)](x, values, indices, rows, k, tiling)
        else:
            part_count = rows * tiling.parts
            statistics = np.zeros((part_count, compute_record_size(tiling)), np.float32)
            candidates = np.zeros((part_count, RECORD_SIZE * k), np.float32)
            kernels.softmax_topk_split[part_count](
                x, values, indices, statistics, candidates, k, tiling
            )
    return values, indices


def plan_tiling(length: int, k: int, itemsize: int, cores_per_row: int) -> Tiling:
    """Return the tiling with the most parts that cores and workspace allow, and largest tile."""
    max_parts = length * itemsize // (ROW_TO_WORKSPACE_RATIO * 8 * (k + 1))
    for parts in range(max(1, min(cores_per_row, max_parts, length // MIN_PART_LENGTH)), 0, -1):
        # The queues also carry records and indices, and `work` the parts' statistics.
        initial = Tiling(length, 1, itemsize, 2, parts=parts, reserve=4 * k // itemsize)
        if parts > 1:
            initial = initial._replace(
                reserve=max(
                    8 * k * parts // itemsize, 3 * get_statistics_layout(initial, parts).size
                )
            )
        for max_width in range(MAX_WIDTH, k - 1, -RUN_LENGTH):
            width = round_up(
                max(k, choose_chunk_size(length, max_width, RUN_LENGTH, parts)), RUN_LENGTH
            )
            tiling = initial._replace(width=width)
            size_bytes = compute_ub_bytes(tiling) + sum(kernels.compute_top_k_bytes(tiling, k))
            if size_bytes <= current_device().chip.safe_ub_bytes:
                return tiling._replace(parts=ceil_div(length, tiling.span))
    raise create_capacity_error(size_bytes)
