"""The exercises of 12_profiling. Each starts from a kernel that is correct, and slow or narrow."""

from functools import partial

import numpy as np
from numpy.random import Generator

from npu_lab import ops
from npu_lab.budgets import Time, Traffic
from npu_lab.cases import (
    CONSTANT,
    Inputs,
    exactly,
    gamma_and_beta,
    tiny,
    uniform,
)
from npu_lab.course.content.exercises.shared import (
    ANY_FLOAT32,
    EPS,
    FLOAT32,
    LAYER_NORM_EXTREMES,
    ROW_COUNT,
    draw_signed_weights,
)
from npu_lab.course.exercise import Exercise
from npu_lab.machine.tolerance import Tolerance
from npu_lab.text.i18n import N_


def draw_gain(rng: Generator, x: np.ndarray) -> tuple[np.ndarray]:
    return (rng.uniform(0.5, 1.5, x.shape[-1:]).astype(x.dtype),)


create_row_inputs = partial(Inputs, dtypes=[np.float32], more=draw_gain, device={"cores": 4})
create_fraction_inputs = partial(
    Inputs, values=uniform(0, 1), dtypes=[np.float32], device={"cores": 1}
)

NARROW_ROWS = Exercise(
    name="narrow-rows",
    stub_checksum="590ae059",
    specification=N_(
        "`f(x, gamma, beta)` returns the LayerNorm of a 2-D float32 array, with eps 1e-5. A row "
        "has 8, 16, ... or 64 values. Values lie within ±1e6, and gamma and beta within ±2. The "
        "mean of a row to be normalised is at most 50 times its standard deviation. Budget: 1.5 "
        "times the solution's estimated time."
    ),
    cases=[
        Inputs(
            [(1, 8), (3, 8), (9, 16), (5, 64), (range(65, 128), 24), (range(257, 300), 56)],
            dtypes=FLOAT32,
            more=gamma_and_beta,
        ),
        Inputs([(5, 32)], CONSTANT, FLOAT32, gamma_and_beta),
        Inputs([(5, 48)], tiny(EPS**0.5), FLOAT32, gamma_and_beta),
        *(
            Inputs([(ROW_COUNT, 40)], values, FLOAT32, draw_signed_weights)
            for values in LAYER_NORM_EXTREMES
        ),
        Inputs([(1024, 40)], dtypes=FLOAT32, more=gamma_and_beta, budgeted=True),
    ],
    reference=ops.layer_norm.reference,
    tolerance=Tolerance(absolute=1e-4),
    budgets=[Time(times_solution=1.5)],
    hints=[
        N_(
            "Each repeat still processes one row, but the row is now shorter than the repeat. "
            "Where does the next row start?"
        ),
        N_("The mask becomes `cols`. The tile's repeat stride becomes `cols // 8` blocks."),
        N_(
            "Every 64 becomes `cols`, and `1 / 64` becomes `1.0 / cols.cast(asc.float32)`. Every "
            "repeat stride of 8 becomes `cols // 8`. `eights` does not change, because `brcb` "
            "always reads eight values per repeat."
        ),
    ],
    explanation=N_(
        "The mask switches off the part of each repeat that lies beyond its row, and the repeat "
        "stride starts the next repeat where the next row begins. A stride counts whole blocks, "
        "which is why the width must be a multiple of 8."
    ),
)

TUNE_GAIN = Exercise(
    name="tune-gain",
    stub_checksum="0bd5cc55",
    specification=N_(
        "`f(x, gain)` returns `x * gain` for a 2-D float32 `x`. Its rows are as long as `gain`: a "
        "multiple of 8, up to 4,096. The chip has 4 cores. Values are finite. Budget: one read and "
        "one write of `x`, and at most 10% more time than the solution."
    ),
    cases=[
        create_row_inputs([(1, 8), (3, 64), (7, 88), (range(9, 20), range(1000, 4096, 8))]),
        create_row_inputs(
            [(9, 88)], ANY_FLOAT32, more=lambda rng, x: draw_signed_weights(rng, x)[:1]
        ),
        create_row_inputs([(128, 4096)], budgeted=True),
    ],
    reference=np.multiply,
    tolerance=Tolerance(relative=1e-6),
    budgets=[Traffic(reads=1, writes=1), Time(times_solution=1.1)],
    hints=[
        N_("Follow the first piece of advice, then profile again: one fault can hide another."),
        N_(
            "The queues already synchronise the pipes, so you can delete the barrier. Which tensor "
            "is the same for every row?"
        ),
        N_(
            "Delete the barrier. Give `in_queue` and `out_queue` two buffers each. Load `gain` "
            "before the loop, and free it after the loop."
        ),
    ],
    explanation=N_(
        "Loading `gain` once removes a third of the traffic. With double buffering, one row is "
        "copied while V computes another. That works only without the barrier, which made every "
        "pipe wait for the store of each row."
    ),
)

TUNE_SERIES = Exercise(
    name="tune-series",
    stub_checksum="1a76769c",
    specification=N_(
        "`f(x)` returns 1 + x + x² + ... + x¹² for a float32 array whose size is a multiple of 8, "
        "with values from 0 to 1. The chip has one core. Budget: at most 10% more time than the "
        "solution."
    ),
    cases=[
        create_fraction_inputs([(8,), (7, 88), (range(16392, 20000, 16),)]),
        # The closed form (1 - x¹³) / (1 - x) is NaN at 1, and cancels near it.
        create_fraction_inputs([(7, 96)], values=exactly([0, 1, 1 - 2**-20, 1e-30])),
        create_fraction_inputs([(4, 8192)], budgeted=True),
    ],
    reference=lambda x: np.polyval(np.ones(13), x),
    tolerance=Tolerance(relative=2e-6),
    budgets=[Time(times_solution=1.1)],
    hints=[
        N_(
            "V is busy nearly all the time, but how much of that time is arithmetic? Follow the "
            "advice, and then profile again for new advice."
        ),
        N_(
            "Let each instruction cover the whole tile. Then look at "
            "`lab.profile(geometric_series, np.ones(32768, np.float32)).plot_ub()`: how far apart "
            "do the two sources of `asc.mul` lie?"
        ),
        N_(
            "Drop the loop over pieces, and pass `count`. Then make the buffer of `in_queue` "
            "256 bytes longer, which moves the buffer of `out_queue` into other banks."
        ),
    ],
    explanation=N_(
        "An instruction on 256 values spends more time on start-up than on computing, so each "
        "instruction now covers the whole tile. That reveals a bank conflict. Sources whose "
        "addresses differ by a multiple of 512 bytes use the same banks, so `mul` takes two cycles "
        "per repeat. With a gap of 256 bytes between the buffers, it takes one."
    ),
)
