"""The client's methods for governing a tenant: limits, secrets, MCP consent and erasure."""

import re
from collections.abc import Sequence
from datetime import datetime
from decimal import Decimal
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, ValidationError

from perdure.client import erasing, withdrawals
from perdure.client.checking import MAX_PAGE, check_page
from perdure.client.costs import Amount
from perdure.client.erasing import ERASURE_WAIT, Erasure
from perdure.client.link import Link
from perdure.definitions.mcp import check_url, require_sdk
from perdure.errors import InvalidInput, NotFound
from perdure.messages.positions import workflow_id
from perdure.store.keys import Vault
from perdure.store.ledger import runs
from perdure.store.tenants import erasures, quotas, tenants
from perdure.store.tenants.tenants import Limits
from perdure.values import problems

if TYPE_CHECKING:
    from perdure.store.tenants.oauth import Consents

# Secrets are blanked wherever they occur in a result, and a shorter one would occur by chance.
MIN_SECRET_LENGTH = 8
MAX_SECRET_LENGTH = 65_536
_SECRET_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.-]{0,127}")


class Tenant(BaseModel):
    """A customer or user whose data is kept apart from all others'. `erased_at` is set if it is erased."""

    name: str
    created_at: datetime
    erased_at: datetime | None


class Usage(BaseModel):
    """What a tenant is using now, to compare with the quotas in its `Limits`."""

    # Runs that have not ended.
    open_runs: int
    # Open runs that are neither queued nor waiting for a person, an event or a timer.
    active_runs: int
    # Runs that the `active_runs` quota keeps from starting.
    queued_runs: int
    # Model tokens since 00:00 UTC. They are counted only while the tenant has `tokens_per_day`.
    tokens_today: int | None
    # VMs that are running or starting.
    vms: int
    # Dollars for model calls since 00:00 UTC.
    cost_today: Amount = Decimal()


class Governance:
    """The part of `Client` that manages a tenant.

    A change applies to every call that starts after the method has returned.
    """

    _link: Link
    tenant: str

    async def tenants(self, *, after: str = "", limit: int = MAX_PAGE) -> list[Tenant]:
        """List all tenants by name. For the next page, pass the last one's `name` as `after`."""
        check_page(limit)
        return [Tenant(**row) for row in await tenants.page(self._link.database, after, limit)]

    async def limits(self) -> Limits:
        """Return the tenant's quotas and tool policy. `set_limits` changes them."""
        return (await tenants.grants(self._link.database, self.tenant)).limits

    async def usage(self) -> Usage:
        """Return how many runs, tokens and VMs the tenant is using."""
        return Usage(**await quotas.usage(self._link.database, self.tenant))

    async def set_limits(self, **changes: Any) -> Limits:
        """Change the fields of `Limits` that are named, and leave the others. None lifts a quota."""
        try:
            wanted = Limits(**changes)
        except ValidationError as error:
            raise InvalidInput(f"The limits are malformed: {problems(error)}.") from None
        await tenants.change_limits(self._link.database, self.tenant, wanted)
        policy = not changes.keys().isdisjoint(("allow_tools", "deny_tools", "own_model_key"))
        await withdrawals.propagate(self._link, self.tenant, withdrawn=policy)
        return await self.limits()

    async def secrets(self) -> dict[str, datetime]:
        """Return the names of the tenant's secrets, and when each was set. No method returns a value."""
        return await tenants.secret_names(self._link.database, self.tenant)

    async def set_secret(self, name: str, value: str) -> None:
        """Store a credential, encrypted. One named as a model's `api_key_env` is that model's key."""
        _check_secret_name(name)
        if not isinstance(value, str) or not MIN_SECRET_LENGTH <= len(value) <= MAX_SECRET_LENGTH:
            raise InvalidInput(f"A secret is text of {MIN_SECRET_LENGTH} to {MAX_SECRET_LENGTH} characters.")
        if re.search("[\x00\ud800-\udfff]", value):
            raise InvalidInput("A secret must be UTF-8 text with no NUL. Encode other bytes, as in base64.")
        replaced = await tenants.set_secret(
            self._link.database, await self._vault(), self.tenant, name, value
        )
        await withdrawals.propagate(self._link, self.tenant, withdrawn=replaced)

    async def revoke_secret(self, name: str) -> None:
        """Delete a secret. No call that starts after this returns can use it.

        Raises `NotFound` if the tenant has no secret of that name.
        """
        _check_secret_name(name)
        existed = await tenants.delete_secret(self._link.database, self.tenant, name)
        # Do this even if the secret was gone already: an earlier call may have stopped half way.
        await withdrawals.propagate(self._link, self.tenant, withdrawn=True)
        if not existed:
            raise NotFound(f"The tenant {self.tenant!r} has no secret named {name!r}.")

    async def confirm_grants(self) -> None:
        """Confirm, after a restore of the database, that the tenant's secrets and tool policy are right."""
        await withdrawals.raise_revision(self._link, self.tenant, reviewed=True)
        await withdrawals.propagate(self._link, self.tenant, withdrawn=False)

    async def begin_consent(
        self,
        url: str,
        *,
        redirect_uri: str,
        session: str,
        scopes: Sequence[str] | None = None,
        client_id: str | None = None,
        client_secret: str | None = None,
        issuer: str | None = None,
    ) -> str:
        """Begin OAuth for the MCP server at `url`, and return the address at which a person consents.

        The path of `redirect_uri` must hold `{issuer_hash}`. `session` names the person's browser
        session, which alone can finish. `client_id` and `issuer` are for a client registered by hand.
        """
        registered = {"client_id": client_id, "client_secret": client_secret, "issuer": issuer}
        return await (await self._consents()).begin(_server(url), redirect_uri, session, scopes, registered)

    async def finish_consent(self, callback_url: str, *, session: str) -> str:
        """Finish OAuth with the URL that the browser was sent back to, and return the MCP server's URL."""
        url = await (await self._consents()).finish(callback_url, session)
        await withdrawals.propagate(self._link, self.tenant, withdrawn=False)
        return url

    async def consents(self) -> dict[str, str]:
        """Return the state of consent by MCP server's URL: `authorized`, `expired` or `not_authorized`."""
        return await (await self._consents()).states()

    async def revoke_consent(self, url: str) -> bool:
        """Delete the tenant's tokens for a server. True if the server confirmed that it revoked them."""
        consents = await self._consents()
        known = _server(url) in await consents.states()
        confirmed = known and await consents.revoke(url)
        await withdrawals.propagate(self._link, self.tenant, withdrawn=True)
        if not known:
            raise NotFound(f"The tenant {self.tenant!r} has given no consent for {url}.")
        return confirmed

    async def erase(self, id: str, *, wait: float = ERASURE_WAIT) -> Erasure:
        """Erase one run, for good. If it has not finished after `wait` seconds, workers go on with it."""
        workflow_id(self.tenant, id)
        database = self._link.database
        run = await runs.find(database, self.tenant, id)
        await self._link.temporal()
        async with database.transaction(self.tenant) as connection:
            number = await erasures.begin_run(database, connection, self.tenant, run.uid)
        return await erasing.carry_out(self._link, self.tenant, number, wait)

    async def erase_tenant(self, *, confirm: str, wait: float = ERASURE_WAIT) -> Erasure:
        """Erase all that this client's tenant has, for good. `confirm` must be its name."""
        if confirm != self.tenant:
            raise InvalidInput(f"To erase the whole tenant {self.tenant!r}, confirm with its name.")
        await self._link.temporal()
        number = await erasures.begin_tenant(self._link.database, self.tenant)
        await withdrawals.raise_revision(self._link, self.tenant)
        return await erasing.carry_out(self._link, self.tenant, number, wait)

    async def reopen_tenant(self) -> None:
        """Let an erased tenant's name be used again, with no limits and no secrets."""
        await tenants.reopen(self._link.database, self.tenant)
        await withdrawals.propagate(self._link, self.tenant, withdrawn=False)

    async def erasures(self, *, after: int = 0, limit: int = 100) -> list[Erasure]:
        """List receipts, oldest first. For the next page, pass the last one's `number` as `after`."""
        check_page(limit, after)
        rows = await erasures.receipts(self._link.database, self.tenant, after, limit)
        return [Erasure(**row) for row in rows]

    async def _vault(self) -> Vault:
        return await Vault.of(self._link.database, self._link.settings.master_key, self.tenant)

    async def _consents(self) -> "Consents":
        require_sdk()
        from perdure.store.tenants.oauth import Consents

        return Consents(self._link.database, await self._vault(), self.tenant)


def _check_secret_name(name: str) -> None:
    # The name is not repeated, in case it is the secret itself in the wrong place.
    if not _SECRET_NAME.fullmatch(name):
        raise InvalidInput("A secret's name is 1 to 128 letters, digits, '_', '.' and '-', from a letter on.")


def _server(url: str) -> str:
    return check_url(url, InvalidInput)
