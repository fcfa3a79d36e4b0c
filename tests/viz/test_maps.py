"""The UB map and the core map."""

import numpy as np
from matplotlib.colors import to_rgba
from plot_helpers import capture_kernel_error, get_texts, launch_single_tile

import npu_lab as lab
import npu_lab.asc as asc
from npu_lab import ops, viz
from npu_lab.machine.spec import PipeRole
from npu_lab.viz.canvas import PIPE_COLOURS

X = np.random.default_rng(0).normal(size=16384).astype(np.float32)


def test_ub_map_extends_past_capacity_on_overflow():
    figure = viz.ub_map(capture_kernel_error(np.zeros(32768, np.float32)))
    assert figure.titles == ["The buffers need at least 256 KiB: 64 KiB more than UB holds"]
    assert figure.axes[0].get_xlim()[1] >= 256
    assert {"in_queue", "out_queue"} <= set(get_texts(figure))


def test_the_core_map_counts_unwritten_elements_and_idle_cores():
    assert lab.profile(launch_single_tile, X[:100], 96).plot_cores().titles == [
        "4 elements of y are never written"
    ]
    [title] = lab.profile(ops.exp, X, cores=8).plot_cores().titles
    assert title == "8 of 40 cores are used; the busiest processes 2,048 elements"


def test_queues_from_one_helper_each_get_a_row_in_their_own_colour():
    @asc.jit
    def create_queue(pipe, position: asc.ConstExpr):
        queue = asc.TQue(position, 1)
        pipe.init_buffer(queue, 2, 1024)
        return queue

    @asc.jit
    def kernel():
        pipe = asc.TPipe()
        create_queue(pipe, asc.TPosition.VECIN)
        create_queue(pipe, asc.TPosition.VECIN)
        create_queue(pipe, asc.TPosition.VECOUT)

    figure = lab.profile(lambda: kernel[1]()).plot_ub()
    colours = [patch.get_facecolor() for patch in figure.axes[0].patches]
    assert get_texts(figure).count("2 × 1 KiB") == 3
    assert [
        colours.count(to_rgba(PIPE_COLOURS[role])) for role in (PipeRole.LOAD, PipeRole.STORE)
    ] == [
        2,
        1,
    ]


def test_core_map_has_rows_only_for_the_cores_in_use():
    figure = lab.profile(ops.exp, X[:12288], cores=3).plot_cores()
    assert figure.axes[0].get_ylim() == (2.5, -0.5)
    texts = get_texts(figure)
    assert "3 used, 37 unused" in texts and texts.count("4,096 elements") == 3
