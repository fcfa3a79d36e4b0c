"""Prints the names and signatures of a kernel language as JSON. Usage: describe_api.py MODULE"""

import enum
import importlib
import inspect
import json
import sys
import typing

MODULES = ("", ".runtime.config", ".lib.runtime", ".language.core.struct", ".language.core.dtype")


def describe_overloads(function):
    """Return the parameters of each overload of `function`, as [name, has_default]."""
    function = inspect.unwrap(function)
    return [
        [
            [
                name if parameter.kind is not parameter.VAR_POSITIONAL else "*",
                parameter.default is not parameter.empty,
            ]
            for name, parameter in inspect.signature(form).parameters.items()
            if name not in ("self", "cls") and parameter.kind is not parameter.VAR_KEYWORD
        ]
        for form in [function, *typing.get_overloads(function)]
    ]


def describe_module(root):
    api = {}
    for suffix in MODULES:
        module = importlib.import_module(root + suffix)
        for name in getattr(module, "__all__", dir(module)) if root != "asc" else dir(module):
            value, key = getattr(module, name), f"asc{suffix}.{name}"
            is_import = suffix and not getattr(value, "__module__", root).startswith(root)
            if name.startswith("_") or inspect.ismodule(value) or is_import:
                continue
            api[key] = describe_overloads(value) if inspect.isfunction(value) else None
            if isinstance(value, enum.EnumMeta):
                api |= {f"{key}.{member}": None for member in value.__members__}
            elif inspect.isclass(value):
                methods = inspect.getmembers(value, inspect.isfunction)
                public = [(m, f) for m, f in methods if m == "__init__" or not m.startswith("_")]
                api |= {
                    f"{key}.{method}()": describe_overloads(function) for method, function in public
                }
                if "__new__" in vars(value) and "__init__" not in vars(value):
                    api[f"{key}.__init__()"] = describe_overloads(value.__new__)
    return api


if __name__ == "__main__":
    print(json.dumps(describe_module(sys.argv[1])))
