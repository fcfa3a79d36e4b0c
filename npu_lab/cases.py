"""Test inputs for an answer: shapes that expose tiling errors, and values that expose numerical
ones.

A seed changes the values and the ragged lengths. It must not change which errors an input exposes,
or an answer that passes on a laptop could fail when it is graded.
"""

import inspect
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import NamedTuple, TypedDict, TypeGuard, Unpack

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike, DTypeLike

from npu_lab.machine.tolerance import get_float_limits
from npu_lab.text.i18n import N_, _

Shape = Sequence[int | range]  # a length given as a range is drawn from it, by the seed
ArgumentFactory = Callable[
    [Generator, np.ndarray], tuple[object, ...]
]  # draws the arguments after x
FLOATS = (np.float16, np.float32)
MULTI_CORE_ROW_COUNT = 163  # at least three for each core of any chip, and a prime
_LABELS: set[str] = set()  # this module's, which are translated in an instructor's exercise too


def _register_label(text: str) -> str:
    _LABELS.add(text)
    return text


ORDINARY = _register_label(N_("ordinary values"))
_SPECIAL_LABEL = _register_label(N_("special values"))


class Values(NamedTuple):
    """A distribution of array values, and its label in a verdict."""

    label: str
    draw: Callable[[Generator, tuple[int, ...]], ArrayLike]
    # An edge case fills every float argument, and is compared with `checking.conditioning`.
    is_edge: bool = False


def uniform(low: float, high: float, label: str = ORDINARY) -> Values:
    return Values(label, lambda rng, shape: rng.uniform(low, high, shape))


def normal(mean: float = 0.0, deviation: float = 1.0, label: str = ORDINARY) -> Values:
    return Values(label, lambda rng, shape: rng.normal(mean, deviation, shape))


def exactly(numbers: ArrayLike, label: str = _SPECIAL_LABEL) -> Values:
    """Return values that repeat `numbers` until the array is full."""
    return Values(label, lambda rng, shape: np.resize(np.array(numbers, np.float64), shape))


def scattered(numbers: Sequence[float], label: str = _SPECIAL_LABEL) -> Values:
    """Standard normal values, among which each of `numbers` occurs once, in order and far apart."""

    def draw_values(rng: Generator, shape: tuple[int, ...]) -> np.ndarray:
        values = rng.normal(0, 1, shape)
        for number, indices in zip(numbers, np.array_split(np.arange(values.size), len(numbers))):
            if len(indices):
                values.flat[rng.choice(indices)] = number
        return values

    return Values(label, draw_values)


def _assign_to_rows(levels: Sequence[float], shape: tuple[int, ...]) -> np.ndarray:
    """Return one of `levels` for each row of `shape`: each once, and then in an aperiodic order.

    With a period, a core that takes every 40th row could see a single level.
    """
    row_count = math.prod(shape[:-1])
    sequence = np.append(levels, np.random.default_rng(0).choice(levels, row_count))
    return sequence[:row_count].reshape((*shape[:-1], 1) if shape else ())


def _draw_offset_rows(rng: Generator, shape: tuple[int, ...]) -> np.ndarray:
    return _assign_to_rows([200, -200, 0, 30_000, -30_000], shape) + rng.normal(0, 3, shape)


def _draw_small_rows(rng: Generator, shape: tuple[int, ...]) -> np.ndarray:
    # The rows of ordinary size keep a tolerance that scales with the outputs from shrinking.
    return _assign_to_rows([1, 0, 1e-3], shape) * rng.normal(0, 1, shape)


def huge(size: float) -> Values:
    """Return rows near -`size` or +`size`, which expose a maximum's wrong initial value."""

    def draw_values(rng: Generator, shape: tuple[int, ...]) -> np.ndarray:
        return _assign_to_rows([-size, size], shape) * rng.uniform(0.5, 1, shape)

    return Values(_register_label(N_("huge values, all of one sign")), draw_values)


def tiny(deviation: float) -> Values:
    """Return normal values of a `deviation` so small that eps changes the result."""
    return normal(0, deviation, _register_label(N_("values so small that eps matters")))


def _draw_spiked_rows(rng: Generator, shape: tuple[int, ...]) -> np.ndarray:
    rows = rng.normal(0, 1, shape).reshape(-1, shape[-1])
    columns = np.resize([-1, 0, *rng.integers(shape[-1], size=len(rows))], len(rows))
    rows[np.arange(len(rows)), columns] = 300
    return rows.reshape(shape)


def _draw_masked_rows(rng: Generator, shape: tuple[int, ...]) -> np.ndarray:
    rows = rng.normal(0, 2, shape).reshape(-1, shape[-1])
    unmasked_counts = rng.integers(1, max(2, shape[-1] // 3), (len(rows), 1))
    rows[np.arange(shape[-1]) >= unmasked_counts] = -np.inf
    rows[::2] = rows[::2, ::-1].copy()  # every other row starts with its masked part
    return rows.reshape(shape)


WIDE = uniform(-12, 12, _register_label(N_("values over a wide range")))
FAR = Values(_register_label(N_("rows far above and far below zero")), _draw_offset_rows)
SPIKED = Values(_register_label(N_("one huge value in each row")), _draw_spiked_rows)
MASKED = Values(_register_label(N_("rows that are mostly -inf")), _draw_masked_rows)
CONSTANT = exactly([1.5], _register_label(N_("all values equal")))
SPECIAL = (0.0, -0.0, math.inf, -math.inf, math.nan)
INFINITIES = scattered([math.inf, -math.inf], _register_label(N_("infinities")))._replace(
    is_edge=True
)
NAN = scattered([math.nan], "NaN")._replace(is_edge=True)
_SMALL_ROWS = Values(_register_label(N_("rows of zeros and of tiny values")), _draw_small_rows)
_MAGNITUDES_LABEL = _register_label(N_("every magnitude"))
_LIMITS_LABEL = _register_label(N_("dtype limits"))
# Around these, exp overflows or underflows in float16 and float32, and so does a float16 square.
_THRESHOLDS = (11.5, 12, 17, 20, 88, 90, 100, 110, 300, 1000)


def every_magnitude(largest: float) -> Values:
    """Both signs and every magnitude from 1e-4 to `largest`, with those at which exp overflows."""

    def draw_values(rng: Generator, shape: tuple[int, ...]) -> np.ndarray:
        size = math.prod(shape)
        magnitudes = np.exp(rng.uniform(math.log(1e-4), math.log(largest), size))
        values = magnitudes * rng.choice([-1, 1], size)
        fixed = [sign * value for value in _THRESHOLDS if value < largest for sign in (1, -1)]
        fixed += [largest, -largest]
        values[: len(fixed)] = fixed[:size]
        return rng.permutation(values).reshape(shape)

    return Values(_MAGNITUDES_LABEL, draw_values)


def list_edge_values(dtype: DTypeLike) -> list[Values]:
    """Return the finite edge cases of `dtype`. With `INFINITIES` and `NAN` they are the default."""
    dtype = np.dtype(dtype)
    if dtype.kind in "iu":
        # The reference computes in float64, which holds integers up to 2^53. Drawing clips.
        largest = min(np.iinfo(dtype.name).max + 1, 2**53)
        return [every_magnitude(largest)._replace(is_edge=True)]
    subnormal, epsilon, maximum = get_float_limits(dtype)
    maximum = min(maximum, 3e38)  # A running maximum commonly starts from -3.4e38f.
    limits = [value for value in (1e30, 1e20, 1e10) if value < maximum]
    limits = [maximum, *limits, subnormal / epsilon, subnormal, 0.0]
    values = [
        every_magnitude(min(maximum, 1e6)),
        scattered([*limits, *(-value for value in limits)], _LIMITS_LABEL),
        FAR,
        _SMALL_ROWS,
        huge(min(maximum, 1e36)),
    ]
    return [distribution._replace(is_edge=True) for distribution in values]


@dataclass(frozen=True)
class Inputs:
    """Every one of `shapes`, in every one of `dtypes`, as the host function's first argument."""

    shapes: Sequence[Shape]
    values: Values = normal()
    dtypes: Sequence[DTypeLike] = FLOATS
    more: ArgumentFactory | None = None
    keywords: Mapping[str, object] = field(default_factory=dict)  # attributes, and the like
    device: Mapping[str, object] = field(default_factory=dict)  # arguments of `lab.device`
    budgeted: bool = False  # budgets are checked on large inputs, where padding is negligible
    if_required: Mapping[str, object] = field(default_factory=dict)  # keywords with no default


class SharedFields(TypedDict, total=False):
    """The fields of `Inputs` that `elementwise` and `rowwise` pass on to each one."""

    dtypes: Sequence[DTypeLike]
    more: ArgumentFactory
    keywords: Mapping[str, object]
    device: Mapping[str, object]
    if_required: Mapping[str, object]


def gamma_and_beta(rng: Generator, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Draw LayerNorm's gamma and beta for the rows of `x`. Pass this function as `more`."""
    gamma, beta = rng.uniform(0.5, 1.5, x.shape[-1:]), rng.uniform(-1, 1, x.shape[-1:])
    return gamma.astype(x.dtype), beta.astype(x.dtype)


def like_x(*values: Values) -> ArgumentFactory:
    """A `more` for further arrays of x's shape and dtype: one for each of `values`, or just one."""
    _require_values("like_x", *values)
    return lambda rng, x: tuple(
        draw_array(distribution, rng, x.shape, x.dtype) for distribution in values or [normal()]
    )


def _redraw_floats(more: ArgumentFactory, values: Values) -> ArgumentFactory:
    """Return a `more` whose float arrays have the shapes that `more` gives, and hold `values`."""

    def draw_values(rng: Generator, x: np.ndarray) -> tuple[object, ...]:
        return tuple(
            draw_array(values, rng, arg.shape, arg.dtype) if is_float_array(arg) else arg
            for arg in _call_more(more, rng, x)
        )

    return draw_values


def _call_more(more: ArgumentFactory, rng: Generator, x: np.ndarray) -> tuple[object, ...]:
    if not isinstance(args := more(rng, x), tuple | list):
        raise TypeError("`more` must return a tuple, even of one: lambda rng, x: (y,)")
    return tuple(args)


def _require_values(builder: str, *values: object) -> None:
    for distribution in values:
        if not isinstance(distribution, Values):
            keyword = "values=" if builder == "rowwise" else ""
            example = f"lab.cases.{builder}({keyword}lab.cases.uniform(-4, 4))"
            raise TypeError(
                f"{builder} needs a way to draw values, not {distribution!r}; write {example}"
            )


def edge_cases(shapes: Sequence[Shape], **shared: Unpack[SharedFields]) -> list[Inputs]:
    """Return the default edge cases for `shapes`, which `npu-lab test` also uses."""
    cases = []
    for dtype in shared.pop("dtypes", FLOATS):
        non_finite = [] if np.dtype(dtype).kind in "iu" else [INFINITIES, NAN]
        for values in list_edge_values(dtype) + non_finite:
            cases.append(replace(Inputs(shapes, values, **shared), dtypes=[dtype]))
    return cases


def elementwise(
    values: Values | None = None,
    special: Sequence[float] = SPECIAL,
    large: Sequence[Shape] = ((8, 16, 1743),),
    **shared: Unpack[SharedFields],
) -> list[Inputs]:
    """Tiny, ragged and multi-core shapes, and `special` values. `large` ones carry the budget.

    If neither `values` nor `special` is given, `edge_cases` follow.
    """
    is_default = values is None and special is SPECIAL
    values = uniform(-4, 4) if values is None else values
    _require_values("elementwise", values)
    small: list[Shape] = [(1,), (5,), (64,), (7, 83), (range(4099, 9000, 2),)]
    cases = [Inputs(small, values, **shared), Inputs(large, values, budgeted=True, **shared)]
    if len(special):
        cases.append(Inputs([(len(special) + 32,)], exactly(special), **shared))
    if len(special) and (more := shared.get("more")):
        extra_argument_inputs = Inputs(
            [(len(special) + 32,)], values._replace(label=_SPECIAL_LABEL), **shared
        )
        cases.append(replace(extra_argument_inputs, more=_redraw_floats(more, scattered(special))))
    return cases + (edge_cases([(7, 83)], **shared) if is_default else [])


def rowwise(
    longest: int = 4096,
    values: Values | None = None,
    extremes: Sequence[Values] = (),
    **shared: Unpack[SharedFields],
) -> list[Inputs]:
    """Short, ragged and `longest` rows, over 255 rows (the most repeats), and each extreme.

    If neither `values` nor `extremes` is given, `edge_cases` follow.
    """
    is_default = values is None and not extremes
    values = normal() if values is None else values
    if isinstance(longest, Values):
        raise TypeError("rowwise takes the longest row first; write rowwise(values=...)")
    if not isinstance(longest, Integral) or longest < 3:  # A shorter one leaves no ragged length.
        raise ValueError(f"rowwise needs an integer of 3 or more as `longest`, not {longest!r}")
    _require_values("rowwise", values)
    ragged = range(longest // 2 + 1, longest, 2)
    small: list[Shape] = [(1, 1), (2, 3), (3, 64), (7, 83), (range(257, 280), 13), (2, ragged)]
    extreme_shapes = [(5, 37), (5, longest - 1), (MULTI_CORE_ROW_COUNT, min(37, longest))]
    return [
        Inputs(small, values, **shared),
        *(Inputs(extreme_shapes, extreme, **shared) for extreme in extremes),
        *(edge_cases(extreme_shapes[1:], **shared) if is_default else ()),
        Inputs([(max(2, 2**17 // longest), longest)], values, budgeted=True, **shared),
    ]


@dataclass(frozen=True)
class Case:
    """One call of the host function."""

    args: tuple[object, ...]
    inputs: Inputs
    is_in_course: bool = True  # if not, an instructor's label is shown as it was written
    names: Sequence[str] = ()  # the reference's parameter names

    @property
    def x(self) -> np.ndarray:
        return np.asarray(self.args[0])

    @property
    def is_ordinary(self) -> bool:
        return self.inputs.values.label == ORDINARY

    def __str__(self) -> str:
        label = self.inputs.values.label
        text = _("shape {shape}, {dtype}, {values}").format(
            shape=self.x.shape,
            dtype=self.x.dtype.name,
            values=_(label) if self.is_in_course or label in _LABELS else label,
        )
        numbers = {name: arg for name, arg in zip(self.names, self.args) if np.isscalar(arg)}
        settings = {**numbers, **self.inputs.keywords, **self.inputs.device}
        formatted = {k: f"{v:g}" if isinstance(v, float) else v for k, v in settings.items()}
        return ", ".join([text, *(f"{key}={value}" for key, value in formatted.items())])

    def get_keywords(self, host: Callable[..., object]) -> dict[str, object]:
        """Return the keywords for `host`. Its defaults override `if_required`, to test them too."""
        keywords = dict(self.inputs.keywords)
        for name, value in self.inputs.if_required.items():
            parameter = inspect.signature(host).parameters.get(name)
            if parameter and parameter.default is parameter.empty:
                keywords.setdefault(name, value)
        return keywords

    def create_twin(self, rng: Generator) -> "Case":
        """Return this case with other data. Integers are only shuffled, so indices stay in range.

        Integer arrays of another shape than x's are kept: they may be lengths that the host tiles
        by.
        """
        values = uniform(0.25, 4)

        def redraw_argument(arg: object) -> object:
            if is_float_array(arg):
                return draw_array(values, rng, arg.shape, arg.dtype)
            if isinstance(arg, np.ndarray) and arg.shape == self.x.shape:
                return rng.permutation(arg.ravel()).reshape(arg.shape)
            return arg

        inputs = replace(self.inputs, values=values)
        return replace(self, args=tuple(map(redraw_argument, self.args)), inputs=inputs)


def is_float_array(value: object) -> TypeGuard[np.ndarray]:
    return isinstance(value, np.ndarray) and value.dtype.kind in "fV"  # "V" is bfloat16


def draw_array(
    values: Values, rng: Generator, shape: tuple[int, ...], dtype: DTypeLike
) -> np.ndarray:
    array = np.asarray(values.draw(rng, shape))
    if array.shape != shape:
        raise ValueError(f"{values.label!r} must fill the shape {shape}, and drew {array.shape}")
    if np.dtype(dtype).kind in "iu":  # An integer has no NaN, and its limits stand for infinity.
        limits = np.iinfo(np.dtype(dtype).name)
        array = np.clip(np.nan_to_num(array), limits.min, limits.max)
    return array.astype(dtype)


def generate_cases(
    cases: Sequence[Inputs], rng: Generator, maximum_size: float = math.inf
) -> Iterator[Case]:
    """Yield the cases in order of size, so that the first failure is on the smallest input."""
    plan = [
        (tuple(int(rng.choice(n)) if isinstance(n, range) else n for n in shape), dtype, inputs)
        for inputs in cases
        for shape in inputs.shapes
        for dtype in inputs.dtypes
    ]
    for shape, dtype, inputs in sorted(plan, key=lambda planned: math.prod(planned[0])):
        if math.prod(shape) > maximum_size:
            return
        x = draw_array(inputs.values, rng, shape, dtype)
        more = inputs.more
        if more and inputs.values.is_edge and is_float_array(x):
            more = _redraw_floats(more, inputs.values)
        yield Case((x, *(_call_more(more, rng, x) if more else ())), inputs)
