"""The chips that `lab.device` can select. Each module describes one family."""

from npu_lab.machine.chips import ascend910b

CHIPS = {chip.name: chip for chip in ascend910b.MODELS}
DEFAULT_CHIP = CHIPS["910B3"]
