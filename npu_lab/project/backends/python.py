"""A project in pyasc: `op.json` is its definition, and `host.py` launches `kernel.py`."""

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np

from npu_lab.project.backend_protocol import Export, SampleCall, check_shape, get_output_dtypes
from npu_lab.project.backends.python_generator import generate_files
from npu_lab.project.definition import (
    FORMAT_VERSION,
    Definition,
    ProjectError,
    Shape,
    create_field_error,
    parse_definition,
    read_json,
)
from npu_lab.project.modules import import_modules, list_test_modules
from npu_lab.project.template_mapping import Layout


class PythonOperator:
    """The `Backend` for pyasc."""

    language = "python"

    @staticmethod
    def generate_project(
        definition: Definition, layout: Layout, blank: bool
    ) -> tuple[dict[str, str], list[str]]:
        return generate_files(definition, layout)

    @classmethod
    def load_project(cls, directory: Path, op: str | None, with_tests: bool) -> Self:
        return cls(directory, with_tests)

    def __init__(self, directory: Path, with_tests: bool) -> None:
        self._directory, path = directory, directory / "op.json"
        try:
            document = read_json(path)
            stored = document if isinstance(document, dict) else {}
            if (version := stored.get("format_version")) != FORMAT_VERSION:
                remedy = "upgrade npu-lab" if version else "give this file to `npu-lab new --from`"
                raise create_field_error(
                    "format_version", version, f"expected {FORMAT_VERSION}; {remedy}"
                )
            self.definition = parse_definition(document)
            # Import the test modules too, so that an error in them is reported on loading.
            test_modules = list_test_modules(directory) if with_tests else []
            self._host, *_rest = import_modules(directory, "host", *test_modules)
            self.name = str(stored.get("function"))
            if not callable(getattr(self._host, self.name, None)):
                raise create_field_error(
                    "function", stored.get("function"), "host.py has no such function"
                )
        except ProjectError as error:
            location = error.file or str(path), error.line
            raise type(error)(f"{directory}: {error}", *location) from error.__cause__
        implemented = getattr(self._host, "OUTPUT_DTYPES", {}).items()
        dtypes = frozenset(
            dtype for inputs, outputs in implemented for dtype in (*inputs, *outputs)
        )
        self.definition = replace(self.definition, native_dtypes=dtypes)
        self.combinations = self.definition.combinations
        self.function = self._add_input_checks(getattr(self._host, self.name))
        code = getattr(inspect.unwrap(self.function), "__code__", None)
        self.host_location = (code.co_filename, code.co_firstlineno) if code else (None, None)
        self.notes: list[str] = []

    def infer_shapes(self, *args: object, **kwargs: object) -> Sequence[Shape]:
        return list(self._host.infer_shapes(*args, **kwargs))

    def export_project(
        self, list_calls: Callable[[], list[SampleCall]], log: Callable[[str], None]
    ) -> Export:
        from npu_lab.project.export.board_export import export_pyasc_project  # Only `build` pays.

        return export_pyasc_project(self._directory, self, list_calls(), log)

    def _add_input_checks(self, host: Callable[..., object]) -> Callable[..., object]:
        signature, inputs = inspect.signature(host), self.definition.inputs

        @functools.wraps(host)
        def call_host(*args: object, **kwargs: object) -> object:
            arrays = list(signature.bind(*args, **kwargs).arguments.values())[: len(inputs)]
            for tensor, array in zip(inputs, arrays):
                if not isinstance(array, np.ndarray):
                    raise TypeError(f"{tensor.name} must be an array, not {type(array).__name__}")
                check_shape(tensor, array.shape)
            get_output_dtypes(self.definition, self.combinations, [a.dtype.name for a in arrays])
            return host(*args, **kwargs)

        return call_host
