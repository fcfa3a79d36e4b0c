"""Optimization advice for a run: what to change, where, and the estimated saving."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from npu_lab.machine.source_location import SourceLocation
from npu_lab.profiler import advice_compute, advice_copies, advice_launches
from npu_lab.profiler.analysis import KernelProfile
from npu_lab.text.i18n import _
from npu_lab.text.units import format_time
from npu_lab.timing.timeline import Timeline

# A saving below this fraction of the run's time, or this duration, is within the model's error.
MIN_SAVING_FRACTION, MIN_SAVING_US = 0.1, 0.5
# Smaller savings above this fraction are reported if their sum is significant.
MIN_PARTIAL_FRACTION = 0.05
MAX_SITES = 3

# By the kind of advice. A rule detects a pattern in a trace, and estimates the time without it.
RULES = {
    "idle-cores": advice_launches.check_idle_cores,
    "imbalance": advice_launches.check_imbalance,
    "extra-waves": advice_launches.check_extra_waves,
    "many-launches": advice_launches.check_launch_count,
    "round-trip": advice_launches.check_round_trip,
    "repeated-reads": advice_copies.check_repeated_reads,
    "small-copies": advice_copies.check_small_copies,
    "unaligned-bursts": advice_copies.check_unaligned_bursts,
    "one-buffer": advice_copies.check_single_buffering,
    "barriers": advice_copies.check_barriers,
    "scalar-loop": advice_compute.check_scalar_loop,
    "scalar-stalls": advice_compute.check_scalar_stalls,
    "repeated-passes": advice_compute.check_repeated_passes,
    "tiny-instructions": advice_compute.check_tiny_instructions,
    "bank-conflicts": advice_compute.check_bank_conflicts,
}


@dataclass(frozen=True, repr=False)
class Advice:
    kind: str
    message: str
    sites: tuple[SourceLocation, ...]
    saving_us: float  # estimated for this change alone; savings are not additive
    share: float  # `saving_us` as a fraction of the run's time

    @property
    def heading(self) -> str:
        return _("{kind}: could save an estimated {time} ({share:.0%})").format(
            kind=self.kind, time=format_time(self.saving_us), share=self.share
        )

    @property
    def lines(self) -> list[str]:
        return [f"{site.heading}:{site.line} | {site.text}" for site in self.sites]

    def __repr__(self) -> str:
        return "\n   ".join([self.heading, self.message, *self.lines])


def generate_advice(run: Sequence[Timeline], link_us: float = 0.0) -> list[Advice]:
    """Return advice, largest saving first, or none if a launch stopped at an error.

    `run` holds the launches of one card, and `link_us` is its time in collectives.
    """
    if not all(launch.trace.finished for launch in run):
        return []
    time_us, candidates = sum(launch.time_us for launch in run) + link_us, []
    # Launches cannot be fused across a collective, whose position the rules do not know.
    kinds = [kind for kind in RULES if not link_us or kind not in ("round-trip", "many-launches")]
    for kernel in dict.fromkeys(launch.trace.function for launch in run if launch.cores):
        profile = KernelProfile(run, kernel)
        for kind in kinds:
            saving_us, sites, message = RULES[kind](profile) or (0.0, [], "")
            if saving_us > MIN_PARTIAL_FRACTION * time_us:
                lines = {(site.file, site.line): site for site, _n in Counter(sites).most_common()}
                shown = tuple(lines.values())[:MAX_SITES]
                candidates.append(Advice(kind, message, shown, saving_us, saving_us / time_us))
    significant = [
        item
        for item in candidates
        if item.saving_us > max(MIN_SAVING_FRACTION * time_us, MIN_SAVING_US)
    ]
    is_sum_significant = sum(item.saving_us for item in candidates) > max(
        MIN_SAVING_FRACTION * time_us, 2 * MIN_SAVING_US
    )
    return sorted(
        significant or (candidates if is_sum_significant else []),
        key=lambda advice: -advice.saving_us,
    )
