"""`lab.load_ascendc`: the kernels of a C++ file, by name."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from npu_lab.ascendc.language import Cpp
from npu_lab.ascendc.toolchain import clang
from npu_lab.ascendc.toolchain.build import Defines
from npu_lab.ascendc.toolchain.sources import Source, read_source
from npu_lab.ascendc.translation_unit import TranslationUnit
from npu_lab.runtime.launch import Launchable
from npu_lab.text.i18n import _

if TYPE_CHECKING:
    from npu_lab.ascendc.kernel import Kernel


def load_ascendc(
    path: str | Path, defines: Defines | None = None, include_dirs: Sequence[str | Path] = ()
) -> "Kernels":
    """Compile a file of Ascend C. Launch its kernels as `kernels.add_custom[cores](x, y, z, n)`.

    `defines` are macros, such as {"DTYPE_X": "half"}. Raises `lab.CompileError`.
    """
    clang.require_toolchain()
    directories = [include_dirs] if isinstance(include_dirs, str | Path) else include_dirs
    resolved = [Path(directory).expanduser().resolve() for directory in directories]
    return Kernels(TranslationUnit(read_source(path), dict(defines or {}), resolved))


class Template:
    """A template kernel. `scale["half"]` is its instance `scale<half>`."""

    def __init__(self, kernels: "Kernels", name: str) -> None:
        self._kernels, self.name = kernels, name

    def __repr__(self) -> str:
        return f"<template kernel {self.name}>"

    def __getitem__(self, arguments: str | tuple[object, ...]) -> "Kernel":
        if isinstance(arguments, tuple):
            arguments = ", ".join(
                str(argument).lower() if isinstance(argument, bool) else str(argument)
                for argument in arguments
            )
        if not isinstance(arguments, str):
            text = _(
                '{name} is a template. Name an instance first, as in {name}["half"][cores](...)'
            )
            raise TypeError(text.format(name=self.name))
        return self._kernels.get_instance(self.name, arguments)


def get_sources(value: object) -> list[Source]:
    """Return the C++ sources of `value` if it is a kernel, Template or Kernels, or else []."""
    if isinstance(value, Template):
        value = value._kernels
    if isinstance(value, Kernels):
        return value._unit.files
    if isinstance(value, Launchable) and isinstance(value.language, Cpp):
        return list(value.language.sources)
    return []


class Kernels:
    """The `__global__` functions of a file or a cell: `kernels.add` or `kernels["scale<half>"]`."""

    def __init__(self, unit: TranslationUnit) -> None:
        from npu_lab.ascendc.kernel import create_kernels  # It needs the `cpp` extra.

        self._unit = unit
        self._instances: dict[str, Kernel] = {}
        self._by_name: dict[str, Kernel | Template] = {
            **{kernel.name: kernel for kernel in create_kernels(unit.build_binary())},
            **{name: Template(self, name) for name in unit.templates},
        }

    def get_instance(self, name: str, arguments: str) -> "Kernel":
        """Return the instance `name<arguments>`, compiling it on first use."""
        from npu_lab.ascendc.kernel import create_kernels

        instance_name = f"{name}<{arguments.strip()}>"
        if instance_name not in self._instances:
            instance_build = self._unit.build_binary(instance_name)
            self._instances[instance_name] = next(
                kernel for kernel in create_kernels(instance_build) if kernel.signature.is_requested
            )
        return self._instances[instance_name]

    def __getitem__(self, key: str) -> "Kernel | Template":
        name, bracket, arguments = key.strip().partition("<")
        kernel = self._by_name.get(name.strip())
        if kernel is None or (bracket and not isinstance(kernel, Template)):
            raise KeyError(self._format_missing_kernel(key))
        return self.get_instance(name.strip(), arguments.removesuffix(">")) if bracket else kernel

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name not in vars(self).get("_by_name", ()):
            raise AttributeError(
                name if name.startswith("_") else self._format_missing_kernel(name)
            )
        return self._by_name[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_name)

    def __len__(self) -> int:
        return len(self._by_name)

    def __dir__(self) -> list[str]:
        return list(self._by_name)

    def __repr__(self) -> str:
        return f"<kernels of {self._unit.source.title}: {', '.join(self)}>"

    def _format_missing_kernel(self, name: str) -> str:
        text = _("{file} has no kernel `{name}`. Its __global__ functions are: {names}")
        return text.format(file=self._unit.source.title, name=name, names=", ".join(self) or "-")
