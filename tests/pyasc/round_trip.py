"""Replays the launch of a Python kernel with the Ascend C that the real pyasc emits for it."""

import contextlib
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

import npu_lab as lab
from npu_lab.asc.kernel import Kernel
from npu_lab.asc.struct import Struct
from npu_lab.machine.device import use_device
from npu_lab.machine.trace import Trace
from npu_lab.project.export.serialization import serialize_launch
from npu_lab.runtime.observers import Observer, register_observer

KERNELS_PER_FILE = 16  # Most of a small build is the header, so kernels share a file.


@dataclass(eq=False)
class RecordedLaunch:
    trace: Trace
    job: bytes  # the serialized launch, pyasc's input
    before: dict  # each array's values, by name
    after: dict | None = None

    @property
    def arguments(self):
        """The arguments of the C++ kernel, which has no ConstExpr parameters."""
        constant = Kernel(self.trace.function, {}).constexpr
        return [
            self.before[name].copy() if name in self.before else _to_plain_value(value)
            for name, value in self.trace.arguments.items()
            if name not in constant
        ]


def _to_plain_value(value):
    if isinstance(value, Struct):
        return {name: _to_plain_value(field) for name, field in vars(value).items()}
    return value


class _Recorder(Observer):
    def __init__(self):
        self.launches = []

    def handle_launch_start(self, program, trace):
        self.launches.append(RecordedLaunch(trace, serialize_launch(trace), _copy_arrays(trace)))

    def handle_launch_end(self, program, trace):
        self.launches[-1].after = _copy_arrays(trace)


def _copy_arrays(trace):
    return {array.name: array.get_values().copy() for array in trace.arrays}


def record_launches(host, *args, **kwargs):
    """Return every launch that `host` makes, including one that a finding stops."""
    with register_observer(_Recorder()) as recorder, contextlib.suppress(lab.KernelError):
        lab.profile(host, *args, **kwargs)
    return recorder.launches


def compile_sources(sources, directory):
    """Map each of pyasc's `sources` to its compiled kernel or its CompileError."""

    def compile_batch(numbers):
        path = directory / f"kernels_{numbers[0]}_{len(numbers)}.cpp"
        parts = [_wrap_in_namespace(sources[number], f"kernel{number}") for number in numbers]
        path.write_text("\n".join(['#include "kernel_operator.h"', *parts]), "utf-8")
        try:
            kernels = lab.load_ascendc(path)
        except lab.CompileError as error:
            return [error] if len(numbers) == 1 else [compile_batch([n])[0] for n in numbers]
        return [kernels[f"kernel{number}"] for number in numbers]

    indices = range(len(sources))
    groups = [indices[start : start + KERNELS_PER_FILE] for start in indices[::KERNELS_PER_FILE]]
    with ThreadPoolExecutor(2) as pool:
        return dict(
            zip(sources, (result for batch in pool.map(compile_batch, groups) for result in batch))
        )


def _wrap_in_namespace(source, name):
    renamed = re.sub(r"(__global__ __aicore__ void )\w+", rf"\1{name}", source)
    return f"namespace of_{name} {{\n{renamed}\n}}"


def find_differences(launch, kernel):
    """Describe each difference between `launch` and its replay by the C++ `kernel`."""
    trace, arguments = launch.trace, launch.arguments
    if len(arguments) < len(kernel.signature.parameters):
        arguments.append(np.zeros(1, np.uint64))  # pyasc adds the address of the barrier's flags.
    options = {"auto_sync": trace.auto_sync, "kernel_type": trace.kernel_type}
    with use_device(trace.device):
        try:
            [replay] = lab.profile(kernel[trace.blocks], *arguments, **options).launches
        except lab.KernelError as error:
            [replay] = error.run.launches
    kinds = [
        sorted({finding.kind for finding in candidate.findings}) for candidate in (trace, replay)
    ]
    if kinds[0] != kinds[1] or trace.finished != replay.finished:
        yield "\n".join([f"findings {kinds[0]} became {kinds[1]}", *map(str, replay.findings)])
    elif trace.finished:
        matching_arrays = [
            array for array in replay.arrays if _get_python_name(array) in launch.after
        ]
        for (name, values), array in zip(launch.after.items(), matching_arrays, strict=True):
            if values.tobytes() != array.get_values().tobytes():
                yield f"the bits of `{name}` differ"
        for block, cores in enumerate(zip(trace.cores, replay.cores, strict=True)):
            steps = list(map(_summarize_instructions, (trace.arrays, matching_arrays), cores))
            if steps[0] != steps[1]:
                python_step, cpp_step = next(
                    pair for pair in zip(*([*s, None] for s in steps)) if pair[0] != pair[1]
                )
                yield f"in block {block}, {python_step} became {cpp_step}"
                return


def _get_python_name(array):
    """Return the Python parameter name of `array`: pyasc renames `x` to, for example, `v1_x`."""
    return array.name.partition("_")[2]


def _summarize_instructions(arrays, core):
    """Return the instructions that `core` ran, without their source lines and names.

    pyasc's prologue, which reads the barrier's address and any struct from GM, is omitted.
    """
    outlines = {record: _summarize_record(record) for record in set(core.records)}
    steps = [outlines[record] for record in core.records]
    for transfer in core.transfers:
        is_argument = transfer.array in arrays
        steps[transfer.step] = is_argument and (
            *steps[transfer.step],
            arrays.index(transfer.array),
            *transfer[2:],
        )
    return [[(buffer.start, buffer.size_bytes) for buffer in core.buffers], *filter(None, steps)]


def _summarize_record(record):
    operands = [
        [(access.spans, access.dtype.name, access.block_stride) for access in accesses]
        for accesses in (record.reads, record.writes)
    ]
    call = record.call.replace("_", "").lower()
    fields = record.action.name, record.pipe, record.cost_class, record.repeats, record.flag
    return call, *fields, *operands, record.uninitialized
