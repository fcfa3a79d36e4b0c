"""`device="npu"` in a script that runs on the emulator: such a tensor is really a CPU tensor.

Nothing here imports PyTorch. It is adapted when, and only if, the script imports it.
"""

import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType, SimpleNamespace
from typing import TYPE_CHECKING
from unittest.mock import patch

if TYPE_CHECKING:
    from torch import Tensor

# What scripts use of `torch.npu`. There is one device, and a launch ends before it returns.
_NPU = SimpleNamespace(
    is_available=lambda: True,
    device_count=lambda: 1,
    current_device=lambda: 0,
    set_device=lambda device: None,
    synchronize=lambda device=None: None,
    empty_cache=lambda: None,
)


@contextmanager
def emulate_npu_device() -> Iterator[None]:
    extension = ModuleType("torch_npu", "A stub of the vendor's PyTorch extension.")
    vars(extension)["npu"] = _NPU
    real = sys.modules.pop("torch_npu", None)
    with ExitStack() as exit_stack:
        sys.modules["torch_npu"] = extension
        exit_stack.callback(sys.modules.update, {"torch_npu": real} if real else {})
        exit_stack.callback(sys.modules.pop, "torch_npu", None)
        if "torch" in sys.modules:
            _patch_torch(exit_stack)
        else:
            import_hook = _TorchImportHook(lambda: _patch_torch(exit_stack))
            sys.meta_path.insert(0, import_hook)
            exit_stack.callback(sys.meta_path.remove, import_hook)
        yield


class _TorchImportHook:
    """An import hook that calls `callback` once PyTorch has been imported."""

    def __init__(self, callback: Callable[[], None]) -> None:
        self.callback = callback

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name) if name == "torch" else None
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_module(module: ModuleType) -> None:
                execute(module)
                self.callback()

            vars(spec.loader)["exec_module"] = execute_module
        return spec


def _patch_torch(exit_stack: ExitStack) -> None:
    import torch

    class OnTheCpu(torch.overrides.TorchFunctionMode):
        def __torch_function__(
            self,
            func: Callable[..., object],
            types: object,
            args: Sequence[object] = (),
            kwargs: Mapping[str, object] | None = None,
        ) -> object:
            return _call_on_cpu(func, args, kwargs or {})

    def npu(tensor: "Tensor", device: object = None, non_blocking: bool = False) -> "Tensor":
        return tensor.to("npu")

    exit_stack.enter_context(patch.object(torch, "npu", _NPU, create=True))
    exit_stack.enter_context(patch.object(torch.Tensor, "npu", npu, create=True))
    exit_stack.enter_context(patch.object(torch.Tensor, "is_npu", False, create=True))
    _get_npu_device()  # It is created before PyTorch's calls are intercepted.
    exit_stack.enter_context(OnTheCpu())


def _call_on_cpu(
    function: Callable[..., object], args: Sequence[object], kwargs: Mapping[str, object]
) -> object:
    """Call `function` on the CPU. Track `is_npu`, so that only a change of device copies."""
    import torch

    arguments = [*args, *kwargs.values()]
    inputs = [argument for argument in arguments if isinstance(argument, torch.Tensor)]
    requests_npu = any(map(_is_npu, arguments))
    requests_cpu = function is torch.Tensor.cpu or any(map(_is_cpu, arguments))
    to_npu = requests_npu or (not requests_cpu and any(map(_is_on_npu, inputs)))
    on_cpu = {name: "cpu" if _is_npu(value) else value for name, value in kwargs.items()}
    result = function(*["cpu" if _is_npu(argument) else argument for argument in args], **on_cpu)
    if isinstance(result, torch.device) and to_npu:  # torch.device("npu"), or a tensor's .device
        return _get_npu_device()
    if not isinstance(result, torch.Tensor):
        return result
    if any(result is argument for argument in inputs):
        if not (requests_npu or requests_cpu) or _is_on_npu(result) == to_npu:
            return result
        result = result.clone()
    vars(result)["is_npu"] = to_npu
    return result


@cache
def _get_npu_device() -> object:
    """Return the device that represents the NPU. It differs from the CPU only by identity."""
    import torch

    return torch.device("cpu")


def _is_npu(value: object) -> bool:
    is_name = isinstance(value, str) and value.partition(":")[0] == "npu"
    return is_name or value is _get_npu_device()


def _is_cpu(value: object) -> bool:
    import torch

    is_device = isinstance(value, str | torch.device) and not _is_npu(value)
    return is_device and str(value).partition(":")[0] == "cpu"


def _is_on_npu(tensor: "Tensor") -> bool:
    return bool(vars(tensor).get("is_npu"))
