"""The device that launches run on: a chip and the emulator's options."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from numbers import Integral, Real

from npu_lab.machine.chips import CHIPS, DEFAULT_CHIP
from npu_lab.machine.constants import BLOCK_BYTES
from npu_lab.machine.spec import PARAMETER_TYPES, ChipSpec

MAX_INSTRUCTIONS = 3_000_000
MAX_CARDS = 8  # per server, connected as a full mesh


@dataclass(frozen=True)
class Device:
    chip: ChipSpec = DEFAULT_CHIP
    strict: bool = True
    warm: bool = True
    max_instructions: int = MAX_INSTRUCTIONS
    card: int = 0


_DEFAULT = Device()
_current = ContextVar("device", default=_DEFAULT)


def current_device() -> Device:
    """The device of the innermost `with lab.device(...)`, or a 910B3."""
    return _current.get()


def select_chip(name: str) -> None:
    """Select the chip `name` until the enclosing `with lab.device(...)`, if any, exits."""
    _current.set(replace(current_device(), chip=_get_chip(name)))


@contextmanager
def use_device(selected: Device) -> Iterator[Device]:
    token = _current.set(selected)
    try:
        yield selected
    finally:
        _current.reset(token)


@contextmanager
def device(
    name: str | ChipSpec | None = None,
    strict: bool | None = None,
    warm: bool | None = None,
    max_instructions: int | None = None,
    *,
    card: int | None = None,
    **parameters: float,
) -> Iterator[Device]:
    """Select the device for the launches inside a `with` block.

    An omitted argument keeps its value from outside the block. The default is a strict, warm 910B3.

    name: "910B1" to "910B4", or a `ChipSpec`.
    strict: raise `KernelError` on an error. With False, record it and continue as a board would.
    warm: the data is in L2 from an earlier launch, as far as it fits. False is a first launch.
    max_instructions: the instruction count at which a launch is stopped as an infinite loop.
    card: the index of one of the server's eight cards, from 0. Each has its own GM and L2.
    parameters: any parameter of `ChipSpec`, such as `cores=4`, `ub_bytes=768` or `clock_mhz=1650`.
    """
    outer = current_device()
    chip = _override_parameters(outer.chip if name is None else _get_chip(name), parameters)
    if max_instructions is not None:
        _require_positive("max_instructions", max_instructions, is_integer=True)
    selected = Device(
        chip,
        outer.strict if strict is None else strict,
        outer.warm if warm is None else warm,
        max_instructions or outer.max_instructions,
        outer.card if card is None else require_card(card),
    )
    with use_device(selected):
        yield selected


def require_card(card: int) -> int:
    if isinstance(card, bool) or not isinstance(card, Integral):
        raise TypeError(f"card must be an integer from 0 to {MAX_CARDS - 1}, not {card!r}")
    if not 0 <= card < MAX_CARDS:
        raise ValueError(f"card must be from 0 to {MAX_CARDS - 1}, not {card}")
    return int(card)


def _get_chip(name: str | ChipSpec) -> ChipSpec:
    if isinstance(name, ChipSpec):
        return name
    model = str(name).upper().removeprefix("ASCEND")
    if model not in CHIPS:
        raise ValueError(f"unknown chip {name!r}; choose one of {', '.join(CHIPS)}")
    return CHIPS[model]


def _override_parameters(chip: ChipSpec, parameters: dict[str, float]) -> ChipSpec:
    for parameter, value in parameters.items():
        if parameter not in PARAMETER_TYPES:
            choices = ", ".join(PARAMETER_TYPES)
            raise TypeError(f"unknown chip parameter {parameter!r}; choose from {choices}")
        is_zero_cost = (
            value == 0 and parameter.endswith(("_cycles", "_us")) and "_per_us" not in parameter
        )
        if not is_zero_cost:
            _require_positive(parameter, value, is_integer=PARAMETER_TYPES[parameter] is int)
    if parameters.get("ub_bytes", 0) % BLOCK_BYTES:
        raise ValueError(
            f"ub_bytes must be a multiple of {BLOCK_BYTES}, not {parameters['ub_bytes']}"
        )
    return chip.replace_parameters(**parameters)


def _require_positive(name: str, value: float, is_integer: bool) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral if is_integer else Real):
        expected = "an integer" if is_integer else "a number"
        raise TypeError(f"{name} must be {expected}, not {value!r}")
    if not 0 < float(value) < math.inf:
        raise ValueError(f"{name} must be positive and finite, not {value!r}")
