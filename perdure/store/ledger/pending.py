"""The queries behind the metrics on unsettled and repeated calls."""

from dataclasses import dataclass

from perdure.store.database import Database
from perdure.store.ledger import Ledger, kinds
from perdure.store.ledger.entries import Entry

_BACKLOGS = """
    WITH unsettled AS (
        SELECT q.run, (e.facts->>'intent')::bigint AS seq FROM requests q JOIN ledger e USING (run, seq)
        WHERE q.tenant = $1 AND q.status = 'open' AND q.kind = 'in_doubt'
        UNION
        SELECT w.run, (e.facts->>'intent')::bigint FROM waits w
        JOIN ledger e ON e.run = w.run AND e.position = w.position COLLATE "C"
        WHERE w.tenant = $1 AND e.kind = 'deferred')
    SELECT r.pipeline, count(*), extract(epoch FROM clock_timestamp() - min(intent.at))::double precision
    FROM unsettled JOIN ledger intent USING (run, seq) JOIN runs r ON r.uid = run
    WHERE r.task_queue = $2 AND r.key IS NOT NULL GROUP BY r.pipeline"""


@dataclass(frozen=True)
class Backlog:
    """The calls of one pipeline that wait for a person or for a callback."""

    count: int
    # The age of the oldest, in seconds.
    age: float


async def backlogs(database: Database, task_queue: str) -> dict[str, Backlog]:
    """Return the backlog of each pipeline on the task queue, over all tenants."""
    async with database.session("") as connection:
        tenants = await connection.fetch("SELECT tenant FROM tenants")
    found: dict[str, Backlog] = {}
    for (tenant,) in tenants:
        async with database.session(tenant) as connection:
            rows = await connection.fetch(_BACKLOGS, tenant, task_queue)
        for pipeline, count, age in rows:
            others = found.get(pipeline, Backlog(0, 0.0))
            found[pipeline] = Backlog(others.count + count, max(others.age, age))
    return found


async def repeats(ledger: Ledger, intent: Entry[kinds.Intent]) -> bool:
    """Whether the intent's step had begun an effect with the same tool and arguments before."""
    where = "topic = 'effect' AND payload = $2 AND step = $3 AND facts->>'tool' = $4 AND seq + 0 < $5"
    arguments = (bytes.fromhex(intent.hash or ""), intent.step, intent.facts.tool, intent.seq)
    return bool(await ledger.select(where, *arguments, bodies=False, tail="LIMIT 1"))
