"""The counts and ages by which an operator can tell that something is stuck."""

from perdure.store.database import Database
from perdure.store.ledger.runs import SLEEPS

# A run that neither waits nor writes for this long counts as stuck.
STUCK_SECONDS = 900


def _age(oldest: str, source: str) -> str:
    return f"SELECT extract(epoch FROM now() - min({oldest})) FROM {source}"


_OPEN = "requests q WHERE q.tenant = $1 AND q.status = 'open'"
_ASKED_AT = "(SELECT at FROM ledger WHERE run = q.run AND seq = q.seq)"
_UNDER_WAY = "runs r WHERE tenant = $1 AND status = 'running'"
# Each vital's description, and its query for the tenant $1.
VITALS = {
    "runs_open": ("Runs that have not ended.", f"SELECT count(*) FROM {_UNDER_WAY}"),
    "runs_stuck": (
        f"Runs that wait for nothing, and have written nothing for {STUCK_SECONDS} seconds.",
        f"SELECT count(*) FROM {_UNDER_WAY} AND updated_at < now() - interval '{STUCK_SECONDS} s'"
        f" AND NOT asleep AND NOT {SLEEPS}",
    ),
    "runs_blocked": (
        "Runs that wait for other code, a key, or room under a limit.",
        "SELECT count(DISTINCT run) FROM waits WHERE tenant = $1 AND blocked",
    ),
    "requests_open": ("Requests that wait for a person.", f"SELECT count(*) FROM {_OPEN}"),
    "oldest_request_seconds": ("The age of the oldest open request.", _age(_ASKED_AT, _OPEN)),
    "doubts": (
        "Calls in doubt that wait for a person.",
        f"SELECT count(*) FROM {_OPEN} AND kind = 'in_doubt'",
    ),
    "conflicts": ("Open conflicts.", f"SELECT count(*) FROM {_OPEN} AND kind = 'conflict'"),
    "debts": ("Undos that are owed.", "SELECT count(*) FROM debts WHERE tenant = $1"),
    "oldest_debt_seconds": ("The age of the oldest debt.", _age("owed_at", "debts WHERE tenant = $1")),
    "outbox_lag_seconds": (
        "The age of the oldest event that a webhook or a channel has yet to take.",
        _age(_ASKED_AT, "deliveries q WHERE tenant = $1 AND due_at IS NOT NULL"),
    ),
    "outbox_failed": (
        "Deliveries that have used up their attempts.",
        "SELECT count(*) FROM deliveries WHERE tenant = $1 AND due_at IS NULL",
    ),
    "deletion_lag_seconds": (
        "The age of the oldest history or VM that an erasure or retention has yet to remove.",
        _age(
            "since",
            "(SELECT since FROM leftovers WHERE tenant = $1"
            " UNION ALL SELECT since FROM erasure_tasks WHERE tenant = $1) AS left_over",
        ),
    ),
}
_QUERY = "SELECT " + ", ".join(f"coalesce(({sql}), 0)::float8 AS {name}" for name, (_, sql) in VITALS.items())


async def of_tenants(database: Database) -> dict[str, dict[str, float]]:
    """Return each tenant's vitals by name."""
    found = {}
    for tenant in await database.tenants():
        async with database.session(tenant) as connection:
            [row] = await connection.fetch(_QUERY, tenant)
        found[tenant] = dict(row)
    return found
