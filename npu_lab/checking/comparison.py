"""The comparison of an output with its reference, for exercises, projects and grades alike.

An `ExpectedOutput` finds the wrong elements. A `Mismatch` holds the facts about them, which
`diagnosis` interprets.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from npu_lab.checking.overflow import describe_exp_overflow
from npu_lab.isa.vector.elementwise import EXP
from npu_lab.machine.memory import UNINITIALIZED_BYTE
from npu_lab.machine.tolerance import Tolerance, compute_errors, round_to_dtype
from npu_lab.machine.trace import Transfer
from npu_lab.runtime.run import Run
from npu_lab.text.i18n import _

COLUMNS_SHOWN = 5
SMALL_RELATIVE_ERROR = 0.02  # Below this, a verdict also states the tolerance.
CHUNK_SIZE = 2**18  # elements compared at a time, which bounds the float64 temporaries


@dataclass(frozen=True, eq=False)
class ExpectedOutput:
    """The reference's values for one output, the output's dtype, and the allowed error."""

    values: np.ndarray  # in float64
    dtype: np.dtype
    tolerance: Tolerance
    margin: np.ndarray | None = None  # of an edge case, see `conditioning`; inf is not compared
    allows_overflow: bool = False  # of an edge case: only finite outputs are compared

    def round_values(self) -> np.ndarray:
        """Return the best output that `dtype` can hold."""
        return round_to_dtype(self.values, self.dtype)

    def compute_error_ratios(self, actual: np.ndarray) -> np.ndarray:
        """Return the error of each element of `actual` over its allowed error. Above 1 fails."""
        ratios = np.empty(actual.size, np.float32)
        arrays = [actual, self.values] + ([] if self.margin is None else [self.margin])
        flat_arrays = [array.ravel() for array in arrays]
        for start in range(0, actual.size, CHUNK_SIZE):
            chunk = slice(start, start + CHUNK_SIZE)
            chunk_ratios = self.tolerance.compute_error_ratios(*(a[chunk] for a in flat_arrays))
            ratios[chunk] = np.minimum(chunk_ratios, np.finfo(np.float32).max)
        if self.allows_overflow:
            ratios[~np.isfinite(flat_arrays[0])] = 0
        return ratios.reshape(actual.shape)

    def find_wrong(self, actual: np.ndarray) -> np.ndarray:
        """Return the mask of the elements of `actual` that miss the tolerance."""
        return np.asarray(self.compute_error_ratios(actual) > 1)


@dataclass(eq=False)
class Mismatch:
    """An output of the expected shape and dtype with wrong values, as rows of its last axis."""

    output: np.ndarray
    reference: np.ndarray  # in float64
    is_wrong: np.ndarray
    run: Run  # that made the output
    number: int | None = None  # of the output, from 1, if there are several
    tolerance: Tolerance | None = None  # if it is the same for every element
    # It calls the host again, so in grading it must be a function of the sandboxed process.
    describe_overflow: Callable[[Run], str | None] = describe_exp_overflow

    def __post_init__(self) -> None:
        rows = (-1, self.output.shape[-1] if self.output.ndim else 1)
        self.actual = self.output.astype(np.float64).reshape(rows)
        self.expected, self.wrong = self.reference.reshape(rows), self.is_wrong.reshape(rows)
        self.indices = np.flatnonzero(self.wrong)

    @property
    def inputs(self) -> list[np.ndarray]:
        return [arg for arg in self.run.args if isinstance(arg, np.ndarray)]

    @cached_property
    def opcodes(self) -> dict[str, str]:
        """The opcodes that ran, each with the name by which the kernel's language calls it."""
        cores = (core for launch in self.run.launches for core in launch.cores)
        records = (record for core in cores for record in dict.fromkeys(core.records))
        return {record.opcode: record.opcode if record.api else record.call for record in records}

    @cached_property
    def exp_overflow(self) -> str | None:
        return self.describe_overflow(self.run) if EXP.name in self.opcodes else None

    @property
    def has_small_error(self) -> bool:
        """Whether every wrong value is within SMALL_RELATIVE_ERROR of the expected one."""
        relative_errors = compute_errors(self.output, self.reference, "relative")
        return bool(relative_errors[self.indices].max() <= SMALL_RELATIVE_ERROR)

    @property
    def is_uninitialized(self) -> bool:
        """Whether every wrong element holds the fill pattern of uninitialized memory."""
        return bool((self.output.ravel()[self.indices].view(np.uint8) == UNINITIALIZED_BYTE).all())

    @cached_property
    def stores(self) -> list[tuple[int, Transfer]]:
        """Each store to the output, with its core. Empty if the host rearranged what was stored."""
        bits = self.output.tobytes()
        for launch in self.run.launches[-1:]:
            for array in launch.arrays:
                if array.written and array.data.tobytes() == bits:
                    return [
                        (core.block, transfer)
                        for core in launch.cores
                        for transfer in core.transfers
                        if transfer.is_write and transfer.array is array
                    ]
        return []

    @property
    def tile(self) -> int:
        """The elements in the longest store, or 0 if that is not known."""
        longest = max((transfer.size_bytes for _core, transfer in self.stores), default=0)
        return longest // self.output.itemsize

    @cached_property
    def writers(self) -> np.ndarray:
        """The core that stored each element, or -1."""
        writers, size = np.full(self.actual.size, -1), self.output.itemsize
        for core, transfer in self.stores:
            for start, stop in transfer.spans:
                writers[start // size : stop // size] = core
        return writers

    def __str__(self) -> str:
        first = self.indices[0]
        digits = self._count_digits()
        text = _(
            "Wrong: {count:,} of {size:,}. Element [{index}] is {got}, not {expected}."
        ).format(
            count=len(self.indices),
            size=self.actual.size,
            index=self._format_index(first),
            got=f"{self.actual.flat[first]:.{digits}g}",
            expected=f"{self.expected.flat[first]:.{digits}g}",
        )
        expected = abs(self.expected.flat[first])
        error = abs(float(self.actual.flat[first]) - float(self.expected.flat[first]))
        if self.tolerance and error < SMALL_RELATIVE_ERROR * expected:
            allowed = self.tolerance.relative * expected + self.tolerance.absolute
            near = _("{text} It is off by {error:.3g}, and the tolerance is {allowed:.3g}.")
            text = near.format(text=text, error=error, allowed=allowed)
        if self.number is None:
            return text
        return _("Output {number}. {text}").format(number=self.number, text=text)

    def format_table(self) -> str:
        """Return a table of the input, expected and actual values of the first wrong elements."""
        indices, digits = self.indices[:COLUMNS_SHOWN], self._count_digits()
        table = [(_("element:"), [f"[{self._format_index(index)}]" for index in indices])]
        if self.inputs and self.inputs[0].shape == self.output.shape:
            table.append((_("input:"), _format_distinctly(self.inputs[0].flat[indices])))
        for label, array in [(_("expected:"), self.expected), (_("got:"), self.actual)]:
            table.append((label, [f"{value:.{digits}g}" for value in array.flat[indices]]))
        label_width = max(len(label) for label, _cells in table)
        width = max(len(cell) for _label, cells in table for cell in cells) + 2
        return "\n".join(
            label.ljust(label_width) + "".join(cell.rjust(width) for cell in cells)
            for label, cells in table
        )

    def _format_index(self, index: int) -> str:
        return ", ".join(str(i) for i in np.unravel_index(index, self.output.shape or (1,)))

    def _count_digits(self) -> int:
        """Return the significant digits that distinguish each shown value from the expected one."""
        if self.output.dtype.kind in "iu":
            return 10  # the maximum for int32
        pairs = [(self.actual.flat[i], self.expected.flat[i]) for i in self.indices[:COLUMNS_SHOWN]]
        for digits in range(4, 9):
            if all(
                f"{actual:.{digits}g}" != f"{expected:.{digits}g}" for actual, expected in pairs
            ):
                return digits
        return 9


def _format_distinctly(values: np.ndarray) -> list[str]:
    """Format `values` with the fewest digits, at least 4, that keep distinct values distinct."""
    if values.dtype.kind in "iu":
        return [str(value) for value in values]
    candidates = [[f"{float(value):.{digits}g}" for value in values] for digits in range(4, 10)]
    return next(texts for texts in candidates if len(set(texts)) == len(set(candidates[-1])))
