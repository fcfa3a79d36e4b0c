"""Mapping a definition to a template: its formula, and how the tensors' shapes relate."""

import math
import re
from dataclasses import dataclass, replace

from npu_lab.cases import MULTI_CORE_ROW_COUNT
from npu_lab.project.definition import ANY, Definition, Shape, Tensor, create_field_error

# The operators that get their real formula: template, inputs, and the attribute they may have.
KNOWN_OPERATORS = {
    "exp": ("elementwise", 1, ()),
    "add": ("elementwise", 2, ()),
    "softmax": ("rowwise", 1, (("axis", "int"), ("dim", "int"))),
    "layernorm": ("rowwise", 3, (("eps", "float"), ("epsilon", "float"))),
}
# If the shapes do not determine a tensor's role, its name does. `new` reports each inferred role.
SCALES, SHIFTS = "gamma|weight|scale", "beta|bias|offset|shift"
COLUMN_NAMES = re.compile(r"(d|pd_|d_|grad_?|ln_|norm_)?(gamma|beta|weight|bias)(_?grad|_?out)?")
ROW_NAMES = re.compile(r"(\w+_)?(mean|rstd|var|variance|rms|invvar|inv_?std)(_?out)?")
# Block-aligned; unaligned; one element; three dimensions; rows longer than UB; empty.
TEST_SHAPES = ((8, 2048), (7, 83), (1, 1), (3, 17, 33), (2, 20001), (0, 16))
# Spread over all cores, none of those fills a tile. This gives each core several, the last short.
MANY_TILES = (701, 999)
EDGE_SHAPE = (MULTI_CORE_ROW_COUNT, 83)
PROFILE_SHAPE = (640, 2048)  # enough work that the launch does not hide it
MAX_TESTED_ELEMENTS = 2**24  # elements
MAX_QUEUES = 8  # in each direction
MAX_TENSORS = 48  # each takes one of a kernel's 64 buffers


@dataclass(frozen=True)
class Layout:
    template: str
    formula: str  # a key of KNOWN_OPERATORS, or "example"
    # For each tensor: "full" (shaped like the first input), "column" (a value for each column),
    # "row" (a value for each row), or the NumPy function that a Python host uses between its shape
    # and the first input's: "broadcast_to" or "resize". In C++ those two are "other".
    roles: tuple[str, ...]
    test_shapes: list[Shape]  # of the first input
    edge_shape: Shape
    profile_shape: Shape
    affine: tuple[int, int]  # which of LayerNorm's inputs scales, and which shifts


def relax_large_shapes(definition: Definition) -> Definition:
    """Make the leading sizes of a tensor that is too large to test dynamic, in every tensor."""
    shapes = [tensor.shape for tensor in definition.tensors if tensor.shape]
    oversized = [shape for shape in shapes if abs(math.prod(shape)) > MAX_TESTED_ELEMENTS]
    sizes = {size for shape in oversized for size in shape[:-1] or shape} - {1}

    def relax_shape(tensor: Tensor) -> Tensor:
        shape = tensor.shape and tuple(ANY if size in sizes else size for size in tensor.shape)
        return replace(tensor, shape=shape)

    inputs, outputs = (
        tuple(map(relax_shape, part)) for part in (definition.inputs, definition.outputs)
    )
    return replace(definition, inputs=inputs, outputs=outputs)


def infer_layout(definition: Definition, template: str | None, language: str = "python") -> Layout:
    if len(definition.tensors) > MAX_TENSORS:
        raise create_field_error(
            "the number of tensors", len(definition.tensors), f"the limit is {MAX_TENSORS}"
        )
    name = re.sub(r"[^a-z0-9]|custom", "", definition.op.lower())
    template = template or ("rowwise" if re.search("norm|softmax", name) else None)
    template = template or (KNOWN_OPERATORS[name][0] if name in KNOWN_OPERATORS else None)
    first, *others = definition.tensors
    # A first input with no shape takes its rank from the others, but for vectors such as gamma.
    ranked = [t for t in others if t.shape and (t.shape[1:] or _is_reduced(t, definition))]
    ranks = [len(tensor.shape or ()) for tensor in ranked]
    shape, roles = (ANY,) * max(ranks, default=2) if first.shape is None else first.shape, ["full"]
    for tensor in others:
        role, shape = _infer_role(tensor, shape, tensor in definition.inputs, template)
        roles.append(role)
    template = template or ("rowwise" if {"column", "row"} & set(roles) else "elementwise")
    if language == "cpp" and _needs_shared_queues(definition, roles):
        template = "rowwise"
    if template == "rowwise" and shape == ():
        raise create_field_error(
            f"{first.field}.shape", [], "a rowwise operator needs at least one dimension"
        )
    if language == "cpp":
        roles = [
            _adapt_role_to_cpp(*pair, len(shape), template)
            for pair in zip(definition.tensors, roles)
        ]
    is_known = _is_known_operator(name, definition, template) and not {
        "row",
        "resize",
        "other",
    } & set(roles)
    formula = name if is_known and roles[-1] == "full" else "example"
    if formula == "layernorm":
        roles[1:3] = ["column" if t.shape is None else r for t, r in zip(others[:2], roles[1:])]
    pattern = None if first.shape is None and not ranks else shape
    axis = definition.attrs[0].default if formula == "softmax" and definition.attrs else None
    rank = max(axis + 1, -axis) if isinstance(axis, int) else 1
    if axis and pattern is not None and len(shape) < rank:
        raise create_field_error(
            "the default axis", axis, f"{first.field} has {len(shape)} dimensions"
        )
    columns = max(shape[-1:], default=ANY)
    candidates = (
        *TEST_SHAPES,
        *[MANY_TILES] * (template == "elementwise"),
        EDGE_SHAPE,
        PROFILE_SHAPE,
    )
    *shapes, edge, large = (
        _fit_shape(candidate, pattern, rank, columns) for candidate in candidates
    )
    tested = list(dict.fromkeys(shapes))
    return Layout(
        template, formula, tuple(roles), tested, edge, large, _find_affine_indices(definition)
    )


def merge_shapes(first: Shape, second: Shape) -> Shape | None:
    """Return the pattern of the shapes that match `first` and `second`, or None if none does."""
    if len(first) != len(second) or any(ANY != a != b != ANY for a, b in zip(first, second)):
        return None
    return tuple(map(max, first, second))


def _infer_role(
    tensor: Tensor, shape: Shape, is_input: bool, template: str | None
) -> tuple[str, Shape]:
    """Return the role of `tensor`, and the first input's `shape` as `tensor` constrains it."""
    declared_shape, has_rows = tensor.shape, template != "elementwise"
    if declared_shape is None:
        is_row = template == "rowwise" and not is_input and ROW_NAMES.fullmatch(tensor.name.lower())
        is_column = template == "rowwise" and bool(COLUMN_NAMES.fullmatch(tensor.name.lower()))
        return "column" if is_column else "row" if is_row else "full", shape
    broadcast_pattern = (ANY,) * (len(shape) - len(declared_shape)) + tuple(
        ANY if size == 1 else size for size in declared_shape
    )
    if is_input and (merged := merge_shapes(shape, broadcast_pattern)) is not None:
        if merge_shapes(merged, declared_shape) == merged:
            return "full", merged
        is_column = has_rows and set(declared_shape[:-1]) <= {1} and math.prod(declared_shape) != 1
        return "column" if is_column else "broadcast_to", merged
    if has_rows and not is_input and shape and declared_shape != shape:
        is_vector = declared_shape and set(declared_shape[:-1]) <= {1} and declared_shape[-1] != 1
        columns = merge_shapes(shape[-1:], declared_shape[-1:]) if is_vector else None
        # With dynamic sizes, a vector could be either. It has a value a row, unless it is named
        # like gamma or its gradient.
        if columns is None or not COLUMN_NAMES.fullmatch(tensor.name.lower()):
            for rows in (
                declared_shape,
                *([declared_shape[:-1]] if declared_shape[-1:] == (1,) else []),
            ):
                if (leading := merge_shapes(shape[:-1], rows)) is not None:
                    return "row", leading + shape[-1:]
        if columns is not None and (
            len(declared_shape) < len(shape) or merge_shapes(shape, declared_shape) is None
        ):
            return "column", shape[:-1] + columns
    return (
        ("resize", shape)
        if (merged := merge_shapes(shape, declared_shape)) is None
        else ("full", merged)
    )


def _is_reduced(tensor: Tensor, definition: Definition) -> bool:
    return tensor in definition.outputs and not COLUMN_NAMES.fullmatch(tensor.name.lower())


def _needs_shared_queues(definition: Definition, roles: list[str]) -> bool:
    """The elementwise C++ kernel has a queue for each tensor, and writes only full outputs."""
    queue_count = max(len(definition.inputs), len(definition.outputs))
    return queue_count > MAX_QUEUES or set(roles[len(definition.inputs) :]) != {"full"}


def _adapt_role_to_cpp(tensor: Tensor, role: str, rank: int, template: str) -> str:
    """Return the `role` for C++, where the host cannot broadcast or resize a tensor."""
    declared_shape = tensor.shape or ()
    is_row = (
        len(declared_shape) == rank > 1 and declared_shape[-1] == 1 and 1 not in declared_shape[:-1]
    )
    if role == "broadcast_to" and is_row and template == "rowwise":
        return "row"
    return "other" if role in ("broadcast_to", "resize") else role


def _find_affine_indices(definition: Definition) -> tuple[int, int]:
    """Return the input indices of the scale and the shift: (1, 2), unless named the other way."""
    second, third, *_rest = [tensor.name.lower() for tensor in definition.inputs[1:]] + ["", ""]
    is_swapped = re.search(f"{SHIFTS}|^b$", second) or re.search(f"{SCALES}|^[gw]$", third)
    return (2, 1) if is_swapped else (1, 2)


def _is_known_operator(name: str, definition: Definition, template: str) -> bool:
    known_template, inputs, attrs = KNOWN_OPERATORS.get(name, ("", 0, ()))
    # The templates iterate over the first input, so that must be the data.
    if name == "layernorm" and re.search(f"{SCALES}|{SHIFTS}", definition.inputs[0].name.lower()):
        return False
    return (
        (known_template, inputs, 1) == (template, len(definition.inputs), len(definition.outputs))
        and len(definition.attrs) <= 1
        and all((attr.name, attr.type) in attrs for attr in definition.attrs)
    )


def _fit_shape(shape: Shape, pattern: Shape | None, minimum_rank: int, columns: int) -> Shape:
    """Adapt the test `shape` to the rank and the fixed sizes of `pattern`."""
    if pattern is None:
        pattern = (ANY,) * (max(len(shape), minimum_rank) - 1) + (columns,)
    if not pattern:
        return ()
    extra = len(shape) - len(pattern)
    shape = (math.prod(shape[: extra + 1]), *shape[extra + 1 :]) if extra > 0 else shape
    shape = (1,) * -extra + shape
    # Beside large fixed dimensions, keep the dynamic ones small: the test has to finish.
    maximum_size = max(3, 2**20 // math.prod(size for size in pattern if size > 0))
    return tuple(
        min(size, maximum_size) if fixed == ANY else fixed for size, fixed in zip(shape, pattern)
    )
