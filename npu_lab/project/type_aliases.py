"""The aliases that definition files use for types and formats, and their default values.

They are those that msopgen accepts (its config/transform.json), and those of C++, NumPy, PyTorch
and MindSpore.
"""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from npu_lab.project.relaxed_json import MAX_DEPTH, parse_relaxed_json

Value: TypeAlias = "bool | int | float | str | Sequence[Value]"  # of an attribute


class Dtype(NamedTuple):
    cpp: str  # in a kernel
    enum: str  # on the host, after `ge::`
    number: int  # the value of that enum


CPP_DTYPES = {
    "float32": Dtype("float", "DT_FLOAT", 0),
    "float16": Dtype("half", "DT_FLOAT16", 1),
    "int8": Dtype("int8_t", "DT_INT8", 2),
    "int32": Dtype("int32_t", "DT_INT32", 3),
    "uint8": Dtype("uint8_t", "DT_UINT8", 4),
    "int16": Dtype("int16_t", "DT_INT16", 6),
    "uint16": Dtype("uint16_t", "DT_UINT16", 7),
    "uint32": Dtype("uint32_t", "DT_UINT32", 8),
    "int64": Dtype("int64_t", "DT_INT64", 9),
    "uint64": Dtype("uint64_t", "DT_UINT64", 10),
    "float64": Dtype("double", "DT_DOUBLE", 11),
    "bool": Dtype("bool", "DT_BOOL", 12),
    "bfloat16": Dtype("bfloat16_t", "DT_BF16", 27),
}

# Every dtype that the vector unit can cast to float32 and back, under all of its names.
DTYPES = {
    "float16": ("fp16", "half", "f16"),
    "float32": ("fp32", "float", "f32"),
    "bfloat16": ("bf16", "bfp16"),
    "int8": ("i8",),
    "uint8": ("u8",),
    "int16": ("i16", "short"),
    "int32": ("i32", "int"),
    "int64": ("i64", "long"),
}
# It has no cast for the rest. A generated project stores these in a dtype of the same width,
SUBSTITUTE_DTYPES = {"bool": "uint8", "uint16": "int16", "uint32": "int32", "uint64": "int64"}
SUBSTITUTE_DTYPES |= {"qint8": "int8", "quint8": "uint8", "qint16": "int16", "quint16": "int16"}
SUBSTITUTE_DTYPES |= {"qint32": "int32"}
# and omits the combinations that use these.
UNSUPPORTED_DTYPES = (
    *("double", "float64", "complex32", "complex64", "complex128", "int4", "int2", "uint1"),
    *("string", "resource", "variant", "hifloat8", "float8_e4m3fn", "float8_e5m2", "float8_e8m0"),
    *("float4_e2m1", "float4_e1m2"),
)
DTYPE_ALIASES = {alias: name for name, aliases in DTYPES.items() for alias in (name, *aliases)}
_OTHER_ALIASES = {name: name for name in (*SUBSTITUTE_DTYPES, *UNSUPPORTED_DTYPES)} | {
    "fp64": "double",
    "f64": "double",
}
_OTHER_ALIASES |= {"u16": "uint16", "u32": "uint32", "u64": "uint64", "boolean": "bool"}

# A group stands for its members. Lists run in parallel, so each keeps msopgen's length and order.
_REAL = "float16 float32 double int8 int16 int32 int64 uint8 uint16 uint32 uint64"
GROUPS = {
    "realnumbertype": _REAL,
    "numbertype": f"{_REAL} qint8 quint8 complex32 complex64 complex128 qint32 int2",
    "quantizedtype": "qint8 quint8 qint16 quint16 qint32",
    "indexnumbertype": "int32 int64",
    "basictype": "float32 double int32 uint8 int16 int8 complex32 complex64 int64 qint8 quint8 "
    "qint32 qint16 quint16 uint16 complex128 float16 uint32 uint64 int2",
    "all": "float32 double int32 uint8 int16 int8 string complex32 complex64 int64 bool qint8 "
    "quint8 qint32 bfloat16 qint16 quint16 uint16 complex128 float16 resource variant uint32 "
    "uint64 int2",
}
_MINDSPORE = re.compile(r"([iuf]\d+|bool)_(none|default|5hd|frac\w+|c1hwncoc0|[ndchw]{4,5})")

_FORMATS = """
ND NC CN NCL MD NULL NCHW NHWC HWCN CHWN NCDHW NDHWC DHWCN DHWNC NC1HWC0 NC1HWC0_C04 NDC1HWC0
NC1C0HWPAD NHWC1C0 FSR_NCHW C1HWNC0 C1HWNCoC0 NC1KHKWHWC0 BN_WEIGHT FILTER_HWCK FRACTAL_Z
FRACTAL_ZZ FRACTAL_NZ FRACTAL_Z_G FRACTAL_Z_C04 FRACTAL_Z_3D FRACTAL_Z_3D_TRANSPOSE
FRACTAL_ZN_LSTM FRACTAL_ZN_RNN FRACTAL_DECONV FRACTAL_DECONV_TRANSPOSE
FRACTAL_DECONV_SP_STRIDE_TRANS FRACTAL_DECONV_SP_STRIDE8_TRANS HASHTABLE_LOOKUP_LOOKUPS
HASHTABLE_LOOKUP_KEYS HASHTABLE_LOOKUP_VALUE HASHTABLE_LOOKUP_OUTPUT HASHTABLE_LOOKUP_HITS
"""
FORMATS = {name.lower(): name for name in _FORMATS.split()}
FORMATS |= {"nz": "FRACTAL_NZ", "5hd": "NC1HWC0"}

_SCALARS = {
    "int": r"u?int(8|16|32|64)?t?|integer|long",
    "float": r"float(16|32|64)?|fp(16|32|64)|half|double",
    "bool": r"bool(ean)?",
    "str": r"str(ing)?",
    "type": r"(d|data)?type",
    "tensor": r"tensor",
}


def _strip_affixes(token: object) -> str:
    """Normalise `token`: `ge::DT_FLOAT16`, `torch.float16` and `ACL_FLOAT16` give `float16`."""
    prefixes = r"^(\w+(::|\.))*(acl_)?(dt_|format_)?"
    return re.sub(prefixes, "", str(token).strip().lower()).removesuffix("_t").removesuffix("()")


def resolve_dtypes(token: object) -> tuple[str, ...]:
    """Return the standard name of the dtype `token`, or of a group's members. () if unknown."""
    key = _strip_affixes(token)
    if key in GROUPS:
        return tuple(GROUPS[key].split())
    if paired := _MINDSPORE.fullmatch(key):  # such as F16_Default: a dtype and a format
        key = paired[1]
    name = DTYPE_ALIASES.get(key) or _OTHER_ALIASES.get(key)
    return (name,) if name else ()


def resolve_formats(token: object) -> tuple[str, ...]:
    return (FORMATS[key],) if (key := _strip_affixes(token)) in FORMATS else ()


def resolve_attribute_type(token: str) -> str | None:
    """Return the standard type name: `list_int` for `ListInt`, `list(int)`, `int[]` or `ints`."""
    key = token.strip().lower().replace("[]", "list").replace("vector", "list")
    key = re.sub(r"[\W_]|^std|^dt_", "", key).replace("array", "list")
    depth, scalar = key.count("list"), key.replace("list", "")
    if depth > MAX_DEPTH:
        return None
    for name, pattern in _SCALARS.items():
        if match := re.fullmatch(f"(?:{pattern})(?P<plural>s)?", scalar):
            return "list_" * (depth + bool(match["plural"])) + name
    return None


def parse_value(value: object, kind: str) -> Value:
    """Convert `value` to the attribute type `kind`. Raises ValueError if that is impossible."""
    if kind.startswith("list_"):
        return [parse_value(item, kind.removeprefix("list_")) for item in _parse_list(value)]
    if kind == "str" and isinstance(value, str):
        return re.sub(r'^"(.*)"$', r"\1", replace_surrogates(value))
    if kind == "type" and (names := resolve_dtypes(value)) and type(value) is str:
        name = "float64" if names == ("double",) else names[0]
        if len(names) == 1 and name in CPP_DTYPES:
            return CPP_DTYPES[name].number
    number = _parse_number(value) if isinstance(value, str) else value
    if kind == "bool" and number in (0, 1):
        return bool(number)
    if isinstance(number, int | float) and not isinstance(number, bool):
        if kind == "float":
            return float(number)
        if kind in ("int", "type") and abs(number) <= 2**63 and number == math.floor(number):
            return int(number)
    raise ValueError(value)


def replace_surrogates(text: str) -> str:
    """Replace each unpaired surrogate in `text`: JSON can escape one, but UTF-8 cannot hold it."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _parse_list(value: object) -> list[object]:
    """Return the items of `value`. For msopgen a list is often a quoted C++ initialiser."""
    if isinstance(value, str):
        text = value.strip().translate(str.maketrans("{}()", "[][]"))
        text = text if text.startswith("[") else f"[{text}]"
        # Each bare word is quoted, so that `parse_value` treats it as a single value.
        token_pattern = r"""("[^"]*"|'[^']*')|[^][,\s]+"""
        value = parse_relaxed_json(
            re.sub(token_pattern, lambda token: token[1] or f'"{token[0]}"', text)
        )
    return value if isinstance(value, list) else [] if value == {} else [value]


def _parse_number(text: str) -> float:
    token = text.strip().lower()
    if token in ("true", "false"):
        return token == "true"
    if integer_match := re.fullmatch(r"([-+]?\d+)[ul]*", token):
        return int(integer_match[1])
    return float(re.sub(r"(?<=[\d.])f$", "", token))
