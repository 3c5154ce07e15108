"""Erasures. PostgreSQL's part is one transaction, which also lists what is left to remove elsewhere."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any
from uuid import UUID

from perdure.errors import NotFound
from perdure.messages.residents import scope_of
from perdure.store.database import Connection, Database
from perdure.store.memory import forgetting
from perdure.store.memory.memories import Editor
from perdure.store.residents import ResidentRow

# A large tenant's rows take longer to delete than any other statement may run.
_DELETE_TIMEOUT_SECONDS = 86_400.0


@dataclass(frozen=True)
class Task:
    """Something outside PostgreSQL that an erasure must still remove. `kind` is workflow, vm or store."""

    erasure: int
    tenant: str
    kind: str
    name: str
    host: str | None
    whole_tenant: bool


_TASKS = """SELECT erasure, t.tenant, kind, name, host, e.run IS NULL AS whole_tenant
    FROM erasure_tasks t JOIN erasures e ON e.number = t.erasure"""


async def begin_run(database: Database, connection: Connection, tenant: str, run: UUID) -> int:
    """Erase a run's content in the caller's transaction, and return the erasure's number.

    Runs that repeat its memory records are erased too. A repeated call returns the same number.
    """
    # Lock the run first, so that it can write no new memory record while its records are being erased.
    await connection.execute("SELECT lock_run(uid) FROM runs WHERE uid = $1 AND key IS NOT NULL", run)
    gone = await forgetting.of_run(database, connection, tenant, run)
    number: int = await connection.fetchval("SELECT begin_erasure($1)", run, timeout=_DELETE_TIMEOUT_SECONDS)
    await connection.execute(
        "UPDATE erasures SET memories = memories + $2 WHERE number = $1", number, gone.records
    )
    for other in gone.runs:
        caused = await begin_run(database, connection, tenant, other)
        await connection.execute("UPDATE erasures SET cause = $2 WHERE number = $1", caused, number)
    return number


@dataclass(frozen=True)
class ErasedResident:
    """What is gone from PostgreSQL of a resident, and what is left to follow up."""

    # The erasures of its runs, and of those that repeated its memory.
    numbers: list[int]
    gone: forgetting.Gone
    # The ids of its VMs.
    vms: list[str]


async def begin_resident(database: Database, tenant: str, name: str) -> ErasedResident | None:
    """Erase a resident's queue, memory and runs in one transaction. None if there is no such resident."""
    async with database.transaction(tenant) as connection:
        if not (resident := await ResidentRow.lock(connection, name)):
            return None
        # Runs are locked before memory, as their own activities do it.
        own = await connection.fetch(
            "SELECT uid, lock_run(uid) IS NULL FROM runs"
            " WHERE uid IN (SELECT run FROM resident_tasks WHERE resident = $1) AND key IS NOT NULL",
            resident.uid,
        )
        editor = await Editor.open(connection, "erasure")
        records = await connection.fetch(
            "SELECT id FROM memories WHERE tenant = $1 AND scope_within(scope, $2) AND status <> 'erased'",
            *(tenant, scope_of(name)),
        )
        gone = await forgetting.of_records(database, editor, tenant, [row["id"] for row in records])
        uids = dict.fromkeys([*(row["uid"] for row in own), *gone.runs])
        numbers = [await begin_run(database, connection, tenant, uid) for uid in uids]
        vms = await connection.fetch(
            "SELECT id FROM vms WHERE tenant = $1 AND id ^@ $2", tenant, f"{resident.uid}/"
        )
        await connection.execute("SELECT delete_resident($1)", resident.uid, timeout=_DELETE_TIMEOUT_SECONDS)
    return ErasedResident(numbers, gone, [row["id"] for row in vms])


async def begin_tenant(database: Database, tenant: str) -> int:
    """Erase a tenant's content in PostgreSQL, and return the erasure's number."""
    async with database.session(tenant) as connection:
        if not await connection.fetchval("SELECT true FROM tenants WHERE tenant = $1", tenant):
            raise NotFound(f"There is no tenant {tenant!r}. `perdure tenant list` lists them.")
        number: int = await connection.fetchval("SELECT begin_erasure(NULL)", timeout=_DELETE_TIMEOUT_SECONDS)
    return number


async def add_workflows(database: Database, tenant: str, number: int, workflow_ids: Collection[str]) -> None:
    """Add a task to the erasure for each of these workflows."""
    async with database.session(tenant) as connection:
        await connection.execute(
            "INSERT INTO erasure_tasks (erasure, tenant, kind, name)"
            " SELECT $1, $2, 'workflow', unnest($3::text[]) ON CONFLICT DO NOTHING",
            *(number, tenant, list(workflow_ids)),
        )


async def temporal_tasks(database: Database, tenant: str, number: int, limit: int) -> list[Task]:
    """Return the workflows that are left to delete, and mark the erasure as still being worked on."""
    async with database.session(tenant) as connection:
        await connection.execute("UPDATE erasures SET touched_at = now() WHERE number = $1", number)
        rows = await connection.fetch(
            f"{_TASKS} WHERE erasure = $1 AND kind = 'workflow' ORDER BY found, name LIMIT $2",
            *(number, limit),
        )
    return [Task(**row) for row in rows]


async def vm_tasks(database: Database, host: str, grace: float) -> list[Task]:
    """Return this host's tasks, and those that another host has left undone for `grace` seconds.

    A task for the snapshot store is returned only once all of its tenant's VMs are gone.
    """
    async with database.session("") as connection:
        rows = await connection.fetch(
            f"""{_TASKS} WHERE CASE kind
                WHEN 'vm' THEN host IS NULL OR host = $1 OR since < now() - make_interval(secs => $2)
                WHEN 'store' THEN NOT EXISTS (
                    SELECT FROM erasure_tasks o WHERE o.tenant = t.tenant AND o.kind = 'vm') END
            ORDER BY random() LIMIT 100""",
            *(host, grace),
        )
    return [Task(**row) for row in rows]


async def count_histories(database: Database, task: Task, found: int) -> None:
    """Record, for the receipt, the highest number of executions that was found for a workflow."""
    async with database.session(task.tenant) as connection:
        await connection.execute(
            "UPDATE erasure_tasks SET found = greatest(found, $4) WHERE (erasure, kind, name) = ($1, $2, $3)",
            *(task.erasure, task.kind, task.name, found),
        )


async def finish_task(database: Database, task: Task, freed_bytes: int = 0) -> None:
    async with database.session(task.tenant) as connection:
        await connection.execute(
            "SELECT finish_erasure_task($1, $2, $3, $4)", task.erasure, task.kind, task.name, freed_bytes
        )


async def finish(database: Database, tenant: str, number: int) -> None:
    """Mark the erasure as finished, unless a task is left."""
    async with database.session(tenant) as connection:
        await connection.execute("SELECT finish_erasure($1)", number, timeout=_DELETE_TIMEOUT_SECONDS)


async def snapshots_of_forks(database: Database, tenant: str) -> set[str]:
    """Return the snapshots that the tenant's remaining forks use, or could be rolled back to."""
    async with database.session(tenant) as connection:
        rows = await connection.fetch(
            """SELECT DISTINCT facts->>'snapshot' AS snapshot FROM runs r JOIN ledger e ON e.run = r.uid
            WHERE r.tenant = $1 AND inherited > 0 AND key IS NOT NULL
                AND topic > 'vm:' AND topic < 'vm;' AND facts->>'snapshot' IS NOT NULL""",
            tenant,
        )
    return {row["snapshot"] for row in rows}


async def recent(database: Database, idle_seconds: float) -> list[dict[str, Any]]:
    """Return all tenants' erasures that are under way or just finished.

    One is `abandoned` if it is unfinished and nobody has worked on it for `idle_seconds`.
    """
    async with database.session("") as connection:
        rows = await connection.fetch(
            """SELECT number, tenant,
                finished_at IS NULL AND touched_at < now() - make_interval(secs => $1) AS abandoned
            FROM erasures WHERE finished_at IS NULL OR finished_at > now() - interval '1 minute'""",
            idle_seconds,
        )
    return [dict(row) for row in rows]


async def receipts(database: Database, tenant: str, after: int, limit: int) -> list[dict[str, Any]]:
    """Return the fields of a `perdure.client.Erasure` for each erasure whose number is above `after`."""
    async with database.session(tenant) as connection:
        rows = await connection.fetch(
            """SELECT e.number, e.tenant, r.id AS run, begun_at, finished_at, e.runs, memories, rows,
                histories, vms, snapshot_bytes,
                ARRAY(SELECT number FROM erasures c WHERE c.cause = e.number ORDER BY 1) AS caused,
                (SELECT count(*) FROM erasure_tasks t
                    WHERE erasure = e.number AND kind = 'workflow') AS workflows_left,
                (SELECT count(*) FROM erasure_tasks t
                    WHERE erasure = e.number AND kind IN ('vm', 'store')) AS vms_left,
                (SELECT count(*) FROM runs o, LATERAL (
                    SELECT DISTINCT ON (position) kind, seq FROM ledger
                    WHERE run = o.uid AND position > '!debt:' AND position < '!debt;'
                    ORDER BY position, seq DESC) AS latest
                    WHERE o.tenant = $1 AND o.uid = coalesce(e.run, o.uid) AND o.key IS NULL
                        AND latest.kind = 'owed' AND latest.seq > o.inherited) AS debts,
                ARRAY(SELECT f.id FROM runs f
                    WHERE f.tenant = $1 AND f.inherited > 0 AND f.key IS NOT NULL AND EXISTS (
                        SELECT FROM ledger WHERE run = f.uid AND position = '!run' AND kind = 'fork'
                            AND facts->>'parent' = e.run::text)
                    ORDER BY f.number) AS forks
            FROM erasures e LEFT JOIN runs r ON r.uid = e.run
            WHERE e.tenant = $1 AND e.number > $2 ORDER BY e.number LIMIT $3""",
            *(tenant, after, limit),
        )
    return [dict(row) for row in rows]
