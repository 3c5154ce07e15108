"""Totals for each step of a run, so that nobody need read every entry to see how far it has got."""

from dataclasses import dataclass

from perdure.store.ledger import Ledger

# An entry counts as the step's own work if it is live and in the plan. A corrected value is a person's.
_TOTALS = """
    WITH run AS (SELECT undone, since FROM runs WHERE uid = $1),
    asked AS (SELECT seq, kind FROM requests WHERE run = $1 AND status = 'open'),
    entries AS (
        SELECT e.*, e.seq > run.since AS recent,
            NOT e.seq <@ run.undone AND NOT position ^@ '!' AND NOT facts ? 'corrected' AS own,
            e.kind = 'settled' AND facts->>'how' = 'paid'
                AND NOT (facts->>'effect')::bigint <@ run.undone AS undid
        FROM ledger e, run WHERE e.run = $1 AND step IS NOT NULL)
    SELECT step AS path, max(seq) FILTER (WHERE own) AS last,
        count(*) FILTER (WHERE own AND topic = 'done') > 0 AS done,
        count(*) FILTER (WHERE own AND topic = 'done' AND facts ? 'failed'
            OR recent AND (kind = 'failure' OR own AND kind = 'error' AND facts ? 'final')) > 0 AS failed,
        count(*) FILTER (WHERE own AND agent IS NULL AND position !~ '@http:' AND (
            kind = 'expired' OR facts->>'status' = 'rejected' AND NOT facts ? 'intent')) > 0 AS rejected,
        count(*) FILTER (WHERE (own OR position ^@ '!blocked:' AND position !~ '!undo:') AND seq IN (
            SELECT seq FROM waits WHERE run = $1 UNION ALL SELECT seq FROM asked)) > 0 AS waiting,
        count(*) FILTER (WHERE own AND seq IN (
            SELECT seq FROM asked WHERE kind = 'in_doubt')) > 0 AS in_doubt,
        count(*) FILTER (WHERE own AND facts->>'outcome' = 'simulated') > 0 AS simulated,
        count(*) FILTER (WHERE undid) > 0 AS undone,
        max((facts->>'items')::integer) FILTER (WHERE own AND kind = 'start') AS items,
        max(facts->>'case') FILTER (WHERE own AND kind = 'start') AS chosen,
        count(*) FILTER (WHERE own AND facts ? 'tokens') AS turns
    FROM entries GROUP BY step ORDER BY min(seq) FILTER (WHERE own)"""


@dataclass(frozen=True)
class PathTotals:
    """What the ledger says of one path: a step, one of its copies, or an item or pass of a container."""

    path: str
    # Its last live entry, or None if all that it did was rolled back.
    last: int | None
    done: bool
    failed: bool
    rejected: bool
    waiting: bool
    in_doubt: bool
    simulated: bool
    # One of its live effects has been undone.
    undone: bool
    # For an Each, the number of its items; for a Choose, its case.
    items: int | None
    chosen: str | None
    turns: int


async def totals(ledger: Ledger) -> list[PathTotals]:
    """Return the totals of each path that has begun, in the order in which they began."""
    async with ledger.session() as connection:
        found = [PathTotals(**row) for row in await connection.fetch(_TOTALS, ledger.run)]
    return [each for each in found if each.last or each.waiting or each.failed]
