"""Advice rules for launches and their distribution of work across cores."""

from math import ceil

from npu_lab.profiler.analysis import KernelProfile, RuleResult, format_names, get_core_times_us
from npu_lab.profiler.traffic import compute_tensor_traffic
from npu_lab.text.i18n import _


def check_round_trip(profile: KernelProfile) -> RuleResult:
    """One kernel stores a large tensor only for another to load it.

    In the estimate, those loads and stores are dropped, and one launch with them.
    """
    if len(profile.run) == len(profile.launches):
        return None
    intermediates = [
        array
        for tensor in compute_tensor_traffic([launch.trace for launch in profile.run])
        if tensor.write_bytes and not tensor.min_bytes  # neither an input nor a result
        for array in tensor.arrays
        if array.size_bytes * 2 >= profile.largest_bytes  # excludes partial results
    ]
    loads = [
        (r, copy) for r, copy in profile.copies if copy.array in intermediates and not copy.is_write
    ]
    if not loads:
        return None
    message = _(
        "`{kernel}` loads {names}, which an earlier launch has just stored. Fuse the two kernels, "
        "so that the values stay in UB and one launch is spared."
    ).format(kernel=profile.longest.trace.name, names=format_names(c.array.name for _r, c in loads))
    saving = profile.estimate_saving_us(
        lambda r, c: None if c and c.array in intermediates else (r, c), profile.run
    )
    return saving + profile.longest.launch_us, (record.site for record, _copy in loads), message


def check_launch_count(profile: KernelProfile) -> RuleResult:
    """One kernel is launched four times or more.

    In the estimate, the launch cost is paid only once.
    """
    if len(profile.launches) < 4:
        return None
    message = _(
        "`{kernel}` is launched {count:,} times, and each launch has a fixed cost. "
        "Move the host's loop into the kernel."
    ).format(kernel=profile.longest.trace.name, count=len(profile.launches))
    saving = sum(launch.launch_us for launch in profile.launches[1:])
    return saving, (launch.trace.site for launch in profile.launches), message


def check_idle_cores(profile: KernelProfile) -> RuleResult:
    """The launch has fewer blocks than the chip has cores.

    In the estimate, the work is shared evenly among all cores, in whole tiles if the kernel
    reduces. If there are too few rows, they are split, and a second launch merges them.
    """
    trace, cores = profile.longest.trace, profile.chip.cores
    if trace.blocks >= cores:
        return None
    message = _(
        "`{kernel}` runs on {blocks} of the {cores} cores. Launch more blocks, and give each a "
        "smaller share. If there are too few rows for that, split each row."
    ).format(kernel=trace.name, blocks=trace.blocks, cores=cores)
    return (
        max(profile.estimate_balancing_us(cores), profile.estimate_row_split_us()),
        [trace.site],
        message,
    )


def check_imbalance(profile: KernelProfile) -> RuleResult:
    """Some cores have more work than others.

    In the estimate, the work is shared evenly, in whole tiles if the kernel reduces.
    """
    trace, times = profile.longest.trace, get_core_times_us(profile.longest)
    if not 1 < trace.blocks <= profile.chip.cores or not max(times):
        return None
    message = _(
        "Core {core} works {ratio:.1f} times as long as the mean, and the launch waits for it. "
        "Deal the work out evenly, the remainder too."
    ).format(core=times.index(max(times)), ratio=max(times) * len(times) / sum(times))
    return profile.estimate_balancing_us(trace.blocks), [trace.site], message


def check_extra_waves(profile: KernelProfile) -> RuleResult:
    """The launch has more blocks than the chip has cores.

    In the estimate, the work is shared evenly in one wave, in whole tiles if the kernel reduces.
    """
    trace, cores = profile.longest.trace, profile.chip.cores
    if trace.blocks <= cores:
        return None
    message = _(
        "{blocks:,} blocks on {cores} cores run in {waves:,} waves, and each block starts from "
        "scratch. Launch {cores} blocks, and loop inside the kernel."
    ).format(blocks=trace.blocks, cores=cores, waves=ceil(trace.blocks / cores))
    return profile.estimate_balancing_us(cores), [trace.site], message
