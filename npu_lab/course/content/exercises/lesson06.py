"""The exercises of 06_softmax_long_rows."""

import numpy as np

from npu_lab.budgets import Traffic
from npu_lab.cases import (
    FAR,
    MASKED,
    SPIKED,
    WIDE,
    Inputs,
    huge,
    normal,
    rowwise,
)
from npu_lab.course.content.exercises.lesson05 import BELOW_FLOAT16_MINIMUM
from npu_lab.course.content.exercises.shared import (
    FLOAT32,
    NORM_EXTREMES,
    ROW_COUNT,
    compute_log_softmax,
)
from npu_lab.course.exercise import Exercise
from npu_lab.machine.tolerance import Tolerance
from npu_lab.text.i18n import N_

UNIT_ROWS = Exercise(
    name="unit-rows",
    stub_checksum="7eb90aef",
    specification=N_(
        "`f(x)` divides each row of a 2-D float32 array by the square root of its sum of squares. "
        "Rows hold up to 60,000 values. In each row, the largest magnitude lies between 1e-15 and "
        "1e15. Budget: two reads and one write of the tensor."
    ),
    cases=[
        *rowwise(longest=60_000, extremes=[SPIKED], dtypes=[np.float32]),
        Inputs([(8, 83)], normal(0, 1e-4, N_("values close to zero")), [np.float32]),
        Inputs([(ROW_COUNT, 13), (2, 9001)], NORM_EXTREMES, FLOAT32),
    ],
    reference=lambda x: x / np.linalg.norm(x, axis=-1, keepdims=True),
    tolerance=Tolerance(relative=1e-5),
    budgets=[Traffic(reads=2, writes=1)],
    hints=[
        N_("Which single number must you know before any output can be written?"),
        N_("Pass 1: `mul` each tile by itself, `reduce_sum` it, and add the result to `total`."),
        N_(
            "Between the passes: `asc.duplicate(stat, total, 1)`, `asc.sqrt(stat, stat, 1)`, and "
            "`1.0 / stat.get_value(0)`. Pass 2 is the last pass of `three_pass`, on `x_gm`."
        ),
    ],
    explanation=N_(
        "A sum of squares needs no maximum, so the sums of the tiles can simply be added. The "
        "second pass reads the input again. It needs no flag, because the first pass wrote nothing "
        "to GM. `rsqrt` would save a division, but its result is only approximate."
    ),
)

LONG_LOG_SOFTMAX = Exercise(
    name="long-log-softmax",
    stub_checksum="939bf07d",
    specification=N_(
        "`f(x)` returns the logarithm of Softmax over the last axis of a 2-D float32 array. Rows "
        "hold up to 60,000 values, many of them -inf and the rest within ±1e20. Every row has a "
        "finite value. Budget: two reads and one write."
    ),
    cases=[
        *rowwise(longest=60_000, extremes=[WIDE, FAR, MASKED], dtypes=[np.float32]),
        BELOW_FLOAT16_MINIMUM,
        Inputs([(8, 83)], huge(1e20), [np.float32]),
        Inputs([(2, 20_001)], SPIKED, FLOAT32),  # tiles whose maxima are far apart
    ],
    reference=compute_log_softmax,
    tolerance=Tolerance(relative=1e-5, absolute=1e-5),
    budgets=[Traffic(reads=2, writes=1)],
    hints=[
        N_("The output is x - top - ln(total), so the second pass needs no `exp` at all."),
        N_(
            "Compute ln(total) in the same way that `scalar_exp` computes an exponential. "
            "Initialise the maximum to a finite `lowest`."
        ),
        N_(
            "Use two `adds`, first for `top` and then for the logarithm. If `top` is 30,000, the "
            "sum top + ln(total) loses the last digits of the logarithm."
        ),
    ],
    explanation=N_(
        "The first pass is the same as in the online Softmax. Its maximum starts at the lowest "
        "finite float32, so that a tile of only -inf adds 0 to the sum. The second pass first "
        "subtracts the maximum, which is exact for scores close to it, and then subtracts the "
        "logarithm."
    ),
)
