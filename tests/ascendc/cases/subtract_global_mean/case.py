"""Flags in place of queues, SyncAll on a workspace, a mask array and a store through a raw
pointer."""

from pathlib import Path

import numpy as np

import npu_lab as lab

RTOL = ATOL = 1e-5


def run():
    kernels = lab.load_ascendc(Path(__file__).parent / "subtract_mean.cpp")
    x = (np.random.default_rng(4).normal(0, 1, 8 * 768) + np.linspace(0, 6, 8 * 768)).astype(
        np.float32
    )
    y, mean = np.zeros_like(x), np.zeros(1, np.float32)
    kernels.subtract_mean[8](x, y, mean, np.zeros(64, np.float32), np.zeros(64, np.int32))
    true_mean = x.mean(dtype=np.float64)
    return np.append(y, mean), np.append(x - true_mean, true_mean)
