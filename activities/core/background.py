"""Restarts a long-lived task that fails, and says so in the log."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from perdure.errors import Unavailable
from perdure.logs import logger

_FIRST_PAUSE, _LONGEST_PAUSE = 0.5, 15.0


async def keep_running(name: str, work: Callable[[], Awaitable[object]]) -> None:
    """Call `work` until it returns, or this is cancelled."""
    task, pause = asyncio.current_task(), _FIRST_PAUSE
    assert task
    while True:
        began = time.monotonic()
        try:
            await work()
            return
        except (Exception, asyncio.CancelledError) as error:
            # If this task was not cancelled, the CancelledError came from something that `work` awaited.
            if task.cancelling():
                raise
            if time.monotonic() - began > _LONGEST_PAUSE:
                pause = _FIRST_PAUSE
            if isinstance(error, Unavailable):
                logger.warning("The background task %r starts again in %g s. %s", name, pause, error)
            else:
                logger.exception("The background task %r failed, and starts again in %g s.", name, pause)
        await asyncio.sleep(pause)
        pause = min(2 * pause, _LONGEST_PAUSE)
