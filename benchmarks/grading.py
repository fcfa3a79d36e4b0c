"""Time `npu-lab grade` on generated submissions, and check every grade that it gives.

    python benchmarks/grading.py [--learners 8] [--lessons 1] [--jobs 2]

A submission is real lessons, taken in turn, in which each exercise is solved, answered wrongly or
left alone. Four of the learners also hand in a notebook that is cut short, or that hangs, crashes
or eats memory ahead of a right answer. Each learner's is a zip, inside the class's zip.
"""

import argparse
import csv
import inspect
import itertools
import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
import tomllib
from pathlib import Path

import nbformat
from nbformat.v4 import new_code_cell, new_notebook

from npu_lab.course.registry import get_course_exercises

ROOT = Path(__file__).parents[1]
FAULTS = {  # the note to expect, and the cell that earns it
    "timed out": "import time; time.sleep(1e6)",
    "crashed": "import os; os._exit(1)",
    # Twice the limit and no more, so that a grader that misses it does not take the machine down.
    "memory": "import time; hog = [b'x' * 2**26 for _ in range(32)]; time.sleep(1e6)",
    "corrupt": None,
}


def create_answer(exercise, solved, rng):
    """A cell with the solution, or with one of the tests' wrong answers."""
    source = inspect.getsource(exercise.solution_module)
    if not solved:
        path = ROOT / "tests" / "course" / "wrong_answers" / f"{exercise.name}.toml"
        wrong = rng.choice(tomllib.loads(path.read_text(encoding="utf-8"))["wrong"])
        for old, new in wrong["edits"]:
            source = source.replace(old, new)
    check = f"lab.check({exercise.name!r}, {exercise.solution.__name__})"
    return new_code_cell(f"{source}\nimport npu_lab as lab\n{check}")


def write_lesson(directory, number, rng):
    """Write one worked lesson, and return the marks that it should get."""
    lesson = next((ROOT / "notebooks").glob(f"{number}_*.ipynb"), None)
    notebook = nbformat.read(lesson, 4) if lesson else new_notebook()
    marks = {}
    for exercise in get_course_exercises().values():
        if exercise.lesson == number and rng.random() < 0.9:
            marks[exercise.name] = "1" if rng.random() < 0.7 else "0"
            notebook.cells.append(create_answer(exercise, marks[exercise.name] == "1", rng))
    nbformat.write(notebook, directory / (lesson.name if lesson else f"{number}.ipynb"))
    return marks


def generate_class(submissions, learners, lessons):
    rng, expected = random.Random(0), {}
    numbers = itertools.cycle(
        sorted({exercise.lesson for exercise in get_course_exercises().values()})
    )
    for index, fault in itertools.zip_longest(range(learners), list(FAULTS)[:learners]):
        directory = submissions / f"learner {index:03}"
        directory.mkdir(parents=True)
        marks = {}
        for number in sorted(set(itertools.islice(numbers, lessons))):
            marks |= write_lesson(directory, number, rng)
        if fault:
            after = create_answer(get_course_exercises()["bell-curve"], True, rng)
            cells = [new_code_cell(FAULTS[fault] or ""), after]
            marks |= {"bell-curve": "1"} if FAULTS[fault] else {}
            text = nbformat.writes(new_notebook(cells=cells))
            (directory / "fault.ipynb").write_text(text if FAULTS[fault] else text[:50], "utf-8")
        expected[directory.name] = marks, fault
    return expected


def pack_class(submissions):
    for directory in list(submissions.iterdir()):
        shutil.make_archive(directory, "zip", directory)
        shutil.rmtree(directory)
    return shutil.make_archive(submissions, "zip", submissions.parent, submissions.name)


def is_as_expected(row, marks, fault):
    actual = {name: row[name] for name in get_course_exercises() if row[name]}
    return actual == marks and (fault in row["note"] if fault else "ipynb" not in row["note"])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--learners", type=int, default=8)
    parser.add_argument("--lessons", type=int, default=1, help="in each submission")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--timeout", default="60")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        submissions, sheet = Path(scratch, "submissions"), Path(scratch, "grades.csv")
        expected = generate_class(submissions, options.learners, options.lessons)
        notebooks = len(list(submissions.rglob("*.ipynb")))
        command = [sys.executable, "-m", "npu_lab", "grade", pack_class(submissions)]
        command += ["--out", sheet, "--timeout", options.timeout, "--jobs", str(options.jobs)]
        command += [] if sys.platform == "linux" else ["--no-sandbox"]
        started = time.monotonic()
        subprocess.run([*command, "--seed", "1", "--memory", "1024", "--depth", "2"], check=True)
        wall_s, cpu_s = time.monotonic() - started, sum(os.times()[2:4])
        with sheet.open(encoding="utf-8-sig", newline="") as file:
            rows = list(csv.DictReader(file))
    right = [row for row in rows if is_as_expected(row, *expected[row["learner"]])]
    for row in rows:
        if row not in right:
            print(f"Unexpected: {row}, for {expected[row['learner']]}")
    print(f"\n{len(right)} of {len(expected)} rows are as expected; {notebooks} notebooks")
    print(f"Wall time: {wall_s:.0f} s, {wall_s / notebooks:.1f} s a notebook, {options.jobs} jobs")
    if cpu_s:  # Windows does not count children
        print(f"CPU time: {cpu_s:.0f} s, {cpu_s / notebooks:.1f} s a notebook")
    return 0 if len(right) == len(expected) else 1


if __name__ == "__main__":
    sys.exit(main())
