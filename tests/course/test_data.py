"""GPT-2's tensors show what the lessons say, and our operators agree with PyTorch on them."""

import numpy as np
import pytest

import npu_lab as lab
from npu_lab.machine.resources import get_resource_path


def test_the_data_is_small():
    assert (get_resource_path("data") / "gpt2.npz").stat().st_size < 2_000_000


def test_load_data_returns_new_copy():
    lab.load_data("gamma")[:] = 0
    assert lab.load_data("gamma").all()


def test_unknown_name_lists_valid_names():
    with pytest.raises(ValueError, match="'logit'.*logits, "):
        lab.load_data("logit")


@pytest.mark.parametrize(("dtype", "rows"), [(np.float16, [0, 1, 2, 3]), (np.float32, [1, 3])])
def test_the_naive_softmax_of_the_logits_is_nan_by_underflow(dtype, rows):
    logits = lab.load_data("logits")
    assert logits.shape == (4, 50257) and logits.min() > -175 and logits.max() < -31
    powers = np.exp(logits.astype(dtype))
    assert np.flatnonzero(powers.sum(axis=1) == 0).tolist() == rows


def test_one_hidden_row_has_activations_whose_squares_overflow_float16():
    hidden = lab.load_data("hidden")
    assert round(hidden[0, 447]) == 2883 and hidden[0, 447] ** 2 > 65504
    assert np.abs(hidden[1:]).max() < 50


def test_hidden_rows_have_means_under_five_percent_of_their_deviation():
    hidden = lab.load_data("hidden")
    assert (np.abs(hidden.mean(axis=1)) < 0.05 * hidden.std(axis=1)).all()


def test_attention_is_masked_above_the_diagonal():
    assert (np.isneginf(lab.load_data("attention")) == ~np.tri(24, dtype=bool)).all()


@pytest.mark.parametrize("method", ["auto", "three_pass", "online", "split"])
@pytest.mark.parametrize("name", ["logits", "attention"])
def test_softmax_agrees_with_pytorch(name, method):
    x, saved = lab.load_data(name)[:4], lab.load_data(f"{name}_softmax")[:4]
    np.testing.assert_allclose(lab.ops.softmax(x, method=method), saved, rtol=2e-5, atol=0)


@pytest.mark.parametrize("method", ["auto", "two_pass", "single_pass", "welford"])
def test_layer_norm_agrees_with_pytorch(method):
    y = lab.ops.layer_norm(*map(lab.load_data, ["hidden", "gamma", "beta"]), method=method)
    np.testing.assert_allclose(y, lab.load_data("hidden_layer_norm"), rtol=0, atol=1e-5)


def test_board_timings_include_estimates():
    boards = lab.load_data("boards")
    assert boards.dtype.names == ("id", "family", "measured_us", "estimated_us")
    assert len(boards) > 30 and (boards["measured_us"] > 0).all()
