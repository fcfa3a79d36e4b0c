"""Quizzes: single-choice, multiple-choice and true-or-false questions, with reasons."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from npu_lab.course.errors import format_value
from npu_lab.course.progress import record_quiz_answer
from npu_lab.course.quiz_file import COURSE_QUIZ_DIRECTORY, list_course_quizzes, load_questions
from npu_lab.course.quiz_question import TYPE_LABELS, Feedback, Question, check_answer
from npu_lab.text.i18n import _, get_language


@dataclass(frozen=True, repr=False)
class Quiz:
    """Questions that display as a widget. Only `submit_answer` records progress."""

    name: str
    questions: list[Question]
    checksums: list[str]  # of the untranslated questions, so that both editions share progress

    def submit_answer(self, number: int, answer: str | bool) -> Feedback:
        """Check and record `answer` to the question `number`, which counts from 1.

        `answer` is the selected letters, such as "B" or "AC". A true-or-false question also
        accepts True or False.
        """
        if number not in range(1, len(self.questions) + 1):
            message = _("`number` is {number}, but the questions are numbered 1 to {count}.")
            raise ValueError(message.format(number=format_value(number), count=len(self.questions)))
        feedback = check_answer(self.questions[number - 1], answer)
        warnings = record_quiz_answer(self.name, self.checksums, number - 1, feedback.is_correct)
        return Feedback(feedback.is_correct, feedback.lines + warnings)

    def __repr__(self) -> str:
        lines = []
        for number, question in enumerate(self.questions, start=1):
            lines.append(f"{number}. [{_(TYPE_LABELS[question.type])}] {question.text}")
            lines += [f"   {letter}. {label}" for letter, label in question.choice_labels.items()]
        return "\n".join(lines)

    def _ipython_display_(self) -> None:
        # Imported late, so that a terminal or the grader loads no widgets.
        from npu_lab.course.quiz_widget import show_quiz

        show_quiz(self.questions, self.submit_answer, plain_text=repr(self))


def quiz(source: str | PathLike[str]) -> Quiz:
    """Return the quiz of the lesson `source`, such as "05", or the one in the TOML file `source`.

    Raises an ExerciseError if the file is missing or invalid.
    """
    lessons = list_course_quizzes()
    if source in lessons:
        name = str(source)
        questions = originals = load_questions(COURSE_QUIZ_DIRECTORY / f"{name}.toml")
        if get_language() != "en":
            questions = load_questions(COURSE_QUIZ_DIRECTORY / get_language() / f"{name}.toml")
    elif isinstance(source, str | PathLike) and Path(source).suffix:
        name = Path(source).as_posix()
        questions = originals = load_questions(Path(source))
    else:
        message = _(
            '`source` is {source}, but must be a lesson number from "{first}" to "{last}", or the '
            'path of a file such as "my_quiz.toml".'
        )
        raise ValueError(
            message.format(source=format_value(source), first=lessons[0], last=lessons[-1])
        )
    return Quiz(name, questions, [question.checksum for question in originals])
