"""Signs people in to the console, with a token or through OpenID Connect, and out again."""

import re
from datetime import UTC, datetime, timedelta
from typing import Any
from urllib.parse import parse_qsl, urlencode, urlsplit

from fastapi import APIRouter, Request, Response
from starlette.responses import RedirectResponse

from perdure.errors import Forbidden, NotFound
from perdure.logs import logger
from perdure.messages.positions import DEFAULT_TENANT
from perdure.store.api import tokens
from perdure.workers.api.oidc import Provider
from perdure.workers.api.service import service_of
from perdure.workers.console.rendering import render
from perdure.workers.console.session import COOKIE, Form, SignedIn, fields_of

routes = APIRouter()

_SIGN_IN_BYTES = 16 * 1024
# One slash and no backslash: a browser takes `//host` and `/\host` for another site.
_OWN_PAGE = re.compile(r"/(?!/)[\w%/.~?=&+-]{0,2000}", re.ASCII)
# Each sign-in that is under way has a cookie of this name, followed by its `state`.
_ATTEMPT = "perdure_sign_in_"
_ATTEMPT_SECONDS = 600


def here(request: Request) -> str:
    query = request.scope["query_string"].decode(errors="replace")
    return str(request.scope["path"]) + (f"?{query}" if query else "")


def to_sign_in(request: Request) -> Response:
    """Redirect to the sign-in page, which leads back to this one. A form is not sent again."""
    wanted = {"next": "/inbox" if request.scope["path"] in ("/sign-out", "/switch") else here(request)}
    unsent = {"unsent": "true"} if request.method == "POST" and wanted["next"] != "/inbox" else {}
    return RedirectResponse(f"/sign-in?{urlencode(wanted | unsent)}", 303)


def _own_page(wanted: str) -> str:
    return wanted if _OWN_PAGE.fullmatch(wanted) else "/inbox"


def _page(
    request: Request, wanted: str, status: int = 200, problem: str = "", unsent: bool = False
) -> Response:
    oidc = service_of(request).oidc is not None
    return render(
        request, "sign_in", status, next=_own_page(wanted), problem=problem, unsent=unsent, oidc=oidc
    )


def _set_cookie(
    request: Request, response: Response, name: str, value: str, seconds: float, path: str
) -> None:
    secure = service_of(request).url.startswith("https:") or request.scope["scheme"] == "https"
    # Not strict, or a link in a notification would always land on the sign-in page.
    response.set_cookie(name, value, int(seconds), path=path, secure=secure, httponly=True, samesite="lax")


async def _enter(
    request: Request, wanted: str, tenant: str, lifetime: timedelta | None = None, **who: Any
) -> Response:
    """Open a session, and go on to the page that was wanted."""
    service = service_of(request)
    lifetime = lifetime or timedelta(hours=service.limits.console_session_hours)
    response = RedirectResponse(_own_page(wanted), 303)
    session = await tokens.open_session(service.database, tenant, lifetime, **who)
    _set_cookie(request, response, COOKIE, session, lifetime.total_seconds(), "/")
    return response


@routes.get("/sign-in")
async def sign_in_page(request: Request, next: str = "/inbox", unsent: bool = False) -> Response:
    return _page(request, next, unsent=unsent)


@routes.post("/sign-in")
async def sign_in(request: Request) -> Response:
    fields = await fields_of(request, _SIGN_IN_BYTES)
    wanted = fields.get("next", "")
    token = await tokens.by_text(service_of(request).database, fields.get("token", "").strip())
    if token is None:
        logger.info("A sign-in to the console is refused: the token is unknown, revoked or expired.")
        return _page(request, wanted, 401, "That token does not work. It is mistyped, revoked or expired.")
    return await _enter(request, wanted, token.tenant, token=token.id)


def _provider(request: Request) -> Provider:
    if (provider := service_of(request).oidc) is None:
        raise NotFound("This server has no company sign-in. Sign in with a token.")
    return provider


@routes.get("/sign-in/company")
async def begin_oidc(request: Request, next: str = "/inbox") -> Response:
    begun = await _provider(request).begin()
    response = RedirectResponse(begun["url"], 303)
    # Only this browser has the cookie, so nobody can have it finish a sign-in that someone else began.
    kept = urlencode({"nonce": begun["nonce"], "verifier": begun["code_verifier"], "next": _own_page(next)})
    _set_cookie(request, response, _ATTEMPT + begun["state"], kept, _ATTEMPT_SECONDS, "/sign-in/callback")
    return response


@routes.get("/sign-in/callback")
async def finish_oidc(request: Request, state: str = "", code: str = "") -> Response:
    provider, kept = _provider(request), dict(parse_qsl(request.cookies.get(_ATTEMPT + state, "")))
    if not {"nonce", "verifier", "next"} <= kept.keys():
        return _page(request, "", 403, "That sign-in took too long, or began in another browser. Try again.")
    try:
        if not code:
            raise Forbidden("The sign-in service did not let you in.")
        person = await provider.finish(code, kept["nonce"], kept["verifier"])
    except Forbidden as error:
        response = _page(request, kept["next"], 403, str(error))
    else:
        linked = dict(parse_qsl(urlsplit(kept["next"]).query)).get("tenant", DEFAULT_TENANT)
        tenant = linked if linked in person.grants else next(iter(person.grants))
        response = await _enter(request, kept["next"], tenant, name=person.name, grants=person.grants)
    response.delete_cookie(_ATTEMPT + state, "/sign-in/callback")
    return response


@routes.post("/switch")
async def switch_tenant(request: Request, visitor: SignedIn, form: Form) -> Response:
    """Exchange the session for one in another of the person's tenants, which ends at the same time."""
    session, tenant = visitor.session, form.get("to", "")
    if tenant not in session.grants:
        raise Forbidden("You have no role in that tenant.")
    await tokens.close_session(service_of(request).database, session.token.tenant, request.cookies[COOKIE])
    left = session.expires_at - datetime.now(UTC)
    return await _enter(
        request, form.get("next", ""), tenant, left, name=session.token.name, grants=session.grants
    )


@routes.post("/sign-out")
async def sign_out(request: Request, visitor: SignedIn, _checked: Form) -> Response:
    tenant = visitor.caller.token.tenant
    await tokens.close_session(service_of(request).database, tenant, request.cookies[COOKIE])
    response = RedirectResponse("/sign-in", 303)
    response.delete_cookie(COOKIE)
    return response
