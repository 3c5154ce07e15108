"""Makes a function into a Temporal activity that sends heartbeats and waits out a database outage."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from typing import Any, TypeVar

from temporalio import activity
from temporalio.exceptions import ApplicationError

from perdure.activities.core.runtime import Runtime
from perdure.errors import Unavailable
from perdure.logs import logger
from perdure.messages import outcomes
from perdure.messages.activities import Activity
from perdure.messages.plan import Message
from perdure.store.database import WriteConflict

T = TypeVar("T")
ActivityFunction = Callable[[Any], Awaitable[Any]]

_HEARTBEAT_SECONDS = 0.5


def as_activity(name: str, work: Callable[[Any], Awaitable[Message]]) -> ActivityFunction:
    """Wrap `work` as the Temporal activity `name`. If it raises `Unavailable`, Temporal retries it."""

    @activity.defn(name=str(name))
    async def run(message: Any) -> Any:
        async with _heartbeats():
            try:
                return (await retrying_conflicts(lambda: work(message))).pack()
            except Unavailable as error:
                raise ApplicationError(str(error), type=error.code) from None

    return run


async def retrying_conflicts(work: Callable[[], Awaitable[T]]) -> T:
    """Call `work` again for as long as someone else's write gets in before its own."""
    while True:
        try:
            return await work()
        except WriteConflict:
            logger.debug("Someone else wrote first, so the ledger is read again.")


def run_activity(
    runtime: Runtime, name: Activity, work: Callable[[Runtime, Any], Awaitable[Message]]
) -> ActivityFunction:
    """Wrap `work` as an activity that concerns a whole run, not one of its positions."""

    async def observed(message: Any) -> Message:
        answer = await work(runtime, message)
        if runtime.telemetry:
            await runtime.telemetry.after(name, message, answer)
        return answer

    return as_activity(name, observed)


def in_local_slot(runtime: Runtime, work: ActivityFunction) -> ActivityFunction:
    """Limit how many local activities do `work` at once, since it takes as long as user code or a model.

    One that gets no slot returns `Busy`, and the workflow starts it again as an ordinary activity.
    """

    async def limited(message: Any) -> Any:
        if not activity.info().is_local:
            return await work(message)
        async with runtime.local_slots.take() as taken:
            return await work(message) if taken else outcomes.Busy()

    return limited


@asynccontextmanager
async def _heartbeats() -> AsyncIterator[None]:
    """Send heartbeats during the block, unless the activity is local.

    They come from the event loop, so they go on however long a sync tool's thread runs.
    """
    if activity.info().is_local:
        yield
        return

    async def beat() -> None:
        while True:
            await asyncio.sleep(_HEARTBEAT_SECONDS)
            activity.heartbeat()

    beating = asyncio.create_task(beat())
    try:
        yield
    finally:
        beating.cancel()
