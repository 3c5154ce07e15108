"""What is known, and what is not, about the time since the backup from which a database was restored."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal
from uuid import UUID

from perdure.store.database import Database
from perdure.store.ledger import kinds, runs, search
from perdure.store.ledger.entries import NewEntry

Kind = Literal["run", "calls", "undos", "snapshot"]

WHY: dict[Kind, str] = {
    "run": "It began after the backup, so the database has no record of it or of its effects.",
    "calls": "It may have gone on after the backup. Its ledger lacks any calls and decisions since.",
    "undos": "Undos of its effects may have been made after the backup. They are not in its ledger.",
    "snapshot": "The snapshot store no longer has the checkpoint that its VM would wake from.",
}
_ADVICE = (
    "Check with the receivers of its effects. Approve to go on from the ledger, or reject to end the run."
)


@dataclass(frozen=True)
class Gap:
    tenant: str
    run_id: str
    kind: Kind
    known_until: datetime


async def begin(database: Database, known_until: datetime | None) -> datetime | None:
    """Record that a reconciliation has begun, and return the last moment of which the database knows.

    One that was cut short goes on with its own moment. None if the database has never been used.
    """
    async with database.session("") as connection:
        unfinished = await connection.fetchval(
            "SELECT min(known_until) FROM restores WHERE finished_at IS NULL"
        )
        moments = [await connection.fetchval("SELECT max(seen_at) FROM processes")]
    if not (known_until := known_until or unfinished):
        for tenant in await database.tenants():
            async with database.session(tenant) as connection:
                moments.append(await connection.fetchval("SELECT max(updated_at) FROM runs"))
        if not (known_until := max(filter(None, moments), default=None)):
            return None
    async with database.session("") as connection:
        await connection.execute("INSERT INTO restores VALUES ($1) ON CONFLICT DO NOTHING", known_until)
    return known_until


async def finish(database: Database) -> None:
    async with database.session("") as connection:
        await connection.execute("UPDATE restores SET finished_at = now() WHERE finished_at IS NULL")


async def note(database: Database, gap: Gap, run: UUID | None) -> None:
    """Record a gap. The id of a run that was lost can't be used again, as that would repeat its effects."""
    async with database.transaction(gap.tenant) as connection:
        await connection.execute(
            "INSERT INTO gaps VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING", *vars(gap).values(), run
        )
        if gap.kind == "run":
            query = "INSERT INTO used_ids VALUES (id_hash($1, $2)) ON CONFLICT DO NOTHING"
            await connection.execute(query, gap.tenant, gap.run_id)


async def hold_back(database: Database, run: runs.Run, gap: Gap) -> None:
    """Open a conflict, so that the run starts no effect until a person has looked."""
    async with run.ledger(database).locked() as ledger, ledger.session() as connection:
        query = """SELECT true FROM requests q JOIN ledger e USING (run, seq)
            WHERE q.run = $1 AND q.status = 'open' AND e.position ^@ '!restore:'"""
        if await connection.fetchval(query, run.uid):
            return
        facts = kinds.Request(request=kinds.new_request_id(), kind="conflict")
        when = gap.known_until.isoformat(timespec="seconds")
        why = f"The database was restored to {when}. {WHY[gap.kind]} {_ADVICE}"
        await ledger.append([NewEntry(facts, f"!restore:{facts.request}", {"why": why}, topic="conflict")])
        await search.index_request(ledger, facts.request, None)


async def gaps(database: Database, tenant: str, run_id: str | None, limit: int) -> list[Gap]:
    async with database.session(tenant) as connection:
        rows = await connection.fetch(
            "SELECT tenant, run_id, kind, known_until FROM gaps"
            " WHERE tenant = $1 AND run_id = coalesce($2, run_id) ORDER BY 2, 3, 4 LIMIT $3",
            *(tenant, run_id, limit),
        )
    return [Gap(**row) for row in rows]


async def owing(database: Database, tenant: str) -> list[UUID]:
    """Return the tenant's runs that have an open debt."""
    async with database.session(tenant) as connection:
        query = "SELECT DISTINCT run FROM debts WHERE tenant = $1"
        return [row["run"] for row in await connection.fetch(query, tenant)]


async def residents_snapshots(database: Database, tenant: str) -> list[tuple[str, str]]:
    """Return each snapshot that one of the tenant's residents will wake from, with its workflow's id."""
    async with database.session(tenant) as connection:
        rows = await connection.fetch(
            "SELECT workflow_id, value->>'snapshot' FROM residents, jsonb_each(machines) WHERE tenant = $1",
            tenant,
        )
    return [(name, snapshot) for name, snapshot in rows if snapshot]


async def pipelines(database: Database) -> set[tuple[str, str]]:
    """Return the task queue and the name of each pipeline that a worker has served."""
    async with database.session("") as connection:
        return {
            (queue, name) for queue, name in await connection.fetch("SELECT task_queue, name FROM pipelines")
        }
