"""Several cards: their own GM and L2, launches that overlap, and all-reduce between launches."""

import json

import numpy as np
import pytest

import npu_lab as lab
from npu_lab import ops
from npu_lab.ops.kernels.exp import exp_kernel
from npu_lab.text.units import format_bytes


def run_exp_on_card(card, x, y=None):
    y = lab.to_card(np.empty_like(x), card) if y is None else y
    with lab.device(card=card):
        exp_kernel[1](x, y, x.size, 8, 512, 2)
    return y


def create_ones(size, card, dtype=np.float32):
    return lab.to_card(np.ones(size, dtype), card)


def measure_time_us(size):
    return lab.profile(run_exp_on_card, 0, create_ones(size, 0)).time_us


def test_launches_overlap_only_across_cards():
    def host(cards):
        return [
            run_exp_on_card(card, create_ones(size, card))
            for card, size in zip(cards, (4096, 16384))
        ]

    assert lab.profile(host, (0, 5)).time_us == measure_time_us(16384)
    assert lab.profile(host, (5, 5)).time_us == pytest.approx(
        measure_time_us(4096) + measure_time_us(16384)
    )


def launch_twice_and_reduce():
    results = [run_exp_on_card(card, create_ones(4096 << card, card))[:1000] for card in range(3)]
    lab.all_reduce(results)
    return run_exp_on_card(0, results[0])


def test_all_reduce_start_and_duration_match_mesh_model():
    with lab.device(link_latency_us=3, link_bytes_per_us=1000):
        run = lab.profile(launch_twice_and_reduce)
    assert run.link_us == pytest.approx(2 * (3 + 4000 / 3 / 1000))
    assert run.time_us == pytest.approx(
        measure_time_us(16384) + run.link_us + measure_time_us(1000)
    )
    assert run.link_bytes == 2 * 4000 * 2 and run.cards == [0, 1, 2]
    np.testing.assert_allclose(run.output, np.exp(3 * np.e), rtol=1e-6)
    assert "assumed" in repr(run) and run.report().limit == "links"


def test_l2_state_is_per_card():
    x = np.ones(8192, np.float32)

    def fetched(second_card):
        with lab.device(warm=False):
            run = lab.profile(lambda: [run_exp_on_card(0, x), run_exp_on_card(second_card, x)])
        return run.timelines[1].hbm_read_bytes

    assert (fetched(0), fetched(1)) == (0, x.nbytes)


@pytest.mark.parametrize("op, expected", [("sum", 9), ("max", 4), ("min", 2), ("prod", 24)])
def test_all_reduce_writes_result_to_all_cards(op, expected):
    arrays = [lab.to_card(np.full(3, 2 + card, np.int32), card) for card in (2, 0, 1)]
    lab.all_reduce(arrays, op)
    assert np.array(arrays).tolist() == [[expected] * 3] * 3


@pytest.mark.parametrize("view", [lambda x: x, lambda x: x[8:].reshape(-1, 8)[1:].ravel()])
def test_only_cross_card_access_is_reported(view):
    with pytest.raises(
        lab.KernelError, match="`x` is on card 2, and this launch is on card 1"
    ) as e:
        run_exp_on_card(1, view(create_ones(64, 2)))
    assert e.value.findings[0].sites[0].call == "data_copy_pad"
    assert lab.profile(run_exp_on_card, 2, view(create_ones(64, 2))).findings == []


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda: lab.to_card(np.ones(1), 8), "from 0 to 7"),
        (lambda: lab.device(card=0.5).__enter__(), "must be an integer"),
        (lambda: lab.all_reduce(create_ones(2, 0)), "a list of arrays"),
        (lambda: lab.all_reduce([create_ones(2, 0), np.ones(2)]), r"arrays\[1\] is on no card"),
        (lambda: lab.all_reduce([create_ones(2, 0), create_ones(2, 0)]), "card 0 has two"),
        (lambda: lab.all_reduce([create_ones(2, 0), create_ones(3, 1)]), "same shape and dtype"),
        (lambda: lab.all_reduce([create_ones(2, 0, np.float64)]), "no sum of float64"),
        (lambda: lab.all_reduce([create_ones(2, 0)], "mean"), "op must be one of"),
    ],
)
def test_invalid_call_error_names_the_cause(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_timeline_and_trace_include_cards_and_collective(tmp_path):
    run = lab.profile(launch_twice_and_reduce)
    size = format_bytes(run.collectives[0].size_bytes)
    assert f"On 3 cards, all-reduce of {size} from each card takes" in run.plot_timeline().titles[0]
    assert "all-reduce" not in run.plot_timeline(card=1).titles[0]
    events = json.loads(run.save_trace(tmp_path / "t.json").read_text())["traceEvents"]
    assert [event["tid"] for event in events if event["name"] == "all_reduce"] == [1, 2, 3]


def create_rows(shape, dtype, mean=0.0):
    x = np.random.default_rng(0).standard_normal((2 + shape[0], *shape[1:]))
    x[:, ..., : shape[-1] // 3] += 2  # the slices have different means
    gamma, beta = x[:2].reshape(-1, shape[-1])[:2].astype(dtype)
    return (x[2:] + mean).astype(dtype), gamma, beta


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize(
    "shape, cards", [((1, 1), 4), ((3, 5), 8), ((2, 7, 100), 3), ((600, 33), 2), ((5, 64), 1)]
)
def test_sharded_layer_norm_matches_float64(shape, cards, dtype):
    args = create_rows(shape, dtype)
    run = lab.profile(ops.layer_norm_sharded, *args, cards=cards)
    tolerance = 2e-3 if dtype == np.float16 else 5e-6
    assert run.output.dtype == dtype and not run.findings
    np.testing.assert_allclose(run.output, ops.layer_norm.reference(*args), tolerance, tolerance)
    assert run.link_bytes == 24 * (args[0].size // shape[-1]) * (min(cards, shape[-1]) - 1)


@pytest.mark.parametrize("shape, ub_bytes", [((9, 768), 196608), ((2, 3001), 8192)])
def test_sharded_layer_norm_is_accurate_with_large_mean(shape, ub_bytes):
    x, gamma, beta = create_rows(shape, np.float32, mean=1e5)
    x[0] = 3e37
    with lab.device(ub_bytes=ub_bytes):
        run = lab.profile(ops.layer_norm_sharded, x, gamma, beta, cards=3)
    assert not run.findings and (run.output[0] == beta).all()
    exact = ops.layer_norm.reference(x[1:], gamma, beta)
    np.testing.assert_allclose(run.output[1:], exact, 5e-6, 5e-6)


@pytest.mark.parametrize("cards", [0, 9, 2.0, True])
def test_sharded_layer_norm_rejects_invalid_card_count(cards):
    with pytest.raises((TypeError, ValueError), match="cards must be"):
        ops.layer_norm_sharded(*create_rows((2, 8), np.float32), cards=cards)


def test_estimate_rejects_multiple_cards():
    with pytest.raises(ValueError, match="several cards"):
        lab.estimate(launch_twice_and_reduce)
