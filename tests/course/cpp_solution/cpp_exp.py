from pathlib import Path

import numpy as np

import npu_lab as lab

exp_kernel = lab.load_ascendc(Path(__file__).with_suffix(".cpp")).exp_kernel


# The lesson's stub, filled in.
def cpp_exp(x):
    y = np.empty_like(x)
    exp_kernel[1](x, y, x.size)
    return y
