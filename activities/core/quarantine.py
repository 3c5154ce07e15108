"""Keeps code that may have killed a worker apart from `once` calls, which another death puts in doubt."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Iterator
from contextvars import ContextVar

from perdure.logs import logger

# The longest that a suspect waits for `once` calls, or they for it, so that no run is held up for ever.
_WAIT_SECONDS = 30.0
# A waiting suspect keeps new `once` calls from starting for this long. Otherwise a busy worker would never be
# free of them.
_DRAIN_SECONDS = 5.0
# How long a running suspect keeps `once` calls from starting. Code that kills its worker mostly does so at
# once.
_ALONE_SECONDS = 2.0

_in_suspect: ContextVar[bool] = ContextVar("in_suspect", default=False)


class Quarantine:
    """Keeps a worker's suspects and its `once` calls from running at the same time.

    A suspect is code that was running when a worker died. Each worker process has one quarantine.
    """

    def __init__(self) -> None:
        self._once_calls = 0
        self._suspects = 0
        # While this has members, no `once` call begins.
        self._holds: set[object] = set()
        self._changed = asyncio.Event()

    @contextlib.asynccontextmanager
    async def once_call(self) -> AsyncIterator[None]:
        """Wrap a `once` call in this, from before its intent until its result is recorded."""
        if not _in_suspect.get():
            await self._until(lambda: not self._holds)
        self._once_calls += 1
        try:
            yield
        finally:
            self._once_calls -= 1
            self._notify()

    @contextlib.asynccontextmanager
    async def suspect(self) -> AsyncIterator[None]:
        """Wrap a suspect in this. Suspects run one at a time, so that a crash uses up a try of only one."""
        with self._holding(_DRAIN_SECONDS):
            await self._until(lambda: not self._once_calls and not self._suspects)
        self._suspects += 1
        token = _in_suspect.set(True)
        try:
            with self._holding(_ALONE_SECONDS):
                yield
        finally:
            _in_suspect.reset(token)
            self._suspects -= 1
            self._notify()

    @contextlib.contextmanager
    def _holding(self, seconds: float) -> Iterator[None]:
        """Hold new `once` calls off until the block ends, or for `seconds` if that is sooner."""
        hold = object()

        def release() -> None:
            self._holds.discard(hold)
            self._notify()

        self._holds.add(hold)
        timer = asyncio.get_running_loop().call_later(seconds, release)
        try:
            yield
        finally:
            timer.cancel()
            release()

    def _notify(self) -> None:
        self._changed.set()
        self._changed.clear()

    async def _until(self, condition: Callable[[], bool]) -> None:
        if condition():
            return
        try:
            async with asyncio.timeout(_WAIT_SECONDS):
                while not condition():
                    await self._changed.wait()
        except TimeoutError:
            logger.warning("After %g s in quarantine, the call starts beside the others.", _WAIT_SECONDS)
