"""What a token's roles allow. Every token may read its own tenant; each change needs a role."""

from dataclasses import dataclass
from typing import Any

from perdure.client import Client, Request, Sent
from perdure.errors import Forbidden
from perdure.messages.positions import DEFAULT_TENANT
from perdure.messages.signals import Verdict
from perdure.settings import Settings
from perdure.store import Database, keys
from perdure.store.api import tokens
from perdure.store.api.tokens import Token

STARTER = "starter"
APPROVER = "approver"
ADMIN = "admin"
EVERY_ROLE = "*"

# How long a route waits for a worker to record a decision. Many HTTP clients give up after five seconds.
DECISION_WAIT = 4.0


class ApiClient(Client):
    """The server's client. It acts only for checked tokens, so it may decide where `decisions="api"`."""

    _checks_tokens = True


@dataclass(frozen=True)
class Caller:
    """The holder of a valid token, with a client that sees only that token's tenant."""

    token: Token
    client: Client

    @property
    def name(self) -> str:
        return self.token.name

    def has(self, *roles: str) -> bool:
        return not {EVERY_ROLE, *roles}.isdisjoint(self.token.roles)

    def require(self, *roles: str) -> None:
        if not self.has(*roles):
            raise Forbidden(f"This needs the role {' or '.join(roles)}, which your token does not have.")

    async def decide(self, request_id: str, verdict: Verdict, wait: float, **fields: Any) -> Sent:
        needed = deciding_roles(await self.client.request(request_id))
        self.require(*needed)
        sent: Sent = await getattr(self.client, verdict)(
            request_id, by=self.name, roles=needed, wait=wait, **fields
        )
        return sent


def deciding_roles(request: Request) -> list[str]:
    """Return the roles of which any one may decide a request. `admin` repairs runs, and does not approve."""
    return request.roles or [APPROVER]


async def dev_token(settings: Settings) -> str:
    """Issue the dev stack's token. It derives from the stack's key, so it is the same at every start."""
    database = await Database.connect(settings.require_database_url())
    try:
        master = keys.master_key(settings.master_key)
        secret = await keys.tenant_key(database, master, DEFAULT_TENANT, "dev-token")
        _, text = await tokens.issue(database, DEFAULT_TENANT, "developer", [EVERY_ROLE], secret=secret)
    finally:
        await database.close()
    return text
