"""The interface through which `new`, `test` and `build` use a project in either language."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, Self

import numpy as np

from npu_lab.project.definition import Combinations, Definition, ProjectError, Shape, Tensor
from npu_lab.project.template_mapping import Layout, merge_shapes

Host = Callable[..., object]


@dataclass(frozen=True)
class SampleCall:
    """The arguments of one small call of the host function."""

    label: str  # its dtypes, such as float16/int32
    inputs: Sequence[np.ndarray]
    attributes: Mapping[str, object]


@dataclass(frozen=True)
class Export:
    """The output of `build`. If `error` is set, `files` is usable but incomplete."""

    files: dict[str, bytes]  # by POSIX path within the build directory
    notes: list[str]
    error: str = ""


class Backend(Protocol):
    """Generates and loads the projects of one language. An instance is a loaded project."""

    language: str  # "python" or "cpp"
    name: str
    definition: Definition
    combinations: Combinations
    function: Host
    host_location: tuple[str | None, int | None]  # the file and line where the host side begins
    notes: list[str]  # assumptions to report, which are not errors

    @staticmethod
    def generate_project(
        definition: Definition, layout: Layout, blank: bool
    ) -> tuple[dict[str, str], list[str]]:
        """Return a new project's files, and the identifiers of its operator and parameters."""

    @classmethod
    def load_project(cls, directory: Path, op: str | None, with_tests: bool) -> Self:
        """Load the project in `directory`. `op` selects one of several operators."""

    def infer_shapes(self, *args: object, **kwargs: object) -> Sequence[Shape]:
        """Return the shapes of the outputs for the host function's arguments."""

    def export_project(
        self, list_calls: Callable[[], list[SampleCall]], log: Callable[[str], None]
    ) -> Export:
        """Return files that were checked to work without the project. Raises ProjectError."""


def get_output_dtypes(
    definition: Definition, combinations: Combinations, input_dtypes: Sequence[str]
) -> tuple[str, ...]:
    if tuple(input_dtypes) in combinations:
        return combinations[tuple(input_dtypes)]
    pairs = zip(definition.inputs, input_dtypes)
    actual = ", ".join(f"{tensor.name} is {dtype}" for tensor, dtype in pairs)
    allowed = " or ".join(map("/".join, combinations))
    raise ProjectError(f"{actual}, but {definition.source} declares {allowed}")


def check_shape(tensor: Tensor, shape: Shape) -> None:
    if tensor.shape is not None and merge_shapes(tensor.shape, shape) is None:
        raise ProjectError(
            f"{tensor.name} has shape {list(shape)}, but op.json declares {list(tensor.shape)}"
            + " (-1 is any size)" * (-1 in tensor.shape)
        )
