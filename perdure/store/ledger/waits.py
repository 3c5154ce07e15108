"""Finds out whether a run has waited or acted, which decides if an approval must be checked again."""

from dataclasses import dataclass

from perdure.store.ledger import Ledger

# A run that writes nothing for this long has been waiting, if only for a worker.
STILL_SECONDS = 300
# Each of these is written when a wait is over.
_ENDS = ("continued", "decision", "expired", "void", "retry", "resumed", "rollback", "fork", "attached")
# A person's look into a VM is not the run's doing, so it breaks no silence.
_SINCE = """
    SELECT head, clock_timestamp() - (
            SELECT at FROM ledger WHERE run = $1 AND kind <> 'look' ORDER BY seq DESC LIMIT 1
        ) > make_interval(secs => $4) AS still,
        EXISTS (SELECT FROM waits WHERE run = $1)
            OR EXISTS (SELECT FROM requests WHERE run = $1 AND status = 'open') AS waiting,
        (SELECT coalesce(max(seq), 0) FROM (
            SELECT seq, kind, at - lag(at) OVER (ORDER BY seq) AS pause
            FROM ledger WHERE run = $1 AND seq >= $2 AND kind <> 'look'
        ) AS recent WHERE kind = ANY($3) OR pause > make_interval(secs => $4)) AS last_end
    FROM runs WHERE uid = $1"""


@dataclass(frozen=True)
class Waits:
    """A summary of the run's waits between the entries `start` and `head`."""

    start: int
    head: int
    # The last entry that ended a wait, or 0.
    last_end: int
    # Some step is waiting at the moment.
    waiting: bool
    # The run has written nothing for `STILL_SECONDS`.
    still: bool

    def ended_after(self, seq: int) -> bool:
        """Whether a wait has ended since the entry `seq`. A long silence up to now counts as one."""
        return self.still or self.last_end > seq


async def since(ledger: Ledger, start: int, known: Waits | None) -> Waits:
    """Summarise the waits since the entry `start`. Given an earlier summary, only newer entries are read."""
    if known is None or known.start > start:
        known = Waits(start, start, 0, waiting=False, still=False)
    async with ledger.session() as connection:
        [row] = await connection.fetch(_SINCE, ledger.run, known.head, _ENDS, STILL_SECONDS)
    return Waits(known.start, row["head"], max(known.last_end, row["last_end"]), row["waiting"], row["still"])


async def acted_after(ledger: Ledger, seq: int) -> bool:
    """Whether a call that changes the world has returned since an entry, other than to fail."""
    where = """seq > $2
        AND (kind = 'deferred' OR kind = 'completion' AND facts->>'outcome' = 'ok')
        AND (SELECT topic FROM ledger WHERE run = $1 AND seq = (e.facts->>'intent')::bigint) = 'effect'"""
    return bool(await ledger.select(where, seq, bodies=False, tail="ORDER BY seq LIMIT 1"))
