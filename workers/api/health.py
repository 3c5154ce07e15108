"""Routes for load balancers and monitors: whether this server is up, whether runs can move, and metrics."""

import hmac
from collections import Counter
from typing import Literal

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Gauge, generate_latest
from pydantic import BaseModel
from starlette.exceptions import HTTPException

from perdure.errors import PerdureError, Unavailable
from perdure.logs import logger
from perdure.store import processes
from perdure.store.api import vitals
from perdure.store.schema import check_schema
from perdure.workers.api.admission import bearer
from perdure.workers.api.responses import Error, Json
from perdure.workers.api.service import Service, service_of

routes = APIRouter(tags=["server"])

_MISSING = {"worker": "No agent worker is up.", "vmhost": "No VM host is up, and a pipeline has a sandbox."}


class Health(BaseModel):
    status: Literal["ok", "degraded"]
    problems: list[str] = []


async def _counts(service: Service) -> dict[str, int]:
    """Return how many agent workers serve this server's task queue, and VM hosts if any is needed."""
    settings = service.settings
    up = Counter((each.kind, each.task_queue) for each in await processes.alive(service.database))
    counts = {"worker": up["worker", settings.task_queue]}
    if any(each["plan"].get("sandboxes") for each in (await service.client.pipelines()).values()):
        counts["vmhost"] = up["vmhost", settings.vm_task_queue]
    return counts


async def _problems(service: Service) -> list[str]:
    try:
        await check_schema(service.database)
        return [_MISSING[kind] for kind, count in (await _counts(service)).items() if not count]
    except PerdureError as error:
        logger.warning("The health check fails. %s", error)
        # The cause names the database's host, and these routes need no token.
        raise Unavailable("The database can't be reached.") from None


@routes.get("/health", response_model=Health, responses={503: {"model": Error}})
async def health(request: Request) -> Json:
    """200 while the database answers, with `degraded` if no worker is up. Needs no token."""
    problems = await _problems(service_of(request))
    return Json({"status": "degraded", "problems": problems} if problems else {"status": "ok"})


@routes.get("/ready", response_model=Health, responses={503: {"model": Error}})
async def ready(request: Request) -> Json:
    """200 only while runs can move: a worker is up, and a VM host if one is needed. Needs no token."""
    if problems := await _problems(service_of(request)):
        raise Unavailable(" ".join(problems))
    return Json({"status": "ok"})


@routes.get("/metrics", include_in_schema=False)
async def metrics(request: Request) -> Response:
    """They cover all tenants, so no tenant's token will do."""
    service, given = service_of(request), await bearer(request)
    wanted = service.limits.metrics_token
    if not (
        wanted
        and given
        and hmac.compare_digest(given.credentials.encode(), wanted.get_secret_value().encode())
    ):
        why = "Set PERDURE_METRICS_TOKEN, and send it as `Authorization: Bearer TOKEN`."
        raise HTTPException(401, why, {"WWW-Authenticate": "Bearer"})
    registry = CollectorRegistry()
    up = Gauge("perdure_processes", "Agent workers and VM hosts that are up.", ["kind"], registry=registry)
    for kind, count in (await _counts(service)).items():
        up.labels(kind).set(count)
    tenants = await vitals.of_tenants(service.database)
    for name, (description, _) in vitals.VITALS.items():
        gauge = Gauge(f"perdure_{name}", description, ["tenant"], registry=registry)
        # An idle tenant has no series, since there may be very many.
        for tenant, values in tenants.items():
            if any(values.values()):
                gauge.labels(tenant).set(values[name])
    return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)
