"""Resolving a released name, and formatting a signature as released_names.txt does."""

import enum
import importlib
import inspect


def resolve_name(path):
    """Import as much of a dotted path as is a module, and take the rest as attributes."""
    parts = path.split(".")
    target = importlib.import_module(parts[0])
    for depth, part in enumerate(parts[1:], start=2):
        if inspect.ismodule(target) and hasattr(target, "__path__") and part not in dir(target):
            target = importlib.import_module(".".join(parts[:depth]))
        else:
            target = getattr(target, part)
    return target


def format_default(value):
    """A default as text. One that has no literal, such as a sentinel, is `...`."""
    if isinstance(value, enum.Enum):
        return value.name
    is_literal = value is None or isinstance(value, (bool, int, float, str)) or value == ()
    return repr(value) if is_literal else "..."


class UnquotedText(str):
    __repr__ = str.__str__


def format_signature(function):
    """Names, order and defaults, without annotations: `(x, tile=None)`."""
    parameters = [
        parameter.replace(
            annotation=parameter.empty,
            default=parameter.empty
            if parameter.default is parameter.empty
            else UnquotedText(format_default(parameter.default)),
        )
        for parameter in inspect.signature(function).parameters.values()
    ]
    return str(inspect.Signature(parameters))
