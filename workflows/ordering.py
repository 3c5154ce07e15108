"""Makes a workflow issue the same commands on replay as it did live, however long its local activities took.

A local activity that takes seconds makes the SDK complete the workflow task and ask for another. On replay
the SDK may join those two. It then hands over together results that came one by one, and reports the later
task's history length from the start. So a workflow takes local results one at a time, and reads its history's
length only in a task that records something, since such a task is never joined to the next.
"""

import asyncio
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from temporalio import workflow


class Order:
    """One workflow's turn-taking for local results, and the last safe reading of its history."""

    def __init__(self) -> None:
        # False for a history from before this module, which must replay as it ran.
        self._strict = workflow.patched("local-results-in-turn")
        self._turn = asyncio.Lock()
        self._length = self._size = 0
        # Counts the waits that have ended, which tells whether any task is still moving.
        self.resumed = 0

    @property
    def history_length(self) -> int:
        return self._length if self._strict else workflow.info().get_current_history_length()

    @property
    def history_size(self) -> int:
        return self._size if self._strict else workflow.info().get_current_history_size()

    def read_history(self) -> None:
        """Call this only as a local activity ends, or as an ordinary one starts."""
        info = workflow.info()
        self._length, self._size = info.get_current_history_length(), info.get_current_history_size()

    def in_turn(self, handle: "asyncio.Future[Any]") -> "asyncio.Future[Any]":
        """Return a future for a local activity's result, set once all that came before has been acted on."""
        return asyncio.create_task(self._hand_over(handle)) if self._strict else handle

    async def result(self, handle: "asyncio.Future[Any]") -> Any:
        """Wait for a local activity's result, in its turn. A cancellation is passed on to the activity."""
        return await (self._hand_over(handle) if self._strict else handle)

    async def _hand_over(self, handle: "asyncio.Future[Any]") -> Any:
        try:
            return await handle
        finally:
            async with self._turn:
                await self._until_idle()
                self.read_history()

    async def _until_idle(self) -> None:
        before = None
        while before != self.resumed:
            before = self.resumed
            # The SDK tests all conditions in one round, whenever no task is ready. The tasks that the first
            # round wakes have been counted by the second.
            for _ in range(2):
                await workflow.wait_condition(lambda: True)


_current: ContextVar[Order | None] = ContextVar("order", default=None)


def begin() -> Order:
    """Call this first in a workflow that has local activities. The tasks that it starts share the result."""
    order = Order()
    _current.set(order)
    return order


def current() -> Order:
    order = _current.get()
    assert order
    return order


async def until(
    condition: Callable[[], bool], seconds: float | None = None, summary: str | None = None
) -> None:
    """Do as `workflow.wait_condition`. Other modules call this instead, so that `Order` sees them move."""
    try:
        await workflow.wait_condition(condition, timeout=seconds, timeout_summary=summary)
    finally:
        if order := _current.get():
            order.resumed += 1
