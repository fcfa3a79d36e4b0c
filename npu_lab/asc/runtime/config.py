"""Chip selection, as in a pyasc script. In a notebook, use `with lab.device(...)`."""

from enum import Enum

from npu_lab.asc.unsupported import reject_unsupported
from npu_lab.machine.device import select_chip


class Backend(Enum):
    """Both backends select the emulator."""

    Model = "Model"
    NPU = "NPU"


class Platform(Enum):
    Ascend910B1 = "Ascend910B1"
    Ascend910B2 = "Ascend910B2"
    Ascend910B2C = "Ascend910B2C"
    Ascend910B3 = "Ascend910B3"
    Ascend910B4 = "Ascend910B4"
    Ascend910B4_1 = "Ascend910B4-1"


class KernelType(Enum):
    AIV_ONLY = 0
    AIC_ONLY = 1
    MIX_AIV_HARD_SYNC = 2
    MIX_AIC_HARD_SYNC = 3
    MIX_AIV_1_0 = 4  # vector cores only, with the hardware for `sync_all()` enabled
    MIX_AIC_1_0 = 5
    MIX_AIC_1_1 = 6
    MIX_AIC_1_2 = 7


def set_platform(
    backend: Backend | str,
    soc_version: Platform | str | None = None,
    device_id: int | None = None,
    check: bool = True,
) -> None:
    if soc_version is None and Backend(backend) is Backend.Model:
        soc_version = Platform.Ascend910B1  # pyasc's default
    if soc_version is not None:
        name = str(getattr(soc_version, "value", soc_version))
        if name.startswith("Ascend910_93"):
            reject_unsupported(f"asc.runtime.config.Platform.{name}")
        select_chip(name[: len("Ascend910B1")])  # a variant such as 910B2C maps to its base chip
