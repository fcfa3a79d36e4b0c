"""The arguments of one call of an operator, checked against its definition."""

import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import ml_dtypes  # noqa: F401 (registers the dtype name "bfloat16")
import numpy as np

from npu_lab.ascendc.marshalling import bind_arguments
from npu_lab.ascendc.operators.definition import Attribute, Definition, Port
from npu_lab.ascendc.operators.host import MAX_RANK, HostRequest, HostTensor
from npu_lab.runtime.program import to_array
from npu_lab.text.i18n import _

Arrays = Sequence[np.ndarray | None]
_ATTRIBUTE_TYPES = {
    "int": numbers.Integral,
    "float": numbers.Real,
    "bool": (bool, np.bool_),
    "string": str,
}


@dataclass(frozen=True)
class Arguments:
    definition: Definition
    inputs: Arrays
    attributes: Sequence[object]

    @classmethod
    def from_call(
        cls, definition: Definition, args: Sequence[object], kwargs: Mapping[str, object]
    ) -> "Arguments":
        names = definition.parameters
        try:
            by_name = bind_arguments(names, args, kwargs)
            inputs = [_convert_input(port, by_name.get(port.name)) for port in definition.inputs]
            values = [
                _resolve_attribute(attribute, by_name.get(attribute.name))
                for attribute in definition.attributes
            ]
        except TypeError as error:
            raise TypeError(f"{definition.name}({', '.join(names)}): {error}") from None
        return cls(definition, inputs, values)

    def find_combinations(self, outputs: Arrays = ()) -> list[int]:
        """Return the indices of the dtype combinations that match. Raise TypeError if none does."""
        definition = self.definition
        pairs = zip(definition.ports, [*self.inputs, *outputs])
        actual = [(port, array.dtype.name) for port, array in pairs if array is not None]
        rows = range(len(definition.combinations))
        if matching := [i for i in rows if all(port.dtypes[i] == dtype for port, dtype in actual)]:
            return matching
        text = _("{name} is not defined for {given}. Its OpDef has: {known}")
        supported = dict.fromkeys(
            f"({', '.join(port.dtypes[i] for port, _d in actual)})" for i in rows
        )
        listed = ", ".join(f"{port.name}: {dtype}" for port, dtype in actual)
        raise TypeError(text.format(name=definition.name, given=listed, known=", ".join(supported)))

    def check_outputs(self, outputs: Arrays) -> None:
        for port, output in zip(self.definition.outputs, outputs):
            if output is None and port.kind != "optional":
                raise TypeError(_("`{name}` is missing").format(name=port.name))
        self.find_combinations(outputs)

    def create_request(self, combination: int, outputs: Sequence[HostTensor | None]) -> HostRequest:
        inputs = {
            port.name: to_host_tensor(port, array, combination)
            for port, array in zip(self.definition.inputs, self.inputs)
        }
        types = (attribute.type for attribute in self.definition.attributes)
        return HostRequest(self.definition.name, inputs, outputs, list(zip(types, self.attributes)))


def to_host_tensor(port: Port, array: np.ndarray | None, combination: int) -> HostTensor | None:
    if array is None:
        return None
    values = None if port.passed_as == "tensor" else array.tobytes()
    return HostTensor(array.shape, array.dtype.name, port.formats[combination], values)


def _convert_input(port: Port, value: object) -> np.ndarray | None:
    if port.kind == "dynamic":
        raise TypeError(
            _("`{name}` is a list of tensors, which is not emulated").format(name=port.name)
        )
    if value is None:
        if port.kind == "required":
            raise TypeError(_("`{name}` is missing").format(name=port.name))
        return None
    array = np.asarray(value) if isinstance(value, np.generic) else to_array(value)
    if not isinstance(array, np.ndarray):
        if port.passed_as == "tensor":
            text = _("`{name}` is an address in GM, so pass a NumPy array, not {given}")
            raise TypeError(text.format(name=port.name, given=type(value).__name__))
        array = np.array(value, port.dtypes[0])
    if array.ndim > MAX_RANK:
        raise TypeError(
            _("`{name}` has {rank} axes, and the limit is {limit}").format(
                name=port.name, rank=array.ndim, limit=MAX_RANK
            )
        )
    return array


def _resolve_attribute(attribute: Attribute, value: object) -> object:
    if value is None and attribute.default is None:
        raise TypeError(_("`{name}` is missing").format(name=attribute.name))
    return _validate_attribute(
        attribute.default if value is None else value, attribute.type, attribute
    )


def _validate_attribute(value: object, type_: str, attribute: Attribute) -> object:
    if type_.startswith("list_") and isinstance(value, list | tuple | np.ndarray):
        return [_validate_attribute(item, type_.removeprefix("list_"), attribute) for item in value]
    is_valid = isinstance(value, _ATTRIBUTE_TYPES.get(type_, ()))  # type: ignore[arg-type]
    if not is_valid or (
        type_ == "int" and isinstance(value, int) and not -(2**63) <= value < 2**63
    ):
        text = _("the attribute `{name}` has the type {type}, and cannot hold {value!r}")
        raise TypeError(text.format(name=attribute.name, type=attribute.type, value=value))
    return value
