"""pyasc's sorting instructions, which are implemented in `isa/vector/sorting.py`.

They write records of 8 bytes, a score and its uint32 index, into a tensor of the score's dtype.
"""

from collections.abc import Callable, Sequence
from typing import NoReturn, cast

from npu_lab.asc.arguments import (
    Int,
    bind_overload,
    define_overload,
    require_element_dtype,
    require_int,
    to_scalar,
)
from npu_lab.asc.bindings.dispatch import (
    check_ub_operands,
    issue_instruction,
    label_operands,
    require_bool,
    set_function_name,
)
from npu_lab.asc.bindings.params import Params
from npu_lab.asc.context import get_current_core, reject_argument
from npu_lab.asc.scalar import Scalar
from npu_lab.asc.source import get_call_site
from npu_lab.asc.tensor import LocalTensor
from npu_lab.isa import unsupported
from npu_lab.isa.launch import require_dtype
from npu_lab.isa.vector import sort_composite, sorting
from npu_lab.machine.dtypes import DataType, uint16


class MrgSortSrcList(Params):
    """The two to four sorted lists of a merge. Each may start on any record."""

    def __init__(
        self,
        dtype: DataType,
        src1: LocalTensor,
        src2: LocalTensor,
        src3: LocalTensor | None = None,
        src4: LocalTensor | None = None,
    ) -> None:
        self.__dict__["values"] = dtype, src1, src2, src3, src4


class MrgSort4Info(Params):
    """The four lengths count records. `valid_bit` is 3, 7 or 15 for two, three or four lists."""

    def __init__(
        self,
        element_lengths: Sequence[Int],
        if_exhausted_suspension: bool = False,
        valid_bit: Int = 15,
        repeat_times: Int = 1,
    ) -> None:
        self.__dict__["values"] = element_lengths, if_exhausted_suspension, valid_bit, repeat_times


def sort32(dst: LocalTensor, src0: LocalTensor, src1: LocalTensor, repeat_time: Int) -> None:
    """Sort each 32 scores of `src0`, with their indices in `src1`. Ascend C: Sort32."""
    issue_instruction(
        sorting.SORT32, (dst, src0, src1), require_int("sort32", "repeat_time", repeat_time)
    )


_WITH_INFO = define_overload("params")
_WITH_SEPARATE_FIELDS = define_overload(
    "element_count_list", "sorted_num", "valid_bit", "repeat_time", is_exhausted_suspension=False
)


def mrg_sort(dst: LocalTensor, sort_list: MrgSortSrcList, *args: object, **kwargs: object) -> None:
    """Merge sorted lists. End the call with an `asc.MrgSort4Info`. Ascend C: MrgSort.

    pyasc's longer form copies `sorted_num`, so only `get_mrg_sort_result` gives the counts.
    """
    call = "mrg_sort"
    arguments = bind_overload(call, args, kwargs, _WITH_INFO, _WITH_SEPARATE_FIELDS)
    if "params" not in arguments:
        lengths, _counts, valid_bit, repeats, suspends = (
            arguments[name] for name in _WITH_SEPARATE_FIELDS
        )
    elif isinstance(info := arguments["params"], MrgSort4Info):
        lengths, suspends, valid_bit, repeats = info.values
    else:
        reject_argument(call, "params", info, "asc.MrgSort4Info(...)")
    if type(sort_list) is not MrgSortSrcList:
        reject_argument(call, "sort_list", sort_list, "asc.MrgSortSrcList(...)")
    if not isinstance(lengths, list | tuple) or len(lengths) != 4:
        reject_argument(call, "element_lengths", lengths, "[int, int, int, int]")
    dtype, *optional_lists = sort_list.values
    lists = tuple(cast(LocalTensor, item) for item in optional_lists if item is not None)
    site = check_ub_operands(call, sorting.MRG_SORT.operands, dst, *lists)
    require_dtype(get_current_core(), site, dst.dtype, require_element_dtype(call, dtype))
    merge = sorting.MergeForm(
        tuple(require_int(call, "element_lengths", item) for item in lengths),
        require_int(call, "repeat_times", repeats),
        bool(suspends),
    )
    valid = require_int(call, "valid_bit", valid_bit)
    sorting.mrg_sort(get_current_core(), site, dst, lists, valid, merge)


def get_mrg_sort_result() -> tuple[Scalar, ...]:
    """Return the number of records that the last merge took from each of its four lists."""
    counts = sorting.get_mrg_sort_result(get_current_core(), get_call_site("get_mrg_sort_result"))
    return tuple(to_scalar(count, uint16) for count in counts.T)


def sort(
    dst: LocalTensor,
    concat: LocalTensor,
    index: LocalTensor,
    tmp: LocalTensor,
    repeat_time: Int,
    is_full_sort: bool = False,
) -> None:
    """Sort `32 * repeat_time` scores: in runs of 32, or all in one list. Ascend C: Sort."""
    site = get_call_site("sort")
    records, scores, indices, work = label_operands(
        site, dst=dst, concat=concat, index=index, tmp=tmp
    )
    repeats = require_int("sort", "repeat_time", repeat_time)
    is_full = require_bool("sort", "is_full_sort", is_full_sort)
    sort_composite.sort(get_current_core(), site, records, scores, indices, work, repeats, is_full)


def _bind_unavailable(name: str) -> Callable[..., NoReturn]:
    def reject_instruction(*args: object, **kwargs: object) -> NoReturn:
        """Raise a finding: only other Ascend chips have this instruction."""
        unsupported.reject_instruction(get_current_core(), get_call_site(name), name)

    return set_function_name(reject_instruction, name)


mrg_sort4 = _bind_unavailable("mrg_sort4")
rp_sort16 = _bind_unavailable("rp_sort16")
scatter = _bind_unavailable("scatter")
proposal_concat = _bind_unavailable("proposal_concat")
proposal_extract = _bind_unavailable("proposal_extract")
