"""A test bench: runs a few lines of kernel code on arrays that are already in UB."""

import numpy as np

import npu_lab as lab
import npu_lab.asc as asc

E, POS = asc.HardEvent, asc.TPosition
ALL = asc.PipeID.PIPE_ALL


def launch_kernel(body, *arrays, cores=1, **options):
    """Run `body(*global_tensors)` as a kernel and return the Run. It writes `arrays` in place."""
    names = ", ".join(f"a{i}" for i in range(len(arrays)))
    scope = {"call": lambda *addresses: body(*map(create_global_tensor, addresses))}
    exec(f"def kernel({names}): call({names})", scope)
    return lab.profile(lambda: asc.jit(**options)(scope["kernel"])[cores](*arrays))


def create_global_tensor(address):
    tensor = asc.GlobalTensor()
    tensor.set_global_buffer(address)
    return tensor


def allocate_scratch(pipe, dtype, count):
    buffer = asc.TBuf(POS.VECCALC)
    pipe.init_buffer(buffer, count * dtype.sizeof())
    return buffer.get(dtype)


def create_queue(pipe, position, buffers=1, size_bytes=256, depth=1):
    result = asc.TQue(position, depth)
    pipe.init_buffer(result, buffers, size_bytes)
    return result


def set_and_wait_flag(event):
    asc.set_flag(event, 7)
    asc.wait_flag(event, 7)


def create_round_trip_kernel(body, arrays):
    """Return a kernel that loads `arrays`, runs `body(pipe, *local_tensors)`, and stores them."""

    def kernel(*tensors):
        pipe = asc.TPipe()
        sizes = [asc.DataCopyExtParams(1, array.nbytes) for array in arrays]
        loaded = [
            allocate_scratch(pipe, gm.dtype, array.size) for gm, array in zip(tensors, arrays)
        ]
        for local, gm, size in zip(loaded, tensors, sizes):
            asc.data_copy_pad(local, gm, size, asc.DataCopyPadExtParams(gm.dtype))
        asc.pipe_barrier(ALL)
        body(pipe, *loaded)
        asc.pipe_barrier(ALL)
        for local, gm, size in zip(loaded, tensors, sizes):
            asc.data_copy_pad(gm, local, size)

    return kernel


def run_in_ub(body, *arrays):
    """Load copies of `arrays`, run `body(*local_tensors)`, and return their final contents."""
    arrays = [array.copy() for array in arrays]
    assert not launch_kernel(
        create_round_trip_kernel(lambda _pipe, *loaded: body(*loaded), arrays), *arrays
    ).findings
    return arrays


def collect_findings(function, *args, **kwargs):
    try:
        return getattr(function(*args, **kwargs), "findings", [])
    except lab.KernelError as error:
        return error.findings


def collect_finding_kinds(function, *args, **kwargs):
    return [finding.kind for finding in collect_findings(function, *args, **kwargs)]


def create_ramp(count, dtype=np.float32):
    return np.arange(1, count + 1).astype(dtype)


def sample_normal(count, dtype=np.float32, seed=0):
    return np.random.default_rng(seed).standard_normal(count).astype(dtype)
