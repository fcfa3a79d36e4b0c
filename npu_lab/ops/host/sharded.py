"""The host side of LayerNorm on several cards. `kernels/sharded.py` explains the steps."""

import numpy as np

from npu_lab.machine.device import MAX_CARDS, device
from npu_lab.ops.host import arguments
from npu_lab.ops.host import layer_norm as one_card
from npu_lab.ops.host.tiling import Planner, choose_core_count
from npu_lab.ops.kernels.sharded import normalise_slice, slice_statistics, sums_about_centre
from npu_lab.ops.kernels.tiling import Tiling, ceil_div
from npu_lab.runtime.multi_device import all_reduce, to_card

ROWS_PER_TILE = 512  # for the kernel that works on statistics alone


def compute_reference(
    x: np.ndarray, gamma: np.ndarray, beta: np.ndarray, eps: float = 1e-5, cards: int = 4
) -> np.ndarray:
    return one_card.compute_reference(x, gamma, beta, eps)


@arguments.attach_reference(compute_reference)
def layer_norm_sharded(
    x: np.ndarray, gamma: np.ndarray, beta: np.ndarray, eps: float = 1e-5, cards: int = 4
) -> np.ndarray:
    """LayerNorm along the last axis, with that axis spread over 1 to 8 cards.

    The cards send each other three float32 values a row. Slicing `x` and joining the result cost
    no time here, since in a sharded model each slice is already on its card and stays there.
    """
    x = arguments.require_tensor("x", x)
    cards = arguments.require_integer("cards", cards, 1, MAX_CARDS)
    length = x.shape[-1] if x.ndim else 1
    gamma = one_card.require_parameter("gamma", gamma, length)
    beta = one_card.require_parameter("beta", beta, length)
    one_card.require_options(eps, gelu=False)
    cards = min(cards, length)  # every card needs at least one column
    if cards <= 1 or x.size == 0:
        return one_card.layer_norm(x, gamma, beta, eps)

    x = one_card.rescale_rows(x, eps)
    split_arrays = (
        np.array_split(array, cards, axis=-1) for array in (x.reshape(-1, length), gamma, beta)
    )
    shards = [Shard(card, *arrays) for card, arrays in enumerate(zip(*split_arrays))]
    for shard in shards:
        shard.compute_statistics()
    all_reduce([shard.centre for shard in shards], "max")
    for shard in shards:
        shard.compute_centred_sums()
    all_reduce([shard.sums for shard in shards])
    slices = [shard.normalise_rows(one_card.clamp_eps(eps), length) for shard in shards]
    return np.concatenate(slices, axis=-1).reshape(x.shape)


class Shard:
    """One card's slices of the tensors, and its three launches."""

    def __init__(self, card: int, x: np.ndarray, gamma: np.ndarray, beta: np.ndarray) -> None:
        self.card, (self.rows, self.columns) = card, x.shape
        self.x, self.gamma, self.beta = (to_card(array, card) for array in (x, gamma, beta))
        self.statistics, self.centre, self.sums = (
            to_card(np.empty((count, self.rows), np.float32), card) for count in (3, 1, 2)
        )
        # The queues also carry float32 statistics, which fit in the minimum buffer of one block.
        base = Tiling(self.columns, 1, x.itemsize, 2, parameter_size=4)
        planner = Planner(base, self.rows, None, choose_core_count(x.size / 4))
        self.tiling = planner.plan_unsplit()
        self.cores = min(planner.cores, self.tiling.count_groups(self.rows))

    def compute_statistics(self) -> None:
        with device(card=self.card):
            slice_statistics[self.cores](
                self.x, self.statistics, self.centre, self.rows, self.tiling
            )

    def compute_centred_sums(self) -> None:
        base = Tiling(min(self.rows, ROWS_PER_TILE), 1, 4, 2, parameter_size=4)
        tiling = Planner(base, 1, None, 1).plan_unsplit()
        with device(card=self.card) as card_device:
            cores = min(card_device.chip.cores, ceil_div(self.rows, tiling.width))
            arrays = self.statistics, self.centre, self.sums
            sums_about_centre[cores](*arrays, self.rows, float(self.columns), tiling)

    def normalise_rows(self, eps: float, row_length: int) -> np.ndarray:
        y = to_card(np.empty_like(self.x), self.card)
        arrays = self.x, self.gamma, self.beta, self.centre, self.sums, y
        with device(card=self.card):
            normalise_slice[self.cores](*arrays, self.rows, eps, float(row_length), self.tiling)
        return y
