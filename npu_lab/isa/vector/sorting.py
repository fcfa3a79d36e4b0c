"""`sort32` and `mrg_sort`: the chip sorts 32 scores at a time, and merges up to four sorted lists.

Both write records of 8 bytes, largest score first: the score at byte 0 and a uint32 index at byte
4. Records are stored in a tensor of the score's dtype. The sort is stable.

Assumed, since it is undocumented: the lower-numbered list wins a tie, +0 equals -0, every NaN ranks
    above inf, and the two padding bytes after a float16 score are 0.
"""

from dataclasses import replace
from itertools import accumulate
from typing import NamedTuple, cast

import numpy as np

from npu_lab.isa.composite import NO_ARGUMENT
from npu_lab.isa.core import Core, DecodeContext, DecodedInstruction, Opcode
from npu_lab.isa.launch import U8, U12, check_range, require_dtype
from npu_lab.isa.operands import decode_contiguous_operand, decode_indexed_operand
from npu_lab.isa.overlap import require_disjoint
from npu_lab.isa.tensors import UbTensor
from npu_lab.machine.dtypes import FLOATS, uint32
from npu_lab.machine.findings import FindingTemplate
from npu_lab.machine.memory import Span
from npu_lab.machine.source_location import Argument, SourceLocation
from npu_lab.machine.trace import Access, Action, Flow, LanePermutation, Record, V
from npu_lab.text.i18n import N_

RECORD_BYTES = 8
RUN_LENGTH = 32  # the number of scores that one repeat of sort32 sorts


def _compute_sort_keys(scores: np.ndarray) -> np.ndarray:
    """Return keys that ascend as `scores` descend, with NaN first."""
    wide = scores.astype(np.float64)
    return np.where(np.isnan(wide), -np.inf, -wide.clip(-1e300, 1e300))


def _argsort_descending(scores: np.ndarray) -> np.ndarray:
    return np.argsort(_compute_sort_keys(scores), axis=-1, kind="stable")


def _decode_sort32(context: DecodeContext[int]) -> DecodedInstruction:
    context.require_same_dtype(0, 1)
    require_dtype(context.core, context.site, context.tensors[2].dtype, uint32)
    repeats = check_range(context.core, context.site, "repeat_time", context.form, U8)
    if not repeats:
        return context.create_no_op()
    dtype, count = context.tensors[0].dtype, RUN_LENGTH * repeats
    width = RECORD_BYTES // dtype.size
    dst = decode_contiguous_operand(context, 0, count * width)
    src = decode_contiguous_operand(context, 1, count)
    index = decode_contiguous_operand(context, 2, count)
    for source in (src, index):
        require_disjoint(context, dst.access, source.access)
    scores, indices = (operand.memory.reshape(-1, repeats, RUN_LENGTH) for operand in (src, index))
    words = dst.memory.view(np.uint32).reshape(-1, repeats, RUN_LENGTH, 2)

    def sort_runs() -> None:
        order = _argsort_descending(scores)
        fields = scores.view(f"u{dtype.size}"), indices
        words[...] = np.stack(
            [np.take_along_axis(operand, order, -1) for operand in fields], axis=-1
        )

    def get_permutation(control_data: bytes) -> LanePermutation:
        order = _argsort_descending(
            np.frombuffer(control_data, dtype.numpy).reshape(repeats, RUN_LENGTH)
        )
        source_indices = order + RUN_LENGTH * np.arange(repeats)[:, None]
        is_index = np.tile(np.arange(width) >= width // 2, count)
        return LanePermutation(np.where(is_index, 1, -1), source_indices.repeat(width))

    # One uninitialized score can sort to any of the 32 positions, so it taints all of them.
    src.access.is_control = True
    accesses = (src.access, index.access), (dst.access,)
    record = Record(
        context.site, Action.VECTOR, V, "sort", *accesses, repeats, context.op.flow, get_permutation
    )
    record.groups = repeats
    return DecodedInstruction(record, sort_runs, read_control_data=lambda: src.memory)


class MergeForm(NamedTuple):
    lengths: tuple[int, ...]  # the record count of each input list
    repeats: int = 1
    suspends: bool = False  # whether it stops as soon as one list is exhausted


NOT_SORTED = FindingTemplate(
    "bad-parameter",
    N_("list {number} of {call} is not sorted"),
    (N_("record {index:,} has the score {score:g}, after {before:g}"),),
    N_(
        "A merge only ever compares the heads of its lists, so each must already descend. What a "
        "board makes of any other list is not documented."
    ),
    N_(
        "check each list's start and length. {api.sort32} sorts runs of 32 records, a length "
        "counts records, and a record takes {width} elements of {dtype}."
    ),
)
CANNOT_REPEAT = FindingTemplate(
    "bad-parameter",
    N_("{call} cannot repeat this merge"),
    (),
    N_(
        "More than one repeat needs four lists of one length that lie end to end, and no "
        "suspension. Each repeat then moves on by those four lists."
    ),
    N_("merge the full groups of four in one call, and what is left over in another."),
)
WRONG_VALID_BIT = FindingTemplate(
    "bad-parameter",
    N_("`{say.valid_bit}` of {call} is {value}, with {list_count} lists given"),
    (),
    N_("It has a bit for each list, and the chip merges only the first two, three or four."),
    N_("pass 3 for two lists, 7 for three, or 15 for four."),
)
NO_MERGE_RESULT = FindingTemplate(
    "bad-parameter",
    N_("{call} reads the counts of a merge, and this kernel has made none"),
    (),
    N_("The register outlives a launch, so a board gives whatever the last kernel left in it."),
    N_("call {api.mrg_sort} first."),
)


def _check_merge(context: DecodeContext[MergeForm]) -> MergeForm:
    core, site, form = context.core, context.site, context.form
    context.require_same_dtype(*range(len(context.tensors)))
    lengths = tuple(
        check_range(core, site, "element_lengths", length, U12) for length in form.lengths
    )
    repeats = check_range(core, site, "repeat_times", form.repeats, U8)
    if repeats > 1:
        gaps = np.diff(
            [
                context.get_local_tensor(position).start
                for position in range(1, len(context.tensors))
            ]
        )
        is_contiguous = (gaps == lengths[0] * RECORD_BYTES).all()
        if lengths != lengths[:1] * 4 or form.suspends or not is_contiguous:
            core.raise_finding(CANNOT_REPEAT, site, call=site.call)
    return MergeForm(lengths, repeats, form.suspends)


class _Merger:
    """A decoded merge. Its arrays are [core, repeat, record], with the lists concatenated."""

    def __init__(self, context: DecodeContext[MergeForm], form: MergeForm) -> None:
        self.context, self.form, self.dtype = context, form, context.tensors[0].dtype
        self.width, self.total = RECORD_BYTES // self.dtype.size, sum(form.lengths)
        self.dst = decode_contiguous_operand(context, 0, form.repeats * self.total * self.width)
        self.ends = np.array(list(accumulate(form.lengths)))
        self.nonempty_lists = [
            list_index for list_index, length in enumerate(form.lengths) if length
        ]
        self.lists: list[np.ndarray] = []
        self.record_accesses: list[Access] = []  # per list: all its records, and only its scores
        self.score_accesses: list[Access] = []
        for list_index in self.nonempty_lists:
            self._add_list(list_index)

    def _add_list(self, list_index: int) -> None:
        context, length = self.context, self.form.lengths[list_index]
        starts = np.arange(self.form.repeats)[:, None] * self.total * self.width
        lanes = starts + np.arange(length * self.width)
        records = decode_indexed_operand(context, 1 + list_index, lanes, RECORD_BYTES)
        require_disjoint(context, self.dst.access, records.access)
        self.lists.append(records.read_lanes().view(np.uint64))
        self.record_accesses.append(records.access)
        self.score_accesses.append(
            replace(records.access, lanes=lanes[:, :: self.width], is_control=True)
        )

    def read_scores(self) -> np.ndarray:
        parts = [records.view(self.dtype.numpy)[..., :: self.width] for records in self.lists]
        return np.concatenate(parts, axis=-1)

    def get_written_mask(self, order: np.ndarray) -> np.ndarray:
        """Return which output records are written. Assumed: an empty list does not suspend."""
        if not self.form.suspends:
            return np.ones(order.shape, bool)
        is_last = np.isin(order, self.ends[self.nonempty_lists] - 1)
        return np.arange(self.total) <= is_last.argmax(axis=-1)[..., None]

    def merge_lists(self) -> np.ndarray:
        """Merge, and return the number of records taken from each list, as [core, list]."""
        order = _argsort_descending(self.read_scores())
        merged = np.take_along_axis(np.concatenate(self.lists, axis=-1), order, -1)
        written = self.get_written_mask(order)
        np.copyto(self.dst.memory.view(np.uint64).reshape(order.shape), merged, where=written)
        below = [((order[:, -1] < end) & written[:, -1]).sum(axis=-1) for end in self.ends]
        return np.diff(below, axis=0, prepend=0).T

    def check_order(self, core: Core) -> None:
        scores = self.read_scores()
        keys = _compute_sort_keys(scores)
        is_unsorted = keys[..., 1:] < keys[..., :-1]
        is_unsorted[..., self.ends[self.nonempty_lists][:-1] - 1] = (
            False  # ignore the boundaries between lists
        )
        if is_unsorted.any():
            row, repeat, index = np.argwhere(is_unsorted)[0].tolist()
            list_index = int(np.searchsorted(self.ends, index, side="right"))
            before, score = scores[row, repeat, index : index + 2].tolist()
            index += 1 + self.form.lengths[list_index] - int(self.ends[list_index])
            message_arguments = {
                "number": list_index + 1,
                "index": index,
                "score": score,
                "before": before,
            }
            site = self.context.site
            core.report_finding(
                NOT_SORTED,
                site,
                call=site.call,
                width=self.width,
                dtype=self.dtype,
                **message_arguments,
            )

    def _decode_order(self, control_data: bytes) -> np.ndarray:
        return _argsort_descending(
            np.frombuffer(control_data, self.dtype.numpy).reshape(-1, self.total)
        )

    def get_permutation(self, control_data: bytes) -> LanePermutation:
        order, ends = self._decode_order(control_data), self.ends[self.nonempty_lists]
        source = np.searchsorted(ends, order, side="right")
        index = order - np.append(0, ends)[source] + np.arange(len(order))[:, None] * self.total
        elements = index[..., None] * self.width + np.arange(self.width)
        return LanePermutation(source.repeat(self.width), elements.reshape(-1))

    def get_undefined_span(self, control_data: bytes) -> Span:
        start, stop = self.dst.access.spans[0]
        return start + RECORD_BYTES * int(
            self.get_written_mask(self._decode_order(control_data)).sum()
        ), stop


def _decode_merge(context: DecodeContext[MergeForm]) -> DecodedInstruction:
    form = _check_merge(context)
    if not (count := form.repeats * sum(form.lengths)):
        return context.create_no_op()
    merger = _Merger(context, form)
    # A merge suspends so that the scalar unit can read its counts. Assumed: that unit waits for it.
    action = Action.ROUTINE if form.suspends else Action.VECTOR
    accesses = (*merger.record_accesses, *merger.score_accesses), (merger.dst.access,)
    record = Record(
        context.site, action, V, "sort", *accesses, -(-count // RUN_LENGTH), context.op.flow
    )
    record.permutation, record.groups = merger.get_permutation, form.repeats
    record.get_undefined_span = merger.get_undefined_span if form.suspends else None

    def validate_order(core: Core) -> Record:
        merger.check_order(core)
        return record

    return DecodedInstruction(
        record,
        merger.merge_lists,
        read_control_data=merger.read_scores,
        validate_control_data=validate_order,
    )


def mrg_sort(
    core: Core,
    site: SourceLocation,
    dst: UbTensor,
    lists: tuple[UbTensor, ...],
    valid_bit: int,
    form: MergeForm,
) -> None:
    """Merge the lists that `valid_bit` selects. `form` has a length for each of the four."""
    selected_count = valid_bit.bit_length()
    if valid_bit not in (3, 7, 15) or selected_count > min(len(lists), len(form.lengths)):
        list_count = min(len(lists), len(form.lengths))
        core.raise_finding(
            WRONG_VALID_BIT, site, call=site.call, value=valid_bit, list_count=list_count
        )
    form = form._replace(lengths=form.lengths[:selected_count])
    merge_counts = core.issue_instruction(site, MRG_SORT, (dst, *lists[:selected_count]), form)
    core.merge_counts = np.zeros((len(core.launch.ub), 4), np.int64)
    if merge_counts is not None:
        core.merge_counts[:, :selected_count] = cast(np.ndarray, merge_counts)


def get_mrg_sort_result(core: Core, site: SourceLocation) -> np.ndarray:
    """Return the number of records that the last merge took from each list, as [core, list]."""
    if core.merge_counts is None:
        core.raise_finding(NO_MERGE_RESULT, site, call=site.call)
    return core.merge_counts


SORT32: Opcode[int] = Opcode(
    "sort32", _decode_sort32, ("dst", "src0", "src1"), FLOATS, "sort", Flow.PERMUTATION
)
# The lists are passed in a struct, so they have no argument index and use their field names.
_LISTS: tuple[Argument, ...] = tuple(
    (NO_ARGUMENT, f"src{list_index}") for list_index in range(1, 5)
)
MRG_SORT: Opcode[MergeForm] = Opcode(
    "mrg_sort",
    _decode_merge,
    ("dst", "src1", "src2", "src3", "src4"),
    FLOATS,
    "sort",
    Flow.PERMUTATION,
    arguments=((0, "dst"), *_LISTS),
)
