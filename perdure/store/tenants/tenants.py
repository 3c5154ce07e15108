"""Tenants, with the limits and secrets of each."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from perdure.store.database import Connection, Database
from perdure.store.keys import Vault
from perdure.store.ledger.costs import SPENT_TODAY, TODAY

# A worker may cache a tenant's grants for this long, and whoever changes them waits as long.
# So a change applies to every call that starts after it returns, and few calls pay for a query.
LEASE_SECONDS = 0.5

_Count = Annotated[int, Field(ge=0, le=10**15, strict=True)]
_Pattern = Annotated[str, Field(pattern=r"^[A-Za-z0-9_*?-]{1,100}$")]


class Limits(BaseModel):
    """A tenant's quotas and tool policy. None means no limit."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    open_runs: _Count | None = None
    active_runs: _Count | None = None
    tokens_per_day: _Count | None = None
    requests_per_minute: Annotated[_Count, Field(ge=1)] | None = None
    vms: _Count | None = None
    allow_tools: list[_Pattern] | None = None
    deny_tools: list[_Pattern] = []
    own_model_key: bool = False
    # Dollars for model calls in a UTC day.
    cost_per_day: Annotated[Decimal, Field(ge=0, le=10**12, decimal_places=12)] | None = None
    # How long ended runs are kept, where their pipeline has no `keep`.
    keep_days: Annotated[int, Field(ge=1, le=36_500, strict=True)] | None = None


@dataclass(frozen=True)
class Grants:
    """What a tenant's calls may use: its limits and its encrypted secrets.

    `revision` rises with every withdrawal. See `perdure.messages.revisions`.
    """

    limits: Limits
    sealed: dict[str, bytes]
    revision: int
    erased: bool


async def register(connection: Connection, tenant: str) -> None:
    await connection.execute("INSERT INTO tenants VALUES ($1) ON CONFLICT DO NOTHING", tenant)


async def page(database: Database, after: str, limit: int) -> list[dict[str, Any]]:
    async with database.session("") as connection:
        rows = await connection.fetch(
            "SELECT tenant AS name, created_at, erased_at FROM tenants WHERE tenant > $1"
            " ORDER BY tenant LIMIT $2",
            *(after, limit),
        )
    return [dict(row) for row in rows]


async def grants(database: Database, tenant: str) -> Grants:
    async with database.session(tenant) as connection:
        row = await connection.fetchrow(
            """SELECT revision, erased_at, to_jsonb(l) AS limits, cost_per_day,
                ARRAY(SELECT (name, sealed) FROM secrets s WHERE s.tenant = $1) AS secrets
            FROM tenants t LEFT JOIN tenant_limits l USING (tenant) WHERE t.tenant = $1""",
            tenant,
        )
    if row is None:
        return Grants(Limits(), {}, 0, False)
    # As JSON, the dollars would pass through a float.
    stored = (row["limits"] or {}) | {"cost_per_day": row["cost_per_day"]}
    limits = Limits(**{name: stored[name] for name in Limits.model_fields if name in stored})
    return Grants(limits, dict(row["secrets"]), row["revision"], row["erased_at"] is not None)


async def change_limits(database: Database, tenant: str, changes: Limits) -> None:
    """Update the limits that were set explicitly in `changes`, and leave the others."""
    given: Mapping[str, Any] = changes.model_dump(exclude_unset=True)
    async with database.transaction(tenant) as connection:
        await register(connection, tenant)
        await connection.execute("INSERT INTO tenant_limits VALUES ($1) ON CONFLICT DO NOTHING", tenant)
        for name, value in given.items():
            await connection.execute(f"UPDATE tenant_limits SET {name} = $2 WHERE tenant = $1", tenant, value)
        if "cost_per_day" in given:
            await connection.execute(
                f"UPDATE tenant_limits SET cost_day = {TODAY}, cost = ({SPENT_TODAY}) WHERE tenant = $1",
                tenant,
            )
        if "requests_per_minute" in given:
            await connection.execute(
                "UPDATE tenant_limits SET requests_until = DEFAULT WHERE tenant = $1", tenant
            )
            await connection.execute("DELETE FROM request_turns WHERE tenant = $1", tenant)


async def raise_revision(database: Database, tenant: str, least: int = 0) -> int:
    """Raise the revision of the tenant's grants by one, or to `least` if that is higher, and return it."""
    async with database.session(tenant) as connection:
        await register(connection, tenant)
        revision: int = await connection.fetchval("SELECT raise_revision($1)", least)
    return revision


async def reopen(database: Database, tenant: str) -> None:
    """Let an erased tenant's name be used again."""
    async with database.session(tenant) as connection:
        await connection.execute("SELECT reopen_tenant()")


async def set_secret(database: Database, vault: Vault, tenant: str, name: str, value: str) -> bool:
    """Store a secret, encrypted. Return True if it replaced another value."""
    async with database.transaction(tenant) as connection:
        replaced = await _delete_secret(connection, tenant, name)
        await connection.execute(
            "INSERT INTO secrets VALUES ($1, $2, $3)"
            " ON CONFLICT (tenant, name) DO UPDATE SET sealed = $3, set_at = now()",
            *(tenant, name, vault.seal(_label(name), value)),
        )
    return replaced


async def delete_secret(database: Database, tenant: str, name: str) -> bool:
    """Delete a secret, and return whether it existed."""
    async with database.session(tenant) as connection:
        return await _delete_secret(connection, tenant, name)


async def _delete_secret(connection: Connection, tenant: str, name: str) -> bool:
    query = "DELETE FROM secrets WHERE tenant = $1 AND name = $2 RETURNING true"
    return bool(await connection.fetchval(query, tenant, name))


async def secret_names(database: Database, tenant: str) -> dict[str, datetime]:
    async with database.session(tenant) as connection:
        rows = await connection.fetch("SELECT name, set_at FROM secrets WHERE tenant = $1 ORDER BY 1", tenant)
    return {row["name"]: row["set_at"] for row in rows}


def open_secrets(vault: Vault, sealed: Mapping[str, bytes]) -> dict[str, str]:
    """Decrypt the secrets of `Grants.sealed`."""
    return {name: vault.open(_label(name), value) for name, value in sealed.items()}


def _label(name: str) -> str:
    return f"secret:{name}"
