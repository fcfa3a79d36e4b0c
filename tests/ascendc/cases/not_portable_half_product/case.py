"""Two half scalars are multiplied. The scalar unit has no half arithmetic, so the device
compiler refuses it."""

from pathlib import Path

import numpy as np

import npu_lab as lab

KIND = "not-portable"


def run(broken):
    kernels = lab.load_ascendc(
        Path(__file__).parent / "apply_gains.cpp", defines={"BROKEN": int(broken)}
    )
    x = np.random.default_rng(7).normal(0, 1, 640).astype(np.float16)
    y = np.zeros_like(x)
    kernels.apply_gains[1](x, np.array([3, 0.75], np.float16), y, x.size)
    return y, x.astype(np.float64) * 2.25
