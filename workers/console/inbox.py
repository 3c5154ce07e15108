"""The inbox: what waits for a person, exactly what each request covers, and the form that decides it."""

from typing import Any

import fastapi
from starlette.responses import RedirectResponse, Response

from perdure.client import Request
from perdure.errors import Conflict, InvalidInput
from perdure.messages.signals import Verdict
from perdure.store import Database
from perdure.store.ledger import kinds, requests, runs
from perdure.store.ledger.entries import Entry, of_kind
from perdure.workers.api.access import DECISION_WAIT, deciding_roles
from perdure.workers.api.parameters import After
from perdure.workers.api.paths import REQUEST, quoted
from perdure.workers.api.responses import describe
from perdure.workers.api.service import service_of
from perdure.workers.console.rendering import render
from perdure.workers.console.session import Form, SignedIn, Visitor
from perdure.workers.strict_json import parse_json

routes = fastapi.APIRouter()

PAGE = 50
_VERDICTS: dict[str, Verdict] = {"approve": "approve", "reject": "reject"}


@routes.get("/")
async def home(_visitor: SignedIn) -> Response:
    return RedirectResponse("/inbox", 303)


@routes.get("/inbox")
async def inbox(request: fastapi.Request, visitor: SignedIn, after: After = 0) -> Response:
    return await _page(request, visitor, None, after)


@routes.get(REQUEST)
async def one_request(
    request: fastapi.Request, visitor: SignedIn, id: str, after: After = 0, held: bool = False
) -> Response:
    return await _page(request, visitor, id, after, held=held)


@routes.post(REQUEST)
async def decide(request: fastapi.Request, visitor: SignedIn, id: str, form: Form) -> Response:
    caller, choice, reason = visitor.caller, form.get("choice", ""), form.get("reason", "")
    try:
        if choice in _VERDICTS:
            sent = await caller.decide(id, _VERDICTS[choice], DECISION_WAIT, reason=reason)
        else:
            sent = await caller.decide(id, "resolve", DECISION_WAIT, reason=reason, **_resolution(form))
    except (Conflict, InvalidInput) as error:
        return await _page(request, visitor, id, 0, describe(error)[0], problem=str(error), typed=form)
    return RedirectResponse(f"/inbox/{quoted(id)}{'' if sent.recorded else '?held=true'}", 303)


def _resolution(form: dict[str, str]) -> dict[str, Any]:
    given = form.get("happened", "")
    match form.get("choice"):
        case "retry":
            return {"retry": True}
        case "by_hand":
            return {"happened": None}
        case "answer" if given.strip():
            return {"happened": given}
        case "result" if given.strip():
            return {"happened": parse_json(given.encode(), "The result")}
        case "answer" | "result":
            raise InvalidInput("Fill in the first box.")
    raise InvalidInput("Choose one of the buttons.")


async def _page(
    request: fastapi.Request, visitor: Visitor, id: str | None, after: int, status: int = 200, **notes: Any
) -> Response:
    client = visitor.caller.client
    listed = await client.inbox(after=after, limit=PAGE)
    shown = await client.request(id) if id else next(iter(listed), None)
    values: dict[str, Any] = {"held": False, "problem": None, "typed": {}} | notes
    if shown:
        values["roles"] = deciding_roles(shown)
        values["history"] = await _history(service_of(request).database, client.tenant, shown)
    more = listed[-1].number if len(listed) == PAGE else None
    return render(
        request,
        "inbox",
        status,
        listed=listed,
        shown=shown,
        chosen=bool(id),
        after=after,
        more=more,
        **values,
    )


async def _history(database: Database, tenant: str, shown: Request) -> dict[str, Entry]:
    """What became of a request: its `decision`, `used`, `void` or `expired` entries, by kind."""
    if shown.status == "open":
        return {}
    stored = await requests.find(database, tenant, shown.id)
    ledger = (await runs.by_uid(database, tenant, stored.run)).ledger(database)
    entries = await ledger.at([stored.entry.position], undone=True)
    return {
        entry.kind: entry for entry in of_kind(entries, kinds.AboutRequest) if entry.facts.request == shown.id
    }
