"""The host of a learner's answer in C++ to examples/camp.py."""

from pathlib import Path

import numpy as np

import npu_lab as lab

kernels = lab.load_ascendc(Path(__file__).with_name("silu.cpp"))


def silu(x):
    y = np.empty_like(x)
    kernel = kernels["silu<half>" if x.dtype == np.float16 else "silu<float>"]
    kernel[min(40, -(-x.size // 4096))](x, y, x.size)
    return y
