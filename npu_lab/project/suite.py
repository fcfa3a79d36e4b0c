"""A project's test suite: the settings in its `cases.py` and `reference.py`, and their defaults.

Both files are optional. Unless cases.py supplies values, with `make_inputs` or `SPECIAL_VALUES`,
the project gets the edge cases of `npu_lab.cases`.
"""

import inspect
import keyword
import math
import re
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real
from types import FunctionType
from typing import TypeVar

import numpy as np

from npu_lab.cases import INFINITIES, NAN, Values, draw_array, list_edge_values
from npu_lab.project.definition import ANY, Definition, ProjectError, Shape
from npu_lab.project.reference import Reference
from npu_lab.project.template_mapping import infer_layout

Namespace = Mapping[str, object]  # of a module
ValueRanges = dict[str, tuple[float, float]]  # by the name of an input or of a dtype
T = TypeVar("T")
EXAMPLE_VALUES = {"int": 0, "float": 1.0, "bool": False, "str": ""}  # for required attributes
EXAM_SHAPE = (8, 2048)
MAX_ELEMENTS = 2**24  # of an input: the float64 reference needs several copies in memory
MAX_EDGE_ELEMENTS = 2**21  # Each edge case evaluates the reference seven times.
# What version 0.1.0 wrote into every cases.py. The checksum is of `make_inputs`, less white space.
GENERATED_CHECKSUM = 0x4A1E0010
GENERATED_VALUES = {
    "extremes": [0.0, -0.0, 60000.0, -60000.0, 1e-7],
    "inf, NaN": [math.inf, -math.inf, math.nan],
}


@dataclass(frozen=True)
class Case:
    dtypes: tuple[str, ...]  # of the inputs
    shape: Shape  # of the first input
    attributes: dict[str, object]
    special: str = ""  # a key of SPECIAL_VALUES, or the label of an edge case
    edge_values: tuple[Values | None, ...] = ()  # for each input; None is ordinary values

    @property
    def labels(self) -> tuple[str, str, str]:
        dtypes = self.dtypes if len(set(self.dtypes)) > 1 else self.dtypes[:1]
        values = [self.special or "random", *(f"{k}={v!r}" for k, v in self.attributes.items())]
        return "/".join(dtypes), "x".join(map(str, self.shape)) or "scalar", ", ".join(values)

    def __str__(self) -> str:
        return " ".join(self.labels)


class Suite:
    """`cases` and `reference` are those modules' globals. `formula` replaces the function."""

    def __init__(
        self,
        definition: Definition,
        cases: Namespace | None,
        reference: Namespace | None,
        formula: str | None,
    ) -> None:
        self.definition = definition
        self._names = _replace_generated_values(cases or {}, definition)
        self.has_custom_shapes = "SHAPES" in self._names
        self.has_custom_values = bool({"make_inputs", "SPECIAL_VALUES"} & self._names.keys())
        self._read_shapes()
        self.special_values: dict[str, list[float]] = self._read_setting("SPECIAL_VALUES", {}, dict)
        self._ranges: ValueRanges = self._read_setting("VALUE_RANGES", {}, self._parse_ranges)
        self.required_dtypes: list[str] = self._read_setting("REQUIRED_DTYPES", [], list)
        required = [attr for attr in definition.attrs if attr.default is None]
        examples = {attr.name: EXAMPLE_VALUES.get(attr.type, []) for attr in required}
        self.assumed_attributes = {} if "ATTRIBUTES" in self._names else examples
        self.attributes = self._read_setting(
            "ATTRIBUTES", [examples], lambda choices: [*map(dict, choices or [{}])]
        )
        self.reference = self._create_reference(reference, formula)

    def _read_shapes(self) -> None:
        needs_layout = not (self.has_custom_shapes and "make_inputs" in self._names)
        layout = infer_layout(self.definition, None, "cpp") if needs_layout else None
        self._roles = layout.roles if layout else ()
        # The aclnn interface handles an empty tensor itself, so a TilingFunc need not.
        defaults = [shape for shape in layout.test_shapes if math.prod(shape)] if layout else []
        self.shapes = self._read_setting(
            "SHAPES", defaults, lambda shapes: [*map(_parse_shape, shapes)]
        )
        nonempty = [shape for shape in self.shapes if math.prod(shape)] or [EXAM_SHAPE]
        special, profiled = self.choose_special_shape(nonempty), max(nonempty, key=math.prod)
        if layout and not self.has_custom_shapes:
            special, profiled = layout.edge_shape, nonempty[0]
        if self.has_custom_values:
            special = nonempty[0]
        self.special_shape = self._read_setting("SPECIAL_SHAPE", special, _parse_shape)
        self.profile_shape = self._read_setting("PROFILE_SHAPE", profiled, _parse_shape)

    def choose_special_shape(self, shapes: Sequence[Shape]) -> Shape:
        """Return the one of `shapes` with most rows, where stale state of a core shows best."""
        nonempty = [tuple(shape) for shape in shapes if math.prod(shape)]
        return self.shrink_shape(max(nonempty, key=lambda s: math.prod(s[:-1]), default=(0,)))

    def list_special_cases(self, ordinary: Case) -> list[Case]:
        """Return `ordinary` with each of the project's SPECIAL_VALUES, or else each edge case."""
        if not math.prod(ordinary.shape):
            return []
        if self.has_custom_values:
            names = self.special_values if "float" in ordinary.dtypes[0] else {}
            return [replace(ordinary, special=name) for name in names]
        return list(self._list_edge_cases(ordinary))

    def _list_edge_cases(self, ordinary: Case) -> Iterator[Case]:
        """Finite values fill all float inputs at once. The others go into one input at a time.

        NaN in one input would hide the others, and an integer input may hold indices.
        """
        dtypes = ordinary.dtypes
        finite = [list_edge_values(dtype) if "float" in dtype else None for dtype in dtypes]
        for index, first in enumerate(next(filter(None, finite), [])):
            all_inputs = tuple(item[index] if item else None for item in finite)
            yield replace(ordinary, special=first.label, edge_values=all_inputs)
        for tensor, dtype in zip(self.definition.inputs, dtypes):
            has_range = self.get_range(tensor.name, dtype) is not None
            non_finite = [] if has_range or dtype == "bool" else [INFINITIES, NAN]
            for values in list_edge_values(dtype) if "int" in dtype else non_finite:
                single_input = tuple(
                    values if item is tensor else None for item in self.definition.inputs
                )
                label = f"{values.label} in {tensor.name}"
                yield replace(ordinary, special=label, edge_values=single_input)

    def shrink_shape(self, shape: Shape) -> Shape:
        """Halve the leading dynamic sizes of `shape` until it has at most MAX_EDGE_ELEMENTS."""
        sizes = list(shape)
        pattern = self.definition.inputs[0].shape or [ANY] * len(shape)
        for axis, declared in enumerate(pattern[: len(shape)]):
            while declared == ANY and sizes[axis] > 1 and math.prod(sizes) > MAX_EDGE_ELEMENTS:
                sizes[axis] //= 2
        return tuple(sizes)

    def make_inputs(self, case: Case) -> list[np.ndarray]:
        special = self.special_values.get(case.special, ())
        if callable(hook := self._names.get("make_inputs")):
            inputs = [np.asarray(array) for array in hook(case.shape, case.dtypes, special)]
        else:
            inputs = self._draw_inputs(case)
            for n, value in enumerate(special if inputs[0].size else ()):
                inputs[0].flat[n * inputs[0].size // len(special)] = value
        if (dtypes := tuple(array.dtype.name for array in inputs)) != case.dtypes:
            actual, expected = "/".join(dtypes), "/".join(case.dtypes)
            raise ProjectError(f"cases.py made inputs of {actual}, when asked for {expected}")
        return inputs

    def _draw_inputs(self, case: Case) -> list[np.ndarray]:
        rng, tensors, inputs = np.random.default_rng(0), self.definition.inputs, []
        edge_values = case.edge_values or [None] * len(tensors)
        shapes = self._list_input_shapes(case.shape)
        for tensor, shape, dtype, values in zip(tensors, shapes, case.dtypes, edge_values):
            check_element_count(shape)
            values = values or _get_ordinary_values(np.dtype(dtype))
            if bounds := self.get_range(tensor.name, dtype):
                values = _restrict_values(values, *bounds)
            inputs.append(draw_array(values, rng, shape, dtype))
        return inputs

    def _list_input_shapes(self, shape: Shape) -> list[Shape]:
        if callable(hook := self._names.get("input_shapes")):
            return [tuple(np.atleast_1d(item).astype(int).tolist()) for item in hook(shape)]
        by_role = {"column": shape[-1:], "row": (*shape[:-1], 1)}
        return [by_role.get(role, shape) for role in self._roles]

    def get_range(self, name: str, dtype: str) -> tuple[float, float] | None:
        """Return the entry of VALUE_RANGES for the input `name`, or else for its `dtype`."""
        return self._ranges.get(name, self._ranges.get(dtype))

    def _parse_ranges(self, ranges: Mapping[str, Sequence[float]]) -> ValueRanges:
        # `combinations` has the substituted dtypes, such as int32 for uint32.
        rows = [*self.definition.rows, *self.definition.combinations]
        keys = [tensor.name for tensor in self.definition.inputs]
        keys += [dtype for row in rows for dtype in row]
        parsed = {key: (float(low), float(high)) for key, (low, high) in dict(ranges).items()}
        for key, (low, high) in parsed.items():
            if key not in keys:
                raise ValueError(f"{key!r} is not one of {', '.join(dict.fromkeys(keys))}")
            if not low < high:
                raise ValueError(f"the minimum of {key!r}, {low:g}, is not below {high:g}")
        return parsed

    def _read_setting(self, name: str, default: T, parse: Callable[..., T]) -> T:
        try:
            return parse(self._names[name]) if name in self._names else default
        except (TypeError, ValueError) as error:
            raise ProjectError(f"cases.py: {name} cannot be read: {error}") from error

    def _create_reference(
        self, settings: Namespace | None, formula: str | None
    ) -> Reference | None:
        """Return None if there is neither a reference.py nor a formula."""
        defaults = {a.name: a.default for a in self.definition.attrs if a.default is not None}
        _check_tolerances(settings or {}, [tensor.name for tensor in self.definition.outputs])
        if formula is not None:
            hooks = {name: value for name, value in self._names.items() if name != "exact_outputs"}
            function = _compile_formula(formula, self.definition)
            return Reference(function, settings or {}, hooks, defaults)
        if settings is None:
            return None
        return Reference(_find_function(settings), settings, self._names, defaults)


def _replace_generated_values(names: Namespace, definition: Definition) -> Namespace:
    """Return the `names` of a cases.py, less any values that 0.1.0 generated and nobody edited.

    The user did not choose those, so they must not switch the edge cases off.
    """
    hook = names.get("make_inputs")
    if repr(names.get("SPECIAL_VALUES")) != repr(GENERATED_VALUES) or not inspect.isfunction(hook):
        return names
    if zlib.crc32("".join(inspect.getsource(hook).split()).encode()) != GENERATED_CHECKSUM:
        return names
    # That `make_inputs` drew one-digit integers, and its kernel computes on them in float32.
    integer_dtypes = {dtype for row in definition.combinations for dtype in row if "int" in dtype}
    settings: dict[str, object] = {"VALUE_RANGES": dict.fromkeys(integer_dtypes, (-9, 9)), **names}
    del settings["make_inputs"], settings["SPECIAL_VALUES"]
    layout = infer_layout(definition, None, "cpp")
    if settings.get("SPECIAL_SHAPE") in layout.test_shapes[1:2]:
        settings["SPECIAL_SHAPE"] = layout.edge_shape
    return settings


def check_element_count(shape: Shape) -> None:
    if (count := math.prod(shape)) > MAX_ELEMENTS:
        raise ProjectError(
            f"the shape {list(shape)} has {count:,} elements, and a case may have "
            f"{MAX_ELEMENTS:,}. `lab.estimate` gives the time of a larger shape, without values."
        )


def _parse_shape(sizes: Sequence[int]) -> Shape:
    if not all(isinstance(size, Integral) and size >= 0 for size in sizes):
        raise ValueError(f"{sizes!r} is not a shape of non-negative integers")
    return tuple(map(int, sizes))


def _get_ordinary_values(dtype: np.dtype) -> Values:
    """Return a generator of standard normal floats, or of one-digit integers."""
    if bounds := {"i": (-9, 10), "u": (0, 10), "b": (0, 2)}.get(dtype.kind):
        return Values("random", lambda rng, shape: rng.integers(bounds[0], bounds[1], shape))
    return Values("random", lambda rng, shape: rng.standard_normal(shape))


def _restrict_values(values: Values, low: float, high: float) -> Values:
    """Reflect `values` at the bounds, which keeps them distinct, and clip those still outside."""

    def draw_values(rng: np.random.Generator, shape: Shape) -> np.ndarray:
        drawn = np.asarray(values.draw(rng, shape))
        reflected = 2 * np.clip(drawn, low, high) - drawn
        return np.asarray(np.clip(reflected, low, high))

    return values._replace(draw=draw_values)


def _find_function(names: Namespace) -> Callable[..., object]:
    """Return `reference`, or else the only public function of reference.py."""
    functions = [value for value in names.values() if isinstance(value, FunctionType)]
    public_functions = [
        item for item in functions if item.__module__ == "reference" and item.__name__[0] != "_"
    ]
    function = names.get("reference", public_functions[0] if len(public_functions) == 1 else None)
    if not callable(function):
        raise ProjectError("reference.py needs a function `reference(inputs..., attributes...)`")
    return function


def _compile_formula(formula: str, definition: Definition) -> Callable[..., object]:
    """Compile `formula`, which may use the inputs, the attributes and NumPy's functions."""
    outputs = "|".join(re.escape(tensor.name) for tensor in definition.outputs)
    expression = re.sub(rf"^\s*(({outputs})\s*,?\s*)+=(?!=)", "", formula).strip()
    try:
        code = compile(expression, "<formula>", "eval")
    except SyntaxError as error:
        raise ProjectError(f"the formula {formula!r} is not Python: {error.msg}") from error
    library = {name: getattr(np, name) for name in np.__all__} | {"np": np, "ln": np.log}
    library["erf"] = np.vectorize(math.erf, otypes=[float])

    def evaluate_formula(*inputs: np.ndarray, **attributes: object) -> object:
        arguments = {tensor.name: array for tensor, array in zip(definition.inputs, inputs)}
        named = {**arguments, **attributes}.items()
        names = {name + "_" * keyword.iskeyword(name): value for name, value in named}
        try:
            return eval(code, library | names)
        except Exception as error:  # The formula is the user's code.
            usage = f"It may use {', '.join(names)} and NumPy's functions, and ** for a power."
            raise ProjectError(f"The formula {formula!r} fails: {error}. {usage}") from error

    return evaluate_formula


def _check_tolerances(settings: Namespace, outputs: list[str]) -> None:
    """Raise ProjectError for a tolerance in `settings` that is misspelt, negative or infinite."""
    for name in ("RELATIVE", "ABSOLUTE"):
        value = settings.get(name, 0.0)
        if not all(map(_is_tolerance, value.values() if isinstance(value, Mapping) else [value])):
            expected = "a finite number of at least 0, or a dict of them by dtype"
            raise ProjectError(f"reference.py: {name} is {value!r}; it must be {expected}")
    tolerances = settings.get("TOLERANCES", {})
    example = f'{{"{outputs[0] if outputs else "y"}": {{"relative": 1e-3, "absolute": 0}}}}'
    for name, override in tolerances.items() if isinstance(tolerances, dict) else [("", None)]:
        if not isinstance(override, dict) or not all(
            key in ("relative", "absolute") and _is_tolerance(value)
            for key, value in override.items()
        ):
            raise ProjectError(f"reference.py: write TOLERANCES like {example}")
        if name not in outputs:
            known = ", ".join(outputs)
            raise ProjectError(f"reference.py: TOLERANCES has {name!r}; the outputs are {known}")


def _is_tolerance(value: object) -> bool:
    return isinstance(value, Real) and 0 <= float(value) < math.inf
