"""Waits for PostgreSQL to come back, for work that would be lost if it were given up."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from perdure.errors import Unavailable
from perdure.logs import logger

T = TypeVar("T")

_PAUSE_SECONDS = 0.5


async def outlast(work: Callable[[], Awaitable[T]], what: str) -> T:
    """Try `work` until the database answers. `what` names it in the log.

    A commit can land although its connection breaks, so `work` must be safe to do twice.
    """
    logged = False
    while True:
        try:
            return await work()
        except Unavailable as error:
            if not logged:
                logger.warning("%s waits for the database. %s", what, error)
            else:
                logger.debug("%s still waits for the database.", what)
            logged = True
        await asyncio.sleep(_PAUSE_SECONDS)
