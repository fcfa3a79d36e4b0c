"""The registers that affect later instructions: the mask, the pad value and the atomic mode.

They persist between launches: a kernel inherits the previous kernel's values unless it creates a
TPipe or calls `init_soc_state`. The scale register is in `vector/dequantize.py`.

In normal mode the mask has one bit per lane of a repeat. In counter mode it holds the total element
count, from which the vector unit derives the repeat count. Every count form uses counter mode.
"""

from functools import lru_cache

import numpy as np

from npu_lab.isa.core import FULL_MASK, AtomicMode, Core
from npu_lab.isa.enums import MaskMode
from npu_lab.isa.launch import REPEAT_OUT_OF_RANGE, U32, check_range, require_dtype
from npu_lab.machine.constants import REPEAT_BYTES
from npu_lab.machine.dtypes import (
    INT32_MAX,
    DataType,
    bfloat16,
    float16,
    float32,
    int8,
    int16,
    int32,
)
from npu_lab.machine.findings import FindingTemplate
from npu_lab.machine.source_location import SourceLocation
from npu_lab.text.i18n import N_

# A count of leading lanes, one bit per lane as (low, high), or None to use the mask register.
Mask = int | tuple[int, ...] | None

MASK_TOO_WIDE = FindingTemplate(
    "bad-parameter",
    N_("the mask reaches {mask} lanes, and a repeat has {lanes}"),
    (N_("a repeat is 256 bytes: {lanes} elements of {size} bytes"),),
    N_(
        "The mask applies to each repeat. A board ignores the lanes that do not exist, so less is "
        "computed than you asked for."
    ),
    N_("use a mask of at most {lanes} with more repeats, or the count form."),
    lesson="12_profiling",
)
MASK_NEVER_SET = FindingTemplate(
    "bad-parameter",
    N_("{call} takes its mask from the register, which this kernel has not set"),
    (),
    N_(
        "The register outlives a launch, so a board uses whatever the last kernel left in it. The "
        "emulator enables every lane."
    ),
    N_("call {api.set_vector_mask} first, or begin the kernel with {api.init_soc_state}()."),
    lesson="12_profiling",
    is_warning=True,
)

ATOMIC_MODE_NOT_RESET = FindingTemplate(
    "leak",
    N_("atomic mode is still on when the kernel ends"),
    (N_("switches it on, and nothing switches it off"),),
    N_(
        "The mode outlives the kernel. Unless the next kernel on this core resets it, its plain "
        "stores will combine with what GM already holds."
    ),
    N_("call {api.set_atomic_none}() after the last atomic store."),
    lesson="07_softmax_many_cores",
)
COUNTER_MODE_NOT_RESET = FindingTemplate(
    "leak",
    N_("counter mode is still on when the kernel ends"),
    (N_("switches it on, and nothing switches it off"),),
    N_(
        "The mode outlives the kernel. Unless the next kernel on this core resets it, its masks "
        "will be taken for totals of elements."
    ),
    N_(
        "call {api.set_mask_norm}() and {api.reset_mask}() after the last instruction in that mode."
    ),
    lesson="12_profiling",
)


def decode_mask_bits(core: Core, site: SourceLocation, mask: Mask, size: int) -> int:
    """Return one bit per enabled lane of a repeat whose elements have `size` bytes."""
    lanes = REPEAT_BYTES // size
    if mask is None:
        core.decoder_read_register = True
        if core.mask is None:
            core.report_finding(MASK_NEVER_SET, site, call=site.call)
        bits, highest = FULL_MASK if core.mask is None else core.mask, 0
    elif isinstance(mask, int):
        highest = check_range(core, site, "mask", mask, INT32_MAX, template=REPEAT_OUT_OF_RANGE)
        bits = (1 << min(highest, lanes)) - 1
    else:
        bits = sum(word % 2**64 << 64 * index for index, word in enumerate(mask))
        highest = bits.bit_length()
    if highest > lanes:
        core.report_finding(MASK_TOO_WIDE, site, mask=highest, lanes=lanes, size=size)
    return bits & ((1 << lanes) - 1)


INVALID_COUNTER_MASK = FindingTemplate(
    "bad-parameter",
    N_("{call} runs in counter mode, but the mask is no count of elements"),
    (N_("switches counter mode on"), N_("finds lane bits in the mask, or more than UB holds")),
    N_("In this mode the mask is the total of elements. A board would run off the end of UB."),
    N_(
        "give the total to {api.set_vector_mask} with MaskMode's COUNTER, or go back with "
        "{api.set_mask_norm}()."
    ),
    lesson="12_profiling",
)
LANES_IN_COUNTER_MODE = FindingTemplate(
    "bad-parameter",
    N_("{call} is given a number of lanes in counter mode"),
    (N_("switches counter mode on"), N_("sets the mask to {mask}")),
    N_(
        "What a board makes of that is not documented. The emulator takes it for the total of "
        "elements, and ignores the number of repeats."
    ),
    N_("go back with {api.set_mask_norm}() first, or pass the total as a list: [total, 0]."),
    lesson="12_profiling",
    is_warning=True,
)


def decode_mask_count(
    core: Core, site: SourceLocation, mask: Mask, counter_mode_site: SourceLocation
) -> int:
    """Return an instruction's element count in counter mode: the low word of `mask`."""
    if isinstance(mask, int):
        core.report_finding(
            LANES_IN_COUNTER_MODE, counter_mode_site, site, call=site.call, mask=mask
        )
    value = core.mask if mask is None else mask if isinstance(mask, int) else mask[0]
    if value is None or value % 2**64 > core.launch.ub.shape[1]:
        core.raise_finding(INVALID_COUNTER_MASK, counter_mode_site, site, call=site.call)
    return value % 2**64


@lru_cache(maxsize=256)
def get_enabled_lanes(mask: int) -> np.ndarray:
    """Return the indices of the bits of `mask` that are 1."""
    packed = np.frombuffer(mask.to_bytes(-(-mask.bit_length() // 8), "little"), np.uint8)
    return np.flatnonzero(np.unpackbits(packed, bitorder="little"))


def init_soc_state(core: Core) -> None:
    core.mask, core.atomic = FULL_MASK, None
    core.set_counter_mode(None)


def set_vector_mask(
    core: Core, site: SourceLocation, mask: Mask, dtype: DataType, mode: MaskMode
) -> None:
    """Set the mask register. `mode` says how to read `mask`; the core's mode is unchanged."""
    if mode is MaskMode.COUNTER and mask is not None:
        core.mask = check_range(core, site, "mask", mask if isinstance(mask, int) else mask[0], U32)
    elif core.counter_mode_site and isinstance(
        mask, tuple
    ):  # in counter mode the low word is the count
        core.mask = mask[0] % 2**64
    else:
        core.mask = decode_mask_bits(core, site, mask, dtype.size)


def reset_mask(core: Core) -> None:
    core.mask = FULL_MASK


def set_mask_count(core: Core, site: SourceLocation) -> None:
    core.set_counter_mode(site)


def set_mask_norm(core: Core) -> None:
    core.set_counter_mode(None)


def set_pad_value(core: Core, value: float) -> None:
    core.pad_value = value


def set_atomic(core: Core, site: SourceLocation, dtype: DataType, operation: np.ufunc) -> None:
    """Make later stores combine with GM by `operation`: np.add, np.maximum or np.minimum."""
    require_dtype(core, site, dtype, int8, int16, int32, float16, bfloat16, float32)

    def combine_bytes(old: np.ndarray, new: np.ndarray) -> np.ndarray:
        # A store of a narrower dtype (reported elsewhere) may end in a partial element.
        aligned_bytes, result = len(old) - len(old) % dtype.size, new.copy()
        first, second, out = (
            array[:aligned_bytes].view(dtype.numpy) for array in (old, new, result)
        )
        operation(first, second, out=out)
        return result

    core.atomic = AtomicMode(site, dtype, combine_bytes)


def set_atomic_none(core: Core) -> None:
    core.atomic = None


def check_registers_at_exit(core: Core) -> None:
    if core.atomic:
        core.report_finding(ATOMIC_MODE_NOT_RESET, core.atomic.site)
    if core.counter_mode_site:
        core.report_finding(COUNTER_MODE_NOT_RESET, core.counter_mode_site)
