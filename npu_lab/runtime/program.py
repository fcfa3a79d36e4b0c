"""The interface that a kernel language implements so that its kernels can be launched.

The runtime calls a front end through `Program`, and the front end calls the machine through
`Core.issue_instruction`. With both, every check, plot and tool supports the language.
"""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable
from contextlib import AbstractContextManager

import numpy as np

from npu_lab.isa.core import Core
from npu_lab.machine.dtypes import bfloat16
from npu_lab.machine.findings import Finding
from npu_lab.machine.source_location import Language, SourceLocation
from npu_lab.machine.trace import Trace

ValuesByName = dict[str, object]
BlockBody = Callable[[Core], None]  # runs the kernel's code once, issuing to the given core


class Program(ABC):
    function: Callable[..., object]  # identifies the kernel in a trace, and gives its `__name__`
    language: Language

    @property
    def code(self) -> Hashable:
        """A key that is equal for kernels with the same code, even if defined separately."""
        return self.function.__code__

    @abstractmethod
    def bind_arguments(
        self, args: tuple[object, ...], kwargs: ValuesByName
    ) -> tuple[ValuesByName, ValuesByName]:
        """Return the arguments by parameter name, and the launch options, or raise TypeError."""

    def get_arrays(self, arguments: ValuesByName) -> dict[str, np.ndarray]:
        """Return the `arguments` that are copied to GM."""
        return {name: value for name, value in arguments.items() if isinstance(value, np.ndarray)}

    @abstractmethod
    def prepare_launch(self, trace: Trace) -> AbstractContextManager[BlockBody]:
        """Return a context that sets up one launch, yields its block body, and cleans up.

        A block that waits at `sync_all` keeps its thread, and the next block runs on another.
        """

    def check_source(self, trace: Trace) -> list[Finding]:
        """Return the findings that the vendor's compiler would report. Called before the launch."""
        return []

    def check_launch(self, trace: Trace) -> Iterable[Finding]:
        """Return the findings about the arguments and options of a finished launch."""
        return ()

    def get_caller_location(self, skip_only_call: bool) -> SourceLocation | None:
        """Return the call site of the user's helper function that is running, if there is one.

        With `skip_only_call`, the result may be None for a function that has only one call site.
        """
        return None

    def supports_lockstep(self, trace: Trace) -> bool:
        """Return whether the block body can run on a `LockstepGroup` with identical behaviour."""
        return False


def to_array(value: object) -> object:
    """Return a PyTorch tensor as an array over the same memory, and any other `value` unchanged."""
    torch = sys.modules.get("torch")  # a caller with a tensor has already imported torch
    if torch is None or not isinstance(value, torch.Tensor):
        return value
    if value.dtype is torch.bfloat16:  # NumPy has no bfloat16, so view it through int16
        return value.detach().view(torch.int16).numpy().view(bfloat16.numpy)
    return value.detach().numpy()
