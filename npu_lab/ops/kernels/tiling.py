"""How a tensor is cut into tiles. The host chooses this, and the kernel is compiled for it.

The tensor is seen as [outer, length, inner], and a *line* is the `length` values that are
normalised together: a row if `inner` is 1, else a column. A tile holds `width` values of each of
`lines` lines. A *group* is those lines from end to end, which is one tile if they are resident.
"""

from typing import NamedTuple


class Tiling(NamedTuple):
    length: int
    inner: int
    itemsize: int
    buffers: int  # of each queue
    lines: int = 1
    width: int = 1
    reserve: int = 0  # a buffer's minimum capacity in elements, even if the tile is smaller
    slabs: int = 1  # tiny [length, inner] slabs that lie side by side in a tile
    parts: int = 1  # split Softmax: the parts of a group, one per core
    parameter_size: int = 0  # LayerNorm: the itemsize of gamma or beta, whichever is wider
    batch: int = 1  # streamed LayerNorm: the rows that share one load of gamma and beta

    @property
    def is_resident(self) -> bool:
        return self.width == self.length

    @property
    def span(self) -> int:
        """The length of a part, which is a multiple of `width`."""
        return round_up(ceil_div(self.length, self.parts), self.width)

    def count_groups(self, outer: int) -> int:
        if self.inner == 1:
            return ceil_div(outer, self.lines)
        return ceil_div(outer, self.slabs) * ceil_div(self.inner, self.lines)


def ceil_div(size: int, unit: int) -> int:
    return (size + unit - 1) // unit


def round_up(size: int, unit: int) -> int:
    return ceil_div(size, unit) * unit
