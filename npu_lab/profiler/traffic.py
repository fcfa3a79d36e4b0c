"""The bytes that launches move between GM and UB, compared with the minimum.

The minimum is one read of each input and one write of each result. Data that is stored to GM and
read back, in a workspace or between launches, could in principle stay on the chip.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from npu_lab.machine.memory import GmArray, merge_spans
from npu_lab.machine.trace import Trace, Transfer

Phase = tuple[int, int]  # launch index, and the number of sync_all barriers passed


@dataclass(eq=False)
class TensorTraffic:
    """The traffic of one host array, over all launches that receive it."""

    name: str
    arrays: list[GmArray] = field(default_factory=list)
    read_bytes: int = 0
    write_bytes: int = 0
    min_read_bytes: int = 0
    min_write_bytes: int = 0

    @property
    def size_bytes(self) -> int:
        return self.arrays[0].size_bytes

    @property
    def moved_bytes(self) -> int:
        return self.read_bytes + self.write_bytes

    @property
    def min_bytes(self) -> int:
        return self.min_read_bytes + self.min_write_bytes


def compute_tensor_traffic(traces: Sequence[Trace], output: object = None) -> list[TensorTraffic]:
    """Return the traffic of each tensor. `output` is the host's return value, if known."""
    tensors = _group_tensors(traces)
    accesses: dict[GmArray, dict[Phase, dict[int, list[Transfer]]]] = {}
    for tensor in tensors:
        accesses |= dict.fromkeys(tensor.arrays, {})  # one dict, shared by all its launches
    for launch, trace in enumerate(traces):
        for number, core, _steps, transfers in trace.list_phases():
            for transfer in transfers:
                phase = accesses[transfer.array].setdefault((launch, number), {})
                phase.setdefault(core.block, []).append(transfer)
    outputs = output if isinstance(output, tuple | list) else [output]
    for tensor in tensors:
        host, phases = tensor.arrays[0].host, accesses[tensor.arrays[0]]
        is_returned = any(
            isinstance(o, np.ndarray) and np.may_share_memory(o, host) for o in outputs
        )
        if phases:
            _fill_totals(
                tensor, [list(phases[phase].values()) for phase in sorted(phases)], is_returned
            )
    return tensors


def _group_tensors(traces: Sequence[Trace]) -> list[TensorTraffic]:
    """Group arrays by host address, since one launch's `y` may be the next one's `x`."""
    tensors_by_key: dict[tuple[int, int], TensorTraffic] = {}
    for array in (array for trace in traces for array in trace.arrays):
        key = (array.host.__array_interface__["data"][0], array.size_bytes)
        if key not in tensors_by_key:
            duplicate_count = sum(
                other.arrays[0].name == array.name for other in tensors_by_key.values()
            )
            name = f"{array.name} ({duplicate_count + 1})" if duplicate_count else array.name
            tensors_by_key[key] = TensorTraffic(name)
        tensors_by_key[key].arrays.append(array)
    return list(tensors_by_key.values())


def _fill_totals(
    tensor: TensorTraffic, phases: list[list[list[Transfer]]], is_returned: bool
) -> None:
    """Fill in the totals from each core's transfers in each phase."""
    transfers = [transfer for phase in phases for core in phase for transfer in core]
    reads = [transfer for transfer in transfers if not transfer.is_write]
    writes = [transfer for transfer in transfers if transfer.is_write]
    tensor.read_bytes = sum(transfer.size_bytes for transfer in reads)
    tensor.write_bytes = sum(transfer.size_bytes for transfer in writes)
    if any(not core[0].is_write for core in phases[0]):  # read first: an input
        tensor.min_read_bytes = _count_distinct_bytes(reads)
    if is_returned or any(core[-1].is_write for core in phases[-1]):  # written last: a result
        tensor.min_write_bytes = _count_distinct_bytes(writes)


def _count_distinct_bytes(transfers: Iterable[Transfer]) -> int:
    spans = merge_spans(span for transfer in transfers for span in transfer.spans)
    return sum(stop - start for start, stop in spans)
