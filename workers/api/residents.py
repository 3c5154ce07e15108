"""Routes that send a resident messages, and read its answers."""

from fastapi import APIRouter
from pydantic import Field

from perdure.client import ResidentTask
from perdure.workers.api.admission import Anyone, GuardedRoute, Starter
from perdure.workers.api.parameters import Body
from perdure.workers.api.paths import RESIDENT, quoted
from perdure.workers.api.responses import Json

routes = APIRouter(route_class=GuardedRoute, tags=["residents"])


class Message(Body):
    text: str = Field(description="It counts as a user's own word.")
    id: str | None = Field(None, description="Makes the call safe to repeat.")
    on_behalf_of: str | None = Field(None, description="The person who wrote it, for `exclude_starter`.")


@routes.post(RESIDENT + "/messages", status_code=202, response_model=ResidentTask)
async def send_message(caller: Starter, name: str, body: Message) -> Json:
    """Queue a message for a resident. `Location` names the task that will hold its answer."""
    task = await caller.client.resident(name).send(
        body.text, id=body.id, by=caller.name, on_behalf_of=body.on_behalf_of
    )
    return Json(task, 202, {"Location": f"/v1/residents/{quoted(name)}/tasks/{task.number}"})


@routes.get(RESIDENT + "/tasks/{number}", response_model=ResidentTask)
async def show_task(caller: Anyone, name: str, number: int) -> Json:
    """What has become of a message."""
    return Json(await caller.client.resident(name).task(number))
