"""Estimated time, as a pure function of a trace and its chip. `docs/timing.md` has the model."""

from npu_lab.timing.costs import Cost, Roofs, estimate_cost, roofs
from npu_lab.timing.scheduler import Schedule, schedule_cards, schedule_launch, schedule_launches
from npu_lab.timing.timeline import CoreTimeline, Stall, Timeline

__all__ = [
    "CoreTimeline",
    "Cost",
    "Roofs",
    "Schedule",
    "Stall",
    "Timeline",
    "estimate_cost",
    "roofs",
    "schedule_launch",
    "schedule_launches",
    "schedule_cards",
]
