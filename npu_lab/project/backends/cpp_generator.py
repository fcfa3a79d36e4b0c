"""The files of a new project in Ascend C, laid out and named as msopgen does it."""

import keyword
import re
from collections.abc import Sequence

from npu_lab.project.definition import Definition, Shape, Tensor, create_field_error
from npu_lab.project.rendering import (
    choose_identifiers,
    create_template_context,
    list_python_identifiers,
    render_template,
    to_camel_case,
    to_snake_case,
)
from npu_lab.project.template_mapping import Layout

SHARED_FILES = ("reference.py", "cases.py", "test_op.py", "README.md", "AGENTS.md")
SUFFIXES = ("Gm", "Queue", "Buf", "Tile", "Local", "Length", "Data", "Value", "Items")
ATTRIBUTE_TYPES = ["int", "float", "bool", "str"]
ATTRIBUTE_TYPES += ["list_int", "list_float", "list_bool", "list_list_int"]
ACL_FORMATS = ("ND", "NCHW", "NHWC", "NC1HWC0", "NCDHW", "NDHWC", "HWCN", "FRACTAL_Z", "FRACTAL_NZ")
# The dtypes that each formula's instruction accepts without a cast.
NATIVE_DTYPES = {"exp": {"float16", "float32"}, "add": {"float16", "float32", "int16", "int32"}}
_KEYWORDS = """
alignas alignof and and_eq asm assert auto bitand bitor bool break case catch char class compl const
constexpr continue decltype default delete do double else enum errno explicit export extern false
float for friend goto half if inline int linux long main mutable namespace new noexcept not not_eq
nullptr operator or or_eq private protected public register return short signed sizeof static struct
switch template this throw true try typedef typeid typename union unix unsigned using virtual void
volatile while xor xor_eq NULL
"""
# A tensor's bare name is a parameter of the kernel and of Init, and an attribute's is a field of
# the tiling struct. These are the other identifiers in those scopes.
_TEMPLATE_IDENTIFIERS = """
workspace tiling tilingData op pipe first share widest work result length perCore rows inner cols
tile
"""


def generate_files(
    definition: Definition, layout: Layout, blank: bool
) -> tuple[dict[str, str], list[str]]:
    """Implement `Backend.generate_project`. `blank` leaves the tiling and the kernel as stubs."""
    # Code with placeholder names shows which identifiers the templates use for this layout.
    draft = _render_files(
        definition, layout, "op_", [f"_{n}" for n in range(len(definition.names))]
    )
    code = " ".join(text for name, text in draft.items() if name.endswith((".cpp", ".h")))
    reserved = {identifier for identifier in re.findall(r"\w+", code) if not identifier.islower()}
    reserved |= {*_KEYWORDS.split(), *_TEMPLATE_IDENTIFIERS.split(), *keyword.kwlist}
    reserved |= list_python_identifiers(draft["reference.py"])
    function, *names = choose_identifiers(definition, reserved, _derive_identifiers)
    files = _render_files(definition, layout, function, names, blank)
    return files, [_get_operator_name(definition.op, function), *names]


def _derive_identifiers(name: str) -> set[str]:
    camel = to_camel_case(name)
    return {name, camel, f"DTYPE_{name.upper()}", *(camel + suffix for suffix in SUFFIXES)}


def _get_operator_name(declared: str, function: str) -> str:
    """Return a name whose snake case is `function`: the vendor's build finds the kernel by it."""
    if re.fullmatch(r"[A-Z]\w*", declared, re.ASCII) and to_snake_case(declared) == function:
        return declared
    name = re.sub(r"(?:^|_)([a-z])", lambda match: match[1].upper(), function)
    return name if to_snake_case(name) == function else function.capitalize()


def _render_files(
    definition: Definition, layout: Layout, function: str, names: Sequence[str], blank: bool = False
) -> dict[str, str]:
    for attr in definition.attrs:
        if attr.type not in ATTRIBUTE_TYPES:
            expected = f"an OpDef has only {', '.join(ATTRIBUTE_TYPES)}"
            raise create_field_error(f"the type of the attribute {attr.name}", attr.type, expected)
    shape = layout.test_shapes[:2][-1]  # the ragged one, if the definition allows it
    minimum_rank = min(map(len, layout.test_shapes))
    columns = zip(
        *(
            input_dtypes + output_dtypes
            for input_dtypes, output_dtypes in definition.combinations.items()
        )
    )
    tensor_fields = [
        {"dtypes": dtypes, "formats": _list_formats(definition, tensor)}
        | {"example_shape": _get_example_shape(tensor, role, shape, minimum_rank)}
        for tensor, role, dtypes in zip(definition.tensors, layout.roles, columns)
    ]
    values = create_template_context(definition, layout, function, names, tensor_fields) | {
        "language": "cpp",
        "blank": blank,
        "op": _get_operator_name(definition.op, function),
        "native": _is_native(definition, layout),
        "example_shape": shape,
        "least_rank": minimum_rank,
        "acl_formats": ACL_FORMATS,
    }
    templates = {
        f"op_host/{function}_tiling.h": "cpp/tiling.h",
        f"op_host/{function}.cpp": "cpp/host.cpp",
        f"op_kernel/{function}.cpp": f"cpp/{'blank' if blank else layout.template}.cpp",
        "main.cpp": "cpp/main.cpp",
        **{name: name for name in SHARED_FILES},
    }
    return {name: render_template(template, **values) for name, template in templates.items()}


def _is_native(definition: Definition, layout: Layout) -> bool:
    rows = [
        {*input_dtypes, *output_dtypes}
        for input_dtypes, output_dtypes in definition.combinations.items()
    ]
    return all(len(row) == 1 and row <= NATIVE_DTYPES.get(layout.formula, set()) for row in rows)


def _list_formats(definition: Definition, tensor: Tensor) -> list[str]:
    """Return the format of `tensor` in each supported dtype combination."""
    formats: dict[tuple[str, ...], str] = {}
    rows = definition.rows
    for index, row in enumerate(rows):
        if stored := definition.get_stored_dtypes(row):
            input_dtypes = stored[: len(definition.inputs)]
            formats.setdefault(
                input_dtypes, tensor.formats[index * (len(tensor.formats) == len(rows))]
            )
    return list(formats.values())


def _get_example_shape(tensor: Tensor, role: str, shape: Shape, minimum_rank: int) -> Shape:
    """Return the shape of `tensor` for a first input of `shape`, as cases.py computes it."""
    declared_shape = tensor.shape
    if role == "column":
        return (1,) * (len(declared_shape or (1,)) - 1) + shape[-1:]
    if role == "row":
        return shape[:-1] + (1,) * (declared_shape is None or len(declared_shape) == len(shape))
    if role == "other" and declared_shape is not None:
        padded_shape = (1,) * len(declared_shape) + shape[len(shape) - minimum_rank :]
        return tuple(
            size if size >= 0 else input_size
            for size, input_size in zip(declared_shape, padded_shape[-len(declared_shape) :])
        )
    return shape
