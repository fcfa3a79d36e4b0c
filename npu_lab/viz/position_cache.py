"""The measurements of an explorer's slider positions, from which its curves and axes are drawn."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from npu_lab.viz.axis_ranges import AxisRanges
from npu_lab.viz.controls import Position
from npu_lab.viz.curve_panel import Curves
from npu_lab.viz.keywords import Choices
from npu_lab.viz.measurements import Measurement


class CurveSliders(NamedTuple):
    """The slider on a curve's horizontal axis, and the one with a line for each value, if any."""

    over: str
    lines: str | None


class PositionCache:
    """Measures each position once, with `measure(position, is_probe)`.

    A probe is the run of a position that is not drawn. It only fits the axes to the data.
    """

    def __init__(self, choices: Choices, measure: Callable[[Position, bool], Measurement]) -> None:
        self._choices, self._measure = choices, measure
        self.clear()

    def clear(self) -> None:
        self.measurements: dict[Position, Measurement] = {}
        self.axis_ranges = AxisRanges()
        self._verified: set[Position] = set()
        self._has_probed = False

    def mark_unverified(self) -> None:
        """Note that the host may have changed. The measurements stay until a new run differs."""
        self._verified.clear()

    def get_verified(self, position: Position) -> Measurement | None:
        return self.measurements[position] if position in self._verified else None

    def record(self, position: Position, measurement: Measurement) -> None:
        """Store `measurement`. If it contradicts an unverified one, discard all the others."""
        if position not in self._verified and (
            self.measurements.get(position, measurement) != measurement
        ):
            self.clear()
        self.measurements[position] = measurement
        self._verified.add(position)

    def probe_once(self, positions: Iterable[Position]) -> None:
        """Measure `positions` as probes, unless the axes have already been fitted."""
        if self._has_probed:
            return
        for position in dict.fromkeys(positions):
            if position not in self.measurements:
                measurement = self._measure(position, True)
                if not measurement.failure:  # it may have failed only as a probe
                    self.record(position, measurement)
        self._has_probed = True

    def list_ends(self, position: Position, name: str) -> list[Position]:
        return [self._move(position, name, index) for index in (0, len(self._choices[name]) - 1)]

    def collect_curves(self, position: Position, sliders: CurveSliders) -> Curves:
        """Return the curves through `position`, and measure their points that are not cached."""
        over, line_name = sliders
        indices = dict(zip(self._choices, position))
        line_values = self._choices[line_name] if line_name else ()
        origins = [self._move(position, line_name or "", i) for i in range(len(line_values))]
        lines = [
            [self._get(self._move(origin, over, i)) for i in range(len(self._choices[over]))]
            for origin in origins or [position]
        ]
        return Curves(
            over,
            self._choices[over],
            lines,
            line_name or "",
            line_values,
            indices[line_name] if line_name else 0,
            indices[over],
        )

    def _get(self, position: Position) -> Measurement:
        if position not in self.measurements:
            self.record(position, self._measure(position, False))
        return self.measurements[position]

    def _move(self, position: Position, name: str, index: int) -> Position:
        return tuple(index if key == name else old for key, old in zip(self._choices, position))
