"""Rollback and fork. Both cut the ledger at an entry, and start a new epoch from there.

Nothing is deleted: the entries past the cut are marked undone. Partitions and VMs follow, because
each is read from the live entries.
"""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from perdure.errors import Conflict, InvalidInput, NotFound
from perdure.messages.plan import Plan
from perdure.messages.positions import split_path
from perdure.messages.requests import request_kind
from perdure.store import payloads
from perdure.store.database import Connection
from perdure.store.ledger import (
    Ledger,
    corrections,
    debts,
    effects,
    files,
    footing,
    kinds,
    labels,
    partitions,
    requests,
    runs,
    search,
    starters,
)
from perdure.store.ledger.effects import Effect
from perdure.store.ledger.entries import RUN, Entry, NewEntry, of_kind, void
from perdure.store.ledger.starters import Person

# A position is finished at a cut if it has an entry of one of these kinds by then.
_SETTLING = (
    "completion",
    "start",
    "done",
    "verdict",
    "write",
    "checkpoint",
    "parked",
    "woken",
    "in_use",
    "released",
    "egress",
)
# These belong to the call that they follow, even when they were committed after the cut.
_TRAILING = ("write", "done", "checkpoint", "rewound")


def undone_by(entries: Sequence[Entry], cut: int, keep_corrections: bool = False) -> list[int]:
    """Return the live entries that a cut undoes: those after it, and all of a call that it falls inside.

    With `keep_corrections`, a later correction stays for as long as the version that it corrects does.
    """
    planned = [entry for entry in entries if not entry.undone and not entry.position.startswith("!")]
    settled = {entry.position for entry in planned if entry.seq <= cut and entry.kind in _SETTLING}
    kept_late = {
        entry.position
        for entry in planned
        if entry.seq <= cut and entry.kind in ("completion", "write", "start")
    }
    # A guest's requests go with their command, which would otherwise run again and repeat them unasked.
    commands = {e.facts.key for e in of_kind(planned, kinds.Intent) if e.position not in settled}
    settled -= {e.position for e in of_kind(planned, kinds.FromGuest) if e.facts.command in commands - {""}}
    undone = []
    versions = {
        ("input", each.facts.version) for each in of_kind(entries, kinds.Write) if each.position == "!input"
    }
    for entry in planned:
        kept = entry.position in settled and (
            entry.seq <= cut or (entry.kind in _TRAILING and entry.position in kept_late)
        )
        write = entry.facts if isinstance(entry.facts, kinds.Write) else None
        if write and write.corrected:
            kept = (write.partition, write.prior) in versions if keep_corrections else entry.seq <= cut
        if not kept:
            undone.append(entry.seq)
        elif write:
            versions.add((write.partition, write.version))
    return undone


def _as_ranges(seqs: list[int]) -> str:
    """Write sorted numbers as a PostgreSQL multirange."""
    spans: list[list[int]] = []
    for seq in seqs:
        if spans and spans[-1][1] == seq:
            spans[-1][1] += 1
        else:
            spans.append([seq, seq + 1])
    return "{" + ",".join(f"[{low},{high})" for low, high in spans) + "}"


def _of_step(entries: list[Entry], step: str) -> list[Entry]:
    planned = [entry for entry in entries if entry.step and not entry.position.startswith("!")]
    return [entry for entry in planned if step in (entry.step, split_path(entry.step or "")[0])]


def _made_from_step_on(entries: list[Entry], step: str, made: list[Effect]) -> list[Effect]:
    """Return the effects that were begun after the run reached the step, and before it went back past it."""
    cuts = of_kind(entries, kinds.Cut)
    spans = [
        (entry.seq, next((cut.seq for cut in cuts if debts.within(entry.seq, cut.facts.undone)), math.inf))
        for entry in _of_step(entries, step)
    ]
    return [effect for effect in made if any(began <= effect.intent.seq < end for began, end in spans)]


def _find_cut(entries: list[Entry], to: int | str, undo: bool) -> int:
    """Return the entry to cut after. `to` is an entry to keep, or a step to go back to the start of."""
    first = next((entry.seq for entry in entries if entry.position == "!input"), None)
    if first is None:
        raise Conflict("The run never started, so it has no checkpoint.")
    if isinstance(to, str):
        reached = _of_step(entries, to)
        if live := next((entry for entry in reached if not entry.undone), None):
            return live.seq - 1
        # An earlier rollback has gone back past the step already, so only its undo is left to ask for.
        if undo and reached:
            return entries[-1].seq
        steps = [entry for entry in entries if entry.step and not entry.undone and entry.position[0] != "!"]
        known = ", ".join(dict.fromkeys(split_path(entry.step or "")[0] for entry in steps))
        raise NotFound(f"The run has not reached a step {to!r}. It has reached: {known or 'none'}.")
    if not 0 <= to <= entries[-1].seq:
        raise InvalidInput(f"There is no entry {to}: the ledger ends at {entries[-1].seq}.")
    if to and entries[to - 1].undone:
        raise InvalidInput(f"Entry {to} was rolled back already. Choose one that is live.")
    return max(to, first)


async def cut_at(
    ledger: Ledger, entries: list[Entry], to: int | str | None, corrected: Collection[str], undo: bool = False
) -> tuple[int, list[int]]:
    """Return the entry to cut after, and the entries that are undone.

    If `to` is None, the cut is at the last write of a corrected partition, or else at the ledger's end.
    """
    written = await partitions.current(ledger, corrected, bodies=False)
    default = max((write.seq for write in written.values()), default=len(entries))
    cut = _find_cut(entries, default if to is None else to, undo)
    # A cut at an entry's number restores the run as it was then. A cut at a step only redoes that step, so it
    # keeps the corrections that were made since.
    undone = undone_by(entries, cut, keep_corrections=not isinstance(to, int))
    gone = set(undone)
    await footing.require_firm(ledger, "Choose an earlier point.", gone)
    if not corrected:
        return cut, undone
    started = (await ledger.stream(RUN)).all(kinds.Started)[-1]
    plan = Plan.model_validate(started.payload["plan"]) if started.payload else None
    kept = [entry for entry in entries if not entry.undone and entry.seq not in gone]
    return cut, sorted(undone + corrections.to_redo(plan, kept, corrected))


async def rollback(
    ledger: Ledger,
    to: int | str,
    undo: bool,
    by: Person,
    values: dict[str, Any] | None = None,
    schemas: dict[str, int] | None = None,
) -> Entry:
    """Roll the run back to an entry or to the start of a step, and return the `Rollback` entry.

    With `undo`, debts are opened for the effects that it goes back past. `values` are corrected partitions,
    and `schemas` their schema versions.
    """
    async with ledger.locked() as ledger:
        await debts.adopt(ledger)
        # A request about a call in the plan is asked again below, at a position that no rollback undoes.
        withdrawn = [
            void(request.entry, "the run was rolled back")
            for request in await requests.of_run(ledger, "open", "approved")
            if request.kind != "conflict"
            and not (request_kind(request.kind).about_call and request.entry.position.startswith("!"))
        ]
        if withdrawn:
            await ledger.append(withdrawn)
        entries = await ledger.page(bodies=False)
        cut, undone = await cut_at(ledger, entries, to, values or (), undo)
        # The run has not come back to the step yet. What it did before the step is not to be undone.
        short_of = to if isinstance(to, str) and all(each.undone for each in _of_step(entries, to)) else ""
        facts = kinds.Rollback(to=cut, undone=_as_ranges(undone), undo=undo, debts=undo, short_of=short_of)
        [entry] = await ledger.append([NewEntry(facts, RUN, by.said(), topic="notice")])
        if values:
            await _correct(ledger, values, schemas or {})
        if doubts := await effects.unasked_doubts(ledger):
            await ledger.append(doubts)
        if undo:
            left = await footing.left_behind(ledger)
            await debts.owe(ledger, _made_from_step_on(entries, short_of, left) if short_of else left)
    return entry


async def fork(
    parent: Ledger,
    run_id: str,
    at: int | str | None,
    values: dict[str, Any],
    schemas: dict[str, int],
    real_effects: bool,
    by: Person,
) -> runs.Run:
    """Create a run that shares its parent's past up to `at`, with `values` as corrected partitions."""
    source = await runs.current(parent)
    async with parent.locked() as locked, locked.session() as connection:
        # Copying a long run takes longer than a frozen worker may hold a lock.
        await connection.execute("SET LOCAL idle_in_transaction_session_timeout = '5min'")
        head = (await runs.current(locked)).head
        cut, undone = await cut_at(locked, await locked.page(bodies=False), at, values)
        run = await runs.insert(connection, source.tenant, run_id, source.pipeline, source.task_queue)
        if run is None:
            raise Conflict(f"The id {run_id!r} is taken. Choose another for the fork.")
        child = replace(run.ledger(parent.database), connection=connection)
        await _copy(connection, parent, child, head)
        await files.share(parent, child)
        await starters.add(connection, [*await starters.of_run(locked), by], run.uid)
        await labels.add(connection, run.uid, await labels.of_run(connection, source.uid))
        facts = kinds.Fork(parent=str(source.uid), to=cut, undone=_as_ranges(undone), effects=real_effects)
        await child.append([NewEntry(facts, RUN, by.said() | {"parent": source.id}, topic="notice")])
        if values:
            await _correct(child, values, schemas)
        for given in (await partitions.current(child, ["input"])).values():
            await search.index_input(child, given.payload)
        return await runs.current(child)


async def _correct(ledger: Ledger, values: dict[str, Any], schemas: dict[str, int]) -> None:
    written = await ledger.append(await corrections.writes(ledger, values, schemas))
    await files.take(ledger, [entry.payload for entry in written])


async def _copy(connection: Connection, parent: Ledger, child: Ledger, head: int) -> None:
    """Copy the parent's entries up to `head`, and its payloads, to the fork.

    Payloads are hashed anew under the fork's key, so that either run can be erased alone.
    """
    hashes: dict[bytes, bytes] = {}
    cursor = await connection.cursor("SELECT hash, body, exact FROM payloads WHERE run = $1", parent.run)
    while rows := await cursor.fetch(100):
        copies = {
            old: payloads.packed(body, payloads.unpack_exact(exact, parent.key), child.key)
            for old, body, exact in rows
        }
        await connection.executemany(
            "INSERT INTO payloads VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING",
            [(child.run, child.tenant, copy.hash, copy.body, copy.exact) for copy in copies.values()],
        )
        hashes |= {old: copy.hash for old, copy in copies.items()}
    await connection.execute(
        "SELECT inherit($1, $2, $3, $4, $5)", child.run, parent.run, head, list(hashes), list(hashes.values())
    )
