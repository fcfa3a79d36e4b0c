"""The widgets of an explorer or a stepper: sliders above one picture, which is updated in place.

The browser sends a slider's next value only after the previous one is drawn, so a drag creates no
backlog.
"""

import base64
import html
from collections.abc import Mapping, Sequence

import ipywidgets

from npu_lab.text.i18n import _
from npu_lab.viz import static_output
from npu_lab.viz.canvas import WIDTH
from npu_lab.viz.charts import format_value
from npu_lab.viz.layout import SLIDERS_PER_ROW

Position = tuple[int, ...]  # the index of each slider's current value


class Controls:
    def __init__(self, choices: Mapping[str, Sequence[object]]) -> None:
        self._slider_values = {name: _get_slider_values(values) for name, values in choices.items()}
        columns = 2 if len(choices) in (1, 4) else min(len(choices), SLIDERS_PER_ROW)
        self.sliders = {
            name: _create_slider(name, values, columns) for name, values in choices.items()
        }
        self._frame = ipywidgets.HTML(layout={"width": f"{WIDTH}px", "max_width": "100%"})
        self._frame.add_class(static_output.FRAME)
        self._notice, disconnected_notice = (
            ipywidgets.HTML(layout={"display": "none"}) for _index in "ab"
        )
        disconnected_notice.value = _format_bold(
            _("These sliders stopped with the kernel. Run the cells above, and then this one.")
        )
        self.redraw_button = ipywidgets.Button(description=_("Draw again"))
        layout = {"flex_flow": "row wrap", "max_width": f"{WIDTH}px"}
        self._row = row = ipywidgets.HBox(list(self.sliders.values()), layout=layout)
        parts = [
            disconnected_notice.add_class(static_output.DISCONNECTED_NOTICE),
            row.add_class(static_output.CONTROLS),
        ]
        notice_row = ipywidgets.HBox(
            [self._notice, self.redraw_button.add_class(static_output.CONTROLS)]
        )
        self.widget = ipywidgets.VBox([*parts, notice_row, self._frame])

    @property
    def position(self) -> Position:
        return tuple(self._slider_values[name].index(s.value) for name, s in self.sliders.items())

    def move_slider(self, name: str, index: int) -> None:
        self.sliders[name].value = self._slider_values[name][index]

    def add_play_button(self, name: str, interval_ms: int = 300) -> None:
        """Add a button that advances the slider `name` by one value every `interval_ms`."""
        slider, values = self.sliders[name], self._slider_values[name]
        trait = "value" if isinstance(slider, ipywidgets.IntSlider) else "index"
        self.play_button = ipywidgets.Play(
            getattr(slider, trait), values[0], values[-1], values.step, interval=interval_ms
        )
        ipywidgets.jslink((slider, trait), (self.play_button, "value"))
        slider.layout.width, slider.layout.flex = "auto", "1"
        self._row.children = (self.play_button, *self._row.children)

    def show_frame(self, png: bytes, overlay: str) -> None:
        """Show the picture `png` under `overlay`, the SVG that holds its tooltips."""
        source = f"data:image/png;base64,{base64.b64encode(png).decode()}"
        self._frame.value = f'<img src="{source}" decoding="sync">{overlay}'

    def show_notice(self, notice: str, is_faded: bool) -> None:
        """Show `notice` above the picture, or hide it if it is empty.

        is_faded: also fade the picture, and show the redraw button.
        """
        self._notice.value = _format_bold(notice)
        self._notice.layout.display = None if notice else "none"
        self.redraw_button.layout.display = None if is_faded else "none"
        (self._frame.add_class if is_faded else self._frame.remove_class)(static_output.FADED)


def _format_bold(text: str) -> str:
    return f"<b>{html.escape(text)}</b>" if text else ""


def _get_slider_values(values: Sequence[object]) -> range:
    """Return the widget's values: `values` if it is an increasing range, else its indices."""
    return values if isinstance(values, range) and values.step > 0 else range(len(values))


def _create_slider(name: str, values: Sequence[object], columns: int) -> ipywidgets.ValueWidget:
    options = {
        "description": name,
        "layout": {"width": f"calc({100 / columns:.1f}% - 14px)", "margin": "2px 0 2px 12px"},
        "style": {"description_width": "initial"},
    }
    if (slider_values := _get_slider_values(values)) is values:
        return ipywidgets.IntSlider(
            slider_values[0], slider_values[0], slider_values[-1], slider_values.step, **options
        )
    return ipywidgets.SelectionSlider(
        options=list(zip(map(format_value, values), slider_values)), **options
    )
