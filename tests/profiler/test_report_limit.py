"""The report names the largest part of the time, and saves where it is told to."""

import numpy as np
import pytest

import npu_lab as lab


@pytest.mark.parametrize(
    "size, options, expected",
    [
        pytest.param(64, {}, "launch", id="one tiny tile"),
        pytest.param(2**22, {}, "memory", id="all cores share the bandwidth"),
    ],
)
def test_report_names_the_limit_of_exp(size, options, expected):
    run = lab.profile(lab.ops.exp, np.ones(size, np.float32), **options)
    assert run.report().limit == expected


def test_report_names_the_vector_pipe_for_layer_norm():
    x = np.ones((512, 768), np.float16)
    assert lab.profile(lab.ops.layer_norm, x, x[0], x[1], cores=1).report().limit == "V"


@pytest.mark.parametrize("save", ["save_html", "save_csv", "save_trace"])
def test_saving_creates_the_directory(save, tmp_path):
    run = lab.profile(lab.ops.exp, np.ones(8, np.float32))
    assert getattr(run, save)(tmp_path / "new" / "directory" / "file").stat().st_size > 100
