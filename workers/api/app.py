"""Puts the API's routes and the console's pages together."""

import logging
from importlib.metadata import version

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from perdure.errors import PerdureError
from perdure.logs import about, logger
from perdure.messages.positions import MAX_ID_LENGTH
from perdure.workers import console
from perdure.workers.api import administration, costs, export, files, health, inbox, residents, runs, stream
from perdure.workers.api.admission import GuardedRoute
from perdure.workers.api.parameters import Documented
from perdure.workers.api.paths import RUN, KeepQuoted
from perdure.workers.api.responses import Error, Json, describe
from perdure.workers.api.service import Service

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_ERROR = {"application/json": {"schema": {"$ref": "#/components/schemas/Error"}}}
_ERRORS: Documented = {
    "4XX": {"content": _ERROR, "description": "Refused. `error.code` says why."},
    503: {"content": _ERROR, "description": "PostgreSQL or Temporal can't be reached. Try again."},
}


def create_app(service: Service) -> FastAPI:
    app = FastAPI(
        title="Perdure",
        summary="Start durable multi-agent pipelines, follow them, and decide what they ask.",
        version=version("perdure"),
        openapi_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.service = service
    app.include_router(health.routes)
    for routes in (
        runs.event_routes,
        runs.routes,
        stream.routes,
        files.routes,
        costs.routes,
        inbox.routes,
        export.routes,
        residents.routes,
        administration.routes,
    ):
        app.include_router(routes, prefix="/v1", responses=_ERRORS)

    async def openapi() -> Json:
        return Json(app.openapi())

    described = APIRouter(route_class=GuardedRoute, include_in_schema=False)
    described.get("/openapi.json")(openapi)
    app.include_router(described)
    for pages in console.ROUTERS:
        app.include_router(pages, include_in_schema=False)

    for kind in (PerdureError, HTTPException, RequestValidationError, Exception):
        app.add_exception_handler(kind, _error_response)
    app.add_middleware(_SafeHeaders)
    app.add_middleware(KeepQuoted)
    return app


async def _error_response(request: Request, error: Exception) -> Response:
    status, problem, headers = describe(error)
    _log_refusal(request, status, problem.code)
    if request.scope["path"].startswith(("/v1", "/health", "/ready", "/metrics", "/openapi.json")):
        return Json(Error(error=problem), status, headers)
    return console.error_page(request, error, status, problem.message)


def _log_refusal(request: Request, status: int, code: str) -> None:
    """Log the route's name and the error's code. The URL and the message may hold the caller's text."""
    route = request.scope.get("route")
    visitor = getattr(request.state, "visitor", None)
    caller = visitor.caller if visitor else getattr(request.state, "caller", None)
    run = request.path_params["id"] if caller and RUN in getattr(route, "path", "") else None
    if run and (len(run) > MAX_ID_LENGTH or not run.isprintable()):
        run = None
    # A path that matches no route is most often a browser asking for an icon, or a scanner.
    level = logging.WARNING if status >= 500 else logging.INFO if route else logging.DEBUG
    with about(tenant=caller.token.tenant if caller else None, run=run):
        logger.log(
            level,
            "A request to %s is answered with %d (%s).",
            getattr(route, "name", "no route"),
            status,
            code,
        )


class _SafeHeaders:
    """Middleware that adds the security headers to every response."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
                # FastAPI gives event streams `no-cache`, which would still let a cache store them.
                headers["Cache-Control"] = "no-store"
            await send(message)

        await self._app(scope, receive, with_headers)
