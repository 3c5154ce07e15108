"""The page from which an auditor downloads the record of approvals."""

from datetime import date
from typing import Annotated

from fastapi import APIRouter, Request, Response
from pydantic import BeforeValidator

from perdure.client.exporting import Format
from perdure.workers.api.export import download
from perdure.workers.console.rendering import render
from perdure.workers.console.session import SignedIn

routes = APIRouter()

# A form sends a date that was left empty as empty text.
Day = Annotated[date | None, BeforeValidator(lambda given: given or None)]


@routes.get("/export")
async def export_page(request: Request, visitor: SignedIn) -> Response:
    caller = visitor.caller
    return render(
        request, "export", pipelines=[] if caller.scoped else sorted(await caller.client.pipelines())
    )


@routes.get("/export/file")
async def export_file(
    visitor: SignedIn,
    format: Format = "csv",
    run: str = "",
    pipeline: str = "",
    since: Day = None,
    until: Day = None,
) -> Response:
    return await download(visitor.caller, format, run or None, pipeline or None, since, until)
