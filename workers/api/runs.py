"""Routes that start, inspect and steer runs."""

from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Request
from pydantic import Field

from perdure.client import Explanation, LedgerEntry, Prompt, RunDetails, RunSummary, Version, Vm
from perdure.errors import Forbidden, InvalidInput
from perdure.messages.labels import from_pairs
from perdure.messages.positions import MAX_ID_LENGTH
from perdure.workers.api.access import DECISION_WAIT
from perdure.workers.api.admission import Admin, Anyone, GuardedRoute, OutageRoute, Starter
from perdure.workers.api.parameters import (
    PAGE,
    PAGED,
    SENT,
    After,
    AfterName,
    Body,
    Labels,
    Limit,
    Number,
    Search,
    Wait,
)
from perdure.workers.api.paths import RUN, quoted
from perdure.workers.api.responses import Json, page, sent

routes = APIRouter(route_class=GuardedRoute, tags=["runs"])
event_routes = APIRouter(route_class=OutageRoute, tags=["runs"])

Status = Literal["running", "waiting", "completed", "rejected", "failed", "cancelled"]


class Start(Body):
    pipeline: str = Field(max_length=200)
    id: str | None = Field(None, max_length=MAX_ID_LENGTH, description="Makes the call safe to repeat.")
    input: Any = None
    on_behalf_of: str | None = Field(None, description="The person who asked. They count as a starter too.")
    labels: dict[str, str] | None = Field(None, description="Names and values by which to find the run.")


class Event(Body):
    name: str = Field(description="A Wait step's name, or the key of a call that finishes later.")
    value: Any = None
    id: str | None = Field(None, description="An event with the id of an earlier one is a repeat of it.")


class Cancel(Body):
    undo: bool = Field(False, description="Run the undo hooks, newest effect first.")


@routes.post(
    "/runs",
    status_code=201,
    response_model=RunDetails,
    responses={200: {"model": RunDetails, "description": "This id and input had started the run before."}},
)
async def start_run(caller: Starter, body: Start) -> Json:
    """Start a run. The same id with the same input gives the same run; with other input, 409."""
    if body.id in (".", ".."):
        raise InvalidInput("No URL could name a run whose id is '.' or '..'.")
    if not caller.reaches(body.pipeline, body.id):
        raise Forbidden("That is outside the pipeline or run to which your token is limited.")
    run, is_new = await caller.client._start(
        body.pipeline, body.input, body.id, caller.name, body.on_behalf_of, body.labels
    )
    return Json(await run.show(), 201 if is_new else 200, {"Location": f"/v1/runs/{quoted(run.id)}"})


@routes.get("/runs", response_model=list[RunSummary], responses=PAGED)
async def list_runs(
    request: Request,
    caller: Anyone,
    status: Status | None = None,
    pipeline: str | None = None,
    search: Search = None,
    label: Labels = None,
    before: Number = None,
    limit: Limit = PAGE,
) -> Json:
    """Runs, newest first."""
    pipeline, id = caller.narrowed(pipeline)
    found = await caller.client.runs(
        status=status,
        pipeline=pipeline,
        search=search,
        id=id,
        before=before,
        limit=limit,
        labels=from_pairs(label),
    )
    return page(request, found, limit, "before", lambda run: run.number)


@routes.get(RUN, response_model=RunDetails)
async def show_run(caller: Anyone, id: str) -> Json:
    """A run's status, result or error, and open requests."""
    return Json(await caller.client.run(id).show())


@routes.get(RUN + "/ledger", response_model=list[LedgerEntry], responses=PAGED)
async def read_ledger(
    request: Request, caller: Anyone, id: str, after: After = 0, limit: Limit = PAGE, payloads: bool = True
) -> Json:
    """Ledger entries in order, rolled-back ones included."""
    entries = await caller.client.run(id).ledger(after=after, limit=limit, payloads=payloads)
    return page(request, entries, limit, "after", lambda entry: entry.seq)


@routes.get(RUN + "/state", response_model=dict[str, Version])
async def read_state(caller: Anyone, id: str, at: Number = None) -> Json:
    """Every partition as it stands, or as it stood just after the entry `at`."""
    return Json(await caller.client.run(id).state(at))


@routes.get(RUN + "/why", response_model=Explanation)
async def explain_value(caller: Anyone, id: str, partition: str) -> Json:
    """The versions, calls and decisions behind a partition's value."""
    return Json(await caller.client.run(id).why(partition))


@routes.get(RUN + "/context", response_model=Prompt)
async def read_context(caller: Anyone, id: str, agent: str, turn: Number = None, at: Number = None) -> Json:
    """Exactly what an agent's model was sent at a turn, by default the latest."""
    return Json(await caller.client.run(id).context(agent, turn, at=at))


@event_routes.post(RUN + "/events", responses=SENT)
async def send_event(caller: Starter, id: str, body: Event, wait: Wait = DECISION_WAIT) -> Json:
    """Send an event to a Wait step, or the result of a call that finishes later."""
    return sent(await caller.client.run(id).send(body.name, body.value, id=body.id, wait=wait))


@routes.post(RUN + "/cancel", response_model=RunDetails)
async def cancel_run(caller: Admin, id: str, body: Cancel | None = None) -> Json:
    """No call starts after this is answered. The status becomes `cancelled` once a worker has wound up."""
    run = caller.client.run(id)
    await run.cancel(undo=bool(body and body.undo), by=caller.name)
    return Json(await run.show())


@routes.post(RUN + "/retry", response_model=RunDetails)
async def retry_run(caller: Admin, id: str) -> Json:
    """Resume a failed run where it stopped."""
    run = caller.client.run(id)
    await run.retry(by=caller.name)
    return Json(await run.show())


@routes.get("/pipelines", response_model=list[dict[str, Any]], responses=PAGED)
async def list_pipelines(
    request: Request, caller: Anyone, after: Annotated[str, Query()] = "", limit: Limit = PAGE
) -> Json:
    """The pipelines that can be started, each with its plan and its partitions' JSON Schemas."""
    served = await caller.client.pipelines()
    found = [
        served[name] for name in sorted(served) if name > after and caller.token.pipeline in (None, name)
    ]
    return page(request, found[:limit], limit, "after", lambda pipeline: pipeline["name"])


@routes.get("/vms", response_model=list[Vm], responses=PAGED)
async def list_vms(request: Request, caller: Anyone, after: AfterName = "", limit: Limit = PAGE) -> Json:
    """The tenant's VMs, each with its tier and what it has used."""
    return page(request, await caller.client.vms(after=after, limit=limit), limit, "after", lambda vm: vm.id)
