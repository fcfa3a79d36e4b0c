from pathlib import Path

import numpy as np

import npu_lab as lab

centre_custom = lab.load_ascendc(Path(__file__).with_suffix(".cpp")).centre_custom


# The lesson's stub, filled in.
def centre(x):
    y = np.empty_like(x)
    cores = min(len(x), lab.current_device().chip.cores)
    centre_custom[cores](x, y, *x.shape, 4096)
    return y
