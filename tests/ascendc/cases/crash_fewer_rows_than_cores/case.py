"""Five rows over eight cores round down to no rows a core, and the next line divides by that.
Static tensors."""

from pathlib import Path

import numpy as np

import npu_lab as lab

KIND = "crash"


def run(broken):
    kernels = lab.load_ascendc(
        Path(__file__).parent / "rectify_rows.cpp", defines={"BROKEN": int(broken)}
    )
    x = np.random.default_rng(6).normal(0, 1, (5, 64)).astype(np.float32)
    y = np.zeros_like(x)
    kernels.rectify_rows[8](x, y, 5)
    return y, np.maximum(x, 0)
