"""Registration of every pyasc module and name in `npu_lab.asc`, so that each fails clearly.

An emulated name can be imported from every path that pyasc exports it under. Any other name raises
a finding on the learner's line. For speed, classes that exist only inside a kernel are not patched:
`hints.py` explains their missing members.
"""

import importlib
import sys
from enum import Enum
from importlib.util import find_spec
from types import ModuleType
from typing import NoReturn

from npu_lab.asc.hints import find_closest_name
from npu_lab.asc.kernel import Kernel
from npu_lab.asc.struct import Field, Struct, StructField
from npu_lab.asc.unsupported import MODULES, get_pyasc_members, reject_unsupported
from npu_lab.machine.dtypes import DataType

_HOST_CLASSES = (DataType, Field, Kernel, Struct, StructField)
_MODULE_ALIASES = ("adv", "basic", "core", "fwk")  # asc.adv is asc.language.adv, and so on


def register_pyasc_names() -> None:
    """Register pyasc's modules and names. Call it once, after `npu_lab.asc` has its imports."""
    root = sys.modules["npu_lab.asc"]
    modules = {path: _get_or_create_module(path) for path in sorted(MODULES)}
    for name in _MODULE_ALIASES:
        vars(root).setdefault(name, modules[f"asc.language.{name}"])
    for path, module in modules.items():
        _populate_module(module, path, MODULES[path])
    _populate_module(root.adv, "asc.language.adv", MODULES["asc.language.adv"])
    for path in ("asc", "asc.runtime.config", "asc.lib.runtime"):
        for value in vars(modules[path]).values():
            if isinstance(value, type) and issubclass(value, Enum) and value is not Enum:
                _mark_unsupported_members(value, f"{path}.{value.__name__}")
    for cls in _HOST_CLASSES:
        _mark_unsupported_members(cls, cls.__name__)


def _get_or_create_module(path: str) -> ModuleType:
    """Return the emulator's module for pyasc's `path`, creating an empty one if it has no file."""
    name = f"npu_lab.{path}"
    package, _dot, basename = name.rpartition(".")
    if name in sys.modules or (hasattr(sys.modules[package], "__path__") and find_spec(name)):
        return importlib.import_module(name)
    module = sys.modules[name] = ModuleType(name, f"pyasc's `{path}`.")
    if basename not in MODULES[package.removeprefix("npu_lab.")]:  # do not shadow a function
        setattr(sys.modules[package], basename, module)
    return module


def _find_exporting_module(path: str) -> tuple[str, ModuleType]:
    """Return the public name of the module that exports the names of `path`, and that module."""
    root = sys.modules["npu_lab.asc"]
    if path.startswith("asc.language.adv"):
        return "asc.adv", root.adv
    if path.startswith("asc.lib."):
        library = ".".join(path.split(".")[:3])
        return library, sys.modules[f"npu_lab.{library}"]
    return "asc", root


def _populate_module(module: ModuleType, path: str, names: list[str]) -> None:
    public_path, exporting_module = _find_exporting_module(path)
    public_path = public_path if exporting_module is module else path
    vars(module).update(
        {name: vars(exporting_module)[name] for name in names if name in vars(exporting_module)}
    )
    emulated = vars(module).setdefault("__all__", [name for name in names if name in vars(module)])

    def reject_missing_name(name: str) -> NoReturn:
        if name in names:
            reject_unsupported(f"{public_path}.{name}")
        hint = find_closest_name(name, emulated)
        advice = f"; try {public_path}.{hint}" if hint else ""
        raise AttributeError(f"pyasc has no {public_path}.{name}{advice}")

    vars(module)["__getattr__"] = reject_missing_name


class _UnsupportedMember:
    def __init__(self, path: str) -> None:
        self.path = path

    def __get__(self, instance: object, owner: type) -> object:
        if instance is None and not issubclass(owner, Enum):
            return self  # tools such as help() inspect a class's members without using them
        reject_unsupported(self.path)

    def __call__(self, *args: object, **kwargs: object) -> NoReturn:
        reject_unsupported(self.path)


def _mark_unsupported_members(cls: type, public_path: str) -> None:
    for name in get_pyasc_members(cls):
        if not any(name in vars(base) for base in cls.__mro__):
            setattr(cls, name, _UnsupportedMember(f"{public_path}.{name}"))
