"""`lab.explore`: sliders over the keywords of any host function, and pictures that follow them."""

import inspect
import io
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import redirect_stdout
from dataclasses import replace
from functools import lru_cache
from itertools import chain, product

import numpy as np

from npu_lab.machine.device import Device, current_device, use_device
from npu_lab.runtime.recording import require_host
from npu_lab.runtime.run import Run
from npu_lab.text.i18n import _
from npu_lab.viz.canvas import Area
from npu_lab.viz.change_detection import NotebookBindings, Scope
from npu_lab.viz.controls import Position
from npu_lab.viz.dashboard import Dashboard
from npu_lab.viz.explorer_pictures import ERROR_PICTURES, Evaluation, Pictures
from npu_lab.viz.failure import draw_failure
from npu_lab.viz.keywords import Keywords, copy_arrays, split_keywords
from npu_lab.viz.layout import HEIGHTS
from npu_lab.viz.measurements import Measurement, Outcome, run_setting
from npu_lab.viz.position_cache import PositionCache
from npu_lab.viz.reference import Reference
from npu_lab.viz.run_queries import require_choice

MAX_PROBE_INSTRUCTIONS = 20_000  # in a launch: a slider's end must not delay the first picture


def explore(
    host: Callable[..., object],
    /,
    *args: object,
    pictures: Sequence[str] | Mapping[str, Mapping[str, object]] | None = None,
    reference: Reference = None,
    tolerance: float | None = None,
    start_at: Mapping[str, object] | None = None,
    **kwargs: object,
) -> "Explorer":
    """Call `host` with a slider for each keyword that lists values: a list, tuple, range or array.

    pictures: any of "timeline", "traffic", "error", "ub", "cores", "roofline", "sweep",
        "traffic_curve" and "error_curve", or a dict from those to their options. By default the
        first two, and "error" if it can be drawn.
    reference, tolerance: as for `lab.viz.error`.
    start_at: the values that sliders start at, if not their first.
    """
    require_host(host)
    has_reference = reference is not None or hasattr(host, "reference")
    if pictures is None:
        pictures = ["timeline", "traffic", "error"][: 2 + has_reference]
    names = [pictures] if isinstance(pictures, str) else pictures
    options = {name: dict(names[name]) if isinstance(names, Mapping) else {} for name in names}
    for name in options:
        require_choice("a picture", name, HEIGHTS)
    for name in options.keys() & ERROR_PICTURES:
        options[name] = {"reference": reference, "tolerance": tolerance} | options[name]
    return Explorer(host, args, kwargs, options, start_at or {}, sys._getframe(1).f_globals)


class Explorer(Dashboard):
    """`run` and `error` are those of the current setting. Runs use the device at creation."""

    def __init__(
        self,
        host: Callable[..., object],
        args: Sequence[object],
        keywords: Keywords,
        pictures: dict[str, Keywords],
        start: Mapping[str, object],
        scope: Scope,
    ) -> None:
        fixed, varied = split_keywords(host, args, keywords)
        if not varied:
            raise ValueError(
                "at least one keyword must have a list of values, as in tile=[256, 512]"
            )
        options = [value for picture in pictures.values() for value in picture.values()]
        inputs = [host, *args, *fixed.values(), *options]
        inputs += chain(*(values for values in varied.values() if not isinstance(values, range)))
        self._non_array_inputs = [value for value in inputs if not isinstance(value, np.ndarray)]
        self._host, self._args, self._fixed = host, copy_arrays(tuple(args)), _copy_keywords(fixed)
        choices = {name: v if isinstance(v, range) else v[:] for name, v in varied.items()}
        copied_options = {name: _copy_keywords(picture) for name, picture in pictures.items()}
        self._pictures = Pictures(copied_options, choices, self._resolve_keywords)
        self._cache = PositionCache(choices, self._measure_position)
        self.device = current_device()
        # Runs hold entire tensors, so only two are cached.
        self._get_outcome = lru_cache(2)(lambda position: self._run_position(position, self.device))
        super().__init__(
            "Explorer",
            self._pictures.layout.height,
            choices,
            start,
            NotebookBindings(scope, inputs),
        )

    @property
    def run(self) -> Run | None:
        with self.guard_execution():
            return self._get_outcome(self.position).run

    @property
    def error(self) -> Exception | None:
        with self.guard_execution():
            return self._get_outcome(self.position).error

    def sweep(self, *names: str, draw: bool = False) -> Iterator[Outcome]:
        """Yield the outcome for each value of each slider, or for each combination of `names`.

        The other sliders keep their current values, and no slider is moved.
        """
        for name in names:
            require_choice("the slider", name, self.choices)
        positions: dict[Position, None] = {}
        for varied_names in [names] if names else [[name] for name in self.choices]:
            positions |= dict.fromkeys(self._iterate_positions(self.position, varied_names))
        for position in positions:
            with self.guard_execution():
                outcome = self._get_outcome(position)
            yield outcome.raise_if_unexpected()
            if draw and (error := self.get_frame(position).error):
                raise error

    def get_dependencies(self) -> list[object]:
        return [self._notebook.resolve_latest(value) for value in self._non_array_inputs]

    def clear_cache(self, has_changed: bool) -> None:
        super().clear_cache(has_changed)
        self._get_outcome.cache_clear()
        if has_changed:
            self._cache.clear()
        else:
            self._cache.mark_unverified()

    def _iterate_positions(
        self, position: Position, varied_names: Sequence[str]
    ) -> Iterator[Position]:
        sliders = zip(self.choices.items(), position)
        return product(
            *(range(len(v)) if name in varied_names else [index] for (name, v), index in sliders)
        )

    def _resolve_keywords(self, keywords: Keywords) -> Keywords:
        return {name: self._notebook.resolve_latest(value) for name, value in keywords.items()}

    def _run_position(self, position: Position, device: Device) -> Outcome:
        args = [self._notebook.resolve_latest(arg) for arg in self._args]
        fixed = self._resolve_keywords(self._fixed)
        setting = self._resolve_keywords(self.get_setting(position))
        host = self._notebook.resolve_latest(self._host)
        if host is not self._host:
            _check_signature(host, args, fixed | setting)
        with use_device(device):
            return run_setting(host, args, fixed, setting)

    def _measure_position(self, position: Position, is_probe: bool) -> Measurement:
        """Measure a position other than the current one, and discard what the host prints."""
        limit = self.device.max_instructions
        limit = min(limit, MAX_PROBE_INSTRUCTIONS) if is_probe else limit
        with redirect_stdout(io.StringIO()):
            outcome = self._run_position(position, replace(self.device, max_instructions=limit))
            try:
                return self._pictures.evaluate(outcome).measurement
            except Exception as error:  # the learner's reference: shown when a slider gets there
                return Measurement(type(error).__name__)

    def draw_frame(self, area: Area, position: Position) -> None:
        with use_device(self.device):  # a reference may launch kernels too
            cached = self._cache.get_verified(position)
            if cached and not cached.failure and not self._pictures.needs_run:
                evaluation = Evaluation(cached)
            else:
                outcome = self._get_outcome(position).raise_if_unexpected()
                evaluation = self._pictures.evaluate(outcome)
                self._cache.record(position, evaluation.measurement)
                if outcome.error:
                    return draw_failure(area, outcome.setting, outcome.error)
            setting = self.get_setting(position)
            self._pictures.draw(area, setting, position, evaluation, self._cache)
        if self._cache.axis_ranges.has_changed:  # cached frames have the previous axes or curves
            self._cache.axis_ranges.has_changed = False
            super().clear_cache(has_changed=False)


def _copy_keywords(keywords: Keywords) -> Keywords:
    return {name: copy_arrays(value) for name, value in keywords.items()}


def _check_signature(
    host: Callable[..., object], args: Sequence[object], keywords: Keywords
) -> None:
    """Raise TypeError if `host`, which a later cell has redefined, rejects the arguments."""
    try:
        inspect.signature(host).bind(*args, **keywords)
    except TypeError as error:
        text = _(
            "`{name}` was redefined, and no longer fits this explorer: {error}. "
            "Update the explorer's cell, and run it again."
        )
        raise TypeError(text.format(name=getattr(host, "__name__", host), error=error)) from None
