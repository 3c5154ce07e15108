"""The console: pages rendered on the server, with no build step and nothing loaded from outside."""

from http import HTTPStatus

from starlette.requests import Request
from starlette.responses import Response

from perdure.workers.console import (
    costs,
    export,
    files,
    fleet,
    inbox,
    repairs,
    request_page,
    residents,
    runs,
    sign_in,
)
from perdure.workers.console.rendering import render
from perdure.workers.console.session import OtherTenant

_MODULES = (sign_in, inbox, request_page, export, runs, repairs, files, costs, fleet, residents)
ROUTERS = [module.routes for module in _MODULES]


def error_page(request: Request, error: Exception, status: int, message: str) -> Response:
    if status == HTTPStatus.UNAUTHORIZED:
        return sign_in.to_sign_in(request)
    if isinstance(error, OtherTenant):
        return render(request, "other_tenant", status, tenant=message, next=sign_in.here(request))
    if isinstance(error, runs.ErasedRun):
        return render(request, "erased", status, run=error.run)
    return render(request, "error", status, heading=HTTPStatus(status).phrase.capitalize(), message=message)
