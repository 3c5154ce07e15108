"""The console: pages rendered on the server, with no build step and nothing loaded from outside."""

from http import HTTPStatus

from starlette.requests import Request
from starlette.responses import Response

from perdure.workers.console import costs, fleet, inbox, residents, runs, session
from perdure.workers.console.rendering import render

ROUTERS = [module.routes for module in (session, inbox, runs, costs, fleet, residents)]


def error_page(request: Request, status: int, message: str) -> Response:
    if status == HTTPStatus.UNAUTHORIZED:
        return session.to_sign_in(request)
    return render(request, "error", status, heading=HTTPStatus(status).phrase.capitalize(), message=message)
