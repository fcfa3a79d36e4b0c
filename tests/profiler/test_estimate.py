"""lab.estimate agrees with a full run, and refuses input beyond its limits."""

import numpy as np
import pytest
from sample_kernels import add_rms_kernel, in_gm

import npu_lab as lab
import npu_lab.asc as asc
from npu_lab import ops, timing
from npu_lab.course.registry import get_course_exercises

MIB = 2**20


@pytest.fixture(autouse=True)
def small_result_limits(monkeypatch):
    """Shapes that lab.profile runs quickly then take the data-free path."""
    monkeypatch.setattr("npu_lab.profiler.estimate.RESULT_LIMITS", (4096, 4 * MIB))


@asc.jit
def looping(x, y, n, style: asc.ConstExpr[str]):
    x_gm, y_gm, pipe = asc.GlobalTensor(), asc.GlobalTensor(), asc.TPipe()
    x_gm.set_global_buffer(x)
    y_gm.set_global_buffer(y)
    buffer = asc.TBuf(asc.TPosition.VECCALC)
    pipe.init_buffer(buffer, 1024)
    tile, offset = buffer.get(x.dtype), asc.number(0, asc.int32)
    for i in range(asc.ceildiv(n, 256)):
        count = 256 if n - offset > 256 else n - offset
        if style == "growing":
            count = 8 + i % 31 * 8
        asc.data_copy(tile, x_gm[offset:], count)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        if style == "data":
            if tile.get_value(0) > 100.0:
                asc.exp(tile, tile, count)
        if style == "rare":
            if i % 500 == 0:
                asc.exp(tile, tile, count)
        if style == "halves":
            if i > n // 512:
                asc.exp(tile, tile, count)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.data_copy_pad(y_gm[offset:], tile, asc.DataCopyExtParams(1, count * 4))
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        offset += 256


def run_loop(x, style="plain", extra=0):
    y = np.empty_like(x)
    looping[1](np.ascontiguousarray(x).reshape(-1), y, x.size + extra, style)
    return y


def layer_norm(x, **options):
    gamma = np.ones(x.shape[-1], x.dtype)
    return ops.layer_norm(x, gamma, gamma, **options)


def apply_exp_twice(x):
    return ops.exp(ops.exp(x, tile=512), tile=512)


def assert_estimate_equals_profile(host, shape, **options):
    run = lab.profile(host, np.zeros(shape, np.float32), **options)
    estimate = lab.estimate(host, lab.placeholder(shape, np.float32), **options)
    for exact in ("gm_read_bytes", "gm_write_bytes", "ub_peak_bytes", "instructions"):
        assert getattr(estimate, exact) == getattr(run, exact)
    assert (estimate.time_us, estimate.pipe_busy_us) == (run.time_us, run.pipe_busy_us)


@pytest.mark.parametrize(
    "host, shape, options",
    [
        (ops.exp, 300_007, {"tile": 256, "cores": 3}),
        (ops.exp, 100_000, {"tile": 256, "cores": 2, "buffers": 1}),
        (ops.softmax, (40, 5003), {"tile": 256, "cores": 2, "method": "online"}),
        (ops.softmax, (3, 20_000), {"tile": 512, "cores": 2, "method": "three_pass"}),
        (layer_norm, (701, 100), {"tile": 512, "cores": 3}),
        (run_loop, 256 * 500 + 8, {}),
    ],
)
def test_estimate_equals_profile(host, shape, options):
    assert_estimate_equals_profile(host, shape, **options)


@pytest.mark.parametrize("l2_mib, warm", [(192, True), (192, False), (4, True)])
def test_two_launches_equal_profile_within_l2_and_beyond(l2_mib, warm):
    with lab.device(cores=4, l2_bytes=l2_mib * MIB, warm=warm, hbm_bytes_per_us=5e4):
        assert_estimate_equals_profile(apply_exp_twice, MIB // 2 + 77)


@pytest.mark.parametrize("cores", [1, 4])
def test_scalars_that_are_only_operands_need_no_data(cores):
    def host(x):
        y, gamma = ops.exp(x), x[0].copy()
        add_rms_kernel[cores](y, x, gamma, np.empty_like(y), np.empty_like(y), *y.shape)

    x = np.ones((40, 2**12), np.float16)
    # Even the larger limit is too small for the result of exp.
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("npu_lab.profiler.estimate.RESULT_LIMITS", (0, 0))
        assert lab.estimate(host, x).time_us == lab.profile(host, x).time_us


@pytest.mark.thorough
def test_a_model_sized_layer_norm_moves_each_element_once_each_way():
    x = lab.placeholder((1024, 512, 768), np.float16)
    estimate = lab.estimate(layer_norm, x)
    assert estimate.gm_write_bytes == x.nbytes
    assert x.nbytes < estimate.gm_read_bytes < 1.001 * x.nbytes
    assert estimate.time_us > 2 * x.nbytes / lab.current_device().chip.hbm_bytes_per_us
    assert "768 MiB written" in repr(estimate) and "(estimate)" in estimate._repr_html_()


def test_a_broadcast_array_counts_at_its_full_size():
    x = np.broadcast_to(np.float32(1), (4096, 4096))
    assert lab.estimate(ops.exp, x).gm_read_bytes == 64 * MIB


def test_host_arrays_are_unchanged():
    x, y = np.ones(MIB, np.float32), np.full(MIB, 7, np.float32)
    lab.estimate(lambda: looping[1](x, y, x.size, "plain"))
    assert (y == 7).all()


@pytest.mark.parametrize("style", ["growing", "data", "rare", "halves"])
def test_irregular_kernel_estimate_is_exact(style):
    assert_estimate_equals_profile(run_loop, 256 * 600, style=style)


@pytest.mark.parametrize("cores", [1, 40], ids=["serial", "lockstep"])
def test_a_launch_over_the_instruction_limit_is_refused(cores):
    x = lab.placeholder(2**30, np.float16)
    with lab.device(max_instructions=1000), pytest.raises(ValueError, match="limit of 2,000"):
        lab.estimate(ops.exp, x, cores=cores)


def test_a_launch_far_over_the_limit_is_refused_early():
    tiles = []

    @asc.jit
    def load_tiles(x, count):
        tile = asc.LocalTensor(asc.float32, asc.TPosition.VECIN, 0, 64)
        for index in range(count):
            tiles.append(index)
            asc.data_copy(tile, in_gm(x)[index * 64 :], 64)

    with lab.device(max_instructions=60_000), pytest.raises(ValueError, match="would exceed"):
        lab.estimate(load_tiles[1], lab.placeholder(2**26), 2**20)
    assert len(tiles) < 2000


def test_a_late_group_split_is_not_projected_over_the_limit():
    @asc.jit
    def load_tiles(x):
        tile = asc.LocalTensor(asc.float32, asc.TPosition.VECIN, 0, 8192)
        for index in range(300 + asc.get_block_idx() % 2):
            asc.data_copy(tile, in_gm(x)[index * 8192 :], 8192)

    with lab.device(max_instructions=2500):
        assert lab.estimate(load_tiles[4], lab.placeholder(2**23)).instructions == 1202


def test_the_instruction_limit_covers_all_launches():
    x = np.ones(256 * 20, np.float32)
    with lab.device(max_instructions=1000):
        assert lab.estimate(lambda: [run_loop(x) for _ in range(3)]).instructions == 3 * 20 * 5
        with pytest.raises(ValueError, match="limit of 2,000"):
            lab.estimate(lambda: [run_loop(x) for _ in range(30)])


def test_a_huge_launch_that_depends_on_its_data_is_refused():
    with pytest.raises(ValueError, match="depends on its data"):
        lab.estimate(run_loop, lab.placeholder(2**30 - 1), "data")


@pytest.mark.parametrize("launch_count", [1, 2])
def test_an_out_of_bounds_last_tile_is_reported(launch_count):
    def host(x):
        return run_loop(x if launch_count == 1 else ops.exp(x), extra=64)

    with pytest.raises(lab.KernelError, match="out-of-bounds"):
        lab.estimate(host, lab.placeholder(MIB + 256))


def test_a_host_that_launches_nothing_takes_no_time():
    assert lab.estimate(lambda: None).time_us == 0


def test_a_placeholder_holds_only_numbers():
    with pytest.raises(TypeError, match="holds numbers"):
        lab.placeholder(3, object)


def test_a_kernel_is_not_a_host_function():
    with pytest.raises(TypeError, match="host function"):
        lab.estimate(looping)


def test_a_kernel_that_branches_on_a_running_maximum_is_computed():
    host, x = get_course_exercises()["long-log-softmax"].solution, np.ones((2, 50_001), np.float32)
    estimate = lab.estimate(host, lab.placeholder(x.shape))
    assert estimate.time_us == pytest.approx(lab.profile(host, x).time_us, rel=0.02)


def test_summary_groups_many_launches_by_name():
    run = lab.profile(lambda x: [ops.exp(row) for row in x], np.ones((9, 8), np.float32))
    assert "9 × exp_kernel\n" in repr(run)


@pytest.mark.parametrize("l2_mib", [1, 192])
def test_differently_tiled_launches_share_l2_lines(l2_mib):
    def host(x):
        return ops.exp(ops.exp(x, tile=1024, cores=4), tile=2048, cores=3)

    with lab.device(cores=4, l2_bytes=l2_mib * MIB, warm=False, hbm_bytes_per_us=5e4):
        assert_estimate_equals_profile(host, MIB // 2)


def test_the_vector_roof_grows_with_the_cores():
    chip = lab.current_device().chip
    assert timing.roofs(chip, 3).vector_cycles_per_us == 3 * chip.clock_mhz
