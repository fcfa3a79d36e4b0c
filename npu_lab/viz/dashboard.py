"""The base class of pictures with sliders, which detects when the plotted code has changed.

The learner's code runs only when they move a slider or press the button. Frames are cached until a
cell runs, or until anything that the host function reads has changed.
"""

import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

from npu_lab.text.i18n import _, get_language
from npu_lab.viz import static_output
from npu_lab.viz.canvas import WIDTH, Area, Picture, use_plot_style
from npu_lab.viz.cell_events import CellEvents, get_cell_events
from npu_lab.viz.change_detection import Fingerprint, NotebookBindings, compute_fingerprint
from npu_lab.viz.controls import Controls, Position
from npu_lab.viz.failure import draw_failure
from npu_lab.viz.run_queries import require_choice

PIXEL_RATIO = 1.5
MAX_CACHED_FRAMES = 128  # of about 60 KB each
SAVE_DELAY_S = 0.15  # the notebook's copy of the picture is updated once a drag has ended


class Frame(NamedTuple):
    png: bytes
    titles: list[str]
    overlay: str  # the tooltips, as SVG
    error: BaseException | None = None  # the exception that the picture shows instead of a run


class Dashboard(ABC):
    """`choices` has each slider's values, `values` the current ones, and `png` the picture."""

    is_recording = False  # whether it shows one recorded run, which an edit cannot update

    def __init__(
        self,
        name: str,
        height: int,
        choices: Mapping[str, Sequence[object]],
        start: Mapping[str, object],
        notebook: NotebookBindings,
    ) -> None:
        self.name, self.choices, self._notebook = name, dict(choices), notebook
        self.figure = Picture(name, height, PIXEL_RATIO, has_fixed_scales=True)
        self._controls = Controls(choices)
        self.sliders, self.widget = self._controls.sliders, self._controls.widget
        self._frames: dict[Position, Frame] = {}
        self._saved_pictures: list[static_output.SavedPicture] = []
        self._cell_events: CellEvents | None = None
        self._lock = threading.RLock()  # JupyterLab may move a slider from another thread
        self._last_fingerprint = self._compute_fingerprint()
        self._is_stale = self._is_setting = False
        for slider in self.sliders.values():
            slider.observe(self._handle_change, "value")
        self._controls.redraw_button.on_click(self._handle_change)
        self.set(**start)

    @property
    def position(self) -> Position:
        return self._controls.position

    @property
    def values(self) -> dict[str, object]:
        return self.get_setting(self.position)

    @property
    def png(self) -> bytes:
        with self._lock:
            self._check_dependencies()
            if self._is_stale:
                self._show_frame()
            return self._shown_frame.png

    def get_setting(self, position: Position) -> dict[str, object]:
        return {
            name: values[index] for (name, values), index in zip(self.choices.items(), position)
        }

    def set(self, /, **values: object) -> None:
        """Set the sliders to `values`, and draw once. Re-raise an unexpected host error."""
        for name, value in values.items():
            require_choice("the slider", name, self.choices)
            require_choice(name, value, self.choices[name])
        self._is_setting = True
        try:
            for name, value in values.items():
                self._controls.move_slider(name, self.choices[name].index(value))
        finally:
            self._is_setting = False
        if error := self._show_frame().error:
            raise error

    @abstractmethod
    def draw_frame(self, area: Area, position: Position) -> None: ...

    @abstractmethod
    def get_dependencies(self) -> list[object]:
        """Return the functions and other objects that the frames depend on."""

    def clear_cache(self, has_changed: bool) -> None:
        """Discard cached results. `has_changed`: a change was detected, not merely possible."""
        self._frames = {}

    def _compute_fingerprint(self) -> Fingerprint:
        return compute_fingerprint(
            get_language(), self._notebook.get_functions(), self.get_dependencies()
        )

    def _check_dependencies(self) -> None:
        if (current := self._compute_fingerprint()) != self._last_fingerprint:
            self._last_fingerprint, self._is_stale = current, True
            self.clear_cache(has_changed=True)

    @contextmanager
    def guard_execution(self) -> Iterator[None]:
        """Lock while the learner's code runs. Its writes to its globals do not count as edits."""
        with self._lock:
            self._check_dependencies()
            try:
                yield
            finally:
                self._last_fingerprint = self._compute_fingerprint()

    def _render_frame(self, position: Position) -> None:
        try:
            with use_plot_style():
                self.draw_frame(self.figure.clear_canvas(), position)
            frame = self._encode_frame()
        except Exception as error:
            frame = self._render_failure(position, error)
        self._frames[position] = frame
        if len(self._frames) > MAX_CACHED_FRAMES:
            del self._frames[next(iter(self._frames))]

    def _render_failure(self, position: Position, error: BaseException) -> Frame:
        with use_plot_style():
            draw_failure(self.figure.clear_canvas(), self.get_setting(position), error)
        return self._encode_frame(error)

    def _encode_frame(self, error: BaseException | None = None) -> Frame:
        figure = self.figure
        return Frame(figure.to_png(compress_level=1), figure.titles, figure.to_overlay(), error)

    def get_frame(self, position: Position) -> Frame:
        with self.guard_execution():
            if position not in self._frames:
                self._render_frame(position)
            return self._frames[position]

    def _handle_change(self, _change: object) -> None:
        if not self._is_setting:
            self._show_frame()

    def _show_frame(self) -> Frame:
        with self._lock:
            position = self.position
            try:
                frame = self.get_frame(position)
            except KeyboardInterrupt as interrupt:
                frame = self._render_failure(position, interrupt)
            self._shown_frame, self.figure.titles = frame, frame.titles
            self._controls.show_frame(frame.png, frame.overlay)
            self._is_stale &= self.is_recording
            self._update_notice()
        if self._cell_events:
            self._cell_events.schedule_callback(SAVE_DELAY_S, partial(self._save_picture, position))
        return frame

    def _update_notice(self) -> None:
        """Show a notice if the code or the arrays have changed since the picture was drawn."""
        notice = ""
        if self._is_stale and self.is_recording:
            notice = _("The code has changed since this was recorded. Run this cell again.")
        elif self._is_stale:
            notice = _("The code has changed since this was drawn.")
        elif names := self._notebook.find_changed_arrays():
            text = _("This shows {names} as it was then. For the new values, run this cell again.")
            notice = text.format(names=", ".join(names))
        self._controls.show_notice(notice, is_faded=self._is_stale and not self.is_recording)

    def on_cell_end(self, is_own_cell: bool) -> None:
        if not self._lock.acquire(blocking=False):
            return  # a frame is being drawn, and the next one will detect any change
        try:
            self._check_dependencies()
            if not is_own_cell:  # it may have changed state outside the fingerprint, such as a file
                self.clear_cache(has_changed=False)
            self._update_notice()
        finally:
            self._lock.release()

    def _save_picture(self, position: Position) -> None:
        """Copy the live picture into the notebook, unless the sliders have left `position`."""
        if position == self.position:
            for picture in self._saved_pictures:
                picture.update_png(self._shown_frame.png)

    def _ipython_display_(self) -> None:
        """JupyterLab shows the widget. A saved notebook keeps the last picture."""
        self._saved_pictures.append(static_output.SavedPicture(repr(self), self.png, WIDTH))
        fallback_text = _(
            "This is a saved plot. To move its sliders, run the cells above, and then this one."
        )
        static_output.show_widget(self.widget, fallback_text, has_picture=True)
        self._cell_events = get_cell_events()
        if self._cell_events:
            self._cell_events.add_listener(self)

    def __repr__(self) -> str:
        return f"<{self.name}: {', '.join(self.choices)}>"
