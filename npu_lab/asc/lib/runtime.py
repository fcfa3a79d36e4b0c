"""pyasc's host API for streams and device queries. In the emulator, launches are synchronous."""

from enum import Enum

from npu_lab.asc.runtime.config import Platform
from npu_lab.machine.device import current_device


class DeviceModuleType(Enum):
    RT_MODULE_TYPE_AICORE = "AI cores, of two vector cores each"
    RT_MODULE_TYPE_VECTOR_CORE = "vector cores"


class DeviceInfoType(Enum):
    INFO_TYPE_CORE_NUM = "how many"


def current_stream(device_id: int | None = None) -> int:
    return 0


def synchronize(stream_handle: int | None = None, timeout: int = 0) -> None:
    """Return immediately, since launches are synchronous."""


def current_platform() -> Platform:
    return Platform(f"Ascend{current_device().chip.name}")


def device_info(
    module_type: DeviceModuleType, info_type: DeviceInfoType, device_id: int | None = None
) -> int:
    cores = current_device().chip.cores
    return cores if module_type is DeviceModuleType.RT_MODULE_TYPE_VECTOR_CORE else cores // 2
