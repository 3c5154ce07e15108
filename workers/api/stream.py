"""A run's ledger as server-sent events."""

import asyncio
import time
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import APIRouter, Header, Request
from starlette.exceptions import HTTPException
from starlette.responses import StreamingResponse

from perdure.client import RunHandle
from perdure.errors import PerdureError
from perdure.workers.api.admission import Anyone, GuardedRoute, authenticate
from perdure.workers.api.parameters import MAX_NUMBER, After
from perdure.workers.api.paths import RUN
from perdure.workers.api.responses import describe, dumps
from perdure.workers.api.service import service_of

routes = APIRouter(route_class=GuardedRoute, tags=["runs"])

# How often a stream shows proxies that it is alive, and checks that its token still is.
_PULSE_SECONDS = 5
_MEDIA_TYPE = "text/event-stream"
_EVENT = {"type": "object", "properties": {name: {"type": "string"} for name in ("id", "event", "data")}}


@routes.get(
    RUN + "/stream",
    response_class=StreamingResponse,
    responses={200: {"content": {_MEDIA_TYPE: {"schema": _EVENT}}}},
)
async def follow_run(
    request: Request,
    caller: Anyone,
    id: str,
    after: After = 0,
    payloads: bool = True,
    last_event_id: Annotated[int | None, Header(ge=0, le=MAX_NUMBER)] = None,
) -> StreamingResponse:
    """An `entry` event for each ledger entry, as it is written, then an `end` event with the whole run."""
    run = caller.client.run(id)
    await run.ledger(limit=1, payloads=False)  # a missing run is a 404, not an empty stream
    events = _events(request, run, after if last_event_id is None else last_event_id, payloads)
    return StreamingResponse(events, media_type=_MEDIA_TYPE, headers={"X-Accel-Buffering": "no"})


async def _events(request: Request, run: RunHandle, after: int, payloads: bool) -> AsyncIterator[str]:
    entries = run.follow(after=after, payloads=payloads)
    coming = asyncio.ensure_future(anext(entries, None))
    pulse = time.monotonic()
    try:
        while not service_of(request).closing.is_set():
            await asyncio.wait([coming], timeout=1)
            if time.monotonic() - pulse > _PULSE_SECONDS:
                await authenticate(request)
                pulse = time.monotonic()
                yield ": alive\n\n"
            if not coming.done():
                continue
            if (entry := coming.result()) is None:
                yield f"event: end\ndata: {dumps(await run.show())}\n\n"
                return
            yield f"id: {entry.seq}\nevent: entry\ndata: {dumps(entry)}\n\n"
            coming = asyncio.ensure_future(anext(entries, None))
    except (PerdureError, HTTPException) as error:
        yield f"event: error\ndata: {dumps({'error': describe(error)[1]})}\n\n"
    finally:
        coming.cancel()
