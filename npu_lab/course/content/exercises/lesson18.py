"""The exercises of 18_int8."""

from functools import partial

import numpy as np
from numpy.random import Generator

from npu_lab.budgets import Traffic
from npu_lab.cases import (
    Inputs,
    Values,
    exactly,
    normal,
    uniform,
)
from npu_lab.course.content.exercises.shared import (
    ANY_FLOAT32,
    ROW_COUNT,
)
from npu_lab.course.exercise import Exercise
from npu_lab.machine.tolerance import Tolerance
from npu_lab.text.i18n import N_

STEP = 1 / 16
LIMIT = 127 * STEP


def draw_moderate_scales(rng: Generator, q: np.ndarray) -> tuple[np.ndarray]:
    return (rng.uniform(0.01, 2, len(q)).astype(np.float32),)


def draw_extreme_scales(rng: Generator, q: np.ndarray) -> tuple[np.ndarray]:
    return (np.resize(np.array([3e-12, 7e11, 0, -0.5, 1e-30, 1e36], np.float32), len(q)),)


def draw_outlier_rows(rng: Generator, shape: tuple[int, ...]) -> np.ndarray:
    rows = rng.normal(0, 2, shape)
    rows[:, 0], rows[:, -1] = 2883.1, -792.7
    return rows


create_int8_inputs = partial(Inputs, dtypes=[np.int8], more=draw_moderate_scales)
create_row_inputs = partial(Inputs, dtypes=[np.float32])
OUTLIERS = Values(N_("an outlier at each end of each row"), draw_outlier_rows)
NEAR_TIES = exactly(
    np.array([2.5, 3.5, -0.5, -1.5, 2.5004, -3.4996, 100.51]) * STEP, N_("values near a tie")
)
NEAR_LIMIT = exactly([7.93, LIMIT, 7.94, -7.93, -7.94, -7.99], N_("values near the limit"))

DEQUANTISE = Exercise(
    name="dequantise",
    stub_checksum="b84bb86c",
    specification=N_(
        "`f(q, scales)` returns each row of a 2-D int8 array times its float32 scale, in float32. "
        "Rows have up to 4,096 values. A scale is finite, and may be zero or negative."
    ),
    cases=[
        create_int8_inputs(
            [(1, 1), (3, 64), (7, 83), (2, range(2049, 3000, 2)), (2, 4096)], uniform(-128, 127)
        ),
        create_int8_inputs(
            [(ROW_COUNT, 13)],
            exactly([-128, 127, 0, 1], N_("extreme scales")),
            more=draw_extreme_scales,
        ),
    ],
    reference=lambda q, scales: q * scales[:, None],
    output_dtype=np.float32,
    tolerance=Tolerance(relative=1e-6),
    hints=[
        N_(
            "There is no cast from int8 to float32. Which dtype can you use as an intermediate "
            "step?"
        ),
        N_("Cast `q_local` into a float16 `buffer`, and that into `y_local`. Multiply last."),
    ],
    explanation=N_(
        "Every int8 value is exactly representable in float16, so both casts are exact. The "
        "multiplication is in float32, because in float16 the scale would be rounded, or would "
        "overflow."
    ),
)

KEEP_OUTLIERS = Exercise(
    name="keep-outliers",
    stub_checksum="6d86e800",
    specification=N_(
        "`f(x)` rounds each value of a 2-D float32 array to the nearest multiple of 1/16, with "
        "ties to even, but returns it unchanged if its magnitude is over 127/16. Rows have up to "
        "4,096 finite values. Budget: one read and one write."
    ),
    cases=[
        create_row_inputs(
            [(1, 1), (3, 64), (7, 83), (2, range(2049, 3000, 2)), (2, 4096)], normal(0, 2)
        ),
        create_row_inputs([(3, 83), (2, 768)], OUTLIERS, budgeted=True),
        create_row_inputs([(2, 100)], NEAR_TIES),
        create_row_inputs([(2, 102)], NEAR_LIMIT),
        create_row_inputs([(7, 89)], ANY_FLOAT32),
    ],
    reference=lambda x: np.where(np.abs(x) <= LIMIT, np.rint(x / STEP) * STEP, x),
    tolerance=Tolerance(),
    budgets=[Traffic(reads=1, writes=1)],
    hints=[
        N_(
            "Quantise and dequantise every value, including the outliers. Select between the two "
            "versions only at the end."
        ),
        N_("Keep `x_local` as it is, and work in `y_local`. `to_int8` avoids rounding twice."),
        N_(
            "Compute the bits as `ordinary_codes` does. Then `select` takes `y_local` where the "
            "bit is 1, and `x_local` elsewhere."
        ),
    ],
    explanation=N_(
        "A vectorised `if` computes both branches for every element, and then selects. The "
        "outliers saturate when they are cast to int8. That is harmless, because those results are "
        "not selected."
    ),
)
