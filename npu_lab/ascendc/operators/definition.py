"""An operator's definition, from what its OpDef declares (register/op_def_registry.h)."""

import itertools
import re
from dataclasses import dataclass, field
from typing import NoReturn

import numpy as np

from npu_lab.ascendc.toolchain.diagnostics import CompileError, Diagnostic
from npu_lab.ascendc.toolchain.sources import read_source
from npu_lab.machine.source_location import SourceLocation
from npu_lab.text.i18n import _

# Keyed by the enum values of graph/types.h, which ACL shares.
DTYPES = {0: "float32", 1: "float16", 2: "int8", 3: "int32", 4: "uint8", 6: "int16", 7: "uint16"}
DTYPES |= {8: "uint32", 9: "int64", 10: "uint64", 11: "float64", 12: "bool", 27: "bfloat16"}
DTYPES |= {16: "complex64", 17: "complex128", 29: "int4", 30: "uint1", 33: "complex32"}
FORMATS = {0: "NCHW", 1: "NHWC", 2: "ND", 3: "NC1HWC0", 4: "FRACTAL_Z", 16: "HWCN", 27: "NDHWC"}
FORMATS |= {29: "FRACTAL_NZ", 30: "NCDHW", 32: "NDC1HWC0", 47: "NCL"}
ATTRIBUTE_DTYPES = {
    "int": "int64",
    "float": "float32",
    "bool": "bool",
}  # of an attribute, or of its list
_KINDS = {1: "optional", 3: "dynamic"}

Value = bool | int | float | str | list[bool] | list[int] | list[float] | list[list[int]]


@dataclass(frozen=True)
class Port:
    """An input or an output. Entry i of every port's `dtypes` makes one combination."""

    name: str
    dtypes: tuple[str, ...]  # NumPy's names
    formats: tuple[str, ...]
    kind: str = "required"  # or "optional" or "dynamic"
    passed_as: str = "tensor"  # in aclnn; the host can read a "value" or a "scalar"
    shape_of: str = ""  # the input whose shape this output copies
    initial: int | None = None  # what an output is filled with before the launch


@dataclass(frozen=True)
class Attribute:
    name: str
    type: str  # "int", "float", "bool", "string", "list_int" and so on
    required: bool
    default: Value | None


@dataclass(frozen=True)
class Definition:
    name: str
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    attributes: tuple[Attribute, ...]
    chips: tuple[str, ...]

    @property
    def ports(self) -> tuple[Port, ...]:
        return self.inputs + self.outputs

    @property
    def parameters(self) -> list[str]:
        """The parameter names of a call: the inputs, and then the attributes."""
        return [port.name for port in self.inputs] + [
            attribute.name for attribute in self.attributes
        ]

    @property
    def combinations(self) -> list[dict[str, str]]:
        rows = zip(*(port.dtypes for port in self.ports))
        return [dict(zip((port.name for port in self.ports), row)) for row in rows]

    @property
    def snake_name(self) -> str:
        """The name of the kernel and of its files: LpNormV2 has lp_norm_v2."""
        return re.sub(r"(?<=[^A-Z_])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", self.name).lower()


@dataclass
class Declaration:
    """The setter arguments of one input, output or attribute, and their source locations."""

    site: SourceLocation
    values: dict[str, bytes] = field(default_factory=dict)
    sites: dict[str, SourceLocation] = field(default_factory=dict)  # of each value

    def get_numbers(self, key: str, dtype: str = "int32") -> list[int]:
        return np.frombuffer(self.values.get(key, b""), dtype).tolist()

    def get_text(self, key: str) -> str:
        return self.values.get(key, b"").decode(errors="replace")

    def raise_compile_error(self, message: str) -> NoReturn:
        source = read_source(self.site.file)
        raise CompileError([Diagnostic(message, source, self.site.line, self.site.column)])


# Keyed by "input", "attribute" and so on, and then by name.
Declarations = dict[str, dict[str, Declaration]]


def create_definition(name: str, declarations: Declarations) -> Definition:
    inputs, outputs = (list(declarations.get(side, {}).items()) for side in ("input", "output"))
    operator_declaration = declarations["own"][""]
    if not inputs + outputs:
        operator_declaration.raise_compile_error(_("{name} declares no tensor").format(name=name))
    value_dependent = {
        *operator_declaration.get_numbers("values_needed"),
        *operator_declaration.get_numbers("values_needed_too"),
    }
    columns = _expand_dtypes(inputs + outputs)
    ports = [
        _create_port(port_name, declaration, column, index in value_dependent)
        for index, ((port_name, declaration), column) in enumerate(zip(inputs + outputs, columns))
    ]
    attributes = (_create_attribute(*item) for item in declarations.get("attribute", {}).items())
    return Definition(
        name,
        tuple(ports[: len(inputs)]),
        tuple(ports[len(inputs) :]),
        tuple(attributes),
        tuple(declarations.get("chip", ())),
    )


def _expand_dtypes(ports: list[tuple[str, Declaration]]) -> list[list[int]]:
    """Return each port's dtype in every combination."""
    names = [name for name, _declared in ports]
    fixed_dtypes = {
        i: types for i, (_n, port) in enumerate(ports) if (types := port.get_numbers("dtypes"))
    }
    independent_dtypes = {
        i: types for i, (_n, port) in enumerate(ports) if (types := port.get_numbers("any_dtypes"))
    }
    count = max(map(len, fixed_dtypes.values()), default=1)
    for index, (name, declaration) in enumerate(ports):
        if index in fixed_dtypes and len(fixed_dtypes[index]) != count:
            text = _(
                "`{name}` lists {actual} dtypes, and another tensor {count}. These must be equal."
            )
            declaration.raise_compile_error(
                text.format(name=name, actual=len(fixed_dtypes[index]), count=count)
            )
        if (
            index not in fixed_dtypes | independent_dtypes
            and declaration.get_text("dtype_of") not in names[:index]
        ):
            declaration.raise_compile_error(_("`{name}` is given no DataType").format(name=name))
    rows = []
    for number, *choices in itertools.product(range(count), *independent_dtypes.values()):
        row = {index: types[number] for index, types in fixed_dtypes.items()} | dict(
            zip(independent_dtypes, choices)
        )
        for index, (_name, declaration) in enumerate(ports):
            if index not in row:
                row[index] = row[names.index(declaration.get_text("dtype_of"))]
        rows.append(row)
    return [[row[index] for row in rows] for index in range(len(ports))]


def _create_port(
    name: str, declaration: Declaration, dtypes: list[int], is_value_dependent: bool
) -> Port:
    formats = (
        declaration.get_numbers("formats") or declaration.get_numbers("any_formats")[:1] or [2]
    )
    is_value = is_value_dependent or "value" in declaration.values
    return Port(
        name,
        tuple(DTYPES.get(number, "undefined") for number in dtypes),
        tuple(FORMATS[formats[i * len(formats) // len(dtypes)]] for i in range(len(dtypes))),
        _KINDS.get(sum(declaration.get_numbers("kind")), "required"),
        "scalar" if "scalar" in declaration.values else "value" if is_value else "tensor",
        declaration.get_text("shape_of"),
        next(iter(declaration.get_numbers("initial", "uint64")), None),
    )


def _create_attribute(name: str, declaration: Declaration) -> Attribute:
    type_ = declaration.get_text("type")
    if not type_:
        declaration.raise_compile_error(
            _("`{name}` is given no type, such as .Int() or .Float()").format(name=name)
        )
    is_optional = declaration.get_numbers("kind") == [1]
    default = _decode_default(type_, declaration) if "default" in declaration.values else None
    return Attribute(name, type_, not is_optional, default)


def _decode_default(type_: str, declaration: Declaration) -> Value:
    if type_ == "string":
        return declaration.get_text("default")
    array = np.frombuffer(declaration.values["default"], ATTRIBUTE_DTYPES[type_.rpartition("_")[2]])
    # Use the shortest decimal that round-trips in float32, so 1e-5f gives 1e-5.
    flat = [float(str(value)) for value in array] if "float" in type_ else array.tolist()
    if type_ != "list_list_int":
        return flat if type_.startswith("list") else flat[0]
    lists, numbers = [], map(int, flat)
    for length in numbers:
        lists.append(list(itertools.islice(numbers, length)))
    return lists
