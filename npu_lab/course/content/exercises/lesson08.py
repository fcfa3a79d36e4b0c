"""The exercises of 08_layernorm_single_pass."""

import numpy as np

from npu_lab.budgets import Traffic
from npu_lab.cases import (
    CONSTANT,
    FAR,
    SPIKED,
    Inputs,
    every_magnitude,
    huge,
    like_x,
    normal,
    tiny,
)
from npu_lab.course.content.exercises.shared import (
    EPS,
    FLOAT32,
    ROW_COUNT,
    scale_rows,
    standardise_rows,
)
from npu_lab.course.exercise import Exercise
from npu_lab.machine.tolerance import Tolerance
from npu_lab.text.i18n import N_


def draw_correlated_rows(rng: np.random.Generator, a: np.ndarray) -> tuple[np.ndarray]:
    """Draw rows correlated with those of `a`, with a different mean and deviation."""
    slopes = np.resize([1.5, -0.5, 0.25], (len(a), 1))
    noise = rng.normal(-1, 1, a.shape) * np.abs(a).mean()
    return ((slopes * a + noise).astype(a.dtype),)


CORRELATION = Exercise(
    name="correlation",
    stub_checksum="cd535ce0",
    specification=N_(
        "`f(a, b)` returns the correlation of each row of `a` with the same row of `b`: the mean "
        "product of the two standardised rows, with eps 1e-5. Both are 2-D float32 arrays, with "
        "rows of up to 60,000 values and small means. Values lie within ±1e6, and a row may be all "
        "zeros. Budget: one read of each."
    ),
    cases=[
        Inputs(
            [(1, 1), (3, 7), (7, 83), (45, 21), (2, range(4099, 9000, 2))],
            normal(1, 2),
            FLOAT32,
            draw_correlated_rows,
        ),
        Inputs([(8, 83)], tiny(EPS**0.5), FLOAT32, draw_correlated_rows),
        Inputs(
            [(9, 83)],
            scale_rows(1e6, 0, 1, 1e6, 0),
            FLOAT32,
            like_x(scale_rows(1e6, 1, 0, 1e-2, 0)),
        ),
        Inputs([(2, 60_000)], normal(1, 2), FLOAT32, draw_correlated_rows, budgeted=True),
    ],
    reference=lambda a, b: (standardise_rows(a) * standardise_rows(b)).mean(axis=-1),
    tolerance=Tolerance(absolute=1e-4),
    budgets=[Traffic(reads=2, writes=0)],  # in multiples of `a`, and `b` is as large
    hints=[
        N_(
            "Expand (a - mean_a) * (b - mean_b), and average each of its four terms. A mean is a "
            "constant, so you can factor it out of an average."
        ),
        N_(
            "The covariance is E[ab] - mean_a * mean_b. Together with the two variances, it needs "
            "five sums: of a, b, ab, a² and b². Write each product to `spare`, so that `a` and `b` "
            "are not overwritten."
        ),
        N_(
            "Start each sum like `sum_ab = asc.number(0.0, asc.float32)`. In the loop, "
            "`asc.mul(spare, a, b, count)` and then `sum_ab += sum_of(stat, spare, count)`, and "
            "likewise for the squares. After it, multiply the covariance by `scale_for(stat, "
            "variance)` of each row."
        ),
    ],
    explanation=N_(
        "The single-pass variance is the case b = a of E[ab] - mean_a * mean_b. The five sums do "
        "not depend on each other, so one pass computes them all. The result is one number per "
        "row, so the inputs are not read again. Here the single pass does halve the traffic."
    ),
)


def normalise_min_max(x: np.ndarray) -> np.ndarray:
    low, high = x.min(axis=-1, keepdims=True), x.max(axis=-1, keepdims=True)
    return (x - low) / (high - low + EPS)


MIN_MAX_ROWS = Exercise(
    name="min-max-rows",
    stub_checksum="fd4bafc5",
    specification=N_(
        "`f(x)` returns (x - low) / (high - low + 1e-5) for each row of a 2-D float32 array, where "
        "low and high are the row's smallest and largest values. Rows have up to 60,000 values, "
        "within ±1e20. Budget: two reads and one write of the tensor."
    ),
    cases=[
        Inputs([(1, 1), (2, 3), (7, 83), (2, range(4099, 9000, 2))], dtypes=FLOAT32),
        Inputs([(ROW_COUNT, 13)], FAR, FLOAT32),
        *(Inputs([(5, 37), (5, 9001)], values, FLOAT32) for values in (FAR, SPIKED, CONSTANT)),
        *(
            Inputs([(8, 83)], values, FLOAT32)
            for values in (tiny(EPS), huge(1e20), every_magnitude(1e20))
        ),
        Inputs([(2, 60_000)], dtypes=FLOAT32, budgeted=True),
    ],
    reference=normalise_min_max,
    tolerance=Tolerance(absolute=1e-5),
    budgets=[Traffic(reads=2, writes=1)],
    hints=[
        N_(
            "Start from `single_pass`. Which two numbers must now be kept from one tile to the "
            "next?"
        ),
        N_(
            "A row may lie wholly above or below zero, so start `low` at "
            "`asc.number(np.inf, asc.float32)` and `high` at -inf."
        ),
        N_(
            "After `asc.reduce_min(stat, x_local, stat, count)`, keep the smaller: "
            "`low = stat.get_value(0) if stat.get_value(0) < low else low`. Do the same for "
            "`high`, and return `low, 1.0 / (high - low + EPS)`."
        ),
    ],
    explanation=N_(
        "The minimum and the maximum do not depend on each other, so both are updated while a tile "
        "is in UB. As in LayerNorm, no output is known until the last tile has been read, so the "
        "row must still be read a second time."
    ),
)
