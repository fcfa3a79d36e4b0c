"""The process that runs a submission's cells, in IPython, at the grader's request.

It has no reference, solution or seed. `lab.check` offers the answer to the grader, which calls it
on its own inputs and compares the outputs.
"""

import ast
import contextlib
import os
import sys
import traceback
from collections.abc import Callable, Mapping, Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from IPython.core.formatters import DisplayFormatter
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

import npu_lab
from npu_lab.cases import Inputs
from npu_lab.course.answer import AnswerSource, load_answer
from npu_lab.course.exercise import Exercise
from npu_lab.course.registry import get_course_exercises, get_exercise_name
from npu_lab.course.verdict import Verdict
from npu_lab.grading import protocol
from npu_lab.grading.paths import ignore_letter_case
from npu_lab.machine.tolerance import Tolerance
from npu_lab.runtime.introspection import is_library_code
from npu_lab.text.i18n import _, get_language, set_language

MAX_FRAMES = 6  # of a traceback in the feedback


class Connection:
    """The pipes to the grader. The submission's own standard streams become the null device."""

    def __init__(self) -> None:
        self.input, self.output = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
        null_device = os.open(os.devnull, os.O_RDWR)
        for descriptor in (0, 1, 2):
            os.dup2(null_device, descriptor)
        self.codec = protocol.WorkerCodec()

    def receive_request(self) -> tuple[Any, ...]:
        try:
            return self.codec.decode_request(protocol.read_message(self.input))
        except EOFError:
            os._exit(1)

    def send_event(self, *event: object) -> tuple[Any, ...]:
        """Send `event`, serve the operations on proxies, and return the next other request."""
        while True:
            protocol.write_message(self.output, self.codec.encode_reply(event))
            request = self.receive_request()
            if request[0] not in protocol.OPERATIONS:
                return request
            try:
                event = "value", protocol.OPERATIONS[request[0]](*request[1:])
            except Exception as error:  # The proxy raises it in the grader.
                event = "error", f"{type(error).__name__}: {error}"


class SilentFormatter(DisplayFormatter):
    """Nobody sees an output, so none is rendered."""

    def format(self, *args: object, **options: object) -> tuple[dict[str, str], dict[str, str]]:
        return {}, {}


class Shell(InteractiveShell):
    """Runs each top-level statement that the grader permits, also after an error."""

    connection: Connection
    first_error = ""
    system = InteractiveShell.system_raw  # `!command` needs no pseudo-terminal

    async def run_ast_nodes(  # type: ignore[override]
        self, statements: list[ast.stmt], name: str, **options: Any
    ) -> bool:
        for statement in statements:
            if self.connection.send_event("statement") == ("run",):
                await super().run_ast_nodes([statement], name, **options)
        return bool(self.first_error)

    def showtraceback(self, *args: object, **options: object) -> None:
        if not isinstance(error := sys.exception(), SystemExit | None):
            self.first_error = self.first_error or _format_error(error)

    showsyntaxerror = showindentationerror = show_usage_error = showtraceback

    def ask_exit(self) -> None:
        """Ignore `exit()`, which would lose the answers in later cells."""

    def enable_gui(self, gui: str | None = None) -> None:
        """Accept `%matplotlib`. Nothing is displayed."""


def _format_error(error: BaseException) -> str:
    """Return `error`, after the lines of the learner's own code that led to it."""
    lines = []
    for frame in traceback.extract_tb(error.__traceback__):
        if frame.line and not is_library_code(frame.filename):
            is_cell = frame.filename.startswith("<ipython")
            source = _("A cell, line") if is_cell else f"{frame.filename},"
            lines.append(f"  {source} {frame.lineno}\n    {frame.line}\n")
    return "".join([*lines[-MAX_FRAMES:], *traceback.format_exception_only(error)]).rstrip()


class HandoutImporter(MetaPathFinder, Loader):
    """Makes `from camp import SILU` work if the learner's camp.py is missing, old or broken.

    `handouts` maps each module of the instructor's to its variables that hold exercises, by name.
    """

    def __init__(self, handouts: Mapping[str, Mapping[str, object]]) -> None:
        self.handouts = handouts

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self.handouts:
            return None
        submitted = PathFinder.find_spec(name)
        if submitted and submitted.submodule_search_locations is not None and submitted.origin:
            return None  # a package that happens to have the name
        return ModuleSpec(name, self, origin=submitted.origin if submitted else None)

    def exec_module(self, module: ModuleType) -> None:
        for variable, names in self.handouts[module.__name__].items():
            setattr(module, variable, _create_placeholders(names))
        vars(module)["__getattr__"] = _get_private_name
        if module.__spec__ and (file := module.__spec__.origin):
            module.__file__ = file
            with contextlib.suppress(Exception, SystemExit):  # The placeholders are enough.
                exec(compile(Path(file).read_bytes(), file, "exec"), vars(module))


def _get_private_name(name: str) -> Callable[..., None]:
    """Let `from camp import helper, SILU` import SILU, though `helper` was not submitted."""
    if name.startswith("_"):
        raise AttributeError(name)

    def raise_error(*args: object, **kwargs: object) -> None:
        raise NameError(_("the file that defines `{name}` was not submitted").format(name=name))

    return raise_error


def _create_placeholders(names: object) -> Any:
    """Return `names` with each name replaced by an exercise that has nothing but that name."""
    if isinstance(names, dict):
        return {key: _create_placeholders(value) for key, value in names.items()}
    if isinstance(names, list):
        return list(map(_create_placeholders, names))
    cases = [Inputs([(1,)], dtypes=[np.float32])]
    return Exercise(str(names), str(names), cases, np.positive, Tolerance(relative=1e-3))


def _create_check(connection: Connection, language: str) -> Callable[..., Verdict]:
    def check(name: str | Exercise, host: AnswerSource, seed: int = 0) -> Verdict:
        name, notebook_language = get_exercise_name(name), get_language()
        set_language(language)
        try:
            exercise = get_course_exercises().get(name) or _create_placeholders(name)
            # A grade does not depend on a project's own reference.py.
            answer = load_answer(exercise, host, with_tests=False)
            _request, *marks = connection.send_event("check", name, answer)
        finally:
            set_language(notebook_language)
        return Verdict(name, *marks)

    return check


def main() -> None:
    connection = Connection()
    _request, language, handouts, workspace = connection.receive_request()
    set_language(language)
    get_course_exercises()  # They are imported before a file of the submission can shadow a module.
    vars(npu_lab).update(check=_create_check(connection, language), solution=lambda name: None)
    shell = Shell.instance(config=Config({"HistoryManager": {"enabled": False}}))
    shell.connection = connection
    shell.display_formatter = SilentFormatter(parent=shell)
    npu_lab.load_ipython_extension(shell)
    sys.meta_path.insert(0, HandoutImporter(handouts))
    ignore_letter_case(Path(workspace))
    # As in Jupyter, the notebook's directory comes after Python's library and before the rest.
    indices = (index for index, path in enumerate(sys.path) if path.endswith("-packages"))
    sys.path.insert(next(indices, len(sys.path)), "")
    while True:
        _request, code = connection.send_event("done", shell.first_error)
        shell.first_error = ""
        shell.run_cell(code, store_history=True)


if __name__ == "__main__":
    main()
