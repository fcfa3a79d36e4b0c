"""A file saved with a BOM, CRLF and Chinese comments: DTYPE_X, a tiling struct behind a raw
pointer, Select, atomics."""

import struct
from pathlib import Path

import numpy as np
from ml_dtypes import bfloat16

import npu_lab as lab

RTOL = ATOL = 1e-5


def run():
    got, expected = [], []
    for name, dtype in ("half", np.float16), ("bfloat16_t", bfloat16):
        kernels = lab.load_ascendc(
            Path(__file__).parent / "column_sums.cpp", defines={"DTYPE_X": name}
        )
        x = np.random.default_rng(3).normal(0, 1, (29, 192)).astype(dtype)
        sums = np.zeros(192, np.float32)
        kernels.column_sums[6](
            x, sums, np.frombuffer(struct.pack("<IIf", 29, 192, 0.5), np.uint8).copy()
        )
        x = x.astype(np.float64)
        got.append(sums)
        expected.append(np.where(x > 0.5, x, 0).sum(0))
    return np.stack(got), np.stack(expected)
