"""Webhooks and channels, and the outbox of deliveries that a trigger on the ledger fills."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal
from uuid import UUID

import asyncpg

from perdure.errors import Conflict, NotFound
from perdure.store import keys
from perdure.store.database import Database, wrapped

_CHANNEL = "perdure_deliveries"
# What the id of a webhook or a channel begins with.
Kind = Literal["wh", "ch"]
_NOUNS = {"wh": "webhook", "ch": "channel"}


@dataclass(frozen=True)
class Delivery:
    """One event to send to a webhook, with the ledger entry that caused it."""

    id: UUID
    tenant: str
    webhook: str
    # A webhook has a `url`, and a channel an encrypted `address`.
    url: str | None
    address: bytes | None
    details: bool
    event: str
    attempts: int
    run_id: str
    pipeline: str
    seq: int
    at: datetime
    step: str | None
    entry_kind: str
    stored_facts: dict[str, Any]


def new_id(kind: Kind) -> str:
    return f"{kind}_{secrets.token_hex(8)}"


async def signing_key(database: Database, master: keys.MasterKeys, tenant: str, webhook: str) -> bytes:
    return await keys.tenant_key(database, master, tenant, f"webhook:{webhook}")


async def add(
    database: Database,
    tenant: str,
    id: str,
    events: list[str],
    roles: list[str],
    *,
    url: str | None = None,
    address: bytes | None = None,
    label: str | None = None,
    details: bool = False,
) -> None:
    """Add a webhook with its `url`, or a channel with its encrypted `address` and the rest."""
    async with database.transaction(tenant) as connection:
        await connection.execute("INSERT INTO tenants VALUES ($1) ON CONFLICT DO NOTHING", tenant)
        added = await connection.fetchval(
            "INSERT INTO webhooks (id, tenant, events, roles, url, address, label, details)"
            " VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT (tenant, url) DO NOTHING RETURNING id",
            *(id, tenant, events, roles, url, address, label, details),
        )
    if added is None:
        raise Conflict("The tenant has a webhook at that URL already. `perdure webhook list` shows it.")


async def of_tenant(database: Database, tenant: str, kind: Kind) -> list[dict[str, Any]]:
    """Return the fields of a `perdure.client.Webhook` or `Channel` for each of the tenant's."""
    async with database.session(tenant) as connection:
        rows = await connection.fetch(
            """SELECT w.id, coalesce(url, label) AS url, events, roles, details, created_at,
                count(d.due_at) AS pending, count(d.id) - count(d.due_at) AS failed,
                (array_agg(last_error ORDER BY attempts) FILTER (WHERE last_error IS NOT NULL))[1]
                    AS last_error
            FROM webhooks w LEFT JOIN deliveries d ON d.webhook = w.id
            WHERE w.tenant = $1 AND w.id ^@ $2 GROUP BY w.id ORDER BY created_at""",
            *(tenant, kind),
        )
    return [dict(row) for row in rows]


async def _require(database: Database, tenant: str, webhook: str, kind: Kind) -> None:
    if webhook not in [each["id"] for each in await of_tenant(database, tenant, kind)]:
        noun = _NOUNS[kind]
        raise NotFound(f"There is no {noun} {webhook[:100]!a}. `perdure {noun} list` shows the ids.")


async def remove(database: Database, tenant: str, webhook: str, kind: Kind) -> None:
    await _require(database, tenant, webhook, kind)
    async with database.session(tenant) as connection:
        await connection.execute("DELETE FROM webhooks WHERE id = $1", webhook)


async def retry(database: Database, tenant: str, webhook: str, kind: Kind) -> int:
    """Make all that is undelivered due now, with a new round of attempts. Returns how many."""
    await _require(database, tenant, webhook, kind)
    async with database.transaction(tenant) as connection:
        rows = await connection.fetch(
            "UPDATE deliveries SET due_at = now(), attempts = 0 WHERE webhook = $1 RETURNING id", webhook
        )
        await connection.execute("SELECT pg_notify($1, $2)", _CHANNEL, f"{tenant} {webhook}")
    return len(rows)


async def with_deliveries(database: Database) -> list[tuple[str, str]]:
    """Return the tenant and id of every webhook that has something to send, now or later."""
    async with database.session("") as connection:
        tenants = [row["tenant"] for row in await connection.fetch("SELECT tenant FROM tenants")]
    found = []
    for tenant in tenants:
        async with database.session(tenant) as connection:
            rows = await connection.fetch(
                "SELECT id FROM webhooks w WHERE tenant = $1"
                " AND EXISTS (SELECT FROM deliveries WHERE webhook = w.id AND due_at IS NOT NULL)",
                tenant,
            )
        found += [(tenant, row["id"]) for row in rows]
    return found


async def claim(database: Database, tenant: str, webhook: str, most: int, lease: float) -> list[Delivery]:
    """Take up to `most` due deliveries. If the caller dies, they are due again after `lease` seconds."""
    async with database.session(tenant) as connection:
        rows = await connection.fetch(
            """WITH claimed AS (
                UPDATE deliveries SET attempts = attempts + 1, due_at = now() + make_interval(secs => $3)
                WHERE id = ANY(ARRAY(
                    SELECT id FROM deliveries WHERE webhook = $1 AND due_at <= now()
                    ORDER BY due_at LIMIT $2 FOR UPDATE SKIP LOCKED))
                RETURNING *)
            SELECT d.id, d.tenant, d.webhook, w.url, w.address, w.details,
                d.event, d.attempts, r.id AS run_id, r.pipeline,
                d.seq, e.at, e.step, e.kind AS entry_kind, e.facts AS stored_facts
            FROM claimed d JOIN webhooks w ON w.id = d.webhook JOIN runs r ON r.uid = d.run
                JOIN ledger e ON (e.run, e.seq) = (d.run, d.seq)""",
            *(webhook, most, lease),
        )
    return [Delivery(**row) for row in rows]


async def delivered(database: Database, delivery: Delivery) -> None:
    """Remove a delivery from the outbox after it has succeeded."""
    async with database.session(delivery.tenant) as connection:
        await connection.execute("DELETE FROM deliveries WHERE id = $1", delivery.id)


async def postpone(database: Database, delivery: Delivery, error: str, seconds: float | None) -> None:
    """Record a failed attempt, and make the delivery due again in `seconds`.

    With no `seconds`, it is kept until someone retries it.
    """
    async with database.session(delivery.tenant) as connection:
        await connection.execute(
            "UPDATE deliveries SET last_error = $3, due_at = now() + make_interval(secs => $4)"
            " WHERE id = $1 AND attempts = $2",
            *(delivery.id, delivery.attempts, error, seconds),
        )


async def seconds_to_next(database: Database, tenant: str, webhook: str) -> float | None:
    """Return the time until the webhook's next delivery is due, or None if none is scheduled."""
    async with database.session(tenant) as connection:
        seconds: float | None = await connection.fetchval(
            "SELECT extract(epoch FROM min(due_at) - now())::float8 FROM deliveries WHERE webhook = $1",
            webhook,
        )
    return seconds


@asynccontextmanager
async def listening(
    database: Database, on_queued: Callable[[str, str], None]
) -> AsyncIterator[asyncio.Event]:
    """Call `on_queued(tenant, webhook)` whenever deliveries are queued.

    Yields an event that is set if the connection is lost.
    """
    lost = asyncio.Event()
    with wrapped(database.direct_url):
        connection = await asyncpg.connect(database.direct_url, timeout=10)
        try:
            connection.add_termination_listener(lambda _: lost.set())
            await connection.add_listener(_CHANNEL, lambda *notice: on_queued(*str(notice[-1]).split(" ", 1)))
            yield lost
        finally:
            connection.terminate()
