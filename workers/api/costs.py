"""Routes that report what model calls have cost, and raise a run's cap."""

from datetime import date

from fastapi import APIRouter
from pydantic import Field

from perdure.client import RunCost, TenantCost
from perdure.workers.api.admission import Admin, Anyone, GuardedRoute
from perdure.workers.api.parameters import Body
from perdure.workers.api.paths import RUN
from perdure.workers.api.responses import Json

routes = APIRouter(route_class=GuardedRoute, tags=["cost"])


class Cap(Body):
    max_cost: str | float = Field(description='The dollars that the run may spend in all, such as "5".')


@routes.get("/cost", response_model=TenantCost)
async def read_tenant_cost(caller: Anyone, since: date | None = None, until: date | None = None) -> Json:
    """The tenant's cost for each UTC day, pipeline and model. By default, in the last 30 days."""
    return Json((await caller.client.cost(since=since, until=until)).model_dump(mode="json"))


@routes.get(RUN + "/cost", response_model=RunCost)
async def read_run_cost(caller: Anyone, id: str) -> Json:
    """A run's cost for each agent, model and call, and its cap."""
    return Json((await caller.client.run(id).cost()).model_dump(mode="json"))


@routes.post(RUN + "/max_cost", response_model=RunCost)
async def raise_max_cost(caller: Admin, id: str, body: Cap) -> Json:
    """Raise a run's cap. If the run waits at its cap, it goes on."""
    run = caller.client.run(id)
    await run.raise_max_cost(body.max_cost, by=caller.name)
    return Json((await run.cost()).model_dump(mode="json"))
