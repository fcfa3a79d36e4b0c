from functools import partial

import pytest
from class_export import grade_files


@pytest.fixture
def grade(tmp_path):
    """For tests of layouts and files, whose notebooks run no code or only the test's."""
    return partial(grade_files, tmp_path, is_isolated=False)
