"""The C++ spelling of the terms in findings, and the names of a call's arguments."""

import linecache
import re
from collections.abc import Sequence
from functools import lru_cache

from npu_lab.ascendc.toolchain.instrument import Mark
from npu_lab.ascendc.toolchain.sources import Source, find_bracket_end, split_arguments
from npu_lab.machine.source_location import ArgumentName, CallNames, Language, SourceLocation

TYPE_NAMES = {
    **{f"{u}int{bits}": f"{u}int{bits}_t" for u in ("", "u") for bits in (8, 16, 32, 64)},
    **{"float16": "half", "bfloat16": "bfloat16_t", "float32": "float", "float64": "double"},
}
# Any other term is a call, such as data_copy_pad, or one of the parameters below.
_SPELLINGS = TYPE_NAMES | {
    "language": "Ascend C",
    "enque": "EnQue",
    "deque": "DeQue",
    "deque_any_dtype": "DeQue<T>()",
    "fetch_event_id": "FetchEventID",
    "set_atomic": "SetAtomic*",
    "first_round_mode": "RoundMode::{first}",
    "hand_over": "{queue}.EnQue({name})",
    "take_over": "{name} = {queue}.DeQue<{dtype}>()",
    "set_event": "AscendC::SetFlag<AscendC::HardEvent::{event}>({event_id})",
    "wait_event": "AscendC::WaitFlag<AscendC::HardEvent::{event}>({event_id})",
    "barrier_on_pipe": "AscendC::PipeBarrier<PIPE_{pipe}>()",
    "is_pad_on": "isPad = true",
    "is_pad": "isPad",
    "ceildiv": "DivCeil",
    "false": "false",
    "floor_share": "n / cores",
    "mixed_kernel_type": "KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_MIX_AIV_1_0)",
    "new_pipe": "TPipe pipe",
    "new_queue": "TQue<position, depth>",
    "no_padding": "DataCopyPadExtParams<{dtype}>()",
    "one_exact_burst": "DataCopyExtParams(1, count * {size}, 0, 0, 0)",
    "size_of_dtype": "sizeof(T)",
    "tail_count": "count = left > tile ? tile : left",
    "unit_deq_scale": "SetDeqScale(static_cast<half>(1.0f))",
    "repeat_times": "repeatTime",
    "event_id": "eventID",
}
_PARAMETER = re.compile(
    r"scalar|inner|outter|[nk]|.*_(lengths?|shape|base|[mk])"
    r"|mask|count|num|len|size|addr|.*_(stride|size|len|padding|offset|mode|cores|time|count|bit)"
)
# Display names for LLVM opcodes and internal functions.
_CALLS = dict.fromkeys(("load", "store", "call"), "*pointer") | {"ReadTiling": "GET_TILING_DATA"}
_OBJECT = r"(?:\w+(?:\[[^][]*\])?(?:\.|->))*\w+(?:\[[^][]*\]|\(\))?"
_RECEIVER = re.compile(rf"({_OBJECT})\s*(?:\.|->)\s*(?:template\s+)?$")
_TARGET = re.compile(rf"({_OBJECT})\s*=\s*(?:\w+::)*$")
_BODY = re.compile(r"[\w\s]*(?::[^;{]*)?\{")  # what follows the parameters of a definition
_CALLEE = re.compile(r"(?:\w*::)*(\w+)\s*(?:<[^(){};]*>)?\s*[({]")


class Cpp(Language):
    """The `Language` of one build's sources."""

    def __init__(self, sources: Sequence[Source]) -> None:
        self.sources = sources
        self._by_file = {source.file: source for source in sources}

    def register_sources(self) -> None:
        """Put the compiled text of each source in `linecache`, from which findings quote."""
        for source in self.sources:
            lines = [f"{line}\n" for line in source.lines]
            linecache.cache[source.file] = len(source.text), None, lines, source.file

    def resolve_mark(self, mark: Mark) -> SourceLocation:
        file, line, column, function = mark.location
        call = _CALLS.get(mark.step, mark.step)
        return SourceLocation(self.sources[file].file, line, call, function, column, self)

    def spell_term(self, term: str) -> str:
        if term in _SPELLINGS:
            return _SPELLINGS[term]
        first, *rest = term.split("_")
        is_parameter = _PARAMETER.fullmatch(term) and not term.startswith(("set_", "get_"))
        return (first if is_parameter else first.capitalize()) + "".join(map(str.capitalize, rest))

    def get_call_names(self, site: SourceLocation) -> CallNames:
        source = self._by_file[site.file]
        return _parse_call_names(source.code, source.get_offset(site.line, site.column), site.call)

    def get_function_lines(self, location: SourceLocation) -> range:
        source = self._by_file[location.file]
        headings = re.finditer(rf"\b{re.escape(location.function)}\s*(?:<[^()]*>)?\(", source.code)
        for heading in headings:
            body = _BODY.match(source.code, find_bracket_end(source.code, heading.end() - 1))
            if body:
                ends = heading.start(), find_bracket_end(source.code, body.end() - 1)
                first, last = (source.code.count("\n", 0, end) + 1 for end in ends)
                if first <= location.line <= last:
                    return range(first, last + 1)
        return super().get_function_lines(location)


@lru_cache(maxsize=1024)
def _parse_call_names(code: str, offset: int, call: str) -> CallNames:
    """Parse the receiver, assignment target and arguments of `call` at `offset` in `code`.

    The compiler's column points at the start of a call, a method's name or a new variable.
    """
    callee = _CALLEE.match(code, offset)
    if callee is None:
        return CallNames({})
    before = code[max(offset - 200, 0) : offset]
    if callee[1] != call:  # It is `LocalTensor<T> name(...)`, or a macro that hides the call.
        return CallNames({}, target=callee[1] if call == "LocalTensor" else "")
    receiver = _RECEIVER.search(before)
    target = _TARGET.search(before[: receiver.start()] if receiver else before)
    arguments: dict[int | str, ArgumentName] = dict(
        enumerate(map(_parse_argument_name, split_arguments(code, callee.end() - 1)))
    )
    expressions = (_normalize_expression(match[1]) if match else "" for match in (receiver, target))
    return CallNames(arguments, *expressions)


def _parse_argument_name(argument: str) -> ArgumentName:
    """Parse `argument`: `xGm[i * TILE]` gives the name xGm, marked as sliced."""
    sliced = re.fullmatch(r"(.+?)\s*\[(?:[^][]|\[[^][]*\])*\]", argument, re.DOTALL)
    return ArgumentName(_normalize_expression(sliced[1] if sliced else argument), bool(sliced))


def _normalize_expression(expression: str) -> str:
    return " ".join(expression.split()).removeprefix("this->")
