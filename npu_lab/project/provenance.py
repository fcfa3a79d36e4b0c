"""Checking that a project's kernels, and not its host, computed the outputs.

As for exercises, the host is called twice with different values, and `checking.provenance` traces
each value through both calls. The probe inputs are generated here, so a project cannot alter them.
"""

from collections.abc import Callable, Sequence

import numpy as np

from npu_lab.checking import provenance
from npu_lab.checking.host_call import HostCall
from npu_lab.machine.tolerance import is_integer_dtype

RULE = "The host may reshape, pad and slice. All arithmetic on the data is the kernel's."
Call = Callable[[Sequence[np.ndarray]], HostCall]


def call_with_perturbed_inputs(call: Call, inputs: Sequence[np.ndarray]) -> HostCall:
    """Run `call` on shuffled `inputs`, which keeps them within the operator's domain.

    Floats are also scaled, which changes their sum and their maximum. Integers may be offsets that
    must ascend, so if the call fails, it is repeated with the original integers.
    """
    rng = np.random.default_rng(1)
    perturbed = [rng.permutation(array.ravel()).reshape(array.shape) for array in inputs]
    perturbed = [
        x if is_integer_dtype(x.dtype) else np.asarray(x * 0.75, x.dtype) for x in perturbed
    ]
    probe_call = call(perturbed)
    if probe_call.error and any(is_integer_dtype(array.dtype) for array in inputs):
        return call(
            [old if is_integer_dtype(old.dtype) else new for old, new in zip(inputs, perturbed)]
        )
    return probe_call


def find_provenance_error(call: HostCall, probe_call: HostCall | None) -> str | None:
    """Return why the outputs of `call` do not come from its kernels, or None if they do.

    `probe_call` is None for a C++ host, which has no access to the data.
    """
    inputs = [array for array in call.args if isinstance(array, np.ndarray)]
    if not inputs[0].size or not any(array.size for array in call.arrays):
        return None
    if not call.launch_inputs:
        return "No kernel was launched. The answer must come from `kernel[cores](...)`."
    if borrowed := provenance.find_bundled_code(call.launch_inputs):
        return borrowed
    if probe_call is None:
        return None
    if probe_call.error:
        return (
            f"It fails when the same values are shuffled and scaled. {probe_call.describe_error()}"
        )
    if [array.shape for array in call.arrays] != [array.shape for array in probe_call.arrays]:
        return "The outputs' shapes change with the inputs' values."
    error = provenance.find_host_arithmetic(call, probe_call)
    return error and f"{error} {RULE}"
