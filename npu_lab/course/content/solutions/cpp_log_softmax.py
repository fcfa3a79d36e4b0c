from pathlib import Path

import numpy as np

import npu_lab as lab

log_softmax_custom = lab.load_ascendc(Path(__file__).with_suffix(".cpp")).log_softmax_custom


# The lesson's stub, filled in.
def log_softmax(x):
    y = np.empty_like(x)
    cores = min(len(x), lab.current_device().chip.cores)
    kernel = log_softmax_custom["half" if x.dtype == np.float16 else "float"]
    kernel[cores](x, y, *x.shape, 4096)
    return y
