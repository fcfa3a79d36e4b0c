"""One question of a quiz, and the feedback on an answer to it."""

import hashlib
import json
from dataclasses import dataclass

from npu_lab.course.errors import format_value
from npu_lab.text.i18n import N_, _

TYPE_LABELS = {
    "single": N_("Single choice"),
    "multiple": N_("Multiple choice: select all that apply"),
    "true-false": N_("True or false"),
}


@dataclass(frozen=True)
class Choice:
    text: str
    is_correct: bool
    reason: str


@dataclass(frozen=True)
class Question:
    type: str  # a key of TYPE_LABELS
    text: str
    choices: dict[str, Choice]  # by letter, from "A"

    @property
    def checksum(self) -> str:
        """Identifies the question in the progress file. Its number and reasons may change."""
        choices = sorted((choice.text, choice.is_correct) for choice in self.choices.values())
        return hashlib.sha256(json.dumps([self.text, choices]).encode()).hexdigest()[:8]

    @property
    def choice_labels(self) -> dict[str, str]:
        """The text to display for each letter."""
        if self.type == "true-false":
            return {"A": _("True"), "B": _("False")}
        return {letter: choice.text for letter, choice in self.choices.items()}


@dataclass(frozen=True, repr=False)
class Feedback:
    """The result of one answer. `lines` are the verdict, the reasons and any warnings."""

    is_correct: bool
    lines: list[str]

    def __repr__(self) -> str:
        return "\n".join(self.lines)


def check_answer(question: Question, answer: str | bool) -> Feedback:
    """Return the verdict and the reasons for `answer`, as described in `Quiz.submit_answer`."""
    selected = _parse_answer(question, answer)
    expected = {letter for letter, choice in question.choices.items() if choice.is_correct}
    is_correct = selected == expected
    verdict = _("✓ Correct.") if is_correct else _("✗ Incorrect. You can try again.")
    return Feedback(is_correct, [verdict, *_list_reasons(question, selected, is_correct)])


def _parse_answer(question: Question, answer: str | bool) -> set[str]:
    """Return the letters in `answer`. Raise a ValueError if `question` does not allow them."""
    if isinstance(answer, bool) and question.type == "true-false":
        return {"A" if answer else "B"}
    selected = set(answer.upper()) if isinstance(answer, str) else set()
    maximum_count = len(question.choices) if question.type == "multiple" else 1
    if not (1 <= len(selected) <= maximum_count and selected <= question.choices.keys()):
        message = _("`answer` is {answer}, but must be at most {count} of the letters {letters}.")
        letters = "".join(question.choices)
        raise ValueError(
            message.format(answer=format_value(answer), count=maximum_count, letters=letters)
        )
    return selected


def _list_reasons(question: Question, selected: set[str], is_correct: bool) -> list[str]:
    """Return the reasons for the correct choices if `is_correct`, and otherwise for each mistake.

    The correct choice of a single-choice question is not revealed, so that a retry has a purpose.
    """
    if question.type == "true-false":
        return [question.choices["A"].reason]
    reasons = []
    for letter, choice in question.choices.items():
        if letter in selected and is_correct:
            template = _("{letter}: {reason}")
        elif letter in selected and not choice.is_correct:
            template = _("{letter} is incorrect. {reason}")
        elif letter not in selected and choice.is_correct and question.type == "multiple":
            template = _("{letter} is correct, but was not selected. {reason}")
        else:
            continue
        reasons.append(template.format(letter=letter, reason=choice.reason))
    return reasons
