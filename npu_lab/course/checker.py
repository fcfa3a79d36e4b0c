"""`lab.check`: evaluate an answer and record the verdict.

It raises only for invalid arguments, including an invalid exercise. An answer's errors are reported
in the verdict.
"""

from npu_lab.course import progress
from npu_lab.course.answer import AnswerSource, load_answer
from npu_lab.course.definitions import verify_exercise
from npu_lab.course.evaluation import evaluate_answer
from npu_lab.course.exercise import Exercise
from npu_lab.course.registry import get_exercise
from npu_lab.course.verdict import Verdict


def check(name: str | Exercise, host: AnswerSource, seed: int = 0) -> Verdict:
    """Evaluate a host function as an answer to an exercise, and record it in the progress file.

    `name` is the exercise's name, or a `lab.Exercise`. `host` may also be the directory of an
    operator project, pyasc or C++. The answer's errors are reported in the verdict. Another `seed`
    draws other inputs.
    """
    exercise = get_exercise(name)
    verify_exercise(exercise)
    verdict = evaluate_answer(exercise, load_answer(exercise, host), seed)
    if verdict.attempted:
        verdict.reasons += progress.record_attempt(verdict.name, verdict.passed)
    return verdict
