"""Reads and appends one run's ledger."""

from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any
from uuid import UUID

import asyncpg

from perdure.definitions.functions import in_thread
from perdure.store import payloads
from perdure.store.database import Connection, Database
from perdure.store.ledger import kinds, packing
from perdure.store.ledger.entries import Entry, K, NewEntry, Stream, of_kind
from perdure.store.ledger.packing import PackedEntry

_UNDONE = "(e.seq <@ (SELECT undone FROM runs WHERE uid = $1) AND NOT e.position ^@ '!')"
BODY = "(SELECT ARRAY[body, exact] FROM payloads p WHERE p.run = e.run AND p.hash = e.payload)"


def entry_from(row: asyncpg.Record, key: bytes) -> Entry:
    """Make an entry from a ledger row that also has `undone` and `body`. `key` is the run's key."""
    (body, exact), digest = row["body"] or (None, None), row["payload"]
    return Entry(
        row["seq"],
        row["at"],
        row["epoch"],
        row["kind"],
        row["position"],
        row["step"],
        row["agent"],
        row["topic"],
        row["facts"],
        None if body is None else payloads.decode(body),
        None if digest is None else digest.hex(),
        row["undone"],
        payloads.unpack_exact(exact, key),
    )


@dataclass(frozen=True)
class Ledger:
    """Reads and appends the entries of one run.

    Unless a method says otherwise, it returns live entries (those not rolled back), oldest first.
    `undone=True` includes the rolled-back ones, and `bodies=False` leaves out the payloads.
    """

    database: Database
    tenant: str
    run: UUID
    key: bytes
    connection: Connection | None = None
    # For a view from `history_of`: the entries that were not live then, as a PostgreSQL multirange.
    hidden: str | None = None

    def session(self) -> AbstractAsyncContextManager[Connection]:
        return nullcontext(self.connection) if self.connection else self.database.session(self.tenant)

    @asynccontextmanager
    async def locked(self) -> AsyncIterator["Ledger"]:
        """Yield this ledger in a transaction in which nobody else can append. Run no user code there.

        A ledger that has a connection already is yielded as it is, and takes no further lock.
        """
        if self.connection:
            yield self
            return
        async with self.database.transaction(self.tenant) as connection:
            await connection.execute("SELECT FROM lock_run($1)", self.run)
            yield replace(self, connection=connection)

    @asynccontextmanager
    async def snapshot(self) -> AsyncIterator["Ledger"]:
        """Yield a read-only view of this ledger in which every read sees the same moment."""
        async with (
            self.session() as connection,
            connection.transaction(isolation="repeatable_read", readonly=True),
        ):
            yield replace(self, connection=connection)

    async def history_of(self, seq: int) -> "Ledger":
        """Return a view whose live entries are those of just before the entry `seq` was rolled back.

        If it never was, that is this ledger. Either way, `Entry.undone` says what holds now.
        """
        query = """WITH cuts AS (
                SELECT seq, (facts->>'undone')::int8multirange AS undone FROM ledger
                WHERE run = $1 AND position = '!run' AND kind IN ('rollback', 'fork'))
            SELECT (SELECT range_agg(piece)::text FROM (
                SELECT int8range(ending.seq, NULL)
                UNION ALL SELECT unnest(undone) FROM cuts WHERE seq < ending.seq
            ) AS pieces (piece)) FROM cuts ending WHERE $2::bigint <@ undone ORDER BY seq LIMIT 1"""
        async with self.session() as connection:
            return replace(self, hidden=await connection.fetchval(query, self.run, seq))

    async def select(
        self,
        where: str,
        *arguments: Any,
        bodies: bool = True,
        undone: bool = False,
        tail: str = "ORDER BY seq",
        source: str = "ledger",
    ) -> list[Entry]:
        """Return the entries that match an SQL condition. Only `perdure.store` may call this.

        `where` and `tail` number their arguments from $2, since $1 is the run's uid.
        """
        gone = f"(e.seq <@ '{self.hidden}'::int8multirange)" if self.hidden else _UNDONE
        live = "" if undone else f"AND NOT {gone}"
        query = (
            f"SELECT e.*, {_UNDONE} AS undone, {BODY if bodies else 'NULL::bytea[]'} AS body"
            f" FROM {source} e WHERE e.run = $1 AND ({where}) {live} {tail}"
        )
        async with self.session() as connection:
            rows = await connection.fetch(query, self.run, *arguments)

        def entries() -> list[Entry]:
            return [entry_from(row, self.key) for row in rows]

        size = sum(len(part or b"") for row in rows for part in row["body"] or ())
        return await in_thread(entries) if size > payloads.LARGE_BYTES else entries()

    async def look_up(
        self,
        column: str,
        values: str,
        *arguments: Any,
        also: str = "true",
        bodies: bool = True,
        undone: bool = False,
    ) -> list[Entry]:
        """Return the entries whose `column` is among `values`, which is an SQL array.

        It does one index look-up for each value. With `= ANY` or an ORDER BY instead, a prepared statement's
        plan tends to scan the whole run.
        """
        # With no statistics, only the ORDER BY holds a look-up by number to the primary key.
        match = (
            "seq >= wanted AND seq <= wanted ORDER BY seq"
            if column == "seq"
            else f"{column} = wanted OFFSET 0"
        )
        each = f"SELECT * FROM ledger WHERE run = $1 AND {also} AND {match}"
        # The subquery hides the array's length. Knowing it, PostgreSQL would plan each execution afresh.
        source = f"unnest((SELECT {values})) AS wanted, LATERAL ({each})"
        found = await self.select("true", *arguments, bodies=bodies, undone=undone, tail="", source=source)
        return [entry for _, entry in sorted({entry.seq: entry for entry in found}.items())]

    async def at(
        self, positions: Collection[str], *, undone: bool = False, bodies: bool = True
    ) -> list[Entry]:
        """Return the entries at these positions."""
        return await self.look_up(
            "position", "$2::text[]", list(set(positions)), undone=undone, bodies=bodies
        )

    async def streams(self, *positions: str) -> list[Stream]:
        """Return the stream of each position, in the order given, with one query."""
        found = {position: Stream(position) for position in positions}
        for entry in await self.at(positions):
            found[entry.position].entries.append(entry)
        return [found[position] for position in positions]

    async def stream(self, position: str) -> Stream:
        return Stream(position, await self.at([position]))

    async def stream_from_last(self, position: str, *wanted: type[kinds.Facts]) -> Stream:
        """Return a stream from its last entry of these kinds on, or all of it if it has none."""
        where = f"""position = $2 AND seq + 0 >= (SELECT coalesce(max(seq + 0), 0) FROM ledger e
            WHERE run = $1 AND position = $2 AND kind = ANY($3) AND NOT {_UNDONE})"""
        return Stream(
            position,
            await self.select(where, position, [kind.KIND for kind in wanted], tail="ORDER BY seq + 0"),
        )

    async def with_losses(self, most: int) -> list[Entry]:
        """Return the first `most` entries whose value lost something that no type declared."""
        return await self.select("facts ? 'lost'", most, tail="ORDER BY seq LIMIT $2")

    async def about(
        self, *topics: str, after: int = 0, bodies: bool = True, undone: bool = False
    ) -> list[Entry]:
        """Return the entries with these topics that follow the entry `after`."""
        return await self.look_up(
            "topic", "$2::text[]", topics, after, also="seq > $3", bodies=bodies, undone=undone
        )

    async def latest(self, topic: str, count: int = 1, *, bodies: bool = True) -> list[Entry]:
        """Return the last `count` entries with a topic."""
        tail = "ORDER BY topic DESC, seq DESC LIMIT $3"
        return (await self.select("topic = $2", topic, count, bodies=bodies, tail=tail))[::-1]

    async def has_read_since(self, seq: int, *, only_changes: bool) -> bool:
        """Whether the run has observed anything after an entry, or anything that differed from before."""
        where = "topic = 'read' AND seq > $2" + " AND facts ? 'changed'" * only_changes
        return bool(await self.select(where, seq, bodies=False, tail="ORDER BY topic, seq LIMIT 1"))

    async def of_steps(self, topic: str, paths: Collection[str], most: int | None = None) -> list[Entry]:
        """Return the entries with a topic that these steps wrote, or only the latest `most` of them."""
        tail = "ORDER BY topic DESC, seq DESC LIMIT $4"
        return (await self.select("topic = $2 AND step = ANY($3)", topic, list(paths), most, tail=tail))[::-1]

    async def since_last_turn(
        self, position: str, previous: str, topics: Collection[str], after: int
    ) -> list[Entry]:
        """Read all that an agent's turn needs, in one round trip.

        That is the entries at `position`, those of the turn `previous` and its tool calls, and those with
        `topics` that follow the entry `after`.
        """
        seqs = """ARRAY(
            SELECT seq FROM ledger WHERE run = $1 AND position = $2
            UNION ALL SELECT seq FROM (SELECT seq FROM ledger
                WHERE run = $1 AND position >= $3 AND position < $3 || '/' ORDER BY position) AS turn
            UNION ALL SELECT seq FROM unnest((SELECT $4::text[])) AS one, LATERAL (
                SELECT seq FROM ledger WHERE run = $1 AND topic = one AND seq > $5 OFFSET 0) AS notices)"""
        return await self.look_up("seq", seqs, position, previous, list(topics), after)

    async def machines(self) -> list[Entry[kinds.VmState]]:
        """Return the latest entry of each of the run's VMs, rolled back or not."""
        where = """seq IN (
            SELECT max(seq) FROM ledger WHERE run = $1 AND topic > 'vm:' AND topic < 'vm;' GROUP BY topic)"""
        return of_kind(await self.select(where, bodies=False, undone=True), kinds.VmState)

    async def numbered(self, seqs: Collection[int], *, bodies: bool = True) -> list[Entry]:
        """Return the entries with these numbers, rolled back or not."""
        return await self.look_up("seq", "$2::bigint[]", list(seqs), bodies=bodies, undone=True)

    async def page(self, after: int = 0, limit: int | None = None, *, bodies: bool = True) -> list[Entry]:
        """Return up to `limit` entries that follow the entry `after`, rolled back or not."""
        tail = "ORDER BY seq LIMIT $3"
        return await self.select("seq > $2", after, limit, bodies=bodies, undone=True, tail=tail)

    async def by_steps(self, paths: Collection[str | None], upto: int) -> list[Entry]:
        """Return these paths' entries that name a tool or function, up to `upto`."""
        return await self.select("step = ANY($2) AND seq <= $3 AND facts ? 'tool'", list(paths), upto)

    async def all_of_kind(self, kind: type[K], upto: int) -> list[Entry[K]]:
        """Return the entries of one kind up to the entry `upto`."""
        return of_kind(await self.select("kind = $2 AND seq <= $3", kind.KIND, upto), kind)

    async def of_turns(self, path: str) -> list[Entry]:
        """Return the entries of all of an agent's model calls and tool calls."""
        return await self.select(
            "position >= $2 || ':0' AND position < $2 || '::' AND position ~ ':[0-9.]+$'",
            path,
            tail="ORDER BY seq + 0",
        )

    async def last_turn(self, path: str) -> int | None:
        """Return the latest turn in which an agent has called its model, if it has."""
        where = "position > $2 || ':' AND position < $2 || ';' AND kind = 'intent' AND facts ? 'turn'"
        found = await self.select(where, path, bodies=False, tail="ORDER BY seq + 0 DESC LIMIT 1")
        return found[0].expect(kinds.Frame).facts.turn if found else None

    async def done_under(self, prefix: str) -> list[Entry[kinds.Done]]:
        """Return the `Done` entries of the positions that start with `prefix`."""
        where = "position >= $2 AND position < $2 || '~' AND kind = 'done'"
        return of_kind(await self.select(where, prefix, bodies=False, tail="ORDER BY seq + 0"), kinds.Done)

    async def now(self) -> datetime:
        """Return the database's time, and what a test has skipped. Deadlines go by this clock alone."""
        query = "SELECT clock_timestamp() + coalesce((SELECT skipped FROM runs WHERE uid = $1), '0')"
        async with self.session() as connection:
            now: datetime = await connection.fetchval(query, self.run)
        return now

    def digest(self, value: Any) -> str:
        """Hash JSON data under the run's key, whatever the order of the data's keys."""
        return payloads.keyed_hash(self.key, payloads.encode(value, sort_keys=True)).hex()

    async def append(
        self,
        new_entries: Sequence[NewEntry],
        *,
        epoch: int | None = None,
        onto: Stream | None = None,
        clock: int = 0,
    ) -> list[Entry]:
        """Commit entries together, and add them to `onto`.

        Raises `StaleEpoch` unless the run is under way in `epoch`, `WriteConflict` unless `onto` is up to
        date, and `LedgerBehind` unless the ledger has reached `clock`.
        """
        guard = (onto.position, onto.token) if onto is not None else (None, None)
        entries = await self.write(await self.pack(new_entries), epoch, guard, clock)
        if onto is not None:
            onto.entries += [entry for entry in entries if entry.position == onto.position]
        return entries

    async def pack(self, new_entries: Sequence[NewEntry]) -> list[PackedEntry]:
        def pack() -> list[PackedEntry]:
            return [PackedEntry.of(each, self.key) for each in new_entries]

        return await in_thread(pack) if packing.are_large(new_entries) else pack()

    async def write(
        self,
        packed: Sequence[PackedEntry],
        epoch: int | None,
        guard: tuple[str | None, int | None],
        clock: int,
    ) -> list[Entry]:
        """Do as `append`. `guard` is a position and its last entry, or None and the ledger's last entry."""
        async with self.session() as connection:
            [(head, at, written_in)] = await connection.fetch(
                "SELECT * FROM append($1, $2, $3, $4, $5, $6, $7, $8, $9)",
                *(self.run, epoch, *guard, clock, *packing.arguments(packed)),
            )
        return [each.written(seq, at, written_in) for seq, each in enumerate(packed, head - len(packed) + 1)]
