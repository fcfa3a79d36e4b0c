from pathlib import Path

import numpy as np

import npu_lab as lab

glu_custom = lab.load_ascendc(Path(__file__).with_suffix(".cpp")).glu_custom


# The lesson's stub, filled in.
def glu(x, gate):
    cores = min(lab.current_device().chip.cores, (x.size + 4095) // 4096)
    share = (x.size + cores - 1) // cores
    tile = 4096
    y = np.empty_like(x)
    glu_custom[cores](x, gate, y, x.size, share, tile)
    return y
