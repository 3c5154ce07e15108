"""Totals over a tenant, for pages that must not read every row to show one."""

from dataclasses import dataclass

from perdure.store.database import Database


@dataclass(frozen=True)
class Tier:
    """The number of a tenant's VMs in one tier, and the storage that they use."""

    vms: int = 0
    local_bytes: int = 0
    stored_bytes: int = 0


async def tiers(database: Database, tenant: str) -> dict[str, Tier]:
    async with database.session(tenant) as connection:
        rows = await connection.fetch(
            "SELECT tier, count(*), sum(local_bytes)::bigint, sum(stored_bytes)::bigint FROM vms"
            " WHERE tenant = $1 GROUP BY tier",
            tenant,
        )
    return {tier: Tier(*totals) for tier, *totals in rows}
