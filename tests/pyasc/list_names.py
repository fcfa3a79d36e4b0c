"""Prints every public name of the real pyasc, as `npu_lab/asc/pyasc_names.json` holds them.

Run it with pyasc's own interpreter. A form of a call lists its parameters; `?` marks a default.
"""

import enum
import importlib
import inspect
import json
import pkgutil
import re
import sys
import typing

import asc

# The modules whose classes and functions are described. Others only have their names listed.
PUBLIC = ("asc", "asc.language.adv", "asc.runtime.config", "asc.lib.runtime")
PUBLIC += ("asc.language.core.struct", "asc.language.core.array", "asc.runtime.jit")


def is_pyasc_object(value):
    return str(getattr(value, "__module__", "")).partition(".")[0] == "asc"


def list_module_names(module):
    """Yield the names that a package exports, or that a plain module defines."""
    is_package, source = hasattr(module, "__path__"), inspect.getsource(module)
    for name, value in vars(module).items():
        is_defined = re.search(rf"^(class |def )?{name}\b", source, re.MULTILINE)
        is_listed = name in getattr(module, "__all__", ())
        if name.startswith("_") or type(value) is type(module):
            continue
        if is_defined or is_listed or (is_package and is_pyasc_object(value)):
            yield name


def list_members(cls):
    if issubclass(cls, enum.Enum):
        return list(cls.__members__)
    names = set()
    for base in filter(is_pyasc_object, cls.__mro__):
        names |= {*vars(base), *re.findall(r"self\.(\w+)(?:: [^=\n]+)? = ", get_source(base))}
    return sorted(name for name in names if not name.startswith("_"))


def get_source(cls):
    try:
        return inspect.getsource(cls)
    except (OSError, TypeError):
        return ""


def list_overloads(function):
    """Return the signatures of `function`. Some overloads are wrong, so use them only for *args."""
    function = inspect.unwrap(function)
    forms = [function]
    if function.__code__.co_flags & inspect.CO_VARARGS:
        forms = typing.get_overloads(function)
    return [
        " ".join(
            parameter.name + "?" * (parameter.default is not parameter.empty)
            for parameter in inspect.signature(form).parameters.values()
            if parameter.name != "self"
            and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        )
        for form in forms
    ]


def list_names():
    inner = [found.name for found in pkgutil.walk_packages(asc.__path__, "asc.")]
    paths = [path for path in ["asc", *inner] if "._" not in path]
    modules = {
        path: " ".join(sorted(list_module_names(importlib.import_module(path)))) for path in paths
    }
    public = {
        value for path in PUBLIC for value in vars(sys.modules[path]).values() if is_code(value)
    }
    classes = {cls.__name__: cls for cls in public if inspect.isclass(cls)}
    functions = [
        (function.__name__, function) for function in public if inspect.isfunction(function)
    ]
    for class_name, cls in classes.items():
        for name, method in inspect.getmembers(cls, inspect.isfunction):
            if is_pyasc_object(method) and (name == "__init__" or not name.startswith("_")):
                functions.append((f"{class_name}.{name}", method))
    calls = {}
    for name, function in functions:
        calls[name] = sorted({*calls.get(name, ()), *list_overloads(function)})
    return {
        "modules": modules,
        "classes": {name: " ".join(list_members(cls)) for name, cls in classes.items()},
        "calls": {name: " | ".join(forms) for name, forms in calls.items() if any(forms)},
    }


def is_code(value):
    return (inspect.isclass(value) or inspect.isfunction(value)) and is_pyasc_object(value)


if __name__ == "__main__":
    print(json.dumps(list_names(), indent=1, sort_keys=True))
