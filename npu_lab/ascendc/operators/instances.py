"""An operator's kernel is built once for each combination of dtypes and each template instance."""

import itertools
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from npu_lab.ascendc import PROJECT_LESSON
from npu_lab.ascendc.kernel import Kernel, create_kernels
from npu_lab.ascendc.language import TYPE_NAMES
from npu_lab.ascendc.operators.definition import DTYPES, Declarations, Definition
from npu_lab.ascendc.toolchain.sources import Source, read_source
from npu_lab.ascendc.translation_unit import TranslationUnit
from npu_lab.machine.findings import FindingTemplate, KernelError
from npu_lab.machine.source_location import SourceLocation
from npu_lab.text.i18n import N_, _

_LIST = 1  # Any other ASCENDC_TPL_UINT_DECL starts with some ranges.
_ANY_DTYPE = -1
_MAX_CHECKED_INSTANCES = 8

NO_INSTANCE = FindingTemplate(
    "bad-parameter",
    N_("the kernel has no instance for {chosen}"),
    (),
    N_("The vendor's build compiles only what is declared, so a board finds no kernel to launch."),
    N_("choose among these: {choices}."),
    lesson=PROJECT_LESSON,
)


class TemplateParameter(NamedTuple):
    """A kernel's template parameter. A tiling key packs the first one in its lowest bits."""

    name: str
    is_type: bool
    bits: int
    values: dict[int, int]  # keyed by their code in the tiling key


def parse_template_parameters(declarations: Declarations) -> list[TemplateParameter]:
    parameters = []
    for name, declaration in declarations.get("template", {}).items():
        [kind] = declaration.values
        numbers = declaration.get_numbers(kind, "int64")
        if kind == "number":
            bits, values = numbers[0], dict(enumerate(_expand_values(*numbers[1:])))
        else:
            accepts_any = kind == "dtype" and _ANY_DTYPE in numbers
            bits = 1 if kind == "bool" else 8
            values = {n: n for n in (DTYPES if accepts_any else numbers)}
        parameters.append(TemplateParameter(name, kind == "dtype", bits, values))
    return parameters


def _expand_values(style: int, *numbers: int) -> list[int]:
    if style == _LIST:
        return list(numbers)
    bounds, rest = numbers[1 : 1 + 2 * numbers[0]], numbers[1 + 2 * numbers[0] :]
    return [
        *(n for low, high in zip(bounds[::2], bounds[1::2]) for n in range(low, high + 1)),
        *rest,
    ]


def encode_tiling_key(
    parameters: Sequence[TemplateParameter], arguments: Sequence[int], site: SourceLocation
) -> int:
    key = 0
    codes = [{value: code for code, value in parameter.values.items()} for parameter in parameters]
    if len(arguments) != len(codes) or any(
        a not in value_codes for a, value_codes in zip(arguments, codes)
    ):
        raise _create_no_instance_error(parameters, ", ".join(map(str, arguments)), site)
    for parameter, value_codes, argument in reversed(list(zip(parameters, codes, arguments))):
        key = key << parameter.bits | value_codes[argument]
    return key


def _create_no_instance_error(
    parameters: Sequence[TemplateParameter], chosen: str, site: SourceLocation
) -> KernelError:
    choices = "; ".join(
        f"{parameter.name} = {list(parameter.values.values())}" for parameter in parameters
    )
    return KernelError([NO_INSTANCE.create_finding(site, chosen=chosen, choices=choices or "-")])


class Instances:
    """The builds of one operator's kernel."""

    def __init__(self, directory: Path, definition: Definition, declarations: Declarations) -> None:
        self.parameters = parse_template_parameters(declarations)
        self._include_dirs = [directory / "op_kernel", directory / "op_host", directory]
        self._unit, self.name = _find_kernel(self._include_dirs, definition)
        self.source = self._unit.source
        self._kernels: dict[tuple[str, ...], Kernel] = {}

    @property
    def files(self) -> list[Source]:
        """The user's files that the kernel includes, for its first dtypes and in each build."""
        builds = (kernel.build.included_sources for kernel in self._kernels.values())
        return [*self._unit.files, *itertools.chain.from_iterable(builds)]

    def sample_keys(self, dtypes: Mapping[str, str]) -> list[int]:
        """Return the keys of the first few instances whose type arguments are in `dtypes`."""
        choices = [
            [
                code
                for code, n in parameter.values.items()
                if not parameter.is_type or DTYPES[n] in dtypes.values()
            ]
            for parameter in self.parameters
        ]
        shifts = list(
            itertools.accumulate((parameter.bits for parameter in self.parameters), initial=0)
        )
        instances = itertools.islice(itertools.product(*choices), _MAX_CHECKED_INSTANCES)
        return [sum(code << shift for code, shift in zip(codes, shifts)) for codes in instances]

    def get_kernel(self, dtypes: Mapping[str, str], key: int, site: SourceLocation) -> Kernel:
        """Return the kernel for `dtypes` and the tiling `key`, which was set at `site`."""
        instance = self._format_instance(key, site)
        if (build := (instance, *dtypes.values())) not in self._kernels:
            unit = TranslationUnit(self.source, _define_dtypes(dtypes), self._include_dirs)
            kernels = create_kernels(unit.build_binary(instance))
            candidates = (
                k
                for k in kernels
                if (k.signature.is_requested if instance else k.name == self.name)
            )
            if (kernel := next(candidates, None)) is None:
                text = _(
                    "{file} builds no kernel `{name}`. If it is a template, op_host/ must include "
                    "the header with its ASCENDC_TPL_ARGS_DECL."
                )
                raise ValueError(text.format(file=self.source.title, name=self.name))
            self._kernels[build] = kernel
        return self._kernels[build]

    def _format_instance(self, key: int, site: SourceLocation) -> str:
        arguments: list[str] = []
        rest = key
        for parameter in self.parameters:
            rest, code = divmod(rest, 2**parameter.bits)
            if code not in parameter.values:
                raise _create_no_instance_error(self.parameters, f"SetTilingKey({key})", site)
            value = parameter.values[code]
            # Older kernels take a type as its number.
            is_type = parameter.is_type and self._takes_type(len(arguments))
            arguments.append(_get_cpp_type(DTYPES[value]) if is_type else str(value))
        return f"{self.name}<{', '.join(arguments)}>" if arguments else ""

    def _takes_type(self, position: int) -> bool:
        pattern = rf"template\s*<([^;{{}}]*?)>[^;{{}}<>]*\b{self.name}\s*\("
        heading = re.search(pattern, self._unit.preprocessed.code)
        template_parameters = heading[1].split(",")[position:] if heading else []
        return not template_parameters or bool(
            re.match(r"\s*(typename|class)\b", template_parameters[0])
        )


def _get_cpp_type(dtype: str) -> str:
    return TYPE_NAMES.get(dtype, dtype)


def _define_dtypes(dtypes: Mapping[str, str]) -> dict[str, str]:
    return {f"DTYPE_{name.upper()}": _get_cpp_type(dtype) for name, dtype in dtypes.items()}


def _find_kernel(
    include_dirs: Sequence[Path], definition: Definition
) -> tuple[TranslationUnit, str]:
    """Return the unit and the name of the kernel that is named after the operator.

    Searches `include_dirs[0]`. If it has only one kernel, that one may have any name.
    """
    directory, defines = include_dirs[0], _define_dtypes(definition.combinations[0])
    expected = definition.name.lower().replace("_", "")
    paths = sorted(directory.glob("*.cpp"), key=lambda p: (p.stem != definition.snake_name, p))
    named: list[tuple[TranslationUnit, str]] = []
    others: list[tuple[TranslationUnit, str]] = []
    for path in paths:
        unit = TranslationUnit(read_source(path), defines, include_dirs)
        for name in dict.fromkeys(unit.kernel_names):
            (named if name.lower().replace("_", "") == expected else others).append((unit, name))
        if named and path.stem == definition.snake_name:
            break  # The vendor's build compiles this file only.
    if len(named) > 1:
        text = _("`{name}` is defined in {files}. Name the file that is meant {file}.")
        files = ", ".join(unit.source.title for unit, _name in named)
        file = f"{definition.snake_name}.cpp"
        raise ValueError(text.format(name=definition.snake_name, files=files, file=file))
    if not named and len(others) != 1:
        text = _("{folder} has no __global__ function `{name}`")
        raise ValueError(text.format(folder=directory, name=definition.snake_name))
    return (named or others)[0]
