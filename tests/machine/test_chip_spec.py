"""A synthetic core of three pipes and two memories needs only a spec and an opcode."""

import sys
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from bench import collect_findings
from matplotlib.text import Text

import npu_lab as lab
from npu_lab import viz
from npu_lab.isa import copies, sync
from npu_lab.isa.core import DecodedInstruction, Opcode
from npu_lab.isa.enums import TPosition
from npu_lab.isa.operands import decode_contiguous_operand
from npu_lab.isa.pipe import Pipe, ScratchBuffer
from npu_lab.isa.tensors import GmTensor, UbTensor
from npu_lab.machine.chips import DEFAULT_CHIP
from npu_lab.machine.dtypes import BY_NUMPY, float32
from npu_lab.machine.source_location import Language, SourceLocation
from npu_lab.machine.spec import (
    GM,
    PARAMETER_TYPES,
    CoreSpec,
    MemorySpec,
    PipeRole,
    PipeSpec,
    PositionSpec,
    RouteSpec,
)
from npu_lab.machine.trace import Action, Flow, Record
from npu_lab.runtime.launch import Launchable
from npu_lab.timing import schedule_launch

COUNT = 128  # float32 elements: two repeats, and one line of L2
ALU = 2
# One pipe both loads and stores, and the compute pipe is not where a vector core has it.
TOY_CORE = CoreSpec(
    pipes=(
        PipeSpec("CTL", PipeRole.SCALAR, "CTL control", "the controller"),
        PipeSpec("DMA", PipeRole.LOAD, "DMA copies", "the DMA engine"),
        PipeSpec("ALU", PipeRole.COMPUTE, "ALU squares", "the ALU", startup_cycles=7),
    ),
    memories=(
        MemorySpec("IN", "inputs", 2048, (PositionSpec("VECIN", PipeRole.LOAD),)),
        MemorySpec("ACC", "results", 1024, (PositionSpec("VECOUT", PipeRole.STORE),), 512),
    ),
    routes=(RouteSpec(GM, "IN", "DMA"), RouteSpec("ACC", GM, "DMA")),
    dtypes=(float32,),
    count=2,
    repeat_cycles={"square": (100, 100)},
)
TOY_CHIP = replace(DEFAULT_CHIP, name="Toy", core_kinds=(TOY_CORE,))


def decode_square(call):
    dst, src = (decode_contiguous_operand(call, position, call.form) for position in (0, 1))
    accesses, repeats = ((src.access,), (dst.access,)), -(-call.form // 64)
    record = Record(call.site, Action.VECTOR, ALU, "square", *accesses, repeats, Flow.LANEWISE)
    return DecodedInstruction(record, partial(np.square, src.view, dst.view))


SQUARE = Opcode("square", decode_square, ("dst", "src"))


class ToyKernel(Launchable):
    """The smallest front end: it calls `function(core, x, y)` with two GM tensors."""

    language = Language()

    def __init__(self, function):
        self.function = function

    def bind_arguments(self, args, kwargs):
        return dict(zip("xy", args)), {}

    @contextmanager
    def prepare_launch(self, trace):
        tensors = [GmTensor.from_array(array, BY_NUMPY[array.dtype], 0) for array in trace.arrays]
        yield lambda core: self.function(core, *tensors)


def create_location(call):
    frame = sys._getframe(1)
    return SourceLocation(__file__, frame.f_lineno, call, frame.f_code.co_name)


def allocate_tensor(core, position, name, size_bytes, dtype):
    scratch = ScratchBuffer(position)
    core.pipe.init_scratch(core, create_location("allocate"), scratch, name, size_bytes)
    return scratch.get_tensor(core, create_location("get"), UbTensor, dtype)


def create_host(events=("DMA_ALU", "ALU_DMA"), loaded=COUNT, result_bytes=512, store_input=False):
    def synchronize(core, event):
        if event in events:
            sync.issue_set(core, create_location("set"), core.first_flags[event], "flag")
            sync.issue_wait(core, create_location("wait"), core.first_flags[event], "flag")

    def square_kernel(core, x, y):
        Pipe(core, create_location("pipe"))
        tile = allocate_tensor(core, TPosition.VECIN, "tile", 512, x.dtype)
        result = allocate_tensor(core, TPosition.VECOUT, "result", result_bytes, x.dtype)
        core.issue_instruction(create_location("load"), copies.DATA_COPY, (tile, x), loaded)
        synchronize(core, "DMA_ALU")
        core.issue_instruction(create_location("square"), SQUARE, (result, tile), COUNT)
        synchronize(core, "ALU_DMA")
        core.issue_instruction(
            create_location("store"), copies.DATA_COPY, (y, tile if store_input else result), COUNT
        )

    def square(x):
        y = np.zeros_like(x)
        ToyKernel(square_kernel)[1](x, y)
        return y

    return square


X = np.arange(COUNT, dtype=np.float32)


@pytest.fixture(autouse=True)
def toy_device():
    with lab.device(TOY_CHIP):
        yield


def list_texts(figure):
    return {text.get_text() for text in figure.findobj(Text)}


def test_ordered_kernel_is_clean_and_each_access_names_its_memory():
    run = lab.profile(create_host(), X)
    assert not run.findings
    np.testing.assert_array_equal(run.output, X.astype(np.float64) ** 2)
    records = run.launches[0].cores[0].records
    memories = [access.memory for record in records for access in record.reads + record.writes]
    assert memories == ["IN", "IN", "ACC", "ACC"]


@pytest.mark.parametrize(
    ("kept", "calls", "event"),
    [("ALU_DMA", ["load", "square"], "DMA_ALU"), ("DMA_ALU", ["square", "store"], "ALU_DMA")],
)
def test_missing_flag_is_a_race_between_the_cores_own_pipes(kept, calls, event):
    [race] = collect_findings(create_host(events=[kept]), X)
    assert race.kind == "race" and [site.call for site in race.sites] == calls
    assert "the DMA engine" in race.message and "the ALU" in race.message


def test_uninitialized_data_is_followed_from_one_memory_into_the_other():
    [finding] = collect_findings(create_host(loaded=COUNT // 2), X)
    assert finding.kind == "uninitialized-read" and finding.why.startswith("IN is never cleared")
    assert [site.call for site in finding.sites] == ["square", "store"]


def test_each_memory_has_its_own_capacity_and_alignment():
    assert not collect_findings(lab.profile, create_host(result_bytes=1024), X)
    [finding] = collect_findings(create_host(result_bytes=1056), X)
    assert finding.title == "the buffers need at least 1.5 KiB of ACC, and a core has 1 KiB"


def test_copy_needs_a_route_and_a_dtype_of_the_core():
    assert (
        collect_findings(create_host(store_input=True), X)[0].title
        == "there is no copy from IN to GM"
    )
    assert (
        collect_findings(create_host(), X.astype(np.int32))[0].title == "load does not take int32"
    )


def test_scheduler_uses_the_cores_pipes_and_costs():
    run = lab.profile(create_host(), X)
    [block] = run.timelines[0].cores
    load, square, store = (step for step, busy in enumerate(block.busy_cycles) if busy)
    assert block.start_cycle[square] == block.end_cycle[load]
    assert block.start_cycle[store] == block.end_cycle[square]
    assert list(run.pipe_busy_us) == ["CTL", "DMA", "ALU"]
    assert run.pipe_busy_us["ALU"] == pytest.approx((7 + 2 * 100) / TOY_CHIP.clock_mhz)
    assert run.report().stalls_us["ALU"].keys() == {"CTL", "DMA"}


def test_blocks_of_two_kinds_run_on_cores_of_their_own_kind():
    trace = lab.profile(create_host(), X).launches[0]
    chip = replace(DEFAULT_CHIP, core_kinds=(*DEFAULT_CHIP.core_kinds, TOY_CORE))
    blocks = [replace(trace.cores[0], block=block, kind=1) for block in range(3)]
    timeline = schedule_launch(
        replace(trace, device=replace(trace.device, chip=chip), cores=blocks)
    )
    assert [block.core for block in timeline.cores] == [40, 41, 40]
    assert timeline.pipe_busy_us["V"] == 0 < timeline.pipe_busy_us["ALU"]


def test_plots_show_the_cores_pipes_and_memories():
    run = lab.profile(create_host(), X)
    assert {"CTL control", "DMA copies", "ALU squares"} <= list_texts(run.plot_timeline(flags=True))
    memory_map = run.plot_ub()
    assert {"IN ends at 2 KiB", "ACC ends at 1 KiB", "tile", "result"} <= list_texts(memory_map)
    assert [title[-5:] for title in memory_map.titles] == ["(25%)", "(50%)"]
    assert {"CTL", "DMA", "ALU", "IN", "ACC"} <= list_texts(viz.machine())


def test_stepper_shows_both_memories():
    stepper = lab.step(create_host(), X, start_at=4)
    tile, result = stepper.shelves()[2:]
    assert (
        (tile.memory, result.memory) == ("IN", "ACC") and tile.read.all() and result.changed.all()
    )
    np.testing.assert_array_equal(result.values, X**2)
    assert stepper.png.startswith(b"\x89PNG")


def test_time_stepper_shows_the_cores_pipes_and_memories():
    stepper = lab.step(create_host(), X, step_by="time", start_at=2)
    assert {"IN + ACC", "DMA loads tile 0", "ALU waits for DMA"} <= list_texts(stepper.figure)
    np.testing.assert_array_equal(stepper.shelves(stepper.choices["step"][-1])[1].values, X**2)


def test_replay_shows_the_damage_of_a_race():
    np.testing.assert_array_equal(lab.replay(create_host(), X).output, X**2)
    assert np.isnan(lab.replay(create_host(events=["ALU_DMA"]), X).output).all()


@pytest.mark.parametrize("name", PARAMETER_TYPES)
def test_device_keyword_overrides_only_its_own_parameter(name):
    with lab.device("910B3", **{name: 96}) as device:
        values = {each: getattr(device.chip, each) for each in PARAMETER_TYPES}
    assert values == {each: getattr(DEFAULT_CHIP, each) for each in PARAMETER_TYPES} | {name: 96}


def test_inconsistent_core_spec_is_refused():
    with pytest.raises(ValueError, match="SCALAR"):
        replace(TOY_CORE, pipes=TOY_CORE.pipes[1:])
    with pytest.raises(ValueError, match="L1"):
        replace(TOY_CORE, routes=(RouteSpec(GM, "L1", "DMA"),))
