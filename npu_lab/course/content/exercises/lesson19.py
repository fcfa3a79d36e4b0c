"""The exercises of 19_layernorm_many_cards."""

from functools import partial

import numpy as np

from npu_lab.budgets import Links, Traffic
from npu_lab.cases import (
    CONSTANT,
    FAR,
    SPIKED,
    Inputs,
    huge,
    normal,
    tiny,
)
from npu_lab.course.content.exercises.shared import (
    ANY_FLOAT32,
    EPS,
    FLOAT32_LIMIT,
    ROW_COUNT,
    scale_rows,
)
from npu_lab.course.exercise import Exercise
from npu_lab.machine.tolerance import Tolerance
from npu_lab.ops import softmax
from npu_lab.text.i18n import N_

create_three_device_inputs = partial(Inputs, dtypes=[np.float32], keywords={"cards": 3})


def compute_rms_norm(x: np.ndarray) -> np.ndarray:
    return x / np.sqrt(np.mean(x**2, axis=-1, keepdims=True) + EPS)


SHARDED_RMS = Exercise(
    name="sharded-rms",
    stub_checksum="6f98257a",
    specification=N_(
        "`f(x, cards)` returns x / sqrt(mean(x²) + 1e-5) for each row of a 2-D float32 array, with "
        "each row spread over the cards. Values lie within ±1e15. There are 2 to 8 cards, and a "
        "row has up to 4,096 values, at least one for each card. Budget: two reads, one write, and "
        "all-reduces of two floats a row."
    ),
    cases=[
        create_three_device_inputs([(1, 3), (3, 64), (4, 83)], normal(1, 1)),
        create_three_device_inputs([(2, 137)], CONSTANT),
        create_three_device_inputs([(5, 83)], tiny(EPS**0.5)),
        create_three_device_inputs(
            [(ROW_COUNT, 13)], scale_rows(1e15, 0, 1), keywords={"cards": 2}
        ),
        create_three_device_inputs([(1, 4096)], SPIKED, keywords={"cards": 2}),
        create_three_device_inputs([(4, 768)], keywords={"cards": 8}, budgeted=True),
    ],
    reference=compute_rms_norm,
    tolerance=Tolerance(relative=1e-5, absolute=1e-6),
    budgets=[Traffic(reads=2, writes=1), Links(floats_a_row=2)],
    hints=[
        N_("`sums_kernel` already leaves the sum of squares at `row * 2 + 1`."),
        N_("Divide by `width`, the length of the whole row, not by this card's `cols`."),
        N_(
            "The host has three steps: `local_sums` on every card, `lab.all_reduce`, and "
            "`rms_kernel` on every card."
        ),
    ],
    explanation=N_(
        "The sums of squares from different cards can simply be added. No mean is subtracted, so "
        "there is no cancellation. The sum of the values is also sent, although it is not used. "
        "That adds almost no time, because the latency of a message does not depend on its size."
    ),
)

SHARDED_SOFTMAX = Exercise(
    name="sharded-softmax",
    stub_checksum="3fcccb5a",
    specification=N_(
        "`f(x, cards)` returns the Softmax of each row of a 2-D float32 array, with each row "
        "spread over the cards. Rows may lie far from zero. Values are finite. There are 2 to 8 "
        "cards, and a row has up to 4,096 values, at least one for each card. Budget: three reads, "
        "one write, and all-reduces of two floats a row."
    ),
    cases=[
        create_three_device_inputs([(1, 3), (3, 64), (4, 83)]),
        create_three_device_inputs([(5, 137)], FAR),
        *(
            create_three_device_inputs([(5, 137)], values)
            for values in (SPIKED, huge(FLOAT32_LIMIT), ANY_FLOAT32)
        ),
        create_three_device_inputs([(ROW_COUNT, 13), (1, 4096)], FAR, keywords={"cards": 2}),
        create_three_device_inputs([(4, 2000)], keywords={"cards": 8}, budgeted=True),
    ],
    reference=softmax.reference,
    tolerance=Tolerance(relative=2e-5, absolute=1e-30),
    budgets=[Traffic(reads=3, writes=1), Links(floats_a_row=2)],
    hints=[
        N_("Every card must subtract the same number before `exp`. Which all-reduce finds it?"),
        N_('You need two all-reduces: `lab.all_reduce(tops, "max")`, and then one for the totals.'),
        N_(
            "The second and third stages both subtract `in_gm(top).get_value(row)` and take `exp`. "
            "The second then stores the result of a `reduce_sum`, and the third multiplies by 1 / "
            "total."
        ),
    ],
    explanation=N_(
        "The sum depends on the maximum, so the cards need two all-reduces, and each adds the "
        "latency. Lesson 06's online Softmax would need only one exchange. Each card would send "
        "its own maximum and sum at its own index in the array, and every card would then merge "
        "them."
    ),
)
