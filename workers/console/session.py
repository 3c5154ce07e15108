"""Signs people in and out of the console, and guards every form against cross-site requests."""

import hmac
import re
from dataclasses import dataclass
from datetime import timedelta
from typing import Annotated
from urllib.parse import parse_qsl, urlencode, urlsplit

from fastapi import APIRouter, Depends, Request, Response
from starlette.exceptions import HTTPException
from starlette.responses import RedirectResponse

from perdure.errors import Forbidden
from perdure.logs import logger
from perdure.store.api import overview, tokens
from perdure.workers.api.access import Caller
from perdure.workers.api.admission import read_body
from perdure.workers.api.service import service_of
from perdure.workers.console.rendering import render

routes = APIRouter()

COOKIE = "perdure_session"
_SIGN_IN_BYTES = 16 * 1024
# One slash and no backslash: a browser takes `//host` and `/\host` for another site.
_OWN_PAGE = re.compile(r"/(?!/)[\w%/.~?=&+-]*", re.ASCII)


@dataclass(frozen=True)
class Visitor:
    """A person who is signed in to the console."""

    caller: Caller
    # Forms carry it. Another site can make the browser send the cookie, but can't read this.
    csrf: str
    open_requests: int


async def signed_in(request: Request) -> Visitor:
    service, session = service_of(request), request.cookies.get(COOKIE, "")
    token = await tokens.by_session(service.database, session)
    if token is None:
        raise HTTPException(401, "Sign in first.")
    csrf = hmac.digest(session.encode(), b"csrf", "sha256").hex()
    visitor = Visitor(
        service.caller(token), csrf, await overview.open_requests(service.database, token.tenant)
    )
    request.state.visitor = visitor
    return visitor


SignedIn = Annotated[Visitor, Depends(signed_in)]


def _is_from_here(request: Request) -> bool:
    if site := request.headers.get("sec-fetch-site"):
        return site in ("same-origin", "none")
    origin = request.headers.get("origin")
    ours = (request.headers.get("host"), urlsplit(service_of(request).url).netloc)
    return origin is None or origin.partition("://")[2] in ours


async def _fields(request: Request, limit: int) -> dict[str, str]:
    if not _is_from_here(request):
        raise Forbidden("This form was sent from another site, so nothing was done.")
    body = await read_body(request, limit)
    return {name: value.replace("\r\n", "\n") for name, value in parse_qsl(body.decode(errors="replace"))}


async def _form(request: Request, visitor: SignedIn) -> dict[str, str]:
    fields = await _fields(request, service_of(request).limits.api_max_body_bytes)
    if not hmac.compare_digest(fields.get("csrf", "").encode(), visitor.csrf.encode()):
        raise Forbidden("This form is from an earlier session, so nothing was done. Load the page again.")
    return fields


Form = Annotated[dict[str, str], Depends(_form)]


def to_sign_in(request: Request) -> Response:
    """Redirect to the sign-in page, which leads back to this one. A form is not sent again."""
    query = request.scope["query_string"].decode(errors="replace")
    page = request.scope["path"] + (f"?{query}" if query else "")
    return RedirectResponse(f"/sign-in?{urlencode({'next': '/inbox' if page == '/sign-out' else page})}", 303)


@routes.get("/sign-in")
async def sign_in_page(request: Request, next: str = "/inbox") -> Response:
    return render(request, "sign_in", next=next, refused=False)


@routes.post("/sign-in")
async def sign_in(request: Request) -> Response:
    service, fields = service_of(request), await _fields(request, _SIGN_IN_BYTES)
    wanted = fields.get("next", "")
    token = await tokens.by_text(service.database, fields.get("token", "").strip())
    if token is None:
        logger.info("A sign-in to the console is refused: the token is unknown, revoked or expired.")
        return render(request, "sign_in", 401, next=wanted, refused=True)
    lifetime = timedelta(hours=service.limits.console_session_hours)
    response = RedirectResponse(wanted if _OWN_PAGE.fullmatch(wanted) else "/inbox", 303)
    response.set_cookie(
        COOKIE,
        await tokens.open_session(service.database, token, lifetime),
        max_age=int(lifetime.total_seconds()),
        secure=service.url.startswith("https:") or request.scope["scheme"] == "https",
        httponly=True,
        # Not strict, or a link in a notification would always land on the sign-in page.
        samesite="lax",
    )
    return response


@routes.post("/sign-out")
async def sign_out(request: Request, visitor: SignedIn, _checked: Form) -> Response:
    tenant = visitor.caller.token.tenant
    await tokens.close_session(service_of(request).database, tenant, request.cookies[COOKIE])
    response = RedirectResponse("/sign-in", 303)
    response.delete_cookie(COOKIE)
    return response
