"""Kernel launches: runs a program's blocks, notifies observers, and collects a `Run`."""

from collections.abc import Callable

# Returns the subclass of `Run` to instantiate. It belongs to a higher layer, so `npu_lab` sets it.
get_run_class: Callable[[], type]
