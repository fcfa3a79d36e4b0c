"""The exercises of 17_softmax_top_k."""

from functools import partial

import numpy as np

from npu_lab.budgets import Time, Traffic
from npu_lab.cases import (
    CONSTANT,
    FAR,
    SPIKED,
    Inputs,
    Values,
    huge,
    uniform,
)
from npu_lab.course.content.exercises.shared import (
    ANY_FLOAT32,
    FLOAT32_LIMIT,
    pass_numbers,
)
from npu_lab.course.exercise import Exercise
from npu_lab.machine.tolerance import Tolerance
from npu_lab.text.i18n import N_

create_row_inputs = partial(Inputs, dtypes=[np.float32])
DISTANCES = uniform(1, 9)


TIES = Values(N_("many equal values"), lambda rng, shape: rng.integers(-2, 3, shape))


def find_nearest(x: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    return np.sort(x)[:, :k], np.argsort(x, kind="stable")[:, :k].astype(np.float64)


def compute_probabilities(x: np.ndarray, k: int, temperature: float) -> np.ndarray:
    top_scores = -np.sort(-x)[:, :k]
    powers = np.exp((top_scores - top_scores[:, :1]) / temperature)
    return powers / powers.sum(axis=1, keepdims=True)


NEAREST_K = Exercise(
    name="nearest-k",
    stub_checksum="37cb12f0",
    specification=N_(
        "`f(x, k)` returns the k smallest values of each row of a 2-D float32 array, smallest "
        "first, and their indices, also as float32. If two values are equal, the lower index comes "
        "first. Values are finite, and k is at most 200. Budget: one read."
    ),
    cases=[
        create_row_inputs([(1, 1), (3, 64)], DISTANCES, more=pass_numbers(1)),
        create_row_inputs(
            [(2, 13), (7, 83), (2, range(2049, 3000, 2))], DISTANCES, more=pass_numbers(13)
        ),
        *(
            create_row_inputs([(9, 37)], values, more=pass_numbers(37))
            for values in (huge(FLOAT32_LIMIT), ANY_FLOAT32)
        ),
        create_row_inputs([(45, 13)], TIES, more=pass_numbers(5)),
        create_row_inputs([(2, 1100)], CONSTANT, more=pass_numbers(7)),
        create_row_inputs([(1, 4099)], more=pass_numbers(200), budgeted=True),
    ],
    reference=find_nearest,
    tolerance=Tolerance(),
    budgets=[Traffic(reads=1, writes=0)],
    hints=[
        N_("The smallest values of x are the largest of -x."),
        N_(
            "Negate the values with `asc.muls` after the load, and negate them again after "
            "`shortlist.scores_to`."
        ),
        N_(
            "Fill `scores` with `-np.inf` first, and then write only `count` negated values into "
            "it. If the padding were also negated, it would be sorted first."
        ),
    ],
    explanation=N_(
        "Negation reverses the order and is exact, so negating twice gives bit-identical values. "
        "The padding is not negated, so it stays below every real score in the sort."
    ),
)

TOP_K_SAMPLING = Exercise(
    name="top-k-sampling",
    stub_checksum="11065207",
    specification=N_(
        "`f(x, k, temperature)` returns the Softmax of each row's k largest values, divided by the "
        "temperature, largest first. Rows are finite float32, and k is at most 200. The "
        "temperature lies between 0.01 and 100. Budget: one read, and 1.08 times the solution's "
        "estimated time."
    ),
    cases=[
        create_row_inputs([(1, 1), (3, 64)], more=pass_numbers(1, 1.0)),
        create_row_inputs(
            [(2, 13), (7, 83), (2, range(2049, 3000, 2))], more=pass_numbers(13, 0.7)
        ),
        create_row_inputs([(5, 37), (5, 1100)], FAR, more=pass_numbers(5, 2.0)),
        *(
            create_row_inputs([(4, 37)], values, more=pass_numbers(3, 0.01))
            for values in (huge(FLOAT32_LIMIT), TIES)
        ),
        create_row_inputs([(45, 13)], FAR, more=pass_numbers(5, 100.0)),
        create_row_inputs([(3, 1025)], SPIKED, more=pass_numbers(200, 8.0)),
        create_row_inputs([(1, 16_000)], more=pass_numbers(50, 0.7), budgeted=True),
    ],
    reference=compute_probabilities,
    tolerance=Tolerance(relative=1e-4, absolute=1e-9),
    budgets=[Traffic(reads=1, writes=0), Time(times_solution=1.08)],
    hints=[
        N_("The sum now includes only the top k logits. So the loop only has to select them."),
        N_(
            "A positive temperature does not change the order, so apply it only to the k selected "
            "values."
        ),
        N_(
            "After `shortlist.scores_to(values)`, the maximum is `values.get_value(0)`. Subtract "
            "it, multiply by 1 / temperature, and take `exp`. Then divide by the sum of those k "
            "values, from `sum_of`."
        ),
    ],
    explanation=N_(
        "The sum over the whole row cancels out when the k probabilities are normalised to sum to "
        "1, so it is never computed. The kernel computes only k exponentials instead of a whole "
        "row of them, and S never waits for V inside the loop."
    ),
)
