"""Softmax with each row spread over several cards: all-reduce the maximum, then the total."""

import numpy as np

import npu_lab as lab
import npu_lab.asc as asc
from npu_lab.helpers import double_buffered, in_gm, load, store


def spread(x, cards):
    """A slice of every row for each card, in that card's own GM."""
    slices = np.array_split(x, cards, axis=1)
    return [lab.to_card(part, card) for card, part in enumerate(slices)]


# The lesson's stub, filled in.


@asc.jit
def softmax_stage(x, top, total, y, cols: int, stage: asc.ConstExpr[str]):
    row, pipe = asc.get_block_idx(), asc.TPipe()
    in_queue = double_buffered(pipe, asc.TPosition.VECIN, cols)
    x_local = load(in_queue, in_gm(x + row * cols), cols)
    out_queue = double_buffered(pipe, asc.TPosition.VECOUT, cols)
    y_local = out_queue.alloc_tensor(x.dtype)
    if stage == "top":
        asc.reduce_max(y_local, x_local, y_local, cols)
        store(out_queue, in_gm(top + row), y_local, 1)
    else:
        asc.adds(x_local, x_local, in_gm(top).get_value(row) * -1.0, cols)
        asc.exp(x_local, x_local, cols)
        if stage == "total":
            asc.reduce_sum(y_local, x_local, y_local, cols)
            store(out_queue, in_gm(total + row), y_local, 1)
        else:
            asc.muls(y_local, x_local, 1.0 / in_gm(total).get_value(row), cols)
            store(out_queue, in_gm(y + row * cols), y_local, cols)
    in_queue.free_tensor(x_local)


def sharded_softmax(x, cards):
    parts, ys = spread(x, cards), spread(np.empty_like(x), cards)
    tops, totals = (spread(np.empty((len(x), cards), np.float32), cards) for _ in range(2))

    def on_every_card(stage):
        for card, arrays in enumerate(zip(parts, tops, totals, ys)):
            with lab.device(card=card):
                softmax_stage[len(x)](*arrays, parts[card].shape[1], stage)

    on_every_card("top")
    lab.all_reduce(tops, "max")
    on_every_card("total")
    lab.all_reduce(totals)
    on_every_card("result")
    return np.hstack(ys)
