"""Hints and solutions. Both are shown collapsed, and neither is saved with the notebook."""

import contextlib
import html
import inspect
import textwrap

from npu_lab.checking.host_call import Host
from npu_lab.checking.learner_code import find_cpp_sources, find_learner_functions
from npu_lab.course.exercise import Exercise
from npu_lab.course.panel import Panel, format_inline_code
from npu_lab.course.registry import get_exercise
from npu_lab.runtime.introspection import get_referenced_values
from npu_lab.text.i18n import _
from npu_lab.text.layout import wrap_text


def hint(name: str | Exercise) -> Panel:
    """Show the hints of the exercise `name`, in increasing detail. Opening one offers the next."""
    exercise = get_exercise(name)
    specification = exercise.localize_text(exercise.specification)
    if not exercise.hints:
        return _create_plain_panel(
            specification, _("{name} has no hints.").format(name=exercise.name)
        )
    title = _("Hint {number} of {count}")
    hints = [
        (title.format(number=number, count=len(exercise.hints)), exercise.localize_text(text))
        for number, text in enumerate(exercise.hints, start=1)
    ]
    details = ""
    for heading, text in reversed(hints):
        details = _format_details(heading, _format_paragraph(text) + details)
    placeholder = _("For hints on {name}, run the cells above, and then this one.")
    return Panel(
        text="\n".join(f"{heading}: {text}" for heading, text in hints),
        html=_format_paragraph(specification) + details,
        placeholder=placeholder.format(name=exercise.name),
    )


def solution(name: str | Exercise) -> Panel:
    """Show the solution of `name`, explained. A course solution can be pasted into its lesson."""
    exercise = get_exercise(name)
    explanation = exercise.localize_text(exercise.explanation)
    if not explanation and exercise.solution is None:
        return _create_plain_panel(_("{name} comes with no solution.").format(name=exercise.name))
    is_cpp_project = exercise.is_in_course and bool(exercise.solution_project)
    if is_cpp_project:
        cells, separator = exercise.answer_cells, _("The next file:")
    elif exercise.is_in_course:
        cells, separator = (
            exercise.answer_cells,
            _("Paste that into one cell, and this into the next:"),
        )
    else:
        cells, separator = _list_source_code(exercise.solution), _("It goes with this:")
    if not cells:
        no_code = _("{name} comes with no code to show.").format(name=exercise.name)
        explanation = f"{no_code} {explanation}".strip()
    listings = [
        f'<pre style="line-height:1.35;overflow-x:auto">{html.escape(code)}</pre>' for code in cells
    ]
    heading = _("A solution to {name}").format(name=exercise.name)
    comment = "//" if is_cpp_project else "#"
    notes = [f"{comment} {line}" for line in wrap_text(explanation, 96)]
    placeholder = _("For a solution to {name}, run the cells above, and then this one.")
    return Panel(
        text="\n".join([*notes, f"\n{comment} {separator}\n".join(cells)]),
        html=_format_details(
            heading, _format_paragraph(explanation) + _format_paragraph(separator).join(listings)
        ),
        placeholder=placeholder.format(name=exercise.name),
    )


def _list_source_code(host: Host | None) -> list[str]:
    """Return the C++ sources of `host`, then its constants, kernels and own Python source."""
    if host is None:
        return []
    numbers, functions = dict[str, str](), list[str]()
    for function in find_learner_functions(inspect.unwrap(host)):
        for name, value in get_referenced_values(function).items():
            if isinstance(value, int | float):
                numbers[name] = f"{name} = {value}\n"
        with contextlib.suppress(OSError):  # typed at a prompt
            functions.insert(0, textwrap.dedent(inspect.getsource(function)))
    python = "\n\n".join(filter(None, ["".join(numbers.values()), *functions]))
    return [*(source.text for source in find_cpp_sources(host)), *filter(None, [python])]


def _create_plain_panel(*paragraphs: str) -> Panel:
    """Return a panel that reveals no answer, so a saved notebook keeps its last paragraph."""
    text, as_html = "\n".join(paragraphs), "".join(map(_format_paragraph, paragraphs))
    return Panel(text, as_html, placeholder=paragraphs[-1])


def _format_paragraph(text: str) -> str:
    style = "line-height:1.5;max-width:50em;margin:0.4em 0;white-space:pre-wrap"
    return f'<p style="{style}">{format_inline_code(text)}</p>'


def _format_details(heading: str, body: str) -> str:
    summary = f'<summary style="cursor:pointer"><b>{html.escape(heading)}</b></summary>'
    return f"<details>{summary}{body}</details>"
