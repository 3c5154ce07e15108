"""Keeps a token with a scope to its pipeline or run. A route that is not known to do so is closed to it."""

from starlette.requests import Request

from perdure.errors import Forbidden
from perdure.store.ledger import requests, runs
from perdure.workers.api.access import Caller
from perdure.workers.api.paths import REQUEST, RUN
from perdure.workers.api.service import service_of

# Each of these applies the scope itself, or gives nothing that belongs to a run.
_MIND_SCOPE = {
    *(
        "start_run",
        "list_runs",
        "list_requests",
        "list_pipelines",
        "export_approvals",
        "upload_file",
        "openapi",
    ),
    *("home", "inbox", "run_list", "export_page", "export_file", "sign_out"),
}


async def confine(request: Request, caller: Caller) -> None:
    """Raise unless the route stays within the caller's scope. What lies outside it does not seem to exist."""
    token, route = caller.token, request.scope["route"]
    if not caller.scoped or route.name in _MIND_SCOPE:
        return
    database, id = service_of(request).database, request.path_params.get("id", "")
    if RUN in route.path:
        caller.client.run(id)
        # A token for one run needs no look-up, so that it can send a callback while PostgreSQL is down.
        pipeline = token.pipeline and (await runs.find(database, token.tenant, id)).pipeline
        if not caller.reaches(pipeline, id):
            raise runs.missing(id)
    elif REQUEST in route.path:
        found = await requests.find(database, token.tenant, id)
        if not caller.reaches(found.pipeline, found.run_id):
            raise requests.missing(id)
    else:
        raise Forbidden("Your token is limited to one pipeline or run, and this concerns the whole tenant.")
