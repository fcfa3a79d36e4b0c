"""A camp's own exercises. Copy this file, change the tasks, and give it to your learners.

    from camp import SILU               in a notebook beside this file
    lab.hint(SILU)
    lab.check(SILU, my_silu)

    npu-lab check --exercises camp.py   finds any slip in this file
    npu-lab check silu my_silu.py --exercises camp.py
    npu-lab grade handins --exercises camp.py

It holds no solution, so everyone may read it. docs/exercises.md explains each field.
"""

import numpy as np

import npu_lab as lab


def silu(x):
    return x / (1 + np.exp(-x))


SILU = lab.Exercise(
    name="silu",
    specification=(
        "`f(x)` returns x / (1 + exp(-x)) for a float16 or float32 array of any shape, whose "
        "finite values lie between -9 and 100. "
        "Budget: one read, one write, and 1.5 times the bandwidth bound."
    ),
    reference=silu,
    # Cover the whole range that the specification states: exp(x) overflows above 11.09 or 88.7.
    cases=[
        *lab.cases.elementwise(lab.cases.uniform(-4, 4)),
        lab.cases.Inputs([(7, 89)], lab.cases.uniform(-9, 100, "values over the whole range")),
    ],
    tolerance={
        np.float16: lab.Tolerance(relative=2e-3, absolute=1e-6),
        np.float32: lab.Tolerance(relative=1e-5, absolute=1e-6),
    },
    budgets=[lab.budgets.Traffic(reads=1, writes=1), lab.budgets.Time(times_bound=1.5)],
    hints=[
        "Start from lesson 03's Exp. Only the arithmetic changes.",
        "Build the denominator in the output's buffer, and divide last.",
    ],
)


def add_and_quantise(x, residual, scale):
    total = x + residual
    return total, np.clip(np.rint(total / scale), -128, 127)


ANY_FLOAT16 = lab.cases.every_magnitude(65_504)

# Two inputs, an attribute, and two outputs of different dtypes.
ADD_AND_QUANTISE = lab.Exercise(
    name="add-and-quantise",
    specification=(
        "`f(x, residual, scale)` takes two finite float16 arrays of one shape. It returns their "
        "sum, and that sum divided by `scale`, which lies between 1/256 and 256, as int8: rounded "
        "to nearest, clipped, and off by 1 at most."
    ),
    reference=add_and_quantise,
    cases=[
        *lab.cases.elementwise(
            lab.cases.uniform(-4, 4),
            special=(),
            dtypes=[np.float16],
            more=lab.cases.like_x(lab.cases.normal()),
            keywords={"scale": 1 / 32},
        ),
        *(
            lab.cases.Inputs(
                [(7, 89)],
                ANY_FLOAT16,
                [np.float16],
                lab.cases.like_x(ANY_FLOAT16),
                {"scale": scale},
            )
            for scale in (1 / 256, 256.0)
        ),
    ],
    output_dtype=(np.float16, np.int8),
    tolerance=(lab.Tolerance(relative=1e-3), lab.Tolerance(absolute=1)),
    budgets=[lab.budgets.Traffic(reads=2, writes=1.5)],
)
