"""The widget of a quiz, and the static copy of its questions that a saved notebook shows.

The answers stay in the kernel. The page receives a reason only after an answer is submitted.
"""

from collections.abc import Callable
from functools import partial

import ipywidgets
from IPython.display import display

from npu_lab.course.panel import format_inline_code
from npu_lab.course.quiz_question import TYPE_LABELS, Feedback, Question
from npu_lab.text.i18n import _
from npu_lab.viz.static_output import CONTROLS, DISCONNECTED_NOTICE, show_widget

# Colours are translucent or inherited, to suit both themes. The ::after element extends a choice's
# button over its whole row, so that a click on the text selects the choice.
STYLE = """<style>
.npu-quiz {max-width: 56em}
.npu-quiz .widget-html-content {line-height: 1.5 !important; min-width: 0; overflow-wrap: anywhere}
.npu-quiz-text {white-space: pre-wrap}
.npu-quiz-choice:hover {background: #8882}
.npu-quiz-choice button {position: static; flex: none; width: 2.6em}
.npu-quiz-choice button::after {content: ""; position: absolute; inset: 0; z-index: 1}
.npu-quiz-feedback {padding: 0.4em 0.8em; background: #d55e0030}
.npu-quiz-feedback.npu-quiz-correct {background: #009e7330}
</style>"""


class QuestionWidget:
    """A question, a toggle button for each choice, a submit button and the feedback."""

    def __init__(self, number: int, question: Question, submit: Callable[[str], Feedback]) -> None:
        self._submit = submit
        self._is_exclusive = question.type != "multiple"
        self._buttons: dict[str, ipywidgets.ToggleButton] = {}
        rows = []
        for letter, label in question.choice_labels.items():
            button = self._buttons[letter] = ipywidgets.ToggleButton(description=letter)
            button.observe(lambda change: self._handle_toggle(change.owner), "value")
            children = [button.add_class(CONTROLS), ipywidgets.HTML(_format_text(label))]
            row = ipywidgets.HBox(children, layout={"align_items": "center"})
            rows.append(row.add_class("npu-quiz-choice"))
        self._submit_button = ipywidgets.Button(description=_("Check answer"), disabled=True)
        self._submit_button.on_click(lambda _button: self._show_feedback())
        self._feedback = ipywidgets.HTML()
        heading = ipywidgets.HTML(_format_heading(number, question))
        children = [heading, *rows, self._submit_button.add_class(CONTROLS), self._feedback]
        self.widget = ipywidgets.VBox(children, layout={"margin": "0 0 1.2em"})

    def _get_selected_letters(self) -> str:
        return "".join(letter for letter, button in self._buttons.items() if button.value)

    def _handle_toggle(self, toggled: ipywidgets.ToggleButton) -> None:
        toggled.button_style = "primary" if toggled.value else ""
        if toggled.value and self._is_exclusive:
            for button in self._buttons.values():
                button.value = button is toggled
        self._submit_button.disabled = not self._get_selected_letters()
        self._feedback.value = ""  # It described the previous selection.

    def _show_feedback(self) -> None:
        if not (letters := self._get_selected_letters()):
            return  # The click was sent before the button was disabled.
        feedback = self._submit(letters)
        verdict, *details = map(_format_text, feedback.lines)
        classes = "npu-quiz-feedback" + (" npu-quiz-correct" if feedback.is_correct else "")
        content = "<br>".join([f"<b>{verdict}</b>", *details])
        self._feedback.value = f'<div class="{classes}" role="status">{content}</div>'


def show_quiz(
    questions: list[Question], submit_answer: Callable[[int, str], Feedback], plain_text: str
) -> None:
    """Display `questions`. Each answer is passed to `submit_answer` with its question's number."""
    disconnected_text = _("The Jupyter kernel has stopped. Run the cells above, and then this one.")
    notice = ipywidgets.HTML(f"<b>{disconnected_text}</b>", layout={"display": "none"})
    children = [ipywidgets.HTML(STYLE, layout={"display": "none"})]
    children.append(notice.add_class(DISCONNECTED_NOTICE))
    paragraphs = []
    for number, question in enumerate(questions, start=1):
        children.append(QuestionWidget(number, question, partial(submit_answer, number)).widget)
        labels = question.choice_labels.items()
        lines = [f"{letter}. {_format_text(label)}" for letter, label in labels]
        paragraphs.append(f"<p>{'<br>'.join([_format_heading(number, question), *lines])}</p>")
    # The class keeps MathJax from typesetting the text between two dollar signs.
    static_html = f'<div class="mathjax_ignore">{"".join(paragraphs)}</div>'
    display({"text/plain": plain_text, "text/html": static_html}, raw=True)
    fallback_text = _("Run this cell in JupyterLab to answer these questions.")
    show_widget(ipywidgets.VBox(children).add_class("npu-quiz"), fallback_text, has_picture=True)


def _format_heading(number: int, question: Question) -> str:
    return f"<b>{number}. {_(TYPE_LABELS[question.type])}</b><br>{_format_text(question.text)}"


def _format_text(text: str) -> str:
    return f'<span class="npu-quiz-text">{format_inline_code(text)}</span>'
