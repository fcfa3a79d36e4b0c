"""The exercises of 15_softmax_layernorm_in_ascend_c."""

import numpy as np

from npu_lab.budgets import Time, Traffic
from npu_lab.cases import (
    FAR,
    MASKED,
    SPIKED,
    Inputs,
    huge,
    normal,
)
from npu_lab.course.content.exercises.shared import (
    ANY_FLOAT16,
    FLOAT16,
    FLOAT32,
    ROW_COUNT,
    compute_log_softmax,
    offset_rows,
)
from npu_lab.course.exercise import Exercise
from npu_lab.machine.tolerance import Tolerance
from npu_lab.text.i18n import N_

CPP_CENTRE = Exercise(
    name="cpp-centre",
    stub_checksum="da414199",
    ascend_c=True,
    specification=N_(
        "`f(x)` subtracts each row's mean from a 2-D float32 array, with a kernel in Ascend C. "
        "Rows have up to 60,000 values. Values lie within ±100. Budget: within 30% of the "
        "solution's estimated time."
    ),
    cases=[
        Inputs([(1, 1), (2, 3), (7, 83), (1, range(8301, 9000, 2))], normal(3), FLOAT32),
        Inputs([(ROW_COUNT, 13)], offset_rows(95, -95, 0), FLOAT32),
        Inputs([(2, 60_000)], normal(3), FLOAT32, budgeted=True),
    ],
    reference=lambda x: x - x.mean(axis=-1, keepdims=True),
    tolerance=Tolerance(absolute=1e-4),
    budgets=[Time(times_solution=1.3)],
    hints=[
        N_(
            "Does the kernel subtract the mean of the row, or the mean of the tile? Which pipe "
            "computes the sum?"
        ),
        N_(
            "Make two passes over the row. The first loop adds `tools.Sum(values, count)` to a sum "
            "that is declared before the loop. The second subtracts that sum divided by `cols`."
        ),
    ],
    explanation=N_(
        "No element can be written until the whole row has been summed, so a long row is read "
        "twice. That is still much faster than reading it once, element by element, on S."
    ),
)


CPP_LOG_SOFTMAX = Exercise(
    name="cpp-log-softmax",
    stub_checksum="2ac9a735",
    ascend_c=True,
    specification=N_(
        "`f(x)` returns the logarithm of each row's Softmax for a 2-D float16 or float32 array, "
        "with a kernel in Ascend C. Rows have up to 60,000 values, each -inf or within ±1e20. "
        "Every row has a finite value. Budget: two reads and one write."
    ),
    cases=[
        Inputs([(1, 1), (2, 3), (7, 83), (2, 9001)]),
        Inputs([(ROW_COUNT, 13)], FAR, FLOAT32),
        *(Inputs([(5, 131)], values, FLOAT16) for values in (MASKED, huge(65_504), ANY_FLOAT16)),
        *(Inputs([(3, 10_001)], values, FLOAT32) for values in (FAR, SPIKED, MASKED, huge(1e20))),
        Inputs([(2, 60_000)], dtypes=FLOAT32, budgeted=True),
    ],
    reference=compute_log_softmax,
    tolerance={
        np.float16: Tolerance(relative=1e-3, absolute=1e-5),
        np.float32: Tolerance(relative=1e-5, absolute=1e-5),
    },
    budgets=[Traffic(reads=2, writes=1)],
    hints=[
        N_(
            "The first pass is the same as for Softmax. Initialise the maximum to `-3.4e38f`, "
            "because -inf minus -inf is NaN."
        ),
        N_(
            "Compute the logarithm of the sum in `tools.stat`, in the same way that `ExpOf` "
            "computes an exponential. The second pass then needs two `Adds` and no `Exp`."
        ),
    ],
    explanation=N_(
        "The maximum and the logarithm are subtracted one after the other. If they were added "
        "first, a large maximum would round away the logarithm's digits."
    ),
)
