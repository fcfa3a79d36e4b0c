"""The exercises of 05_softmax_stable."""

import numpy as np

from npu_lab import ops
from npu_lab.budgets import Traffic
from npu_lab.cases import (
    FAR,
    MASKED,
    SPIKED,
    WIDE,
    Inputs,
    exactly,
    huge,
    normal,
    rowwise,
)
from npu_lab.course.content.exercises.shared import (
    ANY_FLOAT16,
    ANY_FLOAT32,
    FLOAT16,
    FLOAT32,
    FLOAT32_LIMIT,
    compute_log_softmax,
)
from npu_lab.course.exercise import Exercise
from npu_lab.machine.tolerance import Tolerance
from npu_lab.text.i18n import N_

# Catches an answer that takes float16's lowest value, -65,504, for -inf.
BELOW_FLOAT16_MINIMUM = Inputs([(5, 37)], normal(-1e6, 3, FAR.label), [np.float32])
ANY_MAGNITUDE = [
    Inputs([(8, 83)], values, FLOAT32) for values in (huge(FLOAT32_LIMIT), ANY_FLOAT32)
]


SOFTMAX_STABLE = Exercise(
    name="softmax-stable",
    stub_checksum="54ae819e",
    specification=N_(
        "`f(x)` returns Softmax over the last axis of a 2-D float16 or float32 array, with rows of "
        "up to 4,096 values of any size. Each value is finite or -inf, and every row has a finite "
        "one. Budget: one read and one write of the tensor."
    ),
    cases=[
        *rowwise(longest=4096, extremes=[WIDE, FAR, SPIKED, MASKED]),
        Inputs([(1, 3)], exactly([100, 200, 300], N_("the row [100, 200, 300]"))),
        *(Inputs([(8, 83)], values, FLOAT16) for values in (huge(65_504), ANY_FLOAT16)),
        BELOW_FLOAT16_MINIMUM,
        *ANY_MAGNITUDE,
    ],
    reference=ops.softmax.reference,
    tolerance={np.float16: Tolerance(relative=2e-3), np.float32: Tolerance(relative=2e-5)},
    budgets=[Traffic(reads=1, writes=1)],
    hints=[
        N_(
            "Softmax does not change if you subtract the same number from a whole row. Which "
            "number prevents overflow?"
        ),
        N_(
            "Take `stat = stat_buf.get(asc.float32)`, and call the float32 tensor `row`. "
            "`asc.reduce_max(stat, row, stat, cols)` leaves the maximum in `stat`, and "
            "`stat.get_value(0)` reads it. There is no `subs`: use `asc.adds` with `* -1.0`."
        ),
        N_(
            "Five instructions on the float32 row: `reduce_max`, `adds`, `exp`, `reduce_sum`, "
            "then `muls` by `1.0 / stat.get_value(0)`. For float16, cast before them with "
            "`CAST_NONE` and after them with `CAST_RINT`."
        ),
    ],
    explanation=N_(
        "After the maximum is subtracted, every exponent is at most 0, and one of them is exactly "
        "0. So nothing overflows, and the sum is at least 1. The row is loaded once and stored "
        "once, and between those copies it stays in UB in float32."
    ),
)


LOG_SOFTMAX = Exercise(
    name="log-softmax",
    stub_checksum="87f2beac",
    specification=N_(
        "`f(x)` returns the logarithm of Softmax over the last axis of a 2-D float32 array, with "
        "rows of up to 4,096 values of any size. Each value is finite or -inf, and every row has a "
        "finite one. Budget: one read and one write of the tensor."
    ),
    cases=[
        *rowwise(longest=4096, extremes=[WIDE, FAR, SPIKED, MASKED], dtypes=[np.float32]),
        BELOW_FLOAT16_MINIMUM,
        *ANY_MAGNITUDE,
    ],
    reference=compute_log_softmax,
    tolerance=Tolerance(relative=1e-5, absolute=1e-5),
    budgets=[Traffic(reads=1, writes=1)],
    hints=[
        N_("The logarithm of a quotient is a difference. What is ln(exp(x - m) / sum)?"),
        N_(
            "Take `stat = stat_buf.get(asc.float32)` and `wide = wide_buf.get(asc.float32)`. Keep "
            "x - m in `y_local`, and put its exponentials in `wide`, only to sum them."
        ),
        N_("After `reduce_sum`, `asc.ln(stat, stat, 1)` gives the second number to subtract."),
    ],
    explanation=N_(
        "LogSoftmax is (x - m) - ln(sum). The exponentials are used only in the sum, which is at "
        "least 1, so an exponential that underflows is harmless. A score that is 300 below the "
        "maximum gives -300, not -inf."
    ),
)
