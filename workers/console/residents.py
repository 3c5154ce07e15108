"""Resident agents: what each has promised, what it remembers, and where a memory came from."""

from fastapi import APIRouter, Request, Response

from perdure.workers.api.parameters import PAGE, Number
from perdure.workers.api.paths import RESIDENT
from perdure.workers.console.rendering import render
from perdure.workers.console.session import SignedIn

routes = APIRouter()


@routes.get("/residents")
async def resident_list(request: Request, visitor: SignedIn, after: str = "") -> Response:
    found = await visitor.caller.client.residents(after=after, limit=PAGE)
    return render(request, "residents", residents=found, more=found[-1].name if len(found) == PAGE else None)


@routes.get(RESIDENT)
async def memory_page(
    request: Request,
    visitor: SignedIn,
    name: str,
    search: str = "",
    everything: bool = False,
    before: Number = None,
) -> Response:
    resident = visitor.caller.client.resident(name)
    if search:
        records = await resident.memory.search(search)
    else:
        records = await resident.memory.records(
            status=None if everything else "active", before=before, limit=PAGE
        )
    return render(
        request,
        "memory",
        name=name,
        commitments=await resident.commitments(),
        records=records,
        search=search,
        everything=everything,
        more=records[-1].number if len(records) == PAGE else None,
    )


@routes.get(RESIDENT + "/memory/{id:quoted}")
async def record_page(request: Request, visitor: SignedIn, name: str, id: str) -> Response:
    return render(request, "record", name=name, audit=await visitor.caller.client.memory().audit(id))
