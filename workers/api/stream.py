"""The routes that stream a run's ledger, and its models' replies, as server-sent events."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Annotated

from fastapi import APIRouter, Depends, Header, Request
from fastapi.sse import EventSourceResponse, ServerSentEvent
from starlette.exceptions import HTTPException

from perdure.client import Delta, LedgerEntry, RunHandle
from perdure.errors import PerdureError
from perdure.logs import about, logger
from perdure.workers.api.admission import Anyone, GuardedRoute, authenticate
from perdure.workers.api.parameters import MAX_NUMBER, After
from perdure.workers.api.paths import RUN
from perdure.workers.api.responses import describe, dumps
from perdure.workers.api.service import service_of

routes = APIRouter(route_class=GuardedRoute, tags=["runs"])

# How often a stream checks that its token is still valid, and sends a comment so that proxies keep it open.
_TOKEN_CHECK_SECONDS = 5

LastEventId = Annotated[int | None, Header(ge=0, le=MAX_NUMBER)]


async def _start(
    caller: Anyone, id: str, after: After = 0, last_event_id: LastEventId = None
) -> tuple[RunHandle, int]:
    """Return the run, and the entry after which to start.

    This is a dependency so that a missing run is a 404. The route's body runs after the 200 is sent.
    """
    run = caller.client.run(id)
    await run.ledger(limit=1, payloads=False)
    return run, after if last_event_id is None else last_event_id


Start = Annotated[tuple[RunHandle, int], Depends(_start)]


@routes.get(RUN + "/stream", response_class=EventSourceResponse)
async def follow_run(request: Request, start: Start, payloads: bool = True) -> AsyncIterator[ServerSentEvent]:
    """An `entry` event for each ledger entry, as it is written, then an `end` event with the whole run."""
    run, after = start
    async for event in events(request, run, run.follow(after=after, payloads=payloads), authenticate):
        yield event


@routes.get(RUN + "/replies", response_class=EventSourceResponse)
async def follow_replies(request: Request, start: Start) -> AsyncIterator[ServerSentEvent]:
    """A `delta` event for each piece of a model's reply, as it is written, then an `end` event."""
    run, after = start
    async for event in events(request, run, run.stream(after=after), authenticate):
        yield event


async def events(
    request: Request,
    run: RunHandle,
    items: AsyncIterator[LedgerEntry | Delta],
    check_caller: Callable[[Request], Awaitable[object]],
) -> AsyncIterator[ServerSentEvent]:
    """Send each item as an event, for as long as `check_caller` passes and the server is not stopping."""
    # Events hold `raw_data`, because FastAPI's JSON encoder can't write all stored text: see `dumps`.
    following = asyncio.ensure_future(anext(items, None))
    checked_at = time.monotonic()
    try:
        while not service_of(request).closing.is_set():
            await asyncio.wait([following], timeout=1)
            if time.monotonic() - checked_at > _TOKEN_CHECK_SECONDS:
                await check_caller(request)
                checked_at = time.monotonic()
                yield ServerSentEvent(comment="alive")
            if not following.done():
                continue
            if (item := following.result()) is None:
                yield ServerSentEvent(event="end", raw_data=dumps(await run.show()))
                return
            name = "delta" if isinstance(item, Delta) else "entry"
            yield ServerSentEvent(id=str(item.seq) if item.seq else None, event=name, raw_data=dumps(item))
            following = asyncio.ensure_future(anext(items, None))
    except (PerdureError, HTTPException) as error:
        problem = describe(error)[1]
        with about(tenant=run.tenant, run=run.id):
            logger.info("An event stream ends with the error %s.", problem.code)
        yield ServerSentEvent(event="error", raw_data=dumps({"error": problem}))
    finally:
        following.cancel()
