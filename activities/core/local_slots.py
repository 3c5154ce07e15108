"""Limits the local activities that run user code, so that some of Temporal's slots stay free for signals.

A local activity holds one of the worker's local slots, and its workflow holds a workflow-task slot meanwhile.
Signals, and opening and closing runs, need one of each.
"""

import asyncio
import contextlib
import math
import time
from collections.abc import AsyncIterator

from perdure.logs import logger

_WAIT_SECONDS = 0.5


class LocalSlots:
    """A semaphore that gives up after a short wait, so that the call can go to the task queue instead."""

    def __init__(self, count: int) -> None:
        self._free = asyncio.Semaphore(count)
        self._crowded_until = 0.0 if count else math.inf

    @contextlib.asynccontextmanager
    async def take(self) -> AsyncIterator[bool]:
        """Hold a slot for the block. Yields False, and holds none, if none comes free soon."""
        taken = await self._acquire()
        try:
            yield taken
        finally:
            if taken:
                self._free.release()

    async def _acquire(self) -> bool:
        if not self._free.locked():
            return await self._free.acquire()
        # A waiter holds Temporal's slots too. So after one wait has timed out, callers briefly stop waiting.
        if time.monotonic() < self._crowded_until:
            return False
        try:
            async with asyncio.timeout(_WAIT_SECONDS):
                return await self._free.acquire()
        except TimeoutError:
            logger.info("No local slot is free, so calls go to the task queue for now.")
            self._crowded_until = time.monotonic() + 2 * _WAIT_SECONDS
            return False
