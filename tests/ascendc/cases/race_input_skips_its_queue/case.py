"""A barrier on MTE2 stands where EnQue and DeQue belong. It orders loads, and does not make the
vector unit wait."""

from pathlib import Path

import numpy as np

import npu_lab as lab

KIND = "race"


def run(broken):
    kernels = lab.load_ascendc(
        Path(__file__).parent / "conjugate.cpp", defines={"BROKEN": int(broken)}
    )
    x = np.random.default_rng(5).normal(0, 1, (2 * 3 * 256, 2)).astype(np.float16)
    y = np.zeros_like(x)
    kernels.conjugate[2](x, y, 3)
    return y, x * [1, -1]
