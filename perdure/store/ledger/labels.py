"""The labels by which runs are found."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from uuid import UUID

from perdure.store.database import Connection


async def add(connection: Connection, run: UUID, labels: Mapping[str, str]) -> None:
    """Label a new run. A search for words finds it by the labels' values too."""
    if labels:
        await connection.execute(
            """WITH added AS (
                INSERT INTO labels SELECT uid, tenant, number, name, value
                FROM runs, unnest($2::text[], $3::text[]) AS given (name, value) WHERE uid = $1
                ON CONFLICT DO NOTHING RETURNING number, value)
            SELECT add_search_terms('run', number, $1, value) FROM added""",
            *(run, list(labels), list(labels.values())),
        )


async def of_runs(connection: Connection, runs: Collection[UUID]) -> dict[UUID, dict[str, str]]:
    found: dict[UUID, dict[str, str]] = defaultdict(dict)
    query = "SELECT run, name, value FROM labels WHERE run = ANY($1) ORDER BY run, name"
    for run, name, value in await connection.fetch(query, list(runs)):
        found[run][name] = value
    return found


async def of_run(connection: Connection, run: UUID) -> dict[str, str]:
    return (await of_runs(connection, [run]))[run]
