"""The route that exports the record of approvals."""

from collections.abc import AsyncIterator
from datetime import date

from fastapi import APIRouter
from starlette.responses import StreamingResponse

from perdure.client import ApprovalRecord, exporting
from perdure.client.exporting import Format
from perdure.workers.api.access import Caller
from perdure.workers.api.admission import Anyone, GuardedRoute

routes = APIRouter(route_class=GuardedRoute, tags=["inbox"])

_TYPES = {"csv": "text/csv; charset=utf-8", "json": "application/json"}


@routes.get("/approvals", response_model=list[ApprovalRecord], responses={200: {"content": {"text/csv": {}}}})
async def export_approvals(
    caller: Anyone,
    format: Format = "json",
    run: str | None = None,
    pipeline: str | None = None,
    since: date | None = None,
    until: date | None = None,
) -> StreamingResponse:
    """Every answer to a request, with its evidence and the effects that followed, as one file."""
    return await download(caller, format, run, pipeline, since, until)


async def download(
    caller: Caller,
    format: Format,
    run: str | None,
    pipeline: str | None,
    since: date | None,
    until: date | None,
) -> StreamingResponse:
    pipeline, run = caller.narrowed(pipeline, run)
    records = caller.client.approvals(run=run, pipeline=pipeline, since=since, until=until)
    # The first page is read before the status is sent, so that an outage is an error and not an empty file.
    first = await anext(records, None)

    async def all_records() -> AsyncIterator[ApprovalRecord]:
        if first:
            yield first
        async for record in records:
            yield record

    headers = {"Content-Disposition": f'attachment; filename="approvals.{format}"'}
    return StreamingResponse(exporting.as_file(all_records(), format), 200, headers, _TYPES[format])
