"""Filling in the templates of a new project.

Text from a definition reaches the code only as a plain ASCII identifier or as an escaped literal.
"""

import ast
import json
import math
import re
import textwrap
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import jinja2

from npu_lab.project.definition import Attribute, Definition
from npu_lab.project.suite import EXAMPLE_VALUES
from npu_lab.project.template_mapping import Layout
from npu_lab.project.type_aliases import CPP_DTYPES, Value

TEMPLATES = Path(__file__).with_name("templates")
CPP_WIDTH = 120  # as in the vendor's own code


def to_python_literal(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(to_python_literal, value))}]"
    is_special = isinstance(value, float) and not math.isfinite(value)
    return f'float("{value}")' if is_special else ascii(value)


def to_cpp_literal(value: Value) -> str:
    if isinstance(value, list):
        return f"{{{', '.join(map(to_cpp_literal, value))}}}"
    if isinstance(value, str):
        plain = (
            chr(b) if 32 <= b < 127 and chr(b) not in '"\\?' else f"\\{b:03o}"
            for b in value.encode()
        )
        return f'"{"".join(plain)}"'
    if isinstance(value, float):
        if abs(value) < 3.4028235e38:
            return f"{value!r}f"
        name = "quiet_NaN" if math.isnan(value) else "infinity"
        return f"{'-' * (value < 0)}std::numeric_limits<float>::{name}()"
    return json.dumps(value)


def to_json_value(value: "Value | None") -> object:
    """Convert non-finite floats in `value` to strings, since JSON cannot represent them."""
    if isinstance(value, list):
        return [*map(to_json_value, value)]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def to_snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()


def to_camel_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])_([a-z])", lambda match: match[1].upper(), name)


def wrap_cpp_lines(code: str) -> str:
    """Break C++ lines that are too long, after a comma or an operator."""
    lines = []
    for line in code.splitlines():
        indent = " " * (len(line) - len(line.lstrip()) + 4)
        joined = re.sub(r"(?<=\S)(?<![,&+*]) ", "\0", line)  # No break at any other space.
        parts = textwrap.wrap(
            joined,
            CPP_WIDTH,
            subsequent_indent=indent,
            break_long_words=False,
            break_on_hyphens=False,
        )
        lines += [part.replace("\0", " ") + "\n" for part in parts]
    return "".join(lines)


_JINJA = jinja2.Environment(
    loader=jinja2.FileSystemLoader(TEMPLATES),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_JINJA.filters.update(
    repr=to_python_literal, cpp=to_cpp_literal, camel=to_camel_case, fold=wrap_cpp_lines
)
_JINJA.globals.update(types=CPP_DTYPES)


def render_template(template: str, /, **values: object) -> str:
    return _JINJA.get_template(f"{template}.jinja").render(values)


def choose_identifiers(
    definition: Definition, reserved: set[str], derive_identifiers: Callable[[str], set[str]]
) -> list[str]:
    """Return an identifier for the operator, and then for each tensor and attribute.

    `derive_identifiers` gives all that a template makes from a name. None of them is `reserved`.
    """
    names, reserved = [], set(reserved)
    for index, declared in enumerate([to_snake_case(definition.op), *definition.names]):
        name = re.sub(r"\W+", "_", declared, flags=re.ASCII).strip("_")[:40]
        if not name[:1].isalpha():
            name = f"{f'arg{index}' if index else 'op'}_{name}".rstrip("_")
        while derive_identifiers(name) & reserved:
            name += "_"
        reserved |= derive_identifiers(name)
        names.append(name)
    return names


def list_python_identifiers(code: str) -> set[str]:
    """Return the names of the variables and functions in `code`."""
    nodes = list(ast.walk(ast.parse(code)))
    variables = {node.id for node in nodes if isinstance(node, ast.Name)}
    return variables | {node.name for node in nodes if isinstance(node, ast.FunctionDef)}


def _choose_alternative_value(attr: Attribute) -> float | bool | None:
    """Return a second test value for a float or bool. Other types have no known valid range."""
    default = EXAMPLE_VALUES.get(attr.type) if attr.default is None else attr.default
    if isinstance(default, float):
        return round(default * 1.5 + 0.25, 2) if abs(default) < 1e4 else math.copysign(1.5, default)
    return not default if isinstance(default, bool) else None


def create_template_context(
    definition: Definition,
    layout: Layout,
    function: str,
    names: Sequence[str],
    tensor_fields: Sequence[Mapping[str, object]] = (),
) -> dict[str, object]:
    """Return the template variables that both languages share.

    `names` has the identifiers of the tensors and attributes, and `tensor_fields` has additional
    variables for each tensor.
    """
    tensors: list[dict[str, object]] = [
        {"name": name, "role": role, "shape": tensor.shape, "fit": None}
        | ({"role": "full", "fit": role} if role in ("broadcast_to", "resize") else {})
        for name, role, tensor in zip(names, layout.roles, definition.tensors)
    ]
    for tensor, fields in zip(tensors, tensor_fields):
        tensor.update(fields)
    attrs = [
        {"name": name, "type": attr.type, "default": attr.default, "declared": attr.name}
        | {"example": EXAMPLE_VALUES.get(attr.type, []), "other": _choose_alternative_value(attr)}
        for name, attr in zip(names[len(tensors) :], definition.attrs)
    ]
    input_count, combinations = len(definition.inputs), definition.combinations.items()
    rows = [{*inputs, *outputs} for inputs, outputs in combinations]
    # float32 is exact only up to 2**24, and the vector unit adds int32 but not int64.
    wide_rows = [row for row in rows if row & {"int32", "int64"} and layout.formula == "add"]
    adds_int32 = {"int32"} in wide_rows and all(row == {"int32"} for row in rows if "int32" in row)
    declared_dtypes = dict.fromkeys(dtype for row in definition.rows for dtype in row)
    return vars(layout) | {
        "missing_dtypes": [dtype for dtype in declared_dtypes if dtype not in set().union(*rows)],
        "adds_int32": adds_int32,
        "unsigned_dtypes": sorted(definition.native_dtypes),
        "rounds_sums": any(row != {"int32"} or not adds_int32 for row in wide_rows),
        "function": function,
        "inputs": tensors[:input_count],
        "outputs": tensors[input_count:],
        "attrs": attrs,
        "dtypes": {
            dtype
            for input_dtypes, output_dtypes in combinations
            for dtype in input_dtypes + output_dtypes
        },
        "combinations": list(combinations),
    }
