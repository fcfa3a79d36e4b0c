"""A mutated solution fails, unless survivors.toml explains why it is also correct."""

import random

import pytest
from mutants import SURVIVORS, generate_mutants

from npu_lab.course.registry import get_course_exercises

pytestmark = pytest.mark.thorough


def list_unexplained_survivors(name):
    return [
        mutant for mutant in generate_mutants(name) if not (mutant.explanation or mutant.is_slow)
    ]


@pytest.mark.parametrize("name", get_course_exercises())
def test_sampled_mutants_fail(name, tmp_path):
    slips = list_unexplained_survivors(name)
    sample = random.Random(name).sample(slips, min(len(slips), 6))
    assert sample
    assert not [str(m) for seed, m in enumerate(sample) if m.passes_check(tmp_path, seed)]


@pytest.mark.parametrize("name", get_course_exercises())
def test_eps_and_initial_value_mutants_fail(name, tmp_path):
    words = ("1e-05 =>", "EPS", "eps =>", "inf", "finfo", "0.0 =>")
    chosen = [
        m for m in list_unexplained_survivors(name) if any(word in m.change for word in words)
    ]
    assert not [str(m) for seed, m in enumerate(chosen) if m.passes_check(tmp_path, seed)]


def test_every_explanation_is_still_needed():
    explained = {
        mutant.explanation for name in get_course_exercises() for mutant in generate_mutants(name)
    }
    assert explained == {None, *(entry["why"] for entry in SURVIVORS)}
