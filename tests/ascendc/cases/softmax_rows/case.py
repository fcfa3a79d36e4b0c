"""The usual class with QuePosition, a tiling struct by value, DataCopyPad and reductions read
with GetValue."""

from pathlib import Path

import numpy as np

import npu_lab as lab

RTOL, ATOL = 1e-4, 1e-9


def run():
    kernels = lab.load_ascendc(Path(__file__).parent / "softmax_rows.cpp")
    x = np.random.default_rng(1).normal(90, 3, (19, 203)).astype(np.float32)
    y = np.zeros_like(x)
    kernels.softmax_rows[8](
        x, y, {"rows": 19, "cols": 203, "rowsPerCore": 3}
    )  # the last core has no row
    powers = np.exp(x.astype(np.float64))
    return y, powers / powers.sum(-1, keepdims=True)
