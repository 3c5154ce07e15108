"""The queue of a tenant that has no `active_runs` quota, and starts runs faster than workers open them."""

from collections.abc import Sequence
from typing import Literal
from uuid import UUID

from perdure.store.database import Database
from perdure.store.ledger import runs
from perdure.store.tenants import quotas

# A tenant floods a task queue when more than this many of its newest runs wait for a worker to open them.
BACKLOG = 20

_QUEUE_FOR = f"""SELECT CASE
    WHEN EXISTS (SELECT FROM tenant_limits WHERE tenant = $1 AND active_runs IS NOT NULL) THEN 'quota'
    WHEN NOT EXISTS (SELECT FROM tenants WHERE tenant <> $1 AND erased_at IS NULL) THEN NULL
    WHEN EXISTS (SELECT FROM queued_runs WHERE tenant = $1 AND task_queue = $2 AND admitted_at IS NULL)
        OR (SELECT count(*) > {BACKLOG} FROM (
            SELECT opened, task_queue FROM runs WHERE tenant = $1 AND status = 'running'
            ORDER BY number DESC LIMIT {2 * BACKLOG}) newest WHERE task_queue = $2 AND NOT opened)
    THEN 'flood' END"""
# A run that was taken long ago is due again, since the worker that took it may have died.
_DUE = f"task_queue = $1 AND (admitted_at IS NULL OR {quotas.ADMITTED_LONG_AGO})"


async def queue_for(database: Database, run: runs.Run) -> Literal["quota", "flood"] | None:
    """Return which queue a new run must go through, if any: that of `quotas.admit`, or of `hold`."""
    async with database.session(run.tenant) as connection:
        found: Literal["quota", "flood"] | None = await connection.fetchval(
            _QUEUE_FOR, run.tenant, run.task_queue
        )
    return found


async def hold(database: Database, run: runs.Run) -> bool:
    """Queue a new run whose tenant is flooding the task queue, and return whether it is queued."""
    async with run.ledger(database).locked() as ledger, ledger.session() as connection:
        run = await runs.current(ledger)
        if run.opened or run.ended or run.cancelling:
            return False
        if await connection.fetchval(
            "INSERT INTO queued_runs VALUES ($1, $2, $3, NULL, $4) ON CONFLICT DO NOTHING RETURNING true",
            *(run.uid, run.tenant, run.number, run.task_queue),
        ):
            why = f"The tenant {run.tenant!r} is starting more runs than its workers can take at once."
            await quotas.note_queued(ledger, why)
            return True
        query = "SELECT task_queue IS NOT NULL AND admitted_at IS NULL FROM queued_runs WHERE run = $1"
        return bool(await connection.fetchval(query, run.uid))


async def flooding(database: Database, task_queue: str) -> set[str]:
    """Return the tenants that have runs in this queue."""
    async with database.session("") as connection:
        rows = await connection.fetch(f"SELECT DISTINCT tenant FROM queued_runs WHERE {_DUE}", task_queue)
    return {row["tenant"] for row in rows}


async def take(database: Database, tenant: str, task_queue: str, most: int) -> list[UUID]:
    """Take the tenant's next runs, which the caller is to start."""
    async with database.session(tenant) as connection:
        rows = await connection.fetch(
            f"""UPDATE queued_runs SET admitted_at = now() WHERE run = ANY(ARRAY(
                SELECT run FROM queued_runs WHERE tenant = $2 AND {_DUE}
                ORDER BY number LIMIT $3 FOR UPDATE SKIP LOCKED)) RETURNING run, number""",
            *(task_queue, tenant, most),
        )
    return [row["run"] for row in sorted(rows, key=lambda row: row["number"])]


async def still_unopened(database: Database, tenant: str, taken: Sequence[UUID]) -> list[runs.Run]:
    """Return those of the runs that no worker has opened yet. The others leave the queue."""
    async with database.session(tenant) as connection:
        await connection.execute(
            "DELETE FROM queued_runs u USING runs r"
            " WHERE u.run = ANY($1) AND r.uid = u.run AND (opened OR status <> 'running')",
            taken,
        )
        return await runs.among(connection, "SELECT run FROM queued_runs WHERE run = ANY($1)", taken)
