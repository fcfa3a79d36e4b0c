"""Calling an emulated kernel from PyTorch, as a custom operator on CPU tensors."""

import inspect
import math
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, cast

import ml_dtypes
import numpy as np

from npu_lab.project.backend_protocol import Host
from npu_lab.project.folder import Project
from npu_lab.text.i18n import _

if TYPE_CHECKING:
    from torch import Tensor


def register_torch(
    source: Host | str | PathLike[str],
    name: str | None = None,
    fake: Host | None = None,
    outputs: int = 1,
) -> Host:
    """Make a host function, or a project directory, `torch.ops.npu_lab.<name>`, and return it.

    A parameter is a tensor unless its default or annotation says otherwise. There is no gradient.

    name: by default that of the host function. Registering a name again replaces the operator.
    fake: for tracing. It takes the operator's arguments and returns empty tensors shaped like the
        outputs. By default a project infers them. A function's must then be like its first input,
        which tracing checks by running the function on arrays of ones.
    outputs: how many arrays a host function returns.
    """
    try:
        import torch
    except ImportError as error:
        raise ImportError("register_torch needs PyTorch: pip install torch") from error

    is_fake_assumed = fake is None and callable(source)
    if callable(source):
        host, types, fake = source, {}, fake or _create_default_fake(outputs)
    else:
        project = Project(Path(source))
        host, outputs = project.function, len(project.definition.outputs)
        types = {attr.name: attr.type for attr in project.definition.attrs}
        fake = fake or _create_project_fake(project)
    name = name or getattr(host, "__name__", "")
    if not (name.isidentifier() and name.isascii()):
        raise ValueError(f"{name!r} cannot name a PyTorch operator; pass name=")

    def call_fake(*args: object, **kwargs: object) -> object:
        bound = _bind_arguments(host, args, kwargs)
        return fake(*bound.args, **bound.kwargs)

    def call_host(*args: object, **kwargs: object) -> object:
        bound = _bind_arguments(host, args, kwargs)
        originals = dict(bound.arguments)
        bound.arguments.update({key: _to_numpy(value) for key, value in originals.items()})
        result = host(*bound.args, **bound.kwargs)
        _check_unchanged(originals, bound.arguments, _to_list(result))
        tensors = [_to_torch(np.asarray(array)) for array in _to_list(result)]
        _check_outputs(
            name, _describe_tensors(tensors), _describe_tensors(call_fake(*args, **kwargs))
        )
        return tensors[0] if outputs == 1 else tuple(tensors)

    schema = _format_schema(host, types, outputs)
    define = torch.library.custom_op
    operator = define(
        f"npu_lab::{name}", call_host, mutates_args=(), device_types="cpu", schema=schema
    )
    operator.register_fake(
        _add_shape_check(call_fake, host, name) if is_fake_assumed else call_fake
    )
    return getattr(torch.ops.npu_lab, name)


def _check_outputs(name: str, actual: str, expected: str) -> None:
    if actual != expected:
        raise ValueError(f"{name} returned {actual}, not {expected}; pass fake= and outputs=")


def _add_shape_check(fake: Host, host: Host, name: str) -> Host:
    """Wrap `fake` to compare its result with that of `host`, once for each set of input shapes.

    A traced program may use only an output's shape, and then the operator itself never runs.
    """
    checked: set[str] = set()

    def call_checked_fake(*args: object, **kwargs: object) -> object:
        result, bound = fake(*args, **kwargs), _bind_arguments(host, args, kwargs)
        if (key := repr([*map(_describe_argument, bound.arguments.values())])) not in checked:
            bound.arguments.update({k: _create_sample(v) for k, v in bound.arguments.items()})
            try:
                arrays = map(np.asarray, _to_list(host(*bound.args, **bound.kwargs)))
            except Exception as error:
                error.add_note(f"Tracing ran {name} on arrays of ones. Pass fake= to avoid that.")
                raise
            actual = ", ".join(f"torch.{array.dtype} {list(array.shape)}" for array in arrays)
            _check_outputs(name, actual, _describe_tensors(result))
            checked.add(key)
        return result

    return call_checked_fake


def _get_example_value(value: object) -> object:
    """Return the value that a symbolic number has in the traced call, without adding a guard."""
    import torch

    if not isinstance(value, torch.SymInt | torch.SymFloat | torch.SymBool):
        return value
    if value.node.hint is None:
        raise ValueError(f"the size {value} depends on the data; pass fake= to register_torch")
    return value.node.hint


def _describe_argument(value: object) -> object:
    import torch

    return (
        _describe_tensors(value) if isinstance(value, torch.Tensor) else _get_example_value(value)
    )


def _create_sample(value: object) -> object:
    """Return a concrete argument for the traced `value`. A tensor becomes an array of ones."""
    import torch

    if not isinstance(value, torch.Tensor):
        return _get_example_value(value)
    return np.ones(_get_example_shape(value), str(value.dtype).removeprefix("torch."))


def _get_example_shape(tensor: "Tensor") -> list[int]:
    return cast("list[int]", [*map(_get_example_value, tensor.shape)])


def _check_unchanged(
    originals: Mapping[str, object], copies: Mapping[str, object], outputs: list[object]
) -> None:
    """Raise ValueError if one of `copies` was modified and not returned, as that update is lost."""
    for name, copy in copies.items():
        if not isinstance(copy, np.ndarray) or any(
            np.may_share_memory(copy, np.asarray(y)) for y in outputs
        ):
            continue
        if copy.tobytes() != np.asarray(_to_numpy(originals[name])).tobytes():
            message = _(
                "the host function modified `{name}`, but it gets only a copy of that tensor. "
                "Return the modified array, or work on `{name}.copy()`."
            )
            raise ValueError(message.format(name=name))


def _format_schema(host: Host, types: dict[str, str], outputs: int) -> str:
    """Return the PyTorch schema of `host`, such as `(Tensor x, int axis=-1) -> Tensor`."""
    parts: list[str] = []
    for name, parameter in inspect.signature(host).parameters.items():
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            raise TypeError(f"a PyTorch operator needs fixed parameters, not {parameter}")
        if parameter.kind is parameter.KEYWORD_ONLY and "*" not in parts:
            parts.append("*")
        declared = types.get(name) or _infer_schema_type(parameter)
        kind = declared.replace("list_", "") + "[]" * declared.count("list_")
        default = parameter.default if _is_schema_literal(parameter.default) else None
        default_suffix = "" if default is parameter.empty else f"={default!r}"
        parts.append(f"{kind}{'?' * (default is None)} {name}{default_suffix}")
    returned = "Tensor" if outputs == 1 else f"({', '.join(['Tensor'] * outputs)})"
    return f"({', '.join(parts)}) -> {returned}"


def _is_schema_literal(default: object) -> bool:
    """Return whether a schema can express `default`: not infinity, NaN or a nested list."""
    if isinstance(default, list):
        return all(
            not isinstance(item, list | str) and _is_schema_literal(item) for item in default
        )
    return not isinstance(default, float) or math.isfinite(default)


def _bind_arguments(
    host: Host, args: tuple[object, ...], kwargs: dict[str, object]
) -> inspect.BoundArguments:
    """Bind the arguments of `host`, restoring each default that the schema replaced with None."""
    signature = inspect.signature(host)
    bound = signature.bind(*args, **kwargs)
    for name, parameter in signature.parameters.items():
        if not _is_schema_literal(parameter.default) and bound.arguments.get(name) is None:
            bound.arguments[name] = parameter.default
    return bound


def _infer_schema_type(parameter: inspect.Parameter) -> str:
    annotation, default = parameter.annotation, parameter.default
    hint = getattr(annotation, "__name__", str(annotation).split(" | ")[0])
    for type_name in (hint, type(default).__name__):
        if type_name in ("int", "float", "bool", "str"):
            return type_name
    if default is parameter.empty or "ndarray" in str(annotation):
        return "Tensor"
    if default is None:
        return "int"  # tile=None, cores=None
    raise TypeError(f"PyTorch cannot take {parameter}; use an int, a float, a bool or a str")


def _create_default_fake(outputs: int) -> Host:
    def create_empty_outputs(first: "Tensor", *args: object, **kwargs: object) -> object:
        tensors = tuple(first.new_empty(first.shape) for _index in range(outputs))
        return tensors[0] if outputs == 1 else tensors

    return create_empty_outputs


def _create_project_fake(project: Project) -> Host:
    import torch

    def create_empty_outputs(*args: "Tensor", **kwargs: object) -> object:
        inputs = args[: len(project.definition.inputs)]
        dtypes = project.get_output_dtypes([str(x.dtype).removeprefix("torch.") for x in inputs])
        shapes = project.operator.infer_shapes(*args, **kwargs)
        tensors = [args[0].new_empty(s, dtype=getattr(torch, d)) for s, d in zip(shapes, dtypes)]
        return tensors[0] if len(tensors) == 1 else tuple(tensors)

    return create_empty_outputs


def _to_list(result: object) -> list[object]:
    return list(result) if isinstance(result, tuple | list) else [result]


def _describe_tensors(result: object) -> str:
    tensors = cast("list[Tensor]", _to_list(result))
    return ", ".join(f"{tensor.dtype} {_get_example_shape(tensor)}" for tensor in tensors)


def _to_numpy(value: object) -> object:
    """Copy a tensor to an array, since the operator declares that it mutates no input."""
    import torch

    if not isinstance(value, torch.Tensor):
        return value
    if value.dtype == torch.bfloat16:
        return value.float().numpy(force=True).astype(ml_dtypes.bfloat16, order="C")
    return value.numpy(force=True).copy()


def _to_torch(array: np.ndarray) -> "Tensor":
    import torch

    if array.dtype == ml_dtypes.bfloat16:
        return torch.from_numpy(array.astype(np.float32, order="C")).bfloat16()
    return torch.from_numpy(np.array(array, order="C"))
