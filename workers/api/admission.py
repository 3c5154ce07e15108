"""What a request must pass before a route sees it: a token first, and then the limits on its body."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Annotated, Any

from fastapi import Depends, Request, Response
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from perdure.errors import InvalidInput, Unavailable
from perdure.messages.depth import check_depth
from perdure.store.api import tokens
from perdure.workers.api.access import ADMIN, EVERY_ROLE, STARTER, Caller
from perdure.workers.api.bodies import JSON_GROWTH
from perdure.workers.api.scopes import confine
from perdure.workers.api.service import service_of
from perdure.workers.strict_json import parse_json

BODY_SECONDS = 60

bearer = HTTPBearer(scheme_name="token", description="From `perdure token create`.", auto_error=False)


async def authenticate(request: Request, in_outage: bool = False) -> Caller:
    """Check the request's token. With `in_outage`, one that was live when PostgreSQL went down passes."""
    service, token = service_of(request), None
    if given := await bearer(request):
        try:
            token = await tokens.by_text(service.database, given.credentials)
            service.known_tokens.note(given.credentials, token)
        except Unavailable:
            if not (in_outage and (token := service.known_tokens.by_text(given.credentials))):
                raise
    if token is None:
        why = "The token is unknown, revoked or expired." if given else "Send `Authorization: Bearer TOKEN`."
        raise HTTPException(401, why, {"WWW-Authenticate": "Bearer"})
    return service.caller(token)


async def read_body(request: Request, limit: int) -> bytes:
    too_large = HTTPException(413, f"The body is larger than {limit} bytes.")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(BODY_SECONDS):
            async for chunk in request.stream():
                body += chunk
                if len(body) > limit:
                    raise too_large
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408, f"The body did not arrive within {BODY_SECONDS} seconds.") from None
    return bytes(body)


class _ParsedRequest(Request):
    """A request whose body is read and parsed. It counts as JSON whatever its label, so `curl -d` works."""

    def __init__(self, request: Request, body: bytes) -> None:
        MutableHeaders(scope=request.scope)["content-type"] = "application/json"
        super().__init__(request.scope, request.receive)
        self._content = body if body.strip() else b""
        try:
            self._value = parse_json(body, "The body") if self._content else None
            check_depth(self._value, "The body")
        except InvalidInput as error:
            raise HTTPException(400, str(error)) from None

    async def body(self) -> bytes:
        return self._content

    async def json(self) -> Any:
        return self._value


class GuardedRoute(APIRoute):
    """A route that checks the token before it reads the body. A dependency would run only afterwards."""

    takes_json = True
    works_in_outage = False

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handle = super().get_route_handler()

        async def guarded(request: Request) -> Response:
            request.state.caller = await authenticate(request, self.works_in_outage)
            await confine(request, request.state.caller)
            if not self.takes_json:
                return await handle(request)
            limit = service_of(request).limits.api_max_body_bytes
            async with service_of(request).body_room.taken(request, limit, JSON_GROWTH):
                return await handle(_ParsedRequest(request, await read_body(request, limit)))

        return guarded


class UploadRoute(GuardedRoute):
    """A route whose body is a file. The route reads that itself, once the caller's roles are checked."""

    takes_json = False


class OutageRoute(GuardedRoute):
    """A route that is served while PostgreSQL is down too."""

    works_in_outage = True


def _caller_with_role(*roles: str) -> Any:
    async def caller(request: Request, _documented: Annotated[object, Depends(bearer)]) -> Caller:
        found: Caller = request.state.caller
        if roles:
            found.require(*roles)
        return found

    return Depends(caller)


Anyone = Annotated[Caller, _caller_with_role()]
Starter = Annotated[Caller, _caller_with_role(STARTER, ADMIN)]
Admin = Annotated[Caller, _caller_with_role(ADMIN)]
Owner = Annotated[Caller, _caller_with_role(EVERY_ROLE)]
