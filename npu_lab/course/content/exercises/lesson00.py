"""The exercise of 00_the_machine."""

import numpy as np

from npu_lab.cases import (
    SPECIAL,
    Inputs,
    exactly,
    uniform,
)
from npu_lab.course.content.exercises.shared import (
    ANY_FLOAT32,
    FLOAT32,
)
from npu_lab.course.exercise import Exercise
from npu_lab.machine.tolerance import Tolerance
from npu_lab.text.i18n import N_

BELL_CURVE = Exercise(
    name="bell-curve",
    stub_checksum="097654c2",
    specification=N_(
        "`f(x)` returns exp(-x²) for a float32 array of up to 4,096 values. "
        "Its length is a multiple of 8."
    ),
    cases=[
        Inputs([(8,), (64,), (range(72, 4096, 8),), (4096,)], uniform(-3, 3), [np.float32]),
        Inputs([(16,)], exactly(SPECIAL), [np.float32]),
        Inputs([(512,)], ANY_FLOAT32, FLOAT32),
    ],
    reference=lambda x: np.exp(-x * x),
    tolerance=Tolerance(relative=1e-5, absolute=1e-38),  # 1 / exp(x²) loses the subnormals
    hints=[
        N_(
            "Evaluate the formula from the inside, with one instruction for each step: square, "
            "negate, and then take the exponential."
        ),
        N_(
            "`asc.mul(y_local, x_local, x_local, count)` puts the squares in `y_local`. "
            "The next two instructions can both read and write `y_local`."
        ),
        N_("Negate with `asc.muls(y_local, y_local, -1.0, count)`, then take `exp` of `y_local`."),
    ],
    explanation=N_(
        "Each operation in a formula becomes one vector instruction. The intermediate results stay "
        "in `y_local`, so three instructions need no more UB and no more copies than one "
        "instruction."
    ),
)
