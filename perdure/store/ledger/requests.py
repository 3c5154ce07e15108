"""Requests that wait for a person, and the decisions that close them."""

import hmac
import secrets
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from typing import Any
from uuid import UUID

import asyncpg

from perdure.errors import Conflict, InvalidInput, NotFound
from perdure.messages.signals import Decision
from perdure.store.database import Connection, Database, WriteConflict
from perdure.store.ledger import Ledger
from perdure.store.ledger.access import BODY, entry_from
from perdure.store.ledger.entries import Entry, NewEntry
from perdure.values import Stored

_STATUS = {"approve": "approved", "reject": "rejected", "resolve": "resolved"}
_RESOLVED_KINDS = ("in_doubt", "question", "stand_in", "undo_failed")
# These are about a call that has begun. No cancellation or ending withdraws them, or a conflict.
ABOUT_A_CALL = ("in_doubt", "undo_failed")
LASTING = (*ABOUT_A_CALL, "conflict")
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
    entry: Entry

    @property
    def kind(self) -> str:
        return str(self.entry.facts["kind"])


def _request(row: asyncpg.Record) -> Request:
    names = ("id", "number", "run", "run_id", "pipeline", "status", "expires_at", "rehearsal", "relatives")
    return Request(**{name: row[name] for name in names}, entry=entry_from(row, row["key"]))


def new_facts(kind: str, **facts: Any) -> dict[str, Any]:
    """The facts of a `request` entry. Its id is random, so no earlier decision can name it."""
    given = {name: value for name, value in facts.items() if value not in (None, [])}
    return {"request": f"req_{secrets.token_hex(8)}", "kind": kind, **given}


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
    """Open requests, oldest first. `after` is the `number` of the last one on the previous page."""
    async with database.session(tenant) as connection:
        rows = await connection.fetch(
            f"{_SELECT} AND q.status = 'open' AND (q.expires_at IS NULL OR q.expires_at > clock_timestamp())"
            " AND q.number > $2 ORDER BY q.number LIMIT $3",
            *(tenant, after, limit),
        )
    return [_request(row) for row in rows]


async def of_run(ledger: Ledger, *statuses: str) -> list[Request]:
    async with ledger.session() as connection:
        rows = await connection.fetch(
            f"{_SELECT} AND q.run = $2 AND q.status = ANY($3) ORDER BY q.seq",
            *(ledger.tenant, ledger.run, statuses),
        )
    return [_request(row) for row in rows]


def void(request: Entry, why: str, changes: list[Any] | None = None) -> NewEntry:
    return request.follow(
        "void", {"request": request.facts["request"]}, {"why": why, "changes": changes or []}
    )


async def withdrawals(ledger: Ledger, why: str, keep: Collection[str] = ()) -> list[NewEntry]:
    """Entries that void the run's open requests, and its approvals that were never used."""
    unused = await of_run(ledger, "open", "approved")
    return [void(request.entry, why) for request in unused if request.kind not in keep]


async def open_about(ledger: Ledger, intent: Entry) -> list[Request]:
    """The open requests that ask what became of a call, or what is to be done about it."""
    query = f"{_SELECT} AND q.run = $2 AND q.status = 'open' AND (e.facts->>'intent')::bigint = $3"
    async with ledger.session() as connection:
        return [_request(row) for row in await connection.fetch(query, ledger.tenant, ledger.run, intent.seq)]


def proof(ledger: Ledger, decision: Decision) -> str:
    """Only who can read the run's key can make this. Whoever can merely signal the workflow can't."""
    return ledger.digest(["decision", decision.model_dump(exclude={"proof"})])


def vouched(ledger: Ledger, decision: Decision) -> bool:
    return hmac.compare_digest(ascii(decision.proof), ascii(proof(ledger, decision)))


def check_open(request: Request, decision: Decision) -> None:
    if request.status != "open":
        state = "approved and used" if request.status == "used" else request.status
        raise Conflict(f"The request {request.id} is {state} already.")
    resolved = request.kind in _RESOLVED_KINDS
    if decision.decision == "approve" and resolved and request.kind != "undo_failed":
        raise InvalidInput(
            f"The request {request.id} ({request.kind}) can't be approved. Resolve or reject it."
        )
    if decision.decision == "resolve" and not resolved:
        raise InvalidInput(
            f"The request {request.id} ({request.kind}) can't be resolved. Approve or reject it."
        )
    if decision.retry and request.kind not in ABOUT_A_CALL:
        raise InvalidInput(f"The request {request.id} ({request.kind}) has no call to retry.")


async def decided_by(ledger: Ledger, request: Request, signal: str) -> bool:
    entries = await ledger.at([request.entry.position], undone=True, bodies=False)
    return any(entry.kind == "decision" and entry.facts["signal"] == signal for entry in entries)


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
        facts: dict[str, Any] = {
            "request": request.id,
            "status": _STATUS[decision.decision],
            "signal": signal,
        }
        facts |= {"vouched": True} if vouched(ledger, decision) else {}
        if decision.retry or (request.kind, decision.decision) == ("undo_failed", "approve"):
            facts |= {"status": "resolved", "retry": True}
        facts |= {"intent": request.entry.facts["intent"]} if request.kind in ABOUT_A_CALL else {}
        happened = happened or Stored(decision.happened)
        said = Stored(
            {"by": decision.by, "reason": decision.reason, "happened": happened.data}, happened.exact
        )
        try:
            await ledger.append([request.entry.follow("decision", facts, said)])
        except WriteConflict:
            raise Conflict(f"The request {request.id} is expired already.") from None
    return request
