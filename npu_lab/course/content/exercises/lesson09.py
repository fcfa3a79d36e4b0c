"""The exercises of 09_layernorm_precision."""

from functools import partial

import numpy as np
from numpy.random import Generator

from npu_lab.budgets import Time, Traffic
from npu_lab.cases import (
    CONSTANT,
    Inputs,
    Values,
    normal,
    tiny,
)
from npu_lab.course.content.exercises.shared import (
    EPS,
    FLOAT16,
    FLOAT32,
    ROW_COUNT,
    offset_rows,
    scale_rows,
    standardise_rows,
)
from npu_lab.course.exercise import Exercise
from npu_lab.machine.tolerance import Tolerance
from npu_lab.text.i18n import N_


def draw_outlier_rows(rng: Generator, shape: tuple[int, ...]) -> np.ndarray:
    rows = rng.normal(0, 3, shape)
    rows[np.arange(shape[0]), rng.integers(shape[1], size=shape[0])] = 2883
    return rows


OFFSET = offset_rows(1000, -3000, 0, 300)
OUTLIERS = Values(N_("one value of 2,883 in each row"), draw_outlier_rows)
create_tiled_inputs = partial(Inputs, dtypes=FLOAT32, if_required={"tile": 1024})

SHIFTED_VARIANCE = Exercise(
    name="shifted-variance",
    stub_checksum="286762da",
    specification=N_(
        "`f(x, tile)` returns (x - mean) / sqrt(variance + 1e-5) for each row of a 2-D float32 "
        "array, even if a row's mean is 3,000 times its standard deviation. Values lie within "
        "±1e6, and a row's first value is within 5 standard deviations of its mean. Budget: two "
        "reads, one write, and 1.3 times the solution's estimated time."
    ),
    cases=[
        create_tiled_inputs([(1, 1), (3, 64), (7, 83), (2, range(2049, 3000, 2))]),
        create_tiled_inputs([(4, 37), (4, 768), (4, 4099), (ROW_COUNT, 13)], OFFSET),
        create_tiled_inputs([(8, 83)], scale_rows(1e6, 0, 1)),
        create_tiled_inputs([(2, 37)], CONSTANT),
        create_tiled_inputs([(8, 83)], tiny(EPS**0.5)),
        # Only an answer that uses `tile` fits in this UB.
        create_tiled_inputs([(2, 1201)], keywords={"tile": 128}, device={"ub_bytes": 16_384}),
        create_tiled_inputs([(2, 32_768)], OFFSET, keywords={"tile": 1024}, budgeted=True),
    ],
    reference=standardise_rows,
    tolerance=Tolerance(absolute=1e-3),
    budgets=[Traffic(reads=2, writes=1), Time(times_solution=1.3)],
    hints=[
        N_("Let d = x - origin. Then x has the variance of d, and its mean is origin + E[d]."),
        N_(
            "Before the loop, read `origin = x_gm.get_value(0)`. A tile takes three instructions: "
            "`adds` to subtract the origin, `add` into `sums`, and `mul_add_dst` into `squares`."
        ),
        N_(
            "After the loop, `gap = sum_of(stat, sums, tile) / cols`. The variance is "
            "`sum_of(stat, squares, tile) / cols - gap * gap`, and the mean is `origin + gap`."
        ),
    ],
    explanation=N_(
        "A typical value is within a few standard deviations of the mean, so after the shift there "
        "is little cancellation. The loop has no reduction, so S never waits for V. This method is "
        "inaccurate if a row's first value is an outlier. Merged statistics do not have that "
        "problem."
    ),
)

HALF_OUTLIERS = Exercise(
    name="half-outliers",
    stub_checksum="a1ad362a",
    specification=N_(
        "`f(x)` returns (x - mean) / sqrt(variance + 1e-5) for each row of a 2-D float16 array. "
        "Rows have up to 20,000 values, which may be in the thousands. Values lie within ±10,000, "
        "and a row's mean is at most about its standard deviation. Budget: two reads and one write "
        "of the tensor."
    ),
    cases=[
        Inputs([(3, 64), (7, 83), (2, range(4099, 9000, 2))], dtypes=FLOAT16),
        Inputs([(3, 83), (4, 768), (2, 9001)], OUTLIERS, FLOAT16),
        Inputs([(2, 768)], normal(0, 40, N_("values whose squares add up past 65,504")), FLOAT16),
        Inputs([(8, 83)], tiny(EPS**0.5), FLOAT16),
        Inputs([(8, 83)], normal(1, 1), FLOAT16),  # a mean whose square counts in the variance
        Inputs([(ROW_COUNT, 37)], scale_rows(10_000, 0, 1e-2, 1), FLOAT16),
        Inputs([(4, 20_000)], dtypes=FLOAT16, budgeted=True),
    ],
    reference=standardise_rows,
    tolerance=Tolerance(relative=3e-3, absolute=2e-3),
    budgets=[Traffic(reads=2, writes=1)],
    hints=[
        N_("The totals on S are float32 already. Which instruction is the first to overflow?"),
        N_(
            "Take `wide = scratch.get(asc.float32)[512:]`. Widen before squaring: `asc.cast(wide, "
            "x_local, asc.RoundMode.CAST_NONE, count)`."
        ),
        N_("Copy `single_pass` or `merged`, cast each tile as it arrives, and work on `wide`."),
    ],
    explanation=N_(
        "The squares, their sum and the variance all need the range of float32. The mean and the "
        "scale fit in float16, so the last pass can stay in float16. `ops.layer_norm` uses float32 "
        "in that pass too, because a large mean would lose significant digits there."
    ),
)
