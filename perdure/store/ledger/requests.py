"""Requests that wait for a person, and the decisions that close them."""

import hmac
from dataclasses import dataclass
from datetime import datetime
from typing import Literal
from uuid import UUID

import asyncpg

from perdure.errors import Conflict, InvalidInput, NotFound
from perdure.messages.requests import RequestKindName, request_kind
from perdure.messages.signals import Decision
from perdure.store.database import Connection, Database, WriteConflict
from perdure.store.ledger import Ledger, kinds
from perdure.store.ledger.access import BODY, entry_from
from perdure.store.ledger.entries import Entry, NewEntry, of_kind, void
from perdure.values import Stored

_STATUS: dict[str, Literal["approved", "rejected", "resolved"]] = {
    "approve": "approved",
    "reject": "rejected",
    "resolve": "resolved",
}
_SELECT = f"""
    SELECT e.*, false AS undone, q.id, q.number, q.expires_at, r.id AS run_id, r.pipeline,
        r.key, r.rehearsal, CASE WHEN r.family IS NOT NULL AND NOT r.rehearsal THEN ARRAY(
            SELECT id FROM runs WHERE family = r.family AND uid <> r.uid AND NOT rehearsal AND key IS NOT NULL
            ORDER BY number) ELSE ARRAY[]::text[] END AS relatives,
        CASE WHEN q.status = 'open' AND q.expires_at <= clock_timestamp() THEN 'expired'
            ELSE q.status END AS status,
        {BODY} AS body
    FROM requests q JOIN runs r ON r.uid = q.run,
        LATERAL (SELECT * FROM ledger WHERE run = q.run AND seq = q.seq OFFSET 0) e
    WHERE q.tenant = $1 AND r.key IS NOT NULL"""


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
    rehearsal: bool
    # The ids of the other runs of its family that make real effects.
    relatives: list[str]
    entry: Entry[kinds.Request]

    @property
    def kind(self) -> RequestKindName:
        return self.entry.facts.kind


def _request(row: asyncpg.Record) -> Request:
    names = ("id", "number", "run", "run_id", "pipeline", "status", "expires_at", "rehearsal", "relatives")
    return Request(
        **{name: row[name] for name in names}, entry=entry_from(row, row["key"]).expect(kinds.Request)
    )


async def _find(connection: Connection, tenant: str, request_id: str) -> Request:
    row = None
    if request_id.isascii() and request_id.isprintable():
        row = await connection.fetchrow(f"{_SELECT} AND q.id = $2", tenant, request_id)
    if row is None:
        raise NotFound(f"There is no request {request_id!a}. `perdure inbox` lists the open ones.")
    return _request(row)


async def find(database: Database, tenant: str, request_id: str) -> Request:
    async with database.session(tenant) as connection:
        return await _find(connection, tenant, request_id)


async def inbox(database: Database, tenant: str, after: int, limit: int) -> list[Request]:
    """Return open requests, oldest first. `after` is the `number` of the last one on the previous page."""
    async with database.session(tenant) as connection:
        rows = await connection.fetch(
            f"{_SELECT} AND q.status = 'open' AND (q.expires_at IS NULL OR q.expires_at > clock_timestamp())"
            " AND q.number > $2 ORDER BY q.number LIMIT $3",
            *(tenant, after, limit),
        )
    return [_request(row) for row in rows]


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
    return ledger.digest(["decision", decision.model_dump(exclude={"proof"})])


def vouched(ledger: Ledger, decision: Decision) -> bool:
    """Whether the decision has a valid `proof`, which shows that its sender authenticated the person."""
    return hmac.compare_digest(ascii(decision.proof), ascii(proof(ledger, decision)))


def check_open(request: Request, decision: Decision) -> None:
    """Raise `Conflict` if the request is not open, or `InvalidInput` if its kind takes no such decision."""
    if request.status != "open":
        state = "approved and used" if request.status == "used" else request.status
        raise Conflict(f"The request {request.id} is {state} already.")
    kind = request_kind(request.kind)
    if decision.decision == "approve" and not kind.approvable:
        raise InvalidInput(
            f"The request {request.id} ({request.kind}) can't be approved. Resolve or reject it."
        )
    if decision.decision == "resolve" and not kind.resolvable:
        raise InvalidInput(
            f"The request {request.id} ({request.kind}) can't be resolved. Approve or reject it."
        )
    if decision.retry and not kind.about_call:
        raise InvalidInput(f"The request {request.id} ({request.kind}) has no call to retry.")


async def decided_by(ledger: Ledger, request: Request, signal: str) -> bool:
    """Whether the ledger has a decision at the request's position from the signal with this id."""
    entries = await ledger.at([request.entry.position], undone=True, bodies=False)
    return any(entry.facts.signal == signal for entry in of_kind(entries, kinds.Decision))


async def decide(ledger: Ledger, decision: Decision, signal: str, happened: Stored | None = None) -> Request:
    """Record a decision, or raise why it is refused. Handling the same `signal` again changes nothing.

    `happened` is the stored form of the decision's result.
    """
    async with ledger.locked() as ledger, ledger.session() as connection:
        request = await _find(connection, ledger.tenant, decision.id)
        if request.run != ledger.run:
            raise NotFound(f"The request {request.id} belongs to the run {request.run_id!r}, not this one.")
        if await decided_by(ledger, request, signal):
            return request
        check_open(request, decision)
        about_call = request_kind(request.kind).about_call
        retry = decision.retry or (about_call and decision.decision == "approve")
        facts = kinds.Decision(
            request=request.id,
            status="resolved" if retry else _STATUS[decision.decision],
            signal=signal,
            vouched=vouched(ledger, decision),
            retry=retry,
            intent=request.entry.facts.intent if about_call else 0,
        )
        happened = happened or Stored(decision.happened)
        said = Stored(
            {"by": decision.by, "reason": decision.reason, "happened": happened.data}, happened.exact
        )
        try:
            await ledger.append([request.entry.follow(facts, said)])
        except WriteConflict:
            raise Conflict(f"The request {request.id} is expired already.") from None
    return request
