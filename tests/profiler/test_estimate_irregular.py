"""lab.estimate against lab.profile, on kernels and hosts whose work depends on their data."""

import numpy as np
import pytest

import npu_lab as lab
import npu_lab.asc as asc
from npu_lab import ops

TILE = 64


@pytest.fixture(autouse=True)
def small_result_limits(monkeypatch):
    """Shapes that lab.profile runs quickly then take the data-free path."""
    monkeypatch.setattr("npu_lab.profiler.estimate.RESULT_LIMITS", (2**17, 2**23))


def gm(address):
    tensor = asc.GlobalTensor()
    tensor.set_global_buffer(address)
    return tensor


def queue_of(pipe, position, buffers):
    queue = asc.TQue(position, 1)
    pipe.init_buffer(queue, buffers, TILE * 4)
    return queue


@asc.jit
def odd(x, y, rows, tiles, a, b, quirks: asc.ConstExpr[tuple], buffers: asc.ConstExpr[int]):
    pipe = asc.TPipe()
    inbox = queue_of(pipe, asc.TPosition.VECIN, buffers)
    outbox = queue_of(pipe, asc.TPosition.VECOUT, 2)
    seen, turn, last = asc.number(0, asc.int32), asc.number(0, asc.int32), asc.number(0, asc.int32)
    top, total = asc.number(-1.0, asc.float32), asc.number(0.0, asc.float32)
    for row in range(asc.get_block_idx(), rows, asc.get_block_num()):
        for t in range(tiles - row % 3 if "jagged" in quirks else tiles):
            at, count, extra = row * tiles + t, TILE, 0
            if "ragged" in quirks and at % a == b % a:
                count = 8
            if "break" in quirks and t * 3 > row + b:
                break
            source = inbox.alloc_tensor(asc.float32)
            asc.data_copy(source, gm(x)[(last if "lag" in quirks else at) * TILE :], count)
            inbox.enque(source)
            source, result = inbox.deque(asc.float32), outbox.alloc_tensor(asc.float32)
            extra += 40 if "once" in quirks and at == a * b else 0
            extra += 3 if "carried" in quirks and seen > a * b else 0
            extra += 2 if "toggle" in quirks and turn == 1 else 0
            extra += 2 if "product" in quirks and row * t < a * b else 0
            extra += 2 if "quotient" in quirks and (at // a) & 1 else 0
            extra += 2 if "negative" in quirks and (b - at) // 7 % 3 == -1 else 0
            extra += 2 if "float" in quirks and at.cast(asc.float32) * 0.5 > 70.0 else 0
            extra += 5 if "block" in quirks and asc.get_block_idx() == 1 and t > b else 0
            if "maximum" in quirks and source.get_value(0) > top:
                top, extra = source.get_value(0), extra + 4
            if "sum" in quirks:
                total = total + source.get_value(1) + 1.0
                extra += 3 if total > 150.0 else 0
            for _ in range(1 + extra):
                asc.adds(result, source, total, count)
            inbox.free_tensor(source)
            outbox.enque(result)
            result = outbox.deque(asc.float32)
            asc.data_copy(gm(y)[at * TILE :], result, count)
            outbox.free_tensor(result)
            seen, turn, last = seen + 2, 1 - turn, at


QUIRKS = """jagged ragged break lag once carried toggle product quotient negative float block
maximum sum""".split()  # noqa: SIM905


def assert_estimate_equals_profile(host, *args):
    run, estimate = lab.profile(host, *args), lab.estimate(host, *args)
    for exact in ("gm_read_bytes", "gm_write_bytes", "ub_peak_bytes", "instructions"):
        assert getattr(estimate, exact) == getattr(run, exact), exact
    assert estimate.time_us == run.time_us


def check_seed(seed):
    random = np.random.default_rng(seed)
    quirks = QUIRKS[seed % len(QUIRKS)], *map(str, random.choice(QUIRKS, random.integers(2)))
    rows, tiles = [(3, 60), (18, 9), (60, 3)][random.integers(3)]
    a, b, cores, buffers = map(int, random.integers([2, 1, 1, 1], [24, 24, 5, 4]))
    x = np.ones((rows, tiles, TILE), np.float32)
    if random.integers(2):
        x[rows // 2, tiles // 2] = 5
    assert_estimate_equals_profile(lambda: odd[cores](x, x * 0, rows, tiles, a, b, quirks, buffers))


@pytest.mark.parametrize("seed", range(2 * len(QUIRKS)))
def test_random_irregular_kernel_matches_profile(seed):
    check_seed(seed)


@asc.jit
def count_tiles(x, found, tiles):
    """Leaves in `found` how many tiles it has loaded."""
    tile = asc.LocalTensor(asc.float32, asc.TPosition.VECIN, 0, 8192)
    for t in range(tiles):
        asc.data_copy(tile, gm(x)[t * 8192 :], 8192)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    gm(found).set_value(0, tiles)


@asc.jit
def load_counted(x, found):
    tile = asc.LocalTensor(asc.float32, asc.TPosition.VECIN, 0, TILE)
    for t in range(gm(found).get_value(0)):
        asc.data_copy(tile, gm(x)[t * TILE :], TILE)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)


@pytest.mark.parametrize("tiles", [20, 100], ids=["computed", "recomputed"])
@pytest.mark.parametrize("through", ["gm", "a copy", "python"])
def test_count_passed_between_launches_matches_profile(tiles, through):
    x, found = np.ones(tiles * 8192, np.float32), np.zeros(1, np.int32)

    def host():
        found[0] = 0
        count_tiles[1](x, found, tiles)
        if through != "python":
            load_counted[1](x, found if through == "gm" else found.copy())
        elif found[0] == tiles or found[0] == 0:
            count_tiles[1](x, found, int(found[0]) // 2)

    assert_estimate_equals_profile(host)
    assert found[0] == 0


CONDITIONS = {
    "first": lambda y: y[0] > 2,
    "middle": lambda y: y[len(y) // 2] > 2,
    "maximum": lambda y: y.max() > 2,
    "minimum": lambda y: y.min() > 2,
    "finite": lambda y: np.isfinite(y).all(),
    "equal": lambda y: y[0] == np.exp(np.float32(1)) or round(float(y[0]), 2) == 2.72,
    "close": lambda y: np.allclose(y, np.e),
    "view": lambda y: np.allclose(np.asarray(y.reshape(-1, 2)[5:]), np.e),
    "count": lambda y: int((y > 2).sum()) // 2**16,
}


@pytest.mark.parametrize("condition", CONDITIONS)
def test_a_host_that_reads_a_result_is_exact_or_refused(condition, monkeypatch):
    def host(x):
        for _ in range(int(CONDITIONS[condition](ops.exp(x)))):
            ops.exp(x)

    x = np.ones(2**17, np.float32)
    assert_estimate_equals_profile(host, x)
    monkeypatch.setattr("npu_lab.profiler.estimate.RESULT_LIMITS", (0, 0))
    with pytest.raises(ValueError, match="depends on data that was not computed"):
        lab.estimate(host, x)


def test_read_of_a_temporary_or_a_container_is_computed():
    def read_temporary(x):
        if 2.7 < ops.exp(x)[9] < 2.8:
            ops.exp(x)

    def read_container(x):
        results = {"y": ops.exp(x)}
        if np.allclose(results["y"], np.e):
            ops.exp(x)

    for host in (read_temporary, read_container):
        assert_estimate_equals_profile(host, np.ones(2**17, np.float32))


def test_passing_a_result_on_is_not_a_read(monkeypatch):
    def host(x):
        y = ops.exp(x)
        rows = y.reshape(-1, 64)
        if len(rows) > 1 and y.dtype == np.float32:
            y = ops.exp(rows[: rows.shape[0] // 2])
        return y[:, :3].copy()

    monkeypatch.setattr("npu_lab.profiler.estimate.RESULT_LIMITS", (0, 0))
    assert_estimate_equals_profile(host, np.ones(2**17, np.float32))


def test_a_host_that_waits_for_a_result_to_change_is_exact():
    def host(x):
        while x[0] < 10:
            x = ops.exp(x)

    assert_estimate_equals_profile(host, np.zeros(2**16, np.float32))


def test_the_host_prints_once(capsys):
    lab.estimate(lambda x: print(ops.exp(x).shape), lab.placeholder(2**20))
    assert capsys.readouterr().out == "(1048576,)\n"


@asc.jit
def use_loaded_scalar(x, y, use: asc.ConstExpr[str]):
    tile = asc.LocalTensor(asc.float32, asc.TPosition.VECIN, 0, 1024)
    asc.data_copy(tile, gm(x), 1024)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    value = asc.scalar_cast(tile.get_value(0) * 2.0, asc.int32, asc.RoundMode.CAST_RINT)
    count = asc.number(value, asc.int32) * 8 if use == "count" else 8
    source = gm(x)[value * 8 :] if use == "address" else gm(x)
    if use == "padding":
        asc.set_pad_value(tile.get_value(0))
    for _ in range(value if use == "loop" else 1):
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.data_copy(tile, source, 128)
    asc.pipe_barrier(asc.PipeID.PIPE_ALL)
    asc.data_copy(gm(y)[asc.get_block_idx() * 1024 :], tile, count)


@pytest.mark.parametrize("cores", [1, 4])
@pytest.mark.parametrize("use", ["count", "address", "loop", "padding"])
def test_a_loaded_scalar_that_changes_the_trace_is_computed(use, cores):
    x, y = np.full(1024, 2.5, np.float32), np.zeros(2**16, np.float32)
    assert_estimate_equals_profile(lambda: use_loaded_scalar[cores](x, y, use))


@asc.jit
def gather_reversed(x, offsets, tiles):
    tile = asc.LocalTensor(asc.float32, asc.TPosition.VECIN, 0, TILE)
    result = asc.LocalTensor(asc.float32, asc.TPosition.VECOUT, 1024, TILE)
    places = asc.LocalTensor(asc.uint32, asc.TPosition.VECIN, 2048, TILE)
    asc.data_copy(places, gm(offsets), TILE)
    for t in range(tiles):
        asc.data_copy(tile, gm(x)[t * TILE :], TILE)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)
        asc.gather(result, tile, places, 0, TILE)
        asc.pipe_barrier(asc.PipeID.PIPE_ALL)


def test_gather_offsets_are_computed_and_not_reported():
    offsets = np.arange(TILE, dtype=np.uint32)[::-1] * 4
    assert_estimate_equals_profile(
        lambda: gather_reversed[1](np.ones(40 * TILE, np.float32), offsets, 40)
    )


CPP = """
__global__ __aicore__ void halve(GM_ADDR x, GM_ADDR y, int32_t tiles, bool looks)
{
    GlobalTensor<float> in, out;
    in.SetGlobalBuffer((__gm__ float*)x);
    out.SetGlobalBuffer((__gm__ float*)y);
    TPipe pipe;
    TBuf<TPosition::VECCALC> buffer;
    pipe.InitBuffer(buffer, 32768);
    LocalTensor<float> tile = buffer.Get<float>();
    for (int32_t t = 0; t < tiles; ++t) {
        DataCopy(tile, in[t * 8192], 8192);
        PipeBarrier<PIPE_ALL>();
        if (!looks || tile.GetValue(0) > 100.0f) Muls(tile, tile, 0.5f, 8192);
        PipeBarrier<PIPE_ALL>();
        DataCopy(out[t * 8192], tile, 8192);
        PipeBarrier<PIPE_ALL>();
    }
}
"""


@pytest.fixture(scope="module")
def halve(tmp_path_factory):
    path = tmp_path_factory.mktemp("cpp") / "halve.cpp"
    path.write_text(f'#include "kernel_operator.h"\nusing namespace AscendC;\n{CPP}')
    kernel = lab.load_ascendc(path).halve

    def host(x, reads_data):
        y = np.empty_like(x)
        kernel[1](x, y, x.size // 8192, reads_data)
        return y

    return host


@pytest.mark.parametrize("reads_data", [False, True])
def test_a_cpp_kernel_is_exact_up_to_the_limit_and_refused_beyond(halve, reads_data):
    x = np.arange(200, dtype=np.float32).repeat(8192)
    assert_estimate_equals_profile(halve, x, reads_data)
    with lab.device(max_instructions=500), pytest.raises(ValueError, match="500 in a launch"):
        lab.estimate(halve, x, reads_data)


def test_a_cpp_kernel_that_branches_on_an_earlier_result_is_exact(halve):
    x = np.arange(180, 220, dtype=np.float32).repeat(8192)
    assert_estimate_equals_profile(lambda: halve(halve(x, False), True))


def test_a_cpp_kernel_on_a_huge_result_is_estimated_unless_it_reads_it(halve):
    x = lab.placeholder(2**24)
    estimate = lab.estimate(lambda: halve(halve(x, False), False))
    assert estimate.gm_read_bytes == estimate.gm_write_bytes == 2 * x.nbytes
    with pytest.raises(ValueError, match="depends on data that was not computed"):
        lab.estimate(lambda: halve(halve(x, False), True))
