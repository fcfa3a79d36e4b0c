"""A template kernel in three dtypes, with `if constexpr`, a TPipe passed by pointer and no
`using namespace`."""

from pathlib import Path

import numpy as np
from ml_dtypes import bfloat16

import npu_lab as lab

RTOL, ATOL = 5e-3, 1e-5  # bfloat16 rounds by up to 2**-8
ROWS, COLS, EPS = 11, 336, 0.25


def run():
    kernels = lab.load_ascendc(Path(__file__).parent / "layer_norm.cpp")
    rng, got, expected = np.random.default_rng(2), [], []
    for name, dtype in ("float", np.float32), ("half", np.float16), ("bfloat16_t", bfloat16):
        x = rng.normal(1, 2, (ROWS, COLS)).astype(dtype)
        gamma, beta = rng.uniform(-2, 2, (2, COLS)).astype(dtype)
        y = np.zeros_like(x)
        kernels[f"layer_norm<{name}>"][4](x, gamma, beta, y, ROWS, COLS, EPS)
        x, gamma, beta, y = (a.astype(np.float64) for a in (x, gamma, beta, y))
        got.append(y)
        expected.append(
            (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + EPS) * gamma + beta
        )
    return np.stack(got), np.stack(expected)
