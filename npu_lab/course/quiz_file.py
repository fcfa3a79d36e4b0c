"""The quiz file format: versioned TOML, the same for the course's quizzes and an instructor's.

docs/exercises.md has an example. An invalid file raises an ExerciseError that names the file, the
question and the cause.
"""

import string
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from npu_lab.course.errors import ExerciseError, format_value
from npu_lab.course.quiz_question import TYPE_LABELS, Choice, Question
from npu_lab.text.encoding import decode_text
from npu_lab.text.i18n import N_, _

VERSION = 1
COURSE_QUIZ_DIRECTORY = Path(__file__).parent / "content" / "quizzes"
MAXIMUM_FILE_BYTES = 256 * 1024
MAXIMUM_QUESTION_COUNT = 50
MAXIMUM_CHOICE_COUNT = 8
_VALUE_DESCRIPTIONS: dict[type, str] = {
    str: N_("non-empty text in quotes"),
    bool: N_("true or false, without quotes"),
}
Table = Mapping[str, object]
Value = TypeVar("Value", str, bool)


def list_course_quizzes() -> list[str]:
    """Return the numbers of the lessons that have a quiz, such as "05"."""
    return sorted(path.stem for path in COURSE_QUIZ_DIRECTORY.glob("*.toml"))


def load_questions(path: Path) -> list[Question]:
    """Return the questions in the file `path`. Raise an ExerciseError if it is invalid."""
    with _locate_errors(str(path)):
        document = _read_document(path)
        version = document.get("version")
        if version != VERSION:
            message = _("`version` is {value}, but this npu-lab reads only `version = {version}`.")
            raise ValueError(message.format(value=_describe_value(version), version=VERSION))
        _check_keys(document, ["version", "question"])
        questions: list[Question] = []
        for table in _get_tables(document, "question", 1, MAXIMUM_QUESTION_COUNT):
            with _locate_errors(_("question {number}").format(number=len(questions) + 1)):
                questions.append(_parse_question(table))
        return questions


@contextmanager
def _locate_errors(location: str) -> Iterator[None]:
    """Re-raise a ValueError as an ExerciseError whose message starts with `location`."""
    try:
        yield
    except ValueError as error:
        raise ExerciseError(f"{location}: {error}") from None


def _read_document(path: Path) -> Table:
    try:
        with path.open("rb") as file:
            content = file.read(MAXIMUM_FILE_BYTES + 1)
    except OSError as error:
        message = _("the file cannot be read ({reason}). The working directory is {directory}.")
        raise ValueError(message.format(reason=error.strerror, directory=Path.cwd())) from None
    if len(content) > MAXIMUM_FILE_BYTES:
        message = _("the file is larger than the limit of {limit} KiB.")
        raise ValueError(message.format(limit=MAXIMUM_FILE_BYTES // 1024))
    try:
        return tomllib.loads(decode_text(content))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        message = _(
            "invalid TOML: {reason}. Text needs ASCII quotes: \"...\", or '...' if it contains a "
            "backslash or a double quote."
        )
        raise ValueError(message.format(reason=error)) from None


def _parse_question(table: Table) -> Question:
    question_type, text = _get_value(table, "type", str), _get_value(table, "text", str)
    if question_type not in TYPE_LABELS:
        message = _("`type` is {value}, but must be one of: {types}.")
        types = ", ".join(TYPE_LABELS)
        raise ValueError(message.format(value=format_value(question_type), types=types))
    if question_type == "true-false":
        _check_keys(table, ["type", "text", "answer", "reason"])
        answer, reason = _get_value(table, "answer", bool), _get_value(table, "reason", str)
        choices = {"A": Choice("true", answer, reason), "B": Choice("false", not answer, reason)}
        return Question(question_type, text, choices)

    _check_keys(table, ["type", "text", "choice"])
    choice_tables = _get_tables(table, "question.choice", 2, MAXIMUM_CHOICE_COUNT)
    choices = {}
    for letter, choice_table in zip(string.ascii_uppercase, choice_tables):
        with _locate_errors(_("choice {letter}").format(letter=letter)):
            choices[letter] = _parse_choice(choice_table)
    correct_count = sum(choice.is_correct for choice in choices.values())
    if correct_count == 0 or (correct_count > 1 and question_type == "single"):
        message = _(
            '{count} choices have `correct = true`. The type "single" needs exactly 1, and '
            '"multiple" needs at least 1.'
        )
        raise ValueError(message.format(count=correct_count))
    return Question(question_type, text, choices)


def _parse_choice(table: Table) -> Choice:
    _check_keys(table, ["text", "correct", "reason"])
    is_correct = "correct" in table and _get_value(table, "correct", bool)
    return Choice(_get_value(table, "text", str), is_correct, _get_value(table, "reason", str))


def _check_keys(table: Table, valid_keys: list[str]) -> None:
    for key in table:
        if key not in valid_keys:
            message = _("unknown key {key}. The valid keys here are: {keys}.")
            raise ValueError(message.format(key=format_value(key), keys=", ".join(valid_keys)))


def _get_value(table: Table, key: str, value_type: type[Value]) -> Value:
    """Return `table[key]`. Raise a ValueError unless it is a non-blank `value_type`."""
    value = table.get(key)
    if isinstance(value, value_type) and str(value).strip():
        return value
    message = _("`{key}` is {value}, but must be {expected}.")
    expected = _(_VALUE_DESCRIPTIONS[value_type])
    raise ValueError(message.format(key=key, value=_describe_value(value), expected=expected))


def _get_tables(parent: Table, header: str, minimum: int, maximum: int) -> list[Table]:
    """Return the `[[header]]` tables of `parent`: from `minimum` to `maximum` of them."""
    tables = parent.get(header.rpartition(".")[2], [])
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        message = _("each `{header}` must be a table that starts with the line `[[{header}]]`.")
        raise ValueError(message.format(header=header))
    if not minimum <= len(tables) <= maximum:
        message = _("the number of `[[{header}]]` tables is {count}, but must be {low} to {high}.")
        raise ValueError(
            message.format(header=header, count=len(tables), low=minimum, high=maximum)
        )
    return tables


def _describe_value(value: object) -> str:
    return _("missing") if value is None else format_value(value)
