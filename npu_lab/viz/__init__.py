"""Plots of runs. All except `repeats` are matplotlib figures. See docs/pictures.md."""

from npu_lab.viz.accuracy import error
from npu_lab.viz.charts import chart
from npu_lab.viz.diagram import machine
from npu_lab.viz.maps import ub_map
from npu_lab.viz.parameter_sweep import sweep
from npu_lab.viz.partition_map import core_map
from npu_lab.viz.pipes import timeline
from npu_lab.viz.roofline_plot import roofline
from npu_lab.viz.strides import repeats
from npu_lab.viz.transfers import traffic

__all__ = [
    "chart",
    "core_map",
    "error",
    "machine",
    "repeats",
    "roofline",
    "sweep",
    "timeline",
    "traffic",
    "ub_map",
]
