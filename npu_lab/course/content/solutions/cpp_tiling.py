"""The lesson's Exp project, with the TilingFunc of cpp_tiling.cpp."""

from pathlib import Path

import npu_lab as lab

exp_custom = lab.load_project(Path(__file__).with_name("ExpPlanned"))


def exp(x):
    return exp_custom(x)
