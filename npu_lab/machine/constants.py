"""Constants of the Ascend C programming model, which are the same on every chip.

The source is the Ascend C programming guide. Chip-specific parameters are in `machine/chips/`.
"""

BLOCK_BYTES = 32  # the alignment of local addresses, and the unit of data_copy
REPEAT_BYTES = 256  # the vector unit processes eight blocks per repeat
EVENT_IDS = 8  # flags for each ordered pair of pipes
MAX_BUFFERS = 64  # per kernel, TBufs included
MAX_BLOCKS = 65535  # per launch
CACHE_LINE_BYTES = 64  # of the scalar unit's private data cache
MAX_PIPES = 8  # per core: the emulator's own limit, which sizes the table of flags


def round_up(size: int, unit: int = BLOCK_BYTES) -> int:
    return -(-size // unit) * unit
