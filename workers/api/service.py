"""The settings and connections that all requests to one server share."""

import asyncio
from dataclasses import dataclass, field

from starlette.requests import Request

from perdure.client import Client
from perdure.client.link import Link
from perdure.settings import Settings
from perdure.store import Database
from perdure.store.api.tokens import KnownTokens, Token
from perdure.workers.api.access import Caller
from perdure.workers.api.bodies import BodyRoom
from perdure.workers.api.oidc import Provider
from perdure.workers.api.settings import ServerSettings


@dataclass(frozen=True)
class Service:
    settings: Settings
    limits: ServerSettings
    database: Database
    link: Link
    client: Client
    # Where people reach this server, with no slash at the end.
    url: str
    oidc: Provider | None = None
    # Set once the server is asked to stop. Event streams then end, so that it does not wait for them.
    closing: asyncio.Event = field(default_factory=asyncio.Event)
    body_room: BodyRoom = field(default_factory=BodyRoom)
    known_tokens: KnownTokens = field(default_factory=KnownTokens)

    def caller(self, token: Token) -> Caller:
        return Caller(token, self.client.for_tenant(token.tenant), self.link)


def service_of(request: Request) -> Service:
    service: Service = request.app.state.service
    return service
