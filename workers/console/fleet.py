"""The tenant's VMs, by tier."""

from fastapi import APIRouter, Request, Response

from perdure.store.api import overview
from perdure.workers.api.parameters import PAGE, AfterName
from perdure.workers.api.service import service_of
from perdure.workers.console.rendering import render
from perdure.workers.console.session import SignedIn

routes = APIRouter()


@routes.get("/fleet")
async def fleet(request: Request, visitor: SignedIn, after: AfterName = "") -> Response:
    client = visitor.caller.client
    totals = await overview.tiers(service_of(request).database, client.tenant)
    tiers = dict.fromkeys(("hot", "warm", "cold"), overview.Tier()) | totals
    vms = await client.vms(after=after, limit=PAGE + 1)
    return render(
        request,
        "fleet",
        tiers=tiers,
        vms=vms[:PAGE],
        more=vms[PAGE - 1].id if len(vms) > PAGE else None,
        total=sum(tier.vms for tier in tiers.values()),
    )
