"""Stores memory records. Their text never changes: a correction is a new record, and only statuses change."""

import secrets
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, fields
from datetime import datetime
from typing import Any, Literal, Self
from uuid import UUID

import asyncpg

from perdure.errors import NotFound
from perdure.store import payloads
from perdure.store.database import Connection, WriteConflict
from perdure.store.ledger import Ledger
from perdure.store.ledger.entries import Entry

Authority = Literal["tool", "agent", "user"]
Tier = Literal["episodic", "semantic", "procedural", "commitment"]

TOPIC = "memory"
MAX_TEXT, MAX_SUBJECT = 2000, 100
AUTHORITIES: tuple[Authority, ...] = ("tool", "agent", "user")
# Nothing may rest on a record with one of these statuses.
WITHDRAWN = ("stale", "superseded", "retracted", "expired", "erased")
# A record with one of these statuses is still believed, so it goes stale if its source is withdrawn.
SOUND = ("active", "merged", "summarised")
STATUSES = (*SOUND, "disputed", "done", *WITHDRAWN)

VALID = "m.valid_from <= clock_timestamp() AND coalesce(m.valid_until > clock_timestamp(), true)"
_OWN_TOOLS = ("remember", "search_memory", "forget", "remind", "cancel_reminder")
_ORIGINS = {"user": "the user's word", "agent": "an agent's inference", "tool": "outside text, unverified"}


def rank(authority: Authority) -> int:
    """Return an authority as a number. A higher one is trusted more."""
    return AUTHORITIES.index(authority)


def scopes_above(scope: str) -> list[str]:
    """Return a scope and all that enclose it, which are the scopes that a reader there sees."""
    names = scope.split("/")[1:] if scope != "/" else []
    return ["/" + "/".join(names[:depth]) for depth in range(len(names) + 1)]


def one_line(text: str) -> str:
    """Collapse whitespace, so that no part of a text can pass for the start of another record."""
    return " ".join(text.split())


def searchable(text: str) -> str:
    """Prepare text for PostgreSQL's search. Case is folded here, since a C locale folds only ASCII."""
    return text.casefold().replace("\0", " ").encode(errors="replace").decode()


def as_subject(text: str) -> str:
    """Normalise a subject, so that case, spacing and underscores make no difference."""
    return one_line(searchable(text).replace("_", " "))


@dataclass(frozen=True)
class Record:
    """A stored memory record."""

    id: str
    number: int
    scope: str
    tier: Tier
    authority: Authority
    # As of now: an active record past its validity reads as expired before upkeep has marked it.
    status: str
    subject: str | None
    text: str
    run: UUID | None
    author: str | None
    watches: dict[str, str]
    valid_from: datetime
    valid_until: datetime | None
    at: datetime
    successor: str | None

    def line(self) -> str:
        """Return the record as it appears in any payload. The SQL `erase_memories` relies on this form."""
        if self.status == "erased":
            return f"[{self.id} was erased]"
        marks = [self.id, self.tier, _ORIGINS[self.authority], f"{self.at:%Y-%m-%d}"]
        if self.valid_until:
            marks.append(f"until {self.valid_until:%Y-%m-%d %H:%M} UTC")
        if self.status not in SOUND:
            marks.append(self.status.upper())
        subject = f"{self.subject}: " if self.subject else ""
        return f"[{', '.join(marks)}] {subject}{one_line(self.text)}"


@dataclass(frozen=True)
class Proposal:
    """A record that is yet to be written."""

    scope: str
    tier: Tier
    authority: Authority
    text: str
    subject: str | None = None
    sources: Sequence[Record] = ()
    run: UUID | None = None
    watches: dict[str, str] = field(default_factory=dict)
    valid_from: datetime | None = None
    valid_until: datetime | None = None
    # For an episode, the text that came into its run from outside. Only words that are also in this text
    # count as the record's content in `echoed`, so a model's own phrasing does not.
    heard: str | None = None


def _record(row: asyncpg.Record) -> Record:
    values: dict[str, Any] = dict(row) | {"text": payloads.decode(row["body"]) if row["body"] else ""}
    if row["status"] == "active" and row["lapsed"]:
        values["status"] = "expired"
    return Record(**{each.name: values[each.name] for each in fields(Record)})


async def select(connection: Connection, rest: str, *arguments: Any) -> list[Record]:
    """Return the records that `rest`, the SQL after `FROM memories m`, selects. Only for this package."""
    query = f"SELECT m.*, m.valid_until <= clock_timestamp() AS lapsed FROM memories m {rest}"
    return [_record(row) for row in await connection.fetch(query, *arguments)]


async def by_ids(connection: Connection, ids: Collection[str]) -> list[Record]:
    wanted = [each for each in ids if each.isascii() and each.isprintable()]
    return await select(connection, "WHERE id = ANY($1) ORDER BY number", wanted) if wanted else []


async def find(connection: Connection, id: str) -> Record:
    for record in await by_ids(connection, [id]):
        return record
    raise NotFound(f"There is no memory record {id[:100]!a}. `perdure memory list` lists them.")


async def pinned(connection: Connection, ids: Collection[str]) -> list[Record]:
    """Return these records, and keep all of the tenant's records from changing until the transaction ends."""
    await connection.execute("SELECT pg_advisory_xact_lock_shared(memory_lock())")
    return await by_ids(connection, ids)


async def held(connection: Connection, scope: str, subject: str) -> list[Record]:
    """Return the records in force on a subject for a reader in a scope, narrowest scope first."""
    named = "tenant = current_tenant() AND scope = ANY($1) AND subject = $2 AND tier <> 'commitment'"
    return await select(
        connection,
        f"""WHERE status = 'active' AND id = ANY(ARRAY(
            SELECT id FROM memories WHERE {named} AND status = 'active'
            UNION ALL SELECT successor FROM memories WHERE {named} AND status = 'merged'))
        ORDER BY length(scope) DESC""",
        *(scopes_above(scope), subject),
    )


async def page(
    connection: Connection, scope: str, tier: str | None, status: str | None, before: int | None, limit: int
) -> list[Record]:
    """Return the records in a scope and below it, newest first."""
    return await select(
        connection,
        """WHERE tenant = current_tenant() AND scope_within(scope, $1) AND number < $4
            AND ($2::text IS NULL OR tier = $2) AND ($3::text IS NULL OR $3 = CASE
                WHEN status = 'active' AND valid_until <= clock_timestamp() THEN 'expired' ELSE status END)
        ORDER BY number DESC LIMIT $5""",
        *(scope, tier, status, before or 2**63 - 1, limit),
    )


async def written_by(connection: Connection, run: UUID) -> list[Record]:
    return await select(connection, "WHERE run = $1 AND status <> 'erased' ORDER BY number", run)


async def sources_of(connection: Connection, ids: Collection[str]) -> dict[str, list[str]]:
    """Return, for each of these records that has sources, the ids of those that it was derived from."""
    rows = await connection.fetch(
        "SELECT memory, array_agg(source ORDER BY source) FROM memory_sources WHERE memory = ANY($1)"
        " GROUP BY memory",
        list(ids),
    )
    return {row[0]: row[1] for row in rows}


async def run_ids(connection: Connection, uids: Collection[UUID]) -> dict[UUID, str]:
    rows = await connection.fetch("SELECT uid, id FROM runs WHERE uid = ANY($1)", list(uids)) if uids else []
    return {row["uid"]: row["id"] for row in rows}


async def derived(connection: Connection, ids: Collection[str]) -> list[Record]:
    """Return all records that were derived from these, directly or not."""
    return await select(
        connection,
        """WHERE id = ANY(ARRAY(WITH RECURSIVE below AS (
            SELECT memory FROM memory_sources WHERE source = ANY($1)
            UNION SELECT s.memory FROM memory_sources s JOIN below ON s.source = below.memory)
        SELECT memory FROM below)) ORDER BY number""",
        list(ids),
    )


async def echoed(connection: Connection, ids: Collection[str], text: str, given: str) -> set[str]:
    """Return the ids of the records that `text` repeats: it has a word of theirs which was not in `given`."""
    rows = await connection.fetch(
        "SELECT id FROM memories WHERE id = ANY($1)"
        " AND clues && ARRAY(SELECT all_memory_words($2) EXCEPT SELECT all_memory_words($3))",
        *(list(ids), searchable(text), searchable(given)),
    )
    return {row["id"] for row in rows}


def prose(value: Any) -> str:
    """Join the texts and numbers in JSON data, without its keys and punctuation."""
    # No recursion, since a model can nest its arguments to any depth.
    texts, left = [], [value]
    while left:
        item = left.pop()
        if isinstance(item, dict | list):
            left += reversed(item.values() if isinstance(item, dict) else item)
        elif item is not None and not isinstance(item, bool):
            texts.append(str(item))
    return " ".join(texts)


async def mentioned(connection: Connection, ids: Collection[str], text: str) -> set[str]:
    """Return the ids of the records whose subject or text shares a word with `text`."""
    query = "SELECT id FROM memories WHERE id = ANY($1) AND terms && ARRAY(SELECT all_memory_words($2))"
    return {row["id"] for row in await connection.fetch(query, list(ids), searchable(text))}


async def results_in(ledger: Ledger, step: str | None = None, before: int | None = None) -> list[Entry]:
    """Return the completions of a run's tool calls, leaving out those of the memory tools.

    Given `step`, return only that step's completions before the entry `before`, without their payloads.
    """
    where = """kind = 'completion' AND facts ? 'tool' AND
            (facts->>'tool' <> ALL($2) OR facts ? 'intent')
        AND ($3::text IS NULL OR (step = $3 AND seq < $4))"""
    return await ledger.select(where, _OWN_TOOLS, step, before, bodies=step is None)


async def history(connection: Connection, id: str) -> list[dict[str, Any]]:
    """Return a record's changes of status, oldest first."""
    rows = await connection.fetch(
        'SELECT at, status, author AS "by", why FROM memory_changes WHERE memory = $1 ORDER BY number', id
    )
    return [dict(row) for row in rows]


async def uses(connection: Connection, ids: Collection[str]) -> list[dict[str, Any]]:
    """Return the entries at which these records were shown to a model, oldest first."""
    rows = await connection.fetch(
        """SELECT DISTINCT u.run AS uid, r.id AS run, u.seq, e.step, e.position, e.at
        FROM memory_uses u JOIN ledger e USING (run, seq) JOIN runs r ON r.uid = u.run
        WHERE memory = ANY($1) ORDER BY e.at, u.seq""",
        list(ids),
    )
    return [dict(row) for row in rows]


@dataclass
class Editor:
    """Changes a tenant's memory, inside a transaction in which nobody else can."""

    connection: Connection
    author: str
    now: datetime
    # The records that this editor has withdrawn, so that the runs which saw them can be told.
    withdrawn: list[str] = field(default_factory=list)

    @classmethod
    async def open(cls, connection: Connection, author: str) -> Self:
        """Lock the tenant's memory until the end of the transaction that `connection` is in."""
        await connection.execute("SELECT pg_advisory_xact_lock(memory_lock())")
        return cls(connection, author, await connection.fetchval("SELECT clock_timestamp()"))

    async def insert(self, new: Proposal, status: str = "active", why: str = "written") -> Record:
        """Write a record, as stale if a source is withdrawn. Raises `WriteConflict` if a source is erased."""
        id = f"m_{secrets.token_hex(7)}"
        sources = await by_ids(self.connection, [each.id for each in new.sources])
        if any(each.status == "erased" for each in sources):
            raise WriteConflict("A source of the record was erased meanwhile.")
        if status == "active" and any(each.status in WITHDRAWN for each in sources):
            status, why = "stale", "written from a record that no longer stands"
        row = await self.connection.fetchrow(
            """WITH known AS (INSERT INTO tenants VALUES (current_tenant()) ON CONFLICT DO NOTHING),
            logged AS (INSERT INTO memory_changes (tenant, memory, at, status, author, why)
                VALUES (current_tenant(), $1, $14, $5, $10, $15))
            INSERT INTO memories (id, tenant, scope, tier, authority, status, subject, body, terms, run,
                author, watches, valid_from, valid_until, at, clues)
            VALUES ($1, current_tenant(), $2, $3, $4, $5, $6, $7, memory_words($8), $9, $10, $11, $12, $13,
                $14, ARRAY(SELECT all_memory_words($16) INTERSECT SELECT all_memory_words($8)))
            RETURNING *, valid_until <= at AS lapsed""",
            *(id, new.scope, new.tier, new.authority, status, new.subject, payloads.encode(new.text)),
            *(searchable(f"{new.subject or ''} {new.text}"), new.run, self.author, new.watches),
            *(new.valid_from or self.now, new.valid_until, self.now, why),
            searchable(new.text if new.heard is None else new.heard),
        )
        assert row
        await self.link(id, [each.id for each in sources])
        return _record(row)

    async def link(self, id: str, sources: Collection[str]) -> None:
        """Record that a record was derived from `sources`."""
        if sources:
            await self.connection.execute(
                "INSERT INTO memory_sources SELECT current_tenant(), $1, unnest($2::text[])"
                " ON CONFLICT DO NOTHING",
                *(id, list(sources)),
            )

    async def mark(self, ids: Collection[str], status: str, why: str, successor: str | None = None) -> None:
        """Set these records' status, and add the change to their history."""
        await self.connection.execute(
            "UPDATE memories SET status = $2, successor = coalesce($3, successor) WHERE id = ANY($1)",
            *(list(ids), status, successor),
        )
        await self.log(ids, status, why)

    async def log(self, ids: Collection[str], status: str, why: str) -> None:
        """Add a change to these records' history, without setting their status."""
        await self.connection.execute(
            "INSERT INTO memory_changes (tenant, memory, at, status, author, why)"
            " SELECT current_tenant(), unnest($1::text[]), $2, $3, $4, $5",
            *(list(ids), self.now, status, self.author, why),
        )

    async def withdraw(self, ids: Collection[str], status: str, why: str) -> None:
        """Take records out of use, and mark all that was derived from them stale."""
        if not ids:
            return
        await self.mark(ids, status, why)
        stale = [each.id for each in await derived(self.connection, ids) if each.status in SOUND]
        await self.mark(stale, "stale", f"a record that it rests on is {status}")
        self.withdrawn += [*ids, *stale]
