"""Undos that are owed: opening debts, keeping them in step with the calls, and finding those to pay.

Every function that appends takes a locked ledger, so that a debt is committed with whatever causes it.
"""

import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any
from uuid import UUID

from perdure.errors import Conflict
from perdure.protocol.calls import Refusal, State
from perdure.protocol.debts import Debt, Duty, debt_step, may_be_asked_for
from perdure.store.database import Database
from perdure.store.ledger import Ledger, effects, requests
from perdure.store.ledger.effects import Effect
from perdure.store.ledger.entries import RUN, Entry, NewEntry, Stream
from perdure.store.ledger.history import SETTLEMENTS

_FAILED = (
    "The undo failed, so the effect still stands. {note} Retry it, say that it was undone by hand, "
    "or reject this to write it off."
)
_NEGLECTED = """SELECT DISTINCT r.uid FROM debts d JOIN runs r ON r.uid = d.run
    WHERE d.tenant = $1 AND r.task_queue = $2 AND d.owed_at < now() - make_interval(secs => $3)
        AND (d.looked = 0 OR EXISTS (
            SELECT FROM ledger WHERE run = d.run AND seq > d.looked
                AND kind IN ('decision', 'late', 'event', 'completion') OFFSET 0))"""


def asking(undo: bool) -> dict[str, Any]:
    """The facts of a cancel or a rollback. `debts` tells it from one by release 0.1.0, which opened none."""
    return {"undo": True, "debts": True} if undo else {"undo": False}


def winding_down(run_entries: Stream) -> Entry | None:
    """The entry at which a run that failed began to undo its effects, if it has not ended since."""
    last = run_entries.last("winding_down", "ended", "rollback", "fork")
    return last if last and last.kind == "winding_down" else None


async def wind_down(ledger: Ledger, status: str, entry: int | None, message: str, epoch: int | None) -> None:
    """Owe the undo of every effect, for a run that is to end as `status`. It starts no effect after this."""
    facts = {"status": status, "entry": entry, "debts": True}
    await ledger.append([NewEntry("winding_down", RUN, facts, message)], epoch=epoch)
    await owe(ledger, await effects.of_run(ledger))


async def owe(ledger: Ledger, among: Iterable[Effect]) -> None:
    """Open a debt for each of the run's own effects, unless it was undone, written off or plainly refused."""
    owed = [
        effect
        for effect in among
        if not effect.inherited_from
        and may_be_asked_for(effect.debt.state, effect.undo_state)
        and not (effect.call.state is State.REFUSED and effect.call.attempt is effect.intent)
    ]
    if owed:
        await ledger.append([_owed(effect) for effect in owed])
    for effect in owed:
        if effect.status == "not_happened" or effect.undo_call:
            await review(ledger, effect.intent.seq)


def _owed(effect: Effect) -> NewEntry:
    return _about(effect, "owed", {})


def settled(effect: Effect, how: Debt) -> NewEntry:
    if isinstance(refusal := debt_step(effect.debt.state, SETTLEMENTS[how]), Refusal):
        raise Conflict(f"The undo of entry {effect.intent.seq} can't be settled: {refusal.why}.")
    return _about(effect, "settled", {"how": how.value})


def _about(effect: Effect, kind: str, facts: dict[str, Any]) -> NewEntry:
    new_entry = effect.intent.follow(kind, {"effect": effect.intent.seq} | facts)
    return replace(new_entry, position=effects.debt_position(effect.intent.seq))


async def review(ledger: Ledger, seq: int) -> Effect:
    """Record what now follows for the debt of the effect with this intent, and return the effect."""
    while True:
        effect = await effects.of_intent(ledger, seq)
        if not (new_entries := await _due(ledger, effect)):
            return effect
        await ledger.append(new_entries)


async def _due(ledger: Ledger, effect: Effect) -> list[NewEntry]:
    undo = effect.undo_call
    match effect.duty:
        case Duty.OWE:
            return [_owed(effect)]
        case Duty.PAY | Duty.DROP:
            how = Debt.PAID if effect.duty is Duty.PAY else Debt.NEEDLESS
            asked = await requests.open_about(ledger, undo.intent) if undo else []
            new_entries = [requests.void(each.entry, "nothing is left to undo") for each in asked]
            new_entries += [undo.intent.follow("continued")] if undo and undo.last("deferred") else []
            return [*new_entries, settled(effect, how)]
        case Duty.ASK if undo and not await requests.open_about(ledger, undo.intent):
            facts = requests.new_facts("undo_failed", tool=undo.intent.facts["tool"], intent=undo.intent.seq)
            shown = {"arguments": effect.intent.value.shown(), "result": effect.result}
            note = effect.undo_note if undo.state is State.REFUSED else "It did not happen."
            shown |= {"key": undo.intent.facts.get("key"), "why": _FAILED.format(note=note)}
            return [undo.intent.follow("request", facts, shown)]
        case _:
            return []


def older_asks(run_entries: Stream) -> list[Entry]:
    """The undos that release 0.1.0 was asked for and has not finished, from the entries at `RUN`."""
    ended, compensated = run_entries.last("ended", "fork"), run_entries.last("compensated", "fork")
    asks = run_entries.all("cancel", "winding_down", after=ended.seq if ended else 0)
    asks += run_entries.all("rollback", after=compensated.seq if compensated else 0)
    return [each for each in asks if each.facts.get("undo", True) and not each.facts.get("debts")]


def covers(ask: Entry, effect: Effect) -> bool:
    """Whether an entry that asks for undo certainly takes in this effect."""
    seq = effect.intent.seq
    if ask.kind != "rollback":
        return seq < ask.seq
    return "short_of" not in ask.facts and within(seq, ask.facts["undone"])


def within(seq: int, ranges: str) -> bool:
    """`ranges` is a rollback's or a fork's `undone`."""
    return any(int(low) <= seq < int(high) for low, high in re.findall(r"(\d+),(\d+)", ranges))


async def adopt(ledger: Ledger) -> None:
    """Open the debts of `older_asks`."""
    if not (asks := older_asks(await ledger.stream(RUN))):
        return
    unknown = [effect for effect in await effects.of_run(ledger) if effect.debt.last is None]
    await owe(ledger, [effect for effect in unknown if any(covers(ask, effect) for ask in asks)])
    if any(ask.kind == "rollback" for ask in asks):
        await ledger.append([NewEntry("compensated", RUN)])


async def open_seqs(ledger: Ledger, before: int | None = None, limit: int | None = None) -> list[int]:
    """The intents of the effects whose undo is owed, newest first."""
    query = "SELECT effect FROM debts WHERE run = $1 AND effect < $2 ORDER BY effect DESC LIMIT $3"
    async with ledger.session() as connection:
        return [row[0] for row in await connection.fetch(query, ledger.run, before or 2**63 - 1, limit)]


async def open_effects(ledger: Ledger, *, bodies: bool = True) -> list[Effect]:
    """The effects whose undo is owed, oldest first."""
    seqs = await open_seqs(ledger)
    intents = await ledger.numbered(seqs, bodies=bodies) if seqs else []
    return await effects.with_fates(ledger, intents, bodies=bodies)


async def any_unseen(ledger: Ledger) -> bool:
    """Whether the run has a debt that no worker has looked at yet."""
    async with ledger.session() as connection:
        return bool(
            await connection.fetchval("SELECT true FROM debts WHERE run = $1 AND looked = 0", ledger.run)
        )


async def mark_looked(ledger: Ledger, head: int) -> None:
    async with ledger.locked() as ledger, ledger.session() as connection:
        await connection.execute("UPDATE debts SET looked = $2 WHERE run = $1", ledger.run, head)


async def neglected(database: Database, task_queue: str, seconds: float) -> list[tuple[str, UUID]]:
    """The runs, with their tenants, that have had an answer since a worker last went through their debts."""
    found = []
    for tenant in await database.tenants():
        async with database.session(tenant) as connection:
            rows = await connection.fetch(_NEGLECTED, tenant, task_queue, seconds)
        found += [(tenant, row["uid"]) for row in rows]
    return found
