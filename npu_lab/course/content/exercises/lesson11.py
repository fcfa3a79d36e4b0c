"""The exercises of 11_bug_clinic."""

import numpy as np

from npu_lab.budgets import Traffic
from npu_lab.cases import (
    Inputs,
    normal,
    uniform,
)
from npu_lab.course.content.exercises.shared import (
    FLOAT32,
    NORM_EXTREMES,
)
from npu_lab.course.exercise import Exercise
from npu_lab.machine.tolerance import Tolerance
from npu_lab.text.i18n import N_

REPAIR_SOFTPLUS = Exercise(
    name="repair-softplus",
    stub_checksum="f7539fb8",
    specification=N_(
        "`f(x)` returns ln(1 + exp(x)) for a 2-D float16 array with values from -16 to 16, whose "
        "rows are a multiple of 1,024 long, with no finding."
    ),
    cases=[Inputs([(1, 1024), (2, 2048), (3, 5120)], uniform(-16, 16), [np.float16])],
    reference=lambda x: np.log1p(np.exp(x)),
    tolerance=Tolerance(relative=1e-3, absolute=1e-6),
    hints=[
        N_("Repair the first finding only, and check again. The next one will then appear."),
        N_(
            "Check the dtype of each operand. Then check how many elements of `wide` are written. "
            "Last, check that `x_local` is freed."
        ),
        N_(
            "`ln` must write to `wide`, and a `cast` must follow it. A count is in elements, for "
            "every dtype. And `x_local` must be freed to `in_queue`."
        ),
    ],
    explanation=N_(
        "Only `cast` changes a dtype. Its count is in elements, so `tile // 2` left half of `wide` "
        "unwritten, and results from that half were stored to GM. With one or two tiles, the "
        "missing `free_tensor` is only a leak. The third tile hangs, because both buffers are "
        "still allocated."
    ),
)

REPAIR_SHARES = Exercise(
    name="repair-shares",
    stub_checksum="597dd710",
    specification=N_(
        "`f(x)` divides each row of a 2-D float32 array by the sum of its magnitudes. Rows are a "
        "multiple of 1,024 long. In each row, the largest magnitude lies between 1e-15 and 1e15. "
        "Budget: two reads and one write of the tensor."
    ),
    cases=[
        Inputs([(1, 1024), (1, 2048), (3, 5120)], dtypes=[np.float32]),
        Inputs([(1, 1024)], normal(0, 1e-6, N_("values close to zero")), [np.float32]),
        Inputs([(3, 2048)], NORM_EXTREMES, FLOAT32),
        Inputs([(4, 8192)], dtypes=[np.float32], budgeted=True),
    ],
    reference=lambda x: x / np.abs(x).sum(axis=-1, keepdims=True),
    tolerance=Tolerance(relative=1e-5),
    budgets=[Traffic(reads=2, writes=1)],
    hints=[
        N_(
            "The output is correct for a row of one tile. Which code in each loop has an effect "
            "only from the second tile onwards?"
        ),
        N_(
            "With two tiles, the first output tile is about twice the correct value, and the "
            "second is a copy of the first. These are two different bugs."
        ),
        N_("`total` must add up every tile, and the second loop must load from `x_gm[start:]`."),
    ],
    explanation=N_(
        "If a whole row is wrong by the same factor, check its statistic: `total` held only the "
        "last tile's sum. If an error starts at a tile boundary, check the offsets. Computing "
        "`abs` in place is harmless here, because the second pass loads the row again."
    ),
)
