"""What a token's roles allow. Every token may read its own tenant; each change needs a role."""

from dataclasses import dataclass
from typing import Any

from perdure.client import Client, Request, Sent, deciding
from perdure.client.link import Link
from perdure.errors import Forbidden
from perdure.messages.positions import DEFAULT_TENANT
from perdure.messages.requests import APPROVER
from perdure.messages.signals import Verdict
from perdure.settings import Settings
from perdure.store import Database, keys
from perdure.store.api import tokens
from perdure.store.api.tokens import Token
from perdure.store.ledger import requests

STARTER = "starter"
ADMIN = "admin"
EVERY_ROLE = "*"

# How long a route waits for a worker to record a decision. Many HTTP clients give up after five seconds.
DECISION_WAIT = 4.0


@dataclass(frozen=True)
class Caller:
    """The holder of a valid token or console session, with a client that sees only their tenant."""

    token: Token
    client: Client
    link: Link

    @property
    def name(self) -> str:
        return self.token.name

    def has(self, *roles: str) -> bool:
        return not {EVERY_ROLE, *roles}.isdisjoint(self.token.roles)

    def require(self, *roles: str) -> None:
        if not self.has(*roles):
            raise Forbidden(f"This needs the role {' or '.join(roles)}, which you do not have.")

    @property
    def scoped(self) -> bool:
        return bool(self.token.pipeline or self.token.run)

    def reaches(self, pipeline: str | None, run_id: str | None) -> bool:
        """Whether a run is within the token's scope."""
        return self.token.pipeline in (None, pipeline) and self.token.run in (None, run_id)

    def narrowed(self, pipeline: str | None, run_id: str | None = None) -> tuple[str | None, str | None]:
        """Return the pipeline and run id that a list must be limited to, given those that were asked for."""
        wanted = (
            self.token.pipeline if pipeline is None else pipeline,
            self.token.run if run_id is None else run_id,
        )
        if not self.reaches(*wanted):
            raise Forbidden("That is outside the pipeline or run to which your token is limited.")
        return wanted

    async def decide(
        self, request_id: str, verdict: Verdict, wait: float, nonce: str | None = None, **fields: Any
    ) -> Sent:
        link, tenant = self.link, self.token.tenant
        needed = deciding_roles(await requests.find(link.database, tenant, request_id))
        self.require(*needed)
        return await deciding.send(
            link, tenant, request_id, verdict, self.name, needed, wait, nonce, **fields
        )


def deciding_roles(request: Request | requests.Request) -> list[str]:
    """Return the roles of which any one may decide a request. `admin` repairs runs, and does not approve."""
    return request.roles or [APPROVER]


async def dev_token(settings: Settings) -> str:
    """Issue the dev stack's token. It derives from the stack's key, so it is the same at every start."""
    database = await Database.of(settings)
    try:
        master = keys.master_key(settings.master_key)
        secret = await keys.tenant_key(database, master, DEFAULT_TENANT, "dev-token")
        _, text = await tokens.issue(database, DEFAULT_TENANT, "developer", [EVERY_ROLE], secret=secret)
    finally:
        await database.close()
    return text
