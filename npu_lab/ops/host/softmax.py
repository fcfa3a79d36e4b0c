"""The host side of Softmax."""

import math

import numpy as np

from npu_lab.machine.device import current_device
from npu_lab.ops.host import arguments
from npu_lab.ops.host.tiling import Planner, choose_core_count, fits_in_ub
from npu_lab.ops.kernels import softmax as kernels
from npu_lab.ops.kernels.tiling import Tiling

METHODS = ("auto", "resident", "three_pass", "online", "split")
SHORT_LINE_LENGTH = 4096  # elements: a split outweighs its barrier from about three times this
KERNELS = {
    "resident": kernels.softmax_resident,
    "three_pass": kernels.softmax_three_pass,
    "online": kernels.softmax_online,
}


def compute_reference(
    x: np.ndarray,
    axis: int = -1,
    method: str = "auto",
    tile: int | None = None,
    cores: int | None = None,
    buffers: int = 2,
) -> np.ndarray:
    values = np.atleast_1d(x).astype(np.float64)
    with np.errstate(all="ignore"):
        powers = np.exp(values - values.max(axis, keepdims=True, initial=-np.inf))
        return (powers / powers.sum(axis, keepdims=True)).reshape(np.shape(x))


@arguments.attach_reference(compute_reference)
def softmax(
    x: np.ndarray,
    axis: int = -1,
    method: str = "auto",
    tile: int | None = None,
    cores: int | None = None,
    buffers: int = 2,
) -> np.ndarray:
    """exp(x) / sum(exp(x)) along `axis`, computed in float32 and returned in the dtype of `x`.

    method: "resident" keeps whole rows in UB (1 read, 1 write). "three_pass" parks the
        exponentials in the output (3 reads, 2 writes). "online" keeps a running maximum and sum
        (2 reads, 1 write). "split" spreads each row over several cores. "auto" picks by shape.
    tile: the elements that a core takes at a time; a long tile holds several rows. None chooses.
    cores: the blocks to launch. None chooses.
    buffers: of each queue; 2 is double buffering.
    """
    x = arguments.require_tensor("x", x)
    shape = x.shape or (1,)
    axis = arguments.require_integer("axis", axis, -len(shape), len(shape) - 1) % len(shape)
    arguments.require_method(method, METHODS)
    tile, cores, buffers = arguments.require_launch_options(tile, cores, buffers)
    y = np.empty_like(x)
    if x.size == 0:
        return y
    outer = math.prod(shape[:axis])
    base = Tiling(shape[axis], math.prod(shape[axis + 1 :]), x.itemsize, buffers)
    planner = Planner(base, outer, tile, cores or choose_core_count(x.size / 5))
    method, tiling = plan_launch(planner, method)
    part_count = tiling.count_groups(outer) * tiling.parts
    cores = cores or min(planner.cores, part_count)
    if method == "split":
        workspace = np.zeros((part_count, kernels.compute_record_size(tiling)), np.float32)
        kernels.softmax_split[cores](x, y, workspace, outer, tiling)
    else:
        KERNELS[method][cores](x, y, outer, tiling)
    return y


def plan_launch(planner: Planner, method: str) -> tuple[str, Tiling]:
    """Return the method to launch, with "auto" resolved, and its tiling."""
    base, chip = planner.base, current_device().chip
    if method == "resident":
        if not (resident := planner.plan_resident()):
            raise ValueError(
                f"method='resident' needs a whole row in UB, and {base.length:,} elements"
                " do not fit; use 'online', 'three_pass', 'split' or 'auto'"
            )
        return method, resident
    if method == "split" and planner.cores > chip.cores:
        raise ValueError(
            "method='split' waits for all its blocks in sync_all, so they must run at once:"
            f" cores must be from 1 to {chip.cores}, not {planner.cores}"
        )
    tiling = planner.plan_unsplit()
    banded = base._replace(lines=planner.choose_line_count(is_split=True))
    # The cores that a group could have.
    cores_per_group = planner.cores // banded.count_groups(planner.outer)
    if method == "split":
        # Each part occupies its own tile, so many short lines are faster unsplit.
        has_many_short_lines = planner.outer > 16 * chip.cores and base.length <= SHORT_LINE_LENGTH
        split_tiling = (
            None if has_many_short_lines else plan_split(planner, banded, max(2, cores_per_group))
        )
        return (method, split_tiling) if split_tiling else ("online", tiling)
    if method != "auto":
        return method, tiling
    # If only a few complete columns fit UB, their short bursts cost more than a second read.
    if 2 * tiling.lines <= planner.choose_line_count(is_split=False):
        tiling = planner.plan_streamed(base) or tiling
    is_long = base.length * tiling.lines > 3 * SHORT_LINE_LENGTH
    if (
        is_long
        and planner.cores <= chip.cores
        and (split_tiling := plan_split(planner, banded, cores_per_group))
    ):
        return "split", split_tiling
    return ("resident" if tiling.is_resident else "online"), tiling


def plan_split(planner: Planner, initial: Tiling, max_parts: int) -> Tiling | None:
    """Split each line into up to `max_parts` parts whose statistics fit UB, or return None."""
    for parts in range(min(max_parts, planner.cores, initial.length), 1, -1):
        initial = initial._replace(
            parts=parts, reserve=3 * kernels.get_statistics_layout(initial, parts).size
        )
        if fits_in_ub(initial._replace(width=3 * parts)):  # a tile as large as the tables fits too
            tiling = planner.plan_streamed(initial)
            return tiling if tiling and tiling.parts > 1 and fits_in_ub(tiling) else None
    return None
