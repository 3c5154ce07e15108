"""The client's methods for who may call the HTTP API, and who is told of requests."""

import base64
from collections.abc import Collection
from datetime import datetime, timedelta

import httpx2
from pydantic import BaseModel

from perdure.client import channels
from perdure.client.link import Link
from perdure.definitions.options import is_name
from perdure.errors import InvalidInput
from perdure.messages.positions import workflow_id
from perdure.store import keys
from perdure.store.api import tokens, webhooks

EVENTS = ("request.opened", "request.reminded", "request.escalated", "run.ended")
WEBHOOK_EVENTS, CHANNEL_EVENTS = ("request.opened", "run.ended"), EVENTS[:3]
_LONGEST_LIFE = timedelta(days=36_500)


class Token(BaseModel):
    """A token for the HTTP API and the console. With `pipeline` or `run`, it reaches only those runs."""

    id: str
    tenant: str
    name: str
    roles: list[str]
    created_at: datetime
    expires_at: datetime | None
    pipeline: str | None = None
    run: str | None = None


class NewToken(Token):
    """A token that was just made. `token` is its text, which is stored nowhere."""

    token: str


class Receiver(BaseModel):
    """What webhooks and channels share. `pending` and `failed` count the messages that are not delivered."""

    id: str
    url: str
    events: list[str]
    # It hears only of the requests that one of these roles may decide. With none, of all.
    roles: list[str] = []
    created_at: datetime
    pending: int
    failed: int
    last_error: str | None


class Webhook(Receiver):
    """An address to which signed JSON is posted."""


class NewWebhook(Webhook):
    """A webhook that was just added, with the secret that signs its messages."""

    secret: str


class Channel(Receiver):
    """A Slack room, a Teams room or a mailbox. `url` is its address, without the credentials."""

    # Its messages include a request's arguments.
    details: bool


class Access:
    """The part of `Client` that manages tokens, webhooks and channels."""

    _link: Link
    tenant: str

    async def create_token(
        self,
        name: str,
        *,
        roles: Collection[str] = ("viewer",),
        expires: timedelta | None = None,
        pipeline: str | None = None,
        run: str | None = None,
    ) -> NewToken:
        """Make a token whose holder acts as `name`.

        `pipeline` or `run`, a run's id, limits what it reaches.
        """
        if expires is not None and not (
            isinstance(expires, timedelta) and timedelta() < expires <= _LONGEST_LIFE
        ):
            raise InvalidInput("A token expires after a positive timedelta of at most 100 years.")
        if pipeline is not None and not is_name(pipeline):
            raise InvalidInput(f"{pipeline[:100]!a} is no pipeline's name.")
        if run is not None:
            workflow_id(self.tenant, run)
        made, text = await tokens.issue(
            self._link.database, self.tenant, name, _roles(roles), expires, pipeline=pipeline, run=run
        )
        return NewToken(**vars(made), token=text)

    async def tokens(self) -> list[Token]:
        """List the tenant's tokens, oldest first."""
        return [Token(**vars(each)) for each in await tokens.of_tenant(self._link.database, self.tenant)]

    async def revoke_token(self, id: str) -> None:
        """End a token, and the console sessions that it opened, at once."""
        await tokens.revoke(self._link.database, self.tenant, id)

    async def add_webhook(
        self, url: str, *, events: Collection[str] = WEBHOOK_EVENTS, roles: Collection[str] = ()
    ) -> NewWebhook:
        """Have these events posted to `url`. The others are `request.reminded` and `request.escalated`."""
        _check_url(url)
        database, master = self._link.database, keys.master_key(self._link.settings.master_key)
        id = webhooks.new_id("wh")
        key = await webhooks.signing_key(database, master, self.tenant, id)
        await webhooks.add(database, self.tenant, id, _events(events), _roles(roles), url=url)
        [added] = [each for each in await self.webhooks() if each.id == id]
        return NewWebhook(**dict(added), secret=f"whsec_{base64.b64encode(key).decode()}")

    async def webhooks(self) -> list[Webhook]:
        """List the tenant's webhooks, oldest first."""
        return [Webhook(**row) for row in await webhooks.of_tenant(self._link.database, self.tenant, "wh")]

    async def retry_webhook(self, id: str) -> int:
        """Send now all that a webhook has not delivered, failed messages included. Returns how many."""
        return await webhooks.retry(self._link.database, self.tenant, id, "wh")

    async def remove_webhook(self, id: str) -> None:
        """Remove a webhook, with the messages that it has not delivered."""
        await webhooks.remove(self._link.database, self.tenant, id, "wh")

    async def add_channel(
        self,
        url: str,
        *,
        roles: Collection[str] = (),
        events: Collection[str] = CHANNEL_EVENTS,
        details: bool = False,
    ) -> Channel:
        """Tell people of requests by Slack, Teams or email. `url` is the address, which is stored encrypted.

        A message has names and a link. With `details`, it has the request's arguments too.
        """
        label, id = channels.label_of(url), webhooks.new_id("ch")
        vault = await keys.Vault.of(self._link.database, self._link.settings.master_key, self.tenant)
        await webhooks.add(
            self._link.database,
            self.tenant,
            id,
            _events(events),
            _roles(roles),
            address=vault.seal(id, url),
            label=label,
            details=details is True,
        )
        return next(each for each in await self.channels() if each.id == id)

    async def channels(self) -> list[Channel]:
        """List the tenant's channels, oldest first."""
        return [Channel(**row) for row in await webhooks.of_tenant(self._link.database, self.tenant, "ch")]

    async def retry_channel(self, id: str) -> int:
        """Do as `retry_webhook`, for a channel."""
        return await webhooks.retry(self._link.database, self.tenant, id, "ch")

    async def remove_channel(self, id: str) -> None:
        """Remove a channel, with the messages that it has not delivered."""
        await webhooks.remove(self._link.database, self.tenant, id, "ch")


def _roles(given: Collection[str]) -> list[str]:
    if isinstance(given, str) or len(given) > 100:
        raise InvalidInput("Give the roles as a list of at most 100 names, such as ['finance'].")
    return [tokens.checked_name(each, "A role") for each in given]


def _events(given: Collection[str]) -> list[str]:
    if not given or not set(given) <= set(EVENTS):
        raise InvalidInput(f"Give a list of one or more of these events: {', '.join(EVENTS)}.")
    return sorted(set(given))


def _check_url(url: str) -> None:
    try:
        parsed = httpx2.URL(url)
        usable = parsed.scheme in ("http", "https") and parsed.host and 0 <= (parsed.port or 0) < 65536
    except (httpx2.InvalidURL, UnicodeError):
        usable = False
    if not usable or len(url) > 2000:
        raise InvalidInput("A webhook's URL must be like https://HOST/PATH, in at most 2000 characters.")
