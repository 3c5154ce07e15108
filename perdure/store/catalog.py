"""The pipelines that workers have served on each task queue."""

from typing import Any

from perdure.store import payloads
from perdure.store.database import Database


async def publish(database: Database, task_queue: str, descriptions: list[dict[str, Any]]) -> None:
    """Store the descriptions of a worker's pipelines, so that clients need no app code."""
    async with database.session("") as connection:
        await connection.executemany(
            "INSERT INTO pipelines (task_queue, name, description) VALUES ($1, $2, $3)"
            " ON CONFLICT (task_queue, name) DO UPDATE SET description = $3, deployed_at = now()",
            sorted((task_queue, each["name"], payloads.encode(each)) for each in descriptions),
        )


async def pipelines(database: Database, task_queue: str) -> dict[str, dict[str, Any]]:
    """Return the description of each pipeline on the task queue, by name."""
    async with database.session("") as connection:
        rows = await connection.fetch(
            "SELECT name, description FROM pipelines WHERE task_queue = $1 ORDER BY name", task_queue
        )
    return {name: payloads.decode(description) for name, description in rows}
