"""The pipelines and schedules that workers have served on each task queue."""

from collections.abc import Mapping
from typing import Any

from perdure.store import payloads
from perdure.store.database import Database


async def publish(
    database: Database, task_queue: str, descriptions: list[dict[str, Any]], keep: Mapping[str, float | None]
) -> None:
    """Store the descriptions of a worker's pipelines, so that clients need no app code.

    `keep` has the seconds for which each one's ended runs are kept, if it says.
    """
    async with database.session("") as connection:
        await connection.executemany(
            "INSERT INTO pipelines (task_queue, name, description, keep)"
            " VALUES ($1, $2, $3, make_interval(secs => $4)) ON CONFLICT (task_queue, name)"
            " DO UPDATE SET description = $3, keep = excluded.keep, deployed_at = now()",
            sorted((task_queue, d["name"], payloads.encode(d), keep.get(d["name"])) for d in descriptions),
        )


async def pipelines(database: Database, task_queue: str) -> dict[str, dict[str, Any]]:
    """Return the description of each pipeline on the task queue, by name."""
    async with database.session("") as connection:
        rows = await connection.fetch(
            "SELECT name, description FROM pipelines WHERE task_queue = $1 ORDER BY name", task_queue
        )
    return {name: payloads.decode(description) for name, description in rows}


async def schedules(database: Database, task_queue: str) -> dict[str, str]:
    """Return the ids of the task queue's Temporal Schedules, each with a hash of what it was last set to."""
    async with database.session("") as connection:
        rows = await connection.fetch("SELECT id, digest FROM schedules WHERE task_queue = $1", task_queue)
    return {row["id"]: row["digest"] for row in rows}


async def set_schedule(database: Database, task_queue: str, id: str, digest: str | None) -> None:
    """Record a schedule's hash, or with None that the schedule is gone."""
    async with database.session("") as connection:
        if digest is None:
            await connection.execute(
                "DELETE FROM schedules WHERE task_queue = $1 AND id = $2", task_queue, id
            )
        else:
            query = """INSERT INTO schedules VALUES ($1, $2, $3)
                ON CONFLICT (task_queue, id) DO UPDATE SET digest = $3"""
            await connection.execute(query, task_queue, id, digest)
