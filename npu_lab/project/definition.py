"""Operator definition files, in msopgen's style and in that of `op_info.json`.

Both list an operator's inputs, outputs and attributes. Dtype lists run in parallel: the first
entry of every tensor makes one combination that the operator accepts, the second another.
"""

import difflib
import itertools
import json
import math
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from npu_lab.project import type_aliases
from npu_lab.project.relaxed_json import parse_relaxed_json
from npu_lab.project.type_aliases import DTYPES, SUBSTITUTE_DTYPES, UNSUPPORTED_DTYPES, Value
from npu_lab.text.encoding import decode_text
from npu_lab.text.i18n import _

ANY = -1  # a dynamic dimension
FORMAT_VERSION = 1  # of a pyasc project's op.json
MAX_FILE_BYTES = 2**20
MAX_NAME_LENGTH = 256
MAX_ENTRIES = 128  # inputs, outputs or attributes of an operator, and keys of an object
MAX_VALUES = 1024  # in a list of dtypes or formats, or in a default

Shape = tuple[int, ...]
Entry = dict[str, object]  # an object of the file
Combinations = dict[tuple[str, ...], tuple[str, ...]]  # the outputs' dtypes, by the inputs'


class ProjectError(ValueError):
    """An invalid definition or project, with its `file` and `line` if they are known."""

    def __init__(self, message: str, file: str | None = None, line: int | None = None) -> None:
        super().__init__(message)
        self.file, self.line = file, line


@dataclass(frozen=True)
class Tensor:
    name: str
    field: str  # where the file declares it, such as `input_desc[0]`
    dtypes: tuple[str, ...]  # as declared, with each group expanded to its members
    formats: tuple[str, ...]
    shape: Shape | None  # None: any shape
    param_type: str


@dataclass(frozen=True)
class Attribute:
    name: str
    type: str  # int, float, bool or str, after a `list_` for each level of nesting
    default: "Value | None"  # None: the caller must give a value
    note: str = ""  # set if the declared type was substituted


@dataclass(frozen=True)
class Definition:
    op: str
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    attrs: tuple[Attribute, ...]
    source: str = "op.json"  # the name used in error messages
    native_dtypes: frozenset[str] = frozenset()  # implemented, so not substituted or omitted

    @property
    def tensors(self) -> tuple[Tensor, ...]:
        return self.inputs + self.outputs

    @property
    def names(self) -> list[str]:
        return [tensor.name for tensor in self.tensors] + [attr.name for attr in self.attrs]

    @cached_property
    def rows(self) -> list[tuple[str, ...]]:
        """The declared combinations, each with one dtype per tensor."""
        count = max(len(tensor.dtypes) for tensor in self.tensors)
        return list(
            zip(*(tensor.dtypes * (count // len(tensor.dtypes)) for tensor in self.tensors))
        )

    @cached_property
    def combinations(self) -> Combinations:
        """The `rows` that a template supports. Of rows with equal inputs, the first is used."""
        combinations: Combinations = {}
        for row in self.rows:
            if stored := self.get_stored_dtypes(row):
                combinations.setdefault(stored[: len(self.inputs)], stored[len(self.inputs) :])
        return combinations

    def get_stored_dtypes(self, row: tuple[str, ...]) -> tuple[str, ...] | None:
        """Return the dtypes in which a project holds the declared `row`, or None if it omits it."""
        if (set(row) - self.native_dtypes) & set(UNSUPPORTED_DTYPES):
            return None
        return tuple(
            dtype if dtype in self.native_dtypes else SUBSTITUTE_DTYPES.get(dtype, dtype)
            for dtype in row
        )


def create_field_error(field: str, value: object, expected: str) -> ProjectError:
    text = "missing" if value is None else json.dumps(value, ensure_ascii=False)
    return ProjectError(f"{field} is {text[:80]}{'...' * (len(text) > 80)}: {expected}")


def read_json(path: Path) -> object:
    """Parse the definition file at `path`, which may have comments. Raises ProjectError."""
    with path.open("rb") as file:
        data = file.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        message = _("the file is larger than {limit} MiB, the limit for a definition")
        raise ProjectError(message.format(limit=MAX_FILE_BYTES // 2**20))
    try:
        return parse_relaxed_json(decode_text(data))
    except ValueError as error:
        raise ProjectError(str(error)) from error


def _check_count(field: str, count: int, limit: int) -> None:
    if count > limit:
        message = _("{field} has {count:,} entries, and the limit is {limit:,}")
        raise ProjectError(message.format(field=field, count=count, limit=limit))


def _count_values(value: object) -> int:
    """Count the items of `value` at every level of nesting. A quoted list counts by its commas."""
    if isinstance(value, list):
        return len(value) + sum(map(_count_values, value))
    return value.count(",") if isinstance(value, str) else 0


def parse_definition(document: object, op: str | None = None) -> Definition:
    """Parse the JSON `document`. `op` selects one of several operators. Raises ProjectError."""
    listed = document if isinstance(document, list) else [document]
    entries = [entry for entry in listed if isinstance(entry, dict)]
    if not entries or len(entries) < len(listed):
        raise create_field_error(
            "the top level", document, 'expected an object with "op", or a list of them'
        )
    names = [_parse_name("op", entry.get("op", entry.get("op_type"))) for entry in entries]
    if op not in names and (op is not None or len(names) > 1):
        raise create_field_error("op", names, "choose one of these with --op")
    entry = entries[names.index(op) if op else 0]
    inputs = [
        _parse_tensor(*item)
        for item in _parse_section(entry, "inputs", "input_desc", required=True)
    ]
    outputs = [_parse_tensor(*item) for item in _parse_section(entry, "outputs", "output_desc")]
    attrs = [
        _parse_attribute(*item) for item in _parse_section(entry, "attrs", "attr", "attributes")
    ]
    tensors = _align_dtype_lists(inputs + outputs)
    sides = tuple(tensors[: len(inputs)]), tuple(tensors[len(inputs) :])
    definition = Definition(op or names[0], *sides, tuple(attrs))
    for tensor in tensors:
        if set(tensor.dtypes) & set(UNSUPPORTED_DTYPES) and not definition.combinations:
            expected = f"the vector unit cannot compute with it; list one of {', '.join(DTYPES)}"
            raise create_field_error(f"the type of {tensor.field}", tensor.dtypes, expected)
    return definition


def _align_dtype_lists(tensors: list[Tensor]) -> list[Tensor]:
    """Check that the dtype lists have equal lengths. Unequal groups form a Cartesian product."""
    lists = list(dict.fromkeys(tensor.dtypes for tensor in tensors if tensor.dtypes[1:]))
    if len({len(dtypes) for dtypes in lists}) <= 1:
        return tensors
    if all(" ".join(dtypes) in type_aliases.GROUPS.values() for dtypes in lists):
        _check_count(_("the product of the dtype groups"), math.prod(map(len, lists)), MAX_VALUES)
        crossed = dict(zip(lists, zip(*itertools.product(*lists))))
        return [
            replace(candidate, dtypes=crossed.get(candidate.dtypes, candidate.dtypes))
            for candidate in tensors
        ]
    longest = max(tensors, key=lambda tensor: len(tensor.dtypes))
    short = next(
        candidate for candidate in tensors if len(candidate.dtypes) not in (1, len(longest.dtypes))
    )
    expected = f"{longest.field} lists {len(longest.dtypes)}; give as many, or just one"
    raise create_field_error(f"the type of {short.field}", short.dtypes, expected)


def _get_field(field: str, entry: Entry, *keys: str) -> tuple[str, object]:
    """Return the path and value of whichever of the synonyms `keys` is present in `entry`."""
    _check_count(field.rstrip(".") or _("the operator"), len(entry), MAX_ENTRIES)
    used = [key for key in keys if key in entry]
    for key in () if used else entry:  # a misspelt field must not be treated as absent
        if close := difflib.get_close_matches(key.lower(), keys, cutoff=0.8):
            raise create_field_error(field + key, entry[key], f'did you mean "{close[0]}"?')
    if len(used) > 1 and entry[used[0]] != entry[used[1]]:
        raise create_field_error(
            field + used[1], entry[used[1]], f"{used[0]} has a different value; remove one"
        )
    return (field + used[0], entry[used[0]]) if used else (field + " or ".join(keys[:2]), None)


def _parse_section(entry: Entry, *keys: str, required: bool = False) -> list[tuple[str, Entry]]:
    key, items = _get_field("", entry, *keys)
    if not items and not required:
        return []
    if "attrs" in keys and isinstance(items, dict) and "name" not in items:  # {"axis": -1}
        entries = (v if isinstance(v, dict) else {"default": v} for v in items.values())
        items = [{"name": name} | fields for name, fields in zip(items, entries)]
    if not items or not isinstance(items, list):
        raise create_field_error(
            key, items, 'expected a list of one or more objects, each with a "name"'
        )
    _check_count(key, len(items), MAX_ENTRIES)
    names: set[str] = set()
    for index, item in enumerate(items):
        if not isinstance(item, dict):
            raise create_field_error(
                f"{key}[{index}]", item, 'expected an object with a "name" and a "type"'
            )
        name = _parse_name(f"{key}[{index}].name", item.get("name"))
        if name in names:
            raise create_field_error(f"{key}[{index}].name", name, "an earlier entry has that name")
        names.add(name)
    return [(f"{key}[{index}]", item) for index, item in enumerate(items)]


def _parse_name(field: str, value: object) -> str:
    if not isinstance(value, str) or not value.strip():
        raise create_field_error(field, value, "expected a name in quotes")
    if len(value) > MAX_NAME_LENGTH:
        raise create_field_error(
            field, value, _("the limit is {limit} characters").format(limit=MAX_NAME_LENGTH)
        )
    # Full-width letters become plain ones.
    return unicodedata.normalize("NFKC", type_aliases.replace_surrogates(value)).strip()


def _parse_choices(
    field: str, value: object, resolve_name: Callable[[object], tuple[str, ...]], expected: str
) -> tuple[str, ...]:
    """Return the standard names for `value`: a name, a list of names or "a,b"."""
    items = [value] if isinstance(value, str) else value
    if not items or not isinstance(items, list):
        raise create_field_error(field, value, f"expected {expected}")
    tokens = [w for item in items for w in unicodedata.normalize("NFKC", str(item)).split(",")]
    _check_count(field, len(tokens), MAX_VALUES)
    for token in tokens:
        if not resolve_name(token):
            raise create_field_error(field, token, f"expected {expected}")
    names = tuple(name for token in tokens for name in resolve_name(token))
    _check_count(field, len(names), MAX_VALUES)  # A group counts as its members.
    return names


def _parse_tensor(field: str, item: Entry) -> Tensor:
    key, value = _get_field(f"{field}.", item, "type", "dtype", "data_type")
    expected = f"one of {', '.join(DTYPES)}, or a group such as numbertype"
    dtypes = _parse_choices(key, value, type_aliases.resolve_dtypes, expected)
    key, value = _get_field(f"{field}.", item, "format", "formats")
    formats = _parse_choices(
        key, value or "ND", type_aliases.resolve_formats, "ND, NCHW or another format"
    )
    key, value = _get_field(f"{field}.", item, "param_type", "paramType")
    param_type = str(value or "required").strip().lower()
    if param_type not in ("required", "optional", "dynamic"):
        raise create_field_error(key, value, "expected one of required, optional, dynamic")
    shape = _parse_shape(*_get_field(f"{field}.", item, "shape"))
    return Tensor(_parse_name(field, item["name"]), field, dtypes, formats, shape, param_type)


def _parse_shape(field: str, value: object) -> Shape | None:
    if value in (None, "all", [-2]):  # the vendor's notations for any rank
        return None
    if not isinstance(value, list) or any(type(size) is not int or size < ANY for size in value):
        raise create_field_error(
            field, value, "expected a list of sizes, with -1 for a dynamic one"
        )
    if len(value) > 8 or math.prod(size for size in value if size > 0) >= 2**31:
        raise create_field_error(
            field, value, "a kernel takes up to 8 dimensions and under 2**31 elements"
        )
    return tuple(value)


def _parse_attribute(field: str, item: Entry) -> Attribute:
    name = _parse_name(field, item["name"])
    key, default = _get_field(f"{field}.", item, "default", "default_value", "defaultValue")
    type_key, declared = _get_field(f"{field}.", item, "type", "dtype")
    _check_count(key, _count_values(default), MAX_VALUES)
    kind, note = _parse_attribute_type(type_key, declared or _infer_type(default))
    stored = kind.replace("type", "int")
    if default is None or (kind != "str" and default in ("", "None", "none", "null")):
        return Attribute(name, stored, None, note)
    try:
        return Attribute(name, stored, type_aliases.parse_value(default, kind), note)
    except (ValueError, OverflowError) as error:
        raise create_field_error(key, default, f"expected a value of type {kind}") from error


def _parse_attribute_type(field: str, declared: object) -> tuple[str, str]:
    """Return the standard name of the type `declared`, and a note if it is substituted."""
    tokens = declared if isinstance(declared, list) else [declared]
    _check_count(field, len(tokens), MAX_VALUES)
    kinds = {
        type_aliases.resolve_attribute_type(token) if isinstance(token, str) else ""
        for token in tokens
    }
    if kinds == {None} and tokens[1:]:
        return "str", f"is taken to be a string, which is one of {tokens}"
    if len(kinds) != 1 or not (kind := kinds.pop()):
        expected = "expected int, float, bool, string or a list of them, such as list_int"
        raise create_field_error(field, declared, expected)
    if kind.endswith("tensor"):
        return kind.replace("tensor", "list_float"), "is a tensor, held as a list of floats"
    is_dtype = kind.endswith("type")
    return kind, "is a dtype, held as its number in ge::DataType (0 is float32)" * is_dtype


def _infer_type(value: object) -> str | None:
    if isinstance(value, list) and value:
        has_float = any(isinstance(item, float) for item in value)
        return f"list_{'float' if has_float else _infer_type(value[0])}"
    return None if value is None else type(value).__name__
