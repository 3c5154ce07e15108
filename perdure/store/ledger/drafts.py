"""The text of replies that models are still writing. Readers may show it, and nothing acts on it."""

from collections.abc import Mapping
from dataclasses import dataclass

from perdure.messages.models import TextKind
from perdure.store import payloads
from perdure.store.database import Database
from perdure.store.ledger import Ledger

# A notification on this channel has only the uid of the run that has a new piece.
CHANNEL = "perdure_drafts"


@dataclass(frozen=True)
class Piece:
    step: str
    turn: int
    # The ledger entry that began the attempt, and the piece's place in it, from 0.
    attempt: int
    number: int
    kind: TextKind
    text: str


async def add(
    ledger: Ledger, step: str, turn: int, attempt: int, first: int, texts: list[tuple[TextKind, str]]
) -> None:
    """Add pieces to an attempt's draft, numbered from `first`, and wake its readers."""
    async with ledger.session() as connection:
        await connection.execute(
            f"""WITH added AS (
                INSERT INTO drafts SELECT uid, tenant, $2, $3, $4, $5 + place - 1, kind, body
                FROM runs, unnest($6::text[], $7::bytea[]) WITH ORDINALITY AS given (kind, body, place)
                WHERE uid = $1 AND key IS NOT NULL)
            SELECT pg_notify('{CHANNEL}', $1::text)""",
            *(ledger.run, step, turn, attempt, first),
            *([kind for kind, _ in texts], [payloads.encode(text) for _, text in texts]),
        )


async def remove(ledger: Ledger, step: str, upto: int) -> None:
    """Delete a step's drafts up to the attempt `upto`, with any that a dead worker left, and wake readers."""
    async with ledger.session() as connection:
        await connection.execute(
            "WITH removed AS (DELETE FROM drafts WHERE run = $1 AND step = $2 AND attempt <= $3)"
            f" SELECT pg_notify('{CHANNEL}', $1::text)",
            *(ledger.run, step, upto),
        )


async def after(ledger: Ledger, read: Mapping[int, int]) -> list[Piece]:
    """Return a run's pieces in order. `read` says how many of each attempt's to skip."""
    async with ledger.session() as connection:
        rows = await connection.fetch(
            "SELECT step, turn, attempt, number, kind, body FROM drafts"
            " WHERE run = $1 AND number >= coalesce(($2::jsonb->>attempt::text)::integer, 0)"
            " ORDER BY attempt, number",
            *(ledger.run, dict(read)),
        )
    return [
        Piece(r["step"], r["turn"], r["attempt"], r["number"], r["kind"], payloads.decode(r["body"]))
        for r in rows
    ]


async def delete_abandoned(database: Database, tenant: str) -> None:
    """Delete the drafts that a worker left by dying in a run's last attempt."""
    async with database.session(tenant) as connection:
        await connection.execute(
            "DELETE FROM drafts WHERE tenant = $1 AND at < now() - interval '1 day'", tenant
        )
