"""Resident agents: what each has promised, what it remembers, and where a memory came from."""

from fastapi import APIRouter, Request, Response

from perdure.workers.api.parameters import PAGE, Number
from perdure.workers.api.paths import RESIDENT
from perdure.workers.console.rendering import render
from perdure.workers.console.session import SignedIn

routes = APIRouter()

_TASKS = 20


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
    task: Number = None,
) -> Response:
    resident = visitor.caller.client.resident(name)
    total = await resident.task_count()
    upto = min(task or total, total)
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
        tasks=(await resident.tasks(after=max(upto - _TASKS, 0), limit=min(upto, _TASKS)))[::-1]
        if upto
        else [],
        total=total,
        vms=await resident.vms(),
        commitments=await resident.commitments(),
        records=records,
        search=search,
        everything=everything,
        more=records[-1].number if len(records) == PAGE else None,
    )


@routes.get(RESIDENT + "/memory/{id:quoted}")
async def record_page(request: Request, visitor: SignedIn, name: str, id: str) -> Response:
    memory = visitor.caller.client.memory()
    audit = await memory.audit(id)
    linked = [*audit.record.sources[:PAGE], *filter(None, [audit.record.successor])]
    texts = {each: (await memory.record(each)).text for each in linked}
    return render(request, "record", name=name, audit=audit, texts=texts)
