"""Routes that read requests and decide them."""

from typing import Any

import fastapi
from pydantic import Field

from perdure.client import Request
from perdure.messages.requests import RequestKindName
from perdure.workers.api.access import DECISION_WAIT
from perdure.workers.api.admission import Anyone, GuardedRoute
from perdure.workers.api.parameters import PAGE, PAGED, SENT, After, Body, Limit, Search, Wait
from perdure.workers.api.paths import REQUEST
from perdure.workers.api.responses import Json, page, sent

routes = fastapi.APIRouter(route_class=GuardedRoute, tags=["inbox"])


class Reason(Body):
    reason: str = Field("", max_length=10_000, description="For the ledger, and for the agent that asked.")


class Approving(Reason):
    edits: dict[str, Any] | None = Field(None, description="New values for editable fields, by name.")


class Resolution(Reason):
    """Give either `happened` or `retry`."""

    happened: Any = Field(None, description="The call's result, or the question's answer.")
    retry: bool = Field(False, description="Make the call again.")


@routes.get("/inbox", response_model=list[Request], responses=PAGED)
async def list_requests(
    request: fastapi.Request,
    caller: Anyone,
    after: After = 0,
    limit: Limit = PAGE,
    search: Search = None,
    kind: RequestKindName | None = None,
    pipeline: str | None = None,
    run: str | None = None,
    role: str | None = None,
    closed: bool = False,
) -> Json:
    """Open requests, oldest first. With `closed`, the others, newest first."""
    pipeline, run = caller.narrowed(pipeline, run)
    roles = None if role is None else [role]
    found = await caller.client.inbox(
        after=after,
        limit=limit,
        search=search,
        kind=kind,
        pipeline=pipeline,
        run=run,
        roles=roles,
        closed=closed,
    )
    return page(request, found, limit, "after", lambda each: each.number)


@routes.get(REQUEST, response_model=Request)
async def show_request(caller: Anyone, id: str) -> Json:
    """One request, open or not."""
    return Json(await caller.client.request(id))


@routes.post(REQUEST + "/approve", responses=SENT)
async def approve(caller: Anyone, id: str, body: Approving | None = None, wait: Wait = DECISION_WAIT) -> Json:
    """Approve a call or a step, waive a failed check, or go on after a conflict. Under a quorum, one vote."""
    return sent(
        await caller.decide(id, "approve", wait, **{name: value for name, value in body or () if value})
    )


@routes.post(REQUEST + "/reject", responses=SENT)
async def reject(caller: Anyone, id: str, body: Reason | None = None, wait: Wait = DECISION_WAIT) -> Json:
    """An agent is told the reason and goes on; a step ends the run. In doubt: "it did not happen"."""
    return sent(await caller.decide(id, "reject", wait, reason=body.reason if body else ""))


@routes.post(REQUEST + "/resolve", responses=SENT)
async def resolve(caller: Anyone, id: str, body: Resolution, wait: Wait = DECISION_WAIT) -> Json:
    """Settle a call that is in doubt, or answer a question."""
    fields = {name: getattr(body, name) for name in body.model_fields_set}
    return sent(await caller.decide(id, "resolve", wait, **fields))
