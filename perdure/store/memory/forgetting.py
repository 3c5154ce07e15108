"""Erases memory records, with what was derived from them and their lines in prompts."""

import json
from collections.abc import Collection
from dataclasses import dataclass, field
from uuid import UUID

from perdure.store.database import Connection, Database
from perdure.store.ledger import Ledger, kinds
from perdure.store.ledger.entries import RUN
from perdure.store.ledger.runs import Run
from perdure.store.memory import memories, memory_revision
from perdure.store.memory.memories import Editor, Record


@dataclass
class Gone:
    """The records that an erasure removes, and the runs that it affects."""

    ids: list[str] = field(default_factory=list)
    # The runs that wrote or repeated the content. The caller must erase them whole.
    runs: list[UUID] = field(default_factory=list)
    # Open runs that saw one of the records. The caller wakes them, so that they void their requests at once.
    alerted: list[Run] = field(default_factory=list)

    @property
    def records(self) -> int:
        return len(self.ids)


async def reach(database: Database, connection: Connection, tenant: str, ids: Collection[str]) -> Gone:
    """Find the records and runs that must be erased with these records. Nothing is changed."""
    to_erase: dict[str, Record] = {}
    holders: set[UUID] = set()
    frontier = set(ids)
    while frontier:
        copies = await connection.fetch(
            "SELECT twin.id FROM memories m JOIN memories twin USING (tenant, scope, body)"
            " WHERE m.id = ANY($1) AND m.tier <> 'episodic'",
            list(frontier),
        )
        frontier |= {row["id"] for row in copies}
        frontier |= {each.id for each in await memories.derived(connection, frontier)}
        records = [each for each in await memories.by_ids(connection, frontier) if each.status != "erased"]
        to_erase |= {each.id: each for each in records}
        holders |= {each.run for each in records if each.run}
        # An episode that retells the content says much else too. A run that repeats only that is not erased.
        content = [each for each in to_erase.values() if each.id in ids or each.tier != "episodic"]
        kept = await connection.fetch(
            "SELECT run FROM resident_tasks WHERE memory = ANY($1) AND run IS NOT NULL", list(to_erase)
        )
        holders |= {row["run"] for row in kept}
        readers = await connection.fetch(
            "SELECT DISTINCT uid, key FROM memory_uses JOIN runs ON uid = run"
            " WHERE memory = ANY($1) AND key IS NOT NULL AND uid <> ALL($2)",
            *([each.id for each in records], list(holders)),
        )
        for uid, key in readers:
            if await _repeats(Ledger(database, tenant, uid, key, connection), content):
                holders.add(uid)
        episodes = await connection.fetch(
            "SELECT id FROM memories WHERE run = ANY($1) AND tier = 'episodic' AND status <> 'erased'",
            list(holders),
        )
        frontier = {row["id"] for row in episodes} - to_erase.keys()
    whole = await connection.fetch(
        "SELECT uid FROM runs WHERE uid = ANY($1) AND key IS NOT NULL ORDER BY number", list(holders)
    )
    return Gone(sorted(to_erase), [row["uid"] for row in whole])


async def _repeats(ledger: Ledger, content: list[Record]) -> bool:
    """Whether a run holds one of the records beyond the lines that it was shown."""
    assert ledger.connection
    given = memories.prose([entry.payload for entry in (await ledger.stream(RUN)).all(kinds.Created)])
    if any(memories.one_line(each.text) in memories.one_line(given) for each in content):
        return True
    said = await said_in(ledger)
    return bool(await memories.echoed(ledger.connection, [each.id for each in content], said, given))


async def said_in(ledger: Ledger) -> str:
    """Return all that a run's models wrote, in replies and in the arguments of calls."""
    texts = []
    for reply in await ledger.select("kind = 'completion' AND facts ? 'tokens'", undone=True):
        texts += [reply.payload["content"], reply.payload.get("extra")]
        for call in reply.payload["calls"]:
            texts.append(call["arguments"] if "problem" in call else json.loads(call["arguments"]))
    return memories.prose(texts)


async def of_records(database: Database, editor: Editor, tenant: str, ids: Collection[str]) -> Gone:
    """Erase these records and all that `reach` finds. The caller must then erase the runs in the result."""
    connection = editor.connection
    gone = await reach(database, connection, tenant, ids)
    if gone.ids:
        await connection.execute("SELECT erase_memories($1)", gone.ids)
        await editor.log(gone.ids, "erased", "erased")
        await connection.execute("UPDATE resident_tasks SET body = NULL WHERE memory = ANY($1)", gone.ids)
        # These runs are erased only for holding the content, so their other records are kept.
        await connection.execute("UPDATE memories SET spared = true WHERE run = ANY($1)", gone.runs)
        gone.alerted = await memory_revision.alert(database, tenant, gone.ids, connection=connection)
    return gone


async def of_run(database: Database, connection: Connection, tenant: str, run: UUID) -> Gone:
    """Erase the records that a run wrote. A second call finds nothing more.

    Call it in the transaction that begins the run's erasure.
    """
    editor = await Editor.open(connection, "erasure")
    rows = await connection.fetch(
        "SELECT id FROM memories WHERE run = $1 AND NOT spared AND status <> 'erased'", run
    )
    gone = await of_records(database, editor, tenant, [row["id"] for row in rows])
    gone.runs = [uid for uid in gone.runs if uid != run]
    await connection.execute("UPDATE resident_tasks SET body = NULL WHERE run = $1", run)
    return gone
