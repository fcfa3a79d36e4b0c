"""One observed call of the learner's host function: its launches, outputs and exception.

The host gets copies of its arguments, and its launches run on the device that the caller chose.
Only an interrupt propagates: any other exception is part of the result.
"""

import copy
import inspect
import threading
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from types import ModuleType
from typing import Any, ParamSpec

import numpy as np

from npu_lab.ascendc.toolchain.diagnostics import CompileError
from npu_lab.checking.launch_inputs import CollectiveRecord, LaunchInputs
from npu_lab.checking.learner_code import find_learner_functions
from npu_lab.machine.device import Device, device, use_device
from npu_lab.machine.findings import Finding, KernelError
from npu_lab.machine.memory import UNINITIALIZED_BYTE
from npu_lab.machine.trace import AllReduce, Trace
from npu_lab.run import Run
from npu_lab.runtime.introspection import get_referenced_values, is_library_code
from npu_lab.runtime.observers import Observer, register_observer
from npu_lab.runtime.program import Program
from npu_lab.runtime.recording import collect_launches
from npu_lab.text.i18n import _

Host = Callable[..., object]  # takes arrays, launches kernels and returns arrays
Parameters = ParamSpec("Parameters")


@dataclass(eq=False)
class HostCall:
    args: Sequence[object]  # as they were before the call; the host got the copies in `run.args`
    run: Run
    launch_inputs: list[LaunchInputs]  # one for each launch
    outputs: list[object] = field(default_factory=list)
    error: BaseException | None = None
    collectives: list[CollectiveRecord] = field(default_factory=list)

    @property
    def findings(self) -> list[Finding]:
        raised = self.error.findings if isinstance(self.error, KernelError) else []
        return self.run.findings or raised

    @property
    def fatal_finding(self) -> Finding | None:
        """The finding that ended the call. Nothing runs after it, so it is the last error."""
        if not isinstance(self.error, KernelError):
            return None
        errors = [finding for finding in self.error.findings if finding.severity == "error"]
        return errors[-1] if errors else None

    @property
    def arrays(self) -> list[np.ndarray]:
        return [output for output in self.outputs if isinstance(output, np.ndarray)]

    @property
    def has_modified_input(self) -> bool:
        pairs = zip(self.args, self.run.args)
        return any(a.tobytes() != b.tobytes() for a, b in pairs if isinstance(a, np.ndarray))

    @property
    def is_unimplemented(self) -> bool:
        """Whether the learner's code raised NotImplementedError, or did nothing."""
        if isinstance(self.error, NotImplementedError):
            return not is_library_code(traceback.extract_tb(self.error.__traceback__)[-1].filename)
        return self.error is None and self.run.output is None and not self.launch_inputs

    def describe_error(self) -> str:
        assert self.error is not None
        if isinstance(self.error, CompileError):
            return f"{_('The kernel does not compile.')}\n\n{self.error}"
        text = f"{type(self.error).__name__}: {self.error}"
        frames = traceback.extract_tb(self.error.__traceback__)
        if not (
            learner_frames := [frame for frame in frames if not is_library_code(frame.filename)]
        ):
            return _("The call raised {error}").format(error=text)
        file = Path(learner_frames[-1].filename)
        is_project = file.with_name("op.json").is_file()  # a notebook's cell has no useful name
        location = file.name if is_project else learner_frames[-1].name
        return _("In `{function}`, line {line}, `{code}` raised {error}").format(
            function=location,
            line=learner_frames[-1].lineno,
            code=learner_frames[-1].line,
            error=text,
        )


class _LaunchObserver(Observer):
    """Records the inputs of each launch and collective."""

    def __init__(self, selected_device: Device, copies_arrays: bool) -> None:
        self.device, self.copies_arrays = selected_device, copies_arrays
        self.launch_inputs: list[LaunchInputs] = []
        self.collectives: list[CollectiveRecord] = []

    def handle_launch_start(self, program: Program, trace: Trace) -> None:
        # A `lab.device` block in the host may change only the device index.
        trace.device = replace(self.device, card=trace.device.card)
        self.launch_inputs.append(LaunchInputs(program, trace, self.copies_arrays))

    def handle_collective(
        self, collective: AllReduce, given: list[np.ndarray], result: np.ndarray
    ) -> None:
        self.collectives.append(
            CollectiveRecord(len(self.launch_inputs), np.array(given), result.copy())
        )


def call_host(
    host: Host,
    args: tuple[object, ...],
    keywords: Mapping[str, object],
    settings: Mapping[str, Any],
    has_twin: bool = True,
) -> HostCall:
    """Call `host` on a device created from `settings`, the arguments of `lab.device`.

    With `has_twin`, each launch's arrays are copied for `provenance.find_host_arithmetic`. The
    device is not strict, so that a kernel with a finding still has an output to compare.
    """
    with use_device(Device()), device(**settings, strict=False) as selected_device:
        observer = _LaunchObserver(selected_device, has_twin)
        run = Run(host, copy.deepcopy(args), dict(keywords), selected_device)
        result = HostCall(args, run, observer.launch_inputs, collectives=observer.collectives)
        try:
            with collect_launches(run), register_observer(observer), _poison_empty_arrays(host):
                run.output = host(*run.args, **run.kwargs)
        except (Exception, SystemExit) as error:
            result.error = error
    # Copied, as a host may use the same array again in its next call.
    outputs = run.output if isinstance(run.output, tuple) else (run.output,)
    result.outputs = [
        np.array(output) if isinstance(output, np.ndarray | np.generic) else output
        for output in outputs
    ]
    return result


def get_device_settings(device: Device) -> dict[str, object]:
    """Return the `settings` with which `call_host` runs on a device like `device`."""
    return {"name": device.chip, "warm": device.warm, "max_instructions": device.max_instructions}


@contextmanager
def _poison_empty_arrays(host: Host) -> Iterator[None]:
    """Make `np.empty` give NaN in the learner's code: reused memory may hold a right answer.

    NumPy is left as it is. In the modules of `host` and its helpers, the globals that name it are
    rebound to a copy, whose two functions fill their result in this thread only.
    """
    numpy_copy = ModuleType(np.__name__)
    poisoned = {"empty": _poison_result(np.empty), "empty_like": _poison_result(np.empty_like)}
    vars(numpy_copy).update(vars(np) | poisoned)
    replacements: dict[int, object] = {
        id(getattr(np, name)): value for name, value in poisoned.items()
    }
    replacements[id(np)] = numpy_copy
    with ExitStack() as stack:
        for function in find_learner_functions(inspect.unwrap(host)):
            namespace = function.__globals__
            for name, value in get_referenced_values(function).items():
                if id(value) in replacements and namespace.get(name) is value:
                    namespace[name] = replacements[id(value)]
                    stack.callback(namespace.__setitem__, name, value)
        yield


def _poison_result(allocate: Callable[Parameters, np.ndarray]) -> Callable[Parameters, np.ndarray]:
    thread = threading.current_thread()

    def allocate_and_fill(*args: Parameters.args, **kwargs: Parameters.kwargs) -> np.ndarray:
        array = allocate(*args, **kwargs)
        is_plain = type(array) is np.ndarray and not array.dtype.hasobject
        if is_plain and threading.current_thread() is thread:
            array.ravel("K").view(np.uint8).fill(UNINITIALIZED_BYTE)
        return array

    return allocate_and_fill
