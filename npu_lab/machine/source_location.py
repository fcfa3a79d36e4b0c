"""Source locations in the learner's code, and the variable names used at them.

A board knows only addresses. To quote a line and name its variables, the machine queries the
`Language` of the front end that ran the line. It never parses Python or C++ itself.
"""

import linecache
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from npu_lab.text.i18n import _

Argument = tuple[int, str]  # an operand's position and keyword in a call
RECEIVER: Argument = (-1, "tensor")  # the tensor that a method was called on


def shorten_path(path: Path) -> str:
    """Return a file's name for a message, or its path from op_host/ or op_kernel/ on."""
    for parent in path.parents:
        if parent.name in ("op_host", "op_kernel"):
            return path.relative_to(parent.parent).as_posix()
    return path.name


class ArgumentName(NamedTuple):
    """An argument as the learner wrote it. `x_gm[start:]` is `x_gm`, sliced."""

    text: str
    is_sliced: bool = False


class CallNames(NamedTuple):
    """The names in one call, such as `tile = in_queue.deque(dtype)`."""

    arguments: dict[int | str, ArgumentName]  # by position or by keyword
    receiver: str = ""  # `in_queue`
    target: str = ""  # `tile`


class Language:
    """A front end's interface to its source code. This base class has no source information."""

    prefix = ""  # of the API's function names, such as "asc."

    def spell_term(self, term: str) -> str:
        """Return this language's spelling of `term`: a call, parameter, dtype or code snippet."""
        return term

    def get_call_names(self, site: "SourceLocation") -> CallNames:
        return CallNames({})

    def get_function_lines(self, location: "SourceLocation") -> range:
        """Return the line numbers of the function that contains `location`."""
        return range(location.line, location.line + 1)


@dataclass(frozen=True, slots=True)
class SourceLocation:
    """One call in a kernel. Its source is read, from `linecache`, only when a message needs it."""

    file: str
    line: int
    call: str  # as the language spells it
    function: str = ""
    column: int = field(default=0, repr=False)  # distinguishes two calls on one line
    language: Language = field(default=Language(), compare=False, repr=False)

    @property
    def text(self) -> str:
        """The source line, without its indentation."""
        return linecache.getline(self.file, self.line).strip()

    @property
    def heading(self) -> str:
        """The file and function. A cell's file name is omitted, because it varies between runs."""
        path = Path(self.file)
        in_cell = path.parent.name.startswith("ipykernel_") or self.file.startswith("<ipython")
        return f"{_('notebook cell') if in_cell else shorten_path(path)}, {self.function}"

    def get_argument(self, position: int, *keywords: str) -> ArgumentName:
        """Return the argument at `position` or `keywords` as written, or else the first keyword."""
        names = self.language.get_call_names(self)
        if position < 0:
            return ArgumentName(names.receiver or keywords[0])
        matches = (names.arguments[key] for key in (*keywords, position) if key in names.arguments)
        return next(matches, ArgumentName(keywords[0]))

    def get_argument_name(self, position: int, *keywords: str) -> str:
        return self.get_argument(position, *keywords).text

    def get_receiver_name(self, default: str) -> str:
        """Return the receiver's name (`in_queue` in `in_queue.enque(tile)`), or `default`."""
        return self.language.get_call_names(self).receiver or default

    def get_target_name(self, default: str) -> str:
        """Return the name of the variable that the call's result is assigned to, or `default`."""
        return self.language.get_call_names(self).target or default
