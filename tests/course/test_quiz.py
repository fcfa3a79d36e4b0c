"""Loading, answering and displaying a quiz, and its entry in the progress file."""

import json
import subprocess
import sys
from pathlib import Path

import ipywidgets
import pytest

import npu_lab as lab
from npu_lab.course import quiz_widget
from npu_lab.course.progress import record_attempt

QUIZ = """version = 1

[[question]]
type = "single"
text = "哪条流水负责搬入？"
choice = [
    { text = "MTE3", reason = "Reason: MTE3 stores." },
    { text = "MTE2", correct = true, reason = "Reason: MTE2 loads." },
]

[[question]]
type = "multiple"
text = "Which dtypes take 2 bytes?"
choice = [
    { text = "float16", correct = true, reason = "Reason: 16 bits." },
    { text = "float32", reason = "Reason: 32 bits." },
    { text = "bfloat16", correct = true, reason = "Reason: also 16 bits." },
]

[[question]]
type = "true-false"
text = "V reads GM."
answer = false
reason = "Reason: V reads UB."
"""
INCORRECT = "✗ Incorrect. You can try again."


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch, progress_file):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def display_quiz(monkeypatch):
    """A function that displays a quiz, and returns its static output and its widgets."""
    outputs = []
    monkeypatch.setattr(quiz_widget, "display", lambda bundle, raw: outputs.append(bundle))
    monkeypatch.setattr(quiz_widget, "show_widget", lambda root, *_, **__: outputs.append(root))

    def display(quiz):
        quiz._ipython_display_()
        return outputs[-2], list(walk_widgets(outputs[-1]))

    return display


def walk_widgets(widget):
    yield widget
    for child in getattr(widget, "children", []):
        yield from walk_widgets(child)


def get_html(widgets):
    return "".join(widget.value for widget in widgets if isinstance(widget, ipywidgets.HTML))


def load_quiz(text=QUIZ, encoding="utf-8"):
    Path("camp.toml").write_bytes(text.encode(encoding))
    return lab.quiz("camp.toml")


def pass_quiz(quiz):
    for number, question in enumerate(quiz.questions, start=1):
        letters = [letter for letter, choice in question.choices.items() if choice.is_correct]
        assert quiz.submit_answer(number, "".join(letters)).is_correct


@pytest.mark.parametrize(
    ("number", "answer", "expected_lines"),
    [
        (1, "A", [INCORRECT, "A is incorrect. Reason: MTE3 stores."]),
        (1, "b", ["✓ Correct.", "B: Reason: MTE2 loads."]),
        (2, "A", [INCORRECT, "C is correct, but was not selected. Reason: also 16 bits."]),
        (2, "ABC", [INCORRECT, "B is incorrect. Reason: 32 bits."]),
        (2, "CA", ["✓ Correct.", "A: Reason: 16 bits.", "C: Reason: also 16 bits."]),
        (3, True, [INCORRECT, "Reason: V reads UB."]),
        (3, False, ["✓ Correct.", "Reason: V reads UB."]),
    ],
)
def test_feedback_explains_each_mistake(number, answer, expected_lines):
    feedback = load_quiz().submit_answer(number, answer)
    assert feedback.lines == expected_lines
    assert feedback.is_correct == (expected_lines[0] != INCORRECT)


@pytest.mark.parametrize(
    ("number", "answer"), [(0, "A"), (4, "A"), (1, "AB"), (1, "C"), (1, True), (2, ""), (3, 0)]
)
def test_invalid_answer_raises_and_records_nothing(number, answer, progress_file):
    with pytest.raises(ValueError, match="`(number|answer)` is"):
        load_quiz().submit_answer(number, answer)
    assert not progress_file.exists()


@pytest.mark.parametrize("source", [5, "5", "99", None, ""])
def test_unknown_lesson_raises_with_valid_range(source):
    with pytest.raises(ValueError, match='lesson number from "00" to'):
        lab.quiz(source)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gbk"])
def test_windows_file_equals_utf8_file(encoding):
    assert load_quiz(QUIZ.replace("\n", "\r\n"), encoding) == load_quiz()


@pytest.mark.parametrize(
    ("old", "new", "expected_message"),
    [
        ("version = 1", "", "`version` is missing"),
        ("version = 1", "version = 2", "`version` is 2, but this npu-lab reads only"),
        ('"single"', "“single”", "invalid TOML: Invalid value (at line 4, column 8). Text needs"),
        ('"single"', "[" * 5000, "invalid TOML"),
        ('"single"', '"radio"', "question 1: `type` is 'radio', but must be one of: single, "),
        ('"multiple"', '"single"', "question 2: 2 choices have `correct = true`"),
        ('"MTE2", correct = true', '"MTE2"', "question 1: 0 choices have `correct = true`"),
        ('"MTE2", correct', '"MTE2", corect', "question 1: choice B: unknown key 'corect'"),
        (', reason = "Reason: 32 bits."', "", "question 2: choice B: `reason` is missing"),
        ('"float32"', "32", "question 2: choice B: `text` is 32, but must be non-empty text"),
        ("answer = false", 'answer = "false"', "question 3: `answer` is 'false', but must be true"),
        ('"V reads GM."', '" "', "question 3: `text` is ' '"),
        ('{ text = "MTE3"', '"MTE3", #', "question 1: each `question.choice` must be a table"),
        ('{ text = "MTE3"', "#", "question 1: the number of `[[question.choice]]` tables is 1"),
        ("[[question]]", "[[questions]]", "unknown key 'questions'"),
        ("\n\n", "\n" + "[[question]]\n" * 16, "the number of `[[question]]` tables is 51, but"),
        ("version", "\n" * 2**18 + "version", "the file is larger than the limit of 256 KiB"),
        ("version", "\0\0version", "not text in UTF-8, UTF-16 or GBK"),
    ],
    ids=lambda text: text[:24].strip("\0"),
)
def test_invalid_file_error_names_file_question_and_cause(old, new, expected_message):
    with pytest.raises(lab.ExerciseError) as raised:
        load_quiz(QUIZ.replace(old, new))
    assert str(raised.value).startswith(f"camp.toml: {expected_message}")


def test_missing_file_error_names_working_directory():
    with pytest.raises(lab.ExerciseError, match="^absent.toml: the file cannot be read") as raised:
        lab.quiz(Path("absent.toml"))
    assert str(Path.cwd()) in str(raised.value)


def test_display_shows_no_answer_and_records_nothing(display_quiz, progress_file):
    static_output, widgets = display_quiz(load_quiz())
    assert not progress_file.exists()
    assert "Reason" not in f"{static_output}{[widget.get_state() for widget in widgets]}"
    assert all("bfloat16" in content for content in static_output.values())
    pass_quiz(load_quiz())
    inverted = load_quiz(QUIZ.replace("answer = false", "answer = true"))
    assert display_quiz(inverted)[0] == static_output


def test_widget_allows_retry_and_clears_outdated_feedback(display_quiz):
    _, widgets = display_quiz(load_quiz())
    toggles = [widget for widget in widgets if isinstance(widget, ipywidgets.ToggleButton)]
    submit_buttons = [widget for widget in widgets if isinstance(widget, ipywidgets.Button)]
    assert all(button.disabled for button in submit_buttons)
    toggles[0].value = True
    submit_buttons[0].click()
    assert "MTE3 stores" in get_html(widgets) and "MTE2 loads" not in get_html(widgets)
    toggles[1].value = True
    assert not toggles[0].value and "Reason" not in get_html(widgets)
    toggles[2].value = toggles[4].value = True
    submit_buttons[0].click()
    submit_buttons[1].click()
    assert get_html(widgets).count("✓ Correct.") == 2
    assert "✗ camp.toml 2/3" in repr(lab.progress())


def test_instructor_text_is_escaped(display_quiz):
    text = QUIZ.replace("MTE3", "<img src=x>").replace("V reads", "`<img src=y>`")
    static_output, widgets = display_quiz(load_quiz(text))
    next(widget for widget in widgets if isinstance(widget, ipywidgets.ToggleButton)).value = True
    next(widget for widget in widgets if isinstance(widget, ipywidgets.Button)).click()
    assert "&lt;img src=x&gt; stores" in get_html(widgets)
    for content in (static_output["text/html"], get_html(widgets)):
        assert "<img" not in content and "<code>&lt;img src=y&gt;</code>" in content


def test_pass_persists_after_wrong_answer_and_is_shared_by_both_editions():
    assert "Lesson 05  ○ quiz" in repr(lab.progress())
    lab.set_language("zh")
    try:
        assert "单选题" in repr(lab.quiz("05"))
        pass_quiz(lab.quiz("05"))
    finally:
        lab.set_language("en")
    assert not lab.quiz("05").submit_answer(4, True).is_correct
    assert "Lesson 05  ✓ quiz 4/4" in repr(lab.progress())
    assert "exercises, 1 of 20 quizzes" in repr(lab.progress())


def test_editing_a_quiz_resets_only_the_edited_question():
    pass_quiz(load_quiz())
    edited = load_quiz(QUIZ.replace("V reads GM.", "S reads L1.").replace("Reason", "Because"))
    edited.submit_answer(1, "A")
    assert "✗ camp.toml 2/3" in repr(lab.progress())


def test_version_1_progress_is_migrated_on_first_write(progress_file):
    exercises = {"sinh": {"passed": False}, "bell-curve": {"passed": True}}
    version_1 = json.dumps({"version": 1, "exercises": exercises})
    progress_file.write_text(version_1)
    assert "○ quiz  ✓ bell-curve" in repr(lab.progress())
    assert progress_file.read_text() == version_1
    pass_quiz(load_quiz())
    stored = json.loads(progress_file.read_bytes())
    assert (stored["version"], stored["exercises"]) == (2, exercises)
    record_attempt("sinh", True)
    assert "✓ camp.toml 3/3" in repr(lab.progress())


def test_feedback_reports_unwritable_progress_file(monkeypatch):
    quiz = load_quiz()
    monkeypatch.setenv("NPU_LAB_PROGRESS", "camp.toml/progress.json")
    feedback = quiz.submit_answer(3, False)
    assert feedback.is_correct and "Progress is not being saved" in feedback.lines[-1]


def test_two_processes_answering_one_quiz_lose_no_answer():
    question = '[[question]]\ntype = "true-false"\ntext = "{}"\nanswer = true\nreason = "r"\n'
    load_quiz("version = 1\n" + "".join(map(question.format, range(50))))
    code = (
        "import sys, npu_lab; quiz = npu_lab.quiz('camp.toml'); print(flush=True); input()\n"
        "for number in range(int(sys.argv[1]), 51, 2): quiz.submit_answer(number, True)"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    writers = [subprocess.Popen([sys.executable, "-c", code, first], **pipes) for first in "12"]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:  # Both are ready, so they write at the same time.
        writer.stdin.write(b"\n")
        writer.stdin.flush()
    for writer in writers:
        writer.communicate()
    assert "✓ camp.toml 50/50" in repr(lab.progress())
