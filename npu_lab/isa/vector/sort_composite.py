"""`sort` and `extract`: library routines built on `sort32`, `mrg_sort` and `gather_mask`."""

from npu_lab.isa.composite import CompositeEmitter, OperandSlice
from npu_lab.isa.core import Core
from npu_lab.isa.launch import U8, check_range, require_dtype
from npu_lab.isa.sync import issue_bookkeeping
from npu_lab.isa.vector.gather_mask import GATHER_BY_PATTERN, Compaction
from npu_lab.isa.vector.sorting import MRG_SORT, RECORD_BYTES, RUN_LENGTH, SORT32, MergeForm
from npu_lab.machine.dtypes import FLOATS, float16, uint32
from npu_lab.machine.findings import FindingTemplate, MessageArgument
from npu_lab.machine.source_location import SourceLocation
from npu_lab.text.i18n import N_


def sort(
    core: Core,
    site: SourceLocation,
    dst: OperandSlice,
    scores: OperandSlice,
    indices: OperandSlice,
    tmp: OperandSlice,
    repeats: int,
    is_full: bool,
) -> None:
    """Sort into runs of 32 records, or one list if `is_full`. The merge schedule is assumed."""
    emitter = CompositeEmitter(core, site, "Sort")
    count = RUN_LENGTH * check_range(core, site, "repeat_time", repeats, U8)
    runs = _list_run_lengths(count) if is_full else []
    tmp = tmp.view_as(dst.dtype)
    if runs:
        emitter.require_disjoint(
            emitter.check_operand(tmp, count * RECORD_BYTES // dst.dtype.size),
            *(emitter.check_operand(operand, count) for operand in (scores, indices)),
        )
    # Passes alternate between the two tensors, and the last must write dst.
    current, alternate = (tmp, dst) if len(runs) % 2 else (dst, tmp)
    emitter.issue_instruction(SORT32, (current, scores, indices), count // RUN_LENGTH)
    if runs:
        merge_runs(emitter, current, alternate, count)


def _list_run_lengths(count: int) -> list[int]:
    """Return the length of the sorted runs before each merge pass over `count` records."""
    return [
        run for run in (RUN_LENGTH, 4 * RUN_LENGTH, 16 * RUN_LENGTH, 64 * RUN_LENGTH) if run < count
    ]


def merge_runs(
    emitter: CompositeEmitter, current: OperandSlice, alternate: OperandSlice, count: int
) -> OperandSlice:
    """Merge the `sort32` output in `current` into one list, and return the tensor that has it."""
    for run in _list_run_lengths(count):
        _issue_merge_pass(emitter, alternate, current, run, count)
        current, alternate = alternate, current
    return current


def _issue_merge_pass(
    emitter: CompositeEmitter, dst: OperandSlice, src: OperandSlice, run: int, count: int
) -> None:
    """Merge each group of four sorted runs of `run` records. The last group may be short."""
    width = RECORD_BYTES // dst.dtype.size
    groups, remainder = divmod(count, 4 * run)
    tail = tuple(min(run, remainder - first) for first in range(0, remainder, run))
    for first, form in ((0, MergeForm((run,) * 4, groups)), (count - remainder, MergeForm(tail))):
        if form.repeats and form.lengths:
            lists = [src[(first + index * run) * width :] for index in range(len(form.lengths))]
            emitter.issue_instruction(MRG_SORT, (dst[first * width :], *lists), form)


INDICES_OVERRUN = FindingTemplate(
    "out-of-bounds",
    N_("{call} on {say.float16} writes twice as many indices as you asked for"),
    (N_("writes {written:,} indices, and `{name}` has room for {capacity:,}"),),
    N_(
        "The vendor's source for this chip runs the pass over the indices for twice the repeats. "
        "The surplus is garbage, and on a board it lands in the next buffer. The emulator drops it."
    ),
    N_("give `{name}` room for {written:,} indices, or take them with {api.gather_mask}."),
    is_warning=True,
)


def extract(
    core: Core,
    site: SourceLocation,
    values: OperandSlice,
    indices: OperandSlice,
    records: OperandSlice,
    repeats: int,
) -> None:
    """Split 32 records per repeat into their scores and their indices."""
    emitter = CompositeEmitter(core, site, "Extract")
    require_dtype(core, site, records.dtype, *FLOATS)
    require_dtype(core, site, indices.dtype, uint32)
    count, words = RUN_LENGTH * repeats, records.view_as(uint32)
    is_half = records.dtype is float16
    emitter.issue_instruction(
        GATHER_BY_PATTERN, (values, records), Compaction(3 if is_half else 1, None, repeats)
    )
    emitter.issue_instruction(GATHER_BY_PATTERN, (indices, words), Compaction(2, None, repeats))
    if is_half and count <= indices.size < 2 * count:
        message_arguments: dict[str, MessageArgument] = {
            "written": 2 * count,
            "capacity": indices.size,
            "name": site.get_argument_name(*indices.argument),
        }
        core.report_finding(INDICES_OVERRUN, site, call=site.call, **message_arguments)
    elif is_half and 0 < count <= indices.size:
        surplus = indices[count:]
        emitter.issue_instruction(GATHER_BY_PATTERN, (surplus, words), Compaction(2, None, repeats))
        issue_bookkeeping(core, site, "flag", ((surplus.start, surplus[count:].start),))
