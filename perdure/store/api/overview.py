"""Totals over a run or a tenant, for pages that must not read every row to show one."""

from dataclasses import dataclass

from perdure.store.database import Database
from perdure.store.ledger import Ledger


@dataclass(frozen=True)
class StepTotals:
    """One step's status. `turns` counts rolled-back calls too."""

    path: str
    begun: bool
    done: bool
    waiting: bool
    turns: int


@dataclass(frozen=True)
class Tier:
    """The number of a tenant's VMs in one tier, and the storage that they use."""

    vms: int = 0
    local_bytes: int = 0
    stored_bytes: int = 0


async def exists(database: Database, tenant: str, run_id: str) -> bool:
    async with database.session(tenant) as connection:
        query = "SELECT true FROM runs WHERE tenant = $1 AND id = $2"
        return bool(await connection.fetchval(query, tenant, run_id))


async def steps(ledger: Ledger) -> list[StepTotals]:
    """Return the totals of each path in a run, in the order in which the paths began."""
    async with ledger.session() as connection:
        rows = await connection.fetch(
            """SELECT step AS path, bool_or(live) AS begun,
                coalesce(bool_or(live AND topic = 'done'), false) AS done,
                bool_or(seq IN (SELECT seq FROM waits WHERE run = $1
                    UNION SELECT seq FROM requests WHERE run = $1 AND status = 'open')) AS waiting,
                count(*) FILTER (WHERE facts ? 'tokens') AS turns
            FROM (SELECT *, NOT seq <@ (SELECT undone FROM runs WHERE uid = $1) AS live
                FROM ledger WHERE run = $1 AND step IS NOT NULL) e
            GROUP BY step ORDER BY min(seq)""",
            ledger.run,
        )
    return [StepTotals(**row) for row in rows]


async def open_requests(database: Database, tenant: str) -> int:
    """Count the requests in the tenant's inbox."""
    async with database.session(tenant) as connection:
        count: int = await connection.fetchval(
            "SELECT count(*) FROM requests q JOIN runs r ON r.uid = q.run WHERE q.tenant = $1"
            " AND q.status = 'open' AND (expires_at IS NULL OR expires_at > now()) AND r.key IS NOT NULL",
            tenant,
        )
    return count


async def tiers(database: Database, tenant: str) -> dict[str, Tier]:
    async with database.session(tenant) as connection:
        rows = await connection.fetch(
            "SELECT tier, count(*), sum(local_bytes)::bigint, sum(stored_bytes)::bigint FROM vms"
            " WHERE tenant = $1 GROUP BY tier",
            tenant,
        )
    return {tier: Tier(*totals) for tier, *totals in rows}
