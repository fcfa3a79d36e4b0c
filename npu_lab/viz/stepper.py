"""`lab.step`: a slider over the execution of one block, with its memory at each step."""

import sys
from collections.abc import Callable

from npu_lab.runtime.recording import record_tapes
from npu_lab.viz.change_detection import NotebookBindings
from npu_lab.viz.keywords import copy_arrays
from npu_lab.viz.program_stepper import ProgramStepper
from npu_lab.viz.run_queries import require_choice
from npu_lab.viz.snapshots import RecordedBlock, Stepper
from npu_lab.viz.time_stepper import TimeStepper

STEPPERS: dict[str, Callable[[RecordedBlock, int, NotebookBindings], Stepper]] = {
    "program": ProgramStepper,
    "time": TimeStepper,
}


def step(
    host: Callable[..., object],
    /,
    *args: object,
    step_by: str = "program",
    on_block: int = 0,
    on_launch: int = 0,
    start_at: int = 0,
    **kwargs: object,
) -> Stepper:
    """Call `host`, and step through the block `on_block` of its launch `on_launch`.

    step_by: "program" runs one instruction in each step, in program order. "time" follows the
        estimated timeline, in which the pipes work concurrently, and has a play button.
    start_at: the initial step.
    """
    require_choice("step_by", step_by, list(STEPPERS))
    notebook = NotebookBindings(sys._getframe(1).f_globals, [host, *args, *kwargs.values()])
    keywords = {name: copy_arrays(value) for name, value in kwargs.items()}
    run, tapes = record_tapes(host, *map(copy_arrays, args), **keywords)
    if not run.launches:
        raise ValueError("there is nothing to step through: the host function launched no kernel")
    require_choice("on_launch", on_launch, range(len(run.launches)))
    require_choice("on_block", on_block, range(len(run.launches[on_launch].cores)))
    block = RecordedBlock(run, on_launch, tapes[on_launch], on_block)
    return STEPPERS[step_by](block, start_at, notebook)
