"""Finding an `exp` that overflows, by calling the host again and reading each operand.

An output with NaN in it does not show which instruction made it, and the trace holds no values.
"""

import math

import numpy as np

from npu_lab.checking.host_call import call_host, get_device_settings
from npu_lab.isa.core import Effect, ExecutionHook, Value
from npu_lab.isa.launch import Launch
from npu_lab.isa.vector.elementwise import EXP
from npu_lab.machine.tolerance import get_float_limits
from npu_lab.machine.trace import Record
from npu_lab.runtime.observers import Observer, register_observer
from npu_lab.runtime.run import Run
from npu_lab.text.i18n import _


def describe_exp_overflow(run: Run) -> str | None:
    """Return a sentence on the first `exp` of `run` that gives infinity for a finite operand."""
    with register_observer(_ExpObserver()) as observer:
        call_host(
            run.function, run.args, run.kwargs, get_device_settings(run.device), has_twin=False
        )
    return observer.overflow


class _ExpObserver(Observer):
    hooks_instructions = True
    overflow: str | None = None

    def create_hook(self, launch: Launch, block: int) -> ExecutionHook:
        def execute_instruction(
            _step: int, record: Record, effect: Effect, inputs: tuple[object, ...]
        ) -> Value:
            if record.opcode == EXP.name and self.overflow is None:
                self.overflow = _check_operand(record, launch.local_memory[0])
            return effect(*inputs)

        return execute_instruction


def _check_operand(record: Record, local_memory: np.ndarray) -> str | None:
    [source] = record.reads
    values = np.concatenate([local_memory[start:stop] for start, stop in source.spans])
    values = values.view(source.dtype)
    operand = float(values.max(initial=0, where=np.isfinite(values)))
    threshold = math.log(get_float_limits(source.dtype)[2])
    if operand <= threshold:
        return None
    text = _(
        "On line {line}, `{name}` overflows on {operand:.6g}: its limit in {dtype_name} is "
        "{threshold:.4g}."
    )
    return text.format(
        line=record.site.line,
        name=record.opcode if record.api else record.call,
        operand=operand,
        dtype_name=source.dtype.name,
        threshold=threshold,
    )
