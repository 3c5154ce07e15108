"""The workers, VM hosts and API servers that are up."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal
from uuid import UUID

from perdure.store.database import Database

Kind = Literal["worker", "vmhost", "api"]

BEAT_SECONDS = 5.0
# A process counts as up for this long after its last beat.
ALIVE_SECONDS = 20.0


@dataclass(frozen=True)
class Process:
    id: UUID
    kind: Kind
    task_queue: str
    host: str
    # The ids of the master keys that it has.
    key_ids: list[str]


async def announce(database: Database, process: Process) -> None:
    """Record a process that has just started, and forget those that have long been gone."""
    await beat(database, process)
    async with database.session("") as connection:
        await connection.execute("DELETE FROM processes WHERE seen_at < now() - interval '1 day'")
        # A key that a process has run with alone is known not to be mistyped beside another.
        if len(process.key_ids) == 1:
            await connection.execute(
                "INSERT INTO master_keys VALUES ($1) ON CONFLICT DO NOTHING", *process.key_ids
            )


async def beat(database: Database, process: Process, serving: Collection[str] = ()) -> None:
    """Say that the process is up, and which tenants it has lately worked for."""
    async with database.session("") as connection:
        await connection.execute(
            "INSERT INTO processes VALUES ($1, $2, $3, $4, $5, now(), $6)"
            " ON CONFLICT (id) DO UPDATE SET seen_at = now(), serving = $6",
            *(*vars(process).values(), list(serving)),
        )


async def leave(database: Database, process: Process) -> None:
    """Mark a process as stopped. Its row stays, as a sign of how recent a backup is."""
    async with database.session("") as connection:
        query = "UPDATE processes SET task_queue = '', seen_at = now() WHERE id = $1"
        await connection.execute(query, process.id)


async def alive(database: Database) -> list[Process]:
    async with database.session("") as connection:
        rows = await connection.fetch(
            "SELECT id, kind, task_queue, host, key_ids FROM processes"
            " WHERE task_queue <> '' AND seen_at > now() - make_interval(secs => $1) ORDER BY kind, host",
            ALIVE_SECONDS,
        )
    return [Process(**row) for row in rows]


async def served(database: Database, task_queue: str) -> set[str]:
    """Return the tenants for which a live worker of the task queue has lately worked."""
    async with database.session("") as connection:
        rows = await connection.fetch(
            "SELECT unnest(serving) AS tenant FROM processes"
            " WHERE task_queue = $1 AND seen_at > now() - make_interval(secs => $2)",
            *(task_queue, ALIVE_SECONDS),
        )
    return {row["tenant"] for row in rows}
