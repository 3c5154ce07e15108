"""Deletes runs that have been kept for long enough, and lists what they have left outside PostgreSQL."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

from perdure.store.database import Database

BATCH = 100
# Whoever takes a leftover has this long to remove it, before someone else may.
_CLAIM_SECONDS = 60.0
_DELETE_TIMEOUT_SECONDS = 3600.0


@dataclass(frozen=True)
class Leftover:
    """A `workflow` or a `resident` whose histories Temporal still has, or a `vm`."""

    tenant: str
    kind: str
    name: str
    since: datetime


async def expire(database: Database, tenant: str, task_queue: str) -> int:
    """Delete one batch of the tenant's expired runs, and return how many."""
    async with database.session(tenant) as connection:
        count: int = await connection.fetchval(
            "SELECT expire_runs($1, $2)", task_queue, BATCH, timeout=_DELETE_TIMEOUT_SECONDS
        )
    return count


async def take(
    database: Database, kinds: Collection[str], host: str = "", grace: float = 0
) -> list[Leftover]:
    """Claim some leftovers. A VM is left to the host that held it for `grace` seconds."""
    due = """kind = ANY($1) AND due_at <= now()
        AND (host IS NULL OR host = $2 OR since < now() - make_interval(secs => $3))"""
    async with database.session("") as connection:
        tenants = await connection.fetch(
            f"SELECT DISTINCT tenant FROM leftovers WHERE {due}", kinds, host, grace
        )
    taken: list[Leftover] = []
    for [tenant] in tenants:
        async with database.session(tenant) as connection:
            rows = await connection.fetch(
                f"""UPDATE leftovers SET due_at = now() + make_interval(secs => $4)
                WHERE (tenant, kind, name) IN (
                    SELECT tenant, kind, name FROM leftovers WHERE {due} LIMIT $5 FOR UPDATE SKIP LOCKED)
                RETURNING tenant, kind, name, since""",
                *(kinds, host, grace, _CLAIM_SECONDS, BATCH - len(taken)),
            )
        taken += [Leftover(**row) for row in rows]
        if len(taken) >= BATCH:
            break
    return taken


async def named(database: Database, tenant: str, names: Collection[str]) -> list[Leftover]:
    """Return those of these workflows and VMs that are still left, whoever has claimed them."""
    async with database.session(tenant) as connection:
        query = "SELECT tenant, kind, name, since FROM leftovers WHERE tenant = $1 AND name = ANY($2)"
        return [Leftover(**row) for row in await connection.fetch(query, tenant, names)]


async def finish(database: Database, leftover: Leftover) -> None:
    async with database.session(leftover.tenant) as connection:
        await connection.execute(
            "SELECT finish_leftover($1, $2, $3)", leftover.kind, leftover.name, leftover.since
        )
