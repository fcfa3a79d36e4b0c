"""A quiz cell affects neither a learner's grade nor the grader's progress file."""

from class_export import CHECK, RIGHT, create_notebook, grade_files


def test_quiz_cells_do_not_change_the_grade(tmp_path, progress_file):
    quiz_cells = ['import npu_lab as lab\nlab.quiz("00")', 'lab.quiz("00").submit_answer(1, "A")']
    files = {
        "plain.ipynb": create_notebook(RIGHT, CHECK),
        "quiz.ipynb": create_notebook(*quiz_cells, RIGHT, CHECK),
        "missing.ipynb": create_notebook(RIGHT, CHECK, 'lab.quiz("not_submitted.toml")'),
    }
    rows = grade_files(tmp_path, files).rows
    assert rows["quiz"] | {"learner": "plain"} == rows["plain"]
    assert rows["plain"]["passed"] == rows["missing"]["passed"] == "1"
    assert not progress_file.exists()
