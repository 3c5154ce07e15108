"""What a tenant has used of its quotas, and claims on what is left. All of it goes by PostgreSQL's clock."""

from typing import Any
from uuid import UUID

from perdure.logs import about, logger
from perdure.store.database import Connection, Database
from perdure.store.ledger import Ledger, kinds, runs
from perdure.store.ledger.costs import SPENT_TODAY, TODAY
from perdure.store.ledger.entries import NewEntry

QUEUE = "!queue"
# The requests of this many seconds may come at once.
_BURST_SECONDS = 10
ADMITTED_LONG_AGO = "admitted_at < now() - interval '30 seconds'"

_TOKENS = f"CASE WHEN day = {TODAY} THEN tokens ELSE 0 END"
# A run that waits for a person, an event or a timer is not active. One that is blocked still is.
_ACTIVE_RUNS = """(SELECT count(*) FROM runs r WHERE r.tenant = $1 AND status = 'running' AND CASE
    WHEN opened THEN NOT EXISTS (SELECT FROM requests q WHERE q.run = r.uid AND q.status = 'open')
        AND NOT EXISTS (SELECT FROM waits w WHERE w.run = r.uid AND NOT blocked)
    ELSE EXISTS (SELECT FROM queued_runs u WHERE u.run = r.uid AND admitted_at IS NOT NULL) END)"""
# A host that died never says that its VMs have stopped, so those of ended runs don't count.
_RUNNING_VMS = """(SELECT vm FROM (
    SELECT id AS vm FROM vms WHERE tenant = $1 AND tier = 'hot'
    UNION SELECT vm FROM vm_claims c WHERE c.tenant = $1 AND at > now() - interval '10 minutes'
        AND NOT EXISTS (SELECT FROM vms v WHERE v.tenant = $1 AND v.id = c.vm AND v.reported_at > c.at)
    ) found WHERE NOT EXISTS (
        SELECT FROM runs WHERE uid = split_part(vm, '/', 1)::uuid AND status <> 'running')
    UNION ALL SELECT id::text FROM looks WHERE tenant = $1 AND client_until > now())"""


async def usage(database: Database, tenant: str) -> dict[str, Any]:
    async with database.session(tenant) as connection:
        [row] = await connection.fetch(
            f"""SELECT (SELECT count(*) FROM runs WHERE tenant = $1 AND status = 'running') AS open_runs,
                {_ACTIVE_RUNS} AS active_runs,
                (SELECT count(*) FROM queued_runs WHERE tenant = $1 AND admitted_at IS NULL) AS queued_runs,
                (SELECT {_TOKENS} FROM tenant_limits WHERE tenant = $1 AND tokens_per_day IS NOT NULL)
                    AS tokens_today,
                ({SPENT_TODAY}) AS cost_today,
                (SELECT count(*) FROM {_RUNNING_VMS} running) AS vms""",
            tenant,
        )
    return dict(row)


async def token_wait(database: Database, tenant: str) -> float | None:
    """Return the seconds until midnight UTC if today's tokens are spent, and otherwise None."""
    async with database.session(tenant) as connection:
        seconds: float | None = await connection.fetchval(
            f"SELECT extract(epoch FROM ({TODAY} + 1) - (now() AT TIME ZONE 'UTC'))::float8"
            f" FROM tenant_limits WHERE tenant = $1 AND {_TOKENS} >= tokens_per_day",
            tenant,
        )
    return seconds


async def request_wait(ledger: Ledger, position: str, max_wait: float) -> float:
    """Take a slot for a model request under the tenant's rate limit, and return the seconds until it.

    If that is longer than `max_wait`, the slot is saved, and this position gets it when it asks again.
    """
    async with ledger.database.transaction(ledger.tenant) as connection:
        seconds: float | None = await connection.fetchval(
            "DELETE FROM request_turns WHERE run = $1 AND position = $2"
            " RETURNING extract(epoch FROM at - now())::float8",
            *(ledger.run, position),
        )
        if seconds is None:
            seconds = await connection.fetchval(
                """UPDATE tenant_limits
                SET requests_until = greatest(requests_until, now())
                    + interval '1 minute' / requests_per_minute
                WHERE tenant = $1 AND requests_per_minute IS NOT NULL
                RETURNING extract(epoch FROM requests_until - now())::float8
                    - greatest($2::float8, 60.0 / requests_per_minute)""",
                *(ledger.tenant, _BURST_SECONDS),
            )
        if seconds and seconds > max_wait:
            await connection.execute(
                "INSERT INTO request_turns VALUES ($1, $2, $3, now() + make_interval(secs => $4))"
                " ON CONFLICT DO NOTHING",
                *(ledger.run, position, ledger.tenant, seconds),
            )
    return max(seconds or 0.0, 0.0)


async def claim_vm(database: Database, tenant: str, vm: str, most: int) -> bool:
    """Claim one of the tenant's `most` places for a VM. Return True if it has one now, or had one already."""
    async with database.transaction(tenant) as connection:
        await connection.execute("SELECT pg_advisory_xact_lock(3, hashtext($1))", tenant)
        running = {row["vm"] for row in await connection.fetch(_RUNNING_VMS, tenant)}
        if vm in running or len(running) >= most:
            return vm in running
        await connection.execute("DELETE FROM vm_claims WHERE tenant = $1 AND vm <> ALL($2)", tenant, running)
        await connection.execute("INSERT INTO vm_claims VALUES ($1, $2, clock_timestamp())", tenant, vm)
    return True


async def vm_limit_reached(ledger: Ledger) -> int | None:
    """Return the tenant's limit of VMs if no place is free. A free one stays so until `ledger` commits."""
    async with ledger.session() as connection:
        await connection.execute("SELECT pg_advisory_xact_lock(3, hashtext($1))", ledger.tenant)
        most: int | None = await connection.fetchval(
            "SELECT vms FROM tenant_limits"
            f" WHERE tenant = $1 AND vms <= (SELECT count(*) FROM {_RUNNING_VMS} running)",
            ledger.tenant,
        )
    return most


async def admit(database: Database, run: runs.Run) -> bool:
    """Whether a new run may have its workflow now. If not, it is queued, and its ledger says so."""
    async with database.session(run.tenant) as connection:
        query = "SELECT active_runs FROM tenant_limits WHERE tenant = $1"
        if (most := await connection.fetchval(query, run.tenant)) is None:
            return True
    async with run.ledger(database).locked() as ledger, ledger.session() as connection:
        run = await runs.current(ledger)
        if run.opened or run.ended or run.cancelling:
            return True
        await _lock_queue(connection, run.tenant)
        known = await connection.fetchrow("SELECT admitted_at FROM queued_runs WHERE run = $1", run.uid)
        if known:
            return known["admitted_at"] is not None
        admitted = await connection.fetchval(
            f"""INSERT INTO queued_runs VALUES ($2, $1, $3, CASE
                WHEN EXISTS (SELECT FROM queued_runs WHERE tenant = $1 AND admitted_at IS NULL) THEN NULL
                WHEN {_ACTIVE_RUNS} < $4 THEN now() END) RETURNING admitted_at IS NOT NULL""",
            *(run.tenant, run.uid, run.number, most),
        )
        if not admitted:
            with about(tenant=run.tenant, run=run.id):
                logger.info("The run is queued: its tenant is at the limit of %d active runs.", most)
            await note_queued(ledger, f"The tenant {run.tenant!r} is at its limit of {most} active runs.")
        return bool(admitted)


async def note_queued(ledger: Ledger, why: str) -> None:
    await ledger.append([NewEntry(kinds.Waiting(), QUEUE, f"{why} This one is queued.", step="input")])


async def tenants_with_queues(database: Database) -> list[str]:
    async with database.session("") as connection:
        rows = await connection.fetch("SELECT DISTINCT tenant FROM queued_runs WHERE task_queue IS NULL")
    return [row["tenant"] for row in rows]


async def admit_queued(database: Database, tenant: str) -> list[UUID]:
    """Admit the queued runs whose turn has come, and return their uids.

    Runs that were admitted over 30 seconds ago and have still not started are returned again.
    """
    async with database.transaction(tenant) as connection:
        await _lock_queue(connection, tenant)
        await connection.execute(
            "DELETE FROM queued_runs u USING runs r"
            " WHERE u.tenant = $1 AND r.uid = u.run AND (opened OR status <> 'running')",
            tenant,
        )
        rows = await connection.fetch(
            f"""UPDATE queued_runs SET admitted_at = now()
            WHERE tenant = $1 AND ({ADMITTED_LONG_AGO} OR run IN (
                SELECT run FROM queued_runs WHERE tenant = $1 AND admitted_at IS NULL ORDER BY number
                LIMIT least(100, greatest(0, coalesce(
                    (SELECT active_runs FROM tenant_limits WHERE tenant = $1) - {_ACTIVE_RUNS}, 100)))
            )) RETURNING run, number""",
            tenant,
        )
    return [row["run"] for row in sorted(rows, key=lambda row: row["number"])]


async def blocked_runs(database: Database, tenant: str) -> list[str]:
    async with database.session(tenant) as connection:
        rows = await connection.fetch(
            "SELECT id FROM runs WHERE uid IN (SELECT run FROM waits WHERE tenant = $1 AND blocked)", tenant
        )
    return [row["id"] for row in rows]


async def _lock_queue(connection: Connection, tenant: str) -> None:
    await connection.execute("SELECT pg_advisory_xact_lock(4, hashtext($1))", tenant)
