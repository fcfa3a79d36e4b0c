"""The messages between the grader and a worker, which take turns on a pair of pipes.

The worker trusts the grader, so a request is a pickle. The grader does not trust the worker, so a
reply is JSON and the raw bytes of numeric arrays. Any other object stays in the worker, and the
grader gets a `Proxy` for it.
"""

import enum
import io
import json
import pickle
import struct
import sys
from collections.abc import Callable, Hashable, Iterator
from typing import IO, Any
from weakref import WeakValueDictionary

import numpy as np

from npu_lab.machine.dtypes import BY_NUMPY

MAX_MESSAGE_BYTES = 2**28
_LENGTH = struct.Struct("<Q")
_DTYPES = {np.dtype(each).name: np.dtype(each) for each in [*"?bhiqBHIQefdFD", *BY_NUMPY]}
_COLLECTIONS = {kind.__name__: kind for kind in (list, tuple, set, frozenset)}
# What a proxy forwards: a name, and what the worker does with the object and the arguments.
OPERATIONS: dict[str, Callable[..., object]] = {
    "getattr": getattr,
    "call": lambda function, args, kwargs: function(*args, **kwargs),
    "getitem": lambda container, key: container[key],
    "list": list,
    "bool": bool,
    "str": str,
}


class ProtocolError(Exception):
    """A reply is malformed, or larger than MAX_MESSAGE_BYTES."""


class RemoteError(Exception):
    """An operation on a proxy raised an exception in the worker."""


def write_message(pipe: IO[bytes], message: bytes) -> None:
    pipe.write(_LENGTH.pack(len(message)))
    pipe.write(message)
    pipe.flush()


def read_message(pipe: IO[bytes]) -> bytes:
    """Raises EOFError if the other process has ended."""
    if len(header := pipe.read(_LENGTH.size)) < _LENGTH.size:
        raise EOFError
    [size_bytes] = _LENGTH.unpack(header)
    if size_bytes > MAX_MESSAGE_BYTES:
        raise ProtocolError(f"a message of {size_bytes} bytes; the limit is {MAX_MESSAGE_BYTES}")
    if len(message := pipe.read(size_bytes)) < size_bytes:
        raise EOFError
    return message


class WorkerCodec:
    """Decodes requests, encodes replies, and keeps each object that has a proxy."""

    def __init__(self) -> None:
        self._objects: dict[int, object] = {}
        self._handles: dict[Hashable, int] = {}

    def decode_request(self, message: bytes) -> tuple[Any, ...]:
        released_handles, request = _RequestUnpickler(message, self._objects).load()
        if released_handles:
            self._handles = {k: v for k, v in self._handles.items() if v not in released_handles}
            for handle in released_handles:
                del self._objects[handle]
        return tuple(request)

    def encode_reply(self, reply: tuple[object, ...]) -> bytes:
        data = io.BytesIO()
        document = json.dumps(self._encode_value(reply, data))
        return b"".join([document.encode(), b"\n", data.getvalue()])

    def _encode_value(self, value: object, data: io.BytesIO) -> object:
        """Return `value` as JSON, in which a list starts with a tag. Arrays are put in `data`."""
        if isinstance(value, enum.Enum):
            return ["enum", type(value).__module__, type(value).__name__, value.name]
        if isinstance(value, np.ndarray | np.generic) and value.dtype.name in _DTYPES:
            array, offset = np.asarray(value, _DTYPES[value.dtype.name]), data.tell()
            data.write(array.tobytes())
            tag = "array" if isinstance(value, np.ndarray) else "scalar"
            return [tag, array.dtype.name, array.shape, offset]
        if value is None or isinstance(value, int | float | str):
            return value
        if (
            isinstance(value, list | tuple | set | frozenset)
            and type(value).__name__ in _COLLECTIONS
        ):
            return [type(value).__name__, *(self._encode_value(item, data) for item in value)]
        if isinstance(value, dict):
            return ["dict", *(self._encode_value(item, data) for item in value.items())]
        handle = self._handles.setdefault(_get_identity(value), id(value))
        self._objects.setdefault(handle, value)
        return ["proxy", handle]


def _get_identity(value: object) -> Hashable:
    """Equal objects get one proxy, so that proxies compare as their objects do."""
    try:
        hash(value)
    except TypeError:
        return id(value)
    return type(value), value


class GraderCodec:
    """Encodes requests and decodes replies. `exchange` sends a message and returns the answer."""

    def __init__(self, exchange: Callable[[bytes], bytes]) -> None:
        self._exchange = exchange
        self._proxies: WeakValueDictionary[int, Proxy] = WeakValueDictionary()
        self._known_handles: set[int] = set()

    def send_request(self, *request: object) -> tuple[Any, ...]:
        """Return the worker's reply to `request`. Raises ProtocolError if it is malformed."""
        # Attributes are read by the thousand, so only the rarer requests pay for this comparison.
        released = set() if request[0] == "getattr" else self._known_handles - set(self._proxies)
        self._known_handles -= released
        message = io.BytesIO()
        _RequestPickler(message, pickle.HIGHEST_PROTOCOL).dump((released, request))
        document, _newline, data = self._exchange(message.getvalue()).partition(b"\n")
        try:
            return tuple(self._decode_value(json.loads(document), data))
        except (ValueError, TypeError, LookupError, OverflowError, RecursionError) as error:
            raise ProtocolError(f"a malformed reply: {error}") from error

    def _decode_value(self, value: object, data: bytes) -> Any:
        match value:
            case None | int() | float() | str():
                return value
            case ["array" | "scalar" as tag, str(name), list(shape), int(offset)]:
                array = np.ndarray(shape, _DTYPES[name], data, offset)  # a read-only view
                return array if tag == "array" else array[()]
            case ["enum", str(module), str(kind), str(name)] if module.startswith("npu_lab."):
                if isinstance(members := vars(sys.modules[module])[kind], enum.EnumType):
                    return members[name]
            case ["proxy", int(handle)]:
                self._known_handles.add(handle)
                return self._proxies.setdefault(handle, Proxy(self, handle))
            case [str(tag), *items]:
                collection = dict if tag == "dict" else _COLLECTIONS[tag]
                return collection(self._decode_value(item, data) for item in items)
        raise ValueError("a value of an unknown type")


class Proxy:
    """An object in the worker.

    Everything but a call is asked once and cached, so a value cannot change after it was checked.
    """

    def __init__(self, codec: GraderCodec, handle: int) -> None:
        self._codec, self._handle = codec, handle
        self._cache: dict[tuple[str, ...], Any] = {}

    def _apply_operation(self, operation: str, *args: object) -> Any:
        match self._codec.send_request(operation, self, *args):
            case ("value", value):
                return value
            case ("error", str(text)):
                raise RemoteError(text)
        raise ProtocolError(f"an unexpected reply to {operation}")

    def _get_cached(self, operation: str, *args: str) -> Any:
        if (key := (operation, *args)) not in self._cache:
            self._cache[key] = self._apply_operation(operation, *args)
        return self._cache[key]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return self._get_cached("getattr", name)

    def __call__(self, *args: object, **kwargs: object) -> Any:
        return self._apply_operation("call", args, kwargs)

    def __getitem__(self, key: object) -> Any:
        return self._apply_operation("getitem", key)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._get_cached("list"))

    def __len__(self) -> int:
        return len(self._get_cached("list"))

    def __bool__(self) -> bool:
        return self._get_cached("bool") is True

    def __str__(self) -> str:
        return str(self._get_cached("str"))


class _RequestPickler(pickle.Pickler):
    """Pickles each proxy as its handle."""

    def persistent_id(self, value: object) -> int | None:
        return value._handle if isinstance(value, Proxy) else None


class _RequestUnpickler(pickle.Unpickler):
    """Replaces each handle in `message` by its entry in `objects`."""

    def __init__(self, message: bytes, objects: dict[int, object]) -> None:
        super().__init__(io.BytesIO(message))
        self._objects = objects

    def persistent_load(self, handle: int) -> object:
        return self._objects[handle]
