"""What the tenant's model calls have cost."""

from fastapi import APIRouter, Request, Response

from perdure.workers.console.rendering import render
from perdure.workers.console.session import SignedIn

routes = APIRouter()


@routes.get("/cost")
async def cost(request: Request, visitor: SignedIn) -> Response:
    client = visitor.caller.client
    return render(request, "cost", cost=await client.cost(), daily_cap=(await client.limits()).cost_per_day)
