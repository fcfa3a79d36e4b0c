"""A wrong offset is reported as one, and a barrier is advised only where it repairs the kernel."""

import re
import runpy

import numpy as np
import pytest
from bench import collect_findings

import npu_lab as lab

TILE = 64
KERNEL = """
import numpy as np
import npu_lab.asc as asc
from npu_lab.helpers import buffer, copy_out, in_gm, load, store

TILE = 64

@asc.jit
def own_store(out_queue, target, y_local):
    out_queue.enque(y_local)
    y_local = out_queue.deque(asc.float32)
    asc.data_copy(target, y_local, TILE)
    out_queue.free_tensor(y_local)

@asc.jit
def kernel(x: asc.GlobalAddress, y: asc.GlobalAddress, tiles: int):
    x_gm, y_gm, pipe = in_gm(x), in_gm(y), asc.TPipe()
    in_queue, out_queue = asc.TQue(asc.TPosition.VECIN, 1), asc.TQue(asc.TPosition.VECOUT, 1)
    pipe.init_buffer(in_queue, 2, 4 * TILE)
    pipe.init_buffer(out_queue, {buffers}, 4 * TILE)
    base = asc.get_block_idx() * tiles * TILE
    for i in range(tiles):
        x_local = load(in_queue, x_gm[base + i * TILE :], TILE)
        y_local = out_queue.alloc_tensor(asc.float32)
        asc.exp(y_local, x_local, TILE)
        in_queue.free_tensor(x_local)
        {store}
"""
STORES = {
    "library helper": "store(out_queue, y_gm[{offset}:], y_local, TILE)",
    "library jit helper": "out_queue.enque(y_local); copy_out(out_queue, y_gm[{offset}:], TILE)",
    "own helper": "own_store(out_queue, y_gm[{offset}:], y_local)",
}
CORRECT_OFFSET = "base + i * TILE"


@pytest.fixture
def run_source(tmp_path):
    """Return a function that runs a kernel's source, and gives its findings, input and output."""

    def run(source, output_size=None, cores=1, tiles=4, in_place=False):
        path = tmp_path / f"kernel{len(list(tmp_path.iterdir()))}.py"
        path.write_text(source, encoding="utf-8")
        kernel = runpy.run_path(str(path))["kernel"]
        x = np.linspace(-1, 1, cores * tiles * TILE, dtype=np.float32)
        y = x.copy() if in_place else np.zeros(output_size or x.size, np.float32)
        return collect_findings(lab.profile, kernel[cores], x, y, tiles), x.astype(np.float64), y

    return run


def create_source(offset, helper="own helper", buffers=2):
    return KERNEL.format(store=STORES[helper].format(offset=offset), buffers=buffers)


def apply_advice(source, finding):
    """Insert the calls that `finding` advises before the line that it names."""
    calls = re.findall(r"asc\.\w+\([^()]*\)", finding.advice)
    lines = source.split("\n")
    index = int(re.search(r"before line (\d+)", finding.advice)[1]) - 1
    indent = lines[index].removesuffix(lines[index].lstrip())
    lines[index:index] = [indent + call for call in calls]
    return "\n".join(lines)


@pytest.mark.parametrize("helper", STORES)
@pytest.mark.parametrize(("buffers", "kind"), [(2, "race"), (1, "unwritten-output")])
def test_constant_address_is_reported_with_the_calling_line(run_source, helper, buffers, kind):
    source = create_source("0", helper, buffers)
    [finding], _x, _y = run_source(source)
    assert finding.kind == kind and "never changes" in finding.title
    assert "192 of the 256 elements" in finding.why
    assert source.splitlines()[-1].strip() in finding.message
    assert finding.advice.startswith("advance the offset")
    assert f"line {len(source.splitlines())}" in finding.advice


@pytest.mark.parametrize("helper", STORES)
def test_correct_offset_reports_no_findings(run_source, helper):
    found, x, y = run_source(create_source(CORRECT_OFFSET, helper), cores=2)
    assert not found
    np.testing.assert_allclose(y, np.exp(x), rtol=1e-6)


@pytest.mark.parametrize(
    ("offset", "cores", "title"),
    [
        ("2 * TILE", 1, "never changes"),
        ("base", 4, "never changes"),
        ("i", 1, "advances too little: by 1"),
        ("i * 16", 1, "advances too little: by 16"),
        ("i // 2 * 2 * TILE", 1, "returns to an address"),
        ("i * TILE", 4, "is the same on cores 0 and 1"),
        ("(asc.get_block_idx() + i) * TILE", 4, "differ by only 64"),
    ],
)
def test_wrong_offset_gives_one_finding_that_names_it(run_source, offset, cores, title):
    [finding], _x, _y = run_source(create_source(offset), cores=cores)
    assert title in finding.title and "offset" in finding.advice.partition("barrier")[0]
    assert "`own_store` was called from here" in finding.message


def test_constant_address_is_reported_for_an_array_that_is_updated_in_place(run_source):
    source = create_source("0").replace("x_gm[base", "y_gm[base")
    [finding], _x, _y = run_source(source, in_place=True)
    assert "never changes" in finding.title


@pytest.mark.parametrize(("stride", "size"), [(0, TILE), (40, 3 * 40 + TILE)])
def test_intended_overwrite_is_repaired_by_the_advised_barrier(run_source, stride, size):
    source = create_source(f"i * {stride}")
    [race], _x, _y = run_source(source, size)
    assert race.kind == "race" and "two executions" in race.title
    assert not re.search(r"line (\d+) can overtake line \1", race.why)
    found, x, y = run_source(apply_advice(source, race), size)
    expected = np.empty(size)
    for index, tile in enumerate(np.exp(x).reshape(-1, TILE)):
        expected[index * stride :][:TILE] = tile
    assert not found
    np.testing.assert_allclose(y, expected, rtol=1e-6)


SCRATCH_KERNEL = KERNEL.partition("    in_queue, out_queue")[0] + (
    "    a, b = buffer(pipe, 4 * TILE), buffer(pipe, 4 * TILE)\n"
)


def test_two_calls_of_one_helper_are_both_quoted(run_source):
    source = create_source("i * TILE") + (
        "    for i in range(2):\n"
        "        y_local = out_queue.alloc_tensor(asc.float32)\n"
        "        asc.duplicate(y_local, 0.0, TILE)\n"
        "        own_store(out_queue, y_gm[(3 - i) * TILE :], y_local)\n"
    )
    [race], _x, _y = run_source(source)
    assert race.message.count("`own_store` was called from here") == 2
    assert run_source(apply_advice(source, race))[0] == []


def test_loads_to_same_local_address_get_offset_advice(run_source):
    source = SCRATCH_KERNEL + (
        "    for i in range(tiles):\n"
        "        asc.data_copy(a[{}:], x_gm[i * TILE :], TILE)\n"
        "    asc.pipe_barrier(asc.PipeID.PIPE_ALL)\n"
        "    asc.data_copy(y_gm, a, 4 * TILE)\n"
    )
    [race, *_others], _x, _y = run_source(source.format("0"))
    assert race.advice.startswith("give each load its own offset in `a`")
    assert run_source(source.format("i * TILE"))[0] == []


def test_advised_flags_run_as_written_and_repair_the_race(run_source):
    source = SCRATCH_KERNEL + (
        "    asc.data_copy(a, x_gm, 4 * TILE)\n"
        "    asc.exp(b, a, 4 * TILE)\n"
        "    asc.data_copy(y_gm, b, 4 * TILE)\n"
    )
    for _race in range(2):
        source = apply_advice(source, run_source(source)[0][0])
    found, x, y = run_source(source)
    assert not found
    np.testing.assert_allclose(y, np.exp(x), rtol=1e-6)


def test_store_from_unwritten_tensor_gets_no_count_advice(run_source):
    [finding], _x, _y = run_source(SCRATCH_KERNEL + "    asc.data_copy(y_gm, b, 4 * TILE)\n")
    assert finding.advice.startswith("load or compute `b`")


CPP_KERNEL = """
#include "kernel_operator.h"
class Fill {
public:
    __aicore__ inline void Process(GM_ADDR y) {
        yGm.SetGlobalBuffer((__gm__ float*)y);
        pipe.InitBuffer(queue, 2, 256);
        for (int i = 0; i < 4; i++) {
            auto tile = queue.AllocTensor<float>();
            AscendC::Duplicate(tile, 1.0f, 64);
            queue.EnQue(tile);
            CopyOut(OFFSET);
        }
    }
    __aicore__ inline void CopyOut(int offset) {
        auto tile = queue.DeQue<float>();
        AscendC::DataCopy(yGm[offset], tile, 64);
        queue.FreeTensor(tile);
    }
    AscendC::TPipe pipe;
    AscendC::TQue<AscendC::TPosition::VECOUT, 1> queue;
    AscendC::GlobalTensor<float> yGm;
};
extern "C" __global__ __aicore__ void fill(GM_ADDR y) { Fill op; op.Process(y); }
"""


def test_constant_address_in_a_cpp_member_function_quotes_its_call(tmp_path):
    def run(offset):
        path = tmp_path / f"fill{len(offset)}.cpp"
        path.write_text(CPP_KERNEL.replace("OFFSET", offset), encoding="utf-8")
        kernel = lab.load_ascendc(path).fill
        return collect_findings(lab.profile, kernel[1], np.zeros(256, np.float32))

    [finding] = run("0")
    assert "never changes" in finding.title and "12 | CopyOut(0);" in finding.message
    assert run("i * 64") == []
