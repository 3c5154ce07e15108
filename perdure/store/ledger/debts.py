"""Undos that are owed: opening debts, keeping them in step with the calls, and finding those to pay.

Every function that appends takes a locked ledger, so that a debt is committed with whatever causes it.
"""

import re
from collections.abc import Iterable
from dataclasses import replace
from uuid import UUID

from perdure.errors import Conflict
from perdure.messages.inputs import Ending
from perdure.protocol.calls import Refusal, State
from perdure.protocol.debts import Debt, Duty, debt_step, may_be_asked_for
from perdure.store.database import Database
from perdure.store.ledger import Ledger, effects, kinds, requests
from perdure.store.ledger.effects import Effect
from perdure.store.ledger.entries import RUN, Entry, NewEntry, Stream, void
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


def winding_down(run_entries: Stream) -> Entry[kinds.WindingDown] | None:
    """Return the entry at which a failed run began to undo its effects, if it has not ended since."""
    last = run_entries.last(kinds.WindingDown, kinds.Ended, kinds.Rollback, kinds.Fork)
    return last.expect(kinds.WindingDown) if last and isinstance(last.facts, kinds.WindingDown) else None


async def wind_down(
    ledger: Ledger, status: Ending, entry: int | None, message: str, epoch: int | None
) -> None:
    """Owe the undo of every effect, for a run that is to end as `status`. It starts no effect after this."""
    facts = kinds.WindingDown(status=status, entry=entry, debts=True)
    await ledger.append([NewEntry(facts, RUN, message)], epoch=epoch)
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
    return _about(effect, kinds.Owed(effect=effect.intent.seq))


def settled(effect: Effect, how: Debt) -> NewEntry:
    """Make the entry that closes an effect's debt as `how`. Raises `Conflict` if its state forbids that."""
    if isinstance(refusal := debt_step(effect.debt.state, SETTLEMENTS[how]), Refusal):
        raise Conflict(f"The undo of entry {effect.intent.seq} can't be settled: {refusal.why}.")
    return _about(effect, kinds.Settled(effect=effect.intent.seq, how=how.value))


def _about(effect: Effect, facts: kinds.Owed | kinds.Settled) -> NewEntry:
    return replace(effect.intent.follow(facts), position=effects.debt_position(effect.intent.seq))


async def review(ledger: Ledger, seq: int) -> Effect:
    """Bring an effect's debt up to date with its call and its undo, and return the effect.

    `seq` is the effect's intent. This may reopen or close the debt, or ask a person about a failed undo.
    """
    while True:
        effect = await effects.of_intent(ledger, seq)
        if not (entries := await _due(ledger, effect)):
            return effect
        await ledger.append(entries)


async def _due(ledger: Ledger, effect: Effect) -> list[NewEntry]:
    """Return the entries that the debt's state calls for now, if any."""
    undo = effect.undo_call
    match effect.duty:
        case Duty.OWE:
            return [_owed(effect)]
        case Duty.PAY | Duty.DROP:
            how = Debt.PAID if effect.duty is Duty.PAY else Debt.NEEDLESS
            asked = await requests.open_about(ledger, undo.intent) if undo else []
            entries = [void(each.entry, "nothing is left to undo") for each in asked]
            entries += [undo.intent.follow(kinds.Continued())] if undo and undo.last(kinds.Deferred) else []
            return [*entries, settled(effect, how)]
        case Duty.ASK if undo and not await requests.open_about(ledger, undo.intent):
            facts = kinds.Request(
                request=kinds.new_request_id(),
                kind="undo_failed",
                tool=undo.intent.facts.tool,
                intent=undo.intent.seq,
            )
            shown = {"arguments": effect.intent.value.shown(), "result": effect.result}
            note = effect.undo_note if undo.state is State.REFUSED else "It did not happen."
            shown |= {"key": undo.intent.facts.key, "why": _FAILED.format(note=note)}
            return [undo.intent.follow(facts, shown)]
        case _:
            return []


def older_asks(run_entries: Stream) -> list[Entry[kinds.MayAskUndo]]:
    """Return the entries at `RUN` that asked release 0.1.0 for undos which it has not finished."""
    ended, compensated = (
        run_entries.last(kinds.Ended, kinds.Fork),
        run_entries.last(kinds.Compensated, kinds.Fork),
    )
    asks = run_entries.all(kinds.Cancel, kinds.WindingDown, after=ended.seq if ended else 0)
    asks += run_entries.all(kinds.Rollback, after=compensated.seq if compensated else 0)
    return [each for each in asks if each.facts.undo and not each.facts.debts]


def covers(ask: Entry, effect: Effect) -> bool:
    """Whether an entry that asks for undo certainly includes this effect."""
    seq = effect.intent.seq
    if not isinstance(ask.facts, kinds.Rollback):
        return seq < ask.seq
    return not ask.facts.short_of and within(seq, ask.facts.undone)


def within(seq: int, ranges: str) -> bool:
    """Whether an entry's number lies in `ranges`, which is a rollback's or a fork's `undone`."""
    return any(int(low) <= seq < int(high) for low, high in re.findall(r"(\d+),(\d+)", ranges))


async def adopt(ledger: Ledger) -> None:
    """Open debts for the undos that release 0.1.0 left unfinished, since that release recorded none."""
    if not (asks := older_asks(await ledger.stream(RUN))):
        return
    unknown = [effect for effect in await effects.of_run(ledger) if effect.debt.last is None]
    await owe(ledger, [effect for effect in unknown if any(covers(ask, effect) for ask in asks)])
    if any(ask.kind == "rollback" for ask in asks):
        await ledger.append([NewEntry(kinds.Compensated(), RUN)])


async def open_seqs(ledger: Ledger, before: int | None = None, limit: int | None = None) -> list[int]:
    """Return the numbers of the intents of the effects whose undo is owed, newest first."""
    query = "SELECT effect FROM debts WHERE run = $1 AND effect < $2 ORDER BY effect DESC LIMIT $3"
    async with ledger.session() as connection:
        return [row[0] for row in await connection.fetch(query, ledger.run, before or 2**63 - 1, limit)]


async def open_effects(ledger: Ledger, *, bodies: bool = True) -> list[Effect]:
    """Return the effects whose undo is owed, oldest first."""
    seqs = await open_seqs(ledger)
    intents = await ledger.numbered(seqs, bodies=bodies) if seqs else []
    return await effects.with_status(ledger, intents, bodies=bodies)


async def any_unseen(ledger: Ledger) -> bool:
    """Whether the run has a debt that no worker has looked at yet."""
    async with ledger.session() as connection:
        return bool(
            await connection.fetchval("SELECT true FROM debts WHERE run = $1 AND looked = 0", ledger.run)
        )


async def mark_looked(ledger: Ledger, head: int) -> None:
    """Record that a worker has gone through the run's debts, knowing the ledger up to the entry `head`."""
    async with ledger.locked() as ledger, ledger.session() as connection:
        await connection.execute("UPDATE debts SET looked = $2 WHERE run = $1", ledger.run, head)


async def neglected(database: Database, task_queue: str, seconds: float) -> list[tuple[str, UUID]]:
    """Return the tenant and uid of each run with a debt, older than `seconds`, that needs a worker.

    A debt does if no worker has looked at it, or if a decision or a result has come in since one did.
    """
    found = []
    for tenant in await database.tenants():
        async with database.session(tenant) as connection:
            rows = await connection.fetch(_NEGLECTED, tenant, task_queue, seconds)
        found += [(tenant, row["uid"]) for row in rows]
    return found
