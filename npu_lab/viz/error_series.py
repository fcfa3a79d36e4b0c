"""The errors of outputs against their references, which the error plot and the error curve draw.

Errors are computed in chunks, so a large tensor needs little additional memory.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from npu_lab.machine.findings import KernelError
from npu_lab.machine.tolerance import compute_errors, require_same_shape
from npu_lab.runtime.run import Run
from npu_lab.text.i18n import N_, _
from npu_lab.viz.canvas import format_number
from npu_lab.viz.reference import Reference, get_inputs, pair_outputs
from npu_lab.viz.run_queries import require_choice, to_labelled_runs

UNITS = {  # an axis label, and a phrase for a title
    "relative": (N_("relative error"), N_("relative error {error}")),
    "absolute": (N_("absolute error"), N_("absolute error {error}")),
    "ulp": (N_("error (ULP)"), N_("error {error} ULP")),
}
CHUNK_SIZE = 2**16  # elements
Output = Run | KernelError | np.ndarray


class Chunk(NamedTuple):
    x: np.ndarray
    error: np.ndarray
    is_nan: np.ndarray
    is_overflow: np.ndarray  # infinite, while the reference is finite
    is_matching_non_finite: np.ndarray  # the same NaN or infinity as the reference

    @property
    def has_non_finite_error(self) -> np.ndarray:
        return ~np.isfinite(self.error) & ~self.is_matching_non_finite


class Series:
    """One output's errors, with the totals that the title and the scales need."""

    def __init__(
        self,
        label: str,
        run: Run | np.ndarray,
        output: np.ndarray,
        expected: np.ndarray,
        unit: str,
        against: str | ArrayLike,
        tolerance: float | None,
    ) -> None:
        require_same_shape(output, expected)
        self.label, self.size, self._unit = label, output.size, unit
        self._output, self._expected = output.ravel(), expected.ravel()
        self._x = _get_x_values(run, against, output.size)
        self.max_error, self.min_error = 0.0, np.inf  # of the errors that are finite and not zero
        self.min_x, self.max_x = np.inf, -np.inf
        self.max_finite_x, self.min_overflow_x = -np.inf, np.inf
        self.non_finite_count = self.nan_count = self.overflow_count = 0
        self.matching_count = self.over_tolerance_count = 0
        for chunk in self.iterate_chunks():
            self._add_chunk(chunk, tolerance or np.inf)

    def _add_chunk(self, chunk: Chunk, tolerance: float) -> None:
        x, error, non_finite = chunk.x, chunk.error, chunk.has_non_finite_error
        is_finite = np.isfinite(error)
        self.max_error = float(error.max(initial=self.max_error, where=is_finite))
        self.min_error = float(error.min(initial=self.min_error, where=error > 0))
        self.min_x = float(x.min(initial=self.min_x, where=np.isfinite(x)))
        self.max_x = float(x.max(initial=self.max_x, where=np.isfinite(x)))
        self.max_finite_x = float(x.max(initial=self.max_finite_x, where=is_finite))
        self.min_overflow_x = float(x.min(initial=self.min_overflow_x, where=chunk.is_overflow))
        self.non_finite_count += int(np.count_nonzero(non_finite))
        self.nan_count += int(np.count_nonzero(non_finite & chunk.is_nan))
        self.overflow_count += int(np.count_nonzero(chunk.is_overflow))
        self.matching_count += int(np.count_nonzero(chunk.is_matching_non_finite))
        self.over_tolerance_count += int(np.count_nonzero(error > tolerance))

    def iterate_chunks(self) -> Iterator[Chunk]:
        for start in range(0, self.size, CHUNK_SIZE):
            stop = min(start + CHUNK_SIZE, self.size)
            output = self._output[start:stop]
            expected = self._expected[start:stop].astype(np.float64, copy=False)
            x = np.arange(start, stop) if self._x is None else self._x[start:stop]
            values = output.astype(np.float64)
            is_nan, is_infinite = np.isnan(values), np.isinf(values)
            yield Chunk(
                x.astype(np.float64),
                compute_errors(output, expected, self._unit),
                is_nan,
                is_infinite & np.isfinite(expected),
                (is_nan & np.isnan(expected)) | (is_infinite & (values == expected)),
            )


class ErrorSummary(NamedTuple):
    unit: str
    max_error: float  # of the finite errors
    has_non_finite_error: bool


class Comparison(NamedTuple):
    """The errors of every output of one or more runs, in one unit."""

    series: list[Series]
    unit: str
    tolerance: float | None
    is_against_index: bool

    @property
    def summary(self) -> ErrorSummary:
        return ErrorSummary(
            self.unit,
            max(item.max_error for item in self.series),
            any(item.non_finite_count for item in self.series),
        )


def compare_outputs(
    runs: Mapping[str, Output],
    reference: Reference = None,
    unit: str | None = None,
    against: str | ArrayLike = "index",
    tolerance: float | None = None,
) -> Comparison:
    """Compare each output of `runs` with `reference`. The options are those of `lab.viz.error`."""
    if tolerance is not None and not 0 < tolerance < np.inf:
        raise ValueError(f"tolerance must be positive and finite, not {tolerance!r}")
    if not runs:
        raise ValueError("runs is an empty dict, so there is no run to draw")
    outputs = []
    for label, entry in runs.items():
        run = entry if isinstance(entry, np.ndarray) else to_labelled_runs(entry)[""]
        pairs = pair_outputs(run, reference)
        for number, (output, expected) in enumerate(pairs, start=1):
            name = _("output {number}").format(number=number) if len(pairs) > 1 else ""
            outputs.append((", ".join(filter(None, [label, name])), run, output, expected))
    is_signed = any((expected < 0).any() and (expected > 0).any() for *_others, expected in outputs)
    unit = unit or ("absolute" if is_signed else "relative")
    require_choice("unit", unit, UNITS)
    series = [Series(*output, unit, against, tolerance) for output in outputs]
    return Comparison(series, unit, tolerance, isinstance(against, str) and against == "index")


def format_error_value(value: float) -> str:
    """Format `value` with two significant digits."""
    return format_number(float(f"{value:.2g}"))


def _get_x_values(run: Run | np.ndarray, against: str | ArrayLike, size: int) -> np.ndarray | None:
    """Return each element's x coordinate, or None if `against` is "index"."""
    if isinstance(against, str):
        require_choice("against", against, ("index", "input"))
        if against == "index":
            return None
        against = next(iter(get_inputs(run) if isinstance(run, Run) else []), np.empty(0))
    x = np.ravel(against)
    if x.size != size:
        raise ValueError(f"against must have one value per output element, {size}, not {x.size}")
    return x
