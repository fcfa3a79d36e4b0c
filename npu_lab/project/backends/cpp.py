"""A project in Ascend C: the OpDef in `op_host/` is its definition, and its TilingFunc the host."""

import inspect
import keyword
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np

from npu_lab.ascendc import operators
from npu_lab.project.backend_protocol import Export, SampleCall
from npu_lab.project.backends.cpp_generator import generate_files
from npu_lab.project.definition import (
    Attribute,
    Combinations,
    Definition,
    ProjectError,
    Shape,
    Tensor,
)
from npu_lab.project.template_mapping import Layout


class CppOperator:
    """The `Backend` for Ascend C. An instance is its own host function."""

    language = "cpp"

    @staticmethod
    def generate_project(
        definition: Definition, layout: Layout, blank: bool
    ) -> tuple[dict[str, str], list[str]]:
        return generate_files(definition, layout, blank)

    @classmethod
    def load_project(cls, directory: Path, op: str | None, with_tests: bool) -> Self:
        return cls(directory, op)

    def __init__(self, directory: Path, op: str | None) -> None:
        try:
            self.compiled = operators.load_operator(directory, op)
        except (ValueError, ImportError) as error:
            raise ProjectError(str(error)) from error
        declared = self.compiled.definition
        self.name = declared.snake_name
        self.declared = Definition(
            declared.name,
            tuple(map(_convert_port, declared.inputs)),
            tuple(map(_convert_port, declared.outputs)),
            tuple(
                Attribute(attr.name, attr.type.replace("string", "str"), attr.default)
                for attr in declared.attributes
            ),
            source="the OpDef",
        )
        # An operator with no output works in place, so its first input is its result.
        self.is_in_place = not declared.outputs
        self.definition = replace(
            self.declared, outputs=self.declared.outputs or self.declared.inputs[:1]
        )
        self.combinations: Combinations = {}
        input_count = len(declared.inputs)
        for row in self.definition.rows:
            self.combinations.setdefault(row[:input_count], row[input_count:])
        self.notes = list(self.compiled.notes)
        self.host_location = _locate_infer_shape(directory)
        self.function: Callable[..., object] = self
        self.__name__ = self.name
        self.__signature__ = _create_signature(self.definition)

    def __call__(self, /, *args: object, **kwargs: object) -> object:
        __tracebackhide__ = True
        inputs, keywords = self._split_arguments(args, kwargs)
        outputs = self.compiled(*inputs, **keywords)
        return (*inputs, *keywords.values())[0] if self.is_in_place else outputs

    def __repr__(self) -> str:
        return repr(self.compiled)

    def infer_shapes(self, *args: object, **kwargs: object) -> Sequence[Shape]:
        """Return the output shapes. Only the `shape` and `dtype` of each input are read."""
        input_count = len(self.definition.inputs)
        inputs, attributes = self._split_arguments(
            (*map(_create_placeholder, args[:input_count]), *args[input_count:]), kwargs
        )
        if self.is_in_place:
            return [np.shape(np.asarray(inputs[0]))]
        return [
            tuple(shape) for shape, _dtype in self.compiled.infer_outputs(*inputs, **attributes)
        ]

    def export_project(
        self, list_calls: Callable[[], list[SampleCall]], log: Callable[[str], None]
    ) -> Export:
        from npu_lab.project.export.cpp_export import export_cpp_project  # needs the `cpp` extra

        return export_cpp_project(self.compiled, self.declared, log)

    def _split_arguments(
        self, args: tuple[object, ...], kwargs: dict[str, object]
    ) -> tuple[tuple[object, ...], dict[str, object]]:
        """Return the inputs and the keywords. Attributes may be positional, as in pyasc."""
        input_count, names = (
            len(self.definition.inputs),
            [attr.name for attr in self.definition.attrs],
        )
        if len(args) > input_count + len(names) or set(names[: len(args[input_count:])]) & {
            *kwargs
        }:
            raise TypeError(f"{self.name} takes {self.__signature__}, each once")
        declared = {_to_identifier(name): name for name in self.definition.names}
        keywords = {declared.get(name, name): value for name, value in kwargs.items()}
        return args[:input_count], dict(zip(names, args[input_count:])) | keywords


def _convert_port(port: operators.Port) -> Tensor:
    return Tensor(port.name, port.name, port.dtypes, port.formats, None, port.kind)


def _to_identifier(name: str) -> str:
    """Convert `name` to a Python identifier: the attribute `lambda` becomes `lambda_`."""
    name = re.sub(r"\W|^(?=\d)", "_", name)
    return name + "_" * keyword.iskeyword(name)


def _create_signature(definition: Definition) -> inspect.Signature:
    """Return the signature that `help`, explorers and PyTorch use.

    A required parameter that follows an optional one is keyword-only.
    """
    empty = inspect.Parameter.empty
    defaults: dict[str, object] = {tensor.name: empty for tensor in definition.inputs}
    defaults |= {a.name: empty if a.default is None else a.default for a in definition.attrs}
    parameters: list[inspect.Parameter] = []
    for name, default in defaults.items():
        last = parameters[-1] if parameters else None
        is_keyword_only = last and (
            last.kind is last.KEYWORD_ONLY or default is empty is not last.default
        )
        kind = (
            inspect.Parameter.KEYWORD_ONLY
            if is_keyword_only
            else inspect.Parameter.POSITIONAL_OR_KEYWORD
        )
        parameters.append(inspect.Parameter(_to_identifier(name), kind, default=default))
    return inspect.Signature(parameters)


def _create_placeholder(tensor: object) -> object:
    if tensor is None or isinstance(tensor, np.ndarray | list | tuple):
        return tensor
    dtype = str(getattr(tensor, "dtype", "")).removeprefix("torch.")
    return np.zeros([int(size) for size in getattr(tensor, "shape", ())], dtype)


def _locate_infer_shape(directory: Path) -> tuple[str | None, int | None]:
    for path in sorted(directory.glob("op_host/*.c*")):
        for line_number, line in enumerate(path.read_bytes().splitlines(), 1):
            if b"InferShapeContext" in line:
                return str(path), line_number
    return str(directory / "op_host"), None
