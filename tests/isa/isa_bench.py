"""Like the `bench` helpers, for kernels that report findings or read uninitialized UB."""

from functools import partial

import numpy as np
from bench import allocate_scratch, collect_findings, create_round_trip_kernel, launch_kernel


def collect_body_findings(body, *arrays, **options):
    """Return the findings of `body(allocate, *tensors)`. `allocate(dtype, count)` is unwritten."""
    arrays = [array.copy() for array in arrays]
    kernel = create_round_trip_kernel(
        lambda pipe, *loaded: body(partial(allocate_scratch, pipe), *loaded), arrays
    )
    return collect_findings(launch_kernel, kernel, *arrays, **options)


def collect_body_finding_kinds(body, *arrays, **options):
    return [finding.kind for finding in collect_body_findings(body, *arrays, **options)]


def create_zeros(count, dtype=np.float32):
    return np.zeros(count, dtype)


def pack_records(scores, indices):
    """Pack `scores` and `indices` into sort records, in a tensor of the scores' dtype."""
    words = np.stack([scores.view(f"u{scores.itemsize}"), indices], axis=-1).astype(np.uint32)
    return words.reshape(-1).view(scores.dtype)


def unpack_records(tensor):
    """Return the scores and the indices of a tensor of sort records."""
    return tensor[:: 8 // tensor.itemsize], tensor.view(np.uint32)[1::2]
