"""Code in a hint or a solution uses only names that the learner has at that point of the lesson."""

import ast
import builtins
import contextlib
import re

import pytest
from running_lesson import LESSONS, find_global_names, read_code_cells

import npu_lab.asc as asc
from npu_lab.course.registry import get_course_exercises

EXERCISES = [one for one in get_course_exercises().values() if not (one.ascend_c or one.project)]


def parse_code_spans(hints):
    """Return the syntax tree of each span in backticks that is a statement or a loop header."""
    trees = []
    for span in re.findall("`([^`]+)`", " ".join(hints)):
        with contextlib.suppress(SyntaxError):  # a fragment, such as `* -1.0`
            trees.append(ast.parse(f"{span}: pass" if span.startswith("for ") else span))
    return trees


def list_bound_names(tree):
    """Return the names that `tree` binds in any scope."""
    nodes = list(ast.walk(tree))
    names = {node.arg for node in nodes if isinstance(node, ast.arg)}
    names |= {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
    return names | {getattr(n, "asname", None) or getattr(n, "name", None) for n in nodes}


def list_cells_above(exercise):
    """Return the source of the lesson's code cells above the hint of `exercise`."""
    sources = []
    for cell in read_code_cells(LESSONS[int(exercise.lesson)]).values():
        if f'lab.hint("{exercise.name}")' in cell.source:
            return sources
        sources.append(cell.source)
    pytest.fail(f"lesson {exercise.lesson} does not show the hints of {exercise.name}")


@pytest.mark.parametrize("exercise", EXERCISES, ids=lambda exercise: exercise.name)
def test_hint_code_uses_only_defined_names(exercise):
    trees, defined = parse_code_spans(exercise.hints), set(vars(builtins))
    for source in list_cells_above(exercise):
        if not source.startswith("%%"):
            defined |= list_bound_names(ast.parse(source))
    for tree in trees:
        defined |= list_bound_names(tree)
        if (name := ast.unparse(tree)).isidentifier() and not hasattr(asc, name):
            defined.add(name)  # the prose introduces it
    for tree in trees:
        if not (code := ast.unparse(tree)).isidentifier():
            used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
            assert not used - defined, code
            assert all(hasattr(asc, name) for name in re.findall(r"\basc\.(\w+)", code)), code


@pytest.mark.parametrize("exercise", EXERCISES, ids=lambda exercise: exercise.name)
def test_solution_uses_only_globals_that_are_defined_above_it(exercise):
    [solution] = exercise.answer_cells
    defined, used = find_global_names(solution)
    for source in list_cells_above(exercise):
        defined |= find_global_names(source)[0]
    assert not used - defined - set(vars(builtins))
