"""Requests that wait for a person, and the decisions that close them."""

import hmac
from dataclasses import dataclass, field, fields
from datetime import date, datetime
from typing import Any, Literal
from uuid import UUID

import asyncpg

from perdure.errors import NotFound
from perdure.messages.requests import APPROVER, RequestKindName, request_kind
from perdure.messages.signals import Decision
from perdure.store.database import Connection, Database
from perdure.store.ledger import Ledger, kinds, search
from perdure.store.ledger.access import BODY, entry_from
from perdure.store.ledger.entries import Entry, NewEntry, of_kind, void

_SELECT = f"""
    SELECT e.*, false AS undone, q.id, q.number, q.expires_at, q.escalated, r.id AS run_id, r.pipeline,
        r.key, r.rehearsal, CASE WHEN r.family IS NOT NULL AND NOT r.rehearsal THEN ARRAY(
            SELECT id FROM runs WHERE family = r.family AND uid <> r.uid AND NOT rehearsal AND key IS NOT NULL
            ORDER BY number) ELSE ARRAY[]::text[] END AS relatives,
        CASE WHEN q.status = 'open' AND q.expires_at <= clock_timestamp() THEN 'expired'
            ELSE q.status END AS status,
        {BODY} AS body
    FROM requests q JOIN runs r ON r.uid = q.run,
        LATERAL (SELECT * FROM ledger WHERE run = q.run AND seq = q.seq OFFSET 0) e
    WHERE q.tenant = $1 AND r.key IS NOT NULL"""
_OPEN = "(q.status = 'open' AND (q.expires_at IS NULL OR q.expires_at > clock_timestamp()))"
_ROLES = f"""coalesce(e.facts->'roles', '["{APPROVER}"]')
    || CASE WHEN q.escalated THEN e.facts->'escalate_to' ELSE '[]' END"""


@dataclass(frozen=True)
class Request:
    """A request's current status, with its run and the entry that opened it."""

    id: str
    number: int
    run: UUID
    run_id: str
    pipeline: str
    status: str
    expires_at: datetime | None
    escalated: bool
    rehearsal: bool
    # The ids of the other runs of its family that make real effects.
    relatives: list[str]
    entry: Entry[kinds.Request]
    # The run's key.
    key: bytes = field(repr=False)

    def ledger(self, database: Database, tenant: str) -> Ledger:
        return Ledger(database, tenant, self.run, self.key)

    @property
    def roles(self) -> list[str]:
        """The roles of which one is needed to decide it now. With none, any approver may."""
        facts = self.entry.facts
        widened = [*(facts.roles or [APPROVER]), *facts.escalate_to]
        return list(dict.fromkeys(widened)) if self.escalated else facts.roles

    @property
    def kind(self) -> RequestKindName:
        return self.entry.facts.kind


def _request(row: asyncpg.Record) -> Request:
    columns = {each.name: row[each.name] for each in fields(Request) if each.name != "entry"}
    return Request(**columns, entry=entry_from(row, row["key"]).expect(kinds.Request))


async def _find(connection: Connection, tenant: str, request_id: str) -> Request:
    row = None
    if request_id.isascii() and request_id.isprintable():
        row = await connection.fetchrow(f"{_SELECT} AND q.id = $2", tenant, request_id)
    if row is None:
        raise missing(request_id)
    return _request(row)


def missing(request_id: str) -> NotFound:
    return NotFound(f"There is no request {request_id!a}. `perdure inbox` lists the open ones.")


async def find(database: Database, tenant: str, request_id: str) -> Request:
    async with database.session(tenant) as connection:
        return await _find(connection, tenant, request_id)


async def again(ledger: Ledger, request_id: str) -> Request:
    """Do as `find`, in the ledger's transaction."""
    async with ledger.session() as connection:
        return await _find(connection, ledger.tenant, request_id)


async def entries_about(
    ledger: Ledger, request: Request, *, bodies: bool = True
) -> list[Entry[kinds.AboutRequest]]:
    """Return what has been recorded about a request since it was opened, rolled back or not."""
    where = "position = $2 AND seq + 0 > $3 AND facts->>'request' = $4"
    place = (request.entry.position, request.entry.seq, request.id)
    found = await ledger.select(where, *place, bodies=bodies, undone=True, tail="ORDER BY seq + 0")
    return of_kind(found, kinds.AboutRequest)


def shown_version(write: Entry[kinds.Write]) -> dict[str, Any]:
    """Return a partition's version as a request's payload holds it."""
    return {"version": write.facts.version, "seq": write.seq, "value": write.value.shown()}


@dataclass(frozen=True)
class Filter:
    """Which requests to list. A field that is None does not narrow the list."""

    status: Literal["open", "closed"] | None = "open"
    search: str | None = None
    kind: str | None = None
    pipeline: str | None = None
    # A run's id.
    run: str | None = None
    # Those that one of these roles may decide.
    roles: list[str] | None = None
    # The first and last UTC day on which they were opened.
    since: date | None = None
    until: date | None = None


def _listing(select: str, wanted: Filter) -> search.Listing:
    listing = search.Listing("request", select, "q.number", "q.run", newest_first=wanted.status == "closed")
    if wanted.status:
        listing.where(_OPEN if wanted.status == "open" else f"NOT {_OPEN}")
    listing.where("q.kind = {}", wanted.kind)
    listing.where("r.pipeline = {}", wanted.pipeline)
    listing.where("r.id = {}", wanted.run)
    listing.where(f"({_ROLES}) ?| {{}}", wanted.roles)
    listing.where("(e.at AT TIME ZONE 'UTC')::date >= {}", wanted.since)
    listing.where("(e.at AT TIME ZONE 'UTC')::date <= {}", wanted.until)
    return listing


async def page(database: Database, tenant: str, wanted: Filter, past: int, limit: int) -> list[Request]:
    """Return requests, oldest first, or closed ones newest first.

    The last page ended at the number `past`.
    """
    async with database.session(tenant) as connection:
        rows = await _listing(_SELECT, wanted).page(connection, tenant, wanted.search, past, limit)
    return [_request(row) for row in rows]


async def count_open(database: Database, tenant: str, pipeline: str | None, run: str | None) -> int:
    """Count the requests in the tenant's inbox, or those of one pipeline or run."""
    select = """SELECT count(*) FROM requests q JOIN runs r ON r.uid = q.run
        WHERE q.tenant = $1 AND r.key IS NOT NULL"""
    listing = _listing(select, Filter(pipeline=pipeline, run=run))
    async with database.session(tenant) as connection:
        count: int = await connection.fetchval(listing.query, tenant, *listing.arguments)
    return count


async def successor(ledger: Ledger, request: Request, after: int) -> str | None:
    """Return the id of the request that asked the same again after the entry `after`, if one has.

    An agent that is told of a void approval asks again with a new call, so that is at another position.
    """
    query = """SELECT q.id FROM requests q JOIN ledger e USING (run, seq)
        WHERE q.run = $1 AND q.seq > $2 AND q.kind = $3 AND e.step = $4
            AND coalesce(e.facts->>'tool', '') = $5
        ORDER BY e.position <> $6, q.seq LIMIT 1"""
    asked = request.entry
    async with ledger.session() as connection:
        found: str | None = await connection.fetchval(
            query, ledger.run, after, request.kind, asked.step, asked.facts.tool, asked.position
        )
    return found


async def of_run(ledger: Ledger, *statuses: str) -> list[Request]:
    """Return the run's requests with these stored statuses. One stored as open may come back as expired."""
    async with ledger.session() as connection:
        rows = await connection.fetch(
            f"{_SELECT} AND q.run = $2 AND q.status = ANY($3) ORDER BY q.seq",
            *(ledger.tenant, ledger.run, statuses),
        )
    return [_request(row) for row in rows]


async def withdrawals(ledger: Ledger, why: str) -> list[NewEntry]:
    """Make the entries that void the run's open requests and unused approvals, except lasting kinds."""
    unused = await of_run(ledger, "open", "approved")
    return [void(request.entry, why) for request in unused if not request_kind(request.kind).lasting]


async def open_about(ledger: Ledger, intent: Entry) -> list[Request]:
    """Return the open requests that ask what became of a call, or what is to be done about it."""
    query = f"{_SELECT} AND q.run = $2 AND q.status = 'open' AND (e.facts->>'intent')::bigint = $3"
    async with ledger.session() as connection:
        return [_request(row) for row in await connection.fetch(query, ledger.tenant, ledger.run, intent.seq)]


def proof(ledger: Ledger, decision: Decision) -> str:
    """Sign a decision with the run's key, which someone who can only signal the workflow does not have."""
    # Release 0.1.0 knew no edits, and its proofs must still match.
    left_out = {"proof"} if decision.edits else {"proof", "edits"}
    return ledger.digest(["decision", decision.model_dump(exclude=left_out)])


def vouched(ledger: Ledger, decision: Decision) -> bool:
    """Whether the decision has a valid `proof`, which shows that its sender authenticated the person."""
    return hmac.compare_digest(ascii(decision.proof), ascii(proof(ledger, decision)))
