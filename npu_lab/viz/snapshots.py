"""What both steppers share: snapshots of GM and of one block's buffers, and how they are drawn."""

from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from npu_lab.machine.memory import Buffer, GmArray, Span
from npu_lab.machine.spec import GM
from npu_lab.machine.trace import Record, Transfer
from npu_lab.profiler.traffic import compute_tensor_traffic
from npu_lab.runtime.replay import MemoryContents, Tape
from npu_lab.runtime.run import Run
from npu_lab.viz.canvas import Area
from npu_lab.viz.change_detection import NotebookBindings
from npu_lab.viz.dashboard import Dashboard
from npu_lab.viz.finding_banner import BANNER_HEIGHT, create_banners

KNOWN_COLOUR = "#dadfe4"  # of a value that has been written
STRIP_COLUMNS = 360  # the resolution of the overview of a whole tensor


class BufferSnapshot(NamedTuple):
    """An array in GM or a local buffer, at one step. The masks have an entry for each value."""

    memory: str
    name: str
    values: np.ndarray
    known: np.ndarray  # has been initialised
    changed: np.ndarray  # by this step; in time order, by an instruction that is still running
    read: np.ndarray


class Progress(NamedTuple):
    """The instructions that have finished, in order, and those of the current step."""

    finished_records: Sequence[Record]  # of one block
    current_records: Sequence[Record]
    finished_writes: Sequence[Transfer]  # of all blocks
    current_transfers: Sequence[Transfer]


class RecordedBlock:
    """The block `block` of the launch `launch` of `run`, and the `tape` of that launch."""

    def __init__(self, run: Run, launch: int, tape: Tape, block: int) -> None:
        self.run, self.launch, self.tape, self.trace = run, launch, tape, tape.trace
        self.core = self.trace.cores[block]
        self.spec = self.trace.get_core_spec(self.core)
        self._outputs = {
            tensor.arrays[0]
            for tensor in compute_tensor_traffic([self.trace])
            if tensor.write_bytes and not tensor.min_read_bytes
        }
        accesses = [a for r in dict.fromkeys(self.core.records) for a in r.reads + r.writes]
        self._dtypes = {access.buffer: access.dtype for access in reversed(accesses)}
        self.buffers = sorted(self._dtypes, key=lambda buffer: buffer.start)

    def take_snapshots(
        self, contents: MemoryContents, progress: Progress
    ) -> dict[GmArray | Buffer, BufferSnapshot]:
        """Return a snapshot of each array and then of each buffer that the block accesses."""
        local_memory, gm = contents
        return {
            **{a: self._snapshot_array(a, gm[a.name].ravel(), progress) for a in self.trace.arrays},
            **{b: self._snapshot_buffer(b, local_memory, progress) for b in self.buffers},
        }

    def _snapshot_array(
        self, array: GmArray, values: np.ndarray, progress: Progress
    ) -> BufferSnapshot:
        known, changed, read = (
            _create_mask(values, (s for t in transfers if t.array is array for s in t.spans))
            for transfers in (
                progress.finished_writes,
                [transfer for transfer in progress.current_transfers if transfer.is_write],
                [transfer for transfer in progress.current_transfers if not transfer.is_write],
            )
        )
        known |= array not in self._outputs
        return BufferSnapshot(GM, array.name, values, known, changed, read)

    def _snapshot_buffer(
        self, buffer: Buffer, local_memory: np.ndarray, progress: Progress
    ) -> BufferSnapshot:
        latest_first = dict.fromkeys(reversed(progress.finished_records))
        writes = [access for r in latest_first for access in r.writes if access.buffer == buffer]
        dtype = writes[0].dtype if writes else self._dtypes[buffer]
        stop = buffer.stop - buffer.size_bytes % dtype.itemsize
        values = local_memory[buffer.start : stop].view(dtype)
        known, changed, read = (
            _create_mask(values, (span for a in accesses for span in a.spans), buffer.start)
            for accesses in (
                writes,
                [access for record in progress.current_records for access in record.writes],
                [access for record in progress.current_records for access in record.reads],
            )
        )
        return BufferSnapshot(buffer.memory, get_buffer_name(buffer), values, known, changed, read)


class Stepper(Dashboard):
    """A slider, `step`, over the recording of one block. `shelves()` is the memory shown."""

    is_recording = True

    def __init__(
        self,
        block: RecordedBlock,
        height: int,
        step_count: int,
        start: int,
        notebook: NotebookBindings,
    ) -> None:
        self.run, self._block = block.run, block
        height += BANNER_HEIGHT * len(create_banners({"": block.run}))
        super().__init__("Stepper", height, {"step": range(step_count)}, {"step": start}, notebook)

    def get_dependencies(self) -> list[object]:
        return [self.run.function, *filter(callable, [*self.run.args, *self.run.kwargs.values()])]

    def shelves(self, steps: int | None = None) -> list[BufferSnapshot]:
        """Return the snapshots at the step `steps`, by default the slider's."""
        return list(self.take_snapshots(self.position[0] if steps is None else steps).values())

    @abstractmethod
    def take_snapshots(self, step: int) -> Mapping[GmArray | Buffer, BufferSnapshot]: ...


def get_buffer_name(buffer: Buffer) -> str:
    return buffer.name + f" #{buffer.slot}" * (buffer.slots > 1)


def _create_mask(values: np.ndarray, spans: Iterable[Span], origin: int = 0) -> np.ndarray:
    mask, size = np.zeros(values.size, bool), values.itemsize
    for start, stop in spans:
        mask[max(start - origin, 0) // size : max(-(-(stop - origin) // size), 0)] = True
    return mask


def format_element(value: float) -> str:
    return f"{float(value):.{5 if abs(float(value)) >= 1000 else 3}g}"


def draw_mask(area: Area, mask: np.ndarray, colour: str) -> None:
    """Fill the parts of the strip `area` that correspond to the True entries of `mask`."""
    if not mask.any():
        return
    columns = np.logical_or.reduceat(mask, np.arange(STRIP_COLUMNS) * mask.size // STRIP_COLUMNS)
    for start, stop in find_true_ranges(columns) * area.width / STRIP_COLUMNS:
        area.draw_box(start, 0, max(stop - start, 1), area.height, colour)


def find_true_ranges(mask: np.ndarray) -> np.ndarray:
    """Return the start and stop of each run of True in `mask`."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)
