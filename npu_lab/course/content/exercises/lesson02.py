"""The exercises of 02_exp_any_shape."""

import numpy as np

from npu_lab.budgets import Time
from npu_lab.cases import (
    SPECIAL,
    Inputs,
    elementwise,
    scattered,
    uniform,
)
from npu_lab.course.content.exercises.shared import (
    ANY_FLOAT16,
)
from npu_lab.course.exercise import Exercise
from npu_lab.machine.tolerance import Tolerance
from npu_lab.text.i18n import N_

SMALL_CHIP = {"cores": 4, "ub_bytes": 256}

DIFFERENCES = Exercise(
    name="differences",
    stub_checksum="25f3f16f",
    specification=N_(
        "`f(x)` returns `np.diff(x)` for a 1-D float16 or float32 array of any length from 2 up."
    ),
    cases=[
        Inputs([(2,), (6,), (17,), (64,), (581,), (4097,), (range(8200, 12_000, 2),)]),
        *(Inputs([(601,)], values) for values in (ANY_FLOAT16, scattered(SPECIAL))),
    ],
    reference=np.diff,
    tolerance={np.float16: Tolerance(relative=1e-3), np.float32: Tolerance(relative=1e-6)},
    hints=[
        N_("In NumPy this is `x[1:] - x[:-1]`. In which memory may a view start at element 1?"),
        N_("Use `load` twice, for `count` elements each time. `left` starts at `x_gm[start:]`."),
        N_("`right` is the same range of GM, shifted by one element: `x_gm[start + 1 :]`."),
    ],
    explanation=N_(
        "An operand of V must start at a 32-byte boundary, but MTE2 can read from any address in "
        "GM. So the load performs the shift, and both tiles are aligned in UB. Pairs of elements "
        "that cross a tile boundary are also correct. The cost is that `x` is read twice."
    ),
)

SINH = Exercise(
    name="sinh",
    stub_checksum="d2ba17ad",
    specification=N_(
        "`f(x)` returns sinh(x) for a float16 array of any shape, with values from -10 to 10, on "
        "whichever chip `lab.current_device()` gives. The error of each result may be 0.2% plus "
        "0.001. Budget: within 25% of the solution's estimated time on large tensors."
    ),
    cases=[
        *elementwise(uniform(-4, 4), large=[(8, 16, 1743), (999, 999)], dtypes=[np.float16]),
        Inputs([(3, 211)], uniform(-10, 10, N_("values over a wide range")), [np.float16]),
        Inputs([(40,), (7, 83)], uniform(-4, 4), [np.float16], device=SMALL_CHIP),
    ],
    reference=np.sinh,
    # Near 0 the two exponentials cancel, and float16 leaves an error of about one step of 1.
    tolerance=Tolerance(relative=2e-3, absolute=1e-3),
    budgets=[Time(times_solution=1.25)],
    hints=[
        N_(
            "You need two exponentials, and you have two tensors. After exp(x) is in `y_local`, "
            "you can overwrite `x_local` with -x, and then with exp(-x)."
        ),
        N_("The arithmetic is `exp`, `muls` by -1.0, `exp`, `sub`, and `muls` by 0.5."),
        N_(
            "Start with `chip = lab.current_device().chip`. Take `chip.cores` cores, and a tile of "
            "whole blocks such that two buffers fit in `chip.safe_ub_bytes`. Then call `split` and "
            "launch, as the lesson's `exp` does."
        ),
    ],
    explanation=N_(
        "The tiling is the same as for Exp, because it depends only on the buffers and not on the "
        "formula. Reusing `x_local` saves a third buffer. Near 0, this formula subtracts two "
        "numbers close to 1 and loses most of its significant digits, so the check allows an error "
        "of 0.001. Lesson 04 shows how to reduce that error."
    ),
)
