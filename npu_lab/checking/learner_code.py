"""The functions and C++ sources that make up a learner's answer."""

import functools
from collections.abc import Iterator
from types import FunctionType

from npu_lab.asc.kernel import Kernel
from npu_lab.ascendc.loader import get_sources
from npu_lab.ascendc.toolchain.sources import Source
from npu_lab.runtime.introspection import get_referenced_values, is_library_code


def find_learner_functions(root: object) -> Iterator[FunctionType]:
    """Yield `root` and the learner's kernels and helpers that it references, transitively."""
    pending, seen = [root], set()
    while pending:
        value = pending.pop()
        if isinstance(value, functools.partial):
            pending += [value.func, *value.args, *value.keywords.values()]
        elif isinstance(value, Kernel):
            pending.append(value.fn)
        elif isinstance(value, FunctionType) and value not in seen:
            seen.add(value)
            if not is_library_code(value.__code__.co_filename):
                yield value
                pending += get_referenced_values(value).values()


def find_cpp_sources(root: object) -> list[Source]:
    """Return the C++ files and cells of the kernels that `root` references, transitively."""
    referenced = [
        root,
        *(
            value
            for f in find_learner_functions(root)
            for value in get_referenced_values(f).values()
        ),
    ]
    return list(dict.fromkeys(source for value in referenced for source in get_sources(value)))
