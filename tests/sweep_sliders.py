"""Runs in a lesson's kernel after its last cell: takes every slider through its whole range."""

import gc

from npu_lab.viz.dashboard import Dashboard
from npu_lab.viz.explorer import Explorer

dashboards = [candidate for candidate in gc.get_objects() if issubclass(type(candidate), Dashboard)]
assert dashboards, "every lesson has an explorer"
for dashboard in dashboards:
    start = dashboard.values
    height = dashboard.figure.height + 34 * -(-len(start) // 3)  # three sliders make a row
    assert height <= 640, f"{dashboard} is {height} pixels tall, too much for a laptop's window"
    if isinstance(dashboard, Explorer):
        outcomes = list(dashboard.sweep())  # an unexpected error is raised here
        assert not all(outcome.error for outcome in outcomes), f"{dashboard} never runs"
    for name, values in dashboard.choices.items():
        # Drawing costs far more than running, so an explorer draws only a slider's two ends.
        stops = [values[0], values[-1]] if isinstance(dashboard, Explorer) else values
        pictures = set()
        for value in stops:
            dashboard.set(**start | {name: value})
            pictures.add(dashboard.png)
        assert len(pictures) == len(stops), f"the slider {name} of {dashboard} changes nothing"
