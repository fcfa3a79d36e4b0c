"""Axis ranges that stay fixed while a slider moves, so that a change in the data is visible."""

Range = tuple[float, float]
MAX_TIME_AXIS_RATIO = 8  # of a time axis to the window that would fit; beyond it bars are illegible


class AxisRanges:
    """The range of each named axis. A range changes only to cover a value outside it."""

    def __init__(self) -> None:
        self.ranges: dict[str, Range] = {}
        self.has_changed = True  # the owner resets it when it has discarded older drawings

    def cover(self, name: str, required: Range, padded: Range) -> Range:
        """Return the range of axis `name`. If it lacks part of `required`, extend it to `padded`.

        `padded` contains `required`, with a margin for the values of positions not yet visited.
        """
        low, high = self.ranges.get(name, padded)
        covering = (
            low if low <= required[0] else padded[0],
            high if high >= required[1] else padded[1],
        )
        return self._set_range(name, covering)

    def fit_time_axis(self, required: Range, preferred: Range) -> Range:
        """Return the present time axis, or `preferred` if that lacks `required` or is far too long.

        Run times differ a hundredfold between positions, so no one linear axis shows them all.
        """
        start, stop = self.ranges.get("time", preferred)
        is_legible = stop - start <= MAX_TIME_AXIS_RATIO * (preferred[1] - preferred[0])
        is_kept = start <= required[0] and required[1] <= stop and is_legible
        return self._set_range("time", (start, stop) if is_kept else preferred)

    def _set_range(self, name: str, new_range: Range) -> Range:
        self.has_changed |= new_range != self.ranges.get(name)
        self.ranges[name] = new_range
        return new_range
