from pathlib import Path

import numpy as np

import npu_lab as lab

softsign_custom = lab.load_ascendc(Path(__file__).with_suffix(".cpp")).softsign_custom


# The lesson's stub, filled in.
def softsign(x):
    y = np.empty_like(x)
    softsign_custom[8](x, y, x.size, (x.size + 7) // 8, 2048)
    return y
