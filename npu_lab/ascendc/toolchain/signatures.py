"""Reads kernel signatures and parameter types from LLVM's debug metadata."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from npu_lab.ascendc.toolchain import ir

# The annotations of `__global__`, GET_TILING_DATA and KERNEL_TASK_TYPE_DEFAULT.
KERNEL_ANNOTATION = "npu_lab.kernel"
TILING_ANNOTATION = "npu_lab.tiling"
TYPE_ANNOTATION = "npu_lab.type."
TILING_KEY_ANNOTATION = "npu_lab.tiling_key"  # the annotation of TILING_KEY_IS
PROBE_ANNOTATION = "npu_lab.shows"  # marks a pseudo-kernel that only reports a type
INSTANCE_VARIABLE = "npuLabInstance"  # points to the requested template instance
_ALIASES = {"DW_TAG_typedef", "DW_TAG_const_type", "DW_TAG_volatile_type", "DW_TAG_restrict_type"}
_REFERENCES = {"DW_TAG_reference_type", "DW_TAG_rvalue_reference_type"}
_NUMBERS = {"float": "float", "boolean": "bool", "signed": "int", "signed_char": "int"}
_DECLARATION = re.compile(r"#dbg_declare\(ptr (%\d+), (!\d+)")
_LOAD = re.compile(r"(%\d+) = load ptr, ptr (%\d+),")
_KEY_TEST = re.compile(r"IsTilingKey<(true|false), (\d+)")
_WORKSPACE_FUNCTIONS = {"GetUserWorkspace", "SetSysWorkspace", "SetSysWorkspaceForce"}


@dataclass(frozen=True)
class Type:
    name: str  # as it was written
    kind: str  # "number", "pointer", "array", "struct" or "void"
    size_bytes: int = 0
    dtype: str = ""  # of a number: NumPy's name for it
    element: "Type | None" = None  # of an array, or what a pointer points to
    fields: tuple["Field", ...] = ()

    @property
    def is_empty(self) -> bool:
        return self.kind == "struct" and all(field.type.is_empty for field in self.fields)


@dataclass(frozen=True)
class Field:
    name: str
    type: Type
    offset_bits: int
    width_bits: int = 0  # of a bit field


@dataclass(frozen=True)
class Parameter:
    name: str
    type: Type
    offset: int  # in the packed arguments, in bytes
    by_reference: bool = False


@dataclass(frozen=True)
class Signature:
    name: str
    instance: str  # the name with its template arguments, as the compiler spells them
    symbol: str
    entry: str  # the export that runs it
    location: ir.DebugLocation
    parameters: tuple[Parameter, ...]
    arguments_bytes: int
    tilings: tuple[Type, ...]  # the structs that it reads with GET_TILING_DATA
    kernel_types: frozenset[str]  # as declared, such as KERNEL_TYPE_AIV_ONLY
    tiling_keys: tuple[int, ...]  # those that TILING_KEY_IS tests; empty unless all are constant
    workspace: str  # the name of the workspace parameter, or ""
    uses_workspace: bool  # it reads its second-to-last parameter, or calls GetSysWorkSpacePtr
    is_requested: bool
    is_type_probe: bool  # it only reports the type of its argument, and is never launched


class GlobalVariable(NamedTuple):
    size_bytes: int
    name: str
    file: int
    line: int
    symbol: str  # distinguishes the instances of a template


def get_global_variables(module: ir.Module) -> Iterator[GlobalVariable]:
    """Yield the global and static variables that the user's files define."""
    for node in module.find_metadata("DIGlobalVariable"):
        file = module.get_file_number(node)
        if file is not None and "name" in node:
            size_bytes, line = _get_size(module, node["type"]), int(node.get("line", 0))
            symbol = node.get("linkageName") or node.get("scope", "")
            yield GlobalVariable(size_bytes, node["name"], file, line, symbol)


def _get_size(module: ir.Module, node_id: str) -> int:
    """Return the size in bytes of the type that metadata node `node_id` describes."""
    node = module.get_metadata(node_id)
    if node.get("tag") in _ALIASES:
        return _get_size(module, node.get("baseType", ""))
    return int(node.get("size", 0)) // 8


def read_signatures(module: ir.Module, first_index: int = 0) -> list[Signature]:
    """Return the kernels of `module`, numbering their entry points from `first_index`."""
    kernels: list[Signature] = []
    for function in module.functions.values():
        if KERNEL_ANNOTATION in function.annotations:
            kernels.append(
                _read_signature(module, function, f"npu_lab_kernel{first_index + len(kernels)}")
            )
    return kernels


def _read_signature(module: ir.Module, function: ir.Function, entry: str) -> Signature:
    parameters, size_bytes = _read_parameters(module, function)
    name = module.get_function_name(function.symbol)
    instance = module.get_metadata(function.metadata_id)["name"]
    location = module.get_definition_location(function) or ir.DebugLocation(0, 0, 0, name)
    reached = list(filter(None, map(module.functions.get, module.find_reachable(function.symbol))))
    readers = [callee for callee in reached if TILING_ANNOTATION in callee.annotations]
    tilings = tuple(_read_parameters(module, reader)[0][0].type for reader in readers)
    annotations = {text for callee in reached for text in callee.annotations}
    types = frozenset(
        text.removeprefix(TYPE_ANNOTATION)
        for text in annotations
        if text.startswith(TYPE_ANNOTATION)
    )
    asks_for_workspace = any(
        module.get_function_name(callee.symbol) == "GetSysWorkSpacePtr" for callee in reached
    )
    # In an operator's kernel, the workspace and the tiling follow the inputs and outputs.
    by_position = parameters[-2].name if len(parameters) > 1 else ""
    loads = _find_parameter_loads(module, function)
    workspace = _find_workspace(module, function, parameters, loads)
    return Signature(
        name=name,
        instance=instance,
        symbol=function.symbol,
        entry=entry,
        location=location,
        parameters=parameters,
        arguments_bytes=size_bytes,
        tilings=tilings,
        kernel_types=types,
        tiling_keys=_find_tiling_keys(module, reached),
        workspace=workspace or (by_position if asks_for_workspace else ""),
        uses_workspace=asks_for_workspace or by_position in loads.values(),
        is_requested=f"@{INSTANCE_VARIABLE} = hidden global ptr @{function.symbol},"
        in module.global_text,
        is_type_probe=PROBE_ANNOTATION in function.annotations,
    )


def _find_tiling_keys(module: ir.Module, functions: list[ir.Function]) -> tuple[int, ...]:
    names = (
        module.get_metadata(function.metadata_id)["name"]
        for function in functions
        if TILING_KEY_ANNOTATION in function.annotations
    )
    tests = _KEY_TEST.findall(" ".join(names))
    if any(is_constant == "false" for is_constant, _key in tests):
        return ()
    return tuple(sorted({int(key) for _is_constant, key in tests}))


def _find_parameter_loads(module: ir.Module, function: ir.Function) -> dict[str, str]:
    """Map each LLVM value that is loaded from a pointer parameter to that parameter's name."""
    body = "\n".join(function.body)
    variables = {
        address: module.get_metadata(node_id) for address, node_id in _DECLARATION.findall(body)
    }
    names = {address: node.get("name", "") for address, node in variables.items() if "arg" in node}
    return {value: names[address] for value, address in _LOAD.findall(body) if address in names}


def _find_workspace(
    module: ir.Module,
    function: ir.Function,
    parameters: tuple[Parameter, ...],
    loads: dict[str, str],
) -> str:
    """Return the parameter that the kernel passes as a workspace, or the one named `workspace`."""
    for symbol, instruction in function.callees:
        argument = re.search(r"(%\d+)\)", instruction)
        if (
            module.get_function_name(symbol) in _WORKSPACE_FUNCTIONS
            and argument
            and argument[1] in loads
        ):
            return loads[argument[1]]
    return next(
        (parameter.name for parameter in parameters if parameter.name.lower() == "workspace"), ""
    )


def _read_parameters(module: ir.Module, function: ir.Function) -> tuple[tuple[Parameter, ...], int]:
    """Return the parameters of `function`, and their packed size in bytes."""
    declarations = _DECLARATION.findall("\n".join(function.body))
    variables = (module.get_metadata(node_id) for _address, node_id in declarations)
    parameters, offset = [], 0
    for node in sorted((v for v in variables if "arg" in v), key=lambda node: int(node["arg"])):
        declared = module.get_metadata(node["type"])
        by_reference = declared.get("tag") in _REFERENCES
        type_ = _read_type(module, declared["baseType"] if by_reference else node["type"])
        name = node.get("name", f"unnamed{node['arg']}")
        parameters.append(Parameter(name, type_, offset, by_reference))
        offset += -(-type_.size_bytes // 16) * 16
    return tuple(parameters), offset


def _read_type(
    module: ir.Module, node_id: str, name: str = "", enclosing: tuple[str, ...] = ()
) -> Type:
    """Parse the type `node_id`. `enclosing` lists the outer structs, to stop at recursive types."""
    node = module.get_metadata(node_id)
    tag, size = node.get("tag", ""), int(node.get("size", 0)) // 8
    name, base = name or node.get("name", ""), node.get("baseType", "")
    if not node["kind"] or node_id in enclosing:
        return Type(name or "void", "void")
    if tag in _ALIASES or tag == "DW_TAG_enumeration_type":
        return _read_type(module, base, name, enclosing)
    if node["kind"] == "DIBasicType":
        kind = _NUMBERS.get(node.get("encoding", "").removeprefix("DW_ATE_"), "uint")
        return Type(name, "number", size, kind if kind == "bool" else f"{kind}{size * 8}")
    if tag == "DW_TAG_pointer_type":
        target = _read_type(module, base, "", enclosing)
        return Type(name or f"{target.name}*", "pointer", 8, element=target)
    if tag == "DW_TAG_array_type":
        element = _read_type(module, base, "", enclosing)
        ranges = map(module.get_metadata, module.get_list_items(node["elements"]))
        count = math.prod(int(extent.get("count", 0)) for extent in ranges)
        return Type(name or f"{element.name}[{count}]", "array", size, element=element)
    if node.get("name") == "bfloat16_t":
        return Type(name, "number", 2, "bfloat16")
    return Type(
        name, "struct", size, fields=tuple(_read_fields(module, node, (*enclosing, node_id)))
    )


def _read_fields(module: ir.Module, struct: ir.Metadata, enclosing: tuple[str, ...]) -> list[Field]:
    fields = []
    for member in map(module.get_metadata, module.get_list_items(struct.get("elements", ""))):
        if member.get("tag") not in ("DW_TAG_member", "DW_TAG_inheritance"):
            continue
        flags, offset = member.get("flags", ""), int(member.get("offset", 0))
        if "DIFlagStaticMember" in flags:
            continue
        type_ = _read_type(module, member["baseType"], "", enclosing)
        if "name" in member:
            width = int(member["size"]) if "DIFlagBitField" in flags else 0
            fields.append(Field(member["name"], type_, offset, width))
        else:  # Flatten the fields of a base class or an anonymous struct.
            fields += [
                Field(inner.name, inner.type, offset + inner.offset_bits, inner.width_bits)
                for inner in type_.fields
            ]
    return fields
