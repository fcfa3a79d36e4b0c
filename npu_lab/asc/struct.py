"""Structs carry a kernel's tiling from the host. Each core gets a private copy."""

from typing import cast

from npu_lab.asc.arguments import to_scalar
from npu_lab.asc.context import current_core
from npu_lab.asc.per_core_scalar import PerCoreScalar, apply_per_core
from npu_lab.asc.scalar import Scalar, unwrap_scalar
from npu_lab.asc.unsupported import reject_unsupported_form
from npu_lab.machine.dtypes import DataType, convert_scalar, float16


class Field:
    """`name` and `enum` only change how the member is declared in Ascend C."""

    def __init__(
        self,
        dtype: DataType,
        default: object = None,
        name: str | None = None,
        enum: str | None = None,
    ) -> None:
        if type(dtype) is not DataType or dtype is float16:
            raise TypeError(f"a Field holds an asc integer type or float32, not {dtype!r}")
        self.dtype, self.default = dtype, default

    def convert_value(self, name: str, value: object) -> object:
        """Return `value` as the field stores it: a host number, or a kernel's runtime scalar."""
        if isinstance(value, PerCoreScalar):
            return apply_per_core(
                lambda scalar: cast(Scalar, self.convert_value(name, scalar)), value
            )
        number = convert_scalar(cast(float, unwrap_scalar(value)), self.dtype)
        if current_core.get():
            return to_scalar(number, self.dtype)
        if self.dtype.is_int() and number != value:
            raise ValueError(f"field {name} is {self.dtype}, which cannot hold {value!r}")
        return number


class StructField:
    def __init__(
        self, struct_cls: type["Struct"], default: object = None, name: str | None = None
    ) -> None:
        self.struct_cls, self.default = struct_cls, default

    def convert_value(self, name: str, value: object) -> object:
        if not isinstance(value, self.struct_cls):
            raise TypeError(f"field {name} must be a {self.struct_cls.__name__}, not {value!r}")
        return value.create_local()


class Struct:
    """Subclass it, with a `Field` or `StructField` for each member."""

    _fields: dict[str, Field | StructField] = {}

    def __init_subclass__(cls, pack: int = 8) -> None:
        declared = {k: v for k, v in vars(cls).items() if isinstance(v, Field | StructField)}
        cls._fields = cls._fields | declared

    def __init__(self, **fields: object) -> None:
        if "handle" in fields and "handle" not in self._fields:
            reject_unsupported_form("Struct", "handle")
        for name, field in self._fields.items():
            if name not in fields:
                zero_value = field.struct_cls() if isinstance(field, StructField) else 0
                fields[name] = zero_value if field.default is None else field.default
        for name, value in fields.items():
            setattr(self, name, value)

    def __setattr__(self, name: str, value: object) -> None:
        if name not in self._fields:
            field_names = ", ".join(self._fields)
            raise AttributeError(
                f"{type(self).__name__} has no field {name!r}; it has {field_names}"
            )
        self.__dict__[name] = self._fields[name].convert_value(name, value)

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={getattr(self, name)!r}" for name in self._fields)
        return f"{type(self).__name__}({fields})"

    def create_local(self) -> "Struct":
        local = object.__new__(type(self))
        Struct.__init__(local, **vars(self))
        return local
