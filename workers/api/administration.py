"""Routes that manage tokens, webhooks and channels.

They need the role `*`. Whoever can make a token can vote under any name, and whoever can add a webhook can
have the server call any address.
"""

from datetime import timedelta

from fastapi import APIRouter, Response
from pydantic import Field

from perdure.client import Channel, NewToken, NewWebhook, Token, Webhook
from perdure.client.access import CHANNEL_EVENTS, WEBHOOK_EVENTS
from perdure.workers.api.admission import GuardedRoute, Owner
from perdure.workers.api.parameters import Body
from perdure.workers.api.responses import Json

routes = APIRouter(route_class=GuardedRoute, tags=["administration"])


class TokenWanted(Body):
    name: str = Field(description="Who holds it. Decisions bear this name.")
    roles: list[str] = Field(["viewer"])
    days: int | None = Field(None, ge=1, le=36_500, description="It expires after this many days.")
    pipeline: str | None = Field(None, description="It reaches only this pipeline's runs.")
    run: str | None = Field(None, description="It reaches only the run with this id.")


class WebhookWanted(Body):
    url: str
    events: list[str] = Field(list(WEBHOOK_EVENTS))
    roles: list[str] = Field([], description="It hears only of requests that one of these may decide.")


class ChannelWanted(WebhookWanted):
    events: list[str] = Field(list(CHANNEL_EVENTS))
    details: bool = Field(False, description="Include a request's arguments.")


class Retried(Body):
    queued: int


@routes.get("/tokens", response_model=list[Token])
async def list_tokens(caller: Owner) -> Json:
    """The tenant's tokens, without their text."""
    return Json(await caller.client.tokens())


@routes.post("/tokens", status_code=201, response_model=NewToken)
async def create_token(caller: Owner, body: TokenWanted) -> Json:
    """Make a token. Its text is in this answer only."""
    expires = timedelta(days=body.days) if body.days else None
    scope = {"pipeline": body.pipeline, "run": body.run}
    return Json(await caller.client.create_token(body.name, roles=body.roles, expires=expires, **scope), 201)


@routes.delete("/tokens/{token}", status_code=204)
async def revoke_token(caller: Owner, token: str) -> Response:
    """End a token, given its id, and its console sessions."""
    await caller.client.revoke_token(token)
    return Response(status_code=204)


@routes.get("/webhooks", response_model=list[Webhook])
async def list_webhooks(caller: Owner) -> Json:
    """The tenant's webhooks, with what each has yet to deliver."""
    return Json(await caller.client.webhooks())


@routes.post("/webhooks", status_code=201, response_model=NewWebhook)
async def add_webhook(caller: Owner, body: WebhookWanted) -> Json:
    """Add a webhook. The answer has the secret that signs its messages."""
    return Json(await caller.client.add_webhook(body.url, events=body.events, roles=body.roles), 201)


@routes.post("/webhooks/{webhook}/retry", response_model=Retried)
async def retry_webhook(caller: Owner, webhook: str) -> Json:
    """Send now all that a webhook has not delivered."""
    return Json(Retried(queued=await caller.client.retry_webhook(webhook)))


@routes.delete("/webhooks/{webhook}", status_code=204)
async def remove_webhook(caller: Owner, webhook: str) -> Response:
    """Remove a webhook, with the messages that it has not delivered."""
    await caller.client.remove_webhook(webhook)
    return Response(status_code=204)


@routes.get("/channels", response_model=list[Channel])
async def list_channels(caller: Owner) -> Json:
    """The tenant's Slack, Teams and email channels, without their credentials."""
    return Json(await caller.client.channels())


@routes.post("/channels", status_code=201, response_model=Channel)
async def add_channel(caller: Owner, body: ChannelWanted) -> Json:
    """Add a channel, given its address."""
    return Json(await caller.client.add_channel(**body.model_dump()), 201)


@routes.post("/channels/{channel}/retry", response_model=Retried)
async def retry_channel(caller: Owner, channel: str) -> Json:
    """Send now all that a channel has not delivered."""
    return Json(Retried(queued=await caller.client.retry_channel(channel)))


@routes.delete("/channels/{channel}", status_code=204)
async def remove_channel(caller: Owner, channel: str) -> Response:
    """Remove a channel, with the messages that it has not delivered."""
    await caller.client.remove_channel(channel)
    return Response(status_code=204)
