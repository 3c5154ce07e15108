"""Changes memory: checks a new record against those in force, and revises, rolls back and merges records."""

import dataclasses
from collections import defaultdict
from collections.abc import Collection
from contextlib import nullcontext
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from perdure.logs import about, logger
from perdure.store.database import Connection, Database, Erased, wrapped
from perdure.store.ledger import Ledger, effects, kinds, runs
from perdure.store.ledger.entries import NewEntry
from perdure.store.memory import memories
from perdure.store.memory.memories import WITHDRAWN, Editor, Proposal, Record, rank


@dataclass(frozen=True)
class Verdict:
    """The result of proposing a record. `outcome` is one of:

    written      `record` is new, and has replaced `held` if there was one
    known        `record` said the same already
    contradicts  `held` says otherwise, and nothing was written
    disputed     `held` says otherwise and outranks it; `record` is kept aside for a person
    """

    outcome: Literal["written", "known", "contradicts", "disputed"]
    record: Record
    held: Record | None = None


def _same(a: str, b: str) -> bool:
    return memories.one_line(a).casefold() == memories.one_line(b).casefold()


async def propose(editor: Editor, new: Proposal, replace: bool, standing: int | None = None) -> Verdict:
    """Write a record, unless one in force on its subject says the same or contradicts it.

    With `replace`, it supersedes a contradicting record whose rank is at most `standing`, which defaults to
    the new record's own rank.
    """
    standing = rank(new.authority) if standing is None else standing
    found = await memories.held(editor.connection, new.scope, new.subject) if new.subject else []
    await editor.withdraw(
        [each.id for each in found if each.status == "expired"], "expired", "its time ran out"
    )
    found = [each for each in found if each.status == "active"]
    differing = [each for each in found if not _same(each.text, new.text)]
    for held in found[:1]:
        unchanged = (held.tier, held.valid_until) == (new.tier, new.valid_until)
        if held not in differing and rank(held.authority) + unchanged > standing:
            return Verdict("known", held)
    for held in differing:
        if rank(held.authority) > standing:
            return Verdict("disputed", await editor.insert(new, "disputed", f"contradicts {held.id}"), held)
    if differing and not replace:
        return Verdict("contradicts", differing[0], differing[0])
    own = [each for each in found if each.scope == new.scope]
    return Verdict("written", await supersede(editor, own, new), next(iter(own), None))


async def supersede(editor: Editor, old: Collection[Record], new: Proposal) -> Record:
    """Write a record in place of the `old` ones. What rests on them goes stale, unless it says the same."""
    changed = [each.id for each in old if not _same(each.text, new.text)]
    confirmed = [each.id for each in old if each.id not in changed]
    await editor.withdraw(changed, "superseded", "revised")
    if confirmed:
        await editor.mark(confirmed, "merged", "confirmed")
    gone = {*editor.withdrawn, *confirmed}
    sources = [each for each in new.sources if each.id not in gone]
    record = await editor.insert(dataclasses.replace(new, sources=sources))
    if old:
        await editor.connection.execute(
            "UPDATE memories SET successor = $2 WHERE id = ANY($1)", [each.id for each in old], record.id
        )
    for id in confirmed:
        await editor.link(id, [record.id])
    return record


async def roll_back(editor: Editor, scope: str, to: datetime) -> list[str]:
    """Give each record in a scope and below the status that it had at a time. Returns those restored."""
    rows = await editor.connection.fetch(
        """SELECT id, status, coalesce((
            SELECT status FROM memory_changes WHERE memory = m.id AND at <= $2 ORDER BY number DESC LIMIT 1
        ), 'retracted') AS was
        FROM memories m WHERE scope_within(scope, $1) AND status NOT IN ('erased', 'done')
            AND id IN (SELECT memory FROM memory_changes WHERE tenant = current_tenant() AND at > $2)""",
        *(scope, to),
    )
    wanted: dict[str, list[str]] = defaultdict(list)
    for id, status, was in rows:
        if status != was:
            wanted[was].append(id)
    why = f"rolled back to {to.isoformat()}"
    # Active ones go last, once their subjects are free.
    for status in sorted(wanted, key=lambda status: status == "active"):
        await editor.mark(wanted[status], status, why)
        editor.withdrawn += wanted[status] if status in WITHDRAWN else []
    # A source in a wider scope was not rolled back, and may have been withdrawn since.
    sources = await memories.sources_of(editor.connection, wanted["active"])
    named = await memories.by_ids(editor.connection, {id for ids in sources.values() for id in ids})
    withdrawn = {each.id for each in named if each.status in WITHDRAWN}
    stale = [id for id, ids in sources.items() if withdrawn.intersection(ids)]
    await editor.withdraw(stale, "stale", "a record that it rests on no longer stands")
    return [id for id in wanted["active"] if id not in editor.withdrawn]


def source_watch(name: str) -> str:
    """Return the key in a record's `watches` that ties it to the named source."""
    return f"source/{name}/"


async def outdate(editor: Editor, prefixes: list[str], current: dict[str, str], why: str) -> None:
    """Mark stale whatever watches something under `prefixes` that is not at its `current` version."""
    rows = await editor.connection.fetch(
        """SELECT id FROM memories WHERE tenant = current_tenant() AND status = 'active' AND watches <> '{}'
        AND EXISTS (SELECT FROM jsonb_each_text(watches)
            WHERE key ^@ ANY($1) AND value IS DISTINCT FROM $2::jsonb->>key)""",
        *(prefixes, current),
    )
    await editor.withdraw([row["id"] for row in rows], "stale", why)


async def consolidate(editor: Editor, scope: str) -> None:
    """Expire records that have run out, and merge identical ones into the one with the most authority."""
    mine = "tenant = current_tenant() AND scope = $1 AND status = 'active'"
    lapsed = await editor.connection.fetch(
        f"SELECT id FROM memories WHERE {mine} AND valid_until <= $2", scope, editor.now
    )
    await editor.withdraw([row["id"] for row in lapsed], "expired", "its time ran out")
    # Withdrawing one episode makes its summary stale. The others become active, to be summarised anew.
    orphans = await editor.connection.fetch(
        """SELECT m.id FROM memories m JOIN memories summary ON summary.id = m.successor
        WHERE m.tenant = current_tenant() AND m.scope = $1 AND m.status = 'summarised'
            AND summary.status = ANY($2)""",
        *(scope, WITHDRAWN),
    )
    await editor.mark([row["id"] for row in orphans], "active", "its summary no longer stands")
    alike = await editor.connection.fetch(
        f"""SELECT array_agg(id ORDER BY array_position($2::text[], authority) DESC, number) FROM memories
        WHERE {mine} AND tier IN ('semantic', 'procedural') AND valid_from <= $3
        GROUP BY tier, body, valid_until HAVING count(*) > 1""",
        *(scope, memories.AUTHORITIES, editor.now),
    )
    for ([kept, *others],) in alike:
        await editor.mark(others, "merged", "another record says the same", kept)
        for id in others:
            await editor.link(id, [kept])


async def unsummarised(editor: Editor, scope: str, spare: int, most: int) -> list[Record]:
    """Return the oldest episodes that are not summaries themselves, leaving out the `spare` newest."""
    return await memories.select(
        editor.connection,
        """WHERE id IN (SELECT id FROM memories m WHERE tenant = current_tenant() AND scope = $1
            AND tier = 'episodic' AND status = 'active'
            AND NOT EXISTS (SELECT FROM resident_tasks t WHERE t.run = m.run AND t.kind = 'upkeep')
            ORDER BY number DESC OFFSET $2)
        ORDER BY number LIMIT $3""",
        *(scope, spare, most),
    )


async def alert(
    database: Database, tenant: str, ids: Collection[str], *, connection: Connection | None = None
) -> list[runs.Run]:
    """Have the open runs that saw these records rebuild their contexts, and return those runs.

    The caller wakes them, so that they void their requests.
    """
    if not ids:
        return []
    async with nullcontext(connection) if connection else database.session(tenant) as session:
        rows = await session.fetch(
            "SELECT DISTINCT uid, key FROM memory_uses JOIN runs ON uid = run"
            " WHERE memory = ANY($1) AND status = 'running' AND key IS NOT NULL ORDER BY uid",
            list(ids),
        )
        found = []
        for uid, key in rows:
            ledger = Ledger(database, tenant, uid, key, session)
            try:
                with wrapped(database.url):
                    await ledger.append(
                        [NewEntry(kinds.RebuildRequest(target=None), "!rebuild", topic="notice")]
                    )
                    found.append(await runs.current(ledger))
            except Erased:
                with about(tenant=tenant):
                    logger.debug("The run with the uid %s was erased meanwhile, and needs no rebuild.", uid)
    return found


async def actions_on(database: Database, tenant: str, ids: Collection[str]) -> list[dict[str, Any]]:
    """Return the effects that still stand, which runs made after they had seen one of these records."""
    async with database.session(tenant) as connection:
        seen = await memories.uses(connection, ids)
    first = {use["uid"]: use["seq"] for use in reversed(seen)}
    found = []
    for uid, seq in first.items():
        run = await runs.by_uid(database, tenant, uid)
        for effect in await effects.of_run(run.ledger(database)) if run.key else ():
            if effect.stands and effect.intent.seq > max(seq, run.inherited):
                found.append(effect.describe() | {"run": run.id})
    return sorted(found, key=lambda action: action["at"])
