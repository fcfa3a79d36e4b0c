"""Multiple cards: each has its own GM, and they exchange data only in collectives between launches.

A server has eight cards, each linked directly to the other seven. A kernel cannot access another
card's GM. So the host launches on each card, calls HCCL to combine their arrays, and launches
again. An ordinary NumPy array belongs to no card: as in pyasc, a launch copies it in and out.
"""

import functools
import sys
import weakref
from collections.abc import Iterator, Sequence

import numpy as np

from npu_lab.machine.device import current_device, require_card
from npu_lab.machine.findings import Finding, FindingTemplate
from npu_lab.machine.source_location import SourceLocation
from npu_lab.machine.trace import AllReduce, Trace
from npu_lab.runtime.observers import get_active_observers
from npu_lab.text.i18n import N_

OPERATIONS = {"sum": np.add, "max": np.maximum, "min": np.minimum, "prod": np.multiply}
DTYPES = ("int8", "int16", "int32", "int64", "float16", "bfloat16", "float32")
_card_by_array_id: dict[int, int] = {}  # the card of each device array, by the array's id


def to_card(array: np.ndarray, card: int) -> np.ndarray:
    """Return a copy of `array` in the GM of `card`. Only launches on that card may access it."""
    require_card(card)
    copy = np.array(array, order="C")
    _card_by_array_id[id(copy)] = card
    weakref.finalize(copy, _card_by_array_id.pop, id(copy))
    return copy


def get_card(array: np.ndarray) -> int | None:
    """Return the card that holds `array` or its base, or None for a host array."""
    return _card_by_array_id.get(id(array if array.base is None else array.base))


def all_reduce(arrays: Sequence[np.ndarray], op: str = "sum") -> None:
    """Reduce `arrays`, one from each card, element by element, and write the result to each.

    op: "sum", "max", "min" or "prod". It is computed in the arrays' dtype, in card order.
    """
    by_card = _index_by_card(arrays)
    first = arrays[0]
    if op not in OPERATIONS:
        raise ValueError(f"op must be one of {', '.join(map(repr, OPERATIONS))}, not {op!r}")
    if first.dtype.name not in DTYPES or (
        op == "prod" and first.dtype.name in ("int16", "bfloat16")
    ):
        raise TypeError(f"HCCL has no {op} of {first.dtype}; convert the arrays to float32")
    with np.errstate(all="ignore"):
        result = functools.reduce(OPERATIONS[op], by_card.values())
    caller = sys._getframe(1)
    site = SourceLocation(
        caller.f_code.co_filename, caller.f_lineno, "all_reduce", caller.f_code.co_name
    )
    collective = AllReduce(site, current_device(), tuple(by_card), first.nbytes)
    for observer in get_active_observers():
        observer.handle_collective(collective, list(by_card.values()), result)
    for array in arrays:
        array[...] = result


def _index_by_card(arrays: Sequence[np.ndarray]) -> dict[int, np.ndarray]:
    if isinstance(arrays, np.ndarray) or not arrays:
        raise TypeError("all_reduce takes a list of arrays, one from each card")
    by_card: dict[int, np.ndarray] = {}
    for index, array in enumerate(arrays):
        card = get_card(array) if isinstance(array, np.ndarray) else None
        if card is None:
            raise ValueError(
                f"arrays[{index}] is on no card; make it with lab.to_card(array, card)"
            )
        if card in by_card:
            raise ValueError(f"all_reduce takes one array from each card, and card {card} has two")
        if (array.shape, array.dtype) != (arrays[0].shape, arrays[0].dtype):
            first, other = (f"{operand.dtype} {operand.shape}" for operand in (arrays[0], array))
            raise ValueError(
                f"every card must give the same shape and dtype, but arrays[0] is {first} "
                f"and arrays[{index}] is {other}"
            )
        by_card[card] = array
    return dict(sorted(by_card.items()))


OTHER_CARD = FindingTemplate(
    "out-of-bounds",
    N_("`{name}` is on card {owner}, and this launch is on card {card}"),
    (N_("touches {wanted}"), N_("launched here")),
    N_(
        "Each card has its own GM. On this card the address means something else or nothing, so a "
        "board reads wrong data or stops with an address error."
    ),
    N_(
        "launch inside `with lab.device(card={owner}):`, or give each card its own array and "
        "combine them with lab.all_reduce."
    ),
    lesson="19_layernorm_many_cards",
)


def check_cards(trace: Trace) -> Iterator[Finding]:
    """Yield a finding for the first access to each array that belongs to another card."""
    card = trace.device.card
    for array in trace.arrays:
        if (owner := get_card(array.host)) is not None and owner != card:
            transfers = ((core, transfer) for core in trace.cores for transfer in core.transfers)
            for core, transfer in (pair for pair in transfers if pair[1].array is array):
                sites = core.records[transfer.step].site, trace.site
                arguments = {"owner": owner, "card": card}
                yield OTHER_CARD.create_finding(
                    *sites, name=array.name, wanted=transfer.format_range(), **arguments
                )
                break
