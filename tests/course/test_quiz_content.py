"""The course's own questions: their coverage, their translation, and that guessing fails."""

import hashlib
import json
import re
import tomllib
from collections import Counter
from pathlib import Path

import pytest

from npu_lab.course.quiz_file import COURSE_QUIZ_DIRECTORY, list_course_quizzes, load_questions

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"
LESSONS = sorted(path.name[:2] for path in NOTEBOOKS.glob("[0-9][0-9]_*.ipynb"))
DIRECTORIES = {"en": COURSE_QUIZ_DIRECTORY, "zh": COURSE_QUIZ_DIRECTORY / "zh"}
# The theory topics of the beginner certificate and the vendor's course that the lessons teach: the
# lesson, and a phrase in the text or a correct choice of a question on that topic. No lesson
# teaches CANN's components, NHWC, high-level APIs, the cube unit, Matmul or fractal formats.
TOPICS = {
    "AI Core architecture": ("00", "pipes of a vector core"),
    "scalar and vector units, instruction queues": ("00", "scalar unit issues instructions"),
    "DMA": ("00", "MTE2 copies"),
    "local and global memory, omitted copies": ("00", "Why must a kernel copy"),
    "API conventions": ("00", "asc.exp(a, b, 64)"),
    "InitBuffer": ("00", "InitBuffer"),
    "host and device, heterogeneous computing": ("00", "host function runs on the CPU"),
    "programming model": ("02", "Every core runs the same code"),
    "shape, NCHW": ("02", "(N, C, H, W)"),
    "CopyIn, Compute and CopyOut; queues": ("03", "between CopyIn and CopyOut"),
    "double buffering": ("03", "about double buffering"),
    "axis": ("07", "along axis 0"),
    "vector-vector fusion": ("10", "are fused into one kernel"),
    "tiling optimisation": ("10", "tiles of 3 rows faster"),
    "CPU-side debugging": ("11", "debug a kernel on the CPU"),
    "incorrect results: dtypes": ("14", "float32 data to a kernel built for `half`"),
    "incorrect results: per-core offsets": ("14", "address of that part"),
    "msProf, bottlenecks": ("12", "`msprof`"),
    "simulation": ("12", "emulator's profile"),
    "tensor and descriptor": ("16", "dtype of the input"),
    "host APIs": ("16", "call the host APIs"),
    "operator name and type": ("16", "operator type"),
}


def load_lesson(lesson, language="en"):
    return load_questions(DIRECTORIES[language] / f"{lesson}.toml")


def list_choices(question_type, language="en"):
    """Return the choices of every question of `question_type` in the course."""
    questions = [question for lesson in LESSONS for question in load_lesson(lesson, language)]
    return [list(q.choices.values()) for q in questions if q.type == question_type]


def get_answer_key(question):
    return question.type, [choice.is_correct for choice in question.choices.values()]


def test_every_lesson_has_three_to_five_questions_of_all_types():
    assert list_course_quizzes() == LESSONS
    for questions in map(load_lesson, LESSONS):
        assert 3 <= len(questions) <= 5
        assert {question.type for question in questions} == {"single", "multiple", "true-false"}


def test_questions_cover_certificate_topics():
    for topic, (lesson, phrase) in TOPICS.items():
        questions = load_lesson(lesson)
        texts = [question.text for question in questions]
        texts += [c.text for q in questions for c in q.choices.values() if c.is_correct]
        assert any(phrase in text for text in texts), topic


@pytest.mark.parametrize("lesson", LESSONS)
def test_chinese_quiz_is_complete_and_current(lesson):
    """After updating a Chinese question, copy the expected checksum into the comment above it."""
    english, chinese = (path / f"{lesson}.toml" for path in DIRECTORIES.values())
    expected_checksums = [
        hashlib.sha256(json.dumps(table, sort_keys=True).encode()).hexdigest()[:6]
        for table in tomllib.loads(english.read_text("utf-8"))["question"]
    ]
    assert (
        re.findall(r"# English checksum: (\w+)", chinese.read_text("utf-8")) == expected_checksums
    )
    for original, translation in zip(load_lesson(lesson), load_lesson(lesson, "zh"), strict=True):
        assert get_answer_key(translation) == get_answer_key(original)
        texts = [translation.text, *(choice.reason for choice in translation.choices.values())]
        assert all(re.search("[\u4e00-\u9fff]", text) for text in texts)


@pytest.mark.parametrize("question_type", ["single", "multiple", "true-false"])
def test_correct_choices_are_evenly_distributed_over_positions(question_type):
    questions = list_choices(question_type)
    counts = Counter(dict.fromkeys(range(len(questions[0])), 0))
    for choices in questions:
        counts.update(index for index, choice in enumerate(choices) if choice.is_correct)
    assert max(counts.values()) <= 1.5 * min(counts.values())


@pytest.mark.parametrize("language", DIRECTORIES)
@pytest.mark.parametrize("question_type", ["single", "multiple"])
@pytest.mark.parametrize("select_length", [min, max])
def test_choosing_by_length_is_close_to_chance(select_length, question_type, language):
    advantages = []
    for choices in list_choices(question_type, language):
        length = select_length(len(choice.text) for choice in choices)
        guesses = [choice.is_correct for choice in choices if len(choice.text) == length]
        chance = sum(choice.is_correct for choice in choices) / len(choices)
        advantages.append(sum(guesses) / len(guesses) - chance)
    assert abs(sum(advantages) / len(advantages)) < 0.12
