"""The mock exam. The answer is the three files in SinhCustom."""

from pathlib import Path

import npu_lab as lab

sinh_custom = lab.load_project(Path(__file__).with_name("SinhCustom"))


def sinh(x):
    return sinh_custom(x)
