"""Runs: finding them, and the entries that start, stop and resume them."""

import secrets
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from datetime import datetime
from typing import Any
from uuid import UUID

import asyncpg

from perdure.errors import Conflict, NotFound
from perdure.messages.inputs import Ending
from perdure.messages.positions import check_new_id
from perdure.store.database import Connection, Database, Erased, StaleEpoch, WriteConflict
from perdure.store.ledger import (
    Ledger,
    debts,
    effects,
    files,
    footing,
    kinds,
    labels,
    loose_ends,
    requests,
    search,
    starters,
)
from perdure.store.ledger.entries import RUN, Entry, NewEntry
from perdure.store.ledger.starters import Person
from perdure.values import Stored, capture

_WAITING = """(status = 'running' AND (
    EXISTS (SELECT FROM requests q WHERE q.run = r.uid AND q.status = 'open')
    OR EXISTS (SELECT FROM waits w WHERE w.run = r.uid)))"""
# The run waits for an undo that is in doubt or deferred, or a step of it waits. A request about a call
# that was rolled back holds no step up, and neither does one about a failed undo.
SLEEPS = """(
    EXISTS (SELECT FROM waits w WHERE w.run = r.uid AND (NOT r.cancelling OR position ~ '!undo:') OFFSET 0)
    OR EXISTS (
        SELECT FROM requests q WHERE q.run = r.uid AND q.status = 'open' AND q.kind <> 'undo_failed' AND (
            SELECT position ^@ '!undo:' OR NOT r.cancelling AND (q.kind = 'conflict' OR position !~ '^![0-9]')
            FROM ledger e WHERE e.run = q.run AND e.seq = q.seq) OFFSET 0))"""
_SELECT = f"SELECT r.*, {_WAITING} AS waiting FROM runs r"
_IS_USED = "EXISTS (SELECT FROM used_ids WHERE hash = id_hash($1, $2))"


class NoLongerKept(NotFound):
    """There was a run of that id, so there can be no other."""


@dataclass(frozen=True)
class Run:
    """A run's row, which summarises its ledger."""

    uid: UUID
    tenant: str
    number: int
    id: str
    pipeline: str
    task_queue: str
    # The run's key, or None once the run is erased.
    key: bytes | None
    status: str
    waiting: bool
    # Whether a worker has started the run.
    opened: bool
    cancelling: bool
    epoch: int
    # The number of the last entry.
    head: int
    # The entry at which the run was last retried, rolled back or forked.
    since: int
    # In a fork, the last entry that was copied from its parent.
    inherited: int
    rehearsal: bool
    turns: int
    tokens: int
    created_at: datetime
    updated_at: datetime
    # Whether the call of `create` that returned this has started the run.
    is_new: bool = False

    @property
    def ended(self) -> bool:
        return self.status != "running"

    def ledger(self, database: Database) -> Ledger:
        """Return the run's ledger. Raises `Erased` if the run was erased."""
        if self.key is None:
            raise Erased(f"The run {self.id!r} was erased.")
        return Ledger(database, self.tenant, self.uid, self.key)


def _run(row: asyncpg.Record) -> Run:
    return Run(**{each.name: row[each.name] for each in fields(Run) if each.name != "is_new"})


async def find(database: Database, tenant: str, run_id: str) -> Run:
    async with database.session(tenant) as connection:
        row = await connection.fetchrow(f"{_SELECT} WHERE tenant = $1 AND id = $2", tenant, run_id)
        if row is None and await connection.fetchval(f"SELECT {_IS_USED}", tenant, run_id):
            raise NoLongerKept(
                f"The run {run_id!r} is no longer kept: it has expired, or a restore has lost it."
            )
    if row is None:
        raise missing(run_id)
    return _run(row)


def missing(run_id: str) -> NotFound:
    return NotFound(f"There is no run {run_id!r}. `perdure runs` lists them.")


async def has_started(database: Database, tenant: str, run_id: str) -> bool:
    async with database.session(tenant) as connection:
        return bool(
            await connection.fetchval("SELECT opened FROM runs WHERE tenant = $1 AND id = $2", tenant, run_id)
        )


async def by_uid(database: Database, tenant: str, uid: UUID) -> Run:
    return await current(Ledger(database, tenant, uid, b""))


async def current(ledger: Ledger) -> Run:
    """Read the row of this ledger's run."""
    async with ledger.session() as connection:
        row = await connection.fetchrow(
            f"{_SELECT} WHERE tenant = $1 AND uid = $2", ledger.tenant, ledger.run
        )
    if row is None:
        raise Erased("The database holds no record of this run.")
    return _run(row)


async def page(
    database: Database,
    tenant: str,
    status: str | None,
    pipeline: str | None,
    before: int | None,
    limit: int,
    words: str | None = None,
    run_id: str | None = None,
    labelled: Mapping[str, str] | None = None,
) -> list[Run]:
    """Return runs, newest first. `before` is the `number` of the last run on the previous page."""
    listing = search.Listing("run", f"{_SELECT} WHERE tenant = $1", "r.number", "r.uid", newest_first=True)
    for place, (name, value) in enumerate((labelled or {}).items()):
        has_label = "name = {} AND value = {}"
        if place == 0 and not words:
            # The first label's index gives its runs in order, so that no others are read.
            listing.query = f"{_SELECT}, (SELECT tenant t, run, number n, name, value FROM labels) l"
            listing.query, listing.number = (
                f"{listing.query} WHERE tenant = $1 AND t = $1 AND run = uid",
                "l.n",
            )
            listing.where(has_label, name, value)
        else:
            listing.where(
                f"EXISTS (SELECT FROM labels WHERE run = r.uid AND {has_label} OFFSET 0)", name, value
            )
    listing.where("status = {}", "running" if status == "waiting" else status)
    if status in ("running", "waiting"):
        listing.where(_WAITING if status == "waiting" else f"NOT {_WAITING}")
    listing.where("pipeline = {}", pipeline)
    listing.where("id = {}", run_id)
    async with database.session(tenant) as connection:
        return [_run(row) for row in await listing.page(connection, tenant, words, before, limit)]


async def insert(
    connection: Connection, tenant: str, run_id: str, pipeline: str, task_queue: str
) -> Run | None:
    """Insert a run with an empty ledger, or return None if the id is taken. Call it in a transaction."""
    await connection.execute("INSERT INTO tenants VALUES ($1) ON CONFLICT DO NOTHING", tenant)
    row = await connection.fetchrow(
        "INSERT INTO runs (tenant, id, pipeline, task_queue, key) SELECT $1, $2, $3, $4, $5"
        f" WHERE NOT {_IS_USED} ON CONFLICT (tenant, id) DO NOTHING RETURNING *, false AS waiting",
        *(tenant, run_id, pipeline, task_queue, secrets.token_bytes(32)),
    )
    if row is None:
        return None
    check_new_id(tenant, run_id)
    return _run(row)


async def create(
    database: Database,
    tenant: str,
    run_id: str,
    pipeline: str,
    task_queue: str,
    given: Any,
    by: Sequence[Person] = (),
    labelled: Mapping[str, str] | None = None,
) -> Run:
    """Create a run, or return the one that the same id, pipeline and input have started before.

    Raises `Conflict` if the id belongs to another pipeline or input, or to a run that is gone.
    """
    created = NewEntry(kinds.Created(pipeline=pipeline, task_queue=task_queue), RUN, given)
    data = given.data if isinstance(given, Stored) else given
    async with database.transaction(tenant) as connection:
        if run := await insert(connection, tenant, run_id, pipeline, task_queue):
            ledger = replace(run.ledger(database), connection=connection)
            await ledger.append([created])
            await files.take(ledger, data)
            await starters.add(connection, by, run.uid)
            await labels.add(connection, run.uid, labelled or {})
            return replace(run, is_new=True)
    try:
        run = await find(database, tenant, run_id)
    except NoLongerKept as error:
        raise Conflict(f"{error} Its id can't be used again.") from None
    if run.key is None:
        raise Conflict(f"The run {run_id!r} was erased, and its id can't be used again.")
    async with run.ledger(database).locked() as ledger:
        run = await current(ledger)
        # A start that was refused did nothing, so it does not use the id up. One that was cancelled does.
        if run.status == "failed" and not run.opened:
            await ledger.append([created])
            await files.take(ledger, data)
            async with ledger.session() as connection:
                await starters.add(connection, by, run.uid)
                await labels.add(connection, run.uid, labelled or {})
            return replace(await current(ledger), is_new=True)
        entries = await ledger.at([RUN, "!input"])
    inputs = [e for e in entries if e.kind == "created"][-1:] + [e for e in entries if e.kind == "write"]
    if run.pipeline != pipeline:
        raise Conflict(f"The id {run_id!r} belongs to a run of {run.pipeline!r}. Choose another id.")
    if not any(is_same_input(given, recorded) for recorded in inputs):
        raise Conflict(f"The run {run_id!r} was started with other input. Choose another id.")
    return run


def is_same_input(given: Any, recorded: Entry) -> bool:
    """Whether an input equals the recorded one, even if one is a model and the other is its JSON."""
    value = given if isinstance(given, Stored) else Stored(given)
    return value.same(recorded.value) or capture(value.whole()).same(capture(recorded.value.whole()))


async def waits(ledger: Ledger) -> list[Entry]:
    """Return the entries that say what the run's positions are now waiting for or blocked by."""
    return await ledger.select("seq IN (SELECT seq FROM waits WHERE run = $1)")


async def end(ledger: Ledger, status: Ending, outcome: dict[str, Any] | Stored, epoch: int | None) -> None:
    """End the run. Doubts, conflicts and failed undos stay in the inbox; every other request is withdrawn.

    Raises `StaleEpoch` if another ending was committed first, or if it would complete on an undone effect.
    """
    ended = NewEntry(kinds.Ended(status=status), RUN, outcome)
    if not ledger.connection and (head := await loose_ends.head_if_none(ledger)):
        with suppress(WriteConflict):
            await ledger.write(await ledger.pack([ended]), epoch, (None, head), clock=0)
            return
    async with ledger.locked() as ledger:
        run, ending = await current(ledger), debts.winding_down(await ledger.stream(RUN))
        decided = "cancelled" if run.cancelling else ending.facts.status if ending else status
        if status not in (decided, "cancelled"):
            raise StaleEpoch(f"The run is to end as {decided}.")
        if status == "completed" and await footing.obstacle(ledger, lock=True):
            raise StaleEpoch("The run rests on an effect that is undone, or is to be.")
        entries = await requests.withdrawals(ledger, f"the run {status}")
        entries += await effects.unasked_doubts(ledger)
        await ledger.append([*entries, ended], epoch=epoch)


async def resume(ledger: Ledger, by: Person) -> bool:
    """Let a failed run go on from where it stopped. False for one that is under way already."""
    async with ledger.locked() as ledger:
        run = await current(ledger)
        if not run.ended:
            return False
        if run.status != "failed":
            raise Conflict(f"The run {run.id!r} is {run.status}. Only a failed run can be retried.")
        await footing.require_firm(ledger, "Roll the run back to before it.")
        await ledger.append([NewEntry(kinds.Resumed(), RUN, by.said())])
    return True


async def cancel(ledger: Ledger, by: Person, undo: bool) -> Run:
    """Record a cancellation, after which the database refuses any new call of the run's steps.

    With `undo`, it opens debts for the run's effects. Returns the run as it was before.
    """
    async with ledger.locked() as ledger:
        run = await current(ledger)
        if run.status == "cancelled" and not undo:
            return run
        if run.ended and not undo and run.status != "failed":
            raise Conflict(f"The run {run.id!r} is {run.status} already.")
        await debts.adopt(ledger)
        entries = await requests.withdrawals(ledger, "the run was cancelled")
        await ledger.append([*entries, NewEntry(kinds.Cancel(undo=undo, debts=undo), RUN, by.said())])
        if undo:
            await debts.owe(ledger, await effects.of_run(ledger))
    return run


async def stalled(database: Database, task_queue: str, policies: dict[str, str]) -> list[Run]:
    """Return the runs to wake after a deploy: blocked ones, and those with a request under an old policy."""
    where = """uid IN (
        SELECT run FROM waits WHERE tenant = $1 AND blocked
        UNION
        SELECT q.run FROM requests q JOIN ledger e USING (run, seq) JOIN runs o ON o.uid = q.run
        WHERE q.tenant = $1 AND q.status = 'open' AND e.facts->>'policy' <> $3::jsonb->>o.pipeline)"""
    return await _under_way(database, task_queue, where, policies)


async def quiet(database: Database, task_queue: str, seconds: float) -> list[Run]:
    """Return the runs that have written nothing for `seconds`, though none of their steps is waiting."""
    still = "asleep = false AND updated_at < now() - make_interval(secs => $3)"
    # Runs that do wait are marked `asleep`, so that each is read once and not at every sweep.
    mark = f"""UPDATE runs SET asleep = true WHERE uid = ANY(ARRAY(
        SELECT uid FROM runs r WHERE tenant = $1 AND status = 'running' AND task_queue = $2
            AND {still} AND {SLEEPS}
        LIMIT 10000 FOR NO KEY UPDATE SKIP LOCKED))"""
    for tenant in await database.tenants():
        async with database.session(tenant) as connection:
            await connection.execute(mark, tenant, task_queue, seconds)
    return await _under_way(database, task_queue, f"{still} AND NOT {SLEEPS}", seconds)


async def among(connection: Connection, uids: str, *arguments: Any) -> list[Run]:
    """Return the runs whose uids the query `uids` gives, oldest first."""
    rows = await connection.fetch(f"{_SELECT} WHERE uid = ANY(ARRAY({uids})) ORDER BY number", *arguments)
    return [_run(row) for row in rows]


async def _under_way(database: Database, task_queue: str, where: str, argument: Any) -> list[Run]:
    """Return the matching open runs of all tenants. `where` may use $1 (the tenant) and $3 (`argument`)."""
    query = f"""{_SELECT}
        WHERE tenant = $1 AND status = 'running' AND task_queue = $2 AND key IS NOT NULL AND {where}"""
    found: list[Run] = []
    for tenant in await database.tenants():
        async with database.session(tenant) as connection:
            found += map(_run, await connection.fetch(query, tenant, task_queue, argument))
    return found
