"""Notifies displayed widgets after each cell runs, since it may have changed their code."""

import asyncio
import threading
from collections.abc import Callable
from functools import cache
from typing import Protocol

from IPython.core.getipython import get_ipython
from IPython.core.interactiveshell import ExecutionResult, InteractiveShell


class CellListener(Protocol):
    def on_cell_end(self, is_own_cell: bool) -> None:
        """`is_own_cell`: the listener is part of the output of the cell that has run."""


class CellEvents:
    """The listeners that each cell displays, and the event loop of the Jupyter kernel."""

    def __init__(self, shell: InteractiveShell, loop: asyncio.AbstractEventLoop) -> None:
        self._loop = loop
        self._listeners: list[tuple[str | None, CellListener]] = []  # with the id of its cell
        self._new_listeners: list[CellListener] = []
        shell.events.register("post_run_cell", self._notify_listeners)

    def add_listener(self, listener: CellListener) -> None:
        """Notify `listener` after every cell, until the running cell is run again."""
        self._new_listeners.append(listener)

    def schedule_callback(self, delay_s: float, callback: Callable[[], None]) -> None:
        """Run `callback` on the thread that runs cells. Any thread may call this."""
        self._loop.call_soon_threadsafe(self._loop.call_later, delay_s, callback)

    def _notify_listeners(self, result: ExecutionResult | None) -> None:
        cell_id = result.info.cell_id if result and result.info else None
        new, self._new_listeners = self._new_listeners, []
        # A cell that is run again loses its old output.
        kept = [entry for entry in self._listeners if cell_id is None or entry[0] != cell_id]
        self._listeners = kept + [(cell_id, listener) for listener in new]
        for listener in dict.fromkeys(listener for _cell_id, listener in self._listeners):
            listener.on_cell_end(listener in new)


def get_cell_events() -> CellEvents | None:
    """Return None outside a Jupyter kernel's main thread, where there are no cells."""
    shell = get_ipython()
    if not hasattr(shell, "kernel") or threading.current_thread() is not threading.main_thread():
        return None
    return _create_cell_events(shell)


@cache
def _create_cell_events(shell: InteractiveShell) -> CellEvents:
    return CellEvents(shell, asyncio.get_running_loop())
