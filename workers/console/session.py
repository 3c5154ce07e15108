"""Finds out who is signed in to the console, and guards every form against cross-site requests."""

import hmac
from dataclasses import dataclass
from typing import Annotated
from urllib.parse import parse_qsl, urlsplit

from fastapi import Depends, Request
from starlette.exceptions import HTTPException

from perdure.errors import Forbidden
from perdure.store.api import tokens
from perdure.store.ledger import requests
from perdure.workers.api.access import Caller
from perdure.workers.api.admission import read_body
from perdure.workers.api.bodies import JSON_GROWTH
from perdure.workers.api.scopes import confine
from perdure.workers.api.service import service_of

COOKIE = "perdure_session"
_MOST_FIELDS = 2000


@dataclass(frozen=True)
class Visitor:
    """A person who is signed in to the console."""

    caller: Caller
    session: tokens.Session
    # Forms carry it. Another site can make the browser send the cookie, but can't read this.
    csrf: str
    open_requests: int


class OtherTenant(HTTPException):
    """A link leads to another tenant's page. Two tenants can have a run of the same id."""

    def __init__(self, tenant: str) -> None:
        super().__init__(409, tenant)


async def signed_in(request: Request) -> Visitor:
    service, text = service_of(request), request.cookies.get(COOKIE, "")
    session = await tokens.by_session(service.database, text)
    if session is None:
        raise HTTPException(401, "Sign in first.")
    token, csrf = session.token, hmac.digest(text.encode(), b"csrf", "sha256").hex()
    waiting = await requests.count_open(service.database, token.tenant, token.pipeline, token.run)
    visitor = request.state.visitor = Visitor(service.caller(token), session, csrf, waiting)
    if (wanted := request.query_params.get("tenant", token.tenant)) != token.tenant:
        raise OtherTenant(wanted[:100])
    await confine(request, visitor.caller)
    return visitor


SignedIn = Annotated[Visitor, Depends(signed_in)]


def _is_from_here(request: Request) -> bool:
    if site := request.headers.get("sec-fetch-site"):
        return site in ("same-origin", "none")
    origin = request.headers.get("origin")
    ours = (request.headers.get("host"), urlsplit(service_of(request).url).netloc)
    return origin is None or origin.partition("://")[2] in ours


def _parsed(text: str) -> dict[str, str]:
    try:
        pairs = parse_qsl(text, keep_blank_values=True, max_num_fields=_MOST_FIELDS)
    except ValueError:
        raise HTTPException(413, f"A form has at most {_MOST_FIELDS} fields.") from None
    return {name: value.replace("\r\n", "\n") for name, value in pairs}


async def fields_of(request: Request, limit: int) -> dict[str, str]:
    if not _is_from_here(request):
        raise Forbidden("This form was sent from another site, so nothing was done.")
    async with service_of(request).body_room.taken(request, limit, JSON_GROWTH):
        return _parsed((await read_body(request, limit)).decode(errors="replace"))


async def _form(request: Request, visitor: SignedIn) -> dict[str, str]:
    fields = await fields_of(request, service_of(request).limits.api_max_body_bytes)
    if not hmac.compare_digest(fields.pop("csrf", "").encode(), visitor.csrf.encode()):
        raise Forbidden(
            "This form is from an earlier session, so nothing was done. Go back, and load the page again."
        )
    # A page that asks for confirmation carries the first form's fields in one of its own.
    return _parsed(fields.pop("carried", "")) | fields


Form = Annotated[dict[str, str], Depends(_form)]
