"""One request: exactly what it covers, what has become of it, and the form that answers it."""

import secrets
from typing import Any
from urllib.parse import urlencode

import fastapi
from starlette.responses import RedirectResponse, Response

from perdure.client import Request
from perdure.client.request_records import describe
from perdure.errors import Conflict, Forbidden, InvalidInput
from perdure.store.api import queued
from perdure.store.ledger import Ledger, requests, voting, workspaces
from perdure.values import fields
from perdure.workers.api import responses
from perdure.workers.api.access import DECISION_WAIT, deciding_roles
from perdure.workers.api.paths import REQUEST, quoted
from perdure.workers.console import answers, forms
from perdure.workers.console.inbox import Listed, Listing, queue
from perdure.workers.console.rendering import render
from perdure.workers.console.session import Form, SignedIn, Visitor

routes = fastapi.APIRouter()


async def _load(visitor: Visitor, id: str) -> tuple[requests.Request, Request, Ledger]:
    database, tenant = visitor.caller.link.database, visitor.caller.token.tenant
    stored = await requests.find(database, tenant, id)
    return stored, (await describe(database, tenant, [stored]))[0], stored.ledger(database, tenant)


@routes.get(REQUEST)
async def one_request(request: fastapi.Request, visitor: SignedIn, id: str, wanted: Listing) -> Response:
    return await _page(request, visitor, id, wanted)


@routes.post(REQUEST)
async def decide(
    request: fastapi.Request, visitor: SignedIn, id: str, wanted: Listing, form: Form
) -> Response:
    """Send an answer, or first ask for its confirmation.

    The page that follows reads the outcome from the ledger.
    """
    caller, (stored, shown, ledger) = visitor.caller, await _load(visitor, id)
    offered = await answers.of_request(caller, stored, shown)
    name, reason = form.get("choice") or form.get("review", ""), form.get("reason", "")
    typed = {
        key: value for key, value in form.items() if key not in ("choice", "review", "confirmed", "back")
    }
    try:
        if "back" in form:
            return await _page(request, visitor, id, wanted, typed=typed)
        if (choice := offered.choices.get(name)) is None:
            raise InvalidInput("That answer does not fit this request now. Choose one of the buttons.")
        said = dict(choice.said)
        if choice.takes_result:
            said["happened"] = forms.value_of(form, offered.inputs)
        elif choice.verdict == "approve" and (edits := forms.edits_of(form, offered.inputs)):
            said["edits"] = edits
        if shown.status == "open" and "confirmed" not in form and ("review" in form or "edits" in said):
            changes = [
                {"field": path, "was": fields.value_at(shown.arguments, path), "now": now}
                for path, now in said.get("edits", {}).items()
            ]
            review = {"name": name, "choice": choice, "edits": changes}
            return await _page(request, visitor, id, wanted, typed=typed, review=review)
        # The same form with the same answer is the same signal, however often it is sent.
        nonce = ledger.digest([form.get("once") or secrets.token_hex(8), caller.name, id, name, typed])
        sent = await caller.decide(id, choice.verdict, DECISION_WAIT, nonce, reason=reason, **said)
    except (Conflict, Forbidden, InvalidInput) as error:
        return await _page(
            request, visitor, id, wanted, responses.describe(error)[0], typed=typed, problem=str(error)
        )
    if not sent.recorded:
        await queued.note(ledger, stored, nonce, caller.name, choice.verdict, reason)
    edited = any(each.kind == "edit" for each in await voting.recorded(ledger, stored, nonce))
    following = (await caller.client.request(id)).replaced_by if edited else None
    return RedirectResponse(f"/inbox/{quoted(following or id)}{wanted.query()}", 303)


async def _page(
    request: fastapi.Request, visitor: Visitor, id: str, wanted: Listed, status: int = 200, **notes: Any
) -> Response:
    caller, (stored, shown, ledger) = visitor.caller, await _load(visitor, id)
    me = voting.voter(ledger, caller.name)
    unrecorded = await queued.unrecorded(ledger, stored)
    values = {
        "roles": deciding_roles(shown),
        "is_starter": me in stored.entry.facts.excluded,
        "has_voted": any(voting.voter(ledger, each.by) == me for each in shown.votes),
        "unrecorded": unrecorded,
        "held": any(each.by == caller.name and not each.refusal for each in unrecorded),
        "offered": await answers.of_request(caller, stored, shown) if shown.status == "open" else None,
        "files": {name: await workspaces.changes(ledger, name, shown.seq) for name in shown.workspaces},
        "once": secrets.token_hex(8),
    }
    notes = {"problem": None, "typed": {}, "review": None} | notes
    if notes["review"]:
        notes["review"]["carried"] = urlencode(notes["typed"] | {"once": values["once"]})
    return render(request, "inbox", status, shown=shown, **await queue(visitor, wanted), **values, **notes)
