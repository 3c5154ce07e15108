"""Tells in one query that a run can end with nothing to check, withdraw or ask. Most runs can."""

from perdure.store.ledger import Ledger, effects

_HEAD_IF_NONE = f"""SELECT head FROM runs
    WHERE uid = $1 AND status = 'running' AND NOT cancelling AND family IS NULL
        AND NOT EXISTS (SELECT FROM requests WHERE run = $1 AND status IN ('open', 'approved'))
        AND NOT EXISTS (SELECT FROM debts WHERE run = $1)
        AND NOT EXISTS (SELECT FROM ledger WHERE run = $1 AND position > '!undo:' AND position < '!undo;')
        AND NOT EXISTS (SELECT FROM ledger WHERE run = $1 AND position = '!run' AND kind = 'winding_down')
        AND NOT EXISTS (SELECT FROM ledger e WHERE run = $1 AND {effects.NOT_SUCCEEDED})"""


async def head_if_none(ledger: Ledger) -> int | None:
    """Return the number of the run's last entry, or None if the run may have a loose end.

    Each of those begins with an entry, so the answer holds for as long as that entry is the last. A new
    relative adds none, but the run can't rest on its effects without one.
    """
    async with ledger.session() as connection:
        head: int | None = await connection.fetchval(_HEAD_IF_NONE, ledger.run)
    return head
