"""Counts the tries of user code that writes no intent, so that the count outlives a worker's death."""

from dataclasses import astuple, dataclass
from datetime import datetime

from perdure.store.ledger import Ledger

MAX_TRIES = 3
_LONG_SECONDS = 5
_MOST_SHOWN = 10
_THIS_USE = "(run, epoch, since, position, function, key) = ($1, $2, $3, $4, $5, $6)"
# Counts are committed without waiting for the disk, so a crash of PostgreSQL may lose the latest ones.
_UNFLUSHED = "set_config('synchronous_commit', 'off', true)"


@dataclass(frozen=True)
class Use:
    """One use of a function in a run. The migration that makes the table `tries` explains the fields."""

    epoch: int
    since: int
    position: str
    function: str
    key: str


async def lost(ledger: Ledger, use: Use, timeout: float) -> int:
    """Return how many tries were lost with their worker. If none was, this also begins the first."""
    query = f"""WITH first AS (
            INSERT INTO tries (run, epoch, since, position, function, key, tenant, timeout)
            SELECT uid, $2, $3, $4, $5, $6, tenant, $7 FROM runs WHERE uid = $1 AND key IS NOT NULL
            ON CONFLICT DO NOTHING RETURNING {_UNFLUSHED})
        SELECT number FROM tries WHERE {_THIS_USE}"""
    async with ledger.database.session(ledger.tenant) as connection:
        return await connection.fetchval(query, ledger.run, *astuple(use), timeout) or 0


async def begun_since(ledger: Ledger, use: Use, moment: datetime) -> bool:
    """Whether the latest try began after `moment`."""
    query = f"SELECT started_at > $7 FROM tries WHERE {_THIS_USE}"
    async with ledger.session() as connection:
        return bool(await connection.fetchval(query, ledger.run, *astuple(use), moment))


async def begin_again(ledger: Ledger, use: Use) -> None:
    """Count another try."""
    query = f"UPDATE tries SET number = number + 1, started_at = clock_timestamp() WHERE {_THIS_USE}"
    async with ledger.session() as connection:
        await connection.execute(query, ledger.run, *astuple(use))


async def end(ledger: Ledger, use: Use) -> None:
    """Delete the count, once the function has ended."""
    query = f"DELETE FROM tries WHERE {_THIS_USE} RETURNING {_UNFLUSHED}"
    async with ledger.database.session(ledger.tenant) as connection:
        await connection.execute(query, ledger.run, *astuple(use))


async def explained(ledger: Ledger) -> list[str]:
    """Return a sentence for each function that is taking long, or is being tried again."""
    # A dead worker's row stays if the position then moves on without that function.
    query = """SELECT t.*, extract(epoch FROM clock_timestamp() - started_at)::double precision AS seconds
        FROM tries t JOIN runs r ON (r.uid, r.epoch, r.since) = (t.run, t.epoch, t.since)
        WHERE t.run = $1 AND r.status = 'running'
            AND (t.number > 1 OR started_at < clock_timestamp() - make_interval(secs => $2))
            AND NOT EXISTS (
                SELECT FROM ledger e WHERE e.run = t.run AND e.position = t.position AND e.at > started_at)
        ORDER BY started_at LIMIT $3"""
    async with ledger.session() as connection:
        rows = await connection.fetch(query, ledger.run, _LONG_SECONDS, _MOST_SHOWN)
    return [
        f"{row['position']}: {row['function']} began {row['seconds']:.0f} s ago, and its timeout is "
        f"{row['timeout']:g} s. This is try {row['number']} of {MAX_TRIES}"
        + (", because a worker stopped while running it." if row["number"] > 1 else ".")
        for row in rows
    ]
