"""`kernel[cores](...)`: run the blocks, check the trace, and copy the results back."""

import operator
import sys
import warnings
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import SupportsIndex

from npu_lab.isa.launch import Launch
from npu_lab.machine.constants import MAX_BLOCKS
from npu_lab.machine.device import current_device
from npu_lab.machine.findings import (
    Finding,
    FindingTemplate,
    KernelError,
    KernelWarning,
    merge_findings,
)
from npu_lab.machine.memory import GmArray
from npu_lab.machine.source_location import SourceLocation
from npu_lab.machine.trace import Trace
from npu_lab.runtime.blocks import run_blocks
from npu_lab.runtime.introspection import remove_emulator_frames
from npu_lab.runtime.lockstep import run_in_lockstep
from npu_lab.runtime.multi_device import check_cards
from npu_lab.runtime.observers import Observer, get_active_observers
from npu_lab.runtime.program import Program, ValuesByName
from npu_lab.runtime.run import Run
from npu_lab.sanitizer import check_trace
from npu_lab.text.i18n import N_


class Launchable(Program):
    """The base of each language's kernels."""

    @cached_property
    def _shown_warnings(self) -> set[Hashable]:
        """The keys of the warnings already shown, which include the launch site."""
        return set()

    def __getitem__(self, configuration: SupportsIndex | tuple[object, ...]) -> Callable[..., None]:
        """Return the launcher for `kernel[cores]` or `kernel[cores, stream]`. It is synchronous."""
        cores = (
            configuration[0]
            if isinstance(configuration, tuple) and len(configuration) in (1, 2)
            else configuration
        )
        if isinstance(cores, bool) or not isinstance(cores, SupportsIndex):
            raise TypeError(f"kernel[cores] needs an integer for cores, not {cores!r}")
        if not 1 <= (blocks := operator.index(cores)) <= MAX_BLOCKS:
            raise ValueError(f"kernel[cores] needs between 1 and {MAX_BLOCKS} cores, not {cores}")
        return Launcher(self, blocks)

    def run_launch(
        self, blocks: int, args: tuple[object, ...], kwargs: ValuesByName, site: SourceLocation
    ) -> None:
        """Run the kernel on `blocks` blocks. `site` is the host's call site."""
        arguments, options = self.bind_arguments(args, kwargs)
        trace = Trace(self.function, arguments, options, site, current_device(), blocks)
        observers = get_active_observers()
        if any(observer.intercept_launch(self, trace) for observer in reversed(observers)):
            return
        trace.arrays = [GmArray(name, host) for name, host in self.get_arrays(arguments).items()]
        for observer in observers:
            observer.handle_launch_start(self, trace)
        _execute_launch(self, trace, observers)
        _run_final_checks(self, trace)
        for observer in observers:
            observer.handle_launch_end(self, trace)

        if trace.printed:
            print("".join(trace.printed), end="")  # the kernel's own printf
        runs = [observer.run for observer in observers if observer.run]
        has_error = any(finding.severity == "error" for finding in trace.findings)
        if not trace.finished or (has_error and trace.device.strict):
            run = runs[-1] if runs else Run(self.function, args, kwargs, trace.device, [trace])
            raise KernelError(trace.findings, run)
        _copy_results_to_host(trace)
        if not runs:
            self._show_new_warnings(trace)

    def _show_new_warnings(self, trace: Trace) -> None:
        site = trace.site
        for finding in trace.findings:
            key = (site, finding.kind, *finding.sites)
            if key not in self._shown_warnings:
                self._shown_warnings.add(key)
                warnings.warn_explicit(
                    f"\n{finding.message}", KernelWarning, site.heading, site.line
                )


@dataclass(frozen=True)
class Launcher:
    """`kernel[cores]`. It can serve as a host function, as in `lab.profile(kernel[8], x, y)`."""

    kernel: Launchable
    blocks: int

    @property
    def __name__(self) -> str:
        return self.kernel.function.__name__

    def __call__(self, /, *args: object, **kwargs: object) -> None:
        __tracebackhide__ = True
        caller = sys._getframe(1)
        location = caller.f_code.co_filename, caller.f_lineno, self.__name__, caller.f_code.co_name
        site = SourceLocation(*location, language=self.kernel.language)
        try:
            self.kernel.run_launch(self.blocks, args, kwargs, site)
        except Exception as error:
            error.__traceback__ = remove_emulator_frames(error.__traceback__)
            raise


def _execute_launch(program: Program, trace: Trace, observers: tuple[Observer, ...]) -> None:
    """Run the blocks, and store their records and findings in `trace`."""
    trace.findings = [*program.check_source(trace), *_check_kernel_type(trace)]
    hook_observers = [observer for observer in observers if observer.hooks_instructions]
    fallback = None
    if not (trace.findings or hook_observers):
        fallback = run_in_lockstep(program, trace)
        if fallback is None:
            return
    launch = Launch(trace)
    try:
        run_blocks(program, launch, hook_observers[-1].create_hook if hook_observers else None)
        trace.finished = True
    except KernelError:
        pass  # `launch.findings` has the finding, which is raised later with the others
    except Exception as error:
        # An earlier finding may be the cause of this Python exception.
        for finding in [*trace.findings, *launch.findings.values()]:
            error.add_note(f"\n{finding.message}")
        raise
    trace.findings += launch.findings.values()
    if trace.finished:
        trace.findings += check_trace(trace)
        if fallback and not trace.findings:
            fallback.warn_unexpected_error()


def _run_final_checks(program: Program, trace: Trace) -> None:
    trace.findings += check_cards(trace)
    if trace.finished:
        trace.findings += program.check_launch(trace)
    trace.findings = merge_findings(trace.findings)


CUBE_CORES = FindingTemplate(
    "not-portable",
    N_("a board does not start one vector core for each block of a {kernel_type} kernel"),
    (N_("the emulator runs {blocks} blocks, each on one vector core"),),
    N_(
        "For this type a block is a cube core, with no vector core, one or two. With two, the "
        "block index runs up to twice the number of blocks. Cube cores are not emulated."
    ),
    N_("leave the kernel type out or, if the kernel calls {say.sync_all}(), choose MIX_AIV_1_0."),
    lesson="07_softmax_many_cores",
)


def _check_kernel_type(trace: Trace) -> Iterator[Finding]:
    if "AIC" in trace.kernel_type.split("_"):
        yield CUBE_CORES.create_finding(
            trace.site, kernel_type=trace.kernel_type, blocks=trace.blocks
        )


def _copy_results_to_host(trace: Trace) -> None:
    written = [array for array in trace.arrays if array.written]
    for array in written:
        if not array.host.flags.writeable:
            raise ValueError(f"{trace.name} writes to `{array.name}`, which is a read-only array")
    for array in written:
        array.host[...] = array.get_values()
