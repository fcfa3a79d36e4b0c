"""The fields of an exercise as plain data, which `schema` and `reference_output` validate."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeGuard

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from npu_lab.budgets import Budget
from npu_lab.cases import Inputs, Values
from npu_lab.checking.host_call import Host
from npu_lab.machine.dtypes import BY_NUMPY
from npu_lab.machine.tolerance import Tolerance

Tolerances = Tolerance | Mapping[DTypeLike, Tolerance]  # one for all, or one for each input dtype
DTYPES = [dtype for dtype in BY_NUMPY if dtype != np.float64]  # that the chip can work on


@dataclass(frozen=True, eq=False, repr=False)
class ExerciseSpec:
    """The base of `Exercise`, which documents the fields and adds the course's solutions."""

    name: str
    specification: str
    cases: Sequence[Inputs]
    reference: Callable[..., ArrayLike]
    tolerance: Tolerances | Sequence[Tolerances]
    hints: Sequence[str] = ()
    explanation: str = ""
    budgets: Sequence[Budget] = ()
    output_dtype: DTypeLike | Sequence[DTypeLike | None] | None = None
    lesson: str = ""  # "05" in the course, where it is set from the module's name
    stub_checksum: str = ""  # by which `stub_detection` recognizes the unmodified stub
    allowed_apis: Sequence[str] = ()
    project: str = ""
    ascend_c: bool = False
    solution: Host | None = None

    @property
    def is_in_course(self) -> bool:
        return False

    @property
    def has_bundled_solution(self) -> bool:
        return False

    def get_tolerance(self, dtype: DTypeLike, output: int = 0) -> Tolerance:
        """Return the tolerance of the output at index `output`, for a first argument of `dtype`."""
        entry = self.tolerance[output] if isinstance(self.tolerance, Sequence) else self.tolerance
        if isinstance(entry, Tolerance):
            return entry
        return {np.dtype(key): tolerance for key, tolerance in entry.items()}[np.dtype(dtype)]


def is_list(value: object) -> TypeGuard[Sequence[object]]:
    """Return whether `value` is a list or a tuple, other than the named tuple `Values`."""
    return isinstance(value, list | tuple) and not isinstance(value, Values)
