"""The route that streams a run's ledger as server-sent events."""

import asyncio
import time
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import APIRouter, Depends, Header, Request
from fastapi.sse import EventSourceResponse, ServerSentEvent
from starlette.exceptions import HTTPException

from perdure.client import LedgerEntry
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


async def _entries_to_send(
    caller: Anyone,
    id: str,
    after: After = 0,
    payloads: bool = True,
    last_event_id: Annotated[int | None, Header(ge=0, le=MAX_NUMBER)] = None,
) -> AsyncIterator[LedgerEntry]:
    """This is a dependency so that a missing run is a 404. The route's body runs after the 200 is sent."""
    run = caller.client.run(id)
    await run.ledger(limit=1, payloads=False)
    return run.follow(after=after if last_event_id is None else last_event_id, payloads=payloads)


@routes.get(RUN + "/stream", response_class=EventSourceResponse)
async def follow_run(
    request: Request,
    caller: Anyone,
    id: str,
    entries: Annotated[AsyncIterator[LedgerEntry], Depends(_entries_to_send)],
) -> AsyncIterator[ServerSentEvent]:
    """An `entry` event for each ledger entry, as it is written, then an `end` event with the whole run."""
    # Events hold `raw_data`, because FastAPI's JSON encoder can't write all stored text: see `dumps`.
    next_entry = asyncio.ensure_future(anext(entries, None))
    checked_at = time.monotonic()
    try:
        while not service_of(request).closing.is_set():
            await asyncio.wait([next_entry], timeout=1)
            if time.monotonic() - checked_at > _TOKEN_CHECK_SECONDS:
                await authenticate(request)
                checked_at = time.monotonic()
                yield ServerSentEvent(comment="alive")
            if not next_entry.done():
                continue
            if (entry := next_entry.result()) is None:
                yield ServerSentEvent(event="end", raw_data=dumps(await caller.client.run(id).show()))
                return
            yield ServerSentEvent(id=str(entry.seq), event="entry", raw_data=dumps(entry))
            next_entry = asyncio.ensure_future(anext(entries, None))
    except (PerdureError, HTTPException) as error:
        problem = describe(error)[1]
        with about(tenant=caller.client.tenant, run=id):
            logger.info("An event stream ends with the error %s.", problem.code)
        yield ServerSentEvent(event="error", raw_data=dumps({"error": problem}))
    finally:
        next_entry.cancel()
