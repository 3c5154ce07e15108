"""What model calls have cost, and the money that is set aside for those under way."""

from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Any, Literal

from perdure.store.database import Connection, Database
from perdure.store.ledger import Ledger

# The position of a run's `CapRaised` entries. No rollback undoes them.
CAP = "!cap"
TODAY = "(now() AT TIME ZONE 'UTC')::date"
SPENT_TODAY = f"""SELECT coalesce(sum(s.cost), 0) FROM (
    SELECT tenant, day, cost FROM spending UNION ALL SELECT tenant, day, cost FROM past_spending) s
    WHERE s.tenant = $1 AND s.day = {TODAY}"""
# A hold outlasts its call's timeout by this much, or lasts this long if there is none.
_SPARE_SECONDS, _UNLIMITED_SECONDS = 30.0, 3600.0

# A fork has spent nothing of its own yet, so it does not inherit what its parent was given.
_RAISED = f"""(SELECT max((facts->>'dollars')::numeric) FROM ledger
    WHERE run = $1 AND position = '{CAP}' AND is_own(run, seq))"""
_HELD = """SELECT coalesce(sum(dollars), 0) FROM cost_holds h JOIN runs r ON r.uid = h.run
    WHERE until > now() AND r.epoch = h.epoch AND r.status = 'running'"""
_SUMMED = (
    "calls",
    "unpriced_calls",
    "prompt_tokens",
    "cached_tokens",
    "completion_tokens",
    "thinking_tokens",
)


@dataclass(frozen=True)
class RunIsSpent:
    spent: Decimal
    cap: Decimal


@dataclass(frozen=True)
class TenantIsSpent:
    cap: Decimal
    # Until midnight UTC.
    seconds_left: float


class HeldByOthers:
    """What is left under a cap is set aside for calls that are under way."""


async def hold(
    ledger: Ledger, epoch: int, position: str, dollars: Decimal, timeout: float | None, cap: Decimal | None
) -> RunIsSpent | TenantIsSpent | HeldByOthers | None:
    """Set money aside for the call at a position, or say why it may not begin. Its reply or error frees that.

    `cap` is the pipeline's. No less is set aside than the run's dearest call so far has cost.
    """
    # Recording a cost locks the run and then the tenant's limits, so this does too.
    async with ledger.locked() as ledger, ledger.session() as connection:
        await release(ledger, position)
        [(spent, dearest, raised, held)] = await connection.fetch(
            f"""SELECT coalesce(sum(cost), 0), coalesce(max(dearest_call), 0), {_RAISED},
                ({_HELD} AND h.run = $1)
            FROM spending WHERE run = $1""",
            ledger.run,
        )
        if cap is not None and spent + held >= (cap := max(cap, raised or cap)):
            return RunIsSpent(spent, cap) if spent >= cap else HeldByOthers()
        if refusal := await _tenants_refusal(connection, ledger.tenant):
            return refusal
        await connection.execute(
            "INSERT INTO cost_holds VALUES ($1, $2, $3, $4, $5, now() + make_interval(secs => $6))",
            *(ledger.run, ledger.tenant, position, epoch, max(dollars, dearest)),
            timeout + _SPARE_SECONDS if timeout else _UNLIMITED_SECONDS,
        )
    return None


async def release(ledger: Ledger, position: str) -> None:
    """Free the money that is set aside for the call at a position."""
    async with ledger.session() as connection:
        await connection.execute(
            "DELETE FROM cost_holds WHERE run = $1 AND position = $2", ledger.run, position
        )


async def _tenants_refusal(connection: Connection, tenant: str) -> TenantIsSpent | HeldByOthers | None:
    limit = await connection.fetchrow(
        f"""SELECT cost_per_day, CASE WHEN cost_day = {TODAY} THEN cost ELSE 0 END,
            extract(epoch FROM ({TODAY} + 1) - (now() AT TIME ZONE 'UTC'))::float8
        FROM tenant_limits WHERE tenant = $1 AND cost_per_day IS NOT NULL FOR NO KEY UPDATE""",
        tenant,
    )
    if limit is None:
        return None
    cap, spent, seconds_left = limit
    if spent >= cap:
        return TenantIsSpent(cap, seconds_left)
    held = await connection.fetchval(f"{_HELD} AND h.tenant = $1", tenant)
    return HeldByOthers() if spent + held >= cap else None


async def raised_cap(ledger: Ledger) -> Decimal | None:
    """Return the most that a person has let the run spend, if anyone has."""
    async with ledger.session() as connection:
        raised: Decimal | None = await connection.fetchval(f"SELECT {_RAISED}", ledger.run)
    return raised


async def of_tenant(
    database: Database, tenant: str, since: date, until: date, by: Literal["day", "pipeline", "model"]
) -> dict[Any, dict[str, Any]]:
    """Return the sums of a tenant's calls on these UTC days, for each day, pipeline or model."""
    columns = ", ".join(("day", "pipeline", "model", "cost", *_SUMMED))
    sums = ", ".join(f"sum(s.{name})::bigint AS {name}" for name in _SUMMED)
    async with database.session(tenant) as connection:
        rows = await connection.fetch(
            f"""SELECT {by} AS name, {sums}, sum(s.cost) AS cost FROM (
                SELECT spending.tenant, {columns} FROM spending JOIN runs ON uid = run
                UNION ALL SELECT tenant, {columns} FROM past_spending) s
            WHERE s.tenant = $1 AND day BETWEEN $2 AND $3 GROUP BY 1 ORDER BY 1""",
            *(tenant, since, until),
        )
    return {row["name"]: {name: row[name] for name in (*_SUMMED, "cost")} for row in rows}


async def delete_expired_holds(database: Database, tenant: str) -> None:
    async with database.session(tenant) as connection:
        await connection.execute("DELETE FROM cost_holds WHERE tenant = $1 AND until < now()", tenant)
