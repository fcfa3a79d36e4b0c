"""The host side of Exp."""

import numpy as np

from npu_lab.machine.constants import BLOCK_BYTES, round_up
from npu_lab.machine.device import current_device
from npu_lab.ops.host import arguments
from npu_lab.ops.host.tiling import choose_chunk_size, choose_core_count, create_capacity_error
from npu_lab.ops.kernels.exp import exp_kernel
from npu_lab.ops.kernels.tiling import ceil_div


def compute_reference(
    x: np.ndarray, tile: int | None = None, cores: int | None = None, buffers: int = 2
) -> np.ndarray:
    with np.errstate(all="ignore"):
        return np.asarray(np.exp(np.asarray(x).astype(np.float64)))


@arguments.attach_reference(compute_reference)
def exp(
    x: np.ndarray, tile: int | None = None, cores: int | None = None, buffers: int = 2
) -> np.ndarray:
    """e to the power of each element of `x`, in its dtype.

    tile: the elements that a core takes at a time. None chooses.
    cores: the blocks to launch. None chooses.
    buffers: of each queue; 2 is double buffering.
    """
    x = arguments.require_tensor("x", x)
    tile, cores, buffers = arguments.require_launch_options(tile, cores, buffers)
    y = np.empty_like(x)
    if x.size:
        line_bytes = current_device().chip.l2.line_bytes
        cores = cores or min(choose_core_count(x.nbytes / 32), ceil_div(x.nbytes, line_bytes))
        # Each core's range is aligned to a GM cache line, unless that would unbalance the cores.
        is_large = x.nbytes >= 32 * line_bytes * cores
        alignment = (line_bytes if is_large else BLOCK_BYTES) // x.itemsize
        tile = tile or choose_tile_size(
            round_up(ceil_div(x.size, cores), alignment), x.dtype, buffers
        )
        exp_kernel[cores](x, y, x.size, alignment, tile, buffers)
    return y


def choose_tile_size(elements_per_core: int, dtype: np.dtype, buffers: int) -> int:
    """Return a tile size, in elements, that fits UB.

    Large tiles amortise copy latency, but the first load and the last store overlap no computation.
    """
    block = BLOCK_BYTES // dtype.itemsize
    block_bytes = 2 * buffers * BLOCK_BYTES + (4 * block if dtype.name == "bfloat16" else 0)
    max_tile = current_device().chip.safe_ub_bytes // block_bytes * block
    if max_tile == 0:
        raise create_capacity_error(block_bytes)
    if buffers > 1:
        max_tile = min(
            max_tile,
            max(4096, int((elements_per_core * dtype.itemsize * 4096) ** 0.5)) // dtype.itemsize,
        )
    return choose_chunk_size(
        elements_per_core, max_tile, current_device().chip.l2.line_bytes // dtype.itemsize
    )
