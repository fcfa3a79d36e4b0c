"""RMSNorm with each row spread over several cards: one all-reduce of sums."""

import numpy as np

import npu_lab as lab
import npu_lab.asc as asc
from npu_lab.helpers import double_buffered, in_gm, load, scale_for, store


def spread(x, cards):
    """A slice of every row for each card, in that card's own GM."""
    slices = np.array_split(x, cards, axis=1)
    return [lab.to_card(part, card) for card, part in enumerate(slices)]


@asc.jit
def sums_kernel(x, sums, cols: int):
    row, pipe = asc.get_block_idx(), asc.TPipe()  # a block for each row
    in_queue = double_buffered(pipe, asc.TPosition.VECIN, cols)
    out_queue = double_buffered(pipe, asc.TPosition.VECOUT, 8)
    x_local, pair = load(in_queue, in_gm(x + row * cols), cols), out_queue.alloc_tensor(x.dtype)
    asc.reduce_sum(pair, x_local, pair, cols)
    asc.mul(x_local, x_local, x_local, cols)
    asc.reduce_sum(pair[1:], x_local, pair, cols)
    in_queue.free_tensor(x_local)
    store(out_queue, in_gm(sums + row * 2), pair, 2)


def local_sums(part, card):
    sums = lab.to_card(np.empty((len(part), 2), np.float32), card)
    with lab.device(card=card):
        sums_kernel[len(part)](part, sums, part.shape[1])
    return sums


# The lesson's stub, filled in.


@asc.jit
def rms_kernel(x, sums, y, cols: int, width: int):
    row, pipe = asc.get_block_idx(), asc.TPipe()
    in_queue = double_buffered(pipe, asc.TPosition.VECIN, cols)
    out_queue = double_buffered(pipe, asc.TPosition.VECOUT, cols)
    x_local, y_local = load(in_queue, in_gm(x + row * cols), cols), out_queue.alloc_tensor(x.dtype)
    scale = scale_for(y_local, in_gm(sums).get_value(row * 2 + 1) / width)
    asc.muls(y_local, x_local, scale, cols)
    in_queue.free_tensor(x_local)
    store(out_queue, in_gm(y + row * cols), y_local, cols)


def sharded_rms(x, cards):
    ys = spread(np.empty_like(x), cards)
    parts = spread(x, cards)
    sums = [local_sums(part, card) for card, part in enumerate(parts)]
    lab.all_reduce(sums)
    for card, part in enumerate(parts):
        with lab.device(card=card):
            rms_kernel[len(x)](part, sums[card], ys[card], part.shape[1], x.shape[1])
    return np.hstack(ys)
